"""Edge Impulse's exports: samples in JSON, and the files that label them."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from host_tools.data.archives import shown
from host_tools.data.cells import counted, tidy, to_number
from host_tools.data.layout import NoRows

LABEL_FILES = "info.labels", "structured_labels.labels"
CBOR_ADVICE = "CBOR is not read: export the samples from Edge Impulse as JSON or CSV"
MAX_JSON_BYTES = 200_000_000
_NO_LABEL = "testing"  # what a live test calls its samples until someone labels them
_HEAD_BYTES = 2000  # only a short header and a signature come before the payload
_LEVELS = 2  # an export has info.labels beside its samples, or beside training/ and testing/


@dataclass(frozen=True)
class Span:
    """Some of a file's readings, counted from 0, and their label."""

    readings: slice
    label: str


Labelling = str | list[Span]  # of a file; empty if it is unlabelled


def holds_sample(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"payload"' in file.read(_HEAD_BYTES)


def is_unlabelled(path: Path) -> bool:
    return path.name.startswith(f"{_NO_LABEL}.") and ".ingestion-" in path.name


def read_sample(path: Path) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a sample in the data acquisition format, as its CSV has them."""
    match _load(path):
        case {"payload": {"sensors": list(sensors), "values": list(values)} as payload}:
            names = [_name_of(sensor) for sensor in sensors]
        case _:
            raise NoRows("it is not Edge Impulse's JSON, with payload.sensors and payload.values")
    if not values or not names:
        raise NoRows("it has no readings")
    rows = [row if isinstance(row, list) else [row] for row in values]  # of a single sensor
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise ValueError(
                f"reading {number} has {counted(len(row), 'value')}, "
                f"for {counted(len(names), 'sensor')}"
            )
    interval = to_number(str(payload.get("interval_ms")))
    if len(rows) > 1 and interval > 0 and "timestamp" not in names:
        names, rows = ["timestamp", *names], [[i * interval, *row] for i, row in enumerate(rows)]
    return names, [["" if value is None else str(value) for value in row] for row in rows]


def listed_labels(files: Sequence[Path]) -> dict[int, Labelling]:
    """What the label files near them say of these files, by their index."""
    paths = [Path(os.path.abspath(file)) for file in files]
    folders = {folder for path in paths for folder in path.parents[:_LEVELS]}
    labels: dict[Path, Labelling] = {}
    for folder in sorted(folders):  # the nearer comes later, and wins
        for name in LABEL_FILES:
            if (folder / name).is_file():
                labels |= {folder / file: label for file, label in _entries(folder / name)}
    return {index: labels[path] for index, path in enumerate(paths) if path in labels}


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise ValueError(f"it is over the limit of {MAX_JSON_BYTES:,} bytes for JSON")
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not whole JSON in UTF-8: {error}") from None


def _name_of(sensor: object) -> str:
    match sensor:
        case {"name": str(name)}:
            return tidy(name)
    raise ValueError("each of payload.sensors needs a name")


def _entries(path: Path) -> list[tuple[str, Labelling]]:
    try:
        match _load(path):
            case {"files": list(entries)}:
                return list(map(_entry, entries))
            case {"structuredLabels": dict(entries)}:
                return [(file, _spans(spans)) for file, spans in entries.items()]
        raise ValueError("it lists no files")
    except ValueError as error:
        raise ValueError(f"{shown(path)}: {error}") from None


def _entry(entry: object) -> tuple[str, Labelling]:
    match entry:
        case {"path": str(file), "label": {"label": label}} if label == _NO_LABEL:
            return file, ""
        case {"path": str(file), "label": {"type": "label", "label": str(label) | int(label)}}:
            return file, tidy(str(label))
        case {"path": str(file), "label": {"type": "multi-label", "labels": spans}}:
            return file, _spans(spans)
        case {"path": str(file), "label": {"type": "unlabeled" | "keyvalue-labels"}}:
            return file, ""
    raise ValueError(f"an entry lacks a path or a label: {tidy(json.dumps(entry))[:80]}")


def _spans(spans: object) -> list[Span]:
    return [_span(span) for span in (spans if isinstance(spans, list) else [spans])]


def _span(span: object) -> Span:
    match span:
        case {"startIndex": int(a), "endIndex": int(z), "label": str(label)} if 0 <= a <= z:
            return Span(slice(a, z + 1), tidy(label))
    raise ValueError("each label of a part needs a startIndex, a later endIndex and a label")
