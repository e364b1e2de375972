"""Reading tables as people and serial loggers save them."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from host_tools import cells
from host_tools.cells import name_key, quoted, tidy
from host_tools.layout import Layout, Row, find_layout, numbered_rows

MAX_CELLS = 100_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_READING = 1e30  # a board's floats end near 3e38
_HEAD_LINES = 300
_CHUNK_CELLS = 100_000
_SUMMARY = re.compile(r"(grand)?totals?:?|sum:?|mean:?|average:?")

TableSource = str | Path | pd.DataFrame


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
        return list(self.cells[rows, column])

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


def read_table(source: TableSource, expected: Iterable[str] = ()) -> Table:
    """Read a UTF-8 text table, which may be gzipped, or take a DataFrame.

    `expected` are column names that help to tell the header from other rows above the data.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    opener = gzip.open if Path(source).suffix.lower() == ".gz" else open
    try:
        with opener(source, "rt", encoding="utf-8-sig") as file:
            return _from_file(str(source), file, expected)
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


class _Lines:
    """The lines of a file, none longer than the limit. Remembers the last."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.last = ""

    def __iter__(self) -> Iterator[str]:
        while line := self.file.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise ValueError(f"a line is over the limit of {MAX_LINE_LENGTH:,} characters")
            self.last = line
            yield line


def _from_file(source: str, file: TextIO, expected: Iterable[str]) -> Table:
    lines = _Lines(file)
    head = list(islice(lines, _HEAD_LINES))
    layout = find_layout(head, expected)
    texts, line_numbers, dropped = _collect(chain(head, lines), layout)
    if len(texts) > 1 and (reason := _fault_of_last_row(texts, lines.last.endswith("\n"))):
        dropped[reason] = [line_numbers[-1]]
        texts, line_numbers = texts[:-1], line_numbers[:-1]

    names = _column_numbers(layout.width)
    if layout.header:
        names = [tidy(name) or number for name, number in zip(layout.header, names, strict=True)]
    remarks = [
        f"Dropped {counted(len(where), 'line')} {reason} (first: line {where[0]})."
        for reason, where in dropped.items()
        if where
    ]
    return Table(source, names, bool(layout.header), texts, line_numbers, layout.separator, remarks)


def _collect(
    lines: Iterable[str], layout: Layout
) -> tuple[np.ndarray, np.ndarray, dict[str, list[int]]]:
    """The cells and line numbers of the whole rows, and the other lines by what is wrong."""
    width = layout.width
    misshapen: list[int] = []
    headers: list[int] = []
    line_numbers: list[int] = []

    def whole_rows() -> Iterator[Row]:
        for line, row in numbered_rows(lines, layout.separator):
            if line < layout.first_line:
                continue
            if len(row) > width and not "".join(row[width:]).strip():
                del row[width:]
            if len(row) != width:
                misshapen.append(line)
            elif row == layout.header:
                headers.append(line)
            else:
                line_numbers.append(line)
                yield row

    rows = whole_rows()
    chunks = []
    while chunk := list(islice(rows, _CHUNK_CELLS // width + 1)):
        chunks.append(np.array(chunk, StringDType()))
        if len(line_numbers) * width > MAX_CELLS:
            raise ValueError(f"it is over the limit of {MAX_CELLS:,} cells")
    if not chunks:
        raise ValueError("there are no rows of numbers")
    if len(misshapen) > max(2, len(line_numbers) // 4):
        raise ValueError(
            f"{len(misshapen):,} lines, from line {misshapen[0]}, "
            f"do not have the {width} cells that the others have"
        )
    dropped = {
        "above the data": layout.skipped_lines,
        f"cut short or without {width} cells": misshapen,
        "repeating the header": headers,
    }
    return np.concatenate(chunks), np.array(line_numbers), dropped


def _fault_of_last_row(texts: np.ndarray, has_line_end: bool) -> str | None:
    first, last = texts[-1, 0], texts[-1, -1].strip()
    if _SUMMARY.fullmatch(name_key(first)) and not (texts[:-1, 0] == first).any():
        return "of totals"
    if has_line_end:
        return None
    # A logger stopped within the last cell leaves the start of a label, or too few decimals.
    others = np.strings.strip(texts[:-1, -1])
    if (others == last).any():
        return None
    if cells.is_number(last):
        is_cut = len(others) >= 20 and all(_decimals(o) > _decimals(last) for o in others[-200:])
    else:
        is_cut = bool(np.strings.startswith(others, last).any())
    return "cut short" if is_cut else None


def _decimals(text: str) -> int:
    return len(text.replace(",", ".").partition(".")[2])
