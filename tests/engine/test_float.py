import math
from statistics import mean, pstdev

import pytest

import micronn

PAIRS = [[0, 0], [0, 1], [1, 0], [1, 1]]
XOR = [0, 1, 1, 0]
SQUARES = [[x] for x in range(10)], [x * x for x in range(10)]
GATES = {
    "and": ([([[1, 1]], [-1.5])], [0, 0, 0, 1]),
    "and, on the threshold": ([([[1, 1]], [-1])], [0, 0, 0, 1]),
    "or": ([([[1, 1]], [-0.5])], [0, 1, 1, 1]),
    "nand": ([([[-1, -1]], [1.5])], [1, 1, 1, 0]),
    "xor": ([([[1, 1], [-1, -1]], [-0.5, 1.5]), ([[1, 1]], [-1.5])], XOR),
}


def finite(net):
    return all(math.isfinite(sum(map(sum, rows)) + sum(b)) for rows, b in net.get_weights())


@pytest.mark.parametrize("gate", GATES)
def test_hand_set_perceptrons(gate):
    layers, truth = GATES[gate]
    net = micronn.Network([2] + [len(biases) for _, biases in layers], "step", "step")
    net.set_weights(layers)
    assert net.get_weights() == layers
    for model in net, net.quantize(PAIRS):
        assert [model.predict(x) for x in PAIRS] == truth


def test_step_cannot_learn():
    net = micronn.Network([2, 2, 2], "step")
    before = net.get_weights()
    with pytest.raises(ValueError, match="step has no gradient"):
        net.learn([0, 1], 1)
    with pytest.raises(ValueError, match="step has no gradient"):
        net.fit(PAIRS, XOR)
    assert net.get_weights() == before


@pytest.mark.parametrize(("outputs", "output"), [(2, None), (1, "sigmoid")])
@pytest.mark.slow
def test_xor_is_learnt_from_nearly_every_seed(outputs, output):
    nets = [micronn.Network([2, 4, outputs], output=output, seed=seed) for seed in range(50)]
    assert sum(net.fit(PAIRS, XOR).score(PAIRS, XOR) == 1 for net in nets) >= 48


