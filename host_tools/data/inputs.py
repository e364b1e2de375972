"""The values of a model's input columns, without placeholders, and with an input for each word."""

from collections.abc import Callable, Sequence

import numpy as np

from host_tools.data.cells import counted, listed
from host_tools.data.columns import holds_words, presence
from host_tools.data.numerals import Habit
from host_tools.data.placeholders import (
    Found,
    Inquiry,
    codes_beyond,
    has_codes,
    remark_on,
    without,
)
from host_tools.data.tables import Table
from host_tools.data.words import MAX_ASKED_WORDS, known_codes, spread_out, word_codes
from host_tools.notes import Notes

_MOST_SAVED = 16  # placeholders of a column, since the notes go to the board
_SPARSE = 0.15  # the share of rows without a value, from which a column may be given up

Limits = Callable[[], Sequence[tuple[float, float]]]


class Inputs:
    """The input columns of a table to learn from. Those that were `asked` for always stay."""

    def __init__(
        self, table: Table, columns: Sequence[int], asked: Sequence[int], numeric: bool = False
    ) -> None:
        self.table, self.columns, self._asked = table, list(columns), asked
        self._refuse_none()
        self._texts = {
            c: word_codes(table, c) for c in columns if not numeric and holds_words(table, c)
        }
        for column, (_, words) in self._texts.items():
            if len(words) > MAX_ASKED_WORDS:
                raise ValueError(
                    f"{table.source}: {table.title(column)} has {counted(len(words), 'word')}, "
                    f"but an input may have up to {MAX_ASKED_WORDS}"
                )
        self._values = {
            column: _as_floats(self._texts[column][0])
            if column in self._texts
            else table.readings(column)
            for column in columns
        }
        self._found: Found = {}

    def clear_placeholders(
        self, targets: Sequence[int] = (), labels: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns the values of a regression's `targets`, which are cleared too."""
        table = self.table
        numeric = [column for column in self.columns if column not in self._texts]
        words = [codes for codes, _ in self._texts.values()]
        inquiry = Inquiry(table, numeric, targets, labels, words)
        self._found = inquiry.placeholders()
        remark_on(table, self._found)
        self._values |= {c: without(table.numbers(c), self._found[c]) for c in self._found}
        for column, is_frozen in inquiry.frozen_rows(self._found).items():
            self._values[column] = np.where(is_frozen, np.nan, self._values[column])
            rows, first = (
                counted(is_frozen.sum(), "row"),
                table.describe_cell(int(is_frozen.argmax()), column),
            )
            table.remarks.append(f"Took a sensor to be stuck for {rows} (first: {first}).")
        return _matrix(table, [self._values[column] for column in targets])

    def complete(self, present: dict[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The inputs, and a mask of the rows that have them all and are `present` otherwise."""
        self._give_up_sparse_columns(np.logical_and.reduce([*present.values()], initial=True))
        known = {column: ~np.isnan(self._values[column]) for column in self.columns}
        complete = self.table.complete_rows(known | present)
        for column in self._texts.keys() & self.columns:  # a word may have gone with its rows
            codes, words = self._texts[column]
            used = np.unique(codes[complete])
            self._texts[column] = np.searchsorted(used, codes), [words[code] for code in used]
            self._values[column] = self._texts[column][0]
            self.table.remarks.append(
                f"Made an input of each word in {self.table.title(column)}: "
                f"{listed(self._texts[column][1])}."
            )
        x = _matrix(self.table, [self._values[column] for column in self.columns])
        return spread_out(x, self.words()), complete

    def words(self) -> list[list[str]]:
        """What `Notes.words` takes."""
        words = [self._texts[c][1] if c in self._texts else [] for c in self.columns]
        return words if any(words) else []

    def placeholders(self, targets: Sequence[int] = ()) -> list[list[float]]:
        """What `Notes.missing` takes."""
        found = [self._found.get(column, [])[:_MOST_SAVED] for column in [*self.columns, *targets]]
        return found if any(found) else []

    def _give_up_sparse_columns(self, is_answered: np.ndarray) -> None:
        """One poor sensor should not cost most of the rows."""
        is_answered = np.broadcast_to(is_answered, len(self.table.lines))
        gaps = {column: np.isnan(self._values[column][is_answered]) for column in self.columns}
        gaps_in_row = sum(gaps.values())
        for column in sorted(gaps, key=lambda column: -gaps[column].sum()):
            if not gaps[column].any() or 2 * np.count_nonzero(gaps_in_row) <= is_answered.sum():
                return
            # Where every sensor is out at once, none is to blame.
            rest = gaps_in_row - gaps[column]
            is_to_blame = np.mean(gaps[column] & (rest < len(self.columns) - 1)) >= _SPARSE
            if is_to_blame and column not in self._asked:
                self.columns.remove(column)
                gaps_in_row = rest
                self.table.remarks.append(
                    f"Left out {self.table.title(column)}: "
                    f"{gaps[column].mean():.0%} of its rows have no reading."
                )

    def _refuse_none(self) -> None:
        if not self.columns:
            reasons = [remark for remark in self.table.remarks if remark.startswith("Left out")]
            raise ValueError(
                " ".join([f"{self.table.source} has no column to learn from.", *reasons[:3]])
            )


def model_values(
    table: Table,
    notes: Notes,
    columns: Sequence[int],
    targets: Sequence[int],
    limits: Limits | None,
) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
    """A trained model's inputs and numeric targets, and the rows in which each column has a value.

    `limits` gives the range of each input, if the columns are the model's inputs as they stand.
    """
    words = notes.words if len(notes.words) == len(columns) else [[]] * len(columns)
    numeric = [column for column, known in zip(columns, words, strict=True) if not known]
    habits = map(Habit, notes.marks, notes.largest)
    table.follow(dict(zip([*columns, *targets], habits, strict=False)))
    for column in [*numeric, *targets]:
        table.readings(column)
    found = _new_placeholders(table, notes, columns, numeric, targets, limits)
    saved = dict(zip([*columns, *targets], notes.missing, strict=False))
    for column in [*numeric, *targets]:
        remembered = [] if column in table.trusted else saved.get(column, [])
        found[column] = [*found.get(column, ()), *remembered, *table.missing.get(column, ())]
    remark_on(table, found)

    values = {column: without(table.numbers(column), found[column]) for column in found}
    for column, known in zip(columns, words, strict=True):
        if known:
            values[column] = _word_values(table, column, known)
    x, y = (_matrix(table, [values[column] for column in part]) for part in (columns, targets))
    return spread_out(x, words), y, presence(x, columns) | presence(y, targets)


def _new_placeholders(
    table: Table,
    notes: Notes,
    columns: Sequence[int],
    numeric: list[int],
    targets: Sequence[int],
    limits: Limits | None,
) -> Found:
    """Known codes that training never met. To an anomaly model, those are anomalies."""
    coded = [
        c for c in [*numeric, *targets] if c not in table.trusted and has_codes(table.numbers(c))
    ]
    if notes.modes or not coded:
        return {}
    by_range = [column for column in coded if limits and column not in targets]
    found = Inquiry(table, numeric, targets).sure_placeholders(
        [c for c in coded if c not in by_range]
    )
    if limits and by_range:
        widths = [len(words) or 1 for words in notes.words] or [1] * len(columns)
        ranges = limits()
        for column, end in zip(columns, np.cumsum(widths), strict=True):
            if column in by_range:
                found[column] = codes_beyond(table.numbers(column), *ranges[end - 1])
    return found


def _word_values(table: Table, column: int, known: list[str]) -> np.ndarray:
    codes, unseen = known_codes(table, column, known)
    if unseen:
        fault = (
            f"{table.title(column)} holds {listed(unseen, 5)}, "
            f"but the model knows only {listed(known)}"
        )
        if (codes < 0).all():
            raise ValueError(f"{table.source}: {fault}")
        table.remarks.append(f"{fault[0].upper()}{fault[1:]}: those count as missing values.")
    return _as_floats(codes)


def _as_floats(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 0, np.nan, codes)


def _matrix(table: Table, columns: list[np.ndarray]) -> np.ndarray:
    return np.column_stack(columns) if columns else np.empty((len(table.lines), 0))
