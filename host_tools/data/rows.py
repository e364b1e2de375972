"""Having pandas parse a text file, then keeping its whole rows and counting the other lines."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from host_tools.data.cells import is_number, name_key
from host_tools.data.layout import Layout, find_layout, unclosed_quote

MAX_CELLS = 100_000_000
MAX_LINE_LENGTH = 1_000_000
_HEAD_LINES = 300
_CHUNK_CELLS = 500_000
_BATCH_LINES = 1000
_SPARE_CELLS = 4  # parsed beyond the table's width, to tell trailing separators from more values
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


def read_rows(file: TextIO, expected: Iterable[str]) -> Rows:
    lines = _Lines(file)
    head = list(islice(lines, _HEAD_LINES))
    rows = _collect(chain(head, lines), find_layout(head, expected))
    has_line_end = lines.last.endswith("\n") or rows.lines[-1] < lines.count
    if len(rows.cells) > 1 and (fault := _fault_of_last_row(rows.cells, has_line_end)):
        dropped = rows.dropped | {fault: [rows.lines[-1]]}
        return Rows(rows.layout, rows.cells[:-1], rows.lines[:-1], dropped)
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


class _Marked(io.TextIOBase):
    """What pandas reads: a header of numbers, the lines with _END added, and _CLOSING."""

    def __init__(self, lines: Iterator[str], separator: str, columns: int) -> None:
        self._texts = chain(
            [separator.join(map(str, range(columns))) + "\n"],
            (
                _with_ends(batch, separator)
                for batch in iter(lambda: list(islice(lines, _BATCH_LINES)), [])
            ),
            [_CLOSING],
        )

    def read(self, _size: int | None = -1) -> str:
        return next(self._texts, "")


def _with_ends(lines: list[str], separator: str) -> str:
    text = "".join(lines).removesuffix("\n") + "\n"
    text = text.replace("\0", "\x01").replace(_END, "\x01")  # pandas would end a cell at a NUL
    return text.replace("\n", f"{separator}{_END}\n")


def _parsed(lines: Iterator[str], layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Chunks of cells from the first line of data on, each with the line that its rows start on."""
    columns, line = layout.width + _SPARE_CELLS, layout.first_line
    with pd.read_csv(
        _Marked(islice(lines, line - 1, None), layout.separator, columns),
        sep=r"\s+" if layout.separator == " " else layout.separator,
        usecols=range(columns),
        index_col=False,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        chunksize=_CHUNK_CELLS // columns + 1,
    ) as frames:
        for frame in frames:
            cells = frame.to_numpy().astype(StringDType())
            breaks = np.strings.count(cells, "\n")
            starts = line + np.r_[0, np.cumsum(1 + breaks.sum(axis=1))]
            for row, column in np.argwhere(breaks).tolist():
                cell = cells[row, column].replace(f"{layout.separator}{_END}\n", "\n")
                is_cut = cell.count("\n") == 1 and cell.endswith("\n" + _CLOSING[0])
                if not is_cut and (cell.endswith('"') or _END not in cells[row, layout.width :]):
                    raise unclosed_quote(starts[row])
                cells[row, column:] = [_END if is_cut else cell, *cells[row, column + 1 :]]
            yield cells, starts[:-1]
            line = starts[-1]


def _collect(lines: Iterator[str], layout: Layout) -> Rows:
    width = layout.width
    misshapen: list[int] = []
    headers: list[int] = []
    chunks, line_numbers = [], []
    for cells, starts in _parsed(lines, layout):
        is_end = cells == _END
        is_empty = is_end | (cells == "") | np.strings.isspace(cells)
        is_blank = is_empty.all(axis=1) | (cells[:, 0] == _CLOSING)
        is_whole = ~is_end[:, :width].any(axis=1) & is_empty[:, width:].all(axis=1)
        is_header = (cells[:, :width] == layout.header).all(axis=1) if layout.header else False
        misshapen += starts[~is_blank & ~is_whole].tolist()
        headers += starts[is_whole & is_header].tolist()
        is_data = is_whole & ~is_blank & np.logical_not(is_header)
        chunks.append(cells[:, :width][is_data])
        line_numbers += starts[is_data].tolist()
        if len(line_numbers) * width > MAX_CELLS:
            raise ValueError(f"it is over the limit of {MAX_CELLS:,} cells")
    if not line_numbers:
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
    return Rows(layout, np.concatenate(chunks), np.array(line_numbers), dropped)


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
