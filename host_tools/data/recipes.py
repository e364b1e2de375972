"""How a board turns a table's readings into the counts of a window."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from host_tools.data.samples import Samples
from micronn_extras import EXTRAS
from micronn_sense import Window, stride_for

_COUNT_BITS = 16  # besides the sign
_ROOM_BITS = 3  # for readings larger than any in the table, where precision can spare them
_USUAL_BITS = 7  # that are wanted for the usual distance from the middle
_WIDEST = 2**14  # times the usual distance: any wider, and that would be too few counts
_LARGEST_WHOLE = 2**30


def with_recipe(
    samples: Samples, size: int, hop: int | None, extras: Sequence[str] | None = ()
) -> Samples:
    """The samples, with notes that say how to make windows of them.

    If `extras` is None, the windows get all that could help, for training to choose from.
    """
    hop = max(size // 2, 1) if hop is None else hop
    Window([1] * samples.x.shape[1], size, hop, 0, extras)  # refuses what a board would
    scales = [_scale(column) for column in samples.x.T]
    is_normal = samples.notes.task == "anomaly"
    stride = stride_for(size) if is_normal else 0
    if extras is None:
        extras = ["spectrum"] * bool(stride) if is_normal else EXTRAS
    elif is_normal and set(extras) - {"spectrum"}:
        raise ValueError("the only extra that an anomaly model takes is the spectrum")
    extras = [name for name in EXTRAS if name in extras and (name != "relations" or scales[1:])]
    notes = replace(samples.notes, window=size, hop=hop, stride=stride, scales=scales)
    return replace(samples, notes=replace(notes, extras=extras))


def _scale(column: np.ndarray) -> list[int]:
    """A (centre, zoom) that takes 16-bit counts as they are, and gives others room to grow."""
    middle = float(np.quantile(column, 0.5, method="lower"))
    gaps = abs(column - middle)
    usual = float(np.median(gaps[gaps > 0])) if gaps.any() else abs(middle) or 1
    reach = max(_reach(gaps, usual), usual)
    kept = column[gaps <= reach]
    largest = abs(kept).max()
    is_switch = gaps.any() and largest < 4  # whose mean needs more than quarters
    is_counts = not (kept % 1).any() and not is_switch
    if is_counts and largest < 2**_COUNT_BITS:
        return [0, 0]

    roomy = _COUNT_BITS - _ROOM_BITS - _bits(reach)
    tight = _COUNT_BITS - _bits(1.25 * reach)
    zoom = min(max(_USUAL_BITS - _bits(usual), roomy), tight, 0 if is_counts else 60)
    is_exact = is_counts and zoom == 0 and largest < _LARGEST_WHOLE
    if middle and not is_exact:  # no finer than the single-precision float that a board holds
        zoom = min(zoom, 24 - _bits(middle))
    if zoom < -30:
        raise ValueError(f"readings as large as {largest:g} do not fit a window: rescale them")
    return [int(math.ldexp(middle, zoom)), zoom]


def _reach(gaps: np.ndarray, usual: float) -> float:
    """How far from the middle the counts must go: to every reading but an absurd, rare one."""
    limit = _WIDEST * usual
    is_beyond = gaps > limit
    common = np.sort(gaps)[-1 - (len(gaps) + 180) // 200]
    # An event lasts and varies, unlike a glitch. One that cannot fit gets all the room there is.
    is_event = is_beyond[1:] & is_beyond[:-1] & (gaps[1:] != gaps[:-1])
    return max(common, limit if is_event.any() else gaps[~is_beyond].max())


def _bits(value: float) -> int:
    return math.frexp(value)[1]
