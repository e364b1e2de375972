"""from_sklearn against scikit-learn's own predictions."""

import json

import pytest

np = pytest.importorskip("numpy")
pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")

from sklearn import linear_model  # noqa: E402
from sklearn.base import is_classifier  # noqa: E402
from sklearn.compose import TransformedTargetRegressor  # noqa: E402
from sklearn.datasets import load_iris, load_wine  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis  # noqa: E402
from sklearn.model_selection import GridSearchCV  # noqa: E402
from sklearn.neural_network import MLPClassifier, MLPRegressor  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import (  # noqa: E402
    MaxAbsScaler,
    MinMaxScaler,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier  # noqa: E402

import micronn  # noqa: E402
from host_tools import from_sklearn  # noqa: E402
from host_tools.importers.scikit import LINEAR_MODELS  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

X, Y = load_iris(return_X_y=True)


def mlp(kind=MLPClassifier, **options):
    return kind(hidden_layer_sizes=(6, 5), max_iter=30, random_state=0, solver="lbfgs", **options)


def assert_same(model, xs=X):
    net = from_sklearn(model)
    rows = np.asarray(xs).tolist()
    outputs = np.array([net.forward(row) for row in rows])
    if net.labels:
        assert [net.predict(row) for row in rows] == model.predict(xs).tolist()
    if hasattr(model, "predict_proba"):
        expected = model.predict_proba(xs)[:, -outputs.shape[1] :]
        np.testing.assert_allclose(outputs, expected, atol=1e-4)
    elif not is_classifier(model):
        expected = model.predict(xs).reshape(outputs.shape)
        np.testing.assert_allclose(outputs, expected, atol=1e-4, rtol=1e-6)
    return net


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize(
    ("kind", "targets", "labels"),
    [
        (MLPClassifier, Y, [0, 1, 2]),
        (MLPClassifier, Y % 2, [0, 1]),
        (MLPClassifier, X[:, :2] > X[:, :2].mean(axis=0), None),
        (MLPRegressor, X[:, 0], None),
        (MLPRegressor, X[:, :2], None),
    ],
)
def test_mlp(activation, kind, targets, labels):
    net = assert_same(mlp(kind, activation=activation).fit(X, targets))
    assert net.labels == labels
    assert net.ranges is None


@pytest.mark.parametrize("kind", LINEAR_MODELS)
@pytest.mark.parametrize("targets", [Y, Y // 2])
def test_linear_model(kind, targets):
    model = make_pipeline(StandardScaler(), kind()).fit(X, targets)
    assert bool(assert_same(model).labels) == is_classifier(model)


@pytest.mark.parametrize("options", [{}, {"n_components": 1}, {"solver": "eigen"}])
def test_discriminants_before_another_step_are_a_projection(options):
    steps = LinearDiscriminantAnalysis(**options), linear_model.LogisticRegression()
    assert_same(make_pipeline(*steps).fit(X, Y))


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("targets", [Y, Y % 2])
def test_probabilities_of_one_class_against_the_rest(loss, targets):
    model = linear_model.SGDClassifier(loss=loss, random_state=0).fit(X, targets)
    xs = np.random.default_rng(0).normal(X.mean(axis=0), 2, (600, 4))  # with several certainties
    integer = assert_same(model, xs).quantize(xs.tolist(), bits=16)
    assert integer.score(xs.tolist(), model.predict(xs).tolist()) > 0.99


def test_ridge_with_several_labels_a_row():
    model = linear_model.RidgeClassifier().fit(X, X[:, :2] > X[:, :2].mean(axis=0))
    net = from_sklearn(model)
    assert net.labels is None
    assert (np.array([net.forward(x) for x in X.tolist()]) > 0.5).tolist() == (
        model.predict(X).tolist()
    )


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler()],
        [StandardScaler(with_mean=False)],
        [StandardScaler(with_std=False)],
        [MinMaxScaler((-1, 3))],
        [MinMaxScaler(clip=True)],
        [MaxAbsScaler()],
        [RobustScaler()],
        [RobustScaler(with_centering=False)],
        [make_pipeline(MinMaxScaler(), "passthrough", StandardScaler())],
        [StandardScaler(), PCA(3, whiten=True), MinMaxScaler()],
    ],
    ids=str,
)
def test_pipeline_with_a_constant_column_takes_raw_inputs(steps):
    xs = np.column_stack([X * [1, 1000, 0.001, 1], np.full(len(X), 7.0)])
    model = make_pipeline(*steps, mlp(activation="tanh")).fit(xs, Y)
    assert_same(model, np.vstack([xs, xs * 1.5]))


