"""Made-up single gestures of a 16-bit accelerometer, and a model of them."""

import math
import random
from functools import cache

# Each axis's acceleration, as the time goes from 0 to 1.
SHAPES = {
    "ring": lambda t: (math.sin(2 * math.pi * t), math.cos(2 * math.pi * t), 0),
    "gnir": lambda t: (-math.sin(2 * math.pi * t), math.cos(2 * math.pi * t), 0),
    "chop": lambda t: (0, 0.3 * math.sin(2 * math.pi * t), math.sin(4 * math.pi * t)),
    "zigzag": lambda t: (math.sin(7 * math.pi * t), 0.5 * math.sin(7 * math.pi * t), t - 0.5),
}
LEARNT = "chop", "gnir", "ring"
GRAVITY = 0, 0, 4096


def rest(count, seed=0, noise=25):
    dice = random.Random(seed)
    return [[round(dice.gauss(level, noise)) for level in GRAVITY] for _ in range(count)]


def motion(name, seed, length=None, strength=None):
    dice = random.Random(f"{name} {seed}")
    length, strength = length or dice.randint(25, 45), strength or dice.uniform(1500, 4000)
    readings = rest(length, seed)
    for i, reading in enumerate(readings):
        swell = strength * math.sin(math.pi * i / length) ** 0.5
        for axis, value in enumerate(SHAPES[name](i / length)):
            reading[axis] += round(swell * value)
    return readings


def capture(name, seed, **manner):
    return rest(3 + seed % 9, seed) + motion(name, seed, **manner) + rest(5, seed + 1)


def stream(*motions):
    return rest(40) + [reading for each in motions for reading in each + rest(70, len(each))]


def table(names=LEARNT, seeds=range(8), make=capture):
    """As `micronn record` writes one."""
    import pandas as pd

    captures = [(name, make(name, seed)) for name in names for seed in seeds]
    rows = [[n, *reading, name] for n, (name, each) in enumerate(captures, 1) for reading in each]
    return pd.DataFrame(rows, columns=["recording", "x", "y", "z", "label"])


@cache
def training():
    from host_tools import train

    return train(table(), room=1)
