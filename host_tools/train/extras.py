"""Choosing a window's extra features by how they do on folds that were not learnt."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from host_tools.data.extras import with_only
from host_tools.data.folds import Folds
from host_tools.data.samples import Samples
from host_tools.progress import Progress
from host_tools.train.fitter import Fitter, Recipe
from host_tools.train.results import Results
from host_tools.train.selection import default_hidden
from host_tools.train.validation import Fitted, fit_and_validate

Names = tuple[str, ...]

# From the cheapest on a board to the dearest.
_SETS: list[Names] = [
    (),
    ("relations",),
    ("spectrum",),
    ("bands",),
    ("relations", "spectrum"),
    ("bands", "relations"),
]
_PENALTY = 0.1
_CLEAR_GAIN = 0.15  # of the loss
_SURE, _LIKELY = 2, 1  # standard errors
_TRIFLE = 0.005  # of a classifier's loss on a window: what one mistake in 400 would cost
_TRIALS_SHARE = 0.3  # of the time


def fit_with_best_extras(
    folds: Folds,
    held_out: Samples | None,
    hidden: Sequence[int] | None,
    activation: str | None,
    seed: int,
    progress: Progress,
) -> Fitted:
    """As `fit_and_validate`, but the model keeps only the extras that clearly help.

    Each fold is scored with those that the other folds choose, or its score would be flattered.
    """
    losses = _trials(folds, hidden, activation, seed, lambda done: progress(_TRIALS_SHARE * done))
    trifle = _trifle(folds.samples)
    parts = folds.to_score() if held_out is None else {}
    best, choices = _choice(losses, trifle), [_choice(losses, trifle, fold) for fold in parts]
    needed, fits = {best, *choices}, dict[Names, Fitted]()

    def report(done: float) -> None:
        progress(_TRIALS_SHARE + (1 - _TRIALS_SHARE) * (len(fits) + done) / len(needed))

    for names in sorted(needed):
        fewer = replace(folds, samples=with_only(folds.samples, names))
        fixed = None if held_out is None else with_only(held_out, names)
        fits[names] = fit_and_validate(fewer, fixed, hidden, activation, seed, report)
    if len(fits) == 1:
        return fits[best]
    edges = np.cumsum([0, *(len(unseen) for _, unseen in parts.values())])
    pieces = [(fits[names].results, slice(*edges[k : k + 2])) for k, names in enumerate(choices)]
    results = Results(
        np.concatenate([whole.outputs[piece] for whole, piece in pieces]),
        np.concatenate([whole.classes[piece] for whole, piece in pieces]),
    )
    scores = [fits[names].fold_scores[k] for k, names in enumerate(choices)]
    return replace(fits[best], results=results, fold_scores=scores)


def _trials(
    folds: Folds,
    hidden: Sequence[int] | None,
    activation: str | None,
    seed: int,
    progress: Progress,
) -> dict[Names, np.ndarray]:
    """Each set's mean loss on a window of each fold, after a quick fit to the other folds."""
    parts = [folds.parts(fold) for fold in range(len(folds))]
    sets = [names for names in _SETS if set(names) <= set(folds.samples.notes.extras)]
    losses = {}
    for done, names in enumerate(sets if parts else []):
        progress(done / len(sets))
        samples = with_only(folds.samples, names)
        fitter = Fitter(samples, activation, seed, folds.by)
        units = default_hidden(samples.x.shape[1]) if hidden is None else tuple(hidden)
        fitter.check(units)
        recipe = Recipe(units, _PENALTY * max(len(parts[0][0]) / fitter.trial_rows, 1))
        totals = np.ravel([fitter.trial(recipe, *part) for part in parts])
        losses[names] = totals * len(parts) / len(samples)
        if losses[names].max() < _trifle(samples):  # nothing could clearly beat it
            break
    return losses


def _trifle(samples: Samples) -> float:
    return _TRIFLE if samples.labels else 1e-4  # a regressor's, with errors of 1% of the spread


def _choice(losses: dict[Names, np.ndarray], trifle: float, without: int | None = None) -> Names:
    """The cheapest set that is about as good as the best, in all the folds but one.

    Only those that beat the basic features beyond doubt take part: where recordings are few, more
    features are more ways to mistake one of them for its label.
    """
    heard = {
        names: np.delete(loss, [] if without is None else without) for names, loss in losses.items()
    }
    better = {
        names: loss for names, loss in heard.items() if _beats(loss, heard[()], trifle, _SURE)
    }
    if not better:
        return ()
    best = min(better.values(), key=np.mean)
    return next(names for names, loss in better.items() if not _beats(best, loss, trifle, _LIKELY))


def _beats(new: np.ndarray, old: np.ndarray, trifle: float, errors: float) -> bool:
    """Whether the folds' losses fall by a worthwhile amount, and by that many standard errors."""
    gains = old - new
    doubt = errors * gains.std() / max(len(gains) - 1, 1) ** 0.5
    return bool(gains.mean() > max(_CLEAR_GAIN * old.mean(), trifle, doubt))
