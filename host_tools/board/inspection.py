"""`micronn inspect`: what a model is, and what it needs on a board."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

from host_tools.board.footprint import footprint
from host_tools.models import ModelSource, integer_form, open_model
from host_tools.notes import Notes


def inspect(model: ModelSource) -> dict[str, Any]:
    """What `inspect --json` prints.

    The bytes of flash and RAM are the least for the integer form, at 16 bits for a float model.
    They are None for a float model that has not been calibrated.
    """
    model = open_model(model)
    notes = Notes.of(model)
    needs = dict.fromkeys(("flash", "ram", "model_flash", "model_ram"))
    integer = integer_form(model) if model.bits or getattr(model, "ranges", None) else None
    if integer:
        needs = asdict(footprint(integer, slim=True))
    return {
        "form": "integer" if model.bits else "float",
        "bits": model.bits or None,
        "task": notes.task or ("classify" if model.labels else "regress"),
        "sizes": model.sizes,
        "activations": model.activations,
        "parameters": sum((inputs + 1) * units for inputs, units in pairwise(model.sizes)),
        "labels": model.labels,
        "columns": notes.columns,
        "words": notes.words,
        "targets": notes.targets,
        "window": notes.window or None,
        "hop": notes.hop or None,
        "threshold": notes.threshold or None,
        "steps": model.steps,
        "precision": integer.precision if integer else None,
        **needs,
    }
