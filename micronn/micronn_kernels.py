"""The integer form's forward pass, as kernels: see micronn_loader.py."""

# Each kernel takes a tuple of the `parts` that it works on, which is made once. Buffers travel in
# it as addresses, and other kernels as objects, because viper is slow to open an array or to find
# a global.
#
# A 64-bit machine loads a word without its sign. There `pad` is 32, and shifting by it puts the
# sign back. Viper tests `a - b` in half the instructions of `a != b`.

import sys
from array import array
from math import floor, ldexp

from micronn_loader import add_on, const, micropython, ptr8, ptr16, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

    from micronn import Vector
    from micronn_integer import IntegerNetwork, Layer

# A plan has a record of these fields for each layer, the inputs first.
_FIRST = const(0)
_STOP = const(1)
_HIGH = const(2)
_PAD = const(3)
_ACTIVATION = const(4)
_WEIGHT_BITS = const(5)
_WEIGHT_BYTES = const(6)  # or 0 in bytecode, which cannot move a pointer
_IS_LAST = const(7)
_RECORD = const(8)

# What an activation does with a sum below zero, or one that is too large.
_RELU = const(0)
_LEAKY_RELU = const(1)
_LINEAR = const(2)
_BOUNDED = const(3)
_ACTIVATIONS = {"relu": _RELU, "leaky_relu": _LEAKY_RELU, "linear": _LINEAR}


@micropython.viper
def address(buffer: ptr32) -> uint:
    """Where a buffer is. Bytecode keeps the buffer itself."""
    return uint(buffer)


NATIVE = isinstance(address(array("i", [0])), int)


def pad_for(address: "Any") -> int:
    """The `pad` for the kernels of a file, given that file's own `address` function."""
    return 32 if sys.maxsize >> 32 and isinstance(address(array("i", [0])), int) else 0


def _addresses(*buffers: "Vector") -> "Any":
    return tuple(map(address, buffers))


def _plan(model: "IntegerNetwork", layers: "list[Layer]") -> "Vector":
    plan = array("i", range(_RECORD * len(layers)))
    for k, layer in enumerate(layers):
        record = memoryview(plan)[_RECORD * k :]
        record[_FIRST] = layer.first
        record[_STOP] = layer.stop
        record[_HIGH] = layer.high
        record[_PAD] = pad_for(address)
        record[_ACTIVATION] = _ACTIVATIONS.get(layer.activation, _BOUNDED)
        record[_WEIGHT_BITS] = layer.weight_bits
        record[_WEIGHT_BYTES] = model.bits // 8 if NATIVE else 0
        record[_IS_LAST] = layer is layers[-1]
    return plan


# ---- Readings: value = floor(reading * 2 ** zoom) - centre, within a layer's limits


@micropython.viper
def _scale_whole(parts: object) -> int:
    # Returns the total of the values.
    value = 0  # the first local gets a register
    total = 0
    source_at, values_at, centres_at, zooms_at, layer_at = parts
    source = ptr32(uint(source_at))
    values = ptr32(uint(values_at))
    centres = ptr32(uint(centres_at))
    zooms = ptr32(uint(zooms_at))
    layer = ptr32(uint(layer_at))
    pad = layer[_PAD]
    high = layer[_HIGH]
    low = -1 - high
    i = layer[_STOP]
    i -= layer[_FIRST]
    while i:
        i -= 1
        value = source[i]
        zoom = zooms[i]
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
            value = (value << zoom) - centres[i]
            if pad:
                value = value << 32 >> 32
            if (value >> 30 ^ value) & low:
                value = low if value < 0 else high
        values[i] = value
        total += value
    return total


