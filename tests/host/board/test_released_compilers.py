"""A board may compile our source itself, so every release's compiler must get it right."""

import ast
import os
import subprocess
from functools import cache
from pathlib import Path

import pytest
import runtimes
import viper_rules
from compiler_cases import random_learner, random_model, small
from learning_scripts import CPython
from runtimes import BOARD_FILES, BOARD_PROGRAMS, missing

pytest.importorskip("numpy")

from integer_graphs import every_operation

from host_tools.compiler.module import compile_model
from host_tools.compiler.targets.architectures import COMPILABLE
from host_tools.notes import add_to_notes
from host_tools.sound.front_end import FrontEnd

FOLDER = os.environ.get("MICRONN_MPY_CROSS_RELEASES")
RELEASES = sorted(Path(FOLDER).glob("*/mpy_cross/mpy-cross")) if FOLDER else []
# Firmware from 1.23 on loads the machine code of any of these.
COMPATIBLE = "1.23", "1.24", "1.25", "1.26", "1.27", "1.28"

# Goes through every kernel. The readings are exact in any precision.
EXERCISE = """
import json, micronn, micronn_sense, compiled
def readings(i, count):
    return [((i + n) ** 2 * 37 % 101) * (0.75 if i % 3 else 1) for n in range(count)]
for name in "relu", "curves", "bytes", "precise":
    model = micronn.load(name + ".unn")
    for i in range(12):
        x = readings(i, 7)
        print(list(model.forward_fixed(x)), list(compiled.forward_fixed(x)))
        if model.bits == 16:
            print(model.learn(x, i % 3 if model.labels else [i, 2, 3]))
    for recipe in {"scales": [[0, 0]]}, {"scales": [[9, 5]], "stride": 2, "modes": [[1, 2, 3]]}:
        model.notes = json.dumps(dict(recipe, window=9, hop=4))
        sensor = micronn_sense.Sensor(model, 0.4 if model.labels else 0)
        for i in range(20):
            if sensor.push([i * i % 50] if i % 2 else readings(i, 1)):
                print(list(sensor.features()), sensor.predict() in (0, True), sensor.score)
window = micronn_sense.Window([101.0] * 3, 21, 9, 0, ("bands", "relations", "spectrum"))
for i in range(40):
    if window.push(readings(i, 3)):
        print(list(window.features()))
"""


def compiler(release):
    found = [program for program in RELEASES if program.parents[1].name.startswith(release)]
    return found[0] if found else missing(f"mpy-cross {release}")


@cache
def knows(program, arch):
    return arch in subprocess.run([program, "-h"], capture_output=True, text=True).stdout


def complaint(program, arch, path, output):
    """Before 1.26, a long jump is refused on ARMv6-M, and on Xtensa only prints a complaint."""
    command = program, *[f"-march={arch}"] * bool(arch), "-o", output, path
    done = subprocess.run(command, capture_output=True, text=True)
    return (done.stdout + done.stderr)[-70:] or done.returncode


@pytest.fixture
def thumb():
    """The unix port for ARM, under QEMU."""
    return runtimes.find("unix-arm") or missing("the unix-arm port of MicroPython")


@pytest.mark.parametrize("arch", [*(arch for arch in COMPILABLE if "-" not in arch), None])
@pytest.mark.slow
def test_all_that_we_ship_or_generate_is_accepted_without_a_word(arch, tmp_path):
    compiler("1.19")
    with_viper = [
        path for path in BOARD_PROGRAMS if "@micropython.viper" in path.read_text("utf-8")
    ]
    paths = [*BOARD_FILES, *with_viper] if arch else sorted({*BOARD_PROGRAMS} - {*with_viper})
    models = [*(random_model(seed)[0] for seed in range(8)), small([5] * 12), every_operation()]
    for model, style in zip(models, ["mlperf", "librosa,frame=256,bands=9"], strict=False):
        add_to_notes(model, front_end=FrontEnd.parse(style).as_dict())
    for seed, model in enumerate(models):
        paths.append(tmp_path / f"model{seed}.py")
        paths[-1].write_text(compile_model(model, arch))
    for seed, model in enumerate([small((9, 33, 4)), *(random_learner(s)[0] for s in range(4))]):
        paths.append(tmp_path / f"learner{seed}.py")
        paths[-1].write_text(compile_model(model, arch, learn=True))
    programs = [program for program in RELEASES if not arch or knows(program, arch)]
    complaints = {
        (program.parents[1].name, path.name): words
        for program in programs
        for path in paths
        if (words := complaint(program, arch, path, tmp_path / "out.mpy"))
    }
    assert programs
    assert complaints == {}


