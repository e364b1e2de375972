"""The integer form's learning, as kernels: see micronn_kernels.py for their conventions."""

# A step is the forward pass, then the errors of the outputs, then a descent through the layers.

from array import array

from micronn import is_single
from micronn_integer import zeros
from micronn_loader import add_on, const, micropython, ptr16, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

    from micronn import Answer, Vector
    from micronn_integer import IntegerNetwork

# A plan has a record of these fields for each layer, the last first.
_FIRST = const(0)
_STOP = const(1)
_PAD = const(2)
_ACTIVATION = const(3)
_POINT = const(4)
_SUM_POINT = const(5)
_ZERO = const(6)  # a weight of 0, as it is stored
_ROW = const(7)  # from an input's slot to its weight in the first unit's row
_LEAST_SHIFT = const(8)  # keeps the errors that are passed back from overflowing
_DEPTH = const(9)  # 0 for the inputs, 1 for the first layer
_RECORD = const(10)

# The kinds of slope.
_RELU = const(0)
_LINEAR = const(1)
_LEAKY_RELU = const(2)
_CURVE = const(3)
_ACTIVATIONS = {"relu": _RELU, "linear": _LINEAR, "leaky_relu": _LEAKY_RELU}

_GOLDEN = const(165902235)  # the golden section of 2 ** 28, by which the dither advances


@micropython.viper
def _address(buffer: ptr32) -> uint:
    # This file may be bytecode while micronn_kernels is not.
    return uint(buffer)


@micropython.viper
def _compare(right: int, parts: object) -> int:
    # Sets the outputs' errors, times the rate's mantissa, and returns the loss. The target is the
    # class `right`, or if that is negative a value for each output.
    outputs_at, targets_at, errors_at, mantissa_at, steps_at, plan_at = parts
    outputs = ptr32(uint(outputs_at))
    errors = ptr32(uint(errors_at))
    mantissa = ptr32(uint(mantissa_at))[0]
    steps = ptr32(uint(steps_at))
    steps[0] = steps[0] + 1 & 0x1FFFFFFF
    plan = ptr32(uint(plan_at))
    pad = plan[_PAD]
    unit = plan[_STOP]
    unit -= plan[_FIRST]
    hot = right if unit - 1 else 1 - right
    loss = 0
    while unit:
        unit -= 1
        if right < 0:
            error = ptr32(uint(targets_at))[unit]
        else:
            error = 0 if unit - hot else 4096
        error -= outputs[unit]
        if pad:
            error = error << 32 >> 32
        errors[unit] = error * mantissa >> 11
        loss += (error >> 2) * error >> 14
    return loss


@micropython.viper
def _descend(j: int, carry: int, frozen: int, parts: object) -> object:
    # From the last layer down, each unit passes its error back and moves its bias and weights.
    # `j` and `carry` are arguments only because the first two get the registers.
    (
        weights_at,
        work_at,
        errors_at,
        biases_at,
        shifts_at,
        dither_at,
        halvings_at,
        plan_at,
        curves,
    ) = parts
    weights = ptr16(uint(weights_at))
    work = ptr32(uint(work_at))
    errors = ptr32(uint(errors_at))
    biases = ptr32(uint(biases_at))
    shifts = ptr32(uint(shifts_at))
    dither = ptr32(uint(dither_at))
    plan = ptr32(uint(plan_at))
    pad = plan[_PAD]
    halvings = (ptr32(uint(halvings_at))[0] << pad >> pad) + 28
    layer = 0
    while True:
        before = layer + _RECORD
        first = unit = plan[layer + _FIRST]
        stop = plan[layer + _STOP]
        start = plan[before + _FIRST]
        end = plan[before + _STOP]
        point = plan[before + _POINT]
        row = plan[layer + _ROW]
        zero = plan[layer + _ZERO]
        outside = 0 - zero - zero  # the bits that no stored weight has
        activation = plan[layer + _ACTIVATION]
        if not activation - _CURVE:
            slopes = ptr32(curves[first].slopes())
        goes_deeper = plan[before + _DEPTH] - frozen
        heeds_zeros = plan[before + _ACTIVATION] if goes_deeper else 0  # a relu at 0 is dead

        while unit - stop:
            error = errors[unit] if activation or work[unit] else 0
            errors[unit] = 0
            if error:
                # From an error in the unit's value to one in its sum.
                if pad:
                    error = error << 32 >> 32
                if error + 32767 >> 16:
                    error = 32767 if error > 0 else -32767
                if activation >> 1:
                    if activation == _CURVE:
                        error = error * slopes[unit - first] + 8192 >> 14
                    elif work[unit] << pad <= 0:  # leaky_relu
                        error = error * 164 + 8192 >> 14

                # How far to shift an update of the bias, and one of a weight.
                carry = dither[0] + _GOLDEN & 0xFFFFFFF
                dither[0] = carry
                scale = shifts[unit] + plan[layer + _SUM_POINT]
                bias_shift = halvings - scale
                shift = bias_shift + point + point - 14
                push = error
                while shift > 28 or bias_shift > 28:
                    push = (carry >> (shift & 15) & 1) + push >> 1
                    shift -= 1
                    bias_shift -= 1
                if bias_shift < 0:
                    bias_shift = 0
                if shift < 0:
                    shift = 0

                bias = ((carry >> 28 - bias_shift) + (push << 14) >> bias_shift) + biases[unit]
                if pad:
                    bias = bias << 32 >> 32
                if not bias + 0x10000000 >> 29:
                    biases[unit] = bias

                if goes_deeper:
                    scale -= point
                    if scale < plan[layer + _LEAST_SHIFT]:
                        scale = plan[layer + _LEAST_SHIFT]
                    rounding = (1 << scale >> 1) - zero * error

                # What a weight is too coarse to take is carried on to the next one, from a
                # dithered start, so that small updates add up.
                mask = (1 << shift) - 1
                carry >>= 28 - shift
                j = start
                while end - j:
                    value = work[0 + j]
                    if value or heeds_zeros:
                        if goes_deeper:
                            share = weights[row + j] * error + rounding >> scale
                            errors[0 + j] = errors[0 + j] + share
                        if pad:
                            value = value << 32 >> 32
                        carry = value * push + carry
                        weight = carry >> shift
                        if weight:
                            carry &= mask
                            weight += weights[row + j]
                            if weight & outside:
                                weight = 0 if weight < 0 else -1 - outside
                            weights[row + j] = weight
                    j = 1 + j
            row += first - start
            unit += 1
        if not goes_deeper:
            break
        layer = before


