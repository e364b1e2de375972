"""A graph's head starts as its last layer or from nothing, and learns with no settings."""

from copy import deepcopy
from dataclasses import replace

import pytest

np = pytest.importorskip("numpy")

from integer_graphs import random_graph  # noqa: E402
from transfer_cases import (  # noqa: E402
    PITCHES,
    classifier,
    pitched,
    pooled,
    regressor,
    scaled,
    softmax,
    trained,
    waves,
)

import host_tools  # noqa: E402
import micronn  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.graph.builder import GraphBuilder  # noqa: E402
from host_tools.graph.model import GraphModel  # noqa: E402
from host_tools.graph.overflow import check_for_a_board  # noqa: E402
from host_tools.graph.scaling import Scaling  # noqa: E402
from host_tools.graph.tensors import Coding, Tensor  # noqa: E402
from micronn_packing import Packed  # noqa: E402
from micronn_replay import Replay  # noqa: E402

BYTES = Coding(0.05, 0, -128, 127)


def outputs_of(model, xs):
    return np.array([model.head.forward(row) for row in model.features(xs).tolist()])


def score(model, xs, ys):
    return model.head.score(model.features(xs).tolist(), ys)


def teach(model, xs, ys, rounds=50):
    replay = Replay(model.head)
    for features, y in zip(model.features(xs).tolist(), ys, strict=True):
        replay.learn(features, y)
    replay.rehearse(rounds)


def curve(name):
    return lambda new, x: new.curve(x, name)


def falling_share(new, x):
    """Like one column of a softmax, for the other class."""
    x = new.combine(ops.Multiply, new.curve(x, "sigmoid"), new.constant(-100))
    return new.combine(ops.Add, x, new.constant(100))


