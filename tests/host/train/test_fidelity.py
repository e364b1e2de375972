"""Quantising is faithful or it stops, and learning keeps a trained model good."""

import copy
import warnings
from functools import cache

import pytest

pytest.importorskip("sklearn")

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, Perceptron, RidgeClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import host_tools
import micronn
from host_tools.graph.dense.floats import FloatPass
from host_tools.notes import Notes
from host_tools.train import fidelity
from host_tools.train.results import run


def spectra(random):
    """Eighteen bands that move together, with a faint peak that tells the class."""
    bands, amounts = np.linspace(0, 1, 18), random.uniform(0, 1, 500)
    x = random.uniform(0.5, 1.5, (500, 1)) * (2 + bands) + random.normal(size=(500, 1)) * bands**2
    x += 0.02 * np.outer(amounts, np.exp(-(((bands - 0.3) / 0.08) ** 2)))
    x += random.normal(size=x.shape) * 1e-4
    pipeline = make_pipeline(StandardScaler(), PCA(4, whiten=True), LogisticRegression())
    return pipeline, x, (amounts * 4).astype(int)


def bridge(random):
    common, load = random.uniform(5000, 60000, 400), random.uniform(-20, 20, 400)
    x = np.c_[common + load, 1.01 * common - load].round()
    return LinearRegression(), x, 25 * (x[:, 0] - x[:, 1] / 1.01)


def spirals(random):
    turn, arm = random.uniform(0, 3 * np.pi, 500), random.integers(0, 2, 500)
    x = 100 * turn[:, None] * np.c_[np.cos(turn + arm * np.pi), np.sin(turn + arm * np.pi)]
    deep = MLPClassifier([16, 16, 8], solver="lbfgs", max_iter=300, random_state=0)
    return make_pipeline(StandardScaler(), deep), x + 20 * random.normal(size=x.shape), arm


def unscaled(_):
    return MLPClassifier([16, 8], random_state=0), *datasets.load_breast_cancer(return_X_y=True)


def noisy(_):
    mlp = MLPRegressor(hidden_layer_sizes=[8, 8], learning_rate_init=0.03, random_state=0)
    return make_pipeline(StandardScaler(), mlp), *datasets.load_diabetes(return_X_y=True)


def rare(random):
    """A law that holds from ordinary readings up to events 2,000 times their size."""
    x = random.normal(size=(1000, 3))
    x[:20, 0] = random.uniform(1000, 2000, 20)
    return LinearRegression(), x, x @ [1, 2, 3]


