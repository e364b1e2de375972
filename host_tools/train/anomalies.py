"""Learning what is normal, by the board's own method with NumPy for its arithmetic."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

import micronn
from host_tools.data.extras import with_only
from host_tools.data.samples import Samples
from host_tools.data.splits import some_rows
from host_tools.train import takes
from micronn_cloud import Cloud
from micronn_limits import Normal
from micronn_ranges import set_ranges
from micronn_tones import add_spectrum

MAX_INPUTS = 256
FEWEST_SAMPLES = 20
_FEWEST_WINDOWS = 8  # laid end to end
_FITTED_ROWS = 10_000
_NOTABLE_STRAYS = 0.05

Numbers = Sequence[float]


def fit_normal(samples: Samples, remarks: list[str], chooses: bool = False) -> micronn.Network:
    """A calibrated anomaly model. `remarks` is told if much of the data was not normal.

    If it `chooses`, it keeps the windows' spectrum only where that helps.
    """
    count, inputs = samples.x.shape
    if inputs > MAX_INPUTS:
        raise ValueError(f"an anomaly model takes up to {MAX_INPUTS} inputs, not {inputs}")
    if count < FEWEST_SAMPLES:
        raise ValueError(f"learning normal needs {FEWEST_SAMPLES} samples or more, not {count}")
    if np.ptp(samples.rows) < (_FEWEST_WINDOWS - 1) * samples.notes.window:
        needed = _FEWEST_WINDOWS * samples.notes.window
        raise ValueError(
            f"learning normal needs {needed:,} rows or more, besides those held out: "
            "record more, or lower --window or --holdout"
        )
    samples = samples.take(some_rows(count, _FITTED_ROWS))
    groups = samples.groups if samples.notes.group else None
    recordings = [0] * len(samples) if groups is None else groups.tolist()
    notes, basics = samples.notes, with_only(samples, []).x
    normal = Normal(NumPyCloud(basics, samples.rows.tolist(), recordings, notes.window))
    if notes.extras:
        gains = add_spectrum(normal, samples.x[:, basics.shape[1] :].tolist(), not chooses)
        notes = replace(notes, spectrum_gains=gains, extras=notes.extras if gains else [])
    if (share := len(normal.strays) / len(samples)) >= _NOTABLE_STRAYS:
        remarks.append(
            f"Took {share:.0%} of the data for starts, stops or handling, which will be flagged."
        )

    centre, spreads, reaches = map(np.array, (normal.centre, normal.spreads, normal.reaches))
    inputs = len(centre)
    rows = np.array([np.pad(row, (0, inputs - len(row))) for row in normal.rows])
    net = micronn.Network([inputs, inputs], output="linear")
    net.set_weights([((rows * spreads).tolist(), [0.0] * inputs)])
    net.input_offset, net.input_scale = centre.tolist(), (1 / spreads).tolist()
    ranges = [
        ((centre - reaches).tolist(), (centre + reaches).tolist()),
        ([-normal.furthest] * inputs, [normal.furthest] * inputs),
    ]
    set_ranges(net, ranges)
    net.notes = replace(
        notes, modes=normal.modes, gains=normal.gains, threshold=normal.threshold
    ).to_json()
    return net


class NumPyCloud(Cloud):
    """It also allows for the differences between recordings, of which a board makes only one."""

    @cached_property
    def _leeway(self) -> np.ndarray:
        return takes.leeway(self)

    def floors(self, centre: Numbers) -> Numbers:
        floors = super().floors(centre)
        if not self.window:
            return list(floors)
        return np.maximum(floors, takes.floors(np.array(centre), self._leeway)).tolist()

    def quantiles(self, members: list[int], shares: Numbers) -> list[list[float]]:
        return np.quantile(self.x[members], shares, axis=0, method="nearest").tolist()

    def moments(self, members: list[int]) -> tuple[list[float], list[float]]:
        x = self.x[members]
        return x.mean(axis=0).tolist(), x.var(axis=0).tolist()

    def squares(
        self, members: list[int], centre: Numbers, spreads: Numbers
    ) -> Iterable[tuple[float, float]]:
        squares = np.minimum(abs(self.x[members] - centre) / spreads, 1e9) ** 2
        return zip(squares.sum(axis=1).tolist(), squares.max(axis=1).tolist(), strict=True)

    def whitening(
        self, parts: Iterable[tuple[list[int], Numbers, float]], variances: Numbers
    ) -> np.ndarray:
        spreads = np.sqrt(variances)
        gaps = np.concatenate([(self.x[one] - at) * weight**0.5 for one, at, weight in parts])
        gaps /= spreads
        correlations = gaps.T @ gaps
        np.fill_diagonal(correlations, 1)
        return np.tril(np.linalg.inv(np.linalg.cholesky(correlations))) / spreads

    def scores(self, points: Iterable[Numbers], centre: Numbers, rows: np.ndarray) -> list[float]:
        outputs = (np.reshape(list(points), (-1, self.inputs)) - centre) @ rows.T
        return (100 * (np.minimum(abs(outputs), 1e9) ** 2).mean(axis=1)).tolist()
