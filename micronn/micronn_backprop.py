"""The integer form's learning, as kernels: see micronn_kernels.py for their conventions."""

# A step is the forward pass, then the errors of the outputs, then a descent through the layers.

from micronn_integer import DIVERGED
from micronn_loader import add_on, const, micropython, ptr16, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

    from micronn_integer import IntegerNetwork

# Learning has a plan of its own in the arena, which starts with these fields.
_PAD = const(0)
_SLOTS = const(1)  # from a value to its error, and from a bias to its shift
_TO_BIAS = const(2)  # from a value
_STATE = const(3)  # where the model's is
_TARGETS = const(4)
_LAST = const(5)

# From _LAST on, it has a record of these fields for each layer, the last first.
_FIRST = const(0)  # of its values
_STOP = const(1)
_ACTIVATION = const(2)
_DEPTH = const(3)  # 0 for the inputs, 1 for the first layer
_ZERO = const(4)  # a weight of 0, as it is stored
_ROW = const(5)  # from an input's value to its weight in the first unit's row
_BIAS_POINT = const(6)  # beside a unit's shift, the bits that a bias has below a 1
_WEIGHT_SHIFT = const(7)  # how much further an update of a weight is shifted than that of a bias
_BACK_SHIFT = const(8)  # likewise, beside the bias's bits, for an error that is passed back
_LEAST_SHIFT = const(9)  # keeps those errors from overflowing
_MOVES_WEIGHTS = const(10)  # 1 or 0
_RECORD = const(11)

# A model's state.
_DITHER = const(1)
_MANTISSA = const(2)
_HALVINGS = const(3)

# The kinds of slope.
_RELU = const(0)
_LINEAR = const(1)
_LEAKY_RELU = const(2)
_CURVE = const(3)
_ACTIVATIONS = {"relu": _RELU, "linear": _LINEAR, "leaky_relu": _LEAKY_RELU}

GOLDEN = const(165902235)  # the golden section of 2 ** 28, by which the dither advances


@micropython.viper
def _address(buffer: ptr32) -> uint:
    # This file may be bytecode while micronn_kernels is not.
    return uint(buffer)


@micropython.viper
def _compare(unit: int, error: int, arena_at: uint) -> int:
    # Sets the outputs' errors, times the rate's mantissa, and returns the loss. The target is the
    # class `right`, or if that is negative a value for each output. The first two arguments arrive
    # as the plan's address, and `right`.
    plan = ptr32(unit)
    right = error
    arena = ptr32(arena_at)
    pad = plan[_PAD]
    state = plan[_STATE]
    arena[state] = arena[state] + 1 & 0x1FFFFFFF
    mantissa = arena[state + _MANTISSA]
    targets = plan[_TARGETS]
    outputs = plan[_LAST + _FIRST]
    errors = plan[_SLOTS] + outputs
    unit = plan[_LAST + _STOP] - outputs
    hot = right if unit - 1 else 1 - right
    loss = 0
    while unit:
        unit -= 1
        if right < 0:
            error = arena[targets + unit]
        else:
            error = 0 if unit - hot else 4096
        error = error - arena[outputs + unit] << pad >> pad
        arena[errors + unit] = error * mantissa >> 11
        loss += (error >> 2) * error >> 14
    return loss


@micropython.viper
def _descend(
    j: int, carry: int, arena_at: uint, weights_at: uint, work: int, curves: object
) -> object:
    # From the last layer down, each unit passes its error back and moves its bias and weights.
    # Only the first two arguments are sure of a register: they arrive as the plan's address,
    # and how many layers are frozen.
    plan = ptr32(j)
    frozen = carry
    arena = ptr32(arena_at)
    weights = ptr16(weights_at)
    pad = plan[_PAD]
    slots = plan[_SLOTS]
    to_bias = plan[_TO_BIAS] << pad >> pad
    dither = plan[_STATE] + _DITHER
    halvings = (arena[dither + (_HALVINGS - _DITHER)] << pad >> pad) + 28
    layer = _LAST
    while True:
        before = layer + _RECORD
        first = unit = plan[layer]
        stop = plan[layer + _STOP]
        start = plan[before]
        end = plan[before + _STOP]
        row = plan[layer + _ROW] << pad >> pad
        bias_point = plan[layer + _BIAS_POINT] << pad >> pad
        weight_shift = plan[layer + _WEIGHT_SHIFT] << pad >> pad
        back_shift = plan[layer + _BACK_SHIFT] << pad >> pad
        zero = plan[layer + _ZERO]
        outside = 0 - zero - zero  # the bits that no stored weight has
        activation = plan[layer + _ACTIVATION]
        if not activation - _CURVE:
            slopes = ptr32(curves[first - work].slopes())
        goes_deeper = plan[before + _DEPTH] - frozen
        heeds_zeros = plan[before + _ACTIVATION] if goes_deeper else 0  # a relu at 0 is dead

        while unit - stop:
            j = unit + slots
            error = arena[0 + j] if activation or arena[unit] else 0
            arena[0 + j] = 0
            if error:
                # From an error in the unit's value to one in its sum.
                error = error << pad >> pad
                if error + 32767 >> 16:
                    error = 32767 if error > 0 else -32767
                if activation >> 1:
                    if activation == _CURVE:
                        error = error * slopes[unit - first] + 8192 >> 14
                    elif arena[unit] << pad <= 0:  # leaky_relu
                        error = error * 164 + 8192 >> 14

                # How far to shift an update of the bias, and one of a weight.
                carry = arena[dither] + GOLDEN & 0xFFFFFFF
                arena[dither] = carry
                j = unit + to_bias
                scale = (arena[j + slots] << pad >> pad) + bias_point
                bias_shift = halvings - scale
                shift = bias_shift + weight_shift
                push = error
                while shift > 28 or bias_shift > 28:
                    push = (carry >> (shift & 15) & 1) + push >> 1
                    shift -= 1
                    bias_shift -= 1
                if bias_shift < 0:
                    bias_shift = 0
                if shift < 0:
                    shift = 0

                bias = ((carry >> 28 - bias_shift) + (push << 14) >> bias_shift) + arena[0 + j]
                bias = bias << pad >> pad
                if not bias + 0x10000000 >> 29:
                    arena[0 + j] = bias

                if goes_deeper:
                    scale += back_shift
                    if scale < plan[layer + _LEAST_SHIFT]:
                        scale = plan[layer + _LEAST_SHIFT]
                    elif scale > 28:
                        scale = 28
                    rounding = (1 << scale >> 1) - zero * error

                # What a weight is too coarse to take is carried on to the next one, from a
                # dithered start, so that small updates add up.
                push *= plan[layer + _MOVES_WEIGHTS]
                mask = (1 << shift) - 1
                carry >>= 28 - shift
                j = start
                while end - j:
                    value = arena[0 + j]
                    if value or heeds_zeros:
                        if goes_deeper:
                            share = weights[row + j] * error + rounding >> scale
                            arena[slots + j] = arena[slots + j] + share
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


