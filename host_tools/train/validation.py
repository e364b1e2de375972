"""Fitting the chosen model, and finding out how it does on samples that it has not learnt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import micronn
from host_tools.data.folds import Folds
from host_tools.data.groups import counted_groups
from host_tools.data.samples import Samples
from host_tools.progress import Progress
from host_tools.train.fitter import Curve, Fitter
from host_tools.train.results import Results, run
from host_tools.train.scores import Scores, score_results
from host_tools.train.selection import Selection


@dataclass(frozen=True)
class Fitted:
    model: micronn.Network  # not yet calibrated
    curve: Curve
    scored: Samples
    results: Results  # for `scored`
    validation: str  # how those were held out in turn; empty if the results are the model's own
    fold_scores: list[Scores]


def fit_and_validate(
    folds: Folds,
    held_out: Samples | None,
    hidden: Sequence[int] | None,
    activation: str | None,
    seed: int,
    progress: Progress,
) -> Fitted:
    """A model of all the folds' samples. Unless some are `held_out`, the folds score it too."""
    samples = folds.samples
    fitter = Fitter(samples, activation, seed, folds.by)
    selection = Selection(fitter, folds, hidden, lambda share: progress(0.6 * share))
    parts = folds.to_score() if held_out is None else {}
    results, curves = [], []
    scores: list[Scores] = []
    for done, (fold, (learnt, unseen)) in enumerate(parts.items()):
        progress(0.6 + 0.2 * done / len(parts))
        watched = samples.take(unseen)
        model, curve = fitter.fit(selection.choice(fold), learnt, watched, 1 / len(parts))
        results.append(run(model, watched.x))
        curves.append(curve)
        scores.append(score_results(results[-1], watched))
    progress(0.8)
    model, curve = fitter.fit(selection.choice(), np.arange(len(samples)), held_out)
    if not parts:
        scored = held_out if held_out is not None and len(held_out) else samples
        return Fitted(model, curve, scored, run(model, scored.x), "", [])
    scored = samples.take(np.concatenate([unseen for _, unseen in parts.values()]))
    outputs, classes = ([getattr(r, key) for r in results] for key in ("outputs", "classes"))
    pooled = Results(np.concatenate(outputs), np.concatenate(classes))
    return Fitted(
        model, curves[-1], scored, pooled, _described(folds, len(parts), len(scored)), scores
    )


def _described(folds: Folds, scored_folds: int, scored: int) -> str:
    if folds.by == "time":
        share = scored / len(folds.samples)
        return f"the last {share:.0%} of the time, each part predicted from its past"
    if folds.by == "group":
        groups, is_scored = np.asarray(folds.samples.groups), folds.numbers >= 0
        pieces = np.unique(groups[is_scored] * len(folds) + folds.numbers[is_scored])
        count, parted = len(np.unique(groups)), np.sum(np.bincount(pieces // len(folds)) > 1)
        kept = f"{count - parted:,}" if parted else "each"
        whole = f"{kept} of {counted_groups(count, folds.samples.notes)}"
        return f"{scored_folds}-fold cross-validation that keeps {whole} whole"
    return f"{scored_folds}-fold cross-validation" if scored_folds > 1 else "a fifth held out"
