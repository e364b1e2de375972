"""The extra features of many windows at once, through the board's own kernels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from host_tools.data.samples import Samples
from host_tools.notes import Notes
from micronn_extras import EXTRAS, Extras
from micronn_sense import FEATURES


def extras_of(readings: np.ndarray, notes: Notes) -> np.ndarray:
    """[window, feature], from a row for each window that holds what `Window.readings` did."""
    # Each word of the kernels' buffers is an array, with a number for each window.
    extras = Extras(notes.extras, len(notes.scales), notes.window, lambda count: [0] * count)
    extras.readings = list(np.ascontiguousarray(readings.T))
    features = [0] * sum(extras.counts)
    extras.fill(features, 0)
    return np.reshape(features, (len(features), len(readings))).T


def counts_of(notes: Notes) -> dict[str, int]:
    """How many features each kind of extra gives to a recipe."""
    return dict(
        zip(EXTRAS, Extras(notes.extras, len(notes.scales), notes.window).counts, strict=True)
    )


def with_only(windows: Samples, extras: Sequence[str]) -> Samples:
    """The windows, with only these of their extras."""
    notes = windows.notes
    if list(extras) == notes.extras:
        return windows
    counts = [len(FEATURES) * len(notes.scales), *counts_of(notes).values()]
    is_kept = np.repeat([True, *(name in extras for name in EXTRAS)], counts)
    return replace(windows, x=windows.x[:, is_kept], notes=replace(notes, extras=list(extras)))
