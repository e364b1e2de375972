"""Operators that move numbers. They serve constants as well as data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from host_tools.graph.builder import MAX_TENSOR_VALUES
from host_tools.graph.shapes import Shape
from host_tools.importers.formulas import axis_of, taken
from host_tools.importers.onnx_nodes.constants import check_size
from host_tools.importers.onnx_nodes.step import IN_TRAINING, Choice, Data, Step, Translation, Value

_FLOATS = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16
_BYTES = {TensorProto.INT8: (-128, 127), TensorProto.UINT8: (0, 255)}
_PAD_MODES = "constant", "edge", "reflect", "wrap"


def _reshaping(new_shape: Callable[[Step, Shape], Sequence[int]]) -> Translation:
    def translate(step: Step) -> Value:
        x = step.operands[0]
        if isinstance(x, Choice):
            return x
        shape = new_shape(step, x.shape)
        if isinstance(x, np.ndarray):
            return x.reshape(shape)
        return replace(step.result(x.tensor, shape, x), second=x.second)

    return translate


def _reshape(step: Step, old: Shape) -> list[int]:
    copies = not step.options.get("allowzero")
    shape = [old[at] if copies and not n else n for at, n in enumerate(step.integers("shape", 1))]
    return [math.prod(old) // -math.prod(shape) if n == -1 else n for n in shape]


def _flatten(step: Step, old: Shape) -> Shape:
    axis = step.options.get("axis", 1)
    return math.prod(old[:axis]), math.prod(old[axis:])


def _squeeze(step: Step, old: Shape) -> list[int]:
    axes = {axis_of(old, axis) for axis in step.integers("axes", 1, ())}
    return [n for axis, n in enumerate(old) if (axis not in axes if axes else n != 1)]


def _unsqueeze(step: Step, old: Shape) -> Shape:
    return np.expand_dims(np.broadcast_to(0, old), step.integers("axes", 1)).shape


def lined_up(step: Step) -> Step:
    """Before opset 7, `axis` says where the second operand of a broadcast lines up."""
    first, second = step.operands
    spare = len(first.shape) - axis_of(first.shape, step.options["axis"])
    shape = np.array([*second.shape, *[1] * spare][:spare])
    return step.on(first, _reshaping(_reshape)(step.on(second, shape)))


def expand(step: Step) -> Value:
    x = step.operands[0]
    shape = np.broadcast_shapes(x.shape, step.integers("shape", 1))
    if isinstance(x, np.ndarray):
        return np.broadcast_to(x, check_size(shape))
    x = step.result(x.tensor, (1,) * (len(shape) - len(x.shape)) + x.shape, x)
    for axis, length in enumerate(check_size(shape)):
        if x.shape[axis] != length:
            x = _taken(step, x, axis, np.zeros(length, int))
    return x


def transposed(step: Step, x: Any, order: Sequence[int]) -> Any:
    if isinstance(x, np.ndarray):
        return x.transpose(order)
    tensor = step.graph.transpose(step.sample(x), order)
    shape = tuple(x.shape[axis] for axis in order)
    if tensor.shape != step.batch.share(shape):
        raise ValueError("it mixes the samples of a batch")
    return step.result(tensor, shape, x)


def transpose(step: Step) -> Value:
    x = step.operands[0]
    return transposed(step, x, step.options.get("perm") or range(len(x.shape))[::-1])


def concatenate(step: Step) -> Value:
    axis = step.options.get("axis", 1)
    if all(isinstance(x, np.ndarray) for x in step.operands):
        check_size([sum(x.size for x in step.operands)])
        return np.concatenate(step.operands, axis)
    first = next(
        step.moved(at) for at, x in enumerate(step.operands) if not isinstance(x, np.ndarray)
    )
    parts = []
    for x in step.operands:
        if isinstance(x, np.ndarray) and x.size:
            x = step.result(step.graph.constant(step.batch.constant(x, x.shape)), x.shape)
        if not isinstance(x, np.ndarray):
            if (x.coding, len(x.shape)) != (first.coding, len(first.shape)):
                raise ValueError("its operands differ in their axes or their quantisation")
            parts.append(step.along(x, [axis]))
    return step.resized(first, step.graph.concatenate([x for x, _ in parts], *parts[0][1]), [axis])


def _sliced(step: Step, x: Any, axis: int, part: slice) -> Any:
    length = x.shape[axis := axis_of(x.shape, axis)]
    if isinstance(x, np.ndarray):
        return x[(slice(None),) * axis + (part,)]
    if range(length)[part] == range(length):
        return x
    tensor, (at,) = step.along(x, [axis])
    parts = [part if other == at else slice(None) for other in range(len(tensor.shape))]
    return step.resized(x, step.graph.slice(tensor, parts), [axis])


def slice_(step: Step) -> Value:
    x, starts, ends = step.operands[0], step.integers("starts", 1), step.integers("ends", 2)
    axes = step.integers("axes", 3, range(len(starts)))
    steps = step.integers("steps", 4, [1] * len(starts))
    for axis, start, end, stride in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, Python takes nothing from before the first, and ONNX takes the first.
        x = _sliced(step, x, axis, slice(max(start, -x.shape[axis]), end, stride))
    return x


def split(step: Step) -> list[Value]:
    x, axis, count = step.operands[0], step.options.get("axis", 0), step.output_count
    ends = np.cumsum([0, *step.integers("split", 1, [-(-x.shape[axis] // count)] * count)])
    return [_sliced(step, x, axis, slice(*pair)) for pair in pairwise(ends.tolist())]


def _taken(step: Step, x: Data, axis: int, places: np.ndarray) -> Data:
    axis, first = axis_of(x.shape, axis), int(places[0])
    if len(places) == 1 and -x.shape[axis] <= first < x.shape[axis]:
        return _sliced(step, x, axis, slice(first, first + 1 or None))
    tensor, (at,) = step.along(x, [axis])
    return step.resized(x, taken(step.graph, tensor, at, places), [axis])


def gather(step: Step) -> Value:
    x, places = step.operands
    if isinstance(places, Choice):
        table = step.constant(0).ravel()
        return replace(places, labels=tuple(table[list(places.labels)] if places.labels else table))
    places, axis = step.constant(1), axis_of(x.shape, step.options.get("axis", 0))
    shape = (*x.shape[:axis], *places.shape, *x.shape[axis + 1 :])
    if isinstance(x, np.ndarray):
        check_size(shape)
        return np.asarray(x.take(places, axis))
    return step.result(_taken(step, x, axis, places.ravel()).tensor, shape, x)


def pad(step: Step) -> Value:
    x, mode = step.moved(), step.options.get("mode", b"constant").decode()
    axes = step.integers("axes", 3, range(len(x.shape)))
    pads = step.options.get("paddings") or step.integers("pads", 1)
    value = float(np.ravel(step.setting("value", 2, 0)).sum())
    if mode not in _PAD_MODES or max(pads) > MAX_TENSOR_VALUES:
        raise ValueError(f"its mode is not one of {', '.join(_PAD_MODES)}, or it pads too much")
    ends = {}
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        x = _sliced(step, x, axis, slice(max(-before, 0), min(after, 0) or None))
        if any(pair := (max(before, 0), max(after, 0))):
            ends[axis] = pair
    if mode != "constant":
        for axis, pair in ends.items():
            x = _taken(step, x, axis, np.pad(np.arange(x.shape[axis]), pair, mode))
        return x
    if x.coding:
        value = (value - x.coding.zero) * x.coding.scale
    tensor, places = step.along(x, list(ends))
    pairs = dict(zip(places, ends.values(), strict=True))
    padded = step.graph.pad(
        tensor, [pairs.get(at, (0, 0)) for at in range(len(tensor.shape))], value
    )
    return step.resized(x, padded, list(ends))


def shape(step: Step) -> Value:
    part = slice(step.options.get("start"), step.options.get("end"))
    return np.array(step.operands[0].shape[part], np.int64)


def cast(step: Step) -> Value:
    x, kind = step.operands[0], step.options["to"]
    if isinstance(x, np.ndarray):
        return x.astype(helper.tensor_dtype_to_np_dtype(kind))
    if isinstance(x, Choice):
        return x
    if x.coding and _BYTES.get(kind) == (x.coding.low, x.coding.high):
        return x  # PyTorch casts codes to the type that they have
    if kind not in _FLOATS or x.coding:
        raise ValueError("only casts of real or whole numbers to floats are supported")
    return replace(x, whole=None)


def cast_like(step: Step) -> Value:
    x, model = step.operands
    dtype = model.dtype if isinstance(model, np.ndarray) else np.dtype(step.moved(1).whole or float)
    return cast(step.on(x, to=helper.np_dtype_to_tensor_dtype(dtype)))


def dropout(step: Step) -> Value:
    is_training = np.any(step.constant(2, False)) or step.options.get("is_test") == 0
    if is_training and np.any(step.setting("ratio", 1, 0.5)):
        raise ValueError(IN_TRAINING)
    return step.operands[0]


TRANSLATIONS: dict[str, Translation] = {
    "Cast": cast,
    "CastLike": cast_like,
    "Concat": concatenate,
    "Dropout": dropout,
    "Expand": expand,
    "Flatten": _reshaping(_flatten),
    "Gather": gather,
    "Identity": lambda step: step.operands[0],
    "Pad": pad,
    "Reshape": _reshaping(_reshape),
    "Shape": shape,
    "Size": lambda step: np.array(math.prod(step.operands[0].shape)),
    "Slice": slice_,
    "Split": split,
    "Squeeze": _reshaping(_squeeze),
    "Transpose": transpose,
    "Unsqueeze": _reshaping(_unsqueeze),
}
