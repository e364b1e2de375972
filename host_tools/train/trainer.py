"""`micronn train`: table, samples, split, fit, scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import micronn
from host_tools.data.extras import with_only
from host_tools.data.folders import table_files
from host_tools.data.folds import Folds, can_hold_out_groups
from host_tools.data.gesture_recipes import are_gestures
from host_tools.data.gestures import with_captures
from host_tools.data.groups import default_group, with_people
from host_tools.data.holdout import split, split_normal, unscored
from host_tools.data.order import in_order_of_time, window_advice
from host_tools.data.recipes import with_recipe
from host_tools.data.samples import (
    MAX_CLASSES,
    Column,
    Samples,
    as_columns,
    make_samples,
    names_among,
)
from host_tools.data.scaling import Scaling
from host_tools.data.sounds import are_sounds
from host_tools.data.splits import some_rows
from host_tools.data.tables import Table, TableSource, counted, read_table
from host_tools.files import check_output
from host_tools.models import integer_form, save_model
from host_tools.notes import Notes
from host_tools.progress import Progress, quietly, second_half
from host_tools.train.anomalies import fit_normal
from host_tools.train.extras import fit_with_best_extras
from host_tools.train.fidelity import calibrate
from host_tools.train.fitter import Curve
from host_tools.train.gestures import gesture_samples
from host_tools.train.headroom import leave_room
from host_tools.train.results import anomaly_scores
from host_tools.train.scores import Scores, score, score_results
from host_tools.train.sounds import hidden_for, sound_samples
from host_tools.train.stores import with_room_and_store
from host_tools.train.validation import fit_and_validate
from micronn_integer import IntegerNetwork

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
    fold_scores: list[Scores] = field(repr=False)  # of each part that was held out in turn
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
    extras: Sequence[str] | None = None,
    gestures: bool | None = None,
    room: int | None = None,
    sound: str | None = None,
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
    `extras` names the features to add to the basic ones, which the folds otherwise choose.
    Short captures are learnt as whole gestures, and `gestures` overrules that either way.
    With `room` for that many more classes, the 16-bit form is saved, with a filled replay store.
    WAV files are learnt as "separate" or "steady" sounds, and `sound` overrules which.
    """
    if seed < 0:
        raise ValueError(f"the seed must be 0 or more, not {seed}")
    if holdout is not None and not 0 <= holdout < 1:
        raise ValueError(f"the share to hold out must be at least 0 and under 1, not {holdout}")
    if window is None and (hop is not None or extras is not None):
        raise ValueError(f"{'--extras' if hop is None else '--hop'} needs --window")
    if gestures and window is not None:
        raise ValueError("give --gestures for single gestures or --window for a stream, not both")
    if task == "anomaly" and (hidden or activation):
        raise ValueError("an anomaly model takes neither --hidden nor --activation")
    if output:
        check_output(output, (".unn",), *table_files(data), force=force)
    if plot:
        check_output(plot, (".png", ".svg", ".pdf"), *table_files(data), force=force)
        import_module("host_tools.train.plots")  # an extra, whose absence should show now

    target, ignore, keep = as_columns(target), as_columns(ignore), as_columns(keep)
    inputs = as_columns(inputs)
    finish = partial(
        train_samples,
        output=output,
        room=room,
        hidden=hidden,
        activation=activation,
        holdout=holdout,
        seed=seed,
        plot=plot,
    )
    if are_sounds(data):
        if any((inputs, ignore, keep, missing, window, gestures, task not in (None, "classify"))):
            raise ValueError(
                "WAV files train a classifier, and take no option for a table's columns"
            )
        samples, remarks = sound_samples(
            data, target, group, sound, seed, lambda share: progress(share / 2)
        )
        is_log = len(np.unique(np.asarray(samples.groups))) < len(samples)  # or else a clip each
        hidden = hidden_for(samples) if hidden is None else hidden
        return finish(
            samples, remarks, is_log=is_log, hidden=hidden, progress=second_half(progress)
        )
    if sound is not None:
        raise ValueError("--sound is for WAV files")
    named = [*target, *inputs, *ignore, *keep, *([] if group is None else [group])]
    table = read_table(data, names_among(named), missing)
    recordings = default_group(table, [*target, *inputs, *keep]) if group is None else group
    is_streamed = window is not None or bool(gestures)
    task = task or ("classify" if gestures else None)
    samples = make_samples(table, target, ignore, keep, task, recordings, inputs, is_streamed)
    if group is None:
        samples = with_people(samples, table)
    if gestures is None and window is None and samples.labels:
        gestures = are_gestures(with_captures(samples, table))
    if window is None and task != "anomaly" and not gestures:
        samples = _without_glitches(samples, table)
        table.remarks += window_advice(table)
    if group is not None and holdout != 0 and window is None and task != "anomaly":
        _check_groups(samples)
    if gestures:
        samples = gesture_samples(with_captures(samples, table), seed, table.remarks, progress)
        progress = second_half(progress)
    log = None if gestures else samples if window is not None else in_order_of_time(table, samples)
    samples, remarks = samples if log is None else log, table.remarks
    del table  # its text is larger than everything else together

    if window is not None:
        samples = with_recipe(samples, window, hop, extras)
    chooses = window is not None and extras is None
    return finish(
        samples, remarks, is_log=log is not None, chooses_extras=chooses, progress=progress
    )


