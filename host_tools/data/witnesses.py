"""What the rest of a row says about an odd value: a real event shows in other columns too."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from host_tools.data.splits import some_rows

_JUDGED_ROWS = 4000
_BEARING = 0.3  # a correlation of ranks


@dataclass(frozen=True)
class Testimony:
    """What some columns say, each from strongest to weakest."""

    heard: bool = False  # any of them has values in the odd rows
    confirms: bool = False  # the odd rows are a class of their own, or extreme there too
    leans: bool = False  # they differ from other rows by more than chance
    fits: bool = False  # they are like the rows with the nearest ordinary values
    allows: bool = False  # at least they are on the same side as those
    bearing: float = 0  # how closely it follows the column in question, among ordinary rows

    @property
    def bears(self) -> bool:
        return self.bearing > _BEARING

    def __or__(self, other: "Testimony") -> "Testimony":
        """Any witness can confirm, but only the one with the closest bearing says what fits."""
        return replace(
            max(self, other, key=lambda testimony: testimony.bearing),
            heard=self.heard or other.heard,
            confirms=self.confirms or other.confirms,
            leans=self.leans or other.leans,
        )


class Hearing:
    """The rows of a column that hold an odd value on one `side`, beside its ordinary rows."""

    def __init__(self, column: np.ndarray, is_odd: np.ndarray, side: int) -> None:
        self.odd = _some(np.flatnonzero(is_odd))
        self.ordinary = _some(np.flatnonzero(~is_odd & ~np.isnan(column)))
        self._odd_share = is_odd.sum() / max((is_odd | ~np.isnan(column)).sum(), 1)
        # Rows on end are one event: a slow signal would otherwise seem to lean every time.
        self._episodes = int(np.count_nonzero(np.diff(is_odd, prepend=False) & is_odd))
        self._nearness = _ranks(side * column[self.ordinary])

    def of_numbers(self, witness: np.ndarray, own: np.ndarray, others: int = 1) -> Testimony:
        """A witness that holds the odd values too, as `own`, has only failed in the same way."""
        odd, usual = witness[self.odd], witness[self.ordinary]
        odd, known = odd[~np.isnan(odd) & ~np.isin(odd, own)], ~np.isnan(usual)
        if 2 * len(odd) < len(self.odd) or known.sum() < 5:
            return Testimony()
        usual, episodes = usual[known], min(self._episodes, len(odd))
        low, high = np.quantile(usual, [0.005, 0.995])
        margin = (high - low) / 4
        confirms = np.mean((odd < low - margin) | (odd > high + margin)) >= 0.5

        ordered = np.sort(usual)
        places = np.searchsorted(ordered, odd) + np.searchsorted(ordered, odd, "right")
        places = places / (2 * len(usual)) - 0.5
        shift, width = abs(places.mean()), np.ptp(np.quantile(places, [0.1, 0.9]))
        is_shifted = shift > 0.2 and shift * np.sqrt(12 * episodes) > 3
        is_narrow = width < 0.2 and episodes * (width + 0.02) ** (episodes - 1) < 0.002 / others
        is_narrow &= len(np.unique(usual)) >= 20

        correlation = _correlation(self._nearness[known], _ranks(usual))
        bearing = abs(correlation) * (abs(correlation) > 2 / np.sqrt(len(usual)))
        end = min(0.55 * bearing, 0.42) if episodes >= 3 else 0.48
        nearness = places.mean() * np.sign(correlation) * (bearing > _BEARING)
        leans = is_shifted or is_narrow
        return Testimony(True, confirms, leans, nearness > end, nearness > 0.35 * bearing, bearing)

    def linear_fit(self, inputs: list[np.ndarray], target: np.ndarray) -> list[np.ndarray]:
        """Each input's part in the target, by a fit to the ordinary rows; none if they are few."""
        rows = np.column_stack([column[self.ordinary] for column in [*inputs, target]])
        rows = rows[~np.isnan(rows).any(axis=1)]
        if len(rows) < 10 * len(inputs):
            return []
        rows = rows.clip(*np.quantile(rows, [0.02, 0.98], axis=0))  # other odd values would bend it
        rows -= rows.mean(axis=0)
        weights = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
        return [weight * column for weight, column in zip(weights, inputs, strict=True)]

    def of_classes(self, codes: np.ndarray) -> Testimony:
        """`codes` has a class for each row, or -1."""
        odd, usual = codes[self.odd], codes[self.ordinary]
        odd, nearness, usual = odd[odd >= 0], self._nearness[usual >= 0], usual[usual >= 0]
        if not len(odd) or not len(usual):
            return Testimony()
        classes = max(odd.max(), usual.max()) + 1
        among_odd = np.bincount(odd, minlength=classes) / len(odd)
        among_usual = np.bincount(usual, minlength=classes) / len(usual)
        odd_rows, usual_rows = among_odd * self._odd_share, among_usual * (1 - self._odd_share)
        shares = odd_rows + usual_rows

        is_theirs = (odd_rows >= usual_rows) & (odd_rows > 0)
        confirms = among_odd[is_theirs].sum() >= 0.9 and among_usual[~is_theirs].sum() >= 0.5

        # The chance of meeting classes as rare as theirs, and then of staying among them.
        theirs = np.flatnonzero(among_odd >= min(0.1, among_odd.max()))
        chance = shares[shares <= shares[theirs].max() * 1.5].sum() ** len(theirs)
        repeats = round(self._episodes * among_odd[theirs].sum()) - len(theirs)
        chance *= shares[theirs].sum() ** max(repeats, 0)
        leans = chance < 0.03 and among_odd[theirs].sum() >= 0.9

        means = np.bincount(usual, nearness, classes) / np.maximum(among_usual * len(usual), 1)
        bearing = _correlation(nearness, means[usual])
        bearing *= bearing > 2 * np.sqrt(classes / len(usual))
        nearest = usual[nearness >= np.quantile(nearness, 0.95)]
        agreement = among_odd[np.bincount(nearest).argmax()]
        return Testimony(True, confirms, leans, agreement >= 0.9, agreement > 0.7, bearing)


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[some_rows(len(rows), _JUDGED_ROWS)]


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank().to_numpy()


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0