@pytest.mark.slow
def test_iris_with_defaults(iris):
    scores = [
        micronn.Network([4, 6, 3], seed=seed).fit(*iris[:2]).score(*iris[2:]) for seed in range(50)
    ]
    assert min(mean(scores[:10]), mean(scores)) >= 0.95
    assert min(scores) >= 0.9


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.slow
def test_the_classic_recipe(iris, one_hot):
    xs, ys = iris[:2]
    hot = [[float(row // 30 == unit) for unit in range(3)] for row in range(90)]
    scores = []
    for seed in range(10):
        net = micronn.Network([4, 6, 3], "relu", "linear", seed)
        net.fit(xs, hot if one_hot else ys, 1000, 8, micronn.Adam(0.01, 0.85, 0.9))
        outputs = map(net.forward, xs)
        scores.append(mean(y.index(max(y)) == row // 30 for row, y in enumerate(outputs)))
    assert min(scores) >= 0.95


@pytest.mark.parametrize("name", ["SGD", "Momentum", "RMSProp", "Adam"])
def test_every_optimiser_works_with_its_defaults(iris, name):
    net = micronn.Network([4, 8, 5, 3], ["tanh", "leaky_relu"])
    assert net.fit(*iris[:2], optimizer=getattr(micronn, name)()).score(*iris[:2]) >= 0.95


def test_regression_fits_in_the_users_units():
    net = micronn.Network([1, 8, 1]).fit(*SQUARES)
    assert net.score(*SQUARES) > 0.99
    assert net.predict([7]) == pytest.approx(49, abs=3)
    assert net.labels is None


def test_several_outputs_and_their_r2():
    xs = [[x / 10] for x in range(30)]
    ys = [[1000 + 50 * math.sin(x), -0.001 * x] for (x,) in xs]
    net = micronn.Network([1, 8, 2], "tanh", "linear").fit(xs, ys)
    assert net.predict([1.0]) == pytest.approx(ys[10], rel=0.05)
    r2_score = pytest.importorskip("sklearn.metrics").r2_score
    assert net.score(xs, ys) == pytest.approx(r2_score(ys, list(map(net.forward, xs))))


def test_a_bounded_output_refuses_targets_that_it_cannot_reach():
    with pytest.raises(ValueError, match="output='linear'"):
        micronn.Network([1, 8, 1], output="sigmoid").fit(*SQUARES)
    with pytest.raises(ValueError, match="output='linear'"):
        micronn.Network([1, 8, 1], output="tanh").fit(*SQUARES)


def test_progress_reports_a_falling_loss(iris):
    seen = []
    net = micronn.Network([4, 6, 3]).fit(*iris[:2], steps=200, progress=lambda *a: seen.append(a))
    assert [step for step, _ in seen] == list(range(1, 201))
    assert net.loss == seen[-1][1] < seen[0][1] / 3


def test_first_weights_have_he_and_xavier_spread():
    (he, _), (xavier, _) = micronn.Network([200, 100, 50]).get_weights()
    assert pstdev(sum(he, [])) == pytest.approx(math.sqrt(2 / 200), rel=0.05)  # noqa: RUF017
    assert pstdev(sum(xavier, [])) == pytest.approx(math.sqrt(2 / 150), rel=0.05)  # noqa: RUF017
    assert micronn.Network([2, 2], seed=1).get_weights() != micronn.Network([2, 2]).get_weights()


@pytest.mark.parametrize("seed", range(5))
def test_a_new_network_learns_online_from_raw_readings(iris, seed):
    net = micronn.Network([4, 6, 3], seed=seed, labels=sorted(set(iris[1])))
    curve = micronn.Network([1, 8, 1], seed=seed)
    for step in range(5000):
        net.learn(iris[0][step * 37 % 90], iris[1][step * 37 % 90])
        curve.learn([step % 10], (step % 10) ** 2)
    assert net.score(*iris[2:]) > 0.9
    assert curve.score(*SQUARES) > 0.9


def test_frozen_layers_stay(iris):
    net = micronn.Network([4, 6, 3])
    before = net.get_weights()
    net.frozen = 1
    after = net.fit(*iris[:2], steps=20).get_weights()
    assert after[0] == before[0]
    assert after[1] != before[1]


def test_a_second_fit_keeps_the_scaling_and_labels(iris):
    net = micronn.Network([4, 6, 3]).fit(*iris[:2])
    scaling = list(net.input_offset)
    net.fit(iris[2][:3], iris[3][:3], steps=2)
    assert net.input_offset == scaling
    assert net.labels == ["setosa", "versicolor", "virginica"]
    assert net.quantize().score(*iris[:2]) > 0.9


def test_extreme_sums_stay_finite():
    softmax = micronn.Network([1, 5])
    softmax.set_weights([([[0]] * 5, [-250, -424, -460, 378, -293])])
    assert softmax.forward([0]) == pytest.approx([0, 0, 0, 1, 0])
    assert softmax.quantize([[0], [1]]).forward([0]) == [0, 0, 0, 1, 0]
    for name, low in ("sigmoid", 0), ("tanh", -1):
        net = micronn.Network([1, 1], output=name)
        net.set_weights([([[1]], [0])])
        for model in net, net.quantize([[-1000], [1000]]):
            assert [model.predict([x]) for x in (-1000, 1000)] == [low, 1]


@pytest.mark.parametrize("optimizer", [micronn.SGD, micronn.Momentum, micronn.Adam])
def test_divergence_is_named_and_good_weights_stay(optimizer):
    net = micronn.Network([1, 8, 1]).fit(*SQUARES)
    with pytest.raises(ValueError, match="diverged: lower the learning rate"):
        net.fit(*SQUARES, optimizer=optimizer(10))
    assert net.score(*SQUARES) > 0.9


def test_online_divergence_is_named():
    net = micronn.Network([1, 8, 1], "linear").fit(*SQUARES)
    net.rate = 10
    with pytest.raises(ValueError, match="diverged"):
        for x, y in list(zip(*SQUARES, strict=True)) * 10:
            net.learn(x, y)
    assert finite(net)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_sample_is_named_and_changes_nothing(iris, bad):
    net = micronn.Network([4, 6, 3]).fit(*iris[:2], steps=10)
    before = net.get_weights()
    with pytest.raises(ValueError, match="sample 90 holds NaN"):
        net.fit([*iris[0], [1, bad, 3, 4]], [*iris[1], "setosa"])
    with pytest.raises(ValueError, match="x holds NaN"):
        net.learn([1, bad, 3, 4], "setosa")
    with pytest.raises(ValueError, match="y holds NaN"):
        micronn.Network([1, 1]).fit([[0], [1]], [0, bad])
    assert net.get_weights() == before


def test_dead_outputs_are_named(iris):
    net = micronn.Network([4, 6, 3], output="relu", labels=sorted(set(iris[1])))
    first, (rows, _) = net.get_weights()
    net.set_weights([first, (rows, [-1000] * 3)])
    with pytest.raises(ValueError, match=r"dead.*relu"):
        net.fit(*iris[:2], steps=20)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: micronn.Network([4]), "1 to 32 layers"),
        (lambda: micronn.Network([4, 0, 2]), "1 to 4096 units"),
        (lambda: micronn.Network([10**9, 2]), "1 to 4096 units"),
        (lambda: micronn.Network([4, 4, 2], "rellu"), "'rellu' is not one of"),
        (lambda: micronn.Network([4, 4, 2], "softmax"), "output only"),
        (lambda: micronn.Network([4, 3], labels="ab"), "do not fit 3 outputs"),
        (lambda: micronn.Network([4, 2], labels=[0.5, 1]), "string or integer"),
        (lambda: micronn.Network([2, 2]).fit(PAIRS, "abca"), "do not fit 2 outputs"),
        (lambda: micronn.Network([2, 1]).fit(PAIRS, "abab"), "'a' is a label"),
        (lambda: micronn.Network(4, 6, 3), "sizes must be a sequence"),
        (lambda: micronn.Network([2, 4, 2], hidden=8), "8 is not one of"),
        (lambda: micronn.Network([2, 2]).fit(PAIRS, XOR, optimizer="adam"), "such as Adam"),
        (lambda: micronn.Network([2, 2]).fit(PAIRS, [0, 1]), "ys has 2 values, but 4"),
        (lambda: micronn.Network([2, 2]).fit(PAIRS, []), "ys has 0 values, but 4"),
        (lambda: micronn.Network([2, 2]).fit([], []), "no samples"),
        (lambda: micronn.Network([2, 2]).fit(PAIRS, XOR, batch_size=0), "batch_size"),
        (lambda: micronn.Network([2, 2]).learn([0, 1], "z"), "'z' is not one of the labels"),
        (lambda: micronn.Network([2, 2]).predict([0, None]), "sequence of numbers"),
        (lambda: micronn.Network([1, 2]).predict(5), "sequence of numbers"),
        (lambda: micronn.Network([2, 2]).quantize(), "needs sample inputs"),
        (lambda: micronn.Network([2, 2]).quantize(PAIRS, bits=4), "8 or 16"),
        (lambda: micronn.Network([2, 1]).set_weights([([[1]], [0])]), "1 values, but 2"),
        (lambda: setattr(micronn.Network([2, 2]), "frozen", 1), "a layer to train"),
        (lambda: micronn.Adam(0), "above 0"),
        (lambda: micronn.Momentum(0.1, 1), "below 1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_span_drops_only_wild_values():
    assert micronn.span([*range(100), 9999]) == [0, 99]
    assert micronn.span([*range(100), 150]) == [0, 150]
    assert micronn.span([0] * 100 + [255]) == [0, 255]
    assert micronn.span([1, 2, 100]) == [1, 100]
