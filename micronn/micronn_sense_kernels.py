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

# A ring's `state` has these fields. After them each channel has its total and then its slots. One
# slot is spare: a reading goes there, so the window is unharmed if part of it is refused.
_STAMP = const(0)  # counts up as a push starts and as it ends, so it is odd in between
_HOP = const(1)
_CHANNELS = const(2)
_WAY = const(3)  # 1 if readings need scaling, and 0 if whole ones do not
_SPARE = const(4)
_WAIT = const(5)  # readings until the next answer
_IS_FULL = const(6)
_SIZE = const(7)
_STRIDE = const(8)
_IS_NATIVE = const(9)
_FIELDS = const(10)

# Its `scaling` has these for each channel.
_CENTRE = const(0)
_ZOOM = const(1)
_IS_WHOLE = const(2)
_RECORD = const(3)

_ZERO = const(262144)  # a count of 0, as it is stored: in quarters of a count above -65536
_CENTRE_ZERO = const(0x10000000)
_ZOOM_ZERO = const(128)
_EXACT_IN_A_FLOAT = const(0x1000000)
_ATTEMPTS = const(4)
_LAST_TRY = const(2)  # the way of a reading that has failed once: it is listed, and scaled

_NOT_NUMBERS = "the reading must be a sequence of numbers"
_REENTERED = "a window was used while it was taking a reading"


@micropython.viper
def _address(buffer: ptr32) -> uint:
    return uint(buffer)


_NATIVE = isinstance(_address(array("i", [0])), int)


class Ring:
    """The last `size` readings, as counts. `scales` has a (centre, zoom) for each channel.

    `wholes` says for each whether it refuses fractions.
    """

    def __init__(self, scales: "Any", wholes: "Any", size: int, hop: int, stride: int) -> None:
        channels = len(scales)
        self.state = state = array("i", bytes(4 * (_FIELDS + (size + 2) * channels)))
        self.state_at = _address(state)
        state[_SIZE], state[_HOP], state[_CHANNELS] = size, hop, channels
        state[_WAY], state[_STRIDE], state[_IS_NATIVE] = any(map(any, scales)), stride, _NATIVE
        # A float would round such large whole numbers, so their centre is taken off first.
        self.origins = [0 if zoom or abs(at) <= _EXACT_IN_A_FLOAT else at for at, zoom in scales]
        self.gaps = [0] * channels
        self.scale = self._scale_from_origins if any(self.origins) else _scale
        scaling = array("i")
        for (centre, zoom), origin, is_whole in zip(scales, self.origins, wholes):
            scaling.extend(
                array("i", [centre - origin + _CENTRE_ZERO, zoom + _ZOOM_ZERO, is_whole])
            )
        self.parts = array("f", self.gaps), scaling, array("i", self.gaps), channels
        self.restart()

    def restart(self) -> None:
        self.state[_WAIT], self.state[_IS_FULL] = self.state[_SIZE], False

    @micropython.viper
    def fill(self, features: object) -> object:
        """Write the features."""
        state = ptr32(uint(self.state_at))
        if not state[_IS_FULL]:
            raise ValueError("the window is not full: wait until push returns True")
        for _ in range(_ATTEMPTS):  # an interrupt may push meanwhile
            stamp = state[_STAMP]
            _measure(0, 0, self.state_at, features)
            if state[_STRIDE]:
                _measure_strides(0, 0, self.state_at, features)
            if not (stamp & 1 or stamp - state[_STAMP]):
                return features
        raise RuntimeError(_REENTERED)

    def pusher(self) -> "Any":
        """The window's push, as a closure, which finds its state sooner than a method would."""
        state_at = self.state_at

        @micropython.viper
        def push(reading: object) -> bool:
            """Take a number for each channel. Returns whether an answer is due."""
            state = ptr32(uint(state_at))
            stamp = state[_STAMP]
            if stamp & 1:
                raise RuntimeError(_REENTERED)
            way = state[_WAY]
            try:
                state[_STAMP] = stamp + 1
                spare = state[_SPARE] + 1
                step = state[_SIZE] + 2
                while True:
                    left = state[_CHANNELS]
                    total = _FIELDS
                    try:
                        reading[-1]  # which refuses a dict or a set
                        for number in self.scale(reading, self.parts) if way else reading:
                            if not left:  # there are too many
                                left = 1
                                break
                            left -= 1
                            value = int(uint(number) >> 0)  # which refuses a float
                            # Machine code has kept only the low word of a long integer. This gives
                            # it the object's own word, which is odd only for a small integer. A
                            # test through Python's operators would add a fifth to a push.
                            tag = number if state[_IS_NATIVE] else 1
                            if (value >> 16) + 1 >> 1 or not tag & 1:
                                value = int(_saturated(number))
                            value = (value << 2) + _ZERO
                            slot = spare + total
                            state[total] = value - state[slot] + state[total]
                            state[slot] = value
                            total += step
                    except (TypeError, LookupError):
                        left = 1
                    if not left:
                        break
                    if way == _LAST_TRY:
                        raise ValueError(_NOT_NUMBERS)
                    reading = _listed(reading, self.gaps)
                    way = _LAST_TRY

                if not state[_SIZE] + 1 - spare:
                    spare = 0
                slot = _SPARE
                state[slot] = spare
                slot = _WAIT
                wait = state[_WAIT] - 1
                state[slot] = wait
                if not wait:
                    state[slot] = state[_HOP]
                    slot = _IS_FULL
                    state[slot] = 1
            finally:
                state[_STAMP] = stamp + 2 & 0xFFFF
            return wait == 0

        return push

    def _scale_from_origins(self, reading: "Any", parts: "Any") -> "Any":
        if len(reading) == len(self.gaps):
            for channel in range(len(reading)):
                self.gaps[channel] = reading[channel] - self.origins[channel]
            reading = self.gaps
        return _scale(reading, parts)