@pytest.mark.parametrize("arch", ["armv6m", "xtensawin"])
def test_a_long_jump_draws_a_complaint(arch, tmp_path):
    path = tmp_path / "long.py"
    path.write_text("@micropython.viper\ndef f(n: int):\n while n:\n" + "  n = n * 3 + 1\n" * 300)
    assert complaint(compiler("1.25"), arch, path, tmp_path / "out.mpy")


def test_a_kernel_with_a_handler_is_within_its_reach_on_xtensa(tmp_path):
    """The handler's address is a 12-bit offset, which no release checks."""
    sizes = {}
    for path in BOARD_FILES:
        tree = ast.parse(path.read_text(encoding="utf-8"))
        constants = viper_rules.constants_of(tree).items()
        head = "".join(f"{name} = const({value})\n" for name, value in constants)
        for kernel in filter(viper_rules.has_handler, viper_rules.kernels(tree)):
            (tmp_path / "k.py").write_text(head + ast.unparse(kernel))
            assert not complaint(
                compiler("1.22"), "xtensawin", tmp_path / "k.py", tmp_path / "k.mpy"
            )
            sizes[path.stem, kernel.name] = (tmp_path / "k.mpy").stat().st_size
    assert sizes
    assert {kernel: size for kernel, size in sizes.items() if size >= 2048} == {}


@pytest.fixture(scope="module")
def exercise(tmp_path_factory):
    """A folder with the exercise's models and the sources, and what CPython prints."""
    folder = tmp_path_factory.mktemp("exercise")
    regressor = {"output": "linear", "output_ranges": [(0, 12)] * 3}
    small((7, 9, 3)).save(folder / "relu.unn")
    small((7, 5, 5, 3), hidden=["tanh", "leaky_relu"], **regressor).save(folder / "curves.unn")
    small((7, 9, 3), hidden="sigmoid", bits=8).save(folder / "bytes.unn")
    (folder / "compiled.py").write_text(compile_model(small((7, 20, 3))))
    for path in BOARD_FILES:
        (folder / path.name).write_bytes(path.read_bytes())
    small((7, 5, 3), hidden="leaky_relu", precision=3).save(folder / "precise.unn")
    expected = CPython().run(EXERCISE, folder)
    # This port has no inline assembler, so it gets the viper of RISC-V and Xtensa, unguarded.
    viper = compile_model(small((7, 20, 3)), "rv32imc").replace("if __debug__:", "if False:")
    (folder / "compiled.py").write_text(viper)
    return folder, expected


@pytest.mark.parametrize("release", COMPATIBLE)
def test_each_releases_thumb_code_gives_the_desktops_bits(thumb, exercise, tmp_path, release):
    folder, expected = exercise
    for path in folder.glob("*.unn"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    for path in folder.glob("*.py"):
        assert not complaint(compiler(release), "armv7m", path, tmp_path / f"{path.stem}.mpy")
    assert thumb.run(EXERCISE + "assert model.native", tmp_path) == expected


def test_a_boards_own_thumb_compiler_gives_the_desktops_bits(thumb, exercise):
    """It has a third register for locals."""
    folder, expected = exercise
    assert thumb.run(EXERCISE + "assert model.native", folder) == expected


@pytest.mark.parametrize(
    ("release", "result", "rule"),
    [
        ("1.27", "p[i] + i", viper_rules.REGISTER_INDEX),
        ("1.28", "-i + 2 * i", viper_rules.NEGATION),
    ],
    ids=["index", "negation"],
)
def test_that_runtime_does_show_the_bugs(thumb, tmp_path, release, result, rule):
    source = f"@micropython.viper\ndef f(p: ptr32, i: int) -> int:\n    return {result}\n"
    assert [offence.rule for offence in viper_rules.offences(source)] == [rule]
    (tmp_path / "source.py").write_text(source)
    assert not complaint(compiler(release), "armv6m", tmp_path / "source.py", tmp_path / "bad.mpy")
    assert int(thumb.run("import bad\nprint(bad.f(bytes(64), 1))", tmp_path)) != 1
