"""Constants that differ from one channel to the next."""

import numpy as np
from numpy.typing import ArrayLike

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Constant, Expression, Load, Strides, Type, constants, scaled
from host_tools.graph.tensors import Coding

_CHEAP = 256  # a constant this small costs less to repeat than to hold


def stored_type(coding: Coding) -> Type:
    """A code is stored less the lowest."""
    return Type.U8 if coding.count <= 256 else Type.U16


def columns(code: Builder, channel: Strides, *numbers: ArrayLike) -> list[Expression]:
    """Each column's number for the channel. Those that vary are loaded now, from one table."""
    arrays = [np.ravel(column).astype(np.int64) for column in numbers]
    varied = [column for column in arrays if np.ptp(column)]
    loads: list[Expression] = []
    if varied:
        table = constants("table", np.column_stack(varied), Type.I32)
        row = table.along(scaled(channel, len(varied)))
        loads = [code.let("constant", Load(row.moved(at))) for at in range(len(varied))]
    return [loads.pop(0) if np.ptp(column) else _fixed(code, int(column[0])) for column in arrays]


def _fixed(code: Builder, number: int) -> Expression:
    return Constant(number) if abs(number) <= _CHEAP else code.held("constant", number)


def row_major(shape: tuple[int, ...]) -> list[int]:
    """The stride of each axis."""
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


def broadcast(shape: tuple[int, ...], rank: int) -> list[int]:
    """The strides with which a shape is broadcast to one of this many axes."""
    shape = (1,) * (rank - len(shape)) + shape
    return [stride * (count > 1) for count, stride in zip(shape, row_major(shape), strict=True)]
