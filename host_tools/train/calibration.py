"""`micronn import`: a foreign model, with its ranges measured on the user's data."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import micronn
from host_tools.channels import in_order
from host_tools.data.cells import is_number, name_key
from host_tools.data.columns import model_columns
from host_tools.data.folders import paths_among
from host_tools.data.inputs import Inputs
from host_tools.data.names import TARGETS
from host_tools.data.stacks import Stack
from host_tools.data.tables import Missing, Table, TableSource, read_table
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Reals
from host_tools.importers import read_model
from host_tools.models import input_shape
from host_tools.notes import Notes, add_to_notes
from host_tools.pixels import Pixels, not_bytes, pixels_for, take_bytes
from host_tools.progress import Progress, quietly
from host_tools.train import fidelity
from host_tools.train.answers import check_answers
from host_tools.train.layouts import take_rgb, take_shape
from host_tools.train.pace import slow_until_calibrated
from host_tools.train.sound_answers import sound_stack
from host_tools.train.sound_import import take_sound
from host_tools.train.stacked import (
    Stacked,
    check_bytes,
    check_pixels,
    in_bytes,
    labels_of_data,
    read_stacked,
)
from host_tools.train.table_samples import label_columns

_FEW_SAMPLES = 10


@dataclass(frozen=True)
class _Typical:
    """Calibration data, in the model's units and order."""

    rows: Reals
    y: Reals | None  # a table's answers as numbers, which set a network's pace
    answered: Stack  # the rows that have answers, if any do, and the remarks on all


def import_model(
    path: str | Path,
    calibrate: Any = None,
    labels: Sequence[str | int] | None = None,
    report: Callable[[str], object] | None = None,
    missing: Missing = (),
    *,
    pixels: str | None = None,
    shape: Sequence[int] | None = None,
    bgr: bool = False,
    dequantize: bool = False,
    sound: str | None = None,
    progress: Progress = quietly,
) -> Any:
    """Convert an ONNX or TFLite file to a Network, or else to a graph model.

    `calibrate` is typical input, which quantising needs: rows of numbers, a DataFrame, or the path
    of a table, a NumPy file or a folder of images. `labels` names the classes in output order, and
    makes a classifier of a model that ends in raw scores. `report` is told of whatever is left out
    of the data. `missing` has a table's values for no reading, as `train` takes them. `pixels` is
    the scale in which the model was trained, such as "0..1", and makes it take bytes instead.
    `shape` makes it take samples whose channels are at the other end, and `bgr` makes a model of
    blue, green and red take RGB. `dequantize` gives the float form of a quantised file.
    `sound` is the front end that it was trained with, such as "mlperf". It then takes WAV files.

    If the data has right answers, and they show one of these to be wrong, it raises ValueError.
    """
    if sound is not None and (pixels is not None or bgr):
        raise ValueError("--pixels and --bgr are for images, and not for a model with --sound")
    remarks: list[str] = []

    def read(labels: Sequence[str | int] | None, pixels: str | None) -> tuple[Any, Pixels | None]:
        model = read_model(path, labels, dequantize, remarks.append)
        is_in_part = isinstance(model, GraphModel) and model.has_codes and not model.bits
        if is_in_part and calibrate is not None:  # a board needs codes throughout
            model = read_model(path, labels, True)
        if shape is not None:
            take_shape(model, shape)
        if bgr:
            take_rgb(model)
        if sound is not None:
            take_sound(model, sound)
        scale = None if pixels is None else pixels_for(model, pixels, remarks)
        if scale:
            take_bytes(model, scale)
        slow_until_calibrated(model)
        return model, scale

    model, scale = read(labels, pixels)
    if calibrate is not None:
        stacked = _read_typical(model, calibrate)
        if stacked and stacked.stack.are_images and stacked.pixels and not scale:
            scale, stacked = stacked.pixels, Stacked(stacked.stack, None)
            take_bytes(model, scale)
            pixels = scale.name
        typical = _typical(model, stacked or calibrate, missing, scale)
        answered = Stacked(typical.answered, None)
        if labels is None and (labels := labels_of_data(model, answered, is_table=not stacked)):
            remarks += typical.answered.remarks
            model, scale = read(labels, pixels)
            typical = _typical(model, stacked or calibrate, missing, scale)
        remarks += typical.answered.remarks
        remarks += check_answers(model, typical.answered, lambda: read(labels, None)[0], bgr)
        remarks += _calibrate_on(model, typical, progress)
    if report:
        remarks += not_bytes(model) + _on_learning(model, path)
        for remark in dict.fromkeys(remarks):  # the file may have been read twice
            report(remark)
    return model


