"""`micronn train`: table, samples, split, fit, scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import micronn
from host_tools import fitting
from host_tools.exporting import check_output, integer_form, save_model
from host_tools.running import Progress, quietly, run
from host_tools.samples import Column, Samples, as_columns, make_samples, names_among
from host_tools.scaling import Scaling
from host_tools.scores import Scores, score
from host_tools.splitting import held_out_rows, some_rows
from host_tools.tables import TableSource, counted, read_table

FEWEST_TO_HOLD_OUT = 30
_ENGINE_PRODUCTS = 40_000_000  # what the engine multiplies in a few seconds under CPython
_ENGINE_ROWS = 5000


@dataclass(frozen=True)
class Training:
    """A trained model and how it did: on held-out rows, or else on those that it learnt from."""

    model: micronn.Network = field(repr=False)
    integer_model: micronn.IntegerNetwork = field(repr=False)
    training_rows: int
    held_out_rows: int
    scores: Scores
    # The two forms on the same rows. The engine is slow here, so those may be a sample.
    float_scores: Scores = field(repr=False)
    integer_scores: Scores = field(repr=False)
    curve: fitting.Curve = field(repr=False)
    remarks: list[str]


def train(
    data: TableSource,
    target: Column | Sequence[Column] = (),
    output: str | Path | None = None,
    *,
    ignore: Column | Sequence[Column] = (),
    keep: Column | Sequence[Column] = (),
    group: Column | None = None,
    task: str | None = None,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    holdout: float = 0.2,
    seed: int = 0,
    plot: str | Path | None = None,
    progress: Progress = quietly,
) -> Training:
    """Train a network on a table file or a DataFrame, and save its float form to `output`.

    Columns are given by name, or by number from 1. `target` defaults to the last one. `keep`
    makes inputs of columns that would be left out. `holdout` is the share of rows, or of the
    groups that `group` names, that is scored and not learnt. `plot` is an image file to draw.
    """
    if seed < 0:
        raise ValueError(f"the seed must be 0 or more, not {seed}")
    if output:
        check_output(output, (".unn",), data)
    if plot:
        check_output(plot, (".png", ".svg", ".pdf"), data)
        from host_tools import plots  # an extra, whose absence should show before the wait

    target, ignore, keep = as_columns(target), as_columns(ignore), as_columns(keep)
    table = read_table(data, names_among([*target, *ignore, *keep]))
    samples, remarks = make_samples(table, target, ignore, keep, task, group), table.remarks
    del table  # its text is larger than everything else together

    training, held_out = _split(samples, holdout, seed, remarks)
    training = _without_wild_targets(training, remarks)
    model, curve = fitting.fit(training, held_out, hidden, activation, seed, progress)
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
    if plot:
        plots.draw_training(plot, curve, result.scores, scored.y, run(model, scored.x).outputs)
    return result


def _split(
    samples: Samples, share: float, seed: int, remarks: list[str]
) -> tuple[Samples, Samples]:
    held = held_out_rows(samples, share, seed)
    if samples.groups is None:
        held &= len(samples) >= FEWEST_TO_HOLD_OUT
    elif held.any():
        groups = counted(len(np.unique(samples.groups)), "group")
        remarks.append(f"Held out {len(np.unique(samples.groups[held])):,} of {groups}, whole.")
    elif share:
        raise ValueError(
            "no group can be held out: that needs two groups or more, and each label in at least "
            "two of them; --holdout 0 trains on everything"
        )
    if (
        samples.labels
        and held.any()
        and (unscored := len(samples.labels) - len(set(samples.y[held])))
    ):
        remarks.append(f"Too little data to hold any out for {counted(unscored, 'label')}.")
    return samples.take(~held), samples.take(held)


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
    return min(max(_ENGINE_PRODUCTS // products, 50), _ENGINE_ROWS)
