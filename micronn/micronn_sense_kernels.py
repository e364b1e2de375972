"""The hot loops of micronn_sense, as kernels: see micronn_loader.py."""

# A 64-bit machine loads a word without its sign, so numbers are stored with enough added to make
# them positive.

import struct
from array import array

from micronn_loader import const, micropython, ptr16, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

# A ring's `state` has these fields. After them each channel has its total and then its readings.
_SIZE = const(0)
_HOP = const(1)
_CHANNELS = const(2)
_NEEDS_SCALING = const(3)
_POSITION = const(4)
_WAIT = const(5)  # readings until the next answer
_IS_FULL = const(6)
_FIELDS = const(7)

_ZERO = const(262144)  # a count of 0, as it is stored: in quarters of a count above -65536
_CENTRE_ZERO = const(0x10000000)
_ZOOM_ZERO = const(128)


class Ring:
    """The last `size` readings, as counts. `scales` has a (centre, zoom) for each channel."""

    def __init__(self, scales: "Any", size: int, hop: int) -> None:
        channels = len(scales)
        self.state = state = array("i", bytes(4 * (_FIELDS + (size + 1) * channels)))
        state[_SIZE], state[_HOP], state[_CHANNELS] = size, hop, channels
        state[_NEEDS_SCALING] = any(map(any, scales))
        self.singles, self.counts = array("f", [0] * channels), array("i", [0] * channels)
        self.scaling = array("i")
        for centre, zoom in scales:
            self.scaling.extend(array("i", [centre + _CENTRE_ZERO, zoom + _ZOOM_ZERO]))
        self.restart()

    def restart(self) -> None:
        self.state[_WAIT], self.state[_IS_FULL] = self.state[_SIZE], False

    def fill(self, features: "Any") -> None:
        if not self.state[_IS_FULL]:
            raise ValueError("the window is not full: wait until push returns True")
        _measure(0, 0, self.state, features)

    @micropython.viper
    def push(self, reading: object) -> bool:
        """Take a number for each channel. Returns whether an answer is due."""
        state = ptr32(self.state)
        left = state[_CHANNELS]
        if state[_NEEDS_SCALING] and reading is not self.counts:
            return bool(self._push_scaled(reading))
        total = _FIELDS
        try:
            for number in reading:
                left -= 1
                if left >> 30:
                    break
                value = int(uint(number) >> 0)  # which refuses a float
                if (value >> 16) + 1 >> 1:
                    value = -65536 if value < 0 else 65535
                value = (value << 2) + _ZERO
                slot = state[_POSITION] + total + 1
                state[total] = value - state[slot] + state[total]
                state[slot] = value
                total = state[_SIZE] + total + 1
        except TypeError:
            left = 1
        if left:  # scale it and push it again, over whatever part of it was stored
            return bool(self._push_scaled(reading))

        field = _POSITION
        slot = state[_POSITION] + 1
        state[field] = slot if state[_SIZE] - slot else 0
        field = _WAIT
        wait = state[_WAIT] - 1
        if wait:
            state[field] = wait
            return False
        state[field] = state[_HOP]
        field = _IS_FULL
        state[field] = 1
        return True

    def _push_scaled(self, reading: "Any") -> bool:
        try:
            _scale(reading, self.singles, self.scaling, self.counts)
        except TypeError:
            raise ValueError("the reading must be a sequence of numbers") from None
        return self.push(self.counts)


@micropython.viper
def _address(buffer: ptr32) -> uint:
    return uint(buffer)


_NATIVE = isinstance(_address(array("i", [0])), int)


def _halves(singles: "Any") -> "Any":
    # Bytecode cannot look at a float's bits where they are.
    return struct.unpack("%dH" % (2 * len(singles)), singles)


@micropython.viper
def _scale(reading: object, singles: object, scaling: ptr32, counts: ptr32) -> object:
    # counts = floor(reading * 2 ** zoom) - centre. This takes apart the 16-bit halves of each
    # number's single-precision form, which allocates nothing.
    if len(reading) != len(singles):
        lengths = len(reading), len(singles)
        raise ValueError("the reading has %d values, but %d are needed" % lengths)
    channels = 0
    for number in reading:
        singles[channels] = number
        channels += 1
    halves = ptr16(singles if _NATIVE else _halves(singles))
    for i in range(channels):
        high = halves[i + i + 1]
        exponent = high >> 7 & 255
        if exponent == 255:
            raise ValueError("the reading holds NaN or infinity")
        value = halves[i + i]
        if exponent:
            value += (high & 127 | 128) << 16
        if high >> 15:
            value = 0 - value
        shift = scaling[i + i + 1] + exponent - (_ZOOM_ZERO + 150)
        if shift < 0:
            value >>= 0 - shift if shift > -30 else 30
        elif shift < 6:
            value <<= shift
        else:
            value = -0x20000000 if value < 0 else 0x20000000
        counts[i] = value - (scaling[i + i] - _CENTRE_ZERO)


@micropython.viper
def _measure(value: int, slot: int, state: ptr32, features: ptr32) -> object:
    # Writes each channel's features. The first two arguments are there to get the registers.
    # `side` is -1 while `smooth` is below the mean, and otherwise 0.
    size = state[_SIZE]
    for channel in range(state[_CHANNELS]):
        first = (size + 1) * channel + _FIELDS + 1
        offset = 0 - state[first - 1] // size
        slot = oldest = state[_POSITION] + first
        stop = first + size
        last = low = high = start = state[0 + slot] + offset
        side = last >> 30
        smooth = shortfall = rises = crossings = sway = 0
        while True:
            while stop - slot:
                value = state[0 + slot]
                value = offset + value
                if value >> 30:
                    shortfall -= value
                if last < value:
                    rises = value - last + rises
                    if high < value:
                        high = value
                elif low > value:
                    low = value
                last = value
                value = smooth * 3 + value >> 2
                smooth = value
                value = side ^ value
                if value >> 30:
                    side ^= -1
                    value ^= -1
                    crossings += 1
                sway += value
                slot = 1 + slot
            if stop == oldest:
                break
            slot = first
            stop = oldest
        mean = 0 - _ZERO - offset
        slot = channel * 7
        features[0 + slot] = mean
        features[slot + 1] = (shortfall << 1) // size
        features[slot + 2] = low + mean
        features[slot + 3] = high + mean
        features[slot + 4] = (rises + rises - last + start) // (size - 1)
        features[slot + 5] = crossings << 2
        features[slot + 6] = sway // size


@micropython.viper
def surest(outputs: ptr32, count: int, least: int) -> int:
    """The class with the highest probability, or -1 if that is below `least`."""
    top = outputs[0]
    best = 0
    if count == 1:
        best = int(top > 2048)
        top = top if best else 4096 - top
    for i in range(1, count):
        if outputs[i] > top:
            top = outputs[i]
            best = i
    return best if top >= least else -1


@micropython.viper
def distance(outputs: ptr32, points: ptr32, mode: ptr32, count: int) -> int:
    """100 times the mean square of the gaps between the outputs and a mode."""
    # The masks put back the sign that a 64-bit machine drops.
    total = 0
    for i in range(count):
        gap = (outputs[i] + 0x80000 & 0xFFFFF) - 0x80000 << 4 >> points[i]
        gap = (gap - mode[i] + 0x800000 & 0xFFFFFF) - 0x800000
        total += gap * gap if gap < 1024 and gap > -1024 else 0x100000
    return total // count * 100 >> 8
