"""One file, workbook or DataFrame as cells of text, and several of them as one."""

import gzip
import io
import re
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from host_tools.data import rows as text_rows
from host_tools.data.archives import shown
from host_tools.data.cells import listed, name_key, quoted, tidy
from host_tools.data.edge_impulse import CBOR_ADVICE, read_sample
from host_tools.data.layout import NoRows
from host_tools.data.rows import Rows, read_rows

_WISDM_COLUMNS = "subject", "label", "timestamp", "x", "y", "z"
_WISDM_START = re.compile(r"\d{1,4},[A-Za-z]+,\d{12,}")


@dataclass(frozen=True)
class Sheet:
    source: str
    header: list[str] | None
    cells: np.ndarray  # [row, column]
    lines: np.ndarray  # where each row is in the file
    separator: str = ""  # none where numbers were never text
    dropped: dict[str, list[int]] = field(default_factory=dict)
    blanks: list[int] = field(default_factory=list)
    rules: list[int] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def from_frame(frame: pd.DataFrame) -> Sheet:
    if frame.empty:
        raise ValueError("the table is empty")
    texts = frame.astype(object).where(frame.notna(), "").to_numpy().astype(StringDType())
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    header = [tidy(str(name)) for name in frame.columns] if has_header else None
    return Sheet("the table", header, texts, np.arange(1, len(frame) + 1))


def from_file(path: Path, expected: Sequence[str]) -> Sheet:
    source, suffix = shown(path), path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise ValueError(
            f"{source} is a kind of workbook that is not read: save it as .xlsx or CSV"
        )
    if suffix == ".cbor":
        raise ValueError(f"{source}: {CBOR_ADVICE}")
    opener = gzip.open if suffix == ".gz" else open
    try:
        if suffix in (".xlsx", ".xlsm"):
            return _from_workbook(path, source, expected)
        if suffix == ".json":
            header, rows = read_sample(path)
            return Sheet(source, header, np.array(rows, StringDType()), np.arange(len(rows)) + 1)
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return _from_rows(source, read_rows(file, expected))
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text: save it as CSV UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{source} is not a whole gzip file: {error}") from None
    except ValueError as error:
        kind = NoRows if isinstance(error, NoRows) else ValueError
        raise kind(f"{source}: {tidy(str(error))}") from None


def aligned(sheets: Sequence[Sheet]) -> list[Sheet]:
    """The sheets with the same columns in the same order, under the first header among them."""
    first = next((sheet for sheet in sheets if sheet.header), sheets[0])
    return [_aligned_with(first, sheet) for sheet in sheets]


def _aligned_with(first: Sheet, sheet: Sheet) -> Sheet:
    wanted, keys = ([name_key(name) for name in s.header or ()] for s in (first, sheet))
    if sheet.cells.shape[1] == first.cells.shape[1] and keys in ([], wanted):
        return replace(sheet, header=first.header)
    if keys and sorted(keys) == sorted(set(wanted)):
        order = [keys.index(key) for key in wanted]
        cells = np.column_stack([sheet.cells[:, column] for column in order])
        return replace(sheet, header=first.header, cells=cells)
    ours, theirs = (listed(s.header) if s.header else s.cells.shape[1] for s in (first, sheet))
    raise ValueError(
        f"the files must have the same columns, but {first.source} has {ours} "
        f"and {sheet.source} has {theirs}"
    )


def _from_rows(source: str, rows: Rows) -> Sheet:
    layout = rows.layout
    header = [tidy(name) for name in layout.header] if layout.header else None
    if not header and _is_wisdm(rows):
        header = list(_WISDM_COLUMNS)
    return Sheet(
        source,
        header,
        rows.cells,
        rows.lines,
        layout.separator,
        rows.dropped,
        rows.blanks,
        rows.rules,
    )


def _is_wisdm(rows: Rows) -> bool:
    """The WISDM activity sets have no header, and lines like 33,Jogging,49105962326000,x,y,z;"""
    first = [cell.strip() for cell in rows.cells[0].tolist()]
    return len(first) == len(_WISDM_COLUMNS) and bool(_WISDM_START.fullmatch(",".join(first[:3])))


def _from_workbook(path: Path, source: str, expected: Sequence[str]) -> Sheet:
    """The first worksheet that holds a sizeable table. Titles and totals go as they do in text."""
    frames, sheets = _worksheets(path), {}
    for name, frame in frames.items():
        text = frame.to_csv(header=False, index=False, sep="\t", lineterminator="\n")
        with suppress(NoRows):
            sheets[name] = _from_rows(source, read_rows(io.StringIO(text), expected))
    if not sheets:
        raise NoRows("no sheet has rows of numbers")
    named = {
        name: sheet
        for name, sheet in sheets.items()
        if set(map(name_key, expected)) & set(map(name_key, sheet.header or ()))
    }
    sizes = {name: sheet.cells.size for name, sheet in (named or sheets).items()}
    chosen = next(name for name, size in sizes.items() if 5 * size >= max(sizes.values()))
    others = [name for name in frames if name != chosen]
    remarks = [f"Read the sheet {quoted(chosen)} of {source}, and not {listed(others)}."]
    return replace(sheets[chosen], separator="", remarks=remarks if others else [])


def _worksheets(path: Path) -> dict[str, pd.DataFrame]:
    try:
        with warnings.catch_warnings(), pd.ExcelFile(path, engine="openpyxl") as workbook:
            warnings.simplefilter("ignore")  # of styles and extensions that openpyxl skips
            sheets = workbook.book.worksheets
            if sum((s.max_row or 0) * (s.max_column or 0) for s in sheets) > text_rows.MAX_CELLS:
                raise ValueError(f"it is over the limit of {text_rows.MAX_CELLS:,} cells")
            names = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
            frames = workbook.parse(names, header=None, dtype=object, keep_default_na=False)
    except (BadZipFile, KeyError, SyntaxError, EOFError, zlib.error):
        raise ValueError("it is not a whole .xlsx workbook, or it has a password") from None
    frames = {name: frame.loc[:, (frame != "").any()] for name, frame in frames.items()}
    return {name: frame for name, frame in frames.items() if not frame.empty}