@cache
def imported(make):
    estimator, x, y = make(np.random.default_rng(0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it stopped early
        net = host_tools.from_sklearn(estimator.fit(x, y))
    net.calibrate(x)
    return estimator, net, x, y


def score(model, x, y):
    results = run(model, x)
    if model.labels:
        return (results.classes == y).mean()
    return 1 - ((results.outputs[:, 0] - y) ** 2).mean() / y.var()


every = pytest.mark.parametrize("make", [spectra, bridge, spirals, unscaled, noisy, rare])


@every
@pytest.mark.parametrize("bits", [8, 16])
def test_an_exported_form_is_faithful_and_only_8_bits_are_refused(make, bits, tmp_path):
    estimator, net, x, _ = imported(make)
    net.save(tmp_path / "float.unn")
    try:
        host_tools.export(tmp_path / "float.unn", tmp_path / "m.unn", bits)
    except ValueError as error:
        assert str(error).startswith("8 bits lose ")
        assert str(error).endswith("16 bits keep it, so leave out --bits")
        assert not (tmp_path / "m.unn").exists()
        return
    model, wanted = micronn.load(tmp_path / "m.unn"), estimator.predict(x)
    got = np.array([model.predict(row) for row in x.tolist()])
    if net.labels:
        assert (got != wanted).mean() <= 0.01
    else:
        assert abs(got - wanted).max() <= 0.01 * np.ptp(wanted)


def test_quantize_itself_refuses_a_gross_loss():
    with pytest.raises(ValueError, match=r"8 bits lose .*use 16 bits"):
        imported(spectra)[1].quantize(bits=8)


def test_ordinary_rows_keep_their_precision_beside_rare_events():
    _, net, x, y = imported(rare)
    assert abs(run(net.quantize(), x).outputs[20:, 0] - y[20:]).max() < 0.01 * y[20:].std()


@pytest.mark.parametrize("make", [spectra, bridge])
def test_a_model_that_was_never_measured_is_judged_by_its_weights(make, tmp_path):
    _, measured, x, y = imported(make)
    measured.save(tmp_path / "m.unn")
    net = micronn.load(tmp_path / "m.unn")
    net.calibrate(x[:100])
    assert not Notes.of(net).losses
    with pytest.raises(ValueError, match=r"8 bits are estimated to lose .*host_tools\.calibrate"):
        host_tools.export(net, tmp_path / "q.unn", 8)
    assert score(host_tools.export(net, tmp_path / "q.unn"), x, y) > score(net, x, y) - 0.005


def test_a_measurement_is_not_trusted_once_the_weights_have_changed(tmp_path):
    _, net, _, _ = imported(bridge)
    net = copy.deepcopy(net)
    net.weights[0] += 1
    with pytest.raises(ValueError, match="estimated"):
        host_tools.export(net, tmp_path / "q.unn", 8)


def test_the_file_keeps_no_row_and_the_users_own_notes_stay(tmp_path):
    _, net, x, _ = imported(spectra)
    net.save(tmp_path / "m.unn")
    data = (tmp_path / "m.unn").read_bytes()
    assert max(sum(value.tobytes() in data for value in row) for row in x[:100]) < len(x[0])
    assert len(net.notes) < 150
    net = copy.deepcopy(net)
    net.notes = "from the roof"
    host_tools.calibrate(net, x)
    assert net.notes == "from the roof"


@every
@pytest.mark.parametrize("form", ["float", "integer"])
def test_right_answers_keep_a_trained_model_within_three_points(make, form):
    _, net, x, y = imported(make)
    model = copy.deepcopy(net) if form == "float" else net.quantize()
    before, wrong = score(model, x, y), np.flatnonzero(run(model, x).classes != y)
    corrections = wrong[:3] if net.labels else []
    for step, row in enumerate([*corrections, *np.random.default_rng(0).integers(0, len(x), 150)]):
        model.learn(x[row].tolist(), y[row].item())
        if step < 3 or step % 10 == 0:
            assert score(model, x, y) > before - 0.03


@pytest.mark.parametrize("form", ["float", "integer"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_that_is_never_sure_survives_lessons_in_one_class(form, classes):
    x, y = datasets.load_wine(return_X_y=True)
    x, y = x[y < classes], y[y < classes]
    net = host_tools.from_sklearn(make_pipeline(StandardScaler(), RidgeClassifier()).fit(x, y))
    net.calibrate(x)
    model = net if form == "float" else net.quantize()
    before = score(model, x, y)
    for row in x[y == 1].tolist():
        model.learn(row, 1)
    assert score(model, x, y) > before - 0.03


def overlapping(rows=600):
    """Two classes, one twice as common, in unscaled readings that tell them apart only roughly."""
    random = np.random.default_rng(0)
    y = (random.uniform(size=rows) < 1 / 3).astype(int)
    return (random.normal(size=(rows, 6)) + 0.4 * y[:, None] + 3) * [1, 5, 20, 1, 5, 20], y


@pytest.mark.parametrize("form", ["float", "integer"])
@pytest.mark.parametrize(
    "estimator", [RidgeClassifier(), LinearSVC(), Perceptron(eta0=1e-4)], ids=str
)
def test_right_answers_keep_a_classifier_that_has_only_scores(estimator, form):
    x, y = overlapping()
    net = host_tools.from_sklearn(make_pipeline(StandardScaler(), estimator).fit(x, y))
    net.calibrate(x)
    model = net if form == "float" else net.quantize()
    before = score(model, x, y)
    for row in range(len(x)):
        model.learn(x[row].tolist(), y[row].item())
        if row % 50 == 0:
            assert score(model, x, y) > before - 0.02


@pytest.mark.parametrize("estimator", [RidgeClassifier(), LinearSVC()], ids=str)
def test_margins_become_about_the_chances_that_they_stand_for(estimator):
    x, y = overlapping()
    chances = run(host_tools.from_sklearn(estimator.fit(x, y)), x).outputs[:, 0]
    assert abs(chances - LogisticRegression().fit(x, y).predict_proba(x)[:, 1]).mean() < 0.04


def test_unscaled_overlapping_classes_survive_lessons_in_order_of_class():
    x, y = overlapping()
    model = host_tools.from_sklearn(LogisticRegression(max_iter=500).fit(x, y)).quantize(x)
    before = score(model, x, y)
    for step, row in enumerate(np.argsort(y[:300])):
        model.learn(x[row].tolist(), y[row].item())
        if step % 50 == 49:
            assert score(model, x, y) > before - 0.03


def line_with(noise, form, answers=lambda y: y[:, None]):
    """A regressor that was calibrated with its targets, which have noise of that deviation."""
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3))
    y = x @ [2, 2, 1] / 3 + random.normal(0, noise, len(x))
    net = host_tools.from_sklearn(make_pipeline(StandardScaler(), LinearRegression()).fit(x, y))
    fidelity.calibrate(net, x, y=answers(y))
    return net if form == "float" else net.quantize(), x, y


@pytest.mark.parametrize("form", ["float", "integer"])
@pytest.mark.parametrize("noise", [0.03, 0.3, 1])
def test_a_regressor_survives_lessons_in_order_of_target(noise, form):
    model, x, y = line_with(noise, form)
    before = score(model, x, y)
    for step, row in enumerate(np.argsort(y)[::2]):
        model.learn(x[row].tolist(), y[row].item())
        if step % 20 == 19:
            assert score(model, x, y) > before - 0.03


@pytest.mark.parametrize("form", ["float", "integer"])
def test_an_exact_regressor_follows_drift_quickly(form):
    model, x, y = line_with(0.03, form)
    for row in range(60):
        model.learn(x[row].tolist(), y[row].item() + 0.5)
    assert score(model, x, y + 0.5) > 0.92  # from 0.75


@pytest.mark.parametrize(
    "answers",
    [
        lambda y: y[:, None] + 9,
        lambda y: np.c_[y, y],
        lambda y: y[:, None] * np.nan,
        lambda y: y[:, None] * 0,
    ],
    ids=["another column", "too many", "missing", "constant"],
)
def test_answers_that_cannot_be_the_targets_leave_the_pace_alone(answers):
    unknown = line_with(0.03, "float", lambda _: None)[0]
    net = line_with(0.03, "float", answers)[0]
    assert (net.rate, net.notes) == (unknown.rate, unknown.notes)


def worst_loss(model, x, y, order):
    """The most that the model loses at any time, while it is taught these rows in turn."""
    before, scores = score(model, x, y), []
    for step, row in enumerate(order):
        model.learn(x[row].tolist(), y[row].item())
        if step % 20 == 19:
            scores.append(score(model, x, y))
    return before - min(scores)


def thermistor(estimator):
    """A regressor of raw readings from a curved sensor, not yet calibrated."""
    random = np.random.default_rng(0)
    x = np.c_[random.uniform(200, 3800, 200), random.normal(0, 1e-5, 200), np.full(200, 900)]
    y = 20 * np.log(x[:, 0] / (4095 - x[:, 0])) + 1e5 * x[:, 1] + random.normal(0, 0.3, 200)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it stopped early
        return host_tools.from_sklearn(estimator.fit(x, y)), x, y


def test_the_float_form_of_an_unscaled_regressor_survives_a_sorted_table():
    net, x, y = thermistor(LinearRegression())
    net.calibrate(x, y)
    for order in np.argsort(y), np.argsort(-x[:, 0]):
        assert worst_loss(copy.deepcopy(net), x, y, order) < 0.03


def test_a_regressor_that_is_never_calibrated_survives_a_sorted_table():
    net, x, y = thermistor(LinearRegression())
    assert worst_loss(net, x, y, np.argsort(y)) < 0.03


@pytest.mark.parametrize("activation", ["relu", "identity", "tanh"])
def test_calibrating_an_import_scales_its_values_and_keeps_its_outputs(activation):
    mlp = MLPRegressor(hidden_layer_sizes=[6, 5], activation=activation, max_iter=5, random_state=0)
    net, x, _ = thermistor(mlp)
    before = run(net, x).outputs
    net.calibrate(x)
    assert run(net, x).outputs == pytest.approx(before, rel=1e-9)
    inputs = (x - net.input_offset) * net.input_scale
    assert inputs.mean(axis=0) == pytest.approx([0, 0, 0], abs=1e-9)
    assert inputs.std(axis=0) == pytest.approx([1, 1, 0])
    for values in FloatPass(net).layer_values(x)[:-1]:
        assert 0.7 < np.sqrt((values**2).mean()) < 1.5 or activation == "tanh"


def test_calibrating_keeps_the_weights_of_a_network_that_the_user_made_or_taught():
    taught, x, y = thermistor(LinearRegression())
    made = micronn.Network([3, 1], output="linear")
    made.set_weights(taught.get_weights())
    taught.learn(x[0].tolist(), y[0].item())
    for net in made, taught:
        before = copy.deepcopy((net.weights, net.input_offset, net.input_scale))
        host_tools.calibrate(net, x)
        assert (net.weights, net.input_offset, net.input_scale) == before


@pytest.mark.parametrize("form", ["float", "integer"])
@pytest.mark.parametrize("has_targets", [False, True])
def test_a_noisy_regressor_survives_a_long_table_in_order_of_target(has_targets, form):
    random = np.random.default_rng(0)
    x = random.uniform(0, 4095, (800, 3))
    y = x @ [1, 0.5, -0.3] + random.normal(0, 1300, len(x))
    net = host_tools.from_sklearn(LinearRegression().fit(x, y))
    net.calibrate(x, y if has_targets else None)
    assert worst_loss(net if form == "float" else net.quantize(), x, y, np.argsort(y)) < 0.03


def test_a_later_calibration_without_targets_keeps_the_pace_that_they_gave():
    net, x, _ = line_with(0.03, "float")
    before = net.rate, Notes.of(net).pace
    net.quantize(x)
    assert (net.rate, Notes.of(net).pace) == before
    assert net.rate > micronn.Network.rate


def test_answers_must_match_the_calibration_rows():
    net, x, y = thermistor(LinearRegression())
    with pytest.raises(ValueError, match="an answer for each of the 200"):
        net.calibrate(x, y[:100])


def three_classes():
    """Raw readings in order of class, the first of which is the commonest."""
    y = np.repeat([0, 1, 2], [140, 30, 30])
    centres = np.array([[110, 10, 2, 3, 4], [95, 18, 4, 3, 1], [122, 4, 1, 13, 16]])
    return np.random.default_rng(0).normal(centres[y], [8, 2, 0.5, 2, 3]), y


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("seed", [5, 6, 10])
def test_an_ill_trained_but_sure_classifier_survives_lessons_in_order_of_class(seed):
    x, y = three_classes()
    mlp = MLPClassifier([16], learning_rate_init=0.005, max_iter=15, random_state=seed)
    model = host_tools.from_sklearn(mlp.fit(x, y)).quantize(x)
    assert worst_loss(model, x, y, range(len(x))) < 0.03


def test_the_right_classes_slow_a_classifier_only_if_it_is_wrong():
    x, y = three_classes()
    estimator = make_pipeline(StandardScaler(), LogisticRegression(C=100)).fit(x, y)

    def pace_with(classes):
        net = host_tools.from_sklearn(estimator)
        table = pd.DataFrame(x, columns=list("abcde"))
        host_tools.calibrate(net, table if classes is None else table.assign(label=classes))
        net.quantize(x)
        return Notes.of(net).pace

    assert pace_with(np.array(["a", "b", "c"])[y]) == pace_with(None)
    assert pace_with(np.roll(y, 20)) < pace_with(None) / 10


def test_rare_classes_are_right_in_both_forms():
    random = np.random.default_rng(0)
    peak = np.r_[random.normal(1, 0.05, 3000), random.normal(4, 0.3, 8), random.normal(12, 0.5, 8)]
    labels = ["rest"] * 3000 + ["bump"] * 8 + ["crash"] * 8
    table = pd.DataFrame({"peak": peak, "heat": random.normal(20, 3, 3016), "label": labels})
    training = host_tools.train(table.sample(frac=1, random_state=0), "label")
    for model in training.model, training.integer_model:
        assert list(host_tools.predict(model, table[3000:]).prediction) == labels[3000:]
