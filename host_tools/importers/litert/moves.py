"""Operators that only move numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import tflite

from host_tools.graph import operations as ops
from host_tools.graph.builder import MAX_TENSOR_VALUES
from host_tools.graph.shapes import Shape
from host_tools.graph.tensors import Tensor
from host_tools.importers.formulas import axis_of, taken
from host_tools.importers.litert import geometry
from host_tools.importers.litert.arithmetic import joining_table
from host_tools.importers.litert.step import Handler, Live, Step, Value

_LARGEST_FILLER = 1e30  # PyTorch pads with minus infinity before a max pool


def _reshape(step: Step) -> Live:
    shape = geometry.new_shape(step)
    if step.x.blocks and (shape[0], shape[-1]) != (step.x.shape[0], step.x.shape[-1]):
        raise ValueError("it rearranges the blocks of a dilated convolution")
    return replace(step.x, shape=shape)


def _transpose(step: Step) -> Live:
    x, order = step.x, geometry.order(step)
    tensor = step.view(x, [axis for axis, source in enumerate(order) if axis != source])
    from_end = [axis - len(order) for axis in order[-len(tensor.shape) :]] or [0]
    return Live(step.builder.transpose(tensor, from_end), tuple(x.shape[axis] for axis in order))


def _part(step: Step, x: Live, parts: Sequence[slice]) -> Tensor:
    cut = [axis for axis, n in enumerate(x.shape) if range(n)[parts[axis]] != range(n)]
    if not cut:
        return x.tensor
    tensor = step.view(x, cut)
    own = [part if axis in cut else slice(None) for axis, part in enumerate(parts)]
    return step.builder.slice(tensor, own[-len(tensor.shape) :])


def _slice(step: Step) -> Live:
    parts, shape = geometry.slices(step)
    return Live(_part(step, step.x, parts), shape)


def _reverse(step: Step) -> Live:
    x = step.x
    axes = [axis_of(x.shape, axis) for axis in step.integers(1)]
    parts = [slice(None, None, -1 if axis in axes else 1) for axis in range(len(x.shape))]
    return Live(_part(step, x, parts), x.shape)


def _pieces(step: Step, x: Live, axis: int, sizes: Sequence[int]) -> list[Live]:
    if sum(sizes) != x.shape[axis] or len(sizes) != len(step.operator.outputs):
        raise ValueError(f"its outputs do not add up to shape {list(x.shape)}")
    pieces = []
    for start, stop in pairwise(accumulate(sizes, initial=0)):
        parts = [slice(start, stop) if at == axis else slice(None) for at in range(len(x.shape))]
        pieces.append(Live(_part(step, x, parts), _with(x.shape, axis, stop - start)))
    return pieces


def _with(shape: Shape, axis: int, *lengths: int) -> Shape:
    """Other lengths, or none, in place of that of one axis."""
    return *shape[:axis], *lengths, *shape[axis + 1 :]


def _split(step: Step) -> list[Live]:
    x, count = step.live(1), len(step.operator.outputs)
    axis = axis_of(x.shape, step.integers(0, 1)[0])
    return _pieces(step, x, axis, [x.shape[axis] // count] * count)


def _split_unevenly(step: Step) -> list[Live]:
    x, sizes = step.x, step.integers(1)
    axis = axis_of(x.shape, step.integers(2, 1)[0])
    rest = x.shape[axis] - sum(size for size in sizes if size >= 0)
    return _pieces(step, x, axis, [rest if size < 0 else size for size in sizes])


def _unpack(step: Step) -> list[Live]:
    axis = axis_of(step.x.shape, step.options(tflite.UnpackOptions).Axis())
    pieces = _pieces(step, step.x, axis, [1] * len(step.operator.outputs))
    return [replace(piece, shape=_with(piece.shape, axis)) for piece in pieces]


def _joined(step: Step, parts: Sequence[Tensor], shapes: Sequence[Shape], axis: int) -> Live:
    if len({(len(shape), _with(shape, axis)) for shape in shapes}) > 1:
        raise ValueError(f"shapes {[list(shape) for shape in shapes[:4]]} cannot be joined")
    shape = _with(shapes[0], axis, sum(shape[axis] for shape in shapes))
    return Live(step.builder.concatenate(parts, axis - len(shape)), shape)


def _concatenate(step: Step) -> Live:
    options = step.options(tflite.ConcatenationOptions)
    if options.FusedActivationFunction():
        raise ValueError("a fused activation is not supported")
    values = [value for value in step.values() if math.prod(value.shape)]
    axis = axis_of(values[0].shape, options.Axis())
    parts = [_in_output_coding(step, step.view(value, [axis])) for value in values]
    return _joined(step, parts, [value.shape for value in values], axis)


def _in_output_coding(step: Step, x: Tensor) -> Tensor:
    if not step.coding or not x.coding or x.coding == step.coding:
        return x
    table = joining_table(x.coding, step.coding)
    return step.builder.add(ops.Lookup, [x], coding=step.coding, table=table)


def _reshaped(step: Step, value: Value, shape: Shape) -> Value:
    if isinstance(value, Live):
        return Live(step.builder.reshape(value.tensor, step.batch.drop(shape)), shape)
    return replace(value, stored=value.stored.reshape(shape))


def _pack(step: Step) -> Live:
    shape = step.value(0).shape
    axis = axis_of((*shape, 1), step.options(tflite.PackOptions).Axis())
    shape = (*shape[:axis], 1, *shape[axis:])
    parts = [step.view(_reshaped(step, value, shape), [axis]) for value in step.values()]
    return _joined(step, parts, [shape] * len(parts), axis)


def _taken(step: Step, x: Live, axis: int, indices: np.ndarray) -> Live:
    tensor = taken(step.builder, step.view(x, [axis]), axis - len(x.shape), indices)
    shape = _with(x.shape, axis, *indices.shape)
    return Live(step.builder.reshape(tensor, step.batch.drop(shape)), shape)


def _gather(step: Step) -> Live:
    return _taken(step, step.x, geometry.gathered_axis(step), step.known(1).stored)


def _mirror(step: Step) -> Live:
    x, repeats_edge = step.x, step.options(tflite.MirrorPadOptions).Mode()
    for axis, ends in enumerate(np.reshape(step.integers(1, 2 * len(x.shape)), (-1, 2))):
        if ends.max() > x.shape[axis]:
            raise ValueError(f"padding of {ends.tolist()} is more than shape {list(x.shape)} has")
        if ends.any():
            own = np.arange(x.shape[axis])
            indices = np.pad(own, ends, "symmetric" if repeats_edge else "reflect")
            x = _taken(step, x, axis, indices)
    return x


def _repeated(step: Step, x: Live, counts: Sequence[int]) -> Live:
    for axis, count in enumerate(counts):
        if not 1 <= count * x.tensor.size <= MAX_TENSOR_VALUES:
            raise ValueError(f"{count:,} copies are outside the limit of a tensor's size")
        if count > 1:
            x = _taken(step, x, axis, np.tile(np.arange(x.shape[axis]), count))
    return x


def _broadcast(step: Step) -> Live:
    shape = tuple(step.integers(1))
    if np.broadcast_shapes(step.x.shape, shape) != shape:
        raise ValueError(f"shape {list(step.x.shape)} cannot become {list(shape)}")
    own = (1,) * (len(shape) - len(step.x.shape)) + step.x.shape
    x = Live(step.builder.reshape(step.x.tensor, step.batch.drop(own)), own)
    return _repeated(step, x, [n // had for n, had in zip(shape, own, strict=True)])


def _padded(step: Step, ends: np.ndarray, value: float) -> Live:
    x = step.x
    tensor = step.view(x, np.flatnonzero(ends.any(axis=1)).tolist())
    shape = tuple((ends.sum(axis=1) + x.shape).tolist())
    return Live(step.builder.pad(tensor, ends[-len(tensor.shape) :].tolist(), value), shape)


def _pad(step: Step) -> Live:
    ends = np.reshape(step.integers(1, 2 * len(step.x.shape)), (-1, 2))
    if not step.has(2):
        return _padded(step, ends, step.coding.zero if step.coding else 0)
    filler = step.known(2).stored if step.coding else step.known(2).real
    return _padded(step, ends, max(min(filler.item(), _LARGEST_FILLER), -_LARGEST_FILLER))


def _blocks(step: Step) -> tuple[Shape, np.ndarray]:
    """The dilation along each axis of space, and what is added or removed at each axis's ends."""
    count = len(step.x.shape) - 2
    blocks = tuple(step.integers(1, count))
    if count not in (1, 2) or min(blocks) < 1:
        raise ValueError("it is supported only around a dilated convolution")
    return blocks, np.reshape([0, 0, *step.integers(2, 2 * count), 0, 0], (-1, 2))