def calibrate(model: Any, data: Any, missing: Missing = ()) -> list[str]:
    """Set a model's ranges from data of any kind, and measure its integer forms on it.

    Returns remarks on what was left out.
    """
    typical = _typical(model, _read_typical(model, data) or data, missing)
    return typical.answered.remarks + _calibrate_on(model, typical)


def _read_typical(model: Any, data: Any) -> Stacked | None:
    if Notes.of(model).sound:
        return Stacked(sound_stack(model, data), None)
    return read_stacked(model, data, "train")


def _on_learning(model: Any, path: str | Path) -> list[str]:
    """A remark for an integer graph that could be a network."""
    if not isinstance(model, GraphModel) or not model.bits:
        return []
    if any(hasattr(operation, "window") for operation in model.graph.operations):
        return []
    with suppress(ValueError):
        if not isinstance(read_model(path, model.labels, True), GraphModel):
            return ["It is a stack of dense layers: --dequantize gives a network that can learn."]
    return []


def _typical(model: Any, data: Any, missing: Missing, folded: Pixels | None = None) -> _Typical:
    """`folded` is the scale that the model had before it took bytes."""
    y, stack = None, Stack("the data", data)
    if isinstance(data, Stacked):
        if data.pixels and data.pixels.are_bytes:
            add_to_notes(model, pixels=True)
        stack = replace(data.stack, rows=np.concatenate(list(data.blocks())))
    elif isinstance(data, pd.DataFrame) or paths_among(data):
        stack, y = _read_inputs(model, data, missing)
    rows = _checked(stack.rows, input_shape(model), stack.remarks)
    rows = in_bytes(rows, folded, stack.remarks)
    check_bytes(model, rows)
    if folded:
        check_pixels(rows, folded)
    if stack.answers is None or not (gaps := pd.isna(stack.answers)).any():
        return _Typical(rows, y, replace(stack, rows=rows))
    kept = ~gaps.reshape(len(rows), -1).any(axis=1)
    answers = stack.answers[kept] if kept.any() else None
    return _Typical(rows, y, replace(stack, rows=rows[kept], answers=answers))


def _calibrate_on(model: Any, typical: _Typical, progress: Progress = quietly) -> list[str]:
    rows, y, remarks = typical.rows, typical.y, []
    if not isinstance(model, GraphModel):
        # The data is finer than a quantised file's one range for each tensor, so that goes.
        fidelity.calibrate_imported(model, rows.astype(float, copy=False), y=y)
    elif model.bits:
        remarks.append(
            "The model is quantised already, and stays so: --dequantize would redo that."
        )
    else:
        model.calibrate(rows, progress)
        if len(rows) < _FEW_SAMPLES:
            remarks.append(
                f"The model saturates not far beyond these {len(rows)} samples: give more."
            )
    return remarks


def from_sklearn(estimator: Any) -> micronn.Network | GraphModel:
    """Convert a fitted estimator or pipeline. Its `calibrate` measures as `import` does."""
    from host_tools.importers import scikit

    net = scikit.from_sklearn(estimator)
    slow_until_calibrated(net)
    if not isinstance(net, GraphModel):
        net.calibrate = partial(_widen, net)  # type: ignore[method-assign]
    return net


def _widen(net: micronn.Network, xs: Any, ys: Any = None) -> None:
    fidelity.calibrate_imported(net, _checked(xs, net.sizes[:1]).astype(float), widen=True, y=ys)


