# micronn: neural networks that run and learn on stock MicroPython, and on CPython. MIT licence.
#
# In order: activations, what both forms share, the float network, the optimisers, the integer
# kernels, the integer network, the file. Long explanations are comments, because a board holds
# every docstring in RAM while it compiles this file.

import math
import os
import struct
import sys
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, BinaryIO, TypeAlias

    Vector: TypeAlias = Any  # a list, tuple, bytes, array or NumPy row of numbers
    Rows: TypeAlias = Any  # a sequence of vectors, labels or values
    Names: TypeAlias = str | list[str]
    Floats: TypeAlias = list[float]
    Progress: TypeAlias = Callable[[int, float], object] | None
    Update: TypeAlias = "SGD | None"

MAX_LAYERS = 32
MAX_UNITS = 4096
_INFINITY = float("inf")


# ---- Activations: each function, then its slope in terms of its own output


def _sigmoid(z: float) -> float:
    small = math.exp(-abs(z))  # exp of a large positive number would overflow
    return (1 if z > 0 else small) / (1 + small)


def _softmax(values: "Floats") -> None:
    top = max(values)
    for i in range(len(values)):
        values[i] = math.exp(values[i] - top)
    total = sum(values)
    for i in range(len(values)):
        values[i] /= total


# The first entry numbers the activation in files and kernels. None stands for the identity.
_ACTIVATIONS: "dict[str, Any]" = {
    "relu": (0, lambda z: 0.0 if z < 0 else z, lambda y: y > 0),
    "linear": (1, None, None),
    "softmax": (2, None, None),  # applied to the whole layer, and paired with its loss
    "leaky_relu": (3, lambda z: z if z > 0 else 0.01 * z, lambda y: 1 if y > 0 else 0.01),
    "step": (4, lambda z: 1.0 if z > 0 else 0.0, None),
    "sigmoid": (5, _sigmoid, lambda y: y * (1 - y)),
    "tanh": (6, lambda z: 2 * _sigmoid(2 * z) - 1, lambda y: 1 - y * y),
}
_BOUNDED = ("step", "sigmoid", "tanh")
_PROBABILITIES = ("softmax", "sigmoid")


# ---- What both forms share


def _require(condition: object, message: str, *details: object) -> None:
    if not condition:
        raise ValueError(message % details)


def _check_length(what: str, values: "Vector", expected: int) -> None:
    try:
        length = len(values)
    except TypeError:
        raise ValueError("%s must be a sequence, not %r" % (what, values)) from None
    if length != expected:
        raise ValueError("%s has %d values, but %d are needed" % (what, length, expected))


def _finite(value: "Any", what: str) -> "Any":
    try:
        if -_INFINITY < value < _INFINITY:
            return value
    except TypeError:
        pass
    raise ValueError("%s holds %r: it must be a finite number, not NaN or text" % (what, value))


def _is_vector(y: "Any") -> bool:
    return hasattr(y, "__len__") and not isinstance(y, str) or type(y) in (list, tuple, array)


def _clamp(value: "Any", low: "Any", high: "Any") -> "Any":
    return low if value < low else high if value > high else value


def _log2(n: int) -> int:
    # Rounded up.
    bits = 0
    while 1 << bits < n:
        bits += 1
    return bits


def span(values: "Vector") -> "tuple[float, float]":
    """The lowest and highest value, wild outliers aside."""
    values = sorted(values)
    trim = 1 + len(values) // 200 if len(values) >= 20 else 0
    low, high = values[trim], values[-1 - trim]
    fence = 4 * (high - low) or _INFINITY
    kept = [value for value in values if low - fence <= value <= high + fence]
    return kept[0], kept[-1]


