"""micronn_sense, on real MicroPython. tests/host/data/test_windows.py has the features' oracle."""

import json
import math
import random
import shutil
import signal
from array import array
from contextlib import suppress
from pathlib import Path

import pytest
from learning_scripts import CPython
from sensor_bench import sense, store
from signals import disturbed, vibration

import micronn
from micronn_sense import Sensor, Window, learn_normal


def test_features_have_the_same_bits_everywhere(runtime, flash):
    _, expected = sense(CPython(), flash, "features_of_noise")
    assert len(expected) > 8
    assert sense(runtime, flash, "features_of_noise")[1] == expected


@pytest.mark.parametrize("scale", [(0, 0), (0, 12), (2**20, 20), (-(2**23), -6), (5, 40)])
def test_a_count_is_the_floor_of_the_scaled_reading(runtime, flash, scale):
    centre, zoom = scale
    dice = random.Random(0)
    near = [math.ldexp(centre + dice.uniform(-80000, 80000), -zoom) for _ in range(20)]
    # Few digits, so that a single-precision board parses each to the same number.
    near = [math.ldexp(int(math.ldexp(x, zoom)) // 512 * 512, -zoom) for x in near if zoom < 13]
    readings = [*near, 0, 1, -1, 3, 0.0, -0.0, 1.0, -0.5, 2.75, 1e30, -1e30, 1e-30, -1e-30]
    readings += [65535, 65536, -65537, 2**30 - 1, -(2**30)]
    floors = [math.floor(math.ldexp(x, zoom)) - centre for x in array("f", readings)]
    expected = [min(max(count, -65536), 65535) for count in floors]
    assert sense(runtime, flash, "counts", scale, readings)[1] == expected


@pytest.mark.parametrize("scale", [32768, 100.0])
def test_a_bad_reading_is_refused_and_leaves_no_trace(runtime, flash, scale):
    messages, unharmed = sense(runtime, flash, "refusals", scale)[1]
    assert messages == [
        *(f"the reading has {count} values, but 2 are needed" for count in (1, 3, 0)),
        *["the reading holds NaN or infinity"] * 2,
        *["the reading must be a sequence of numbers"] * 7,
    ]
    assert unharmed


@pytest.mark.parametrize("limit", [2, 32768, 2**23])
def test_a_limit_for_whole_numbers_refuses_fractions(runtime, flash, limit):
    readings = [0.1, -0.9, 1.5, 1e-20, 4194304.5, 1.0, -2.0, 0.0, 1e9, 2]
    assert sense(runtime, flash, "fractions", limit, readings)[1] == [True] * 5 + [False] * 5


def test_large_whole_numbers_keep_every_bit(runtime, flash):
    readings = [10**9 + 1, 10**9 - 77, 0]
    assert sense(runtime, flash, "counts", (10**9, 0), readings)[1] == [1, -77, -65536]


@pytest.mark.parametrize("scale", [32768, 100.0, (10**9, 0)])
def test_whole_numbers_beyond_a_machine_word_saturate(runtime, flash, scale):
    large = [2**31, 2**32 - 1, 2**32 + 5, 2**63, 2**64 - 1, 2**64 + 5, 10**30]
    readings = [*large, *(-number for number in large)]
    assert sense(runtime, flash, "counts", scale, readings)[1] == [65535] * 7 + [-65536] * 7


@pytest.mark.parametrize("scale", [32768, 100.0])
def test_an_interrupted_push_harms_nothing(runtime, flash, scale):
    errors = ["RuntimeError", "RuntimeError", "KeyboardInterrupt"]
    assert sense(runtime, flash, "interruptions", scale)[1] == [(name, True) for name in errors]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_a_handler_that_pushes_and_predicts_never_changes_an_answer():
    model = micronn.IntegerNetwork([7, 1], [(0, 400)] * 7, output_ranges=[(0, 1000)])
    model.notes = Window([100], 8, 8).recipe()
    sensor, pushed = Sensor(model), []

    def push():
        sensor.push([len(pushed) % 3 * 40])
        pushed.append(None)

    def handler(*_):
        push()
        with suppress(RuntimeError):
            sensor.predict()
        signal.setitimer(signal.ITIMER_REAL, 0.0003)

    right = set()
    for _ in range(12):
        push()
        right |= {sensor.predict()} if len(pushed) >= 8 else set()
    answers, previous = set(), signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0003)
        while len(pushed) < 300:
            with suppress(RuntimeError):
                answers.add(sensor.predict())
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert answers == right and len(right) == 3


@pytest.mark.parametrize(("size", "stride"), [(2, 1), (5, 4), (16, 5)])
def test_a_stride_takes_the_place_of_the_crossings(size, stride):
    dice, counts = random.Random(0), []
    window, plain = Window([65535], size, 1, stride), Window([65535], size, 1)
    for _ in range(3 * size):
        counts.append(dice.randint(-65536, 65535))
        if window.push(counts[-1:]) & plain.push(counts[-1:]):
            last, expected = counts[-size:], list(plain.features())
            gaps = [abs(a - b) for a, b in zip(last, last[stride:], strict=False)]
            expected[5] = 4 * sum(gaps) // len(gaps)
            assert list(window.features()) == expected


def test_pushing_and_predicting_allocate_nothing(runtime, flash):
    assert sense(runtime, flash, "locked")[1] == [22] * 5


def test_normal_is_learnt_from_single_readings(runtime, flash):
    agreeing, disagreeing = [101365, 0.00581], [101365, 0.00421]
    far = [[2**30 - 1, 0.005], [101325, -1e9], [1e20, 1e20]]
    readings = [agreeing, disagreeing, *far]
    false_alarms, verdicts = sense(runtime, flash, "verdicts_without_a_window", readings)[1]
    assert false_alarms <= 4
    assert verdicts == [False, True, True, True, True]


@pytest.mark.parametrize(
    ("kind", "pieces", "where"), [("ramp", 1, 0), ("silence", 1, 1), ("knocks", 4, 0.5)]
)
def test_a_board_learns_two_speeds_and_not_what_disturbs_them(unix, flash, kind, pieces, where):
    speeds = {"hertz": 27, "swing": 1000}, {"hertz": 61, "swing": 2500}
    rows = disturbed(
        vibration(2000, **speeds[0]) + vibration(1300, **speeds[1]), kind, pieces, where
    )
    store(flash, "H", rows)
    sense(unix, flash, "learn", 32)
    sensor = Sensor(micronn.load(flash / "model.unn"))

    def flagged(hertz, swing):
        sensor.window.restart()
        verdicts = [
            sensor.predict() for x in vibration(700, hertz, swing, seed=1) if sensor.push(x)
        ]
        return sum(verdicts) / len(verdicts)

    for how in speeds:
        assert flagged(**how) <= 0.05
        assert flagged(how["hertz"], 1.3 * how["swing"]) >= 0.9


def test_a_board_hears_a_change_of_speed_in_heavy_noise(unix, flash):
    store(flash, "H", vibration(10000, noise=1000))
    sense(unix, flash, "learn", 64)
    for hertz, least, most in (25, 0, 0.02), (30, 0.9, 1):
        store(flash, "H", vibration(3000, hertz, noise=1000, seed=1))
        verdicts = [verdict for verdict, _ in sense(unix, flash, "answers", "H", 3)[1]]
        assert least <= sum(verdicts) / len(verdicts) <= most


@pytest.mark.parametrize("gains", [None, [256, 512]])
def test_the_score_is_the_mean_square_from_the_nearest_mode(gains):
    net = micronn.Network([2, 2], output="linear")
    net.set_weights([([[1.0, 0.0], [0.0, 1.0]], [0.0, 0.0])])
    model = net.quantize([[-40, -40], [40, 40]])
    model.notes = json.dumps({"modes": [[0, 0], [320, -160]]} | ({"gains": gains} if gains else {}))
    scores = list(map(Sensor(model).anomaly_score, ([3, -1], [21, -13])))
    assert scores == pytest.approx([500, 2000 if gains else 500], rel=0.05)


def test_answers_come_when_full_and_then_every_hop():
    window = Window([100], 5, 3)
    assert [i for i in range(12) if window.push([i])] == [4, 7, 10]
    window.restart()
    with pytest.raises(ValueError, match="not full"):
        window.features()
    assert [i for i in range(6) if window.push([7])] == [4]
    assert list(window.features()) == [28, 0, 28, 28, 0, 0, 0]


@pytest.mark.parametrize("limit", [16.0, 0.001, 2000.0, 2**23])
def test_a_limit_fills_the_range_of_counts(limit):
    window = Window([limit], 2, 1)
    window.push([-limit])
    window.push([limit])
    low, high = (feature // 4 for feature in window.features()[2:4])
    assert -65536 < low <= -32768 and 32768 <= high < 65535


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1], 1, 1), "2 to 1024"),
        (([1], 1025, 1), "2 to 1024"),
        (([1], 8, 0), "hop"),
        (([], 8, 1), "channels"),
        (([1] * 33, 8, 1), "channels"),
        (([0.0], 8, 1), "limit"),
    ],
)
def test_impossible_windows(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Window(*arguments)


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
def test_unknown_is_below_the_confidence(output):
    rows = [[-1.0], [1.0]] if output == "softmax" else [[2.0]]
    net = micronn.Network([1, len(rows)], output=output, labels=["low", "high"])
    net.set_weights([(rows, [0] * len(rows))])
    sensor = Sensor(net.quantize([[-4], [4]]), 0.8)  # which is the sigmoid of 2 * 0.693
    answers = [sensor.push([x]) and sensor.predict() for x in (-3, -0.72, -0.67, 0, 0.67, 0.72)]
    assert answers == ["low", "low", "unknown", "unknown", "unknown", "high"]


def test_a_steady_answer_is_the_commonest_of_the_latest():
    net = micronn.Network([1, 3], labels=list("abc"))
    net.set_weights([([[-9.0], [0.0], [9.0]], [0, 4, 0])])
    sensor = Sensor(net.quantize([[-1], [1]]), steady=3)

    def answers(labels):
        return "".join(sensor.push(["abc".index(x) - 1]) and sensor.predict() for x in labels)

    assert answers("abaacaabbbcb") == "aaaaaaaabbbb"
    assert answers("acac") == "bbac"  # it never holds on to an answer that has gone
    sensor.restart()
    assert answers("b") == "b"


def test_a_steady_verdict_passes_over_one_odd_reading():
    dice = random.Random(0)
    sensor = Sensor(learn_normal(lambda: [dice.gauss(0, 1)]), steady=3)
    verdicts = [sensor.push([x]) and sensor.predict() for x in (0, 0, 50, 0, 0, 50, 50, 0, 0)]
    assert verdicts == [False] * 6 + [True, True, False]


@pytest.mark.parametrize(
    ("name", "confidence"), [("classifier", 0.9), ("anomaly", 0), ("learnt", 0)]
)
def test_saved_window_models_answer_as_they_did(runtime, flash, name, confidence):
    saved = Path(__file__).with_name("windows1")
    for file in f"{name}.unn", "readings.bin":
        shutil.copy(saved / file, flash)
    _, answers = sense(runtime, flash, "answers", "H", 3, confidence, f"{name}.unn")
    assert list(map(list, answers)) == json.loads((saved / "expected.json").read_text())[name]


def test_a_sensor_encodes_words():
    net = micronn.Network([3, 1], output="linear")
    net.set_weights([([[1.0, 10.0, 20.0]], [0.0])])
    model = net.quantize([[0, 1, 0], [5, 0, 1]])
    model.notes = json.dumps({"words": [[], ["north", "south"]]})
    sensor = Sensor(model)
    answers = [sensor.push(row) and sensor.predict() for row in ([2, "north"], [3, "South"])]
    assert answers == pytest.approx([12, 23], abs=0.1)
    with pytest.raises(ValueError, match="not one of"):
        sensor.push([2, "east"]) and sensor.predict()


def test_models_that_a_sensor_cannot_use():
    regressor = micronn.IntegerNetwork([1, 1], [(0, 1)], output_ranges=[(0, 1)])
    with pytest.raises(ValueError, match="integer form"):
        Sensor(micronn.Network([1, 2]))
    with pytest.raises(ValueError, match="for a classifier"):
        Sensor(regressor, 0.5)
    for model, steady in (regressor, 3), (micronn.IntegerNetwork([1, 2], [(0, 1)]), 0):
        with pytest.raises(ValueError, match="steady is for a stream of labels"):
            Sensor(model, steady=steady)
    for notes in Window([1], 8, 1).recipe(), json.dumps({"modes": [[0, 0]]}):
        regressor.notes = notes
        with pytest.raises(ValueError, match="do not match its recipe"):
            Sensor(regressor)


@pytest.mark.parametrize("readings", [300, 1000], ids=["measuring", "setting the threshold"])
def test_ctrl_c_while_learning_leaves_the_old_normal(readings):
    def reader(rows):
        yield from rows
        raise KeyboardInterrupt

    def scores():
        sensor.window.restart()
        return [(sensor.predict(), sensor.score) for row in vibration(300) if sensor.push(row)]

    window = Window([65535] * 3, 64, 32)
    sensor = Sensor(learn_normal(reader(vibration(2000, seed=1)).__next__, window, 20))
    before = scores()
    with pytest.raises(KeyboardInterrupt):
        learn_normal(reader(vibration(readings, hertz=50)).__next__, sensor.window, 20)
    assert scores() == before


@pytest.mark.parametrize(
    ("bad", "cause"), [([1, math.nan], "NaN"), ([1], "differ in length"), ({0: 1, 1: 2}, "numbers")]
)
def test_normal_is_not_learnt_from_bad_readings(bad, cause):
    with pytest.raises(ValueError, match=cause):
        learn_normal(iter([[1, 2], bad] * 100).__next__)
