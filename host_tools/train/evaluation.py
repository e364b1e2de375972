"""`micronn eval` and `micronn predict`, for a model of either form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from host_tools.data.cells import counted, listed, name_key, tidy
from host_tools.data.columns import model_columns, recording_column, target_columns
from host_tools.data.inputs import model_values
from host_tools.data.samples import (
    MAX_CLASSES,
    Column,
    Label,
    Samples,
    added_recordings,
    as_columns,
    find_all,
    label_codes,
    names_among,
)
from host_tools.data.tables import Missing, Table, TableSource, read_table
from host_tools.data.windows import some_windows
from host_tools.models import Model, ModelSource, input_limits, integer_form, open_model
from host_tools.notes import Notes
from host_tools.progress import Progress, quietly
from host_tools.train.results import anomaly_scores, run
from host_tools.train.scores import Scores, score

_VERDICTS = pd.Index(["normal", "anomaly"])


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    unit: str  # what was scored: a row or a window
    remarks: list[str]

    def as_dict(self) -> dict[str, Any]:
        """What `eval --json` prints."""
        return {**self.scores.as_dict(), "remarks": self.remarks}


def evaluate(
    model: ModelSource,
    data: TableSource,
    target: Column | Sequence[Column] = (),
    progress: Progress = quietly,
    missing: Missing = (),
) -> Evaluation:
    """Score a model on a table. `target` is needed only if it differs from the training table's."""
    model = open_model(model)
    notes, target = Notes.of(model), as_columns(target)
    table = _read(data, model, notes, missing, names_among(target))
    count = 0 if notes.modes else 1 if model.labels else model.sizes[-1]
    targets = find_all(table, target)
    if count and not targets:
        targets = target_columns(table, notes, count)
    if len(targets) != count:
        raise ValueError(f"the model needs {counted(count, 'target')}, not {len(targets)}")
    notes = replace(notes, targets=[table.names[column] for column in targets])
    samples = _samples(table, model, notes, targets, "Dropped", progress)
    unit = "window" if notes.window else "row"
    return Evaluation(score(model, samples, progress), unit, table.remarks)


def predict(
    model: ModelSource,
    data: TableSource,
    progress: Progress = quietly,
    missing: Missing = (),
) -> pd.DataFrame:
    """A prediction for each row of a table, or each window, with any confidence or anomaly score.

    A row with a missing value gets an empty prediction, so that the others stay in line. The index
    is each row's line in the file, or the DataFrame's own; a window has that of its last row.
    With several files, a column names each row's. `attrs["remarks"]` lists what was left out.
    """
    model = open_model(model)
    notes = Notes.of(model)
    table = _read(data, model, notes, missing)
    samples = _samples(table, model, notes, [], "No prediction for", progress)
    table.remarks += _beyond_training(model, notes, samples.x)
    frame = pd.DataFrame(_predictions(model, notes, samples.x, progress)).set_axis(samples.rows)
    index = data.index if isinstance(data, pd.DataFrame) else pd.Index(table.lines, name="line")
    rows = samples.rows if notes.window else np.arange(len(index))
    frame = frame.reindex(rows).set_axis(index[rows])
    if len(table.files) > 1:
        frame["file"] = np.array([_as_path(file) for file in table.files], object)[
            table.file_of_row[rows]
        ]
    if notes.window or len(table.files) > 1:
        frame["line"] = table.lines[rows]
    frame.attrs["remarks"] = table.remarks
    return frame


def _read(
    data: TableSource, model: Model, notes: Notes, missing: Missing, names: Sequence[str] = ()
) -> Table:
    # If the recordings that it learnt from were in no column, they were files and captures.
    is_unwritten = not notes.unused or (notes.targets and not notes.target_at)
    has_captures = bool(notes.window and notes.group and is_unwritten)
    return read_table(data, [*notes.names, *names], missing, model.labels or (), has_captures)


