"""The score that `train` reports is what new data gives, and the model is chosen the same way."""

import pytest

pytest.importorskip("sklearn")
pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402
from scipy.signal import lfilter  # noqa: E402
from sklearn import datasets  # noqa: E402

from host_tools import evaluate, train  # noqa: E402
from host_tools.data.folds import Folds  # noqa: E402
from host_tools.data.order import in_order_of_time  # noqa: E402
from host_tools.data.samples import make_samples  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402
from host_tools.train.fitter import Fitter  # noqa: E402
from host_tools.train.selection import Selection  # noqa: E402


def wandering(rows, names, seed=0, memory=0.99):
    steps = np.random.default_rng(seed).normal(size=(rows, len(names)))
    values = lfilter([(1 - memory**2) ** 0.5], [1, -memory], steps, axis=0)
    return pd.DataFrame(values, columns=list(names))


def noise(rows, names, seed=0):
    return wandering(rows, names, seed, memory=0)


def meaningless_recordings():
    table = noise(60, "xyz").loc[np.arange(600) // 10].reset_index(names="recording")
    table[["x", "y", "z"]] += noise(600, "xyz", 1) / 20
    return table.assign(label=np.where(table["recording"] % 2, "a", "b"))


def as_log(table):
    parsed = read_table(table)
    return in_order_of_time(parsed, make_samples(parsed))


@pytest.mark.parametrize("ignored", [[], ["recording"]])
def test_meaningless_labels_of_recordings_score_as_chance(ignored):
    assert train(meaningless_recordings().drop(columns=ignored), "label").scores.accuracy < 0.7


def test_a_log_gets_the_linear_model_that_lasts():
    """The light tells whether a room is in use. The rest only tells which day it is."""
    reported, later = [], []
    for seed in (0, 4, 6):
        table = wandering(6000, ["warmth", "damp", "air"], seed, memory=0.998)
        used = np.arange(6000) // 50 % 2
        daylight = wandering(6000, "e", seed + 1, 0.95)["e"]
        table = table.assign(light=used + daylight / 4, used=used)
        result = train(table[:1500], "used")
        assert result.model.sizes == [4, 1]
        reported.append(result.scores.accuracy)
        later.append(evaluate(result.model, table[1500:]).scores.accuracy)
    assert min(later) > 0.9
    assert np.mean(reported) == pytest.approx(np.mean(later), abs=0.03)


def test_a_log_that_needs_a_network_gets_one():
    table = wandering(1500, "ab", memory=0.9)
    table["label"] = np.where(table["a"] * table["b"] > 0, "same", "other")
    result = train(table[:1000])
    assert "time" in result.validation
    assert evaluate(result.model, table[1000:]).scores.accuracy > 0.95


def test_a_small_table_is_cross_validated_and_learnt_whole():
    result = train(datasets.load_iris(as_frame=True).frame, hidden=[6])
    assert (result.training_rows, result.scores.rows) == (150, 150)
    assert result.validation == "5-fold cross-validation"
    assert result.model.sizes == [4, 6, 3]
    assert 0.94 <= result.scores.accuracy <= result.float_scores.accuracy


def test_a_share_that_is_held_out_is_never_learnt():
    table = wandering(300, "ab").assign(y=lambda t: t["a"] + noise(300, "e")["e"])
    result = train(table, holdout=0.2, hidden=[])
    assert result.scores == evaluate(result.model, table[240:]).scores
    first = train(table[:240], holdout=0, hidden=[])
    assert result.model.get_weights() == first.model.get_weights()


def test_choosing_does_not_flatter_the_score():
    tables = (noise(40, "abcde", seed).assign(label=["a", "b"] * 20) for seed in range(4))
    assert np.mean([train(table).scores.accuracy for table in tables]) < 0.58


def test_a_scored_recording_has_no_say_through_the_trials_that_learn_it(monkeypatch):
    samples = make_samples(read_table(meaningless_recordings()[:200]), group="recording")
    folds = Folds.of(samples, False, 0)

    def trial(_, recipe, learnt, *unseen):
        """A network wins, but only by what it learns from the first fold."""
        return [(1 if 0 in folds.numbers[learnt] else 11) if recipe.hidden else 10] * len(unseen)

    monkeypatch.setattr(Fitter, "trial", trial)
    selection = Selection(Fitter(samples, None, 0), folds, None)
    assert [bool(selection.choice(fold).hidden) for fold in (None, 0, 1)] == [True, False, True]


def sorted_tables():
    rising = np.linspace(0, 1, 200)
    yield datasets.load_iris(as_frame=True).frame
    yield datasets.load_wine(as_frame=True).frame
    yield pd.DataFrame({"x": rising, "y": np.sin(40 * rising)})
    yield pd.DataFrame(
        {"timestamp": range(200), "adc": rising**2 + noise(200, "e")["e"] / 99, "c": rising}
    )
    yield pd.DataFrame([(a, b, a * b / 7) for a in range(12) for b in range(15)], columns=[*"aby"])
    correlated = noise(300, "ab").assign(b=lambda t: t.a + t.b / 4, y=lambda t: t.a * t.b)
    yield from (correlated.sort_values(column) for column in "ay")


@pytest.mark.parametrize("table", list(sorted_tables()))
def test_a_sorted_table_is_not_a_log(table):
    assert as_log(table) is None


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", None])
@pytest.mark.parametrize("order", ["forward", "backward", "shuffled"])
def test_a_time_column_gives_the_order(form, order):
    times = pd.date_range("2024-01-01", periods=200, freq="7h")
    table = noise(200, "ay")
    table.insert(0, "timestamp", times.strftime(form) if form else 1_700_000_000 + np.arange(200))
    mixed = {
        "forward": table,
        "backward": table[::-1],
        "shuffled": table.sample(frac=1, random_state=0),
    }
    assert as_log(mixed[order]).x[:, 0] == pytest.approx(table["a"])


@pytest.mark.parametrize(
    "forms",
    [["%H:%M:%S"], ["%I:%M %p"], ["%Y-%m-%d", "%H:%M"], ["%H:%M", "%d/%m/%Y"]],
    ids=" and ".join,
)
def test_times_of_day_give_the_order_too(forms):
    times = pd.date_range("2024-01-12", periods=200, freq="7min" if len(forms) == 1 else "47min")
    table = noise(200, "ay")
    for name, form in zip("pq", forms, strict=False):
        table.insert(0, name, times.strftime(form))
    assert as_log(table.sample(frac=1, random_state=0)).x[:, 0] == pytest.approx(table["a"])


def test_a_first_row_without_a_date_does_not_hide_the_order():
    table = noise(200, "ay")
    table.insert(0, "when", [*pd.date_range("2024-01-01", periods=199).astype(str), ""])
    assert as_log(table[::-1]).x[:, 0] == pytest.approx(table["a"])


def test_times_of_day_that_come_round_leave_the_order_alone():
    table = noise(200, "ay")
    table.insert(0, "when", pd.date_range("2024-01-01", periods=200, freq="3h").strftime("%H:%M"))
    assert as_log(table).rows.tolist() == list(range(200))


@pytest.mark.parametrize("name", ["lap_time", "candidate_id", "updates"])
def test_a_column_that_only_sounds_like_a_clock_makes_no_log(name):
    table = noise(200, "ay")
    table.insert(0, name, np.random.default_rng(0).permutation(200) * 3)
    parsed = read_table(table)
    assert in_order_of_time(parsed, make_samples(parsed, ignore=[name])) is None


@pytest.mark.parametrize("holdout", [None, 0.3])
def test_copies_of_a_row_are_held_out_with_it(holdout):
    table = noise(80, "abc", 1).assign(label=["a", "b"] * 40)
    copied = pd.concat([table] * 4).sample(frac=1, random_state=0)
    assert train(copied, holdout=holdout, hidden=[16]).scores.accuracy < 0.7


def test_rows_that_repeat_by_chance_will_come_again():
    switches = pd.DataFrame(
        np.random.default_rng(0).integers(2, size=(600, 6)), columns=[*"abcdef"]
    )
    table = switches.assign(label=switches.sum(axis=1) % 2)
    assert train(table, hidden=[16]).scores.accuracy > 0.95


def test_a_recording_that_is_parted_is_not_said_to_be_whole():
    table = noise(300, "ab").assign(recording=np.arange(300) // 100)
    table["label"] = np.where(table["recording"] == 1, "a", "b")
    assert "keeps 2 of 3 recordings whole" in train(table, hidden=[]).validation


def test_a_clock_that_starts_again_leaves_the_order_alone():
    table = noise(200, "ay")
    table.insert(0, "millis", np.arange(200) % 70 * 20)
    assert as_log(table).rows.tolist() == list(range(200))


@pytest.mark.parametrize("seed", range(20))
def test_every_fold_leaves_every_label_to_learn(seed):
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 2, 5, 40], 12)
    labels = np.repeat(random.permutation([*"abc", *random.choice([*"aabc"], 9)]), lengths)
    takes = np.repeat(np.arange(12) // (1 + seed % 3), lengths)
    table = read_table(noise(len(labels), "x").assign(take=takes, label=labels))
    samples = make_samples(table, ignore=["take"], group="take" if seed % 2 else None)
    folds = Folds.of(samples, seed % 4 < 2, seed)
    assert len(folds) > 1
    for learnt, unseen in folds.to_score().values():
        assert len(unseen) and not set(learnt) & set(unseen)
        assert set(samples.y[learnt]) == {0, 1, 2}


@pytest.mark.parametrize("window", [None, 16])
def test_an_anomaly_model_is_scored_and_then_learns_everything(window):
    table = wandering(1200, "ab", memory=0.8)
    result = train(table, task="anomaly", window=window)
    whole = train(table, task="anomaly", window=window, holdout=0)
    assert 0 < result.scores.rows <= result.training_rows / 5 + 3
    assert "time" in result.validation
    assert result.model.get_weights() == whole.model.get_weights()
