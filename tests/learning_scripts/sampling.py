"""Samples that are the same on every runtime, and cost no allocation once they are made."""

import micronn

SPECIES = ["setosa", "versicolor", "virginica"]
IRIS_RANGES = [(40, 80), (20, 45), (10, 70), (0, 25)]
EXTREMES = (-0x40000000, 0x3FFFFFFF, -70000, 70000, 0)


class Dice:
    def __init__(self, seed):
        self.state = 12345 + 7919 * seed

    def roll(self, sides):
        self.state = 32730 * (self.state & 32767) + (self.state >> 15)
        return (self.state & 32767) * sides >> 15


def iris():
    """(xs, ys, held-out xs, held-out ys), split as the `iris` fixture is."""
    parts = [], [], [], []
    with open("iris.csv") as file:
        for i, line in enumerate(file.read().split()[1:]):
            cells, part = line.split(","), 0 if i % 50 < 30 else 2
            parts[part].append([int(cell) for cell in cells[:4]])
            parts[part + 1].append(SPECIES[SPECIES.index(cells[4])])
    return parts


def iris_model(seed=0):
    return micronn.IntegerNetwork([4, 6, 3], IRIS_RANGES, seed=seed, labels=SPECIES)


def saved(model):
    """The contents of the model's file."""
    model.save("saved.unn")
    with open("saved.unn", "rb") as file:
        return file.read()


class LockedHeap:
    """In this block, any allocation raises MemoryError. CPython has no such lock."""

    def __init__(self):
        try:
            from micropython import heap_lock, heap_unlock
        except ImportError:
            heap_lock = heap_unlock = int
        self.lock, self.unlock = heap_lock, heap_unlock

    def __enter__(self):
        self.lock()

    def __exit__(self, kind, error, traceback):
        self.unlock()
