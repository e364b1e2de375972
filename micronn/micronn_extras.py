"""A window's extra features: its spectral bands, and the relations between its channels."""

# No kernel here branches on a reading, so the desktop runs them on arrays of many windows at once.
# A 64-bit machine loads a word without its sign, so signed numbers are stored with _BIAS added.

from array import array

from micronn_loader import const, micropython, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

EXTRAS = ("bands", "relations", "spectrum")
WHOLE = 1024  # every extra feature is a share of this

_BIAS = const(0x40000)
_OCTAVE = const(200)  # from one band's middle to the next, in percent
_QUARTER_OCTAVE = const(119)
_ALL_PAIRED = const(6)  # among more channels than this, each is paired with the next two


def _words(count: int) -> "Any":
    return array("i", bytes(4 * count))


class Extras:
    """The features that `names` lists, for windows of `size` readings. `counts` says how many.

    `readings` takes each channel's counts in turn, oldest first, with 65536 added.
    """

    def __init__(self, names: "Any", channels: int, size: int, words: "Any" = _words) -> None:
        names = [names] if isinstance(names, str) else names
        for name in names:
            if name not in EXTRAS:
                raise ValueError("the extras are %s, and not %r" % (", ".join(EXTRAS), name))
        self.names = [name for name in EXTRAS if name in names]
        self.channels, self.size = channels, size
        self.readings, self._norms = words(channels * size), words(channels)
        self._bits = 1  # of the number of frequencies, once zeros have padded the readings
        while 2 << self._bits < size:
            self._bits += 1
        bins = 1 << self._bits
        self._octaves = _middles(bins, _OCTAVE) if "bands" in names else ()
        self._pairs = _pairs(channels) if "relations" in names else ()
        self._quarters = _middles(bins, _QUARTER_OCTAVE) if "spectrum" in names else ()
        self.counts = channels * len(self._octaves), len(self._pairs), len(self._quarters)
        if self._octaves or self._quarters:
            self._order = array("i", (_reversed(i, self._bits) for i in range(bins)))
            self._sines = array("i", (_sine(i, bins) + _BIAS for i in range(3 * bins // 2 + 1)))
            self._points, self._powers, self._pooled = (words(n * bins + 1) for n in (2, 1, 1))

    def fill(self, features: "Any", start: int) -> None:
        """Write the features from `start` on. This uses the readings up."""
        _centre(0, 0, self.readings, self._norms, self.size, self.channels)
        _take_roots(0, 0, self._norms, 0, self.channels)
        _normalise(0, 0, self.readings, self._norms, self.size, self.channels)
        if self._octaves or self._quarters:
            self._fill_bands(features, start)
        start += self.counts[0]
        if self._pairs:
            _relate(0, 0, self.readings, self.size, self._pairs, self.counts[1], features, start)
        if self._quarters:
            start += self.counts[1]
            _share_out(self._pooled, self.channels, self._quarters, features, start, self.counts[2])
            _take_roots(0, 0, features, start, self.counts[2])

    def _fill_bands(self, features: "Any", start: int) -> None:
        count = len(self._octaves)
        for channel in range(self.channels):
            self._find_powers(channel)
            if count:
                _share_out(self._powers, 1, self._octaves, features, start + channel * count, count)
        _take_roots(0, 0, features, start, self.counts[0])

    def _find_powers(self, channel: int) -> None:
        _load(0, 0, self._points, self.readings, self._order, self._bits, self.size, channel)
        _transform(0, 0, self._points, self._sines, 1 << self._bits)
        _square(self._points, self._sines, self._bits, self._powers, self._pooled, channel)


def _middles(bins: int, step: int) -> "Any":
    middles = array("i", [1])
    while middles[-1] < bins:
        middles.append(min(max((middles[-1] * step + 50) // 100, middles[-1] + 1), bins))
    return middles


def _pairs(channels: int) -> "Any":
    reach, pairs = channels if channels <= _ALL_PAIRED else 3, array("i")
    for first in range(channels):
        for second in range(first + 1, min(first + reach, channels)):
            pairs.append(first)
            pairs.append(second)
    return pairs


def _reversed(number: int, bits: int) -> int:
    return sum((number >> bit & 1) << (bits - 1 - bit) for bit in range(bits))


def _sine(step: int, steps: int) -> int:
    """The sine of pi * step / steps, in 4096ths. Boards would round math.sin differently."""
    if step > steps:
        return -_sine(step - steps, steps)
    x = 32768 * min(step, steps - step) // steps  # a right angle is 16384
    square = x * x >> 14
    return (51467 - ((21077 - (2383 * square >> 14)) * square >> 14)) * x + 65536 >> 17


# In these kernels, any arguments that are given as 0 are there to get the registers.


@micropython.viper
def _centre(
    value: int, at: int, readings: ptr32, energies: ptr32, size: int, channels: int
) -> object:
    # Takes off each channel's mean, and scales it to within 1024.
    for channel in range(channels):
        at = first = channel * size
        stop = first + size
        origin = readings[first]
        total = reach = 0
        while stop - at:
            value = readings[0 + at] - origin
            total += value
            reach |= value >> 30 ^ value
            at += 1
        total += origin * size
        gain = 0x10000000 // ((reach + 1) * size)
        at = first
        energy = 0
        while stop - at:
            value = (readings[0 + at] * size - total) * gain + 0x40000 >> 19
            energy += value * value
            readings[0 + at] = value + _BIAS
            at += 1
        energies[channel] = energy


@micropython.viper
def _take_roots(root: int, bit: int, numbers: ptr32, start: int, count: int) -> object:
    for at in range(start, start + count):
        number = numbers[at]
        root = 0
        bit = 0x4000
        while bit:
            root = root + bit
            root = root - (number - root * root >> 30 & bit)
            bit >>= 1
        numbers[at] = root


@micropython.viper
def _normalise(
    gain: int, at: int, readings: ptr32, norms: ptr32, size: int, channels: int
) -> object:
    # Gives each channel a norm of 4096, unless it is constant. That bounds all that follows.
    stop = 0
    for channel in range(channels):
        gain = 0x20000000 // (2 * norms[channel] + 1)
        stop += size
        while stop - at:
            readings[0 + at] = ((readings[0 + at] - _BIAS) * gain + 0x8000 >> 16) + _BIAS
            at += 1


@micropython.viper
def _relate(
    x: int, y: int, readings: ptr32, size: int, pairs: ptr32, count: int, out: ptr32, start: int
) -> object:
    # Smoothing delays every frequency, so a channel that lags another resembles its smoothed form.
    for pair in range(count >> 1):
        slot = 2 * pair
        at = pairs[slot] * size
        stop = at + size
        apart = pairs[slot + 1] * size - at
        smooth_x = smooth_y = agreement = turn = 0
        while stop - at:
            x = readings[at] - _BIAS
            y = readings[at + apart] - _BIAS
            smooth_x = smooth_x * 3 + x >> 2
            smooth_y = smooth_y * 3 + y >> 2
            agreement = x * y + agreement
            turn = y * smooth_x - x * smooth_y + turn
            at += 1
        out[start + slot] = agreement >> 14
        out[start + slot + 1] = turn >> 14


@micropython.viper
def _load(
    at: int, slot: int, points: ptr32, readings: ptr32, order: ptr32, bits: int, size: int, row: int
) -> object:
    # Each two readings of a channel are one complex point, which halves the transform.
    first = row * size
    stop = 2 << bits
    while stop - at:
        slot = order[at >> 1] * 2 + (at & 1)
        points[0 + slot] = readings[first + at] if at < size else _BIAS
        at += 1


@micropython.viper
def _transform(low: int, high: int, points: ptr32, sines: ptr32, count: int) -> object:
    # A radix-2 FFT of points that are in bit-reversed order.
    stop = 2 * count
    span = 2
    step = count
    while span < stop:
        for turn in range(span >> 1):
            sine = sines[turn * step] - _BIAS
            cosine = sines[turn * step + (count >> 1)] - _BIAS
            low = 2 * turn
            while low < stop:
                high = low + span
                x = points[0 + high] - _BIAS
                y = points[high + 1] - _BIAS
                real = x * cosine + y * sine + 2048 >> 12
                imaginary = y * cosine - x * sine + 2048 >> 12
                x = points[0 + low]
                y = points[low + 1]
                points[0 + low] = x + real
                points[0 + high] = x - real
                points[low + 1] = y + imaginary
                points[high + 1] = y - imaginary
                low = high + span
        span <<= 1
        step >>= 1


@micropython.viper
def _square(
    points: ptr32, sines: ptr32, bits: int, powers: ptr32, pooled: ptr32, channel: int
) -> object:
    # Each frequency's share of the power, in 2 ** 20ths. `pooled` adds up the channels.
    count = 1 << bits
    for k in range(1, count + 1):
        own = 2 * (k & count - 1)
        mirror = 2 * (count - k)
        x = points[own + 1] + points[mirror + 1] - 2 * _BIAS  # these are of the odd readings
        y = points[mirror] - points[own]
        sine = sines[k] - _BIAS
        cosine = sines[k + (count >> 1)] - _BIAS
        real = (x * cosine + y * sine >> 12) + points[own] + points[mirror] - 2 * _BIAS + 8 >> 4
        imaginary = (y * cosine - x * sine >> 12) + points[own + 1] - points[mirror + 1] + 8 >> 4
        power = (real * real + imaginary * imaginary << 1) >> (bits - 1 if mirror else bits)
        powers[k] = power
        pooled[k] = pooled[k] + power if channel else power


@micropython.viper
def _share_out(
    powers: ptr32, channels: int, middles: ptr32, out: ptr32, start: int, count: int
) -> object:
    # A frequency between two bands' middles counts for both, so that a small drift changes little.
    low = 0
    for band in range(count):
        high = middles[band]
        total = moment = 0
        for k in range(low + 1, high + 1):
            total += powers[k]
            moment += total >> 2  # which leaves room for the power of 32 channels
        below = (moment - (total >> 2)) // (high - low) << 2
        at = start + band
        out[at] = (total - below) // channels
        if band:
            out[at - 1] = out[at - 1] + below // channels
        low = high
