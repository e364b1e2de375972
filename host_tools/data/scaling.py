"""Bringing columns to the range that a network learns well in."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import micronn

_FEWEST_OF_A_KIND = 8


@dataclass(frozen=True)
class Scaling:
    """For each column, its span without wild outliers, and the centre and size of its unit."""

    lows: np.ndarray
    highs: np.ndarray
    centres: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, names: Sequence[str] = ()) -> "Scaling":
        """Standardise each column, except that `names` of one kind share a span and a unit."""
        lows, highs = np.array([micronn.span(np.sort(column).tolist()) for column in values.T]).T
        tame = values.clip(lows, highs)
        # The floor keeps a column that is nearly always the same from being blown up.
        units = np.maximum(tame.std(axis=0), (highs - lows) / 8)
        for members, low, high in _kinds(values, names):
            lows[members], highs[members], units[members] = low, high, (high - low) / 2
        centres = tame.mean(axis=0).clip(lows, highs)
        return cls(lows, highs, centres, np.where(highs > lows, units, np.maximum(abs(lows), 1)))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Scale, and saturate where the integer form does."""
        reach = 2 * np.maximum(self.highs - self.centres, self.centres - self.lows)
        return (values - self.centres).clip(-reach, reach) / self.units


def _kinds(values: np.ndarray, names: Sequence[str]) -> list[tuple[list[int], float, float]]:
    """Sets of columns such as pixels: named alike but for a number, and with the same limits."""
    families: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        families.setdefault(re.sub(r"\d+", "", name), []).append(column)
    lows, highs = values.min(axis=0), values.max(axis=0)
    is_whole = (values[:1000] % 1 == 0).all(axis=0)
    kinds = []
    for family in families.values():
        limits = Counter((lows[c], highs[c]) for c in family if lows[c] < highs[c])
        for (low, high), count in limits.most_common(1):
            if count >= max(_FEWEST_OF_A_KIND, len(family) / 4):
                alike = [c for c in family if (lows[c], highs[c]) == (low, high)]
                inside = (lows >= low) & (highs <= high) & (is_whole >= is_whole[alike].all())
                kinds.append(([c for c in family if inside[c]], low, high))
    return kinds
