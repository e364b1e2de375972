"""What a sound model hears in some samples, through the board's own ears and to its bits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from host_tools.notes import Notes
from host_tools.sound.front_end import FULL_SCALE, FrontEnd
from host_tools.sound.spectra import spectra
from micronn_sound import Offset, ear_for
from micronn_sound_events import Separate, level_of

CLIP_SECONDS = 2.5  # up to which a file is one sound

_FRAMES_AT_ONCE = 4096
_QUIET_FRAMES = 10  # so many, all alike, are a clip's background

Frame = tuple[list[int], int]  # a spectrum, and the largest sample


@dataclass(frozen=True)
class Heard:
    """A model's inputs, and the samples that they are of."""

    start: int
    stop: int
    features: np.ndarray


def frames_of(front_end: FrontEnd, samples: np.ndarray) -> Iterator[Frame]:
    """As a Listener cuts and centres them."""
    if len(samples) < front_end.frame:
        return
    every = np.lib.stride_tricks.sliding_window_view(samples, front_end.frame)[:: front_end.hop]
    offset = Offset(front_end.frame)
    for start in range(0, len(every), _FRAMES_AT_ONCE):
        frames = every[start : start + _FRAMES_AT_ONCE].astype(np.int32)
        offsets = np.array(list(map(offset.after, frames.sum(axis=1).tolist())), np.int32)
        frames = (frames - offsets[:, None]).clip(1 - FULL_SCALE, FULL_SCALE - 1)
        peaks = frames.max(axis=1, initial=1)
        yield from zip(spectra(front_end, frames).tolist(), peaks.tolist(), strict=True)


def levels_of(frames: list[Frame]) -> list[int]:
    return [level_of(spectrum, len(spectrum)) for spectrum, _ in frames]


class _Counting(Separate):
    """Which counts the sounds that it passes over for their length."""

    overlong = 0

    def is_sound(self) -> bool:
        self.overlong += self.events.length() > self.events.longest
        return super().is_sound()


class Hearing:
    """For the front end and the recipe in a model's notes."""

    def __init__(self, notes: Notes) -> None:
        try:
            self.front_end, self.recipe = FrontEnd(**notes.front_end), notes.sound
            self.ear = ear_for(self.recipe, self.front_end.width)
        except (KeyError, TypeError):
            raise ValueError("the model's notes hold no recipe for sound that is whole") from None
        self.is_separate = isinstance(self.ear, Separate)
        if self.is_separate:
            self.ear = _Counting(self.recipe, self.front_end.width)

    def samples_in(self, frames: int) -> int:
        return (frames - 1) * self.front_end.hop + self.front_end.frame

    def is_clip(self, samples: np.ndarray) -> bool:
        return len(samples) <= CLIP_SECONDS * self.front_end.rate

    def all_of(self, samples: np.ndarray) -> list[Heard]:
        """A clip as one sound, or else what a board would answer for."""
        if not self.is_clip(samples):
            return list(self.stream(samples))
        return [] if self.is_separate and samples.min() == samples.max() else [self.clip(samples)]

    def clip(self, samples: np.ndarray) -> Heard:
        """The one sound that they hold, or their loudest window."""
        if self.is_separate:
            return self._whole(samples)
        size = self.samples_in(self.recipe["frames"])
        if self.recipe["kind"] == "steady":
            samples = np.resize(samples, max(size, len(samples)))
        samples = _padded(samples, 0, max(size - len(samples), 0))
        energy = np.r_[0, np.cumsum((samples - samples.mean()) ** 2)]
        windows = (energy[size:] - energy[:-size])[:: self.front_end.hop]
        loudest = np.flatnonzero(windows >= 0.99 * windows.max())
        start = int(loudest[len(loudest) // 2]) * self.front_end.hop
        return Heard(start, start + size, next(self.stream(samples[start:])).features)

    def stream(self, samples: np.ndarray) -> Iterator[Heard]:
        """A recording may start or end within a separate sound, and that is heard too."""
        ear, count = self.ear, 0
        ear.restart()
        if self.is_separate:
            opening = samples[: round(CLIP_SECONDS * self.front_end.rate)]
            levels = levels_of(list(frames_of(self.front_end, opening)))
            ear.restart(int(np.quantile(levels, 0.25)) if levels else -1)
        for count, frame in enumerate(frames_of(self.front_end, samples), 1):
            if ear.hear(*frame):
                yield self._heard(ear, count)
        if self.is_separate and ear.events.finish() and ear.is_sound():
            yield self._heard(ear, count)

    def _heard(self, ear: Any, frames: int) -> Heard:
        """After so many frames."""
        if self.is_separate:
            first, length = frames - ear.events.since(), ear.events.length() + 2
        else:
            first, length = frames - self.recipe["frames"], self.recipe["frames"]
        start = first * self.front_end.hop
        return Heard(start, start + self.samples_in(length), np.array(ear.features()))

    def _whole(self, samples: np.ndarray) -> Heard:
        before = self.front_end.hop
        after = max(before, self.front_end.frame - len(samples))
        frames = list(frames_of(self.front_end, _padded(samples, before, after)))
        levels = levels_of(frames)
        ear = Separate(self.recipe | {"longest": len(frames)}, self.front_end.width)
        ear.restart(self._background(frames, levels))
        ear.events.begin()
        for (spectrum, _), level in zip(frames, levels, strict=True):
            ear.events.push(spectrum, level)
        ear.events.finish()
        heard = self._heard(ear, len(frames))
        start, stop = max(heard.start - before, 0), min(heard.stop - before, len(samples))
        return Heard(start, stop, heard.features)

    def _background(self, frames: list[Frame], levels: list[int]) -> int:
        """A padded clip's, or 0 if it is cut close to its sound.

        An even note is no background, though the click at its start has a higher level.
        """
        peaks, rise = [peak for _, peak in frames], self.recipe["rise"]
        quiet = sorted(zip(levels[1:-1], peaks[1:-1], strict=True))[:_QUIET_FRAMES]
        if len(quiet) < _QUIET_FRAMES or (level := quiet[-1][0]) - quiet[0][0] > rise:
            return 0
        is_louder = max(peaks) > 1.5 * np.mean([peak for _, peak in quiet])
        return level if is_louder and max(levels) > level + rise + self.recipe["margin"] else 0


def _padded(samples: np.ndarray, before: int, after: int) -> np.ndarray:
    """With silence, at the samples' own offset."""
    return np.pad(samples, (before, after), constant_values=round(samples.mean()))
