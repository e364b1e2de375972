"""Images and arrays as a model's samples: in its shape, in its units, and with its labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from host_tools.data.arrays import read_arrays
from host_tools.data.cells import listed, name_key
from host_tools.data.images import Frame, read_images
from host_tools.data.samples import Label, typed
from host_tools.data.stacks import Stack, stack_files
from host_tools.graph.model import as_rows
from host_tools.graph.quantising.losses import Results
from host_tools.models import AnyModel, input_shape
from host_tools.notes import Notes
from host_tools.progress import Progress, quietly
from host_tools.train.pixels import Pixels, pixels_for, stated_pixels
from host_tools.train.results import run

_BLOCK_VALUES = 1_000_000
_DARKEST_WHITE = 8  # bytes that all lie below this are no image's
_ROWS_TO_CHECK_LABELS = 120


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
        return Stacked(stack, pixels_for(model, pixels, stack.remarks))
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
    frame = Frame.of(input_shape(model))
    if not Notes.of(model).pixels or not frame or min(frame.rows, frame.columns) < 8:
        return
    if rows.max() < _DARKEST_WHITE and (rows % 1).any():
        raise ValueError(
            f"the model takes pixels from 0 to 255, but the samples lie between {rows.min():.3g} "
            f"and {rows.max():.3g}: give them unscaled"
        )


def labels_of_folders(model: AnyModel, stacked: Stacked) -> list[Label] | None:
    """Names for a model's unnamed classes, in the order in which Keras and PyTorch number folders.

    None if it has names, or if its own answers on the samples speak against these.
    """
    from scipy.optimize import linear_sum_assignment

    stack, count = stacked.stack, max(model.sizes[-1], 2)
    if (
        stack.answers is None
        or stack.answers.dtype != object
        or model.labels not in (None, list(range(count)))
    ):
        return None
    names, wanted = np.unique(stack.answers, return_inverse=True)
    if len(names) != count or set(map(name_key, names)) == set(map(name_key, model.labels or ())):
        return None
    some = np.unique(
        np.linspace(0, len(wanted) - 1, max(_ROWS_TO_CHECK_LABELS, 3 * count)).astype(int)
    )
    results = Stacked(Stack(stack.source, stack.rows[some]), stacked.pixels).results(model)
    scores = results.outputs if model.sizes[-1] > 1 else results.outputs * [0, 1]
    chosen = results.classes if model.labels else scores.argmax(axis=1)
    shares = np.zeros((count, count))
    np.add.at(shares, (wanted[some], chosen), 1 / count / np.bincount(wanted[some])[wanted[some]])
    right, best = shares.trace(), shares[linear_sum_assignment(-shares)].sum()
    is_good = (1 + 1 / count) / 2  # half way from chance
    if best > is_good and best > right + 0.1:
        stack.remarks.append(
            f"The model's classes are not in the order {listed(names.tolist())}: give --labels."
        )
    elif model.labels or right > is_good:
        stack.remarks.append(f"Took the labels from the data, in order: {listed(names.tolist())}.")
        return typed(names.tolist())
    return None
