"""Learning from normal data alone."""

import pytest

pytest.importorskip("sklearn")
pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402
from signals import GESTURES, gesture, vibration  # noqa: E402
from sklearn.metrics import roc_auc_score  # noqa: E402

import micronn  # noqa: E402
from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.models import integer_form  # noqa: E402


def machine(count, **how):
    return pd.DataFrame(vibration(count, **how), columns=["x", "y", "z"])


def flagged(model, table):
    return evaluate(model, table).as_dict()["anomalous"]


def separations(motions):
    """The ROC AUC with each motion in turn as normal, and its last 30% held out."""
    for name, table in motions.items():
        cut = round(0.7 * len(table))
        model = train(table[:cut], task="anomaly", window=64, holdout=0).model
        normal = predict(model, table[cut:])["score"]
        others = pd.concat(predict(model, motions[key])["score"] for key in motions if key != name)
        yield roc_auc_score([0] * len(normal) + [1] * len(others), [*normal, *others])


def test_each_imu_motion_is_told_from_the_others(shared):
    table = pd.read_csv(shared / "data" / "imu.csv")
    assert min(separations(dict(list(table.groupby("target_name"))))) >= 0.98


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
    assert min(separations(motions)) >= 0.98


@pytest.mark.parametrize(
    ("rows", "noise", "hertz", "caught"),
    [(700, 60, 30, 0.99), (6000, 60, 27.5, 0.99), (6000, 60, 20, 0.99), (6000, 300, 35, 0.75)],
)
def test_a_steady_machine(rows, noise, hertz, caught):
    model = train(machine(rows, noise=noise), task="anomaly", window=64).model
    assert flagged(model, machine(12000, noise=noise, seed=1)) <= 0.02
    assert flagged(model, machine(3000, noise=noise, seed=2, hertz=hertz)) >= caught
    assert flagged(model, machine(1000, noise=noise, seed=3, swing=0)) == 1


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
