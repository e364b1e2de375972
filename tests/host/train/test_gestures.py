"""Short captures are learnt as whole gestures, which a board then finds in a stream."""

from copy import deepcopy

import pytest

pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402
import signals  # noqa: E402
import wand  # noqa: E402

from host_tools import evaluate, inspect, predict, train  # noqa: E402
from host_tools.data.folds import Folds  # noqa: E402
from host_tools.data.gesture_recipes import (  # noqa: E402
    are_gestures,
    sensors_of,
    with_gesture_recipe,
)
from host_tools.data.gestures import Player, with_captures  # noqa: E402
from host_tools.data.samples import Samples, make_samples  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402
from host_tools.notes import Notes  # noqa: E402
from micronn_replay import Replay  # noqa: E402
from micronn_sense import Sensor  # noqa: E402

ENDLESS = wand.motion("ring", 0) * 12


@pytest.fixture
def model():
    return deepcopy(wand.training().integer_model)


def answers(model, readings, confidence=0):
    sensor = Sensor(model, confidence)
    return [sensor.predict() for reading in readings if sensor.push(reading)]


def rows_of(frame):
    table = read_table(frame)
    return with_captures(make_samples(table, group="recording"), table)


def test_captures_are_recognised_and_only_they_are_scored():
    training = wand.training()
    assert any("24 captures of one gesture each" in remark for remark in training.remarks)
    assert not any("Too little data" in remark for remark in training.remarks)
    assert training.model.labels == [*wand.LEARNT, "unknown"]
    assert (training.scores.rows, training.scores.accuracy) == (24, 1)
    assert inspect(training.integer_model)["gesture"]["hold"] > 0


