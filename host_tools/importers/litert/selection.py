"""A comparison and the SELECT that it steers, with which converters spell out activations."""

from dataclasses import replace
from functools import cache

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import apply
from host_tools.graph.shapes import compact
from host_tools.graph.tensors import Coding, Tensor
from host_tools.importers.formulas import times
from host_tools.importers.litert.arithmetic import centred_codes, scaling
from host_tools.importers.litert.step import Live, Step

COMPARISONS = {
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
}
SELECTS = ("SELECT", "SELECT_V2")
_COMPARISON_LIFT = 8
_MASK = Coding(1, 0, 0, 255)
_PROBES = np.array([-1, 1, -50, -20, -4, -0.1, -1e-3, 0, 1e-3, 0.1, 4, 20, 50])
_MAX_PROBED_VALUES = 20_000_000


class _UnprobedError(Exception):
    """A tensor is not a plain function of the one that is compared."""


def select(step: Step, comparison: Step) -> Live:
    """Each side times 1 or 0. Where all that depends on one byte, it later becomes one table."""
    x, builder = comparison.x, step.builder
    shape = np.broadcast_shapes(*(value.shape for value in step.values()))
    if np.unique(comparison.known(1).stored).size != 1 or shape != x.shape:
        raise ValueError("its condition must compare each of the values with one constant")
    chosen, other = (step.operand(step.value(place), shape) for place in (1, 2))
    if chosen.coding != other.coding:
        raise ValueError("its two sides have different scales")
    if not x.tensor.coding and (activation := _recognised(comparison, chosen, other)):
        return replace(x, tensor=activation)
    masks = (_mask(comparison, holds, chosen.coding) for holds in (True, False))
    first, second = (
        builder.combine(ops.Multiply, side, mask, coding=side.coding)
        for side, mask in zip((chosen, other), masks, strict=True)
    )
    return replace(x, tensor=builder.combine(ops.Add, first, second, coding=chosen.coding))


def _mask(comparison: Step, wanted: bool, coding: Coding | None) -> Tensor:
    """1 where the comparison has the wanted result, and otherwise 0. In codes, for codes."""
    builder, x, bound = comparison.builder, comparison.x.tensor, comparison.known(1)
    compare = COMPARISONS[comparison.name]
    if x.coding:
        left = scaling(x.coding.scale)(centred_codes(x.coding) << _COMPARISON_LIFT)
        right = scaling(bound.format.coding.scale)(bound.centred.ravel()[:1] << _COMPARISON_LIFT)
        mask = builder.add(
            ops.Lookup, [x], coding=_MASK, table=1 * (compare(left, right) == wanted)
        )
        return mask if coding else builder.dequantise(mask)
    edge = builder.constant(bound.real.flat[0])
    higher, lower = (x, edge) if compare(1, 0) == wanted else (edge, x)
    gap = builder.combine(ops.Add, higher, lower, subtracts=True)
    mask = builder.curve(gap, "step", float(compare(0, 0) == wanted))
    return builder.quantise(mask, _MASK) if coding else mask


def _recognised(comparison: Step, chosen: Tensor, other: Tensor) -> Tensor | None:
    """A multiple of an ELU or of a leaky ReLU, if one gives the same at every probe."""
    builder, x, edge = comparison.builder, comparison.x.tensor, comparison.known(1).real.flat[0]
    probes = np.multiply.outer(_PROBES, np.ones(x.shape))
    try:
        sides = _probed(builder, x, probes, chosen, other)
    except _UnprobedError:
        return None
    wanted = np.where(COMPARISONS[comparison.name](probes, edge), *sides)
    gain = float(wanted[1].flat[0])
    if edge or not gain:
        return None
    slopes, alpha = -wanted[0] / gain, float(wanted[0].flat[0] / np.expm1(-1) / gain)

    def fits(negatives: np.ndarray) -> bool:
        return np.allclose(gain * np.where(probes > 0, probes, negatives), wanted, 1e-5, 1e-6)

    if fits(slopes * probes):
        result = builder.prelu(x, compact(slopes))
    elif fits(alpha * np.expm1(probes)):
        result = builder.curve(x, "elu", alpha)
    else:
        return None
    return times(builder, result, gain)


def _probed(
    builder: GraphBuilder, x: Tensor, probes: np.ndarray, *results: Tensor
) -> list[np.ndarray]:
    @cache
    def values(tensor: Tensor) -> np.ndarray:
        maker = builder.makers.get(tensor)
        if tensor is x:
            return probes
        is_elementwise = isinstance(
            maker, ops.Add | ops.Clip | ops.Constant | ops.Curve | ops.Multiply | ops.Prelu
        )
        is_cheap = values.cache_info().misses * probes.size < _MAX_PROBED_VALUES
        if not (maker and is_elementwise and is_cheap and tensor.size <= x.size) or tensor.coding:
            raise _UnprobedError
        return apply(maker, *map(values, maker.inputs))

    return list(map(values, results))
