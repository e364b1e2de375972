"""Columns that say which row, recording or device this is, and nothing about the world."""

import numpy as np

from host_tools.data import names
from host_tools.data.cells import is_missing, name_key
from host_tools.data.serials import holds_serials
from host_tools.data.tables import Table
from host_tools.data.ticks import are_even, holds_dates

COUNTS_ROWS = "it numbers or times the rows"
_NAMES_RECORDINGS = "it names recordings, which --group holds out whole"
_IDENTIFIES = "it is an identifier"
_BESIDE_A_CURRENT = {"iq", "i_q", "vds", "vgs", "vd"}  # where Id is a motor's or a transistor's
_ALWAYS_CLOCKS = {"date", "datetime", "epoch", "micros", "millis", "timestamp", "uptime"}


def recording_column(table: Table) -> int | None:
    """The column that tells recordings apart, or failing that, people or devices."""
    if table.added_recordings is not None:
        return table.added_recordings
    for is_named_so in names.names_recordings, names.may_name_recordings, names.names_sources:
        for column, name in enumerate(table.names):
            if is_named_so(name) and _groups_rows(table, column):
                return column
    serials = [c for c in table.own_columns if holds_serials(table, c) and _groups_rows(table, c)]
    named = [column for column in serials if names.may_name_sources(table.names[column])]
    return next(iter(named + serials), None)


def why_bookkeeping(table: Table, column: int, sweeps: bool, seams: np.ndarray) -> str | None:
    """With `sweeps`, a named column that counts up in ones may be a reading.

    `seams` marks the rows that start a recording, at which a clock may start again.
    """
    name = table.names[column]
    if names.names_recordings(name) and not _has_fractions(table, column):
        return _NAMES_RECORDINGS
    is_named_so = names.names_recordings(name) or names.may_name_recordings(name)
    if is_named_so and _groups_rows(table, column):
        return _NAMES_RECORDINGS
    if holds_serials(table, column):
        return _IDENTIFIES
    if not table.is_numeric(column):
        return _IDENTIFIES if names.names_identifiers(name) else None
    if holds_dates(table, column):
        return COUNTS_ROWS
    values = table.numbers(column)
    known = ~np.isnan(values)
    if _counts_rows(table, column, values[known], sweeps, seams[known]):
        return COUNTS_ROWS
    is_identifier = names.names_identifiers(name) and _may_identify(table, column, values[known])
    return _IDENTIFIES if is_identifier else None


def _has_fractions(table: Table, column: int) -> bool:
    return table.is_numeric(column) and bool((table.numbers(column) % 1 > 0).any())


def _groups_rows(table: Table, column: int) -> bool:
    name, sample = table.names[column], table.sample(column)
    if 20 * sum(map(is_missing, sample)) > len(sample):
        return False
    is_numeric = table.is_numeric(column)
    cells = table.numbers(column) if is_numeric else table.categories(column)[0]
    distinct = len(np.unique(cells))
    if 2 * distinct > len(cells):
        return False
    if names.names_recordings(name):
        return True
    if distinct < 3 or (is_numeric and not _may_identify(table, column, cells)):
        return False
    if names.names_sources(name) or not is_numeric or holds_serials(table, column):
        return True
    # A count of persons comes back to 0, and to its other values.
    runs = 1 + np.count_nonzero(np.diff(cells))
    return bool(runs == distinct or (np.nanmin(cells) >= 1 and 5 * runs <= len(cells)))


def _may_identify(table: Table, column: int, values: np.ndarray) -> bool:
    if name_key(table.names[column]) in ("id", "i_d"):
        if _BESIDE_A_CURRENT & set(map(name_key, table.names)):
            return False
        if 10 * np.sum(values < 0) > len(values):
            return False
    return not (values % 1 > 0).any()


def _counts_rows(
    table: Table, column: int, values: np.ndarray, sweeps: bool, seams: np.ndarray
) -> bool:
    name, is_whole = table.names[column], bool((values == values.round()).all())
    words, is_unnamed = set(names.words_of(name)), name == str(column + 1)
    if words == {"id"} and not _may_identify(table, column, values):
        return False
    if is_unnamed and column == 0 and table.has_header and is_whole:  # as R and pandas write
        return True
    if words & _ALWAYS_CLOCKS and names.names_only_clock(name) and len(np.unique(values)) > 2:
        return True
    if names.names_rows(name) and is_whole and len(np.unique(values)) > 0.9 * len(values):
        return True
    # Readings as close together as these would repeat.
    is_dense = is_whole and len(values) >= 20 and np.ptp(values) < 3 * len(values)
    if is_dense and names.names_count(name) and _is_unique(values):
        return True
    steps = np.diff(values)[~seams[1:]]
    if len(steps) < 9:
        return False
    if names.names_clock(name):  # a logger's may stall between rows, and starts again on a reset
        rises = (steps > 0).sum() >= max(9, 20 * (steps < 0).sum())
        return bool(rises or (names.names_only_clock(name) and _ticks_evenly(values)))
    if is_unnamed and column == 0 and (steps > 0).all():
        return True
    may_be_swept = not is_unnamed and (sweeps or names.names_quantity(name))
    if may_be_swept or not is_whole:
        return False
    is_shuffled_count = (
        len(values) >= 20 and np.ptp(values) + 1 == len(values) and _is_unique(values)
    )
    return bool((steps == 1).all() or is_shuffled_count)


def _is_unique(values: np.ndarray) -> bool:
    return len(np.unique(values)) == len(values)


def _ticks_evenly(values: np.ndarray) -> bool:
    """Whether shuffled values are a clock's: evenly spaced, or as large as Unix time."""
    steps = np.diff(np.unique(values))
    if len(steps) < 0.9 * len(values) - 1:
        return False
    return bool(values.min() > 1e9 or are_even(steps))
