"""Learning in the integer form: what it reaches, and that every runtime gets the same bits."""

import math
import random
import statistics
from functools import partial
from itertools import pairwise

import pytest
from learning_scripts import CPython, call, run

import micronn
from micronn import IntegerNetwork, Network

DIFFERENTIABLE = ["relu", "leaky_relu", "tanh", "sigmoid", "linear"]
# (output, units, labels)
HEADS = [("softmax", 3, "abc"), ("sigmoid", 3, "abc"), ("sigmoid", 1, "ab"), ("linear", 3, "abc")]
HEADS += [("linear", 1, "")] + [(name, 2, "") for name in DIFFERENTIABLE]


def fresh(sizes, hidden="relu", output=None, labels="", seed=0):
    regressor = output == "linear" and not labels
    output_ranges = [(-1, 1)] * sizes[-1] if regressor else None
    ranges = [(-1000, 1000)] * sizes[0]
    return IntegerNetwork(sizes, ranges, hidden, output, seed, list(labels) or None, output_ranges)


def real_layers(model):
    """For each layer and unit: the real weights, the real bias, and the step between weights."""
    layers = []
    for layer in model.layers:
        units = []
        for unit, slot in enumerate(range(layer.first, layer.stop)):
            at, shift = layer.row_start(unit), model.shifts[slot]
            step = 2.0 ** (layer.before.point - layer.sum_point - shift)
            stored = model.weights[at : at + layer.before.size]
            row = [(weight - 2**layer.weight_bits) * step for weight in stored]
            bias = (model.offsets[slot] - 2**shift // 2) / 2 ** (shift + layer.sum_point)
            units.append((row, bias, step))
        layers.append(units)
    return layers


def as_float(model):
    """The float network that computes the same function with the same weights."""
    net = Network(model.sizes, model.activations[:-1], model.activations[-1], labels=model.labels)
    net.set_weights([list(zip(*units, strict=True))[:2] for units in real_layers(model)])
    zooms = model.shifts[: model.sizes[0]]
    net.input_scale = [2.0 ** (zoom - model.input_layer.point) for zoom in zooms]
    net.output_scale = [2.0 ** (12 - point) for point in model.points]
    net.rate = model.rate
    return net


def flat(net):
    """A list of the weights and biases of each layer."""
    return [[w for row in rows for w in row] + biases for rows, biases in net.get_weights()]


def moves(before, after):
    layers = zip(before, after, strict=True)
    return [[new - old for old, new in zip(*pair, strict=True)] for pair in layers]


def size(values):
    return sum(value * value for value in values) ** 0.5


def miss(got, wanted):
    return size(a - b for a, b in zip(got, wanted, strict=True))


def sample(model, chance):
    x = [chance.randint(-500, 500) for _ in range(model.sizes[0])]
    if model.labels:
        return x, chance.choice(model.labels)
    return x, [chance.uniform(0, 1) for _ in range(model.sizes[-1])]


def test_iris_from_nothing_over_ten_seeds(runtime, flash):
    if not runtime.native:
        pytest.skip("slow without an emitter, and the bits are shown to be the same")
    scores = call(runtime, flash, "lessons.iris_scores", 10)
    assert statistics.mean(scores) >= 0.95
    assert min(scores) >= 0.9


@pytest.mark.slow
def test_digits_from_nothing_come_close_to_the_float_form(unix, flash):
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    rows = [[*map(int, x), int(y)] for x, y in zip(digits.data, digits.target, strict=True)]
    random.Random(0).shuffle(rows)
    (flash / "digits.bin").write_bytes(b"".join(map(bytes, rows)))
    xs, ys = [row[:64] for row in rows], [row[64] for row in rows]
    net = Network([64, 32, 10]).fit(xs[:1200], ys[:1200])
    scores = call(unix, flash, "lessons.digits_scores", 10, 1200)
    assert statistics.mean(scores) >= net.score(xs[1200:], ys[1200:]) - 0.015


def gradient_errors(make_model, chance):
    """For one sample, how far each layer's step is from the float form's, as a share of that."""
    model = make_model()
    net, (x, y) = as_float(model), sample(model, chance)
    assert model.forward(x) == pytest.approx(net.forward(x), abs=0.01)
    if not model.labels:  # near the output, because a large error is clipped
        y = [output + (0.3 if output < 0.5 else -0.3) for output in net.forward(x)]
    net.rate, before = 1, flat(net)
    net.learn(x, y)
    for k, gradient in enumerate(moves(before, flat(net))):
        if any(gradient):
            # A step that is long enough to measure here, and too short to saturate a weight.
            model = make_model()
            model.rate = 2 ** min(3, math.floor(math.log2(0.5 / max(map(abs, gradient)))))
            model.learn(x, y)
            step = [value / model.rate for value in moves(before, flat(as_float(model)))[k]]
            yield k, miss(step, gradient) / size(gradient)


@pytest.mark.parametrize(("output", "units", "labels"), HEADS)
@pytest.mark.parametrize("hidden", [*DIFFERENTIABLE, ["tanh", "relu", "sigmoid"]], ids=str)
def test_each_layer_moves_as_in_the_float_form(hidden, output, units, labels):
    chance, errors = random.Random(0), [[] for _ in range(4)]
    for seed in range(12):
        make_model = partial(fresh, [5, 7, 6, 5, units], hidden, output, labels, seed)
        for k, error in gradient_errors(make_model, chance):
            errors[k].append(error)
    # The upper quartile, because a unit within rounding of a kink takes the other slope. Behind
    # three shallow slopes an error is only a few counts, so its rounding shows.
    limit = 0.12 if hidden in ("sigmoid", "leaky_relu") else 0.03
    assert max(statistics.quantiles(layer)[2] for layer in errors) < limit


def test_a_quantised_regressor_goes_on_learning_in_its_own_units():
    xs = [[pressure] for pressure in range(101_275, 101_376, 5)]
    net = Network([1, 8, 1]).fit(xs, [40 * (x - 101_275) - 9000 for (x,) in xs], steps=200)
    model, shifted = net.quantize(), [30 * (x - 101_275) - 8000 for (x,) in xs]
    assert model.score(xs, shifted) < 0.7
    assert model.fit(xs, shifted, steps=200).score(xs, shifted) > 0.99


# (sizes, hidden, output, labels, rate, frozen)
CASES = [([5, 7, 6, 3], hidden, "softmax", list("abc"), 0.01, 0) for hidden in DIFFERENTIABLE]
CASES += [([3, 5, 2], "relu", output, None, 0.05, 0) for output in DIFFERENTIABLE]
CASES += [
    ([4, 1], [], "linear", None, 0.01, 0),
    ([2, 3, 1], "tanh", "sigmoid", [7, -7], 0.1, 0),
    ([6, 5, 5, 5, 2], ["tanh", "leaky_relu", "sigmoid"], "softmax", [0, 1], 0.1, 2),
    ([5, 7, 6, 3], "relu", "softmax", [0, 1, 2], 1e-7, 0),
    ([5, 7, 6, 3], "tanh", "softmax", [0, 1, 2], 1000, 0),
    ([17, 16, 33, 4], "linear", "linear", None, 1000, 0),
    ([8, 32, 8], "leaky_relu", "linear", None, 1, 0),
]


def test_learning_allocates_nothing_and_saves_the_same_bytes_everywhere(runtime, flash):
    assert call(runtime, flash, "lessons.lock_refuses_allocation")
    results, _ = run(runtime, flash, "lessons.locked_runs", CASES)
    expected, _ = run(CPython(), flash, "lessons.locked_runs", CASES)
    assert [case for case, a, b in zip(CASES, results, expected, strict=True) if a != b] == []


def test_float_samples_save_the_same_bytes_everywhere(runtime, flash):
    function = "lessons.learn_from_floats"
    assert call(runtime, flash, function) == call(CPython(), flash, function)


@pytest.mark.parametrize("part", ["weights", "biases"])
def test_updates_far_below_a_weight_step_add_up(part):
    model, x = fresh([3, 4, 2], "tanh", labels="ab"), [900, -700, 400]
    model.rate, steps = 4e-6, 10_000
    finest = min(step for units in real_layers(model) for _, _, step in units)
    assert model.rate < finest / 100
    net = as_float(model)
    before = flat(net)
    for _ in range(steps):
        model.learn(x, "a")
        net.learn(x, "a")
    got, wanted = (moves(before, flat(form)) for form in (as_float(model), net))
    for k, units in enumerate(model.sizes[1:]):
        chosen = slice(-units) if part == "weights" else slice(-units, None)
        assert miss(got[k][chosen], wanted[k][chosen]) < 0.25 * size(wanted[k][chosen])


def test_a_huge_step_saturates_in_the_right_direction():
    model, x = fresh([4, 2], labels="ab"), [1000, -1000, 1000, -1000]
    model.rate = 1000
    for label in "ababab":
        for _ in range(3):
            model.learn(x, label)
        assert model.predict(x) == label
    assert {0, 2 ** (model.layers[0].weight_bits + 1) - 1} == set(model.weights)


def assert_no_sum_can_wrap(model):
    """Whatever the inputs, a bias and its products stay within MicroPython's small integers."""
    for layer in model.layers:
        before, first, bits = layer.before, layer.first, layer.weight_bits
        largest = 2**before.point if before.is_bounded else before.high + 1
        for unit in range(layer.size):
            row = model.weights[layer.row_start(unit) :][: before.size]
            assert max(row) < 2 ** (bits + 1)
            reach = largest * sum(abs(stored - 2**bits) for stored in row)
            assert abs(model.offsets[first + unit]) + reach < 2**30


def test_the_bound_holds_after_any_updates(tmp_path):
    hypothesis = pytest.importorskip("hypothesis")
    from hypothesis import strategies as st

    wild = st.sampled_from([-(2**30), 2**30 - 1, -1000, 1000, 0]) | st.integers(-3000, 3000)
    rates = st.sampled_from([1000, 30, 1, 0.01, 1e-7])
    lesson = st.tuples(rates, st.lists(wild, min_size=12, max_size=12), st.integers(1, 12))

    @hypothesis.settings(max_examples=40)
    @hypothesis.given(
        sizes=st.lists(st.integers(1, 9), min_size=1, max_size=4),
        hidden=st.sampled_from(DIFFERENTIABLE),
        head=st.sampled_from(HEADS),
        lessons=st.lists(lesson, min_size=1, max_size=8),
    )
    def check(sizes, hidden, head, lessons):
        output, units, labels = head
        model = fresh([*sizes, units], hidden, output, labels)
        for model.rate, values, repeats in lessons:
            y = labels[values[-1] % len(labels)] if labels else values[-units:]
            if not labels and output != "linear":  # others refuse what they cannot reach
                y = [value & 1 for value in y]
            for _ in range(repeats):
                model.learn(values[: sizes[0]], y)
            assert_no_sum_can_wrap(model)
        model.save(tmp_path / "model.unn")
        assert micronn.load(tmp_path / "model.unn").parts() == model.parts()

    check()


@pytest.mark.parametrize("frozen", [0, 1, 2])
def test_frozen_layers_stay_and_the_rest_learn_as_before(frozen, tmp_path):
    model, free = (fresh([5, 7, 6, 3], "tanh", labels="abc") for _ in range(2))
    model.frozen, model.rate, free.rate = frozen, 0.1, 0.1
    model.save(tmp_path / "model.unn")
    model, before, chance = (
        micronn.load(tmp_path / "model.unn"),
        real_layers(free),
        random.Random(0),
    )
    x, y = sample(model, chance)
    assert model.learn(x, y) == free.learn(x, y)
    assert real_layers(model)[frozen:] == real_layers(free)[frozen:]
    for _ in range(50):
        model.learn(*sample(model, chance))
    unchanged = [old == new for old, new in zip(before, real_layers(model), strict=True)]
    assert unchanged == [k < frozen for k in range(3)]


@pytest.mark.parametrize(
    ("x", "y"),
    [([1, 2], "a"), ([1, 2, 3, 4], "a"), ([1, float("nan"), 3], "a"), ([1, 2, 3], "z")],
)
def test_a_bad_sample_is_refused_and_changes_nothing(x, y):
    model, untouched = (fresh([3, 4, 2], labels="ab") for _ in range(2))
    with pytest.raises(ValueError, match=r"values|NaN|labels"):
        model.learn(x, y)
    assert model.learn([5, 6, 7], "b") == untouched.learn([5, 6, 7], "b")
    assert model.parts() == untouched.parts()


def test_the_documented_ram_is_what_a_shape_takes(runtime, flash):
    if runtime.name != "board":
        pytest.skip("the figures are for 32-bit boards")
    shapes = [[4, 6, 3], [16, 24, 4], [30, 16, 8, 5], [64, 32, 10]]
    measured = call(runtime, flash, "weighing.weigh", shapes)
    for sizes, (model, store) in zip(shapes, measured, strict=True):
        weights = sum(inputs * units for inputs, units in pairwise(sizes))
        assert 1500 < model - 2 * weights - 24 * (sum(sizes) + sizes[-1]) <= 4000
        assert store == pytest.approx(10 * sizes[-1] * (4 * sizes[0] + 24) + 200, rel=0.1)
