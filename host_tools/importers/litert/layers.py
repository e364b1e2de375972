"""Operators that combine many numbers: dense layers, convolutions, pools and reductions."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from host_tools.graph import operations as ops
from host_tools.graph.builder import MAX_TENSOR_VALUES
from host_tools.graph.shapes import MixedBatch, Shape, same_padding
from host_tools.graph.tensors import Tensor
from host_tools.importers.formulas import times
from host_tools.importers.litert import geometry
from host_tools.importers.litert.arithmetic import exponentials, mean_scaling, scaling
from host_tools.importers.litert.schema import Known
from host_tools.importers.litert.step import Handler, Live, Step, inexact


def _weighting(step: Step, unit_axis: int, rounds_twice: bool = True) -> dict[str, Any]:
    """The weights with their units first, the biases, and for codes the scaling and the coding."""
    weights, source = step.known(1), step.x.tensor.coding
    biases = step.known(2) if step.has(2) else None
    if not weights.stored.size or len(weights.shape) < 2:
        raise ValueError(f"weights of shape {list(weights.shape)} make no layer")
    if not step.coding or not source:
        real = np.moveaxis(weights.real, unit_axis, 0)
        return {"weights": real, "biases": _real_biases(step, biases) if biases else 0}
    whole, scales = np.moveaxis(weights.centred, unit_axis, 0), weights.format.scales
    is_per_unit = len(scales) == 1 or weights.format.axis == unit_axis % len(weights.shape)
    if not is_per_unit or abs(whole).max() > 255 or (biases and biases.stored.dtype != np.int32):
        raise inexact()
    return {
        "weights": whole,
        "biases": biases.stored if biases else 0,
        "scaling": scaling(source.scale * scales / step.coding.scale, rounds_twice),
        "coding": step.coding,
    }


def _real_biases(step: Step, biases: Known) -> np.ndarray:
    """The kernels add whole ones to their sums, whatever scale the file records."""
    scales = step.known(1).format.scales
    if biases.stored.dtype.kind == "i" and step.source.is_quantised and len(scales):
        return biases.stored * step.source.coding.scale * scales
    return biases.real


def _dense(step: Step, shape: Shape, weighting: dict[str, Any], **fields: Any) -> Live:
    """Of the first operand, taken to have that shape."""
    if step.batch.share(shape)[-1] != shape[-1]:
        raise MixedBatch(step.batch.size)
    rows = step.builder.reshape(step.x.tensor, step.batch.drop(shape))
    result = step.builder.dense(rows, **weighting, **fields)
    return Live(result, (*shape[:-1], result.shape[-1]))


def _fully_connected(step: Step) -> Live:
    options, shape = step.options(tflite.FullyConnectedOptions), step.x.shape
    if options.WeightsFormat():
        raise ValueError("shuffled weights are not supported")
    weighting = _weighting(step, 0, rounds_twice=False)
    width = weighting["weights"].shape[-1]
    rows = (math.prod(shape) // width, width)
    if math.prod(shape) % width:
        raise ValueError(f"weights for {width} inputs do not fit shape {list(shape)}")
    result = _dense(
        step, shape if shape[-1:] == (width,) else rows, weighting, limits=step.limits(options)
    )
    return result if options.KeepNumDims() else replace(result, shape=(rows[0], result.shape[-1]))


def _matrix_product(step: Step) -> Live:
    options = step.options(tflite.BatchMatMulOptions)
    left, right = step.value(0), step.value(1)
    swaps, transposes = options.AdjX(), options.AdjY()
    is_mirrored = isinstance(left, Known)  # W x is the transpose of (x transposed) (W transposed)
    if is_mirrored:
        left, right, swaps, transposes = right, left, not transposes, not swaps
    if not isinstance(left, Live) or not isinstance(right, Known):
        raise ValueError("one operand must be a constant, so attention is not supported")
    if min(len(left.shape), len(right.shape)) < 2 or math.prod(right.shape[:-2]) != 1:
        raise ValueError(f"a constant of shape {list(right.shape)} is not one matrix")
    extra = len(right.shape) - 2
    matrix = Known(
        right.stored.reshape(right.shape[-2:]),
        replace(right.format, axis=right.format.axis - extra),
    )
    step = replace(step, inputs=[_swapped(step, left) if swaps else left, matrix])
    result = _dense(step, step.x.shape, _weighting(step, 0 if transposes else 1))
    result = _swapped(step, result) if is_mirrored else result
    return replace(result, shape=(1,) * (extra + 2 - len(result.shape)) + result.shape)


def _swapped(step: Step, x: Live) -> Live:
    """With its last two axes exchanged."""
    *outer, rows, columns = x.shape
    tensor = step.view(x, [len(outer)])
    tensor = step.builder.transpose(tensor, [*range(len(tensor.shape) - 2), -1, -2])
    return Live(tensor, (*outer, columns, rows))


def _slide(step: Step, options: Any, window: ops.Window, operate: Callable[..., Tensor]) -> Live:
    """Applies `operate(image, window=, after=)` to each image of a sample."""
    x, builder = step.x, step.builder
    if len(x.shape) != 4:
        raise ValueError(f"it needs an input of 4 axes, not shape {list(x.shape)}")
    window = replace(window, strides=(options.StrideH(), options.StrideW()))
    is_same = options.Padding() == tflite.Padding.SAME
    blocks = _blocks(x, window)
    if x.blocks and (is_same or window.strides != (1, 1) or window.dilations != (1, 1)):
        raise ValueError("after SPACE_TO_BATCH_ND, it must have no padding, strides or dilation")
    window = replace(window, dilations=blocks) if x.blocks else window
    shape = (x.shape[1] * blocks[0], x.shape[2] * blocks[1], x.shape[3])
    count, spare = divmod(x.tensor.size, math.prod(shape))
    if spare:
        raise MixedBatch(step.batch.size)
    window, after = same_padding(shape, window) if is_same else (window, (0, 0))
    if count > 1 and step.has(1) and count * step.known(1).stored.size > MAX_TENSOR_VALUES:
        raise ValueError(
            f"its weights for {count} frames are over the limit of {MAX_TENSOR_VALUES:,}"
        )
    images = builder.reshape(x.tensor, (count * shape[0], *shape[1:]))
    results = []
    for top in range(0, images.shape[0], shape[0]):  # several, in a layer applied to each frame
        image = builder.slice(images, np.s_[top : top + shape[0], :, :])
        results.append(operate(image, window=window, after=after, limits=step.limits(options)))
    rows, columns, channels = results[0].shape
    result_shape = (x.shape[0], rows // blocks[0], columns // blocks[1], channels)
    return Live(builder.concatenate(results, 0), result_shape, x.blocks)


def _blocks(x: Live, window: ops.Window) -> ops.Pair:
    if len(x.blocks) == 1:  # a convolution in one dimension, with an axis of 1 added
        return (1, x.blocks[0]) if x.shape[1] == window.size[0] == 1 else (x.blocks[0], 1)
    return (x.blocks[0], x.blocks[1]) if x.blocks else (1, 1)


def _convolution(step: Step) -> Live:
    is_depthwise = step.name == "DEPTHWISE_CONV_2D"
    options = step.options(tflite.DepthwiseConv2DOptions if is_depthwise else tflite.Conv2DOptions)
    shape = step.known(1).shape
    if len(shape) != 4 or (is_depthwise and shape[0] != 1):
        raise ValueError(f"weights of shape {list(shape)} make no convolution")
    weighting = _weighting(step, 3 if is_depthwise else 0)
    if is_depthwise:
        weighting["weights"] = weighting["weights"][:, 0]
    dilations = options.DilationHFactor(), options.DilationWFactor()
    window = ops.Window((shape[1], shape[2]), dilations=dilations)
    return _slide(
        step, options, window, lambda x, **at: step.builder.convolution(x, **weighting, **at)
    )


def _pool(step: Step) -> Live:
    options = step.options(tflite.Pool2DOptions)
    kind = ops.MaxPool if step.name == "MAX_POOL_2D" else ops.AveragePool
    window = ops.Window((options.FilterHeight(), options.FilterWidth()))
    return _slide(step, options, window, lambda x, **at: step.builder.pool(kind, x, **at))


def _reduce(step: Step) -> Live:
    x, builder = step.x, step.builder
    axes, shape = geometry.reduced(step)
    tensor, count = step.view(x, axes), math.prod(x.shape[axis] for axis in axes)
    axes = [axis - len(x.shape) for axis in axes]
    if step.name == "REDUCE_MAX":
        return Live(builder.maximum(tensor, axes), shape)
    if step.coding:
        factor = mean_scaling(tensor.codes, step.coding, count if step.name == "MEAN" else 1)
        return Live(builder.mean(tensor, axes, scaling=factor, coding=step.coding), shape)
    mean = builder.mean(tensor, axes)
    return Live(times(builder, mean, count) if step.name == "SUM" else mean, shape)


def probabilities(step: Step, beta: float = 1) -> Live:
    """A softmax along the last axis. On codes it is in 256ths, whatever scale the file records."""
    builder, x = step.builder, step.view(step.x, [len(step.x.shape) - 1])
    if step.coding:
        coding = replace(step.coding, scale=1 / 256, zero=step.coding.low)
        table = exponentials(beta * x.codes.scale)
        result = builder.add(ops.TableSoftmax, [x], coding=coding, exponentials=table)
    else:
        result = builder.add(ops.Softmax, [times(builder, x, beta)])
    return Live(result, step.x.shape)


def _log_softmax(step: Step) -> Live:
    step.refuse_codes()
    return Live(step.builder.curve(probabilities(step).tensor, "log"), step.x.shape)


CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
LAYERS: dict[str, Handler] = {
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _pool),
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "SUM"), _reduce),
    "BATCH_MATMUL": _matrix_product,
    "FULLY_CONNECTED": _fully_connected,
    "LOG_SOFTMAX": _log_softmax,
    "SOFTMAX": lambda step: probabilities(step, step.options(tflite.SoftmaxOptions).Beta()),
}
