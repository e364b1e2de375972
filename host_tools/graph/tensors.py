"""Tensors, and graphs of operations on them."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]
Reals: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Coding:
    """Codes from `low` to `high`, 65,536 at most. Each stands for (code - zero) * scale."""

    scale: float
    zero: int
    low: int
    high: int

    @property
    def count(self) -> int:
        return self.high - self.low + 1

    @property
    def span(self) -> tuple[float, float]:
        """What its lowest and its highest code stand for."""
        return (self.low - self.zero) * self.scale, (self.high - self.zero) * self.scale


@dataclass(frozen=True, eq=False)
class Tensor:
    """One sample's numbers, so there is no batch axis. They are real unless they have a coding.

    Those of an integer network have `bits` instead, and are from -2 ** bits to 2 ** bits - 1.
    """

    name: str
    shape: tuple[int, ...]
    bits: int = 0
    coding: Coding | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def codes(self) -> Coding:
        """The coding of a tensor that must have one."""
        assert self.coding, f"{self.name} is not quantised"
        return self.coding


@dataclass(frozen=True, eq=False)
class Operation:
    inputs: tuple[Tensor, ...]
    output: Tensor


@dataclass(frozen=True)
class Graph:
    """Operations, in an order in which they can run. An integer classifier's has a `choice`."""

    operations: tuple[Operation, ...]
    input: Tensor
    output: Tensor
    choice: Tensor | None = None

    def readers(self, tensor: Tensor) -> list[Operation]:
        return [operation for operation in self.operations if tensor in operation.inputs]
