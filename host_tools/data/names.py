"""What the name of a column says about it."""

import re

from host_tools.data.cells import name_key

TARGETS = ("label", "class", "target")
_CLASSES = re.compile(r"label|class|category|digit(?!al)|gesture|species|activity")

_NUMBERING = {"#", "id", "idx", "index", "n", "no", "nr", "num", "number"}
_ROWS = {"#", "id", "idx", "index", "row", "rowname", "rownames", "timestamp", "unnamed"}
_TIMES = {
    *("date", "datetime", "elapsed", "epoch", "t", "tick", "ticks", "time", "timestamp", "ts"),
    *("micros", "millis", "ms", "sec", "seconds", "secs", "unix", "uptime", "us", "utc"),
    *("clock", "heure", "hora", "mjd", "rtc", "stamp", "systick", "tiempo", "tijd", "zeit"),
}
_CLOCKS = {*_ROWS, *_NUMBERING, *_TIMES, "count", "counter", "frame", "line", "sample", "seq"}
_RECORDINGS = {"participant", "recording", "session", "subject", "subj", "trial", "volunteer"}
_PEOPLE = {"participant", "patient", "person", "subj", "subject", "user", "volunteer"}
# These also name readings: a motor's run, the persons in a room, the user's share of a processor.
_PERHAPS_RECORDINGS = {
    *("batch", "capture", "clip", "episode", "exp", "experiment", "file", "filename", "flight"),
    *("patient", "person", "rec", "rep", "repetition", "run", "segment", "sequence", "take"),
    *("trip", "user"),
}
_SOURCES = {  # things that give many rows each
    *("animal", "asset", "board", "client", "customer", "dev", "device", "engine", "logger"),
    *("machine", "meter", "motor", "node", "sensor", "site", "station", "unit", "vehicle"),
}
_ALSO_READINGS = {"dev", "engine", "meter", "motor", "sensor"}
_ITEMS = {
    *("account", "case", "entry", "event", "item", "lot", "measurement", "message", "msg", "obs"),
    *("observation", "order", "packet", "part", "product", "record", "row", "sample", "serial"),
    *("specimen", "tag", "test", "ticket"),
}
_NUMBERED = _RECORDINGS | _PERHAPS_RECORDINGS | _SOURCES | _ITEMS
_IDENTIFIERS = {"barcode", "guid", "id", "identifier", "imei", "uid", "uuid"}
_SERIALS = {"mac", "serial", "serno", "sn"}
_QUANTITIES = {
    *("adc", "age", "altitude", "angle", "current", "dac", "deg", "degrees", "delay"),
    *("depth", "distance", "dose", "duration", "duty", "exposure", "force", "freq", "frequency"),
    *("height", "humidity", "length", "level", "light", "load", "lux", "mass", "percent", "period"),
    *("position", "power", "ppb", "ppm", "pressure", "pulse", "pwm", "raw", "reading", "rpm"),
    *("size", "speed", "temp", "temperature", "uv", "voltage", "volts", "wavelength", "weight"),
    *("width", "celsius", "heat", "value", "x", "y", "z"),
    *("encoder", "ohm", "ohms", "resistance"),
}
_REMARKS = {"comment", "comments", "description", "fold", "note", "notes", "remark", "remarks"}

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_RUN_TOGETHER = re.compile(f"({'|'.join(sorted(_NUMBERED))})(id|idx|no|nr|num|number|name)")


def words_of(name: str) -> list[str]:
    """DeviceID, device_id and deviceid are all device and id."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        parts = _RUN_TOGETHER.fullmatch(word)
        words += parts.groups() if parts else [word]
    return words


def names_classes(name: str) -> bool:
    return _CLASSES.search(name_key(name)) is not None


def names_verdicts(name: str) -> bool:
    """Whether a column may say which rows are anomalies."""
    return names_classes(name) or re.search("target|anomal", name_key(name)) is not None


def names_recordings(name: str) -> bool:
    words = set(words_of(name))
    is_numbered = bool(words & _PERHAPS_RECORDINGS) and names_identifiers(name)
    allowed = _RECORDINGS | _PERHAPS_RECORDINGS | _NUMBERING | {"name", "code"}
    return (is_numbered or bool(words & _RECORDINGS)) and words <= allowed


def names_people(name: str) -> bool:
    return names_recordings(name) and set(words_of(name)) <= _PEOPLE | _NUMBERING | {"name", "code"}


def may_name_recordings(name: str) -> bool:
    """Whether a column tells recordings apart, if its values look that way too."""
    words = set(words_of(name)) - {"name"}
    return len(words) == 1 and words <= _PERHAPS_RECORDINGS | {"id"}


def names_sources(name: str) -> bool:
    """Whether a column identifies the device, or the like, that a row came from."""
    return names_identifiers(name) and bool(set(words_of(name)) & (_SOURCES | _SERIALS))


def may_name_sources(name: str) -> bool:
    """Whether a column tells devices or the like apart, if its values look that way too."""
    words = set(words_of(name)) - {"name", "code"}
    return bool(words) and words <= _SOURCES | {"specimen", "probe"}


def names_only_device(name: str) -> bool:
    """Whether a name is like board, and not like sensor or node2, which may hold readings."""
    return name_key(name) in _SOURCES - _ALSO_READINGS


def names_identifiers(name: str) -> bool:
    words = words_of(name)
    if not words or re.search(r"(NO|No|no)[2x]", name):  # the oxides of nitrogen
        return False
    if words[-1] in _IDENTIFIERS or (words[0] in _IDENTIFIERS and not names_quantity(name)):
        return True
    if set(words) & _SERIALS or words == ["s", "n"]:
        return set(words) <= _SERIALS | _NUMBERED | _NUMBERING | {"s", "addr", "address", "code"}
    is_gas = "NO" in _WORD.findall(name) and not name.isupper()
    is_numbering = words[-1] in _NUMBERING - {"n"} and not is_gas
    return is_numbering and bool(set(words) & _NUMBERED) and not names_quantity(name)


def names_rows(name: str) -> bool:
    words = set(words_of(name))
    return bool(words & _ROWS) and words <= _CLOCKS


def names_clock(name: str) -> bool:
    return bool(set(words_of(name)) & _CLOCKS) and not names_quantity(name)


def names_time(name: str) -> bool:
    """Whether a column may hold times, and not just count rows."""
    words = words_of(name)
    is_run_together = any(re.search("time|millis|micros", word) for word in words)
    return is_run_together or bool(set(words) & _TIMES) or words == ["s"] or words[1:] == ["at"]


def names_only_clock(name: str) -> bool:
    """Whether a name is like time_s, and not like rise_time."""
    words = set(words_of(name))
    return bool(words & _CLOCKS) and words <= _CLOCKS | {"s", "stamp"}


def names_count(name: str) -> bool:
    """Whether a column numbers something, if its values are all different."""
    words = set(words_of(name))
    return bool(words) and words <= _NUMBERING | _NUMBERED | {"key", "line", "seq"}


def names_quantity(name: str) -> bool:
    return name == "T" or "°" in name or bool(set(words_of(name)) & _QUANTITIES)


def names_frequency(name: str) -> bool:
    return name_key(name) == "f" or re.search("freq|hz", name_key(name)) is not None


def names_remarks(name: str) -> bool:
    return name_key(name) in _REMARKS | {"split", "subset"}
