"""`micronn eval` and `micronn predict`, for a model of any form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from host_tools.data.archives import shown
from host_tools.data.cells import counted, listed, name_key, tidy
from host_tools.data.columns import model_columns, recording_column, target_columns
from host_tools.data.gestures import (
    gestures_of,
    labels_in_data,
    misfits,
    with_captures,
    with_one_catch_all,
)
from host_tools.data.inputs import model_values
from host_tools.data.names import TARGETS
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
from host_tools.data.sounds import are_sounds
from host_tools.data.tables import Missing, Table, TableSource, read_table
from host_tools.data.windows import some_windows
from host_tools.graph.model import GraphModel, as_rows
from host_tools.graph.quantising.losses import Results
from host_tools.learners import open_whole, without_room
from host_tools.models import (
    AnyModel,
    Model,
    ModelSource,
    gives_chances,
    input_limits,
    integer_form,
)
from host_tools.notes import Notes
from host_tools.pixels import not_bytes
from host_tools.progress import Progress, quietly
from host_tools.train.gestures import gesture_results
from host_tools.train.results import anomaly_scores, run
from host_tools.train.scores import Scores, score, score_results
from host_tools.train.sound_answers import answers_for, sound_stack
from host_tools.train.sound_recipes import unit_of
from host_tools.train.sounds import names_of
from host_tools.train.stacked import (
    Stacked,
    check_bytes,
    has_numbered_classes,
    labels_of_data,
    read_stacked,
)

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
    pixels: str | None = None,
) -> Evaluation:
    """Score a model on tables, images or arrays.

    `target` is needed only if it differs from the training table's, and `pixels` only for images
    whose scale the model does not know.
    """
    model = without_room(open_whole(model))
    if _listens(model, data):
        return _evaluate_sounds(model, data, as_columns(target), progress)
    if stacked := _read_stacked(model, data, pixels):
        return _evaluate_stacked(model, stacked, progress)
    samples, table = _with_answers(model, data, target, missing, progress)
    notes = Notes.of(model)
    if notes.gesture:
        scores = score_results(gesture_results(model, samples.x), samples)
        return Evaluation(scores, "gesture", table.remarks)
    unit = "window" if notes.window else "row"
    return Evaluation(score(model, samples, progress), unit, table.remarks)


def predict(
    model: ModelSource,
    data: TableSource,
    progress: Progress = quietly,
    missing: Missing = (),
    pixels: str | None = None,
) -> pd.DataFrame:
    """A prediction for each row of a table, or each window, with any confidence or anomaly score.

    A row with a missing value gets an empty prediction, so that the others stay in line. The index
    is each row's line in the file, or the DataFrame's own; a window has that of its last row.
    So has a gesture, of which each capture holds one, and a longer stream any number.
    With several files, a column names each row's. `attrs["remarks"]` lists what was left out.
    Images and arrays get a prediction for each sample. So does a clip of sound, and a longer
    recording gets one for each of a board's answers, with its start and end in seconds.
    """
    model = without_room(open_whole(model))
    if _listens(model, data):
        return _predict_sounds(model, data, progress)
    if stacked := _read_stacked(model, data, pixels):
        return _predict_stacked(model, stacked, progress)
    notes = Notes.of(model)
    table = _read(data, model, notes, missing)
    samples = _samples(table, model, notes, [], "No prediction for", progress)
    table.remarks += _beyond_training(model, notes, [samples.x])
    frame = pd.DataFrame(_predictions(model, notes, samples.x, progress)).set_axis(samples.rows)
    index = data.index if isinstance(data, pd.DataFrame) else pd.Index(table.lines, name="line")
    rows = samples.rows if notes.is_streamed else np.arange(len(index))
    frame = frame.reindex(rows).set_axis(index[rows])
    if len(table.files) > 1:
        frame["file"] = np.array([_as_path(file) for file in table.files], object)[
            table.file_of_row[rows]
        ]
    if notes.is_streamed or len(table.files) > 1:
        frame["line"] = table.lines[rows]
    frame.attrs["remarks"] = table.remarks
    return frame


def inputs_for(model: ModelSource, data: TableSource, pixels: str | None = None) -> np.ndarray:
    """[row, input] in the model's units, from any data that `predict` takes."""
    model = without_room(open_whole(model))
    if _listens(model, data):
        return sound_stack(model, data).rows
    if stacked := _read_stacked(model, data, pixels):
        return np.concatenate(list(stacked.blocks()))
    notes = Notes.of(model)
    return _samples(_read(data, model, notes, ()), model, notes, [], "Dropped", quietly).x


