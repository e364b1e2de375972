# micronn: neural networks that run and learn on stock MicroPython, and on CPython. MIT licence.
#
# In order: activations, kernels, what both forms share, the float network, the optimisers, the
# integer network, the file. A board parses all of this at once, at about 15 bytes of RAM a token,
# so the code is sparing, and comments, which are free, take the place of docstrings.

import gc
import math
import os
import struct
import sys
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, TypeAlias

    Floats: TypeAlias = list[float]
    Vector: TypeAlias = Any  # numbers in a list, tuple, bytes, array or NumPy row
    Rows: TypeAlias = Any  # a sequence of vectors, or of answers
    Answer: TypeAlias = Any  # a label, a number or a vector
    Names: TypeAlias = str | list[str]
    Name: TypeAlias = str | None
    Optimizer: TypeAlias = "SGD | None"
    Progress: TypeAlias = Callable[[int, float], object] | None

MAX_UNITS = 4096
_tidy_heap: "Any" = gc.collect if hasattr(gc, "mem_free") else int  # CPython's has no need


# ---- Activations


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


# Each has its number in the kernels, its function, and its slope in terms of its own output.
# None stands for the identity. From 3 on, an activation is bounded.
_ACTIVATIONS: "Any" = {
    "relu": (0, lambda z: 0.0 if z < 0 else z, lambda y: y > 0),
    "linear": (1, None, None),
    "leaky_relu": (2, lambda z: z if z > 0 else 0.01 * z, lambda y: 1 if y > 0 else 0.01),
    "step": (3, lambda z: float(z > 0), None),
    "tanh": (4, lambda z: 2 * _sigmoid(2 * z) - 1, lambda y: 1 - y * y),
    "sigmoid": (5, _sigmoid, lambda y: y * (1 - y)),
    "softmax": (6, None, None),  # applied to the whole layer
}


# ---- Kernels
#
# The viper decorator is a syntax error where there is no emitter, so each hot loop is source text,
# compiled on first use with the decorator or without. _spell fills in NATIVE, WIDTH (the bytes in
# four weights) and SIGNED, which restores the sign that a 64-bit load drops. Viper tests `a - b` in
# half the instructions of `a != b`.

# Where each field is in a layer's record (see _lay_out), and the activations' numbers.
_CONSTANTS = """
_STOP = const(1)
_KIND = const(2)
_BITS = const(3)
_HIGH = const(4)
_POINT = const(5)
_SUMS = const(6)
_ROW = const(7)
_LEAST = const(8)
_RECORD = const(9)
_LINEAR = const(1)
_LEAKY = const(2)
_STEP = const(3)
_TANH = const(4)
_SIGMOID = const(5)
_SOFTMAX = const(6)
"""
_kernels: "Any" = {}

# Viper takes an address much faster than the array that has it.
_ADDRESS = """
def run(self, values: ptr32) -> uint:
    return uint(values)
"""