def test_copies_stay_with_their_source_and_decoys_take_the_last_label():
    x = np.arange(20.0)[:, None]
    copies = x[:, None] + [[0.25], [0.5]]
    notes = Notes(task="classify")
    samples = Samples(x, np.arange(20) % 2, [*"abc"], None, notes, np.arange(20), None, copies, 1)
    learnt, unseen = Folds.of(samples, False, 0).parts(0)
    everything = samples.take(learnt).with_copies()
    assert sorted(everything.x[:, 0] // 1) == sorted(learnt.repeat(3))
    assert len(unseen) and not np.isin(unseen, everything.x // 1).any()
    expected = np.where(everything.x % 1 == 0.5, 2, everything.x // 1 % 2)
    assert everything.y.tolist() == expected.ravel().tolist()


def levels(name, seed):
    return [[x + 900 * len(name) + 500 * (name < "h"), y, z] for x, y, z in wand.rest(40, seed)]


def warming(name, seed):
    rises = (1 - np.exp(-np.arange(40) / 8)) * (ord(name[0]) - 105) * 40
    return (np.add(wand.rest(40, seed), 900 * seed) + rises[:, None]).tolist()


def shuffled(name, seed):
    return np.random.default_rng(seed).permutation(wand.capture(name, seed)).tolist()


@pytest.mark.parametrize(
    ("names", "make"),
    [
        (signals.GESTURES, lambda name, seed: signals.gesture(name, 100, seed)),
        (wand.LEARNT, levels),
        (wand.LEARNT, warming),
        (wand.LEARNT, shuffled),
        (wand.LEARNT, lambda name, seed: [[seed, seed * seed, -seed]] * 30),
        (wand.LEARNT, lambda name, seed: wand.capture("ring", seed + len(name) + ord(name[0]))),
    ],
    ids=["steady motion", "levels", "warming up", "rows in no order", "constants", "one shape"],
)
def test_other_recordings_are_not_taken_for_gestures(names, make):
    assert not are_gestures(rows_of(wand.table(names, make=make)))


def test_options_overrule_the_guess():
    few = wand.table(seeds=range(3))
    assert train(few, gestures=False, hidden=[], holdout=0).model.sizes[0] == 3
    assert not Notes.of(train(few, window=16, hidden=[], holdout=0).model).gesture
    with pytest.raises(ValueError, match="not both"):
        train(few, gestures=True, window=16)
    with pytest.raises(ValueError, match="3 captures or more"):
        train(wand.table(seeds=[0]), gestures=True)
    with pytest.raises(ValueError, match="do not change"):
        train(wand.table(make=lambda _, seed: [[seed, -seed, seed % 3]] * 30), gestures=True)


@pytest.mark.parametrize(("length", "strength"), [(18, 1200), (70, 2500), (30, 7000)])
def test_each_gesture_is_answered_once_whatever_its_pace_and_strength(model, length, strength):
    motions = [wand.motion(name, 50, length, strength) for name in wand.LEARNT]
    assert answers(model, wand.stream(*motions)) == [*wand.LEARNT]


def test_floats_and_another_tilt_give_the_same_answers(model):
    readings = wand.stream(*(wand.motion(name, 51) for name in wand.LEARNT))
    assert answers(model, [[x + 900.5, y - 700.25, z] for x, y, z in readings]) == [*wand.LEARNT]


def test_rest_gets_no_answer_even_with_more_noise(model):
    assert answers(model, wand.rest(1000) + wand.rest(1000, noise=100)) == []


def test_other_motions_are_unknown(model):
    assert answers(model, wand.stream(wand.motion("zigzag", 0), ENDLESS)) == ["unknown"] * 2
    assert answers(model, wand.stream(wand.motion("ring", 0)), confidence=1) == ["unknown"]


def test_a_button_can_mark_the_ends(model):
    sensor = Sensor(model)
    with pytest.raises(ValueError, match="no gesture has ended"):
        sensor.predict()
    sensor.window.begin()
    assert not any(map(sensor.push, wand.motion("chop", 60) + wand.rest(60)))
    assert sensor.window.finish()
    assert sensor.predict() == "chop"


def test_predict_gives_a_row_for_a_capture_or_for_each_gesture_in_a_stream(model):
    unseen = wand.table(seeds=[20, 21])
    assert list(predict(model, unseen)["prediction"]) == sorted(wand.LEARNT * 2)
    scored = evaluate(model, unseen)
    assert (scored.unit, scored.scores.rows, scored.scores.accuracy) == ("gesture", 6, 1)

    readings = wand.stream(wand.motion("ring", 22), ENDLESS, wand.motion("chop", 22))
    sensor = Sensor(model)
    on_a_board = [(at, sensor.predict()) for at, row in enumerate(readings) if sensor.push(row)]
    found = predict(model, pd.DataFrame(readings, columns=[*"xyz"]))
    assert list(found["prediction"].items()) == on_a_board
    assert list(found["prediction"]) == ["ring", "unknown", "chop"]
    with pytest.raises(ValueError, match="found no gesture"):
        predict(model, pd.DataFrame(wand.rest(500), columns=[*"xyz"]))


def test_the_datas_own_catch_all_becomes_unknown():
    frame = wand.table(["ring", "zigzag"], range(4)).replace("zigzag", "Negative")
    model = train(frame, holdout=0, hidden=[8]).integer_model
    assert model.labels == ["ring", "unknown"]
    assert evaluate(model, frame).scores.confusion == [[4, 0], [0, 4]]


def test_every_catch_all_joins_unknown_in_train_and_in_eval(model):
    frame = wand.table(["zigzag", "ring", "chop"], range(3))
    frame = frame.replace({"zigzag": "_unknown", "chop": "noise"})
    joined = train(frame, holdout=0, hidden=[8]).integer_model
    assert joined.labels == ["ring", "unknown"]
    assert evaluate(joined, frame).scores.confusion == [[3, 0], [0, 6]]
    strays = wand.table(["zigzag"], [0]).replace("zigzag", "negative")
    assert evaluate(model, strays).scores.accuracy == 1
    with pytest.raises(ValueError, match="no gesture to learn"):
        train(frame.replace("ring", "other"), gestures=True)


def test_captures_that_a_trigger_started_are_known_with_their_wind_up():
    def triggered(name, seed):
        return wand.motion(name, seed, length=40)[16:] + wand.rest(20, seed)

    training = train(wand.table(seeds=range(4), make=triggered), holdout=0)
    assert any("start in mid-motion" in remark for remark in training.remarks)
    assert not any("mid-motion" in remark for remark in wand.training().remarks)
    whole = wand.stream(*(wand.motion(name, seed) for seed in (20, 21) for name in wand.LEARNT))
    assert answers(training.integer_model, whole) == [*wand.LEARNT] * 2


def test_holds_and_lengths_follow_the_rate_and_the_pauses():
    def recipe(make):
        return with_gesture_recipe(rows_of(wand.table(seeds=range(3), make=make))).notes.gesture

    usual = recipe(lambda name, seed: wand.capture(name, seed, length=40))
    fast = recipe(lambda name, seed: wand.capture(name, seed, length=320))
    for key in "hold", "shortest", "longest":
        assert 5 < fast[key] / usual[key] < 11
    twice = recipe(lambda name, seed: (wand.motion(name, seed, 12) + wand.rest(60)) * 2)
    assert twice["hold"] > 30


def test_units_and_offsets_do_not_change_the_features():
    frame, features = wand.table(seeds=range(3)), []
    for unit, offset in (1, 0), (2**-12, 0), (1, 30000):
        moved = frame.assign(**{axis: frame[axis] * unit + offset for axis in "xyz"})
        rows = with_gesture_recipe(rows_of(moved))
        player = Player(rows.notes)
        features.append(player.whole(player.counts(rows.x[rows.recordings == 0])).features)
    assert np.abs(np.diff(features, axis=0)).max() <= 1


def test_only_the_axes_of_one_sensor_are_turned_together():
    names = ["flex", "accX", "accY", "accZ", "r", "g", "b", "x_gyro", "y_gyro", "z_gyro"]
    assert sensors_of(Notes(columns=names)) == [[0], [1, 2, 3], [4], [5], [6], [7, 8, 9]]


def test_room_comes_with_a_store_of_every_class(model):
    assert [Replay(model).count(label) for label in model.labels] == [10] * 4
    with pytest.raises(ValueError, match="--room is for a classifier"):
        train(pd.DataFrame({"x": np.arange(30) % 7, "y": np.arange(30) % 7 / 3}), room=1)


@pytest.mark.slow
def test_real_gestures_of_people_who_were_held_out(shared):
    training = train(shared / "data" / "wand")
    assert "17 people" in training.validation
    assert training.scores.accuracy > 0.86
