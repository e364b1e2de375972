"""The copied engine file on real MicroPython."""

import ast
import json
import random
import re
import shutil

import pytest
from extremes import extreme_inputs, extreme_model, first_sums
from runtimes import BOARD_FILES, ENGINE

import micronn

LOCKED = """
import gc, json, micronn, micropython
label = first = outputs = None  # a new global would allocate
for number, xs in enumerate(json.loads({cases!r})):
    q = None
    gc.collect()
    q = micronn.load("%d.unn" % number)
    for x in xs:
        for i in range(len(x)):
            q.inputs[i] = x[i]
        micropython.heap_lock()
        label = q.predict(q.inputs) if q.labels else None
        first = q.forward_fixed(q.inputs)[0]
        outputs = q.forward_fixed(x)
        micropython.heap_unlock()
        print(repr((label, first, list(outputs), q.native)))
"""


def assert_same_bits_with_the_heap_locked(runtime, flash, cases):
    expected = []
    for number, (q, xs) in enumerate(cases):
        q.save(flash / f"{number}.unn")
        for x in xs:
            outputs = list(q.forward_fixed(x))
            expected.append(
                (q.predict(x) if q.labels else None, outputs[0], outputs, runtime.native)
            )
    printed = runtime.run(LOCKED.format(cases=json.dumps([xs for _, xs in cases])), flash)
    assert list(map(ast.literal_eval, printed.splitlines())) == expected


@pytest.mark.parametrize("bits", [8, 16])
def test_iris_is_classified_with_the_heap_locked(runtime, flash, iris, bits):
    q = micronn.Network([4, 6, 3]).fit(*iris[:2]).quantize(bits=bits)
    assert_same_bits_with_the_heap_locked(runtime, flash, [(q, iris[2])])


@pytest.mark.parametrize("seed", range(6))
def test_nothing_wraps_or_allocates_at_the_extremes(runtime, flash, seed):
    """Without an emitter, a value beyond 31 bits would allocate; with one, it would wrap."""
    generator = random.Random(seed)
    models = [extreme_model(generator) for _ in range(10)]
    cases = [(q, extreme_inputs(generator, q.sizes[0])) for q in models]
    assert_same_bits_with_the_heap_locked(runtime, flash, cases)


def test_the_widest_layer_does_not_wrap(runtime, flash):
    if runtime.name == "board":
        pytest.skip("4,096 inputs need more RAM than a board has beside the engine's source")
    q = micronn.IntegerNetwork([4096, 2], [(0, 9)] * 4096)
    for i in range(8192):
        q.weights[i] = 0 if i < 4096 else (2 << q.layers[0].weight_bits) - 1
    assert_same_bits_with_the_heap_locked(runtime, flash, [(q, [[-99] * 4096, [99] * 4096])])


@pytest.mark.parametrize("seed", range(100))
def test_the_kernel_agrees_with_the_documented_arithmetic(seed):
    generator = random.Random(seed)
    q = extreme_model(generator, widths=(1, 3, 4, 7, 30))
    while len(q.sizes) > 2 or q.activations != ["linear"]:
        q = extreme_model(generator, widths=(1, 3, 4, 7, 30))
    for x in extreme_inputs(generator, q.sizes[0]):
        expected = [min(max(total, -32768), 32767) for total in first_sums(q, x)]
        assert list(q.forward_fixed(x)) == expected
        if max(map(abs, x)) < 1000:
            assert list(q.forward_fixed(list(map(float, x)))) == expected


