"""The values of a column that stand apart from its readings, judged by that column alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np


class Kind(Enum):
    MARK = auto()  # a number that people choose for "no reading", and that no sensor stops at
    CODE = auto()  # the end of a wide register or display: an error, or else saturation
    RAIL = auto()  # the end of a narrow one, which honest readings often reach
    REPEAT = auto()  # any other value that comes again and again, exactly
    STRAY = auto()  # the other values far out on one side


_NINES = [round(10**digits - step, 2) for digits in range(3, 10) for step in (1, 0.1, 0.01)]
SIGNED_ENDS = [
    sign * (2**bits - less) / scale
    for bits in (15, 23, 31)
    for sign, less in ((1, 1), (-1, 1), (-1, 0))
    for scale in (1, 10, 100)
]
_UNSIGNED_ENDS = [(2**bits - 1) / scale for bits in (16, 24, 32) for scale in (1, 10, 100, 1000)]
_MARKS = [-99, -99.9, -99.99, -127, -196.6, -200, -273.15, -777, -888, -7777, -8888]
KINDS = {
    **dict.fromkeys([-1, -100, -128, 85, 99, 99.9, 99.99, 127, 255, 1023, 4095], Kind.RAIL),
    **dict.fromkeys([-1000, 8190, 8191, 16383], Kind.RAIL),
    **dict.fromkeys([*_NINES, *SIGNED_ENDS, *_UNSIGNED_ENDS, 65534, 65536], Kind.CODE),
    **dict.fromkeys([*_MARKS, *(-nines for nines in _NINES)], Kind.MARK),
}
_KNOWN = np.array(list(KINDS), float)

FAR = 20  # in spans of the ordinary readings
APART = 3
_FEWEST_FOR_A_SPAN = 8  # different readings


@dataclass(frozen=True)
class Suspect:
    values: np.ndarray  # one, unless they are strays
    kind: Kind
    distance: float  # from the ordinary readings, in spans of those; 0 among them
    side: int  # 1 above them, or -1 below


class Spread:
    """A column's different values, and the ends of those that belong together."""

    def __init__(self, values: np.ndarray) -> None:
        self.distinct, self.counts = np.unique(values[~np.isnan(values)], return_counts=True)
        self._is_known = np.isin(self.distinct, _KNOWN)
        self._plain = self.distinct[~self._is_known]
        self.low, self.high = _ends_of_bulk(self._plain) if len(self._plain) else (0.0, 0.0)

    def outsiders(self) -> Iterator[Suspect]:
        """Values far beyond the others that are no known code."""
        span = self.high - self.low
        is_inside = (self.distinct >= self.low) & (self.distinct <= self.high)
        if not is_inside.any():
            return
        rows, usual_count = self.counts.sum(), np.median(self.counts[is_inside])
        gaps = np.diff(self.distinct, prepend=-np.inf, append=np.inf)
        is_alone = np.minimum(gaps[:-1], gaps[1:]) > span
        is_minority = self.counts < np.where(self.distinct == 0, rows / 4, rows / 2)
        is_events = self.counts[is_inside].max() > rows / 2  # as in a rain gauge, mostly at rest
        for side, edge in (1, self.high), (-1, self.low):
            beyond = (self.distinct - edge) * side
            is_out = (beyond > 0) & ~self._is_known
            if not is_out.any():
                continue
            distances = beyond / span
            is_frequent = (self.counts >= 3 * usual_count) | (distances > FAR)
            repeats = is_out & is_alone & (self.counts >= 3) & is_frequent & is_minority
            strays = is_out & ~repeats
            if repeats.sum() <= 3:  # more are the settings of an experiment
                for at in np.flatnonzero(repeats):
                    # Events that lead towards it make it likelier to be where a sensor saturates.
                    led = distances[strays & (distances < distances[at])].max(initial=0)
                    distance = (distances[at] - led) / (1 + led)
                    yield Suspect(self.distinct[[at]], Kind.REPEAT, distance, side)
            if strays.any() and self.counts[strays].sum() <= max(2, rows / 20):
                weight = _tail_weight(self.distinct[is_inside][::side]) * (5 if is_events else 1)
                distance = distances[strays].min() / weight
                yield Suspect(self.distinct[strays], Kind.STRAY, distance, side)

    def codes(self, false: list[float]) -> Iterator[Suspect]:
        """Known codes that the readings do not lead up to, once the `false` ones are gone."""
        readings = self._plain[~np.isin(self._plain, false)]
        if not len(readings):  # a switch such as -1 and 255, or a sensor that never answered
            readings = np.array([v for v in self.distinct if KINDS[v] is not Kind.MARK][:1] or [0])
        places = np.flatnonzero(self._is_known)
        for at in places[np.argsort(abs(self.distinct[places] - np.median(readings)))]:
            value = self.distinct[at]
            side = 1 if value > readings[-1] else -1
            gap = max(value - readings[-1], readings[0] - value)
            if gap > 0 and _is_apart(value, self.counts[at], gap, readings[::side]):
                span = np.ptp(readings) or max(abs(readings[0]), 1)
                yield Suspect(np.array([value]), KINDS[value], gap / span, side)
            elif self._is_spike(at):
                yield Suspect(np.array([value]), KINDS[value], 0, side)
            elif gap > 0:
                readings = np.r_[readings, value] if side > 0 else np.r_[value, readings]

    def _is_spike(self, at: int) -> bool:
        """Whether a code among the readings is far commoner than its neighbours."""
        value = self.distinct[at]
        is_inside = 0 < at < len(self.distinct) - 1
        may_be = (value in _NINES and is_inside) or (KINDS[value] is Kind.MARK and is_inside)
        may_be |= -value in _NINES
        neighbours = np.r_[self.counts[max(at - 10, 0) : at], self.counts[at + 1 : at + 11]]
        return bool(may_be and len(neighbours) >= 10 and self.counts[at] > 4 * neighbours.max())


