"""Operators on constants alone, worked out at once. Most compute a shape, or unpack weights."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tflite

from host_tools.graph.builder import MAX_TENSOR_VALUES
from host_tools.graph.scaling import rounded
from host_tools.importers.litert import geometry
from host_tools.importers.litert.schema import Known
from host_tools.importers.litert.step import Step

ON_SHAPES: dict[str, Callable[[Sequence[int]], Any]] = {"SHAPE": list, "RANK": len}


def fold(step: Step) -> list[Known]:
    if step.name in ON_SHAPES:
        results = ON_SHAPES[step.name](step.value(0).shape)
    elif step.name in FOLDS:
        results = FOLDS[step.name](step)
    else:
        raise ValueError("all of its operands are constants, which is not supported")
    several = results if isinstance(results, tuple) else [results]
    return [Known(np.asarray(x).astype(step.format.dtype), step.format) for x in several]


def _stored(step: Step) -> np.ndarray:
    return step.known(0).stored


def _bounded(shape: Sequence[int]) -> Sequence[int]:
    if math.prod(shape) > MAX_TENSOR_VALUES:
        raise ValueError(f"a constant is over the limit of {MAX_TENSOR_VALUES:,} values")
    return shape


def _parts(step: Step) -> list[np.ndarray]:
    parts = [step.known(place).stored for place in range(len(step.inputs))]
    _bounded([sum(part.size for part in parts)])
    return parts


def _sliced(step: Step) -> np.ndarray:
    parts, shape = geometry.slices(step)
    return _stored(step)[tuple(parts)].reshape(shape)


def _gathered(step: Step) -> np.ndarray:
    axis, indices, x = geometry.gathered_axis(step), step.known(1).stored, _stored(step)
    _bounded([indices.size, *x.shape[:axis], *x.shape[axis + 1 :]])
    return x.take(indices, axis)


def _unpacked(step: Step) -> tuple[np.ndarray, ...]:
    parts = np.moveaxis(_stored(step), step.options(tflite.UnpackOptions).Axis(), 0)
    return tuple(parts[: len(step.operator.outputs)])


def _quantised(step: Step) -> np.ndarray:
    x, to = step.known(0).real.astype(np.float32), step.format
    codes = rounded(x / to.spread(to.scales, x.shape).astype(np.float32))
    limits = np.iinfo(to.dtype)
    return (codes + to.spread(to.zeros, x.shape)).clip(limits.min, limits.max)


def _arithmetic(function: Callable[..., Any]) -> Callable[[Step], Any]:
    def work_out(step: Step) -> Any:
        if step.format.is_quantised:
            raise ValueError("all of its operands are quantised constants, which is not supported")
        operands = [step.known(place).real for place in range(getattr(function, "nin", 2))]
        _bounded(np.broadcast_shapes(*(x.shape for x in operands)))
        return np.clip(function(*operands), *step.arithmetic_limits)

    return work_out


def _reduction(function: Callable[..., Any]) -> Callable[[Step], Any]:
    def work_out(step: Step) -> Any:
        axes, shape = geometry.reduced(step)
        return function(_stored(step), tuple(axes)).reshape(shape)

    return work_out


def _counted(step: Step) -> range:
    numbers = range(*(step.integers(place, 1)[0] for place in range(3)))
    _bounded([len(numbers)])
    return numbers


FOLDS: dict[str, Callable[[Step], Any]] = {
    **dict.fromkeys(
        ("EXPAND_DIMS", "RESHAPE", "SQUEEZE"), lambda s: _stored(s).reshape(geometry.new_shape(s))
    ),
    "ADD": _arithmetic(np.add),
    "BROADCAST_ARGS": lambda s: list(np.broadcast_shapes(s.integers(0), s.integers(1))),
    "BROADCAST_TO": lambda s: np.broadcast_to(_stored(s), _bounded(s.integers(1))),
    "CAST": _stored,
    "CONCATENATION": lambda s: np.concatenate(
        _parts(s), s.options(tflite.ConcatenationOptions).Axis()
    ),
    "DEQUANTIZE": lambda s: s.known(0).real,
    "DIV": _arithmetic(np.divide),
    "FILL": lambda s: np.full(_bounded(s.integers(0)), s.known(1).stored),
    "FLOOR_DIV": _arithmetic(np.floor_divide),
    "FLOOR_MOD": _arithmetic(np.mod),
    "GATHER": _gathered,
    "MAXIMUM": _arithmetic(np.maximum),
    "MINIMUM": _arithmetic(np.minimum),
    "MUL": _arithmetic(np.multiply),
    "NEG": _arithmetic(np.negative),
    "PACK": lambda s: np.stack(_parts(s), s.options(tflite.PackOptions).Axis()),
    "QUANTIZE": _quantised,
    "RANGE": _counted,
    "REDUCE_MAX": _reduction(np.max),
    "REDUCE_PROD": _reduction(np.prod),
    "RSQRT": lambda s: s.known(0).real ** -0.5,
    "SLICE": _sliced,
    "SQRT": _arithmetic(np.sqrt),
    "STRIDED_SLICE": _sliced,
    "SUB": _arithmetic(np.subtract),
    "SUM": _reduction(np.sum),
    "TRANSPOSE": lambda s: _stored(s).transpose(geometry.order(s)),
    "UNPACK": _unpacked,
}
