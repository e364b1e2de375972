"""The programs that learn, unchanged, on real MicroPython with only the hardware faked."""

import re
import shutil

import pytest
from learning_scripts import run
from runtimes import ROOT, ScriptError

import micronn

OFF, ON = 14, 15  # the buttons' pins
DARK, BRIGHT, DUSK = {26: 20000, 27: 30000}, {26: 45000, 27: 30000}, {26: 33000, 27: 50000}
LESSONS = [(3, None, DARK), (20, OFF, DARK), (3, None, DARK), (20, ON, BRIGHT), (3, None, BRIGHT)]
LOOK = [(5, None, DARK), (5, None, BRIGHT)]


def boot(runtime, flash, program, *arguments):
    """The lines that the program prints, and the result of its function in bench_top.py."""
    shutil.copy(ROOT / "firmware" / program / "main.py", flash)
    return run(runtime, flash, f"bench_top.{program}", *arguments)


def test_iris_learn_trains_from_nothing(runtime, flash, iris):
    lines, file = boot(runtime, flash, "iris_learn")
    losses = [float(line.split()[-1]) for line in lines if line.startswith("pass")]
    assert losses[-1] < losses[0] / 5
    (flash / "pulled.unn").write_bytes(file)
    model = micronn.load(flash / "pulled.unn")
    right = round(60 * model.score(*iris[2:]))
    assert right >= 57
    assert lines[-2:] == [f"{right} of 60 held-out flowers are right", "saved iris_learnt.unn"]

    # It has learnt from the training flowers and from no others.
    xs, ys, _, _ = iris
    ranges = [(40, 80), (20, 45), (10, 70), (0, 25)]
    expected = micronn.IntegerNetwork([4, 6, 3], ranges, labels=model.labels)
    for row in [first + i for i in range(30) for first in (0, 30, 60)] * 90:
        expected.learn(xs[row], ys[row])
    assert model.parts() == expected.parts()


def test_button_learn_learns_and_resumes_after_a_reset(runtime, flash):
    lines, leds = boot(runtime, flash, "button_learn", LESSONS + LOOK)
    assert lines[0].startswith("new model")
    assert leds[0] is None, "it has nothing to show before the first lesson"
    assert leds[-2:] == [False, True]
    assert lines[-3:] == ["off", "on", "power off"]
    saves = re.findall(r"saved after (\d+) steps", "\n".join(lines))
    assert len(saves) == 2

    # A long lesson in one class, with only the saved store to keep the other.
    scenes = [*LOOK, (300, ON, DUSK), (3, None, DUSK), *LOOK]
    lines, leds = boot(runtime, flash, "button_learn", scenes)
    assert lines[0] == f"resumed after {saves[-1]} steps"
    assert leds[:2] + leds[-3:] == [False, True, True, False, True]


def test_button_learn_loses_only_the_lesson_that_a_reset_cuts_short(unix, flash):
    boot(unix, flash, "button_learn", LESSONS)
    checkpoint = (flash / "button.unn").read_bytes()
    boot(unix, flash, "button_learn", [(50, ON, DARK)])
    assert (flash / "button.unn").read_bytes() == checkpoint


def test_button_learn_carries_on_when_the_disk_is_full(unix, flash):
    boot(unix, flash, "button_learn", LESSONS)
    lines, leds = boot(unix, flash, "button_learn", LESSONS + LOOK, True)
    assert sum(line.startswith("not saved") for line in lines) == 2
    assert leds[-2:] == [False, True]


@pytest.mark.parametrize("cause", ["other labels or sensors", "damaged"])
def test_button_learn_leaves_a_file_that_it_cannot_use(unix, flash, cause):
    path = flash / "button.unn"
    micronn.IntegerNetwork([2, 2], [(0, 1)] * 2, labels=["cat", "dog"]).save(path)
    content = path.read_bytes()[: -1 if cause == "damaged" else None]
    path.write_bytes(content)
    with pytest.raises(ScriptError, match=cause):
        boot(unix, flash, "button_learn", LESSONS)
    assert path.read_bytes() == content