def train_samples(
    samples: Samples,
    remarks: list[str],
    output: str | Path | None = None,
    *,
    is_log: bool = False,
    chooses_extras: bool = False,
    room: int | None = None,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    holdout: float | None = None,
    seed: int = 0,
    plot: str | Path | None = None,
    progress: Progress = quietly,
) -> Training:
    """The rest of `train`, once it has checked its options and read its data."""
    task = samples.notes.task
    if room is not None and not (samples.labels and 0 <= room <= MAX_CLASSES):
        raise ValueError(f"--room is for a classifier, and 0 to {MAX_CLASSES:,} more classes")
    training, held_out = split(samples, is_log, holdout or 0, seed, remarks, progress)
    # Threads gain nothing on matrices this small, and on a busy computer they cost many times over.
    with threadpool_limits(1):
        if task == "anomaly":
            model, fitted = fit_normal(training, remarks, chooses_extras), None
            training, held_out = _for_model(model, training, held_out)
            judged, scored, validation = model, held_out if len(held_out) else training, ""
            if holdout is None and (
                trial := _try_normal(samples, training, is_log, seed, chooses_extras)
            ):
                judged, scored, validation = trial
            scores = score(judged, scored)
        else:
            folds = Folds.of(training, is_log, seed)
            fixed = None if holdout is None else held_out
            fit = fit_with_best_extras if chooses_extras else fit_and_validate
            fitted = fit(folds, fixed, hidden, activation, seed, progress)
            model, scored, validation = fitted.model, fitted.scored, fitted.validation
            scores = score_results(fitted.results, scored)
            remarks += unscored(scored) if validation else []
            training, held_out = _for_model(model, training, held_out)
            leave_room(model, replace(folds, samples=training))
            learnt = training.with_copies()
            targets = np.concatenate([learnt.y, held_out.y])
            calibrate(model, np.vstack([learnt.x, held_out.x]), widen=True, y=targets)

    integer = integer_form(model)
    shown = held_out if len(held_out) else training
    compared = shown.take(some_rows(len(shown), _rows_to_compare(model)))
    result = Training(
        model=model,
        integer_model=integer if room is None else with_room_and_store(model, room, training),
        training_rows=len(training),
        held_out_rows=len(scored if validation else held_out),
        validation=validation,
        scores=scores,
        fold_scores=fitted.fold_scores if fitted else [],
        float_scores=score(model, compared),
        integer_scores=score(integer, compared),
        curve=fitted.curve if fitted else None,
        remarks=remarks,
    )
    if output:
        save_model(model if room is None else result.integer_model, output)
    if not plot:
        return result
    from host_tools.train import plots

    if fitted:
        plots.draw_training(plot, fitted.curve, scores, scored.y, fitted.results.outputs)
    else:
        plots.draw_anomalies(plot, anomaly_scores(integer, compared.x), Notes.of(model).threshold)
    return result


def _for_model(model: micronn.Network, *parts: Samples) -> list[Samples]:
    """The samples, without the extras that the model has no use for."""
    return [with_only(part, Notes.of(model).extras) for part in parts]


def _try_normal(
    samples: Samples, everything: Samples, is_log: bool, seed: int, chooses_extras: bool
) -> tuple[micronn.Network, Samples, str] | None:
    """An anomaly model of most of the samples, the others, and how they were chosen."""
    learnt, unseen = split_normal(samples, everything, is_log, seed)
    if not len(unseen):
        return None
    try:
        model = fit_normal(learnt, [], chooses_extras)
    except ValueError:  # there is enough to learn from, but none to spare
        return None
    [scored] = _for_model(model, unseen.take(some_rows(len(unseen), _COMPARED_ROWS)))
    return model, scored, "the end of each stretch of time" if is_log else "a fifth held out"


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
        f"spread (first: {values[is_glitch][0]:g} on {table.place(samples.rows[rows[0]])})."
    )
    return samples.take(~is_glitch.any(axis=1))


def _rows_to_compare(model: micronn.Network) -> int:
    products = int(np.dot(model.sizes[:-1], model.sizes[1:]))
    return min(max(_COMPARED_PRODUCTS // products, 50), _COMPARED_ROWS)