@micropython.viper
def _copy_whole(x: object, values: ptr32, count: int, low: object, high: object) -> bool:
    # Returns whether x was `count` whole numbers from low to high.
    i = 0
    try:
        if int(len(x)) != count:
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
    name: str, x: "Any", values: "Any", centres: "Any", zooms: "Any", high: int
) -> None:
    """Scale any numbers as _scale_whole does. A compiled module carries a copy of this function."""
    single = array("f", [0])
    count = len(zooms)
    low = -1 - high
    most = 1e6
    least = -most
    huge = 1e15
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

    def __init__(self, name: str, model: "IntegerNetwork", layer: "Layer", work: "Vector") -> None:
        values, centres = layer.slots_in(work), layer.slots_in(model.offsets)
        zooms, plan = layer.slots_in(model.shifts), _plan(model, [layer])
        self.plan = plan
        self.for_floats = name, values, centres, zooms, layer.high
        self.parts = _copy_whole, address(values), layer.size, _scale_whole, self.scaling(values)

    def scaling(self, source: "Vector") -> "Any":
        """The parts with which _scale_whole reads whole numbers from an array("i")."""
        _, values, centres, zooms, _ = self.for_floats
        return _addresses(source, values, centres, zooms, self.plan)

    @micropython.viper
    def read(self, x: object) -> object:
        """Returns the total of the values."""
        copy, values, count, scale, scaling = self.parts
        if copy(x, values, count, -0x40000000, 0x3FFFFFFF):
            return scale(scaling)
        return self._read_floats(x)

    def _read_floats(self, x: "Vector") -> int:
        name, values, centres, zooms, high = self.for_floats
        scale_floats(name, x, values, centres, zooms, high)
        return sum(values)


# ---- Layers


@micropython.viper
def _weigh(total: int, value_at: uint, parts: object) -> int:
    # Runs the layers, and returns the class that the last one chooses. Only the first two
    # arguments are sure of a register: they arrive as the inputs' total and address.
    weights_at, biases_at, shifts_at, plan_at, curves = parts
    work = ptr32(value_at)
    weight = ptr16(uint(weights_at))
    biases = ptr32(uint(biases_at))
    shifts = ptr32(uint(shifts_at))
    plan = ptr32(uint(plan_at))
    pad = plan[_PAD]
    weight_bytes = plan[_WEIGHT_BYTES]
    is_wide = weight_bytes >> 1
    passed_on = total
    end = value_at
    layer = position = 0
    while True:
        layer += _RECORD
        first = plan[layer + _FIRST]
        unit = first
        stop = plan[layer + _STOP]
        activation = plan[layer + _ACTIVATION]
        high = plan[layer + _HIGH]
        low = -1 - high
        excess = passed_on << plan[layer + _WEIGHT_BITS]  # each weight has 2 ** weight_bits added
        passed_on = 0
        is_unbounded = activation - _BOUNDED
        if weight_bytes:
            begin = end
            end = uint(work) + (first << 2)

        while True:
            total = biases[unit] - excess
            if is_wide:
                value_at = begin
                while True:
                    total = weight[0] * ptr32(value_at)[0] + total
                    total = weight[1] * ptr32(value_at)[1] + total
                    total = weight[2] * ptr32(value_at)[2] + total
                    total = weight[3] * ptr32(value_at)[3] + total
                    weight = ptr16(int(weight) + 8)
                    value_at += 16
                    if not end - value_at:
                        break
            elif weight_bytes:
                value_at = begin
                while end - value_at:
                    total = ptr8(weight)[0] * ptr32(value_at)[0] + total
                    total = ptr8(weight)[1] * ptr32(value_at)[1] + total
                    total = ptr8(weight)[2] * ptr32(value_at)[2] + total
                    total = ptr8(weight)[3] * ptr32(value_at)[3] + total
                    weight = ptr16(int(weight) + 4)
                    value_at += 16
            else:
                for i in range(plan[layer - _RECORD + _FIRST], first):
                    total += weight[position] * work[i]
                    position += 1
            if pad:
                total = total << 32 >> 32
            total >>= shifts[unit]
            if low & total:  # it is negative, or too large
                if not total >> 30:
                    total = high
                elif not activation:  # relu
                    total = 0
                elif activation == _LEAKY_RELU:
                    total = total * 41 + 2048 >> 12 if total > -99 * high else low
                elif total < low:
                    total = low
            work[unit] = total
            if is_unbounded:  # other sums are too large to add up
                passed_on += total
            unit += 1
            if not unit - stop:
                break

        if plan[layer + _IS_LAST]:
            break
        if not is_unbounded:
            passed_on = int(curves[first].apply())

    # The class is that of the first of the highest sums, or for a single sum its sign.
    unit -= 1
    best = unit
    if not unit - first:
        return int(total > 0)
    while unit - first:
        unit -= 1
        rival = work[unit]
        if pad:
            rival = rival << 32 >> 32
        if not rival - total >> 30:  # it is no lower
            total = rival
            best = unit
    return best - first


