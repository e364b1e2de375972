"""A front end's tables of whole numbers. docs/reference/front-end.md says why nothing overflows."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from host_tools.sound.front_end import FULL_SCALE, ONE, FrontEnd

TAPER_BITS, TURN_BITS, NORM_BITS = 14, 12, 17  # the last is of a whole frame, once it is scaled
_TAPER_TOP = 16000  # a little under 1, to leave room for rounding
_BAND_TOTAL = 2048  # of a band's weights


@dataclass(frozen=True)
class Band:
    first: int  # bin
    weights: np.ndarray  # for a power of 2, their square roots
    gain: int  # to add to its logarithm


class Design:
    """The FFT takes pairs of samples as `points` complex numbers, and works in place."""

    def __init__(self, front_end: FrontEnd) -> None:
        self.front_end, self.points = front_end, front_end.fft // 2
        self.fft_bits = front_end.fft.bit_length() - 1
        taper = np.pad(front_end.taper(), (0, front_end.fft - front_end.frame))
        self.taper = _whole(_TAPER_TOP * taper)

        # The lengths of the transforms that each stage parts in four. Those of the last are 2 or 4.
        *self.lengths, self.last_length = (self.points >> n for n in range(0, self.fft_bits - 1, 2))
        angles = np.outer(range(self.points // 4), [1, 2, 3]) * 2 * np.pi / self.points
        self.turns = _turns(angles)  # [place in a quarter, leg after the first, cos and sin]

        self.bands = [self._band(weights) for weights in front_end.filters()]
        self.last_bin = max(band.first + len(band.weights) - 1 for band in self.bands)
        bins = np.arange(min(self.last_bin, self.points // 2) + 1)
        places = np.argsort(_frequencies(self.points))
        # A pair of points gives one of these bins, and that as far below the highest.
        self.pairs = np.column_stack([places[bins], places[-bins]])
        self.pair_turns = _turns(bins * np.pi / self.points)
        self.first_mirrored = min(self.points - self.last_bin, len(bins))
        if self.last_bin <= self.points // 2:
            self.first_mirrored = len(bins)

        self.floor = round(ONE * math.log2(front_end.floor))
        mixing = front_end.mixing()
        reach = max(-self.floor, ONE * (front_end.power * (self.fft_bits + 1) + 8))
        room = min(2**29 / (reach * abs(mixing).sum(axis=1).max()), 32767 / abs(mixing).max())
        self.mixing_bits = int(math.log2(room))
        self.mixing = _whole(mixing * 2**self.mixing_bits)

    def _band(self, real: np.ndarray) -> Band:
        power = self.front_end.power
        if real.max() < 1e-12:  # it falls between two bins, so it stays at the floor
            return Band(0, np.zeros(1, int), -128 * ONE)
        weights = _whole(real ** (1 / power) * _BAND_TOTAL / (real ** (1 / power)).sum())
        # What a magnitude of 1 stands for, before the frame's own shift. Each stage halves.
        unit = 2 ** len(self.lengths) / (_TAPER_TOP * FULL_SCALE)
        gain = math.log2(real.sum() / (weights**power).sum() * unit**power)
        first, *_, last = np.flatnonzero(weights).repeat(2)
        return Band(int(first), weights[first : last + 1], round(ONE * gain))


design_of = cache(Design)


def _whole(reals: np.ndarray) -> np.ndarray:
    return np.rint(reals).astype(np.int64)


def _turns(angles: np.ndarray) -> np.ndarray:
    return _whole(2**TURN_BITS * np.stack([np.cos(angles), np.sin(angles)], axis=-1))


def _frequencies(length: int) -> np.ndarray:
    """Which one each place holds, after a transform."""
    if length <= 4:
        return np.arange(length)
    return (np.arange(4)[:, None] + 4 * _frequencies(length // 4)).ravel()
