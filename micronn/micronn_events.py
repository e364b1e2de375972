"""Finding where a gesture or a sound starts and ends, and resampling it to a fixed size."""

# The desktop trains through this same file. Its loops are kernels: see micronn_loader.py.

from array import array

from micronn_loader import const, micropython, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

MOST_FRAMES = 8192  # in a ring
MOST_LEVEL = 65535

# The fields of `_state`. None is negative, since a 64-bit machine loads a word without its sign.
_WIDTH = const(0)
_STEPS = const(1)
_SIZE = const(2)  # of the ring, in frames
_LONGEST = const(3)
_HOLD = const(4)
_PAD = const(5)
_GAIN = const(6)
_RISE = const(7)
_SHARE = const(8)
_DROP = const(9)
_CALM = const(10)
_NEXT = const(11)  # the ring's slot for the next frame
_FILLED = const(12)  # how many slots hold frames
_BACKGROUND = const(13)  # in 256ths
_THRESHOLD = const(14)
_AGE = const(15)  # frames since the event began, or 0 between events
_QUIET = const(16)  # frames since the last one above the threshold
_IS_BY_HAND = const(17)
_LENGTH = const(18)  # from here on, of the last event
_PEAK = const(19)
_SPAN = const(20)  # the length with its padding
_SINCE = const(21)  # frames from the start of the span to the end of the stream
_FIELDS = const(22)

_UNSET = const(0x1000000)  # a background that the next level replaces
_ZERO = const(32768)  # as the ring stores it


class Events:
    """Takes frames of `width` integers, each with a level of activity from 0 to 65535.

    An event starts at a level above background * gain / 16 + rise, and has ended after `hold`
    frames that are not. Between events, the background follows the level over 2 ** calm frames.
    The event is trimmed to the first and last of its frames that reach peak * share / 256 - drop,
    and given `pad` more at each end. `values` then holds it as `steps` frames, one after another,
    until the next event ends. It is an array("i"), which may be given. Values saturate at 16 bits.
    """

    def __init__(
        self,
        width: int,
        steps: int,
        longest: int,
        hold: int,
        pad: int = 0,
        gain: int = 16,
        rise: int = 0,
        share: int = 0,
        drop: int = 0,
        calm: int = 4,
        values: "Any" = None,
    ) -> None:
        size = longest + hold + pad
        if not (min(width, steps, longest, hold) > 0 and max(size, steps) <= MOST_FRAMES):
            raise ValueError("an event has 1 to %d frames, with its hold" % MOST_FRAMES)
        if not (0 <= pad <= hold and 0 <= gain <= 1024 and 0 <= share <= 256 and 0 <= calm <= 12):
            raise ValueError("an event's pad, gain, share or calm is out of range")
        if not (0 <= rise <= MOST_LEVEL and 0 <= drop <= MOST_LEVEL):
            raise ValueError("an event's rise and drop are levels, from 0 to %d" % MOST_LEVEL)
        self.values = array("i", bytes(4 * steps * width)) if values is None else values
        if len(self.values) < steps * width:
            raise ValueError("an event needs room for %d values" % (steps * width))
        self.longest = longest
        settings = [width, steps, size, longest, hold, pad, gain, rise, share, drop, calm]
        self._state = array("i", settings + [0] * (_FIELDS - len(settings)))
        self._ring = array("H", bytes(2 * size * (width + 1)))  # each frame, then its level
        self.restart()

    def restart(self, background: int = -1) -> None:
        """After a gap in the frames. Unless it is given, the next level is the background."""
        state = self._state
        state[_FILLED] = state[_AGE] = state[_QUIET] = state[_IS_BY_HAND] = 0
        state[_BACKGROUND] = _UNSET if background < 0 else min(background, MOST_LEVEL) << 8

    def begin(self) -> None:
        """Start an event by hand, as for a whole capture. Only `finish` ends it."""
        self._state[_AGE], self._state[_IS_BY_HAND] = 0, True

    def push(self, frame: "Any", level: int) -> bool:
        """Take a frame, which is a buffer of 32-bit words. Returns whether an event has ended."""
        _store(self._state, self._ring, frame, level)
        return self.finish() if _follow(self._state, level) else False

    def finish(self) -> bool:
        """End any event now. Returns whether there was one."""
        state = self._state
        is_event = state[_AGE] > 0
        if is_event:
            _trim(0, 0, state, self._ring)
            _resample(0, state, self._ring, self.values)
        state[_AGE] = state[_QUIET] = state[_IS_BY_HAND] = 0
        return is_event

    def length(self) -> int:
        """The last event's frames once trimmed. It is over `longest` if they were not all kept."""
        return self._state[_LENGTH]

    def since(self) -> int:
        """How many frames had come, when the last event ended, since the first in `values`."""
        return self._state[_SINCE]

    def peak(self) -> int:
        """The last event's highest level."""
        return self._state[_PEAK]

    def threshold(self) -> int:
        """The level that the last frame had to pass."""
        return self._state[_THRESHOLD]


