"""The free RAM that the docs promise is enough, held on a 32-bit heap so that it cannot creep."""

import pytest
from runtimes import ScriptError

import micronn

RANGES = [(40, 80), (20, 45), (10, 70), (0, 25)]
# How many KB more a Cortex-M3 needs than the i386 port, as measured, machine code aside.
MORE_FOR_SOURCE, MORE_FOR_MPY = 5, 2
SAMPLES = "flowers, species = {flowers!r}, {species!r}\n"
FIT = """
xs = [list(flowers[i : i + 4]) for i in range(0, len(flowers), 4)]
model.fit(xs, species, steps={steps}).save("learnt.unn")
print(model.score(xs, species), getattr(model, "native", None))
"""
LEARN = """
x = model.inputs
for step in range(4000):
    row = step * 37 % 90
    for i in range(4):
        x[i] = flowers[4 * row + i]
    model.learn(x, species[row])
model.save("learnt.unn")
right = 0
for row in range(90):
    right += model.predict(flowers[4 * row : 4 * row + 4]) == species[row]
print(right / 90, model.native)
"""


def allowance(runtime, kb, more):
    """The bytes that stand for `kb` KB on a board's own flash. A mounted folder takes more."""
    return 1024 * kb * 6 // 5 if runtime.name == "board" else 1024 * (kb - more)


def run(runtime, folder, iris, making, training, kb, more=MORE_FOR_SOURCE):
    """The score and `native`, with `kb` KB free."""
    flowers = bytes(value for x in iris[0] for value in x)
    samples = SAMPLES.format(flowers=flowers, species=bytes(row // 30 for row in range(90)))
    script = f"import micronn\nmodel = micronn.{making}\n{samples}{training}"
    score, native = runtime.run(script, folder, free=allowance(runtime, kb, more)).split()
    return float(score), native


def test_the_copied_engine_fits_float_iris_in_96_kb(runtime_32, flash, iris):
    score, _ = run(runtime_32, flash, iris, "Network([4, 6, 3])", FIT.format(steps=300), 96)
    assert score > 0.93


def test_the_copied_files_fit_integer_iris_in_viper_in_96_kb(runtime_32, flash, iris):
    making = f"IntegerNetwork([4, 6, 3], {RANGES})"
    score, native = run(runtime_32, flash, iris, making, FIT.format(steps=1000), 96)
    assert (score > 0.93, native) == (True, "True")


def test_the_limit_on_ram_is_real(runtime_32, flash, iris):
    with pytest.raises(ScriptError, match="MemoryError"):
        run(runtime_32, flash, iris, "Network([4, 6, 3])", FIT.format(steps=1), 64)


def install_slim(runtime, folder, model):
    """What deploy sends where RAM is short. Returns how many KB more a Cortex-M3 needs."""
    pytest.importorskip("mpy_cross")
    pytest.importorskip("numpy")
    from host_tools.board.footprint import modules_for
    from host_tools.board.package import package, precompiled, sources

    model.save(folder / "model.unn")
    for module, source in sources(modules_for(model, slim=True)).items():
        name, data = package(module, source, runtime.mpy)
        (folder / name).write_bytes(data)
    # The unix port keeps machine code outside its heap.
    kernels = sources(["micronn_kernels"] + ["micronn_backprop"] * (model.bits == 16)).items()
    sizes = (len(precompiled(*k, "armv7m")) - len(precompiled(*k, None)) for k in kernels)
    return round(sum(sizes) / 1024) + MORE_FOR_MPY


@pytest.mark.parametrize("making", ["load('model.unn')", f"IntegerNetwork([4, 6, 3], {RANGES})"])
def test_deployed_integer_iris_learns_in_40_kb(runtime_32, tmp_path, iris, making):
    more = install_slim(runtime_32, tmp_path, micronn.IntegerNetwork([4, 6, 3], RANGES))
    score, native = run(runtime_32, tmp_path, iris, making, LEARN, 40, more)
    assert (score >= 86 / 90, native) == (True, "True")


@pytest.mark.parametrize(("sizes", "bits", "kb"), [([784, 50, 10], 8, 96), ([100, 100, 4], 16, 64)])
def test_mnist_runs_in_96_kb_and_a_20_kb_model_in_64(runtime_32, tmp_path, sizes, bits, kb):
    q = micronn.IntegerNetwork(sizes, [(0, 255)] * sizes[0], bits=bits)
    more = install_slim(runtime_32, tmp_path, q)
    script = "import micronn\nq = micronn.load('model.unn')\nprint(list(q.forward_fixed(q.inputs)))"
    printed = runtime_32.run(script, tmp_path, free=allowance(runtime_32, kb, more))
    assert printed.strip() == str(list(q.forward_fixed(q.inputs)))
