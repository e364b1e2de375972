# Learns one more gesture on the board, from five examples, and saves it for main.py.
# Run again with the same GESTURE, it learns five more examples.
#
#     mpremote run firmware/wand/teach.py

import micronn

# isort: split
import micronn_sense  # after the engine, which needs the most room to compile
from micronn_replay import Replay

# isort: split
import motion

GESTURE = "zigzag"
MODEL = "wand.unn"
EXAMPLES = 5


def wait_for_gesture(sensor: "micronn_sense.Sensor") -> None:
    sensor.window.restart()  # the readings stopped while the last one was learnt
    while True:
        if sensor.push(motion.read()):
            if sensor.window.fits:
                return
            print("Too short or too long: try again")


def main() -> None:
    model = micronn.load(MODEL)
    if GESTURE not in model.labels:
        model.add_class(GESTURE)
    sensor, replay = micronn_sense.Sensor(model), Replay(model)
    for number in range(1, EXAMPLES + 1):
        print("Make %s, and then keep still (%d of %d)" % (GESTURE, number, EXAMPLES))
        wait_for_gesture(sensor)
        replay.learn(sensor.features(), GESTURE)
    replay.rehearse(300)
    model.save(MODEL)
    print("Saved", MODEL)


main()
