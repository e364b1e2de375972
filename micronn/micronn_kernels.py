"""The integer form's forward pass, as kernels: see micronn_loader.py."""

# A model keeps its words in one array, the arena. Viper is slow to open an array or to find a
# global, so addresses and other kernels arrive as arguments. A kernel finds the rest in its plan,
# which is a part of the arena.
#
# A 64-bit machine loads a word without its sign. There `pad` is 32, and shifting by it puts the
# sign back. Viper tests `a - b` in half the instructions of `a != b`.

import sys
from array import array

from micronn import NOT_SEQUENCES, numbers
from micronn_integer import IN_USE, zeros
from micronn_loader import add_on, const, micropython, ptr8, ptr16, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

    from micronn import Vector
    from micronn_integer import IntegerNetwork, Layer

# The arena starts with these fields.
_PAD = const(0)
_WEIGHT_BYTES = const(1)  # or 0 in bytecode, which cannot move a pointer
_IS_PRECISE = const(2)
_NUMBERS = const(3)  # the model's offsets, shifts and state

# A plan says where one pass through the model works. It starts with the plan of its inputs' reader,
# which has these fields among those of micronn_readings.py.
_CALLS = const(0)  # counts the passes
_TOTAL = const(1)  # of the scaled inputs
_VALUES = const(2)  # where they start
_CENTRES = const(3)
_ZOOMS = const(4)
_COUNT = const(6)

# These come next.
_RECORDS = const(19)  # where they start
_OUTPUTS = const(20)  # where the last layer's values start
_OUTPUT_COUNT = const(21)
_OUTPUT_CENTRES = const(22)
_SHARES = const(23)  # where softmax works, so that a pass that only chooses cannot disturb it
_PLAN = const(24)

# After the plan comes a record of these fields for each layer.
_FIRST = const(0)  # of its values
_STOP = const(1)
_HIGH = const(2)
_ACTIVATION = const(3)
_WEIGHT_BITS = const(4)
_RECORD = const(5)

# What an activation does with a sum below zero, or one that is too large.
_RELU = const(0)
_LEAKY_RELU = const(1)
_LINEAR = const(2)
_BOUNDED = const(3)
_ACTIVATIONS = {"relu": _RELU, "leaky_relu": _LEAKY_RELU, "linear": _LINEAR}

_TRIES = const(8)  # at a prediction that interrupts keep spoiling

_Reader: "Any" = add_on("micronn_readings").Reader


@micropython.viper
def address(buffer: ptr32) -> uint:
    """Where a buffer is. Bytecode keeps the buffer itself."""
    return uint(buffer)


NATIVE = isinstance(address(array("i", [0])), int)


def pad_for(address: "Any") -> int:
    """The `pad` for the kernels of a file, given that file's own `address` function."""
    return 32 if sys.maxsize >> 32 and isinstance(address(array("i", [0])), int) else 0


class Arena:
    """A model's numbers, with room for this many passes and `more` words."""

    def __init__(self, model: "IntegerNetwork", passes: int, more: int) -> None:
        slots = model.slots
        more += passes * (_PLAN + _RECORD * len(model.layers) + slots)
        self.words = words = zeros(_NUMBERS + 2 * slots + 4 + more)
        words[_PAD] = pad_for(address)
        words[_WEIGHT_BYTES] = model.bits // 8 if NATIVE and not model.precise else 0
        words[_IS_PRECISE] = bool(model.precise)
        self.used = self.start = _NUMBERS
        model.offsets, model.shifts, model.state = map(self.take, (slots, slots, 4))
        self.addresses = address(words), address(model.weights)
        self.weights = model.weights  # the collector does not follow an address

    def take(self, count: int) -> "Vector":
        """A view of the next free words."""
        self.used += count
        return memoryview(self.words)[self.used - count : self.used]


# ---- Readings: value = floor(reading * 2 ** zoom) - centre, within a layer's limits


class Intake(_Reader):
    """Scales any sequence of numbers into the slots of the inputs, or of the targets."""

    def __init__(
        self, name: str, model: "IntegerNetwork", layer: "Layer", plan: "Vector", work: int
    ) -> None:
        centres = _NUMBERS + layer.first
        fields = [work + layer.first, centres, centres + model.slots, 0, layer.size, layer.high]
        fields += not model.precise, True, True  # precise values are too large to add up
        super().__init__(plan, model.arena.words, fields)
        self.name = name

    def read(self, x: "Vector") -> None:
        """Scale what the kernel does not know by itself, or say what is wrong with it."""
        if not self.takes(x):
            self.takes(self._listed(x))

    def _listed(self, x: "Vector") -> "Vector":
        try:
            x = None if isinstance(x, NOT_SEQUENCES) else list(x)
        except TypeError:
            x = None
        for i, value in enumerate(numbers(self.name, x, self.plan[_COUNT])):
            if not isinstance(x[i], int):
                x[i] = value
        return x

    def give_up(self) -> None:
        raise RuntimeError(IN_USE)


