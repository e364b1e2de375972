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
    return is_ordered or names.names_time(name) or _are_even(np.diff(np.unique(values)))


def steady_clocks(table: Table, columns: list[int], y: np.ndarray) -> list[int]:
    """The inputs that rise at an even pace beside other readings, and were not swept.

    `y` is a classifier's codes, or a regression's targets, or has no columns.
    """
    rising = [column for column in columns if _rises_evenly(table, column)]
    if len(rising) == len(columns) or _drift_together(table, rising, y):
        return []
    return [column for column in rising if not _is_swept(table, column, y)]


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
    values = _known(table.numbers(column))
    steps = np.diff(values)
    ticks = steps[steps > 0]
    is_rising = len(ticks) >= max(_FEWEST_TICKS - 1, 0.95 * len(steps))
    # Values that come round, as the hour of the day does, will come again in new data.
    return is_rising and _are_even(ticks) and 2 * len(np.unique(values)) > len(values)


def _is_swept(table: Table, column: int, y: np.ndarray) -> bool:
    """A sweep is named as a quantity, or accounts for most of the target."""
    if names.names_quantity(table.names[column]) or names.names_frequency(table.names[column]):
        return True
    values = table.numbers(column)
    known = _known(values)
    if not y.size or np.median(np.diff(known)) % 60 == 0:  # a step of whole minutes
        return False
    if y.ndim == 1 and not (known % 1).any():  # classes are often recorded one after another
        return False
    return any(_share_explained(values, target) > 0.5 for target in np.atleast_2d(y.T))


def _share_explained(values: np.ndarray, target: np.ndarray) -> float:
    """How much of a target's variance its means over stretches of the values account for."""
    known = ~np.isnan(values) & ~np.isnan(target)
    target = target[known][np.argsort(values[known])]
    if len(target) < _TREND_PIECES:
        return 0
    target = target.clip(*np.quantile(target, [0.02, 0.98]))  # placeholders are still among them
    within = np.mean([piece.var() for piece in np.array_split(target, _TREND_PIECES)])
    return float(1 - within / target.var()) if within else 1


def _are_even(steps: np.ndarray) -> bool:
    return (
        len(steps) >= _FEWEST_DATES - 1 and np.mean(abs(steps / np.median(steps) - 1) < 0.2) > 0.8
    )


def _known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]
