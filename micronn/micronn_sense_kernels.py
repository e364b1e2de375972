"""The hot loops of micronn_sense, as kernels: see micronn_loader.py."""

# A 64-bit machine loads a word without its sign, so numbers are stored with enough added to make
# them positive.

from array import array
from math import isfinite

from micronn_loader import add_on, const, micropython, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

# A ring's `state` starts with the plan of its reader, and has these fields. After them each channel
# has its total and then its slots, of which one is spare for the next reading. Last come the counts
# of that reading, and the rest of what micronn_readings.py needs for each channel.
_STAMP = const(0)  # counts up as a push starts and as it ends, so it is odd in between
_COUNTS = const(2)  # where they are
_CHANNELS = const(6)
_HOP = const(19)
_SPARE = const(20)
_WAIT = const(21)  # readings until the next answer
_IS_FULL = const(22)
_SIZE = const(23)
_STRIDE = const(24)
_FIELDS = const(25)

_HIGH = const(65535)
_ZERO = const(262144)  # a count of 0, as it is stored: in quarters of a count above -65536
_EXACT_IN_A_FLOAT = const(0x1000000)
_ATTEMPTS = const(4)

_SEQUENCES = list, tuple, array, memoryview
_NOT_NUMBERS = "the reading must be a sequence of numbers"


@micropython.viper
def _address(buffer: ptr32) -> uint:
    return uint(buffer)


_Reader: "Any" = add_on("micronn_readings").Reader