# ---- Outputs


@micropython.viper
def decay(count: int, powers_at: uint) -> int:
    """Turn each power, from 0 to 65535, into 16384 * exp(-power / 4096). Returns their total."""
    # A shift for the whole halvings, and a cubic for the part of one that is left. The compiler
    # traces this function, so it must not branch on a power.
    powers = ptr32(powers_at)
    total = 0
    while count:
        count -= 1
        halvings = powers[0 + count] * 5909 >> 12
        part = halvings & 4095
        cubic = (11330 - ((3785 - (part * 647 >> 12)) * part >> 12)) * part >> 12
        result = 16384 - cubic >> (halvings >> 12)
        powers[0 + count] = result
        total += result
    return total


@micropython.viper
def _give_values(_: object, parts: object) -> object:
    values_at, centres_at, outputs_at, count, curve = parts
    if curve:
        curve.apply()
    values = ptr32(uint(values_at))
    centres = ptr32(uint(centres_at))
    outputs = ptr32(uint(outputs_at))
    i = int(count)
    while i:
        i -= 1
        outputs[i] = values[i] + centres[i]


@micropython.viper
def _give_softmax(unit: int, parts: object) -> object:
    # Probabilities, in 4096ths. `unit` has the highest sum.
    sums_at, centres_at, outputs_at, count, decay = parts
    sums = ptr32(uint(sums_at))
    top = sums[0 + unit]
    unit = size = int(count)
    while unit:
        unit -= 1
        power = top - sums[0 + unit] & 0x3FFFFFFF  # which needs no signs
        sums[0 + unit] = 65535 if power >> 16 else power
    total = int(decay(count, sums_at))
    centres = ptr32(uint(centres_at))
    outputs = ptr32(uint(outputs_at))
    unit = size
    while unit:
        unit -= 1
        share = ((sums[0 + unit] << 12) + (total >> 1)) // total
        sums[0 + unit] = share
        outputs[0 + unit] = share + centres[0 + unit]


# ---- The whole pass


class Forward:
    """Runs a model in the buffer `work`."""

    def __init__(self, model: "IntegerNetwork", work: "Vector", outputs: "Vector") -> None:
        last = model.layers[-1]
        self.intake = Intake("x", model, model.input_layer, work)
        curves: dict[int, Any] = {}  # by first slot
        self.curves = curves
        for layer in model.layers:
            if layer.is_bounded and layer.activation != "softmax":
                curves[layer.first] = add_on("micronn_curves").Curve(layer, work)
        plan = _plan(model, [model.input_layer] + model.layers)
        self.kept = model.weights, plan  # the collector does not follow an address

        scaling = self.intake.scaling(model.inputs)
        weighing = _addresses(model.weights, model.offsets, model.shifts, plan) + (curves,)
        start = model.inputs, _scale_whole, scaling, _weigh, address(work), weighing
        self.to_label = start + (model.classes,)

        centres = model.target_layer.slots_in(model.offsets)
        giving = _addresses(last.slots_in(work), centres, outputs) + (last.size,)
        if last.activation == "softmax":
            self.to_outputs = start + (_give_softmax, giving + (decay,), outputs)
        else:
            self.to_outputs = start + (_give_values, giving + (curves.get(last.first),), outputs)

    @micropython.viper
    def choose_label(self, x: object) -> object:
        """A classifier's predict."""
        inputs, scale, scaling, weigh, work, weighing, labels = self.to_label
        total = scale(scaling) if x is inputs else self.intake.read(x)
        return labels[weigh(total, work, weighing)]

    @micropython.viper
    def fill_outputs(self, x: object) -> object:
        """A model's forward_fixed."""
        inputs, scale, scaling, weigh, work, weighing, give, giving, outputs = self.to_outputs
        total = scale(scaling) if x is inputs else self.intake.read(x)
        give(weigh(total, work, weighing), giving)
        return outputs
