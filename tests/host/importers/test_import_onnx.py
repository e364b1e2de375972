"""ONNX files against onnxruntime. exported/make.py wrote the PyTorch and Keras ones."""

import json
import shutil
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
pd = pytest.importorskip("pandas")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")
hypothesis = pytest.importorskip("hypothesis")

from hypothesis import strategies  # noqa: E402
from onnx import TensorProto, helper, numpy_helper  # noqa: E402
from sklearn import linear_model, preprocessing  # noqa: E402
from sklearn.compose import make_column_transformer  # noqa: E402
from sklearn.datasets import load_iris  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis  # noqa: E402
from sklearn.impute import SimpleImputer  # noqa: E402
from sklearn.multioutput import MultiOutputRegressor  # noqa: E402
from sklearn.neural_network import MLPClassifier, MLPRegressor  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.svm import LinearSVC  # noqa: E402

import micronn  # noqa: E402
from host_tools import from_sklearn, import_model  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

EXPORTED = Path(__file__).parent / "exported"
XS = np.random.default_rng(1).uniform(-4, 4, (40, 6)).astype("float32")
IRIS, SPECIES = load_iris(return_X_y=True)
IRIS = IRIS.astype("float32")
MLP = {"hidden_layer_sizes": (6, 5), "max_iter": 30, "random_state": 0, "solver": "lbfgs"}


def run(path, xs=XS):
    session = onnxruntime.InferenceSession(path)
    (source,) = session.get_inputs()
    return session.run(None, {source.name: xs.reshape(-1, *source.shape[1:])})


def assert_outputs(net, expected, xs=XS):
    outputs = np.array([net.forward(x) for x in xs.tolist()])
    np.testing.assert_allclose(outputs, np.reshape(expected, outputs.shape), atol=1e-4, rtol=1e-5)


def write_chain(path, steps, shape=(None, 6), outputs=None):
    """A model of (operator, constants, options) steps, each taking the one before."""
    nodes, constants = [], []
    for at, (operator, arrays, options) in enumerate(steps):
        names = [f"constant{at}_{index}" for index in range(len(arrays))]
        constants += map(numpy_helper.from_array, map(np.float32, arrays), names)
        nodes.append(helper.make_node(operator, [f"x{at}", *names], [f"x{at + 1}"], **options))
    source = helper.make_tensor_value_info("x0", TensorProto.FLOAT, shape)
    results = [
        helper.make_tensor_value_info(f"x{at}", TensorProto.FLOAT, [None] * len(shape))
        for at in outputs or [len(steps)]
    ]
    graph = helper.make_graph(nodes, "chain", [source], results, constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


@pytest.mark.parametrize(
    ("pattern", "sizes", "labels"),
    [
        ("torch_*_logits.onnx", [6, 48, 5, 3], None),
        ("torch_*_leaky.onnx", [6, 5, 10, 8, 3], [0, 1, 2]),
        ("torch_*_handwritten.onnx", [6, 1], None),
        ("keras_classifier.onnx", [6, 8, 3], [0, 1, 2]),
        ("keras_sigmoid.onnx", [6, 8, 1], [0, 1]),
    ],
)
def test_framework_exports(pattern, sizes, labels):
    paths = list(EXPORTED.glob(pattern))
    assert paths
    for path in paths:
        net = import_model(path)
        assert (net.sizes, net.labels, net.ranges) == (sizes, labels, None)
        assert_outputs(net, run(path)[0])


@pytest.mark.parametrize("exporter", ["dynamo", "script"])
def test_residual_connection(exporter):
    path = EXPORTED / f"torch_{exporter}_residual.onnx"
    assert_outputs(import_model(path), run(path)[0])


def test_scaling_at_either_end_stays_out_of_the_weights():
    net = import_model(EXPORTED / "torch_dynamo_handwritten.onnx")
    assert net.input_offset == pytest.approx(range(6))
    assert net.input_scale == pytest.approx([1 / 3] * 6)
    assert (net.output_offset, net.output_scale) == ([10], [-2])


def test_labels_make_a_classifier_of_raw_scores():
    path = EXPORTED / "torch_dynamo_logits.onnx"
    net = import_model(path, labels=["a", "b", "c"])
    odds = np.exp(run(path)[0])
    assert net.sizes == [6, 48, 5, 3]
    assert_outputs(net, odds / odds.sum(axis=1, keepdims=True))
    assert [net.predict(x) for x in XS] == ["abc"[best] for best in odds.argmax(axis=1)]


def test_two_labels_make_a_classifier_of_one_score():
    path = EXPORTED / "torch_script_handwritten.onnx"
    net = import_model(path, labels=["off", "on"])
    expected = ["on" if score > 0 else "off" for score in run(path, XS * 9)[0]]
    assert [net.predict(x) for x in XS * 9] == expected
    assert set(expected) == {"off", "on"}


def test_published_pytorch_export(shared):
    folder = shared / "models" / "onnx_Linear"
    xs, expected = (
        numpy_helper.to_array(onnx.load_tensor(folder / f"{name}_0.pb"))
        for name in ("input", "output")
    )
    assert_outputs(import_model(folder / "model.onnx"), expected, xs)


@pytest.mark.parametrize("targets", [np.array(["x", "y", "é"])[SPECIES], SPECIES // 2 * 7 - 2])
@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.StandardScaler(), MLPClassifier(**MLP)],
        [preprocessing.MinMaxScaler(), MLPClassifier(activation="logistic", **MLP)],
        [preprocessing.RobustScaler(), PCA(3), linear_model.LogisticRegression()],
        [linear_model.RidgeClassifier()],
        [linear_model.SGDClassifier(loss="log_loss", random_state=0)],
        [
            preprocessing.StandardScaler(),
            linear_model.SGDClassifier("modified_huber", random_state=0),
        ],
        [LinearDiscriminantAnalysis()],
    ],
    ids=lambda steps: "-".join(type(step).__name__ for step in steps),
)
@pytest.mark.parametrize("zipmap", [True, False])
def test_skl2onnx_classifier(tmp_path, steps, targets, zipmap):
    model = make_pipeline(*steps).fit(IRIS, targets)
    probabilities = hasattr(model, "predict_proba")
    options = {"zipmap": zipmap} if probabilities else None
    path = tmp_path / "model.onnx"
    onnx.save(skl2onnx.to_onnx(model, IRIS[:1], options=options), path)
    net = import_model(path)
    labels, scores = run(path, IRIS)
    assert [net.predict(x) for x in IRIS] == labels.tolist()
    if probabilities:
        scores = [[row[label] for label in net.labels] for row in scores] if zipmap else scores
        assert_outputs(net, np.array(scores)[:, -net.sizes[-1] :], IRIS)


