"""The wider arithmetic: what it holds, and that every runtime gets the same bits from it."""

import copy
import json
import math
import random
from fractions import Fraction

import pytest
from extremes import extreme_inputs, extreme_model
from test_runtimes import assert_same_bits_with_the_heap_locked

import micronn
from micronn_precise import squash


def linear(weights, xs):
    net = micronn.Network([len(weights), 1])
    net.set_weights([([weights], [0])])
    net.calibrate(xs)
    return net


def bridge(common=(5000, 60000), gain=1.013):
    """Two legs that move together, and whose small difference is the load."""
    draw = random.Random(0).uniform
    pairs = [(draw(*common), draw(-20, 20)) for _ in range(200)]
    xs = [[round(both + load), round(gain * both - load)] for both, load in pairs]
    return linear([25, -25 / gain], xs), xs


def worst_error(net, xs):
    """Against exact arithmetic, as a share of the outputs' range."""
    model, (row,) = net.quantize(), net.get_weights()[0][0]
    exact = [float(sum(Fraction(w) * Fraction(v) for w, v in zip(row, x, strict=True))) for x in xs]
    errors = [abs(model.predict(x) - y) for x, y in zip(xs, exact, strict=True)]
    return max(errors) / (max(exact) - min(exact))


@pytest.mark.parametrize("common", [(5000, 60000), (10**6, 8 * 10**6)])
@pytest.mark.parametrize("gain", [1, 1.013, 0.37])
def test_weights_that_cancel_are_held(common, gain):
    assert worst_error(*bridge(common, gain)) < 0.005


def test_a_wide_layer_of_correlated_inputs_is_held_in_two_bytes_a_weight(tmp_path):
    noise = random.Random(0).gauss
    xs = [[level + noise(0, 1) for _ in range(1000)] for level in range(-9, 10)]
    weights = [noise(0, 1) for _ in range(500)]
    net = linear(weights + [-weight for weight in weights], xs)
    assert worst_error(net, xs) < 0.002
    assert (net.quantize().precision, len(net.quantize().precise.fine_weights)) == (2, 0)


def test_an_ordinary_network_keeps_the_quick_arithmetic(iris):
    assert micronn.Network([4, 6, 3]).fit(*iris[:2], steps=300).quantize().precise is None


@pytest.mark.parametrize("precision", [2, 3])
def test_nothing_wraps_or_allocates_at_the_extremes(runtime, flash, precision):
    generator = random.Random(precision)
    models = [extreme_model(generator, (1, 2, 3, 5, 16, 33), precision) for _ in range(14)]
    cases = [(q, extreme_inputs(generator, q.sizes[0])) for q in models]
    assert_same_bits_with_the_heap_locked(runtime, flash, cases)


def precise(hidden, outputs, precision):
    draw = random.Random(1).uniform
    xs = [[round(draw(-900, 900)) for _ in range(3)] for _ in range(40)]
    net = micronn.Network([3, 7, 5, outputs], hidden, seed=2)
    net.input_scale = [0.002] * 3
    net.calibrate(xs)
    net.notes = json.dumps({"precision": precision, "losses": [0, 0]})
    return net, xs


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("hidden", ["relu", "leaky_relu", "linear", "tanh", "sigmoid"])
def test_it_follows_the_float_form_and_learns_as_the_quick_arithmetic_does(hidden, outputs):
    losses = {}
    for precision in 1, 2, 3:
        net, xs = precise(hidden, outputs, precision)
        model = net.quantize()
        assert model.precision == precision
        for x in xs:
            assert model.forward(x) == pytest.approx(net.forward(x), abs=0.004)
        spread = max(map(net.predict, xs)) - min(map(net.predict, xs))
        ys = [int(x[0] > 0) if outputs > 1 else net.predict(x) + spread / 3 for x in xs]
        rounds = [sum(map(model.learn, xs, ys)) for _ in range(6)]
        losses[precision] = rounds[-1] / rounds[0]
    assert losses[1] < 0.9
    assert [losses[2], losses[3]] == pytest.approx([losses[1]] * 2, abs=0.15)


def test_learning_allocates_nothing_and_saves_the_same_bytes_everywhere(runtime, flash):
    net, xs = precise(["leaky_relu", "tanh"], 3, 3)
    model, xs = net.quantize(), [*xs[:20], [2**30 - 1, -(2**30), 0]]
    model.save(flash / "m.unn")
    script = f"""
import micronn, micropython
model, xs, i = micronn.load("m.unn"), {xs}, 0
micropython.heap_lock()
for i in range(len(xs)):
    model.learn(xs[i], i % 3)
micropython.heap_unlock()
model.save("there.unn")
"""
    runtime.run(script, flash)
    for i, x in enumerate(xs):
        model.learn(x, i % 3)
    model.save(flash / "here.unn")
    assert (flash / "there.unn").read_bytes() == (flash / "here.unn").read_bytes()
    assert copy.deepcopy(model).parts() == model.parts()


def test_a_load_cell_learns_a_new_zero_and_keeps_its_weights():
    net, xs = bridge()
    model, ys = net.quantize(), [net.predict(x) + 300 for x in xs]
    before = model.weights[:]
    assert model.score(xs, ys) < 0.8
    assert model.fit(xs, ys, steps=100).score(xs, ys) > 0.999
    assert model.weights == before


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_a_hidden_curve_is_right_to_24_bits(name):
    draw = random.Random(0)
    sums = [round(draw.uniform(-1, 1) * 2 ** draw.randint(0, 28)) for _ in range(5000)]
    sums += [0, -(2**28), 2**28 - 1]
    values = sums[:]
    squash(values, 0, len(values), name == "tanh", 0)
    for total, value in zip(sums, values, strict=True):
        tanh = math.tanh(total / 2**24)
        assert abs(value / 2**28 - (tanh if name == "tanh" else (1 + tanh) / 2)) < 2**-24
        assert abs(value) <= 2**28


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
@pytest.mark.parametrize(
    ("hidden", "output"),
    [
        (([[1], [1.001]], [0, 0]), ([[-1000, 1000]], [0])),  # units that cancel
        (([[2], [9]], [-1, -15]), ([[1, 3000]], [0])),  # the far tail of a curve, magnified
    ],
)
def test_large_weights_after_a_curve_are_held(name, hidden, output):
    net, xs = micronn.Network([1, 2, 1], name), [[x / 200] for x in range(200)]
    net.set_weights([hidden, output])
    net.calibrate(xs)
    net.notes = json.dumps({"precision": 3, "losses": [0, 0]})
    model, wanted = net.quantize(), list(map(net.predict, xs))
    spread = max(wanted) - min(wanted)
    assert list(map(model.predict, xs)) == pytest.approx(wanted, abs=0.002 * spread)


def counter():
    """A model of a counter near 100 million, and of a temperature."""
    xs = [[10**8 + i, 20.5] for i in range(100)]
    net = micronn.Network([2, 1])
    net.input_offset[0] = 10**8
    net.set_weights([([[1, 0]], [0])])
    return net, xs


def test_a_large_whole_reading_stays_exact_beside_a_float(runtime, flash):
    net, xs = counter()
    net.quantize(xs).save(flash / "m.unn")
    script = """
import micronn
model = micronn.load("m.unn")
print([round(model.predict([10**8 + i, 20.5])) for i in range(100)])
"""
    assert runtime.run(script, flash).strip() == str(list(range(100)))


def test_the_desktop_rounds_a_large_fraction_as_a_board_must():
    net, xs = counter()
    model = net.quantize(xs)
    assert [round(model.predict([10**8 + x, 20.5])) for x in (3.5, 70.5)] == [0, 72]