def words(model: "IntegerNetwork") -> int:
    """How much of the arena learning takes beside its pass: the errors, and a plan."""
    return model.slots + _LAST + _RECORD * len(model.sizes)


class Learner:
    """A model's learning. It has buffers of its own, so that an interrupt may predict meanwhile."""

    targets: "Any" = None

    def __init__(self, model: "IntegerNetwork") -> None:
        arena, forward = model.arena, add_on("micronn_kernels").Pass(model)
        self.model, self.work = model, forward.work
        errors = arena.take(model.slots)
        self.plan = arena.take(_LAST + _RECORD * len(model.sizes))
        self.write_plan()

        is_chance = model.classes and model.activations[-1] in ("sigmoid", "softmax")
        aim = model.live.index if is_chance else self.aim()
        compare = model.precise.comparing(_compare, self.work) if model.precise else _compare
        addresses = arena.addresses
        if isinstance(_address(errors), int) != model.native:
            addresses = _address(arena.words), _address(model.weights)
        unread = model.target_layer.slots_in(errors)  # somewhere for the outputs to go
        self.forward = forward.entry(forward.giving(unread))
        parts: Any = model, self.forward, aim, compare, _descend
        self.parts = parts + (_address(self.plan), self.work, forward.others) + addresses

    def write_plan(self) -> None:
        model, plan, work = self.model, self.plan, self.work
        plan[_PAD] = add_on("micronn_kernels").pad_for(_address)
        plan[_SLOTS] = model.slots
        plan[_TO_BIAS] = model.arena.start - work
        plan[_STATE] = model.arena.start + 2 * model.slots
        plan[_TARGETS] = work + model.target_layer.first
        for depth, layer in enumerate([model.input_layer] + model.layers):
            record = plan[len(plan) - _RECORD * (depth + 1) :]
            record[_FIRST] = work + layer.first
            record[_STOP] = work + layer.stop
            record[_DEPTH] = depth
            record[_ACTIVATION] = _ACTIVATIONS.get(layer.activation, _CURVE)
            if not depth:
                continue
            point, pace = layer.before.point, model.paces[3 * depth - 3 : 3 * depth]
            halvings, back_halvings, is_still = pace or (0, 0, 0)
            record[_ZERO] = 1 << layer.weight_bits
            record[_ROW] = layer.first_weight - layer.before.first - work
            record[_BIAS_POINT] = layer.sum_point - halvings
            record[_WEIGHT_SHIFT] = 2 * point - 14 - layer.dropped_bits
            record[_BACK_SHIFT] = layer.dropped_bits - point + halvings + back_halvings
            record[_LEAST_SHIFT] = max(0, layer.weight_bits + 15 - layer.spare_bits)
            record[_MOVES_WEIGHTS] = not is_still
        # The cross-entropy's derivative cancels the slope of a probability.
        if layer.activation in ("sigmoid", "softmax"):
            record[_ACTIVATION] = _LINEAR

    def aim(self) -> "Any":
        """The function that takes any y, which most classifiers never need."""
        self.targets = self.targets or add_on("micronn_targets").Targets(self.model, self.work)
        return self.targets.aim

    @micropython.viper
    def learn(self, x: object, y: object) -> object:
        """A model's learn."""
        model, forward, aim, compare, descend, plan, work, curves, arena_at, weights_at = self.parts
        if model.overshoots:
            raise ValueError(DIVERGED)
        forward(x)
        try:
            right = aim(y)
        except ValueError:  # it is no label, but it may be a vector
            right = self.aim()(y)
        loss = compare(plan, right, arena_at)
        descend(plan, model.frozen_layers, arena_at, weights_at, work, curves)
        return loss