def test_scalers_stay_out_of_the_weights():
    inner = make_pipeline(StandardScaler(), mlp(MLPRegressor))
    targets = X[:, :2] * 1000 + 5
    model = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(X, targets)
    net = assert_same(model)
    assert net.input_offset == pytest.approx(X.mean(axis=0))
    assert net.input_scale == pytest.approx(1 / X.std(axis=0))
    assert net.output_offset == pytest.approx(targets.mean(axis=0))
    assert net.output_scale == pytest.approx(targets.std(axis=0))
    for (rows, _), weights in zip(net.get_weights(), model.regressor_[-1].coefs_, strict=True):
        np.testing.assert_allclose(rows, weights.T, rtol=1e-6)


def test_parameter_search():
    assert_same(GridSearchCV(linear_model.Ridge(), {"alpha": [0.1, 10]}, cv=2).fit(X, Y))


@pytest.mark.parametrize(
    ("targets", "labels"),
    [
        (np.int8(Y * 5 - 3), [-3, 2, 7]),
        (Y > 0, [0, 1]),
        (Y * 2.0, [0, 2, 4]),
        (np.array(["1", "é", "x,y"])[Y], ["1", "x,y", "é"]),
    ],
)
def test_names_and_labels_survive_saving(tmp_path, targets, labels):
    frame = pd.DataFrame(X, columns=["a", "b b", "ç", "d"])
    model = make_pipeline(StandardScaler(), mlp()).fit(frame, targets)
    assert_same(model, frame).save(str(tmp_path / "model.unn"))
    net = micronn.load(str(tmp_path / "model.unn"))
    assert repr(list(net.labels)) == repr(labels)
    notes = json.loads(net.notes)
    assert (notes["task"], notes["columns"]) == ("classify", list(frame))


@pytest.mark.parametrize("bits", [8, 16])
def test_quantises_within_a_point(bits):
    xs, ys = load_wine(return_X_y=True)
    net = from_sklearn(make_pipeline(StandardScaler(), mlp()).fit(xs, ys))
    xs, ys = xs.tolist(), ys.tolist()
    assert net.quantize(xs, bits=bits).score(xs, ys) >= net.score(xs, ys) - 0.01 > 0.95


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DecisionTreeClassifier(), "DecisionTreeClassifier; supported: .*MLPClassifier"),
        (linear_model.PoissonRegressor(), "PoissonRegressor"),
        (make_pipeline(PolynomialFeatures(), mlp()), "PolynomialFeatures"),
        (TransformedTargetRegressor(func=np.log1p, inverse_func=np.expm1), "func"),
        (TransformedTargetRegressor(DecisionTreeClassifier()), "DecisionTreeClassifier"),
        (StandardScaler(), "last step"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        from_sklearn(model.fit(X, Y))


def test_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="MLPClassifier is not fitted"):
        from_sklearn(mlp())


def test_diverged_model_is_refused():
    model = mlp().fit(X, Y)
    model.coefs_[1][0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        from_sklearn(model)


def test_an_old_multinomial_regression_of_two_classes():
    """Before 1.8, its probabilities are the softmax of -score and score."""
    model = linear_model.LogisticRegression().fit(X, Y // 2)
    odds = np.exp(np.outer(model.decision_function(X), [-1, 1]))
    model.multi_class = "multinomial"
    net = from_sklearn(model)
    outputs = [net.forward(x)[0] for x in X.tolist()]
    np.testing.assert_allclose(outputs, odds[:, 1] / odds.sum(axis=1), atol=1e-4)
