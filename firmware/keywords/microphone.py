# The microphone: the one file to adapt. Run by itself, it prints sound for `micronn record`.
#
#     micronn record -o sounds/ --label yes --run firmware/keywords/microphone.py --seconds 30

import time
from binascii import b2a_base64

from machine import I2S, Pin

BITS = 16
BUFFER = 5000  # samples, which wait while the model runs. I2S keeps 8 bytes for each.
RECORDING_RATE = 16000


def start(rate: int) -> I2S:
    # An INMP441 on a Raspberry Pi Pico, with its L/R pin grounded.
    sck, ws, sd = Pin(16), Pin(17), Pin(18)
    i2s = I2S(
        0,
        sck=sck,
        ws=ws,
        sd=sd,
        mode=I2S.RX,
        bits=BITS,
        format=I2S.MONO,
        rate=rate,
        ibuf=8 * BUFFER,
    )
    waking = bytearray(rate // 100 * 4)
    for _ in range(15):
        i2s.readinto(waking)
    return i2s


def print_sound() -> None:
    # The count of samples and the clock let `record` notice any that are lost.
    i2s, block, count = start(RECORDING_RATE), bytearray(768), 0
    try:
        while True:
            i2s.readinto(block)
            now, samples = time.ticks_ms() % 65536, b2a_base64(block).decode()
            print("sound", RECORDING_RATE, BUFFER, now, count, samples, end="")
            count += len(block) // 2
    finally:
        i2s.deinit()


if __name__ == "__main__":
    print_sound()
