"""Images and arrays as a model's samples: in its shape, in its units, and with its labels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from host_tools.channels import Frame
from host_tools.data.arrays import read_arrays
from host_tools.data.cells import listed, name_key
from host_tools.data.images import read_images
from host_tools.data.samples import Label, typed
from host_tools.data.stacks import Stack, stack_files
from host_tools.graph.model import as_rows
from host_tools.graph.quantising.losses import Results
from host_tools.models import AnyModel, input_shape
from host_tools.notes import Notes
from host_tools.pixels import Pixels, may_take_images, pixels_for, stated_pixels
from host_tools.progress import Progress, quietly
from host_tools.train.answers import best_order, choices, labels_option, mean_accuracy, rows_to_try
from host_tools.train.results import run

_BLOCK_VALUES = 1_000_000
_DARKEST_WHITE = 8  # bytes that all lie below this are no image's
_OVERSHOOT = 0.25
_CLEARLY = 0.5  # of one class's accuracy, by which an order must beat the usual one


@dataclass(frozen=True)
class Stacked:
    stack: Stack
    pixels: Pixels | None  # that turn its rows into the model's units

    def blocks(self) -> Iterator[np.ndarray]:
        """In the model's units, which may take eight times the room."""
        rows = self.stack.rows
        for block in np.array_split(rows, min(1 + rows.size // _BLOCK_VALUES, len(rows))):
            yield self.pixels.real(block) if self.pixels else block

    def results(self, model: AnyModel, progress: Progress = quietly) -> Results:
        parts: list[Results] = []
        done = 0
        for block in self.blocks():
            parts.append(run(model, block.astype(float)))
            done += len(block)
            progress(done / len(self.stack.rows))
        outputs = np.concatenate([part.outputs for part in parts])
        return Results(outputs, np.concatenate([part.classes for part in parts]))


def read_stacked(
    model: AnyModel,
    data: object,
    split: str,
    pixels: str | None = None,
    progress: Progress = quietly,
) -> Stacked | None:
    """None for a table. `split` is the part to take of a data set that has several."""
    if not (files := stack_files(data)):
        return None
    # Mere numbers of classes would be found in the names of numbered files.
    shape, known = input_shape(model), [x for x in model.labels or () if isinstance(x, str)]
    if files.are_images:
        remarks: list[str] = []
        scale = pixels_for(model, pixels, remarks) if Frame.of(shape) else None
        stack = read_images(files, shape, known, progress)
        stack.remarks += remarks
        return Stacked(stack, scale)
    stack = read_arrays(files, shape, known, split)
    try:
        as_rows(stack.rows, model.sizes[0])
    except ValueError as error:
        raise ValueError(f"{stack.source}: {error}") from None
    are_bytes = stack.rows.dtype == np.uint8 and stack.rows.max() >= _DARKEST_WHITE
    if pixels or (are_bytes and stated_pixels(model)):
        scale = pixels_for(model, pixels, stack.remarks)
        check_pixels(stack.rows, scale)
        return Stacked(stack, scale)
    return Stacked(stack, None)


def in_bytes(rows: np.ndarray, pixels: Pixels | None, remarks: list[str]) -> np.ndarray:
    """Rows for a model that now takes bytes, which may still be in the scale that it had."""
    if not pixels or pixels.are_bytes:
        return rows
    (low, high), least, most = pixels.span, rows.min(), rows.max()
    is_within = low - 1e-3 <= least and most <= high + 1e-3
    if not is_within or (least >= 0 and most >= _DARKEST_WHITE):
        return rows
    remarks.append(f"Took the samples to be scaled already, to {pixels.name}.")
    return ((rows - pixels.offsets) / pixels.gains).clip(0, 255)


def check_bytes(model: AnyModel, rows: np.ndarray) -> None:
    """Refuse scaled pixels for a model of images that takes bytes."""
    if not Notes.of(model).pixels or not may_take_images(model):
        return
    if rows.max() < _DARKEST_WHITE and (rows % 1).any():
        raise ValueError(
            f"the model takes pixels from 0 to 255, but the samples lie between {rows.min():.3g} "
            f"and {rows.max():.3g}: give them unscaled"
        )


def check_pixels(rows: np.ndarray, pixels: Pixels) -> None:
    """Refuse readings that are no image's. Resizing may overshoot black and white a little."""
    least, most = float(rows.min()), float(rows.max())
    if most > (1 + _OVERSHOOT) * 255 or least < -_OVERSHOOT * most:
        raise ValueError(
            f"--pixels {pixels.name} is for images, but the samples lie between {least:,.6g} and "
            f"{most:,.6g}: leave it out for other readings"
        )


def has_numbered_classes(model: AnyModel, stack: Stack) -> bool:
    """Whether the model's labels are just the names in the data."""
    names = () if stack.answers is None else np.unique(stack.answers)
    return set(map(name_key, names)) == set(map(name_key, model.labels or ()))


def labels_of_data(model: AnyModel, stacked: Stacked, is_table: bool = False) -> list[Label] | None:
    """Names for a model's unnamed classes, sorted as Keras and PyTorch sort folders, or by number.

    None if it has names, or if its own answers on the samples speak against these. A table implies
    no order, so it names nothing: a remark gives the order that those answers show.
    """
    stack, count = stacked.stack, max(model.sizes[-1], 2)
    if (
        stack.answers is None
        or stack.answers.dtype != object
        or model.labels not in (None, list(range(count)))
    ):
        return None
    names, wanted = np.unique(stack.answers, return_inverse=True)
    if len(names) != count:
        return None
    some = np.union1d(rows_to_try(model, len(wanted)), np.unique(wanted, return_index=True)[1])
    rows = np.concatenate(list(Stacked(Stack("", stack.rows[some]), stacked.pixels).blocks()))
    chosen, wanted = choices(model, rows), wanted[some]

    def score(order: np.ndarray) -> float:
        return mean_accuracy(order[chosen] == wanted, wanted)

    by_text, by_number = (
        np.arange(count),
        np.array(sorted(range(count), key=lambda n: _counting(names[n]))),
    )
    is_numbered = has_numbered_classes(model, stack)
    order, other = (by_number, by_text) if is_numbered else (by_text, by_number)
    order = other if score(other) > score(order) + _CLEARLY / count else order
    best, is_good = best_order(wanted, chosen, count), (1 + 1 / count) / 2  # half way from chance
    is_other = score(best) > max(is_good, score(order) + 0.1)
    if is_numbered and (is_other or order is by_number):
        return None
    if is_table:
        advice = f"To name the classes, give {labels_option(names[best].tolist())}."
        stack.remarks += [advice] * (score(best) > is_good)
    elif is_other:
        stack.remarks.append(
            f"The model's classes are not in the order {listed(names[order].tolist())}: "
            f"give {labels_option(names[best].tolist())}."
        )
    elif model.labels or score(order) > is_good:
        found = names[order].tolist()
        stack.remarks.append(f"Took the labels from the data, in order: {listed(found)}.")
        return typed(found)
    else:
        stack.remarks.append("The data has classes: if the model is a classifier, give --labels.")
    return None


def _counting(name: str) -> list[str | int]:
    """Sorts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
