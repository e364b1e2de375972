"""Placeholders and stuck readings are left out, and real rare events are kept."""

import pytest

pd = pytest.importorskip("pandas")
np = pytest.importorskip("numpy")

import micronn  # noqa: E402
from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.data.samples import make_samples  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402
from host_tools.notes import Notes  # noqa: E402
from host_tools.train.calibration import calibrate  # noqa: E402

SEEDS = range(2)


def load(frame, missing=(), **options):
    table = read_table(frame, missing=missing)
    return make_samples(table, **options), " ".join(table.remarks)


def weather(random, rows=400, task="regress"):
    heat, damp = random.normal(20, 2.5, rows).round(1), random.uniform(30, 70, rows).round()
    gas = (0.4 * heat + 0.1 * damp + random.normal(0, 0.2, rows)).round(2)
    frame = pd.DataFrame({"heat": heat, "damp": damp, "wind": random.gamma(2, 2, rows).round(1)})
    return frame.assign(gas=gas if task == "regress" else np.where(gas > 13, "high", "low"))


def spoil(frame, column, value, count, random):
    rows = random.choice(len(frame), count, replace=False)
    frame.loc[rows, column] = value
    return rows


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "value", [-200, -999, -9999.9, -127, 9999, 999.9, 65535, -32768, 2**32 - 1]
)
@pytest.mark.parametrize(
    ("column", "task", "count"),
    [("gas", "regress", 60), ("wind", "regress", 1), ("heat", "classify", 12)],
)
def test_known_codes_are_left_out_and_counted(seed, value, column, task, count):
    random = np.random.default_rng(seed)
    frame = weather(random, task=task)
    rows = spoil(frame, column, value, count, random)
    samples, remarks = load(frame)
    assert set(range(400)) - set(samples.rows) == set(rows)
    assert f"Took {value} for no reading in column '{column}' ({count} row" in remarks
    assert samples.notes.missing[list(frame).index(column)] == [value]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("column", "value", "count"),
    [
        ("heat", 85, 8),
        ("heat", 850, 8),
        ("damp", 255, 10),
        ("damp", -1, 20),
        ("gas", 500, 6),
        ("gas", 4321.5, 1),
        ("wind", 60000, 1),
        ("damp", [31000, 52007, 18840, 40411, 60001], 5),
    ],
)
def test_other_values_are_left_out_when_the_target_ignores_them(seed, column, value, count):
    random = np.random.default_rng(seed)
    frame = weather(random)
    rows = spoil(frame, column, value, count, random)
    assert set(range(400)) - set(load(frame)[0].rows) == set(rows)


def bumps(random):
    peak = np.r_[random.normal(1, 0.05, 5000), random.normal(4, 0.3, 10), [16] * 10].round(2)
    return {"peak": peak, "label": ["rest"] * 5000 + ["bump"] * 10 + ["crash"] * 10}


def unlabelled_bumps(random):
    peak = np.r_[random.normal(1, 0.05, 2000), [4] * 10].round(2)
    return {"peak": peak, "other": random.normal(size=2010)}


def one_crash_at_the_rail(random):
    counts = np.r_[random.normal(0, 40, 1000), random.uniform(3000, 6000, 5), 32767].round()
    return {"counts": counts, "label": ["rest"] * 1000 + ["crash"] * 6}


def taps_at_the_rail(random):
    counts = random.normal(0, 40, 1000).round()
    counts[505::50] = 32767
    return {"counts": counts, "label": ["rest"] * 500 + ["taps"] * 500}


def rain(random):
    fall = (random.random(1000) < 0.05) * np.ceil(random.lognormal(0.5, 1.5, 1000)) * 0.2
    heat = random.normal(15, 5, 1000)
    return {"rain": fall, "heat": heat, "soil": 2 * heat + random.normal(size=1000)}


def rain_as_the_target(random):
    damp = random.uniform(30, 100, 1000)
    return {"damp": damp, "rain": ((damp > 85) * random.lognormal(0, 1.2, 1000)).round(1)}


def gas_leak(random):
    ppm = np.r_[random.normal(5, 0.5, 1000), random.uniform(2000, 9000, 2)].round(1)
    return {"volts": np.log(ppm) + random.normal(0, 0.05, 1002), "ppm": ppm}


def gas_leak_as_an_input(random):
    ppm = np.r_[random.normal(5, 0.5, 1000), random.uniform(2000, 9000, 3)].round(1)
    return {"ppm": ppm, "air": np.where(ppm > 5, "stale", "fresh")}


def leak_off_the_scale(random):
    ppm = np.r_[random.normal(5, 0.5, 1000), [9999] * 6].round(1)
    return {"ppm": ppm, "label": ["clear"] * 1000 + ["leak"] * 6}


def saturation(random):
    lux = random.lognormal(9, 1.5, 500)
    return {"lux": np.minimum(lux, 65535).round(), "other": random.normal(size=500)}


def day_and_night(random):
    sun = np.where(random.random(500) < 0.3, random.uniform(50, 90, 500), random.uniform(0, 2, 500))
    return {"light": np.minimum(sun * 200, 4095).round(), "watts": sun}


def pixels(random):
    grey = np.where(random.random((200, 25)) < 0.05, 255, random.integers(0, 20, (200, 25)))
    return {f"p{i}": grey[:, i] for i in range(25)} | {"label": random.choice(["a", "b"], 200)}


def switched_off(random):
    volts = np.where(random.random(500) < 0.1, 0, random.normal(230, 2, 500)).round(1)
    return {"volts": volts, "watts": (volts**2 / 50).round()}


