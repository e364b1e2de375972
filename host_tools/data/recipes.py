"""How a board turns a table's readings into the counts of a window."""

import math
from dataclasses import replace

import numpy as np

import micronn
from host_tools.data.samples import Samples
from micronn_sense import Window


def with_recipe(samples: Samples, size: int, hop: int | None) -> Samples:
    """The samples, with notes that say how to make windows of them."""
    hop = max(size // 2, 1) if hop is None else hop
    Window([1] * samples.x.shape[1], size, hop)  # refuses what a board would
    scales = [_scale(column) for column in samples.x.T]
    return replace(samples, notes=replace(samples.notes, window=size, hop=hop, scales=scales))


def _scale(column: np.ndarray) -> list[int]:
    """A (centre, zoom) that takes 16-bit counts as they are, and gives others room to grow."""
    low, high = micronn.span(np.sort(column).tolist())
    is_switch = low < high and max(-low, high) < 4  # whose mean needs more than quarters
    is_counts = not (column % 1).any() and not is_switch
    if is_counts and max(-low, high) < 65536:
        return [0, 0]
    middle = (low + high) / 2
    zoom = 13 - math.frexp((high - low) / 2 or abs(middle) or 1)[1]
    # No finer than a single-precision float, in which a board holds the readings.
    zoom = min(zoom, 0 if is_counts else 60, 24 - math.frexp(middle)[1] if middle else 60)
    if zoom < -30:
        raise ValueError(f"readings as large as {high:g} do not fit a window: rescale them")
    return [int(math.ldexp(middle, zoom)), zoom]
