"""Reading a column of numbers in which a comma or a point may mark decimals or thousands."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from host_tools.data import cells

_JUDGED_COLUMNS = 100
_SURE_COUNT = 10  # of cells with three digits after the point, which chance would not give
_LIKELY_PLACEHOLDERS = 1, 99, 127, 200, 255, 999  # without their signs
# Read as thousands, a column is this many times the largest value that a model learnt from.
_CREDIBLE, _ABSURD = 3, 100


class Habit(NamedTuple):
    """How a column was written in the table that a model learnt from."""

    mark: str  # for decimals, or empty if no cell showed it
    largest: float


class Ambiguous(Exception):
    """The cell in `row` has two meanings, because of its `mark`."""

    def __init__(self, row: int, mark: str) -> None:
        self.row, self.mark = row, mark


def sample_of(texts: np.ndarray, size: int = 200) -> list[str]:
    """Cells from all over a column."""
    return list(texts[np.linspace(0, len(texts) - 1, min(size, len(texts))).astype(int)])


class Numerals:
    """The cells of files that have one separator, and so one way to write numbers."""

    def __init__(self, texts: np.ndarray, separator: str) -> None:
        self._texts, self._separator = texts, separator
        # The first cell whose point took a judgement, and the mark for decimals: by column.
        self.judged: dict[int, tuple[int, str]] = {}
        self.marks: dict[int, str] = {}  # for decimals, of each column that was read, if known

    def read(self, column: int, habit: Habit | None = None) -> np.ndarray:
        texts = self._texts[:, column]
        mark = (habit and self._follow(habit, column)) or self._table_mark
        if mark is None and self._separator:
            mark = self._judge_points(column)
        self.marks[column] = mark or ""
        if mark != ",":
            try:
                return texts.astype(float)
            except ValueError:
                pass  # not all plain numbers, so go cell by cell
        mark = cells.decimal_mark(sample_of(texts)) or mark or self._judge_commas(texts)
        self.marks[column] = mark
        return np.array([cells.to_reading(text, mark) for text in texts.tolist()])

    @cached_property
    def _table_mark(self) -> str | None:
        columns = self._texts.T[:_JUDGED_COLUMNS]
        return cells.decimal_mark(text for column in columns for text in sample_of(column))

    @cached_property
    def _points(self) -> dict[int, np.ndarray]:
        """For each column that has any, the rows with a point."""
        rows = (np.flatnonzero(np.strings.find(texts, ".") >= 0) for texts in self._texts.T)
        return {column: found for column, found in enumerate(rows) if len(found)}

    @cached_property
    def _suspect_columns(self) -> list[int]:
        """Those in which a point seems to mark thousands.

        Outside a table with semicolons that takes a last 0, which a program that wrote 987
        without decimals would have left off.
        """
        return [
            column
            for column, rows in self._points.items()
            if _passes_a_thousand(texts := self._texts[:, column], rows)
            and (
                self._separator == ";"
                or np.strings.endswith(np.strings.strip(texts[rows]), "0").any()
            )
        ]

    def _follow(self, habit: Habit, column: int) -> str | None:
        """The decimal mark that training implies, for a column that can be read both ways."""
        texts = self._texts[:, column]
        rows = np.flatnonzero(
            (np.strings.find(texts, ".") >= 0) | (np.strings.find(texts, ",") >= 0)
        )
        if not len(rows) or not self._separator:
            return None
        marked = sample_of(texts[rows])
        if not all(map(cells.is_ambiguous, marked)):
            return None
        written, other = (".", ",") if "." in marked[0] else (",", ".")
        as_thousands = np.median([abs(cells.to_number(text, other)) for text in marked])
        is_absurd = as_thousands > _ABSURD * habit.largest
        mark = written if habit.mark == written or is_absurd else other
        if self._table_mark == mark:
            return mark
        is_doubtful = as_thousands > _CREDIBLE * habit.largest and mark == other
        if is_doubtful and self._table_mark:
            return None
        if is_doubtful or self._table_mark:
            raise Ambiguous(rows[0], "point" if written == "." else "comma")
        if written == "." and mark == ",":
            self.judged[column] = rows[0], mark
        return mark

    def _judge_points(self, column: int) -> str | None:
        """The decimal mark of a column in a table whose sampled cells can all be read both ways."""
        if column not in self._points:
            return None
        rows = self._points[column]
        if mark := cells.decimal_mark(self._texts[:, column][rows].tolist()):
            return mark
        if not cells.is_ambiguous(self._texts[rows[0], column]):
            return None
        counts = [len(self._points[suspect]) for suspect in self._suspect_columns]
        mark = "," if sum(counts) >= (1 if self._separator == ";" else _SURE_COUNT) else "."
        if mark == "." and column in self._suspect_columns:
            raise Ambiguous(rows[0], "point")
        if mark == "," or self._separator == ";":
            self.judged[column] = rows[0], mark
        return mark

    def _judge_commas(self, texts: np.ndarray) -> str:
        commas = np.flatnonzero(np.strings.find(texts, ",") >= 0)
        unclear = next((row for row in commas.tolist() if cells.is_ambiguous(texts[row])), None)
        if unclear is not None and (self._separator != ";" or _passes_a_thousand(texts, commas)):
            raise Ambiguous(unclear, "comma")
        return "," if len(commas) else "."


def _passes_a_thousand(texts: np.ndarray, marked_rows: np.ndarray) -> bool:
    """Whether a column is like 987 and 1.610, and not like 2 and 1.125, or -999 and 1.610."""
    marked = sample_of(texts[marked_rows])
    if not all(map(cells.is_ambiguous, marked)):
        return False
    plain = np.abs([cells.to_number(text) for text in sample_of(np.delete(texts, marked_rows))])
    plain = np.unique(plain[plain > 0])
    if not len(plain) or plain[-1] >= 1000 or np.isin(plain, _LIKELY_PLACEHOLDERS).all():
        return False
    smallest = min(abs(cells.to_number(text.replace(",", "."))) for text in marked)
    return bool(np.median(plain) > 10 * smallest)
