"""The ear for an imported model, which slides over the stream: see micronn_sound.py."""

import math
from array import array

from micronn_loader import const, micropython, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

_RAISED = const(0x4000000)  # makes a number positive: a 64-bit machine loads it without its sign
_MASK = const(0x7FFFFFF)


class Sliding:
    """Gives the last `frames` spectra, once in `every` frames.

    They go one after another, or `by_band`. `doubling` is what twice the signal adds to each value:
    if it is given, they become those of the sound divided by its largest sample.
    """

    def __init__(self, recipe: "Any", width: int) -> None:
        self._frames, self._every, self._width = recipe["frames"], recipe["every"], width
        self._doubling = recipe.get("doubling") or [0] * width
        self._strides = (1, self._frames) if recipe.get("by_band") else (width, 1)
        self._ring = array("i", bytes(4 * self._frames * width))  # band by band
        self._peaks = array("H", bytes(2 * self._frames))
        self._features = array("i", self._ring)
        self._oldest = 0
        self.restart()

    def restart(self) -> None:
        self._wait = self._frames

    def hear(self, spectrum: "Any", peak: int) -> bool:
        _store(self._ring, self._oldest, spectrum, self._width, self._frames)
        self._peaks[self._oldest] = peak
        self._oldest = (self._oldest + 1) % self._frames
        self._wait -= 1
        if self._wait:
            return False
        self._wait = self._every
        return True

    def features(self) -> "Any":
        peak = 1
        for each in self._peaks:
            peak = max(peak, each)
        doublings = _doublings_to_full_scale(peak)
        for band in range(self._width):
            _unroll(self, band, self._doubling[band] * doublings + 128 >> 8)
        return self._features


def _doublings_to_full_scale(peak: int) -> int:
    # In 256ths: log2(32768 / peak), a bit at a time.
    result = 256
    while peak < 16384:
        peak <<= 1
        result += 256
    for bit in range(8):
        peak = peak * peak >> 14
        if peak >> 15:
            peak >>= 1
            result -= 128 >> bit
    return result


@micropython.viper
def _store(ring: ptr32, at: int, spectrum: ptr32, width: int, frames: int) -> object:
    for band in range(width):
        ring[0 + at] = spectrum[0 + band] + _RAISED & _MASK
        at += frames


@micropython.viper
def _unroll(ear: object, band: int, gain: int) -> object:
    ring = ptr32(ear._ring)
    features = ptr32(ear._features)
    frames = int(ear._frames)
    at = int(ear._oldest)
    step = int(ear._strides[0])
    to = band * int(ear._strides[1])
    for _ in range(frames):
        features[0 + to] = ring[band * frames + at] - _RAISED + gain
        to += step
        at = at + 1 if at + 1 < frames else 0


class Once:
    """Passes a label when two windows in a row give it, and not again while that sound may last."""

    def __init__(self, recipe: "Any") -> None:
        self.is_off, self._ignored = not recipe.get("once"), recipe.get("ignored", ())
        self._windows = recipe["frames"] // recipe["every"] + 1  # that one moment is heard in
        self.restart()

    def restart(self) -> None:
        self._last = self._passed = None
        self._wait = 0

    def passes(self, label: "Any") -> bool:
        is_repeated, self._last = label == self._last, label
        self._wait = max(self._wait - 1, 0)
        if self.is_off:
            return True
        if not is_repeated or label in self._ignored or (label == self._passed and self._wait):
            return False
        self._passed, self._wait = label, self._windows
        return True


class Judge:
    """Runs a classifier on each window. `label` is its latest answer, and `runs` counts them."""

    def __init__(self, model: "Any", recipe: "Any", confidence: float) -> None:
        if confidence and "confidence" not in recipe:
            raise ValueError("the model gives no probabilities, so it takes no confidence")
        self._model, self.once, self.runs = model, Once(recipe), 0
        self.label: Any = None
        self._least = self._all = 0  # as outputs: the confidence, and the sum of both classes'
        self._is_sure = not (confidence or recipe.get("confidence"))
        if not self._is_sure:
            scale = getattr(model, "output_scales", (1 / 4096,))[0]
            zero = getattr(model, "output_zeros", (0,))[0]
            self._least = math.ceil((confidence or recipe["confidence"]) / scale + zero)
            self._all = round(1 / scale + 2 * zero)

    def has_answer(self, features: "Any") -> bool:
        self.label = self._model.predict(features) if self._is_sure else self._surest(features)
        self.runs += 1
        return self.once.passes(self.label)

    def _surest(self, features: "Any") -> "Any":
        outputs = self._model.forward_fixed(features)
        best, top = 0, outputs[0]
        if len(outputs) == 1:
            best, top = int(2 * top > self._all), max(top, self._all - top)
        for i in range(1, len(outputs)):
            if outputs[i] > top:
                best, top = i, outputs[i]
        return self._model.labels[best] if top >= self._least else "unknown"