def labelled_inputs(
    source: ModelSource, data: TableSource
) -> tuple[Iterable[np.ndarray], np.ndarray]:
    """A classifier's inputs in blocks of rows, and each row's class, from data that `eval` takes.

    A class is an index into the model's labels, or beyond them for one that it lacks.
    """
    model = without_room(open_whole(source))
    labels = model.labels or []
    if _listens(model, data):
        answers = answers_for(model, data, True)
        names = names_of(answers.sounds, [])
        return [answers.x], _indices(answers.files, names, labels, "the data", [])[0]
    if stacked := _read_stacked(model, data, None):
        _require_answers(stacked)
        return stacked.blocks(), _stack_labels(model, stacked, labels)[0]
    samples, _ = _with_answers(model, data, (), (), quietly)
    if samples.notes.gesture:
        samples = samples.take(np.flatnonzero(~misfits(samples.x)))
    return [samples.x], samples.y


def _with_answers(
    model: Model,
    data: TableSource,
    target: Column | Sequence[Column],
    missing: Missing,
    progress: Progress,
) -> tuple[Samples, Table]:
    notes, target = Notes.of(model), as_columns(target)
    table = _read(data, model, notes, missing, names_among(target))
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
    return _samples(table, model, notes, targets, "Dropped", progress), table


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


def _listens(model: AnyModel, data: TableSource) -> bool:
    if not (recipe := Notes.of(model).sound) and are_sounds(data):
        raise ValueError(
            "the model takes no sound: train it on WAV files, or import it with --sound"
        )
    return bool(recipe)


def _evaluate_sounds(
    model: AnyModel, data: TableSource, target: list[Column], progress: Progress
) -> Evaluation:
    if not model.labels:
        raise ValueError("only a classifier is scored on sounds: import it with --labels")
    answers = answers_for(model, data, True, progress)
    names, remarks = names_of(answers.sounds, target), answers.sounds.remarks
    if not len(answers.x):
        raise ValueError("there is nothing to score, as the model heard nothing in the files")
    y, labels = _indices(answers.files, names, model.labels, "the data", remarks)
    notes = Notes.of(model)
    samples = Samples(answers.x, y, labels, None, notes, np.arange(len(y)))
    return Evaluation(score_results(answers.results, samples), unit_of(notes.sound), remarks)


def _predict_sounds(model: AnyModel, data: TableSource, progress: Progress) -> pd.DataFrame:
    answers = answers_for(model, data, progress=progress)
    frame = pd.DataFrame(_columns(model, Notes.of(model), answers.results))
    if len(paths := answers.sounds.paths) > 1:
        frame["file"] = [_as_path(shown(paths[at])) for at in answers.files]
    if not answers.are_clips:
        frame["start"], frame["end"] = answers.seconds.round(3).T
    frame.attrs["remarks"] = answers.sounds.remarks
    return frame


def _read_stacked(model: AnyModel, data: TableSource, pixels: str | None) -> Stacked | None:
    stacked = read_stacked(model, data, "test", pixels)
    if not stacked and pixels is not None:
        raise ValueError("--pixels is for images and arrays: for a table, import the model with it")
    if stacked:
        notes = Notes.of(model)
        if notes.has_recipe:
            raise ValueError("a model of windows, words or anomalies takes only tables")
        check_bytes(model, stacked.stack.rows)
        stacked.stack.remarks += _beyond_training(model, notes, stacked.blocks())
    return stacked


