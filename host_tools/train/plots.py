"""The picture that `train --plot` draws."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from host_tools.data.splits import some_rows
from host_tools.files import replacing
from host_tools.ownership import PLOT_TITLE
from host_tools.train.fitter import Curve
from host_tools.train.scores import ClassScores, RegressionScores, Scores

_MOST_NAMED_LABELS = 20
_MOST_POINTS = 3000


def draw_training(
    path: str | Path, curve: Curve, scores: Scores, truth: np.ndarray, outputs: np.ndarray
) -> Figure:
    """The learning curve, beside the confusion matrix or the residuals."""
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(11, 4.5), layout="constrained")
        left, right = figure.subplots(1, 2)
        _draw_curve(left, curve)
        if isinstance(scores, ClassScores):
            _draw_confusion(right, scores)
        elif isinstance(scores, RegressionScores):
            _draw_residuals(right, scores, truth, outputs)
        _save(figure, path)
    return figure


def draw_anomalies(path: str | Path, scores: np.ndarray, threshold: int) -> None:
    """The scores of normal samples, against the threshold."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(scores, ".", label="score")
    axes.axhline(threshold, color="red", label="threshold")
    axes.set(title="Normal samples", xlabel="sample", ylabel="anomaly score", ylim=0)
    axes.legend()
    _save(figure, path)


def _save(figure: Figure, path: str | Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=120, metadata={"Title": PLOT_TITLE})


def _draw_curve(axes: Axes, curve: Curve) -> None:
    axes.plot(curve.steps, curve.training_loss, marker=".", label="training")
    if curve.held_out_loss:
        axes.plot(curve.steps, curve.held_out_loss, marker=".", label="held out")
    axes.set(title="Learning curve", xlabel=curve.unit, ylabel="loss")
    if max(curve.training_loss) > 100 * min(curve.training_loss) > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")  # the default one writes math, which is off
    axes.legend()


def _draw_confusion(axes: Axes, scores: ClassScores) -> None:
    counts = np.array(scores.confusion)
    axes.imshow(counts, cmap="Blues")
    axes.set(title=f"Accuracy {scores.accuracy:.1%}", xlabel="predicted", ylabel="true")
    if len(counts) <= _MOST_NAMED_LABELS:
        names = [str(label)[:20] for label in scores.labels]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, counts[row, column], color=colour, ha="center", va="center")


def _draw_residuals(
    axes: Axes, scores: RegressionScores, truth: np.ndarray, outputs: np.ndarray
) -> None:
    rows = some_rows(len(truth), _MOST_POINTS)
    pairs = zip(truth[rows].T, outputs[rows].T, strict=True)
    dots = [axes.scatter(true, predicted - true, s=10) for true, predicted in pairs]
    axes.axhline(0, color="grey", linewidth=1)
    axes.set(title=f"Residuals, R² {scores.r2:.4f}", xlabel="true", ylabel="predicted - true")
    axes.legend(dots, [target.name for target in scores.targets])
