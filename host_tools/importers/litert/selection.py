"""A comparison and the SELECT that it steers, with which converters spell out activations."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import apply
from host_tools.graph.tensors import Coding, Tensor
from host_tools.importers.litert.arithmetic import centred_codes, scaling
from host_tools.importers.litert.schema import Known
from host_tools.importers.litert.step import Live, Step

COMPARISONS = {
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
}
SELECTS = ("SELECT", "SELECT_V2")
_COMPARISON_LIFT = 8
_PROBES = np.array([-1, 1, -20, -4, -0.1, -1e-3, 0, 1e-3, 0.1, 4, 20, 1e4])
_MAX_PROBED_VALUES = 20_000_000


def select(step: Step, comparison: Step) -> Live:
    x, bound = comparison.x, comparison.known(1)
    if np.unique(bound.stored).size != 1 or any(v.shape != x.shape for v in step.values()[1:]):
        raise _no_activation()
    chosen, other = (step.live(place).tensor for place in (1, 2))
    translate = _masked if x.tensor.coding else _recognised
    result = translate(step.builder, x.tensor, COMPARISONS[comparison.name], bound, chosen, other)
    return replace(x, tensor=result)


def _masked(
    builder: GraphBuilder, x: Tensor, holds: Callable, bound: Known, chosen: Tensor, other: Tensor
) -> Tensor:
    """Each side times 1 or 0. Where both depend on `x` alone, it all becomes one table."""
    if chosen.coding != other.coding:
        raise _no_activation()
    left = scaling(x.codes.scale)(centred_codes(x.codes) << _COMPARISON_LIFT)
    right = scaling(bound.format.coding.scale)(bound.centred.ravel()[:1] << _COMPARISON_LIFT)
    parts = []
    for side, table in (chosen, holds(left, right)), (other, ~holds(left, right)):
        mask = builder.add(ops.Lookup, [x], coding=Coding(1, 0, 0, 255), table=1 * table)
        mask = mask if side.coding else builder.dequantise(mask)
        parts.append(builder.combine(ops.Multiply, side, mask, coding=side.coding))
    return builder.combine(ops.Add, parts[0], parts[1], coding=chosen.coding)


def _recognised(
    builder: GraphBuilder, x: Tensor, holds: Callable, bound: Known, chosen: Tensor, other: Tensor
) -> Tensor:
    """A multiple of an ELU or of a leaky ReLU, whichever gives the same at every probe."""
    probes = np.multiply.outer(_PROBES, np.ones(x.shape))

    @cache
    def probed(tensor: Tensor) -> np.ndarray:
        maker = builder.makers.get(tensor)
        if tensor is x:
            return probes
        is_elementwise = isinstance(
            maker, ops.Add | ops.Clip | ops.Constant | ops.Curve | ops.Multiply | ops.Prelu
        )
        is_cheap = probed.cache_info().misses * probes.size < _MAX_PROBED_VALUES
        if not (maker and is_elementwise and is_cheap and tensor.size <= x.size):
            raise _no_activation()
        return apply(maker, *map(probed, maker.inputs))

    wanted = np.where(holds(probes, bound.real.flat[0]), probed(chosen), probed(other))
    gain = float(wanted[1].flat[0])
    slopes, alpha = -wanted[0] / gain, float(wanted[0].flat[0] / np.expm1(-1) / gain)

    def fits(negatives: np.ndarray) -> bool:
        return np.allclose(gain * np.where(probes > 0, probes, negatives), wanted, 1e-5, 1e-6)

    if fits(slopes * probes):
        alike = (slice(None if np.ptp(slopes, axis).any() else 1) for axis in range(slopes.ndim))
        result = builder.prelu(x, slopes[tuple(alike)])
    elif fits(alpha * np.expm1(probes.clip(max=0))):
        result = builder.curve(x, "elu", alpha)
    else:
        raise _no_activation()
    return result if gain == 1 else builder.combine(ops.Multiply, result, builder.constant(gain))


def _no_activation() -> ValueError:
    return ValueError("it is supported only where it spells out an ELU, a SELU or a leaky ReLU")
