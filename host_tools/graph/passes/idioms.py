"""Functions that exporters write out as several operations."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import CURVES, apply
from host_tools.graph.passes.affines import Affine
from host_tools.graph.passes.rewriter import ONE_AT_A_TIME, constant_values
from host_tools.graph.shapes import compact
from host_tools.graph.tensors import Operation, Reals, Tensor

# There are many ways to write each, so they are known by their values, on both sides of every bend.
_KNOWN = "swish", "hard_swish", "gelu", "gelu_tanh", "mish", "sigmoid", "softplus", "elu"
_SIZES = np.r_[1, np.geomspace(1e-5, 0.2, 7), np.arange(0.3, 7, 0.4), np.geomspace(8, 1e12, 10)]
_PROBES = np.r_[-_SIZES, _SIZES]
_AT_MINUS_ONE, _AT_LOWEST = 0, len(_SIZES) - 1
_TOLERANCE = 2e-6  # files hold their constants in single precision
_HUGE = 1e100
_MOST_STEPS = 12
_MOST_SLOPES = 100_000


def written_out_curve(new: GraphBuilder, last: Operation) -> Tensor | None:
    """Swish, GELU, PReLU and the like, perhaps times a constant."""
    is_reciprocal = isinstance(last, ops.Curve) and (last.name, last.parameter) == ("power", -1)
    if len(_variables(new, last)) < 2 and not is_reciprocal:
        return None
    for x, steps in _formulas(new, last):
        if x.shape != last.output.shape or (values := _probed(new, x, steps)) is None:
            break
        if known := _known_curve(new, x, values):
            return known
    return None


def _probes(x: Tensor) -> Reals:
    return _PROBES.reshape(-1, *[1] * len(x.shape))


def _known_curve(new: GraphBuilder, x: Tensor, values: Reals) -> Tensor | None:
    """That has these values at the probes."""
    probes, rise = _probes(x), np.float32(values[-1] / _PROBES[-1]).astype(float)
    if not rise.all():
        return None
    slopes = -values[_AT_MINUS_ONE] / rise
    if _agree(values / rise, np.where(probes < 0, slopes * probes, probes)):
        bent = new.prelu(x, compact(slopes)) if slopes.any() else new.clip(x, 0, math.inf)
        return Affine(x if (slopes == 1).all() else bent, rise, np.zeros(1)).build(new)
    depth = -float((values[_AT_LOWEST] / rise).flat[0])  # of an ELU
    for name in _KNOWN:
        parameter = depth if name == "elu" else 1.0
        curve = CURVES[name](probes, parameter)
        gain = np.float32(values[-1] / curve[-1]).astype(float)
        if _agree(values / gain, curve):
            return Affine(new.curve(x, name, parameter), gain, np.zeros(1)).build(new)
    return None


def _agree(values: Reals, expected: Reals) -> bool:
    return np.allclose(values, expected, rtol=_TOLERANCE, atol=_TOLERANCE)


def _variables(new: GraphBuilder, operation: Operation) -> list[Tensor]:
    return [x for x in operation.inputs if constant_values(new, x) is None]


def _formulas(new: GraphBuilder, last: Operation) -> Iterator[tuple[Tensor, list[Operation]]]:
    """Each tensor of which the result is a function, number by number, with the steps from it."""
    steps: list[Operation] = []
    needed: set[Tensor] = set()
    step: Operation | None = last
    while isinstance(step, ONE_AT_A_TIME) and len(steps) < _MOST_STEPS:
        steps = [step, *steps]
        needed = needed - {step.output} | {*_variables(new, step)}
        latest = next((x for x in reversed(new.makers) if x in needed), new.input)
        if len(needed) == 1:
            yield latest, steps
        step = new.makers.get(latest)


def _probed(new: GraphBuilder, x: Tensor, steps: list[Operation]) -> Reals | None:
    """The last step's results for each probe, on as few axes as the constants allow."""
    values = {x: _probes(x)}
    for step in steps:
        for y in step.inputs:
            if (constant := constant_values(new, y)) is not None:
                values[y] = constant[None]
        operands = [values[y] for y in step.inputs]
        slopes = step.slopes.shape if isinstance(step, ops.Prelu) else ()
        shape = np.broadcast_shapes(slopes, *(operand.shape[1:] for operand in operands))
        if math.prod(shape) > _MOST_SLOPES:
            return None
        results = apply(replace(step, output=Tensor("probe", shape)), *operands)
        values[step.output] = results.clip(-_HUGE, _HUGE)  # so that a mask of 0 can hide it
    return values[steps[-1].output]


def stable_logarithm(new: GraphBuilder, log: Operation) -> Tensor | None:
    """A small probability underflows, and has no code of its own, but its logarithm does not."""
    if not isinstance(log, ops.Curve) or log.name != "log":
        return None
    match new.makers.get(log.inputs[0]):
        case ops.Curve(name="sigmoid", inputs=(x,)):
            return new.curve(x, "log_sigmoid")
        case ops.Softmax(inputs=(x,)):
            gaps = new.combine(ops.Add, x, new.maximum(x, [-1]), subtracts=True)
            mean = new.mean(new.curve(gaps, "exp"), [-1])
            total = Affine(mean, np.full(1, float(x.shape[-1])), np.zeros(1)).build(new)
            return new.combine(ops.Add, gaps, new.curve(total, "log"), subtracts=True)
    return None
