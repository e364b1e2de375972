"""Sensors that stick at an ordinary value."""

from collections.abc import Iterator

import numpy as np

_FEWEST_FROZEN = 20  # rows on end
_MOST_FREEZES = 20


def frozen_runs(values: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of the long runs of one value in a column that otherwise jitters at every row."""
    steps = np.diff(values)
    starts = np.r_[0, np.flatnonzero(steps != 0) + 1]
    lengths = np.diff(starts, append=len(values))
    is_long = lengths >= _FEWEST_FROZEN
    if not 1 <= is_long.sum() <= _MOST_FREEZES or np.sum(~is_long) < _FEWEST_FROZEN:
        return
    moves = np.sign(steps[steps != 0])
    if lengths[~is_long].mean() > 1.25 or np.mean(moves[1:] * moves[:-1] < 0) < 0.25:
        return
    resting = 0, np.nanmin(values), np.nanmax(values)  # off, or saturated
    for start, length in zip(starts[is_long], lengths[is_long], strict=True):
        if values[start] not in resting and np.sum(values == values[start]) < 2 * length:
            run = np.zeros(len(values), bool)
            run[start + 1 : start + length] = True
            yield run


def moves_on(values: np.ndarray, run: np.ndarray) -> bool:
    """Whether another column varies about as much within a run as it does elsewhere."""
    inside, outside = (part[~np.isnan(part)] for part in (values[run], values[~run]))
    return len(inside) > 1 and bool(inside.std() > 0.7 * outside.std())
