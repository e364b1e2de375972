"""Samples whose channels are last where a model has them first, or the reverse."""

import math
from collections.abc import Iterator, Sequence

import numpy as np


def lengths(shape: Sequence[int]) -> list[int]:
    """Axes of length 1 make no difference to the order of the values."""
    return [length for length in shape if length > 1]


def other_layouts(shape: Sequence[int]) -> Iterator[list[int]]:
    """The shape with its first axis put last, and with its last put first."""
    if len(axes := lengths(shape)) > 1:
        yield [*axes[1:], axes[0]]
    if len(axes) > 2:
        yield [axes[-1], *axes[:-1]]


def in_order(
    samples: np.ndarray, shape: Sequence[int], name: str, remarks: list[str] | None = None
) -> np.ndarray:
    """[sample, input], from [sample, ...] of the right size. `name` is what errors call them."""
    own, wanted, size = lengths(samples.shape[1:]), lengths(shape), math.prod(shape)
    if len(own) < 2 or len(wanted) < 2 or own == wanted:
        return samples.reshape(-1, size)
    for source, destination in (-1, 1), (1, -1):
        moved = np.moveaxis(samples.reshape(-1, *own), source, destination)
        if list(moved.shape[1:]) == wanted:
            if remarks is not None:
                remarks.append(
                    f"Moved the channels of samples of shape {own}, to fit {list(shape)}."
                )
            return moved.reshape(-1, size)
    raise ValueError(
        f"the model takes samples of shape {list(shape)}, but those of {name} are {own}"
    )
