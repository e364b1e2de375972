"""Collecting the whole rows of a text file, and counting the lines that are not."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

import numpy as np
from numpy.dtypes import StringDType

from host_tools.cells import is_number, name_key
from host_tools.layout import Layout, Row, find_layout, numbered_rows

MAX_CELLS = 100_000_000
MAX_LINE_LENGTH = 1_000_000
_HEAD_LINES = 300
_CHUNK_CELLS = 100_000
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


def _collect(lines: Iterable[str], layout: Layout) -> Rows:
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
