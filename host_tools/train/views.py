"""Ways of showing the inputs to a fit, each of which folds into the network's first layer.

Standardising hides what is small against a column's spread: the difference of two inputs that
move together, or the low end of one that spans decades. A magnifying view brings that out. It
may as well bring out noise, so the folds decide.
"""

from dataclasses import dataclass, replace

import numpy as np

from host_tools.data.drift import Drift
from host_tools.data.scaling import FAR, Scaling, reaches
from host_tools.data.splits import some_rows

_SAMPLED_ROWS = 2000
_FAINT = 0.03  # a spread, in units, that a fit to standardised inputs would hardly see
_FLOORS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # below the last is the rounding of a board's floats
_MANY_INPUTS = 256
_READINGS_OF_A_CROWD = 8


@dataclass(frozen=True, eq=False)
class View:
    scaling: Scaling
    reaches: np.ndarray  # how many times further than its usual readings each input goes
    directions: np.ndarray | None = None  # [column, direction], orthonormal
    gains: np.ndarray | float = 1  # by which each of them is magnified
    zoomed: tuple[int, ...] = ()  # the columns whose unit is that of their small end
    is_steady: bool = False  # whether it shows only its directions, because the others drift

    def apply(self, values: np.ndarray) -> np.ndarray:
        return self.mixed(self.scaling.apply(values))

    def mixed(self, rows: np.ndarray) -> np.ndarray:
        """The mixing is symmetric, so it does the same on a first layer's weights as on inputs."""
        if self.directions is None:
            return rows
        kept = not self.is_steady
        return kept * rows + rows @ self.directions * (self.gains - kept) @ self.directions.T


def magnifying_views(plain: View, values: np.ndarray) -> list[View]:
    """The views that would show something that the plain one hides. Most tables have none."""
    sample = values[some_rows(len(values), _SAMPLED_ROWS)]
    return _decorrelated(plain, values, sample) + _zoomed(plain, values, sample)


def steady_views(plain: View, values: np.ndarray, drift: Drift) -> list[View]:
    """The view that is blind to the drift, if there is any, and anything besides."""
    if (steady := drift.steady_directions()) is None:
        return []
    spreads, directions = _principal_directions(drift.x @ steady)
    view = replace(plain, directions=steady @ directions, gains=1 / spreads, is_steady=True)
    return [replace(view, reaches=reaches(view.apply(values)))]


def _decorrelated(plain: View, values: np.ndarray, sample: np.ndarray) -> list[View]:
    """Views in which every direction has a spread of 1, but for those fainter than a floor.

    Where the signal ends and the noise begins is unknown, so each decade gives a floor.
    """
    scaled = plain.apply(sample)
    scaled = scaled[(abs(scaled) <= FAR).all(axis=1)]
    varying = np.flatnonzero((scaled != scaled[:1]).any(axis=0))
    if len(varying) < 2:
        return []
    spreads, directions = _principal_directions(scaled[:, varying])
    faint = spreads[spreads < _FAINT]
    # Among many pixels a few directions are always faint. In a spectrum most are.
    if len(varying) > _MANY_INPUTS and len(faint) < len(spreads) / 2:
        return []
    padded = np.zeros((values.shape[1], len(spreads)))
    padded[varying] = directions
    views = []
    for floor in _FLOORS:
        if ((floor <= faint) & (faint < 10 * floor)).any():
            view = replace(plain, directions=padded, gains=1 / np.maximum(spreads, floor))
            views.append(replace(view, reaches=reaches(view.apply(values))))
    return views


def _principal_directions(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spread of each direction in which the rows vary, and those as [column, direction]."""
    rows = rows - rows.mean(axis=0)
    # From the smaller of the two products, so that a very wide table costs no more than it must.
    is_wide = rows.shape[1] > len(rows)
    product = rows @ rows.T if is_wide else rows.T @ rows
    variances, directions = np.linalg.eigh(product / len(rows))
    is_real = variances >= _FLOORS[-1] ** 2  # the others are columns that repeat or add up
    spreads, directions = np.sqrt(variances[is_real]), directions[:, is_real]
    if is_wide:
        directions = rows.T @ directions / (spreads * len(rows) ** 0.5)
    return spreads, directions


def _zoomed(plain: View, values: np.ndarray, sample: np.ndarray) -> list[View]:
    """The view in which each column that spans decades is measured by its small end."""
    lows, highs = np.array([_crowd(column) for column in sample.T]).T
    is_zoomed = highs - lows < _FAINT * plain.scaling.units
    if not is_zoomed.any():
        return []
    scaling = replace(
        plain.scaling,
        centres=np.where(is_zoomed, lows, plain.scaling.centres),
        units=np.where(is_zoomed, highs - lows, plain.scaling.units),
    )
    return [View(scaling, reaches(scaling.apply(values)), zoomed=tuple(np.flatnonzero(is_zoomed)))]


def _crowd(column: np.ndarray) -> tuple[float, float]:
    """The narrowest span with a tenth of the readings. One that only repeats makes no crowd."""
    size = max(len(column) // 10, _READINGS_OF_A_CROWD)
    readings, counts = np.unique(column, return_counts=True)
    ordered = np.repeat(readings, counts.clip(max=size // _READINGS_OF_A_CROWD))
    if len(ordered) <= size:
        return 0, np.inf
    start = np.argmin(ordered[size:] - ordered[:-size])
    return ordered[start], ordered[start + size]
