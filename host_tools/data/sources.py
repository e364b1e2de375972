"""Reading the tables of a data set's files, and saying what else was there."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from host_tools.data import rows
from host_tools.data.archives import shown
from host_tools.data.cells import counted, name_key, to_number
from host_tools.data.edge_impulse import CBOR_ADVICE
from host_tools.data.folders import TABLE_SUFFIXES, ending_in, list_files
from host_tools.data.layout import NoRows
from host_tools.data.sheets import Sheet, from_file

_SIDE_TABLE = 0.01  # of all the rows, at most
_META = {"meta", "metadata"}  # a side table of any size, as phone apps write for each recording
_UNREAD_SOUNDS = ".m4a", ".aac", ".3gp", ".amr", ".webm", ".wma", ".pcm"
_RATE_TOLERANCE = 1.25
_TIMED_ROWS = 200
_SENSOR = re.compile(
    r"(?<![a-z])(acc(el(erometer|eration)?)?|gyr(o(scope)?)?|mag(net(ometer)?)?|gravity)(?![a-z])",
    re.I,
)
_SPLITS = re.compile(r"(train|test)(ing)?", re.I)


def read_files(given: list[Path], expected: Sequence[str]) -> tuple[dict[Path, Sheet], list[str]]:
    """The sheet of each file that holds data, and remarks on the files."""
    if not given:
        raise ValueError("there is no data: give a file or a folder")
    listing = list_files(given)
    cbor = [file for file in listing.others if file.suffix.lower() == ".cbor"]
    if not listing.paths:
        why = CBOR_ADVICE if cbor else f"those end in {', '.join(TABLE_SUFFIXES)}"
        if memos := ending_in(_UNREAD_SOUNDS, listing.others):
            why = f"to learn sounds, convert files such as {shown(memos[0])} to WAV"
        raise ValueError(f"{shown(given[0])} holds no tables: {why}")
    sheets, faults, size = {}, {}, 0
    for path in listing.paths:
        try:
            sheets[path] = from_file(path, expected)
        except NoRows as error:  # a logger that was stopped at once leaves such a file
            faults[path] = error
            continue
        size += sheets[path].cells.size
        if size > rows.MAX_CELLS:
            raise ValueError(f"the files are over the limit of {rows.MAX_CELLS:,} cells")
    if not sheets:
        raise next(iter(faults.values()))
    side_tables = [path for path in _side_tables(sheets) if path not in given]
    sheets = {path: sheet for path, sheet in sheets.items() if path not in side_tables}
    _check_one_sensor(list(sheets))
    skipped = {"without rows of numbers": list(faults), "with other columns": side_tables}
    remarks = [
        f"Skipped {counted(len(files), 'file')} {reason} (first: {shown(files[0])})."
        for reason, files in skipped.items()
        if files
    ]
    remarks += listing.remarks + [f"{CBOR_ADVICE}."] * bool(cbor)
    return sheets, remarks + _on_rates(sheets)


def split_remarks(files: Sequence[str]) -> list[str]:
    """For `train`, if it has been given a data set's test folder too."""
    folders: dict[bool, Path] = {}
    for file in files:
        parents = Path(file).parents
        if folder := next((p for p in parents if _SPLITS.fullmatch(p.name)), None):
            folders.setdefault(folder.name.lower().startswith("test"), folder)
    if len(folders) < 2:
        return []
    return [
        f"Took {folders[True]} as data to learn too. To keep it for `eval`, "
        f"train on {folders[False]} alone."
    ]


def _side_tables(sheets: dict[Path, Sheet]) -> list[Path]:
    """Small tables of something else, such as the people's ages."""
    main = max(sheets.values(), key=lambda sheet: len(sheet.lines))
    strangers = [path for path, sheet in sheets.items() if _are_unrelated(main, sheet)]
    size, total = (sum(len(sheets[path].lines) for path in paths) for paths in (strangers, sheets))
    if size <= _SIDE_TABLE * total:
        return strangers
    return [path for path in strangers if {path.parent.name.lower(), path.stem.lower()} & _META]


def _are_unrelated(one: Sheet, other: Sheet) -> bool:
    if one.header and other.header:
        return not ({*map(name_key, one.header)} & {*map(name_key, other.header)}) - {""}
    return bool(one.header or other.header) and one.cells.shape[1] != other.cells.shape[1]


def _check_one_sensor(files: list[Path]) -> None:
    """Phones write a file for each sensor, often with the same columns, which must not be mixed."""
    recordings: dict[str, list[Path]] = {}
    for file in files:
        recordings.setdefault(_SENSOR.sub("*", str(file)), []).append(file)
    mixed = [own for own in recordings.values() if len(own) > 1]
    if len(mixed) > 1:  # or else these may be labels, as `accel` is for a car
        raise ValueError(
            f"{shown(mixed[0][0])} and {shown(mixed[0][1])} are one recording from two sensors: "
            "give one sensor's files, or join them as the columns of one table"
        )


def _on_rates(sheets: dict[Path, Sheet]) -> list[str]:
    """A model knows readings and not seconds, so a board must keep the pace of its data."""
    steps = {path: step for path, sheet in sheets.items() if (step := _step(sheet)) > 0}
    if not steps:
        return []
    fastest, slowest = min(steps, key=steps.__getitem__), max(steps, key=steps.__getitem__)
    if steps[slowest] > _RATE_TOLERANCE * steps[fastest]:
        return [
            f"The files were recorded at different rates, which a model cannot allow for: "
            f"timestamps step by {steps[fastest]:g} in {shown(fastest)}, "
            f"and by {steps[slowest]:g} in {shown(slowest)}."
        ]
    if fastest.suffix.lower() == ".json":  # where the unit is known
        return [f"The readings are {steps[fastest]:g} ms apart, as a board's must be."]
    return []


def _step(sheet: Sheet) -> float:
    """The usual step of a first column of timestamps, as Edge Impulse has, or else 0."""
    if not sheet.header or name_key(sheet.header[0]) != "timestamp":
        return 0
    steps = np.diff([to_number(text) for text in sheet.cells[:, 0][:_TIMED_ROWS].tolist()])
    steps = steps[steps > 0]
    return float(np.median(steps)) if len(steps) else 0
