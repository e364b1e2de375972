"""Clamps and padding that belong to a layer, and layers that are simpler than they look."""

import math
from dataclasses import replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.passes.rewriter import Rewriter
from host_tools.graph.shapes import always_meets
from host_tools.graph.tensors import Operation, Tensor

_ENDLESS = 1e30  # exporters write the largest float for no limit


def open_limits(new: Rewriter, operation: Operation) -> Tensor | None:
    if not isinstance(operation, ops.Limited):
        return None
    low, high = operation.limits
    limits = -math.inf if low < -_ENDLESS else low, math.inf if high > _ENDLESS else high
    if isinstance(operation, ops.Clip) and limits == NO_LIMITS:
        return operation.inputs[0]
    return None if limits == (low, high) else new.copy(operation, operation.inputs, limits=limits)


def _limited(new: Rewriter, x: Tensor, limits: tuple[float, float]) -> Tensor | None:
    maker = new.sole_maker(x)
    if not isinstance(maker, ops.Limited):
        return None
    return new.copy(maker, maker.inputs, limits=tuple(np.clip(maker.limits, *limits).tolist()))


def clip_into_limits(new: Rewriter, clip: Operation) -> Tensor | None:
    return _limited(new, clip.inputs[0], clip.limits) if isinstance(clip, ops.Clip) else None


def limits_before_pooling(new: Rewriter, pool: Operation) -> Tensor | None:
    """The layer before then spends no codes on values that are to be clipped."""
    if not isinstance(pool, ops.MaxPool) or pool.limits == NO_LIMITS:
        return None
    x = _limited(new, pool.inputs[0], pool.limits)
    return x and new.copy(pool, [x], limits=NO_LIMITS)


def pad_into_window(new: Rewriter, layer: Operation) -> Tensor | None:
    if not isinstance(layer, ops.Convolution | ops.Depthwise | ops.MaxPool):
        return None
    (x,) = layer.inputs
    maker = new.makers.get(x)
    pad = new.makers.get(maker.inputs[0]) if isinstance(maker, ops.Reshape) else maker
    if not isinstance(pad, ops.Pad) or _long_axes(pad.output) != _long_axes(x):
        return None
    sides = zip(pad.before, pad.inputs[0].shape, pad.output.shape, strict=True)
    runs = iter([(before, had) for before, had, length in sides if length > 1])
    (top, left, _), shape = zip(*(next(runs) if n > 1 else (0, 1) for n in x.shape), strict=True)
    if shape[2] != x.shape[2]:
        return None
    before = layer.window.before[0] + top, layer.window.before[1] + left
    window = replace(layer.window, before=before)
    if isinstance(layer, ops.MaxPool):
        source = new.makers.get(pad.inputs[0])
        lowest = source.limits[0] if isinstance(source, ops.Limited) else -_ENDLESS
        if pad.value > lowest or not always_meets(window, shape, layer.output.shape):
            return None
    elif pad.value:
        return None
    return new.copy(layer, [new.reshape(pad.inputs[0], shape)], window=window)


def _long_axes(x: Tensor) -> list[int]:
    return [length for length in x.shape if length > 1]


def convolution_as_dense(new: Rewriter, layer: Operation) -> Tensor | None:
    """One whose window has a single place, where it meets every value."""
    if not isinstance(layer, ops.Convolution | ops.Depthwise) or layer.output.shape[:2] != (1, 1):
        return None
    (x,), window = layer.inputs, layer.window
    rows, columns = (
        np.flatnonzero(np.isin(np.arange(size) * gap - before, np.arange(length)))
        for size, gap, before, length in zip(
            window.size, window.dilations, window.before, x.shape, strict=False
        )
    )
    weights = layer.weights[:, rows][:, :, columns].reshape(len(layer.weights), -1)
    if weights.shape[1] != x.size:
        return None
    dense = new.dense(new.reshape(x, [x.size]), weights, layer.biases, limits=layer.limits)
    return new.reshape(dense, layer.output.shape)
