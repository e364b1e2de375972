"""How close a model's results are to the right answers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from host_tools.data.samples import Label, Samples
from host_tools.models import Model
from host_tools.notes import Notes
from host_tools.progress import Progress, quietly
from host_tools.train.results import Results, anomaly_scores, run


@dataclass(frozen=True)
class ClassScores:
    rows: int
    accuracy: float
    labels: list[Label]
    confusion: list[list[int]]  # [true label][predicted label]

    def as_dict(self) -> dict[str, Any]:
        return {"task": "classify", **asdict(self)}


@dataclass(frozen=True)
class TargetScores:
    name: str
    r2: float
    rmse: float
    mae: float
    max_error: float


@dataclass(frozen=True)
class RegressionScores:
    rows: int
    r2: float  # the mean over the targets
    targets: list[TargetScores]

    def as_dict(self) -> dict[str, Any]:
        return {"task": "regress", **asdict(self)}


@dataclass(frozen=True)
class AnomalyScores:
    rows: int
    anomalous: float  # the share that is flagged
    threshold: int
    median_score: int
    highest_score: int

    def as_dict(self) -> dict[str, Any]:
        return {"task": "anomaly", **asdict(self)}


Scores = ClassScores | RegressionScores | AnomalyScores


def score(model: Model, samples: Samples, progress: Progress = quietly) -> Scores:
    """A classifier's labels must be the first of the samples' labels, in the same order."""
    if threshold := Notes.of(model).threshold:
        scores = anomaly_scores(model, samples.x, progress)
        flagged, median = float((scores > threshold).mean()), int(np.median(scores))
        return AnomalyScores(len(scores), flagged, threshold, median, int(scores.max()))
    return score_results(run(model, samples.x, progress), samples)


def score_results(results: Results, samples: Samples) -> ClassScores | RegressionScores:
    if samples.labels:
        return _class_scores(samples.y, results.classes, samples.labels)
    columns = zip(samples.notes.targets, samples.y.T, results.outputs.T, strict=True)
    targets = [_target_scores(*column) for column in columns]
    return RegressionScores(len(samples), float(np.mean([t.r2 for t in targets])), targets)


def _class_scores(truth: np.ndarray, chosen: np.ndarray, labels: Sequence[Label]) -> ClassScores:
    confusion = np.zeros((len(labels), len(labels)), int)
    np.add.at(confusion, (truth, chosen), 1)
    accuracy = float((truth == chosen).mean())
    return ClassScores(len(truth), accuracy, list(labels), confusion.tolist())


def _target_scores(name: str, truth: np.ndarray, predicted: np.ndarray) -> TargetScores:
    errors = abs(predicted - truth)
    squared = float((errors**2).mean())
    # As in the engine's score, a constant target gives 1 if it is hit, and otherwise 0.
    r2 = 1 - squared / truth.var() if np.ptp(truth) else squared == 0
    return TargetScores(name, float(r2), squared**0.5, float(errors.mean()), float(errors.max()))