def _space_to_batch(step: Step) -> Live:
    blocks, ends = _blocks(step)
    padded = _padded(step, ends, step.coding.zero if step.coding else 0)
    samples, *space, channels = padded.shape
    inner = (n // block for n, block in zip(space, blocks, strict=True))
    return Live(padded.tensor, (samples * math.prod(blocks), *inner, channels), blocks)


def _batch_to_space(step: Step) -> Live:
    x, (blocks, ends) = step.x, _blocks(step)
    if blocks != x.blocks:
        raise ValueError("it is supported only after a dilated convolution")
    space = (n * block for n, block in zip(x.shape[1:-1], blocks, strict=True))
    shape = (x.shape[0] // math.prod(blocks), *space, x.shape[-1])
    whole = Live(step.builder.reshape(x.tensor, step.batch.drop(shape)), shape)
    parts = [slice(first, n - last) for n, (first, last) in zip(shape, ends.tolist(), strict=True)]
    return Live(_part(step, whole, parts), tuple(part.stop - part.start for part in parts))


RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
MOVES: dict[str, Handler] = {
    **dict.fromkeys(RESHAPES, _reshape),
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_TO": _broadcast,
    "CONCATENATION": _concatenate,
    "GATHER": _gather,
    "MIRROR_PAD": _mirror,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPLIT": _split,
    "SPLIT_V": _split_unevenly,
    "STRIDED_SLICE": _slice,
    "TILE": lambda step: _repeated(step, step.x, step.integers(1, len(step.x.shape))),
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
}
