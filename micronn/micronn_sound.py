"""From blocks of a microphone's samples to a sound model's inputs. Sensor loads this."""

# The model's compiled module turns a frame of samples into a spectrum. An *ear* takes those, and
# says when an answer is due. The desktop trains through the same ears.

from array import array

from micronn_loader import add_on, const, micropython, ptr8, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

_ZERO = const(32768)  # a sample of 0 as it is kept: a 64-bit machine loads a word without its sign
_SETTLING = const(32)  # frames over which the offset is averaged
_SLOTS = const(4)  # for the latest answer, and those that wait


def ear_for(recipe: "Any", width: int) -> "Any":
    """For the recipe under "sound" in a model's notes, and spectra of `width` values."""
    if recipe["kind"] == "separate":
        return add_on("micronn_sound_events").Separate(recipe, width)
    if recipe["kind"] == "steady":
        return Steady(recipe, width)
    return add_on("micronn_sound_sliding").Sliding(recipe, width)


class Steady:
    """The ear for sounds with no start or end: a window, with a channel for each band."""

    def __init__(self, recipe: "Any", width: int) -> None:
        window = add_on("micronn_sense").Window([65535] * width, recipe["frames"], recipe["every"])
        self._push, self.features, self.restart = window.push, window.features, window.restart

    def hear(self, spectrum: "Any", peak: int) -> bool:
        return self._push(spectrum)


