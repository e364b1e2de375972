"""Giving an imported model the front end that it was trained with."""

from typing import Any

import numpy as np

from host_tools.channels import lengths
from host_tools.data.cells import name_key
from host_tools.graph.inputs import in_units_of
from host_tools.graph.model import GraphModel
from host_tools.models import gives_chances, input_shape
from host_tools.notes import add_to_notes
from host_tools.sound.front_end import ONE, FrontEnd
from micronn_ranges import set_ranges

_SECONDS_APART = 0.24  # a word must fit in two windows running
_CONFIDENCE = 0.7
_NO_WORDS = {"silence", "unknown", "noise", "background", "background noise", "other", "none"}


def take_sound(model: Any, text: str) -> None:
    """Make a model that has just been read listen, as in "mlperf" or "librosa,rate=8000,peak=1"."""
    parts = [part.strip().lower() for part in text.split(",")]
    own = {
        "peak": int(parts[0] == "mlperf"),
        "once": 1,
        "every": 0,
        "by_band": int(parts[0] == "librosa"),
    }
    for part in parts[1:]:
        name, _, value = map(str.strip, part.partition("="))
        if name in own:
            if not value.isdecimal():
                raise ValueError(f"--sound takes a whole number for {name}, not {value!r}")
            own[name] = int(value)
            parts.remove(part)
    front_end = FrontEnd.parse(",".join(parts))
    frames, by_band = _layout(model, front_end.width, bool(own["by_band"]))
    every = max(round(_SECONDS_APART * front_end.rate / front_end.hop), 1)
    recipe: dict[str, Any] = {"kind": "sliding", "frames": frames, "by_band": by_band}
    recipe["every"] = own["every"] or min(every, -(-frames // 4))
    if own["peak"]:
        recipe["doubling"] = np.rint(front_end.doubling).astype(int).tolist()
    if model.labels and own["once"]:
        ignored = [label for label in model.labels if _plain(label) in _NO_WORDS]
        recipe |= {"once": True, "ignored": list(dict.fromkeys([*ignored, "unknown"]))}
    if model.labels and gives_chances(model):
        recipe["confidence"] = _CONFIDENCE * bool(own["once"])
    add_to_notes(model, front_end=front_end.as_dict(), sound=recipe)
    _take_256ths(model)


def _plain(label: str | int) -> str:
    return name_key(str(label).replace("_", " ").strip())


def _layout(model: Any, width: int, prefers_bands: bool) -> tuple[int, bool]:
    """How many frames the model takes, and whether it takes them band by band.

    `prefers_bands` settles that for an input that is flat or square.
    """
    shape = list(lengths(input_shape(model)))
    if len(shape) <= 1 and not model.sizes[0] % width:
        return model.sizes[0] // width, prefers_bands
    if len(shape) != 2 or width not in shape:
        raise ValueError(
            f"the front end gives {width} values a frame, which do not fit the model's input of "
            f"{'x'.join(map(str, shape))}: give --sound its bands= or coefficients="
        )
    return model.sizes[0] // width, prefers_bands if shape[0] == shape[1] else shape[0] == width


def _take_256ths(model: Any) -> None:
    if isinstance(model, GraphModel):
        model.graph = in_units_of(model.graph, 1 / ONE)
        return
    model.input_offset[:] = [offset * ONE for offset in model.input_offset]
    model.input_scale[:] = [scale / ONE for scale in model.input_scale]
    if model.ranges:
        set_ranges(model, [np.multiply(model.ranges[0], ONE).tolist(), *model.ranges[1:]])
