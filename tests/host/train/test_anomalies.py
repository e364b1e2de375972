"""Learning from normal data alone."""

import pytest

pytest.importorskip("sklearn")
pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402
from signals import GESTURES, disturbed, gesture, vibration  # noqa: E402
from sklearn.metrics import roc_auc_score  # noqa: E402

import micronn  # noqa: E402
from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.models import integer_form  # noqa: E402
from host_tools.train.anomalies import NumPyCloud  # noqa: E402
from micronn_cloud import Cloud  # noqa: E402
from micronn_limits import Normal  # noqa: E402


def machine(count, **how):
    return pd.DataFrame(vibration(count, **how), columns=["x", "y", "z"])


def flagged(model, table):
    return evaluate(model, table).as_dict()["anomalous"]


def separations(motions):
    """With each motion in turn as normal, and its last 30% held out: the ROC AUC, the share of
    false alarms, and the lowest share of another motion that is flagged."""
    for name, table in motions.items():
        cut = round(0.7 * len(table))
        model = train(table[:cut], task="anomaly", window=64, holdout=0).model
        normal = predict(model, table[cut:])
        others = [predict(model, motions[key]) for key in motions if key != name]
        scores = [*normal.score, *pd.concat(others).score]
        auc = roc_auc_score(np.arange(len(scores)) >= len(normal), scores)
        false_alarms, *caught = ((one.prediction == "anomaly").mean() for one in [normal, *others])
        yield auc, false_alarms, min(caught)


def test_each_imu_motion_is_told_from_the_others(shared):
    table = pd.read_csv(shared / "data" / "imu.csv")
    for auc, false_alarms, caught in separations(dict(list(table.groupby("target_name")))):
        assert auc >= 0.98 and false_alarms <= 0.05 and caught >= 0.8


@pytest.mark.parametrize(
    ("kind", "pieces", "where", "window", "axes", "how"),
    [
        ("ramp", 1, 0, 64, "xyz", {}),
        ("overshoot", 1, 0, 32, "x", {"hertz": 71, "noise": 20}),
        ("silence", 1, 1, 64, "xy", {"hertz": 33, "noise": 150}),
        ("burst", 5, 0.3, 32, "xyz", {"hertz": 47, "noise": 30}),
        ("knocks", 6, 0.8, 64, "x", {"hertz": 17, "noise": 100}),
        ("handling", 2, 0.5, 128, "xz", {"hertz": 113, "noise": 200}),
    ],
)
def test_a_rough_stretch_hides_no_fault(kind, pieces, where, window, axes, how):
    rows = disturbed(vibration(50 * window, **how), kind, pieces, where)
    table = pd.DataFrame(rows, columns=["x", "y", "z"])[list(axes)]
    result = train(table, task="anomaly", window=window, holdout=0)
    assert any("starts, stops or handling" in remark for remark in result.remarks)
    assert flagged(result.model, machine(20 * window, seed=1, **how)) <= 0.05
    for swing in 0, 1300:
        assert flagged(result.model, machine(10 * window, seed=2, swing=swing, **how)) >= 0.9


def takes(name, seeds, count):
    tables = (pd.DataFrame(gesture(name, count, seed), columns=["x", "y", "z"]) for seed in seeds)
    return pd.concat(table.assign(recording=k) for k, table in enumerate(tables))


def test_the_start_of_a_motion_hides_no_other_motion():
    fumbling = disturbed(gesture("still", 2000, 0), "handling", 1, 1)[1500:]
    start = pd.DataFrame(fumbling, columns=["x", "y", "z"])
    table = pd.concat([start, takes("circle", range(20), 120).drop(columns="recording")])
    model = train(table, task="anomaly", window=48, holdout=0).model
    assert flagged(model, takes("circle", range(20, 40), 120).drop(columns="recording")) <= 0.1
    for other in "still", "wave":
        assert flagged(model, takes(other, [1], 500)) >= 0.8


def test_a_new_take_of_a_motion_is_normal():
    model = train(takes("circle", range(10), 250), task="anomaly", window=48, holdout=0).model
    assert flagged(model, takes("circle", range(10, 30), 100)) <= 0.1
    assert flagged(model, takes("wave", range(5), 100)) >= 0.8


