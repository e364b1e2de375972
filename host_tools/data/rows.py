"""Having pandas parse a text file, then keeping its whole rows and counting the other lines."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TextIO

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from host_tools.data.cells import is_marker, is_number, is_rule, name_key
from host_tools.data.layout import Layout, NoRows, find_layout, unclosed_quote

REPEATED_HEADER = "repeating the header"  # a reason to drop a line
MAX_CELLS = 100_000_000
MAX_LINE_LENGTH = 1_000_000
_HEAD_LINES = 300
_CHUNK_CELLS = 500_000
_BATCH_LINES = 1000
_SPARE_CELLS = 8  # parsed beyond the usual ones, for a line with more trailing separators
_END = "\x02"  # a cell that we add to each line, because pandas pads a short one without a word
_CLOSING = '#"'  # a last line that we add, which closes any quote that is open
_WRAPPED = re.compile(r"\d\d:\d\d:\d\d\.\d+ -> |[(\[](?P<sequence>[^()\[\]]*,[^()\[\]]*)[)\]]\s*$")
_QUOTED = re.compile(r"'([^'\"]*)'")
_SUMMARY = re.compile(r"(grand)?totals?:?|sum:?|mean:?|average:?")


@dataclass(frozen=True)
class Rows:
    layout: Layout
    cells: np.ndarray
    lines: np.ndarray
    dropped: dict[str, list[int]]  # line numbers, by what is wrong with them
    # The lines that may part two captures. A rule of the full width, as -,-,- is, is also a row.
    blanks: list[int]
    rules: list[int]


def read_rows(file: TextIO, expected: Iterable[str]) -> Rows:
    lines = _Lines(file)
    head = list(islice(lines, _HEAD_LINES))
    rest: Iterator[str] = iter(lines)
    filled = [line for line in head if line.strip()]
    if 2 * sum(map(_is_terminated, filled)) > len(filled):
        head, rest = list(map(_unterminated, head)), map(_unterminated, rest)
    rows = _collect(chain(head, rest), find_layout(head, expected))
    has_line_end = lines.last.endswith("\n") or rows.lines[-1] < lines.count
    if len(rows.cells) > 1 and (fault := _fault_of_last_row(rows.cells, has_line_end)):
        dropped = rows.dropped | {fault: [rows.lines[-1]]}
        return replace(rows, cells=rows.cells[:-1], lines=rows.lines[:-1], dropped=dropped)
    return rows


class _Lines:
    """The lines of a file, none longer than the limit. Counts them and remembers the last."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.count = 0
        self.last = ""

    def __iter__(self) -> Iterator[str]:
        while line := self.file.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise ValueError(f"a line is over the limit of {MAX_LINE_LENGTH:,} characters")
            self.count += 1
            self.last = line
            yield _unwrapped(line)


def _unwrapped(line: str) -> str:
    """A logged line without the Arduino monitor's clock, or the brackets of a printed sequence."""
    if wrapped := _WRAPPED.match(line):
        cells = wrapped["sequence"]
        return line[wrapped.end() :] if cells is None else _QUOTED.sub(r'"\1"', cells) + "\n"
    return line


def _is_terminated(line: str) -> bool:
    """Whether a line is like 1.5,2,3; and not a number like 1,5; or 1,234,567; before a gap."""
    cells, semicolon, rest = line.partition(";")
    return bool(semicolon) and not rest.strip() and "," in cells and not is_number(cells)


def _unterminated(line: str) -> str:
    return line.rstrip().removesuffix(";") + "\n"


class _Marked(io.TextIOBase):
    """What pandas reads: a header of numbers, the lines with _END added, and then _CLOSING."""

    def __init__(self, lines: Iterator[str], separator: str, columns: int) -> None:
        self.has_quotes = False  # so far
        self._texts = self._marked(lines, separator, columns)

    def read(self, _size: int | None = -1) -> str:
        return next(self._texts, "")

    def _marked(self, lines: Iterator[str], separator: str, columns: int) -> Iterator[str]:
        yield separator.join(map(str, range(columns))) + "\n"
        while text := "".join(islice(lines, _BATCH_LINES)):
            self.has_quotes |= '"' in text
            text = text.replace("\0", "\x01").replace(_END, "\x01")  # a NUL would end its cell
            yield (text.removesuffix("\n") + "\n").replace("\n", f"{separator}{_END}\n")
        yield _CLOSING


