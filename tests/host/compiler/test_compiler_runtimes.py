"""Compiled modules on real MicroPythons: each back end that the runtime can execute."""

import re
from array import array
from contextlib import closing
from functools import cache

import microbit
import pytest
from compiler_cases import other_inputs, random_model, small, whole_inputs
from runtimes import ScriptError, missing

pytest.importorskip("numpy")

from flavours import Flavour, flavours_of, run_each

import micronn
from host_tools.compiler.module import compile_model

SMALL = small()

# Floats travel as bytes, because a board does not read their digits exactly.
RUN_CASES = """
import gc, sys
from array import array
for name, whole, others in {cases!r}:
    model = __import__(name)
    for x in whole:
        for i, value in enumerate(x):
            model.inputs[i] = value
        label = model.labels and model.predict(model.inputs)
        print(list(model.forward_fixed(model.inputs)), label)
    for x in others:
        gc.collect()
        x = list(array("f", x)) if isinstance(x, bytes) else x
        print(list(model.forward_fixed(x)), list(model.forward_fixed(tuple(x))))
    del sys.modules[name], model
"""


@cache
def case(seed):
    """A model, the inputs to give it, and the lines that the engine would print for them."""
    model, ranges = random_model(seed)
    whole, lines = whole_inputs(ranges, seed), []
    others = whole[:-1] + other_inputs(ranges, seed)
    for x in whole:
        model.inputs[:] = array("i", x)
        label = model.labels and model.predict(model.inputs)
        lines.append(f"{list(model.forward_fixed(model.inputs))} {label}")
    lines += [" ".join([str(list(model.forward_fixed(x)))] * 2) for x in others]
    others = [array("f", x).tobytes() if set(map(type, x)) == {float} else x for x in others]
    return model, whole, others, lines


def test_random_models_give_the_engines_bits(runtime_or_arm, tmp_path):
    runtime, board = runtime_or_arm, runtime_or_arm.name == "board"
    for number, flavour in enumerate(flavours_of(runtime)):
        usual = range(4 * number, 4 * number + 4) if runtime.name == "unix-arm" else range(30)
        for seeds in [[seed] for seed in range(8)] if board else [usual]:
            cases, expected = [], []
            for seed in seeds:
                model, whole, others, lines = case(seed)
                as_mpy = seed % 4 if board else seed % 2 and runtime.name == "unix"
                flavour.write(tmp_path / f"{flavour}_{seed}", model, runtime, as_mpy)
                cases.append((f"{flavour}_{seed}", whole, others))
                expected += lines
            printed = runtime.run(RUN_CASES.format(cases=cases), tmp_path)
            assert printed.splitlines() == expected, (flavour, seeds)


def test_every_kind_of_sequence_gives_the_same_bits(runtime_or_arm, tmp_path):
    model = SMALL
    script = """
from array import array
x = [1, 0, 99, 7]
kinds = [x, tuple(x), bytes(x), bytearray(x), [True, False, 99, 7], [1, 0, 99.0, 7], iter(x)]
for given in kinds + [array(code, x) for code in "bhHif"] + [memoryview(array("h", x))]:
    print(list(model.forward_fixed(given)))
"""
    for printed in run_each(runtime_or_arm, tmp_path, model, script):
        assert printed == f"{model.forward_fixed([1, 0, 99, 7]).tolist()}\n" * 13


def test_bad_arguments_are_refused(runtime_or_arm, tmp_path):
    script = """
nan, infinity = float("nan"), float("inf")
for x, out in (
    ([1] * 3, None), ([1] * 5, None), ([0.5] * 5, None), (b"", None),
    ([1] * 4, [0] * 2), ([1] * 4, [0] * 4),
    ([1, nan, 1, 1], None), ([-infinity] * 4, None), (7, None), ([1, 2, None, 4], None),
):
    try:
        model.forward(x, out)
    except ValueError as error:
        print(error)
"""
    expected = [f"x has {count} values, but 4 are needed" for count in (3, 5, 5, 0)]
    expected += [f"out has {count} values, but 3 are needed" for count in (2, 4)]
    expected += ["x holds NaN or infinity"] * 2 + ["x must be a sequence of numbers"] * 2
    for printed in run_each(runtime_or_arm, tmp_path, SMALL, script):
        assert printed.splitlines() == expected


@pytest.mark.parametrize("options", [{"hidden": "tanh"}, {"hidden": "leaky_relu", "bits": 8}])
def test_whole_numbers_allocate_nothing(runtime_or_arm, tmp_path, options):
    model = small((20, 9, 3), **options)
    rows = [[i * 5 for i in range(20)], [2**30 - 1] * 20, [1 - 2**30] * 19 + [True]]
    script = f"""
import micropython
def locked(x):
    micropython.heap_lock()
    try:
        model.forward_fixed(x)
        return model.predict(x)
    finally:
        micropython.heap_unlock()
for x in {rows}:
    for i in range(20):
        model.inputs[i] = x[i]
    print(locked(x), locked(tuple(x)), locked(model.inputs))
"""
    for printed in run_each(runtime_or_arm, tmp_path, model, script):
        assert printed.split() == [str(model.predict(x)) for x in rows for _ in range(3)]


