"""`train --window` chooses among the extra features."""

from array import array

import pytest

pytest.importorskip("sklearn")
pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402
from signals import vibration  # noqa: E402

from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.data import windows  # noqa: E402
from host_tools.data.recipes import with_recipe  # noqa: E402
from host_tools.data.samples import Samples  # noqa: E402
from host_tools.notes import Notes  # noqa: E402
from host_tools.train import extras  # noqa: E402
from micronn_sense import Sensor, Window  # noqa: E402


def circles(seeds):
    """Only the sense of the turn differs."""
    tables = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        for label, way in ("clockwise", -1), ("anticlockwise", 1):
            angles = way * random.uniform(0.15, 0.3) * np.arange(200) + random.uniform(0, 7)
            rows = 900 * np.c_[np.cos(angles), np.sin(angles)] + random.normal(0, 200, (200, 2))
            table = pd.DataFrame(rows.round(), columns=["x", "y"])
            tables.append(table.assign(recording=f"{label} {seed}", label=label))
    return pd.concat(tables)


def machines(seeds, noise, *states):
    return pd.concat(
        pd.DataFrame(vibration(400, hertz, swing, noise, 9 * seed + k), columns=list("xyz")).assign(
            recording=f"{k} {seed}", label=f"state {k}"
        )
        for seed in seeds
        for k, (hertz, swing) in enumerate(states)
    )


def chosen(result):
    return Notes.of(result.model).extras


@pytest.mark.parametrize(("size", "channels"), [(2, 1), (7, 32), (50, 3), (1024, 2)])
def test_the_desktop_finds_a_board_s_bits(monkeypatch, size, channels):
    monkeypatch.setattr(windows, "_BLOCK_COUNTS", 3 * size * channels)
    random = np.random.default_rng(size)
    x = random.integers(-65535, 65536, (4 * size, channels)) >> random.integers(0, 17, channels)
    x[: 2 * size, 0] = np.resize([65535, -65535], 2 * size)
    samples = Samples(x * 1.0, x[:, :1], None, None, Notes(), np.arange(len(x)))
    samples = with_recipe(samples, size, None, extras=None)
    notes = samples.notes
    window = Window(notes.scales, size, notes.hop, extras=notes.extras)
    expected = [list(window.features()) for row in x.tolist() if window.push(row)]
    assert "spectrum" in notes.extras and windows.windows_of(samples).x.tolist() == expected


def test_relations_are_chosen_for_the_sense_of_a_turn():
    result, unseen = train(circles(range(5)), window=32), circles([9])
    assert chosen(result) == ["relations"] and result.scores.accuracy > 0.98
    sensor = Sensor(result.integer_model)
    rows = unseen[["x", "y"]][:200].values.tolist()
    answers = [sensor.predict() for row in rows if sensor.push(array("f", row))]
    assert answers == list(predict(result.integer_model, unseen[:200]).prediction)
    assert set(answers) == {"clockwise"}


def test_the_option_overrules_the_choice():
    plain = train(circles(range(5)), window=32, extras=[], holdout=0.3)
    assert plain.model.sizes[0] == 14 and plain.scores.accuracy < 0.8
    assert chosen(train(circles(range(2)), window=32, extras=["spectrum", "bands"])) == [
        "bands",
        "spectrum",
    ]


def test_the_spectrum_is_chosen_for_speeds_in_heavy_noise():
    states = (25, 1000), (30, 1000)
    result = train(machines(range(5), 1000, *states), window=64, holdout=0.2)
    assert chosen(result) == ["spectrum"]
    assert evaluate(result.integer_model, machines([7], 1000, *states)).scores.accuracy > 0.95


def test_nothing_is_added_where_the_basic_features_serve():
    assert chosen(train(machines(range(4), 60, (25, 1000), (30, 2000)), window=32)) == []


def test_a_fold_has_no_say_in_the_extras_that_score_it(monkeypatch):
    losses = {
        (): np.array([0.5, 0.5, 0.5, 0.5, 0.5]),
        ("relations",): np.array([0, 0, 0, 0.5, 0.5]),
    }
    monkeypatch.setattr(extras, "_trials", lambda *_: losses)
    result = train(circles(range(5)), window=32, hidden=[4])
    accuracies = [fold.accuracy for fold in result.fold_scores]
    assert chosen(result) == ["relations"]
    assert max(accuracies[:3]) < 0.9 < min(accuracies[3:])
    assert result.scores.accuracy == pytest.approx(np.mean(accuracies))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"extras": ["bands"]}, "--extras needs --window"),
        ({"extras": ["mel"], "window": 32}, "bands, relations, spectrum, and not 'mel'"),
        ({"extras": ["bands"], "window": 32, "task": "anomaly"}, "takes is the spectrum"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        train(circles([0]), **options)
