"""Training, scoring and predicting, through the functions that a notebook calls."""

import json

import pytest

pytest.importorskip("sklearn")
pd = pytest.importorskip("pandas")

import numpy as np  # noqa: E402
from sklearn import datasets, metrics  # noqa: E402
from sklearn.model_selection import train_test_split  # noqa: E402
from sklearn.neural_network import MLPClassifier  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402

import micronn  # noqa: E402
from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.data.scaling import Scaling  # noqa: E402
from host_tools.models import integer_form  # noqa: E402
from host_tools.train.descent import Shape  # noqa: E402
from host_tools.train.results import run  # noqa: E402


@pytest.fixture(scope="module")
def flowers():
    iris = datasets.load_iris(as_frame=True)
    return iris.data.assign(species=iris.target_names[iris.target])


@pytest.fixture(scope="module")
def trained(flowers):
    return train(flowers, "species")


def thermistor(step):
    celsius = np.arange(0, 100.001, step)
    ohms = 10_000 * np.exp(3950 * (1 / (celsius + 273.15) - 1 / 298.15))
    return pd.DataFrame({"adc": np.round(65535 * ohms / (ohms + 10_000)), "celsius": celsius})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("name", "seeds"), [("iris", 5), ("wine", 5), ("digits", 2)])
@pytest.mark.slow
def test_defaults_are_within_a_point_of_scikit_learn(name, seeds):
    table = getattr(datasets, f"load_{name}")(as_frame=True).frame
    gaps = []
    for seed in range(seeds):
        seen, unseen = train_test_split(table, test_size=0.3, random_state=seed)
        mlp = MLPClassifier((50,), alpha=1, solver="lbfgs", random_state=seed)
        peer = make_pipeline(StandardScaler(), mlp).fit(seen.iloc[:, :-1], seen["target"])
        ours = evaluate(train(seen, seed=seed, holdout=0).integer_model, unseen).scores.accuracy
        gaps.append(peer.score(unseen.iloc[:, :-1], unseen["target"]) - ours)
    assert np.mean(gaps) < 0.01


@pytest.mark.slow
def test_mnist(shared):
    result = train(shared / "data" / "mnist_5k.csv.gz", hidden=[50])
    assert result.scores.accuracy >= 0.922
    assert abs(result.float_scores.accuracy - result.integer_scores.accuracy) <= 0.003


def test_pixels_share_a_scale_and_other_columns_do_not():
    digits = datasets.load_digits(as_frame=True).data.assign(volts=np.linspace(0, 0.01, 1797))
    units = Scaling.of(digits.to_numpy(), list(digits)).units
    assert set(units[:-1]) == {8}
    assert units[-1] == pytest.approx(digits["volts"].std(), rel=0.01)
    wine = datasets.load_wine().data
    assert len(set(Scaling.of(wine, list(map(str, range(13)))).units)) == 13


@pytest.mark.parametrize("step", [5, 1, 0.01])
@pytest.mark.slow
def test_thermistor_is_within_a_fifth_of_a_degree(step):
    model = train(thermistor(step)).integer_model
    errors = [model.predict([int(adc)]) - celsius for adc, celsius in thermistor(0.1).to_numpy()]
    assert max(map(abs, errors)) < 0.2


def test_a_wild_target_does_not_bend_the_curve():
    table = thermistor(1)
    table.loc[40, "celsius"] = 9999
    result = train(table)
    assert "Took 9999 for no reading in column 'celsius' (1 row)." in result.remarks
    assert evaluate(result.model, thermistor(1)).scores.targets[0].max_error < 0.2


def test_predictions_far_outside_the_training_range_are_counted():
    model = train(pd.DataFrame({"c": range(100), "f": [c * 1.8 + 32 for c in range(100)]})).model
    assert predict(model, pd.DataFrame({"c": [0, 99, 105]})).attrs["remarks"] == []
    (remark,) = predict(model, pd.DataFrame({"c": [50, 200, -1000]})).attrs["remarks"]
    assert "2 predictions" in remark


def test_a_useless_model_is_called_so(trained):
    from host_tools.cli.reports import describe_training

    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "y"])
    assert "no better than" in describe_training(train(noise))
    assert "no better than" not in describe_training(trained)


def test_squares():
    model = train(pd.DataFrame({"x": range(10), "y": np.arange(10) ** 2})).integer_model
    assert [round(model.predict([x])) for x in range(10)] == [x * x for x in range(10)]


def test_xor_is_learnt_from_every_seed():
    table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]})
    assert [train(table, seed=seed).integer_scores.accuracy for seed in range(50)] == [1] * 50


def test_noisy_regression_is_not_overfitted():
    assert train(datasets.load_diabetes(as_frame=True).frame).scores.r2 > 0.4


