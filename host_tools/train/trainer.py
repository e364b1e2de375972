"""`micronn train`: table, samples, split, fit, scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import micronn
from host_tools.data.columns import recording_column
from host_tools.data.folders import table_files
from host_tools.data.folds import Folds, can_hold_out_groups
from host_tools.data.order import in_order_of_time
from host_tools.data.recipes import with_recipe
from host_tools.data.samples import Column, Samples, as_columns, find_all, make_samples, names_among
from host_tools.data.scaling import Scaling
from host_tools.data.splits import held_out_rows, places_in_time, some_rows
from host_tools.data.tables import Table, TableSource, counted, listed, read_table
from host_tools.data.windows import last_stretches, some_windows, too_short, windows_of
from host_tools.files import check_output
from host_tools.models import integer_form, save_model
from host_tools.notes import Notes
from host_tools.progress import Progress, quietly
from host_tools.train.anomalies import fit_normal
from host_tools.train.fidelity import calibrate
from host_tools.train.fitter import Curve
from host_tools.train.results import anomaly_scores
from host_tools.train.scores import Scores, score, score_results
from host_tools.train.validation import fit_and_validate
from micronn_integer import IntegerNetwork

FEWEST_TO_HOLD_OUT = 30
_NORMAL_SHARE = 0.2  # of an anomaly model's rows, held out
_GLITCH = 100_000  # times a column's usual spread: more than a board can hold
_COMPARED_PRODUCTS = 40_000_000  # these limit the rows on which the two forms are compared
_COMPARED_ROWS = 5000


@dataclass(frozen=True)
class Training:
    """A trained model, and how it did on rows that it had not learnt, if there were any."""

    model: micronn.Network = field(repr=False)
    integer_model: IntegerNetwork = field(repr=False)
    training_rows: int
    held_out_rows: int  # those that `scores` are of, or 0
    validation: str  # how rows were held out in turn and then learnt, or else empty
    scores: Scores
    # The model's two forms on the same rows, which may be a sample, and may have been learnt.
    float_scores: Scores = field(repr=False)
    integer_scores: Scores = field(repr=False)
    curve: Curve | None = field(repr=False)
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
    holdout: float | None = None,
    seed: int = 0,
    plot: str | Path | None = None,
    force: bool = False,
    progress: Progress = quietly,
) -> Training:
    """Train a network on a table file or a DataFrame, and save its float form to `output`.

    Columns are given by name, or by number from 1. `target` defaults to the last one. `keep`
    makes inputs of columns that would be left out. Rows are held out in turn to be scored, by
    the groups that `group` names if there are any, and then all are learnt. With `holdout`, that
    share is scored and never learnt. `plot` is an image file to draw.
    With `window`, a sample is the features of that many rows, and one starts every `hop` rows.
    """
    if seed < 0:
        raise ValueError(f"the seed must be 0 or more, not {seed}")
    if holdout is not None and not 0 <= holdout < 1:
        raise ValueError(f"the share to hold out must be at least 0 and under 1, not {holdout}")
    if hop is not None and window is None:
        raise ValueError("--hop needs --window")
    if task == "anomaly" and (hidden or activation):
        raise ValueError("an anomaly model takes neither --hidden nor --activation")
    if output:
        check_output(output, (".unn",), *table_files(data), force=force)
    if plot:
        check_output(plot, (".png", ".svg", ".pdf"), *table_files(data), force=force)
        from host_tools.train import plots  # an extra, whose absence should show before the wait

    target, ignore, keep = as_columns(target), as_columns(ignore), as_columns(keep)
    inputs = as_columns(inputs)
    table = read_table(data, names_among([*target, *inputs, *ignore, *keep]), missing)
    recordings = _recordings(table, [*target, *inputs, *keep]) if group is None else group
    samples = make_samples(
        table, target, ignore, keep, task, recordings, inputs, window is not None
    )
    if window is None and task != "anomaly":
        samples = _without_glitches(samples, table)
    if group is not None and holdout != 0 and window is None and task != "anomaly":
        _check_groups(samples)
    log = samples if window is not None else in_order_of_time(table, samples)
    samples, remarks = samples if log is None else log, table.remarks
    del table  # its text is larger than everything else together

    share = _NORMAL_SHARE if holdout is None and task == "anomaly" else holdout or 0
    if window is None:
        training, held_out = _split(samples, log is not None, share, seed, remarks)
    else:
        samples = with_recipe(samples, window, hop)
        training, held_out = _split_windows(samples, share, seed, remarks, progress)
    # Threads gain nothing on matrices this small, and on a busy computer they cost many times over.
    with threadpool_limits(1):
        if task == "anomaly":
            model, fitted = fit_normal(training, remarks), None
        else:
            folds = Folds.of(training, log is not None, seed)
            fitted = fit_and_validate(
                folds, held_out if holdout is not None else None, hidden, activation, seed, progress
            )
            model = fitted.model
            calibrate(model, np.vstack([training.x, held_out.x]))

    integer = integer_form(model)
    shown = held_out if len(held_out) else training
    compared = shown.take(some_rows(len(shown), _rows_to_compare(model)))
    validation = fitted.validation if fitted else ""
    if fitted and validation:
        remarks += _unscored(fitted.scored)
    result = Training(
        model=model,
        integer_model=integer,
        training_rows=len(training),
        held_out_rows=len(fitted.scored if fitted and validation else held_out),
        validation=validation,
        scores=score_results(fitted.results, fitted.scored) if fitted else score(model, shown),
        float_scores=score(model, compared),
        integer_scores=score(integer, compared),
        curve=fitted.curve if fitted else None,
        remarks=remarks,
    )
    if output:
        save_model(model, output)
    if plot and fitted:
        truth, outputs = fitted.scored.y, fitted.results.outputs
        plots.draw_training(plot, fitted.curve, result.scores, truth, outputs)
    elif plot:
        plots.draw_anomalies(plot, anomaly_scores(integer, compared.x), Notes.of(model).threshold)
    return result


def _recordings(table: Table, taken: list[Column]) -> Column | None:
    """The column that tells recordings apart, unless the user has given it another role."""
    column = recording_column(table)
    return None if column is None or column in find_all(table, taken) else table.names[column]


def _check_groups(samples: Samples) -> None:
    if not can_hold_out_groups(samples):
        raise ValueError(
            "no group can be held out: that needs two groups or more, of several rows, and a "
            "label in at least two of them; --holdout 0 trains on everything"
        )


def _without_glitches(samples: Samples, table: Table) -> Samples:
    """Leave out a reading that is alone in its column in being more than a board can hold."""
    values = samples.x if samples.labels else np.hstack([samples.x, samples.y])
    is_wild = abs(Scaling.of(values).apply(values)) > _GLITCH
    is_glitch = is_wild & (is_wild.sum(axis=0) == 1)
    if not is_glitch.any():
        return samples
    rows = np.flatnonzero(is_glitch.any(axis=1))
    table.remarks.append(
        f"Dropped {counted(len(rows), 'row')} with a lone reading over {_GLITCH:,} times the usual "
        f"spread (first: {values[is_glitch][0]:g} on line {table.lines[samples.rows[rows[0]]]})."
    )
    return samples.take(~is_glitch.any(axis=1))


def _split(
    samples: Samples, is_log: bool, share: float, seed: int, remarks: list[str]
) -> tuple[Samples, Samples]:
    """The samples to learn, and the share that is never learnt."""
    is_normal = samples.notes.task == "anomaly"  # a group may be the only example of a normal state
    held = np.zeros(len(samples), bool)
    if share and not is_normal and can_hold_out_groups(samples):
        held = held_out_rows(samples, share, seed)
        remarks += [_groups_held(samples, held)] * bool(held.any())
    elif share and is_log:
        if is_normal:
            held = last_stretches(samples, share)
        else:
            held = places_in_time(samples, share) >= 1 - share
        remarks += [_time_held(samples, share)] * bool(held.any())
    elif len(samples) >= FEWEST_TO_HOLD_OUT:
        held = held_out_rows(replace(samples, groups=None), share, seed)
    if held.all():
        raise ValueError(f"holding out {share:.0%} leaves nothing to learn: lower --holdout")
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
        remarks += [_time_held(samples, share)] * bool(len(held_out))
    training = some_windows(samples, ~held, densely=True, progress=progress, remarks=remarks)
    if samples.labels and (lost := set(samples.y) - set(training.y)):
        raise ValueError(
            f"too few rows on end of {listed([samples.labels[code] for code in sorted(lost)])} "
            f"for a window of {samples.notes.window}: record more, or use a smaller --window. "
            f"{' '.join(too_short(samples))}".strip()
        )
    remarks += _unscored(held_out)
    return training, held_out


def _groups_held(samples: Samples, held: np.ndarray) -> str:
    groups = np.asarray(samples.groups)
    everything = counted(len(np.unique(groups)), "group")
    return f"Held out {len(np.unique(groups[held])):,} of {everything}, whole."


def _time_held(samples: Samples, share: float) -> str:
    whole = "each stretch" if samples.notes.task == "anomaly" else "the time"
    return f"Held out the last {share:.0%} of {whole}."


def _unscored(held_out: Samples) -> list[str]:
    lacking = len(held_out.labels or ()) - len(np.unique(held_out.y))
    remark = f"Too little data to hold any out for {counted(lacking, 'label')}."
    return [remark] if len(held_out) and lacking > 0 else []


def _rows_to_compare(model: micronn.Network) -> int:
    products = int(np.dot(model.sizes[:-1], model.sizes[1:]))
    return min(max(_COMPARED_PRODUCTS // products, 50), _COMPARED_ROWS)
