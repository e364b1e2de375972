"""Which columns of a table are readings, and which of them a model takes."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from host_tools.data.bookkeeping import COUNTS_ROWS, recording_column, why_bookkeeping
from host_tools.data.cells import (
    counted,
    is_date_or_time,
    listed,
    name_key,
    quoted,
)
from host_tools.data.names import names_identifiers, names_remarks
from host_tools.data.tables import Table
from host_tools.data.words import MAX_WORDS
from host_tools.notes import Notes

_WITH_UNIT = re.compile(
    r"[A-Za-z_]+ ?[:=] ?-?[\d.,]+|-?\d[\d.,]* ?(%|°|°?[^\W\d_]{1,4}(/\w{1,3})?)"
)
_ORDINAL = re.compile(r"\d+(st|nd|rd|th|wd)", re.I)


def reading_columns(
    table: Table, candidates: Iterable[int], sweeps: bool = True, words: bool = False
) -> list[int]:
    """The candidates that hold readings. The table's remarks say why each other one does not.

    With `sweeps`, a named column that counts up in ones may be a reading. With `words`, so may
    a text column with few values.
    """
    reasons = {column: _why_unreadable(table, column, words) for column in candidates}
    seams = _seams(table)
    readable = [column for column in reasons if not reasons[column]]
    bookkeeping = {column: why_bookkeeping(table, column, sweeps, seams) for column in readable}
    if all(bookkeeping.values()):  # with nothing else to go by, time is the input
        bookkeeping = {column: why for column, why in bookkeeping.items() if why != COUNTS_ROWS}
    reasons |= bookkeeping
    table.remarks += [f"Left out {table.title(c)}: {why}." for c, why in reasons.items() if why]
    return [column for column in reasons if not reasons[column]]


def holds_words(table: Table, column: int) -> bool:
    """Whether a column is text, or a few settings such as 2, 4 and more."""
    if not table.is_numeric(column):
        return True
    filled = table.filled(column)
    return table.share_of_numbers(column) < 0.9 and len(filled) <= min(6, filled.total() / 5)


def model_columns(table: Table, notes: Notes, size: int, targets: Collection[int]) -> list[int]:
    """The columns that a model's `size` inputs come from: by name, or else by position."""
    if _matches_by_name(table, notes):
        if missing := [name for name in notes.columns if not table.columns_named(name)]:
            raise ValueError(
                f"{table.source} lacks {listed(missing)}, which the model needs: "
                f"it has {listed(table.names)}"
            )
        return [table.find(name) for name in notes.columns]
    others = [column for column in table.own_columns if column not in targets]
    if _has_training_shape(table, notes):
        columns = [column for column in others if column not in notes.unused + notes.target_at]
    else:
        columns = [column for column in others if notes.words or table.is_numeric(column)]
        if len(columns) > size:
            columns = reading_columns(table, columns, words=bool(notes.words))
        if len(columns) == size + 1 and not targets and columns[-1] == others[-1]:
            table.remarks.append(f"Left out {table.title(columns.pop())}: taken to be the target.")
    if len(columns) != size:
        raise ValueError(
            f"the model takes {counted(size, 'input')}, "
            f"but {table.source} has {counted(len(columns), 'column')} of readings"
        )
    if table.has_header:
        names = listed([table.names[column] for column in columns])
        table.remarks.append(f"The model does not name its inputs; took {names}, in that order.")
    return columns


def target_columns(table: Table, notes: Notes, count: int) -> list[int]:
    """The columns that hold the right answers for a model, when the user names none."""
    columns = _target_columns(table, notes, count)
    if table.added_labels in columns:
        table.remarks.append(table.naming.label_remark)
    return columns


def _target_columns(table: Table, notes: Notes, count: int) -> list[int]:
    is_named = notes.targets and notes.header and table.has_header
    missing = [name for name in notes.targets if not table.columns_named(name)]
    if is_named and not missing:
        return [table.find(name) for name in notes.targets]
    if not is_named and notes.target_at and _has_training_shape(table, notes):
        return notes.target_at
    if table.added_labels is not None and count == 1 and notes.task != "regress":
        return [table.added_labels]
    if is_named:
        raise ValueError(
            f"{table.source} has no column {listed(missing)} with the right answers: "
            "give their column that name, or name it to `eval` with --target"
        )
    columns = list(table.own_columns)[-count:]
    table.remarks.append(f"Took {', '.join(map(table.title, columns))} as the target.")
    return columns


def presence(values: np.ndarray, columns: Sequence[int]) -> dict[int, np.ndarray]:
    """For each column of `values`, the rows that have one: what `Table.complete_rows` takes."""
    return dict(zip(columns, ~np.isnan(values.T), strict=True))


def _matches_by_name(table: Table, notes: Notes) -> bool:
    return bool(notes.columns) and notes.header and table.has_header


def _has_training_shape(table: Table, notes: Notes) -> bool:
    width = len(notes.columns) + len(notes.unused) + len(notes.target_at)
    return bool(notes.target_at or notes.unused) and len(table.own_columns) == width


def _seams(table: Table) -> np.ndarray:
    """A mask of the rows that start a recording, where those come one after another."""
    seams = np.zeros(len(table.lines), bool)
    if (column := recording_column(table)) is not None:
        texts = table.cells[:, column]
        seams[1:] = texts[1:] != texts[:-1]
    return seams & (2 * seams.sum() < len(seams))


def _why_unreadable(table: Table, column: int, words: bool) -> str | None:
    count = table.filled(column).total()
    if not count:
        return "it is empty"
    if table.is_numeric(column):
        return "most of it is empty" if 2 * count < len(table.sample(column)) else None
    filled = [text.strip() for text in table.filled(column).elements()]
    with_units = [text for text in filled if _WITH_UNIT.fullmatch(text)]
    is_measured = 2 * len(with_units) > len(filled) and not all(map(_ORDINAL.fullmatch, with_units))
    if is_measured and not names_identifiers(table.names[column]):
        raise ValueError(
            f"{table.source}: {table.title(column)} holds numbers with a unit or a name, such "
            f"as {quoted(filled[0])}: make them plain numbers, or --ignore it"
        )
    text = f"it holds text such as {quoted(filled[0])}"
    if not words or any(map(is_date_or_time, filled)) or names_remarks(table.names[column]):
        return text
    fault = _fault_of_words(table, column)
    return f"{text}, and {fault}" if fault else None


def _fault_of_words(table: Table, column: int) -> str | None:
    too_many = "too many different words"
    if len(set(map(name_key, table.sample(column)))) > MAX_WORDS:
        return too_many
    codes, words = table.categories(column)
    counts = np.bincount(codes[codes >= 0])
    if 2 * counts.sum() < len(codes):
        return "most of it is empty"
    if len(words) < 2:
        return "no other word"
    is_free_text = len(words) > 4 and 2 * np.sum(counts == 1) > len(words)
    most = min(MAX_WORDS, max(3, len(codes) / 3), len(codes) - 1)
    return too_many if len(words) > most or is_free_text else None
