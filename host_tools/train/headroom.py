"""Readings that move from one stretch of time, or one recording, to the next, and will go on."""

import numpy as np

import micronn
from host_tools.data.folds import Folds
from host_tools.data.scaling import Scaling
from host_tools.data.splits import some_rows

_SAMPLED_ROWS = 5000
_ROOM = 5  # times as far as the readings have drifted so far
_ROWS_OF_A_FOLD = 4
_NOTABLE = 0.4  # a fold's distance from the others, in the column's usual spreads


def leave_room(net: micronn.Network, folds: Folds) -> None:
    """Calibrate a network on rows that have drifted further, either way, so as not to clip them."""
    if folds.by == "row" or not len(folds):
        return
    rows = some_rows(len(folds.samples), _SAMPLED_ROWS)
    x, numbers = folds.samples.x[rows], folds.numbers[rows]
    usual = Scaling.of(x)
    x = x.clip(usual.lows, usual.highs)
    parts = [x[numbers == fold] for fold in np.unique(numbers[numbers >= 0])]
    drifts = np.array([part.mean(axis=0) for part in parts]) - x.mean(axis=0)
    drifts *= [len(np.unique(column)) > 2 for column in x.T]  # a switch has nowhere to go
    if (abs(drifts) > _NOTABLE * usual.units).any():
        drifted = [
            part[some_rows(len(part), _ROWS_OF_A_FOLD)] + way * _ROOM * drift
            for part, drift in zip(parts, drifts, strict=True)
            for way in (-1, 1)
        ]
        net.calibrate(np.vstack(drifted).tolist())
