"""Arithmetic on constants, with which exporters work out shapes and weights."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import numpy_helper

from host_tools.importers.onnx_nodes.step import Step, Translation, Value

MAX_CONSTANT_VALUES = 64_000_000  # in all that a file holds and computes


def check_size(shape: Sequence[int]) -> Sequence[int]:
    """Before a constant is computed."""
    if math.prod(shape) > MAX_CONSTANT_VALUES // 4:
        raise ValueError(f"a constant is over the limit of {MAX_CONSTANT_VALUES // 4:,} values")
    return shape


def _each(function: Callable[..., Any]) -> Callable[[Step], Value]:
    def translate(step: Step) -> Value:
        check_size(np.broadcast_shapes(*(x.shape for x in step.operands)))
        if any(x.dtype.hasobject for x in step.operands):
            raise ValueError("it does not work on text")
        return np.asarray(function(*step.operands))

    return translate


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _constant(step: Step) -> Value:
    ((name, value),) = step.options.items()
    if name == "sparse_value":
        raise ValueError("sparse weights are not supported")
    return numpy_helper.to_array(value) if name == "value" else np.array(value)


def _constant_of_shape(step: Step) -> Value:
    value = (
        numpy_helper.to_array(step.options["value"]) if step.options else np.zeros(1, np.float32)
    )
    return np.broadcast_to(value.reshape(()), check_size(step.integers("shape", 0)))


def _range(step: Step) -> Value:
    start, end, stride = (float(x.item()) for x in step.operands)
    check_size([math.ceil((end - start) / stride)])
    return np.arange(start, end, stride).astype(step.operands[0].dtype)


def _product(step: Step) -> Value:
    axes, keeps = tuple(step.integers("axes", 1, ())), bool(step.options.get("keepdims", 1))
    return np.asarray(step.operands[0].prod(axes or None, keepdims=keeps))


def _remainder(step: Step) -> Value:
    return _each(np.fmod if step.options.get("fmod") else np.mod)(step)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Div": _divide,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": lambda x, exponent: (x.astype(float) ** exponent).astype(x.dtype),
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}
TRANSLATIONS: dict[str, Translation] = {
    **{name: _each(function) for name, function in _FUNCTIONS.items()},
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Mod": _remainder,
    "Range": _range,
    "ReduceProd": _product,
}
