"""From rows of readings to windows of features, through the board's own code."""

import math
from dataclasses import replace

import numpy as np

import micronn
from firmware.lib.micronn_sense import FEATURES, Window
from host_tools.running import as_on_a_board
from host_tools.samples import Samples

MAX_CHANNELS = 32
_ENOUGH_WINDOWS = 4000
_STRETCHES = 4


def with_recipe(samples: Samples, size: int, hop: int | None) -> Samples:
    """The samples, with notes that say how to make windows of them."""
    hop = max(size // 2, 1) if hop is None else hop
    if samples.x.shape[1] > MAX_CHANNELS:
        raise ValueError(f"a window takes up to {MAX_CHANNELS} channels, not {samples.x.shape[1]}")
    scales = [_scale(column) for column in samples.x.T]
    Window(scales, size, hop)  # refuses what a board would
    return replace(samples, notes=replace(samples.notes, window=size, hop=hop, scales=scales))


def _scale(column: np.ndarray) -> list[int]:
    """A (centre, zoom) that takes 16-bit counts as they are, and gives others room to grow."""
    low, high = micronn.span(np.sort(column).tolist())
    is_whole = not (column % 1).any()
    if is_whole and max(-low, high) < 65536:
        return [0, 0]
    middle = round((low + high) / 2)
    zoom = 13 - math.frexp(max(high - middle, middle - low) or 1)[1]
    zoom = min(zoom, 0 if is_whole else 60, 28 - math.frexp(middle)[1] if middle else 60)
    if zoom < -30:
        raise ValueError(f"readings as large as {high:g} do not fit a window: rescale them")
    return [int(math.ldexp(middle, zoom)), zoom]


def _runs(samples: Samples) -> list[np.ndarray]:
    """The unbroken stretches: one label, one group, and no more than a stray row missing."""
    breaks = np.diff(samples.rows) > 1 + samples.notes.window // 16
    for codes in (samples.y if samples.labels else None, samples.groups):
        if codes is not None:
            breaks |= np.diff(codes) != 0
    return np.split(np.arange(len(samples)), np.flatnonzero(breaks) + 1)


def last_stretches(samples: Samples, share: float) -> np.ndarray:
    """A mask of the end of each label's time, where that leaves a window on both sides."""
    held, size = np.zeros(len(samples), bool), samples.notes.window
    kinds = samples.y if samples.labels else np.zeros(len(samples))
    for kind in np.unique(kinds) if share else ():
        rows = np.flatnonzero(kinds == kind)
        count = max(round(share * len(rows)), size)
        held[rows[-count:]] = len(rows) - count >= size
    return held


def windows_of(samples: Samples, densely: bool = False) -> Samples:
    """A sample for each window, with the answer of its last row. Samples without a recipe pass.

    For training, `densely` overlaps the windows further while there are few. Without groups, each
    stretch of time becomes one, so that no validation has overlapping windows on both sides.
    """
    notes = samples.notes
    if not notes.window:
        return samples
    dense_hop = max(notes.window // 16, len(samples) // _ENOUGH_WINDOWS, 1)
    window = Window(notes.scales, notes.window, min(notes.hop, dense_hop) if densely else notes.hop)
    features, last_rows, stretches = [], [], []
    for number, run in enumerate(_runs(samples)):
        window.restart()
        for at, reading in enumerate(as_on_a_board(samples.x[run])):
            if window.push(reading):
                features.append(window.features()[:])
                last_rows.append(run[at])
                stretches.append(number * _STRETCHES + at * _STRETCHES // len(run))
    windows = samples.take(np.array(last_rows, int))
    x = np.array(features, float).reshape(len(windows), len(FEATURES) * len(notes.scales))
    return replace(
        windows, x=x, groups=np.array(stretches) if samples.groups is None else windows.groups
    )


def some_windows(samples: Samples, densely: bool = False) -> Samples:
    """As `windows_of`, but refuses to give none."""
    windows = windows_of(samples, densely)
    if not len(windows):
        longest = max(map(len, _runs(samples)))
        raise ValueError(
            f"a window needs {samples.notes.window} rows on end of one recording and label, "
            f"but the longest stretch has {longest}"
        )
    return windows
