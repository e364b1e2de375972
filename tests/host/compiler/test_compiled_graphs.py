"""Compiled graphs give the evaluator's codes: on the desktop, in an emulator and on MicroPython."""

from array import array

import pytest
from runtimes import ScriptError

np = pytest.importorskip("numpy")

from flavours import EMULATED, PORTABLE, THUMBS, flavours_of  # noqa: E402
from integer_graphs import random_graph  # noqa: E402

import host_tools  # noqa: E402
from host_tools.compiler.graph_module import compile_graph  # noqa: E402

EVERY_WAY_IN = """
import gc, micropython, sys
from array import array
def locked(x):
    micropython.heap_lock()
    try:
        model.forward_fixed(x)
        return model.labels and model.predict(x)
    finally:
        micropython.heap_unlock()
def show(label):
    print(list(model.outputs), label)
for name, whole, octets, codes, floats in {cases!r}:
    model = __import__(name)
    for i in range(len(whole)):
        model.inputs[i], model.codes[i] = whole[i], codes[i]
    for x in whole, tuple(whole), model.inputs, octets, model.codes:
        show(locked(x))
    x = array("f", floats)
    model.forward_fixed(x)
    show(model.labels and model.predict(list(x)))
    del sys.modules[name], model
    gc.collect()
"""


def inputs_for(model, rows):
    """Whole readings, bytes, the codes of those readings, and floats."""
    whole = rows[0].clip(-(2**30), 2**30 - 1).tolist()
    whole[-1] = 2**30 - 1 if len(whole) % 2 else 1 - 2**30
    codes = model.run(np.array([whole]), model.graph.operations[0].output)[0].tolist()
    return whole, bytes(rows[1].astype(np.uint8)), codes, array("f", rows[2] + 0.3)


@pytest.mark.parametrize("flavour", [PORTABLE, *EMULATED], ids=str)
def test_random_graphs_give_the_evaluators_codes(flavour):
    first = 1000 * [PORTABLE, *EMULATED].index(flavour)
    count = (
        100 if flavour is PORTABLE else 9 if flavour.arch in THUMBS else 16
    )  # Thumb has two flavours
    for seed in range(first, first + count):
        model, rows = random_graph(seed)
        compiled, (whole, octets, codes, floats) = flavour.load(model), inputs_for(model, rows)
        compiled.inputs[:] = array("i", whole)
        for i, code in enumerate(codes):
            compiled.codes[i] = code
        given = [whole, compiled.inputs, compiled.codes, octets, list(floats)]
        for x, meant in zip(given, [whole, whole, whole, octets, floats], strict=True):
            assert list(compiled.forward_fixed(x)) == model.forward_fixed(meant), seed
        assert compiled.predict(whole) == model.predict(whole)
        assert list(compiled.codes) == codes


def test_every_way_in_gives_those_codes_and_whole_numbers_allocate_nothing(
    runtime_or_arm, tmp_path
):
    runtime, is_board = runtime_or_arm, runtime_or_arm.name == "board"
    for number, flavour in enumerate(flavours_of(runtime)):
        usual = range(3 * number, 3 * number + 3) if runtime.name == "unix-arm" else range(12)
        for seeds in [[seed] for seed in range(8)] if is_board else [usual]:
            cases, expected = [], []
            for seed in seeds:
                model, rows = random_graph(seed + 100 * len(runtime.name), 3)
                name, weights_file = f"{flavour}_{seed}", seed % 3 == 1 and not is_board
                flavour.write(tmp_path / name, model, runtime, is_board, weights_file)
                whole, octets, codes, floats = inputs_for(model, rows)
                cases.append((name, whole, octets, codes, floats.tobytes()))
                for x in whole, whole, whole, octets, whole, floats:
                    expected.append(f"{model.forward_fixed(x)} {model.labels and model.predict(x)}")
            printed = runtime.run(EVERY_WAY_IN.format(cases=cases), tmp_path)
            assert printed.splitlines() == expected, (flavour, seeds)


