"""Fitting a network of a given size and penalty to samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise

import numpy as np

import micronn
from host_tools.data.drift import Drift
from host_tools.data.samples import Samples
from host_tools.data.scaling import FAR, Scaling, reaches
from host_tools.data.splits import some_rows
from host_tools.data.words import input_names
from host_tools.train.descent import (
    ACTIVATIONS,
    LARGE_ERROR,
    Batch,
    Shape,
    Watcher,
    lbfgs,
    levenberg_marquardt,
    log_chances,
)
from host_tools.train.views import View, magnifying_views, steady_views

MAX_WEIGHTS = 2_000_000
_FEW_ROWS = 200
_FEW_OF_A_KIND = 25
_TRIAL_ROWS = 2000
_MOST_ROWS = 100_000
_MOST_SLOPES = 5_000_000  # rows times weights, which Levenberg-Marquardt holds at once
_FEW_WEIGHTS = 400
MANY_WEIGHTS = 5000


@dataclass(frozen=True)
class Recipe:
    hidden: tuple[int, ...]  # empty for a linear model
    penalty: float  # L2, against the loss summed over all rows
    is_coarse: bool = False  # whether every unit takes in the rare large readings unsaturated
    view: int = 0  # of the fitter's views, the first of which is the plain one


@dataclass(frozen=True)
class Curve:
    unit: str = "iterations"
    steps: list[int] = field(default_factory=list)
    training_loss: list[float] = field(default_factory=list)
    held_out_loss: list[float] = field(default_factory=list)


class Fitter:
    """Fits networks to any part of some samples. A part is an array of their indices."""

    def __init__(
        self, samples: Samples, activation: str | None, seed: int, parted_by: str = "row"
    ) -> None:
        if activation not in (None, *ACTIVATIONS):
            raise ValueError(f"the activation must be one of {', '.join(ACTIVATIONS)}")
        self.samples, self.seed = samples, seed
        notes = samples.notes
        self.trial_rows = _TRIAL_ROWS
        if notes.window:  # many windows that overlap say little more than a few
            self.trial_rows = int(
                np.clip(3 * np.ptp(samples.rows) / notes.window, 400, _TRIAL_ROWS)
            )
        self._found: dict[Recipe, np.ndarray] = {}  # from which a fit to all the samples can go on
        spread = samples.with_copies().x if samples.decoys else samples.x  # those go much further
        scaling = Scaling.of(spread, () if notes.window else input_names(notes))
        x = scaling.apply(samples.x)
        plain = View(scaling, reaches(x))
        is_event = samples.copies is not None  # whose inputs are alike, and already normalised
        self.views = [plain, *([] if is_event else magnifying_views(plain, samples.x))]
        if parted_by != "row" and not notes.window and not is_event:
            recordings = samples.groups if parted_by == "group" else None
            drift = Drift.of(samples.x, samples.y, scaling, recordings)
            self.views += steady_views(plain, samples.x, drift)
        # The random weights of an input that never varied would act as noise once it does.
        self._varies = np.ptp(samples.x, axis=0) > 0
        # A row's kind is its class, or whether its target is large, and whether an input is.
        is_far = (abs(x) > FAR).any(axis=1)
        if samples.labels:
            self._kinds = 2 * samples.y + is_far
            self._target_reaches = np.ones(len(samples.labels) if len(samples.labels) > 2 else 1)
        else:
            self._targets = Scaling.of(samples.y)
            y = self._targets.apply(samples.y)
            self._kinds = 2 * (abs(y) > FAR).any(axis=1) + is_far
            self._target_reaches = reaches(y)
        sizes = np.bincount(self._kinds)
        self.has_rare_rows = bool(((sizes > 1) & (sizes < _FEW_OF_A_KIND)).any())
        self._asked_activation = activation

    def has_large_inputs(self, recipe: Recipe) -> bool:
        return bool(self.views[recipe.view].reaches.max() > 1)

    def weights(self, hidden: Sequence[int]) -> int:
        return sum(a * b for a, b in pairwise(self._sizes(hidden)))

    def check(self, hidden: Sequence[int]) -> None:
        """Refuse, before any training, what the engine would."""
        if (weights := self.weights(hidden)) > MAX_WEIGHTS:
            raise ValueError(f"{weights:,} weights are over the limit of {MAX_WEIGHTS:,}")
        micronn.Network(self._sizes(hidden))

    def trial(self, recipe: Recipe, learnt: np.ndarray, *unseen: np.ndarray) -> list[float]:
        """The summed loss on each `unseen` part, after a quick fit. Rare classes weigh more."""
        shape = self._shape(recipe)
        batch = self._batch(recipe, learnt, self.trial_rows)
        effort = 0.25 if self.samples.notes.window and self.samples.labels else 0.5
        found = self._descend(shape, shape.start(self.seed), batch, recipe.penalty, effort)
        return [self._trial_loss(recipe, shape, found, part) for part in unseen]

    def _trial_loss(
        self, recipe: Recipe, shape: Shape, found: np.ndarray, unseen: np.ndarray
    ) -> float:
        batch = self._batch(recipe, unseen, _TRIAL_ROWS)
        outputs = shape.outputs(found, batch.x)
        if not self.samples.labels:
            return float(batch.losses(outputs)[0] @ batch.counts)
        # Brier's score: unlike cross-entropy, it does not turn on a few confident mistakes.
        errors = np.exp(log_chances(outputs))
        errors[batch.y, np.arange(len(batch.y))] -= 1
        sizes = np.bincount(self.samples.y)
        return float(
            (errors**2).sum(axis=0) @ (batch.counts * np.sqrt(sizes.max() / sizes[batch.y]))
        )

    def fit(
        self, recipe: Recipe, learnt: np.ndarray, unseen: Samples | None, effort: float = 1
    ) -> tuple[micronn.Network, Curve]:
        """A float network, not yet calibrated. `unseen` is only watched, for the curve.

        A fit of less `effort` makes one start, and learns a smaller sample of very many rows.
        """
        shape = self._shape(recipe)
        sample = self._batch(recipe, learnt, self.trial_rows)
        watched = [sample]
        if unseen is not None and len(unseen):
            watched.append(self._scaled(recipe, unseen.take(some_rows(len(unseen), _TRIAL_ROWS))))
        most = _MOST_SLOPES // len(shape.scale) if self._is_least_squares(shape) else _MOST_ROWS
        batch = self._batch(recipe, learnt, max(round(min(most, _MOST_ROWS) * effort), _TRIAL_ROWS))

        if self._can_get_stuck(recipe):
            starts = [shape.start(self.seed + n) for n in range(3 if effort == 1 else 1)]
            fits = [self._traced(shape, start, sample, recipe, 1, watched) for start in starts]
            found, curve = min(fits, key=lambda fit: shape.loss(fit[0], sample, recipe.penalty))
            if len(learnt) > self.trial_rows:
                found = self._descend(shape, found, batch, recipe.penalty, 0.5)
        elif len(learnt) == len(self.samples) > _TRIAL_ROWS and recipe in self._found:
            found, curve = self._traced(shape, self._found[recipe], batch, recipe, 0.5, watched)
        else:
            found, curve = self._traced(shape, shape.start(self.seed), batch, recipe, 1, watched)
        self._found[recipe] = found
        return self._network(recipe, shape, found), curve

    def _can_get_stuck(self, recipe: Recipe) -> bool:
        """Whether to make several starts: for a small network, unless it has units to spare."""
        if not recipe.hidden or self.weights(recipe.hidden) > _FEW_WEIGHTS:
            return False
        has_spare_units = min(recipe.hidden) > 8 and not self.has_large_inputs(recipe)
        return not (self.samples.labels and has_spare_units and len(self.samples) > _FEW_ROWS)

    def _traced(
        self,
        shape: Shape,
        start: np.ndarray,
        batch: Batch,
        recipe: Recipe,
        effort: float,
        watched: list[Batch],
    ) -> tuple[np.ndarray, Curve]:
        curve = Curve()
        watch = _watcher(shape, curve, watched)
        watch(start)
        return self._descend(shape, start, batch, recipe.penalty, effort, watch), curve

    def _sizes(self, hidden: Sequence[int]) -> list[int]:
        return [len(self._varies), *hidden, len(self._target_reaches)]

    def _is_least_squares(self, shape: Shape) -> bool:
        limit = _FEW_WEIGHTS * (3 if shape.is_linear else 1)
        return not self.samples.labels and shape.is_weight.sum() <= limit

    def _descend(
        self,
        shape: Shape,
        start: np.ndarray,
        batch: Batch,
        penalty: float,
        effort: float,
        watch: Watcher = lambda _: None,
    ) -> np.ndarray:
        if self._is_least_squares(shape):
            iterations = 200 if len(batch.counts) <= _FEW_ROWS else 80
            return levenberg_marquardt(
                shape, start, batch, penalty, int(iterations * effort), watch
            )
        iterations = 300 if len(start) <= MANY_WEIGHTS else 100
        return lbfgs(shape, start, batch, penalty, int(iterations * effort), watch)

    def _batch(self, recipe: Recipe, part: np.ndarray, most: int) -> Batch:
        """At most about `most` samples of a part. Only the common kinds of row are thinned.

        A sample's copies come with it, and together they count for one row.
        """
        counts = np.ones(len(part))
        if len(part) > most:
            sizes = np.bincount(self._kinds[part])
            shares = np.maximum(
                most / len(part), most / 4 / np.count_nonzero(sizes) / sizes.clip(1)
            )
            shares = shares.clip(max=1)[self._kinds[part]]
            chosen = np.random.default_rng(self.seed).random(len(part)) < shares
            part, counts = part[chosen], 1 / shares[chosen]
        rows = self.samples.take(part).with_copies()
        versions = len(rows) // max(len(part), 1) or 1
        return self._scaled(recipe, rows, np.tile(counts, versions) / versions)

    def _scaled(self, recipe: Recipe, samples: Samples, counts: np.ndarray | float = 1) -> Batch:
        dtype = np.float32 if samples.labels else float
        x = np.ascontiguousarray(self.views[recipe.view].apply(samples.x).T, dtype)
        counts = np.broadcast_to(counts, len(samples)).astype(dtype)
        if samples.labels:
            return Batch(x, samples.y, counts, None)
        y = self._targets.apply(samples.y)
        # A large target's error is relative to its size, and a lone one's counts for less still.
        loneliness = np.maximum(abs(y) / np.maximum(2 * self._target_reaches, FAR), 1)
        return Batch(x, y.T, counts, (np.maximum(abs(y) / LARGE_ERROR, 1) * loneliness).T)

    def _activation(self, recipe: Recipe) -> str:
        # A rare large reading passes through relu, and swamps whatever else the row holds.
        suits_relu = self.samples.labels and not self.has_large_inputs(recipe)
        return self._asked_activation or ("relu" if suits_relu else "tanh")

    def _shape(self, recipe: Recipe) -> Shape:
        """Where there are rare large readings, half the units are set to work at their sizes."""
        view, activation = self.views[recipe.view], self._activation(recipe)
        hidden, inputs, targets = recipe.hidden, view.reaches, self._target_reaches[:, None]
        if not hidden:
            return Shape([np.maximum(targets / inputs, 1) * self._varies], [], activation)
        gains = [_gains(units, targets.max()) for units in hidden]
        widest = np.inf if recipe.is_coarse else _spans(hidden[0], inputs.max())[:, None]
        spans = _decades(hidden[0], view) if view.zoomed else np.minimum(widest, inputs)
        first = 1 / np.maximum(spans, np.minimum(gains[0], inputs.max())[:, None]) * self._varies
        middle = [np.minimum(before / after[:, None], 1) for before, after in pairwise(gains)]
        scales = [first, *middle, np.minimum(gains[-1], targets)]
        return Shape(scales, [gain > 1 for gain in gains], activation)

    def _network(self, recipe: Recipe, shape: Shape, parameters: np.ndarray) -> micronn.Network:
        layers, labels = shape.layers(parameters), self.samples.labels
        view = self.views[recipe.view]
        layers[0] = view.mixed(layers[0][0]), layers[0][1]
        sizes = self._sizes([len(biases) for _, biases in layers[:-1]])
        output = "linear" if not labels else "softmax" if len(labels) > 2 else "sigmoid"
        net = micronn.Network(sizes, self._activation(recipe), output, labels=labels)
        net.set_weights([(rows.tolist(), biases.ravel().tolist()) for rows, biases in layers])
        net.input_offset = view.scaling.centres.tolist()
        net.input_scale = (1 / view.scaling.units).tolist()
        if not labels:
            net.output_offset = self._targets.centres.tolist()
            net.output_scale = self._targets.units.tolist()
        net.notes = self.samples.notes.to_json()
        return net


def _spans(units: int, reach: float) -> np.ndarray:
    """How large a reading each unit takes in before it saturates, against the usual ones."""
    spans, wide = np.ones(units), units // 2
    spans[units - wide :] = reach ** np.resize([1, 1, 0.75, 1, 1, 0.5, 0.5, 0.25], wide)
    return spans


def _decades(units: int, view: View) -> np.ndarray:
    """Spans [unit, input] that share out the decades of each column with large readings.

    A unit looks closely at only one such column, or the others would saturate it.
    """
    spans = np.tile(view.reaches, (units, 1))
    columns = np.flatnonzero(view.reaches > 1)
    for turn, column in enumerate(columns):
        own = spans[turn :: len(columns), column]
        own **= np.linspace(0, 1, len(own))
    return spans


def _gains(units: int, reach: float) -> np.ndarray:
    """How large an output each unit can give: every other wide one gives a large one."""
    gains = _spans(units, reach)
    gains[units - units // 2 + 1 :: 2] = 1
    return gains


def _watcher(shape: Shape, curve: Curve, batches: list[Batch]) -> Watcher:
    """Adds a point to the curve at ever longer intervals."""
    steps = count()

    def watch(parameters: np.ndarray) -> None:
        if (step := next(steps)) >= 1.5 * max(curve.steps, default=0):
            curve.steps.append(step)
            for batch, losses in zip(
                batches, (curve.training_loss, curve.held_out_loss), strict=False
            ):
                losses.append(shape.loss(parameters, batch, 0) / float(batch.counts.sum()))

    return watch