def _checked(data: Any, shape: Sequence[int], remarks: list[str] | None = None) -> Reals:
    try:
        is_compact = isinstance(data, np.ndarray) and data.dtype in (np.uint8, np.float32)
        rows = data if is_compact else np.asarray(data, float)
    except (TypeError, ValueError):
        raise ValueError("calibration data must be rows of numbers, all of one length") from None
    if not rows.ndim or not rows.size:
        raise ValueError("the calibration data has no rows")
    if rows[0].size != (size := math.prod(shape)):
        raise ValueError(f"the model takes {size} inputs, but calibration rows have {rows[0].size}")
    rows = in_order(rows, shape, "the data", remarks)
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise ValueError(f"calibration row {finite.argmin()} holds NaN or infinity")
    return rows


def _read_inputs(
    net: micronn.Network, source: TableSource, missing: Missing
) -> tuple[Stack, Reals | None]:
    """The samples, and the answers again as numbers if a network can use them."""
    notes = Notes.of(net)
    table = read_table(source, notes.columns, missing, net.labels or ())
    # skl2onnx rewrites a column's name as an identifier: take back the table's spelling.
    spellings = {re.sub(r"\W", "_", name): name for name in table.names}
    notes.columns = [
        name if table.columns_named(name) else spellings.get(name, name) for name in notes.columns
    ]
    targets = [] if notes.columns and table.has_header else label_columns(net, table)
    table.remarks += [f"Left out {table.title(c)}: taken to be the target." for c in targets]
    columns = model_columns(table, notes, net.sizes[0], targets)
    names = [table.names[column] for column in columns]
    if table.has_header and not notes.columns and len(set(map(name_key, names))) == len(names):
        notes.columns = names
        notes.targets = [
            table.names[c] for c in targets[:1] if net.labels or _has_values(net, table, c)
        ]
    inputs = Inputs(table, columns, asked=columns, numeric=True)
    answers = _clear_placeholders(net, inputs, targets)
    rows, complete = inputs.complete({})
    notes.missing = inputs.placeholders()
    net.notes = notes.to_json()
    stack = Stack(table.source, rows[complete], remarks=table.remarks)
    if (column := _answers_column(net, table, columns, targets)) is not None:
        stack.answers = _answers_in(table, column, net.labels or ())[complete]
    return stack, None if answers is None else answers[complete]


def _has_values(net: micronn.Network, table: Table, column: int) -> bool:
    """Whether a column could be a regressor's one target."""
    return net.sizes[-1] == 1 and table.is_numeric(column)


def _answers_column(
    net: micronn.Network, table: Table, inputs: list[int], targets: list[int]
) -> int | None:
    """An unnamed last column counts only if it is text, or the only one left: it may be a time."""
    last, is_only = table.own_columns[-1], len(table.own_columns) == len(inputs) + 1
    # The names of files, such as hot.csv and cold.csv, must not make a classifier of one value.
    spare = [
        *targets,
        *(column for name in TARGETS for column in table.columns_named(name)),
        table.added_labels if net.labels or net.sizes[-1] > 1 else None,
        last if is_only or not table.is_numeric(last) else None,
    ]
    return next((c for c in spare if c is not None and c not in inputs), None)


def _answers_in(table: Table, column: int, labels: Sequence[str | int]) -> np.ndarray:
    """Numbers or names, with NaN or None where there is no answer."""
    is_named = any(isinstance(label, str) and is_number(label) for label in labels)
    if table.share_of_numbers(column) > 0.95 and not is_named:
        return table.numbers(column)
    codes, names = table.categories(column)
    return np.array([*names, None], object)[codes]


def _clear_placeholders(net: micronn.Network, inputs: Inputs, targets: list[int]) -> Reals | None:
    """The right answers, where the table has them, help to tell a real event from a placeholder.

    Returns them, as codes if they are classes.
    """
    table = inputs.table
    spare = [*targets, table.added_labels, table.own_columns[-1]]
    answers = next((c for c in spare if c is not None and c not in inputs.columns), None)
    if answers is not None and net.labels:
        codes = table.categories(answers)[0]
        inputs.clear_placeholders(labels=codes)
        return codes
    if answers is not None and table.is_numeric(answers):
        table.trusted.add(answers)  # nothing is learnt from them
        inputs.clear_placeholders([answers])
        return table.numbers(answers)[:, None]
    inputs.clear_placeholders()
    return None
