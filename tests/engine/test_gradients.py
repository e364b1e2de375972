import math
import random

import pytest
from autodiff import Node

import micronn

ACTIVATIONS = {
    "relu": lambda z: z * (z.value > 0),
    "leaky_relu": lambda z: z * (1 if z.value > 0 else 0.01),
    "linear": lambda z: z,
    "sigmoid": lambda z: (1 + (-1 * z).exp()) ** -1,
    "tanh": lambda z: ((2 * z).exp() + -1) * ((2 * z).exp() + 1) ** -1,
}
SIZES = [3, 5, 4, 3]
X, TARGET = [0.7, -1.2, 0.4], [0.2, 0.7, 0.1]
every_pairing = pytest.mark.parametrize(
    ("hidden", "output"), [(h, o) for h in ACTIVATIONS for o in [*ACTIVATIONS, "softmax"]]
)


def as_layers(flat):
    numbers = iter(flat)
    return [
        ([[next(numbers) for _ in range(n)] for _ in range(m)], [next(numbers) for _ in range(m)])
        for n, m in zip(SIZES, SIZES[1:], strict=False)  # noqa: RUF007
    ]


def as_flat(layers):
    return [weight for rows, biases in layers for row in [*rows, biases] for weight in row]


def network(hidden, output, flat):
    net = micronn.Network(SIZES, hidden, output)
    net.set_weights(as_layers(flat))
    return net


def engine_gradient(hidden, output, flat):
    net = network(hidden, output, flat)
    net.rate = 1
    loss = net.learn(X, TARGET)
    return loss, [old - new for old, new in zip(flat, as_flat(net.get_weights()), strict=True)]


@pytest.fixture
def flat():
    draw = random.Random(3).uniform
    return [draw(-0.8, 1) for _ in range(59)]


def test_the_oracle_is_right():
    x = Node(2.0)
    (x**2 + 3 * x).sin().backward()
    assert x.gradient == pytest.approx(-5.8735, abs=1e-4)


@every_pairing
def test_against_autodiff(hidden, output, flat):
    weights, values = [Node(weight) for weight in flat], X
    for (rows, biases), name in zip(as_layers(weights), [hidden, hidden, output], strict=True):
        sums = [
            sum(map(Node.__mul__, row, values), bias)
            for row, bias in zip(rows, biases, strict=True)
        ]
        values = sums if name == "softmax" else list(map(ACTIVATIONS[name], sums))
    pairs = list(zip(values, TARGET, strict=True))
    if output == "softmax":
        loss = sum(z.exp() for z in values).log() + sum(-t * z for z, t in pairs)
    elif output == "sigmoid":
        loss = sum(-t * y.log() + (t - 1) * (1 + -1 * y).log() for y, t in pairs)
    else:
        loss = sum(0.5 * (y + -t) ** 2 for y, t in pairs)
    loss.backward()

    reported, gradient = engine_gradient(hidden, output, flat)
    assert reported == pytest.approx(loss.value)
    assert gradient == pytest.approx([weight.gradient for weight in weights], abs=1e-10)
    assert any(gradient[:15])


@every_pairing
def test_against_central_differences(hidden, output, flat):
    def loss(index, nudge):
        nudged = [weight + nudge * (i == index) for i, weight in enumerate(flat)]
        return network(hidden, output, nudged).learn(X, TARGET)

    slopes = [(loss(i, 1e-6) - loss(i, -1e-6)) / 2e-6 for i in range(len(flat))]
    assert engine_gradient(hidden, output, flat)[1] == pytest.approx(slopes, abs=1e-6)


def test_a_batch_takes_the_mean_gradient(flat):
    net = network("tanh", "softmax", flat)
    net.fit([X, X], [TARGET, TARGET], steps=1, batch_size=2, optimizer=micronn.SGD(1))
    change = [old - new for old, new in zip(flat, as_flat(net.get_weights()), strict=True)]
    assert change == pytest.approx(engine_gradient("tanh", "softmax", flat)[1])


@pytest.mark.parametrize(
    ("optimizer", "first", "second"),
    [
        (micronn.SGD(0.1), 0.2, 0.1),
        (micronn.Momentum(0.1, 0.5), 0.2, 0.1 * (0.5 * 2 + 1)),
        (micronn.RMSProp(0.1, 0.75), 0.2 / math.sqrt(1), 0.1 / math.sqrt(0.75 + 0.25)),
        (micronn.Adam(0.1, 0.5, 0.75), 0.1, 0.1 * (1 / 0.75) / math.sqrt(1 / (1 - 0.75**2))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_optimiser_takes_the_textbook_steps_for_gradients_2_then_1(optimizer, first, second):
    weights = [0.0]
    optimizer.update(weights, [2.0])
    assert weights == pytest.approx([-first])
    optimizer.update(weights, [1.0])
    assert weights == pytest.approx([-first - second])
