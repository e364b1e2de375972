"""How well whole gestures are told apart, found in a stream, refused, and taught.

    python benchmarks/gestures.py WAND

WAND has a folder for each gesture, and in it a file of captures for each person. People are held
out in four folds. Every answer is the 16-bit form's.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np

import host_tools
from micronn_integer import IntegerNetwork
from micronn_replay import Replay
from micronn_sense import Sensor

FOLDS = 4
REST = 75  # readings between two captures
LONG_REST = 15_000
NOISE = 0.1  # the standard deviation of a reading at rest, in m/s2
EXAMPLES = 5
REHEARSALS = 300
CATCH_ALL = "negative"


def folds(paths: list[Path], seed: int) -> Iterator[tuple[list[Path], list[Path]]]:
    """The files to learn and those to hold out. Each seed deals the people out anew."""
    people = np.random.default_rng(seed).permutation(sorted({path.name for path in paths}))
    for fold in range(FOLDS):
        held = [path for path in paths if path.name in people[fold::FOLDS]]
        yield [path for path in paths if path not in held], held


def trained(paths: list[Path], seed: int) -> IntegerNetwork:
    return host_tools.train(paths, holdout=0, seed=seed, room=1).integer_model


def captures(path: Path) -> list[np.ndarray]:
    blocks = (block.split() for block in path.read_text().split("-,-,-"))
    return [np.loadtxt(lines, delimiter=",", ndmin=2) for lines in blocks if lines]


def rest(start: np.ndarray, end: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    return np.linspace(start, end, count) + random.normal(0, NOISE, (count, len(start)))


def answers(sensor: Sensor, readings: np.ndarray) -> list[str]:
    return [sensor.predict() for reading in readings.tolist() if sensor.push(reading)]


def played(sensor: Sensor, path: Path) -> Iterator[list[str]]:
    """Plays a file as one stream. Gives the answers in each capture and the rest after it."""
    each, random = captures(path), np.random.default_rng(0)
    sensor.window.restart()
    answers(sensor, rest(each[0][0], each[0][0], REST, random))
    for capture, following in zip(each, [*each[1:], each[-1][::-1]], strict=True):
        yield answers(sensor, np.vstack([capture, rest(capture[-1], following[0], REST, random)]))


def share(counts: Counter[str], name: str, whole: str) -> str:
    return f"{name} {counts[name] / counts[whole]:.1%} of {counts[whole]}"


def recognise(paths: list[Path], seed: int) -> None:
    counts: Counter[str] = Counter()
    for learnt, held in folds(paths, seed):
        model = trained(learnt, seed)
        scores = host_tools.evaluate(model, held).scores
        counts.update(all=scores.rows, right=round(scores.accuracy * scores.rows))
        sensor = Sensor(model)
        for path in held:
            label = path.parent.name
            for said in played(sensor, path):
                named = set(said) - {"unknown"}
                if label == CATCH_ALL:
                    counts.update(others=1, mistaken=bool(named))
                else:
                    counts.update(gestures=1, found=bool(said), once=len(said) == 1)
                    counts.update(correct=said == [label], wrong=bool(named - {label}))
        still, random = captures(held[0])[0][0], np.random.default_rng(seed)
        sensor.window.restart()
        counts["false"] += len(answers(sensor, rest(still, still, LONG_REST, random)))
    print(f"Seed {seed}: captures {share(counts, 'right', 'all')}.")
    shares = (share(counts, name, "gestures") for name in ("found", "once", "correct", "wrong"))
    print(f"  Gestures in a stream: {', '.join(shares)}.")
    print(f"  Other motions: {share(counts, 'mistaken', 'others')}.")
    print(f"  Answers in {FOLDS * LONG_REST} readings at rest: {counts['false']}.", flush=True)


def features(sensor: Sensor, path: Path) -> list[list[int]]:
    """Of the gestures that a board finds in a file's stream."""
    found: list[list[int]] = []
    for said in played(sensor, path):
        found += [list(sensor.model.inputs)] * (len(said) == 1)
    return found


def right(model: IntegerNetwork, xs: list[list[int]], label: str) -> int:
    return sum(model.predict(x) == label for x in xs)


def teach(paths: list[Path], new: str) -> None:
    """Each held-out person teaches a gesture that the model has never seen."""
    counts: Counter[str] = Counter()
    for learnt, held in folds(paths, 0):
        model = trained([path for path in learnt if path.parent.name != new], 0)
        found = {path: features(Sensor(model), path) for path in held}
        old = [path for path in held if path.parent.name not in (new, CATCH_ALL)]
        for path in (path for path in held if path.parent.name == new):
            xs = found[path]
            counts.update(unlearnt=len(xs), unknown=right(model, xs, "unknown"))
            if len(xs) <= EXAMPLES:
                continue
            pupil = deepcopy(model)
            pupil.add_class(new)
            replay = Replay(pupil)
            for x in xs[:EXAMPLES]:
                replay.learn(x, new)
            replay.rehearse(REHEARSALS)
            counts.update(later=len(xs) - EXAMPLES, taught=right(pupil, xs[EXAMPLES:], new))
            for other in old:
                xs, label = found[other], other.parent.name
                counts.update(old=len(xs), before=right(model, xs, label))
                counts.update(after=right(pupil, xs, label))
    pairs = ("unknown", "unlearnt"), ("taught", "later"), ("before", "old"), ("after", "old")
    print(f"Without {new}: {', '.join(share(counts, *pair) for pair in pairs)}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wand", type=Path)
    paths = sorted(parser.parse_args().wand.glob("*/*.txt"))
    for seed in range(3):
        recognise(paths, seed)
    for new in sorted({path.parent.name for path in paths} - {CATCH_ALL}):
        teach(paths, new)


if __name__ == "__main__":
    main()
