"""What the text of a table cell means: a number, a name or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

_MISSING = re.compile(
    r"|[-?.\u2013\u2014]+|[-+]?(nan|inf|infinity|∞)|n/?a|null|none|ovf|#[a-z/0]+[!?]?", re.I
)
_SWITCHES = {"false": 0.0, "no": 0.0, "off": 0.0, "true": 1.0, "yes": 1.0, "on": 1.0}
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}
_CONTROLS = re.compile(  # colours, control codes, changes of direction, and bytes that are no text
    r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff"
    r"\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_RULE = re.compile(r"[-=*_#\u2013\u2014]+")
_MARKERS = {
    *("begin", "capture", "done", "end", "gesture", "new", "next", "of", "recording", "sample"),
    *("start", "stop", "take", "trial"),
}
_DATE_OR_TIME = re.compile(r"\d+[-/.:]\d+[-/.:]\d+|\d:\d\d|\d{4}[-/]\d\d\b|\d[- ]\w{3,9}[- ,]+\d\d")


def tidy(text: str) -> str:
    """A label or column name without stray spaces and control codes."""
    return " ".join(unicodedata.normalize("NFC", _CONTROLS.sub("", text)).split())


def name_key(name: str | int) -> str:
    """Equal for names that differ only in case, spaces or letter width, and for 1 and 1.0."""
    key = unicodedata.normalize("NFKC", tidy(str(name))).casefold().replace(" ", "")
    whole = re.fullmatch(r"(-?\d+)[.,]0+", key)
    return whole[1] if whole else key


def quoted(text: str | int) -> str:
    """A user's text, short and harmless enough for a one-line message."""
    text = tidy(str(text))
    return repr(text if len(text) <= 40 else text[:37] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str | int], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def is_rule(row: Sequence[str]) -> bool:
    """Whether a line is only dashes or the like, as a logger prints between two captures."""
    marks = [cell.strip() for cell in row if cell.strip()]
    return sum(map(len, marks)) > 1 and all(map(_RULE.fullmatch, marks))


def is_numbered_rule(row: Sequence[str]) -> bool:
    """Whether a line is like -,-,-,7."""
    return len(row) > 2 and row[-1].strip().isdecimal() and all(map(_RULE.fullmatch, row[:-1]))


def is_marker(row: Sequence[str]) -> bool:
    """Whether a line that is no row announces a capture, as START or "# gesture 3" does."""
    words = set(re.findall(r"[^\W\d_]+", " ".join(row).lower()))
    has_readings = sum(map(is_number, row)) > 1
    return is_numbered_rule(row) or (bool(words) and words <= _MARKERS and not has_readings)


def is_date_or_time(text: str) -> bool:
    return _DATE_OR_TIME.search(text) is not None


def is_missing(text: str) -> bool:
    """Whether a cell of a numeric column says that there is no reading."""
    return _MISSING.fullmatch(text.strip()) is not None


def to_number(text: str, mark: str = ".") -> float:
    """The value of a cell, or NaN. `mark` is the decimal mark that settles cells like 1,234."""
    value = _read_with(mark, text)
    return _read_with(_OTHER_MARK[mark], text) if math.isnan(value) else value


def to_reading(text: str, mark: str = ".") -> float:
    """Like `to_number`, but true, yes and on are 1, and their opposites are 0."""
    value = to_number(text, mark)
    return _SWITCHES.get(text.strip().lower(), value) if math.isnan(value) else value


def is_number(text: str) -> bool:
    return math.isfinite(to_number(text))


def is_ambiguous(text: str) -> bool:
    """Whether the value of a cell depends on the decimal mark."""
    return is_number(text) and to_number(text, ".") != to_number(text, ",")


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the cells which can only be read one way use, if there are any."""
    marked = (text for text in texts if "." in text or "," in text)
    lead = sum(math.isnan(_read_with(",", t)) - math.isnan(_read_with(".", t)) for t in marked)
    return None if lead == 0 else "." if lead > 0 else ","


def _read_with(mark: str, text: str) -> float:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    if "_" in text:  # Python alone takes 2024_01 for a number
        return math.nan
    try:
        return float(text if mark == "." else text.replace(".", "?").replace(",", "."))
    except ValueError:
        if not _GROUPED[mark].fullmatch(text.strip()):
            return math.nan
        return float(re.sub(rf"[ '{_OTHER_MARK[mark]}]", "", text).replace(",", "."))
