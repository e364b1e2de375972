"""The replay store at work."""

from sampling import SPECIES, LockedHeap, iris, iris_model, saved

import micronn
from micronn_replay import Replay


def _teach(learner, xs, ys, first, stop):
    for row in range(first, stop):
        learner.learn(xs[row], ys[row])


def locked():
    """The file after each method has run with the heap locked."""
    xs, ys, _, _ = iris()
    replay = Replay(iris_model(), 7)
    inputs = replay.model.inputs
    with LockedHeap():
        replay.rehearse()
        _teach(replay, xs, ys, 0, 90)
        inputs[0], inputs[1] = -0x40000000, 0x3FFFFFFF
        replay.learn(inputs, SPECIES[0])
        replay.forget(SPECIES[1])
        replay.add(xs[40], ys[40])
        replay.rehearse(10 * replay.count(SPECIES[1]))
    return saved(replay.model)


def rehearse_locked(path):
    replay = Replay(micronn.load(path))
    with LockedHeap():
        replay.rehearse(20)
    return saved(replay.model)


def resumed():
    """The files after lessons in whole numbers and floats, without resets and with them."""
    xs, ys, _, _ = iris()
    xs = [[value + 0.25 for value in x] if row % 4 == 0 else x for row, x in enumerate(xs)]
    files = []
    for resets in False, True:
        replay = Replay(iris_model(), 7)
        for first, stop in (0, 3), (3, 41), (41, 70), (70, 90):
            _teach(replay, xs, ys, first, stop)
            replay.rehearse(3)
            if resets:
                replay.model.save("checkpoint.unn")
                replay = Replay(micronn.load("checkpoint.unn"))
        files.append(saved(replay.model))
    return files


def _grown(path, xs):
    replay = Replay(micronn.load(path), 3)
    for label in "new", "newer":
        replay.model.add_class(label)
    with LockedHeap():
        labels = replay.model.labels
        for i in range(len(xs)):
            replay.learn(xs[i], labels[min(i, len(labels) - 1)])
    return saved(replay.model)[-4:]


def add_classes(cases):
    """The checksum of each model, once it has learnt a sample a class and the rest as the last."""
    return [_grown(path, xs) for path, xs in cases]
