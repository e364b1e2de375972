"""The integer form of a network: it allocates nothing, and gives the same bits on every runtime."""

# docs/reference/arithmetic.md explains the numbers, and why none leaves the 31 bits that
# MicroPython holds without allocating. This file lays them out; micronn_kernels.py predicts with
# them, and micronn_backprop.py learns.

from array import array
from math import frexp, ldexp, sqrt

from micronn import Model, require
from micronn_loader import ON_A_BOARD, add_on, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Answer, Rows, Vector

_SUM_BITS = 29  # for the number of products in a sum, a weight and a value to share

IN_USE = "the model is in use"
DIVERGED = "training diverged: lower the learning rate"
DORMANT = "(room for class "  # how a placeholder for a label starts

_STEPS = const(0)
_DITHER = const(1)
_MANTISSA = const(2)
_HALVINGS = const(3)


def exponent(value: float) -> int:
    """The power of two just above the value."""
    return frexp(value)[1]


def live_classes(classes: "Vector") -> int:
    """How many of a model's classes are not dormant. They come first."""
    count = len(classes)
    while count and str(classes[count - 1]).startswith(DORMANT):
        count -= 1
    return count


class _Zeros:
    # An array made from something with a length is allocated once, with no second copy.

    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> "Any":
        for _ in range(self.count):
            yield 0


def zeros(count: int, code: str = "i") -> "Vector":
    """An array of zeros."""
    return array(code, _Zeros(count))