# ---- Layers


@micropython.viper
def _weigh(total: int, value_at: int, weights_at: uint, others: object) -> int:
    # Runs the layers, and returns the class that the last one chooses. Only the first two arguments
    # are sure of a register. They arrive as the addresses of the plan and the arena.
    plan = ptr32(total)
    arena = ptr32(value_at)
    weight = ptr16(weights_at)
    pad = arena[_PAD]
    weight_bytes = arena[_WEIGHT_BYTES]
    is_wide = weight_bytes >> 1
    first = work = plan[_VALUES]
    to_bias = plan[_CENTRES] - work
    to_shift = plan[_ZOOMS] - work
    passed_on = plan[_TOTAL]
    layer = plan[_RECORDS]
    position = 0
    while True:
        begin = first
        first = unit = arena[layer]
        stop = arena[layer + _STOP]
        activation = arena[layer + _ACTIVATION]
        is_unbounded = activation - _BOUNDED
        high = arena[layer + _HIGH]
        low = -1 - high
        excess = passed_on << arena[layer + _WEIGHT_BITS]  # each weight has 2 ** weight_bits added
        passed_on = 0
        if weight_bytes:
            begin_at = (begin << 2) + int(arena)
            end_at = (first << 2) + int(arena)
        elif arena[_IS_PRECISE]:
            others[0].weigh(first - work, work)
            unit = stop
            total = arena[stop - 1] << pad >> pad

        while unit - stop:
            total = arena[unit + to_bias] - excess
            if is_wide:
                value_at = begin_at
                while True:
                    total = weight[0] * ptr32(value_at)[0] + total
                    total = weight[1] * ptr32(value_at)[1] + total
                    total = weight[2] * ptr32(value_at)[2] + total
                    total = weight[3] * ptr32(value_at)[3] + total
                    weight = ptr16(int(weight) + 8)
                    value_at += 16
                    if not end_at - value_at:
                        break
            elif weight_bytes:
                value_at = begin_at
                while end_at - value_at:
                    total = ptr8(weight)[0] * ptr32(value_at)[0] + total
                    total = ptr8(weight)[1] * ptr32(value_at)[1] + total
                    total = ptr8(weight)[2] * ptr32(value_at)[2] + total
                    total = ptr8(weight)[3] * ptr32(value_at)[3] + total
                    weight = ptr16(int(weight) + 4)
                    value_at += 16
            else:
                for i in range(begin, first):
                    total += weight[position] * arena[i]
                    position += 1
            if pad:
                total = total << 32 >> 32
            value_at = arena[unit + to_shift]
            if value_at >> 5:  # most processors heed only 5 bits of a shift
                value_at = 31
            total >>= value_at
            if low & total:  # it is negative, or too large
                if not total >> 30:
                    total = high
                elif not activation:  # relu
                    total = 0
                elif activation == _LEAKY_RELU:
                    total = total * 41 + 2048 >> 12 if total > -99 * high else low
                elif total < low:
                    total = low
            arena[unit] = total
            if is_unbounded:  # other sums are too large to add up
                passed_on += total
            unit += 1

        if not plan[_OUTPUTS] - first:
            break
        if not is_unbounded:
            passed_on = int(others[first - work].apply()) & arena[_IS_PRECISE] - 1
        layer += _RECORD

    # The class is that of the first of the highest sums, or for a single sum its sign.
    if not plan[_OUTPUT_COUNT] - 1:
        return int(total > 0)
    unit -= 1
    best = unit
    while unit - first:
        unit -= 1
        rival = arena[unit]
        if pad:
            rival = rival << 32 >> 32
        if not rival - total >> 30:  # it is no lower
            total = rival
            best = unit
    return best - first


# ---- Outputs


@micropython.viper
def decay(stop: int, first: int, powers_at: uint) -> int:
    """Turn each power, from 0 to 65535, into 16384 * exp(-power / 4096). Returns their total."""
    # A shift for the whole halvings, and a cubic for the part of one that is left. The compiler
    # traces this function, so it must not branch on a power.
    powers = ptr32(powers_at)
    total = 0
    while stop - first:
        stop -= 1
        halvings = powers[0 + stop] * 5909 >> 12
        part = halvings & 4095
        cubic = (11330 - ((3785 - (part * 647 >> 12)) * part >> 12)) * part >> 12
        result = 16384 - cubic >> (halvings >> 12)
        powers[0 + stop] = result
        total += result
    return total


