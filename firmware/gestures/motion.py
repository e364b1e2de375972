# The accelerometer: the one file to adapt. Run by itself, it prints readings for `micronn record`.
#
#     micronn record -o moves.csv --run firmware/gestures/motion.py --label wave --seconds 10

import struct
import time

from machine import I2C, Pin

CHANNELS = "x,y,z"
LIMITS = [32768] * 3  # the largest size of each reading: a float, if the readings are floats
PERIOD_US = 20000

# An MPU-6050 on a Raspberry Pi Pico, woken and set to 8 g either way.
_ADDRESS = 0x68
_bus = I2C(0, sda=Pin(4), scl=Pin(5))
_bus.writeto_mem(_ADDRESS, 0x6B, b"\x00")
_bus.writeto_mem(_ADDRESS, 0x1C, b"\x10")


def sense() -> "tuple[float, ...]":
    return struct.unpack(">3h", _bus.readfrom_mem(_ADDRESS, 0x3B, 6))


_due = time.ticks_us()


def read() -> "tuple[float, ...]":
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
