"""Windows of readings: their features, their boundaries, the split, and the accuracy."""

from array import array

import pytest

pytest.importorskip("sklearn")
pytest.importorskip("hypothesis")
pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402
from hypothesis import given, settings  # noqa: E402
from hypothesis import strategies as st  # noqa: E402
from signals import GESTURES, gesture  # noqa: E402
from sklearn.ensemble import RandomForestClassifier  # noqa: E402

from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.train import trainer  # noqa: E402
from micronn_sense import Sensor, Window  # noqa: E402


def oracle(counts):
    """The features as the reference defines them, in floats, and in quarters of a count."""
    x = 4.0 * np.array(counts)
    gaps = x - np.floor(x.mean())
    smooth = np.zeros(len(x) + 1)
    for i, gap in enumerate(gaps):
        smooth[i + 1] = np.floor(0.75 * smooth[i] + 0.25 * gap)
    crossings = np.count_nonzero(np.diff(np.r_[gaps[0], smooth[1:]] < 0))
    spread, roughness = abs(x - x.mean()).mean(), abs(np.diff(x)).mean()
    return [x.mean(), spread, x.min(), x.max(), roughness, 4 * crossings, abs(smooth[1:]).mean()]


@given(st.data(), st.sampled_from([(-32768, 32767), (0, 65535), (-2, 2)]), st.integers(2, 70))
def test_features_match_numpy(data, limits, size):
    count = st.integers(*limits) | st.sampled_from(limits)
    rows = data.draw(st.lists(st.tuples(count, count), min_size=size, max_size=size + 80))
    window = Window([65535] * 2, size, 1)
    for row in rows:
        window.push(row)
    expected = np.array([oracle(column) for column in zip(*rows[-size:], strict=True)])
    errors = abs(np.reshape(window.features(), (2, -1)) - expected)
    assert (errors <= [1, 3, 0, 0, 1, 0, 2]).all()


def test_the_largest_window_at_the_extremes():
    counts = [-65536, 65535] * 512
    window = Window([65536], 1024, 1)
    for count in counts:
        window.push([count])
    assert list(window.features()) == pytest.approx(oracle(counts), abs=2)


@settings(max_examples=300)
@given(st.floats(width=32, allow_nan=False, allow_infinity=False), st.integers(-30, 60), st.data())
def test_floats_become_counts_exactly(reading, zoom, data):
    centre = data.draw(st.integers(-(2**24), 2**24) | st.just(0))
    window = Window([(centre, zoom)], 2, 1)
    window.push([reading])
    window.push([reading])
    count = np.clip(np.floor(np.ldexp(reading, zoom)) - centre, -65536, 65535)
    assert window.features()[0] == 4 * count


