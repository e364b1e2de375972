"""Columns that only repeat the target, and so would give a perfect score and a useless model."""

from collections.abc import Sequence

import numpy as np

from host_tools.data.cells import name_key

_FEWEST_ROWS = 20  # in a truth table, a column matches the target by chance


def numbers_repeat(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether a column is a regression target again, or holds one code for each class."""
    known = ~np.isnan(values) & _is_answered(y)
    values, y = values[known], y[known]
    if len(y) < _FEWEST_ROWS:
        return False
    if y.ndim == 2:
        return bool((y == values[:, None]).all(axis=0).any())
    code_of_class = np.zeros(y.max() + 1)
    code_of_class[y] = values
    if (code_of_class[y] != values).any():
        return False
    return 1 < len(np.unique(values)) == len(np.unique(y)) <= len(y) // 2


def words_repeat(
    codes: np.ndarray, words: list[str], y: np.ndarray, labels: Sequence[str | int] | None
) -> bool:
    """Whether a text column names the classes, or the bands that a regression target falls in."""
    known = (codes >= 0) & _is_answered(y)
    codes, y = codes[known], y[known]
    if not len(y):
        return False
    if labels is None:
        return len(y) >= _FEWEST_ROWS and any(_are_bands(codes, target) for target in y.T)
    pairs, counts = np.unique(y * len(words) + codes, return_counts=True)
    classes, codes = np.divmod(pairs, len(words))
    spelt = [_spells(words[code], labels[at]) for code, at in zip(codes, classes, strict=True)]
    if counts[spelt].sum() >= 0.95 * len(y):
        return True
    # One word for each class, but for a slip in a row or two.
    is_usual = counts > 0.02 * np.bincount(classes, counts)[classes]
    is_one_to_one = 1 < is_usual.sum() == len(set(codes[is_usual])) == len(set(classes))
    return bool(len(y) >= _FEWEST_ROWS and is_one_to_one)


def _is_answered(y: np.ndarray) -> np.ndarray:
    return np.asarray(y >= 0 if y.ndim == 1 else ~np.isnan(y).any(axis=1))


def _spells(word: str, label: str | int) -> bool:
    """Whether a word is the label, or has it inside as walk_02.csv does."""
    word, label = name_key(word), name_key(label)
    return word == label or (len(label) > 2 and label in word)


def _are_bands(codes: np.ndarray, target: np.ndarray) -> bool:
    """Bands meet each other. A cause that sets the target apart leaves gaps, or overlaps."""
    order = np.argsort(target, kind="stable")
    is_edge, gaps = np.diff(codes[order]) != 0, np.diff(target[order])
    if not 0 < is_edge.sum() < len(np.unique(codes)):
        return False
    widest = gaps[~is_edge].max(initial=0)
    return bool(gaps[is_edge].max() <= widest or widest == 0)
