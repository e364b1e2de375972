"""Text columns as inputs: one input for each word, which is 1 in the rows that hold it."""

from collections.abc import Sequence

import numpy as np

from host_tools.data.cells import is_missing, name_key
from host_tools.data.tables import Table
from host_tools.notes import Notes

MAX_WORDS = 32  # unless the user asks for the column
MAX_ASKED_WORDS = 256
_COMMON_GAPS = 0.05  # the share of rows above which an empty cell, or NA, is a word


def word_codes(table: Table, column: int) -> tuple[np.ndarray, list[str]]:
    """A code for each row, -1 where it has no word, and the words in order."""
    codes, words = table.categories(column)
    words = [*words, ""]
    counts = np.bincount(codes % len(words), minlength=len(words))
    is_word = [
        not is_missing(word) or word.lower() == "none" or count > max(2, _COMMON_GAPS * len(codes))
        for word, count in zip(words, counts, strict=True)
    ]
    chosen = sorted((word for word, keep in zip(words, is_word, strict=True) if keep), key=name_key)
    return _recoded(codes, words, chosen), chosen


def known_codes(table: Table, column: int, known: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's index into a model's words, or -1, and the words that the model lacks."""
    codes, words = table.categories(column)
    keys = set(map(name_key, known))
    unseen = [word for word in words if name_key(word) not in keys and not is_missing(word)]
    return _recoded(codes, [*words, ""], known), unseen


def spread_out(x: np.ndarray, words: Sequence[Sequence[str]]) -> np.ndarray:
    """A model's inputs, from a matrix that has each text column's codes."""
    if not any(words):
        return x
    columns = zip(x.T, words, strict=True)
    return np.column_stack([c[:, None] == np.arange(len(w)) if w else c for c, w in columns]) * 1.0


def input_names(notes: Notes) -> list[str]:
    """A name for each of a model's inputs, such as ground=grass for a word."""
    columns = zip(notes.columns, notes.words or [[]] * len(notes.columns), strict=True)
    return [n for name, words in columns for n in [f"{name}={word}" for word in words] or [name]]


def _recoded(codes: np.ndarray, words: list[str], chosen: Sequence[str]) -> np.ndarray:
    index_of = {name_key(word): index for index, word in enumerate(chosen)}
    return np.array([index_of.get(name_key(word), -1) for word in words])[codes]
