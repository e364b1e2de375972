"""`micronn eval` and `micronn predict`, for a model of any form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from host_tools.data.archives import shown
from host_tools.data.cells import counted, tidy
from host_tools.data.gestures import (
    misfits,
)
from host_tools.data.samples import (
    Column,
    Samples,
    as_columns,
)
from host_tools.data.sounds import are_sounds
from host_tools.data.tables import Missing, TableSource
from host_tools.graph.model import as_rows
from host_tools.graph.quantising.losses import Results
from host_tools.learners import open_whole, without_room
from host_tools.models import (
    AnyModel,
    Model,
    ModelSource,
    gives_chances,
)
from host_tools.notes import Notes
from host_tools.pixels import not_bytes
from host_tools.progress import Progress, quietly
from host_tools.train.gestures import gesture_results
from host_tools.train.matching import label_indices, require_answers, stack_labels
from host_tools.train.results import anomaly_scores, run
from host_tools.train.saturation import beyond_training
from host_tools.train.scores import Scores, score, score_results
from host_tools.train.sound_answers import answers_for, sound_stack
from host_tools.train.sound_recipes import unit_of
from host_tools.train.sounds import names_of
from host_tools.train.stacked import (
    Stacked,
    check_bytes,
    read_stacked,
)
from host_tools.train.table_samples import read_for, samples_in, with_answers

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
    samples, table = with_answers(model, data, target, missing, progress)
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
    table = read_for(data, model, notes, missing)
    samples = samples_in(table, model, notes, [], "No prediction for", progress)
    table.remarks += beyond_training(model, notes, [samples.x])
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
    return samples_in(read_for(data, model, notes, ()), model, notes, [], "Dropped", quietly).x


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
        return [answers.x], label_indices(answers.files, names, labels, "the data", [])[0]
    if stacked := _read_stacked(model, data, None):
        require_answers(stacked)
        return stacked.blocks(), stack_labels(model, stacked, labels)[0]
    samples, _ = with_answers(model, data, (), (), quietly)
    if samples.notes.gesture:
        samples = samples.take(np.flatnonzero(~misfits(samples.x)))
    return [samples.x], samples.y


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
    y, labels = label_indices(answers.files, names, model.labels, "the data", remarks)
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
        stacked.stack.remarks += beyond_training(model, notes, stacked.blocks())
    return stacked


def _evaluate_stacked(model: AnyModel, stacked: Stacked, progress: Progress) -> Evaluation:
    stack, labels, outputs = stacked.stack, None, model.sizes[-1]
    stack.remarks += not_bytes(model, stacked.pixels) if stacked.pixels else []
    answers, notes = require_answers(stacked), Notes.of(model)
    if model.labels:
        y, labels = stack_labels(model, stacked, model.labels)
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


def _predict_stacked(model: AnyModel, stacked: Stacked, progress: Progress) -> pd.DataFrame:
    frame = pd.DataFrame(_columns(model, Notes.of(model), stacked.results(model, progress)))
    if stacked.stack.files:
        frame["file"] = list(map(_as_path, stacked.stack.files))
    frame.attrs["remarks"] = stacked.stack.remarks
    return frame


def _as_path(file: str) -> str:
    """A file's name, such that a spreadsheet does not take it for a formula."""
    return f"./{file}" if file.startswith(("=", "+", "-", "@")) else file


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
