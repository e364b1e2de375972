# Learns what its sensors mean from a button for each class, and keeps that across resets.
# Hold a button to teach the present readings; let go, and it saves. Delete MODEL to start again.
#
#     mpremote cp micronn/*.py firmware/button_learn/main.py :

import os
import time

from machine import ADC, Pin

import micronn

# isort: split
from micronn_replay import Replay  # after the engine, which needs the most room to compile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The pins are a Raspberry Pi Pico's. A button joins its pin to ground.
LABELS = ["off", "on"]
BUTTONS = [Pin(pin, Pin.IN, Pin.PULL_UP) for pin in (14, 15)]  # one for each label
SENSORS = [ADC(Pin(pin)) for pin in (26, 27)]
RANGES = [(0, 65535), (0, 65535)]  # one for each sensor; narrow them to what it really gives
LED = Pin("LED", Pin.OUT)  # lit for the last label
MODEL = "button.unn"
PERIOD_MS = 50  # longer than a button bounces


def resume() -> "Any":
    try:
        model = micronn.load(MODEL)
    except OSError:
        if MODEL in os.listdir():  # a file that cannot be read is not overwritten
            raise
        print("new model: hold a button to teach")
        return micronn.IntegerNetwork([len(SENSORS), 8, len(LABELS)], RANGES, labels=LABELS)
    if model.labels != LABELS or model.sizes[0] != len(SENSORS):
        raise ValueError(MODEL + " is for other labels or sensors: delete it to start again")
    print("resumed after", model.steps, "steps")
    return model


def sense(readings: "Any") -> "Any":
    for i in range(len(SENSORS)):
        readings[i] = SENSORS[i].read_u16()
    return readings


def held() -> "str | None":
    # The label of the first button that is down.
    for i in range(len(BUTTONS)):
        if not BUTTONS[i].value():
            return LABELS[i]
    return None


def save(model: "Any") -> None:
    try:
        model.save(MODEL)
        print("saved after", model.steps, "steps")
    except OSError as error:  # the last checkpoint stays, and the next lesson tries again
        print("not saved:", error)


def main() -> None:
    model = resume()
    replay = Replay(model)
    unsaved, shown = False, None
    while True:
        label = held()
        if label is not None:
            replay.learn(sense(model.inputs), label)
            unsaved = True
        elif unsaved:  # once a lesson, which spares the flash
            replay.rehearse(200)
            save(model)
            unsaved = False
        elif model.steps:
            label = model.predict(sense(model.inputs))
            LED.value(label == LABELS[-1])
            if label != shown:
                print(label)
                shown = label
        time.sleep_ms(PERIOD_MS)


main()
