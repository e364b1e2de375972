"""What ONNX and TFLite graphs share: one tensor is followed from the input to the output."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from host_tools.graph.chain import Array, Chain

MAX_FILE_BYTES = 64_000_000
MAX_BATCH = 4096
ONE_PATH = "only a plain stack of layers is supported, without branches or residual connections"


class Walk:
    """Tracks which tensor holds the chain's values, and in what shape.

    Reshaping never reorders a sample's values, so the chain sees them flat. The shape only tells
    how a constant lines up with them, and whether a layer spans them all.
    """

    def __init__(self, tensor: Hashable, shape: Sequence[int]) -> None:
        self.tensor = tensor
        self.shape = tuple(shape)
        self.batch = shape[0] if len(shape) > 1 else 1
        if not 1 <= self.batch <= MAX_BATCH:
            raise ValueError(f"a batch of {self.batch:,} is outside the limit, 1 to {MAX_BATCH:,}")
        self.chain = Chain(math.prod(shape) // self.batch)

    def check_operands(self, variables: Sequence[Hashable]) -> None:
        """Refuse a step unless the followed tensor is its only operand that is not a constant."""
        if list(variables) != [self.tensor]:
            raise ValueError(ONE_PATH)

    def reshape(self, shape: Sequence[int]) -> None:
        if math.prod(shape) != self.batch * self.chain.width:
            raise ValueError(f"shape {list(shape)} does not fit {self.chain.width} values")
        self.shape = tuple(shape)

    def per_value(self, constant: ArrayLike) -> Array:
        """Broadcast a constant as the frameworks do, to one number for each value of a sample."""
        shape = np.broadcast_shapes(np.shape(constant), self.shape)
        self.reshape(shape)
        samples = np.broadcast_to(constant, shape).reshape(self.batch, -1)
        if not np.array_equal(samples[1:], samples[:-1], equal_nan=True):
            raise ValueError("a constant differs between the samples of a batch")
        return samples[0].astype(float)

    def arithmetic(self, operator: str, left: Array | None, right: Array | None) -> None:
        """Append `left operator right`, where None stands for the followed tensor."""
        constant = self.per_value(next(side for side in (left, right) if side is not None))
        if operator == "add":
            self.chain.add(constant)
        elif operator == "mul":
            self.chain.scale(gain=constant)
        elif operator == "sub":
            self.chain.scale(*((1, -constant) if left is None else (-1, constant)))
        elif left is None:
            self.chain.standardise(0, constant)
        else:
            raise ValueError("only division by a constant is supported")

    def dense(self, rows: Array) -> None:
        self.check_spans_sample(-1)
        self.chain.dense(rows)
        self.shape = (*self.shape[:-1], self.chain.width)

    def softmax(self, axis: int) -> None:
        self.check_spans_sample(axis)
        self.chain.activate("softmax")

    def check_spans_sample(self, axis: int) -> None:
        length, *inner = self.shape[axis:]
        if length != self.chain.width or math.prod(inner) != 1:
            raise ValueError(
                f"it acts along axis {axis} of shape {list(self.shape)}, "
                f"not on all {self.chain.width} values of a sample; flatten them first"
            )
