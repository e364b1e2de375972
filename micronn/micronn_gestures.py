"""From a stream of readings to whole gestures, whatever their length, speed and strength."""

# The desktop trains through this same file. Its loops are kernels: see micronn_loader.py.

from array import array

from micronn_loader import add_on, const, micropython, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

STEPS = const(16)
UNIT = const(256)  # of a gesture's features: its mean distance from its own middle

# The fields of `_filters`. After them each channel has a quick and a slow mean, in 256ths.
_CHANNELS = const(0)
_QUICK = const(1)  # each mean is over about 2 ** this many readings
_SLOW = const(2)
_IS_PRIMED = const(3)
_LEVEL = const(4)  # in 16ths
_FIELDS = const(5)

_ZERO = const(65536)  # added to a count, since a 64-bit machine loads a word without its sign
_FAINTEST = const(8)  # counts, so that a sensor's noise is not blown up to a gesture's size

# A motion starts just above twice the background, so that a gentle gesture keeps its ends. It is a
# gesture only if it reaches the recipe's "peak", and is trimmed to a fifth of its own.
_GAIN = const(32)
_SHARE = const(51)

_Ring = add_on("micronn_sense_kernels").Ring
_Events = add_on("micronn_events").Events


class Gestures:
    """The latest gesture in a sensor's readings. `scales` and `recipe` are from a model's notes.

    push(reading) takes a number for each channel, and returns True once when a gesture has ended.
    `fits` then says whether it was neither too short nor too long.
    """

    def __init__(self, scales: "Any", recipe: "Any", features: "Any" = None) -> None:
        channels, slow, hold = len(scales), recipe["slow"], recipe["hold"]
        count = STEPS * channels + 1
        self._features = array("i", range(count)) if features is None else features
        if len(self._features) != count or not 1 <= slow <= 10:
            raise ValueError("the model's inputs do not match its recipe")
        self.scales, self.fits = scales, False
        self._shortest, self._peak = recipe["shortest"], recipe["peak"]
        ring = _Ring(scales, [False] * channels, 2, 1, 0)
        self.read, self.counts = ring.pusher(), ring.counts()
        self.events = _Events(
            channels,
            STEPS,
            recipe["longest"],
            hold,
            pad=min(1 << slow >> 2, hold),
            gain=_GAIN,
            rise=self._peak >> 3,
            share=_SHARE,
            calm=slow + 2,
        )
        self._filters = array("i", [channels, max(slow - 2, 0), slow] + [0] * (2 + 2 * channels))
        self.restart()

    def push(self, reading: "Any") -> bool:
        self.read(reading)
        return self.push_counts(self.counts)

    def push_counts(self, counts: "Any") -> bool:
        """As `push`, for an array("i") of readings that are already scaled."""
        self.level = _activity(self._filters, counts)
        events = self.events
        return events.push(counts, self.level) and events.peak() >= self._peak and self._ended()

    def begin(self) -> None:
        """Start a gesture by hand, as with a button. Only `finish` ends it."""
        self.restart()
        self.events.restart(0)
        self.events.begin()

    def finish(self) -> bool:
        """End any motion now, however faint. Returns whether there was one."""
        return self.events.finish() and self._ended()

    def _ended(self) -> bool:
        self.fits = self._shortest <= self.events.length() <= self.events.longest
        self._has_ended = True
        return True

    def features(self) -> "Any":
        """The channels at each step, and then the strength, in a buffer that is reused."""
        if not self._has_ended:
            raise ValueError("no gesture has ended: wait until push returns True")
        _normalise(self.events.values, self._features, len(self.scales))
        return self._features

    def restart(self) -> None:
        """After a gap in the readings: drop any gesture that has begun."""
        self._filters[_IS_PRIMED] = self._filters[_LEVEL] = self.level = 0
        self._has_ended = False
        self.events.restart(self._peak >> 1)  # from where it soon falls to the true background


@micropython.viper
def _activity(filters: ptr32, counts: ptr32) -> int:
    # The gap between the two means is blind to how the sensor is held, and to most of its noise.
    channels = filters[_CHANNELS]
    quick_bits = filters[_QUICK]
    slow_bits = filters[_SLOW]
    is_primed = filters[_IS_PRIMED]
    total = 0
    for channel in range(channels):
        at = _FIELDS + 2 * channel
        quick = slow = value = (counts[channel] + _ZERO & 0x1FFFF) << 8
        if is_primed:
            quick = filters[at]
            slow = filters[at + 1]
        quick += value - quick >> quick_bits
        slow += value - slow >> slow_bits
        filters[at] = quick
        filters[at + 1] = slow
        total += (quick - slow if quick > slow else slow - quick) >> 4
    level = filters[_LEVEL]
    level += total // channels - level >> quick_bits
    at = _LEVEL
    filters[at] = level
    at = _IS_PRIMED
    filters[at] = 1
    return level >> 4


@micropython.viper
def _normalise(values: ptr32, features: ptr32, channels: int) -> object:
    count = STEPS * channels
    total = 0
    for channel in range(channels):
        middle = 0
        for step in range(STEPS):
            middle += values[step * channels + channel] + _ZERO & 0x1FFFF
        middle //= STEPS
        for step in range(STEPS):
            at = step * channels + channel
            gap = (values[at] + _ZERO & 0x1FFFF) - middle
            features[at] = gap + _ZERO
            total += gap if gap > 0 else 0 - gap
    strength = total // count + _FAINTEST
    for at in range(count):
        features[at] = (features[at] - _ZERO) * UNIT // strength

    # The logarithm of the strength, in straight lines from each power of two to the next.
    octaves = 0
    while strength >> octaves + 1:
        octaves += 1
    features[count] = (octaves - 1) * UNIT + (strength * UNIT >> octaves)
