"""When each row of a table was taken."""

import math
import re
import warnings

import numpy as np
import pandas as pd

from host_tools.data.names import names_only_clock, names_time
from host_tools.data.tables import Table

_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|[A-Za-z]{3}.{0,30}\d:\d\d")
_TIME_OF_DAY = re.compile(r"(\d{1,6}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?", re.I)


def times_of(table: Table, columns: list[int]) -> np.ndarray | None:
    """Each row's time, or NaN, if one of the columns has dates or times, or is a clock."""
    dated, timed = (_matching(table, columns, pattern) for pattern in (_DATE, _TIME_OF_DAY))
    if dated:
        times = _dates(table.cells[:, dated[0]].astype(object))
        lacks_times = timed and dated[0] not in timed and not np.isnan(times).all()
        return times + _times_of_day(table, timed[0]) if lacks_times else times
    for column in columns:
        if column in timed:
            return _times_of_day(table, column)
        if names_time(name := table.names[column]) and table.is_numeric(column):
            times = table.numbers(column)
            # A lap_time that the user has left out says nothing of when the lap was.
            if names_only_clock(name) or is_in_order(times) or is_in_order(-times):
                return times
    return None


def is_in_order(times: np.ndarray) -> bool:
    """A clock that seldom goes back has been reset or has wrapped, as has one that comes round."""
    steps = np.diff(times)
    back, forth = (steps < 0).sum(), (steps > 0).sum()
    return bool(20 * back <= forth or (2 * back < forth and 2 * len(np.unique(times)) < len(times)))


def _matching(table: Table, columns: list[int], pattern: re.Pattern[str]) -> list[int]:
    return [c for c in columns if np.mean([bool(pattern.search(t)) for t in table.sample(c)]) > 0.5]


def _dates(texts: np.ndarray) -> np.ndarray:
    """Dates in seconds, with NaN for what cannot be read. The day may come before the month."""
    first = next(filter(_DATE.search, texts))
    for day_first in (False, True):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the format that pandas guesses
            if form := pd.tseries.api.guess_datetime_format(first, dayfirst=day_first):
                dates = pd.to_datetime(texts, errors="coerce", format=form, utc=True)
                if dates.isna().mean() < 0.05:
                    return (dates - dates.min()).total_seconds().to_numpy()
    return np.full(len(texts), np.nan)


def _times_of_day(table: Table, column: int) -> np.ndarray:
    codes, texts = pd.factorize(table.cells[:, column].astype(object))
    return np.array(list(map(_seconds, texts)))[codes]


def _seconds(text: str) -> float:
    if not (found := _TIME_OF_DAY.search(text)):
        return math.nan
    hours, minutes, seconds, half = found.groups()
    hours = float(hours) % 12 + 12 * (half.lower() == "pm") if half else float(hours)
    return 3600 * hours + 60 * int(minutes) + float(seconds or 0)