def _samples(
    table: Table, model: Model, notes: Notes, targets: list[int], fate: str, progress: Progress
) -> Samples:
    """The rows or windows that the model can answer. `fate` says what becomes of other rows."""
    columns = model_columns(table, notes, notes.readings(model), targets)
    limits = partial(_limits, model) if _has_limits(model) and not notes.window else None
    x, y, present = model_values(table, notes, columns, [] if model.labels else targets, limits)
    labels = None
    if model.labels and targets:
        y, labels = _match_labels(table, targets[0], model.labels)
        present[targets[0]] = y >= 0
    groups, rows = _recordings(table, notes), np.arange(len(x))
    samples = Samples(x, y, labels, groups, notes, rows, added_recordings(table))
    samples = samples.take(table.complete_rows(present, fate))
    return some_windows(samples, progress=progress, remarks=table.remarks)


def _as_path(file: str) -> str:
    """A file's name, such that a spreadsheet does not take it for a formula."""
    return f"./{file}" if file.startswith(("=", "+", "-", "@")) else file


def _has_limits(model: Model) -> bool:
    return bool(model.bits or getattr(model, "ranges", None))


def _limits(model: Model) -> list[tuple[float, float]]:
    return input_limits(integer_form(model))


def _beyond_training(model: Model, notes: Notes, x: np.ndarray) -> list[str]:
    """A remark on the samples that a board would saturate. For an anomaly model that is no news."""
    if notes.modes or not _has_limits(model):
        return []
    lows, highs = np.array(_limits(model)).T
    count = int(((x < lows) | (x > highs)).any(axis=1).sum())
    remark = f"Far outside the training range, and so unreliable: {counted(count, 'prediction')}."
    return [remark] if count else []


def _recordings(table: Table, notes: Notes) -> np.ndarray | None:
    """What keeps a window within one recording, if the table has that."""
    if not notes.window:
        return None
    column = next(iter(table.columns_named(notes.group)), recording_column(table))
    return None if column is None else table.categories(column)[0]


def _predictions(model: Model, notes: Notes, x: np.ndarray, progress: Progress) -> dict[str, Any]:
    if notes.modes:
        scores = anomaly_scores(model, x, progress)
        codes = (scores > notes.threshold).astype(int)
        return {"prediction": pd.Categorical.from_codes(codes, _VERDICTS), "score": scores}
    results = run(model, x, progress)
    outputs = results.outputs
    if not model.labels:
        if outputs.shape[1] == 1:
            return {"prediction": outputs[:, 0]}
        is_named = len(set(notes.targets)) == outputs.shape[1]
        names = map(tidy, notes.targets) if is_named else range(1, outputs.shape[1] + 1)
        return {f"prediction_{name}": values for name, values in zip(names, outputs.T, strict=True)}
    columns: dict[str, Any] = {
        "prediction": pd.Categorical.from_codes(results.classes, model.labels)
    }
    if model.activations[-1] in ("softmax", "sigmoid"):
        chances = outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
        columns["confidence"] = chances[np.arange(len(chances)), results.classes].round(4)
    return columns


def _match_labels(table: Table, column: int, known: list[Label]) -> tuple[np.ndarray, list[Label]]:
    """Each row's index into the model's labels followed by the table's other ones, or -1."""
    codes, names = label_codes(table, column, known)
    index_of = {name_key(label): index for index, label in enumerate(known)}
    if len(index_of) < len(known):
        raise ValueError("some of the model's labels differ only in case or spaces: rename them")
    used = [names[code] for code in np.unique(codes[codes >= 0])]
    strangers = [name for name in used if name_key(name) not in index_of]
    if len(strangers) == len(used) or len(strangers) > MAX_CLASSES:
        raise ValueError(
            f"{table.source}: {table.title(column)} holds {listed(strangers, 5) or 'nothing'}, "
            f"but the model's labels are {listed(known)}"
        )
    if strangers:
        table.remarks.append(f"The model lacks {listed(strangers)}: those rows count as wrong.")
    index_of |= {name_key(name): index for index, name in enumerate(strangers, len(known))}
    indices = np.array([*(index_of.get(name_key(name), -1) for name in names), -1])
    return indices[codes], [*known, *strangers]
