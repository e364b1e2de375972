"""Readings that arrive as floats, and outputs that leave as floats, against exact fractions."""

import ast
import math
import random
import struct
from array import array
from fractions import Fraction

import pytest
from extremes import extreme_inputs, extreme_model
from learning_scripts import CPython, call, run

import micronn
from micronn_sense import Sensor

LARGEST = 3.4028234663852886e38
SPECIAL = [0.0, -0.0, 1e-45, -1e-45, -1e-39, 1.2e-38, 0.5, -0.5, 1e6 + 0.3, 2.0**24 - 1, 1e-300]
SPECIAL += [True, False, 0, -1, 2**24 + 1, -(2**24) - 3, 2**30 - 1, 1 - 2**30]
LARGE = [
    LARGEST,
    -LARGEST,
    2.0**24 + 1,
    2.0**24 + 1.5,
    -(2.0**40) - 1,
    2**30,
    -(2**31) - 1,
    2**70 + 1,
]


def with_the_desktop(runtime):
    """The runtime, and beside the first of them CPython."""
    return [runtime, CPython()] if runtime.name == "unix" else [runtime]


def printed(runtime, flash, function, *arguments):
    """The literals that a function of floating.py prints."""
    lines = [
        line
        for one in with_the_desktop(runtime)
        for line in run(one, flash, f"floating.{function}", *arguments)[0]
    ]
    assert lines
    return map(ast.literal_eval, lines)


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def sent(number):
    return struct.pack("<d", number).hex() if isinstance(number, float) else number


def received(held):
    """The numbers that the script says a sequence held. Bytes are those of singles."""
    if isinstance(held, bytes):
        return list(array("f", held))
    return [struct.unpack("<d", bytes.fromhex(n))[0] if isinstance(n, str) else n for n in held]


def scaled(number, centre, zoom, high):
    return min(max(math.floor(Fraction(number) * Fraction(2) ** zoom) - centre, -1 - high), high)