def test_floats_and_every_buffer_type_give_the_desktops_bits(runtime, flash):
    draw = random.Random(0).uniform
    xs = [
        [round(draw(0, 0.01), 6), round(draw(101275, 101375), 2), draw(-9, 9) // 1]
        for _ in range(40)
    ]
    q = micronn.Network([3, 6, 2], "tanh", "linear").fit(xs, [x[:2] for x in xs], 20).quantize()
    q.save(flash / "q.unn")
    script = f"""
import gc, micronn
from array import array
q = micronn.load("q.unn")
x = [0, 200, 7]
for x in {xs} + [x, tuple(x), bytes(x), [0, 2**40, -2**70]] + [array(code, x) for code in "hHif"]:
    litter = [bytearray(size) for size in range(50)]
    gc.collect()
    print(list(q.forward_fixed(x)))
"""
    inputs = xs + [[0, 200, 7]] * 3 + [[0, 2**40, -(2**70)]] + [[0, 200, 7]] * 4
    assert runtime.run(script, flash).splitlines() == [
        str(list(q.forward_fixed(x))) for x in inputs
    ]


def test_bad_inputs_are_refused(runtime, flash):
    script = """
import micronn
q = micronn.IntegerNetwork([2, 3], [(0, 9)] * 2)
for model in q, micronn.Network([2, 3]):
    for x in [1], [1, 2, 3], [1, float("nan")], [1, None], 5:
        try:
            model.predict(x)
        except ValueError as error:
            print(error)
"""
    messages = ["x has 1 values, but 2 are needed", "x has 3 values, but 2 are needed"]
    messages += ["x holds NaN or infinity"] + ["x must be a sequence of numbers"] * 2
    assert runtime.run(script, flash).splitlines() == messages * 2


def test_the_float_form_starts_alike_then_trains_quantises_and_saves(runtime, flash, iris):
    script = f"""
import micronn
xs, ys = [bytes(x) for x in {iris[0]}], [row // 30 for row in range(90)]
net = micronn.Network([4, 6, 3], seed=7)
print([round(weight * 2**21) for weight in net.get_weights()[1][0][2]])
net.fit(xs, ys, steps=400).save("float.unn")
net.quantize().save("integer.unn")
"""
    start = micronn.Network([4, 6, 3], seed=7).get_weights()[1][0][2]
    assert runtime.run(script, flash).strip() == str([round(weight * 2**21) for weight in start])
    for name in "float.unn", "integer.unn":
        assert micronn.load(flash / name).score(iris[0], [row // 30 for row in range(90)]) > 0.93


def test_booleans_are_labels(runtime, flash):
    script = """
import micronn
xs, ys = [[0], [1]], [False, True]
print(micronn.Network([1, 2]).fit(xs, ys, steps=200).quantize().fit(xs, ys, 9).score(xs, ys))
"""
    assert runtime.run(script, flash).strip() == "1.0"


def test_single_precision_survives_extreme_sums(runtime, flash):
    script = """
import micronn
net = micronn.Network([1, 5])
net.set_weights([([[0]] * 5, [-250, -424, -460, 378, -293])])
print([round(value) for value in net.forward([0])])
for name in "sigmoid", "tanh":
    net = micronn.Network([1, 1], output=name)
    net.set_weights([([[1]], [0])])
    print(net.predict([-1000]), net.predict([1000]))
"""
    assert runtime.run(script, flash).splitlines() == ["[0, 0, 0, 1, 0]", "0.0 1.0", "-1.0 1.0"]


def test_loading_takes_little_more_than_the_files_size(unix, flash):
    micronn.IntegerNetwork([100, 100, 4], [(0, 9)] * 100).save(flash / "large.unn")
    micronn.IntegerNetwork([2, 2], [(0, 9)] * 2).save(flash / "small.unn")
    size = (flash / "large.unn").stat().st_size
    assert size > 20_000
    script = f"""
import gc, micronn
micronn.load("small.unn")  # compiles the kernels
gc.collect()
room, ballast = bytearray({size * 7 // 4}), None
for piece in 65536, 1024:
    try:
        while True:
            ballast = ballast, bytearray(piece)
    except MemoryError:
        pass
room = None
print(micronn.load("large.unn").sizes)
"""
    assert unix.run(script, flash).strip() == "[100, 100, 4]"


def test_a_plain_mpy_cross_build_runs_viper_where_there_is_any(runtime, flash):
    mpy_cross = pytest.importorskip("mpy_cross")
    (flash / "micronn.py").rename(flash / "source.py")
    assert mpy_cross.run("-o", "micronn.mpy", "source.py", cwd=flash).wait() == 0
    script = "import micronn\nprint(micronn.IntegerNetwork([1, 2], [(0, 1)]).native)"
    assert runtime.run(script, flash).strip() == str(runtime.native)


def test_the_engine_alone_trains_saves_and_loads_a_float_network(runtime, tmp_path, iris):
    shutil.copy(ENGINE, tmp_path)
    net = micronn.Network([4, 6, 3]).fit(*iris[:2], steps=100)
    net.save(tmp_path / "desktop.unn")
    script = f"""
import micronn
print([micronn.load("desktop.unn").predict(x) for x in {iris[2][::10]}])
xs, ys = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
micronn.Network([2, 4, 2]).fit(xs, ys, steps=400, batch_size=4).save("xor.unn")
print(micronn.load("xor.unn").score(xs, ys))
"""
    expected = [str(list(map(net.predict, iris[2][::10]))), "1.0"]
    assert runtime.run(script, tmp_path).splitlines() == expected


FIRST_USES = {
    "micronn_loader": ("micronn.IntegerNetwork", "micronn_integer"),
    "micronn_integer": ("micronn.load('q.unn')", "micronn_integer"),
    "micronn_kernels": ("micronn.load('q.unn')", "micronn_kernels"),
    "micronn_readings": ("micronn.load('q.unn')", "micronn_readings"),
    "micronn_outputs": ("micronn.IntegerNetwork([1, 1], None)", "micronn_outputs"),
    "micronn_backprop": ("micronn.load('q.unn')", "micronn_backprop"),
    "micronn_curves": ("micronn.IntegerNetwork([1, 2, 2], [(0, 1)], 'tanh')", "micronn_curves"),
    "micronn_weights": ("micronn.IntegerNetwork([1, 2], [(0, 1)])", "micronn_weights"),
    "micronn_quantize": ("micronn.Network([1, 2]).quantize([[0], [1]])", "micronn_quantize"),
}


@pytest.mark.parametrize("absent", FIRST_USES)
def test_a_missing_add_on_is_named_and_works_once_it_is_copied(runtime, flash, absent):
    use, named = FIRST_USES[absent]
    micronn.IntegerNetwork([1, 2], [(0, 1)]).save(flash / "q.unn")
    (flash / f"{absent}.py").rename(flash / "aside")
    script = f"""
import micronn, os
try:
    {use}
except ImportError as error:
    print(error)
os.rename("aside", "{absent}.py")
print(bool({use}))
"""
    complaint, works = runtime.run(script, flash).splitlines()
    assert complaint == f"copy {named}.py and the other micronn_*.py files too"
    assert works == "True"


def test_a_program_loads_only_the_add_ons_that_it_uses(runtime, flash):
    micronn.IntegerNetwork([1, 2], [(0, 1)], bits=8).save(flash / "q.unn")
    script = """
import micronn, sys
def loaded():
    print(sorted(name for name in sys.modules if name.startswith("micronn_")))
micronn.Network([1, 2]).fit([[0], [1]], [0, 1], steps=1)
loaded()
micronn.load("q.unn")
loaded()
"""
    fitting = ["micronn_loader", "micronn_ranges"]
    integer = ["micronn_integer", "micronn_kernels", *fitting, "micronn_readings"]
    assert runtime.run(script, flash).splitlines() == [str(fitting), str(integer)]


def test_no_board_file_holds_code_in_a_string():
    for path in BOARD_FILES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"^(def|for|if) .*:$", node.value, re.MULTILINE), path.name
