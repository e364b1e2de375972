"""`micronn engine`: the precompiled files that a form needs."""

import os
import shutil
import subprocess
import sys

import pytest

pytest.importorskip("mpy_cross")
pytest.importorskip("numpy")

import micronn
from host_tools.board.package import path_of, write_engine
from host_tools.compiler.targets.architectures import ARCHITECTURES, COMPILABLE, safe_for

ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


def arch_of(runtime):
    return safe_for(runtime.mpy) if runtime.mpy >> 8 & 3 == 3 else None


@pytest.mark.parametrize("name", ["micronn.mpy", "micronn.py"])
@pytest.mark.parametrize("bits", [8, 16])
def test_a_slim_engine_gives_the_same_bits_and_refuses_the_other_form(
    runtime, tmp_path, iris, name, bits
):
    q = micronn.Network([4, 6, 3], hidden="tanh").fit(*iris[:2], steps=50).quantize(bits=bits)
    q.save(tmp_path / "q.unn")
    write_engine(tmp_path / name, arch_of(runtime), str(bits))
    script = """
import micronn
print(list(micronn.load("q.unn").forward_fixed([60, 30, 48, 17])))
try:
    micronn.Network([1, 1])
except ImportError as error:
    print(error)
"""
    outputs, refusal = runtime.run(script, tmp_path).splitlines()
    assert outputs == str(list(q.forward_fixed([60, 30, 48, 17])))
    assert "only the integer form" in refusal


def test_the_float_form_alone_fits(runtime, tmp_path):
    write_engine(tmp_path / "micronn.mpy", arch_of(runtime), "float")
    script = """
import micronn
xs, ys = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
print(micronn.Network([2, 4, 2]).fit(xs, ys, steps=400, batch_size=4).score(xs, ys))
"""
    assert runtime.run(script, tmp_path).strip() == "1.0"


@pytest.mark.parametrize("arch", COMPILABLE)
def test_the_kernels_compile_for_every_architecture(tmp_path, arch):
    for form in "16", "8":
        write_engine(tmp_path / "micronn.mpy", arch, form)
        header = (tmp_path / "micronn_kernels.mpy").read_bytes()
        assert header[2] >> 2 & 15 == ARCHITECTURES[arch].number


def test_a_slim_file_that_is_left_over_does_not_stop_a_program_that_quantises(runtime, flash):
    shutil.copy(path_of("micronn_slim"), flash)
    script = """
import micronn
net = micronn.Network([1, 2]).fit([[0], [1]], [0, 1], steps=200)
print(net.quantize().predict([1]), micronn.Network([1, 2]).sizes)
"""
    assert runtime.run(script, flash).strip() == "1 [1, 2]"


def test_the_desktop_works_in_a_folder_that_holds_the_files(tmp_path):
    write_engine(tmp_path / "micronn.py")
    script = """
import micronn, host_tools
print(host_tools.inspect(micronn.IntegerNetwork([1, 2], [(0, 1)]))["sizes"])
print(micronn.Network([1, 2]).quantize([[0], [1]]).bits)
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
    )
    assert (done.stdout.split("\n"), done.stderr) == (["[1, 2]", "16", ""], "")


def test_the_float_form_is_one_file(tmp_path):
    written = write_engine(tmp_path / "micronn.mpy", "armv6m", "float")
    assert written == {path: path.stat().st_size for path in tmp_path.iterdir()}
    assert len(written) == 1


def test_an_edited_file_is_never_replaced(tmp_path):
    write_engine(tmp_path / "micronn.py")
    write_engine(tmp_path / "micronn.py", form="8")
    edited = path_of("micronn_kernels").read_text() + "# mine\n"
    (tmp_path / "micronn_kernels.py").write_text(edited)
    with pytest.raises(FileExistsError, match=r"micronn_kernels\.py"):
        write_engine(tmp_path / "micronn.py")
    assert (tmp_path / "micronn_kernels.py").read_text() == edited


def test_the_sources_are_never_replaced():
    with pytest.raises(ValueError, match="replace the input"):
        write_engine(path_of("micronn").with_name("other.py"))
    assert not path_of("micronn").with_name("other.py").exists()


def test_an_unknown_form_is_refused(tmp_path):
    with pytest.raises(ValueError, match="one of 16, 8, float"):
        write_engine(tmp_path / "micronn.mpy", form="32")