class Ring(_Reader):
    """The last `size` readings, as counts. `scales` has a (centre, zoom) for each channel.

    `wholes` says for each whether it refuses fractions.
    """

    def __init__(self, scales: "Any", wholes: "Any", size: int, hop: int, stride: int) -> None:
        self.channels = channels = len(scales)
        counts = _FIELDS + (size + 2) * channels
        self.state = state = array("i", bytes(4 * (counts + 4 * channels)))
        self.state_at = _address(state)
        state[_SIZE], state[_HOP], state[_STRIDE] = size, hop, stride
        # A float would round such large whole numbers, so their centre is taken off first.
        origins = [0 if zoom or abs(at) <= _EXACT_IN_A_FLOAT else at for at, zoom in scales]
        self.origins: Any = origins if any(origins) else None
        self.gaps = [0] * channels
        is_exact = True  # whether the integers that single precision would round all saturate
        for channel, (centre, zoom) in enumerate(scales):
            centre -= origins[channel]
            for row, number in enumerate((centre, zoom, wholes[channel]), 1):
                state[counts + row * channels + channel] = number
            is_exact = is_exact and abs(centre) + _HIGH < 2 ** (24 + zoom)
        counts, centres, zooms, flags = range(counts, len(state), channels)
        fields = [counts, centres, zooms, flags * any(wholes), channels, _HIGH, False]
        fields += any(map(any, scales)), is_exact
        super().__init__(state, state, fields)
        self.rounded = float if is_exact else (float, int), -float("inf"), float("inf")
        self.restart()

    def counts(self) -> "Any":
        """A view of the latest reading's counts."""
        first = self.state[_COUNTS]
        return memoryview(self.state)[first : first + self.channels]

    def restart(self) -> None:
        self.state[_WAIT], self.state[_IS_FULL] = self.state[_SIZE], False

    @micropython.viper
    def fill(self, features: object, readings: object) -> object:
        """Write the features, and unless `readings` is None, the counts that they are of."""
        state = ptr32(uint(self.state_at))
        if not state[_IS_FULL]:
            raise ValueError("the window is not full: wait until push returns True")
        for _ in range(_ATTEMPTS):  # an interrupt may push meanwhile
            stamp = state[_STAMP]
            _measure(0, 0, self.state_at, features)
            if state[_STRIDE]:
                _measure_strides(0, 0, self.state_at, features)
            if readings:
                _copy(0, 0, self.state_at, readings)
            if not (stamp & 1 or stamp - state[_STAMP]):
                return features
        self.refuse()

    def pusher(self) -> "Any":
        """The window's push, as a closure, which finds its state sooner than a method would."""
        state_at = self.state_at
        scale, plan_at, _, single = self.scaling
        if self.origins or type(plan_at) is not type(state_at):  # one file alone is bytecode
            scale = _declined

        @micropython.viper
        def push(reading: object) -> bool:
            """Take a number for each channel. Returns whether an answer is due."""
            state = ptr32(uint(state_at))
            stamp = state[_STAMP]
            if stamp & 1:
                self.refuse()
            try:
                state[_STAMP] = stamp + 1
                if not scale(state_at, state_at, reading, single, None):
                    self.read(reading)

                spare = state[_SPARE] + 1
                step = state[_SIZE] + 2
                count = stop = state[_COUNTS]
                total = _FIELDS
                while stop - total:
                    value = (state[count] << 2) + _ZERO & 0x7FFFF
                    slot = spare + total
                    state[total] = state[total] - state[slot] + value
                    state[slot] = value
                    total = step + total
                    count += 1

                if not step - 1 - spare:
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

    def refuse(self) -> None:
        raise RuntimeError("a window was used while it was taking a reading")

    def read(self, reading: "Any") -> None:
        reading = self._from_origins(reading) if self.origins else reading
        if not self.takes(reading):
            self._read_slowly(reading)

    def _from_origins(self, reading: "Any") -> "Any":
        if not (isinstance(reading, _SEQUENCES) and len(reading) == self.channels):
            reading = self._listed(reading)
        try:
            for channel in range(self.channels):
                self.gaps[channel] = reading[channel]
                if self.origins[channel]:
                    self.gaps[channel] -= self.origins[channel]
        except TypeError:
            raise ValueError(_NOT_NUMBERS) from None
        return self.gaps

    def _read_slowly(self, reading: "Any") -> None:
        """Take any iterable of numbers, or say what is wrong."""
        reading = self._listed(reading)
        try:
            singles = array("f", reading)
        except TypeError:
            raise ValueError(_NOT_NUMBERS) from None
        if not (self.takes(reading) or self.takes(singles)):
            if not all(map(isfinite, singles)):
                raise ValueError("the reading holds NaN or infinity")
            raise ValueError("the reading has a fraction: give its limit as a float, like 2.0")

    def _listed(self, reading: "Any") -> "Any":
        if isinstance(reading, (dict, set)):  # which would give its keys, or lose their order
            raise ValueError(_NOT_NUMBERS)
        try:
            reading = list(reading)
        except TypeError:
            raise ValueError(_NOT_NUMBERS) from None
        if len(reading) != self.channels:
            needed = len(reading), self.channels
            raise ValueError("the reading has %d values, but %d are needed" % needed)
        return reading


def _declined(plan: "Any", words: "Any", x: "Any", single: "Any", split: "Any") -> bool:
    return False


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
def _copy(slot: int, at: int, state: ptr32, readings: ptr32) -> object:
    # Each channel's counts in turn, oldest first, with 65536 added.
    size = state[_SIZE]
    for channel in range(state[_CHANNELS]):
        first = (size + 2) * channel + _FIELDS + 1
        stop = first + size + 1
        spare = state[_SPARE] + first
        slot = spare + 1
        while True:
            while stop - slot:
                readings[0 + at] = state[0 + slot] >> 2
                at += 1
                slot += 1
            if stop == spare:
                break
            slot = first
            stop = spare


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
def distance(outputs: ptr32, points: ptr32, mode: ptr32, start: int, stop: int, gain: int) -> int:
    """100 times the mean square of the gaps between the outputs and a mode, times gain / 256."""
    # The masks put back the sign that a 64-bit machine drops.
    total = 0
    for i in range(start, stop):
        gap = (outputs[i] + 0x2000000 & 0x3FFFFFF) - 0x2000000 << 4 >> points[i]
        gap = (gap - mode[i] + 0x800000 & 0xFFFFFF) - 0x800000
        if gap < 0x40000 and gap > -0x40000:
            gap = gap * gain >> 8
        total += gap * gap if gap < 1024 and gap > -1024 else 0x100000
    return total // (stop - start) * 100 >> 8
