"""Bringing columns to the range that a network learns well in."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FAR = 12  # units from the centre, beyond which a reading is a rare large one
_FEWEST_OF_A_KIND = 8


@dataclass(frozen=True)
class Scaling:
    """For each column, the span of its usual readings, and the centre and size of their unit."""

    lows: np.ndarray
    highs: np.ndarray
    centres: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, names: Sequence[str] = ()) -> "Scaling":
        """Standardise each column, except that `names` of one kind share a span and a unit."""
        summaries = [(u.min(), u.max(), u.mean(), u.std()) for u in map(_usual, values.T)]
        lows, highs, centres, deviations = np.array(summaries).T
        # The floor keeps a column that is nearly always the same from being blown up.
        units = np.maximum(deviations, (highs - lows) / 8)
        for members, low, high in _kinds(values, names):
            lows[members], highs[members], units[members] = low, high, (high - low) / 2
        units = np.where(highs > lows, units, np.maximum(abs(lows), 1))
        return cls(lows, highs, centres.clip(lows, highs), units)

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centres) / self.units


def reaches(scaled: np.ndarray) -> np.ndarray:
    """How many times further than its usual readings each column goes, or 1."""
    second = max(len(scaled) - 2, 0)  # the very largest may be a glitch
    furthest = np.partition(abs(scaled), second, axis=0)[second]
    return np.where(furthest > FAR, furthest / 2, 1)


def _usual(column: np.ndarray) -> np.ndarray:
    """The readings without the rare large ones, of which each side may have up to a tenth."""
    ordered = np.sort(column)
    low, high = _bulk(ordered)
    if low == high and len(others := ordered[ordered != low]):
        # Mostly one value, as rainfall is: the others show what size is usual.
        low, high = min(low, _bulk(others)[0]), max(high, _bulk(others)[1])
    fence = 3 * (high - low)
    return ordered[(low - fence <= ordered) & (ordered <= high + fence)]


def _bulk(ordered: np.ndarray) -> tuple[float, float]:
    trim = (len(ordered) + 2) // 10
    return ordered[trim], ordered[-1 - trim]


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
