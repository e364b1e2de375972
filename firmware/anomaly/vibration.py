# The sensor: the one file to adapt. Run by itself, it prints readings for `micronn record`.
#
#     micronn record -o normal.csv --run firmware/anomaly/vibration.py --label normal --seconds 60

import time

from machine import ADC, Pin

CHANNELS = "x,y,z"
LIMITS = [65535] * 3  # the largest size of each reading: a float, if the readings are floats
PERIOD_US = 2500

# An analogue accelerometer on a Raspberry Pi Pico.
_axes = [ADC(Pin(pin)) for pin in (26, 27, 28)]
_reading = [0] * len(_axes)


def sense() -> "list[int]":
    for i in range(len(_axes)):
        _reading[i] = _axes[i].read_u16()
    return _reading


_due = time.ticks_us()


def read() -> "list[int]":
    # The next reading, on a steady beat that starts afresh after a pause.
    global _due
    _due = time.ticks_add(_due, PERIOD_US)
    wait = time.ticks_diff(_due, time.ticks_us())
    if abs(wait) > PERIOD_US:
        _due = time.ticks_us()
    elif wait > 0:
        time.sleep_us(wait)
    return sense()


if __name__ == "__main__":
    print(CHANNELS)
    while True:
        print(*read(), sep=",")
