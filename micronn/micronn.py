"""Neural networks for MicroPython and CPython."""

# micronn, under the MIT licence.
#
# This file is complete by itself. It holds, in order: the activations, the checks on arguments,
# what every model has, a layer, the network, the optimisers and the model file. The integer form
# is an add-on, in the files named micronn_*.py, and is loaded on first use.
#
# A board parses all of a file at once, at about 15 bytes of RAM a token, so whatever a float
# network can do without belongs in an add-on. A docstring takes its length in RAM meanwhile, and a
# comment takes none: hence short docstrings on the main calls, and comments for the rest.

import gc
import math
import os
import struct
from array import array

# A board finds a global sooner than a builtin.
from builtins import float, isinstance, len, list, map, max, sum  # noqa: UP029

if False:  # for type checkers only
    from typing import Any

    Floats = list[float]
    Vector = Any  # numbers in a list, tuple, bytes, array or NumPy row
    Rows = Any  # a sequence of vectors, or of answers
    Answer = Any  # a label, a number or a vector

MAX_UNITS = 4096
NOT_SEQUENCES = str, dict, set  # which would pass for their digits or their keys
_ZERO = 0.0  # written once, because a board's parser makes an object of each float that it meets


# ---- Activations


def _sigmoid(z: float) -> float:
    small = math.exp(-abs(z))  # exp of a large positive number would overflow
    return (1 if z > 0 else small) / (1 + small)


# Each is a function of a unit's sum z, and the slope of that function where its output is y.
_ACTIVATIONS: "Any" = {
    "relu": (lambda z: 0 if z < 0.0 else z, lambda y: y > 0),
    "leaky_relu": (lambda z: z if z > 0 else 0.01 * z, lambda y: 1 if y > 0 else 0.01),
    "linear": (float, lambda y: 1),
    "sigmoid": (_sigmoid, lambda y: y * (1 - y)),
    "tanh": (lambda z: 2 * _sigmoid(2 * z) - 1, lambda y: 1 - y * y),
    "step": (lambda z: float(z > 0), None),
    "softmax": (float, None),  # _softmax then works on the whole layer
}


def _softmax(values: "Floats") -> None:
    # Turn scores into probabilities, in place.
    top = max(values)
    for i in range(len(values)):
        values[i] = math.exp(values[i] - top)
    total = sum(values)
    for i in range(len(values)):
        values[i] /= total


# ---- Arguments


def require(condition: object, message: str, *details: object) -> None:
    # Raise ValueError(message % details) unless the condition holds.
    if not condition:
        raise ValueError(message % details)


def check_length(name: str, values: "Vector", count: int) -> None:
    if len(values) != count:
        raise ValueError("%s has %d values, but %d are needed" % (name, len(values), count))


def _floats(values: "Vector") -> "Any":
    try:
        return None if isinstance(values, NOT_SEQUENCES) else list(map(float, values))
    except (TypeError, ValueError):
        return None


def numbers(name: str, values: "Vector", count: int) -> "Floats":
    # The values as finite floats.
    values = _floats(values)
    if values is None:
        raise ValueError(name + " must be a sequence of numbers")
    if len(values) != count:  # which spares a call
        check_length(name, values, count)
    if not math.isfinite(sum(values)):
        raise ValueError(name + " holds NaN or infinity")
    return values


def is_single(y: "Answer") -> bool:
    # Whether y is one label or number, and not a vector.
    return isinstance(y, (int, bool, float, str)) or getattr(y, "ndim", 1) == 0


def by_position(rows: "Rows") -> "Rows":
    # pandas would look a row's number up among its labels.
    return rows.to_numpy() if hasattr(rows, "to_numpy") else rows


def span(values: "Vector") -> "Floats":
    # The lowest and the highest value, wild outliers aside.
    values = sorted(values)
    trim = (len(values) + 180) // 200
    low, high = values[trim], values[-1 - trim]
    fence = 4 * (high - low) or 1e38
    tame = [value for value in values if low - fence <= value <= high + fence]
    return [tame[0], tame[-1]]


# ---- What every model has


