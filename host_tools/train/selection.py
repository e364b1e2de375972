"""Choosing a model's size and penalty by how it does on folds that it has not learnt."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from host_tools.data.folds import SMALL_TABLE, Folds
from host_tools.progress import Progress, quietly
from host_tools.train.fitter import MANY_WEIGHTS, Fitter, Recipe

# From the strongest to the weakest. A clean calibration curve needs next to none.
_CLASS_PENALTIES = (300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.01, 1e-3, 1e-4)
_VALUE_PENALTIES = (3000, 1000, 300, 100, 30, 10, 3, 1, 0.1, 1e-3, 1e-5, 1e-7)
_CLOSE_PENALTIES = {"classify": 0.01, "regress": 1e-5}
_PENALTY_WITH_COPIES = 1.0
_MOST_WEIGHTS_TO_WIDEN = 1000
_FEWEST_ROWS_TO_WIDEN = 100
_CLOSE_ENOUGH = 1e-6  # a row's loss, with errors of about a thousandth of the spread
_USUAL_TRIALS = 10
_GAIN_OF_A_VIEW = 0.1
_FEW_RECORDINGS = 50
_FEW_SPELLS = 3


def default_hidden(inputs: int) -> tuple[int, ...]:
    return (16 if inputs <= 48 else 32 if inputs <= 256 else 50,)


class Selection:
    """Tries a linear model, a network and a wider one, unless `hidden` fixes the size."""

    def __init__(
        self,
        fitter: Fitter,
        folds: Folds,
        hidden: Sequence[int] | None,
        progress: Progress = quietly,
    ) -> None:
        self._fitter, self._folds, self._progress = fitter, folds, progress
        samples = fitter.samples
        usual = default_hidden(samples.x.shape[1]) if hidden is None else tuple(hidden)
        fitter.check(usual)
        self._untried = Recipe(usual, _CLOSE_PENALTIES[samples.notes.task])
        # A trial learns a sample, in which each row stands for this many.
        self._thinning = max(len(samples) * (1 - 1 / max(len(folds), 2)) / fitter.trial_rows, 1)
        self._tried_folds = list(range(self._folds_needed(fitter.weights(usual))))
        # In one fold, that is a small part of one mistake, or errors of 3e-5 of the usual spread.
        self._trifle = 0.05 if samples.labels else 1e-10 * len(samples)
        # A few recordings tell little, so they must clearly overrule what suits most gestures:
        # a network, and a light penalty.
        self._is_gestures = bool(samples.notes.window and samples.labels and folds.by == "group")
        self._steady = [at for at, view in enumerate(fitter.views) if view.is_steady]
        self._good_enough = _loss_that_drift_could_hide(folds) if self._steady else 0
        self._losses: dict[Recipe, np.ndarray] = {}
        self._is_nested = not self._is_gestures and _needs_nesting(folds)
        self._pair_losses: dict[Recipe, np.ndarray] = {}
        if samples.copies is not None:  # they do a penalty's job, and make every trial slow
            self._untried = Recipe(usual, _PENALTY_WITH_COPIES)
            return
        if not len(folds):
            return
        penalty = (0.1 if samples.notes.window else 1) * self._thinning
        if hidden is None and self._is_faultless(self._search_views(Recipe((), penalty))):
            return
        best = self._search_views(Recipe(usual, penalty))
        # Rare large readings may be noise, or matter only when they are large.
        if usual and fitter.has_large_inputs(best) and not fitter.views[best.view].zoomed:
            coarse = replace(best, is_coarse=True)
            if self._improves(coarse, best):
                best = self._search(coarse)
        if hidden is None and self.choice().hidden and self._may_widen(best):
            self._loss(replace(best, hidden=(3 * usual[0],)))

    def choice(self, without_fold: int | None = None) -> Recipe:
        """The smallest model that no larger one clearly beats.

        A fold that is to be scored must have no say, or its score would be flattered.
        """
        if not self._losses:
            return self._untried
        heard = np.array(self._tried_folds) != without_fold
        losses = {
            recipe: self._losses_apart(recipe, without_fold)[heard] for recipe in self._losses
        }
        sizes = sorted({recipe.hidden for recipe in losses})
        chosen, *larger = (
            self._best({r: loss for r, loss in losses.items() if r.hidden == size})
            for size in sizes
        )
        for recipe in larger:
            if self._is_worth_more(losses[recipe], losses[chosen], is_linear=not chosen.hidden):
                chosen = recipe
        if self._folds.by == "time" and self._fitter.samples.labels:
            chosen = self._most_cautious(chosen, heard)
        # More rows need less penalty, unless they only repeat their neighbours.
        is_independent = self._folds.by == "row"
        return (
            replace(chosen, penalty=chosen.penalty / self._thinning) if is_independent else chosen
        )

    def _best(self, losses: dict[Recipe, np.ndarray]) -> Recipe:
        """The recipe of least loss, if it wins clearly.

        A view that is blind to drift will last, and a magnifying one costs bits.
        """
        ranked = sorted(losses, key=lambda recipe: losses[recipe].sum())
        for views in (self._steady, [0]):
            if favourite := next((recipe for recipe in ranked if recipe.view in views), None):
                loss, gains = losses[favourite].mean(), losses[favourite] - losses[ranked[0]]
                if gains.mean() <= max(_GAIN_OF_A_VIEW * loss, self._trifle) + _doubt(gains):
                    return favourite
                if favourite.view and loss < self._good_enough:
                    return favourite
        return ranked[0]

    def _losses_apart(self, recipe: Recipe, fold: int | None) -> np.ndarray:
        """The folds' losses. Among few recordings, they come from trials that never learnt `fold`.

        Otherwise a fold that resembles the others by chance would vote for a model that fits both.
        """
        if fold is None or not self._is_nested:
            return self._losses[recipe]
        if recipe not in self._pair_losses:
            losses = self._pair_losses[recipe] = np.zeros((len(self._folds),) * 2)
            for a, b in combinations(self._tried_folds, 2):
                learnt, unseen = zip(self._folds.parts(a), self._folds.parts(b), strict=True)
                both = self._fitter.trial(recipe, np.intersect1d(*learnt), *unseen)
                losses[b, a], losses[a, b] = both
        return self._pair_losses[recipe][fold]

    def _folds_needed(self, weights: int) -> int:
        """Many independent rows need few folds, unless those might miss a rare kind of row."""
        rows = len(self._fitter.samples)
        if self._folds.by != "row" or rows <= 1000 or rows * weights <= 200_000:
            return len(self._folds)
        if weights > MANY_WEIGHTS:
            return 1 if rows > SMALL_TABLE else 2
        return len(self._folds) if self._fitter.has_rare_rows else 2

    def _may_widen(self, best: Recipe) -> bool:
        """Whether three times the units could be learnt, and could be worth their flash."""
        rows = len(self._fitter.samples)
        is_small = self._fitter.weights(best.hidden) <= _MOST_WEIGHTS_TO_WIDEN
        is_close = self._loss(best) < max(self._trifle, _CLOSE_ENOUGH * rows / len(self._folds))
        return is_small and rows >= _FEWEST_ROWS_TO_WIDEN and not is_close

    def _most_cautious(self, best: Recipe, heard: np.ndarray) -> Recipe:
        """The strongest penalty within a standard error of the best. It leans least on drift."""
        losses = self._losses[best][heard]
        limit = losses.mean() + losses.std() / len(losses) ** 0.5
        for penalty in reversed(_CLASS_PENALTIES):
            stronger = replace(best, penalty=penalty * self._thinning)
            if stronger.penalty > best.penalty:
                if self._fold_losses(stronger)[heard].mean() > limit:
                    break
                best = stronger
        return best

    def _is_worth_more(self, new: np.ndarray, old: np.ndarray, is_linear: bool) -> bool:
        """Whether a larger model's losses in the folds beat those of a smaller one."""
        gains = old - new
        least = max((0.02 if is_linear else 0.1) * old.mean(), self._trifle)
        if self._folds.by == "time":  # a network that wins only in some weeks may lose in the next
            least = max(least, _doubt(gains))
        elif is_linear and self._is_gestures:
            least -= _doubt(gains)
        return bool(gains.mean() > least)

    def _search_views(self, start: Recipe) -> Recipe:
        """Search the penalties in the plain view, and in the best other one if that shows more."""
        starts = [
            replace(start, view=at)
            for at, view in enumerate(self._fitter.views)
            if start.hidden or not view.zoomed  # a linear model has no units to share out
        ]
        if self._steady and (steady := self._best_of(starts)).view in self._steady:
            return self._search(steady)
        plain = self._search(start)
        if self._is_faultless(plain) or self._is_gestures:
            return plain
        magnified = self._best_of(starts)
        return self._best_of([plain, self._search(magnified)]) if magnified.view else plain

    def _best_of(self, recipes: list[Recipe]) -> Recipe:
        return self._best({recipe: self._fold_losses(recipe) for recipe in recipes})

    def _search(self, start: Recipe) -> Recipe:
        """Walk to weaker penalties, or else to stronger ones, for as long as that helps."""
        penalties = _CLASS_PENALTIES if self._fitter.samples.labels else _VALUE_PENALTIES
        recipes = [replace(start, penalty=penalty * self._thinning) for penalty in penalties]
        best = first = recipes.index(start)
        for path in (range(first + 1, len(recipes)), range(first - 1, -1, -1)):
            for at in path:
                if not self._improves(recipes[at], recipes[best]):
                    break
                best = at
            if best != first:
                break
        return recipes[best]

    def _improves(self, new: Recipe, old: Recipe) -> bool:
        if self._is_faultless(old):
            return False
        gains = self._fold_losses(old) - self._fold_losses(new)
        least = 0.01 * self._loss(old) + self._trifle
        return bool(gains.mean() > least + self._is_gestures * _doubt(gains))

    def _is_faultless(self, recipe: Recipe) -> bool:
        return self._loss(recipe) < self._trifle

    def _loss(self, recipe: Recipe) -> float:
        return float(self._fold_losses(recipe).mean())

    def _fold_losses(self, recipe: Recipe) -> np.ndarray:
        if recipe not in self._losses:
            self._progress(1 - 0.1 ** (len(self._losses) / _USUAL_TRIALS))
            parts = map(self._folds.parts, self._tried_folds)
            self._losses[recipe] = np.ravel([self._fitter.trial(recipe, *part) for part in parts])
        return self._losses[recipe]