ENDINGS = {
    "softmax": ("softmax", softmax, {"labels": list(PITCHES)}),
    "16 bits": ("softmax", softmax, {"labels": list(PITCHES), "bits": 16}),
    "1x1": ("softmax", softmax, {"labels": list(PITCHES), "as_convolution": True}),
    "binary": ("sigmoid", curve("sigmoid"), {"labels": ["other", "low"], "units": 1}),
    "shares": ("sigmoid", curve("sigmoid"), {}),
    "tanh": ("tanh", curve("tanh"), {}),
    "relu": ("relu", lambda new, x: new.clip(x, 0, np.inf), {}),
    "odd units": ("linear", scaled, {}),
    "one value": ("linear", scaled, {"units": 1, "bits": 16}),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_the_head_starts_as_the_same_function_and_joins_as_it_again(name):
    (activation, ending, options), (xs, _) = ENDINGS[name], pitched(10, seed=1)
    graph = trained(ending, **options)
    model, wanted = host_tools.split(graph), graph.run(xs)
    assert (model.head.activations, model.head.labels) == ([activation], graph.labels)
    joined = model.joined()
    joined.check()
    check_for_a_board(joined.graph)
    for got in outputs_of(model, xs), joined.run(xs):
        assert (abs(got - wanted) <= 0.005 * np.ptp(wanted, axis=0)).all()


def test_raw_scores_and_other_shares_keep_their_classes():
    xs, _ = pitched(20, seed=1)
    shares = replace(trained(falling_share, units=1, labels=["low", "other"]), boundary=30)
    for graph in trained(lambda _, x: x, labels=list(PITCHES)), shares:
        model, wanted = host_tools.split(graph), [graph.predict(x) for x in xs]
        assert len(set(wanted)) == len(graph.labels)
        assert score(model, xs, wanted) == 1


def test_a_softmax_of_bytes_keeps_its_own_sharpness():
    new, draw = GraphBuilder(Tensor("x", (9,))), np.random.default_rng(0)
    x = new.quantise(new.input, replace(BYTES, zero=-20))
    scaling = Scaling(draw.uniform(0.001, 0.002, 4))
    x = new.dense(x, draw.integers(-127, 128, (4, 9)), 900, coding=BYTES, scaling=scaling)
    powers = (np.exp(-0.02 * np.arange(256)) * (2**31 - 1)).astype(np.int64)
    x = new.add(ops.TableSoftmax, [x], None, Coding(1 / 256, -128, -128, 127), exponentials=powers)
    graph, xs = GraphModel(new.graph(new.dequantise(x)), list("abcd")), draw.uniform(-5, 5, (40, 9))
    assert abs(outputs_of(host_tools.split(graph), xs) - graph.run(xs)).max() < 0.01


@pytest.mark.parametrize("is_sorted", [True, False])
def test_right_answers_keep_it(is_sorted):
    (xs, ys), held = pitched(60, seed=1), pitched(30, seed=2)
    values = regressor().run(xs)
    values += np.random.default_rng(0).normal(0, 0.3 * values.std(axis=0), values.shape)
    for graph, answers, (held_xs, held_ys) in (
        (classifier(), ys, held),
        (regressor(), values.tolist(), (held[0], regressor().run(held[0]))),
    ):
        model, order = host_tools.split(graph), np.arange(len(xs))
        order = order if is_sorted else np.random.default_rng(0).permutation(order)
        before, features = score(model, held_xs, held_ys), model.features(xs).tolist()
        for lessons in np.split(order, 3):
            for row in lessons:
                model.head.learn(features[row], answers[row])
            assert score(model, held_xs, held_ys) > before - 0.03 > 0.9


def test_a_classifier_follows_drift():
    model, held = host_tools.split(classifier()), pitched(30, seed=2, gain=0.7)
    assert score(model, *held) < 0.8
    teach(model, *pitched(10, seed=1, gain=0.7), rounds=100)
    assert score(model, *held) > 0.95


def test_a_regressor_follows_drift():
    model, (xs, _) = host_tools.split(regressor()), pitched(20, seed=1)
    ys = regressor().run(xs)
    ys += ys.std(axis=0)
    assert score(model, xs, ys) < 0.05
    model.head.fit(model.features(xs).tolist(), ys.tolist(), steps=250)
    assert score(model, xs, ys) > 0.9


def kinds(each, seed):
    """Classes that the graph was never taught, of which some differ only in strength."""
    ys = np.repeat(range(4), each)
    return waves(0.7 + 0.9 * (ys // 2), 60 * 4 ** (ys % 2), seed), ys.tolist()


@pytest.mark.parametrize("graph", [classifier, regressor])
def test_new_labels_are_learnt_from_ten_examples_of_each_in_turn(graph):
    model = host_tools.split(graph(), [0, 1, 2, 3])
    assert np.ptp(outputs_of(model, kinds(2, 0)[0])) == 0
    teach(model, *kinds(10, 1), rounds=100)
    xs, ys = kinds(25, 2)
    assert score(model, xs, ys) > 0.95
    assert abs(model.joined().run(xs) - outputs_of(model, xs)).max() < 0.005


def test_features_for_new_labels_have_one_size_whatever_their_coding():
    for seed in range(12):
        graph, xs = random_graph(seed, kinds=["convolution", "pool", "mean"][: 1 + seed % 3])
        new = GraphBuilder.after(graph.graph)
        x = new.reshape(graph.output_codes, [graph.sizes[1]])
        x = new.dense(x, np.ones((2, x.size), int), coding=BYTES, scaling=Scaling(np.ones(1)))
        model = host_tools.split(GraphModel(new.graph(new.dequantise(x))), ["a", "b"])
        model.frozen.check()
        check_for_a_board(model.frozen.graph)
        raw, made = graph.run(xs, graph.output_codes), model.features(xs) / 512
        varied = raw.std(axis=1) > graph.output_codes.codes.count / 20
        if graph.sizes[1] > 4:
            deviations = abs(made - made.mean(axis=1, keepdims=True)).mean(axis=1)
            assert (abs(deviations[varied] - 0.3) < 0.06).all(), seed
        else:
            assert made.shape == raw.shape


@pytest.mark.parametrize(("low", "high", "bits"), [(-128, 127, 8), (0, 256, 9), (0, 65535, 16)])
def test_a_store_keeps_the_furthest_features_in_the_fewest_bits(low, high, bits):
    new, x = GraphBuilder(Tensor("x", (3,))), [low, low + 1, high]
    codes = new.quantise(new.input, Coding(1.0, 0, low, high))
    scores = dense(new, codes, coding=BYTES, scaling=Scaling(np.ones(1) / 999))
    model = host_tools.split(GraphModel(new.graph(new.dequantise(scores))), ["a", "b"])
    model.fill([x], ["a"], per_class=1)
    kept = Packed(3, bits)
    kept.lay_over(model.head.memory[4:])
    assert (model.feature_bits, list(kept.read(0))) == (bits, x)


def test_a_saved_head_goes_back_on_its_graph_and_on_no_other(tmp_path):
    floats = trained(softmax, None, list(PITCHES))
    floats.save(tmp_path / "graph.unn")
    for labels, bits in (None, 8), (["a", "b"], 16):
        model = host_tools.split(floats, labels, room=2, bits=bits)
        old = model.head.labels
        model.head.add_class("new")
        xs = waves([*list(PITCHES.values())[: len(old)], 2.9], 500)
        teach(model, xs, [*old, "new"])
        model.head.save(tmp_path / "head.unn")
        back = host_tools.attach(tmp_path / "graph.unn", tmp_path / "head.unn")
        assert (outputs_of(back, xs) == outputs_of(model, xs)).all()
        assert back.joined().labels == [*(labels or PITCHES), "new"]
        assert back.joined().predict(xs[-1]) == "new"
        assert Replay(back.head).count("new") == 1

    other = deepcopy(floats.integer_form(16))
    other.graph.operations[1].biases[0] += 1
    with pytest.raises(ValueError, match=r"head\.unn was split from another graph"):
        host_tools.attach(other, tmp_path / "head.unn")
    with pytest.raises(ValueError, match="not the head of a graph"):
        host_tools.attach(floats, micronn.IntegerNetwork([12, 3], [(0, 1)] * 12))


def ending_in(shape, layers):
    new = GraphBuilder(Tensor("x", shape))
    x = layers(new, new.quantise(new.input, BYTES), coding=BYTES, scaling=Scaling(np.ones(1) / 99))
    return GraphModel(new.graph(new.dequantise(x)))


def dense(new, x, **fields):
    return new.dense(x, np.ones((3, x.shape[-1]), int), **fields)


def residual(new, x, **fields):
    return new.combine(ops.Multiply, dense(new, x, **fields), x, **fields)


@pytest.mark.parametrize(
    ("shape", "layers", "message"),
    [
        ((3,), lambda new, x, **fields: new.add(ops.Clip, [x], **fields), "no dense layer"),
        ((2, 3), dense, r"slides over \[2, 3\]"),
        ((3,), residual, "do not all come from its last dense layer"),
    ],
)
def test_a_graph_with_no_dense_ending_takes_only_new_labels(shape, layers, message):
    graph, xs = ending_in(shape, layers), np.random.default_rng(0).uniform(-5, 5, (4, *shape))
    with pytest.raises(ValueError, match=f"{message}.*give it new labels"):
        host_tools.split(graph)
    model = host_tools.split(graph, ["a", "b"])
    assert model.head.sizes == [graph.sizes[1], 2]
    assert (host_tools.attach(graph, model.head).features(xs) == model.features(xs)).all()


@pytest.mark.parametrize("ending", [lambda _, x: x, softmax])
def test_new_labels_are_learnt_from_a_graph_that_ends_in_a_pool(ending):
    new, x = pooled()
    graph = GraphModel(new.graph(ending(new, x)))
    graph.calibrate(pitched(40)[0])
    model = host_tools.split(graph.integer_form(8), [0, 1, 2, 3])
    teach(model, *kinds(10, 1), rounds=100)
    assert score(model, *kinds(25, 2)) > 0.95


def test_too_many_features_are_refused():
    for labels in None, ["a", "b"]:
        with pytest.raises(ValueError, match=r"4,097 inputs.* may have 4,096"):
            host_tools.split(ending_in((4097,), dense), labels)


def test_the_widest_layer_keeps_its_function():
    draw = np.random.default_rng(0)
    weights, xs = draw.integers(-127, 128, (2, 4096)), draw.uniform(-3, 3, (8, 4096))
    fields = {"coding": BYTES, "scaling": Scaling(np.array([2e-4]))}
    graph = ending_in((4096,), lambda new, x, **_: new.dense(x, weights, **fields))
    assert abs(outputs_of(host_tools.split(graph), xs) - graph.run(xs)).max() < 0.01 * 12.75


def test_an_ending_that_cannot_learn_is_refused_unless_the_labels_are_new():
    for ending, message in (
        (curve("swish"), "a curve"),
        (lambda new, x: new.take(x, [2, 0]), "Take"),
    ):
        graph = trained(ending)
        with pytest.raises(ValueError, match=f"followed by {message}.*new labels"):
            host_tools.split(graph)
        assert host_tools.split(graph, ["a", "b"]).head.sizes == [12, 2]


def test_bad_arguments_are_refused():
    for model, options, message in (
        (micronn.Network([2, 2]), {}, "only a graph has a head"),
        (classifier(), {"labels": "a,b"}, "not the one string"),
        (classifier(), {"labels": ["a"]}, "two labels or more"),
        (classifier(), {"labels": ["a", "a"]}, "each class needs its own"),
        (classifier(), {"room": -1}, "room for 0 to"),
        (regressor(), {"room": 1}, "only a classifier"),
    ):
        with pytest.raises(ValueError, match=message):
            host_tools.split(model, **options)
