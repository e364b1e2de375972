"""firmware/wand, unchanged, on real MicroPython with only the hardware faked."""

import shutil

import pytest

pytest.importorskip("pandas")

import wand
from runtimes import ROOT
from sensor_bench import boot

from micronn_sense import Sensor

_LOCKED = """
import gc, micronn, micronn_sense
from array import array
sensor = micronn_sense.Sensor(micronn.load("wand.unn"))
readings, reading, total = array("h", {numbers!r}), [0, 0, 0], 0
at = i = spent = 0
sensor.push(reading)
sensor.window.restart()
gc.collect()
spent = gc.mem_alloc()
for at in range(0, len(readings), 3):
    for i in range(3):
        reading[i] = readings[at + i]
    if sensor.push(reading):
        sensor.predict()
        for i in range(49):
            total = (total * 31 + sensor.features()[i]) % 1000003
spent = gc.mem_alloc() - spent
print(total, spent)
"""


@pytest.fixture
def flash(flash):
    shutil.copy(ROOT / "firmware" / "gestures" / "motion.py", flash)
    wand.training().integer_model.save(flash / "wand.unn")
    return flash


def performance(names, seed):
    return wand.stream(*(wand.motion(name, seed + i) for i, name in enumerate(names)))


def test_captures_are_parted_for_record(unix, flash):
    readings = wand.rest(260)
    lines, _ = boot(unix, flash, "wand/capture.py", "h", readings)
    rows = [",".join(map(str, reading)) for reading in readings]
    assert lines == ["x,y,z", *rows[:125], "-,-,-", *rows[125:250], "-,-,-", *rows[250:]]


@pytest.mark.slow
def test_five_examples_teach_a_gesture_and_the_others_stay(runtime, flash):
    names = ["ring", "zigzag", "chop", "gnir", "zigzag"]
    lines, _ = boot(runtime, flash, "wand/main.py", "h", performance(names, 30))
    assert lines == ["ring", "unknown", "chop", "gnir", "unknown"]
    lines, _ = boot(runtime, flash, "wand/teach.py", "h", performance(["zigzag"] * 5, 40))
    assert lines[-1] == "Saved wand.unn"
    assert boot(runtime, flash, "wand/main.py", "h", performance(names, 30))[0] == names


def test_the_desktops_features_with_nothing_allocated(runtime, flash):
    wild = [[(-32768, 32767)[i * i // 5 % 2]] * 3 for i in range(20)]
    readings = wand.stream(wand.motion("ring", 1), wild)
    sensor, total = Sensor(wand.training().integer_model), 0
    for reading in readings:
        for value in sensor.features() if sensor.push(reading) else ():
            total = (total * 31 + value) % 1000003
    script = _LOCKED.format(numbers=[number for reading in readings for number in reading])
    assert total and runtime.run(script, flash).split() == [str(total), "0"]