@micropython.viper
def _store(state: ptr32, ring: ptr16, frame: ptr32, level: int) -> object:
    width = state[_WIDTH]
    at = state[_NEXT] * (width + 1)
    for i in range(width):
        value = (frame[0 + i] + 0x20000000 & 0x3FFFFFFF) - 0x20000000 + _ZERO
        if value >> 16:
            value = 0 if value < 0 else 0xFFFF
        ring[at + i] = value
    if level >> 16:
        level = 0 if level < 0 else 0xFFFF
    ring[at + width] = level
    size = state[_SIZE]
    slot = state[_NEXT] + 1
    at = _NEXT
    state[at] = slot if slot < size else 0
    filled = state[_FILLED]
    if filled < size:
        at = _FILLED
        state[at] = filled + 1


@micropython.viper
def _follow(state: ptr32, level: int) -> bool:
    # Returns whether an event has ended.
    age = state[_AGE]
    quiet = state[_QUIET]
    background = state[_BACKGROUND]
    if level >> 16:
        level = 0 if level < 0 else 0xFFFF
    if background == _UNSET:
        background = level << 8
    threshold = state[_GAIN] * (background >> 8) >> 4
    rise = state[_RISE]
    threshold += rise
    if state[_IS_BY_HAND] or level > threshold:
        age += 1
        quiet = 0
    elif age:
        age += 1
        quiet += 1

    # What goes on for too long is the new background. That falls four times as fast as it rises.
    longest = state[_LONGEST]
    is_by_hand = state[_IS_BY_HAND]
    if not is_by_hand and (not age or age - quiet > longest):
        gap = (level << 8) - background
        calm = state[_CALM]
        if gap < 0:
            calm = calm - 2 if calm > 2 else 0
        background += gap >> calm
    at = _BACKGROUND
    state[at] = background
    at = _THRESHOLD
    state[at] = threshold
    at = _AGE
    state[at] = age if age < 0x1000000 else age - 1
    at = _QUIET
    state[at] = quiet
    return state[_HOLD] == quiet


@micropython.viper
def _trim(back: int, level: int, state: ptr32, ring: ptr16) -> object:
    # The first two arguments are there to get the registers. `back` counts from the newest frame.
    size = state[_SIZE]
    width = state[_WIDTH]
    newest = state[_NEXT] + size - 1
    quiet = state[_QUIET]
    age = state[_AGE]
    filled = state[_FILLED]
    kept = age if age < filled else filled
    peak = 0
    for back in range(quiet, kept):
        level = ring[(newest - back) % size * (width + 1) + width]
        if level > peak:
            peak = level
    drop = state[_DROP]
    bar = (state[_SHARE] * peak >> 8) - drop
    threshold = state[_THRESHOLD]
    if threshold >= peak:  # nothing stands out
        bar = 0
    elif threshold >= bar:
        bar = threshold + 1
    first = last = -1
    for back in range(quiet, kept):
        level = ring[(newest - back) % size * (width + 1) + width]
        if level >= bar:
            first = back
            if last < 0:
                last = back

    longest = state[_LONGEST]
    at = _LENGTH
    state[at] = age - quiet if age - quiet > longest else first - last + 1
    at = _PEAK
    state[at] = peak
    pad = state[_PAD]
    first = first + pad if first + pad < filled else filled - 1
    last = last - pad if last > pad else 0
    at = _SPAN
    state[at] = first - last + 1
    at = _SINCE
    state[at] = first + 1


@micropython.viper
def _resample(total: int, state: ptr32, ring: ptr16, values: ptr32) -> object:
    # Each step is the mean of the frames that it covers. A frame is `steps` long, a step `span`.
    width = state[_WIDTH]
    steps = state[_STEPS]
    span = state[_SPAN]
    since = state[_SINCE]
    size = state[_SIZE]
    first = (state[_NEXT] + size - since) % size * (width + 1)
    stop = size * (width + 1)
    for column in range(width):
        at = first + column
        left = steps
        for step in range(steps):
            total = span >> 1
            wanted = span
            while wanted >= left:
                total += ring[at] * left
                wanted -= left
                left = steps
                at += width + 1
                if at >= stop:
                    at = column
            total += ring[at] * wanted
            left -= wanted
            values[step * width + column] = total // span - _ZERO
