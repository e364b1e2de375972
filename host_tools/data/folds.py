"""Parting samples for cross-validation, so that no fold is flattered by its neighbours."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from host_tools.data.samples import Samples
from host_tools.data.splits import (
    extreme_rows,
    first_takes,
    originals,
    parted_copies,
    places_in_time,
)

FOLDS = 5
SMALL_TABLE = 2000
_FEWEST_SAMPLES = {"classify": 15, "regress": 6}
_FEWEST_WINDOWS = 3  # laid end to end
_FIRST_FORECAST = 2  # a log is scored once it has this many folds behind it

Part = np.ndarray  # indices of samples


@dataclass(frozen=True)
class Folds:
    """Each sample's fold, or -1 for one that is always learnt. There are no folds, or several."""

    samples: Samples
    by: Literal["row", "group", "time"]
    numbers: np.ndarray

    @classmethod
    def of(cls, samples: Samples, is_log: bool, seed: int) -> "Folds":
        """By group where that can be done; otherwise by time for a log, and else by row."""
        if can_hold_out_groups(samples):
            folds = cls(samples, "group", _renumbered(_by_group(samples, seed)))
        elif is_log:
            folds = cls(samples, "time", _renumbered(_by_time(samples)))
        else:
            return cls(samples, "row", _renumbered(_by_row(samples, seed)))
        if parted := parted_copies(samples, folds.numbers):
            distinct, copied = parted
            folds = cls.of(distinct, is_log, seed)
            return cls(samples, folds.by, folds.numbers[copied])
        return folds

    def __len__(self) -> int:
        return int(self.numbers.max()) + 1

    def parts(self, fold: int, past_only: bool = False) -> tuple[Part, Part]:
        """The samples to learn, and those of the fold. No reading is in a window of both."""
        unseen = np.flatnonzero(self.numbers == fold)
        learnt = np.flatnonzero(self.numbers < fold if past_only else self.numbers != fold)
        if size := self.samples.notes.window:
            ends, others = self.samples.rows[unseen], self.samples.rows[learnt]
            is_clear = ends.searchsorted(others - size, "right") == ends.searchsorted(others + size)
            learnt = learnt[is_clear]
        return learnt, unseen

    def to_score(self) -> dict[int, tuple[Part, Part]]:
        """The parts of each fold that is worth scoring. A log's future is told from its past."""
        is_forecast = self.by == "time"
        if is_forecast:
            first = min(_FIRST_FORECAST, len(self) // 2)
        else:
            first = len(self) - 1 if self.by == "row" and len(self.samples) > SMALL_TABLE else 0
        parts = {fold: self.parts(fold, is_forecast) for fold in range(first, len(self))}
        return {fold: part for fold, part in parts.items() if len(part[0])}


def can_hold_out_groups(samples: Samples) -> bool:
    """Whether some label, or a regression, is in several groups that are more than single rows."""
    if samples.groups is None:
        return False
    classes = samples.y if samples.labels else np.zeros(len(samples), int)
    pairs = np.unique(samples.groups * (classes.max() + 1) + classes)
    is_row_each = len(np.unique(samples.groups)) == len(samples) and not samples.notes.window
    return len(pairs) > len(np.unique(classes)) and not is_row_each


def _by_row(samples: Samples, seed: int) -> np.ndarray:
    """Each fold has its share of every class, or of every size of target. Copies stay together."""
    if len(samples) < _FEWEST_SAMPLES[samples.notes.task] or _is_truth_table(samples):
        return np.full(len(samples), -1)
    if (copied := originals(samples)) is not None:
        return _by_row(samples.take(np.unique(copied, return_index=True)[1]), seed)[copied]
    numbers = _dealt(samples.y if samples.labels else samples.y[:, 0], seed)
    if samples.labels:
        numbers[np.bincount(samples.y)[samples.y] == 1] = -1
    else:
        numbers[extreme_rows(samples)] = -1
    return numbers


def _by_group(samples: Samples, seed: int) -> np.ndarray:
    """A class's recordings are parted in order, for neighbours often share a day or a user."""
    assert samples.groups is not None
    recordings = first_takes(samples) if samples.notes.window else samples.groups
    _, first_rows, groups = np.unique(recordings, return_index=True, return_inverse=True)
    if not samples.labels:
        return _dealt(np.bincount(groups, samples.y[:, 0]) / np.bincount(groups), seed)[groups]
    is_pure = (samples.y[first_rows][groups] == samples.y).all()
    kinds = samples.y[first_rows] if is_pure else np.zeros(len(first_rows), int)
    count = min(FOLDS, np.bincount(kinds).max())
    numbers = np.empty(len(kinds), int)
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds == kind)
        places = (first_rows[members].argsort().argsort() + 0.5) / len(members)
        numbers[members] = places * count
    numbers = numbers[groups]
    for code in np.unique(samples.y):  # a label that is all in one fold could not be learnt for it
        if np.ptp(numbers[members := np.flatnonzero(samples.y == code)]) == 0:
            numbers[members] = _in_order(samples, members, count)
    return numbers


def _in_order(samples: Samples, members: Part, count: int) -> np.ndarray | int:
    """Folds for some samples, that keep their recordings whole if there are several."""
    if samples.recordings is not None and np.ptp(samples.recordings[members]):
        places = np.unique(samples.recordings[members], return_inverse=True)[1]
        return np.asarray(places * count // (places.max() + 1))
    return -1 if _is_short(samples, members) else np.arange(len(members)) * count // len(members)


def _by_time(samples: Samples) -> np.ndarray:
    numbers = (places_in_time(samples, 1 / FOLDS) * FOLDS).astype(int)
    classes = samples.y if samples.labels else np.zeros(len(samples), int)
    for code in np.unique(classes):
        if _is_short(samples, members := np.flatnonzero(classes == code)):
            numbers[members] = -1
    return numbers


def _is_short(samples: Samples, members: Part) -> bool:
    return len(members) < 2 or np.ptp(samples.rows[members]) < (
        (_FEWEST_WINDOWS - 1) * samples.notes.window
    )


def _dealt(keys: np.ndarray, seed: int) -> np.ndarray:
    """Fold numbers, dealt out in the order of the keys and shuffled within each round."""
    random = np.random.default_rng(seed)
    rounds = random.permuted(np.tile(np.arange(FOLDS), (len(keys) // FOLDS + 1, 1)), axis=1)
    if len(np.unique(keys)) <= len(keys) // 2:  # classes, whose few rows must not share a fold
        rounds.sort(axis=1)
    numbers = np.empty(len(keys), int)
    numbers[np.lexsort((random.random(len(keys)), keys))] = rounds.ravel()[: len(keys)]
    return numbers


def _is_truth_table(samples: Samples) -> bool:
    """Whether every combination of some switches is there once, so that there is no new data."""
    if len(samples) != 2 ** samples.x.shape[1]:
        return False
    return len(np.unique(samples.x)) == 2 and len(np.unique(samples.x, axis=0)) == len(samples)


def _renumbered(numbers: np.ndarray) -> np.ndarray:
    used = np.unique(numbers[numbers >= 0])
    return np.where((numbers >= 0) & (len(used) > 1), used.searchsorted(numbers), -1)