def _saturated(count: int) -> int:
    return -65536 if count < -65536 else 65535 if count > 65535 else count


def _listed(reading: "Any", like: "Any") -> "Any":
    if isinstance(reading, (dict, set)):  # which would give its keys, or lose their order
        raise ValueError(_NOT_NUMBERS)
    try:
        reading = list(reading)
    except TypeError:
        raise ValueError(_NOT_NUMBERS) from None
    if len(reading) != len(like):
        raise ValueError("the reading has %d values, but %d are needed" % (len(reading), len(like)))
    return reading


def _halves(singles: "Any") -> "Any":
    # Bytecode cannot look at a float's bits where they are.
    return struct.unpack("%dH" % (2 * len(singles)), singles)


@micropython.viper
def _scale(reading: object, parts: object) -> object:
    # counts = floor(reading * 2 ** zoom) - centre. This takes apart the 16-bit halves of each
    # number's single-precision form, which allocates nothing.
    singles, records, results, needed = parts
    scaling = ptr32(records)
    counts = ptr32(results)
    if len(reading) != needed:
        raise IndexError  # push then says what is wrong
    channels = 0
    for number in reading:
        singles[channels] = number
        channels += 1
    halves = ptr16(singles if _NATIVE else _halves(singles))
    record = 0
    for i in range(channels):
        high = halves[i + i + 1]
        exponent = high >> 7 & 255
        if exponent == 255:
            raise ValueError("the reading holds NaN or infinity")
        value = halves[i + i]
        if exponent:
            value += (high & 127 | 128) << 16
        if scaling[record + _IS_WHOLE] and exponent < 150:
            fraction = value & (1 << 150 - exponent) - 1 if exponent > 126 else value
            if fraction:
                raise ValueError("the reading has a fraction: give its limit as a float, like 2.0")
        if high >> 15:
            value = 0 - value
        shift = scaling[record + _ZOOM] + exponent - (_ZOOM_ZERO + 150)
        if shift < 0:
            value >>= 0 - shift if shift > -30 else 30
        elif shift < 6:
            value <<= shift
        else:
            value = -0x20000000 if value < 0 else 0x20000000
        counts[i] = value - (scaling[record + _CENTRE] - _CENTRE_ZERO)
        record += _RECORD
    return results


@micropython.viper
def _measure(value: int, slot: int, state: ptr32, features: ptr32) -> object:
    # Writes each channel's features. The first two arguments are there to get the registers.
    # `side` is -1 while `smooth` is below the mean, and otherwise 0.
    size = state[_SIZE]
    for channel in range(state[_CHANNELS]):
        first = (size + 2) * channel + _FIELDS + 1
        spare = state[_SPARE] + first
        offset = 0 - (state[first - 1] - state[spare]) // size
        stop = first + size + 1
        slot = spare + 1
        last = low = high = start = state[0 + (slot if stop - slot else first)] + offset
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
            if stop == spare:
                break
            slot = first
            stop = spare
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
def _measure_strides(early: int, late: int, state: ptr32, features: ptr32) -> object:
    # In place of each channel's crossings, the mean distance between readings `stride` apart.
    size = state[_SIZE]
    stride = state[_STRIDE]
    for channel in range(state[_CHANNELS]):
        first = (size + 2) * channel + _FIELDS + 1
        stop = first + size + 1
        spare = state[_SPARE] + first
        early = spare + 1
        late = stride + early
        if late >= stop:
            late -= size + 1
        total = 0
        while spare - late:
            if not stop - early:
                early = first
            gap = state[0 + late]
            gap -= state[0 + early]
            total += 0 - gap if gap >> 30 else gap
            early += 1
            late += 1
            if not stop - late:
                late = first
        features[channel * 7 + 5] = total // (size - stride)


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
def distance(outputs: ptr32, points: ptr32, mode: ptr32, count: int, gain: int) -> int:
    """100 times the mean square of the gaps between the outputs and a mode, times gain / 256."""
    # The masks put back the sign that a 64-bit machine drops.
    total = 0
    for i in range(count):
        gap = (outputs[i] + 0x2000000 & 0x3FFFFFF) - 0x2000000 << 4 >> points[i]
        gap = (gap - mode[i] + 0x800000 & 0xFFFFFF) - 0x800000
        if gap < 0x40000 and gap > -0x40000:
            gap = gap * gain >> 8
        total += gap * gap if gap < 1024 and gap > -1024 else 0x100000
    return total // count * 100 >> 8