def test_bad_arguments_are_refused(runtime_or_arm, tmp_path):
    model, rows = random_graph(2, 1)
    inputs, outputs = model.sizes
    script = f"""
good = {rows[0].tolist()}
for x, out in (
    (good[1:], None), (bytes({inputs + 1}), None), (good, [0] * {outputs + 1}),
    (good[1:] + [float("nan")], None), (good[1:] + [float("inf")], None),
    (7, None), (good[1:] + [None], None), ("1" * {inputs}, None), (dict(enumerate(good)), None),
):
    try:
        model.forward(x, out)
    except ValueError as error:
        print(error)
print(list(model.forward_fixed(iter(good))), list(model.forward_fixed((2**64,) * {inputs})))
model.outputs.append(0)
model.codes.append(0)
for x in model.codes, good:
    try:
        model.forward_fixed(x)
    except ValueError as error:
        print(error)
"""
    expected = [
        *(f"x has {count} values, but {inputs} are needed" for count in (inputs - 1, inputs + 1)),
        f"out has {outputs + 1} values, but {outputs} are needed",
        *["x holds NaN or infinity"] * 2,
        *["x must be a sequence of numbers"] * 4,
        f"{model.forward_fixed(rows[0])} {model.forward_fixed([2.0**64] * inputs)}",
        f"x has {inputs + 1} values, but {inputs} are needed",
        f"outputs has {outputs + 1} values, but {outputs} are needed",
    ]
    for flavour in flavours_of(runtime_or_arm):
        flavour.write(tmp_path / str(flavour), model, runtime_or_arm)
        printed = runtime_or_arm.run(f"import {flavour} as model\n{script}", tmp_path)
        assert printed.splitlines() == expected


def test_labels_that_a_board_would_choose_wrongly_are_refused():
    model = next(m for m, _ in map(random_graph, range(99)) if not m.labels and m.sizes[1] > 2)
    model.labels = list(range(model.sizes[1]))
    with pytest.raises(ValueError, match="must share one scale"):
        compile_graph(model)


def test_labels_stay_text():
    model, rows = next(case for case in map(random_graph, range(99)) if case[0].labels)
    model.labels = [np.str_(f"{i}'\"\n{{x}}\\é") for i in range(len(model.labels))]
    compiled = PORTABLE.load(model)
    assert compiled.labels == model.labels
    assert compiled.predict(rows[0].tolist()) == model.predict(rows[0])


def test_a_call_within_a_call_is_refused_and_the_first_keeps_its_answer():
    model, rows = random_graph(2, 1)
    compiled, errors = PORTABLE.load(model), []

    class Interrupting(list):
        def __getitem__(self, index):
            with pytest.raises(RuntimeError, match="in use") as error:
                compiled.forward(rows[1].tolist())
            errors.append(error)
            return super().__getitem__(index)

    assert compiled.forward(Interrupting(rows[0].tolist())) == model.forward(rows[0])
    assert errors
    assert compiled.forward(rows[1].tolist()) == model.forward(rows[1])


@pytest.mark.parametrize("fault", ["missing", "cut", "longer", "changed", "another's"])
def test_a_wrong_file_of_weights_is_refused_at_import(unix, tmp_path, fault):
    for seed, name in (5, "model"), (6, "other"):
        host_tools.export(random_graph(seed)[0], tmp_path / f"{name}.py", weights_file=True)
    path = tmp_path / "model.weights"
    data, others = path.read_bytes(), (tmp_path / "other.weights").read_bytes()
    assert unix.run("import model\nprint('opened')", tmp_path) == "opened\n"
    path.unlink()
    changed = data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
    if contents := {
        "cut": data[:-1],
        "longer": data + b"0",
        "changed": changed,
        "another's": others,
    }.get(fault):
        path.write_bytes(contents)
    with pytest.raises(ScriptError, match=r"ImportError: .*model\.weights"):
        unix.run("import model", tmp_path)


def test_weights_that_a_power_cut_left_under_their_spare_name_are_found(unix, tmp_path):
    model, rows = random_graph(5)
    host_tools.export(model, tmp_path / "model.py", weights_file=True)
    (tmp_path / "model.weights").rename(tmp_path / "model.weights.new")
    (tmp_path / "model.weights").write_bytes(bytes(256))
    printed = unix.run(
        f"import model\nprint(list(model.forward_fixed({rows[0].tolist()})))", tmp_path
    )
    assert printed == f"{model.forward_fixed(rows[0])}\n"


def test_export_replaces_its_own_weights_and_no_others(tmp_path):
    first, second = (random_graph(seed)[0] for seed in (5, 6))
    for model in first, second:
        host_tools.export(model, tmp_path / "model.mpy", weights_file=True)
    before = (tmp_path / "model.mpy").read_bytes()
    (tmp_path / "model.weights").write_text("mine")
    with pytest.raises(FileExistsError, match=r"model\.weights"):
        host_tools.export(first, tmp_path / "model.mpy", weights_file=True)
    assert (tmp_path / "model.mpy").read_bytes() == before
