"""`micronn import`: a foreign model, with its ranges measured on the user's data."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import micronn
from host_tools.data.cells import name_key
from host_tools.data.columns import model_columns
from host_tools.data.folders import table_files
from host_tools.data.inputs import Inputs
from host_tools.data.names import TARGETS
from host_tools.data.tables import Missing, Table, TableSource, read_table
from host_tools.graph.chain import Array
from host_tools.graph.model import GraphModel
from host_tools.importers import read_model
from host_tools.notes import Notes
from host_tools.train import fidelity


def import_model(
    path: str | Path,
    calibrate: Any = None,
    labels: Sequence[str | int] | None = None,
    report: Callable[[str], object] | None = None,
    missing: Missing = (),
) -> micronn.Network:
    """Convert an .onnx or .tflite file.

    `calibrate` is typical input, which quantising needs: rows of numbers, a DataFrame or the path
    of a table. `labels` names the classes in output order, and makes a classifier of a model that
    ends in raw scores. `report` is told of each row and column of the table that is left out.
    `missing` has the table's values for no reading, as `train` takes them.
    """
    net = read_model(path, labels)
    if isinstance(net, GraphModel):
        net.check()
    if calibrate is not None:
        for remark in _calibrate(net, calibrate, missing):
            if report:
                report(remark)
    return net


def _calibrate(net: micronn.Network, data: Any, missing: Missing = ()) -> list[str]:
    """Set a network's ranges from rows or a table, and measure its integer forms on them.

    Returns remarks on what was left out of a table.
    """
    remarks: list[str] = []
    y = None
    if isinstance(data, pd.DataFrame) or table_files(data):
        data, y, remarks = _read_inputs(net, data, missing)
    if isinstance(net, GraphModel):
        net.calibrate(_checked(data, net.sizes[0]))
    else:  # the data is finer than a quantised file's one range for each tensor, so that goes
        fidelity.calibrate(net, _checked(data, net.sizes[0]), y=y)
    return remarks


calibrate = _calibrate  # `import_model` has an argument of this name


def from_sklearn(estimator: Any) -> micronn.Network:
    """Convert a fitted estimator or pipeline. Its `calibrate` measures as `import` does."""
    from host_tools.importers import scikit

    net = scikit.from_sklearn(estimator)
    if not isinstance(net, GraphModel):
        net.calibrate = partial(_widen, net)  # type: ignore[method-assign]
    return net


def _widen(net: micronn.Network, xs: Any, ys: Any = None) -> None:
    y = None if ys is None or net.labels else np.asarray(ys, float).reshape(len(xs), -1)
    fidelity.calibrate(net, _checked(xs, net.sizes[0]), widen=True, y=y)


def _checked(data: Any, size: int) -> Array:
    try:
        rows = np.asarray(data, float)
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
) -> tuple[Array, Array | None, list[str]]:
    """The inputs, the answers if the table has them as numbers, and remarks."""
    notes = Notes.of(net)
    table = read_table(source, notes.columns, missing, net.labels or ())
    # skl2onnx rewrites a column's name as an identifier: take back the table's spelling.
    spellings = {re.sub(r"\W", "_", name): name for name in table.names}
    notes.columns = [
        name if table.columns_named(name) else spellings.get(name, name) for name in notes.columns
    ]
    targets = [] if notes.columns and table.has_header else _label_columns(net, table)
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


def _clear_placeholders(net: micronn.Network, inputs: Inputs, targets: list[int]) -> Array | None:
    """The right answers, where the table has them, help to tell a real event from a placeholder.

    Returns those of a regressor.
    """
    table = inputs.table
    spare = [*targets, table.added_labels, table.own_columns[-1]]
    answers = next((c for c in spare if c is not None and c not in inputs.columns), None)
    if answers is not None and net.labels:
        inputs.clear_placeholders(labels=table.categories(answers)[0])
    elif answers is not None and table.is_numeric(answers):
        table.trusted.add(answers)  # nothing is learnt from them
        inputs.clear_placeholders([answers])
        return table.numbers(answers)[:, None]
    else:
        inputs.clear_placeholders()
    return None


def _label_columns(net: micronn.Network, table: Table) -> list[int]:
    """Label columns that would pass for inputs. `model_columns` itself drops a spare last one."""
    width = len(table.own_columns)
    if width <= net.sizes[0]:
        return []
    if named := [
        column for name in TARGETS for column in table.columns_named(name) if column < width
    ]:
        return named
    if net.labels and width == net.sizes[0] + 1 and table.is_numeric(width - 1):
        first, last = (len(table.categories(column)[1]) for column in (0, width - 1))
        if first == len(net.labels) != last:
            return [0]
    return []
