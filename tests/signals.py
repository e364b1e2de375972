"""Made-up sensors, in plain Python so that tests without NumPy can use them."""

import math
import random

# Hertz, and the swing of each axis, at 50 readings a second.
GESTURES = {
    "still": (1, (0, 0, 0)),
    "wave": (2.5, (5000, 900, 600)),
    "circle": (1.2, (3000, 3000, 500)),
}


def gesture(name, count, seed):
    """One performance: its pace, vigour and the tilt of the wrist all depend on the seed."""
    dice = random.Random(f"{name} {seed}")
    hertz, swings = GESTURES[name]
    step = 2 * math.pi * hertz * dice.uniform(0.8, 1.2) / 50
    vigour, phase = dice.uniform(0.7, 1.3), dice.uniform(0, 6)
    levels = [dice.gauss(level, 500) for level in (0, 0, 4096)]
    return [
        [
            round(dice.gauss(level + vigour * swing * math.sin(step * i + phase + 1.5 * axis), 150))
            for axis, (level, swing) in enumerate(zip(levels, swings, strict=True))
        ]
        for i in range(count)
    ]


def vibration(count, hertz=25, swing=1000, noise=60, seed=0):
    """A machine, as 16-bit ADC counts on three axes at 400 readings a second."""
    dice = random.Random(seed)
    axes = (32968, 1, 0), (32668, 0.6, 1), (49152, 0.3, 2)
    return [
        [
            round(dice.gauss(level + swing * share * _rumble(angle, phase), noise))
            for level, share, phase in axes
        ]
        for angle in (2 * math.pi * hertz * i / 400 + seed for i in range(count))
    ]


def disturbed(rows, kind, pieces, where=0.5):
    """A vibration with 15% of it spoilt, in `pieces`: each is that far through its part of time."""
    dice, part = random.Random(0), len(rows) // pieces
    length, levels = round(0.15 * part), [sum(axis) / len(rows) for axis in zip(*rows, strict=True)]
    rows = list(rows)
    for piece in range(pieces):
        start, vigour = piece * part + round(where * (part - length)), dice.uniform(1.4, 3)
        for i in range(length):
            gain, jolt = {
                "ramp": (i / length, 0),
                "overshoot": (2.2 - 1.2 * i / length, 0),
                "silence": (0, 0),
                "burst": (vigour, 0),
                "knocks": (1, 3000 * vigour * math.exp(-(i % 90) / 15) * math.sin(1.9 * i)),
                "handling": (1, dice.gauss(0, 700 * vigour)),
            }[kind]
            pairs = zip(levels, rows[start + i], strict=True)
            rows[start + i] = [round(level + gain * (x - level) + jolt) for level, x in pairs]
    return rows


def _rumble(angle, phase):
    return math.sin(angle + phase) + 0.3 * math.sin(2 * angle)


def thermistor(celsius, ohms_at_25=10_000, beta=3950):
    """The 16-bit count across a thermistor under a 10k resistor."""
    ohms = ohms_at_25 * math.exp(beta * (1 / (celsius + 273.15) - 1 / 298.15))
    return round(65535 * ohms / (ohms + 10_000))
