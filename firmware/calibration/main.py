# Prints ADC counts as physical units. To correct this one sensor against a reference, press Ctrl-C
# and give the true value of each output, or None where it is not known. That is kept across resets.
#
#     >>> correct(0.0, None)
#     >>> forget()

import json
import math
import time

from machine import ADC, Pin

import micronn

MODEL = "calibration.unn"
MOST_REFERENCES = 20  # for each output; older ones are dropped

_adcs = [ADC(Pin(pin)) for pin in (26, 27)]  # a Raspberry Pi Pico's, in the model's order of inputs


def sense() -> "list[int]":
    # The one place to adapt.
    return [sum(adc.read_u16() for _ in range(64)) // 64 for adc in _adcs]


model = micronn.load(MODEL)
notes = json.loads(model.notes or "{}")
# For each output, pairs of what the model said and how far the truth was above that.
references = notes.setdefault("references", [[] for _ in model.outputs])


def correction(output: int, value: float) -> float:
    # A least-squares line through the references' errors. Its slope is damped unless they lie
    # several percent of the range apart, so one reference, or a cluster, gives only an offset.
    pairs = references[output]
    if not pairs:
        return 0
    centre, offset = (sum(column) / len(pairs) for column in zip(*pairs))
    damping = 2.0 ** (8 - model.points[output])  # the model's whole range is about 2 ** 14 steps
    spread = sum((said - centre) ** 2 for said, _ in pairs) + damping**2
    slope = sum((said - centre) * error for said, error in pairs) / spread
    return offset + slope * (value - centre)


def measure() -> "list[float]":
    return [value + correction(i, value) for i, value in enumerate(model.forward(sense()))]


def correct(*truths: "float | None") -> None:
    if len(truths) != len(references) or not all(t is None or math.isfinite(t) for t in truths):
        raise ValueError("give a number or None for each of the %d outputs" % len(references))
    for pairs, said, truth in zip(references, model.forward(sense()), truths):
        if truth is not None:
            pairs.append([said, truth - said])
            pairs[:] = pairs[-MOST_REFERENCES:]
    save()


def forget() -> None:
    for pairs in references:
        pairs.clear()
    save()


def save() -> None:
    model.notes = json.dumps(notes)
    model.save(MODEL)
    print("saved; now", measure())


def main() -> None:
    while True:
        print(*measure(), sep=",")
        time.sleep_ms(1000)


main()
