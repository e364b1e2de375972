import pytest

pytest.importorskip("mpy_cross")

import micronn
from host_tools.board import ARCHITECTURES
from host_tools.slimming import slim_engine

RANGES = [(40, 80), (20, 45), (10, 70), (0, 25)]
TRAIN_IRIS = """
import micronn
flowers, species = {flowers!r}, {species!r}
net = micronn.{network}
x = [0] * 4
for step in range({steps}):
    row = step * 37 % 90
    for i in range(4):
        x[i] = flowers[4 * row + i]
    net.learn(x, species[row])
right = 0
for row in range(90):
    right += net.predict(flowers[4 * row : 4 * row + 4]) == species[row]
print(right)
"""


def training(iris, network, steps):
    flowers = bytes(value for x in iris[0] for value in x)
    species = bytes(row // 30 for row in range(90))
    return TRAIN_IRIS.format(flowers=flowers, species=species, network=network, steps=steps)


def arch_of(runtime, folder):
    mpy = int(runtime.run("import sys\nprint(getattr(sys.implementation, '_mpy', 0))", folder))
    return ARCHITECTURES[mpy >> 10 & 15] if mpy >> 8 & 3 == 3 else None


@pytest.mark.parametrize("name", ["micronn.mpy", "micronn.py"])
@pytest.mark.parametrize("bits", [8, 16])
def test_a_slim_engine_gives_the_same_bits_and_refuses_the_other_form(
    runtime, tmp_path, iris, name, bits
):
    q = micronn.Network([4, 6, 3], hidden="tanh").fit(*iris[:2], steps=50).quantize(bits=bits)
    q.save(tmp_path / "q.unn")
    slim_engine(tmp_path / name, arch_of(runtime, tmp_path), str(bits))
    script = """
import micronn
print(list(micronn.load("q.unn").forward_fixed([60, 30, 48, 17])))
try:
    micronn.Network([1, 1])
except ValueError as error:
    print(error)
"""
    outputs, refusal = runtime.run(script, tmp_path).splitlines()
    assert outputs == str(list(q.forward_fixed([60, 30, 48, 17])))
    assert f"only the {bits}-bit integer form" in refusal


def test_the_float_form_alone_fits(runtime, tmp_path):
    slim_engine(tmp_path / "micronn.mpy", arch_of(runtime, tmp_path), "float")
    script = """
import micronn
xs, ys = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
print(micronn.Network([2, 4, 2]).fit(xs, ys, steps=400, batch_size=4).score(xs, ys))
"""
    assert runtime.run(script, tmp_path).strip() == "1.0"


def test_iris_trains_with_32_kb_free(serial_board, tmp_path, iris):
    arch = arch_of(serial_board, tmp_path)
    slim_engine(tmp_path / "micronn.mpy", arch)
    free_kb = 36 if arch == "rv32imc" else 32  # RISC-V's machine code is larger
    script = training(iris, f"IntegerNetwork([4, 6, 3], {RANGES})", 4000)
    assert int(serial_board.run(script, tmp_path, free=free_kb * 1024)) >= 86


@pytest.mark.parametrize(
    ("sizes", "bits", "free_kb"), [([784, 50, 10], 8, 96), ([100, 100, 4], 16, 64)]
)
def test_mnist_runs_in_96_kb_and_a_20_kb_model_in_64(serial_board, tmp_path, sizes, bits, free_kb):
    q = micronn.IntegerNetwork(sizes, [(0, 255)] * sizes[0], bits=bits)
    q.save(tmp_path / "q.unn")
    slim_engine(tmp_path / "micronn.mpy", arch_of(serial_board, tmp_path), str(bits))
    script = "import micronn\nq = micronn.load('q.unn')\nprint(list(q.forward_fixed(q.inputs)))"
    printed = serial_board.run(script, tmp_path, free=free_kb * 1024)
    assert printed.strip() == str(list(q.forward_fixed(q.inputs)))


@pytest.mark.parametrize("arch", [arch for arch in ARCHITECTURES if arch and arch != "rv64imc"])
def test_the_kernels_compile_for_every_architecture(tmp_path, arch):
    for form in "16", "8", "float":
        slim_engine(tmp_path / "micronn.mpy", arch, form)
        assert ARCHITECTURES[(tmp_path / "micronn.mpy").read_bytes()[2] >> 2 & 15] == arch


def test_an_unknown_form_is_refused(tmp_path):
    with pytest.raises(ValueError, match="one of 16, 8, float"):
        slim_engine(tmp_path / "micronn.mpy", form="32")