def _spell(source: str, bits: int, native: bool, wide: bool) -> str:
    source = source.replace(" >> SIGNED", " << 32 >> 32" if native and wide else "")
    source = source.replace("NATIVE", str(native)).replace("WIDTH", str(bits // 2))
    if native:
        return "@micropython.viper" + source.replace("ptr16", "ptr%d" % bits)
    return source.replace("uint(", "(").replace("ptr32(", "(").replace("ptr16(", "(")


def _compile(source: str, bits: int, native: bool) -> "Any":
    scope: Any = {"const": int, "ptr32": None, "uint": None}
    source = _CONSTANTS + _spell(source, bits, native, sys.maxsize >> 32 > 0)
    _tidy_heap()  # so that what the compiler keeps is packed low in the heap
    exec(source, scope)
    _tidy_heap()
    return type("Kernel", (), {"run": scope["run"], "native": native})


def _kernel(source: str, objects: "Any" = (), arrays: "Any" = (), bits: int = 16) -> "Any":
    # An object whose `run` method is the kernel, with what it works on at hand. Users call that
    # method directly, because a Python method around it would cost as much as a small network.
    key = source, bits
    if key not in _kernels:
        try:
            _kernels[key] = _compile(source, bits, True)
        except (SyntaxError, NameError, MemoryError):  # no emitter, CPython, no executable RAM
            _kernels[key] = _compile(source, bits, False)
    kernel = _kernels[key]()
    kernel.arrays = arrays
    if arrays and kernel.native:
        arrays = tuple(map(_kernel(_ADDRESS).run, arrays))
    kernel.parts = objects + arrays
    return kernel


# ---- What both forms share


def _require(condition: object, message: str, *details: object) -> None:
    if not condition:
        raise ValueError(message % details)


def _check_length(what: str, values: "Vector", needed: int) -> None:
    if len(values) != needed:
        raise ValueError("%s has %d values, but %d are needed" % (what, len(values), needed))


def _floats(what: str, values: "Vector") -> "Floats":
    # Kept apart, because a board takes a frame of more than 11 words from the heap, slowly.
    try:
        return list(map(float, values))
    except (TypeError, ValueError):
        raise ValueError(what + " must be a sequence of numbers") from None


def _numbers(what: str, values: "Vector", needed: int) -> "Floats":
    numbers = _floats(what, values)
    _check_length(what, numbers, needed)
    if not math.isfinite(sum(numbers)):
        raise ValueError(what + " holds NaN or infinity")
    return numbers


def _is_single(y: "Answer") -> bool:
    return isinstance(y, (int, bool, float, str)) or getattr(y, "ndim", 1) == 0


def _by_position(rows: "Rows") -> "Rows":
    # pandas would look a row number up among its labels.
    return rows.to_numpy() if hasattr(rows, "to_numpy") else rows


def _times(a: float, b: float) -> float:
    return a * b


def _clamp(value: "Any", low: "Any", high: "Any") -> "Any":
    return low if value < low else high if value > high else value


def _exponent(value: float) -> int:
    # The power of two just above value.
    return math.frexp(value)[1]


def span(values: "Vector") -> "Floats":
    # The lowest and highest value, wild outliers aside.
    values = sorted(values)
    trim = (len(values) + 180) // 200
    low, high = values[trim], values[-1 - trim]
    fence = 4 * (high - low) or 1e38
    return [
        next(value for value in order if low - fence <= value <= high + fence)
        for order in (values, reversed(values))
    ]


class _Model:
    bits = 0
    notes = ""  # saved with the model, for other tools

    def __init__(self, sizes: "Vector", hidden: "Names", output: "Name", labels: "Rows") -> None:
        self.sizes = sizes = list(map(int, _floats("sizes", sizes)))
        _require(
            1 < len(sizes) < 34 and min(sizes) > 0 and max(sizes) <= MAX_UNITS,
            "sizes must give the inputs and 1 to 32 layers, each of 1 to 4096 units",
        )
        names: Any = [hidden] * (len(sizes) - 2) if _is_single(hidden) else list(hidden)
        _check_length("hidden", names, len(sizes) - 2)
        _require("softmax" not in names, "softmax is for the output only")
        names.append(output or ("softmax" if sizes[-1] > 1 else "linear"))
        for name in names:
            _require(name in _ACTIVATIONS, "%r is not one of %s", name, sorted(_ACTIVATIONS))
        self.activations = names
        self._shapes = list(zip(sizes, sizes[1:], names))
        self._frozen = 0
        self._labels: Rows = []  # changed in place, because kernels hold it
        if labels is not None or names[-1] == "softmax":
            self.labels = range(sizes[-1]) if labels is None else labels

    @property
    def labels(self) -> "Rows":
        return self._labels or None

    @labels.setter
    def labels(self, given: "Rows") -> None:
        labels = [str(label) if isinstance(label, str) else int(label) for label in given]
        outputs = self.sizes[-1]
        classes = 2 if outputs == 1 and self.activations[-1] in ("sigmoid", "step") else outputs
        _require(
            labels == list(given) and 1 < classes == len(labels) == len(set(labels)),
            "the labels %s do not fit %d outputs: each class needs its own string or integer",
            labels[:12],
            outputs,
        )
        self._labels[:] = labels

    def _class_of(self, label: "Answer") -> int:
        try:
            return self._labels.index(label)
        except ValueError:
            raise ValueError("%r is not one of the labels %s" % (label, self._labels)) from None

    @property
    def frozen(self) -> int:
        # How many of the first layers training leaves alone.
        return self._frozen

    @frozen.setter
    def frozen(self, layers: int) -> None:
        _require(layers in range(len(self._shapes)), "frozen must leave a layer to train")
        self._frozen = layers

    def _random_rows(self, seed: int) -> "Iterator[Floats]":
        # He or Xavier weights, from a generator of our own, so that every runtime starts alike.
        seed = (int(seed or 0) * 747796405 + 743852805) % 0x3F000000 + 1
        for fan_in, units, name in self._shapes:
            bound = int(math.sqrt(393216 // (fan_in if "relu" in name else fan_in + units)))
            row: Floats = []
            for unit in range(units):
                if unit % 2 and "relu" in name:  # in opposite pairs, so that half are always live
                    yield [-weight for weight in row]
                    continue
                row = []
                for _ in range(fan_in):
                    seed = 32730 * (seed & 32767) + (seed >> 15)  # multiply with carry
                    row.append(((seed & 16383) - 8192) * bound / 0x200000)
                yield row

    def _batch(self: "Any", xs: "Rows", size: int) -> "Rows":
        # Steps of the golden section cover the samples evenly, and mix sorted classes. They depend
        # on `steps` alone, so a checkpoint resumes in the same place.
        _require(size > 0, "batch_size must be 1 or more")
        if size == len(xs):
            return range(size)
        return [(self.steps + i) * 663608943 % 0x40000000 * len(xs) >> 30 for i in range(size)]

    def _targets(self, xs: "Rows", ys: "Rows") -> "Iterator[Floats]":
        _require(len(xs), "there are no samples")
        _check_length("ys", ys, len(xs))
        return map(self._target, _by_position(ys))

    def _target(self, y: "Answer") -> "Floats":
        # What forward should give for y.
        count = self.sizes[-1]
        if not _is_single(y):
            return _numbers("y", y, count)
        if not self._labels:
            _require(
                not isinstance(y, str), "%r is a label: give each an output, or use sigmoid", y
            )
            return _numbers("y", [y], count)
        hot = self._class_of(y)
        return [unit == hot for unit in range(count)] if count > 1 else [hot]

    def _decide(self, outputs: "Floats") -> "Answer":
        single = len(outputs) == 1
        if self._labels:
            return self._labels[outputs[0] > 0.5 if single else outputs.index(max(outputs))]
        return outputs[0] if single else outputs

    def forward(self: "Any", x: "Vector", out: "Vector" = None) -> "Vector":
        # All outputs as floats, in `out` or a new list.
        outputs = self._outputs(x)
        if out is None:
            return outputs
        _check_length("out", out, len(outputs))
        for i in range(len(outputs)):
            out[i] = outputs[i]
        return out

    def score(self: "Any", xs: "Rows", ys: "Rows") -> float:
        # Accuracy, or for regression R2 averaged over the outputs.
        xs, targets, total = _by_position(xs), self._targets(xs, ys), 0.0
        if self._labels:
            for x, target in zip(xs, targets):
                total += self.predict(x) == self._decide(target)
            return total / len(xs)
        for wanted, got in zip(zip(*targets), zip(*map(self.forward, xs))):
            mean, missed, spread = sum(wanted) / len(xs), 0, 0
            for y, output in zip(wanted, got):
                missed += (y - output) ** 2
                spread += (y - mean) ** 2
            total += 1 - missed / spread if spread else not missed
        return total / self.sizes[-1]

    def save(self, path: "Any") -> None:
        # A rename on FAT can lose both files, so a board writes twice: first a spare, which load
        # falls back on. A spare that is the only whole copy stays until the path is whole again.
        path = str(path)
        spare, desktop = path + ".new", hasattr(os, "replace")
        if desktop or _fault(spare) or not _fault(path):
            _write(self, spare)
        if desktop:
            os.replace(spare, path)
        else:
            open(path, "wb").close()  # littlefs frees the old blocks only on closing
            _write(self, path)
            os.remove(spare)


# ---- The float network

# Scale x and run the layers. Returns the last one's values, before softmax and output scaling.
_FLOAT_FORWARD = """
def run(self, x):
    net, numbers, weights, layers = self.parts
    inputs = layers[0][0]
    i = 0
    for value in numbers("x", x, len(inputs)):
        inputs[i] = (value - net.input_offset[i]) * net.input_scale[i]
        i += 1
    i = 0
    for inputs, outputs, (_, activate, _) in layers:
        for unit in range(int(len(outputs))):
            total = weights[i]
            for value in inputs:
                i += 1
                if value:
                    total += weights[i] * value
            i += 1
            outputs[unit] = activate(total) if activate else total
    return outputs
"""

# Pass a layer's errors back to `earlier`, if that is given, and add its gradient to `into`.
# The layer's weights end at `end`; returns where they start.
_FLOAT_BACKWARD = """
def run(self, inputs, errors, earlier, weights, into, end: int) -> int:
    start = i = end - int(len(errors)) * (int(len(inputs)) + 1)
    for error in errors:
        if error:
            if earlier:
                for j in range(int(len(inputs))):
                    earlier[j] += error * weights[i + j + 1]
            into[i] += error
            for value in inputs:
                i += 1
                if value:
                    into[i] += error * value
        else:
            i += int(len(inputs))
        i += 1
    return start
"""


class Network(_Model):
    # A multilayer perceptron in plain lists of floats.

    _scaled = False  # whether fit or set_weights has settled the scaling
    steps = 0  # samples learnt
    rate = 0.01  # of learn
    loss = 0.0  # of the latest step of fit
    ranges: "Any" = None  # (lows, highs) of the inputs, then of each layer

    def __init__(
        self,
        sizes: "Vector",
        hidden: "Names" = "relu",
        output: "Name" = None,
        seed: int = 0,
        labels: "Rows" = None,
    ) -> None:
        super().__init__(sizes, hidden, output, labels)
        self.input_offset, self.input_scale = [0.0] * sizes[0], [1.0] * sizes[0]
        self.output_offset, self.output_scale = [0.0] * sizes[-1], [1.0] * sizes[-1]
        self._values = values = [[0.0] * size for size in sizes]
        self._errors = list(map(list, values))
        self._layers = list(zip(values, values[1:], map(_ACTIVATIONS.get, self.activations)))
        # One flat list: for each unit of each layer, its bias and then its weights.
        self._weights: Floats = []
        for row in self._random_rows(seed):
            self._weights += [0.0] + row
        self._gradients, self._last_good = [0.0] * len(self._weights), [0.0] * len(self._weights)
        self._pass_back = _kernel(_FLOAT_BACKWARD).run
        self._run = _kernel(_FLOAT_FORWARD, (self, _numbers, self._weights, self._layers)).run

    def get_weights(self) -> "Rows":
        # A (rows, biases) pair for each layer, with rows[unit][input].
        layers, at = [], 0
        for fan_in, units, _ in self._shapes:
            rows, biases = [], []
            for _ in range(units):
                biases.append(self._weights[at])
                at += fan_in + 1
                rows.append(self._weights[at - fan_in : at])
            layers.append((rows, biases))
        return layers

    def set_weights(self, layers: "Rows") -> None:
        _check_length("layers", layers, len(self._shapes))
        flat = []
        for (rows, biases), (fan_in, units, _) in zip(layers, self._shapes):
            _check_length("rows", rows, units)
            for row, bias in zip(rows, _numbers("biases", biases, units)):
                flat += [bias] + _numbers("a row", row, fan_in)
        self._weights[:] = flat
        self.ranges, self._scaled = None, True

    def _outputs(self, x: "Vector") -> "Floats":
        outputs = self._run(x)
        if self.activations[-1] == "softmax":
            _softmax(outputs)
        scaling = zip(outputs, self.output_scale, self.output_offset)
        return [output * scale + offset for output, scale, offset in scaling]

    def predict(self, x: "Vector") -> "Answer":
        # A classifier's label; a regressor's value, or list of values.
        return self._decide(self._run(x) if self._labels else self._outputs(x))

    def _backward(self, x: "Vector", y: "Answer", into: "Floats", factor: float) -> float:
        # Add factor times the gradient of one sample's loss to `into`, and return the loss.
        _require("step" not in self.activations, "step has no gradient: use sigmoid")
        outputs, errors, name, loss = self._run(x), self._errors[-1], self.activations[-1], 0.0
        if name == "softmax":
            _softmax(outputs)
        entropy = name in ("softmax", "sigmoid")
        for i, target in enumerate(self._target(y)):
            if not self._labels:
                target = (target - self.output_offset[i]) / self.output_scale[i]
            if (entropy or name == "tanh") and not entropy - 1 <= target <= 1:
                raise ValueError("%s cannot reach %r: use output='linear'" % (name, target))
            error = outputs[i] - target
            errors[i] = error * factor
            if not entropy:
                loss += error * error / 2
            elif target:
                loss -= target * math.log(outputs[i] + 1e-30)
            if name == "sigmoid":
                loss -= (1 - target) * math.log(1 - outputs[i] + 1e-30)
        end = len(self._weights)
        for k in range(len(self._layers) - 1, self._frozen - 1, -1):
            inputs, outputs, (_, _, slope) = self._layers[k]
            if slope and not entropy:  # cross-entropy cancels the output's slope
                for unit, output in enumerate(outputs):
                    errors[unit] *= slope(output)
            earlier: Any = k > self._frozen and self._errors[k]
            for j in range(len(inputs) if earlier else 0):
                earlier[j] = 0.0
            end = self._pass_back(inputs, errors, earlier, self._weights, into, end)
            errors, entropy = earlier, False
        self.steps += 1
        return loss

    def _check_health(self, healthy: bool) -> None:
        if not (healthy and abs(sum(self._weights)) < 1e9):
            self._weights[:] = self._last_good
            raise ValueError("training diverged: lower the learning rate")

    def learn(self, x: "Vector", y: "Answer") -> float:
        # One step of gradient descent on one sample. Returns the loss before it.
        if not self._scaled and self.steps < 100:
            self._make_room(x, y)
        self._last_good[:] = self._weights
        loss = self._backward(x, y, self._weights, -self.rate)
        self._check_health(True)
        self.ranges = None
        return loss

    def fit(
        self,
        xs: "Rows",
        ys: "Rows",
        steps: int = 1000,
        batch_size: int = 8,
        optimizer: "Optimizer" = None,
        progress: "Progress" = None,
    ) -> "Network":
        # Train on mini-batches, calling progress(step, loss) after each.
        xs, ys, optimizer = _by_position(xs), _by_position(ys), optimizer or Adam()
        _require(isinstance(optimizer, SGD), "the optimizer must be one such as Adam(0.01)")
        spans = self._spans(xs)
        if not (self._scaled or self.steps):
            self._adopt(xs, ys, spans)
        varied = len(set(map(tuple, self._targets(xs, ys)))) > 1
        weights, gradients, self._scaled = self._weights, self._gradients, True
        self._last_good[:] = weights
        for step in range(int(steps)):
            loss = 0.0
            for i in range(len(gradients)):
                gradients[i] = 0.0
            for row in self._batch(xs, batch_size):
                x = list(map(_clamp, xs[row], *spans))  # an outlier would swamp the step
                loss += self._backward(x, ys[row], gradients, 1 / batch_size) / batch_size
            if not step:
                first = recent = loss
            if loss <= first:
                self._last_good[:] = weights
            recent += (loss - recent) / 8
            optimizer.update(weights, gradients)
            self._check_health(recent < 5 * first + 10)
            self.loss = loss
            if progress:
                progress(step + 1, loss)
        self._widen_ranges(xs, spans)
        reference = self._outputs(xs[0])
        _require(
            not varied or any(self._outputs(x) != reference for x in xs),
            "all outputs are dead: lower the learning rate, or keep relu off the output",
        )
        return self

    def _adopt(self, xs: "Rows", ys: "Rows", spans: "Rows") -> None:
        # A new network takes its labels and scaling from the first data.
        output, units = self.activations[-1], list(range(self.sizes[-1]))
        if self._labels in ([], units) and all(map(_is_single, ys)):
            labels = set(ys)
            binary = output == "sigmoid" and len(labels) == 2
            if (binary or len(units) > 1) and labels - set(self._labels):
                self.labels = sorted(labels)
        for i, (low, high) in enumerate(zip(*spans)):
            mean = sum(_clamp(float(x[i]), low, high) for x in xs) / len(xs)
            self.input_offset[i] = mean
            self.input_scale[i] = 2 / (max(high - mean, mean - low) if high > low else 2)
        if output == "linear" and not self._labels:
            for i, column in enumerate(zip(*self._targets(xs, ys))):
                self.output_offset[i] = sum(column) / len(xs)
                self.output_scale[i] = (max(column) - min(column)) / 4 or 1.0

    def _make_room(self, x: "Vector", y: "Answer") -> None:
        # With no data to choose the scaling from, keep the first samples within 2 units of zero.
        for i, value in enumerate(_numbers("x", x, self.sizes[0])):
            self.input_scale[i] /= max(
                abs(value - self.input_offset[i]) * self.input_scale[i] / 2, 1
            )
        if self.activations[-1] == "linear" and not self._labels:
            for i, value in enumerate(self._target(y)):
                self.output_scale[i] = max(self.output_scale[i], abs(value) / 2)

    def _spans(self, xs: "Rows") -> "Rows":
        # The lows and the highs of the inputs.
        _require(len(xs), "there are no samples")
        for row, x in enumerate(xs):
            _numbers("sample %d" % row, x, self.sizes[0])
        return list(zip(*[span(float(x[i]) for x in xs) for i in range(self.sizes[0])]))

    def _empty_ranges(self) -> "Rows":
        return [([1e38] * size, [-1e38] * size) for size in self.sizes]

    def calibrate(self, xs: "Rows") -> None:
        # Widen `ranges`, which quantize needs, to cover these samples.
        xs = _by_position(xs)
        self._widen_ranges(xs, self._spans(xs))

    def _widen_ranges(self, xs: "Rows", spans: "Rows") -> None:
        self.ranges = self.ranges or self._empty_ranges()
        for x in xs:
            x = list(map(_clamp, map(float, x), *spans))
            self._run(x)
            for values, (lows, highs) in zip([x] + self._values[1:], self.ranges):
                lows[:] = list(map(min, lows, values))
                highs[:] = list(map(max, highs, values))

    def quantize(self, xs: "Rows" = None, bits: int = 16) -> "IntegerNetwork":
        # The integer form, scaled for `xs` and for whatever fit and calibrate have seen.
        if xs is not None:
            self.calibrate(xs)
        _require(self.ranges, "quantize needs sample inputs, to calibrate its ranges")
        *hidden, output = self.activations
        q = IntegerNetwork(self.sizes, None, hidden, output, labels=self.labels, bits=bits)
        q._convert(self)
        return q

    def _parts(self) -> "Rows":
        # What the file holds.
        parts = [self.input_offset, self.input_scale, self.output_offset, self.output_scale]
        return parts + [self._weights] + list(sum(self.ranges or (), ()))


# ---- Optimisers: each turns gradients into an update, in place


class SGD:
    # Its update has a velocity for Momentum to use. With no momentum, that is the gradient.

    _weights = None

    def __init__(self, rate: float = 0.1) -> None:
        self._start(rate, 0, 0)

    def _start(self, rate: float, momentum: float, decay: float) -> None:
        _require(rate > 0, "the learning rate must be above 0")
        _require(0 <= momentum < 1 and 0 <= decay < 1, "a decay must be from 0 to below 1")
        self.rate, self._momentum, self._decay = rate, momentum, decay

    def _averages(self, weights: "Floats") -> "Rows":
        # A running average of each gradient and of its square, made on first meeting a network.
        if weights is not self._weights:
            self._weights, self._updates = weights, 0
            self._running = [0.0] * len(weights), [0.0] * len(weights)
        self._updates += 1
        return self._running

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        velocities, _ = self._averages(weights)
        for i, gradient in enumerate(gradients):
            velocities[i] = self._momentum * velocities[i] + gradient
            weights[i] -= self.rate * velocities[i]


class Momentum(SGD):
    def __init__(self, rate: float = 0.02, momentum: float = 0.9) -> None:
        self._start(rate, momentum, 0)


class RMSProp(SGD):
    def __init__(self, rate: float = 0.005, decay: float = 0.9) -> None:
        self._start(rate, 0, decay)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        _, squares = self._averages(weights)
        for i, gradient in enumerate(gradients):
            squares[i] += (1 - self._decay) * (gradient * gradient - squares[i])
            weights[i] -= self.rate * gradient / (math.sqrt(squares[i]) + 1e-8)


class Adam(SGD):
    def __init__(self, rate: float = 0.01, beta1: float = 0.9, beta2: float = 0.999) -> None:
        self._start(rate, beta1, beta2)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        means, squares = self._averages(weights)
        mean_gain, square_gain = 1 - self._momentum, 1 - self._decay
        # Both means are corrected for their start at zero.
        rate = self.rate / (1 - self._momentum**self._updates)
        warmth = 1 - self._decay**self._updates
        for i, gradient in enumerate(gradients):
            means[i] += mean_gain * (gradient - means[i])
            squares[i] += square_gain * (gradient * gradient - squares[i])
            weights[i] -= rate * means[i] / (math.sqrt(squares[i] / warmth) + 1e-8)


# ---- The integer kernels
#
# docs/arithmetic.md explains the sums, and why none leaves the 31 bits that MicroPython holds
# without allocating. `work` has a slot for each unit, inputs first. Layers, and rows of weights,
# are padded to a multiple of 4. A weight is stored with 2 ** bits added, to make it positive.
#
# Each slot has an offset and a shift: an input's or target's centre and zoom, or another unit's
# bias and shift. `plan` has a record for each layer: see _lay_out.
# The first three locals get registers, and RISC-V firmware 1.26 and 1.27 corrupts an index that
# is in one: hence `j + 0`. Before 1.20, a load at a constant index overwrites a pending result:
# hence one product a statement.

# Copy whole numbers out of any sequence. Returns 0 if it holds anything else.
_COPY = """
def run(self, x, work: ptr32, first: int, stop: int, low, high) -> int:
    try:
        if int(len(x)) != stop - first:
            return 0
        for value in x:
            if value < low or value > high or first == stop:
                return 0
            work[first] = uint(value)
            first += 1
    except TypeError:
        return 0
    return 1
"""

# Scale floats as the next kernel scales whole numbers. Those that are not huge are first rounded
# to single precision, as a board holds them.
_SCALE = """
def run(self, numbers, work: ptr32, j: int):
    single, offsets, shifts, floor, ldexp, low, high = self.parts
    for value in numbers:
        if abs(value) <= 1e6:
            single[0] = value
            value = single[0]
        else:
            value = max(-1e15, min(value, 1e15))
        value = floor(ldexp(value, shifts[j])) - offsets[j]
        work[j] = uint(low if value < low else high if value > high else value)
        j += 1
"""

# Scale x, and stop there if it is a target. Then run the layers, and return the label, or fill
# `outputs` if there are any. Every bounded activation comes from exp(-power): a shift for the
# halvings in it, and a cubic for the part of one that is left.
_FORWARD = """
def run(self, x):
    total = 0
    net, labels, inputs, outputs, weights_, offsets_, shifts_, plan_, work_ = self.parts
    offsets = ptr32(uint(offsets_))
    shifts = ptr32(uint(shifts_))
    plan = ptr32(uint(plan_))
    work = ptr32(uint(work_))
    first = plan[0]
    stop = plan[_STOP]
    high = plan[_HIGH]
    outside = -1 - high

    # Scale x
    raw = 1
    if x is inputs:
        source = ptr32(x)
    else:
        source = work
        raw = int(net._copy(x, self.arrays[4], first, stop, -0x40000000, 0x3FFFFFFF))
        if not raw:
            net._scale_floats(x, self.arrays[4], first)
    given = 0
    j = first
    while j - stop:
        total = source[j] >> SIGNED
        if raw:
            zoom = shifts[j] >> SIGNED
            if zoom >> 4:
                if zoom < 0:
                    total >>= 0 - zoom
                    zoom = 0
                elif zoom > 29:
                    zoom = 29
            if total >> 29 - zoom ^ total >> 30:
                total = outside if total < 0 else high
            else:
                total = (total << zoom) - offsets[j] >> SIGNED
        if total - outside >> 1 & outside:
            total = outside if total < 0 else high
        work[j] = total
        given += total
        j += 1
    if first:
        return outputs

    w = ptr16(uint(weights_))
    last = plan[_LEAST]
    layer = 0
    row = 0
    while True:
        layer += _RECORD
        start = first
        first = plan[layer]
        j = first
        stop = plan[layer + _STOP]
        kind = plan[layer + _KIND]
        excess = given << plan[layer + _BITS]
        high = plan[layer + _HIGH]
        outside = -1 - high
        bounded = high >> 27
        given = 0
        if NATIVE:
            begin = (start << 2) + int(work)
            end = (first << 2) + int(work) - 16

        # Sum, shift and clamp each unit
        while True:
            total = offsets[j]
            total -= excess
            if NATIVE:
                a = ptr32(begin)
                while True:
                    total += w[0] * a[0]
                    total += w[1] * a[1]
                    total += w[2] * a[2]
                    total += w[3] * a[3]
                    w = ptr16(int(w) + WIDTH)
                    if not int(a) - end:
                        break
                    a = ptr32(int(a) + 16)
            else:
                for i in range(start, first):
                    total += w[row] * work[i]
                    row += 1
            total = total >> SIGNED >> shifts[j]
            if total & outside:
                if total > 0:
                    total = high
                elif not kind:  # relu
                    total = 0
                elif kind == _LEAKY:
                    total = total * 41 + 2048 >> 12 if total > -99 * high else outside
                elif total < outside:
                    total = outside
            work[j] = total
            if not bounded:
                given += total
            j += 1
            if not j - stop:
                break

        # Pick the class
        if not layer - last:
            j -= 1
            best = j - first
            if not best:
                best = int(total > 0)
            while j - first:
                j -= 1
                if total <= work[j] >> SIGNED:
                    total = work[j] >> SIGNED
                    best = j - first
            if not outputs:
                return labels[best]

        # Apply a bounded activation
        if bounded:
            top = total
            for j in range(first, stop):
                total = work[j] >> SIGNED
                power = top - total if kind == _SOFTMAX else total if total > 0 else 0 - total
                power = power * 5909 >> 12 if power < 45000 else 65535
                total = power & 4095
                total = (11330 - ((3785 - (total * 647 >> 12)) * total >> 12)) * total >> 12
                total = 16384 - total >> (power >> 12)
                if kind - _SOFTMAX:
                    total = (total << 15) // (total + 16384) if kind - _STEP else 0
                    if work[j] >> SIGNED > 0:
                        total = 32768 - total
                    if kind == _TANH:
                        total += total - 32768
                    total = (total >> 14 - plan[layer + _POINT]) + 1 >> 1
                work[j] = total
                given += total
        if not layer - last:
            break

    # Give the outputs
    source = ptr32(outputs)
    centres = plan[layer + _RECORD]
    for i in range(stop - first):
        total = work[first + i]
        if kind == _SOFTMAX:
            work[first + i] = total = ((total << 12) + (given >> 1)) // given
        source[i] = total + offsets[centres + i]
    return outputs
"""

# One step of gradient descent on one sample. Returns the squared error before it, in 4096ths.
_LEARN = """
def run(self, x, y):
    net, labels, forward, backward = self.parts
    forward(x)
    try:
        hot = labels.index(y) if labels else net._aim(y)
    except ValueError:
        hot = net._aim(y)
    return backward(0, hot)
"""

# Backpropagation towards class `carry`, or if that is negative the targets in `errors`. What a
# weight is too coarse to take is carried to the next one, from a dithered start, so small updates
# add up.
_BACKWARD = """
def run(self, j: int, carry: int) -> int:
    net, state_, errors_, weights_, offsets_, shifts_, plan_, work_ = self.parts
    state = ptr32(uint(state_))
    errors = ptr32(uint(errors_))
    weights = ptr16(uint(weights_))
    offsets = ptr32(uint(offsets_))
    shifts = ptr32(uint(shifts_))
    plan = ptr32(uint(plan_))
    work = ptr32(uint(work_))

    # The outputs' errors, times the rate
    layer = plan[_LEAST]
    first = plan[layer]
    stop = plan[layer + _STOP]
    hot = first + (carry if stop - first - 1 else 1 - carry)
    loss = 0
    j = first
    while j - stop:
        if carry < 0:
            error = errors[j - first + plan[layer + _RECORD]]
        else:
            error = 0 if j - hot else 4096
        error = error - work[j + 0] >> SIGNED
        errors[j + 0] = error * state[2] >> 11
        loss += (error >> 2) * error >> 14
        j += 1
    state[0] = state[0] + 1 & 0x1FFFFFFF

    halvings = (state[3] >> SIGNED) + 28
    kind = plan[layer + _KIND]
    if kind >= _SIGMOID:  # cross-entropy cancels its slope
        kind = _LINEAR
    last = _RECORD * (int(net._frozen) + 1)
    while True:
        deeper = layer - last
        before = layer - _RECORD
        start = plan[before]
        end = plan[before + _STOP]
        point = plan[before + _POINT]
        dense = plan[before + _KIND] if deeper else 0
        zero = 1 << plan[layer + _BITS]
        outside = 0 - zero - zero
        row = plan[layer + _ROW] - start
        unit = first
        while unit - stop:
            error = errors[unit] >> SIGNED
            errors[unit] = 0
            if not (kind or work[unit]):  # a dead relu
                error = 0
            if error:
                if error + 32767 >> 16:
                    error = 32767 if error > 0 else -32767
                if kind >> 1:  # neither relu nor linear
                    value = work[unit] >> SIGNED << 14 - plan[layer + _POINT]
                    if kind == _LEAKY:
                        value = 16384 if value > 0 else 164
                    else:
                        value = (value if kind == _SIGMOID else 16384) - (value * value >> 14)
                    error = error * value + 8192 >> 14

                # Move the bias
                scale = shifts[unit] + plan[layer + _SUMS]
                fine = halvings - scale
                shift = fine + point + point - 14
                carry = state[1] + 165902235 & 0xFFFFFFF
                state[1] = carry
                push = error
                while shift > 28 or fine > 28:
                    push = (carry >> (shift & 15) & 1) + push >> 1
                    shift -= 1
                    fine -= 1
                if fine < 0:
                    fine = 0
                if shift < 0:
                    shift = 0
                value = ((carry >> 28 - fine) + (push << 14) >> fine) + offsets[unit] >> SIGNED
                if not value + 0x10000000 >> 29:
                    offsets[unit] = value

                # Pass the error back through each weight, and move it
                if deeper:
                    scale -= point
                    if scale < plan[layer + _LEAST]:
                        scale = plan[layer + _LEAST]
                    half = 1 << scale >> 1
                mask = (1 << shift) - 1
                carry >>= 28 - shift
                j = start
                while j - end:
                    value = work[j + 0] >> SIGNED
                    if value or dense:
                        if deeper:
                            back = (weights[j + row] - zero) * error + half >> scale
                            errors[j + 0] = errors[j + 0] + back
                        carry += value * push
                        value = carry >> shift
                        if value:
                            carry &= mask
                            value += weights[j + row]
                            if value & outside:
                                value = 0 if value < 0 else -1 - outside
                            weights[j + row] = value
                    j += 1
            row += first - start
            unit += 1
        if not deeper:
            return loss
        layer = before
        first = start
        stop = end
        kind = dense
"""


# ---- The integer network


class _Zeros:
    # An array made from something with a length is allocated once, with no second copy.

    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> "Iterator[int]":
        return (0 for _ in range(self.count))


def _zeros(count: int, code: str = "i") -> "Vector":
    return array(code, _Zeros(count))


class IntegerNetwork(_Model):
    # The form for a board's loop: no allocation, and the same bits on every runtime. `ranges` has a
    # rough (low, high) for each input, and `output_ranges` for each output of a regressor. Without
    # ranges, the numbers are left for quantize or load to fill in.

    def __init__(
        self,
        sizes: "Vector",
        ranges: "Rows",
        hidden: "Names" = "relu",
        output: "Name" = None,
        seed: int = 0,
        labels: "Rows" = None,
        output_ranges: "Rows" = None,
        bits: int = 16,
    ) -> None:
        super().__init__(sizes, hidden, output, labels)
        _require(bits in (8, 16), "bits must be 8 or 16")
        self.bits = bits
        slots = self._lay_out()
        self.inputs, self.outputs = _zeros(sizes[0]), _zeros(sizes[-1])
        self.memory = _zeros(0)  # saved with the model, for a replay store
        self._offsets, self._shifts = _zeros(slots), _zeros(slots)
        self._state = _zeros(4)  # steps, dither, and the rate as 13 bits and some halvings
        self._copy = _kernel(_COPY).run
        tools = array("f", [0]), self._offsets, self._shifts, math.floor, math.ldexp, -32768, 32767
        self._scale = _kernel(_SCALE, tools).run
        plan, work = array("i", sum(self._layers, [])), _zeros(slots)
        self.forward_fixed = self._forward(self.inputs, self.outputs, plan, work)
        if self._labels:
            self.predict = self._forward(self.inputs, None, plan, work)  # type: ignore
        if bits == 16 and "step" not in self.activations:
            # Learning has buffers of its own, so that an interrupt may predict meanwhile.
            work, errors, self._y = _zeros(slots), _zeros(slots), [0]
            self._scale_targets = self._forward(object(), None, plan[-9:], errors)
            forward = self._forward(self.inputs, _zeros(sizes[-1]), plan, work)
            arrays = self._state, errors, self._weights, self._offsets, self._shifts, plan, work
            self._backward = _kernel(_BACKWARD, (self,), arrays).run
            parts = self, self._labels, forward, self._backward
            self.learn = _kernel(_LEARN, parts).run  # type: ignore
        self.rate = 0.1 / int(math.sqrt(max(self.sizes[:-1] + [100])))
        if ranges is not None:
            self._start(ranges, output_ranges, seed)

    def _lay_out(self) -> int:
        # A record for the inputs, for each layer and for the targets. It holds the first slot and
        # the one to STOP at; the KIND of activation, or 7 for the targets; the BITS of a weight;
        # the HIGH limit of a value, or of a bounded activation's sum; the binary POINT of values,
        # and that of SUMS; the weights' first ROW; and the LEAST shift of an error passed back,
        # which for the inputs says where the output's record is.
        self._layers: Rows = []
        first = row = stride = weight_bits = 0
        kinds = [1] + [_ACTIVATIONS[name][0] for name in self.activations] + [7]
        for k, size in enumerate(self.sizes + self.sizes[-1:]):
            # A sum has 29 bits, for the fan-in, a weight and a value to share.
            kind, spare = kinds[k], 29 - _exponent(size - 1)
            next_bits = min(self.bits - 1, 14, (spare + 1) // 2)
            value_bits = min(14, spare - next_bits)
            point = value_bits - (0 if kind > 2 else 4 if k else 2)
            if k >= len(self._shapes):
                value_bits, point = 15, 12
            sum_point = 13 if kind == 4 else 12 if kind > 2 else point  # tanh(z) uses exp(-2z)
            high = (1 << (28 if 2 < kind < 7 else value_bits)) - 1
            record = [first, first + size, kind, weight_bits, high, point, sum_point, row]
            self._layers.append(record + [max(0, weight_bits + 15 - spare)])
            row, stride, weight_bits = row + stride * size, (size + 3) // 4 * 4, next_bits
            first += stride
        self._targets_at = record[0]
        self._layers[0][8] = 9 * len(self._shapes)
        self._weights = _zeros(record[7], "H" if self.bits == 16 else "B")
        return first

    def _forward(
        self, inputs: "Vector", outputs: "Vector", plan: "Vector", work: "Vector"
    ) -> "Any":
        arrays = self._weights, self._offsets, self._shifts, plan, work
        kernel = _kernel(_FORWARD, (self, self._labels, inputs, outputs), arrays, self.bits)
        self.native = kernel.native
        return kernel.run

    def _window(self, k: int, unit: int, centre: float, reach: float) -> "Vector":
        # Make an input (k is 0) or a target (-1) saturate 1.5 to 3 times `reach` from `centre`.
        # Returns the value that becomes 0, and the change in it that adds 1.
        slot = self._layers[k][0] + unit
        zoom = _exponent(self._layers[k][4]) - _exponent(1.5 * reach)
        zoom = min(zoom, 28 - _exponent(abs(centre) + 1e-10))  # a centre has 28 bits
        _require(zoom > -32, "a range beyond 1e12 is too large to quantize")
        self._offsets[slot] = offset = int(math.ldexp(centre, zoom))
        self._shifts[slot] = zoom
        return offset / 2**zoom, 2**-zoom

    def _set_row(self, k: int, unit: int, row: "Floats", bias: float, room: float) -> None:
        # Scale a unit's weights up by as many bits as leave them `room` to grow.
        first, _, kind, bits, _, _, _, start, _ = self._layers[k]
        shift = -_exponent(max(max(map(abs, row)) * room / 2**bits, abs(bias) / 2**27, 2**-19))
        factor = 2**shift
        for i, weight in enumerate(row, start + unit * (first - self._layers[k - 1][0])):
            self._weights[i] = round(weight * factor) + (1 << bits)
        # Only the sign counts for step: round off the noise, so that a tie stays a tie.
        shift = bits + 3 if kind == 3 else max(shift, 0)
        self._offsets[first + unit] = round(bias * factor) + (1 << shift >> 1)
        self._shifts[first + unit] = shift

    def _start(self, ranges: "Rows", output_ranges: "Rows", seed: int) -> None:
        sizes, layers = self.sizes, self._layers
        if self._labels or self.activations[-1] != "linear":
            _require(not output_ranges, "output_ranges needs output='linear' and no labels")
            output_ranges = [(-2, 2)] * sizes[-1]
        for k, what, pairs in (0, "ranges", ranges), (-1, "output_ranges", output_ranges or ()):
            _check_length(what, pairs, sizes[k])
            for unit, pair in enumerate(pairs):
                low, high = array("f", _numbers("a range", pair, 2))  # as a board holds them
                _require(low < high, "%r is not a range from low to high", pair)
                self._window(k, unit, (low + high) / 2, (high - low) / (1 if k else 2))
        rows = self._random_rows(seed)
        for k in range(1, len(sizes)):
            gain = 2 ** (layers[k][6] - layers[k - 1][5])
            for unit in range(sizes[k]):
                self._set_row(k, unit, [weight * gain for weight in next(rows)], 0, 8)

    def _convert(self, net: Network) -> None:
        # What a layer of `net` sees is `origins` plus `steps` times the integers here.
        origins, steps, room = [], [], 2 if self.bits == 16 else 1.01
        for i, (low, high) in enumerate(zip(*net.ranges[0])):
            offset, scale = net.input_offset[i], net.input_scale[i]
            centre = _clamp(offset, low, high)
            origin, step = self._window(0, i, centre, max(high - centre, centre - low) or 1 / scale)
            origins.append((origin - offset) * scale)
            steps.append(step * scale)
        for k, (rows, biases) in enumerate(net.get_weights(), 1):
            _, _, kind, bits, top, point, sum_point, _, _ = self._layers[k]
            biases = [bias + sum(map(_times, row, origins)) for row, bias in zip(rows, biases)]
            rows = [list(map(_times, row, steps)) for row in rows]
            lows, highs = net.ranges[k]
            peak, last = max(max(highs), -min(lows)) or 1, k == len(self._shapes)
            # A sum can be no finer than its largest weight allows.
            finest = [max(map(abs, row)) * room / (2**bits - 1) for row in rows]
            if last and self._labels:  # rival classes share a scale
                finest, peak = [max(finest)] * len(rows), max(peak, 2)
            origins, steps = [], []
            for unit, (row, bias, low, high, step) in enumerate(
                zip(rows, biases, lows, highs, finest)
            ):
                if kind > 2:
                    step = max(step, 2**-sum_point)
                elif not last:
                    step = max(step, 2 * max(high, -low, peak / 4) / top)
                if last:  # fold in the targets' scaling
                    offset, scale = net.output_offset[unit], net.output_scale[unit]
                    _require(kind == 1 or (offset, scale) == (0, 1), "only linear outputs scale")
                    if self._labels or kind != 1:
                        low, high = -peak, peak
                    reach = 4 if kind > 2 else max(high - low, step * 2**15) * scale or 1
                    origin, unit_step = self._window(
                        -1, unit, (low + high) / 2 * scale + offset, reach
                    )
                    if kind < 3:
                        bias, step = bias + (offset - origin) / scale, unit_step / scale
                self._set_row(k, unit, [weight / step for weight in row], bias / step, room)
                steps.append(2**-point if kind > 2 else step)
        self.notes, self._frozen = net.notes, net.frozen

    @property
    def steps(self) -> int:
        return self._state[0]

    @property
    def rate(self) -> float:
        return math.ldexp(self._state[2], -13 - self._state[3])

    @rate.setter
    def rate(self, rate: float) -> None:
        _require(1e-7 <= rate <= 1000, "the learning rate must be from 1e-7 to 1000")
        mantissa, exponent = math.frexp(rate)
        self._state[2], self._state[3] = int(mantissa * 8192), -exponent

    @property
    def points(self) -> "Vector":
        # forward_fixed gives whole numbers: result i is outputs[i] / 2 ** points[i].
        return self._shifts[self._targets_at : self._layers[-1][1]]

    def _scale_floats(self, values: "Vector", work: "Vector", first: int) -> None:
        numbers = _numbers("y" if first else "x", values, self.sizes[-1 if first else 0])
        self._scale(numbers, work, first)

    def _outputs(self, x: "Vector") -> "Floats":
        outputs = list(self.forward_fixed(x))
        for i in range(len(outputs)):
            exponent = -self._shifts[self._targets_at + i]
            outputs[i] = math.ldexp(outputs[i], exponent)
        return outputs

    # Where they apply, kernels take the place of the next three methods.

    def predict(self, x: "Vector") -> "Answer":
        return self._decide(self._outputs(x))

    def learn(self, x: "Vector", y: "Answer") -> int:
        raise ValueError("to learn, a model needs 16 bits and no step activation")

    def _aim(self, y: "Answer") -> int:
        # Returns the class to learn; a regressor scales its targets instead, and returns -1.
        if self._labels:
            return self._class_of(self._decide(self._target(y)))
        if isinstance(y, int) or (self.sizes[-1] == 1 and _is_single(y)):
            self._y[0] = y
            y = self._y
        self._scale_targets(y)
        return -1

    def fit(
        self,
        xs: "Rows",
        ys: "Rows",
        steps: int = 2000,
        batch_size: int = 8,
        optimizer: "Optimizer" = None,
        progress: "Progress" = None,
    ) -> "IntegerNetwork":
        # Learn steps * batch_size samples, calling progress(step, loss) after each batch.
        xs, ys = _by_position(xs), _by_position(ys)
        for x, _ in zip(xs, self._targets(xs, ys)):
            _numbers("x", x, self.sizes[0])
        if optimizer:
            _require(type(optimizer) is SGD, "the integer form learns by SGD only")
            self.rate = optimizer.rate
        for step in range(int(steps)):
            loss = 0
            for row in self._batch(xs, batch_size):
                loss += self.learn(xs[row], ys[row])
            if progress:
                progress(step + 1, loss / 2048 / batch_size)
        return self

    def _parts(self) -> "Rows":
        # What the file holds. None of it is an address, so no file can misdirect a kernel.
        return self._state, self._offsets, self._shifts, self._weights, self.memory

    def _is_bounded(self) -> bool:
        # Whether the numbers are within what keeps every sum from wrapping.
        weights, layers = memoryview(self._weights), self._layers
        for layer, following in zip(layers[1:], layers[2:]):
            if max(weights[layer[7] : following[7]]) >> layer[3] > 1:
                return False
        return (
            min(self._shifts[layers[1][0] : layers[-1][0]]) >= 0
            and max(map(abs, self._shifts + self._state[3:])) < 64
            and -(2**28) <= min(self._offsets) <= max(self._offsets) < 2**28
        )


# ---- The .unn file, as docs/format.md describes it

_MAGIC = b"\x89UNN"
_VERSION = b"\x01"
_HEADER = "<BBIIId"  # bits, frozen, steps, optional numbers, bytes of text, rate


def _checksum(file: "Any", size: int) -> bytes:
    # Adler-32, because several ports have no crc32.
    file.seek(0)
    low, high = 1, 0
    for at in range(0, size, 256):
        for byte in file.read(min(256, size - at)):
            low += byte
            high += low
        low, high = low % 65521, high % 65521
    return struct.pack("<HH", low, high)


def _write(model: "Any", path: str) -> None:
    fields = [" ".join(map(str, model.sizes)), " ".join(model.activations), model.notes]
    fields += [("'%s" if isinstance(label, str) else "%d") % label for label in model._labels]
    text, bits = "\0".join(fields).encode(), model.bits
    _require(text.count(b"\0") < len(fields), "labels and notes cannot hold NUL")
    optional = len(model.memory) if bits else model._scaled + 2 * bool(model.ranges)
    header = struct.pack(_HEADER, bits, model.frozen, model.steps, optional, len(text), model.rate)
    file = open(path, "w+b")  # noqa: SIM115 - closed before it is removed
    try:
        with file:
            file.write(_MAGIC + _VERSION + header + text)
            for part in model._parts():
                file.write(part if bits else array("d", part))
            file.write(_checksum(file, file.seek(0, 1)))
    except OSError:
        os.remove(path)
        raise


def _fault(path: str) -> "Any":
    # Why the file cannot be read, as an exception, or None.
    try:
        with open(path, "rb") as file:
            start, size = file.read(5), file.seek(0, 2) - 4
            _require(start[:4] == _MAGIC[: len(start)], "%s is not a micronn model", path)
            _require(start[4:] <= _VERSION, "%s is in a newer format: update micronn", path)
            whole = size > 27 and _checksum(file, size) == file.read()
            _require(whole, "%s is damaged or truncated", path)
    except (OSError, ValueError) as fault:
        return fault


def _read(file: "Any") -> "Any":
    size = file.seek(0, 2) - 4
    file.seek(5)
    bits, frozen, steps, optional, length, rate = struct.unpack(_HEADER, file.read(22))
    _require(optional + length < size, "it is too short")
    shape, names, notes, *texts = file.read(length).decode().split("\0")
    sizes, (*hidden, output) = list(map(int, shape.split())), names.split()
    labels = [text[1:] if text[:1] == "'" else int(text) for text in texts] or None
    _require(sum(map(_times, sizes, sizes[1:])) < size, "it is too short")
    if bits:
        model: Any = IntegerNetwork(sizes, None, hidden, output, 0, labels, None, bits)
        model.memory = _zeros(optional)
        for part in model._parts():
            file.readinto(part)
    else:
        model = Network(sizes, hidden, output, 0, labels)
        model.rate, model.steps, model._scaled = rate, steps, optional & 1
        model.ranges = model._empty_ranges() if optional & 2 else None
        for part in model._parts():
            for i in range(len(part)):
                (part[i],) = array("d", file.read(8))
    _require(file.seek(0, 1) == size, "its length is wrong")
    _require(not bits or model._is_bounded(), "its numbers are out of range")
    model.frozen, model.notes = frozen, notes
    return model


def load(path: "Any") -> "Any":
    # Read a .unn file of either form.
    path = str(path)
    fault = _fault(path)
    if fault:
        path += ".new"
        if _fault(path):
            raise fault
    _tidy_heap()  # the checksum's garbage would split the space that the weights need
    with open(path, "rb") as file:
        try:
            return _read(file)
        except ValueError as error:
            raise ValueError("%s is damaged: %s" % (path, error)) from None
