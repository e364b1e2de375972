"""Quantised operators, as real ones between a Quantise and a Dequantise."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from host_tools.graph import operations as ops
from host_tools.graph.tensors import Coding, Tensor
from host_tools.importers.formulas import axis_of
from host_tools.importers.onnx_nodes import arithmetic, layers, moves
from host_tools.importers.onnx_nodes.step import Data, Step, Translation, Value

_DYNAMIC = Coding(1, 0, 0, 255)  # codes that change with each input are left as real numbers


def _lined_up(step: Step, numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A scale or a zero, for each of a constant's values."""
    if numbers.size == 1:
        return numbers.astype(float).reshape(())
    if step.options.get("block_size") or numbers.ndim > 1:
        raise ValueError("quantisation in blocks is not supported")
    axis = axis_of(values.shape, step.options.get("axis", 1)) if values.ndim > 1 else 0
    if len(numbers) != values.shape[axis]:
        raise ValueError(f"{len(numbers)} scales do not fit shape {list(values.shape)}")
    return numbers.astype(float).reshape(-1, *[1] * (values.ndim - 1 - axis))


def _zero(step: Step, kind: type | None) -> np.ndarray:
    """One that is left out is 0, in the type that the codes are known to have, or else uint8."""
    if named := step.options.get("output_dtype"):
        kind = kind or helper.tensor_dtype_to_np_dtype(named).type
    zero = step.constant(2, np.zeros(1, kind or np.uint8))
    if zero.dtype.kind not in "iu" or zero.itemsize > 2:
        raise ValueError(f"codes of type {zero.dtype} are not supported")
    return zero


def _coding(scale: np.ndarray, zero: np.ndarray) -> Coding:
    if scale.size != 1 or not 1e-37 < scale.item() < 1e37:
        raise ValueError("the data must have one positive scale")
    codes = np.iinfo(zero.dtype)
    return Coding(float(scale.item()), zero.item(), int(codes.min), int(codes.max))


def _rounded(step: Step, x: Data, coding: Coding) -> Tensor:
    return step.graph.dequantise(step.graph.quantise(x.tensor, coding))


def quantise(step: Step, kind: type | None = None) -> Value:
    x, scale, zero = step.operands[0], step.constant(1), _zero(step, kind)
    if isinstance(x, np.ndarray):
        codes = np.rint(np.float32(x / _lined_up(step, scale, x))) + _lined_up(step, zero, x)
        limits = np.iinfo(zero.dtype)
        return np.asarray(codes.clip(limits.min, limits.max), zero.dtype)
    coding = _coding(scale, zero)
    return Data(_rounded(step, step.data(), coding), x.shape, zero.dtype.type, coding)


def dequantise(step: Step) -> Value:
    if isinstance(x := step.operands[0], np.ndarray):
        scale, zero = (_lined_up(step, step.constant(at, np.zeros(1)), x) for at in (1, 2))
        return np.asarray((x.astype(float) - zero) * scale)
    x = step.moved()
    coding = _coding(step.constant(1), _zero(step, x.whole))
    if x.whole and not x.coding:
        return _of_input_codes(step, x, coding)
    real, held = Data(x.tensor, x.shape), x.coding or _DYNAMIC
    if (coding.scale, coding.zero) == (held.scale, held.zero):
        return real
    scaled = arithmetic.multiply(step, real, coding.scale / held.scale)
    return arithmetic.add(step, scaled, (held.zero - coding.zero) * coding.scale)


def _of_input_codes(step: Step, x: Data, coding: Coding) -> Data:
    """The model takes codes, and so the import takes the real numbers."""
    readers = (op for op in step.graph.makers.values() if op.inputs == (x.tensor,))
    if any(isinstance(op, ops.Quantise) and op.output.coding != coding for op in readers):
        raise ValueError("the input's codes must have one scale and one zero point")
    for operation in step.graph.graph(x.tensor).operations:
        is_filled = isinstance(operation, ops.Pad) and (operation.value or coding.zero)
        if is_filled or isinstance(operation, ops.Constant):
            raise ValueError("the input's codes may not be padded before they are dequantised")
    return Data(_rounded(step, x, coding), x.shape)


def _real_operands(step: Step, start: int, count: int, axis: int = 0) -> list[Any]:
    """Of operands that each come with their scale and their zero."""
    places = range(start, start + 3 * count, 3)
    return [dequantise(step.on(*step.operands[at : at + 3], axis=axis)) for at in places]


def _fused(step: Step, translate: Translation, count: int, axis: int = 0) -> Value:
    """`count` operands, then the scale and the zero of the result, then any whole biases."""
    operands = _real_operands(step, 0, count, axis)
    if (biases := step.constant(3 * count + 2, None)) is not None:
        operands.append(biases * step.constant(1).astype(float) * step.constant(4))
    if step.options.get("channels_last"):
        raise ValueError("channels_last is not supported")
    y = translate(replace(step, operands=operands, opset=step.options.get("opset", step.opset)))
    first = step.operands[0]
    kind = first.dtype.type if isinstance(first, np.ndarray) else first.whole
    return quantise(step.on(y, *step.operands[3 * count : 3 * count + 2]), kind)


def _gemm(step: Step) -> Value:
    options = {**step.options, "beta": step.options.get("alpha", 1)}
    operands = [*step.operands[:6], *step.operands[7:9], step.operands[6]]
    axis = 0 if options.get("transB") else 1
    return _fused(step.on(*operands, **options), layers.gemm, 2, axis)


def _concatenate(step: Step) -> Value:
    parts = _real_operands(step, 2, len(step.operands) // 3)
    return quantise(step.on(moves.concatenate(replace(step, operands=parts)), *step.operands[:2]))


def _quantise_dynamically(step: Step) -> tuple[Value, ...]:
    return step.data(), np.array(_DYNAMIC.scale, np.float32), np.array(_DYNAMIC.zero, np.uint8)


def _on_dynamic_codes(step: Step, translate: Callable[[Step], Data], axis: int) -> Value:
    weights = dequantise(step.on(step.constant(1), np.ones(1), step.constant(3, None), axis=axis))
    return translate(replace(step, operands=[step.data(), weights]))


_REAL = {**arithmetic.TRANSLATIONS, **layers.TRANSLATIONS}
_UNARY = "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"
TRANSLATIONS: dict[str, Translation] = {
    "ConvInteger": partial(_on_dynamic_codes, translate=layers.convolution, axis=0),
    "DequantizeLinear": dequantise,
    "DynamicQuantizeLinear": _quantise_dynamically,
    "MatMulInteger": partial(_on_dynamic_codes, translate=layers.matrix_product, axis=-1),
    "QGemm": _gemm,
    "QLinearAdd": partial(_fused, translate=_REAL["Add"], count=2),
    "QLinearConcat": _concatenate,
    "QLinearConv": partial(_fused, translate=layers.convolution, count=2),
    "QLinearMatMul": partial(_fused, translate=layers.matrix_product, count=2, axis=-1),
    "QLinearMul": partial(_fused, translate=_REAL["Mul"], count=2),
    "QuantizeLinear": quantise,
    **{f"QLinear{name}": partial(_fused, translate=_REAL[name], count=1) for name in _UNARY},
}