@pytest.mark.parametrize("count", [2, 3])
def test_a_sensor_that_is_put_on_again_raises_no_alarm(count):
    def mounted(seed, gain=1):
        random = np.random.default_rng(seed)
        table = machine(500, seed=seed, swing=gain * random.uniform(960, 1040))
        return (table + random.integers(-300, 300, 3)).assign(recording=seed)

    table = pd.concat(map(mounted, range(count)))
    model = train(table, task="anomaly", window=64, holdout=0).model
    assert flagged(model, pd.concat(map(mounted, range(10, 16)))) <= 0.05
    assert flagged(model, pd.concat(mounted(seed, 1.3) for seed in range(10, 13))) >= 0.9


def test_brief_quiet_and_loud_states_are_each_kept_and_watched():
    states = [
        (1500, {"hertz": 31, "swing": 400}),
        (300, {"hertz": 19, "swing": 9000}),
        (300, {"hertz": 83, "swing": 150}),
    ]
    table = pd.concat([machine(rows, noise=10, **how) for rows, how in states])
    model = train(table, task="anomaly", window=32, holdout=0).model
    for _, how in states:
        assert flagged(model, machine(800, noise=10, seed=1, **how)) <= 0.05
        how["swing"] *= 1.3
        assert flagged(model, machine(300, noise=10, seed=1, **how)) >= 0.9


def test_rest_is_normal_if_it_has_a_recording_of_its_own():
    table = pd.concat(
        [machine(1800).assign(recording=1), machine(300, swing=0).assign(recording=2)]
    )
    for data, share in (table, 0), (table.drop(columns="recording"), 1):
        model = train(data, task="anomaly", window=32, holdout=0).model
        assert flagged(model, machine(600, swing=0, seed=1)) == pytest.approx(share, abs=0.06)


def test_rows_with_a_rare_flag_and_a_long_tail_raise_few_alarms():
    random = np.random.default_rng(0)
    x = {"load": random.exponential(size=1500), "door": random.random(1500) < 0.07}
    table = pd.DataFrame(x).astype(float)
    model = train(table[:1000], task="anomaly").model
    assert flagged(model, table[1000:]) <= 0.05
    assert flagged(model, table[:20].assign(load=20.0)) == 1


def test_the_desktop_and_a_board_find_the_same_normal():
    random = np.random.default_rng(0)
    x = random.normal(size=(150, 4)) @ random.normal(size=(4, 4))
    x[100:140] = 3 * x[100:140] + 90
    x[140:143] *= 50
    board, desktop = (
        Normal(cloud(rows, range(150), [0] * 150, 0))
        for cloud, rows in ((Cloud, x.tolist()), (NumPyCloud, x))
    )
    assert len(board.modes) == 2 and {140, 141, 142} <= set(board.strays)
    for name in "strays", "threshold", "gains", "reaches":
        assert getattr(board, name) == pytest.approx(getattr(desktop, name))
    assert abs(np.subtract(board.modes, desktop.modes)).max() <= 1


@pytest.mark.parametrize("recorded_apart", [False, True])
@pytest.mark.parametrize("rows", [3000, 600])
def test_no_normal_state_is_lost_to_the_held_out_part(recorded_apart, rows):
    states = [machine(3000).assign(recording=1), machine(rows, hertz=40).assign(recording=2)]
    table = pd.concat(states) if recorded_apart else pd.concat(states).drop(columns="recording")
    model = train(table, task="anomaly", window=64).model
    assert max(flagged(model, state) for state in states) <= 0.06


def test_each_made_up_motion_is_told_from_the_others():
    motions = {
        name: pd.DataFrame([row for seed in range(15) for row in gesture(name, 160, seed)])
        for name in GESTURES
    }
    assert min(separations(motions))[0] >= 0.98


@pytest.mark.parametrize(
    ("rows", "noise", "hertz", "caught"),
    [(700, 60, 30, 0.99), (6000, 60, 27.5, 0.99), (6000, 60, 20, 0.99), (6000, 300, 30, 0.98)],
)
def test_a_steady_machine(rows, noise, hertz, caught):
    model = train(machine(rows, noise=noise), task="anomaly", window=64).model
    assert flagged(model, machine(12000, noise=noise, seed=1)) <= 0.02
    assert flagged(model, machine(3000, noise=noise, seed=2, hertz=hertz)) >= caught
    assert flagged(model, machine(1000, noise=noise, seed=3, swing=0)) == 1


