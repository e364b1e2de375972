"""The sensor programs, unchanged, on real MicroPython with only the hardware faked."""

import csv

import pytest
from runtimes import ScriptError
from sensor_bench import boot, sense, store
from signals import GESTURES, gesture, thermistor, vibration

import micronn
from micronn_sense import Sensor


def train(rows, columns, *targets, **options):
    pytest.importorskip("sklearn")
    table = pytest.importorskip("pandas").DataFrame(rows, columns=columns.split())
    from host_tools import train

    return train(table, targets, **options).integer_model


def examples():
    return [row for name in GESTURES for seed in range(5) for row in gesture(name, 128, seed)]


def performance(*names):
    return [row for name in names for row in gesture(name, 256, 99)]


@pytest.mark.parametrize(
    ("program", "code", "readings", "gaps"),
    [
        ("gestures/motion.py", "h", gesture("wave", 20, 0), [20000] * 8),
        ("anomaly/vibration.py", "H", vibration(20), [100, 100, 2300] * 2 + [100, 100]),
    ],
)
def test_sensor_scripts_print_on_a_steady_beat(runtime, flash, program, code, readings, gaps):
    lines, measured = boot(runtime, flash, program, code, readings)
    assert lines == ["x,y,z", *(",".join(map(str, reading)) for reading in readings)]
    assert measured == gaps


def test_gestures_from_the_desktop(runtime, flash):
    rows = [
        [f"{name} {seed}", *reading, name]
        for name in GESTURES
        for seed in range(5)
        for reading in gesture(name, 300, seed)
    ]
    model = train(rows, "recording x y z label", "label", window=64)
    model.save(flash / "gestures.unn")
    wave, circle = gesture("wave", 600, 7), gesture("circle", 600, 7)
    morphing = [
        [round(a + (b - a) * i / 600) for a, b in zip(*pair, strict=True)]
        for i, pair in enumerate(zip(wave, circle, strict=True))
    ]
    lines, _ = boot(runtime, flash, "gestures/main.py", "h", performance("still") + morphing)
    assert (lines[0], lines[-1]) == ("still", "circle")
    assert "unknown" in lines[lines.index("wave") :]


@pytest.mark.slow
def test_gestures_are_taught_on_the_board_and_kept(runtime, flash):
    lines, _ = boot(runtime, flash, "gestures/teach.py", "h", examples())
    assert lines[0] == "Start: still (1 of 5)"
    assert lines[-1] == "Saved gestures.unn: 100% of the examples' windows are right"

    lines, _ = boot(runtime, flash, "gestures/main.py", "h", performance("wave", "still", "circle"))
    assert (lines[0], lines[-1]) == ("wave", "circle") and "still" in lines

    taught, right = Sensor(micronn.load(flash / "gestures.unn")), []
    for name, seed in ((name, seed) for name in GESTURES for seed in range(5, 15)):
        taught.window.restart()
        right += [taught.predict() == name for row in gesture(name, 128, seed) if taught.push(row)]
    assert sum(right) / len(right) >= 0.95


def test_real_gestures_are_taught_from_five_examples(unix, flash, shared):
    recordings = {}
    with open(shared / "data" / "gestures.csv") as file:
        for number, *reading, name in list(csv.reader(file))[1:]:
            recordings.setdefault(name, {}).setdefault(number, []).append(list(map(int, reading)))
    # Three of the real gestures stand in for the program's names.
    taken = dict(zip(GESTURES, map(recordings.get, ("idle", "wave", "updown")), strict=True))
    lessons, unseen = [], []
    for name, runs in taken.items():
        first, second, *others = runs.values()
        lessons += first[16:] + second[144:]
        unseen += [(name, rows) for rows in others]
    boot(unix, flash, "gestures/teach.py", "h", lessons)
    taught, right = Sensor(micronn.load(flash / "gestures.unn")), []
    for name, rows in unseen:
        taught.window.restart()
        right += [taught.predict() == name for row in rows if taught.push(row)]
    assert sum(right) / len(right) >= 0.95


def test_teaching_keeps_an_existing_model(unix, flash):
    (flash / "gestures.unn").write_bytes(b"precious")
    with pytest.raises(ScriptError, match="delete it"):
        boot(unix, flash, "gestures/teach.py", "h", examples())
    assert (flash / "gestures.unn").read_bytes() == b"precious"


def alarms(runtime, flash, readings):
    lines, _ = boot(runtime, flash, "anomaly/main.py", "H", readings)
    assert lines[0].startswith("threshold"), "it did not learn again"
    return [line.startswith("anomaly") for line in lines[1:]]


@pytest.mark.slow
def test_anomaly_learns_in_place_and_keeps_it(runtime, flash):
    lines, _ = boot(runtime, flash, "anomaly/main.py", "H", vibration(3000))
    assert lines == ["learning what is normal"]
    assert not (flash / "normal.unn").exists(), "a reset while learning keeps nothing"
    boot(runtime, flash, "anomaly/main.py", "H", vibration(6600))

    changes = vibration(320, hertz=30) + vibration(320, swing=0) + [[65535, 0, 65535]] * 320
    verdicts = alarms(runtime, flash, vibration(3232, seed=1) + changes)
    assert sum(verdicts[:100]) <= 2
    assert verdicts[101:] == [True] * 29


