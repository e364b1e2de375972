# Watches a machine, printing a score and a verdict for each window. Without a model, it first takes
# what it senses for normal, and keeps that across resets. Delete MODEL to learn again.

import os

import micronn

# isort: split
import micronn_sense  # after the engine, which needs the most room to compile

# isort: split
import vibration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MODEL = "normal.unn"


def load_or_learn() -> "Any":
    try:
        return micronn.load(MODEL)
    except OSError:  # a damaged file raises ValueError, and is not overwritten
        if MODEL in os.listdir():
            raise
    print("learning what is normal")
    model = micronn_sense.learn_normal(
        vibration.read, micronn_sense.Window(vibration.LIMITS, 64, 32)
    )
    model.save(MODEL)
    return model


def main() -> None:
    sensor = micronn_sense.Sensor(load_or_learn())
    print("threshold", sensor.threshold)
    while True:
        if sensor.push(vibration.read()):
            verdict = "anomaly" if sensor.predict() else "normal"
            print(verdict, sensor.score)


main()