def _evaluate_stacked(model: AnyModel, stacked: Stacked, progress: Progress) -> Evaluation:
    stack, labels, outputs = stacked.stack, None, model.sizes[-1]
    stack.remarks += not_bytes(model, stacked.pixels) if stacked.pixels else []
    answers, notes = _require_answers(stacked), Notes.of(model)
    if model.labels:
        y, labels = _stack_labels(model, stacked, model.labels)
    elif answers.dtype.kind not in "biuf" or answers[0].size != outputs:
        raise ValueError(
            f"the model gives {counted(outputs, 'number')}, which the answers in {stack.source} "
            "do not: if it is a classifier, import it with --labels"
        )
    else:
        y = as_rows(answers, outputs, "answer").astype(float)
        if len(notes.targets) != outputs:
            notes.targets = [f"output {number + 1}" for number in range(outputs)]
    samples = Samples(stack.rows, y, labels, None, notes, np.arange(len(y)))
    scores = score_results(stacked.results(model, progress), samples)
    return Evaluation(scores, "image" if stack.are_images else "sample", stack.remarks)


def _require_answers(stacked: Stacked) -> np.ndarray:
    stack = stacked.stack
    if stack.answers is None:
        raise ValueError(
            f"{stack.source} has no right answers: put each class in a folder of its own, "
            "or give an array of answers beside the array of samples"
        )
    return stack.answers


def _stack_labels(
    model: AnyModel, stacked: Stacked, known: list[Label]
) -> tuple[np.ndarray, list[Label]]:
    """The answers may be names, numbers of classes, or one-hot rows."""
    stack, answers = stacked.stack, np.asarray(stacked.stack.answers)
    answers = answers.reshape(len(answers), -1)
    if answers.shape[1] not in (1, len(known)):
        raise ValueError(
            f"{stack.source} has answers of {answers.shape[1]} values, for {len(known)} classes"
        )
    if answers.shape[1] > 1:
        return answers.argmax(axis=1), known
    names, codes = np.unique(answers[:, 0], return_inverse=True)
    are_numbers = names.dtype.kind in "biuf" and set(names) <= set(range(len(known)))
    if are_numbers and not set(names) <= set(known):
        return answers[:, 0].astype(int), known
    if not has_numbered_classes(model, stack):  # or else a board's answers are the ones to score
        known = labels_of_data(model, stacked) or known
    texts = (names.astype(int) if are_numbers else names).astype(str).tolist()
    return _indices(codes, texts, known, stack.source, stack.remarks)


def _predict_stacked(model: AnyModel, stacked: Stacked, progress: Progress) -> pd.DataFrame:
    frame = pd.DataFrame(_columns(model, Notes.of(model), stacked.results(model, progress)))
    if stacked.stack.files:
        frame["file"] = list(map(_as_path, stacked.stack.files))
    frame.attrs["remarks"] = stacked.stack.remarks
    return frame


def _read(
    data: TableSource, model: Model, notes: Notes, missing: Missing, names: Sequence[str] = ()
) -> Table:
    # If the recordings that it learnt from were in no column, they were files and captures.
    is_unwritten = not notes.unused or (notes.targets and not notes.target_at)
    has_captures = bool(notes.gesture or (notes.window and notes.group and is_unwritten))
    labels = labels_in_data(model.labels or [], notes)
    return read_table(data, [*notes.names, *names], missing, labels, has_captures)


