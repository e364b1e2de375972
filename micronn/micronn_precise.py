"""Wider arithmetic for the integer form, as kernels: see micronn_kernels.py."""

# The usual arithmetic fits a whole sum of products into 30 bits, which leaves too few for rare
# large readings, for weights that cancel, and for very wide layers. Here a weight has 14 bits
# whatever the width, and a value has 14 fine bits below those. At the highest precision, a weight
# has 14 fine bits too. Each product drops its last bits before it is added. A hidden sigmoid or
# tanh has fine bits as well.
#
# docs/reference/arithmetic.md has the details. Learning sees only the coarse bits.

from micronn import require
from micronn_integer import exponent, zeros
from micronn_loader import add_on, const, micropython, ptr16, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

    from micronn_integer import IntegerNetwork, Layer

# The plan of a layer.
_PAD = const(0)
_FIRST = const(1)
_STOP = const(2)
_START = const(3)  # of the layer before
_END = const(4)
_FIRST_WEIGHT = const(5)
_SPLIT = const(6)  # the fine bits of the values before
_DROPPED = const(7)
_HAS_FINE_WEIGHTS = const(8)
_ACTIVATION = const(9)
_HIGH = const(10)
_CURVE = const(11)
_FIELDS = const(12)

_RELU = const(0)
_LEAKY_RELU = const(1)
_LINEAR = const(2)
_ACTIVATIONS = {"relu": _RELU, "leaky_relu": _LEAKY_RELU}

_SIGMOID = const(1)
_TANH = const(2)
_CURVES = {"sigmoid": _SIGMOID, "tanh": _TANH}

_SUM_POINT = const(23)  # of a sigmoid
_LN_2 = const(5814540)  # in the units of such a sum
_HALF = const(0x8000000)  # in the units of its value


@micropython.viper
def _address(buffer: ptr32) -> uint:
    # This file may be bytecode while micronn_kernels is not.
    return uint(buffer)


@micropython.viper
def _stretch(arena: ptr32, work: int, spare_bits: ptr32, plan: ptr32) -> object:
    # Brings each input up to 28 bits, which its centre may have left it short of.
    pad = plan[_PAD]
    for i in range(plan[_END]):
        spare = spare_bits[i]
        high = 0xFFFFFFF >> spare
        value = arena[work + i] << pad >> pad
        if value > high:
            value = high
        elif value < -1 - high:
            value = -1 - high
        arena[work + i] = value << spare


@micropython.viper
def _add_up(i: int, value: int, model: object, plan: ptr32) -> object:
    # Each unit's sum of products. The first argument arrives as where the work starts, and the
    # second is one only to get a register.
    arena = ptr32(model.arena.words)
    weights = ptr16(model.weights)
    fine = ptr16(model.precise.fine_weights)
    pad = plan[_PAD]
    split = plan[_SPLIT]
    mask = (1 << split) - 1
    dropped = plan[_DROPPED]
    half = 1 << dropped >> 1
    has_fine = plan[_HAS_FINE_WEIGHTS]
    start = plan[_START] + i
    end = plan[_END] + i
    first = unit = plan[_FIRST] + i
    stop = plan[_STOP] + i
    row = plan[_FIRST_WEIGHT] - start
    while unit - stop:
        total = 0
        i = start
        while end - i:
            value = arena[0 + i]
            if value:
                if pad:
                    value = value << 32 >> 32
                weight = weights[row + i] - 16384
                low = weight * (value & mask) + 8192
                value >>= split
                if has_fine:
                    low += fine[row + i] * value
                total += weight * value + (low >> 14) + half >> dropped
            i += 1
        arena[unit] = total
        row += first - start
        unit += 1


@micropython.viper
def _rescale(total: int, work: int, model: object, plan: ptr32) -> object:
    # From sums to values. A shift may be to the left, so the limit comes first.
    arena = ptr32(model.arena.words)
    biases = ptr32(model.offsets)
    shifts = ptr32(model.shifts)
    spare_bits = ptr32(model.precise.spare_bits)
    pad = plan[_PAD]
    activation = plan[_ACTIVATION]
    highest = plan[_HIGH]
    slot = plan[_FIRST]
    stop = plan[_STOP]
    while slot - stop:
        total = arena[work + slot] + biases[slot] << pad >> pad
        if total < 0 and activation - _LINEAR:
            hundredth = (total >> 14) * 10486 + ((total & 16383) * 10486 >> 14) >> 6
            total = hundredth if activation else 0
        shift = shifts[slot] << pad >> pad
        if shift > 0:
            total >>= 31 if shift >> 5 else shift  # most processors heed only 5 bits of it
            shift = 0
        high = highest >> spare_bits[slot] - shift
        if total > high:
            total = high
        elif total < -1 - high:
            total = -1 - high
        arena[work + slot] = total << 0 - shift
        slot += 1


