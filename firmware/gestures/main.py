# Prints the gesture whenever it changes. The model comes from `micronn deploy`, or from teach.py.

import micronn

# isort: split
import micronn_sense  # after the engine, which needs the most room to compile

# isort: split
import motion

MODEL = "gestures.unn"
CONFIDENCE = 0.8  # below this, the answer is "unknown"
STEADY = 3  # the answer is the commonest of this many, so one odd window changes nothing


def main() -> None:
    sensor = micronn_sense.Sensor(micronn.load(MODEL), CONFIDENCE, steady=STEADY)
    shown = None
    while True:
        if sensor.push(motion.read()):
            gesture = sensor.predict()
            if gesture != shown:
                print(gesture)
                shown = gesture


main()
