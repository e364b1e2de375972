"""The integer form's forward pass, as kernels: see micronn_loader.py."""

# A model keeps its words in one array, the arena, so that a kernel needs only that one address.
# Viper is slow to open an array or to find a global, so addresses and other kernels arrive as
# arguments. A kernel finds the rest in the plan, with which the arena starts.
#
# A 64-bit machine loads a word without its sign. There `pad` is 32, and shifting by it puts the
# sign back. Viper tests `a - b` in half the instructions of `a != b`.

import sys
from array import array
from math import floor, ldexp

from micronn import NOT_SEQUENCES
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

# A plan says where one pass through the model works. It starts with these fields, which are all
# that scaling needs.
_CALLS = const(0)  # counts the passes
_TOTAL = const(1)  # of the scaled inputs
_VALUES = const(2)  # where they start
_CENTRES = const(3)
_ZOOMS = const(4)
_COUNT = const(5)
_LIMIT = const(6)
_LAYERS = const(7)

# From _LAYERS on, a plan has a record of these fields for each layer.
_FIRST = const(0)  # of its values
_STOP = const(1)
_HIGH = const(2)
_ACTIVATION = const(3)
_WEIGHT_BITS = const(4)
_IS_LAST = const(5)
_RECORD = const(6)

# What an activation does with a sum below zero, or one that is too large.
_RELU = const(0)
_LEAKY_RELU = const(1)
_LINEAR = const(2)
_BOUNDED = const(3)
_ACTIVATIONS = {"relu": _RELU, "leaky_relu": _LEAKY_RELU, "linear": _LINEAR}

_TRIES = const(8)  # at a prediction that interrupts keep spoiling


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
        more += passes * (_LAYERS + _RECORD * len(model.layers) + 1 + slots)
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


@micropython.viper
def _scale_whole(i: int, value: int, source: ptr32) -> object:
    # Only the first two arguments are sure of a register. They arrive as where the plan starts,
    # and the arena's address.
    arena = ptr32(value)
    pad = arena[_PAD]
    plan = i
    values = arena[i + _VALUES]
    centres = arena[i + _CENTRES]
    zooms = arena[i + _ZOOMS]
    high = arena[i + _LIMIT]
    low = -1 - high
    i = arena[i + _COUNT]
    adds_up = arena[_IS_PRECISE] - 1  # a mask: precise values are too large for that
    total = 0
    while i:
        i -= 1
        value = source[0 + i]
        zoom = arena[zooms + i]
        if pad:
            value = value << 32 >> 32
            zoom = zoom << 32 >> 32
        if zoom >> 4:
            if zoom < 0:
                value >>= 0 - zoom
                zoom = 0
            elif zoom > 29:
                zoom = 29
        # `value >> 30 ^ value` is about its size.
        if (value >> 30 ^ value) >> 29 - zoom:  # zooming would overflow
            value = low if value < 0 else high
        else:
            value = (value << zoom) - arena[centres + i]
            if pad:
                value = value << 32 >> 32
            if (value >> 30 ^ value) & low:
                value = low if value < 0 else high
        arena[values + i] = value
        total += value & adds_up
    arena[plan + _TOTAL] = total


@micropython.viper
def _copy_whole(x: object, values: ptr32, count: int, low: object, high: object) -> bool:
    # Returns whether x was `count` whole numbers from low to high.
    i = 0
    try:
        if int(len(x)) != count or isinstance(x, NOT_SEQUENCES):
            return False
        for value in x:
            if value < low or value > high or i == count:
                return False
            values[i] = uint(value)
            i += 1
    except TypeError:
        return False
    return True


def scale_floats(
    x: "Any", values: "Any", centres: "Any", zooms: "Any", high: int, name: str = "x"
) -> None:
    """Scale any numbers as _scale_whole does. A compiled module carries a copy of this function."""
    single = array("f", [0])
    count = len(zooms)
    low = -1 - high
    most = 1e6
    least = -most
    huge = 1e16
    fault = ""
    i = 0
    try:
        for value in map(float, x):
            if least <= value <= most:  # round it to single precision, as a board holds it
                single[0] = value
                value = single[0]
            elif value - value:
                fault = " holds NaN or infinity"
                break
            else:
                value = max(-huge, min(value, huge))
            if i < count:
                value = floor(ldexp(value, zooms[i])) - centres[i]
                values[i] = low if value < low else high if value > high else value
            i += 1
    except (TypeError, ValueError):
        fault = " must be a sequence of numbers"
    if fault or i != count:
        raise ValueError(name + (fault or " has %d values, but %d are needed" % (i, count)))


class Intake:
    """Scales any sequence of numbers into the slots of the inputs, or of the targets."""

    def __init__(
        self, name: str, model: "IntegerNetwork", layer: "Layer", plan: int, work: int
    ) -> None:
        words, arena_at = model.arena.words, model.arena.addresses[0]
        words[plan + _VALUES] = start = work + layer.first
        words[plan + _CENTRES] = _NUMBERS + layer.first
        words[plan + _ZOOMS] = _NUMBERS + model.slots + layer.first
        words[plan + _COUNT] = layer.size
        words[plan + _LIMIT] = layer.high
        self.values = values = memoryview(words)[start : start + layer.size]
        self.parts = _copy_whole, values, layer.size, _scale_whole, plan, arena_at
        centres, zooms = layer.slots_in(model.offsets), layer.slots_in(model.shifts)
        self.for_floats = name, values, centres, zooms, layer.high, words

    @micropython.viper
    def read(self, x: object) -> object:
        copy, values, count, scale, plan, arena_at = self.parts
        if copy(x, values, count, -0x40000000, 0x3FFFFFFF):
            scale(plan, arena_at, values)
        else:
            self._read_floats(x, plan)

    def give_up(self) -> None:
        raise RuntimeError(IN_USE)

    def _read_floats(self, x: "Vector", plan: int) -> None:
        name, values, centres, zooms, high, words = self.for_floats
        x = None if isinstance(x, NOT_SEQUENCES) else x
        scale_floats(x, values, centres, zooms, high, name)
        words[plan + _TOTAL] = 0 if words[_IS_PRECISE] else sum(values)


