"""Scales and shifts, such as batch normalisation, and the layers that can take them in."""

from dataclasses import dataclass

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.passes.rewriter import Rewriter, constant_values
from host_tools.graph.shapes import compact
from host_tools.graph.tensors import Operation, Reals, Tensor
from host_tools.graph.weights import by_unit, is_padded, unit_sums, weighed


@dataclass(frozen=True)
class Affine:
    """x * gain + shift, held within `limits`. The gain and shift broadcast to the shape of x."""

    x: Tensor
    gain: Reals
    shift: Reals
    limits: tuple[float, float] = NO_LIMITS

    @property
    def is_unlimited(self) -> bool:
        return self.limits == NO_LIMITS

    def spread(self) -> tuple[Reals, Reals]:
        """The gain and shift of every value."""
        return np.broadcast_to(self.gain, self.x.shape), np.broadcast_to(self.shift, self.x.shape)

    def per_channel(self) -> tuple[Reals, Reals] | None:
        """The gain and shift of each channel, if they are the same at every place."""
        gain, shift = (part.reshape(-1, self.x.shape[-1]) for part in self.spread())
        return None if (gain != gain[0]).any() or (shift != shift[0]).any() else (gain[0], shift[0])

    def build(self, graph: GraphBuilder) -> Tensor:
        x = self.x
        if (self.gain != 1).any():
            x = graph.combine(ops.Multiply, x, graph.constant(compact(self.gain)))
        if self.shift.any():
            x = graph.combine(ops.Add, x, graph.constant(compact(self.shift)))
        return x if self.is_unlimited else graph.clip(x, *self.limits)


def affine_of(graph: GraphBuilder, operation: Operation | None) -> Affine | None:
    """What an operation does, if it adds or multiplies by a constant."""
    if not isinstance(operation, ops.Add | ops.Multiply):
        return None
    for at, x in enumerate(operation.inputs):
        values = constant_values(graph, operation.inputs[1 - at])
        if values is None or x.shape != operation.output.shape:
            continue
        if isinstance(operation, ops.Multiply):
            return Affine(x, values, np.zeros(1), operation.limits)
        signs = 1, -1 if operation.subtracts else 1
        return Affine(x, np.full(1, float(signs[at])), values * signs[1 - at], operation.limits)
    return None


def affine_or_clamp(graph: GraphBuilder, operation: Operation) -> Affine | None:
    if isinstance(operation, ops.Clip):
        return Affine(operation.inputs[0], np.ones(1), np.zeros(1), operation.limits)
    return affine_of(graph, operation)


def affine_before(new: Rewriter, x: Tensor) -> Affine | None:
    affine = affine_of(new, new.sole_maker(x))
    return affine if affine and affine.is_unlimited else None


def drop_identity(new: Rewriter, operation: Operation) -> Tensor | None:
    affine = affine_of(new, operation)
    if not affine or (affine.gain != 1).any() or affine.shift.any():
        return None
    return affine.build(new)


def merge(new: Rewriter, operation: Operation) -> Tensor | None:
    """Any run of them becomes a Multiply and then an Add, each with its constant second."""
    if not (last := affine_of(new, operation)):
        return None
    is_add = isinstance(operation, ops.Add)
    if last.x is not operation.inputs[0] or getattr(operation, "subtracts", False):
        return last.build(new)
    first = affine_before(new, last.x)
    if not first or (is_add and not first.shift.any()):
        return None
    shift = first.shift * last.gain + last.shift
    return Affine(first.x, first.gain * last.gain, shift, last.limits).build(new)


def into_layer_before(new: Rewriter, operation: Operation) -> Tensor | None:
    affine = affine_of(new, operation)
    layer = affine and new.sole_maker(affine.x)
    if not affine or not isinstance(layer, ops.Weighted) or not (parts := affine.per_channel()):
        return None
    gain, shift = parts
    limits = np.array(layer.limits)
    if layer.limits != NO_LIMITS:
        moved = np.sort(limits[:, None] * gain + shift, axis=0)
        if not gain.all() or (moved != moved[:, :1]).any():
            return None
        limits = moved[:, 0]
    return new.copy(
        layer,
        layer.inputs,
        weights=layer.weights * by_unit(gain, layer.weights),
        biases=layer.biases * gain + shift,
        limits=tuple(limits.clip(*affine.limits).tolist()),
    )


def into_layer_after(new: Rewriter, layer: Operation) -> Tensor | None:
    if not isinstance(layer, ops.Weighted):
        return None
    (x,) = layer.inputs
    if not (affine := affine_before(new, new.before_reshape(x))):
        return None
    gain, shift = (part.reshape(x.shape) for part in affine.spread())
    if not (parts := Affine(x, gain, shift).per_channel()):
        return None
    gain, shift = parts
    if shift.any() and is_padded(layer):  # padding would be shifted too
        return None
    weights = weighed(layer, layer.weights, gain)
    biases = layer.biases + unit_sums(weighed(layer, layer.weights, shift))
    return new.copy(layer, [new.reshape(affine.x, x.shape)], weights=weights, biases=biases)


def past_pooling(new: Rewriter, pool: Operation) -> Tensor | None:
    """There it has fewer values to work on, and may meet a layer."""
    if not isinstance(pool, ops.MaxPool | ops.AveragePool | ops.Mean):
        return None
    (x,) = pool.inputs
    affine = affine_before(new, x)
    if not affine or not (parts := affine.per_channel()):
        return None
    gain, shift = map(compact, parts)
    if isinstance(pool, ops.MaxPool) and (gain < 0).any():
        return None
    if isinstance(pool, ops.Mean) and len(x.shape) - 1 in pool.axes and gain.size * shift.size > 1:
        return None
    pooled = new.copy(pool, [affine.x], limits=NO_LIMITS)
    return Affine(pooled, gain, shift, pool.limits).build(new)


def into_joined_layers(new: Rewriter, operation: Operation) -> Tensor | None:
    """What follows a convolution in groups is done to each group, which can then take it in."""
    affine = affine_or_clamp(new, operation)
    joint = affine and new.sole_maker(affine.x)
    if not affine or not isinstance(joint, ops.Concatenate) or not affine.per_channel():
        return None
    layers = [new.sole_maker(x) for x in joint.inputs]
    if not all(isinstance(layer, ops.Weighted) and layer.limits == NO_LIMITS for layer in layers):
        return None
    cuts = np.cumsum([x.shape[joint.axis] for x in joint.inputs[:-1]])
    gains, shifts = (np.split(part, cuts, joint.axis) for part in affine.spread())
    parts = zip(joint.inputs, gains, shifts, strict=True)
    return new.copy(joint, [Affine(*part, affine.limits).build(new) for part in parts])
