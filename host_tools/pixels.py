"""The scale in which a model takes an image's pixels, and making it take a camera's bytes."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from host_tools.channels import Frame
from host_tools.graph import operations as ops
from host_tools.graph.inputs import input_ends, taking_bytes
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Reals
from host_tools.models import AnyModel, input_shape
from host_tools.notes import Notes, add_to_notes
from micronn_ranges import set_ranges

CHOICES = "0..255, 0..1, -1..1, imagenet, or MEAN/SPREAD as in 0.5,0.4,0.4/0.2,0.2,0.3"
USUAL_SCALES = "0..255", "0..1", "-1..1", "imagenet", "-128..127"

_IMAGENET = "0.485,0.456,0.406/0.229,0.224,0.225"
_USUAL_SPANS = (0, 255), (0, 1), (-1, 1), (-128, 127)
_NEAR = 0.08  # of a span: calibration images need not hold both black and white


@dataclass(frozen=True)
class Pixels:
    """A model takes `byte * gains + offsets`, where each array has a number for every place."""

    name: str
    gains: Reals
    offsets: Reals

    @classmethod
    def named(cls, text: str, model: AnyModel) -> "Pixels":
        """What --pixels takes."""
        gains, offsets = _parsed(text)
        frame, size = Frame.of(input_shape(model)), model.sizes[0]
        if len(gains) == 1:
            return cls(text, gains.repeat(size), offsets.repeat(size))
        if not frame or len(gains) != frame.channels:
            raise ValueError(
                f"--pixels {text} is for {len(gains)} channels, "
                f"but the model's input has shape {input_shape(model)}"
            )
        return cls(text, gains[frame.channel_of_place], offsets[frame.channel_of_place])

    @property
    def are_bytes(self) -> bool:
        return bool((self.gains == 1).all() and not self.offsets.any())

    @property
    def span(self) -> tuple[float, float]:
        return self.offsets.min(), (255 * self.gains + self.offsets).max()

    def real(self, rows: np.ndarray) -> np.ndarray:
        """From rows of bytes."""
        gains, offsets = self.gains.astype(np.float32), self.offsets.astype(np.float32)
        return rows if self.are_bytes else rows * gains + offsets


def stated_pixels(model: AnyModel) -> Pixels | None:
    """What the model itself says: by rescaling bytes, or by the range of its codes."""
    if Notes.of(model).pixels:
        return Pixels.named("0..255", model)
    known = _known_span(model)
    for low, high in _USUAL_SPANS if known else ():
        if np.allclose(known or (), (low, high), rtol=0, atol=_NEAR * (high - low)):
            return Pixels.named(f"{low}..{high}", model)
    return None


def not_bytes(model: AnyModel, pixels: Pixels | None = None) -> list[str]:
    """A warning for a model of images that a camera's bytes would fail. `pixels` is its scale."""
    is_sure = pixels is not None
    if not is_sure and may_take_images(model):
        pixels = stated_pixels(model)
    if not pixels or pixels.are_bytes:
        return []
    opening = "The model" if is_sure else "If its input is an image, the model"
    return [
        f"{opening} wants pixels as {pixels.name}, and not a camera's bytes.",
        f"Importing it with --pixels {pixels.name} makes it take bytes.",
    ]


def may_take_images(model: AnyModel) -> bool:
    frame = None if Notes.of(model).sound else Frame.of(input_shape(model))
    return frame is not None and min(frame.rows, frame.columns) >= 8


def pixels_for(model: AnyModel, text: str | None, remarks: list[str]) -> Pixels:
    """What --pixels says, unless the model contradicts it, or else what the model says."""
    stated, known = stated_pixels(model), _known_span(model)
    if text is None:
        if not stated:
            hint = " (its codes span {:.3g} to {:.3g})".format(*known) if known else ""
            raise ValueError(
                f"the model does not say how its pixels were scaled in training{hint}: "
                f"give --pixels with {CHOICES}"
            )
        if not Notes.of(model).pixels:
            remarks.append(f"Took the model's pixels to be {stated.name}, as its own numbers say.")
        return stated
    pixels = Pixels.named(text, model)
    if known := stated.span if stated else known:
        (lowest, low), (high, highest) = np.sort([pixels.span, known], axis=0).T
        if high - low < (0.6 if stated else 0.1) * (highest - lowest):
            raise ValueError(
                f"--pixels {text} does not fit the model, which takes inputs from {known[0]:.3g} "
                f"to {known[1]:.3g}" + ": leave it out" * bool(stated)
            )
    return pixels


def take_bytes(model: Any, pixels: Pixels) -> None:
    """Fold the scale into a model that has just been read, so that bytes are its units."""
    add_to_notes(model, pixels=True)
    if isinstance(model, GraphModel):
        model.graph = taking_bytes(model.graph, pixels.gains, pixels.offsets)
        return
    model.input_offset[:] = ((model.input_offset - pixels.offsets) / pixels.gains).tolist()
    model.input_scale[:] = (model.input_scale * pixels.gains).tolist()
    if model.ranges:
        inputs = (model.ranges[0] - pixels.offsets) / pixels.gains
        set_ranges(model, [inputs.tolist(), *model.ranges[1:]])


def _parsed(text: str) -> tuple[Reals, Reals]:
    """A gain and an offset for each channel, or one of each."""
    plain = _IMAGENET if text.lower() == "imagenet" else re.sub(r"[][()\s]", "", text)
    with suppress(ValueError):
        if ".." in plain:
            low, high = map(float, plain.split(".."))
            gains, offsets = np.array([(high - low) / 255]), np.array([low])
        else:
            means, spreads = np.broadcast_arrays(
                *(np.array(part.split(","), float) for part in plain.split("/"))
            )
            white = 255 if max(means.max(), spreads.max()) <= 1 else 1  # after or before / 255
            gains = np.divide(1, white * spreads, out=0 * spreads, where=spreads > 0)
            offsets = -means * white * gains
        if ((gains > 1e-9) & (gains < 1e9) & (abs(offsets) < 1e9)).all():
            return gains, offsets
    raise ValueError(f"--pixels takes {CHOICES}, not {text!r}")


def _known_span(model: Any) -> tuple[float, float] | None:
    """Of the inputs, as a quantised or calibrated model has it."""
    if not isinstance(model, GraphModel):
        ranges = getattr(model, "ranges", None)
        return (min(ranges[0][0]), max(ranges[0][1])) if ranges else None
    first = (model.calibration.narrow.graph if model.calibration else model.graph).operations[0]
    if not isinstance(first, ops.Quantise):
        return None
    lows, highs = input_ends(first)
    return lows.min(), highs.max()
