# Prints each gesture once, when it has ended, or "unknown". capture.py makes the data.
#
#     micronn train wand.csv -o wand.unn --room 2
#     micronn deploy wand.unn
#     mpremote cp firmware/gestures/motion.py firmware/wand/main.py :

import micronn

# isort: split
import micronn_sense  # after the engine, which needs the most room to compile

# isort: split
import motion

MODEL = "wand.unn"


def main() -> None:
    sensor = micronn_sense.Sensor(micronn.load(MODEL))
    while True:
        if sensor.push(motion.read()):
            print(sensor.predict())


main()