# The next two kernels give a pass's answer, as those of micronn_outputs.py do with the same
# arguments. The first two of those arrive as the class, and the plan's address.


@micropython.viper
def _give_chances(unit: int, value: int, arena_at: object, out: object, decay: object) -> object:
    # Softmax, whose probabilities are in 4096ths.
    plan = ptr32(value)
    arena = ptr32(uint(arena_at))
    outputs = ptr32(out)
    first = plan[_OUTPUTS]
    shares = plan[_SHARES]
    top = arena[first + unit]
    unit = plan[_OUTPUT_COUNT]
    while unit:
        unit -= 1
        value = top - arena[first + unit] & 0x3FFFFFFF  # which needs no signs
        if value >> 16:
            value = 65535
        arena[shares + unit] = value
    unit = plan[_OUTPUT_COUNT]
    total = int(decay(shares + unit, shares, arena_at))
    if not total:  # an interrupt has changed the scores, so the pass will be repeated
        return out
    half = total >> 1
    while unit:
        unit -= 1
        value = ((arena[shares + unit] << 12) + half) // total
        arena[first + unit] = value  # for learning
        outputs[0 + unit] = value
    return out


@micropython.viper
def give_floats(
    best: object, plan_at: object, arena_at: object, parts: object, decay: object
) -> object:
    """The probabilities as a new list of floats. This is the least code that does that quickly."""
    give, outputs, exponents, join = parts
    give(best, plan_at, arena_at, outputs, decay)
    results = []
    i = 0
    for exponent in exponents:
        results.append(join(outputs[i], exponent))
        i += 1
    return results


# ---- The whole pass


class Pass:
    """A plan, and the buffer of values that it works in."""

    def __init__(self, model: "IntegerNetwork") -> None:
        arena, last = model.arena, model.layers[-1]
        start = arena.used
        self.plan = plan = arena.take(_PLAN)
        records = arena.take(_RECORD * len(model.layers))
        self.work = work = arena.used
        values = arena.take(model.slots)
        self.model, self.intake = model, Intake("x", model, model.input_layer, plan, work)
        self.others: dict[int, Any] = {0: model.precise}  # and each curve, by its first slot
        for layer in model.layers:
            records[_FIRST] = work + layer.first
            records[_STOP] = work + layer.stop
            records[_HIGH] = layer.high
            # A layer with fine bits comes from micronn_precise.py with its activation applied.
            activation = _ACTIVATIONS.get(layer.activation, _BOUNDED)
            records[_ACTIVATION] = _LINEAR if layer.fine_bits else activation
            records[_WEIGHT_BITS] = layer.weight_bits
            records = records[_RECORD:]
            if layer.is_bounded and layer.activation != "softmax":
                self.others[layer.first] = add_on("micronn_curves").Curve(layer, values)
        plan[_RECORDS] = start + _PLAN
        plan[_OUTPUTS] = work + last.first
        plan[_OUTPUT_COUNT] = last.size
        plan[_OUTPUT_CENTRES] = _NUMBERS + model.target_layer.first
        plan[_SHARES] = work + model.target_layer.first

    def giving(self, out: "Vector") -> "Any":
        """A kernel that puts the outputs in `out`, and its arguments after the first."""
        if self.model.activations[-1] != "softmax":
            return add_on("micronn_outputs").giving(self, out)
        return _give_chances, address(self.plan), self.model.arena.addresses[0], out, decay

    def entry(self, giving: "Any", labels: "Any" = None) -> "Any":
        """A function of x that chooses among the labels, or without any answers by `giving`."""
        parts: Any = (self.intake,) + self.intake.scaling + (_weigh, address(self.plan))
        parts += self.model.arena.addresses + (self.others, bool(labels) or labels, labels, giving)

        @micropython.viper
        def run(x: object) -> object:
            # fmt: off
            (intake, scale, intake_at, words_at, single,
             weigh, plan_at, arena_at, weights_at, others,
             chooses, labels, giving) = parts
            # fmt: on
            plan = ptr32(uint(plan_at))
            tries = _TRIES
            while True:  # until no interrupt has used the same buffer meanwhile
                ticket = plan[_CALLS] + 1 & 0xFFFFFF
                plan[_CALLS] = ticket
                if not scale(intake_at, words_at, x, single, None):
                    intake.read(x)
                best = weigh(plan_at, arena_at, weights_at, others)
                if chooses:
                    answer = labels[best]
                else:
                    give, give_plan, give_arena, out, curve = giving
                    answer = give(best, give_plan, give_arena, out, curve)
                if not plan[_CALLS] - ticket:
                    return answer
                tries -= 1
                if not tries:
                    intake.give_up()  # a kernel that names a global is slower to call

        return run
