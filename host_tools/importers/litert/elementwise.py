"""Operators on one number at a time: activations, arithmetic and changes of coding."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import tflite

from host_tools.graph import operations as ops
from host_tools.graph.scaling import Scaling
from host_tools.graph.shapes import MixedBatch
from host_tools.graph.tensors import Coding, Tensor
from host_tools.importers.formulas import clamped, extreme, times
from host_tools.importers.litert.arithmetic import (
    ADD_LIFT,
    as_codes,
    centred_codes,
    code_limits,
    curve_table,
    scaling,
)
from host_tools.importers.litert.schema import Known
from host_tools.importers.litert.step import CLAMPS, Handler, Live, Step, inexact

CURVES = {
    "ELU": "elu",
    "EXP": "exp",
    "GELU": "gelu",
    "HARD_SWISH": "hard_swish",
    "LOG": "log",
    "LOGISTIC": "sigmoid",
    "TANH": "tanh",
}
POWERS = {"RSQRT": -0.5, "SQRT": 0.5, "SQUARE": 2}

# ---- One operand


def _unary(translate: Callable[[Step, Tensor], Tensor]) -> Handler:
    return lambda step: replace(step.x, tensor=translate(step, step.x.tensor))


def _curve(step: Step, x: Tensor) -> Tensor:
    name = CURVES[step.name]
    if name == "gelu" and step.options(tflite.GeluOptions).Approximate():
        name = "gelu_tanh"
    if not step.coding:
        return step.builder.curve(x, name)
    table = curve_table(name, x.codes, step.coding)
    return step.builder.add(ops.Lookup, [x], coding=step.coding, table=table)


def _power(step: Step, x: Tensor) -> Tensor:
    step.refuse_codes()
    exponents = np.unique(step.known(1).real) if step.name == "POW" else [POWERS[step.name]]
    if len(exponents) != 1:
        raise ValueError("its exponent must be one number")
    return step.builder.curve(x, "power", float(exponents[0]))


def _negate(step: Step, x: Tensor) -> Tensor:
    step.refuse_codes()
    return times(step.builder, x, -1)


def _clamp(step: Step, x: Tensor) -> Tensor:
    limits, coding = CLAMPS[step.name], step.coding
    if not coding:
        return step.builder.clip(x, *limits)
    factor, limits = scaling(x.codes.scale / coding.scale), code_limits(limits, coding)
    return step.builder.add(ops.Clip, [x], coding=coding, scaling=factor, limits=limits)


def _leaky(step: Step, x: Tensor) -> Tensor:
    slope = -1 if step.name == "ABS" else step.options(tflite.LeakyReluOptions).Alpha()
    if not step.coding:
        return step.builder.prelu(x, slope)
    centred = centred_codes(x.codes)
    above, below = _both_sides(x, abs(slope), step.coding)
    negatives = above(-centred) if step.name == "ABS" else np.sign(slope) * below(centred)
    table = as_codes(np.where(centred < 0, negatives, above(centred)), step.coding)
    return step.builder.add(ops.Lookup, [x], coding=step.coding, table=table)


def _prelu(step: Step, x: Tensor) -> Tensor:
    slopes, shape = step.known(1), step.x.shape
    if np.broadcast_shapes(slopes.shape, shape) != shape:
        raise ValueError(f"slopes of shape {list(slopes.shape)} do not fit {list(shape)}")
    if not step.coding:
        return step.builder.prelu(x, step.batch.constant(slopes.real, shape))
    whole = step.batch.constant(slopes.centred, shape)
    above, below = _both_sides(x, slopes.format.coding.scale, step.coding)
    return step.builder.prelu(x, whole, coding=step.coding, scaling=above, below=below)


def _both_sides(x: Tensor, slope: float, coding: Coding) -> tuple[Scaling, Scaling]:
    """The scalings above zero and below it."""
    return scaling(x.codes.scale / coding.scale), scaling(x.codes.scale * slope / coding.scale)


def _convert(step: Step, x: Tensor) -> Tensor:
    """QUANTIZE or DEQUANTIZE."""
    source, coding, add = x.coding, step.coding, step.builder.add
    if source and coding:
        return add(ops.Clip, [x], coding=coding, scaling=scaling(source.scale / coding.scale))
    if source:
        return step.builder.dequantise(x)
    return step.builder.quantise(x, coding) if coding else x


def _cast(step: Step, x: Tensor) -> Tensor:
    if step.format.dtype.kind != "f" or step.source.is_quantised:
        raise ValueError("only a cast of plain numbers to float is supported")
    return x


# ---- Two operands


def _binary(translate: Callable[[Step, Tensor, Tensor], Tensor]) -> Handler:
    def broadcast(step: Step) -> Live:
        values = step.values()
        if len(values) < 2:
            raise ValueError("it needs two operands")
        shape = np.broadcast_shapes(*(value.shape for value in values))
        lives = step.lives
        if step.batch.size > 1 and any(
            x.shape[:1] != shape[:1] or len(x.shape) != len(shape) for x in lives
        ):
            raise MixedBatch(step.batch.size)
        blocks = max(x.blocks for x in lives)
        if blocks and any(_varies_in_space(value, blocks) for value in values):
            raise ValueError("within a dilated convolution, it must work on each channel alike")
        operands = [step.operand(value, shape) for value in values]
        if any(bool(x.coding) != bool(step.coding) for x in operands):
            raise ValueError("it mixes real numbers with codes")
        return Live(reduce(lambda a, b: translate(step, a, b), operands), shape, blocks)

    return broadcast


def _varies_in_space(value: Live | Known, blocks: tuple[int, ...]) -> bool:
    if isinstance(value, Live):
        return value.blocks != blocks
    return any(length > 1 for length in value.shape[:-1])


def _add(step: Step, a: Tensor, b: Tensor) -> Tensor:
    subtracts, limits = step.name == "SUB", step.arithmetic_limits
    fields: dict[str, Any] = {}
    if step.coding:
        common = 2 * max(a.codes.scale, b.codes.scale)
        fields = {
            "coding": step.coding,
            "lift": ADD_LIFT,
            "alignments": tuple(scaling(x.codes.scale / common) for x in (a, b)),
            "scaling": scaling(common / (2**ADD_LIFT * step.coding.scale)),
        }
    return step.builder.combine(ops.Add, a, b, subtracts=subtracts, limits=limits, **fields)


def _add_all(step: Step, a: Tensor, b: Tensor) -> Tensor:
    step.refuse_codes()
    return step.builder.combine(ops.Add, a, b)


def _multiply(step: Step, a: Tensor, b: Tensor) -> Tensor:
    coding, limits = step.coding, step.arithmetic_limits
    factor = scaling(a.codes.scale * b.codes.scale / coding.scale) if coding else None
    return step.builder.combine(ops.Multiply, a, b, coding=coding, scaling=factor, limits=limits)


def _divide(step: Step, a: Tensor, b: Tensor) -> Tensor:
    step.refuse_codes()
    builder, limits = step.builder, step.arithmetic_limits
    maker = builder.makers.get(b)
    if not isinstance(maker, ops.Constant):
        return builder.combine(ops.Multiply, a, builder.curve(b, "power", -1), limits=limits)
    if not maker.values.all():
        raise ValueError("the model divides by zero")
    return builder.combine(ops.Multiply, a, builder.constant(1 / maker.values), limits=limits)


def _squared_difference(step: Step, a: Tensor, b: Tensor) -> Tensor:
    step.refuse_codes()
    return step.builder.curve(step.builder.combine(ops.Add, a, b, subtracts=True), "power", 2)


def _extreme(step: Step, a: Tensor, b: Tensor) -> Tensor:
    """MAXIMUM or MINIMUM. On codes the kernel compares the codes, whatever their scales."""
    builder, is_maximum = step.builder, step.name == "MAXIMUM"
    if not step.coding:
        return extreme(builder, a, b, is_maximum)
    if result := clamped(builder, a, b, is_maximum):
        return result
    if a.coding != b.coding:
        raise inexact()
    distance = Coding(a.codes.scale, 0, 0, 255)  # in which the excess of one byte fits a byte
    excess = builder.combine(ops.Add, a, b, subtracts=True, limits=(0, np.inf), coding=distance)
    start = b if is_maximum else a
    return builder.combine(ops.Add, start, excess, subtracts=not is_maximum, coding=a.coding)


CONVERSIONS = ("DEQUANTIZE", "QUANTIZE")
ELEMENTWISE: dict[str, Handler] = {
    **dict.fromkeys(CURVES, _unary(_curve)),
    **dict.fromkeys((*POWERS, "POW"), _unary(_power)),
    **dict.fromkeys(CLAMPS.keys() - {"NONE"}, _unary(_clamp)),
    **dict.fromkeys(CONVERSIONS, _unary(_convert)),
    **dict.fromkeys(("ABS", "LEAKY_RELU"), _unary(_leaky)),
    **dict.fromkeys(("ADD", "SUB"), _binary(_add)),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), _binary(_extreme)),
    "ADD_N": _binary(_add_all),
    "CAST": _unary(_cast),
    "DIV": _binary(_divide),
    "MUL": _binary(_multiply),
    "NEG": _unary(_negate),
    "PRELU": _unary(_prelu),
    "SQUARED_DIFFERENCE": _binary(_squared_difference),
}
