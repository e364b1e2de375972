"""Seeded random models and inputs that reach the corners of the integer arithmetic."""

import math
import random
from array import array

import micronn

HIDDEN = ["relu", "leaky_relu", "linear", "step", "tanh", "sigmoid"]
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 41]
EXTREMES = [0, 1, -1, 2**29, -(2**29), 2**30 - 1, -(2**30), 2**30, 2**31 - 1, -(2**31)]


def small(sizes=(4, 6, 3), **options):
    return micronn.IntegerNetwork(sizes, [(0, 100)] * sizes[0], **options)


def random_model(seed):
    """Any shape and activations, with numbers anywhere within what a file may hold."""
    draw = random.Random(seed)
    sizes = [draw.choice(WIDTHS) for _ in range(draw.randint(2, 5))]
    output = draw.choice([*HIDDEN, "softmax", "softmax"])
    classes = 2 if sizes[-1] == 1 and output in ("sigmoid", "step") else sizes[-1]
    if classes == 1:
        output = output.replace("softmax", "linear")
    labels = [f"class {i}" for i in range(classes)] if classes > 1 and draw.random() < 0.5 else None
    hidden = [draw.choice(HIDDEN) for _ in sizes[2:]]
    wild = draw.random() < 0.4
    ranges = [_range(draw, wild) for _ in range(sizes[0])]
    regresses = output == "linear" and not labels
    targets = [_range(draw, wild) for _ in range(sizes[-1])] if regresses else None
    bits = draw.choice([8, 16])
    precision = random.Random(-seed).choice([1, 2, 3]) if bits == 16 and seed % 2 else 1
    model = micronn.IntegerNetwork(
        sizes, ranges, hidden, output, seed, labels, targets, bits, precision
    )
    for layer in model.layers:
        _disturb(draw, model, layer)
    assert model.is_bounded()
    return model, ranges


def random_learner(seed):
    """The same, for one that can learn, with any rate, paces and frozen layers."""
    draw = random.Random(seed)
    model, ranges = random_model(draw.randrange(2**30))
    while not model.learner:
        model, ranges = random_model(draw.randrange(2**30))
    model.frozen = draw.choice([0, 0, draw.randrange(len(model.layers))])
    model.rate = 10 ** draw.uniform(-5, 0.5)
    if draw.random() < 0.6:
        model.paces = array("b")
        for _ in model.layers:
            model.paces.extend([draw.randint(-2, 9), draw.randint(0, 3), draw.random() < 0.1])
        model.learner.write_plan()
    return model, ranges


def lessons(model, ranges, seed):
    """(x, y) for each kind of x, with every kind of y that the model takes."""
    draw, output = random.Random(seed), model.activations[-1]
    top = [2.0**-point * 9000 for point in model.points]

    def answer():
        if model.labels and draw.random() < 0.7:
            return draw.choice(model.labels)
        if output in ("linear", "relu", "leaky_relu") and not model.labels:
            y = array("f", [draw.random() * high for high in top]).tolist()
        else:
            y = [draw.choice([0, 1, 0.25]) for _ in top]
        return y[0] if len(y) == 1 and not model.labels else y

    return [(x, answer()) for x in whole_inputs(ranges, seed) + other_inputs(ranges, seed)]


def _range(draw, wild):
    reach = 10 ** (draw.uniform(-8, 11) if wild else draw.uniform(1, 3))
    centre = reach * draw.choice([0, 1, -3, 2000 if wild else 5])
    return centre - reach, centre + reach


def _disturb(draw, model, layer):
    first, stop, bits = layer.first, layer.stop, layer.weight_bits
    style = draw.choice(["as made", "as made", "random", "extreme", "tied"])
    choices = {
        "extreme": draw.sample([0, 2 ** (bits + 1) - 1], draw.randint(1, 2)),
        "tied": [2**bits],
    }
    for i in range(layer.first_weight, layer.stop_weight) if style != "as made" else ():
        if model.weights[i]:  # padding stays
            model.weights[i] = draw.choice(choices.get(style, range(2 ** (bits + 1))))
    for slot in range(first, stop) if style != "tied" else ():
        if style == "extreme":
            model.offsets[slot] = draw.choice([-(2**28), 0, 2**28 - 1])
            model.shifts[slot] = draw.choice([0, 1, 14, 19])
        else:
            model.offsets[slot] += draw.randint(-500, 500) << min(max(model.shifts[slot], 0), 17)
            model.shifts[slot] += (style == "random") * draw.randint(0, 3)


def whole_inputs(ranges, seed):
    """Rows that `inputs` can hold: typical, past the ranges, and extreme."""
    draw = random.Random(seed)
    rows = [[round(value) for value in _row(draw, ranges, spread)] for spread in (1, 1, 4)]
    rows = [[max(-(2**30), min(value, 2**30 - 1)) for value in row] for row in rows]
    rows += [[extreme] * len(ranges) for extreme in (2**30 - 1, -(2**30))]
    return [*rows, [draw.choice(EXTREMES) for _ in ranges]]


def other_inputs(ranges, seed):
    """Rows of floats and long integers, which single precision holds exactly."""
    draw = random.Random(seed)
    floats = [array("f", _row(draw, ranges, spread)).tolist() for spread in (1, 3)]
    huge = [2**32 + 512, -(2**64), 2**100, 0.5, 3]
    return [*floats, [draw.choice(huge) for _ in ranges], [math.floor(x) for x in floats[0]]]


def _row(draw, ranges, spread):
    return [
        (low + high) / 2 + (high - low) * spread * (draw.random() - 0.5) for low, high in ranges
    ]
