"""Integer models at the limits of the overflow bound, and the arithmetic written out plainly."""

import micronn

HIDDEN = ["relu", "leaky_relu", "linear", "sigmoid", "tanh", "step"]
FAR = [-(2**30), 2**30 - 1]


def extreme_model(random, widths=(1, 2, 3, 4, 5, 8, 16, 33, 64), precision=1):
    """Any shape, whose weights, biases, shifts and scaling are often the largest allowed."""
    sizes = random.choices(widths, k=random.randint(2, 4))
    hidden = random.choices(HIDDEN, k=len(sizes) - 2)
    output = random.choice(HIDDEN + ["softmax"] * 3 * (sizes[-1] > 1))
    bits = random.choice([8, 16]) if precision == 1 else 16
    q = micronn.IntegerNetwork(sizes, None, hidden, output, bits=bits, precision=precision)

    def pick(low, high):
        return random.choice([low, high, random.randint(low, high)])

    for slot in range(sizes[0]):
        q.offsets[slot] = random.choice([0, pick(-(2**28), 2**28 - 1)])
        q.shifts[slot] = random.choice([0, 3, pick(-31, 61)])
    for layer in q.layers:
        highest = (2 << layer.weight_bits) - 1
        for unit in range(layer.size):
            q.offsets[layer.first + unit] = random.choice([0, pick(-(2**28), 2**28 - 1)])
            q.shifts[layer.first + unit] = pick(0, 18)
            same = random.choice([None, 0, highest])
            for i in range(layer.row_start(unit), layer.row_start(unit + 1)):
                q.weights[i] = pick(0, highest) if same is None else same
    if q.precise:
        for slot in range(q.layers[-1].stop):
            q.precise.spare_bits[slot] = random.choice([0, pick(0, 9)])
        for slot in range(q.layers[0].first, q.layers[-1].stop):
            q.shifts[slot] = random.choice([q.shifts[slot], pick(-15, 3)])
        for i in range(len(q.precise.fine_weights)):
            q.precise.fine_weights[i] = pick(0, 16383)
    return q


def extreme_inputs(random, count):
    mixed = [
        [random.choice([*FAR, 0, random.randint(-999, 999)]) for _ in range(count)] for _ in FAR
    ]
    return [[far] * count for far in FAR] + mixed


def first_sums(q, x):
    """The first layer's shifted sums, as the reference defines them, in unbounded integers."""
    limit = q.input_layer.high + 1
    inputs = [
        min(max((value << 64 >> 64 - zoom) - centre, -limit), limit - 1)
        for value, centre, zoom in zip(x, q.offsets, q.shifts, strict=False)
    ]
    first, stop, bits = q.layers[0].first, q.layers[0].stop, q.layers[0].weight_bits
    sums = []
    for unit in range(stop - first):
        row = q.weights[unit * first :]
        total = sum((weight - 2**bits) * value for weight, value in zip(row, inputs, strict=False))
        assert abs(total) <= 2**29
        sums.append(total + q.offsets[first + unit] >> q.shifts[first + unit])
    return sums
