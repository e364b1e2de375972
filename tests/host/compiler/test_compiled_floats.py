"""Floats give the engine's or the evaluator's bits, and allocate nothing."""

import math
from array import array

import pytest

np = pytest.importorskip("numpy")

from emulation import Floats  # noqa: E402
from flavours import ASSEMBLER, BINARY, PORTABLE, THUMBS, flavours_of  # noqa: E402
from float_cases import COUNT, NAMES, case  # noqa: E402

# Floats travel as bytes, because a board does not read their digits exactly.
EVERY_CONTAINER = """
import gc, micropython, sys
from array import array
def locked(x):
    micropython.heap_lock()
    try:
        return model.forward_fixed(x)
    finally:
        micropython.heap_unlock()
def containers(row):
    singles = array("f", row)
    view = memoryview(array("f", bytes(12) + row + bytes(4)))[3:-1]
    return singles, view, list(singles), tuple(singles), [-3, True, False] + list(singles)[3:]
for name, ordinary, extreme in {cases!r}:
    model = __import__(name)
    for rows, read in (ordinary, locked if {locks} else None), (extreme, None):
        for row in rows:
            for x in containers(row):
                print(list((read or model.forward_fixed)(x)))
    for bad in b"\\0\\0\\xc0\\x7f", b"\\0\\0\\x80\\xff":
        for x in containers(bytes({size} - 4) + bad):
            try:
                model.forward_fixed(x)
            except ValueError as error:
                print(error)
    del sys.modules[name], model
    gc.collect()
"""


def names_for(flavour):
    """Flavours that have much the same reader share the cases, to save time."""
    if flavour.arch in THUMBS:
        return NAMES[THUMBS.index(flavour.arch) :: len(THUMBS)]
    return NAMES[:2] if flavour.arch == "xtensawin-mac16" else NAMES


def mixed(row):
    return [-3, True, False, *row[3:]]


def containers(row):
    view = memoryview(array("f", [0, 0, 0, *row, 0]))[3:-1]
    return array("f", row), view, row, tuple(row), mixed(row)


def without_bytecode(flavour, model):
    """Bytecode would allocate for a float, and it cannot read one without `int` or `float`."""
    module = flavour.execute(f"{flavour.source(model)}int = float = None")
    with pytest.raises((TypeError, ValueError)):
        module.forward_fixed([0.5] * (COUNT - 1) + [2**70])
    return module


def test_the_cases_show_the_last_bit_of_a_reading():
    for name in NAMES:
        its = case(name)
        rows = np.float32([*its.ordinary, *its.extreme]).clip(-1e38, 1e38)
        sides = (np.nextafter(rows, np.float32(way)).tolist() for way in (np.inf, -np.inf))
        changes = np.not_equal(*(list(map(its.answer, side)) for side in sides))
        assert changes.sum() >= 2 * COUNT, name


@pytest.mark.parametrize(
    ("flavour", "name"), [(each, name) for each in BINARY for name in names_for(each)], ids=str
)
def test_machine_code_reads_them_to_the_bit(flavour, name):
    its = case(name, BINARY.index(flavour))
    module, unaided = flavour.load(its.model), without_bytecode(flavour, its.model)
    for reader, rows in (unaided, its.ordinary), (module, its.extreme):
        for row in rows:
            answers = [its.answer(row)] * 4 + [its.answer(mixed(row))]
            assert [list(reader.forward_fixed(x)) for x in containers(row)] == answers, row
    for bad in math.nan, -math.inf:
        for x in containers([0.5] * (COUNT - 1) + [bad]):
            with pytest.raises(ValueError, match="NaN or infinity"):
                module.forward_fixed(x)

    doubles = flavour.load(its.model, floats=Floats.DOUBLE)
    for row in its.ordinary[0], *its.extreme[:2]:
        x = [value * (1 - 2**-26) for value in row]  # which a single would round back
        assert list(doubles.forward_fixed(x)) == its.answer(x), x
    unboxed = flavour.load(its.model, floats=Floats.UNBOXED)
    for row in its.ordinary[0], its.ordinary[-1], its.extreme[-1]:
        x = mixed((np.float32(row).view(np.int32) & ~3).view(np.float32).tolist())
        assert list(unboxed.forward_fixed(x)) == its.answer(x), x


@pytest.mark.parametrize(
    ("flavour", "name"), [(each, name) for each in ASSEMBLER for name in names_for(each)], ids=str
)
def test_a_source_modules_assembler_reads_an_array_of_them(flavour, name):
    its = case(name)
    module, unaided = flavour.load(its.model), without_bytecode(flavour, its.model)
    for reader, rows in (unaided, its.ordinary), (module, its.extreme):
        for row in rows:
            for x in containers(row)[:2]:
                assert list(reader.forward_fixed(x)) == its.answer(row), row


def test_every_runtime_reads_them_and_allocates_nothing(runtime_or_arm, tmp_path):
    for flavour in flavours_of(runtime_or_arm):
        cases, expected = [], []
        names = NAMES if runtime_or_arm.name == "board" else names_for(flavour)
        for number, its in enumerate(map(case, names)):
            flavour.write(tmp_path / f"{flavour}_{number}", its.model, runtime_or_arm)
            groups = [
                [array("f", row).tobytes() for row in rows] for rows in (its.ordinary, its.extreme)
            ]
            cases.append((f"{flavour}_{number}", *groups))
            for row in *its.ordinary, *its.extreme:
                expected += [str(its.answer(row))] * 4 + [str(its.answer(mixed(row)))]
            expected += ["x holds NaN or infinity"] * 10
        script = EVERY_CONTAINER.format(cases=cases, locks=flavour != PORTABLE, size=4 * COUNT)
        assert runtime_or_arm.run(script, tmp_path).splitlines() == expected, flavour
