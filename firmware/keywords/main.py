# Prints each word that it hears, once. Any sound model will do, imported or trained:
#
#     micronn import kws_ref_model.tflite -o keywords.unn --sound mlperf --labels down,go,left,...
#     micronn train sounds/ -o keywords.unn
#     micronn deploy keywords.unn

import keywords  # first, as it needs the largest pieces of the heap

# isort: split
import microphone

import micronn_sense


def main() -> None:
    sensor = micronn_sense.Sensor(keywords, bits=microphone.BITS)
    block = bytearray(1024)
    i2s = microphone.start(sensor.window.rate)
    while True:
        if sensor.push(block, i2s.readinto(block)):
            print(sensor.predict())


main()