def a_response_that_levels_off(random):
    a, b = random.uniform(-1, 1, 300), random.uniform(-0.0017, 0.0017, 300)
    b[::20] = np.linspace(0.5, 1, 15)
    return {"a": a, "b": b, "y": 2 * a + np.tanh(1000 * b)}


def settings(random):
    duty, hertz = random.choice([0, 65535], 300), random.choice([*range(1, 13), 1000], 300)
    return {"duty": duty, "hertz": hertz, "y": np.log(hertz) + random.normal(size=300)}


def a_word_with_large_answers(random):
    mode = np.where(np.arange(400) % 40, "eco", "boost")
    load = random.uniform(0, 5, 400)
    return {"mode": mode, "load": load, "watts": np.where(mode == "eco", load + 1, 1500)}


def cold_and_heavy_tailed(random):
    celsius = np.arange(-200, 800, 5)
    return {"celsius": celsius, "size": random.pareto(1.5, 200), "ohms": 100 + 0.385 * celsius}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "events",
    [
        *(bumps, unlabelled_bumps, one_crash_at_the_rail, taps_at_the_rail, rain),
        *(rain_as_the_target, gas_leak, gas_leak_as_an_input, leak_off_the_scale, saturation),
        *(day_and_night, pixels, switched_off, settings, a_word_with_large_answers),
        *(cold_and_heavy_tailed, a_response_that_levels_off),
    ],
)
def test_real_rare_events_stay(events, seed):
    frame = pd.DataFrame(events(np.random.default_rng(seed)))
    samples, remarks = load(frame)
    assert len(samples) == len(frame), remarks
    assert not samples.notes.missing


@pytest.mark.parametrize(
    "events", [bumps, unlabelled_bumps, rain, gas_leak, saturation, switched_off]
)
def test_real_rare_events_stay_without_a_target(events):
    frame = pd.DataFrame(events(np.random.default_rng(0)))
    assert len(load(frame, task="anomaly")[0]) == len(frame)


def test_a_poor_sensor_does_not_cost_most_rows():
    random = np.random.default_rng(0)
    frame = weather(random).assign(tilt=random.uniform(-300, 300, 400).round())
    frame["wind"] = (frame["wind"] * 100).round()
    frame.loc[40:, "wind"] = -200
    frame.loc[100:119] = -200  # where tilt could be -200, the other columns tell
    samples, remarks = load(frame, target=["gas"])
    assert (samples.notes.columns, len(samples)) == (["heat", "damp", "tilt"], 380)
    assert "Left out column 'wind': 89% of its rows have no reading." in remarks
    assert "column 'tilt' (20 rows)" in remarks
    assert len(load(frame, target=["gas"], keep=["wind"])[0]) == 40


def test_a_sensor_that_freezes_among_its_readings():
    frame = weather(np.random.default_rng(0))
    frame.loc[100:179, "heat"] = frame.loc[100, "heat"]
    samples, remarks = load(frame)
    assert set(range(400)) - set(samples.rows) == set(range(101, 180))
    assert "stuck for 79 rows" in remarks


def test_what_cannot_be_told_is_asked_and_either_answer_settles_it():
    frame = weather(np.random.default_rng(0), task="classify")
    frame.loc[:29, ["heat", "gas"]] = -999, "fault"
    with pytest.raises(ValueError, match=r"--missing heat=-999 .* --missing heat=none"):
        load(frame)
    assert len(load(frame, ["heat=-999"])[0]) == len(load(frame, [-999])[0]) == 370
    assert len(load(frame, ["heat=none"])[0]) == len(load(frame, "none")[0]) == 400


def test_the_users_own_placeholders():
    frame = weather(np.random.default_rng(0)).astype(object).assign(gas=[0, 1] * 200)
    frame.loc[:9, "heat"], frame.loc[10:39, "damp"], frame.loc[40:44, "wind"] = 0, "ERR", 7.77
    samples, _ = load(frame, ["0,err", "wind=7.77,8.88"])
    assert (samples.rows.min(), len(samples), samples.labels) == (45, 355, [0, 1])
    assert samples.notes.missing == [[0], [0], [0, 7.77, 8.88], []]


def test_a_placeholder_is_no_class():
    frame = weather(np.random.default_rng(0)).assign(gas=[0, 1, 2, -999] * 100)
    samples, _ = load(frame)
    assert (samples.labels, len(samples)) == ([0, 1, 2], 300)


def test_eval_and_predict_treat_placeholders_as_training_did():
    random = np.random.default_rng(0)
    frame = weather(random, 100)
    spoil(frame, "heat", 850, 5, random)
    model = train(frame, hidden=[2]).model
    new = weather(random, 30)
    new.loc[0, "heat"], new.loc[1, "damp"], new.loc[2, "gas"] = 850, 65535, -999
    new.loc[3, "wind"] = 7.77
    assert predict(model, new).prediction.isna().tolist() == [True] * 2 + [False] * 28
    assert predict(model, new, missing=["none"]).prediction.notna().all()
    scores = evaluate(model, new, missing=[7.77]).scores
    assert (scores.rows, scores.r2 > 0.9) == (26, True)


def test_calibration_keeps_events_and_not_placeholders():
    frame = weather(np.random.default_rng(0)).iloc[:, :3]
    frame.loc[:4, "heat"], frame.loc[9, "wind"] = -999, 900
    net = micronn.Network([3, 1])
    assert "Took -999 for no reading in column 'heat' (5 rows)." in calibrate(net, frame)
    assert Notes.of(net).missing == [[-999], [], []]
    assert not any("wind" in remark and "no reading" in remark for remark in calibrate(net, frame))