def _samples(
    table: Table, model: Model, notes: Notes, targets: list[int], fate: str, progress: Progress
) -> Samples:
    """The rows or windows that the model can answer. `fate` says what becomes of other rows."""
    others = targets
    if not targets and not notes.columns and not notes.has_recipe:
        others = label_columns(model, table)
        table.remarks += [f"Left out {table.title(c)}: taken to be the target." for c in others]
    columns = model_columns(table, notes, notes.readings(model), others)
    limits = partial(_limits, model) if _has_limits(model) and not notes.is_streamed else None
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


def _as_path(file: str) -> str:
    """A file's name, such that a spreadsheet does not take it for a formula."""
    return f"./{file}" if file.startswith(("=", "+", "-", "@")) else file


def _has_limits(model: AnyModel) -> bool:
    return bool(model.bits or getattr(model, "ranges", None) or getattr(model, "calibration", None))


def _limits(model: AnyModel) -> list[tuple[float, float]]:
    # A graph's codes end just beyond its data, where a network's end at least half as far again.
    return input_limits(integer_form(model), 1.5 if isinstance(model, GraphModel) else 1)


def _beyond_training(model: AnyModel, notes: Notes, blocks: Iterable[np.ndarray]) -> list[str]:
    """A remark on the samples that a board would saturate, unless the model looks out for those."""
    if notes.modes or notes.gesture or not _has_limits(model):
        return []
    lows, highs = np.array(_limits(model)).T
    count = sum(int(((x < lows) | (x > highs)).any(axis=1).sum()) for x in blocks)
    remark = f"Far outside the training range, and so unreliable: {counted(count, 'prediction')}."
    return [remark] if count else []


def _recordings(table: Table, notes: Notes) -> np.ndarray | None:
    """What keeps a window within one recording, if the table has that."""
    if not notes.is_streamed:
        return None
    column = next(iter(table.columns_named(notes.group)), recording_column(table))
    return None if column is None else table.categories(column)[0]


def _predictions(model: Model, notes: Notes, x: np.ndarray, progress: Progress) -> dict[str, Any]:
    if notes.modes:
        scores = anomaly_scores(model, x, progress)
        codes = (scores > notes.threshold).astype(int)
        return {"prediction": pd.Categorical.from_codes(codes, _VERDICTS), "score": scores}
    results = gesture_results(model, x) if notes.gesture else run(model, x, progress)
    return _columns(model, notes, results)


def _columns(model: AnyModel, notes: Notes, results: Results) -> dict[str, Any]:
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
    if gives_chances(model):
        chances = outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
        columns["confidence"] = chances[np.arange(len(chances)), results.classes].round(4)
    return columns


def _match_labels(
    table: Table, column: int, known: list[Label], notes: Notes
) -> tuple[np.ndarray, list[Label]]:
    place = f"{table.source}: {table.title(column)}"
    codes, names = label_codes(table, column, known)
    return _indices(codes, with_one_catch_all(names, known, notes), known, place, table.remarks)


def _indices(
    codes: np.ndarray, names: list[str], known: list[Label], place: str, remarks: list[str]
) -> tuple[np.ndarray, list[Label]]:
    """Each row's index into the model's labels followed by the data's other ones, or -1."""
    index_of = {name_key(label): index for index, label in enumerate(known)}
    if len(index_of) < len(known):
        raise ValueError("some of the model's labels differ only in case or spaces: rename them")
    used = {name_key(names[code]): names[code] for code in np.unique(codes[codes >= 0])}
    strangers = [name for key, name in used.items() if key not in index_of]
    if len(strangers) == len(used) or len(strangers) > MAX_CLASSES:
        raise ValueError(
            f"{place} holds {listed(strangers, 5) or 'nothing'}, "
            f"but the model's labels are {listed(known)}"
        )
    if strangers:
        remarks.append(f"The model lacks {listed(strangers)}: those rows count as wrong.")
    index_of |= {name_key(name): index for index, name in enumerate(strangers, len(known))}
    indices = np.array([*(index_of.get(name_key(name), -1) for name in names), -1])
    return indices[codes], [*known, *strangers]
