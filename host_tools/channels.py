"""Where a sample has its channels, and moving them to where a model has them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Frame:
    """How a model's input holds an image."""

    rows: int
    columns: int
    channels: int
    has_planes: bool = False  # whether the channels come first

    @classmethod
    def of(cls, shape: Sequence[int]) -> "Frame | None":
        """A flat input is taken for a square of grey, as the order of colours cannot be told."""
        match lengths(shape):
            case [size] if math.isqrt(size) ** 2 == size:
                return cls(math.isqrt(size), math.isqrt(size), 1)
            case [rows, columns]:
                return cls(rows, columns, 1)
            case [rows, columns, 3 | 4 as channels] if rows != 3:
                return cls(rows, columns, channels)
            case [3 | 4 as channels, rows, columns]:
                return cls(rows, columns, channels, has_planes=True)
        return None

    @property
    def channel_of_place(self) -> np.ndarray:
        channels, pixels = np.arange(self.channels), self.rows * self.columns
        return channels.repeat(pixels) if self.has_planes else np.tile(channels, pixels)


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
