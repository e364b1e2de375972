"""Telling the lines that part a file's captures from stray ones."""

from dataclasses import replace

import numpy as np

from host_tools.data.cells import name_key
from host_tools.data.rows import REPEATED_HEADER
from host_tools.data.sheets import Sheet

_FEWEST_ROWS = 4  # in a typical capture


def in_captures(sheet: Sheet, is_expected: bool) -> tuple[Sheet, np.ndarray]:
    """The sheet without the rules between its captures, and each row's capture from 0.

    Unless captures are expected, the breaks must be too many and too even to be accidents.
    """
    whole = sheet, np.zeros(len(sheet.lines), int)
    is_row = ~np.isin(sheet.lines, sheet.rules)
    lines = sheet.lines[is_row]
    if len(lines) < 2:
        return whole
    blanks, rules = (np.diff(np.searchsorted(at, lines)) for at in (sheet.blanks, sheet.rules))
    is_blank = blanks > np.median(blanks)  # some loggers double every line end
    is_break = (rules > 0) | is_blank
    if np.count_nonzero(rules) > max(int(np.sum(is_blank & (rules == 0))), 1):
        is_break = rules > 0  # the markers part the captures, so a blank line alone is stray
    elif not rules.any():
        is_break = _without_strays(is_break)
    if is_expected and not is_break.any():
        is_break = _starts_afresh(sheet, is_row)
    captures = np.r_[0, np.cumsum(is_break)]
    sizes = np.bincount(captures)
    if np.median(sizes) < _FEWEST_ROWS and len(sizes) > 1:
        return whole
    is_ruled = np.count_nonzero(rules) > 1 or (rules.any() and not is_row[[0, -1]].all())
    if not (is_expected or is_ruled or _are_even(sizes)):
        return whole
    if not is_row.all():
        sheet = replace(sheet, cells=sheet.cells[is_row], lines=lines)
    return sheet, captures


def _without_strays(is_break: np.ndarray) -> np.ndarray:
    """Where most captures have one length, two pieces that add up to it are one capture."""
    breaks = np.flatnonzero(is_break)
    sizes = np.diff(np.r_[-1, breaks, len(is_break)])
    usual = np.bincount(sizes).argmax()
    if 2 * np.count_nonzero(sizes == usual) <= max(len(sizes), 3):
        return is_break
    kept = is_break.copy()
    kept[breaks[sizes[:-1] + sizes[1:] == usual]] = False
    return kept


def _starts_afresh(sheet: Sheet, is_row: np.ndarray) -> np.ndarray:
    """Where files were joined end to end: the header comes again, or the first timestamp does."""
    headers = sheet.dropped.get(REPEATED_HEADER, [])
    is_break = np.diff(np.searchsorted(headers, sheet.lines[is_row])) > 0
    if sheet.header and name_key(sheet.header[0]) == "timestamp":
        times = sheet.cells[:, 0][is_row]
        is_first = times == times[0]
        is_break |= is_first[1:] & ~is_first[:-1]
    return is_break


def _are_even(sizes: np.ndarray) -> bool:
    if len(sizes) >= 10:
        return bool(3 * np.quantile(sizes, 0.15) >= np.median(sizes))
    return len(sizes) >= 4 and bool(sizes[:-1].min() >= 0.7 * sizes.max())
