"""Holding samples out of training."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from host_tools.data.samples import Samples

_FEWEST_ORIGINALS = 30  # fewer are the settings of an experiment, which new data repeats
_FEWEST_MEASURED = 15  # the same, for rows with several fractions
_NOTABLE_COPIES = 0.05
_RESTING = 0.1  # one row that fills more of a table is a state of rest, which will come again


def held_out_rows(samples: Samples, share: float, seed: int) -> np.ndarray:
    """A mask of about `share` of the samples: whole groups, and as much of each class.

    Training keeps some of every class, and a regression's extremes, so the mask may be empty.
    """
    held = np.zeros(len(samples), bool)
    if share == 0:
        return held
    groups = np.arange(len(samples)) if samples.groups is None else samples.groups
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    kinds = _kind_of_each_group(samples, groups, first_rows)

    random = np.random.default_rng(seed)
    chosen = np.zeros(len(first_rows), bool)
    for kind in np.unique(kinds):
        members = random.permutation(np.flatnonzero(kinds == kind))
        chosen[members[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    held = chosen[groups]

    if samples.labels is not None:
        unseen = ~np.isin(samples.y, samples.y[~held])
        held[np.isin(groups, groups[unseen])] = False
    elif samples.groups is None and samples.y.size:
        held[extreme_rows(samples)] = False
    return held


def _kind_of_each_group(samples: Samples, groups: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
    """The class of each group if every group has just one, and otherwise one kind for all."""
    if samples.labels is not None and (samples.y[first_rows][groups] == samples.y).all():
        return samples.y[first_rows]
    return np.zeros(len(first_rows), int)


def originals(samples: Samples) -> np.ndarray | None:
    """A number for each sample that its copies share, if many rows have been copied.

    New data will hold no copies. It will hold the rows that repeat by chance, as switches do.
    """
    rows = pd.DataFrame(np.column_stack([samples.x, samples.y]), copy=False)
    numbers, distinct = pd.factorize(pd.util.hash_pandas_object(rows, index=False))
    if len(distinct) >= (1 - _NOTABLE_COPIES) * len(samples):
        return None
    is_measured = (samples.x % 1).any(axis=0).sum() > 2
    if len(distinct) < (_FEWEST_MEASURED if is_measured else _FEWEST_ORIGINALS):
        return None
    counts = (np.unique(column, return_counts=True)[1] for column in samples.x.T)
    chance = np.prod([((count / len(samples)) ** 2).sum() for count in counts])
    if chance * len(distinct) >= _NOTABLE_COPIES:
        return None
    is_resting = np.bincount(numbers)[numbers] > _RESTING * len(samples)
    numbers = pd.factorize(np.where(is_resting, -1 - np.arange(len(samples)), numbers))[0]
    return numbers if numbers.max() + 1 < (1 - _NOTABLE_COPIES) * len(samples) else None


def parted_copies(samples: Samples, parts: np.ndarray) -> tuple[Samples, np.ndarray] | None:
    """If `parts` divides many rows from their copies: the originals, and each sample's own.

    That is so when a log, or a recording, has been given twice.
    """
    if samples.notes.window or (copied := originals(samples)) is None:
        return None
    firsts = np.unique(copied, return_index=True)[1]
    is_parted = np.mean(parts != parts[firsts][copied]) > _NOTABLE_COPIES
    return (samples.take(firsts), copied) if is_parted else None


def first_takes(samples: Samples) -> np.ndarray:
    """Each sample's group, where one that copies another whole counts as that one."""
    rows = pd.DataFrame(np.column_stack([samples.x, samples.y]), copy=False)
    hashes = pd.util.hash_pandas_object(rows, index=False)
    copied = pd.factorize(hashes.groupby(samples.groups).transform("sum"))[0]
    # Where nearly all are alike, as made-up signals are, new recordings will be so too.
    has_variety = copied.max() + 1 >= 2 * len(samples.labels or [0])
    return copied if has_variety else np.asarray(samples.groups)


def extreme_rows(samples: Samples) -> np.ndarray:
    """The ends of a calibration curve, which a network could not guess."""
    values = np.column_stack([samples.y, samples.x]) if samples.x.shape[1] <= 3 else samples.y
    return np.concatenate([values.argmin(axis=0), values.argmax(axis=0)])


def places_in_time(samples: Samples, share: float) -> np.ndarray:
    """How far through a log each sample is, from 0 to 1, for parting it in pieces of `share`.

    Where the start or the end lacks a label, each label has a time of its own. A short spell of
    one label or target has one place, so that it is not cut in two.
    """
    changes = np.diff(samples.y, axis=0) != 0
    spells = np.r_[0, np.cumsum(changes if samples.labels else changes.any(axis=1))]
    places = _places(spells, share)
    if not samples.labels:
        return places
    fair = np.bincount(samples.y) * share
    ends = places < min(2 * share, 1 - share), places >= 1 - share
    if any((np.bincount(samples.y[end], minlength=len(fair)) < fair / 3).any() for end in ends):
        for code in np.unique(samples.y):
            places[samples.y == code] = _places(spells[samples.y == code], share)
    return places


def _places(spells: np.ndarray, share: float) -> np.ndarray:
    _, starts, lengths = np.unique(spells, return_index=True, return_counts=True)
    is_short = np.repeat(lengths <= 1.5 * share * len(spells), lengths)
    middles = np.repeat(starts + lengths / 2, lengths)
    return np.where(is_short, middles, np.arange(len(spells)) + 0.5) / len(spells)


def some_rows(count: int, most: int) -> np.ndarray:
    """All the row numbers below `count`, or a fixed random choice of `most` of them."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