# ---- Layers


@micropython.viper
def _weigh(total: int, value_at: uint, weights_at: uint, others: object) -> int:
    # Runs the layers, and returns the class that the last one chooses. The first two arguments
    # arrive as _scale_whole's do.
    arena = ptr32(value_at)
    weight = ptr16(weights_at)
    pad = arena[_PAD]
    weight_bytes = arena[_WEIGHT_BYTES]
    is_wide = weight_bytes >> 1
    first = work = arena[total + _VALUES]
    to_bias = arena[total + _CENTRES] - work
    to_shift = arena[total + _ZOOMS] - work
    passed_on = arena[total + _TOTAL]
    layer = total + _LAYERS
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
            begin_at = uint(arena) + (begin << 2)
            end_at = uint(arena) + (first << 2)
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
            total >>= arena[unit + to_shift]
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

        if arena[layer + _IS_LAST]:
            break
        if not is_unbounded:
            passed_on = int(others[first - work].apply()) & arena[_IS_PRECISE] - 1
        layer += _RECORD

    # The class is that of the first of the highest sums, or for a single sum its sign.
    unit -= 1
    best = unit
    if not unit - first:
        return int(total > 0)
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


@micropython.viper
def _give(unit: int, address: uint, outputs: ptr32, parts: object) -> object:
    # Fills the outputs. The first two arguments arrive as the class, and the arena's address.
    arena_at, last, curve, decay = parts
    arena = ptr32(address)
    layer = int(last)
    first = arena[layer]
    count = arena[layer + _STOP] - first
    centres = arena[layer + _RECORD]
    total = 0
    if curve:
        curve.apply()
    elif decay:  # softmax, whose probabilities are in 4096ths
        top = arena[first + unit]
        unit = first + count
        while unit - first:
            unit -= 1
            power = top - arena[0 + unit] & 0x3FFFFFFF  # which needs no signs
            arena[0 + unit] = 65535 if power >> 16 else power
        total = int(decay(first + count, first, arena_at))
    unit = count
    while unit:
        unit -= 1
        share = arena[first + unit]
        if total:
            share = ((share << 12) + (total >> 1)) // total
            arena[first + unit] = share
        outputs[0 + unit] = arena[centres + unit] + share


# ---- The whole pass


class Pass:
    """A plan, and the buffer of values that it works in."""

    def __init__(self, model: "IntegerNetwork") -> None:
        arena = model.arena
        self.plan = arena.used
        self.calls = arena.take(_LAYERS)  # a view, whose first word is _CALLS
        records = arena.take(_RECORD * len(model.layers) + 1)
        self.work = work = arena.used
        values = arena.take(model.slots)
        self.model, self.intake = model, Intake("x", model, model.input_layer, self.plan, work)
        self.others: dict[int, Any] = {0: model.precise}  # and each curve, by its first slot
        for layer in model.layers:
            records[_FIRST] = work + layer.first
            records[_STOP] = work + layer.stop
            records[_HIGH] = layer.high
            records[_ACTIVATION] = _ACTIVATIONS.get(layer.activation, _BOUNDED)
            records[_WEIGHT_BITS] = layer.weight_bits
            records[_IS_LAST] = layer is model.layers[-1]
            records = records[_RECORD:]
            if layer.is_bounded and layer.activation != "softmax":
                self.others[layer.first] = add_on("micronn_curves").Curve(layer, values)
        records[0] = _NUMBERS + model.target_layer.first  # the plan ends with the outputs' centres

    def entry(self, answers: "Any") -> "Any":
        """A function of x that chooses among the model's classes, or else fills `answers`."""
        model = self.model
        last, (arena_at, weights_at) = model.layers[-1], model.arena.addresses
        is_softmax, curve = last.activation == "softmax", self.others.get(last.first)
        giving = arena_at, self.work - 1 - _RECORD, curve, is_softmax and decay
        scaling = model.inputs, len, self.intake, _scale_whole, self.plan, arena_at
        give = answers is not model.classes and _give
        parts: Any = scaling + (_weigh, weights_at, self.others, give, giving, answers)

        @micropython.viper
        def run(x: object) -> object:
            inputs, count, intake, scale, plan, at, weigh, weights, others, give, how, out = parts
            arena = ptr32(uint(at))
            calls = int(plan)
            tries = _TRIES
            while tries:  # until no interrupt has used the same buffer meanwhile
                tries -= 1
                ticket = arena[calls] + 1 & 0xFFFFFF
                arena[calls] = ticket
                if x is inputs and not int(count(x)) - arena[calls + _COUNT]:
                    scale(plan, at, x)
                else:
                    intake.read(x)
                best = weigh(plan, at, weights, others)
                if give:
                    give(best, at, out, how)
                if not arena[calls] - ticket:
                    return out if give else out[best]
            intake.give_up()  # a kernel that names a global is slower to call

        return run
