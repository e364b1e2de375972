"""A class that desktop training never saw is added from a few examples, as on a board.

Run `python benchmarks/classes.py [--motions GESTURES.csv]` with micronn installed. It prints
tables of held-out accuracy. Adding uses the integer form, whose results are the same on a board.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.model_selection import train_test_split

import host_tools
from host_tools.train.results import run
from micronn import IntegerNetwork
from micronn_classes import with_room
from micronn_replay import Replay
from micronn_sense import Window

TABLES = {"iris": load_iris, "wine": load_wine, "digits": load_digits}
WINDOW = 64  # readings
EXAMPLES = 10  # of the new class
ROUNDS = 100  # of rehearsal, after them


@dataclass(frozen=True)
class Samples:
    xs: np.ndarray
    ys: np.ndarray

    def take(self, rows: np.ndarray) -> "Samples":
        return Samples(self.xs[rows], self.ys[rows])


def table(name: str) -> tuple[Samples, Samples]:
    """The rows to learn, and the 40% that are held out."""
    xs, ys = TABLES[name](return_X_y=True)
    xs, held_xs, ys, held_ys = train_test_split(xs, ys, test_size=0.4, stratify=ys, random_state=0)
    return Samples(xs, ys), Samples(held_xs, held_ys)


def motions(path: Path) -> tuple[Samples, Samples]:
    """Windows of recordings, with columns of recording, x, y, z and gesture. Half are held out."""
    parts: tuple[list, list] = [], []
    for label, (_, gesture) in enumerate(pd.read_csv(path).groupby("gesture")):
        for number, (_, recording) in enumerate(gesture.groupby("recording")):
            window = Window([32768] * 3, WINDOW, WINDOW // 2)
            for reading in recording[["x", "y", "z"]].to_numpy().tolist():
                if window.push(reading):
                    parts[number % 2].append([*window.features(), label])
    learnt, held = (np.random.default_rng(0).permutation(part) for part in parts)
    return Samples(learnt[:, :-1], learnt[:, -1]), Samples(held[:, :-1], held[:, -1])


def trained(samples: Samples) -> IntegerNetwork:
    """As `micronn train` does it by default."""
    frame = pd.DataFrame(samples.xs).add_prefix("x").assign(y=samples.ys)
    inputs = list(frame.columns[:-1])
    return host_tools.train(frame, "y", keep=inputs, task="classify", holdout=0).integer_model


def accuracies(model: IntegerNetwork, held: Samples, new: int) -> tuple[float, float]:
    """Of the old classes, and of the new one."""
    is_right = np.array(model.labels)[run(model, held.xs).classes] == held.ys
    return is_right[held.ys != new].mean(), is_right[held.ys == new].mean()


def stages(learnt: Samples, new: int) -> Iterator[tuple[str, IntegerNetwork]]:
    """The model without the class, then with it in each way."""
    old, rows = learnt.take(learnt.ys != new), np.flatnonzero(learnt.ys == new)[:EXAMPLES]
    examples, before = learnt.xs[rows].tolist(), trained(old)
    yield "Before", before

    model = with_room(before, 1)
    replay = Replay(model)
    replay.fill(old.xs.tolist(), old.ys.tolist())
    model.add_class(new)
    for count, x in enumerate(examples, 1):
        replay.learn(x, new)
        if count in (EXAMPLES // 2, EXAMPLES):
            yield f"{count} examples", model
    replay.rehearse(ROUNDS)
    yield f"Then `rehearse({ROUNDS})`", model

    shown = learnt.take(np.r_[np.flatnonzero(learnt.ys != new), rows])
    yield f"Trained again, with the {EXAMPLES}", trained(shown)


def study(learnt: Samples, held: Samples) -> dict[str, list[tuple[float, float]]]:
    """For each stage, the accuracies as each class in turn is the new one."""
    scores, whole = defaultdict(list), trained(learnt)
    for new in np.unique(learnt.ys).tolist():
        for stage, model in stages(learnt, new):
            scores[stage].append(accuracies(model, held, new))
        scores["Trained again, with all"].append(accuracies(whole, held, new))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motions", type=Path, help="a table of recording, x, y, z and gesture")
    options = parser.parse_args()
    data = {name: table(name) for name in TABLES}
    if options.motions:
        data["gestures"] = motions(options.motions)
    studies = [study(*samples) for samples in data.values()]
    for column, title in enumerate(["Old classes", "The new class"]):
        print(f"\n| {title}, % |", " | ".join(data), "|")
        print("|---|" + "--:|" * len(data))
        for stage in list(studies[0])[column:]:
            percents = [100 * np.array(scores[stage])[:, column] for scores in studies]
            cells = [f"{each.mean():.1f} ({each.min():.0f})" for each in percents]
            print(f"| {stage} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
