"""What every back end supplies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from host_tools.compiler.code import Block, Buffer, Calling, Function, Product, Storage, Type
from host_tools.compiler.machine import Machine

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


# What machine code and viper need to read any sequence. A float's type serves as SINGLE_TYPE only
# where it has single precision.
SINGLE, SINGLE_TYPE = 'array("f", [0])', "float(16777217) % 2 or float"
FITS = """\
def _fits(x):
    try:
        x[0]
        return len(x) == {count} and not isinstance(x, dict)
    except (TypeError, LookupError):
        pass
"""


@dataclass(frozen=True)
class Code:
    """A back end's share of a module. `_values` is an array that starts with the scaled inputs."""

    text: str
    # A format for the plan. Its `answers` are `outputs`, to have those returned, or else a list of
    # labels, or what makes a regressor's one result. This and the rest are for BY_VIPER.
    plan: str = ""
    arguments: str = "_plan"  # of `_run`, after `given`


@dataclass(frozen=True)
class Routine:
    """A step's function, whose result is false only if it refuses."""

    text: str
    leading: str = ""  # any arguments that come before ARGUMENTS


class Target(Protocol):
    @property
    def calling(self) -> Calling: ...

    @property
    def value_type(self) -> Type:
        """How its products like their values stored."""

    def translate(self, function: Function) -> Code:
        """A network."""

    @property
    def machine(self) -> Machine: ...

    def step(self, name: str, body: Block, offsets: Mapping[Buffer, int]) -> Routine:
        """A step of a graph. `offsets` has the bytes from the start of each buffer's argument."""

    def is_odd(self, alignment: int) -> str:
        """The definition of `_is_odd(data)`, which tells if bytes start between two multiples."""


def weight_type(product: Product, signed: bool) -> Type:
    """The smallest that holds the weights. Unsigned, each has 2 ** bits added."""
    if product.bits < 8:
        return Type.I8 if signed else Type.U8
    return Type.I16 if signed and not product.rows else Type.U16
