"""What is small against a column's spread is learnt, and the integer form keeps it."""

import pytest

pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402

from host_tools import evaluate, train  # noqa: E402
from host_tools.data.scaling import Scaling, reaches  # noqa: E402
from host_tools.train.views import View, magnifying_views  # noqa: E402


def bridge(random, rows):
    common, signal = random.uniform(0, 1e6, rows), random.uniform(-100, 100, rows)
    return np.c_[common + signal, common - signal].round(), signal


def spectrum(random, rows):
    """A faint peak on a bright background, in channels that all have some noise."""
    place, signal = np.linspace(0, 1, 20), random.uniform(-100, 100, rows)
    background = random.uniform(1e4, 5e4, (rows, 1)) * (1 + place)
    peak = np.outer(signal, np.exp(-200 * (place - 0.4) ** 2))
    return background + peak + random.normal(size=peak.shape), signal


def light(random, rows):
    decades = random.uniform(-1, 5, rows)
    return np.c_[10**decades, random.normal(size=rows)], decades


def bands(decades):
    return np.array(["night", "dusk", "room", "day", "sun"])[np.digitize(decades, [0, 1.3, 3, 4])]


@pytest.mark.parametrize(
    ("readings", "law", "least"),
    [
        (bridge, lambda signal: signal, 0.999),
        (bridge, lambda signal: np.where(abs(signal) > 50, "bent", "flat"), 0.96),
        (spectrum, lambda signal: np.where(signal > 0, "ripe", "green"), 0.96),
        (light, bands, 0.95),
        (light, lambda decades: decades, 0.999),
    ],
)
@pytest.mark.slow
def test_small_differences_are_learnt(readings, law, least):
    def table(seed):
        x, cause = readings(np.random.default_rng(seed), 300)
        return pd.DataFrame(x).add_prefix("x").assign(y=law(cause))

    result = train(table(0), "y", holdout=0)
    for model in (result.model, result.integer_model):
        scores = evaluate(model, table(1)).scores
        assert (scores.accuracy if model.labels else scores.r2) > least


def test_an_ordinary_table_has_no_more_views_to_try():
    a, b = np.random.default_rng(0).normal(size=(2, 500))
    x = np.c_[a, b, a + b, np.maximum(a, 0), a > 1, a <= 1, np.ones(500)]
    scaling = Scaling.of(x)
    assert not magnifying_views(View(scaling, reaches(scaling.apply(x))), x)
