"""Dense layers, convolutions, pooling and batch normalisation. ONNX has channels first."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.shapes import same_padding
from host_tools.graph.tensors import Tensor
from host_tools.importers.onnx_nodes.arithmetic import add, divide, multiply, reduced, subtract
from host_tools.importers.onnx_nodes.moves import transposed
from host_tools.importers.onnx_nodes.step import IN_TRAINING, Data, Step, Translation


def dense(step: Step, x: Data, weights: np.ndarray) -> Data:
    """The weights are [unit, input]."""
    tensor, _ = step.along(step.on(x).data(), [-1])
    return step.resized(x, step.graph.dense(tensor, weights), [-1])


def _swapped(step: Step, x: Any) -> Any:
    *outer, rows, columns = range(len(x.shape))
    return transposed(step, x, [*outer, columns, rows])


def matrix_product(step: Step) -> Data:
    weights_first = isinstance(step.operands[0], np.ndarray)
    x, weights = step.data(int(weights_first)), step.constant(int(not weights_first))
    if weights.ndim > 2 and math.prod(weights.shape[:-2]) > 1:
        raise ValueError(f"weights of shape {list(weights.shape)} are not one matrix")
    rows = weights.reshape(weights.shape[-2:])
    swaps = weights_first and len(x.shape) > 1
    y = dense(
        step, _swapped(step, x) if swaps else x, np.atleast_2d(rows if weights_first else rows.T)
    )
    if weights.ndim == 1:
        return step.result(y.tensor, y.shape[:-1])
    y = _swapped(step, y) if swaps else y
    return step.result(y.tensor, (1,) * (weights.ndim - max(len(x.shape), 2)) + y.shape)


def gemm(step: Step) -> Data:
    a, b, options = *step.operands[:2], step.options
    if isinstance(a, Data) and len(a.shape) > 2:  # which old exporters leave it to flatten
        a = step.result(a.tensor, (a.shape[0], math.prod(a.shape[1:])), a)
    pair = [_swapped(step, x) if options.get(f"trans{n}") else x for n, x in (("A", a), ("B", b))]
    pair = [
        x.astype(float) * options.get("alpha", 1) if isinstance(x, np.ndarray) else x for x in pair
    ]
    y, beta = matrix_product(step.on(*pair)), options.get("beta", 1)
    bias = step.operands[2] if len(step.operands) > 2 else None
    if isinstance(bias, Data):
        return add(step, y, multiply(step, bias, beta))
    return y if bias is None else add(step, y, bias.astype(float) * beta)


def batch_normalisation(step: Step) -> Data:
    options = step.options
    if options.get("training_mode") or options.get("is_test") == 0 or step.output_count > 1:
        raise ValueError(IN_TRAINING)
    x = step.data()
    gain, shift, mean, variance = (
        values.astype(float).reshape(values.shape + (1,) * (len(x.shape) - 1 - values.ndim))
        for values in map(step.constant, range(1, 5))
    )
    spread = np.sqrt(variance + options.get("epsilon", 1e-5))
    return add(step, multiply(step, divide(step, subtract(step, x, mean), spread), gain), shift)


def _image(step: Step, x: Data) -> Tensor:
    """As [row, column, channel]. A sequence has one row."""
    if len(x.shape) not in (3, 4):
        raise ValueError(f"it is supported in 1 and 2 dimensions, not on shape {list(x.shape)}")
    if x.shape[0] != step.batch.size:
        raise ValueError(f"the first axis of shape {list(x.shape)} is not the model's batch")
    planes = step.graph.reshape(x.tensor, (x.shape[1], *_pair(x.shape[2:], 1)))
    return step.graph.transpose(planes, (1, 2, 0))


def _channels_first(step: Step, image: Tensor, x: Data) -> Data:
    rows, columns, channels = image.shape
    shape = (x.shape[0], channels, *(rows, columns)[4 - len(x.shape) :])
    return step.result(step.graph.transpose(image, (2, 0, 1)), shape, x)


def _pair(numbers: Any, for_one_row: int) -> ops.Pair:
    rows, columns = (for_one_row, *numbers) if len(numbers) == 1 else numbers
    return int(rows), int(columns)


def _window(step: Step, image: Tensor, size: Any) -> tuple[ops.Window, ops.Pair]:
    """With the padding after it."""
    count, options = len(step.moved().shape) - 2, step.options
    steps = [size, *(options.get(name) or [1] * count for name in ("strides", "dilations"))]
    pads = options.get("pads") or [0] * 2 * count
    if len(pads) != 2 * count or any(len(part) != count or min(part) < 1 for part in steps):
        raise ValueError("its size, strides, dilations or pads do not fit its input")
    window = ops.Window(*(_pair(part, 1) for part in steps))
    mode = options.get("auto_pad", b"").decode()
    if mode.startswith("SAME"):
        return same_padding(image.shape, window, odd_first=mode == "SAME_LOWER")
    if mode == "VALID":
        return window, (0, 0)
    return replace(window, before=_pair(pads[:count], 0)), _pair(pads[count:], 0)


def convolution(step: Step) -> Data:
    x, weights = step.data(), step.constant(1)
    image = _image(step, x)
    if (
        weights.ndim != len(x.shape)
        or weights.shape[1] * step.options.get("group", 1) != x.shape[1]
    ):
        raise ValueError(f"weights of shape {list(weights.shape)} do not fit {list(x.shape)}")
    window, after = _window(step, image, weights.shape[2:])
    weights = weights.reshape(*weights.shape[:2], *window.size).transpose(0, 2, 3, 1)
    result = step.graph.convolution(image, weights, step.constant(2, 0), window, after)
    return _channels_first(step, result, x)


def _pool(step: Step, kind: type[ops.MaxPool | ops.AveragePool]) -> Data:
    x = step.moved() if kind is ops.MaxPool else step.data()
    image = _image(step, x)
    window, after = _window(step, image, step.options["kernel_shape"])
    beyond = _overhang(image, window, after) if step.options.get("ceil_mode") else (0, 0)
    if step.options.get("count_include_pad"):
        image = step.graph.pad(image, [*zip(window.before, after, strict=True), (0, 0)], 0)
        window, after = replace(window, before=(0, 0)), (0, 0)
    after = after[0] + beyond[0], after[1] + beyond[1]
    return _channels_first(step, step.graph.pool(kind, image, window, after), x)


def _overhang(image: Tensor, window: ops.Window, after: ops.Pair) -> ops.Pair:
    """How far past its padding the last window goes in ceil_mode. None starts past the image."""
    extra = []
    sides = zip(image.shape, window.before, after, window.reach, window.strides, strict=False)
    for length, first, last, reach, stride in sides:
        room = length + first + last - reach
        start = room + -room % stride
        extra.append(start - room if start < length + first else 0)
    return _pair(extra, 0)


def _global_pool(step: Step, how: str) -> Data:
    x = step.data()
    return reduced(step.on(x, axes=range(2, len(x.shape)), noop_with_empty_axes=1), how)


TRANSLATIONS: dict[str, Translation] = {
    "AveragePool": partial(_pool, kind=ops.AveragePool),
    "BatchNormalization": batch_normalisation,
    "Conv": convolution,
    "Gemm": gemm,
    "GlobalAveragePool": partial(_global_pool, how="mean"),
    "GlobalMaxPool": partial(_global_pool, how="max"),
    "MatMul": matrix_product,
    "MaxPool": partial(_pool, kind=ops.MaxPool),
}
