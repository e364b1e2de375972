"""Rare large readings are learnt, and the ordinary rows no less precisely for it."""

import pytest

pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402

from host_tools import predict, train  # noqa: E402
from host_tools.train.descent import ACTIVATIONS, Batch, Shape  # noqa: E402

NOISE = 0.02
LAWS = {
    "straight": lambda a, b: 2 * a + b,
    "curved": lambda a, b: np.sin(2 * a) + b,
    "saturating": lambda a, b: 2 * a + np.tanh(b),
}


def readings(rows, events, size, seed):
    """Two inputs in odd units. The first rows are the events."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(-1.7, 1.7, (2, rows))
    b[:events] = size * random.permutation(np.linspace(0.5, 1, events))
    return a, b, pd.DataFrame({"a": 101_000 + 30 * a, "b": 1e-3 * b})


def shuffled(table):
    return table.sample(frac=1, random_state=0)


@pytest.mark.parametrize(("size", "events"), [(4, 10), (1000, 4), (30_000, 20)])
@pytest.mark.slow
def test_rare_classes_are_learnt(size, events):
    def table(seed):
        a, b, frame = readings(600, events, size, seed)
        kinds = np.resize(["bump", "crash"], events)
        frame.loc[: events - 1, "b"] = 1e-3 * (size + b[:events] / 4) * np.resize([1, 3], events)
        return frame.assign(label=[*kinds, *np.where(a[events:] > 0, "warm", "cold")])

    new = table(1)
    right = predict(train(shuffled(table(0))).model, new)["prediction"] == new["label"]
    assert right[:events].all()
    assert right.mean() > 0.98


@pytest.mark.parametrize(
    ("law", "size", "events"),
    [("straight", 30_000, 2), ("curved", 4, 15), ("curved", 30_000, 6), ("saturating", 1000, 15)],
)
@pytest.mark.slow
def test_a_regression_keeps_its_events_and_its_precision(law, size, events):
    a, b, table = readings(300, events, size, 0)
    table["y"] = LAWS[law](a, b) + np.random.default_rng(2).normal(0, NOISE, 300)
    a, b, new = readings(300, events, size, 1)
    truth = LAWS[law](a, b)
    errors = abs(predict(train(shuffled(table), missing=["none"]).model, new)["prediction"] - truth)
    assert errors[events:].mean() < NOISE
    assert errors[:events].mean() < 0.03 * abs(truth[:events]).max()


@pytest.mark.parametrize("column", ["b", "y"])
@pytest.mark.parametrize("glitch", [5.4321, 1.2345e9])
def test_a_lone_glitch_does_not_spoil_the_fit(column, glitch):
    a, b, table = readings(150, 0, 0, 0)
    table["y"] = (LAWS["straight"](a, b) + np.random.default_rng(2).normal(0, NOISE, 150)) / 1000
    spoilt = table.copy()
    spoilt.loc[70, column] = glitch
    model = train(spoilt, missing=["none"], holdout=0).model
    assert 1000 * abs(predict(model, table)["prediction"] - table["y"]).mean() < 1.2 * NOISE


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("outputs", "classes"), [(2, 0), (1, 2), (3, 3)])
def test_gradients_match_differences(activation, outputs, classes):
    random = np.random.default_rng(0)
    scales = [random.uniform(0.5, 2, size) for size in ((4, 2), (3, 4), (outputs, 3))]
    shape = Shape(scales, [np.arange(4) > 1, np.arange(3) > 1], activation)
    y = random.integers(classes, size=9) if classes else random.normal(0, 9, (outputs, 9))
    tolerances = None if classes else random.uniform(1, 2, y.shape)
    batch = Batch(random.normal(size=(2, 9)), y, random.uniform(1, 2, 9), tolerances)
    at = random.normal(size=len(shape.scale))
    steps = 1e-6 * np.eye(len(at))
    slopes = [
        (shape.loss(at + s, batch, 0.3) - shape.loss(at - s, batch, 0.3)) / 2e-6 for s in steps
    ]
    assert shape.loss_and_gradient(at, batch, 0.3)[1] == pytest.approx(slopes, abs=1e-5)

    *hidden, (weights, biases) = shape.layers(at)
    values = batch.x
    for rows, offsets in hidden:
        values = shape.activate(rows @ values + offsets)
    assert weights @ values + biases == pytest.approx(shape.outputs(at, batch.x))
