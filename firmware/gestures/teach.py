# Learns your own gestures on the board, from five examples of each, and saves them for main.py.
#
#     mpremote run firmware/gestures/teach.py

import os
import time

import micronn

# isort: split
import micronn_sense  # after the engine, which needs the most room to compile

# isort: split
import motion

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

GESTURES = ["still", "wave", "circle"]
MODEL = "gestures.unn"
EXAMPLES = 5
READINGS = 128  # in one example


def example(window: "Any") -> "list[Any]":
    # The features of each window in one performance of a gesture.
    window.restart()
    return [window.features()[:] for _ in range(READINGS) if window.push(motion.read())]


def range_of(values: "Any") -> "tuple[int, int]":
    return min(values) - micronn_sense.COUNT, max(values) + micronn_sense.COUNT


def main() -> None:
    if MODEL in os.listdir():
        raise ValueError(MODEL + " exists: delete it to teach new gestures")
    micronn.IntegerNetwork([1, 2], None)  # compiles its kernels, before examples break up the heap
    window = micronn_sense.Window(motion.LIMITS, 64, 16)
    xs, ys = [], []
    for gesture in GESTURES:
        for number in range(1, EXAMPLES + 1):
            print("Start: %s (%d of %d)" % (gesture, number, EXAMPLES))
            time.sleep_ms(1500)
            windows = example(window)
            xs += windows
            ys += [gesture] * len(windows)
            print("Rest")
            time.sleep_ms(1500)
    ranges = list(map(range_of, zip(*xs)))
    model = micronn.IntegerNetwork([len(ranges), 16, len(GESTURES)], ranges, labels=GESTURES)
    model.fit(xs, ys, steps=500)
    model.notes = window.recipe()
    model.save(MODEL)
    print("Saved %s: %d%% of the examples' windows are right" % (MODEL, 100 * model.score(xs, ys)))


main()
