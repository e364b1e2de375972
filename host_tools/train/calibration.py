"""`micronn import`: a foreign model, with its ranges measured on the user's data."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import micronn
from host_tools.data.cells import name_key
from host_tools.data.columns import model_columns, presence
from host_tools.data.tables import Table, TableSource, read_table
from host_tools.graph.chain import Array
from host_tools.importers import read_model
from host_tools.notes import Notes

SAMPLE_ROWS = 500
TARGET_NAMES = ("class", "label", "target")


def import_model(
    path: str | Path,
    calibrate: Any = None,
    labels: Sequence[str | int] | None = None,
    report: Callable[[str], object] | None = None,
) -> micronn.Network:
    """Convert an .onnx or .tflite file.

    `calibrate` is typical input, which quantising needs: rows of numbers, a DataFrame or the path
    of a table. `labels` names the classes in output order, and makes a classifier of a model that
    ends in raw scores. `report` is told of each row and column of the table that is left out.
    """
    net = read_model(path, labels)
    if calibrate is not None:
        for remark in calibrate_on(net, calibrate):
            if report:
                report(remark)
    return net


def calibrate_on(net: micronn.Network, data: Any) -> list[str]:
    """Set `net.ranges` from rows or a table. Returns remarks on what was left out of a table."""
    remarks: list[str] = []
    if isinstance(data, str | Path | pd.DataFrame):
        data, remarks = _read_inputs(net, data)
    rows = _checked(data, net.sizes[0])
    # The engine is pure Python, so it gets a sample that includes each input's extremes.
    sample = np.random.default_rng(0).permutation(len(rows))[:SAMPLE_ROWS]
    chosen = np.unique(np.hstack([sample, rows.argmin(axis=0), rows.argmax(axis=0)]))
    net.ranges = None  # the data is finer than a quantised file's one range for each tensor
    net.calibrate(rows[chosen].tolist())
    return remarks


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


def _read_inputs(net: micronn.Network, source: TableSource) -> tuple[Array, list[str]]:
    notes = Notes.of(net)
    table = read_table(source, notes.columns)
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
    net.notes = notes.to_json()
    rows = table.matrix(columns)
    return rows[table.complete_rows(presence(rows, columns))], table.remarks


def _label_columns(net: micronn.Network, table: Table) -> list[int]:
    """Label columns that would pass for inputs. `model_columns` itself drops a spare last one."""
    if len(table.names) <= net.sizes[0]:
        return []
    if named := [column for name in TARGET_NAMES for column in table.columns_named(name)]:
        return named
    if net.labels and len(table.names) == net.sizes[0] + 1 and table.is_numeric(-1):
        first, last = (len(table.categories(column)[1]) for column in (0, -1))
        if first == len(net.labels) != last:
            return [0]
    return []
