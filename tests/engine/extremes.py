"""Integer models at the limits of the overflow bound, and the arithmetic written out plainly."""

import micronn

HIDDEN = ["relu", "leaky_relu", "linear", "sigmoid", "tanh", "step"]
FAR = [-(2**30), 2**30 - 1]


def extreme_model(random, widths=(1, 2, 3, 4, 5, 8, 16, 33, 64)):
    """Any shape, whose weights, biases, shifts and scaling are often the largest allowed."""
    sizes = random.choices(widths, k=random.randint(2, 4))
    hidden = random.choices(HIDDEN, k=len(sizes) - 2)
    output = random.choice(HIDDEN + ["softmax"] * 3 * (sizes[-1] > 1))
    q = micronn.IntegerNetwork(sizes, None, hidden, output, bits=random.choice([8, 16]))

    def pick(low, high):
        return random.choice([low, high, random.randint(low, high)])

    for slot in range(sizes[0]):
        q._offsets[slot] = random.choice([0, pick(-(2**28), 2**28 - 1)])
        q._shifts[slot] = random.choice([0, 3, pick(-31, 61)])
    for before, (first, stop, _, bits, *_, at, _) in zip(q._layers, q._layers[1:-1], strict=False):
        stride = first - before[0]
        for unit in range(stop - first):
            q._offsets[first + unit] = random.choice([0, pick(-(2**28), 2**28 - 1)])
            q._shifts[first + unit] = pick(0, 18)
            same = random.choice([None, 0, (2 << bits) - 1])
            for i in range(stride):
                q._weights[at + unit * stride + i] = (
                    pick(0, (2 << bits) - 1) if same is None else same
                )
    return q


def extreme_inputs(random, count):
    mixed = [
        [random.choice([*FAR, 0, random.randint(-999, 999)]) for _ in range(count)] for _ in FAR
    ]
    return [[far] * count for far in FAR] + mixed


def first_sums(q, x):
    """The first layer's shifted sums, as docs/arithmetic.md defines them, in unbounded integers."""
    limit = q._layers[0][4] + 1
    inputs = [
        min(max((value << 64 >> 64 - zoom) - centre, -limit), limit - 1)
        for value, centre, zoom in zip(x, q._offsets, q._shifts, strict=False)
    ]
    first, stop, _, bits, *_ = q._layers[1]
    sums = []
    for unit in range(stop - first):
        row = q._weights[unit * first :]
        total = sum((weight - 2**bits) * value for weight, value in zip(row, inputs, strict=False))
        assert abs(total) <= 2**29
        sums.append(total + q._offsets[first + unit] >> q._shifts[first + unit])
    return sums
