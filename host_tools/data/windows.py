"""From rows of readings to windows of features, through the board's own code."""

from array import array
from dataclasses import replace

import numpy as np

from host_tools.data.samples import Samples, as_on_a_board
from host_tools.progress import Progress, quietly
from micronn_sense import FEATURES, Window, stagger

_MOST_PARTS = 8
_ENOUGH_WINDOWS = 4000
_STRETCHES = 4


def _runs(samples: Samples, among: np.ndarray | None = None) -> list[np.ndarray]:
    """The unbroken stretches: one label, one group, and no more than a stray row missing."""
    breaks = np.diff(samples.rows) > 1 + samples.notes.window // 16
    for codes in (samples.y if samples.labels else None, samples.groups, among):
        if codes is not None:
            breaks |= np.diff(codes) != 0
    edges = np.r_[0, np.flatnonzero(breaks) + 1, len(samples)]
    starts, stops = edges[:-1], edges[1:]
    is_used = (stops - starts >= samples.notes.window) & (True if among is None else among[starts])
    return list(map(np.arange, starts[is_used], stops[is_used]))


def last_stretches(samples: Samples, share: float) -> np.ndarray:
    """A mask of the end of each label's time, where that leaves a window on both sides."""
    held, size = np.zeros(len(samples), bool), samples.notes.window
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
        count = int(np.clip(len(rows) // (20 * samples.notes.window), 1, _MOST_PARTS))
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
    Without groups, each stretch of time becomes one, which validation then holds out whole.
    """
    notes = samples.notes
    dense_hop = max(notes.window // 16, len(samples) // _ENOUGH_WINDOWS, 1)
    hop = min(notes.hop, dense_hop) if densely else notes.hop
    window = Window(notes.scales, notes.window, 1, notes.stride)
    features, last_rows, stretches = array("i"), [], []
    for number, run in enumerate(_runs(samples, among)):
        window.restart()
        ends = np.arange(notes.window - 1, len(run), hop)
        wanted = set((ends + densely * stagger(np.arange(len(ends)), hop)).tolist())
        for at, reading in enumerate(as_on_a_board(samples.x[run])):
            if window.push(reading) and at in wanted:
                features.extend(window.features())
                last_rows.append(run[at])
                stretches.append(number * _STRETCHES + at * _STRETCHES // len(run))
                progress(run[at] / len(samples))
    windows = samples.take(np.array(last_rows, int))
    x = np.array(features, float).reshape(len(windows), len(FEATURES) * len(notes.scales))
    return replace(
        windows, x=x, groups=np.array(stretches) if samples.groups is None else windows.groups
    )


def some_windows(
    samples: Samples,
    among: np.ndarray | None = None,
    densely: bool = False,
    progress: Progress = quietly,
) -> Samples:
    """As `windows_of`, but refuses to give none. Samples without a recipe pass through."""
    if not samples.notes.window:
        return samples
    windows = windows_of(samples, among, densely, progress)
    if not len(windows):
        raise ValueError(
            f"a window needs {samples.notes.window} rows on end of one recording and label, and "
            "no stretch is that long: keep the rows in order of time, or use a smaller --window"
        )
    return windows
