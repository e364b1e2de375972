"""Telling serial numbers, and other names of single devices, from the words of a category."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from host_tools.data import names
from host_tools.data.cells import is_date_or_time
from host_tools.data.splits import some_rows
from host_tools.data.tables import Table

_SURE_SERIAL = re.compile(r"s/?n[-_ :#]?\d\w*|([0-9a-f]{2}[-:]){5,7}[0-9a-f]{2}")
_CODE = re.compile(r"(?=.*\d)(?!\d+ ?[^\W\d]+$)[-\w #]+")  # with a digit, and unlike 100mV
_SEVERAL = 5
_MANY = 10
_LONG = 1000  # the least number that looks like a serial one
_JUDGED_ROWS = 20_000


def holds_serials(table: Table, column: int) -> bool:
    """Whether a column is like SN4107 and SN4114, and not like DHT22 and BME280.

    The fewer its values are, the more they must look the part, or the column's name must help.
    """
    name = table.names[column]
    if names.names_verdicts(name) or names.names_quantity(name):
        return False
    if table.is_numeric(column):
        return _numbers_devices(table, column)
    words = list(table.filled(column))
    if len(words) < _MANY:  # the sample may have fallen in step with the devices' turns
        words = table.categories(column)[1]
    words = list({word.strip().lower() for word in words})
    if len(words) < 2:
        return False
    if _most([bool(_SURE_SERIAL.fullmatch(word)) for word in words]):
        return True
    is_source = names.may_name_sources(name)
    if is_source and len(words) >= _MANY:
        return True
    if not _most([bool(_CODE.fullmatch(word)) and not is_date_or_time(word) for word in words]):
        return False
    is_series = len({re.sub(r"\d+", "0", word) for word in words}) == 1
    is_long = _most([len(re.findall(r"\d", word)) >= 3 for word in words])
    is_uniform = len(set(map(len, words))) == 1 and len(words[0]) >= 6
    if is_source:
        return (is_series and is_long) or (len(words) >= _SEVERAL and (is_series or is_uniform))
    return len(words) >= _MANY and ((is_series and is_long) or is_uniform)


def _numbers_devices(table: Table, column: int) -> bool:
    """Whether whole numbers name devices, and are neither readings nor settings."""
    name, values = table.names[column], table.numbers(column)
    is_source, is_only_device = names.may_name_sources(name), names.names_only_device(name)
    if not (lowest := np.fmin.reduce(values)) >= (0 if is_source else _LONG):
        return False
    values = values[rows := some_rows(len(values), _JUDGED_ROWS)]
    if (values % 1 > 0).any() or np.isnan(values).all():
        return False
    numbers, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    do_repeat = counts.mean() >= _SEVERAL
    if is_only_device and do_repeat and len(numbers) >= _SEVERAL:
        return True
    if len(numbers) < 2 or _most(list(numbers % 5 == 0)) or not (numbers % 4).any():
        return False  # round numbers are settings
    if is_only_device:
        return numbers[-1] >= 100 and not any(map(_is_smooth, _responses(table, column, rows)))
    # A reading is rare at the ends of its range, and comes back to its values in runs.
    runs = 1 + np.count_nonzero(np.diff(values))
    is_dealt = runs == len(numbers) or 2 * runs > len(values)
    if not (do_repeat and is_dealt and counts.min() >= counts.mean() / 5):
        return False
    responses = list(_responses(table, column, rows))
    if len(numbers) >= (_SEVERAL if is_source else _MANY) and any(map(_is_ragged, responses)):
        return True
    if not is_source or len(numbers) < 3 or any(map(_is_smooth, responses)):
        return False
    is_series = np.ptp(counts) <= 1 or np.ptp(numbers) > 2 * len(numbers)
    return bool(lowest >= 10 * _LONG or (is_series and lowest >= max(_LONG, 4 * np.ptp(numbers))))


def _responses(table: Table, column: int, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For each other column that this one mostly settles, its mean rank at each of the values."""
    others = [c for c in table.own_columns if c != column and not names.names_clock(table.names[c])]
    for other in dict.fromkeys(others[:_MANY] + others[-_MANY:]):
        cells = table.numbers(other) if table.is_numeric(other) else table.categories(other)[0]
        ranks = pd.Series(cells[rows]).rank()
        parts = ranks.groupby(table.numbers(column)[rows])
        if not parts.var().mean() >= ranks.var() / 2:  # which is unknown if no value repeats
            yield parts.mean().dropna().to_numpy()


def _roughness(means: np.ndarray) -> float:
    """About 1 if neighbouring values have nothing in common."""
    return float((np.diff(means) ** 2).mean() / 2 / means.var()) if len(set(means)) > 1 else np.nan


def _is_ragged(means: np.ndarray) -> bool:
    return _roughness(means) > 0.65


def _is_smooth(means: np.ndarray) -> bool:
    """A step or two is no such sign, for good and bad devices are often numbered in turn."""
    return len(set(means)) >= _SEVERAL and _roughness(means) < 0.3


def _most(verdicts: list[bool]) -> bool:
    return sum(verdicts) >= 0.8 * len(verdicts)
