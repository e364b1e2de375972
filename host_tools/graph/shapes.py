"""Arithmetic on shapes: where a window fits, and what is left of a batch for one sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from host_tools.graph.operations import Pair, Window

Shape: TypeAlias = tuple[int, ...]


def window_positions(source: Shape, window: Window, after: Pair) -> Shape:
    """The rows and columns of the output."""
    if len(source) != 3:
        raise ValueError(f"a window needs rows, columns and channels, not shape {list(source)}")
    if min(*window.size, *window.strides, *window.dilations) < 1 or min(*window.before, *after) < 0:
        raise ValueError("a window's size, strides or dilations are below 1, or its padding is")
    sides = zip(source, window.before, after, window.reach, window.strides, strict=False)
    places = tuple((n + first + last - reach) // step + 1 for n, first, last, reach, step in sides)
    if min(places) < 1:
        raise ValueError(f"a window of {list(window.reach)} does not fit shape {list(source)}")
    return places


def always_meets(window: Window, source: Shape, output: Shape) -> bool:
    """Whether the window has a tap inside the source at each of its places."""
    for axis in 0, 1:
        gap = window.dilations[axis]
        starts = np.arange(output[axis]) * window.strides[axis] - window.before[axis]
        outside = np.maximum(-(starts // gap), 0)  # the taps before the source begins
        if ((outside >= window.size[axis]) | (starts + outside * gap >= source[axis])).any():
            return False
    return True


def same_padding(source: Shape, window: Window, odd_first: bool = False) -> tuple[Window, Pair]:
    """The window, and the padding after it, that give an output for every stride of the source."""
    sides = zip(source, window.reach, window.strides, strict=False)
    rows, columns = (max(reach - 1 - (n - 1) % max(step, 1), 0) for n, reach, step in sides)
    top, left = (rows + odd_first) // 2, (columns + odd_first) // 2
    return replace(window, before=(top, left)), (rows - top, columns - left)


class MixedBatch(ValueError):
    def __init__(self, size: int, fault: str = "it mixes") -> None:
        super().__init__(f"{fault} the samples of a batch of {size}")


@dataclass(frozen=True)
class Batch:
    """The samples that a file's tensors hold, one after another."""

    size: int

    @classmethod
    def of_input(cls, shape: Sequence[int]) -> "Batch":
        return cls(max(int(shape[0]), 1) if len(shape) > 1 else 1)

    def share(self, shape: Sequence[int]) -> Shape:
        """One sample's part of a shape, with as many axes. So the first is nearly always 1."""
        left, lengths = self.size, []
        for length in map(int, shape):
            common = math.gcd(length, left)
            if common < left and common < length:
                break
            lengths.append(length // common)
            left //= common
        if left > 1 or len(lengths) < len(shape):
            raise MixedBatch(self.size)
        return tuple(lengths)

    def drop(self, shape: Sequence[int]) -> Shape:
        """One sample's part of a shape, without a first axis of 1 unless that is all."""
        share = self.share(shape) or (1,)
        return share[1:] if share[0] == 1 < len(share) else share

    def constant(self, values: ArrayLike, shape: Sequence[int]) -> np.ndarray:
        """What one sample meets of a constant that is broadcast to `shape`, with `drop`'s axes."""
        values, share = np.array(values, ndmin=len(shape)), self.share(shape)
        for axis, (length, own) in enumerate(zip(shape, share, strict=True)):
            if values.shape[axis] == length != own:
                first, *others = np.split(values, length // own, axis)
                if any((other != first).any() for other in others):
                    raise MixedBatch(self.size, "a constant differs between")
                values = first
        return values.reshape(values.shape[-len(self.drop(shape)) :] or (1,))


def compact(values: np.ndarray) -> np.ndarray:
    """The least that broadcasts to the same values."""
    for axis in range(values.ndim):
        if (values == (first := values.take([0], axis))).all():
            values = first
    return values
