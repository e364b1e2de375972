"""Columns that are picked, scaled and joined again, as scikit-learn's pipelines do."""

from dataclasses import dataclass, replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.passes.affines import Affine, affine_of
from host_tools.graph.passes.rewriter import Rewriter
from host_tools.graph.tensors import Integers, Operation, Reals, Tensor


@dataclass(frozen=True)
class _Picks:
    """source[places] * gain + shift."""

    source: Tensor
    places: Integers
    gain: Reals
    shift: Reals


def _picks(new: Rewriter, x: Tensor) -> _Picks:
    """A vector, in terms of the furthest one that it is only picked and scaled from."""
    picks = _Picks(x, np.arange(x.size), np.ones(x.size), np.zeros(x.size))
    while maker := new.makers.get(picks.source):
        if isinstance(maker, ops.Take):
            picks = replace(picks, source=maker.inputs[0], places=maker.channels[picks.places])
        elif isinstance(maker, ops.Slice):
            places = maker.starts[0] + maker.steps[0] * picks.places
            picks = replace(picks, source=maker.inputs[0], places=places)
        elif (affine := affine_of(new, maker)) and affine.is_unlimited:
            gain, shift = (part[picks.places] for part in affine.spread())
            shift = shift * picks.gain + picks.shift
            picks = _Picks(affine.x, picks.places, gain * picks.gain, shift)
        else:
            break
    return picks


def merge_slices(new: Rewriter, last: Operation) -> Tensor | None:
    if not isinstance(last, ops.Slice):
        return None
    if not isinstance(first := new.makers.get(last.inputs[0]), ops.Slice):
        return None
    starts = np.multiply(last.starts, first.steps) + first.starts
    steps = np.multiply(last.steps, first.steps)
    return new.copy(last, first.inputs, starts=tuple(starts.tolist()), steps=tuple(steps.tolist()))


def join_picks(new: Rewriter, joint: Operation) -> Tensor | None:
    if not isinstance(joint, ops.Concatenate) or len(joint.output.shape) > 1:
        return None
    parts = [_picks(new, x) for x in joint.inputs]
    if len({part.source for part in parts}) > 1:
        return None
    x, places = parts[0].source, np.hstack([part.places for part in parts])
    if not np.array_equal(places, np.arange(x.size)):
        x = new.take(x, places)
    gain, shift = np.hstack([(part.gain, part.shift) for part in parts])
    return Affine(x, gain, shift).build(new)


def join_dense_layers(new: Rewriter, joint: Operation) -> Tensor | None:
    """Layers side by side, on the same input, are one."""
    if not isinstance(joint, ops.Concatenate) or joint.axis != len(joint.output.shape) - 1:
        return None
    layers = [layer for x in joint.inputs if isinstance(layer := new.sole_maker(x), ops.Dense)]
    if len(layers) < len(joint.inputs) or len({(x.inputs, x.limits) for x in layers}) > 1:
        return None
    weights = np.vstack([layer.weights for layer in layers])
    biases = np.hstack([layer.biases for layer in layers])
    return new.dense(layers[0].inputs[0], weights, biases, limits=layers[0].limits)


def picks_into_dense(new: Rewriter, layer: Operation) -> Tensor | None:
    """A layer gives no weight to what is not picked. That is worth it unless most is not."""
    if not isinstance(layer, ops.Dense) or len(layer.output.shape) > 1:
        return None
    picks = _picks(new, layer.inputs[0])
    size, places = picks.source.size, picks.places
    is_whole = np.array_equal(places, np.arange(size))
    if is_whole or size > 4 * len(places) or len(np.unique(places)) < len(places):
        return None
    weights, gain, shift = np.zeros((len(layer.weights), size)), np.ones(size), np.zeros(size)
    weights[:, places], gain[places], shift[places] = layer.weights, picks.gain, picks.shift
    return new.copy(layer, [Affine(picks.source, gain, shift).build(new)], weights=weights)
