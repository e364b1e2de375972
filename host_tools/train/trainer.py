"""`micronn train`: table, samples, split, fit, scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import micronn
from host_tools.data.columns import recording_column
from host_tools.data.recipes import with_recipe
from host_tools.data.samples import Column, Samples, as_columns, make_samples, names_among
from host_tools.data.scaling import Scaling
from host_tools.data.splits import held_out_rows, some_rows
from host_tools.data.tables import TableSource, counted, listed, read_table
from host_tools.data.windows import last_stretches, some_windows, windows_of
from host_tools.files import check_output
from host_tools.models import integer_form, save_model
from host_tools.notes import Notes
from host_tools.progress import Progress, quietly
from host_tools.train import fitter
from host_tools.train.anomalies import fit_normal
from host_tools.train.results import anomaly_scores, run
from host_tools.train.scores import Scores, score
from micronn_integer import IntegerNetwork

FEWEST_TO_HOLD_OUT = 30
_COMPARED_PRODUCTS = 40_000_000  # these limit the rows on which the two forms are compared
_COMPARED_ROWS = 5000


@dataclass(frozen=True)
class Training:
    """A trained model and how it did: on held-out rows, or else on those that it learnt from."""

    model: micronn.Network = field(repr=False)
    integer_model: IntegerNetwork = field(repr=False)
    training_rows: int
    held_out_rows: int
    scores: Scores
    # The two forms on the same rows, which may be a sample.
    float_scores: Scores = field(repr=False)
    integer_scores: Scores = field(repr=False)
    curve: fitter.Curve | None = field(repr=False)
    remarks: list[str]


def train(
    data: TableSource,
    target: Column | Sequence[Column] = (),
    output: str | Path | None = None,
    *,
    inputs: Column | Sequence[Column] = (),
    missing: Sequence[str | float] = (),
    ignore: Column | Sequence[Column] = (),
    keep: Column | Sequence[Column] = (),
    group: Column | None = None,
    task: str | None = None,
    window: int | None = None,
    hop: int | None = None,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    holdout: float = 0.2,
    seed: int = 0,
    plot: str | Path | None = None,
    force: bool = False,
    progress: Progress = quietly,
) -> Training:
    """Train a network on a table file or a DataFrame, and save its float form to `output`.

    Columns are given by name, or by number from 1. `target` defaults to the last one. `keep`
    makes inputs of columns that would be left out. `holdout` is the share of rows, or of the
    groups that `group` names, that is scored and not learnt. `plot` is an image file to draw.
    With `window`, a sample is the features of that many rows, and one starts every `hop` rows.
    """
    if seed < 0:
        raise ValueError(f"the seed must be 0 or more, not {seed}")
    if not 0 <= holdout < 1:
        raise ValueError(f"the share to hold out must be at least 0 and under 1, not {holdout}")
    if hop is not None and window is None:
        raise ValueError("--hop needs --window")
    if task == "anomaly" and (hidden or activation):
        raise ValueError("an anomaly model takes neither --hidden nor --activation")
    if output:
        check_output(output, (".unn",), data, force=force)
    if plot:
        check_output(plot, (".png", ".svg", ".pdf"), data)
        from host_tools.train import plots  # an extra, whose absence should show before the wait

    target, ignore, keep = as_columns(target), as_columns(ignore), as_columns(keep)
    inputs = as_columns(inputs)
    table = read_table(data, names_among([*target, *inputs, *ignore, *keep]), missing)
    if window is not None and group is None and (column := recording_column(table)) is not None:
        group = table.names[column]
    samples = make_samples(table, target, ignore, keep, task, group, inputs, window is not None)
    remarks = table.remarks
    del table  # its text is larger than everything else together

    if window is None:
        training, held_out = _split(samples, holdout, seed, remarks)
    else:
        training, held_out = _split_windows(
            with_recipe(samples, window, hop), holdout, seed, remarks, progress
        )
    # Threads gain nothing on matrices this small, and on a busy computer they cost many times over.
    with threadpool_limits(1):
        if task == "anomaly":
            model, curve = fit_normal(training, remarks), None
        else:
            training = _without_wild_targets(training, remarks)
            model, curve = fitter.fit(training, held_out, hidden, activation, seed, progress)
    scored = held_out if len(held_out) else training
    integer = integer_form(model)
    compared = scored.take(some_rows(len(scored), _rows_to_compare(model)))
    result = Training(
        model=model,
        integer_model=integer,
        training_rows=len(training),
        held_out_rows=len(held_out),
        scores=score(model, scored),
        float_scores=score(model, compared),
        integer_scores=score(integer, compared),
        curve=curve,
        remarks=remarks,
    )
    if output:
        save_model(model, output)
    if plot and curve:
        plots.draw_training(plot, curve, result.scores, scored.y, run(model, scored.x).outputs)
    elif plot:
        plots.draw_anomalies(plot, anomaly_scores(integer, compared.x), Notes.of(model).threshold)
    return result


def _split(
    samples: Samples, share: float, seed: int, remarks: list[str]
) -> tuple[Samples, Samples]:
    if samples.notes.task == "anomaly":  # a group may be the only example of a normal state
        samples = replace(samples, groups=None)
    held = held_out_rows(samples, share, seed)
    if samples.groups is None:
        held &= len(samples) >= FEWEST_TO_HOLD_OUT
    elif held.any():
        remarks.append(_groups_held(samples, held))
    elif share:
        raise ValueError(
            "no group can be held out: that needs two groups or more, and each label in at least "
            "two of them; --holdout 0 trains on everything"
        )
    remarks += _unscored(samples.take(held))
    return samples.take(~held), samples.take(held)


def _split_windows(
    samples: Samples, share: float, seed: int, remarks: list[str], progress: Progress
) -> tuple[Samples, Samples]:
    """Rows are parted before they become windows, so that no reading is on both sides."""
    held = np.zeros(len(samples), bool)
    if samples.groups is not None and samples.notes.task != "anomaly":
        held = held_out_rows(samples, share, seed)
    held_out = windows_of(samples, held)
    if len(held_out):
        remarks.append(_groups_held(samples, held))
    else:
        held = last_stretches(samples, share)
        held_out = windows_of(samples, held)
        whole = "each stretch" if samples.notes.task == "anomaly" else "the time"
        remarks += [f"Held out the last {share:.0%} of {whole}."] * bool(len(held_out))
    training = some_windows(samples, ~held, densely=True, progress=progress)
    if samples.labels and (lost := set(samples.y) - set(training.y)):
        raise ValueError(
            f"too few rows on end of {listed([samples.labels[code] for code in sorted(lost)])} "
            f"for a window of {samples.notes.window}: record more, or use a smaller --window"
        )
    remarks += _unscored(held_out)
    return training, held_out


def _groups_held(samples: Samples, held: np.ndarray) -> str:
    groups = np.asarray(samples.groups)
    everything = counted(len(np.unique(groups)), "group")
    return f"Held out {len(np.unique(groups[held])):,} of {everything}, whole."


def _unscored(held_out: Samples) -> list[str]:
    lacking = len(held_out.labels or ()) - len(np.unique(held_out.y))
    remark = f"Too little data to hold any out for {counted(lacking, 'label')}."
    return [remark] if len(held_out) and lacking > 0 else []


def _without_wild_targets(samples: Samples, remarks: list[str]) -> Samples:
    """One glitch, such as 9999 for no reading, would bend a whole regression towards it."""
    if samples.labels:
        return samples
    targets = Scaling.of(samples.y)
    wild = (samples.y < targets.lows) | (samples.y > targets.highs)
    tame_rows = np.flatnonzero(~wild.any(axis=1))
    if wild.any():
        rows = counted(len(samples) - len(tame_rows), "row")
        remarks.append(f"Dropped {rows} with a wild target (first: {samples.y[wild][0]:g}).")
    return samples.take(tame_rows)


def _rows_to_compare(model: micronn.Network) -> int:
    products = int(np.dot(model.sizes[:-1], model.sizes[1:]))
    return min(max(_COMPARED_PRODUCTS // products, 50), _COMPARED_ROWS)
