"""The integer form of a network: it allocates nothing, and gives the same bits on every runtime."""

# docs/reference/arithmetic.md explains the numbers, and why none leaves the 31 bits that
# MicroPython holds without allocating. This file lays them out; micronn_kernels.py predicts with
# them, and micronn_backprop.py learns.

from array import array
from math import frexp, ldexp, sqrt

from micronn import SGD, Model, by_position, numbers, require
from micronn_loader import add_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Answer, Floats, Rows, Vector

_SUM_BITS = 29  # for the number of products in a sum, a weight and a value to share


def exponent(value: float) -> int:
    """The power of two just above the value."""
    return frexp(value)[1]


class _Zeros:
    # An array made from something with a length is allocated once, with no second copy.

    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> "Any":
        return (0 for _ in range(self.count))


def zeros(count: int, code: str = "i") -> "Vector":
    """An array of zeros."""
    return array(code, _Zeros(count))


class Layer:
    """Where a layer's numbers are, and how many bits they have."""

    # The inputs are a layer too, and so are the targets. Every unit has a slot in a model's
    # `offsets` and `shifts`, and in each buffer of values. Layers start at multiples of 4.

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
    regressor. Without ranges, the numbers are left for quantize or load to fill in. The other
    arguments are those of micronn.Network.
    """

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
    ) -> None:
        super().__init__(sizes, hidden, output, labels)
        require(bits in (8, 16), "bits must be 8 or 16")
        self.bits = bits
        # The code comes first, and the largest kernel first of all, while the heap is in one piece.
        backprop = bits == 16 and "step" not in self.activations and add_on("micronn_backprop")
        kernels = add_on("micronn_kernels")

        self.input_layer = layer = Layer(self.sizes[0], "linear", None, bits, False)
        self.layers = []
        for k, name in enumerate(self.activations, 1):
            layer = Layer(self.sizes[k], name, layer, bits, k == len(self.activations))
            self.layers.append(layer)
        self.target_layer = Layer(layer.size, "linear", layer, bits, True)
        self.slots = slots = self.target_layer.first + layer.padded

        # Viper's loads have no sign, so each weight is stored with 2 ** weight_bits added.
        self.weights = zeros(layer.stop_weight, "H" if bits == 16 else "B")
        self.offsets = zeros(slots)  # a unit's bias; the centre of an input or a target
        self.shifts = zeros(slots)  # a unit's shift; the zoom of an input or a target
        self.samples, self.dither = zeros(1), zeros(1)  # which learning advances
        self.mantissa, self.halvings = zeros(1), zeros(1)  # of the rate
        self.memory = zeros(0)  # saved with the model, for a replay store
        self._points = self.target_layer.slots_in(self.shifts)
        self.inputs, self.outputs = zeros(self.sizes[0]), zeros(layer.size)

        # Kernels take the place of methods, which would cost as much as a small network does.
        forward = kernels.Forward(self, zeros(slots), self.outputs)
        self.native = kernels.NATIVE
        self.forward_fixed = forward.fill_outputs
        if self.classes:
            self.predict = forward.choose_label  # type: ignore[method-assign]
        if backprop:
            self.learn = backprop.Learner(self).learn  # type: ignore[method-assign]
        self.rate = 0.1 / int(sqrt(max(self.sizes[:-1] + [100])))
        if ranges is not None:
            add_on("micronn_weights").randomise(self, ranges, output_ranges, seed)

    @property
    def steps(self) -> int:
        """How many samples it has learnt."""
        return self.samples[0]

    @property
    def rate(self) -> float:
        """The learning rate."""
        return ldexp(self.mantissa[0], -13 - self.halvings[0])

    @rate.setter
    def rate(self, rate: float) -> None:
        require(1e-7 <= rate <= 1000, "the learning rate must be from 1e-7 to 1000")
        mantissa, power = frexp(rate)
        self.mantissa[0], self.halvings[0] = int(mantissa * 8192), -power

    @property
    def points(self) -> "Vector":
        """forward_fixed gives whole numbers: result i is outputs[i] / 2 ** points[i]."""
        return self.shifts[self.target_layer.first : self.target_layer.stop]

    def results(self, x: "Vector") -> "Floats":
        """A new list of the outputs, in the units of the targets."""
        results = list(self.forward_fixed(x))
        for i in range(len(results)):
            power = -self._points[i]
            results[i] = ldexp(results[i], power)
        return results

    def predict(self, x: "Vector") -> "Answer":
        """A classifier's label; a regressor's value, or list of values."""
        return self.answer(self.results(x))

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
        xs, ys = by_position(xs), by_position(ys)
        for x, _ in zip(xs, self.targets(xs, ys)):
            numbers("x", x, self.sizes[0])
        if optimizer:
            require(isinstance(optimizer, SGD), "the integer form learns by SGD only")
            self.rate = optimizer.rate
        for step in range(int(steps)):
            loss = 0
            for row in self.batch(len(xs), batch_size):
                loss += self.learn(xs[row], ys[row])
            if progress:
                progress(step + 1, loss / 2048 / batch_size)
        return self

    def parts(self) -> "Rows":
        """The arrays that the file holds. None has an address that could misdirect a kernel."""
        state = [self.samples, self.dither, self.mantissa, self.halvings]
        return state + [self.offsets, self.shifts, self.weights, self.memory]

    def __deepcopy__(self, _: object) -> "IntegerNetwork":
        # The kernels hold views of this model's own arrays.
        *hidden, output = self.activations
        copy = IntegerNetwork(self.sizes, None, hidden, output, 0, self.labels, None, self.bits)
        copy.notes, copy.frozen, copy.memory = self.notes, self.frozen, self.memory[:]
        for part, original in zip(copy.parts()[:-1], self.parts()):
            part[:] = original
        return copy

    def is_bounded(self) -> bool:
        """Whether the numbers are within what keeps every sum from wrapping."""
        weights = memoryview(self.weights)
        for layer in self.layers:
            too_wide = max(weights[layer.first_weight : layer.stop_weight]) >> layer.weight_bits > 1
            if too_wide or min(layer.slots_in(self.shifts)) < 0:
                return False
        return (
            max(max(map(abs, self.shifts)), abs(self.halvings[0])) < 64
            and -(2**28) <= min(self.offsets) <= max(self.offsets) < 2**28
        )


def read(
    file: "Any", sizes: "Vector", hidden: "Any", output: str, labels: "Rows", bits: int, memory: int
) -> IntegerNetwork:
    """The model whose numbers come next in a .unn file, with `memory` words of that at the end."""
    model = IntegerNetwork(sizes, None, hidden, output, 0, labels, None, bits)
    model.memory = zeros(memory)
    for part in model.parts():
        file.readinto(part)
    require(model.is_bounded(), "its numbers are out of range")
    return model
