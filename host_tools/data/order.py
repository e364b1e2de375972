"""Telling a log, whose rows have an order in time, from a table that is merely sorted."""

import numpy as np

from host_tools.data.clocks import is_in_order, times_of
from host_tools.data.drift import Drift
from host_tools.data.names import names_time, words_of
from host_tools.data.samples import Samples
from host_tools.data.scaling import Scaling
from host_tools.data.tables import Table
from host_tools.data.ticks import holds_dates

_FEWEST_ROWS = 30
_COMPARED_PAIRS = 5000
_TREND_DEGREE = 7


def in_order_of_time(table: Table, samples: Samples) -> Samples | None:
    """The samples from the earliest to the latest, or None if they are not a log."""
    if len(samples) < _FEWEST_ROWS:
        return None
    times = _times(table, samples.notes.unused)
    if times is not None and not is_in_order(times[samples.rows]):
        samples = samples.take(np.argsort(times[samples.rows], kind="stable"))
    classes = samples.y if samples.labels else np.zeros(len(samples), int)
    # A reference that rises or falls all the way is a calibration, whatever else was logged.
    is_sweep = samples.labels is None and any(map(_keeps_its_direction, samples.y.T))
    sloping = np.array([_is_sorted(column, classes) for column in samples.x.T])
    is_steep = sloping.sum() > 1 and not is_sweep
    if is_steep and Drift.of(samples.x[:, sloping], samples.y).hides_signal():
        return samples  # the drift is so steep that the readings only look like settings
    swept = sloping | list(map(_is_periodic, samples.x.T))
    if swept.all():
        return None
    if times is not None and not is_sweep:
        return samples
    readings = samples.x[:, ~swept]
    is_sorted = is_sweep or swept.any()
    if samples.labels:
        is_sorted |= np.count_nonzero(np.diff(samples.y)) < len(samples.labels)
    elif not is_sorted:
        readings = np.column_stack([readings, samples.y])
    if _follow_on(readings, classes, _TREND_DEGREE if is_sorted else 0):
        return samples
    if is_sweep or sloping.any():
        return None
    # Noise can hide from neighbouring rows a drift that long stretches show.
    drift = Drift.of(samples.x[:, ~swept], samples.y)
    return samples if (drift.hides_signal() if is_sorted else drift.is_notable) else None


def window_advice(table: Table) -> list[str]:
    """For training without a window, if the files look like recordings of a signal."""
    if table.added_labels is None or table.added_recordings is None:
        return []
    has_captures = table.numbers(table.added_recordings).max() > len(table.files)
    has_axes = {word for name in table.names for word in words_of(name)} >= {*"xyz"}
    if not (has_captures or has_axes or any(map(names_time, table.names))):
        return []
    advice = "Each row is learnt alone. To learn from movement or vibration, give --window."
    return [advice + " Single gestures need a file each, or blank lines." * (not has_captures)]


def _times(table: Table, unused: list[int]) -> np.ndarray | None:
    if (times := times_of(table, unused)) is not None:
        return times
    clocks = [column for column in unused if holds_dates(table, column)] + table.steady_clocks
    return table.numbers(clocks[0]) if clocks else None


def _is_sorted(column: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a column goes one way all through the table, or through each sorted class."""
    steps, is_seam = np.diff(column), np.diff(classes) != 0
    if is_seam.sum() <= classes.max():
        steps = steps[~is_seam]
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _is_periodic(column: np.ndarray) -> bool:
    """Whether a column goes through the same settings again and again, or has only one."""
    period = 1 + int(np.argmax((column[1:] == column[0]) & (np.diff(column) != 0)))
    return bool(period <= len(column) / 2 and (column[period:] == column[:-period]).all())


def _keeps_its_direction(column: np.ndarray) -> bool:
    steps = np.diff(column[:: max(len(column) // _FEWEST_ROWS, 1)])
    return bool(((steps >= 0).all() or (steps <= 0).all()) and np.count_nonzero(steps) > 1)


def _follow_on(readings: np.ndarray, classes: np.ndarray, degree: int) -> bool:
    """Whether neighbouring rows are more alike than their class and a smooth trend explain."""
    rows = np.arange(0, len(readings) - 1, 1 + len(readings) // _COMPARED_PAIRS)
    rows = rows[classes[rows] == classes[rows + 1]]
    if len(rows) < _FEWEST_ROWS - 1:
        return False
    usual = Scaling.of(readings[rows])
    pairs = np.stack([readings[rows], readings[rows + 1]]).clip(usual.lows, usual.highs)
    pairs = usual.apply(pairs)
    for code in np.unique(classes[rows]):
        members = classes[rows] == code
        count = int(members.sum())
        trends = np.polynomial.legendre.legvander(np.linspace(-1, 1, count), degree)
        basis = np.linalg.qr(trends[:, : 1 + count // 5])[0]
        pairs[:, members] -= basis @ (basis.T @ pairs[:, members])
    variances = (pairs**2).mean(axis=(0, 1))
    likeness = (pairs[0] * pairs[1]).mean(axis=0)
    wanders = (variances > 0.003) & (likeness > max(0.6, 4 / len(rows) ** 0.5) * variances)
    return bool(10 * wanders.sum() >= len(wanders))
