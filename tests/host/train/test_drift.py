"""A log that drifts gets a model that lasts, and a score that later data bears out."""

import pytest

pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402

from host_tools import evaluate, train  # noqa: E402
from host_tools.data.drift import Drift  # noqa: E402
from host_tools.data.folds import Folds  # noqa: E402
from host_tools.data.order import in_order_of_time  # noqa: E402
from host_tools.data.samples import make_samples  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402

ROWS = 400
SLOPE = np.arange(3 * ROWS) / ROWS
WALK = np.random.default_rng(1).normal(size=3 * ROWS).cumsum()
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=(3, 3 * ROWS))
SHUFFLED = RANDOM.choice([-1, 1], 3 * ROWS)


def spells(count):
    return np.arange(3 * ROWS) * count // ROWS % 2 * 2 - 1


def bridge(common, signal, **others):
    arms = {"left": common + signal + NOISE[0] / 3, "right": common - signal + NOISE[1] / 3}
    return pd.DataFrame(others | arms | {"y": signal})


def samples_of(table):
    parsed = read_table(table)
    samples = make_samples(parsed)
    return samples, in_order_of_time(parsed, samples)


@pytest.mark.parametrize(
    "table",
    [
        bridge(30 * SLOPE, SHUFFLED),
        bridge(30 * SLOPE, spells(2)),
        bridge(3 * WALK, spells(4), time=SLOPE),
        bridge(9000 * SLOPE, spells(10)),
        bridge(9000 * SLOPE, NOISE[2] * 3),
        bridge(0, spells(2), warmth=WALK + 20 * SLOPE),
        bridge(40 * (SLOPE // 0.25), spells(4), recording=SLOPE // 0.25),
        pd.DataFrame({"a": 20 * SLOPE + WALK / 9, "b": NOISE[0]}).eval("y = a + b"),
    ],
    ids=["shuffled", "two spells", "walk", "steep", "regression", "bystander", "takes", "trend"],
)
def test_the_score_holds_as_the_drift_goes_on(table):
    result = train(table[:ROWS], "y", hidden=[])
    later = (evaluate(m, table[ROWS:]).scores for m in (result.model, result.integer_model))
    for scores in result.scores, *later:
        assert (scores.accuracy if result.model.labels else scores.r2) > 0.98


def test_a_slow_reading_that_tells_the_label_is_no_drift():
    x = np.c_[8 * spells(2) + WALK / WALK.std(), spells(2) + NOISE[0]][:ROWS]
    assert Drift.of(x, spells(2)[:ROWS]).steady_directions() is None


def test_drift_under_noise_makes_a_log():
    table = pd.DataFrame({"a": SHUFFLED + 0.7 * SLOPE + NOISE[0], "b": NOISE[1], "y": SHUFFLED})
    assert samples_of(table)[1] is not None
    assert samples_of(table.sample(frac=1, random_state=0))[1] is None


def test_a_table_sorted_by_label_and_input_is_no_log():
    table = pd.DataFrame({"a": NOISE[0], "b": SHUFFLED + NOISE[1] / 2, "y": SHUFFLED})
    assert samples_of(table.sort_values(["y", "a"]))[1] is None


def test_a_spell_of_one_target_is_not_cut_in_two():
    levels = np.repeat(NOISE[2, :8], 150)
    folds = Folds.of(samples_of(bridge(WALK, levels))[0], True, 0)
    assert len(folds) == 5 and not np.ptp(folds.numbers.reshape(8, -1), axis=1).any()