def draw_rows(dice, scales, high, count):
    """Readings in and around each range. Half of the rows have none that may allocate."""

    def reading(centre, zoom, pool):
        near = math.ldexp(centre + dice.uniform(-1.2, 1.2) * high, -zoom)
        fits = pool is not SPECIAL or abs(near) < 2**24
        return dice.choice([dice.choice(pool), *[near, near, float(int(near)), int(near)] * fits])

    pools = [SPECIAL, SPECIAL + LARGE * 2] * (count // 2)
    return [[sent(reading(*scale, pool)) for scale in scales] for pool in pools]


def draw_scale(dice):
    centre = dice.choice([0, dice.randint(-9999, 9999), -(2**28), dice.randrange(-(2**28), 2**28)])
    return centre, dice.choice([0, dice.randint(-8, 24), dice.randint(-63, 63)])


def test_a_value_is_the_floor_of_the_scaled_reading(runtime, flash):
    dice, cases, models = random.Random(1), [], {}
    for path, precision in ("a.unn", 1), ("b.unn", 1), ("c.unn", 1), ("precise.unn", 2):
        models[path] = model = micronn.IntegerNetwork([16, 2], None, precision=precision)
        scales = [draw_scale(dice) for _ in range(16)]
        for i, scale in enumerate(scales):
            model.offsets[i], model.shifts[i] = scale
        model.save(flash / path)
        cases.append((path, draw_rows(dice, scales, model.input_layer.high, 8)))
    for path, held, values in printed(runtime, flash, "scaled_inputs", cases):
        model = models[path]
        exact = [n if n == int(n) else single(n) for n in received(held)]
        triples = zip(exact, model.offsets, model.shifts, strict=False)
        assert values == [scaled(*triple, model.input_layer.high) for triple in triples]


def test_a_count_is_the_floor_of_the_reading_in_single_precision(runtime, flash):
    dice = random.Random(2)
    windows = [
        [(0, 0)] * 4,
        [(dice.randint(-9999, 9999), dice.randint(-5, 46)) for _ in range(12)],
        [(2**27, 12), (-(2**28), 20), (5, -24), (0, -14), (2**20, -8), (2**24, 0)],
    ]
    cases = [(scales, draw_rows(dice, scales, 65535, 12)) for scales in windows]
    for number, held, counts in printed(runtime, flash, "counts", cases):
        pairs = zip(received(held), windows[number], strict=True)
        assert counts == [scaled(single(n), *scale, 65535) for n, scale in pairs]


def test_every_sequence_teaches_the_same_with_the_heap_locked(runtime, flash):
    files = call(runtime, flash, "floating.learning")
    assert [len(different) for different in files] == [1] * 5
    assert files == call(CPython(), flash, "floating.learning")


def test_a_replay_store_keeps_the_same_from_every_sequence(runtime, flash):
    rows = [[0.5, -1.25, 3], [1.0, -2.0, -0.0], [2.0**30 - 1024, -(2.0**30), 1], [2.0**30, 1, 2]]
    rows += [[2.0**100, -(2.0**60), 0.25], [2.0**-140, 0, True], [1, 2, 3], [-0.5, 0, 2.0**22]]
    rows = [list(map(sent, row)) for row in rows]
    files = call(runtime, flash, "floating.replaying", rows)
    assert len(files) == 1
    assert files == call(CPython(), flash, "floating.replaying", rows)


def test_a_sensor_answers_the_same_from_every_sequence(runtime, flash):
    answers = call(runtime, flash, "floating.sensing")
    assert answers == [answers[0]] * 5 + [answers[5]] * 5
    assert answers == call(CPython(), flash, "floating.sensing")
    assert len(set(answers[0])) > 1


def test_nan_infinity_and_wrong_lengths_are_refused(runtime, flash):
    expected = []
    for name in "x", "y", "the reading":
        expected += [f"{name} holds NaN or infinity"] * 15
        expected += [f"{name} has {count} values, but 3 are needed" for count in (2, 4, 1)]
        expected += [f"{name} must be a sequence of numbers"]
    for one in with_the_desktop(runtime):
        assert call(one, flash, "floating.refusals") == (expected, 0)


def test_an_array_of_targets_is_refused_just_beyond_the_outputs_reach():
    for output, good, bad in ("sigmoid", 0, -1e-30), ("tanh", 1, 1 + 2**-23), ("tanh", -1, -1.001):
        model = micronn.IntegerNetwork([1, 2], [(0, 1)], output=output)
        model.learn([0], array("f", [0.5, good]))
        with pytest.raises(ValueError, match=f"cannot reach {single(bad)!r}"):
            model.learn([0], array("f", [0.5, bad]))


def test_float_outputs_are_the_whole_ones_over_a_power_of_two(runtime, flash):
    dice, models = random.Random(3), {}
    ties = [2**24 + 1, 2**24 + 3, -(2**25) - 2, 2**25 + 6, 2**28 - 1, -(2**28), 0, 1, -1]
    for centres in [-5], ties, [dice.randrange(-(2**k), 2**k) for k in range(29)]:
        model = models[f"{len(centres)}.unn"] = micronn.IntegerNetwork(
            [1, len(centres)], None, output="linear"
        )
        for slot, centre in enumerate(centres, model.target_layer.first):
            model.offsets[slot], model.shifts[slot] = centre, dice.randint(-63, 63)
        model.save(flash / f"{len(centres)}.unn")
    for outputs, singles, lists in printed(runtime, flash, "float_outputs", list(models)):
        model = models[f"{len(outputs)}.unn"]
        assert outputs == list(model.forward_fixed([0]))
        exact = [math.ldexp(n, -point) for n, point in zip(outputs, model.points, strict=True)]
        rounded = list(map(single, exact))
        assert singles == struct.pack(f"<{len(exact)}f", *exact)
        assert lists == [lists[0]] * 3
        if received(lists[0]) not in (exact, rounded):  # only unboxed floats have fewer bits
            assert runtime.name == "board"
            assert received(lists[0]) == pytest.approx(exact, rel=2**-21, abs=0)


@pytest.mark.parametrize("outputs", [1, 9])
def test_a_regressor_allocates_only_its_answer(runtime, flash, outputs):
    allocated, needed = call(runtime, flash, "floating.garbage", outputs)
    assert allocated == needed


def test_the_outputs_may_overwrite_the_inputs_and_must_fit():
    model = micronn.IntegerNetwork(
        [2, 2], [(0, 9)] * 2, output="linear", output_ranges=[(0, 9)] * 2
    )
    x = [1.5, 7]
    expected = model.forward(x)
    assert model.forward(x, out=x) is x and x == expected
    with pytest.raises(ValueError, match="out has 3 values, but 2 are needed"):
        model.forward(x, [0] * 3)


def test_a_regressor_that_is_given_labels_chooses_among_them():
    model = micronn.IntegerNetwork([1, 2], [(0, 9)], output="sigmoid")
    outputs = model.predict([8])
    model.labels = ["a", "b"]
    assert model.predict([8]) == "ab"[outputs[1] > outputs[0]]


@pytest.mark.parametrize("precision", [1, 2])
def test_shifts_of_32_or_more_are_whole(runtime, flash, precision):
    dice, cases = random.Random(precision), []
    for number in range(4):
        model = extreme_model(dice, (4, 5), precision)
        for slot in range(model.layers[-1].stop):
            if dice.random() < 0.5:
                model.shifts[slot] = dice.randint(32, 40) * (-1 if slot < model.sizes[0] else 1)
        model.save(flash / f"{number}.unn")
        cases.append((model, extreme_inputs(dice, model.sizes[0])))
    script = f"""
import micronn
for number, xs in enumerate({[xs for _, xs in cases]}):
    model = micronn.load("%d.unn" % number)
    print([list(model.forward_fixed(x)) for x in xs])
"""
    expected = [str([list(model.forward_fixed(x)) for x in xs]) for model, xs in cases]
    assert runtime.run(script, flash).splitlines() == expected


def test_an_anomaly_model_needs_outputs_finer_than_one():
    model = micronn.IntegerNetwork([1, 1], [(0, 1)], output_ranges=[(0, 1e9)])
    model.notes = '{"modes": [[0]]}'
    with pytest.raises(ValueError, match="do not match its recipe"):
        Sensor(model)
