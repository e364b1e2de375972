"""Builds a graph, an operation at a time, for the importers and the passes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from host_tools.graph import operations as ops
from host_tools.graph.shapes import Shape, window_positions
from host_tools.graph.tensors import Coding, Graph, Operation, Tensor

MAX_OPERATIONS = 10_000
MAX_TENSOR_VALUES = 4_000_000
MAX_AXES = 6


class GraphBuilder:
    """Each method appends an operation and returns its output, or raises ValueError.

    No shape has a batch axis, and an axis may be counted from the end. A move or a pool keeps its
    input's coding. Other methods pass `fields` on to `add`, as in `limits=(0, 6)` or `coding=`.
    """

    def __init__(self, source: Tensor) -> None:
        _check_shape(source.shape)
        self.input = source
        self.makers: dict[Tensor, Operation] = {}  # in the order in which they run

    @classmethod
    def after(cls, graph: Graph) -> "GraphBuilder":
        """One that goes on from the operations of a graph."""
        builder = cls(graph.input)
        builder.makers = {operation.output: operation for operation in graph.operations}
        return builder

    def graph(self, output: Tensor) -> Graph:
        """The operations that `output` needs."""
        needed, kept = {output}, []
        for operation in reversed(self.makers.values()):
            if operation.output in needed:
                needed.update(operation.inputs)
                kept.append(operation)
        if self.input not in needed:
            raise ValueError("the model's output does not depend on its input")
        if not kept:
            return self.graph(self.add(ops.Reshape, [output], output.shape))
        return Graph(tuple(reversed(kept)), self.input, output)

    def add(
        self,
        kind: type[Operation],
        inputs: Sequence[Tensor],
        shape: Sequence[int] | None = None,
        coding: Coding | None = None,
        **fields: Any,
    ) -> Tensor:
        """Any operation. Without a shape, its output has that of its first input."""
        shape = inputs[0].shape if shape is None else tuple(map(int, shape))
        output = Tensor(self._name(kind), shape, coding=coding)
        return self._append(kind(tuple(inputs), output, **fields))

    def copy(self, operation: Operation, inputs: Sequence[Tensor], **changes: Any) -> Tensor:
        """An operation of another graph, on tensors of this one."""
        output = replace(operation.output, name=self._name(type(operation)))
        return self._append(replace(operation, inputs=tuple(inputs), output=output, **changes))

    def _name(self, kind: type[Operation]) -> str:
        return f"{kind.__name__.lower()}{len(self.makers) + 1}"

    def _append(self, operation: Operation) -> Tensor:
        _check_shape(operation.output.shape)
        if len(self.makers) >= MAX_OPERATIONS:
            raise ValueError(f"the model is over the limit of {MAX_OPERATIONS:,} operations")
        self.makers[operation.output] = operation
        return operation.output

    def constant(self, values: ArrayLike, coding: Coding | None = None) -> Tensor:
        """Real numbers, or codes."""
        values = np.atleast_1d(np.asarray(values, np.int64 if coding else float))
        return self.add(ops.Constant, [], values.shape, coding, values=values)

    def quantise(self, x: Tensor, coding: Coding) -> Tensor:
        scales, zeros = np.array([coding.scale]), np.array([coding.zero])
        return self.add(ops.Quantise, [x], coding=coding, scales=scales, zeros=zeros)

    def dequantise(self, x: Tensor) -> Tensor:
        scales, zeros = np.array([x.codes.scale]), np.array([x.codes.zero], float)
        return self.add(ops.Dequantise, [x], scales=scales, zeros=zeros)

    # ---- Moving numbers

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """Reshapes in a row become one, or none."""
        shape = tuple(shape) or (1,)
        if math.prod(shape) != x.size:
            raise ValueError(f"shape {list(shape)} does not fit {x.size} values")
        maker = self.makers.get(x)
        if shape == x.shape:
            return x
        if isinstance(maker, ops.Reshape):
            return self.reshape(maker.inputs[0], shape)
        if isinstance(maker, ops.Constant):
            return self.constant(maker.values.reshape(shape), x.coding)
        return self.add(ops.Reshape, [x], shape, x.coding)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        order = tuple(_axis(x, axis) for axis in order)
        if sorted(order) != list(range(len(x.shape))):
            raise ValueError(f"{list(order)} is no order for the axes of shape {list(x.shape)}")
        shape = [x.shape[axis] for axis in order]
        long_axes = [axis for axis in order if x.shape[axis] > 1]
        if long_axes == sorted(long_axes):
            return self.reshape(x, shape)
        return self.add(ops.Transpose, [x], shape, x.coding, order=order)

    def slice(self, x: Tensor, slices: Sequence[slice]) -> Tensor:
        """A Python slice for each axis."""
        runs = [range(n)[part] for n, part in zip(x.shape, slices, strict=True)]
        if runs == [range(n) for n in x.shape]:
            return x
        starts = tuple(run.start for run in runs)
        steps = tuple(run.step if len(run) > 1 else 1 for run in runs)
        return self.add(ops.Slice, [x], [*map(len, runs)], x.coding, starts=starts, steps=steps)

    def take(self, x: Tensor, channels: ArrayLike) -> Tensor:
        channels, count = np.asarray(channels, np.int64).ravel(), x.shape[-1]
        if ((channels < -count) | (channels >= count)).any():
            raise ValueError(f"an index is outside the {count} channels")
        shape = (*x.shape[:-1], len(channels))
        return self.add(ops.Take, [x], shape, x.coding, channels=channels % count)

    def pad(self, x: Tensor, ends: Sequence[Sequence[int]], value: float) -> Tensor:
        """`ends` has (before, after) for each axis."""
        if np.min(ends) < 0:
            raise ValueError("negative padding is not supported")
        if not np.any(ends):
            return x
        shape = [n + int(a) + int(b) for n, (a, b) in zip(x.shape, ends, strict=True)]
        before = tuple(int(first) for first, _ in ends)
        return self.add(ops.Pad, [x], shape, x.coding, before=before, value=value)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        first, axis = parts[0], _axis(parts[0], axis)
        others = {(len(x.shape), x.shape[:axis], x.shape[axis + 1 :], x.coding) for x in parts}
        if len(others) > 1:
            raise ValueError(f"shapes {[list(x.shape) for x in parts]} cannot be joined")
        if len(parts) == 1:
            return first
        shape = (*first.shape[:axis], sum(x.shape[axis] for x in parts), *first.shape[axis + 1 :])
        return self.add(ops.Concatenate, parts, shape, first.coding, axis=axis)

    # ---- Computing

    def dense(self, x: Tensor, weights: np.ndarray, biases: Any = 0, **fields: Any) -> Tensor:
        """The weights are [unit, input]."""
        _check_weights(weights.ndim == 2 and weights.shape[1] == x.shape[-1], weights, x)
        return self._weighted(ops.Dense, x, x.shape[:-1], weights, biases, **fields)

    def convolution(
        self,
        x: Tensor,
        weights: np.ndarray,
        biases: Any,
        window: ops.Window,
        after: ops.Pair = (0, 0),
        **fields: Any,
    ) -> Tensor:
        """The weights are [unit, row, column, channel], or [unit, row, column] if depthwise.

        With fewer channels than `x`, they are in groups. `after` is the padding at the far ends.
        """
        fits = weights.ndim in (3, 4) and weights.size > 0 and weights.shape[1:3] == window.size
        _check_weights(fits, weights, x)
        places = window_positions(x.shape, window, after)
        width = weights.shape[3] if weights.ndim == 4 else 1
        groups, spare = divmod(x.shape[-1], width)
        _check_weights(not spare and len(weights) % groups == 0, weights, x)
        kind: type[Operation] = ops.Convolution
        if weights.ndim == 3 or width == 1 < groups:
            kind, weights = ops.Depthwise, weights.reshape(weights.shape[:3])
        elif groups > 1:
            return self._in_groups(x, groups, weights, biases, window, after, **fields)
        return self._weighted(kind, x, places, weights, biases, window=window, **fields)

    def _in_groups(
        self, x: Tensor, groups: int, weights: np.ndarray, biases: Any, *place: Any, **fields: Any
    ) -> Tensor:
        width, units, parts = weights.shape[3], len(weights), []
        biases, scaling = np.broadcast_to(biases, units), fields.get("scaling")
        for group, own in enumerate(np.split(np.arange(units), groups)):
            if scaling:
                fields["scaling"] = scaling.of_channels(own)
            source = self.slice(x, np.s_[:, :, group * width : (group + 1) * width])
            parts.append(self.convolution(source, weights[own], biases[own], *place, **fields))
        return self.concatenate(parts, -1)

    def _weighted(
        self,
        kind: type[Operation],
        x: Tensor,
        places: Shape,
        weights: np.ndarray,
        biases: Any,
        **fields: Any,
    ) -> Tensor:
        units, dtype = len(weights), np.int64 if x.coding else float
        if np.size(biases) not in (1, units):
            raise ValueError(f"{np.size(biases)} biases do not fit {units} units")
        biases = np.broadcast_to(np.ravel(biases), units).astype(dtype)
        weights = np.ascontiguousarray(weights, dtype)
        return self.add(kind, [x], (*places, units), weights=weights, biases=biases, **fields)

    def pool(
        self,
        kind: type[ops.MaxPool | ops.AveragePool],
        x: Tensor,
        window: ops.Window,
        after: ops.Pair = (0, 0),
        **fields: Any,
    ) -> Tensor:
        shape = (*window_positions(x.shape, window, after), x.shape[-1])
        return self.add(kind, [x], shape, x.coding, window=window, **fields)

    def mean(self, x: Tensor, axes: Sequence[int], **fields: Any) -> Tensor:
        """Over any axes, which stay, with a length of 1."""
        source, adjacent, shape = self._side_by_side(x, axes)
        rest = [n for axis, n in enumerate(source.shape) if axis not in adjacent] or [1]
        return self.reshape(self.add(ops.Mean, [source], rest, axes=adjacent, **fields), shape)

    def maximum(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        """Over any axes, which stay, with a length of 1."""
        source, adjacent, shape = self._side_by_side(x, axes)
        parts = np.split(source.shape, [adjacent[0], adjacent[-1] + 1])
        image = self.reshape(source, [int(part.prod()) for part in parts])
        return self.reshape(self.pool(ops.MaxPool, image, ops.Window((1, image.shape[1]))), shape)

    def _side_by_side(self, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Shape, Shape]:
        """`x` with those axes adjacent, where they then are, and the shape that reducing leaves."""
        axes = sorted({_axis(x, axis) for axis in axes})
        if not axes:
            raise ValueError("there is no axis to reduce")
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        later = [axis for axis in range(axes[0], len(shape)) if axis not in axes]
        moved = self.transpose(x, [*range(axes[0]), *axes, *later])
        return moved, tuple(range(axes[0], axes[0] + len(axes))), shape

    def combine(
        self, kind: type[ops.Add | ops.Multiply], a: Tensor, b: Tensor, **fields: Any
    ) -> Tensor:
        """Broadcast as NumPy does. See `constant` for an operand that is one."""
        shape = np.broadcast_shapes(a.shape, b.shape)
        pair = [self.reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape) for x in (a, b)]
        return self.add(kind, pair, shape, **fields)

    def prelu(self, x: Tensor, slopes: ArrayLike, **fields: Any) -> Tensor:
        slopes = np.array(slopes, np.int64 if x.coding else float, ndmin=len(x.shape))
        _check_weights(np.broadcast_shapes(slopes.shape, x.shape) == x.shape, slopes, x)
        return self.add(ops.Prelu, [x], slopes=slopes, **fields)

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        return self.add(ops.Clip, [x], coding=x.coding, limits=(low, high))

    def curve(self, x: Tensor, name: str, parameter: float = 1.0) -> Tensor:
        return self.add(ops.Curve, [x], name=name, parameter=parameter)


def _axis(x: Tensor, axis: int) -> int:
    if not -len(x.shape) <= axis < len(x.shape):
        raise ValueError(f"shape {list(x.shape)} has no axis {axis}")
    return int(axis) % len(x.shape)


def _check_shape(shape: Shape) -> None:
    if not 1 <= len(shape) <= MAX_AXES:
        raise ValueError(f"a tensor has {len(shape)} axes; the limit is 1 to {MAX_AXES}")
    if min(shape) < 1 or math.prod(shape) > MAX_TENSOR_VALUES:
        raise ValueError(
            f"a tensor has shape {list(shape)}; the limit is 1 to {MAX_TENSOR_VALUES:,} values"
        )


def _check_weights(fits: bool, weights: np.ndarray, x: Tensor) -> None:
    if not fits:
        raise ValueError(f"weights of shape {list(weights.shape)} do not fit {list(x.shape)}")
