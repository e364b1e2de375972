"""Operators on one number at a time, and sums and softmax along axes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.passes.idioms import written_out_curve
from host_tools.graph.shapes import Shape
from host_tools.graph.tensors import Tensor
from host_tools.importers.formulas import axis_of, extreme
from host_tools.importers.onnx_nodes.step import Choice, Data, Step, Translation

_SELU_ALPHA, _SELU_GAMMA = 1.6732632423543772, 1.0507009873554805


def _combined(step: Step, combine: Callable[[Tensor, Tensor], Tensor], a: Any, b: Any) -> Data:
    shape = np.broadcast_shapes(*(x.shape if isinstance(x, Data) else np.shape(x) for x in (a, b)))
    tensor = combine(_operand(step, a, shape), _operand(step, b, shape))
    if tensor.shape != step.batch.drop(shape):
        raise ValueError("it mixes the samples of a batch")
    return step.result(tensor, shape)


def _operand(step: Step, x: Any, shape: Shape) -> Tensor:
    if isinstance(x, Data | Choice):
        return step.on(x).data().tensor
    return step.graph.constant(step.batch.constant(np.asarray(x, float), shape))


def add(step: Step, a: Any, b: Any) -> Data:
    """Here and below, either operand may be a constant."""
    return _combined(step, partial(step.graph.combine, ops.Add), a, b)


def subtract(step: Step, a: Any, b: Any) -> Data:
    return _combined(step, partial(step.graph.combine, ops.Add, subtracts=True), a, b)


def multiply(step: Step, a: Any, b: Any) -> Data:
    return _combined(step, partial(step.graph.combine, ops.Multiply), a, b)


def divide(step: Step, a: Any, b: Any) -> Data:
    if isinstance(b, Data | Choice):
        return multiply(step, a, curve(step.on(b), "power", -1))
    if not np.all(b):
        raise ValueError("the model divides by zero")
    return multiply(step, a, 1 / np.asarray(b, float))


def power(step: Step, x: Any, exponent: Any) -> Data:
    return curve(step.on(x), "power", _number(step.on(x, exponent).constant(1)))


def _extreme(step: Step, a: Any, b: Any, is_maximum: bool) -> Data:
    return _combined(step, partial(extreme, step.graph, is_maximum=is_maximum), a, b)


def _pairwise(function: Callable[[Step, Any, Any], Data]) -> Translation:
    return lambda step: reduce(partial(function, step), step.operands)


def _number(values: Any) -> float:
    if np.size(values) != 1:
        raise ValueError(f"it needs one number where it has {np.size(values)}")
    return float(np.ravel(values)[0])


def curve(step: Step, name: str, parameter: float = 1.0) -> Data:
    x = step.data()
    return Data(step.graph.curve(x.tensor, name, parameter), x.shape)


def clipped(step: Step, low: float, high: float) -> Data:
    x = step.data()
    return Data(step.graph.clip(x.tensor, min(low, high), high), x.shape)


def _clip(step: Step) -> Data:
    low, high = step.setting("min", 1, -math.inf), step.setting("max", 2, math.inf)
    return clipped(step, _number(low), _number(high))


def _leaky(step: Step, slopes: Any) -> Data:
    x = step.data()
    return Data(step.graph.prelu(x.tensor, step.batch.constant(slopes, x.shape)), x.shape)


def _prelu(step: Step) -> Data:
    slopes = step.constant(1)
    if step.opset < 7 and slopes.ndim == 1:  # one for each channel
        slopes = slopes.reshape(-1, *[1] * (len(step.data().shape) - 2))
    return _leaky(step, slopes)


def _hard_sigmoid(step: Step) -> Data:
    scaled = multiply(step, step.data(), step.options.get("alpha", 0.2))
    return clipped(step.on(add(step, scaled, step.options.get("beta", 0.5))), 0, 1)


def _selu(step: Step) -> Data:
    elu = curve(step, "elu", step.options.get("alpha", _SELU_ALPHA))
    return multiply(step, elu, step.options.get("gamma", _SELU_GAMMA))


def _stretched(step: Step, name: str, factor: float) -> Data:
    return multiply(step, curve(step.on(divide(step, step.data(), factor)), name), factor)


def _celu(step: Step) -> Data:
    if (alpha := step.options.get("alpha", 1)) < 0:
        raise ValueError("a negative alpha is not supported")
    return _stretched(step, "elu", alpha)


def _gelu(step: Step) -> Data:
    return curve(step, "gelu_tanh" if step.options.get("approximate") == b"tanh" else "gelu")


def _compare(step: Step, order: int, if_equal: int) -> Data:
    """1 where it holds, and otherwise 0. With an order of -1, the second must be the higher."""
    gap = subtract(step, *step.operands[::order])
    return replace(curve(step.on(gap), "step", if_equal), whole=bool)


def _not(step: Step) -> Data:
    return replace(subtract(step, 1, replace(step.moved(), whole=None)), whole=bool)


def _where(step: Step) -> Data:
    """Only a known curve is safe, because a side that is not chosen may be NaN."""
    masks = (replace(mask, whole=None) for mask in (step.moved(), _not(step)))
    y = add(step, *map(partial(multiply, step), masks, step.operands[1:]))
    if known := written_out_curve(step.graph, step.graph.makers[y.tensor]):
        return replace(y, tensor=known)
    raise ValueError("it is supported only where it spells out an ELU, a leaky ReLU or the like")


def softmax(step: Step) -> Data:
    x = step.data()
    axis = axis_of(x.shape, step.options.get("axis", -1 if step.opset >= 13 else 1))
    last = axis if step.opset >= 13 else len(x.shape) - 1  # old opsets flatten the rest
    tensor, axes = step.along(x, range(axis, last + 1))
    parts = (
        tensor.shape[: axes[0]],
        tensor.shape[axes[0] : axes[-1] + 1],
        tensor.shape[axes[-1] + 1 :],
    )
    rows = step.graph.transpose(step.graph.reshape(tensor, [*map(math.prod, parts)]), (0, 2, 1))
    shares = step.graph.add(ops.Softmax, [step.graph.reshape(rows, _without_ones(rows.shape))])
    return step.result(
        step.graph.transpose(step.graph.reshape(shares, rows.shape), (0, 2, 1)), x.shape
    )


def _without_ones(shape: Shape) -> Shape:
    return *(length for length in shape[:-1] if length > 1), shape[-1]


def reduced(step: Step, how: str) -> Data:
    """`how` is mean, sum or max."""
    x = step.data()
    axes = [axis_of(x.shape, axis) for axis in step.integers("axes", 1, ())]
    if not axes and step.options.get("noop_with_empty_axes"):
        return x
    axes = axes or [*range(len(x.shape))]
    tensor, places = step.along(x, axes)
    result = (step.graph.maximum if how == "max" else step.graph.mean)(tensor, places)
    kept = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    dropped = [n for axis, n in enumerate(x.shape) if axis not in axes]
    y = step.result(result, kept if step.options.get("keepdims", 1) else dropped)
    return multiply(step, y, tensor.size // result.size) if how == "sum" else y


def _layer_normalisation(step: Step) -> Data:
    x = step.data()
    axes = range(axis_of(x.shape, step.options.get("axis", -1)), len(x.shape))
    centred = subtract(step, x, reduced(step.on(x, axes=axes), "mean"))
    variance = reduced(step.on(curve(step.on(centred), "power", 2), axes=axes), "mean")
    scale = curve(step.on(add(step, variance, step.options.get("epsilon", 1e-5))), "power", -0.5)
    scaled = multiply(step, multiply(step, centred, scale), step.constant(1))
    return add(step, scaled, step.constant(2, 0))


_CURVES = {
    "Erf": "erf",
    "Exp": "exp",
    "HardSwish": "hard_swish",
    "Log": "log",
    "Mish": "mish",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Tanh": "tanh",
}
TRANSLATIONS: dict[str, Translation] = {
    **{operator: partial(curve, name=name) for operator, name in _CURVES.items()},
    "Abs": lambda step: _leaky(step, -1),
    "Add": _pairwise(add),
    "Celu": _celu,
    "Clip": _clip,
    "Div": _pairwise(divide),
    "Elu": lambda step: curve(step, "elu", step.options.get("alpha", 1.0)),
    "Gelu": _gelu,
    "Greater": partial(_compare, order=1, if_equal=0),
    "GreaterOrEqual": partial(_compare, order=1, if_equal=1),
    "HardSigmoid": _hard_sigmoid,
    "LayerNormalization": _layer_normalisation,
    "LeakyRelu": lambda step: _leaky(step, step.options.get("alpha", 0.01)),
    "Less": partial(_compare, order=-1, if_equal=0),
    "LessOrEqual": partial(_compare, order=-1, if_equal=1),
    "LogSoftmax": lambda step: curve(step.on(softmax(step)), "log"),
    "Max": _pairwise(partial(_extreme, is_maximum=True)),
    "Mean": lambda step: divide(step, _pairwise(add)(step), len(step.operands)),
    "Min": _pairwise(partial(_extreme, is_maximum=False)),
    "Mul": _pairwise(multiply),
    "Neg": lambda step: multiply(step, step.data(), -1),
    "Not": _not,
    "Pow": _pairwise(power),
    "PRelu": _prelu,
    "Reciprocal": lambda step: curve(step, "power", -1),
    "ReduceMax": partial(reduced, how="max"),
    "ReduceMean": partial(reduced, how="mean"),
    "ReduceSum": partial(reduced, how="sum"),
    "Relu": lambda step: clipped(step, 0, math.inf),
    "Selu": _selu,
    "Softmax": softmax,
    "Sqrt": lambda step: curve(step, "power", 0.5),
    "Sub": _pairwise(subtract),
    "Sum": _pairwise(add),
    "Swish": lambda step: _stretched(step, "swish", 1 / step.options.get("alpha", 1)),
    "Where": _where,
}