class Model:
    # A shape and labels, to which a subclass adds the arithmetic.

    bits = 0  # in a weight of the integer form
    notes = ""  # saved with the model, for other tools

    def __init__(self, sizes: "Vector", hidden: "Any", output: "Any", labels: "Rows") -> None:
        self.sizes = sizes = list(map(int, _floats(sizes) or ()))
        require(
            1 < len(sizes) < 34 and min(sizes) > 0 and max(sizes) <= MAX_UNITS,
            "sizes must be a sequence: the inputs, then 1 to 32 layers of 1 to 4096 units",
        )
        names = [hidden] * (len(sizes) - 2) if is_single(hidden) else list(hidden)
        check_length("hidden", names, len(sizes) - 2)
        require("softmax" not in names, "softmax is for the output only")
        names.append(output or ("softmax" if sizes[-1] > 1 else "linear"))
        for name in names:
            require(name in _ACTIVATIONS, "%r is not one of %s", name, sorted(_ACTIVATIONS))
        self.activations = names
        self.frozen_layers = 0
        # Each of these is always the one list, which an add-on may hold.
        self.live: Rows = []  # the labels
        self.classes: Rows = []  # those, then any room for more: see micronn_classes.py
        self._labels: Rows = []  # a copy to hand out, so that changing it does no harm
        if labels is not None or names[-1] == "softmax":
            self.labels = range(sizes[-1]) if labels is None else labels

    @property
    def labels(self) -> "Rows":
        # The classes, or None for a regressor.
        if self._labels != self.live:
            self._labels = self.live[:]
        return self._labels or None

    @labels.setter
    def labels(self, labels: "Rows") -> None:
        plain = [str(label) if isinstance(label, str) else int(label) for label in labels]
        room = self.classes[len(self.live) :]
        outputs = self.sizes[-1] - len(room)
        count = 2 if outputs == 1 and self.activations[-1] in ("sigmoid", "step") else outputs
        require(
            plain == list(labels) and 1 < count == len(plain) == len(set(plain)),
            "the labels %s do not fit %d outputs: each class needs its own string or integer",
            plain[:12],
            outputs,
        )
        self.live[:] = self._labels = plain
        self.classes[:] = plain + room

    @property
    def frozen(self) -> int:
        # How many of the first layers training leaves alone.
        return self.frozen_layers

    @frozen.setter
    def frozen(self, layers: int) -> None:
        require(layers in range(len(self.activations)), "frozen must leave a layer to train")
        self.frozen_layers = layers

    def class_of(self, label: "Answer") -> int:
        # Where a label is in `labels`.
        if label not in self.live:
            raise ValueError("%r is not one of the labels %s" % (label, self.live))
        return self.live.index(label)

    def target(self, y: "Answer") -> "Vector":
        # The outputs that would give the answer y.
        count = self.sizes[-1]
        if not is_single(y):
            return numbers("y", y, count)
        if self.classes:
            outputs = [0] * len(self.classes)
            outputs[self.class_of(y)] = 1
            return outputs[-count:]  # a single output is the chance of the second class
        require(not isinstance(y, str), "%r is a label: give each an output, or use sigmoid", y)
        return numbers("y", [y], count)

    def check_target(self, target: float) -> None:
        name = self.activations[-1]
        low = -1 if name == "tanh" else 0
        if name in ("softmax", "sigmoid", "tanh") and not low <= target <= 1:
            raise ValueError("%s cannot reach %r: use output='linear'" % (name, target))

    def targets(self, xs: "Rows", ys: "Rows") -> "Rows":
        # The target of each sample, one at a time.
        require(len(xs), "there are no samples")
        check_length("ys", ys, len(xs))
        return map(self.target, by_position(ys))

    def answer(self, outputs: "Floats") -> "Answer":
        # The label, value or values that these outputs stand for.
        labels = self.classes
        if self.sizes[-1] == 1:
            return labels[outputs[0] > 0.5] if labels else outputs[0]
        return labels[outputs.index(max(outputs))] if labels else outputs

    def random_rows(self, seed: int) -> "Rows":
        # Yield each unit's first weights: He's for a ReLU, and otherwise Xavier's.
        # The generator, a multiply-with-carry, is our own so that every runtime starts alike.
        state = (int(seed or 0) * 747796405 + 743852805) % 0x3F000000 + 1
        for inputs, units, name in zip(self.sizes, self.sizes[1:], self.activations):
            bound = int(math.sqrt(393216 // (inputs if "relu" in name else inputs + units)))
            row = [_ZERO] * inputs
            for unit in range(units):
                for i in range(inputs):
                    if unit % 2 and "relu" in name:  # opposite pairs, of which one is always live
                        row[i] = -row[i]
                    else:
                        state = 32730 * (state & 32767) + (state >> 15)
                        row[i] = ((state & 16383) - 8192) * bound / 0x200000
                yield row

    def batch(self: "Any", count: int, size: int) -> "Rows":
        # The numbers of the next `size` samples to learn, out of `count`.
        # Steps of the golden section cover the samples evenly, and mix sorted classes. They depend
        # on `steps` alone, so a checkpoint resumes in the same place.
        require(size > 0, "batch_size must be 1 or more")
        if size == count:
            return range(size)
        return [(self.steps + i) * 663608943 % 0x40000000 * count >> 30 for i in range(size)]

    def forward(self: "Any", x: "Vector", out: "Vector" = None) -> "Vector":
        """The outputs, in `out` or a new list."""
        outputs = self.results(x)
        if out is None:
            return outputs
        check_length("out", out, len(outputs))
        for i in range(len(out)):
            out[i] = outputs[i]
        return out

    def score(self: "Any", xs: "Rows", ys: "Rows") -> float:
        """The accuracy, or a regressor's mean R2."""
        xs = by_position(xs)
        targets = self.targets(xs, ys)
        total = _ZERO
        if self.classes:
            for x, target in zip(xs, targets):
                total += self.predict(x) == self.answer(target)
            return total / len(xs)
        for wanted, got in zip(zip(*targets), zip(*map(self.forward, xs))):
            mean = sum(wanted) / len(xs)
            missed = spread = 0
            for y, output in zip(wanted, got):
                missed += (y - output) ** 2
                spread += (y - mean) ** 2
            total += 1 - missed / spread if spread else not missed
        return total / self.sizes[-1]

    def check_alive(self: "Any", xs: "Rows", ys: "Rows") -> None:
        # Refuse a fit that gives one answer to everything, unless the targets do too.
        for x in xs:
            if self.results(x) != self.results(xs[0]):
                return
        require(
            min(self.targets(xs, ys)) == max(self.targets(xs, ys)),
            "the units are dead: try another seed, a lower rate, or no relu",
        )

    def save(self, path: "Any") -> None:
        """Write a .unn file. A power cut is safe."""
        # A rename on FAT can lose both files, so a board writes twice: first a spare, which `load`
        # falls back on. A spare that is the only whole copy stays until the path is whole again.
        path = str(path)
        spare = path + ".new"
        if hasattr(os, "replace"):
            _write(self, spare)
            os.replace(spare, path)
            return
        if _fault(spare) or not _fault(path):
            _write(self, spare)
        open(path, "w+b").close()  # littlefs frees the old blocks only on closing
        _write(self, path)
        os.remove(spare)


# ---- The forward pass and backpropagation
#
# A function whose locals and loops take more than 11 words has its frame on a board's heap. That is
# slow, and very slow where one such call follows another with nothing allocated between them: each
# then reuses a hole low in the heap, from which the next search for room must start. Hence the
# short functions here, and counted loops where `enumerate` would be usual.


def _squares(values: "Floats") -> float:
    total = _ZERO
    for value in values:
        total += value * value
    return total


def _saturate(values: "Floats", limits: "Rows") -> None:
    # Hold the values between their lows and highs, in place.
    low, high = limits
    for i in range(len(low)):
        value = values[i]
        if value < low[i]:
            values[i] = low[i]
        elif value > high[i]:
            values[i] = high[i]


class Layer:
    # Units that each weigh all the inputs, add a bias and apply the activation.

    def __init__(self, weights: "Floats", rows: "Rows", units: int, name: str) -> None:
        # All layers share one flat list of `weights`. Each unit adds its bias, then its row.
        self.weights = weights
        self.starts = []
        for _ in range(units):
            self.starts.append(len(weights))
            weights += [_ZERO] + next(rows)
        self.outputs = [_ZERO] * units
        self.errors = [_ZERO] * units  # how the loss changes with each unit
        self.activate, self.slope = _ACTIVATIONS[name]

    def forward(self, inputs: "Floats") -> "Floats":
        # Compute the outputs, and keep the inputs for backpropagation.
        self.inputs = inputs
        weights, outputs, activate = self.weights, self.outputs, self.activate
        unit = 0
        for i in self.starts:
            total = weights[i]  # the unit's bias, which its weights follow
            for value in inputs:
                i += 1
                if value:
                    total = weights[i] * value + total
            outputs[unit] = activate(total)
            unit += 1
        return outputs

    def apply_slopes(self) -> None:
        # The chain rule: turn errors in the outputs into errors in the sums.
        for unit in range(len(self.errors)):
            self.errors[unit] *= self.slope(self.outputs[unit])

    def pass_back(self, errors: "Floats") -> None:
        # Share this layer's errors among the `errors` of the one before, by the weights.
        errors[:] = [_ZERO] * len(errors)
        for i, error in zip(self.starts, self.errors):
            if error:
                for j in range(len(errors)):
                    errors[j] += error * self.weights[i + 1 + j]

    def add_gradient(self, gradients: "Floats", rate: float) -> None:
        # A bias's gradient is its unit's error, and a weight's is that times its input.
        for i, error in zip(self.starts, self.errors):
            if error:
                error *= rate
                gradients[i] += error
                for value in self.inputs:
                    i += 1
                    if value:
                        gradients[i] += error * value


class Network(Model):
    """A multilayer perceptron, in lists of floats."""

    # `sizes` has its inputs, then each layer's units. It scales its data itself.

    steps = 0  # samples learnt
    rate = 0.01  # the learning rate of `learn`
    loss = _ZERO  # of the latest batch of `fit`
    ranges: "Any" = None  # (lows, highs) of the inputs, then of each layer
    limits: "Any" = None  # likewise, after scaling: where values saturate, as in the integer form
    _gain = _ZERO  # the highest of late: how far a step at a rate of 1 moves the outputs
    _scaled = False  # whether fit or set_weights has settled the scaling

    def __init__(
        self,
        sizes: "Vector",
        hidden: "Any" = "relu",
        output: "Any" = None,
        seed: int = 0,
        labels: "Rows" = None,
    ) -> None:
        super().__init__(sizes, hidden, output, labels)
        self.input_offset = [_ZERO] * sizes[0]
        self.input_scale = [1.0] * sizes[0]
        self.output_offset = [_ZERO] * sizes[-1]
        self.output_scale = [1.0] * sizes[-1]
        self.weights: Floats = []
        self._busy = [False]  # a list, since properties make every attribute slow to set
        self.layers = []
        rows = self.random_rows(seed)
        for units, name in zip(self.sizes[1:], self.activations):
            self.layers.append(Layer(self.weights, rows, units, name))
        self._last_good = [_ZERO] * len(self.weights)

    def __enter__(self) -> None:
        # `with self` keeps an interrupt or a thread out of buffers that are in use.
        if self._busy[0]:
            raise RuntimeError("the model is in use")
        self._busy[0] = True

    def __exit__(self, name: object, value: object, path: object) -> None:
        self._busy[0] = False

    def _run(self, x: "Vector") -> "Floats":
        # The forward pass. Returns the last layer's outputs, before any softmax.
        x = numbers("x", x, self.sizes[0])
        for i in range(len(x)):
            x[i] = (x[i] - self.input_offset[i]) * self.input_scale[i]
        if self.limits:
            _saturate(x, self.limits[0])
        for i in range(len(self.layers)):
            x = self.layers[i].forward(x)
            name = self.activations[i]
            # Saturating is slow. Softmax has no limit, and a ReLU's units share their high one.
            if name == "softmax" or not self.limits:
                continue
            if name != "relu" or max(x) > self.limits[i + 1][1][0]:
                _saturate(x, self.limits[i + 1])
        return x

    def results(self, x: "Vector") -> "Floats":
        # A new list of the outputs, in the units of the targets.
        with self:
            x = self._run(x)[:]
        if self.activations[-1] == "softmax":
            _softmax(x)
        for i in range(len(x)):
            x[i] = x[i] * self.output_scale[i] + self.output_offset[i]
        return x

    def predict(self, x: "Vector") -> "Answer":
        """A label, or a regressor's value or values."""
        if self.classes:
            with self:
                x = self._run(x)
                label = self.answer(x)
            return label  # on 1.19, a return from within would skip __exit__
        return self.answer(self.results(x))

    def _backpropagate(self, x: "Vector", targets: "Floats") -> "Floats":
        # Set every layer's errors. Returns the loss, and the squared length of its gradient.
        require("step" not in self.activations, "step has no gradient: use sigmoid")
        self._run(x)

        # The loss is the cross-entropy for softmax and sigmoid, or else half the squared error.
        # Either way, an error of the last layer is the output less its target.
        layer, name = self.layers[-1], self.activations[-1]
        if name == "softmax":
            _softmax(layer.outputs)
        is_probability = name in ("softmax", "sigmoid")
        loss = _ZERO
        for i, target in enumerate(targets):
            output = layer.outputs[i]
            if not self.classes:
                target = (target - self.output_offset[i]) / self.output_scale[i]
            self.check_target(target)
            layer.errors[i] = error = output - target
            if not is_probability:
                loss += error * error / 2
            elif target:
                loss -= target * math.log(output + 1e-30)
            if name == "sigmoid":
                loss -= (1 - target) * math.log(1 - output + 1e-30)
        if not is_probability:  # the cross-entropy's derivative cancels the slope
            layer.apply_slopes()

        size, later = _ZERO, None
        for layer in reversed(self.layers[self.frozen_layers :]):
            if later:
                later.pass_back(layer.errors)
                layer.apply_slopes()
            size += _squares(layer.errors) * (1 + _squares(layer.inputs))
            later = layer
        return [loss, size]

    def add_gradient(self, gradients: "Floats", rate: float) -> None:
        for layer in self.layers[self.frozen_layers :]:
            layer.add_gradient(gradients, rate)
        self.steps += 1

    # ---- Training

    def learn(self, x: "Vector", y: "Answer") -> float:
        """Learn one sample. Returns the loss before."""
        return self._descend(x, self.target(y))  # which allocates before the large frame

    def _descend(self, x: "Vector", targets: "Floats") -> float:
        with self:
            if not self._scaled and self.steps < 100:
                self._make_room(x, targets)
            loss, size = self._backpropagate(x, targets)
            # A step moves the outputs by `share` of their error, which large weights or inputs
            # make huge. Up to twice the default rate it is shortened, to keep what was learnt.
            error = _squares(self.layers[-1].errors) + 1e-30
            gain = max(size / error, self._gain, 1e-30)
            share = self.rate * gain
            if self.rate <= 0.02:
                most = 4 * self.rate * (1.5 + loss if self.classes else 1) if self._scaled else 1
                share = min(share, most)
            if share < 2 or not self._gain:
                self._last_good[:] = self.weights
            self._gain = min(gain, 4 * self._gain + 100) * 0.99  # a glitch is soon forgotten
            self._check_health(share < 2 or share * share * error < 1e5)
            self.add_gradient(self.weights, -share / gain)
        self.ranges = None
        return loss

    def fit(
        self,
        xs: "Rows",
        ys: "Rows",
        steps: int = 1000,
        batch_size: int = 8,
        optimizer: "Any" = None,
        progress: "Any" = None,
    ) -> "Network":
        """Train on `steps` mini-batches."""
        # After each, it calls progress(step, loss).
        xs, ys = by_position(xs), by_position(ys)
        optimizer = optimizer or Adam()
        require(isinstance(optimizer, Optimizer), "the optimizer must be one such as Adam(0.01)")
        self.targets(xs, ys)  # which refuses too few
        for row, x in enumerate(xs):
            numbers("sample %d" % row, x, self.sizes[0])
        if not (self._scaled or self.steps):
            self._adopt(xs, ys)
        max(self.targets(xs, ys))  # which refuses a bad one before anything is learnt
        self._scaled, self.limits = True, None
        weights, gradients = self.weights, self.weights[:]
        self._last_good[:] = weights
        for step in range(int(steps)):
            loss = _ZERO
            for i in range(len(gradients)):
                gradients[i] = _ZERO
            for row in self.batch(len(xs), batch_size):
                with self:
                    error, size = self._backpropagate(xs[row], self.target(ys[row]))
                    # An outlier counts, but it may not swamp the step.
                    rate = 1 / batch_size / max(1, math.sqrt(size) / 16)
                    self.add_gradient(gradients, rate)
                loss += error * rate
            if step == 0:
                first_loss = recent_loss = loss
            if loss <= first_loss:
                self._last_good[:] = weights
            recent_loss += (loss - recent_loss) / 8
            optimizer.update(weights, gradients)
            self._check_health(recent_loss < 5 * first_loss + 10)
            self.loss = loss
            if progress:
                progress(step + 1, loss)
        try:
            self.calibrate(xs)
        except ImportError:  # without its add-ons, this file has no other form to prepare for
            pass
        self.check_alive(xs, ys)
        return self

    def _check_health(self, condition: bool) -> None:
        if not condition:
            self.weights[:] = self._last_good
            raise ValueError("training diverged: lower the learning rate")

    # ---- Scaling, which brings any units to the size that the first weights suit

    def _adopt(self, xs: "Rows", ys: "Rows") -> None:
        # A new network takes its labels and scaling from the first data.
        output, units = self.activations[-1], list(range(self.sizes[-1]))
        if self.classes in ([], units) and all(map(is_single, ys)):
            labels = set(ys)
            is_binary = output == "sigmoid" and len(labels) == 2
            if (is_binary or len(units) > 1) and labels - set(self.classes):
                self.labels = sorted(labels)
        for i in range(self.sizes[0]):
            column = [float(x[i]) for x in xs]
            low, high = span(column)
            self.input_offset[i] = mean = sum([min(max(x, low), high) for x in column]) / len(xs)
            self.input_scale[i] = 2 / max(high - mean, mean - low) if high > low else 1.0
        if output == "linear" and not self.classes:
            for i, wanted in enumerate(zip(*self.targets(xs, ys))):
                self.output_offset[i] = sum(wanted) / len(xs)
                self.output_scale[i] = (max(wanted) - min(wanted)) / 4 or 1.0

    def _make_room(self, x: "Vector", targets: "Floats") -> None:
        # With no data to choose the scaling from, keep the first samples within 2 of zero.
        for i, value in enumerate(numbers("x", x, self.sizes[0])):
            size = abs(value - self.input_offset[i]) * self.input_scale[i]
            self.input_scale[i] /= max(size / 2, 1)
        if self.activations[-1] == "linear" and not self.classes:
            for i, value in enumerate(targets):
                self.output_scale[i] = max(self.output_scale[i], abs(value) / 2)

    # ---- Other forms of the weights

    def calibrate(self, xs: "Rows") -> None:
        # Widen `ranges`, which `quantize` needs, to cover these samples.
        _add_on("micronn_ranges").calibrate(self, xs)

    def quantize(self, xs: "Rows" = None, bits: int = 16) -> "Any":
        """The integer form, to cover `xs` too."""
        return _add_on("micronn_quantize").quantize(self, xs, bits)

    def get_weights(self) -> "Rows":
        # A (rows, biases) pair for each layer, with rows[unit][input].
        layers = []
        for layer, inputs in zip(self.layers, self.sizes):
            rows = [self.weights[i : i + 1 + inputs] for i in layer.starts]
            layers.append((rows, [row.pop(0) for row in rows]))  # a row starts with its bias
        return layers

    def set_weights(self, layers: "Rows") -> None:
        # Take weights in the form that `get_weights` gives.
        check_length("layers", layers, len(self.layers))
        weights = []
        for (rows, biases), inputs, units in zip(layers, self.sizes, self.sizes[1:]):
            check_length("rows", rows, units)
            for row, bias in zip(rows, numbers("a layer's biases", biases, units)):
                weights += [bias] + numbers("a row of weights", row, inputs)
        self.weights[:] = self._last_good[:] = weights
        self.ranges = self.limits = None
        self._scaled = True

    def header(self) -> "Rows":
        # The file's format, and its flags.
        return 3 if self.limits else 1, self._scaled + 2 * bool(self.ranges)

    def parts(self) -> "Rows":
        # The lists of numbers that the file holds.
        parts = [self.input_offset, self.input_scale, self.output_offset, self.output_scale]
        return (
            parts + [self.weights] + sum(map(list, (self.ranges or []) + (self.limits or [])), [])
        )


# ---- Optimisers


class Optimizer:
    # A rule whose update(weights, gradients) moves the weights downhill, in place.
    #
    # `momentum` and `decay` say how much of its past a running average keeps: that of each
    # gradient, and that of its square.

    weights: "Any" = None  # those that the averages are for

    def __init__(self, rate: float, momentum: float = 0, decay: float = 0) -> None:
        require(rate > 0, "the learning rate must be above 0")
        require(0 <= momentum < 1 and 0 <= decay < 1, "a decay must be from 0 to below 1")
        self.rate, self.momentum, self.decay = rate, momentum, decay

    def _averages(self, weights: "Floats") -> "Rows":
        # Those of the gradients and of their squares. They start at zero on meeting a network.
        if weights is not self.weights:
            self.weights = weights
            self._means = [_ZERO] * len(weights), [_ZERO] * len(weights)
            self.steps = 0
        return self._means


class SGD(Optimizer):
    # Step against the gradient.

    def __init__(self, rate: float = 0.1) -> None:
        super().__init__(rate)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        for i, gradient in enumerate(gradients):
            weights[i] -= self.rate * gradient


class Momentum(Optimizer):
    # Step against a velocity, which the gradients build up.

    def __init__(self, rate: float = 0.02, momentum: float = 0.9) -> None:
        super().__init__(rate, momentum)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        velocities, _ = self._averages(weights)
        for i, gradient in enumerate(gradients):
            velocities[i] = self.momentum * velocities[i] + gradient
            weights[i] -= self.rate * velocities[i]


class RMSProp(Optimizer):
    # Step against the gradient, divided by its recent size.

    def __init__(self, rate: float = 0.005, decay: float = 0.9) -> None:
        super().__init__(rate, 0, decay)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        _, squares = self._averages(weights)
        for i, gradient in enumerate(gradients):
            squares[i] += (1 - self.decay) * (gradient * gradient - squares[i])
            weights[i] -= self.rate * gradient / (math.sqrt(squares[i]) + 1e-8)


class Adam(Optimizer):
    # Step against the recent mean of the gradient, divided by its recent size.

    def __init__(self, rate: float = 0.01, beta1: float = 0.9, beta2: float = 0.999) -> None:
        super().__init__(rate, beta1, beta2)

    def update(self, weights: "Floats", gradients: "Floats") -> None:
        means, squares = self._averages(weights)
        # Both averages are corrected for having started at zero.
        self.steps += 1
        rate = self.rate / (1 - self.momentum**self.steps)
        correction = 1 - self.decay**self.steps
        for i, gradient in enumerate(gradients):
            means[i] += (1 - self.momentum) * (gradient - means[i])
            squares[i] += (1 - self.decay) * (gradient * gradient - squares[i])
            weights[i] -= rate * means[i] / (math.sqrt(squares[i] / correction) + 1e-8)


# ---- The .unn file, as docs/reference/format.md describes it

HEADER = "<BBBIIId"  # format, bits, frozen, steps, flags, bytes of text, rate


def checksum(file: "Any", size: int) -> bytes:
    # Adler-32, because several ports have no crc32.
    file.seek(0)
    low, high = 1, 0
    for at in range(0, size, 64):
        for byte in file.read(min(64, size - at)):
            low += byte
            high += low
        low %= 65521
        high %= 65521
    return struct.pack("<HH", low, high)


def _write(model: "Any", path: str) -> None:
    fields = [" ".join(map(str, model.sizes)), " ".join(model.activations), model.notes]
    for label in model.classes:
        fields.append("'" + label if isinstance(label, str) else str(label))
    text = "\0".join(fields).encode()
    require(text.count(b"\0") < len(fields), "labels and notes cannot hold NUL")
    version, flags = model.header()
    header = struct.pack(
        HEADER, version, model.bits, model.frozen, model.steps, flags, len(text), model.rate
    )
    file = open(path, "w+b")  # noqa: SIM115 - closed before it is removed
    try:
        with file:
            file.write(b"\x89UNN" + header + text)
            for part in model.parts():
                file.write(part if model.bits else array("d", part))
            file.write(checksum(file, file.seek(0, 1)))
            try:  # a float network's lists are anyone's to change
                model.bits or _read(file)
            except MemoryError:
                pass
            if hasattr(os, "fsync"):
                file.flush()
                os.fsync(file)
    except (OSError, ValueError):
        os.remove(path)
        raise


def _fault(path: str) -> "Any":
    # Why the file cannot be read, as an exception, or None if it is whole.
    try:
        with open(path, "rb") as file:
            start = file.read(5)
            size = file.seek(0, 2) - 4
            require(start[:4] == b"\x89UNN"[: len(start)], "%s is not a micronn model", path)
            require(start[4:] != b"\4", "%s is in graph format: it must be compiled", path)
            require(start[4:] in b"\1\3", "%s is in a newer format: update micronn", path)
            is_whole = size > 27 and checksum(file, size) == file.read()
            require(is_whole, "%s is damaged or truncated", path)
    except (OSError, ValueError) as fault:
        return fault


def _read(file: "Any") -> "Any":
    size = file.seek(0, 2) - 4
    file.seek(4)
    version, bits, frozen, steps, flags, length, rate = struct.unpack(HEADER, file.read(23))
    shape, names, notes, *texts = file.read(min(length, size)).decode().split("\0")
    sizes = list(map(int, shape.split()))
    *hidden, output = names.split()
    labels = [text[1:] if text[:1] == "'" else int(text) for text in texts] or None
    require(sum([a * b for a, b in zip(sizes, sizes[1:] + [1])]) < size, "it is too short")
    if bits:
        model = _add_on("micronn_integer").read(file, sizes, hidden, output, labels, bits, flags)
    else:
        model = Network(sizes, hidden, output, 0, labels)
        model.rate, model.steps, model._scaled = rate, steps, flags & 1
        for name, mark in ("ranges", flags), ("limits", version):
            if mark & 2:
                setattr(model, name, [[[0] * units, [0] * units] for units in sizes])
        for part in model.parts():
            for i in range(len(part)):
                (part[i],) = array("d", file.read(8))
    require(file.seek(0, 1) == size, "its length is wrong")
    model.frozen, model.notes = frozen, notes
    return model


def load(path: "Any") -> "Any":
    """Read a .unn file of either form."""
    # If a save was cut short, its spare stands in.
    path = str(path)
    fault = _fault(path)
    if fault:
        path += ".new"
        if " format: " in str(fault) or _fault(path):
            raise fault
    if not hasattr(os, "replace"):  # a board's garbage would split the room for the weights
        gc.collect()
    with open(path, "rb") as file:
        try:
            return _read(file)
        except ValueError as error:
            raise ValueError("%s is damaged: %s" % (path, error)) from None


# ---- Add-ons


def _add_on(name: str) -> "Any":
    try:
        from micronn_loader import add_on
    except ImportError:
        raise ImportError("copy %s.py and the other micronn_*.py files too" % name) from None
    return add_on(name)


def __getattr__(name: str) -> "Any":
    # Loads micronn.IntegerNetwork when a program first asks for it.
    if name != "IntegerNetwork":
        raise AttributeError(name)
    return _add_on("micronn_integer").IntegerNetwork