class Layer:
    """Where a layer's numbers are, and how many bits they have."""

    # The inputs are a layer too, and so are the targets. Every unit has a slot in a model's
    # `offsets` and `shifts`, and in each buffer of values. Layers start at multiples of 4.

    fine_bits = dropped_bits = 0  # see micronn_precise.py

    def __init__(self, size: int, activation: str, before: "Any", bits: int, is_end: bool) -> None:
        self.size, self.activation, self.before = size, activation, before
        self.is_bounded = activation in ("step", "tanh", "sigmoid", "softmax")
        self.first: int = before.first + before.padded if before else 0
        self.stop = self.first + size
        self.padded = (size + 3) // 4 * 4

        # Each unit has a row of weights from -2 ** weight_bits to 2 ** weight_bits - 1.
        self.weight_bits: int = before.next_weight_bits if before else 0
        self.first_weight: int = before.stop_weight if before else 0
        self.stop_weight: int = self.first_weight + (size * before.padded if before else 0)

        # The wider a layer is, the fewer bits its values and the next layer's weights may have.
        self.spare_bits = _SUM_BITS - exponent(size - 1)
        self.next_weight_bits = min(bits - 1, 14, (self.spare_bits + 1) // 2)
        value_bits = 15 if is_end else min(14, self.spare_bits - self.next_weight_bits)
        self.high = (1 << (28 if self.is_bounded else value_bits)) - 1  # where a sum saturates

        # A value of 1 is 2 ** point, and a sum of 1 is 2 ** sum_point.
        headroom = 0 if self.is_bounded else 4 if before else 2
        self.point = 12 if is_end else value_bits - headroom
        self.sum_point = 12 if self.is_bounded else self.point
        if activation == "tanh":  # which comes from the sigmoid of twice the sum
            self.sum_point += 1

    def slots_in(self, buffer: "Vector") -> "Vector":
        """A view of this layer's part of a buffer."""
        return memoryview(buffer)[self.first : self.stop]

    def row_start(self, unit: int) -> int:
        """Where a unit's weights start."""
        return self.first_weight + unit * self.before.padded


class IntegerNetwork(Model):
    """A network in whole numbers, for a board's loop.

    `ranges` has a rough (low, high) for each input, and `output_ranges` for each output of a
    regressor. Without ranges, the numbers are left for quantize or load to fill in, and those may
    ask for more `precision`. The other arguments are those of micronn.Network.
    """

    # Views of the arena, which micronn_kernels.py lays out.
    offsets: "Vector"  # a unit's bias; the centre of an input or a target
    shifts: "Vector"  # a unit's shift; the zoom of an input or a target
    state: "Vector"  # the samples learnt, the dither, and the rate in two parts

    predict: "Any"  # gives a classifier's label; a regressor's value, or list of values

    precise: "Any" = None  # the arithmetic of micronn_precise.py, where that takes over
    learner: "Any" = None
    paces: "Any" = ()  # how each layer of a quantised model learns: see micronn_gain.py
    overshoots = False  # whether the rate is so high that `learn` refuses

    def __init__(
        self,
        sizes: "Vector",
        ranges: "Rows",
        hidden: "Any" = "relu",
        output: "Any" = None,
        seed: int = 0,
        labels: "Rows" = None,
        output_ranges: "Rows" = None,
        bits: int = 16,
        precision: int = 1,
    ) -> None:
        super().__init__(sizes, hidden, output, labels)
        require(bits in (8, 16), "bits must be 8 or 16")
        self.bits, self.precision = bits, precision
        self.live[live_classes(self.classes) :] = []
        # The code comes first, and the largest kernel first of all, while the heap is in one piece.
        backprop = bits == 16 and "step" not in self.activations and add_on("micronn_backprop")
        add_on("micronn_readings")
        kernels = add_on("micronn_kernels")
        self.native = kernels.NATIVE

        self.input_layer = layer = Layer(self.sizes[0], "linear", None, bits, False)
        self.layers = []
        for k, name in enumerate(self.activations, 1):
            layer = Layer(self.sizes[k], name, layer, bits, k == len(self.activations))
            self.layers.append(layer)
        self.target_layer = Layer(layer.size, "linear", layer, bits, True)
        self.slots = self.target_layer.first + layer.padded

        # Viper's loads have no sign, so each weight is stored with 2 ** weight_bits added.
        self.weights = zeros(layer.stop_weight, "H" if bits == 16 else "B")
        if precision != 1:
            self.precise = add_on("micronn_precise").Precise(self)
        self.arena = kernels.Arena(self, 2 if backprop else 1, backprop and backprop.words(self))
        self.memory = zeros(0)  # saved with the model, for a replay store
        self.inputs, self.outputs = zeros(self.sizes[0]), zeros(layer.size)

        # Kernels take the place of methods, which would cost as much as a small network does.
        self.forward_pass = forward = kernels.Pass(self)
        giving = forward.giving(self.outputs)
        self.forward_fixed = forward.entry(giving)
        if self.classes:
            self.predict = forward.entry(giving, self.classes)
        if self.activations[-1] != "softmax":
            add_on("micronn_outputs").add_floats(self)
        if backprop:
            self.learner = backprop.Learner(self)
            self.learn = self.learner.learn  # type: ignore[method-assign]
        self.is_new = True  # whether it has yet to learn anything that could be lost
        self.rate = 0.1 / int(sqrt(max(self.sizes[:-1] + [100])))
        if ranges is not None:
            add_on("micronn_weights").randomise(self, ranges, output_ranges, seed)
        if not ON_A_BOARD:
            add_on("micronn_desktop").share_among_threads(self)

    @property
    def steps(self) -> int:
        """How many samples it has learnt."""
        return self.state[_STEPS]

    @property
    def rate(self) -> float:
        """The learning rate."""
        return ldexp(self.state[_MANTISSA], -13 - self.state[_HALVINGS])

    @rate.setter
    def rate(self, rate: float) -> None:
        # 1e-7 itself reads back a little lower.
        require(9.99e-8 <= rate <= 1000, "the learning rate must be from 1e-7 to 1000")
        is_risky = rate > 1.01 * self.rate or self.overshoots
        mantissa, power = frexp(array("f", [rate])[0])  # as a board has it
        self.state[_MANTISSA], self.state[_HALVINGS] = int(mantissa * 8192), -power
        if self.learner and is_risky and (self.steps >= 1000 or not self.is_new):
            self.overshoots = add_on("micronn_gain").Gains(self).overshoots()

    @property
    def points(self) -> "Vector":
        """forward_fixed gives whole numbers: result i is outputs[i] / 2 ** points[i]."""
        return array("i", list(self.target_layer.slots_in(self.shifts)))

    def results(self, x: "Vector") -> "Vector":
        """A softmax's outputs in a new list, by an entry that most classifiers never need."""
        give, plan_at, arena_at, out, decay = self.forward_pass.giving(self.outputs)
        parts = give, out, [-point for point in self.points], ldexp
        giving = add_on("micronn_kernels").give_floats, plan_at, arena_at, parts, decay
        self.results = self.forward_pass.entry(giving)  # type: ignore[method-assign]
        return self.results(x)

    def learn(self, x: "Vector", y: "Answer") -> int:
        """One step of gradient descent. Returns the squared error before it, in 4096ths."""
        raise ValueError("to learn, a model needs 16 bits and no step activation")

    def fit(
        self,
        xs: "Rows",
        ys: "Rows",
        steps: int = 2000,
        batch_size: int = 8,
        optimizer: "Any" = None,
        progress: "Any" = None,
    ) -> "IntegerNetwork":
        """Learn steps * batch_size samples, calling progress(step, loss) after each batch."""
        add_on("micronn_fit").fit(self, xs, ys, steps, batch_size, optimizer, progress)
        return self

    def add_class(self, label: "Answer") -> None:
        """Use some of a classifier's room for another class, which a Replay can then teach."""
        add_on("micronn_classes").add_class(self, label)

    def spare_bits(self, layer: Layer) -> "Vector":
        """How many of its bits each input or output leaves unused."""
        return layer.slots_in(self.precise.spare_bits) if self.precise else [0] * layer.size

    def settle(self) -> None:
        """Take up the numbers of a trained model, once they have been filled in."""
        self.is_new = False
        if self.learner:
            self.learner.write_plan()

    def header(self) -> "Rows":
        """The file's format, and its flags: see docs/reference/format.md."""
        require(self.is_bounded(), "the model's shape or numbers have been changed by hand")
        extras = 4 * (self.precision - 1) + 2 * self.overshoots + bool(self.paces)
        return 3 if extras else 1, (extras << 26) + len(self.memory)

    def parts(self) -> "Rows":
        """The arrays that the file holds. None has an address that could misdirect a kernel."""
        parts = [self.state, self.offsets, self.shifts, self.weights, self.memory]
        parts += [self.paces] if self.paces else []
        return parts + self.precise.parts if self.precise else parts

    def is_bounded(self) -> bool:
        """Whether the shape is whole, and the numbers are within what keeps sums from wrapping."""
        weights, state = memoryview(self.weights), self.state
        shape = [(layer.before.size, layer.size, layer.activation) for layer in self.layers]
        for layer in self.layers:
            too_wide = max(weights[layer.first_weight : layer.stop_weight]) >> layer.weight_bits > 1
            if too_wide or (min(layer.slots_in(self.shifts)) < 0 and not self.precise):
                return False
        return (
            shape == list(zip(self.sizes, self.sizes[1:], self.activations))
            and len(weights) == self.layers[-1].stop_weight
            and len(self.sizes) - 1 == len(self.activations) == len(shape)
            and max(max(map(abs, self.shifts)), abs(state[_HALVINGS])) < 64
            and -(2**28) <= min(self.offsets) <= max(self.offsets) < 2**28
            and not (state[_STEPS] >> 29 or state[_DITHER] >> 28 or state[_MANTISSA] >> 13)
            and max(map(abs, self.paces or [0])) < 64
            and (not self.precise or self.precise.is_bounded())
        )


def read(
    file: "Any", sizes: "Vector", hidden: "Any", output: str, labels: "Rows", bits: int, flags: int
) -> IntegerNetwork:
    """The model whose numbers come next in a .unn file."""
    start, memory = file.seek(0, 1), flags & 0x3FFFFFF
    require(memory < file.seek(0, 2), "it is too short")
    file.seek(start)
    model = IntegerNetwork(sizes, None, hidden, output, 0, labels, None, bits, 1 + (flags >> 28))
    model.memory, model.overshoots = zeros(memory), bool(flags >> 27 & 1)
    if flags >> 26 & 1:
        model.paces = zeros(3 * len(model.layers), "b")
    for part in model.parts():
        file.readinto(part)
    require(model.is_bounded(), "its numbers are out of range")
    model.settle()
    return model
