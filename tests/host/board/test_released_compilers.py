"""A board may compile our source itself, so every release's compiler must accept it."""

import os
import subprocess
from pathlib import Path

import pytest
from compiler_cases import random_model
from runtimes import BOARD_FILES, missing

pytest.importorskip("numpy")

from host_tools.compiler.module import compile_model
from host_tools.compiler.targets.architectures import COMPILABLE

FOLDER = os.environ.get("MICRONN_MPY_CROSS_RELEASES")
RELEASES = sorted(Path(FOLDER).glob("*/mpy_cross/mpy-cross")) if FOLDER else []


@pytest.mark.parametrize("arch", COMPILABLE)
def test_the_kernels_and_compiled_models_are_accepted_without_a_word(arch, tmp_path):
    """Before 1.26, a long jump is refused on ARMv6-M, and on Xtensa only prints a complaint."""
    if not RELEASES:
        missing("mpy-cross of older releases")
    paths = list(BOARD_FILES)
    for seed in range(8):
        paths.append(tmp_path / f"model{seed}.py")
        paths[-1].write_text(compile_model(random_model(seed)[0], arch))
    tried, complaints = 0, {}
    for program in RELEASES:
        if arch not in subprocess.run([program, "-h"], capture_output=True, text=True).stdout:
            continue
        tried += 1
        for path in paths:
            command = program, f"-march={arch}", "-o", tmp_path / "out.mpy", path
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode or done.stdout or done.stderr:
                complaints[program.parents[1].name, path.name] = (done.stdout + done.stderr)[-70:]
    assert tried
    assert complaints == {}
