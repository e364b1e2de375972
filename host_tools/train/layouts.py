"""Making an imported model take its input in another order: that of the user's samples."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from host_tools.channels import Frame, lengths, other_layouts
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.inputs import taking_order
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Integers, Tensor
from host_tools.models import input_shape
from host_tools.notes import add_to_notes
from micronn_ranges import set_ranges


def take_shape(model: Any, shape: Sequence[int]) -> None:
    """Make a model that has just been read take samples with their channels at the other end."""
    own = lengths(input_shape(model))
    if lengths(shape) == own:
        return
    if lengths(shape) not in (others := list(other_layouts(own))) or min(shape) < 1:
        raise ValueError(
            f"--shape {written(shape)} does not fit the model, "
            f"which can take {' or '.join(map(written, [own, *others]))}"
        )
    axes = np.roll(range(len(own)), 1 if lengths(shape) == others[0] else -1).tolist()
    places = np.arange(model.sizes[0]).reshape(own).transpose(np.argsort(axes))
    _take_order(model, places, lambda builder, x: builder.transpose(x, axes))
    add_to_notes(model, shape=list(shape))


def take_rgb(model: Any) -> None:
    """Make a model of blue, green and red that has just been read take red, green and blue."""
    shape = lengths(input_shape(model))
    if not (frame := Frame.of(shape)) or frame.channels != 3:
        raise ValueError(f"--bgr is for colour images, but the model's input has shape {shape}")
    add_to_notes(model, shape=input_shape(model))
    places = np.arange(model.sizes[0]).reshape(shape)[_flip(frame)]
    _take_order(model, places, lambda builder, x: builder.slice(x, _flip(frame)))


def other_colours(rows: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Colour images, with red and blue swapped."""
    frame = Frame.of(shape)
    assert frame
    return rows.reshape(-1, *lengths(shape))[(slice(None), *_flip(frame))].reshape(rows.shape)


def written(shape: Sequence[int]) -> str:
    """As --shape takes it."""
    return "x".join(map(str, shape))


def _flip(frame: Frame) -> tuple[slice, slice, slice]:
    whole, backwards = slice(None), slice(None, None, -1)
    return (backwards, whole, whole) if frame.has_planes else (whole, whole, backwards)


def _take_order(
    model: Any, places: Integers, move: Callable[[GraphBuilder, Tensor], Tensor]
) -> None:
    """`places` has the old place of each value of a new sample, which `move` takes back there."""
    if isinstance(model, GraphModel):
        model.graph = taking_order(model.graph, places, move)
        return

    def moved(values: Sequence[float]) -> list[float]:
        return [values[place] for place in places.ravel().tolist()]

    for scaling in model.input_offset, model.input_scale:
        scaling[:] = moved(scaling)
    for bias in model.layers[0].starts:
        row = slice(bias + 1, bias + 1 + places.size)
        model.weights[row] = moved(model.weights[row])
    if model.ranges:
        set_ranges(model, [list(map(moved, model.ranges[0])), *model.ranges[1:]])
