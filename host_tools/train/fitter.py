"""Fitting a network to samples with scikit-learn."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

import micronn
from host_tools.data.samples import Samples
from host_tools.data.scaling import Scaling
from host_tools.data.splits import held_out_rows, some_rows
from host_tools.importers.scikit import from_sklearn
from host_tools.progress import Progress, quietly
from host_tools.train.fidelity import calibrate

ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "sigmoid": "logistic"}
MAX_WEIGHTS = 2_000_000
_LBFGS_ROWS = 5000  # above these, L-BFGS is too slow to try several penalties
_LBFGS_WEIGHTS = 5000
_PRECISE_WEIGHTS = 1000
_FEWEST_TO_VALIDATE = 15
_WATCHED_ROWS = 2000


@dataclass(frozen=True)
class Recipe:
    """One way to fit. Between rounds of iterations, the learning curve gains a point."""

    solver: str
    penalty: float  # L2, against the loss summed over all rows
    rounds: tuple[int, ...] = (2, 3, 5, 10, 20, 40, 120)
    # L-BFGS stops when the loss falls by under 2e-9, which is too soon for a calibration curve
    # unless the targets are enlarged.
    gain: float = 1.0


_PRECISE = Recipe("lbfgs", 1e-4, (5, 15, 30, 100, 350, 1500), gain=30.0)


@dataclass(frozen=True)
class Curve:
    unit: str
    steps: list[int]
    training_loss: list[float]
    held_out_loss: list[float]


def default_hidden(inputs: int) -> list[int]:
    return [16 if inputs <= 48 else 32 if inputs <= 256 else 50]


def fit(
    training: Samples,
    held_out: Samples,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> tuple[micronn.Network, Curve]:
    """A calibrated float network. `held_out` is only watched: it steers nothing."""
    hidden = default_hidden(training.x.shape[1]) if hidden is None else hidden
    activation = activation or ("relu" if training.labels else "tanh")
    inputs = Scaling.of(training.x, () if training.notes.window else training.notes.columns)
    targets = None if training.labels else Scaling.of(training.y)

    def scaled(samples: Samples) -> Samples:
        y = targets.apply(samples.y) if targets else samples.y
        return replace(samples, x=inputs.apply(samples.x), y=y)

    fitter = _Fitter(scaled(training), hidden, activation, seed)
    with _quiet_scikit_learn():
        recipe = fitter.choose(lambda share: progress(share * 0.6))
        mlp, curve = fitter.finish(recipe, scaled(held_out), lambda s: progress(0.6 + s * 0.4))

    # The random weights of an input that never varied would act as noise once it does.
    mlp.coefs_[0][np.ptp(training.x, axis=0) == 0] = 0
    net = from_sklearn(mlp)
    net.input_offset, net.input_scale = inputs.centres.tolist(), (1 / inputs.units).tolist()
    if targets:
        net.output_offset = targets.centres.tolist()
        net.output_scale = (targets.units / recipe.gain).tolist()
    else:
        net.labels = training.labels
    net.notes = training.notes.to_json()
    calibrate(net, training.x)
    return net, curve


class _Fitter:
    """Fits networks of one shape to scaled samples."""

    def __init__(self, samples: Samples, hidden: Sequence[int], activation: str, seed: int) -> None:
        if activation not in ACTIVATIONS:
            raise ValueError(f"the activation must be one of {', '.join(ACTIVATIONS)}")
        outputs = len(samples.labels) if samples.labels else samples.y.shape[1]
        sizes = [samples.x.shape[1], *hidden, outputs]
        self.weights = sum(a * b for a, b in pairwise(sizes))
        if self.weights > MAX_WEIGHTS:
            raise ValueError(f"{self.weights:,} weights are over the limit of {MAX_WEIGHTS:,}")
        micronn.Network(sizes)  # refuses, before any training, what the engine would
        self.samples, self.hidden, self.activation, self.seed = samples, hidden, activation, seed

    def choose(self, progress: Progress) -> Recipe:
        """The recipe that does best on parts of the training samples that it has not seen."""
        recipes = self._recipes()
        repeats = 1 if len(self.samples) > 1000 else 3 if len(self.samples) > 200 else 5
        masks = [held_out_rows(self.samples, 0.25, self.seed + n) for n in range(repeats)]
        if len(recipes) == 1 or len(self.samples) < _FEWEST_TO_VALIDATE or not masks[0].any():
            return recipes[-1]
        losses = dict.fromkeys(recipes, 0.0)
        trials = [(recipe, held) for recipe in recipes for held in masks if held.any()]
        for done, (recipe, held) in enumerate(trials):
            progress(done / len(trials))
            *_, mlp = self._rounds(recipe, self.samples.take(~held), self.seed)
            losses[recipe] += _loss(mlp, recipe, self.samples.take(held))
        return min(recipes, key=losses.__getitem__)

    def finish(self, recipe: Recipe, held_out: Samples, progress: Progress) -> tuple[Any, Curve]:
        """Fit to all the samples. A small network can get stuck, so it has several starts."""
        is_small = recipe.solver == "lbfgs" and self.weights <= _PRECISE_WEIGHTS
        starts = 3 if is_small else 1
        watched = [s.take(some_rows(len(s), _WATCHED_ROWS)) for s in (self.samples, held_out)]
        unit = "iterations" if recipe.solver == "lbfgs" else "epochs"
        fits = []
        for start in range(starts):
            curve = Curve(unit, np.cumsum(recipe.rounds).tolist(), [], [])
            for mlp in self._rounds(recipe, self.samples, self.seed + start):
                curve.training_loss.append(_loss(mlp, recipe, watched[0]))
                if len(held_out):
                    curve.held_out_loss.append(_loss(mlp, recipe, watched[1]))
                progress((start + len(curve.training_loss) / len(recipe.rounds)) / starts)
            fits.append((mlp, curve))
        return min(fits, key=lambda fit: fit[0].loss_)

    def _recipes(self) -> list[Recipe]:
        """The candidates, ending with the one that fits most closely."""
        rows = len(self.samples)
        precise = [_PRECISE] if not self.samples.labels and self.weights <= _PRECISE_WEIGHTS else []
        if rows <= _LBFGS_ROWS and self.weights <= _LBFGS_WEIGHTS:
            if self.samples.labels and self.samples.notes.window:
                # The few recordings that a validation part would hold are too few to choose by.
                return [Recipe("lbfgs", 0.1)]
            return [Recipe("lbfgs", penalty) for penalty in (10, 3, 1, 0.3, 0.1, 0.01)] + precise
        epochs = min(max(5_000_000 // rows, 5), 100)
        rounds = min(epochs, 10)
        penalty = min(self.weights / rows, 5)
        return [Recipe("adam", penalty, (epochs // rounds,) * rounds), *precise]

    def _rounds(self, recipe: Recipe, samples: Samples, seed: int) -> Iterator[Any]:
        """Yield the estimator after each round."""
        if recipe.solver == "lbfgs" and len(samples) > _LBFGS_ROWS:
            samples = samples.take(some_rows(len(samples), _LBFGS_ROWS))
        batch_size = min(max(len(samples) // 1000, 128), 1024, len(samples))
        share = batch_size / len(samples) if recipe.solver == "adam" else 1
        mlp = (MLPClassifier if samples.labels else MLPRegressor)(
            hidden_layer_sizes=tuple(self.hidden),
            activation=ACTIVATIONS[self.activation],
            solver=recipe.solver,
            alpha=recipe.penalty * share,
            batch_size=batch_size,
            tol=1e-6,
            n_iter_no_change=sum(recipe.rounds),
            warm_start=True,
            random_state=np.random.RandomState(seed % 2**32),
        )
        y = samples.y if samples.labels else samples.y * recipe.gain
        y = y.ravel() if y.size == len(y) else y
        for done, iterations in enumerate(recipe.rounds):
            rate = 0.01 * (1 - done / len(recipe.rounds)) ** 2
            mlp.set_params(max_iter=iterations, learning_rate_init=rate)
            yield mlp.fit(samples.x, y)


def _loss(mlp: Any, recipe: Recipe, samples: Samples) -> float:
    """Cross-entropy, or the mean squared error of the scaled targets."""
    if samples.labels:
        chances = mlp.predict_proba(samples.x)[np.arange(len(samples)), samples.y]
        return float(-np.log(chances.clip(1e-6)).mean())
    predicted = mlp.predict(samples.x).reshape(samples.y.shape) / recipe.gain
    return float(((predicted - samples.y) ** 2).mean())


@contextmanager
def _quiet_scikit_learn() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # every round but the last stops early
        # scikit-learn turns Ctrl-C into a warning and carries on with a half-trained network.
        warnings.filterwarnings("error", "Training interrupted by user")
        try:
            yield
        except UserWarning as warning:
            if isinstance(warning.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
