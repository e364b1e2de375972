"""Telling a clock by its values, whatever its column is called."""

import numpy as np

from host_tools.data import names
from host_tools.data.clocks import is_in_order
from host_tools.data.drift import Drift
from host_tools.data.tables import Table

# Seconds since 1970, or since 2000 as on many boards, and their thousandths down to nanoseconds.
_EPOCH_RANGES = [(6e8 * 1000**power, 2.2e9 * 1000**power) for power in range(4)]
_CALENDAR_RANGES = [(1.99e7 * shift, 2.04e7 * shift) for shift in (1, 1e4, 1e6)]  # as 20240131
_FEWEST_DATES = 10
_FEWEST_TICKS = 100  # fewer even steps are more often an experiment's settings
_TREND_PIECES = 20
_COMPARED_READINGS = 16
_SPREADSHEET_DAYS = 36_526, 51_136  # the years 2000 to 2039


def holds_dates(table: Table, column: int) -> bool:
    """Whether a column's numbers are as large as dates, and come as a clock gives them."""
    name = table.names[column]
    if not table.is_numeric(column) or names.names_frequency(name) or names.names_identifiers(name):
        return False
    values = _known(table.numbers(column))
    if len(values) < _FEWEST_DATES or values.max() < _CALENDAR_RANGES[0][0]:
        return False
    first, last = np.quantile(values, [0.05, 0.95])  # a clock may not have been set at first
    ranges = _EPOCH_RANGES + _CALENDAR_RANGES
    if first == last or not any(low <= first and last <= high for low, high in ranges):
        return False
    is_ordered = is_in_order(values) or is_in_order(-values)
    return is_ordered or names.names_time(name) or are_even(np.diff(np.unique(values)))


def steady_clocks(table: Table, columns: list[int], y: np.ndarray) -> list[int]:
    """The inputs that move at an even pace beside other readings, and were not swept.

    `y` is a classifier's codes, or a regression's targets, or has no columns.
    """
    rising = [column for column in columns if _rises_evenly(table, column)]
    if len(rising) == len(columns) or _drift_together(table, rising, y):
        return []
    readings = [c for c in columns if c not in rising and table.is_numeric(c)][:_COMPARED_READINGS]
    return [column for column in rising if not _is_swept(table, column, readings, y)]


def _drift_together(table: Table, columns: list[int], y: np.ndarray) -> bool:
    """Whether these are readings on one steep slope, whose differences tell the target."""
    if len(columns) < 2 or not y.size:
        return False
    if y.ndim == 1 and np.count_nonzero(np.diff(y)) <= y.max():
        return False  # a pause between classes also parts a clock from a count of rows
    x = np.column_stack([table.numbers(column) for column in columns])
    known = ~np.isnan(np.column_stack([x, y])).any(axis=1)
    return known.sum() >= _FEWEST_TICKS and Drift.of(x[known], y[known]).hides_signal()


def _rises_evenly(table: Table, column: int) -> bool:
    if not table.is_numeric(column):
        return False
    values = _oldest_first(table.numbers(column))
    steps = np.diff(values)
    ticks = steps[steps > 0]
    is_rising = len(ticks) >= max(_FEWEST_TICKS - 1, 0.95 * len(steps))
    # Values that come round, as the hour of the day does, will come again in new data.
    if not is_rising or 2 * len(np.unique(values)) <= len(values):
        return False
    # A loop takes a varying time, but never next to none, as the gaps in a sorted column do.
    is_looping = not (ticks % 1).any() and np.quantile(ticks, 0.05) > max(np.median(ticks) / 3, 2)
    return bool(is_looping) or are_even(ticks)


def _is_swept(table: Table, column: int, readings: list[int], y: np.ndarray) -> bool:
    """A sweep is named as a quantity, or accounts for most of the target, as no reading does."""
    if names.names_quantity(table.names[column]) or names.names_frequency(table.names[column]):
        return True
    values = table.numbers(column)
    known = _oldest_first(values)
    if not y.size or np.median(np.diff(known)) % 60 == 0:  # a step of whole minutes
        return False
    if y.ndim == 1 and not (known % 1).any():  # classes are often recorded one after another
        return False
    for target in np.atleast_2d(y.T):
        rows = np.flatnonzero(~np.isnan(values) & ~np.isnan(target))
        rows = rows[np.argsort(values[rows], kind="stable")]
        if len(rows) < _TREND_PIECES or _trend(target := _tamed(target[rows])) <= 0.5:
            continue
        if y.ndim == 2 and _trend(target) > 0.98 and _is_one_way(target):
            return True  # a calibration, whose counts may look like anything
        others = [_tamed(table.numbers(other)[rows]) for other in readings]
        causes = np.column_stack([np.ones(len(rows)), *others])
        rest = target - causes @ np.linalg.lstsq(causes, target)[0]
        is_needed = rest.var() > target.var() / 4 or (y.ndim == 2 and _trend(rest) > 0.5)
        if is_needed and not _looks_like_a_clock(known) and not _wanders(target, causes):
            return True
    return False


def _looks_like_a_clock(values: np.ndarray) -> bool:
    """Settings start at a round number and rise in exact steps, and seldom get very large."""
    if (values % 1).any():
        return bool(_SPREADSHEET_DAYS[0] <= values[0] <= values[-1] <= _SPREADSHEET_DAYS[1])
    steps = np.diff(values)
    has_odd_start = values[0] > 1000 and values[0] % 10 and values[0] % np.median(steps)
    return bool(has_odd_start or values.max() > 100_000 or np.ptp(steps[steps > 0]) > 1)


def _tamed(values: np.ndarray) -> np.ndarray:
    """Without gaps or extremes, for placeholders are still among the values."""
    if np.isnan(values).all():
        return np.zeros(len(values))
    low, middle, high = np.nanquantile(values, [0.02, 0.5, 0.98])
    return np.where(np.isnan(values), middle, values).clip(low, high)


def _trend(values: np.ndarray) -> float:
    """How much of their variance the means of stretches of the values account for."""
    within = np.mean([piece.var() for piece in np.array_split(values, _TREND_PIECES)])
    return float(1 - within / values.var()) if within else 1


def _is_one_way(values: np.ndarray) -> bool:
    steps = np.diff([piece.mean() for piece in np.array_split(values, _TREND_PIECES)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _wanders(target: np.ndarray, causes: np.ndarray) -> bool:
    """Whether what the causes leave of a target is a random walk.

    Over four times the distance that bends twice as much. Noise bends the same, and a curve more.
    """
    rest = target - causes @ np.linalg.lstsq(np.diff(causes, axis=0), np.diff(target))[0]
    near, middle, far = (
        np.mean(abs(rest[2 * k :] - 2 * rest[k:-k] + rest[: -2 * k])) for k in (1, 2, 4)
    )
    goes_as_far = near * len(rest) ** 0.5 > 1.2 * rest.std()
    return bool(goes_as_far and middle > 1.2 * near and 1.5 * near < far < 2.5 * near)


def are_even(steps: np.ndarray) -> bool:
    return (
        len(steps) >= _FEWEST_DATES - 1 and np.mean(abs(steps / np.median(steps) - 1) < 0.2) > 0.8
    )


def _oldest_first(values: np.ndarray) -> np.ndarray:
    """The known values, turned round if they mostly fall, as in a log with the latest on top."""
    values = _known(values)
    return values[::-1] if np.sign(np.diff(values)).sum() < 0 else values


def _known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]
