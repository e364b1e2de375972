"""What every back end supplies, and how weights are cut into blocks for an inner loop."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from host_tools.compiler.code import Block, Buffer, Function, Integers, Product, Storage, Type
from host_tools.compiler.machine import Machine
from host_tools.compiler.patches import in_blocks

LENGTH_WORD, DATA_WORD = 2, 3  # of an array, bytes or list, in .mpy version 6
BLOCK_UNITS = 4  # sums at a time, so that one load of a value serves them all
FEW_WEIGHTS = 64  # so few are not worth the bytes of an unrolled loop

ALIGNED = """\
# Bytes that are frozen, or in ROMFS, may be at any address.
def _aligned(data):
    return bytearray(data) if _is_odd(data) else data
"""

# A step's arguments, in order.
ARGUMENTS = {
    Storage.SCRATCH: "arena",
    Storage.WEIGHTS: "weights",
    Storage.TABLE: "table",
    Storage.GIVEN: "given",
}


@dataclass(frozen=True)
class Code:
    """A back end's share of a module. `text` defines:

    - `_values`, an array that starts with the scaled inputs;
    - `_copy(x)`, which copies x there and returns something true if it is all small integers;
    - `_run(given, ...)`, the function, whose other `arguments` come from a `_plan`.
    """

    text: str
    # For machine code, a format for the plan. Its `answers` are `outputs`, to have those returned,
    # or else a list of labels or `int`, to have an answer.
    plan: str = ""
    arguments: str = "_plan"
    copy_list: str = ""  # a quicker `_copy(x)`, for a list
    is_small: bool = False  # whether it puts size before the speed of scaling floats

    @property
    def is_native(self) -> bool:
        return bool(self.plan)


@dataclass(frozen=True)
class Routine:
    """A step's function, whose result is false only if it refuses."""

    text: str
    leading: str = ""  # any arguments that come before ARGUMENTS


class Target(Protocol):
    @property
    def value_type(self) -> Type:
        """How its products like their values stored."""

    def translate(self, function: Function) -> Code:
        """A network."""

    @property
    def machine(self) -> Machine: ...

    def step(self, name: str, body: Block, offsets: Mapping[Buffer, int]) -> Routine:
        """A step of a graph. `offsets` has the bytes from the start of each buffer's argument."""

    @property
    def is_odd(self) -> str:
        """The definition of `_is_odd(data)`, which tells if bytes start between two words."""


def weight_type(product: Product, signed: bool) -> Type:
    """The smallest that holds the weights. Unsigned, each has 2 ** bits added."""
    if product.bits < 8:
        return Type.I8 if signed else Type.U8
    return Type.I16 if signed else Type.U16


def blocks(weights: Integers, columns: int = 0) -> Integers:
    """[block, unit, input]: equal groups of rows, padded with zeros, to `columns` if given."""
    widened = np.pad(weights, ((0, 0), (0, max(columns - weights.shape[1], 0))))
    return in_blocks(widened, BLOCK_UNITS)
