import gzip
import math
import random

import pytest

import micronn

ALLOWED_LOSS = {16: 0.002, 8: 0.01}
ACTIVATIONS = ["relu", "leaky_relu", "sigmoid", "tanh", "linear"]


def assert_keeps_accuracy(net, calibration, xs, ys):
    accuracy = net.score(xs, ys)
    assert accuracy > 0.88
    for bits, allowed in ALLOWED_LOSS.items():
        assert accuracy - net.quantize(calibration, bits).score(xs, ys) <= allowed + 1e-9


def from_scikit_learn(xs, ys, units, divisor):
    """Trained elsewhere, because the engine is slow on so many weights."""
    neural_network = pytest.importorskip("sklearn.neural_network")
    mlp = neural_network.MLPClassifier(units, learning_rate_init=0.005, tol=0.01, random_state=0)
    mlp.fit([[value / divisor for value in x] for x in xs], ys)
    net = micronn.Network([len(xs[0]), units, 10])
    net.set_weights([(w.T, b) for w, b in zip(mlp.coefs_, mlp.intercepts_, strict=True)])
    net.input_scale = [1 / divisor] * len(xs[0])
    return net


@pytest.mark.parametrize("seed", range(10))
def test_iris(iris, seed):
    assert_keeps_accuracy(micronn.Network([4, 6, 3], seed=seed).fit(*iris[:2]), iris[0], *iris[2:])


def test_digits():
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    xs, ys = digits.data.astype(int).tolist(), digits.target.tolist()
    net = from_scikit_learn(xs[::2], ys[::2], 32, 16)
    assert_keeps_accuracy(net, xs[::2], xs[1::2], ys[1::2])


@pytest.mark.slow
def test_mnist(shared):
    with gzip.open(shared / "data" / "mnist_5k.csv.gz", "rt") as file:
        rows = [list(map(int, line.split(","))) for line in file]
    xs, ys = [row[:-1] for row in rows], [row[-1] for row in rows]
    net = from_scikit_learn(xs[::2], ys[::2], 50, 255)
    net.calibrate(xs[::10])
    assert_keeps_accuracy(net, None, xs[1::4], ys[1::4])


@pytest.mark.parametrize("outlier", [False, True])
def test_features_of_very_different_size(outlier):
    noise = random.Random(0).gauss
    units = [[noise(0, 1) for _ in range(3)] for _ in range(800)]
    xs = [[0.005 + a / 1000, 1000 + 100 * b, 101325 + 20 * c] for a, b, c in units]
    ys = [int(a + b + c > 0) for a, b, c in units]
    if outlier:
        xs[0] = [1e4, -1e7, 0]
    net = micronn.Network([3, 8, 2]).fit(xs[:400], ys[:400])
    assert_keeps_accuracy(net, xs[:400], xs[400:], ys[400:])


@pytest.mark.parametrize("output", [*ACTIVATIONS, "softmax"])
@pytest.mark.parametrize("hidden", ACTIVATIONS)
@pytest.mark.parametrize(("bits", "tolerance"), [(16, 0.004), (8, 0.05)])
def test_every_activation_follows_the_float_form(hidden, output, bits, tolerance):
    draw = random.Random(1).uniform
    xs = [[draw(-2, 2) for _ in range(5)] for _ in range(60)]
    net = micronn.Network([5, 9, 7, 3], hidden, output, seed=2)
    q = net.quantize(xs, bits)
    wanted, got = ([value for x in xs for value in model.forward(x)] for model in (net, q))
    assert got == pytest.approx(wanted, abs=tolerance * max(1, *map(abs, wanted)))


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_the_curves_are_right_to_the_last_bits(name):
    net = micronn.Network([1, 1], output=name)
    net.set_weights([([[1 / 256]], [0])])
    xs = [[x] for x in range(-3000, 3000, 7)]
    curve = math.tanh if name == "tanh" else lambda z: 1 / (1 + math.exp(-z))
    got = list(map(net.quantize(xs).predict, xs))
    assert got == pytest.approx([curve(x / 256) for (x,) in xs], abs=1.5 / 4096)


@pytest.mark.parametrize(
    ("centre", "reach"), [(0, 1e-9), (0.5, 1e-3), (101325, 50), (2e7, 4000), (0, 1e11), (-40, 3)]
)
def test_inputs_and_outputs_of_any_size_keep_their_resolution(centre, reach):
    net = micronn.Network([1, 1])
    net.set_weights([([[1]], [0])])
    xs = [[centre + reach * step / 50] for step in range(-50, 51)]
    q = net.quantize(xs)
    assert [q.predict(x) for x in xs] == pytest.approx([x for (x,) in xs], abs=reach / 1000)


def test_fixed_outputs_are_the_float_ones_in_binary_places(iris):
    q = micronn.Network([4, 6, 3]).fit(*iris[:2], steps=50).quantize()
    x = iris[0][40]
    assert q.forward_fixed(x) is q.outputs
    assert list(q.points) == [12, 12, 12]
    assert [output / 4096 for output in q.outputs] == q.forward(x)


def test_far_readings_saturate_on_their_own_side():
    xs = [[x] for x in range(100)]
    q = micronn.Network([1, 1]).fit(xs, list(range(100))).quantize()
    for sign in 1, -1:
        far = [sign * size for size in (10**6, 2**30, 2**31, 2**70, 1e30)]
        (answer,) = {q.predict([x]) for x in far}
        assert sign * (answer - 50) > 70


def test_a_sum_that_huge_weights_would_overflow_keeps_its_class():
    net = micronn.Network([2, 3])
    net.set_weights([([[1e7, 0], [0, 1e7], [-1e7, -1e7]], [0, 0, 0])])
    xs = [[9, 1], [1, 9], [-5, -5]]
    for bits in 8, 16:
        assert list(map(net.quantize(xs, bits).predict, xs)) == [0, 1, 2]


@pytest.mark.parametrize("weight", [6, 8, 12])
def test_steep_sigmoids_quantise(weight):
    net, w = micronn.Network([2, 2, 1], "sigmoid", "sigmoid", labels=[0, 1]), 2 * weight
    net.set_weights([([[w, w], [-w, -w]], [-w / 2, 1.5 * w]), ([[w, w]], [-1.5 * w])])
    pairs = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert list(map(net.quantize(pairs).predict, pairs)) == [0, 1, 1, 0]


def test_8_bits_that_plainly_lose_a_trained_model_are_refused():
    net = micronn.Network([2, 1])
    net.set_weights([([[25, -24.7]], [0])])
    xs = [[1000 * i + i % 7, round(1000 * i * 25 / 24.7)] for i in range(40)]
    with pytest.raises(ValueError, match=r"8 bits lose .*use 16 bits"):
        net.quantize(xs, 8)