def _addresses(*buffers: "Any") -> "Any":
    return tuple(map(_address, buffers))


def _plan(model: "IntegerNetwork", pad: int) -> "Vector":
    plan = array("i")
    for depth, layer in enumerate([model.input_layer] + model.layers):
        # The cross-entropy's derivative cancels the slope of a probability.
        is_probability = layer is model.layers[-1] and layer.activation in ("sigmoid", "softmax")
        record = zeros(_RECORD)
        record[_FIRST] = layer.first
        record[_STOP] = layer.stop
        record[_PAD] = pad
        record[_DEPTH] = depth
        record[_ACTIVATION] = (
            _LINEAR if is_probability else _ACTIVATIONS.get(layer.activation, _CURVE)
        )
        record[_POINT] = layer.point
        if layer.before:
            record[_SUM_POINT] = layer.sum_point
            record[_ZERO] = 1 << layer.weight_bits
            record[_ROW] = layer.first_weight - layer.before.first
            record[_LEAST_SHIFT] = max(0, layer.weight_bits + 15 - layer.spare_bits)
        plan = record + plan
    return plan


class Learner:
    """A model's learning. It has buffers of its own, so that an interrupt may predict meanwhile."""

    def __init__(self, model: "IntegerNetwork") -> None:
        kernels = add_on("micronn_kernels")
        last, targets = model.layers[-1], model.target_layer
        work, errors = zeros(model.slots), zeros(model.slots)
        plan = _plan(model, kernels.pad_for(_address))
        forward = kernels.Forward(model, work, targets.slots_in(work))
        self.kept = errors, plan, model.parts()  # the collector does not follow an address
        self.model = model
        if not model.classes:
            self.targets = kernels.Intake("y", model, targets, errors)
            self.single = [0]

        comparing = _addresses(last.slots_in(work), targets.slots_in(errors), last.slots_in(errors))
        comparing += _addresses(model.mantissa, model.samples, plan)
        descending = _addresses(model.weights, work, errors, model.offsets, model.shifts)
        descending += _addresses(model.dither, model.halvings, plan) + (forward.curves,)
        aim = model.classes.index if model.classes else self.aim
        self.parts = forward.fill_outputs, aim, model, _compare, comparing, _descend, descending

    @micropython.viper
    def learn(self, x: object, y: object) -> object:
        """A model's learn."""
        forward, aim, model, compare, comparing, descend, descending = self.parts
        forward(x)
        try:
            right = aim(y)
        except ValueError:  # it is no label, but it may be a vector
            right = self.aim(y)
        loss = compare(right, comparing)
        descend(0, 0, model.frozen_layers, descending)
        return loss

    def aim(self, y: "Answer") -> int:
        """The class to learn. A regressor scales its targets instead, and gives -1."""
        model = self.model
        if model.classes:
            return model.class_of(model.answer(model.target(y)))
        if isinstance(y, int) or (model.sizes[-1] == 1 and is_single(y)):
            self.single[0] = y
            y = self.single
        self.targets.read(y)
        return -1