@micropython.viper
def squash(values: ptr32, first: int, stop: int, is_tanh: int, pad: int) -> object:
    """Turn each sum into its sigmoid, or into the tanh of half of it, with 28 bits."""
    # The compiler traces this function, so it must not branch on a sum.
    for slot in range(first, stop):
        total = values[slot] << pad >> pad
        sign = total >> 30
        size = total - (total + total & sign)

        # small = one * exp(-size): a series for what is left after the whole halvings. `one` comes
        # to a multiple of 9!, so that each coefficient is whole.
        halvings = (size >> 14) * 5909 >> 21
        part = size - halvings * _LN_2
        one = small = 739
        for power in range(9, 0, -1):
            one *= power
            low = ((part >> 9) * (small & 16383) >> 14) + ((part & 511) * (small >> 14) >> 9)
            small = one - (part >> 9) * (small >> 14) - low
        small = small >> (halvings >> 1) >> (halvings + 1 >> 1)  # one shift could be too long

        # small / (one + small), by long division in two digits of 14 bits.
        whole = small + one
        divisor = (whole >> 14) + 1
        digit = small // divisor
        rest = small - digit * (whole >> 14) - (digit * (whole & 16383) >> 14)
        rise = _HALF - (digit << 14) - (rest << 14) // divisor

        rise -= rise + rise & sign
        values[slot] = rise + rise if is_tanh else rise + _HALF


@micropython.viper
def _coarsen(precise: object, layer: object) -> object:
    # Rounds up, so that a live relu stays live.
    arena = ptr32(precise.model.arena.words)
    pad = int(precise.pad)
    bits = int(layer.fine_bits)
    first = int(precise.work) + int(layer.first)
    for i in range(first, first + int(layer.size)):
        arena[0 + i] = (arena[0 + i] << pad >> pad) + ((1 << bits) - 1) >> bits


def _widen(layer: "Layer", is_end: bool) -> None:
    if layer.before:
        layer.weight_bits = 14
        layer.dropped_bits = max(exponent(layer.before.size - 1) - 1, 0)
    if layer.activation in _CURVES and not is_end:
        layer.point = layer.fine_bits = 14
        layer.sum_point = _SUM_POINT + (layer.activation == "tanh")
    elif layer.is_bounded:
        layer.point = 12 if is_end else 14
    else:
        layer.fine_bits = 9 if is_end else 14
        layer.point = 12 if is_end or not layer.before else 10
        layer.sum_point = layer.point + layer.fine_bits
        layer.high = 0xFFFFFF if is_end else 0xFFFFFFF


class Precise:
    """Gives a model's layers more bits, and computes them."""

    def __init__(self, model: "IntegerNetwork") -> None:
        require(model.bits == 16 and model.precision in (2, 3), "there is no such precision")
        self.model, self.pad = model, add_on("micronn_kernels").pad_for(_address)
        self._all = [model.input_layer] + model.layers + [model.target_layer]
        for layer in self._all:
            _widen(layer, layer.first >= model.layers[-1].first)
        if model.layers[-1].is_bounded:
            model.target_layer.fine_bits = 0
            model.target_layer.high = 0x7FFF
        self.spare_bits = zeros(model.slots)  # that an input or an output leaves unused
        self.fine_weights = zeros(len(model.weights) * (model.precision - 2), "H")
        self.parts = [self.spare_bits, self.fine_weights]
        self._plans = {layer.first: self._plan(layer) for layer in model.layers}

    def _plan(self, layer: "Layer") -> "Any":
        plan = zeros(_FIELDS)
        plan[_PAD] = self.pad
        plan[_FIRST] = layer.first
        plan[_STOP] = layer.stop
        plan[_FIRST_WEIGHT] = layer.first_weight
        plan[_START] = layer.before.first
        plan[_END] = layer.before.stop
        plan[_SPLIT] = layer.before.fine_bits
        plan[_DROPPED] = layer.dropped_bits
        plan[_HAS_FINE_WEIGHTS] = bool(self.fine_weights)
        plan[_ACTIVATION] = _ACTIVATIONS.get(layer.activation, _LINEAR)
        plan[_HIGH] = layer.high
        plan[_CURVE] = layer.fine_bits and _CURVES.get(layer.activation, 0)
        return plan

    def weigh(self, first: int, work: int) -> None:
        """Compute the layer whose first slot this is, short of a curve with no fine bits."""
        plan = self._plans[first]
        if not plan[_START]:
            _stretch(self.model.arena.words, work, self.spare_bits, plan)
        _add_up(work, 0, self.model, plan)
        _rescale(0, work, self.model, plan)
        if plan[_CURVE]:
            self._squash(plan, work)

    def _squash(self, plan: "Any", work: int) -> None:
        words = self.model.arena.words
        squash(words, work + plan[_FIRST], work + plan[_STOP], plan[_CURVE] == _TANH, self.pad)

    def comparing(self, compare: "Any", work: int) -> "Any":
        """Learning's `compare`, once the values and the targets have lost their fine bits."""
        self._compare, self.work = compare, work
        return self._compare_coarsely

    def _compare_coarsely(self, plan: "Any", right: int, arena_at: "Any") -> "Any":
        for layer in self._all:
            _coarsen(self, layer)
        return self._compare(plan, right, arena_at)

    def least_shift(self, layer: "Layer", unit: int) -> int:
        """A shift further to the left would take even -1 beyond the unit's limit."""
        return self.spare_bits[layer.first + unit] - exponent(layer.high >> 14) - 14

    def is_bounded(self) -> bool:
        """Whether these numbers are within what keeps every sum from wrapping."""
        return (
            all(
                self.model.shifts[layer.first + unit] >= self.least_shift(layer, unit)
                for layer in self.model.layers
                for unit in range(layer.size)
            )
            and 0 <= min(self.spare_bits) <= max(self.spare_bits) < 28
            and not (self.fine_weights and max(self.fine_weights) >> 14)
        )
