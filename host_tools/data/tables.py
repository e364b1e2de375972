"""Reading tables as people and serial loggers save them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from host_tools.data import cells
from host_tools.data.archives import opened, shown
from host_tools.data.captures import in_captures
from host_tools.data.cells import counted, listed, name_key, quoted, tidy
from host_tools.data.names import TARGETS, names_classes, names_people, names_recordings
from host_tools.data.naming import Naming, naming_of, part_of_names, people_of
from host_tools.data.numerals import Ambiguous, Habit, Numerals, sample_of
from host_tools.data.sheets import Sheet, aligned, from_frame
from host_tools.data.sources import read_files

MAX_READING = 1e30  # a board's floats end near 3e38
_MOST_LABELS = 50  # in a column's sample, for it to pass for labels unasked

TableSource: TypeAlias = str | Path | pd.DataFrame | Sequence[str | Path]
Missing: TypeAlias = str | float | Sequence[str | float]


@dataclass
class Table:
    """The cells of a table as text. A column is given by its index; `find` gets that from a name.

    Without a header, the names are the column numbers from "1". Whatever leaves something out
    says so in `remarks`.
    """

    source: str
    names: list[str]
    has_header: bool
    cells: np.ndarray  # [row, column]
    lines: np.ndarray  # where each row is in its file
    files: list[str]
    separators: list[str]  # of each file
    file_of_row: np.ndarray
    remarks: list[str] = field(default_factory=list)
    # Columns that no file has: what the files' names say, and a number for each capture.
    added: int = 0
    naming: Naming = field(default_factory=Naming)
    added_labels: int | None = None
    added_recordings: int | None = None
    people: int | None = None  # the column of those who made the recordings, added or not
    steady_clocks: list[int] = field(default_factory=list)  # left out for their even pace alone
    # What the user has said: each column's values for no reading, and where not to look for more.
    missing: dict[int, list[float]] = field(default_factory=dict)
    trusted: set[int] = field(default_factory=set)
    _numbers: dict[int, np.ndarray] = field(default_factory=dict, repr=False)
    _habits: dict[int, Habit] = field(default_factory=dict, repr=False)
    _filled: dict[int, Counter[str]] = field(default_factory=dict, repr=False)
    _shares: dict[int, float] = field(default_factory=dict, repr=False)

    @property
    def own_columns(self) -> range:
        """The columns that the files have. Added ones come after them."""
        return range(len(self.names) - self.added)

    def find(self, name: str | int) -> int:
        """The column of this name, whatever its case and spaces, or else of this number from 1."""
        key = name_key(name)
        matches = self.columns_named(key)
        if len(matches) > 1:
            matches = [column for column in matches if self.names[column] == name] or matches
        if len(matches) > 1:
            raise ValueError(
                f"{self.source} has {len(matches)} columns named {quoted(name)}: rename one"
            )
        if matches:
            return matches[0]
        if key.isdecimal() and 1 <= int(key) <= len(self.names):
            return int(key) - 1
        known = (
            f"it has {listed(self.names)}"
            if self.has_header
            else f"it has no header, so give a number from 1 to {len(self.names)}"
        )
        raise ValueError(f"{self.source} has no column {quoted(name)}: {known}")

    def columns_named(self, name: str) -> list[int]:
        return self._columns_by_key.get(name_key(name), [])

    def title(self, column: int) -> str:
        """A column as messages call it."""
        name = self.names[column]
        return f"column {quoted(name) if self.has_header or not name.isdecimal() else name}"

    def place(self, row: int) -> str:
        """A row as messages call it."""
        file = f" of {self.files[self.file_of_row[row]]}" if len(self.files) > 1 else ""
        return f"line {self.lines[row]}{file}"

    def describe_cell(self, row: int, column: int) -> str:
        text = self.cells[row, column]
        content = f"holds {quoted(text)}" if text.strip() else "is empty"
        return f"{self.place(row)}, {self.title(column)} {content}"

    def sample(self, column: int) -> list[str]:
        """Cells from all over a column."""
        return sample_of(self.cells[:, column])  # in one step, NumPy 2.2 garbles long strings

    def filled(self, column: int) -> Counter[str]:
        """How often each cell occurs in the sample, but for those that say "no reading"."""
        if column not in self._filled:
            counts = Counter(self.sample(column)).items()
            self._filled[column] = Counter({t: n for t, n in counts if not cells.is_missing(t)})
        return self._filled[column]

    def share_of_numbers(self, column: int) -> float:
        """Among the sample's filled cells."""
        if column not in self._shares:
            filled = self.filled(column)
            numbers = sum(n for text, n in filled.items() if math.isfinite(cells.to_reading(text)))
            self._shares[column] = numbers / max(filled.total(), 1)
        return self._shares[column]

    def is_numeric(self, column: int) -> bool:
        """Whether a column is meant to hold numbers, though some of its cells may not."""
        return self.share_of_numbers(column) > 0.25

    def numbers(self, column: int) -> np.ndarray:
        """A column's values, with NaN for each cell that has none."""
        if column not in self._numbers:
            values = self._parse(column)
            values[~(np.abs(values) <= MAX_READING)] = np.nan
            self._numbers[column] = values
        return self._numbers[column]

    def habits(self, columns: Sequence[int]) -> list[Habit]:
        """How these columns were read, if later files like this one could be read otherwise."""
        known = [numerals.marks for _, numerals in self._numerals]
        marks = [max(found.get(column, "") for found in known) for column in columns]
        if ";" not in self.separators and "," not in marks:
            return []
        sizes = (np.fmax.reduce(abs(self._numbers.get(c, np.zeros(1))), initial=0) for c in columns)
        return [Habit(mark, float(f"{size:.2g}")) for mark, size in zip(marks, sizes, strict=True)]

    def follow(self, habits: dict[int, Habit]) -> None:
        """Read these columns as a model's training table was read."""
        self._habits = habits
        for column in habits:
            self._numbers.pop(column, None)

    def categories(self, column: int) -> tuple[np.ndarray, list[str]]:
        """A code for each row, -1 where it is empty, and the commonest spelling of each code."""
        codes, spellings = pd.factorize(self.cells[:, column].astype(object))
        code_of = {"": -1}
        names: list[str] = []
        merged = np.empty(len(spellings), int)
        for spelling in np.argsort(-np.bincount(codes), kind="stable"):
            merged[spelling] = code_of.setdefault(name_key(spellings[spelling]), len(names))
            if merged[spelling] == len(names):
                names.append(tidy(spellings[spelling]))
        return merged[codes], names

    def readings(self, column: int) -> np.ndarray:
        """As `numbers`, but a column with more than stray words in it is refused."""
        gaps = np.flatnonzero(np.isnan(self.numbers(column))).tolist()
        words = (row for row in gaps if not cells.is_missing(self.cells[row, column]))
        tolerated = max(1, len(self.lines) // 20)
        found = list(islice(words, tolerated + 1))
        if len(found) > tolerated:
            raise ValueError(
                f"{self.source}: {self.describe_cell(found[0], column)}, which is not a plain "
                "number, and so do other lines: correct them, name the word with --missing, "
                "or leave the column out"
            )
        return self.numbers(column)

    def matrix(self, columns: Sequence[int]) -> np.ndarray:
        """The readings of several columns."""
        return np.column_stack([self.readings(column) for column in columns])

    def complete_rows(self, present: dict[int, np.ndarray], fate: str = "Dropped") -> np.ndarray:
        """A mask of the rows that have a value in each column, given such a mask per column."""
        complete = np.logical_and.reduce(list(present.values()))
        if not complete.all():
            row = int(complete.argmin())
            cell = self.describe_cell(row, next(c for c in present if not present[c][row]))
            if not complete.any():
                raise ValueError(f"{self.source}: no row has all its values ({cell})")
            dropped = counted(int((~complete).sum()), "row")
            self.remarks.append(f"{fate} {dropped} with a missing value (first: {cell}).")
        return complete

    @cached_property
    def _columns_by_key(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            columns.setdefault(name_key(name), []).append(column)
        return columns

    @cached_property
    def _numerals(self) -> list[tuple[np.ndarray | slice, Numerals]]:
        """The rows of the files with each separator, and their reader."""
        separators = np.array(self.separators)
        if (separators == separators[0]).all():
            return [(slice(None), Numerals(self.cells, self.separators[0]))]
        masks = {s: (separators == s)[self.file_of_row] for s in dict.fromkeys(self.separators)}
        return [(mask, Numerals(self.cells[mask], s)) for s, mask in masks.items()]

    def _parse(self, column: int) -> np.ndarray:
        values = np.empty(len(self.lines))
        for among, numerals in self._numerals:
            try:
                values[among] = numerals.read(column, self._habits.get(column))
            except Ambiguous as doubt:
                cell = self.describe_cell(np.arange(len(values))[among][doubt.row], column)
                raise ValueError(
                    f"{self.source}: {cell}, where the {doubt.mark} may mark decimals or "
                    "thousands: save it with no separators, and decimal points in every cell"
                ) from None
            if column in numerals.judged:
                row, mark = numerals.judged[column]
                cell = self.describe_cell(np.arange(len(values))[among][row], column)
                meaning = "thousands" if mark == "," else "decimals, and not thousands"
                self.remarks.append(f"Took points to mark {meaning} (first: {cell}).")
        return values


def read_table(
    source: TableSource,
    expected: Iterable[str] = (),
    missing: Missing = (),
    labels: Sequence[str | int] = (),
    has_captures: bool = False,
) -> Table:
    """Read a file, several files or a folder, or take a DataFrame.

    `expected` are column names that help to tell the header from other rows above the data.
    `missing` is what --missing takes. `labels` are a model's, which a file's name may be one of.
    `has_captures` says that even one blank line parts two captures.
    """
    expected = list(expected)
    paths: list[Path] = []
    remarks: list[str] = []
    if isinstance(source, pd.DataFrame):
        sheets, name = [from_frame(source)], "the table"
    else:
        given = [Path(p) for p in ([source] if isinstance(source, str | Path) else source)]
        sheet_of, remarks = read_files(given, expected)
        paths, sheets = list(sheet_of), aligned(list(sheet_of.values()))
        name = shown(given[0]) if len(given) == 1 else "the data"
        has_captures |= len(sheets) > 1 or opened(given[0]).is_dir()
    parted = [in_captures(sheet, has_captures) for sheet in sheets]
    table = _joined(name, [sheet for sheet, _ in parted], remarks)
    _declare_missing(table, missing)
    captures = np.concatenate([captures for _, captures in parted])
    if paths:
        table = _with_names(table, paths, expected, labels)
    if len(sheets) > 1 or captures.any():
        table = _with_recordings(_with_people(table), captures)
    return table


def _joined(source: str, sheets: list[Sheet], remarks: list[str]) -> Table:
    remarks = remarks + [remark for sheet in sheets for remark in sheet.remarks]
    for reason in dict.fromkeys(reason for sheet in sheets for reason in sheet.dropped):
        if faulty := [sheet for sheet in sheets if sheet.dropped.get(reason)]:
            count = counted(sum(len(sheet.dropped[reason]) for sheet in faulty), "line")
            file = f" of {faulty[0].source}" if len(sheets) > 1 else ""
            first = f"line {faulty[0].dropped[reason][0]}{file}"
            remarks.append(f"Dropped {count} {reason} (first: {first}).")
    header = sheets[0].header or [""] * sheets[0].cells.shape[1]
    return Table(
        source,
        names=[name or str(number) for number, name in enumerate(header, 1)],
        has_header=bool(sheets[0].header),
        cells=np.concatenate([s.cells for s in sheets]) if sheets[1:] else sheets[0].cells,
        lines=np.concatenate([sheet.lines for sheet in sheets]),
        files=[sheet.source for sheet in sheets],
        separators=[sheet.separator for sheet in sheets],
        file_of_row=np.repeat(np.arange(len(sheets)), [len(sheet.lines) for sheet in sheets]),
        remarks=remarks,
    )


def _with_column(table: Table, name: str, texts: np.ndarray) -> Table:
    cells = np.column_stack([table.cells, texts])
    return replace(table, names=[*table.names, name], cells=cells, added=table.added + 1)


def _with_column_of_files(table: Table, name: str, texts: list[str]) -> Table:
    return _with_column(table, name, np.array(texts, StringDType())[table.file_of_row])


def _with_names(
    table: Table, paths: list[Path], expected: list[str], known: Sequence[str | int]
) -> Table:
    """Columns for the labels, and for any part of the files' names that is `expected`."""
    keys = dict.fromkeys(map(name_key, expected))
    lacking = [key for key in keys if not table.columns_named(key)]
    table.naming = naming = naming_of(paths, known)
    is_wanted = "label" in lacking or (naming.is_listed and not table.columns_named("label"))
    if naming.labels and (is_wanted or not _has_own_labels(table)):
        table = _with_column_of_files(table, "label", naming.labels)
        table.added_labels = len(table.names) - 1
        for file, spans in naming.spans.items():
            rows = np.flatnonzero(table.file_of_row == file)
            for span in spans:
                table.cells[rows[span.readings], table.added_labels] = span.label
    else:
        table.naming = people_of(paths)
    for key in lacking if len(paths) > 1 else ():
        part = part_of_names(paths, key)
        if part and (not known or set(map(name_key, known)) & set(map(name_key, part))):
            table = _with_column_of_files(table, key, part)
    return table


def _with_people(table: Table) -> Table:
    own = (column for column in table.own_columns if names_people(table.names[column]))
    table.people = next(own, None)
    if table.people is None and table.naming.people and len(table.files) > 1:
        name = "file person" if table.columns_named("person") else "person"
        table = _with_column_of_files(table, name, table.naming.people)
        table.people = len(table.names) - 1
    return table


def _has_own_labels(table: Table) -> bool:
    """Whether a column is named as labels are, or the last one holds words or a few codes."""
    for column, name in enumerate(table.names):
        is_named_so = names_classes(name) and len(table.filled(column)) <= _MOST_LABELS
        if is_named_so or name_key(name) in TARGETS:
            return True
    last = len(table.names) - 1
    texts = {text.strip() for text in table.filled(last)}
    if len(texts) < 2 or names_recordings(table.names[last]):
        return False
    if not any(map(cells.is_number, texts)):
        return len(texts) <= _MOST_LABELS and not any(map(cells.is_date_or_time, texts))
    are_codes = len(texts) <= 10 and all(re.fullmatch(r"\d", name_key(text)) for text in texts)
    return are_codes and any(len(set(table.sample(column))) > 10 for column in range(last))


def _with_recordings(table: Table, captures: np.ndarray) -> Table:
    """Each capture of each file is a recording, unless the table itself numbers them."""
    own = [column for column in table.own_columns if names_recordings(table.names[column])]
    own = [column for column in own if 2 * len(table.categories(column)[1]) <= len(captures)]
    numbering = [column for column in own if column != table.people]
    if numbering and len(table.files) == 1:
        return table
    within_file = table.categories(numbering[0])[0] + 1 if numbering else captures
    if table.people is not None and table.people in own:
        people = table.categories(table.people)[0] + 1
        within_file = people * (within_file.max() + 1) + within_file
    numbers = pd.factorize(table.file_of_row * (within_file.max() + 1) + within_file)[0] + 1
    name = "file recording" if table.columns_named("recording") else "recording"
    table = _with_column(table, name, numbers.astype(StringDType()))
    table.added_recordings = len(table.names) - 1
    files = counted(len(table.files), "file")
    table.remarks.append(f"Read {counted(numbers.max(), 'recording')} from {files}.")
    return table


def _declare_missing(table: Table, missing: Missing) -> None:
    """Note each VALUE or COLUMN=VALUE that is a number, and empty the cells of one that is text."""
    for entry in [missing] if isinstance(missing, str | int | float) else missing:
        columns: Sequence[int] = table.own_columns
        for part in [str(entry)] if _names_a_column(table, entry) else str(entry).split(","):
            name, _, values = part.rpartition("=")
            columns = [table.find(name)] if name else columns
            for value in map(str.strip, values.split(",")):
                for column in columns:
                    _declare(table, column, value)


def _names_a_column(table: Table, entry: str | float) -> bool:
    return bool(table.columns_named(str(entry).rpartition("=")[0]))


def _declare(table: Table, column: int, value: str) -> None:
    if value.lower() == "none":
        table.trusted.add(column)
    elif cells.is_number(value):
        table.missing.setdefault(column, []).append(cells.to_number(value))
    else:
        texts = table.cells[:, column]
        texts[np.strings.lower(np.strings.strip(texts)) == value.lower()] = ""
