# Prints captures for `micronn record`. Make the gesture once each time that the LED is lit.
#
#     mpremote cp firmware/gestures/motion.py :
#     micronn record -o wand.csv --run firmware/wand/capture.py --label ring

import time

import motion
from machine import Pin

CAPTURES = 20
READINGS = 125  # in each, which may hold some rest before and after the gesture
PAUSE_MS = 1500
LED = Pin("LED", Pin.OUT)


def main() -> None:
    print(motion.CHANNELS)
    for _ in range(CAPTURES):
        time.sleep_ms(PAUSE_MS)
        LED.value(1)
        for _ in range(READINGS):
            print(*motion.read(), sep=",")
        LED.value(0)
        print("-,-,-")


main()
