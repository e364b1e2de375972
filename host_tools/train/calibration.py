"""`micronn import`: a foreign model, with its ranges measured on the user's data."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import micronn
from host_tools.data.arrays import fitted
from host_tools.data.cells import name_key
from host_tools.data.columns import model_columns
from host_tools.data.folders import table_files
from host_tools.data.inputs import Inputs
from host_tools.data.tables import Missing, TableSource, read_table
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Reals
from host_tools.importers import read_model
from host_tools.models import input_shape
from host_tools.notes import Notes, add_to_notes
from host_tools.progress import Progress, quietly
from host_tools.train import fidelity
from host_tools.train.evaluation import label_columns
from host_tools.train.pace import slow_until_calibrated
from host_tools.train.pixels import Pixels, pixels_for, take_bytes
from host_tools.train.stacked import Stacked, check_bytes, in_bytes, labels_of_folders, read_stacked

_FEW_SAMPLES = 10


def import_model(
    path: str | Path,
    calibrate: Any = None,
    labels: Sequence[str | int] | None = None,
    report: Callable[[str], object] | None = None,
    missing: Missing = (),
    *,
    pixels: str | None = None,
    dequantize: bool = False,
    progress: Progress = quietly,
) -> Any:
    """Convert an ONNX or TFLite file to a Network, or else to a graph model.

    `calibrate` is typical input, which quantising needs: rows of numbers, a DataFrame, or the path
    of a table, a NumPy file or a folder of images. `labels` names the classes in output order, and
    makes a classifier of a model that ends in raw scores. `report` is told of whatever is left out
    of the data. `missing` has a table's values for no reading, as `train` takes them. `pixels` is
    the scale in which the model was trained, such as "0..1", and makes it take bytes instead.
    `dequantize` gives the float form of a quantised file.
    """
    remarks: list[str] = []

    def read(labels: Sequence[str | int] | None) -> tuple[Any, Pixels | None]:
        model = read_model(path, labels, dequantize, remarks.append)
        is_in_part = isinstance(model, GraphModel) and model.has_codes and not model.bits
        if is_in_part and calibrate is not None:  # a board needs codes throughout
            model = read_model(path, labels, True)
        scale = None if pixels is None else pixels_for(model, pixels, remarks)
        if scale:
            take_bytes(model, scale)
        slow_until_calibrated(model)
        return model, scale

    model, scale = read(labels)
    if calibrate is not None:
        stacked = read_stacked(model, calibrate, "train")
        if stacked and labels is None and (found := labels_of_folders(model, stacked)):
            model, scale = read(found)
        remarks += _calibrate_on(model, stacked or calibrate, missing, scale, progress)
    if report:
        for remark in dict.fromkeys(remarks):  # the file may have been read twice
            report(remark)
    return model


def calibrate(model: Any, data: Any, missing: Missing = ()) -> list[str]:
    """Set a model's ranges from data of any kind, and measure its integer forms on it.

    Returns remarks on what was left out.
    """
    return _calibrate_on(model, read_stacked(model, data, "train") or data, missing)


def _calibrate_on(
    model: Any,
    data: Any,
    missing: Missing,
    folded: Pixels | None = None,
    progress: Progress = quietly,
) -> list[str]:
    """`folded` is the scale that the model had before it took bytes."""
    remarks: list[str] = []
    y = None
    if isinstance(data, Stacked):
        if data.pixels and data.pixels.are_bytes:
            add_to_notes(model, pixels=True)
        data, remarks = np.concatenate(list(data.blocks())), data.stack.remarks
    elif isinstance(data, pd.DataFrame) or table_files(data):
        data, y, remarks = _read_inputs(model, data, missing)
    elif isinstance(data, np.ndarray) and data.ndim > 2 and data[:1].size == model.sizes[0]:
        data = fitted(data, input_shape(model), "the data", remarks)
    rows = in_bytes(_checked(data, model.sizes[0]), folded, remarks)
    check_bytes(model, rows)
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
    fidelity.calibrate_imported(net, _checked(xs, net.sizes[0]).astype(float), widen=True, y=ys)


def _checked(data: Any, size: int) -> Reals:
    try:
        is_compact = isinstance(data, np.ndarray) and data.dtype in (np.uint8, np.float32)
        rows = data if is_compact else np.asarray(data, float)
    except (TypeError, ValueError):
        raise ValueError("calibration data must be rows of numbers, all of one length") from None
    if not rows.ndim or not rows.size:
        raise ValueError("the calibration data has no rows")
    rows = rows.reshape(len(rows), -1)
    if rows.shape[1] != size:
        raise ValueError(
            f"the model takes {size} inputs, but calibration rows have {rows.shape[1]}"
        )
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise ValueError(f"calibration row {finite.argmin()} holds NaN or infinity")
    return rows


def _read_inputs(
    net: micronn.Network, source: TableSource, missing: Missing
) -> tuple[Reals, Reals | None, list[str]]:
    """The inputs, the answers if the table has them as numbers, and remarks."""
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
        notes.targets = [table.names[column] for column in targets[:1]]
    inputs = Inputs(table, columns, asked=columns, numeric=True)
    answers = _clear_placeholders(net, inputs, targets)
    rows, complete = inputs.complete({})
    notes.missing = inputs.placeholders()
    net.notes = notes.to_json()
    return rows[complete], None if answers is None else answers[complete], table.remarks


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