def _ends_of_bulk(distinct: np.ndarray) -> tuple[float, float]:
    """From the middle outwards, the last values before a gap of several times their span."""
    if len(distinct) < _FEWEST_FOR_A_SPAN:
        return distinct[0], distinct[-1]
    quarter = len(distinct) // 4
    high = _last_before_gap(distinct[-1 - quarter :], distinct[quarter])
    return _last_before_gap(distinct[quarter::-1], high), high


def _last_before_gap(outwards: np.ndarray, other_end: float) -> float:
    is_gap = abs(np.diff(outwards)) > APART * abs(outwards[:-1] - other_end)
    return float(outwards[is_gap.argmax() if is_gap.any() else -1])


def _tail_weight(towards: np.ndarray) -> float:
    """1, or more for readings such as rainfall, whose next largest is often many times the last."""
    middle, shoulder = towards[len(towards) // 2], towards[len(towards) * 3 // 4]
    return max(1, (towards[-1] - middle) / (shoulder - middle) / 5) if shoulder != middle else 1


def _is_apart(value: float, count: int, gap: float, towards: np.ndarray) -> bool:
    """Whether a code is too far from the readings, which are in order `towards` it, to be one."""
    kind, span = KINDS[value], np.ptp(towards)
    if len(towards) < 5:  # a switch or a few settings, of which this may be one
        if kind is Kind.MARK:
            return bool(gap > 10 * max(span, 1) and (span > 0 or towards[0] >= 0))
        return bool(gap > 100 * span > 0)
    tail = towards[-max(len(towards) // 4, 4) :]
    reach = np.ptp(tail)
    is_only_negative = value < 0 <= towards[-1]
    if kind is Kind.MARK:
        return bool(gap > reach or is_only_negative)
    if kind is Kind.CODE:
        return bool(gap > span or (count > 1 and gap > 2 * reach) or is_only_negative)
    if is_only_negative and count > 1:
        return bool(gap > 5 * np.median(abs(np.diff(tail))))
    return bool(gap > (span if count > 1 else FAR * span))
