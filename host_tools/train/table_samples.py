"""A table's rows, windows or gestures, as the samples that a trained model takes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from host_tools.data.cells import counted
from host_tools.data.columns import model_columns, recording_column, target_columns
from host_tools.data.gestures import (
    gestures_of,
    labels_in_data,
    with_captures,
    with_one_catch_all,
)
from host_tools.data.inputs import model_values
from host_tools.data.names import TARGETS
from host_tools.data.samples import (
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
from host_tools.models import (
    AnyModel,
    Model,
)
from host_tools.notes import Notes
from host_tools.progress import Progress
from host_tools.train.matching import label_indices
from host_tools.train.saturation import has_limits, saturation_limits


def read_for(
    data: TableSource, model: Model, notes: Notes, missing: Missing, names: Sequence[str] = ()
) -> Table:
    # If the recordings that it learnt from were in no column, they were files and captures.
    is_unwritten = not notes.unused or (notes.targets and not notes.target_at)
    has_captures = bool(notes.gesture or (notes.window and notes.group and is_unwritten))
    labels = labels_in_data(model.labels or [], notes)
    return read_table(data, [*notes.names, *names], missing, labels, has_captures)


def samples_in(
    table: Table, model: Model, notes: Notes, targets: list[int], fate: str, progress: Progress
) -> Samples:
    """The rows or windows that the model can answer. `fate` says what becomes of other rows."""
    others = targets
    if not targets and not notes.columns and not notes.has_recipe:
        others = label_columns(model, table)
        table.remarks += [f"Left out {table.title(c)}: taken to be the target." for c in others]
    columns = model_columns(table, notes, notes.readings(model), others)
    limits = (
        partial(saturation_limits, model) if has_limits(model) and not notes.is_streamed else None
    )
    x, y, present = model_values(table, notes, columns, [] if model.labels else targets, limits)
    labels = None
    if model.labels and targets:
        y, labels = _match_labels(table, targets[0], labels_in_data(model.labels, notes), notes)
        labels[: len(model.labels)] = model.labels
        present[targets[0]] = y >= 0
    groups, rows = _recordings(table, notes), np.arange(len(x))
    samples = Samples(x, y, labels, groups, notes, rows, added_recordings(table))
    samples = samples.take(table.complete_rows(present, fate))
    if notes.gesture:
        return gestures_of(with_captures(samples, table), table.remarks)
    return some_windows(samples, progress=progress, remarks=table.remarks)


def with_answers(
    model: Model,
    data: TableSource,
    target: Column | Sequence[Column],
    missing: Missing,
    progress: Progress,
) -> tuple[Samples, Table]:
    notes, target = Notes.of(model), as_columns(target)
    table = read_for(data, model, notes, missing, names_among(target))
    count = 0 if notes.modes else 1 if model.labels else model.sizes[-1]
    targets = find_all(table, target)
    if count == 1 and not targets and not (notes.targets or notes.target_at):
        targets = label_columns(model, table)[:1]
        table.remarks += [f"Took {table.title(column)} as the target." for column in targets]
    if count > 1 and not targets and len(notes.targets) != count:
        _refuse_classes(model, table)
    if count and not targets:
        targets = target_columns(table, notes, count)
    if len(targets) != count:
        raise ValueError(f"the model needs {counted(count, 'target')}, not {len(targets)}")
    notes = replace(notes, targets=[table.names[column] for column in targets])
    return samples_in(table, model, notes, targets, "Dropped", progress), table


def label_columns(model: AnyModel, table: Table) -> list[int]:
    """Label columns that would pass for inputs. `model_columns` itself drops a spare last one."""
    width = len(table.own_columns)
    if width <= model.sizes[0]:
        return []
    if named := [
        column for name in TARGETS for column in table.columns_named(name) if column < width
    ]:
        return named
    if model.labels and width == model.sizes[0] + 1 and table.is_numeric(width - 1):
        first, last = (len(table.categories(column)[1]) for column in (0, width - 1))
        if first == len(model.labels) != last:
            return [0]
    return []


def _refuse_classes(model: AnyModel, table: Table) -> None:
    """A table with one column of answers cannot score several outputs."""
    spare = len(table.own_columns) - model.sizes[0]
    if spare == 1 or (spare < model.sizes[-1] and table.added_labels is not None):
        raise ValueError(
            f"the model gives {model.sizes[-1]} numbers, but {table.source} has one answer a row: "
            "if it is a classifier, import it with --labels"
        )


def _recordings(table: Table, notes: Notes) -> np.ndarray | None:
    """What keeps a window within one recording, if the table has that."""
    if not notes.is_streamed:
        return None
    column = next(iter(table.columns_named(notes.group)), recording_column(table))
    return None if column is None else table.categories(column)[0]


def _match_labels(
    table: Table, column: int, known: list[Label], notes: Notes
) -> tuple[np.ndarray, list[Label]]:
    place = f"{table.source}: {table.title(column)}"
    codes, names = label_codes(table, column, known)
    return label_indices(
        codes, with_one_catch_all(names, known, notes), known, place, table.remarks
    )