def test_any_label_stays_text(runtime, tmp_path):
    labels = ['"""\nraise SystemExit #', "\\", "{count} %s", "'", "naïve 猫 🙂", "", -7, 2**70]
    model = small((4, 8), labels=labels)
    script = (
        "print([list(str(label).encode()) for label in model.labels + [model.predict(b'abcd')]])"
    )
    expected = [list(str(label).encode()) for label in [*labels, model.predict(b"abcd")]]
    for printed in run_each(runtime, tmp_path, model, script):
        assert printed == f"{expected}\n"


def test_viper_copies_weights_that_are_at_odd_addresses(unix, tmp_path):
    model, x = small((19, 9, 5)), list(range(0, 95, 5))
    arch = flavours_of(unix)[-1].arch or pytest.skip("needs an x64 computer")
    odd = r"_aligned(memoryview(b'-' \g<1>)[1:]"
    source = re.sub(r'_aligned\(\s+(b"\S+"(\s+b"\S+")*)', odd, compile_model(model, arch))
    (tmp_path / "model.py").write_text(source)
    script = f"""
import model
kinds = {{type(data) for data in model._weights_1}}
print(kinds, list(model.forward_fixed({x})))
"""
    assert unix.run(script, tmp_path) == f"{ {bytearray} } {list(model.forward_fixed(x))}\n"


def test_another_processor_is_refused_at_import(runtime, tmp_path):
    script = """
for name in {names}:
    try:
        __import__(name)
    except (ImportError, SyntaxError, ValueError) as error:
        print(error)
"""
    others = {"armv6m", "armv7m", "armv7emsp", "xtensawin", "rv32imc", "x64"}
    others -= {flavour.arch for flavour in flavours_of(runtime)}
    if "armv7emsp" in others:
        others.add("armv7em")
    flavours = [Flavour(arch, as_mpy) for arch in sorted(others) for as_mpy in (False, True)]
    for flavour in flavours:
        flavour.write(tmp_path / str(flavour), SMALL)
    printed = runtime.run(script.format(names=list(map(str, flavours))), tmp_path)
    for flavour, line in zip(flavours, printed.splitlines(), strict=True):
        assert re.search("this model needs|decorator|Thumb instruction|mpy", line), flavour


def wide_model_runs(folder, flavour, runtime, run):
    ranges = [(i % 7, 100 + i) for i in range(714)]
    model = micronn.IntegerNetwork([714, 50, 15, 2], ranges, bits=8)
    flavour.write(folder / str(flavour), model, runtime, as_mpy=True)
    script = f"""
import {flavour} as model
for i in range(714):
    model.inputs[i] = i % 97
print(list(model.forward_fixed(model.inputs)))
print(list(model.forward_fixed(value / 1 for value in model.inputs)))
"""
    return run(script) == f"{model.forward_fixed([i % 97 for i in range(714)]).tolist()}\n" * 2


def test_a_wide_model_runs_in_a_64_kb_heap(unix, tmp_path):
    def run(script):
        return unix._call([unix.program, "-X", "heapsize=64K", "-c", script], tmp_path)

    for flavour in flavours_of(unix):
        assert wide_model_runs(tmp_path, flavour, unix, run)


def test_a_wide_model_keeps_under_60_kb_of_a_board(serial_board, tmp_path):
    # Loading through the mounted folder would break up a small heap, so this counts instead.
    def run(script):
        script = f"import gc\ngc.collect()\nfree = gc.mem_free(){script}gc.collect()\n"
        return serial_board.run(script + "assert free - gc.mem_free() < 60 * 1024", tmp_path)

    for flavour in flavours_of(serial_board):
        assert wide_model_runs(tmp_path, flavour, serial_board, run)


@pytest.mark.parametrize("bits", [8, 16])
def test_portable_iris_runs_on_the_microbit(iris, bits):
    if not microbit.installed():
        missing("QEMU or the micro:bit firmware")
    xs, ys, held, _ = iris
    model = micronn.Network([4, 6, 3]).fit(xs, ys, steps=200).quantize(bits=bits)
    with closing(microbit.Microbit()) as board:
        board.start()
        board.put("iris.py", compile_model(model))
        board.reset()
        board.run("import iris")
        for x in [*held[::4], [2**30 - 1, -(2**30), 0, 2**40], [51.5, 35.25, 14.0, 2.5]]:
            printed = board.run(f"print(iris.predict({x}), list(iris.forward_fixed({x})))")
            assert printed == f"{model.predict(x)} {model.forward_fixed(x).tolist()}\n"
        with pytest.raises(ScriptError, match="x has 3 values, but 4 are needed"):
            board.run("iris.predict([1, 2, 3])")
