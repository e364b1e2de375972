"""From rows of readings to windows of features, through the board's own code."""

from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from host_tools.data.extras import counts_of, extras_of
from host_tools.data.samples import Samples, as_on_a_board
from host_tools.progress import Progress, quietly
from micronn_sense import FEATURES, Window, stagger

_MOST_PARTS = 8
_ENOUGH_WINDOWS = 4000
_BLOCK_COUNTS = 4_000_000  # readings whose extras are found at once


def _stretches(samples: Samples, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of what has one label, one group, and only stray rows missing."""
    breaks = np.diff(samples.rows) > 1 + samples.notes.window // 16
    for codes in (samples.y if samples.labels else None, samples.groups, samples.recordings, among):
        if codes is not None:
            breaks |= np.diff(codes) != 0
    edges = np.r_[0, np.flatnonzero(breaks) + 1, len(samples)]
    return edges[:-1], edges[1:]


def _runs(samples: Samples, among: np.ndarray | None = None) -> list[np.ndarray]:
    """The rows of each stretch that has room for a window."""
    starts, stops = _stretches(samples, among)
    is_used = (stops - starts >= samples.notes.window) & (True if among is None else among[starts])
    return list(map(np.arange, starts[is_used], stops[is_used]))


def too_short(samples: Samples) -> list[str]:
    """Remarks that count the recordings, and the other stretches, that no window fits in."""
    size, (starts, stops) = samples.notes.window, _stretches(samples)
    lengths, remarks = stops - starts, []
    codes = samples.groups if samples.recordings is None else samples.recordings
    if codes is not None:
        _, recordings = np.unique(codes[starts], return_inverse=True)
        longest = np.zeros(recordings.max() + 1, int)
        np.maximum.at(longest, recordings, lengths)
        remarks += _count_short(longest, size, "recordings")
        lengths = lengths[longest[recordings] >= size]
    return remarks + _count_short(lengths, size, "unbroken stretches of rows")


def _count_short(lengths: np.ndarray, size: int, things: str) -> list[str]:
    if not (lost := int((lengths < size).sum())):
        return []
    remark = f"Left out {lost:,} of {len(lengths):,} {things}: too short for a window of {size}."
    return [f"{remark} {_better_windows(lengths, size)}".strip()]


def _better_windows(lengths: np.ndarray, size: int) -> str:
    ordered = np.sort(lengths)
    shares = {ordered[len(ordered) // 2]: "half", ordered[len(ordered) // 10]: "nine in ten"}
    shares[ordered[0]] = "them all"
    offers = [f"of {n} would keep {share}" for n, share in shares.items() if 2 <= n < size]
    return f"A window {', one '.join(offers)}." if offers else ""


def last_stretches(samples: Samples, share: float) -> np.ndarray:
    """A mask of the end of each label's time, where that leaves a window on both sides."""
    held, size = np.zeros(len(samples), bool), samples.notes.window or 1
    kinds = samples.y if samples.labels else np.zeros(len(samples))
    if samples.notes.task == "anomaly":
        kinds = _parts_of_recordings(samples)
    for kind in np.unique(kinds) if share else ():
        rows = np.flatnonzero(kinds == kind)
        count = max(round(share * len(rows)), size)
        held[rows[-count:]] = len(rows) - count >= size
    return held


def _parts_of_recordings(samples: Samples) -> np.ndarray:
    """Any recording, or any long part of one, may be the only example of a normal state."""
    groups = np.zeros(len(samples), int) if samples.groups is None else samples.groups
    parts = np.empty(len(samples), int)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        count = int(np.clip(len(rows) // (20 * (samples.notes.window or 1)), 1, _MOST_PARTS))
        parts[rows] = group * _MOST_PARTS + np.arange(len(rows)) * count // len(rows)
    return parts


def windows_of(
    samples: Samples,
    among: np.ndarray | None = None,
    densely: bool = False,
    progress: Progress = quietly,
) -> Samples:
    """A sample for each window within the mask `among`, with the answer of its last row.

    For training, `densely` staggers the windows, and overlaps them further while there are few.
    """
    notes = samples.notes
    window = Window(notes.scales, notes.window, 1, notes.stride)
    counts = notes.window * len(notes.scales)
    window.readings = array("i", [0] * counts * bool(notes.extras))
    rows = _rows_that_end_windows(window, samples, among, densely)
    last_rows: list[int] = []
    features = array("i")
    extras = [np.zeros((0, sum(counts_of(notes).values())))]
    while True:
        readings, before = array("i"), len(last_rows)
        for row in islice(rows, _BLOCK_COUNTS // counts):
            features.extend(window.features())
            readings.extend(window.readings)
            last_rows.append(row)
            progress(row / len(samples))
        if len(last_rows) == before:
            break
        if notes.extras:
            extras.append(extras_of(np.reshape(readings, (-1, counts)), notes))
    x = np.array(features, float).reshape(len(last_rows), len(FEATURES) * len(notes.scales))
    x = np.hstack([x, np.vstack(extras)]) if notes.extras else x
    return replace(samples.take(np.array(last_rows, int)), x=x)


def _rows_that_end_windows(
    window: Window, samples: Samples, among: np.ndarray | None, densely: bool
) -> Iterator[int]:
    """Push the readings, and pause at each row whose window is wanted."""
    notes = samples.notes
    dense_hop = max(notes.window // 16, len(samples) // _ENOUGH_WINDOWS, 1)
    hop = min(notes.hop, dense_hop) if densely else notes.hop
    for run in _runs(samples, among):
        window.restart()
        ends = np.arange(notes.window - 1, len(run), hop)
        wanted = set((ends + densely * stagger(np.arange(len(ends)), hop)).tolist())
        for at, reading in enumerate(as_on_a_board(samples.x[run])):
            if window.push(reading) and at in wanted:
                yield run[at]


def some_windows(
    samples: Samples,
    among: np.ndarray | None = None,
    densely: bool = False,
    progress: Progress = quietly,
    remarks: list[str] | None = None,
) -> Samples:
    """As `windows_of`, but refuses to give none. Samples without a recipe pass through.

    `remarks` gains a count of what is too short for a window.
    """
    if not samples.notes.window:
        return samples
    windows = windows_of(samples, among, densely, progress)
    if not len(windows):
        starts, stops = _stretches(samples)
        raise ValueError(
            f"a window needs {samples.notes.window} rows on end of one recording and label, and "
            "no stretch is that long: keep the rows in order of time, or use a smaller --window. "
            f"{_better_windows(stops - starts, samples.notes.window)}".strip()
        )
    if remarks is not None:
        remarks += too_short(samples)
    return windows