def test_several_targets():
    angle = np.linspace(0, 3, 120)
    table = pd.DataFrame({"far": 1000 * np.sin(angle), "angle": angle, "near": np.cos(angle) / 100})
    model = train(table, ["near", "far"]).integer_model
    found = predict(model, table)
    assert list(found) == ["prediction_near", "prediction_far"]
    expected = metrics.r2_score(table[["near", "far"]], found)
    assert evaluate(model, table).scores.r2 == pytest.approx(expected, abs=1e-9)
    assert expected > 0.999


def test_awkward_scales_and_an_outlier_survive_quantising(flowers):
    table = flowers.copy()
    table.iloc[:, :4] = table.iloc[:, :4] * [0.001, 300, 15, 1] + [0, 0, 101_275, 0]
    table["constant"] = 7
    spoilt = table.copy()
    spoilt.iloc[3, 3] = 1e9
    model = train(spoilt, "species", holdout=0).model
    accuracy = evaluate(model, table).scores.accuracy
    assert accuracy > 0.96
    assert evaluate(integer_form(model), table).scores.accuracy > accuracy - 0.01
    assert predict(model, table.assign(constant=900)).equals(predict(model, table))


def test_a_seed_repeats_and_the_notes_name_the_columns(flowers, trained):
    assert train(flowers, "SPECIES").model.get_weights() == trained.model.get_weights()
    notes = json.loads(trained.model.notes)
    assert notes["task"] == "classify"
    assert (notes["columns"], notes["targets"]) == (list(flowers)[:4], ["species"])


def test_ctrl_c_while_fitting_saves_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Shape, "loss_and_gradient", interrupt)
    x = np.random.default_rng(0).normal(size=8000)
    with pytest.raises(KeyboardInterrupt):
        train(pd.DataFrame({"x": x, "y": x > 0}), output=tmp_path / "model.unn")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("hidden", ["relu", "leaky_relu", "sigmoid", "tanh", "linear", "step"])
@pytest.mark.parametrize(("outputs", "output"), [(3, "softmax"), (1, "sigmoid"), (2, "linear")])
def test_many_rows_run_as_the_engine_runs_one(hidden, outputs, output):
    labels = {"softmax": ["a", "b", "c"], "sigmoid": ["no", "yes"]}.get(output)
    net = micronn.Network([3, 5, outputs], hidden, output, labels=labels)
    x = np.random.default_rng(0).normal(size=(60, 3)) * 3
    x[::2] = x[::2].round()
    for model, tolerance in ((net, 1e-12), (net.quantize(x.tolist()), 0)):
        results = run(model, x)
        assert abs(results.outputs - [model.forward(row) for row in x.tolist()]).max() <= tolerance
        if labels:
            assert [labels[i] for i in results.classes] == list(map(model.predict, x.tolist()))


def test_eval_matches_columns_and_labels_by_name(flowers, trained):
    other = flowers.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1)
    other["SPECIES"] = " " + other["SPECIES"].str.title()
    predicted = [trained.model.predict(row) for row in flowers.iloc[:, :4].to_numpy()]
    scores = evaluate(trained.model, other).scores
    assert scores.confusion == metrics.confusion_matrix(flowers["species"], predicted).tolist()
    with pytest.raises(ValueError, match=r"lacks 'petal width \(cm\)'"):
        predict(trained.model, flowers.iloc[:, :3])


def test_labels_that_the_model_lacks_count_as_wrong(flowers, trained):
    result = evaluate(trained.model, flowers[:50].assign(species=["setosa", "rose"] * 25))
    assert result.scores.accuracy == 0.5
    assert "lacks 'rose'" in result.remarks[0]


def test_models_without_notes_match_by_position(flowers, trained):
    model = integer_form(trained.model)
    expected = evaluate(model, flowers).scores
    for model.notes in ("", "my own words", '{"columns": 3}'):
        assert evaluate(model, flowers.reset_index()).scores == expected


def test_headerless_tables_keep_the_training_layout(flowers, tmp_path):
    path = tmp_path / "bare.csv"
    flowers.assign(species=np.arange(150) // 50).iloc[:, ::-1].to_csv(path, header=False)
    model = train(path, 2).model
    assert model.sizes[0] == 4
    assert evaluate(model, path).scores.accuracy > 0.95
    assert list(predict(model, path)["prediction"]) == list(
        predict(model, flowers.iloc[:, 3::-1])["prediction"]
    )


def test_a_gap_leaves_the_other_predictions_in_line(flowers, trained):
    gappy = flowers.copy()
    gappy.iloc[1, 2] = None
    found = predict(trained.model, gappy)
    assert found.iloc[1].isna().all()
    assert found.drop(1).equals(predict(trained.model, flowers).drop(1))