@pytest.fixture
def split(monkeypatch):
    """Trains, and gives the first and last row of each window that was learnt and held out."""

    def split(labels, recordings=None, **options):
        class SplitError(Exception):
            pass

        def stop(folds, held_out, *_):
            parts = [folds.samples, held_out]
            if held_out is None:
                parts = map(folds.samples.take, folds.parts(options["seed"] % len(folds)))
            raise SplitError(*((part.x[:, 2:4] // 4).astype(int) for part in parts))

        monkeypatch.setattr(trainer, "fit_with_best_extras", stop)
        table = pd.DataFrame({"at": range(len(labels)), "label": labels})
        if recordings is not None:
            table["recording"] = recordings
        table.loc[options.pop("missing", []), "at"] = np.nan
        with pytest.raises(SplitError) as stopped:
            train(table, "label", keep="at", window=32, **options)
        return [[range(first, last + 1) for first, last in part] for part in stopped.value.args]

    return split


@pytest.mark.parametrize("holdout", [None, 0.2])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_windows_stay_in_one_stretch_and_on_one_side(split, seed, grouped, holdout):
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 2, 31, 32, 90, 200], 40)
    labels = np.repeat(random.choice(["a", "b"], 40), lengths)
    recordings = np.repeat(np.arange(40) // (1 + seed % 3), lengths) if grouped else None
    learnt, held = split(labels, recordings, hop=5, seed=seed, holdout=holdout)
    assert learnt and held
    for rows in learnt + held:
        assert len(rows) == 32
        assert len(set(labels[rows])) == 1
        assert not grouped or len(set(recordings[rows])) == 1
    learnt, held = (np.concatenate(part) for part in (learnt, held))
    assert not set(learnt) & set(held)
    assert not grouped or not set(recordings[learnt]) & set(recordings[held])


def test_the_end_of_each_label_is_held_out(split):
    _, held = split(["a"] * 320 + ["b"] * 640, holdout=0.3, hop=32)
    assert [rows[0] for rows in held] == [224, 256, 288, 768, 800, 832, 864, 896, 928]


def test_a_stray_row_may_be_missing_but_a_gap_ends_the_window(split):
    learnt, _ = split(["a"] * 200 + ["b"] * 200, holdout=0, missing=[50, *range(300, 310)])
    assert any(50 in rows for rows in learnt)
    assert not any(305 in rows for rows in learnt)


def moves(seeds):
    rows = [
        [f"{name} {seed}", *reading, name]
        for name in GESTURES
        for seed in seeds
        for reading in gesture(name, 200, seed)
    ]
    return pd.DataFrame(rows, columns=["recording", "x", "y", "z", "gesture"])


def forest_accuracy(seen, unseen):
    """A random forest on each window's mean, deviation, minimum and maximum."""

    def windows(table):
        for (_, label), run in table.groupby(["recording", "gesture"]):
            for start in range(0, len(run) - 63, 32):
                x = run[["x", "y", "z"]].to_numpy()[start : start + 64]
                yield np.r_[x.mean(0), x.std(0), x.min(0), x.max(0)], label

    forest = RandomForestClassifier(random_state=0).fit(*zip(*windows(seen), strict=True))
    return forest.score(*zip(*windows(unseen), strict=True))


def accuracy(seen, unseen):
    model = train(seen, "gesture", window=64, holdout=0).integer_model
    return evaluate(model, unseen).scores.accuracy


@pytest.mark.slow
def test_imu_matches_a_random_forest(shared):
    result = train(shared / "data" / "imu.csv", "target_name", window=64, holdout=0.3)
    assert result.integer_scores.accuracy >= 0.984


@pytest.mark.slow
def test_real_gestures_match_a_random_forest(shared):
    table = pd.read_csv(shared / "data" / "gestures.csv")
    folds = [(table[table.recording % 4 != k], table[table.recording % 4 == k]) for k in range(4)]
    gaps = [forest_accuracy(*fold) - accuracy(*fold) for fold in folds]
    assert np.mean(gaps) < 0.01  # two windows


def test_made_up_gestures_match_a_random_forest():
    seen, unseen = moves(range(5)), moves(range(5, 20))
    assert accuracy(seen, unseen) >= forest_accuracy(seen, unseen) - 0.01


@pytest.mark.parametrize(
    ("gain", "offset"), [(1, 0), (1, 32768), (256, 2**23), (1e-7, 0.5), (1e-3, 101325)]
)
def test_predict_gives_what_a_board_gives_in_any_unit(gain, offset):
    table = moves(range(4))
    table[["x", "y", "z"]] = table[["x", "y", "z"]] * gain + offset
    result = train(table, "gesture", window=64, hop=20)
    assert result.integer_scores.accuracy == 1
    sensor, expected = Sensor(result.integer_model), {}
    for _, run in table.groupby("recording"):
        sensor.window.restart()
        for row, *reading in run[["x", "y", "z"]].itertuples():
            if sensor.push(array("f", reading)):
                expected[row] = sensor.predict()
    assert predict(result.integer_model, table)["prediction"].to_dict() == expected


def test_the_duty_cycle_of_a_switch_is_regressed():
    duties = np.repeat(np.tile([0.1, 0.15, 0.2, 0.3], 6), 200)
    table = pd.DataFrame({"recording": np.arange(len(duties)) // 200, "duty": duties})
    table["switch"] = (np.arange(len(duties)) % 20 < 20 * duties - 0.5).astype(int)
    assert train(table, "duty", window=40).integer_scores.targets[0].max_error < 0.01


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 201}, "no stretch is that long"),
        ({"window": 1}, "2 to 1024"),
        ({"window": 64, "hop": 0}, "hop"),
        ({"hop": 8}, "needs --window"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        train(moves(range(2)), "gesture", **options)


def test_a_label_without_a_window_is_refused():
    with pytest.raises(ValueError, match=r"too few rows on end of .?circle"):
        train(moves([0])[:450], "gesture", window=64)


def test_recordings_that_are_too_short_are_counted():
    table = moves(range(5))
    place = table.groupby("recording").cumcount()
    lengths = table["recording"].str[-1].map({"0": 30, "1": 50, "2": 200, "3": 200, "4": 200})
    result = train(table[place < lengths], "gesture", window=64, hidden=[])
    count = len(GESTURES)
    assert (
        f"Left out {2 * count} of {5 * count} recordings: too short for a window of 64. "
        "A window of 30 would keep them all."
    ) in result.remarks


def test_short_spells_of_a_label_are_counted():
    labels = np.repeat(["a", "b", "a", "b", "a"], [200, 200, 9, 12, 200])
    table = pd.DataFrame({"x": np.sin(np.arange(621)) * (1 + (labels == "a")), "label": labels})
    remarks = train(table, "label", window=16, hidden=[]).remarks
    assert any(remark.startswith("Left out 2 of 5 unbroken stretches") for remark in remarks)
