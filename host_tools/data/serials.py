"""Telling serial numbers, and other names of single devices, from the words of a category."""

import re

import numpy as np

from host_tools.data import names
from host_tools.data.cells import is_date_or_time
from host_tools.data.tables import Table

_SURE_SERIAL = re.compile(r"s/?n[-_ :#]?\d\w*|([0-9a-f]{2}[-:]){5,7}[0-9a-f]{2}")
_CODE = re.compile(r"(?=.*\d)(?!\d+ ?[^\W\d]+$)[-\w #]+")  # with a digit, and unlike 100mV
_SEVERAL = 5
_MANY = 10


def holds_serials(table: Table, column: int) -> bool:
    """Whether a column is like SN4107 and SN4114, and not like DHT22 and BME280.

    The fewer its values are, the more they must look the part, or the column's name must help.
    """
    name = table.names[column]
    if names.names_verdicts(name) or names.names_quantity(name):
        return False
    if table.is_numeric(column):
        return names.names_only_device(name) and _numbers_devices(table.numbers(column))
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


def _numbers_devices(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    is_whole = not (values % 1).any() and (values >= 0).all()
    return bool(is_whole and _SEVERAL <= len(np.unique(values)) <= len(values) / _SEVERAL)


def _most(verdicts: list[bool]) -> bool:
    return sum(verdicts) >= 0.8 * len(verdicts)
