"""Telling the samples that lie so far out that a board would saturate them."""

from collections.abc import Iterable

import numpy as np

from host_tools.data.cells import counted
from host_tools.graph.model import GraphModel
from host_tools.models import (
    AnyModel,
    input_limits,
    integer_form,
)
from host_tools.notes import Notes


def has_limits(model: AnyModel) -> bool:
    return bool(model.bits or getattr(model, "ranges", None) or getattr(model, "calibration", None))


def saturation_limits(model: AnyModel) -> list[tuple[float, float]]:
    # A graph's codes end just beyond its data, where a network's end at least half as far again.
    return input_limits(integer_form(model), 1.5 if isinstance(model, GraphModel) else 1)


def beyond_training(model: AnyModel, notes: Notes, blocks: Iterable[np.ndarray]) -> list[str]:
    """A remark on the samples that a board would saturate, unless the model looks out for those."""
    if notes.modes or notes.gesture or not has_limits(model):
        return []
    lows, highs = np.array(saturation_limits(model)).T
    count = sum(int(((x < lows) | (x > highs)).any(axis=1).sum()) for x in blocks)
    remark = f"Far outside the training range, and so unreliable: {counted(count, 'prediction')}."
    return [remark] if count else []
