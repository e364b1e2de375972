"""What sensor drift costs a desktop-trained model, and what a few samples win back.

Run `python benchmarks/drift.py` with micronn installed. It prints a Markdown table of held-out
accuracy. Adapting uses the integer form, whose results are the same on a board.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from host_tools import from_sklearn
from micronn import IntegerNetwork, Network
from micronn_replay import Replay

SHOWN = 10  # drifted samples of each class that the user teaches
ROUNDS = 100  # of rehearsal, after teaching
REPEATS = 20  # of the samples, when only one class is taught
COUNTS = 100  # sensor counts in one unit of the table
DATA = {"iris": (load_iris, 6), "digits": (load_digits, 32)}  # with the hidden units


@dataclass(frozen=True)
class Samples:
    xs: list[list[int]]
    ys: list[int]


@dataclass(frozen=True)
class Trial:
    """A trained network, and its data before and after the sensor drifted."""

    net: Network
    train: Samples
    held: Samples
    shown: Samples  # drifted training samples, sorted by class
    drifted: Samples  # the held-out samples, drifted


def _samples(xs: np.ndarray, ys: np.ndarray) -> Samples:
    return Samples(np.rint(xs).astype(int).tolist(), ys.tolist())


def make_trial(name: str, seed: int, drift: float) -> Trial:
    """The seed draws the split, the first weights and each input's error, of up to `drift`."""
    load, units = DATA[name]
    xs, ys = load(return_X_y=True)
    xs, held_xs, ys, held_ys = train_test_split(
        xs * COUNTS, ys, test_size=0.4, stratify=ys, random_state=seed
    )
    classifier = MLPClassifier([units], learning_rate_init=0.01, max_iter=2000, random_state=seed)
    net = from_sklearn(make_pipeline(MinMaxScaler((-1, 1)), classifier).fit(xs, ys))
    net.calibrate(xs.tolist())
    random = np.random.default_rng(seed)
    gain = 1 + random.uniform(-drift, drift, xs.shape[1])
    offset = random.uniform(-drift, drift, xs.shape[1]) * np.ptp(xs, axis=0)
    rows = np.concatenate([np.flatnonzero(ys == label)[:SHOWN] for label in np.unique(ys)])
    return Trial(
        net,
        _samples(xs, ys),
        _samples(held_xs, held_ys),
        _samples(xs[rows] * gain + offset, ys[rows]),
        _samples(held_xs * gain + offset, held_ys),
    )


def _replay(trial: Trial, filled: bool) -> Replay:
    replay = Replay(trial.net.quantize(), SHOWN)
    if filled:
        replay.fill(trial.train.xs, trial.train.ys)
    return replay


def _teach(learner: IntegerNetwork | Replay, samples: list[tuple[list[int], int]]) -> None:
    for x, y in samples:
        learner.learn(x, y)


def adaptations(trial: Trial) -> Iterator[tuple[str, IntegerNetwork]]:
    """Each way to adapt, from a fresh copy. The user always teaches one class after another."""
    shown = list(zip(trial.shown.xs, trial.shown.ys, strict=True))
    model = trial.net.quantize()
    yield "After drift", model
    _teach(model, shown)
    yield "Every class, no store", model

    for name, filled, frozen in (
        ("empty store", False, 0),
        ("filled store", True, 0),
        ("filled store, `frozen = 1`", True, 1),
    ):
        replay = _replay(trial, filled)
        replay.model.frozen = frozen
        _teach(replay, shown)
        yield f"Every class, {name}", replay.model
        replay.rehearse(ROUNDS)
        yield f"Every class, {name}, then `rehearse({ROUNDS})`", replay.model

    lesson = shown[SHOWN : 2 * SHOWN] * REPEATS
    model, replay = trial.net.quantize(), _replay(trial, filled=True)
    for name, learner, taught in ("no store", model, model), ("filled store", replay, replay.model):
        _teach(learner, lesson)
        yield f"One class {REPEATS} times over, {name}", taught


def study(name: str, seeds: int, drift: float) -> dict[str, list[float]]:
    """For each stage, the held-out accuracy with each seed."""
    scores: dict[str, list[float]] = {"Before drift": []}
    for seed in range(seeds):
        trial = make_trial(name, seed, drift)
        scores["Before drift"].append(trial.net.quantize().score(trial.held.xs, trial.held.ys))
        for stage, model in adaptations(trial):
            scores.setdefault(stage, []).append(model.score(trial.drifted.xs, trial.drifted.ys))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--drift",
        type=float,
        default=0.3,
        help="the most that a gain is off, and a zero as a share of the input's range",
    )
    options = parser.parse_args()
    if options.seeds < 1 or not 0 <= options.drift < 1:
        parser.error("--seeds must be 1 or more, and --drift from 0 to below 1")
    studies = [study(name, options.seeds, options.drift) for name in DATA]
    print("| Accuracy, %: mean (worst seed) |", " | ".join(DATA), "|")
    print("|---|" + "--:|" * len(DATA))
    for stage in studies[0]:
        cells = [f"{100 * np.mean(s[stage]):.1f} ({100 * min(s[stage]):.1f})" for s in studies]
        print(f"| {stage} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