@pytest.mark.parametrize(("bits", "window"), [(8, 64), (16, 64), (16, 100)])
def test_a_change_of_speed_shows_through_noise_as_large_as_the_swing(bits, window):
    model = train(machine(6000, noise=1000), task="anomaly", window=window).model
    model = integer_form(model, bits)
    assert flagged(model, machine(8000, noise=1000, seed=1)) <= 0.02
    assert flagged(model, machine(3000, noise=1000, seed=2, hertz=30)) >= 0.9
    assert flagged(model, machine(3000, noise=1000, seed=3, hertz=25.5)) <= 0.05


@pytest.mark.parametrize(
    ("noise", "extras", "inputs"), [(60, None, 21), (60, ["spectrum"], 37), (1000, [], 21)]
)
def test_the_spectrum_is_for_noisy_machines_unless_the_user_says(noise, extras, inputs):
    result = train(machine(2000, noise=noise), task="anomaly", window=64, extras=extras)
    assert result.model.sizes[0] == inputs and result.scores.anomalous <= 0.1


def test_windows_in_step_with_the_machine_still_learn_every_phase():
    model = train(machine(8000), task="anomaly", window=256, hop=16).model  # 16 readings a turn
    for phase in range(1, 6):
        assert flagged(model, machine(1500, seed=phase)) <= 0.02


@pytest.mark.parametrize("bits", [8, 16])
def test_between_two_normal_speeds_is_not_normal(bits):
    table = pd.concat([machine(3000), machine(3000, hertz=50, swing=2000)])
    model = integer_form(train(table, task="anomaly", window=64, holdout=0).model, bits)
    assert flagged(model, machine(3000, seed=1)) <= 0.02
    assert flagged(model, machine(3000, seed=1, hertz=50, swing=2000)) <= 0.02
    assert flagged(model, machine(1000, seed=1, hertz=37, swing=1500)) == 1


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("inputs", [1, 3, 64])
def test_one_far_reading_is_anomalous(inputs, bits):
    random = np.random.default_rng(inputs)
    x = random.normal(size=(900, 1)) + 0.3 * random.normal(size=(900, inputs))
    table = pd.DataFrame(x * np.resize([50, 0.001, 0], inputs) + np.resize([1e5, 0.005, 7], inputs))
    table = table.add_prefix("input ")
    model = integer_form(train(table[:600], task="anomaly").model, bits)
    assert flagged(model, table[600:]) <= 0.02
    far = table[:24].copy()
    for row, value in enumerate([2**30 - 1, -(2**30), 1e25, -1e25] * 6):
        far.iloc[row, row // 4 * 51 % inputs] = value
    assert flagged(model, far) == 1


@pytest.mark.parametrize("gain", [1, 0.001])
@pytest.mark.parametrize("value", [2**30 - 1, -1e20])
def test_one_far_reading_in_a_window_is_anomalous(gain, value):
    model = train(machine(1500) * gain, task="anomaly", window=64).model
    table = machine(256, seed=1) * float(gain)
    table.loc[100, "y"] = value
    verdicts = predict(model, table)["prediction"]
    assert list(verdicts[verdicts == "anomaly"].index) == [127, 159]


def test_a_glitch_in_training_does_not_become_normal():
    table = machine(3000)
    table.loc[1000, "x"] = 0
    model = train(table, task="anomaly", window=64).model
    assert flagged(model, machine(1000, hertz=30, seed=1)) >= 0.95


def test_the_file_holds_the_threshold(tmp_path):
    pytest.importorskip("matplotlib")
    table = machine(1500).assign(recording=1, label="normal")  # as `record` writes it
    path, plot = tmp_path / "normal.unn", tmp_path / "scores.svg"
    result = train(table, output=path, task="anomaly", window=64, plot=plot)
    assert evaluate(micronn.load(path), table).scores.threshold == result.scores.threshold > 100
    assert "threshold" in plot.read_text()


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (19, {}, "20 samples or more"),
        (400, {"window": 64}, "512 rows or more"),
        (100, {"target": "x"}, "no --target"),
        (100, {"hidden": [4]}, "neither --hidden"),
    ],
)
def test_refusals(rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        train(machine(rows), task="anomaly", **options)