@pytest.mark.parametrize("targets", [SPECIES, SPECIES // 2])
def test_skl2onnx_support_vector_machine(tmp_path, targets):
    model = LinearSVC().fit(IRIS, targets)
    onnx.save(skl2onnx.to_onnx(model, IRIS[:1]), tmp_path / "model.onnx")
    net = import_model(tmp_path / "model.onnx")
    assert [net.predict(x) for x in IRIS] == model.predict(IRIS).tolist()


@pytest.mark.parametrize("order", [None, [2, 0, 3, 1]])
def test_skl2onnx_columns_are_matched_by_name(tmp_path, order):
    frame = load_iris(as_frame=True).data.astype("float32")
    names = list(frame.columns[order or slice(None)])
    scaler = preprocessing.StandardScaler()
    first = make_column_transformer((scaler, order)) if order else scaler
    model = make_pipeline(first, MLPClassifier(**MLP)).fit(frame, SPECIES)
    onnx.save(skl2onnx.to_onnx(model, frame[:1]), tmp_path / "model.onnx")
    net = import_model(tmp_path / "model.onnx", calibrate=frame.iloc[:, ::-1].assign(kind=SPECIES))
    assert json.loads(net.notes)["columns"] == names
    assert net.ranges[0][1] == pytest.approx(frame[names].max().tolist())
    assert_outputs(net, model.predict_proba(frame), frame[names].to_numpy())


@pytest.mark.parametrize("regressor", [MLPRegressor(**MLP), linear_model.Ridge()])
@pytest.mark.parametrize("targets", [IRIS[:, 0], IRIS[:, :2]])
def test_skl2onnx_regressor(tmp_path, regressor, targets):
    model = make_pipeline(preprocessing.MaxAbsScaler(), regressor).fit(IRIS, targets)
    path = tmp_path / "model.onnx"
    onnx.save(skl2onnx.to_onnx(model, IRIS[:1]), path)
    assert_outputs(import_model(path), run(path, IRIS)[0], IRIS)


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    "first",
    [
        SimpleImputer(),
        make_column_transformer((preprocessing.StandardScaler(), [2, 0]), remainder="passthrough"),
    ],
)
def test_skl2onnx_branches_that_are_one_layer(tmp_path, first, as_frame):
    xs = pd.DataFrame(IRIS, columns=list("abcd")) if as_frame else IRIS
    model = make_pipeline(first, MultiOutputRegressor(linear_model.Ridge())).fit(
        xs, IRIS[:, :2] ** 2
    )
    onnx.save(skl2onnx.to_onnx(model, xs[:1]), tmp_path / "model.onnx")
    net = import_model(tmp_path / "model.onnx")
    assert net.activations == ["linear"]
    rows = xs[json.loads(net.notes)["columns"]].to_numpy() if as_frame else xs
    assert_outputs(net, model.predict(xs), rows)


def test_skl2onnx_margins_become_the_same_log_odds(tmp_path):
    model = linear_model.RidgeClassifier().fit(IRIS, SPECIES)
    onnx.save(skl2onnx.to_onnx(model, IRIS[:1]), tmp_path / "model.onnx")
    expected = [from_sklearn(model).forward(x) for x in IRIS.tolist()]
    assert_outputs(import_model(tmp_path / "model.onnx"), expected, IRIS)


def random_step(operator, random):
    def vector(low=-1):
        return random.uniform(low, 1, 6)

    matrix = random.uniform(-1, 1, (6, 6))
    constants, options = {
        "Add": ([vector()], {}),
        "BatchNormalization": ([vector(), vector(), vector(), vector(0.5)], {"epsilon": 0.1}),
        "Clip": ([-0.5, 1.5], {}),
        "Div": ([vector(0.5)], {}),
        "Gemm": ([matrix, vector()], {"alpha": 0.5, "beta": 2.0, "transB": random.integers(2)}),
        "LeakyRelu": ([], {"alpha": random.choice([0, 0.01, 0.011, 0.2, -1])}),
        "MatMul": ([matrix], {}),
        "Mul": ([vector() * [0, 1, 1, 1, 1, 1]], {}),
        "PRelu": ([vector()], {}),
        "Sub": ([vector()], {}),
    }.get(operator, ([], {}))
    return operator, constants, options


OPERATORS = ["Add", "BatchNormalization", "Clip", "Div", "Dropout", "Flatten", "Gemm", "LeakyRelu"]
OPERATORS += ["MatMul", "Mul", "Neg", "PRelu", "Relu", "Sigmoid", "Sub", "Tanh"]


@hypothesis.given(
    strategies.lists(strategies.sampled_from(OPERATORS), min_size=1, max_size=8),
    strategies.integers(0, 1000),
)
def test_steps_fold_exactly_in_any_order(tmp_path_factory, operators, seed):
    random = np.random.default_rng(seed)
    steps = [random_step(operator, random) for operator in operators]
    path = write_chain(tmp_path_factory.getbasetemp() / "chain.onnx", steps)
    net = import_model(path)
    assert isinstance(net, micronn.Network)
    assert_outputs(net, run(path)[0])


def test_constants_broadcast_over_an_unflattened_input(tmp_path):
    steps = [
        ("Mul", [[1, 2, 3]], {}),
        ("BatchNormalization", [[1, 2], [3, 4], [5, 6], [7, 8]], {}),
        ("Add", [[[10], [20]]], {}),
    ]
    path = write_chain(tmp_path / "model.onnx", steps, (None, 2, 3))
    assert_outputs(import_model(path), run(path)[0])


RELU, SOFTMAX = ("Relu", [], {}), ("Softmax", [], {})


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([("Sin", [], {}), ("Cos", [], {})], {}, "Sin, Cos; supported: .*Gemm"),
        ([("Floor", [], {})], {}, "Floor: .*supported: .*Gemm"),
        ([("GRU", [np.ones((1, 3, 3)), np.ones((1, 3, 1))], {})], {}, "GRU, which is recurrent"),
        ([("Conv", [np.ones((1,) * 5)], {})], {"shape": (1, 1, 2, 2, 2)}, "1 and 2 dimensions"),
        ([("ArgMax", [], {})], {}, "ArgMax: .*axis 0"),
        ([("ArgMax", [], {"axis": 1}), ("Neg", [], {})], {}, "after the class is chosen"),
        ([("Transpose", [], {})], {"shape": (6, 6)}, "mixes .*samples"),
        ([("Softmax", [], {"axis": 0})], {"shape": (6, 6)}, "Softmax: .*axis 0"),
        ([("Add", [[[1], [2]]], {})], {"shape": (2, 6)}, "differs between the samples"),
        ([("Cast", [], {"to": TensorProto.INT32})], {}, "Cast"),
        ([("Div", [0], {})], {}, "divides by zero"),
        ([("Add", [np.nan], {})], {}, "NaN"),
        ([RELU, SOFTMAX], {"outputs": [1, 2]}, "outputs"),
        ([RELU], {"shape": (1, None)}, "vary in size"),
        ([RELU], {"shape": (1, 10**9)}, "limit"),
    ],
)
def test_refusals(tmp_path, steps, options, message):
    with pytest.raises(ValueError, match=message):
        import_model(write_chain(tmp_path / "model.onnx", steps, **options))


def test_keras_normalization_without_its_numbers_is_refused():
    with pytest.raises(ValueError, match=r"Normalization .*export to \.tflite"):
        import_model(EXPORTED / "keras_leaky.onnx")


@pytest.mark.parametrize("route", ["parent", "absolute", "link", "missing"])
def test_external_data_must_be_in_the_models_folder(tmp_path, route):
    outside = shutil.copy(EXPORTED / "torch_dynamo_logits.onnx.data", tmp_path / "weights")
    folder = tmp_path / "model"
    folder.mkdir()
    if route == "link":
        (folder / "link").symlink_to(outside)
    model = onnx.load(EXPORTED / "torch_dynamo_logits.onnx", load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"parent": "../weights", "absolute": str(outside)}.get(route, route)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="beside it" if route == "missing" else "outside the"):
        import_model(folder / "model.onnx")
