"""Reading tables as people and serial loggers save them."""

import gzip
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from host_tools.data import cells
from host_tools.data.cells import name_key, quoted, tidy
from host_tools.data.rows import Rows, read_rows

MAX_READING = 1e30  # a board's floats end near 3e38

TableSource: TypeAlias = str | Path | pd.DataFrame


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
    lines: np.ndarray  # where each row is in the file
    separator: str = ","
    remarks: list[str] = field(default_factory=list)
    _numbers: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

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
        return f"column {quoted(name) if self.has_header else name}"

    def describe_cell(self, row: int, column: int) -> str:
        text = self.cells[row, column]
        content = f"holds {quoted(text)}" if text.strip() else "is empty"
        return f"line {self.lines[row]}, {self.title(column)} {content}"

    def sample(self, column: int, size: int = 200) -> list[str]:
        """Cells from all over a column."""
        rows = np.linspace(0, len(self.lines) - 1, min(size, len(self.lines))).astype(int)
        return list(self.cells[:, column][rows])  # in one step, NumPy 2.2 garbles long strings

    def is_numeric(self, column: int) -> bool:
        """Whether a column is meant to hold numbers, though some of its cells may not."""
        filled = [text for text in self.sample(column) if not cells.is_missing(text)]
        return 4 * sum(np.isfinite([cells.to_reading(text) for text in filled])) > len(filled)

    def numbers(self, column: int) -> np.ndarray:
        """A column's values, with NaN for each cell that has none."""
        if column not in self._numbers:
            values = self._parse(column)
            values[~(np.abs(values) <= MAX_READING)] = np.nan
            self._numbers[column] = values
        return self._numbers[column]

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

    def matrix(self, columns: Sequence[int]) -> np.ndarray:
        """The values of several columns. A column with more than stray words in it is refused."""
        for column in columns:
            gaps = np.flatnonzero(np.isnan(self.numbers(column))).tolist()
            words = (row for row in gaps if not cells.is_missing(self.cells[row, column]))
            tolerated = max(1, len(self.lines) // 20)
            found = list(islice(words, tolerated + 1))
            if len(found) > tolerated:
                raise ValueError(
                    f"{self.source}: {self.describe_cell(found[0], column)}, which is not a "
                    "plain number, and so do other lines: correct them or leave the column out"
                )
        return np.column_stack([self.numbers(column) for column in columns])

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
    def _decimal_mark(self) -> str | None:
        columns = range(min(len(self.names), 100))
        return cells.decimal_mark(chain.from_iterable(map(self.sample, columns)))

    def _parse(self, column: int) -> np.ndarray:
        texts = self.cells[:, column]
        if self._decimal_mark != ",":
            try:
                return texts.astype(float)
            except ValueError:
                pass  # not all plain numbers, so go cell by cell
        mark = cells.decimal_mark(self.sample(column)) or self._decimal_mark
        if mark is None:
            commas = np.flatnonzero(np.strings.find(texts, ",") >= 0).tolist()
            unclear = next((row for row in commas if cells.is_ambiguous(texts[row])), None)
            if unclear is not None and self.separator != ";":
                raise ValueError(
                    f"{self.source}: {self.describe_cell(unclear, column)}, where the comma may "
                    "mark decimals or thousands: save it with decimal points and no separators"
                )
            mark = "," if commas else "."
        return np.array([cells.to_reading(text, mark) for text in texts.tolist()])


def read_table(
    source: TableSource, expected: Iterable[str] = (), missing: Sequence[str | float] = ()
) -> Table:
    """Read a UTF-8 text table, which may be gzipped, or take a DataFrame.

    `expected` are column names that help to tell the header from other rows above the data.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    opener = gzip.open if Path(source).suffix.lower() == ".gz" else open
    try:
        with opener(source, "rt", encoding="utf-8-sig") as file:
            return _from_rows(str(source), read_rows(file, expected))
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text: save it as CSV UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{source} is not a whole gzip file: {error}") from None
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str | int], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def _from_frame(frame: pd.DataFrame) -> Table:
    if frame.empty:
        raise ValueError("the table is empty")
    texts = frame.astype(object).where(frame.notna(), "").to_numpy().astype(StringDType())
    names = [tidy(str(name)) for name in frame.columns]
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    names = names if has_header else _column_numbers(len(names))
    return Table("the table", names, has_header, texts, np.arange(1, len(frame) + 1))


def _column_numbers(width: int) -> list[str]:
    return [str(column + 1) for column in range(width)]


def _from_rows(source: str, rows: Rows) -> Table:
    header = rows.layout.header
    names = _column_numbers(rows.layout.width)
    if header:
        names = [tidy(name) or number for name, number in zip(header, names, strict=True)]
    remarks = [
        f"Dropped {counted(len(lines), 'line')} {reason} (first: line {lines[0]})."
        for reason, lines in rows.dropped.items()
        if lines
    ]
    return Table(
        source, names, bool(header), rows.cells, rows.lines, rows.layout.separator, remarks
    )