def test_anomaly_from_the_desktop_scores_as_it_does_there(runtime, flash):
    model = train(vibration(3000), "x y z", task="anomaly", window=64)
    model.save(flash / "normal.unn")
    readings = vibration(640, seed=1) + vibration(320, swing=0)
    lines, _ = boot(runtime, flash, "anomaly/main.py", "H", readings)
    sensor = Sensor(model)
    scores = [(sensor.predict(), sensor.score)[1] for row in readings if sensor.push(row)]
    assert lines[1:] == [f"{'normal' if i < 19 else 'anomaly'} {s}" for i, s in enumerate(scores)]


def test_anomaly_leaves_a_damaged_model(unix, flash):
    (flash / "normal.unn").write_bytes(b"\x89UNN\x01")
    with pytest.raises(ScriptError, match="damaged"):
        boot(unix, flash, "anomaly/main.py", "H", vibration(6600))


def test_float_readings_score_as_on_the_desktop(runtime, flash):
    readings = [[(count - 32768) / 16384 for count in row] for row in vibration(1500)]
    model = train(readings, "x y z", task="anomaly", window=64)
    model.save(flash / "model.unn")
    store(flash, "f", readings[:500])
    sensor = Sensor(model)
    expected = [(sensor.predict(), sensor.score) for row in readings[:500] if sensor.push(row)]
    assert sense(runtime, flash, "answers", "f", 3)[1] == expected


@pytest.fixture(scope="module")
def probe():
    """Celsius from a thermistor, and millimetres from a slider, trained a little past 0 to 100."""
    points = [(-5 + i / 2, i * 40503 % 65536) for i in range(221)]
    rows = [[thermistor(celsius), slider, celsius, slider / 655.35] for celsius, slider in points]
    return train(rows, "ntc slider celsius mm", "celsius", "mm")


def held_at(*counts):
    """The 64 readings of each ADC that one measurement takes."""
    return [[count] * 64 for count in counts]


def worst_errors(runtime, flash, part):
    """Over the whole range of both outputs, after a reset."""
    truths = [(celsius, (celsius * 3 + 50) % 100) for celsius in range(0, 101, 5)]
    readings = [
        row for c, mm in truths for row in held_at(thermistor(c, *part), round(mm * 655.35))
    ]
    lines, _ = boot(runtime, flash, "calibration/main.py", "H", readings)
    measured = [map(float, line.split(",")) for line in lines]
    errors = [
        [abs(a - b) for a, b in zip(*pair, strict=True)]
        for pair in zip(measured, truths, strict=True)
    ]
    return list(map(max, zip(*errors, strict=True)))


def correct_at(runtime, flash, part, references):
    """`references` has pairs of the true temperature and what the user types for it."""
    readings = held_at(0, 0)
    for celsius, _ in references:
        readings += held_at(thermistor(celsius, *part), 30000) * 2
    commands = [f"correct({typed}, None)" for _, typed in references]
    boot(runtime, flash, "calibration/main.py", "H", readings, commands)


def test_calibration_of_a_nominal_part(runtime, flash, probe):
    probe.save(flash / "calibration.unn")
    assert max(worst_errors(runtime, flash, ())) < 0.2


@pytest.mark.parametrize("part", [(10_300, 3871), (9_700, 4029)])
@pytest.mark.slow
def test_calibration_is_corrected_and_kept(runtime, flash, probe, part):
    probe.save(flash / "calibration.unn")
    celsius, millimetres = worst_errors(runtime, flash, part)
    assert celsius > 2
    correct_at(runtime, flash, part, [(0, 0)])
    correct_at(runtime, flash, part, [(100, 100)])
    corrected = worst_errors(runtime, flash, part)
    assert corrected[0] < 0.25
    assert corrected[1] == millimetres

    boot(runtime, flash, "calibration/main.py", "H", held_at(0, 0) * 2, ["forget()"])
    assert worst_errors(runtime, flash, part)[0] == celsius


def test_references_close_together_do_not_tilt_the_curve(unix, flash, probe):
    probe.save(flash / "calibration.unn")
    correct_at(unix, flash, (), [(20, 20.1), (20.2, 20.1)])
    assert worst_errors(unix, flash, ())[0] < 0.6


@pytest.mark.parametrize("command", ["correct(1)", "correct(1, float('nan'))"])
def test_a_bad_reference_is_refused(unix, flash, probe, command):
    probe.save(flash / "calibration.unn")
    with pytest.raises(ScriptError, match="for each of the 2 outputs"):
        boot(unix, flash, "calibration/main.py", "H", held_at(0, 0) * 3, [command])
    assert micronn.load(flash / "calibration.unn").notes == probe.notes
