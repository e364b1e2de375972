"""Finding the separator, the header and the first row of data in the first lines of a file."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from host_tools.data.cells import (
    is_missing,
    is_number,
    is_numbered_rule,
    is_rule,
    name_key,
    quoted,
    tidy,
)

SEPARATORS = "\t;|, "  # the earlier wins a tie, since the later ones also occur inside cells
_JUDGED_CELLS = 20_000  # enough to tell, and quick for the widest table

Row = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    room: int  # the cells that a line usually has, with any empty ones after those
    header: Row | None
    first_line: int  # of the data, counted from 1
    skipped_lines: list[int]  # titles, units and the like


class NoRows(ValueError):
    """A file holds no data at all."""


def unclosed_quote(line: int) -> ValueError:
    return ValueError(f"the quote that opens on line {line} is not closed")


def _numbered_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, Row]]:
    """The rows that are not blank, each with its line number. A garbled row has no cells."""
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    while True:
        try:
            for row in reader:
                if row and (row[0].strip() or "".join(row).strip()):
                    yield line, row
                line = reader.line_num + 1
            return
        except csv.Error:
            if reader.line_num > line:
                raise unclosed_quote(line) from None
            yield line, []
            line += 1


def find_layout(lines: Sequence[str], expected: Iterable[str] = ()) -> Layout:
    """The layout of a table that starts with `lines`. A row with `expected` names is its header."""
    splits = {separator: _first_rows(lines, separator) for separator in SEPARATORS}
    separator = max(splits, key=lambda separator: _count_numbers(splits[separator], separator))
    rows = splits[separator]
    if not _count_numbers(rows, separator):
        if not any(splits.values()):
            raise NoRows("it is empty")
        if layout := _layout_of_words(splits, set(map(name_key, expected))):
            return layout
        example = quoted(max(lines[:20], key=len))
        raise NoRows(f"there are no rows of numbers, only lines such as {example}")

    body = _of_usual_width(rows)
    start = _first_data_line(body)
    header_line = _find_header(rows, start, set(map(name_key, expected)))
    width = max(_filled_width(row) for line, row in body.items() if line >= start)
    room = len(next(iter(body.values())))
    header = None
    if header_line is not None:
        start = max(start, header_line + 1)
        header = rows[header_line]
        if len(header) == width - 1 and _has_row_names(body, start, lines[start - 1]):
            header = ["", *header]
        if len(header) < width or _filled_width(header) > room:
            raise ValueError(
                f"the header on line {header_line} has {_filled_width(header)} names, "
                f"but the rows have {width} cells"
            )
        width = max(width, _filled_width(header))
        header = header[:width]
    skipped = [line for line in rows if line < start and line != header_line]
    return Layout(separator, width, room, header, start, skipped)


def _has_row_names(body: dict[int, Row], start: int, first_line: str) -> bool:
    """Whether the rows start with a name or number of their own, which R gives no heading."""
    names = [row[0] for line, row in body.items() if line >= start]
    if len(set(names)) < len(names):
        return False
    if all(name.isdecimal() for name in names) and names == sorted(names, key=int):
        return True
    return first_line.lstrip().startswith('"') or not any(map(is_number, names))


def _layout_of_words(splits: dict[str, dict[int, Row]], expected: set[str]) -> Layout | None:
    """The layout of a table without a number in it, if the lines are one."""
    for separator, rows in splits.items():
        if len(rows) < 2:
            continue
        (line, first), *rest = rows.items()
        others = [row for _, row in rest if len(row) == len(first)]
        is_named = bool(expected & set(map(name_key, first)))
        if len(first) < (1 if is_named and separator == " " else 2):
            continue
        columns = [set(column) for column in zip(*others, strict=True)]
        has_repeats = any(2 * len(column) <= len(others) for column in columns)
        if len(others) >= 0.9 * len(rest) and (is_named or (has_repeats and separator != " ")):
            is_header = is_named or not any(map(set.__contains__, columns, first))
            header = first if is_header else None
            return Layout(separator, len(first), len(first), header, line + is_header, [])
    return None


def _first_rows(lines: Sequence[str], separator: str) -> dict[int, Row]:
    rows, cells = {}, 0
    try:
        for line, row in _numbered_rows(lines, separator):
            if row and not is_rule(row) and not is_numbered_rule(row):
                rows[line] = row
            cells += len(row)
            if cells > _JUDGED_CELLS and len(rows) > 20:
                break
    except ValueError:
        pass  # the wrong separator, or a quote that closes further down; a real fault recurs
    return rows


def _of_usual_width(rows: dict[int, Row]) -> dict[int, Row]:
    """Among the rows that hold a number, those of the commonest width."""
    rows = {line: row for line, row in rows.items() if any(map(is_number, row))}
    widths = Counter(map(len, rows.values()))
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    return {line: row for line, row in rows.items() if len(row) == usual}


def _count_numbers(rows: dict[int, Row], separator: str) -> tuple[int, ...]:
    """How well a separator does: more numbers, then not being a space, then fewer words."""
    cells = [cell for row in _of_usual_width(rows).values() for cell in row]
    numbers = sum(map(is_number, cells))
    return (numbers, separator != " ", numbers - len(cells)) if numbers else ()


def _first_data_line(body: dict[int, Row]) -> int:
    """The first line that has no words where most of the others have numbers."""
    columns = zip(*body.values(), strict=True)
    numeric = [i for i, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) > len(body)]
    for line, row in body.items():
        words = sum(not is_number(row[i]) and not is_missing(row[i]) for i in numeric)
        if 2 * words < len(numeric) and not _counts_columns(row):
            return line
    return next(iter(body))


def _counts_columns(row: Row) -> bool:
    """Whether a row is 0, 1, 2, 3..., as pandas names columns, with at most one name beside."""
    numbers = [cell for cell in row if is_number(cell)]
    return len(numbers) >= max(4, len(row) - 1) and numbers == list(map(str, range(len(numbers))))


def _find_header(rows: dict[int, Row], start: int, expected: set[str]) -> int | None:
    names = {
        line: {name_key(cell) for cell in row} - {""}
        for line, row in rows.items()
        if line <= start or not any(map(is_number, row))
    }
    # Columns may be named by numbers, such as wavelengths, but one such number proves nothing.
    numbers = set(filter(is_number, expected))
    named = [
        line
        for line in names
        if names[line] & (expected - numbers) or (numbers and numbers <= names[line])
    ]
    if named:
        return max(named, key=lambda line: (len(names[line] & expected), len(names[line]), -line))
    width = _filled_width(rows[start])
    # A title has few names. So have rows of units or of groups, whose names repeat.
    full = [
        line
        for line in names
        if line < start and 2 * len(names[line]) + (not tidy(rows[line][0])) > width
    ]
    return max(full, key=lambda line: (len(names[line]), line + 1 in rows, -line), default=None)


def _filled_width(row: Row) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)
