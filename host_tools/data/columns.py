"""Which columns of a table are readings, and which of them a model takes."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from host_tools.data.cells import is_missing, quoted
from host_tools.data.tables import Table, counted, listed
from host_tools.notes import Notes

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_WITH_UNIT = re.compile(
    r"[A-Za-z_]+ ?[:=] ?-?[\d.,]+|-?\d[\d.,]* ?(%|°|°?[^\W\d_]{1,4}(/\w{1,3})?)"
)
_IDENTIFIERS = {"#", "id", "idx", "index", "row", "timestamp", "unnamed"}
_RECORDINGS = {"recording", "session", "subject", "trial"}
_CLOCKS = _IDENTIFIERS | {
    *("count", "counter", "frame", "line", "n", "no", "nr", "num", "number", "sample", "seq"),
    *("date", "datetime", "elapsed", "epoch", "t", "tick", "ticks", "time", "ts", "uptime"),
    *("micros", "millis", "ms", "sec", "seconds", "us"),
}


def reading_columns(table: Table, candidates: Iterable[int], sweeps: bool = True) -> list[int]:
    """The candidates that hold readings. The table's remarks say why each other one does not.

    With `sweeps`, a named column that counts up in ones may be a reading.
    """
    reasons = {column: _why_not_numbers(table, column) for column in candidates}
    numeric = [column for column in reasons if not reasons[column]]
    bookkeeping = {column: _why_bookkeeping(table, column, sweeps) for column in numeric}
    if not all(bookkeeping.values()):  # with nothing else to go by, time is the input
        reasons |= bookkeeping
    table.remarks += [f"Left out {table.title(c)}: {why}." for c, why in reasons.items() if why]
    return [column for column in reasons if not reasons[column]]


def model_columns(table: Table, notes: Notes, size: int, targets: Collection[int]) -> list[int]:
    """The columns that a model's `size` inputs come from: by name, or else by position."""
    if _matches_by_name(table, notes):
        if missing := [name for name in notes.columns if not table.columns_named(name)]:
            raise ValueError(
                f"{table.source} lacks {listed(missing)}, which the model needs: "
                f"it has {listed(table.names)}"
            )
        return [table.find(name) for name in notes.columns]
    others = [column for column in range(len(table.names)) if column not in targets]
    if _has_training_shape(table, notes):
        columns = [column for column in others if column not in notes.unused + notes.target_at]
    else:
        columns = [column for column in others if table.is_numeric(column)]
        if len(columns) > size:
            columns = reading_columns(table, columns)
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
    if notes.targets and notes.header and table.has_header:
        if missing := [name for name in notes.targets if not table.columns_named(name)]:
            raise ValueError(
                f"{table.source} has no column {listed(missing)} to compare the predictions with: "
                "name one with --target"
            )
        return [table.find(name) for name in notes.targets]
    if _has_training_shape(table, notes):
        return notes.target_at
    columns = list(range(len(table.names)))[-count:]
    table.remarks.append(f"Took {', '.join(map(table.title, columns))} as the target.")
    return columns


def recording_column(table: Table) -> int | None:
    """The first column that is named as if it told recordings apart."""
    return next((c for c, name in enumerate(table.names) if _names_recordings(name)), None)


def presence(values: np.ndarray, columns: Sequence[int]) -> dict[int, np.ndarray]:
    """For each column of `values`, the rows that have one: what `Table.complete_rows` takes."""
    return dict(zip(columns, ~np.isnan(values.T), strict=True))


def _matches_by_name(table: Table, notes: Notes) -> bool:
    return bool(notes.columns) and notes.header and table.has_header


def _has_training_shape(table: Table, notes: Notes) -> bool:
    width = len(notes.columns) + len(notes.unused) + len(notes.target_at)
    return bool(notes.target_at or notes.unused) and len(table.names) == width


def _why_not_numbers(table: Table, column: int) -> str | None:
    sample = table.sample(column)
    filled = [text for text in sample if not is_missing(text)]
    if not filled:
        return "it is empty"
    if not table.is_numeric(column):
        if 2 * sum(bool(_WITH_UNIT.fullmatch(text.strip())) for text in filled) > len(filled):
            raise ValueError(
                f"{table.source}: {table.title(column)} holds numbers with a unit or a name, such "
                f"as {quoted(filled[0])}: make them plain numbers, or --ignore it"
            )
        return f"it holds text such as {quoted(filled[0])}"
    return "most of it is empty" if 2 * len(filled) < len(sample) else None


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORDS.findall(name)}


def _names_recordings(name: str) -> bool:
    return bool(_words(name) & _RECORDINGS) and _words(name) <= _RECORDINGS | _CLOCKS


def _why_bookkeeping(table: Table, column: int, sweeps: bool) -> str | None:
    name = table.names[column]
    words = _words(name)
    values = table.numbers(column)
    values = values[~np.isnan(values)]
    steps = np.diff(values)
    if _names_recordings(name):
        return "it names recordings, which --group holds out whole"
    if words & _IDENTIFIERS and words <= _CLOCKS and len(np.unique(values)) > 0.9 * len(values):
        return "it numbers or times the rows"
    if len(steps) < 9:
        return None
    counts_up = bool((steps == 1).all())
    if words & _CLOCKS:  # a logger's clock may stall between rows, and starts again on a reset
        is_clock = (steps > 0).sum() >= max(9, 20 * (steps < 0).sum())
    elif name == str(column + 1):
        is_clock = counts_up or (column == 0 and bool((steps > 0).all()))
    else:
        is_clock = counts_up and not sweeps
    return "it numbers or times the rows" if is_clock else None