def _loss_that_drift_could_hide(folds: Folds) -> float:
    """Where each label has only a few spells, drift tells them apart in every fold by chance.

    A model that is blind to it need then only do well: a fold's loss must be under this.
    """
    samples = folds.samples
    if not samples.labels:
        return 0
    spells = 1 + int(np.count_nonzero(np.diff(samples.y)))
    if folds.by == "group":
        spells = len(np.unique(np.asarray(samples.groups) * len(samples.labels) + samples.y))
    if spells > _FEW_SPELLS * len(samples.labels):
        return 0
    sizes = np.bincount(samples.y)
    loss_of_guessing = len(samples) - sizes @ sizes / len(samples)
    return float(0.35 * loss_of_guessing / len(folds))


def _needs_nesting(folds: Folds) -> bool:
    """Whether recordings are few, though every label has enough to learn from without two folds."""
    samples = folds.samples
    if folds.by != "group" or len(np.unique(np.asarray(samples.groups))) > _FEW_RECORDINGS:
        return False
    classes = samples.y if samples.labels else np.zeros(len(samples), int)
    return all(len(np.unique(folds.numbers[classes == code])) > 3 for code in np.unique(classes))


def _doubt(gains: np.ndarray) -> float:
    """How much of a mean gain may be down to which folds there happen to be."""
    return float(0.75 * gains.std(ddof=1) / len(gains) ** 0.5) if len(gains) > 2 else 0