def _parsed(lines: Iterator[str], layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Chunks of cells from the first line of data on, and the line that each row starts on."""
    columns, line = layout.room + _SPARE_CELLS, layout.first_line
    text = _Marked(islice(lines, line - 1, None), layout.separator, columns)
    with pd.read_csv(
        text,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        usecols=range(columns),
        index_col=False,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        chunksize=_CHUNK_CELLS // columns + 1,
    ) as frames:
        for frame in frames:
            cells = frame.to_numpy(copy=True)
            heights = np.ones(len(cells), int)
            if text.has_quotes:
                heights += np.strings.count(cells.astype(StringDType()), "\n").sum(axis=1)
            starts = line + np.cumsum(heights) - heights
            for row in np.flatnonzero(heights > 1):
                cells[row] = _joined_lines(cells[row], layout, starts[row])
            yield cells, starts
            line += heights.sum()


def _joined_lines(row: np.ndarray, layout: Layout, line: int) -> np.ndarray:
    """A row with a quoted cell over several lines, unless that quote was meant to end sooner."""
    row = np.strings.replace(row.astype(StringDType()), f"{layout.separator}{_END}\n", "\n")
    spanning = [cell for cell in row.tolist() if "\n" in cell]
    if spanning[0].partition("\n")[2] + '"' == _CLOSING:  # the file ends within the cell
        return np.full_like(row, "?")
    closes_another = any(cell.endswith('"') and cell.count('"') % 2 for cell in spanning)
    if closes_another or not _is_whole(row[None].astype(object), layout.width)[0]:
        raise unclosed_quote(line)
    return row


def _is_empty(cells: np.ndarray) -> np.ndarray:
    is_empty = (cells == "") | (cells == _END)
    is_empty[~is_empty] = [cell.isspace() for cell in cells[~is_empty]]
    return is_empty


def _is_whole(cells: np.ndarray, width: int) -> np.ndarray:
    """Whether each row has `width` cells, and after those only empty ones."""
    is_whole = np.asarray(cells[:, width] == _END)
    rest = cells[~is_whole, width:]
    is_whole[~is_whole] = np.any(rest == _END, axis=1) & np.all(_is_empty(rest), axis=1)
    return is_whole


def _rules(cells: np.ndarray, is_whole: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    """Whether each line is a rule, and whether it is a row that was cut off by one."""
    found = np.zeros((2, len(cells)), bool)
    has_no_digit = np.strings.strip(cells[:, 0].astype("U3"), " -=*_#\u2013\u2014") == ""
    for row in np.flatnonzero(~is_blank & (has_no_digit | ~is_whole)):
        filled = [cell for cell in cells[row] if cell.strip() and cell != _END]
        is_ruled = is_rule(filled) or (not is_whole[row] and is_marker(filled))
        found[:, row] = is_ruled, not is_whole[row] and is_rule(filled[-2:])
    return found


def _collect(lines: Iterator[str], layout: Layout) -> Rows:
    width = layout.width
    misshapen: list[int] = []
    headers: list[int] = []
    blanks: list[int] = []
    rules: list[int] = []
    chunks, line_numbers = [], []
    for cells, starts in _parsed(lines, layout):
        is_whole = _is_whole(cells, width)
        is_blank = _is_empty(cells[:, 0])
        is_blank[is_blank] = _is_empty(cells[is_blank]).all(axis=1)
        is_blank |= cells[:, 0] == _CLOSING

        is_header = np.zeros(len(cells), bool)
        if layout.header:
            is_header = is_whole & (cells[:, 0] == layout.header[0])
            is_header[is_header] = (cells[is_header, :width] == layout.header).all(axis=1)

        is_ruled, ends_in_rule = _rules(cells, is_whole, is_blank)
        blanks += starts[is_blank].tolist()
        rules += starts[is_ruled | ends_in_rule].tolist()
        misshapen += starts[~is_blank & ~is_whole & ~is_ruled].tolist()
        headers += starts[is_header].tolist()
        is_data = is_whole & ~is_blank & ~is_header
        chunks.append(cells[is_data, :width].astype(StringDType()))
        line_numbers += starts[is_data].tolist()
        if len(line_numbers) * width > MAX_CELLS:
            raise ValueError(f"it is over the limit of {MAX_CELLS:,} cells")
    if not line_numbers:
        raise NoRows("there are no rows of numbers")
    if len(misshapen) > max(2, len(line_numbers) // 4):
        raise ValueError(
            f"{len(misshapen):,} lines, from line {misshapen[0]}, "
            f"do not have the {width} cells that the others have"
        )
    dropped = {
        "above the data": layout.skipped_lines,
        f"cut short or without {width} cells": misshapen,
        REPEATED_HEADER: headers,
    }
    return Rows(layout, np.concatenate(chunks), np.array(line_numbers), dropped, blanks, rules)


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
    if is_number(last):
        is_cut = len(others) >= 20 and all(_decimals(o) > _decimals(last) for o in others[-200:])
    else:
        is_cut = bool(np.strings.startswith(others, last).any())
    return "cut short" if is_cut else None


def _decimals(text: str) -> int:
    return len(text.replace(",", ".").partition(".")[2])