class Offset:
    """Follows the level about which the samples swing."""

    def __init__(self, frame: int) -> None:
        self._frame, self._frames, self._fine = frame, 0, 0  # the last is in 256ths

    def after(self, total: int) -> int:
        """The offset, given the sum of the next frame."""
        mean = (total + self._frame // 2) // self._frame
        self._frames = min(self._frames + 1, _SETTLING)
        self._fine += ((mean << 8) - self._fine) // self._frames
        return self._fine + 128 >> 8

    def restart(self) -> None:
        self._frames = 0


class Listener:
    """A Sensor's window for sound. `bits` is the width of the samples in a block of bytes.

    `rate` is the samples a second that the model needs. `missed` counts the answers that were
    dropped because blocks were so long that three others were still waiting.
    """

    def __init__(self, model: "Any", notes: "Any", bits: int, confidence: float) -> None:
        if not hasattr(model, "spectrum"):
            raise ValueError("a sound model runs as a compiled module: deploy or export it")
        if bits not in (16, 32):
            raise ValueError("a block of bytes has samples of 16 or 32 bits")
        front_end, recipe = notes["front_end"], notes["sound"]
        self.rate, self._frame, self._hop = front_end["rate"], front_end["frame"], front_end["hop"]
        self._samples, self._spectrum, self._sample_bytes = model.samples, model.spectrum, bits // 8
        self._kept, self._offset = _words(self._frame), Offset(self._frame)
        width = front_end["coefficients"] or front_end["bands"]
        self._ear = ear_for(recipe, width)
        self.judge = None  # which runs an imported classifier, to find out when an answer is due
        if recipe["kind"] == "sliding" and model.labels:
            self.judge = add_on("micronn_sound_sliding").Judge(model, recipe, confidence)
        inputs = model.inputs if hasattr(model, "inputs") else model.codes
        self._slots = [_words(len(inputs)) for _ in range(_SLOTS)]
        self._labels: Any = [None] * _SLOTS
        self._view, self._is_view_of_bytes = None, False
        self._slot = self.missed = 0
        self._checks = _SETTLING * (bits == 16)  # of the first frames, for a mistake in `bits`
        self._has_answered = False
        self.restart()

    def restart(self) -> None:
        """After a gap in the samples."""
        self._filled = self._waiting = 0
        self._offset.restart()
        self._ear.restart()
        if self.judge:
            self.judge.once.restart()

    def push(self, block: "Any", count: "int | None" = None) -> bool:
        """Take every sample of a block, or of its first `count` items. True if an answer is due.

        A block is bytes, as I2S.readinto fills them, or 16-bit numbers with or without a sign.
        If several answers fall due within it, each of the next pushes gives one.
        """
        if count is None:
            count = len(block)
        elif not 0 <= count <= len(block):
            raise ValueError("the count is not within the block")
        step = self._sample_bytes if self._is_bytes(block) else 1
        if count % step:
            raise ValueError("the block ends within a sample")
        at = 0
        while at < count:
            at = self._take(block, at, count, step)
            if self._filled == self._frame:
                self._hear()
        if not self._waiting:
            return False
        self._waiting -= 1
        self._slot = (self._slot + 1) % _SLOTS
        self._has_answered = True
        return True

    def features(self) -> "Any":
        """The model's inputs for the latest answer."""
        return self._slots[self._latest()]

    def label(self) -> "Any":
        """The judge's latest answer."""
        return self._labels[self._latest()]

    def _latest(self) -> int:
        if not self._has_answered:
            raise ValueError("nothing has been heard: wait until push returns True")
        return self._slot

    def _is_bytes(self, block: "Any") -> bool:
        kind = type(block)
        if kind is not memoryview:
            return kind is bytearray or kind is bytes
        if block is not self._view:  # finding out allocates, so it is done once for a view
            self._view, self._is_view_of_bytes = block, len(bytes(block[:1])) == 1
        return self._is_view_of_bytes

    def _take(self, block: "Any", at: int, stop: int, step: int) -> int:
        # Up to the end of a frame. `_filled` is negative while a hop passes over samples.
        filled = self._filled
        stop = min(stop, at + step * (self._frame - filled if filled >= 0 else -filled))
        if filled >= 0 and step > 1:
            _from_bytes(at + step - 2, filled, block, self._kept, stop, step)
        elif filled >= 0:
            _from_numbers(at, filled, block, self._kept, stop)
        self._filled = filled + (stop - at) // step
        return stop

    def _hear(self) -> None:
        if self._checks:
            self._checks -= 1
            if _are_halves(self._kept, self._frame):
                raise ValueError("these samples have 32 bits: make the Sensor with bits=32")
        offset = self._offset.after(_total(0, 0, self._kept, self._frame))
        peak = _centre(0, 0, offset, self._kept, self._samples, self._frame)
        self._filled -= self._hop
        _copy(0, self._kept, self._kept, self._hop, self._filled)
        if self._ear.hear(self._spectrum(), peak):
            self._queue(self._ear.features())

    def _queue(self, features: "Any") -> None:
        if self.judge and not self.judge.has_answer(features):
            return
        if self._waiting == _SLOTS - 1:
            self.missed += 1
            return
        self._waiting += 1
        slot = (self._slot + self._waiting) % _SLOTS
        _copy(0, self._slots[slot], features, 0, min(len(features), len(self._slots[slot])))
        self._labels[slot] = self.judge and self.judge.label


def _words(count: int) -> "Any":
    return array("i", bytes(4 * count))


# The first arguments of a kernel get the registers, so some are there only for that.


@micropython.viper
def _from_bytes(at: int, to: int, block: ptr8, kept: ptr32, stop: int, step: int) -> object:
    # The top two bytes of each sample. Turning the sign bit adds _ZERO.
    while at < stop:
        kept[0 + to] = (block[at + 1] << 8 | block[0 + at]) ^ _ZERO
        at += step
        to += 1


@micropython.viper
def _from_numbers(at: int, to: int, block: object, kept: ptr32, stop: int) -> object:
    while at < stop:
        value = int(block[at]) + _ZERO
        if value < 0 or value >= 3 * _ZERO:
            raise ValueError("a number is beyond 16 bits: read wider samples into a bytearray")
        kept[0 + to] = value
        at += 1
        to += 1


@micropython.viper
def _are_halves(kept: ptr32, count: int) -> bool:
    # A 24-bit microphone leaves each lowest byte empty, though the next one is busy.
    changes = odd_bytes = 0
    for at in range(3, count, 2):
        low = kept[at - 1]
        if low & 255:
            return False
        if low != kept[at - 3]:
            changes += 1
        odd_bytes |= kept[0 + at] & 255
    return odd_bytes > 0 and changes > count >> 2


@micropython.viper
def _total(at: int, total: int, kept: ptr32, count: int) -> int:
    while at < count:
        total += kept[0 + at]
        at += 1
    return total


@micropython.viper
def _centre(at: int, value: int, offset: int, kept: ptr32, samples: ptr16, count: int) -> int:
    # Returns the largest sample, or at least 1.
    peak = 1
    while at < count:
        value = kept[0 + at] - offset
        if value > peak:
            if value > 32767:
                value = 32767
            peak = value
        elif value < -32767:
            value = -32767
        samples[0 + at] = value
        at += 1
    return peak


@micropython.viper
def _copy(at: int, to: ptr32, source: ptr32, start: int, count: int) -> object:
    while at < count:
        to[0 + at] = source[start + at]
        at += 1