class _Model:
    bits = 0
    steps: int

    def __init__(self, sizes: "Vector", hidden: "Names", output: "Any", labels: "Rows") -> None:
        self.sizes = sizes = [int(size) for size in sizes]
        depth = len(sizes) - 1
        _require(0 < depth <= MAX_LAYERS, "sizes must list the inputs and 1 to 32 layers")
        _require(min(sizes) > 0 and max(sizes) <= MAX_UNITS, "a layer has 1 to 4096 units")
        names = [hidden] * (depth - 1) if isinstance(hidden, str) else list(hidden)
        _check_length("hidden", names, depth - 1)
        output = output or ("softmax" if sizes[-1] > 1 else "linear")
        self.activations = names + [output]
        for name in self.activations:
            _require(name in _ACTIVATIONS, "activation %r is not in %s", name, sorted(_ACTIVATIONS))
        _require("softmax" not in names, "softmax is for the output only")
        _require(output != "softmax" or sizes[-1] > 1, "softmax needs two outputs or more")
        self._set_labels(range(sizes[-1]) if labels is None and output == "softmax" else labels)
        self.notes = ""  # saved with the model, for other tools
        self._weight_count = sum(sizes[k] * sizes[k + 1] for k in range(depth))
        self._frozen = 0
        self._rate = 100000 // int(math.sqrt(max(sizes[:-1]) + 2))  # in millionths

    def _set_labels(self, labels: "Rows") -> None:
        if labels is not None:
            given = list(labels)
            labels = [str(name) if isinstance(name, str) else int(name) for name in given]
            _require(labels == given, "labels must be strings or integers")
            _require(len(set(labels)) == len(labels), "labels must differ from each other")
            outputs = self.sizes[-1]
            binary = outputs == 1 and self.activations[-1] in ("sigmoid", "step")
            fits = len(labels) == 2 if binary else len(labels) == outputs > 1
            _require(fits, "%d labels do not fit %d outputs", len(labels), outputs)
        self.labels: Any = labels

    def _class_of(self, label: "Any") -> int:
        try:
            return self.labels.index(label)
        except ValueError:
            raise ValueError("%r is not one of the labels %s" % (label, self.labels)) from None

    @property
    def rate(self) -> float:
        """The step size of learn."""
        return self._rate / 1000000

    @rate.setter
    def rate(self, rate: float) -> None:
        _require(0.0000005 < rate <= 1000, "the rate must be from 0.000001 to 1000, not %r", rate)
        self._rate = round(rate * 1000000)
        self._tune()

    @property
    def frozen(self) -> int:
        """How many of the first layers training leaves alone."""
        return self._frozen

    @frozen.setter
    def frozen(self, layers: int) -> None:
        depth = len(self.activations)
        _require(layers in range(depth), "frozen must be 0 to %d, not %r", depth - 1, layers)
        self._frozen = layers
        self._tune()

    def _tune(self) -> None:
        self._learns = self.bits != 8 and "step" not in self.activations[self._frozen :]

    def _check_learns(self) -> None:
        _require(self.bits != 8, "an 8-bit model cannot learn: quantize to 16 bits")
        _require(self._learns, "step has no gradient: set the weights, or use sigmoid")

    def _first_weights(self, seed: int) -> "Iterator[int]":
        # In 2**24ths, with a generator of our own, so that every runtime starts alike.
        for k, name in enumerate(self.activations):
            fan_in, fan_out = self.sizes[k], self.sizes[k + 1]
            fans = fan_in if "relu" in name else fan_in + fan_out  # He, else Xavier
            bound = int(math.sqrt((6 << 18) // fans))
            for _ in range(fan_in * fan_out):
                seed = (seed * 747796405 + 743852805) & 0x3FFFFFFF
                mixed = (seed >> 14 ^ seed) & 0xFFFF
                yield (mixed - 32768) * bound

    def _batch(self, count: int, size: int) -> "Iterator[int]":
        # A stride near the golden section visits every sample once an epoch, and mixes sorted
        # classes evenly. It depends on `steps` alone, so a checkpoint resumes in the same place.
        stride = count * 618 // 1000 + 1
        while True:
            a, b = stride, count
            while b:
                a, b = b, a % b
            if a == 1:
                break
            stride += 1
        first = self.steps
        return ((first + i) * stride % count for i in range(size))

    def _check_samples(self, xs: "Rows", ys: "Rows") -> None:
        _require(len(xs), "there are no samples")
        _check_length("ys", ys, len(xs))
        for row, x in enumerate(xs):
            what = "sample %d" % row
            _check_length(what, x, self.sizes[0])
            for value in x:
                _finite(value, what)

    def _target(self, y: "Any") -> "Vector":
        # What forward should give for y.
        count = self.sizes[-1]
        if not _is_vector(y):
            if self.labels:
                hot = self._class_of(y)
                return [hot] if count == 1 else [unit == hot for unit in range(count)]
            y = [y]
        _check_length("y", y, count)
        return [float(_finite(value, "y")) for value in y]

    def _decide(self, outputs: "Floats") -> "Any":
        if not self.labels:
            return outputs[0] if len(outputs) == 1 else outputs
        return self.labels[outputs[0] > 0.5 if len(outputs) == 1 else outputs.index(max(outputs))]

    def _cost(self, outputs: "Floats", target: "Vector", scales: "Floats") -> float:
        name, cost = self.activations[-1], 0.0
        for output, wanted, scale in zip(outputs, target, scales):
            if name not in _PROBABILITIES or scale != 1:
                error = (output - wanted) / scale
                cost += error * error / 2
                continue
            if wanted:
                cost -= wanted * math.log(output + 1e-30)
            if name == "sigmoid":
                cost -= (1 - wanted) * math.log(1 - output + 1e-30)
        return cost

    def loss(self, xs: "Rows", ys: "Rows") -> float:
        """The mean of what training minimises."""
        self._check_samples(xs, ys)
        scales = self.output_scale
        costs = (self._cost(self.forward(x), self._target(y), scales) for x, y in zip(xs, ys))
        return sum(costs) / len(xs)

    def score(self, xs: "Rows", ys: "Rows") -> float:
        """Accuracy, or for regression R2 averaged over the outputs."""
        self._check_samples(xs, ys)
        if self.labels:
            truths = (self._decide(self._target(y)) if _is_vector(y) else y for y in ys)
            return sum(1 for x, y in zip(xs, truths) if self.predict(x) == y) / len(xs)
        units = range(self.sizes[-1])
        means, spreads, misses = [[0.0] * len(units) for _ in range(3)]
        for row, x in enumerate(xs):
            outputs, target = self.forward(x), self._target(ys[row])
            for i in units:
                gap = target[i] - means[i]
                means[i] += gap / (row + 1)
                spreads[i] += gap * (target[i] - means[i])
                misses[i] += (target[i] - outputs[i]) ** 2
        fits = [1 - misses[i] / spreads[i] if spreads[i] else not misses[i] for i in units]
        return sum(fits) / len(fits)

    def save(self, path: "Any") -> None:
        """Write a .unn file. After a power cut, load finds the old model or this one."""
        _save(self, str(path))

    if TYPE_CHECKING:
        output_scale: Floats

        def forward(self, x: Vector, out: Vector = None) -> Vector: ...
        def predict(self, x: Vector) -> Any: ...
        def _body(self) -> Iterator[Any]: ...


# ---- The float network


class Network(_Model):
    """A multilayer perceptron in plain lists of floats."""

    def __init__(
        self,
        sizes: "Vector",
        hidden: "Names" = "relu",
        output: "Any" = None,
        seed: "Any" = 0,
        labels: "Rows" = None,
    ) -> None:
        super().__init__(sizes, hidden, output, labels)
        sizes = self.sizes
        self.input_offset, self.input_scale = [0.0] * sizes[0], [1.0] * sizes[0]
        self.output_offset, self.output_scale = [0.0] * sizes[-1], [1.0] * sizes[-1]
        self.ranges: Any = None  # (lows, highs) of the inputs, then of each layer
        self.steps = 0
        self._fresh = True  # until something relies on the scaling, fit may choose it
        self._values = [[0.0] * size for size in sizes]
        self._errors = [[0.0] * size for size in sizes]
        self._layers = [
            (self._values[k], self._values[k + 1], _ACTIVATIONS[name][1])
            for k, name in enumerate(self.activations)
        ]
        # One flat list: for each unit of each layer, its bias and then its weights.
        self._weights = weights = [0.0] * (self._weight_count + sum(sizes[1:]))
        self._last_good = weights[:]
        self._gradients = weights[:]
        if seed is not None:
            draws = self._first_weights(seed)
            for k in range(len(sizes) - 1):
                for start in self._rows(k):
                    for i in range(sizes[k]):
                        weights[start + 1 + i] = next(draws) / (1 << 24)
        self._tune()

    def _rows(self, layer: int) -> range:
        # Where each unit of the layer starts in the flat list.
        sizes, start = self.sizes, 0
        for k in range(layer):
            start += (sizes[k] + 1) * sizes[k + 1]
        return range(start, start + (sizes[layer] + 1) * sizes[layer + 1], sizes[layer] + 1)

    def get_weights(self) -> "list[tuple[list[Floats], Floats]]":
        """A (rows, biases) pair for each layer, with rows[unit][input]."""
        weights, layers = self._weights, []
        for k, fan_in in enumerate(self.sizes[:-1]):
            rows = [weights[start + 1 : start + 1 + fan_in] for start in self._rows(k)]
            layers.append((rows, [weights[start] for start in self._rows(k)]))
        return layers

    def set_weights(self, layers: "Rows") -> None:
        """Take weights in the form that get_weights gives."""
        _check_length("layers", layers, len(self.activations))
        flat = []
        for k, (rows, biases) in enumerate(layers):
            _check_length("rows", rows, self.sizes[k + 1])
            _check_length("biases", biases, self.sizes[k + 1])
            for row, bias in zip(rows, biases):
                _check_length("a row", row, self.sizes[k])
                flat += [float(_finite(weight, "a row")) for weight in [bias] + list(row)]
        self._weights[:] = flat
        self._fresh, self.ranges = False, None

    def _run(self, x: "Vector") -> "Floats":
        # The last layer's values, before softmax and output scaling.
        inputs, offsets, scales = self._values[0], self.input_offset, self.input_scale
        _check_length("x", x, len(inputs))
        try:
            for i in range(len(inputs)):
                inputs[i] = (float(x[i]) - offsets[i]) * scales[i]
        except (TypeError, ValueError):
            _finite(x[i], "x")
        weights, i = self._weights, 0
        for inputs, outputs, activate in self._layers:
            for unit in range(len(outputs)):
                total = weights[i]
                for value in inputs:
                    i += 1
                    if value:
                        total += weights[i] * value
                i += 1
                outputs[unit] = activate(total) if activate else total
        if sum(self._values[0]) * 0:  # only NaN and infinity survive this
            for value in x:
                _finite(value, "x")
        return outputs

    def forward(self, x: "Vector", out: "Vector" = None) -> "Vector":
        """All outputs, in `out` or a new list."""
        outputs = self._run(x)
        if out is None:
            out = outputs[:]
        _check_length("out", out, len(outputs))
        if self.activations[-1] == "softmax":
            _softmax(outputs)
        for i in range(len(outputs)):
            out[i] = outputs[i] * self.output_scale[i] + self.output_offset[i]
        return out

    def predict(self, x: "Vector") -> "Any":
        """A classifier's label; a regressor's value, or list of values."""
        return self._decide(self._run(x) if self.labels else self.forward(x))

    def _backward(self, x: "Vector", target: "Vector", into: "Floats", factor: float) -> None:
        # Add factor times the gradient of one sample's loss to `into`.
        outputs, errors, weights = self._run(x), self._errors[-1], self._weights
        names = self.activations
        if names[-1] == "softmax":
            _softmax(outputs)
        for i in range(len(outputs)):
            errors[i] = (outputs[i] - target[i]) * factor
        # Cross-entropy cancels the slope of softmax and of a sigmoid output.
        slope = None if names[-1] in _PROBABILITIES else _ACTIVATIONS[names[-1]][2]
        end = len(weights)
        for k in range(len(names) - 1, self._frozen - 1, -1):
            inputs, earlier = self._values[k], self._errors[k]
            fan_in, deeper = len(inputs), k > self._frozen
            if deeper:
                for j in range(fan_in):
                    earlier[j] = 0.0
            for unit in range(len(outputs) - 1, -1, -1):
                end -= fan_in + 1
                error = errors[unit] * slope(outputs[unit]) if slope else errors[unit]
                if not error:
                    continue
                if deeper:
                    for j in range(fan_in):
                        earlier[j] += error * weights[end + 1 + j]
                i = end
                into[i] += error
                for value in inputs:
                    i += 1
                    if value:
                        into[i] += error * value
            outputs, errors, slope = inputs, earlier, _ACTIVATIONS[names[k - 1]][2]

    def _scaled_target(self, y: "Any") -> "Floats":
        target = self._target(y)
        if not self.labels:
            for i in range(len(target)):
                target[i] = (target[i] - self.output_offset[i]) / self.output_scale[i]
        return target

    def _diverged(self) -> None:
        self._weights[:] = self._last_good
        raise ValueError("training diverged: lower the learning rate (the last good weights stay)")

    def learn(self, x: "Vector", y: "Any") -> None:
        """One step of gradient descent on one sample."""
        if not self._learns:
            self._check_learns()
        self._last_good[:] = self._weights
        self._backward(x, self._scaled_target(y), self._weights, -self.rate)
        if not abs(sum(self._weights)) < 1e9:
            self._diverged()
        self._fresh, self.ranges = False, None
        self.steps += 1

    def _adopt(self, xs: "Rows", ys: "Rows") -> None:
        # Take labels and scaling from the first data.
        output, count = self.activations[-1], self.sizes[-1]
        if not _is_vector(ys[0]) and not (self.labels and all(y in self.labels for y in ys)):
            two_classes = output == "sigmoid" and len(set(ys)) == 2 and not _fractional(ys[0])
            if count > 1 or two_classes or isinstance(ys[0], str):
                self._set_labels(sorted(set(ys), key=lambda y: (isinstance(y, str), y)))
        targets = [self._target(y) for y in ys] if not self.labels else []
        for i in range(self.sizes[0]):
            centre, reach = _centre([float(x[i]) for x in xs])
            self.input_offset[i], self.input_scale[i] = centre, 2 / reach
        for i in range(count if targets else 0):
            column = [target[i] for target in targets]
            if output == "linear":
                centre, reach = _centre(column)
                self.output_offset[i], self.output_scale[i] = centre, reach / 2
            else:
                low = min(min(column), 0.0)
                self.output_offset[i], self.output_scale[i] = low, max(max(column) - low, 1.0)

    def fit(
        self,
        xs: "Rows",
        ys: "Rows",
        steps: int = 1000,
        batch_size: int = 8,
        optimizer: "Update" = None,
        progress: "Progress" = None,
    ) -> "Network":
        """Train on mini-batches, calling progress(step, loss) after each."""
        self._check_learns()
        self._check_samples(xs, ys)
        _require(steps >= 0 and batch_size > 0, "steps and batch_size must be positive")
        if self._fresh:
            self._adopt(xs, ys)
        optimizer = optimizer or Adam()
        weights, gradients, ones = self._weights, self._gradients, [1.0] * self.sizes[-1]
        lows, highs = self._input_ranges(xs)
        x = lows[:]
        start = self.loss(xs, ys)
        self._last_good[:] = weights
        self._fresh = False
        for step in range(1, steps + 1):
            loss = 0.0
            for i in range(len(gradients)):
                gradients[i] = 0.0
            for row in self._batch(len(xs), batch_size):
                for i, value in enumerate(xs[row]):
                    x[i] = _clamp(value, lows[i], highs[i])  # an outlier would swamp the step
                target = self._scaled_target(ys[row])
                self._backward(x, target, gradients, 1 / batch_size)
                loss += self._cost(self._values[-1], target, ones) / batch_size
            self.steps += batch_size
            if loss <= start:
                self._last_good[:] = weights
            elif not (loss < 5 * start + 5 or self.loss(xs, ys) < 5 * start + 5):
                self._diverged()
            optimizer.update(weights, gradients)
            if progress:
                progress(step, loss)
        if not self.loss(xs, ys) < 5 * start + 5:
            self._diverged()
        self.calibrate(xs)
        first, wanted = self.forward(xs[0]), self._target(ys[0])
        _require(
            any(self.forward(x) != first for x in xs) or all(self._target(y) == wanted for y in ys),
            "the network is dead, its outputs never change: lower the learning rate, "
            "use leaky_relu, or keep relu off the output layer",
        )
        return self

    def _input_ranges(self, xs: "Rows") -> "tuple[Floats, Floats]":
        spans = [span([float(x[i]) for x in xs]) for i in range(self.sizes[0])]
        lows, highs = [low for low, _ in spans], [high for _, high in spans]
        if self.ranges:
            _widen((lows, highs), self.ranges[0][0])
            _widen((lows, highs), self.ranges[0][1])
        return lows, highs

    def calibrate(self, xs: "Rows") -> None:
        """Widen `ranges`, which quantize needs, to cover these samples."""
        self._check_samples(xs, xs)
        lows, highs = self._input_ranges(xs)
        ranges = self.ranges or [([_INFINITY] * n, [-_INFINITY] * n) for n in self.sizes]
        ranges[0] = lows, highs
        for x in xs:
            self._run([_clamp(*triple) for triple in zip(x, lows, highs)])
            for k in range(1, len(ranges)):
                _widen(ranges[k], self._values[k])
        self.ranges = ranges

    def quantize(self, xs: "Rows" = None, bits: int = 16) -> "IntegerNetwork":
        """The integer form, scaled for `xs` and whatever fit and calibrate have seen."""
        if xs is not None:
            self.calibrate(xs)
        _require(self.ranges, "quantizing needs sample inputs, to calibrate its ranges")
        names = self.activations
        q = IntegerNetwork(self.sizes, None, names[:-1], names[-1], None, self.labels, None, bits)
        q._convert(self)
        return q

    def _lists(self) -> "list[Floats]":
        lists = [self.input_offset, self.input_scale, self.output_offset, self.output_scale]
        return lists + [self._weights] + [side for pair in self.ranges or () for side in pair]

    def _body(self) -> "Iterator[Any]":
        yield bytes([self._fresh, bool(self.ranges)])
        for values in self._lists():
            for value in values:
                yield struct.pack("<d", _finite(value, "the model"))

    def _read_body(self, file: "BinaryIO") -> None:
        self._fresh, calibrated = _unpack(file, "<BB")
        if calibrated:
            self.ranges = [([0.0] * size, [0.0] * size) for size in self.sizes]
        for values in self._lists():
            for i in range(len(values)):
                values[i] = _finite(_unpack(file, "<d")[0], "the model")


def _fractional(y: "Any") -> bool:
    return not isinstance(y, str) and y % 1 != 0


def _centre(column: "Floats") -> "tuple[float, float]":
    # The mean, and how far the values reach from it.
    low, high = span(column)
    mean = low + sum(_clamp(value, low, high) - low for value in column) / len(column)
    return mean, max(high - mean, mean - low) or max(abs(mean), 1.0)


def _widen(bounds: "tuple[Floats, Floats]", values: "Floats") -> None:
    lows, highs = bounds
    for i, value in enumerate(values):
        lows[i], highs[i] = min(lows[i], value), max(highs[i], value)


# ---- Optimisers: each turns gradients into an update, in place


class SGD:
    """Plain gradient descent."""

    def __init__(self, rate: float = 0.1) -> None:
        _require(0 < rate < _INFINITY, "the learning rate must be above 0, not %r", rate)
        self.rate = rate
        self._weights: Any = None

    def _memory(self, weights: "Floats", count: int) -> "list[Floats]":
        # Running averages, made when the optimiser first meets a network.
        if weights is not self._weights:
            self._weights, self._updates = weights, 0
            self._averages = [[0.0] * len(weights) for _ in range(count)]
        self._updates += 1
        return self._averages

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        for i in range(len(weights)):
            weights[i] -= self.rate * gradients[i]


class Momentum(SGD):
    """Descent along a velocity that remembers earlier gradients."""

    def __init__(self, rate: float = 0.02, momentum: float = 0.9) -> None:
        super().__init__(rate)
        self.momentum = _decay(momentum)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        (velocity,) = self._memory(weights, 1)
        for i in range(len(weights)):
            velocity[i] = self.momentum * velocity[i] + gradients[i]
        super().update(weights, velocity)


class RMSProp(SGD):
    """Descent with each step divided by the recent size of its gradient."""

    def __init__(self, rate: float = 0.005, decay: float = 0.9) -> None:
        super().__init__(rate)
        self.decay = _decay(decay)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        (squares,) = self._memory(weights, 1)
        for i, gradient in enumerate(gradients):
            squares[i] += (1 - self.decay) * (gradient * gradient - squares[i])
            weights[i] -= self.rate * gradient / (math.sqrt(squares[i]) + 1e-8)


class Adam(SGD):
    """Momentum and RMSProp together, corrected for their start at zero."""

    def __init__(self, rate: float = 0.01, beta1: float = 0.9, beta2: float = 0.999) -> None:
        super().__init__(rate)
        self.beta1, self.beta2 = _decay(beta1), _decay(beta2)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        means, squares = self._memory(weights, 2)
        mean_gain, square_gain = 1 - self.beta1, 1 - self.beta2
        rate = self.rate / (1 - self.beta1**self._updates)
        warmth = 1 - self.beta2**self._updates
        for i, gradient in enumerate(gradients):
            means[i] += mean_gain * (gradient - means[i])
            squares[i] += square_gain * (gradient * gradient - squares[i])
            weights[i] -= rate * means[i] / (math.sqrt(squares[i] / warmth) + 1e-8)


def _decay(factor: float) -> float:
    _require(0 <= factor < 1, "a decay factor must be from 0 to below 1, not %r", factor)
    return factor


# ---- The integer kernels
#
# The viper decorator is a syntax error where there is no emitter, so each kernel is source text,
# compiled on first use with the decorator or without. docs/arithmetic.md explains the sums and
# why none leaves the 31 bits that MicroPython holds without allocating.
#
# `plan` is a header, a record for each layer, then the saved numbers; IntegerNetwork lays it out.
# `work` holds the activations, each layer padded with zeros to a multiple of four.
# The first three arguments get registers, so they are reused for the hottest variables, and never
# as an index, which RISC-V firmware 1.26 and 1.27 would corrupt.
# `<< PAD >> PAD` restores the sign that a 64-bit load drops, and is removed elsewhere.

_KERNELS = {
    # Copy whole numbers out of any sequence. Returns 0 at one that is too large, and a float
    # raises TypeError.
    "copy": """
def copy(x, start: int, work: ptr32, count: int, low, high) -> int:
    for i in range(count):
        value = x[start + i]
        if value < low or value > high:
            return 0
        work[i] = uint(value)
    return 1
""",
    # Scale x if `total` is set, and run the layers. Returns the number of the winning class.
    "forward": """
def forward(w: ptr16, a: ptr32, total: int, plan: ptr32, x: ptr32) -> int:
    weights = w
    work = a
    raw = total
    at = plan[0]
    shift = plan[1]
    middle = 0x20000000 >> shift
    stop = plan[10]
    given = j = 0
    while j - stop:
        total = x[j] << PAD >> PAD
        if raw:
            zoom = plan[at + 3] << PAD >> PAD
            if zoom:
                if zoom < 0:
                    total >>= 0 - zoom
                while zoom > 0 and total < 0x20000000 and total > -0x20000000:
                    total <<= 1
                    zoom -= 1
            low = plan[at] << PAD >> PAD
            if total < low:
                total = 0 - middle
            elif total > plan[at + 1] << PAD >> PAD:
                total = middle - 1
            else:
                total = ((total - low) * plan[at + 2] >> shift) - middle
        work[j] = total
        given += total
        at += 4
        j += 1
    row = start = 0
    layer = 10
    while True:
        fan_in = plan[layer]
        first = j = plan[layer + 1]
        stop = plan[layer + 2]
        kind = plan[layer + 3]
        low = plan[layer + 4] << PAD >> PAD
        high = plan[layer + 5]
        excess = given << plan[layer + 6]
        given = 0
        if NATIVE:
            begin = int(work) + (start << 2)
            end = int(work) + (first << 2)
        while j - stop:
            total = plan[at] - excess
            if NATIVE:
                w = ptr16(int(weights) + row * WIDTH)
                a = ptr32(begin)
                while int(a) - end:
                    total += w[0] * a[0]
                    total += w[1] * a[1]
                    total += w[2] * a[2]
                    total += w[3] * a[3]
                    w = ptr16(int(w) + 4 * WIDTH)
                    a = ptr32(int(a) + 16)
            else:
                for i in range(fan_in):
                    total += weights[row + i] * work[start + i]
            total = (total << PAD >> PAD) >> plan[at + 1]
            if kind:
                if kind == 3:  # leaky_relu
                    if total < 0:
                        if total < -0x400000:
                            total = -0x400000
                        total = total * 41 + 2048 >> 12
                elif kind == 4:  # step
                    total = int(total > 0) << plan[layer + 7]
                else:
                    size = total if total > 0 else 0 - total
                    if size > 49151:
                        size = 49151
                    i = plan[2] + (size >> 8)
                    size = plan[i] - ((plan[i] - plan[i + 1]) * (size & 255) >> 8)
                    total = 65536 - size if total > 0 else size
                    if kind == 6:  # tanh
                        total += total - 65536
                    total = (total >> 15 - plan[layer + 7]) + 1 >> 1
            if total < low:
                total = low
            elif total > high:
                total = high
            work[j] = total
            given += total
            row += fan_in
            at += 2
            j += 1
        if layer == plan[3]:
            break
        start = first
        layer += 16
    if stop - first == 1:
        return int(total > 2048)
    best = j = j - 1
    while j - first:
        j -= 1
        value = work[j] << PAD >> PAD
        if value >= total:
            total = value
            best = j
    return best - first
""",
    # Apply softmax, in 4096ths, if `best` is not negative. Then put the results in the user's
    # units, for the first `count` outputs.
    "finish": """
def finish(work: ptr32, plan: ptr32, outputs: ptr32, count: int, best: int):
    first = plan[plan[3] + 1]
    stop = plan[plan[3] + 2]
    if best >= 0:
        least = (work[first + best] << PAD >> PAD) - 49152
        total = 0
        j = first
        while j - stop:
            value = work[j] << PAD >> PAD
            if value > least:
                halvings = (least + 49152 - value) * 5909 >> 12
                part = halvings & 4095
                value = 16384 - ((11330 - ((3785 - (647 * part >> 12)) * part >> 12)) * part >> 12)
                value >>= halvings >> 12
            else:
                value = 0
            work[j] = value
            total += value
            j += 1
        while j - first:
            j -= 1
            work[j] = ((work[j] << 12) + (total >> 1)) // total
    at = plan[4]
    for j in range(count):
        value = (work[first + j] << PAD >> PAD) * (plan[at] << PAD >> PAD)
        outputs[j] = (value + 2048 >> 12) + plan[at + 1]
        at += 3
""",
    # One step of backpropagation. Each unit's error lies `gap` after its activation, where a
    # regressor's targets wait; `carry` brings a classifier's class. What a weight is too coarse
    # to take is carried to the next one, from a dithered start, so small updates add up.
    "backward": """
def backward(weights: ptr16, work: ptr32, carry: int, plan: ptr32):
    layer = plan[3]
    gap = plan[5]
    first = j = plan[layer + 1]
    stop = plan[layer + 2]
    hot = first + (1 - carry if stop - first == 1 else carry)
    while j - stop:
        error = work[j + gap] if carry < 0 else int(j == hot) << 12
        error = error - work[j] << PAD >> PAD
        if error > 8191:
            error = 8191
        elif error < -8191:
            error = -8191
        work[j + gap] = error * plan[6] >> 12
        j += 1
    plan[8] = (plan[8] & 0x1FFFFFFF) + 1
    plan[9] = plan[9] + 165902235 & 0xFFFFFFF
    while layer >= plan[7]:
        deeper = layer - plan[7]
        start = plan[layer - 15] if layer > 10 else 0
        end = start + plan[layer]
        unit = plan[layer + 1]
        stop = plan[layer + 2]
        zero = 1 << plan[layer + 6]
        row = plan[layer + 8]
        at = plan[layer + 9]
        kind = plan[layer + 10]
        shift = plan[layer + 11]
        squeeze = plan[layer + 12]
        unscale = plan[layer + 13]
        mask = (1 << shift) - 1
        outside = 0 - zero - zero
        carry = plan[9] >> 28 - shift
        while unit - stop:
            error = (work[unit + gap] << PAD >> PAD) + (1 << unscale >> 1) >> unscale
            work[unit + gap] = 0
            if error > 32767:
                error = 32767
            elif error < -32767:
                error = -32767
            value = work[unit] << PAD >> PAD
            if kind > 4:
                value <<= 14 - plan[layer + 7]
                slope = (value if kind == 5 else 16384) - (value * value >> 14)
                error = error * slope + 8192 >> 14
            elif kind - 1 and value <= 0:
                error = error * 41 + 2048 >> 12 if kind else 0
            if error:
                value = (plan[at] << PAD >> PAD) + (error << 14 >> plan[layer + 14])
                if value < 0x10000000 and value > -0x10000000:
                    plan[at] = value
                i = row
                j = start
                while j - end:
                    if deeper:
                        work[j + gap] += (weights[i] - zero) * error >> squeeze
                    carry += (work[j] << PAD >> PAD) * error
                    if carry >> shift:
                        value = weights[i] + (carry >> shift)
                        carry &= mask
                        if value & outside:
                            value = 0 if value < 0 else zero + zero - 1
                        weights[i] = value
                    i += 1
                    j += 1
            row += end - start
            at += 2
            unit += 1
        layer -= 16
""",
}
_compiled: "dict[str, Any]" = {}


def _kernel(name: str, bits: int = 16) -> "tuple[Any, bool]":
    # The compiled kernel, and whether it is machine code.
    key = name + str(bits)
    if key not in _compiled:
        try:
            _compiled[key] = _compile(name, bits, True)
        except (SyntaxError, NameError, MemoryError):  # no emitter, CPython, no executable RAM
            _compiled[key] = _compile(name, bits, False)
    return _compiled[key]


def _compile(name: str, bits: int, native: bool) -> "tuple[Any, bool]":
    wide = native and sys.maxsize >> 32
    source = _KERNELS[name].replace(" << PAD >> PAD", " << 32 >> 32" if wide else "")
    source = source.replace("NATIVE", str(native)).replace("WIDTH", str(bits // 8))
    source = source.replace("ptr16", "ptr%d" % bits)
    source = "@micropython.viper" + source if native else source.replace("uint(", "(")
    scope: dict[str, Any] = {"ptr8": None, "ptr16": None, "ptr32": None}
    exec(source, scope)
    return scope[name], native


# ---- The integer network

_single = array("f", [0])


def _exact(value: "Any", what: str) -> int:
    # A number in 2**60ths. Small floats are first rounded as a board rounds them.
    value = _clamp(_finite(value, what), -(1 << 58), 1 << 58)
    if -0x100000 < value < 0x100000:
        _single[0] = value
        value = _single[0]
    return int(value * (1 << 60)) if value % 1 else int(value) << 60


class _Zeros:
    # An array made from something with a length is allocated once, with no second copy.
    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> "Iterator[int]":
        return (0 for _ in range(self.count))


def _zeros(code: str, count: int) -> "Any":
    return array(code, _Zeros(count))


class IntegerNetwork(_Model):
    """The form for a board's loop: no allocation, and the same bits on every runtime."""

    def __init__(
        self,
        sizes: "Vector",
        ranges: "Rows",
        hidden: "Names" = "relu",
        output: "Any" = None,
        seed: "Any" = 0,
        labels: "Rows" = None,
        output_ranges: "Rows" = None,
        bits: int = 16,
    ) -> None:
        # `ranges` has a rough (low, high) for each input; `output_ranges` likewise, for a
        # regressor. With seed=None the numbers are left for quantize or load to fill in.
        super().__init__(sizes, hidden, output, labels)
        _require(bits in (8, 16), "bits must be 8 or 16, not %r", bits)
        self.bits = bits
        sizes = self.sizes
        self._forward, self.native = _kernel("forward", bits)
        self._copy, self._finish = _kernel("copy")[0], _kernel("finish")[0]
        self._backward = _kernel("backward")[0] if bits == 16 else None
        # The unrolled sum reads up to three weights past the last row, and multiplies them by 0.
        self._weights = _zeros("H" if bits == 16 else "B", self._weight_count + 3)
        self._lay_out()
        self.inputs, self.outputs = _zeros("i", sizes[0]), _zeros("i", sizes[-1])
        self._softmax = self.activations[-1] == "softmax"
        self._per_class = 0
        self._memory, self._stored = _zeros("h", 0), _zeros("i", 0)
        if seed is not None:
            self._start(ranges, output_ranges, seed)

    def _lay_out(self) -> None:
        sizes, names = self.sizes, self.activations
        depth = len(names)
        # A sum has 29 bits for its terms. The fan-in takes some; weights and inputs share the rest.
        self._weight_bits, self._value_bits = weight_bits, value_bits = [], []
        for fan_in in sizes[:-1]:
            spare = 29 - _log2(fan_in)
            weight_bits.append(min(self.bits - 1, (spare + 1) // 2))
            value_bits.append(min(14, spare - weight_bits[-1]))
        value_bits.append(28 if names[-1] == "softmax" else 15)
        # Where learning puts the binary point in the inputs and in each layer's values.
        self._points = [value_bits[0] - 2]
        for k in range(1, depth):
            self._points.append(value_bits[k] - (0 if names[k - 1] in _BOUNDED else 4))
        self._points.append(12)

        self._scaling_at = 10 + 16 * depth
        at = self._scaling_at + 4 * sizes[0]
        self._readout_at = at + 2 * sum(sizes[1:])
        self._table_at = self._readout_at + 3 * sizes[-1]
        curved = "sigmoid" in names or "tanh" in names
        self._plan = plan = _zeros("i", self._table_at + (193 if curved else 0))
        decay = 1 << 40  # exp(-z), for a table of sigmoid(-z) at z = 0, 1/16, ... 12
        for i in range(self._table_at, len(plan)):
            plan[i] = ((decay << 17) // (decay + (1 << 40)) + 1) >> 1
            decay = decay * 1032895585848 >> 40

        first = hidden_at = (sizes[0] + 3) & ~3
        row = 0
        for k, name in enumerate(names):
            kind, limit, stop = _ACTIVATIONS[name][0], 1 << value_bits[k + 1], first + sizes[k + 1]
            slope = 1 if k == depth - 1 and name in _PROBABILITIES else kind
            record = [sizes[k], first, stop, kind if kind > 2 else 0, -limit if kind else 0]
            record += [limit - 1, weight_bits[k], self._points[k + 1], row, at, slope]
            _store(plan, 10 + 16 * k, record)
            self._output_at, first = first, (stop + 3) & ~3
            row += sizes[k] * sizes[k + 1]
            at += 2 * sizes[k + 1]
        self._gap = first - hidden_at
        header = [self._scaling_at, 29 - value_bits[0], self._table_at, self._scaling_at - 16]
        _store(plan, 0, header + [self._readout_at, self._gap])
        # Learning has activations of its own, so that an interrupt may predict meanwhile.
        self._work = _zeros("i", first)
        self._trace = _zeros("i", first + self._gap if self.bits == 16 else 0)

    def _sum_point(self, k: int) -> int:
        # The binary point of layer k's shifted sums. tanh(z) is computed from sigmoid(2z).
        name = self.activations[k]
        return 13 if name == "tanh" else 12 if name in _BOUNDED else self._points[k + 1]

    def _tune(self) -> None:
        # Turn the rate into a multiplier of the output error and shifts for each layer.
        super()._tune()
        plan, points = self._plan, self._points
        halvings = 19 - _log2(self._rate + 1)
        gain = (self._rate << 34 + halvings) // 1000000 >> 20
        shifts, unscale = [], 0
        for k in range(len(self.activations) - 1, -1, -1):
            layer = 10 + 16 * k
            weight_point = plan[plan[layer + 9] + 1] + self._sum_point(k) - points[k]
            shifts.insert(0, 14 + points[k] - weight_point + halvings)
            plan[layer + 13] = unscale
            plan[layer + 12] = max(0, self._weight_bits[k] + _log2(self.sizes[k + 1]) - 14)
            unscale = _clamp(weight_point - plan[layer + 12], 0, 28)
        excess = _clamp(max(shifts[self._frozen :]) - 28, 0, 10)
        for k, shift in enumerate(shifts):
            shift = _clamp(shift - excess, 2 * points[k] - 14, 28)
            plan[21 + 16 * k], plan[24 + 16 * k] = shift, min(30, 14 + shift - 2 * points[k])
        plan[6], plan[7] = gain >> excess, 10 + 16 * self._frozen
        self.decimals = [plan[self._readout_at + 3 * i + 2] for i in range(self.sizes[-1])]

    def _set_input(self, i: int, centre: int, reach: int) -> "tuple[float, float]":
        # Give input i a window of twice `reach` about `centre`, both as _exact gives them.
        # Returns the x that becomes 0, and the change of x that adds 1.
        zoom, far = 0, abs(centre) + 2 * reach
        while zoom < 46 and reach << zoom < 1 << 60 and far << zoom < 1 << 87:
            zoom += 1
        while zoom <= 0 and (far >> 60 - zoom >= 0x3FFFFFF0 or reach >> 82 - zoom):
            zoom -= 1
        half = 1 << 59 - zoom
        low = centre - 2 * reach + half >> 60 - zoom
        width = max((centre + 2 * reach + half >> 60 - zoom) - low, 4)
        gain = 0x3FFFFFFF // width + 1
        _store(self._plan, self._scaling_at + 4 * i, [low, low + 0x3FFFFFFF // gain, gain, zoom])
        return (low + (1 << 29) / gain) / 2**zoom, (1 << self._plan[1]) / gain / 2**zoom

    def _set_output(self, i: int, centre: float, unit: float) -> "tuple[float, float]":
        # Make output i read as centre + unit * value, in decimals. Returns both as rounded.
        exact = [_exact(centre, "an output range"), _exact(unit, "an output range")]
        for decimals in range(18, -19, -1):
            offset, gain = [_in_decimals(number, decimals) for number in exact]
            if abs(offset) < 1 << 29 and abs(gain) < 1 << 15:
                break
        _store(self._plan, self._readout_at + 3 * i, [gain or 1, offset, decimals])
        return offset / 10**decimals, (gain or 1) / 10**decimals

    def _start(self, ranges: "Rows", output_ranges: "Rows", seed: int) -> None:
        sizes, plan = self.sizes, self._plan
        for i, (low, high) in enumerate(_exact_ranges("ranges", ranges, sizes[0])):
            self._set_input(i, (low + high) // 2, (high - low) // 2)
        if self.labels or self.activations[-1] != "linear":
            _require(output_ranges is None, "output_ranges needs output='linear' and no labels")
            output_ranges = [(-2, 2)] * sizes[-1]
        for i, (low, high) in enumerate(_exact_ranges("output_ranges", output_ranges, sizes[-1])):
            self._set_output(i, (low + high) / (1 << 61), (high - low) / (1 << 62))
        draws = self._first_weights(seed)
        for k, bits in enumerate(self._weight_bits):
            point = min(max(bits - 3, 10), bits + 1) if self.bits == 16 else 5
            shift = self._points[k] + point - self._sum_point(k)
            row, at = plan[18 + 16 * k], plan[19 + 16 * k]
            for i in range(row, row + sizes[k] * sizes[k + 1]):
                self._weights[i] = (next(draws) >> 24 - point) + (1 << bits)
            _store(plan, at, [1 << shift >> 1, shift] * sizes[k + 1])
        self._tune()

    def _convert(self, net: Network) -> None:
        # Each layer's real input is `origins` plus `steps` times its integer input.
        origins, steps = [], []
        for i, (low, high) in enumerate(zip(*net.ranges[0])):
            offset, scale = net.input_offset[i], net.input_scale[i]
            centre = _clamp(offset, low, high)
            reach = max(high - centre, centre - low) or 2 / abs(scale or 1)
            _require(abs(centre) + reach < 1e16, "input %d is too large: the limit is 1e16", i)
            origin, step = self._set_input(i, _exact(centre, "x"), _exact(reach, "x"))
            origins.append((origin - offset) * scale)
            steps.append(step * scale)
        for k, name in enumerate(self.activations):
            lows, highs = net.ranges[k + 1]
            peak = max(max(highs), -min(lows)) or 1.0
            last, point, rows = k == len(self.activations) - 1, self._sum_point(k), []
            if not last and name not in _BOUNDED:
                point = self._value_bits[k + 1] - math.frexp(2 * peak)[1]
            for unit, start in enumerate(net._rows(k)):
                centre, size = 0.0, 1.0
                if last:
                    centre, size = self._convert_output(net, unit, peak)
                weights = net._weights[start + 1 : start + 1 + len(steps)]
                bias = net._weights[start] + sum(w * x for w, x in zip(weights, origins)) - centre
                gain = 2**point / size
                rows.append(([w * step * gain for w, step in zip(weights, steps)], bias * gain))
            self._round_layer(k, rows)
            point = self._points[k + 1] if name in _BOUNDED else point
            origins, steps = [], [2.0**-point] * len(rows)
        self.notes, self._frozen = net.notes, net.frozen
        self._tune()

    def _convert_output(self, net: Network, i: int, peak: float) -> "tuple[float, float]":
        # Returns the float output that becomes 0, and the change in it that adds 1.
        name, offset, scale = self.activations[-1], net.output_offset[i], net.output_scale[i]
        low, high = net.ranges[-1][0][i], net.ranges[-1][1][i]
        if name in _BOUNDED or name == "softmax":
            self._set_output(i, offset, scale)
            return 0.0, 1.0
        centre = (low + high) / 2 if name == "linear" and not self.labels else 0.0
        unit = max(1.0, peak / 4) if self.labels else max(high - centre, centre - low) / 2 or 1.0
        origin, size = self._set_output(i, offset + centre * scale, unit * scale)
        return (origin - offset) / scale if name == "linear" else 0.0, size / scale

    def _round_layer(self, k: int, rows: "list[tuple[Floats, float]]") -> None:
        # Scale the weights up by as many bits as fit: each row alone at 8 bits, and at 16 the
        # whole layer together, with room to learn.
        zero, plan = 1 << self._weight_bits[k], self._plan
        room = zero / 1.5 if self.bits == 16 else zero - 1
        loads = [max(max(map(abs, row)) / room, abs(bias) / 2**27, 2**-27) for row, bias in rows]
        row_at, at, largest = plan[18 + 16 * k], plan[19 + 16 * k], max(loads)
        for load, (row, bias) in zip(loads, rows):
            shift = -math.frexp(largest if self.bits == 16 else load)[1]
            factor = 2**shift
            if self.activations[k] == "step":  # only the sign counts: round off the noise
                shift = self._weight_bits[k] + 3
            _require(shift >= 0, "layer %d has weights too large for %d bits", k, self.bits)
            for weight in row:
                self._weights[row_at] = round(weight * factor) + zero
                row_at += 1
            _store(plan, at, [round(bias * factor) + (1 << shift >> 1), shift])
            at += 2

    @property
    def steps(self) -> int:  # type: ignore[override]
        """How many training steps the model has taken."""
        return self._plan[8]

    @property
    def output_scale(self) -> "Floats":  # type: ignore[override]
        gains = [self._plan[self._readout_at + 3 * i] for i in range(self.sizes[-1])]
        return [gain / 10**decimals for gain, decimals in zip(gains, self.decimals)]

    @property
    def ram(self) -> int:
        """The bytes in the model's buffers."""
        words = self._plan, self._work, self._trace, self.inputs, self.outputs, self._stored
        weights = len(self._weights) * self.bits // 8
        return 4 * sum(map(len, words)) + weights + 2 * len(self._memory)

    def _stage(self, x: "Vector", work: "Any") -> int:
        # Put x in `work`. Returns 1 if it is still raw, and 0 if it had to be scaled here.
        count = self.sizes[0]
        _check_length("x", x, count)
        try:
            if self._copy(x, 0, work, count, -0x3FFFFFFF - 1, 0x3FFFFFFF):
                return 1
        except TypeError:
            pass
        plan, shift = self._plan, self._plan[1]
        for i in range(count):
            at = self._scaling_at + 4 * i
            fine = (_exact(x[i], "x") >> 46 - plan[at + 3]) - (plan[at] << 14)
            scaled = (fine >> 14) * plan[at + 2] + (fine & 16383) * (plan[at + 2] >> 14)
            work[i] = (_clamp(scaled, 0, 0x3FFFFFFF) >> shift) - (0x20000000 >> shift)
        return 0

    def predict(self, x: "Vector") -> "Any":
        """A classifier's label; a regressor's value, or list of values, as floats."""
        labels, work = self.labels, self._work
        if not labels:
            return self._decide(self.forward(x))
        if x is self.inputs:
            return labels[self._forward(self._weights, work, 1, self._plan, x)]
        return labels[self._forward(self._weights, work, self._stage(x, work), self._plan, work)]

    def forward_fixed(self, x: "Vector") -> "Any":
        """`outputs`, filled with whole numbers: result i is outputs[i] / 10 ** decimals[i]."""
        work, outputs, raw = self._work, self.outputs, 1
        if x is not self.inputs:
            raw, x = self._stage(x, work), work
        best = self._forward(self._weights, work, raw, self._plan, x)
        self._finish(work, self._plan, outputs, self.sizes[-1], best if self._softmax else -1)
        return outputs

    def forward(self, x: "Vector", out: "Vector" = None) -> "Vector":
        """All outputs as floats, in `out` or a new list."""
        outputs, decimals = self.forward_fixed(x), self.decimals
        if out is None:
            out = [0.0] * len(outputs)
        _check_length("out", out, len(outputs))
        for i in range(len(outputs)):
            out[i] = outputs[i] / 10 ** decimals[i]
        return out

    def learn(self, x: "Vector", y: "Any") -> None:
        """One step of gradient descent on one sample, and on the replay store's."""
        if not self._learns:
            self._check_learns()
        hot, raw = self._class_of(y) if self.labels else self._aim(y), 1
        if x is not self.inputs:
            raw, x = self._stage(x, self._trace), self._trace
        self._descend(x, raw, hot)
        if self._per_class:
            self._keep(hot)
            self._rehearse(hot)

    def _descend(self, x: "Any", raw: int, hot: int) -> None:
        weights, trace, plan = self._weights, self._trace, self._plan
        best = self._forward(weights, trace, raw, plan, x)
        if self._softmax:
            self._finish(trace, plan, trace, 0, best)
        self._backward(weights, trace, hot, plan)

    def _aim(self, y: "Any") -> int:
        # Put a regressor's targets, in 4096ths of their units, where their errors will be.
        count, plan = self.sizes[-1], self._plan
        single = count == 1 and (isinstance(y, int) or not _is_vector(y))
        if not single:
            _check_length("y", y, count)
        for i in range(count):
            value, at = y if single else y[i], self._readout_at + 3 * i
            gain, decimals = plan[at], plan[at + 2]
            if isinstance(value, int) and 0 <= decimals < 10:
                limit = 0x1FFFFFFF // 10**decimals
                value = _clamp(value, -limit, limit) * 10**decimals
            elif isinstance(value, int) and decimals < 0:
                value = value // 10**-decimals
            else:
                value = _in_decimals(_exact(value, "y"), decimals)
            value = _clamp(value - plan[at + 1], -6 * abs(gain), 6 * abs(gain))
            self._trace[self._output_at + self._gap + i] = (value << 12) // gain
        return -1

    def remember(self, per_class: int, xs: "Rows" = (), ys: "Rows" = ()) -> None:
        """Start a replay store of the last samples of each class, from xs and ys if given."""
        self._check_learns()
        _require(self.labels, "only a classifier has a replay store")
        _require(per_class in range(256), "per_class must be 0 to 255, not %r", per_class)
        _check_length("ys", ys, len(xs))
        self._memory = _zeros("h", per_class * len(self.labels) * self.sizes[0])
        self._stored, self._per_class = _zeros("i", len(self.labels) if per_class else 0), per_class
        trace = self._trace
        for x, y in zip(xs, ys if per_class else ()):
            self._forward(self._weights, trace, self._stage(x, trace), self._plan, trace)
            self._keep(self._class_of(y))

    def _keep(self, hot: int) -> None:
        # Overwrite the class's oldest sample. Its count stays below twice the number of slots.
        count, slots, stored = self.sizes[0], self._per_class, self._stored[hot]
        start = (hot * slots + stored % slots) * count
        for i in range(count):
            self._memory[start + i] = self._trace[i]
        self._stored[hot] = stored + 1 if stored + 1 < 2 * slots else slots

    def _rehearse(self, taught: int) -> None:
        # Learn one stored sample of every other class, chosen by the dither.
        count, slots = self.sizes[0], self._per_class
        for hot in range(len(self._stored)):
            stored = min(self._stored[hot], slots)
            if stored and hot != taught:
                start = (hot * slots + (self._plan[9] >> 8) % stored) * count
                self._copy(self._memory, start, self._trace, count, -32768, 32767)
                self._descend(self._trace, 0, hot)

    def fit(
        self,
        xs: "Rows",
        ys: "Rows",
        steps: int = 1000,
        batch_size: int = 8,
        optimizer: "Update" = None,
        progress: "Progress" = None,
    ) -> "IntegerNetwork":
        """Learn steps * batch_size samples, calling progress(step, loss) after each batch."""
        self._check_samples(xs, ys)
        _require(steps >= 0 and batch_size > 0, "steps and batch_size must be positive")
        for y in ys:
            self._target(y)
        if optimizer:
            _require(type(optimizer) is SGD, "the integer form learns by SGD only")
            self.rate = optimizer.rate
        for step in range(1, steps + 1):
            rows = list(self._batch(len(xs), batch_size))
            for row in rows:
                self.learn(xs[row], ys[row])
            if progress:
                progress(step, self.loss([xs[row] for row in rows], [ys[row] for row in rows]))
        return self

    def _buffers(self) -> "list[Any]":
        plan = memoryview(self._plan)
        saved = [plan[8:10], plan[self._scaling_at : self._table_at]]
        return saved + [memoryview(self._weights)[:-3], self._stored, self._memory]

    def _body(self) -> "Iterator[Any]":
        yield bytes([self._per_class])
        for buffer in self._buffers():
            for start in range(0, len(buffer), 64):
                yield bytes(buffer[start : start + 64])

    def _read_body(self, file: "BinaryIO") -> None:
        (per_class,) = _unpack(file, "<B")
        if per_class:
            super()._tune()
            self.remember(per_class)
        for buffer in self._buffers():
            file.readinto(buffer)  # type: ignore[attr-defined]
        # No saved number is an address, but the overflow bound rests on these ranges.
        plan, top = self._plan, 1 << self._value_bits[0]
        sound = 0 <= plan[9] < 1 << 28 and all(0 <= n < 2 * per_class for n in self._stored)
        sound = sound and plan[8] >= 0 and all(-top <= value < top for value in self._memory)
        for at in range(self._scaling_at, plan[19], 4):
            low, high, gain, zoom = plan[at : at + 4]
            far = 1 << (29 if zoom > 0 else 30)
            sound = sound and -far < low < high < far and 0 < (high - low) * gain < 1 << 30
            sound = sound and -32 < zoom <= 46
        for at in range(plan[19], self._readout_at, 2):
            sound = sound and abs(plan[at]) < 1 << 28 and 0 <= plan[at + 1] < 28
        for at in range(self._readout_at, self._table_at, 3):
            gain, offset, decimals = map(abs, plan[at : at + 3])
            sound = sound and 0 < gain < 1 << 15 and offset < 1 << 29 and decimals <= 18
        for k, bits in enumerate(self._weight_bits):
            rows = memoryview(self._weights)[plan[18 + 16 * k] :]
            sound = sound and max(rows[: self.sizes[k] * self.sizes[k + 1]]) < 2 << bits
        _require(sound, "its numbers are out of range")


def _store(values: "Any", at: int, numbers: "list[int]") -> None:
    values[at : at + len(numbers)] = array("i", numbers)


def _in_decimals(exact: int, decimals: int) -> int:
    scaled = exact * 10**decimals if decimals > 0 else exact // 10**-decimals
    return scaled + (1 << 59) >> 60


def _exact_ranges(what: str, ranges: "Rows", count: int) -> "Iterator[tuple[int, int]]":
    _check_length(what, ranges, count)
    for pair in ranges:
        _check_length("a range", pair, 2)
        low, high = _exact(pair[0], what), _exact(pair[1], what)
        _require(-1e16 < pair[0] < pair[1] < 1e16, "%r is not a range from low to high", pair)
        yield low, high


# ---- The .unn file, as docs/format.md describes it

_MAGIC = b"\x89UNN"
_VERSION = 1
_HEADER = "<BBBHII"  # bits, layers, frozen layers, labels, rate, a float network's steps


def _chunks(model: _Model) -> "Iterator[Any]":
    labels, depth = model.labels or [], len(model.activations)
    steps = 0 if model.bits else model.steps & 0xFFFFFFFF
    yield _MAGIC + bytes([_VERSION])
    yield struct.pack(_HEADER, model.bits, depth, model.frozen, len(labels), model._rate, steps)
    yield struct.pack("<%dH" % (depth + 1), *model.sizes)
    yield bytes([_ACTIVATIONS[name][0] for name in model.activations])
    for text in [model.notes] + labels:
        encoded = str(text).encode()
        yield struct.pack("<BI", isinstance(text, str), len(encoded)) + encoded
    yield from model._body()


def _adler(sums: "list[int]", chunk: "Any") -> None:
    # Adler-32, because several ports have no crc32.
    low, high = sums
    for byte in chunk:
        low += byte
        high += low
    sums[0], sums[1] = low % 65521, high % 65521


def _write(model: _Model, path: str) -> None:
    sums = [1, 0]
    with open(path, "wb") as file:
        for chunk in _chunks(model):
            file.write(chunk)
            _adler(sums, chunk)
        file.write(struct.pack("<HH", *sums))


def _verify(path: str) -> int:
    # Returns the size of a whole file of this version, less its checksum.
    size, sums = os.stat(path)[6] - 4, [1, 0]
    with open(path, "rb") as file:
        start = file.read(5)
        _require(start[:4] == _MAGIC[: len(start)], "%s is not a micronn model", path)
        _require(size > 4, "%s is truncated", path)
        _require(start[4] <= _VERSION, "%s needs a newer micronn (format %d)", path, start[4])
        file.seek(0)
        for at in range(0, size, 256):
            _adler(sums, file.read(min(256, size - at)))
        whole = file.read(4) == struct.pack("<HH", *sums)
        _require(whole, "%s is damaged or truncated: its checksum is wrong", path)
    return size


def _intact(path: str) -> int:
    try:
        return _verify(path)
    except (OSError, ValueError):
        return 0


def _discard(path: str) -> None:
    try:
        os.remove(path)
    except OSError:
        pass


def _save(model: _Model, path: str) -> None:
    # A rename on FAT can lose both files, so a board writes the model twice: first to a spare,
    # which load falls back on. A spare that is the only whole copy stays until the path is whole.
    spare, desktop = path + ".new", hasattr(os, "replace")
    model._set_labels(model.labels)
    if desktop or not _intact(spare) or _intact(path):
        try:
            _write(model, spare)
            if desktop:
                os.replace(spare, path)
                return
        except BaseException:
            _discard(spare)
            raise
    _discard(path)
    _write(model, path)
    os.remove(spare)


def _unpack(file: "BinaryIO", layout: str) -> "Any":
    data = file.read(struct.calcsize(layout))
    _require(len(data) == struct.calcsize(layout), "it ends early")
    return struct.unpack(layout, data)


def _read(file: "BinaryIO", size: int) -> "Any":
    file.seek(5)
    bits, depth, frozen, label_count, rate, steps = _unpack(file, _HEADER)
    sizes = _unpack(file, "<%dH" % (depth + 1))
    name_of = {entry[0]: name for name, entry in _ACTIVATIONS.items()}
    names = [name_of.get(code, "?") for code in _unpack(file, "<%dB" % depth)]
    weights = sum(sizes[k] * sizes[k + 1] for k in range(depth))
    _require(depth and weights * (bits // 8 or 8) < size, "it is too short for its layers")
    texts = []
    for _ in range(label_count + 1):
        is_text, length = _unpack(file, "<BI")
        _require(length < size, "it ends early")
        text = str(file.read(length), "utf-8")
        texts.append(text if is_text else int(text))
    model: Any
    if bits:
        model = IntegerNetwork(sizes, None, names[:-1], names[-1], None, texts[1:] or None, None, bits)
    else:
        model = Network(sizes, names[:-1], names[-1], None, texts[1:] or None)
        model.steps = steps
    model._read_body(file)
    _require(file.tell() == size and 0 < rate <= 10**9, "its length or rate is wrong")
    model.notes, model._rate = str(texts[0]), rate
    model.frozen = frozen
    return model


def load(path: "Any") -> "Any":
    """Read a .unn file of either form."""
    path = str(path)
    size = _intact(path)
    if not size:
        path += ".new" if _intact(path + ".new") else ""
        size = _verify(path)
    with open(path, "rb") as file:
        try:
            return _read(file, size)
        except ValueError as error:
            raise ValueError("%s is damaged: %s" % (path, error)) from None
