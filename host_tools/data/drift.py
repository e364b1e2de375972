"""Finding the slow movements of a log's readings that its target does not account for."""

from dataclasses import dataclass

import numpy as np

from host_tools.data.scaling import Scaling
from host_tools.data.splits import some_rows

_SAMPLED_ROWS = 4000
_MANY_INPUTS = 64
_STRETCHES = 20
_ROUNDING = 1e-6  # of a board's floats, against a column's spread
_NOTABLE = 0.04  # of the variance of all the directions
_SLOW = 0.3  # of a direction's variance
_TELLING = 5  # times its drift, a direction's variance with the target is no chance


@dataclass(frozen=True)
class Drift:
    """Some of a table's rows, and how slow they are in each direction, given their target."""

    x: np.ndarray  # in the columns' units, centred
    answers: np.ndarray  # a column for each class or target, centred
    patterns: np.ndarray  # [column, direction]
    shares: np.ndarray  # of each direction's variance, that is slow; 0 if chance would give it
    is_telling: np.ndarray  # whether the target moves a direction further than its drift could

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        y: np.ndarray,
        scaling: Scaling | None = None,
        recordings: np.ndarray | None = None,
    ) -> "Drift":
        """From one recording to the next, or else in the order of the rows.

        `y` is a classifier's codes, or a regression's targets, or has no columns.
        """
        rows = some_rows(len(values), _SAMPLED_ROWS)
        stretches = rows * _STRETCHES // len(values) if recordings is None else recordings[rows]
        x, y = values[rows], y[rows]
        scaling = scaling or Scaling.of(x)
        x = scaling.apply(x.clip(scaling.lows, scaling.highs))
        answers = (y[:, None] == np.unique(y)).astype(float) if y.ndim == 1 else y
        x, answers = x - x.mean(axis=0), answers - answers.mean(axis=0)
        if x.shape[1] > _MANY_INPUTS:
            return cls(x, answers, np.empty((x.shape[1], 0)), np.empty(0), np.empty(0, bool))

        explained = _fitted(x, answers)
        white, spreads, axes = np.linalg.svd(x - explained, full_matrices=False)
        is_real = spreads > _ROUNDING * len(x) ** 0.5
        white, spreads, axes = white[:, is_real], spreads[is_real], axes[is_real]
        _, stretches, sizes = np.unique(stretches, return_inverse=True, return_counts=True)
        sums = np.zeros((len(sizes), len(spreads)))
        np.add.at(sums, stretches, white)
        shares, turns = np.linalg.eigh(sums.T / sizes @ sums)
        chance = (len(sizes) ** 0.5 + len(spreads) ** 0.5) ** 2 / len(x)
        is_telling = ((explained @ axes.T / spreads @ turns) ** 2).sum(axis=0) > _TELLING * shares
        return cls(x, answers, axes.T * spreads @ turns, shares * (shares > 2 * chance), is_telling)

    def steady_directions(self) -> np.ndarray | None:
        """An orthonormal [column, direction] that the drift does not reach.

        There is none unless the two part cleanly. Where all is somewhat slow, so is the signal.
        """
        drifts = (self.shares > _SLOW) & ~self.is_telling
        if not drifts.any() or (self.shares[~drifts] > _SLOW / 2).any():
            return None
        steady = np.linalg.qr(self.patterns[:, drifts], "complete")[0][:, drifts.sum() :]
        return steady if (self.x @ steady).std(axis=0).max(initial=0) > _ROUNDING else None

    def hides_signal(self) -> bool:
        """Whether there is drift, and the readings tell much of the target once it is taken out."""
        if (steady := self.steady_directions()) is None:
            return False
        told = _fitted(self.answers, self.x @ steady)
        return bool(((told**2).sum(axis=0) > 0.4 * (self.answers**2).sum(axis=0)).any())

    @property
    def is_notable(self) -> bool:
        return bool(self.shares[~self.is_telling].sum() > _NOTABLE * self.x.shape[1])


def _fitted(values: np.ndarray, causes: np.ndarray) -> np.ndarray:
    return causes @ np.linalg.lstsq(causes, values, rcond=1e-9)[0]
