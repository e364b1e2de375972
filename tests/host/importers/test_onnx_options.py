"""Defaults, old options and rare forms of ONNX, which no random graph has."""

import pytest

np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from onnx import TensorProto, external_data_helper, helper, numpy_helper  # noqa: E402
from onnx_cases import Sketch, forward, run  # noqa: E402
from onnxruntime import InferenceSession  # noqa: E402

from host_tools import import_model  # noqa: E402
from host_tools.importers import read_model  # noqa: E402

ROWS = np.random.default_rng(0).normal(size=(6, 4)).astype("float32")
ML = {"domain": "ai.onnx.ml"}
ONE_SCORE = {"coefficients": [1.0] * 4, "post_transform": "SOFTMAX"}


def saved(folder, s, output):
    """Without inferring shapes, which ONNX cannot do for every operator."""
    result = helper.make_tensor_value_info(output, TensorProto.FLOAT, [None, None])
    graph = helper.make_graph(s.nodes, "sketch", s.inputs, [result], s.constants)
    versions = {"": s.opset, "ai.onnx.ml": 1, "com.microsoft": 1}
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    return folder / "model.onnx"


def assert_agrees(path, within=1e-4):
    np.testing.assert_allclose(forward(read_model(path), ROWS), run(path, ROWS), atol=within)


def taking_codes():
    s = Sketch((1, 4), opset=19)
    s.inputs[0].type.tensor_type.elem_type = TensorProto.INT8
    return s


def test_input_codes_without_a_zero_point_keep_their_sign(tmp_path):
    s, codes = taking_codes(), np.int8([[-100, -1, 0, 90]])
    path = saved(tmp_path, s, s("DequantizeLinear", "x", 0.5))
    (expected,) = InferenceSession(path).run(None, {"x": codes})
    np.testing.assert_allclose(forward(read_model(path), codes * 0.5), expected)


def test_input_codes_are_not_padded_as_real_numbers(tmp_path):
    s = taking_codes()
    path = saved(tmp_path, s, s("DequantizeLinear", s("Pad", "x", [0, 1, 0, 0]), 0.5, np.int8(9)))
    with pytest.raises(ValueError, match="padded"):
        read_model(path)


def test_input_codes_stand_for_one_real_number_each(tmp_path):
    s = taking_codes()
    path = saved(tmp_path, s, s("Add", *(s("DequantizeLinear", "x", step) for step in (0.5, 0.25))))
    with pytest.raises(ValueError, match="one scale"):
        read_model(path)


def test_a_fused_result_without_a_zero_point_keeps_its_sign(tmp_path):
    s = Sketch((1, 4), opset=19)
    x = s("QuantizeLinear", "x", 0.03, np.int8(0))
    y = s("QLinearLeakyRelu", x, 0.03, "", 0.04, "", alpha=0.5, domain="com.microsoft")
    assert_agrees(saved(tmp_path, s, s("DequantizeLinear", y, 0.04)), within=0.0401)


def test_dynamic_codes_that_are_dequantised(tmp_path):
    s = Sketch((1, 4))
    y = s("DequantizeLinear", *s("DynamicQuantizeLinear", "x", outputs=3))
    assert_agrees(saved(tmp_path, s, y), within=0.01)


@pytest.mark.parametrize("far", [1e6, 3e38])
@pytest.mark.parametrize(("name", "sign"), [("Max", -1), ("Min", 1)])
def test_a_bound_that_never_acts(tmp_path, name, sign, far):
    s = Sketch((1, 4))
    y = s(name, s.dense("x", 3), [0.1, sign * far, 0.0])
    assert_agrees(saved(tmp_path, s, s.dense(y, 2)))


def test_outputs_that_mirror_each_other_are_both_kept(tmp_path):
    s = Sketch((1, 4))
    share = s("Mul", s("Sigmoid", s.dense("x", 1)), 100.0)
    assert_agrees(saved(tmp_path, s, s("Concat", s("Sub", 100.0, share), share, axis=1)))


@pytest.mark.parametrize("is_constant", [False, True])
def test_old_broadcasting_lines_up_at_its_axis(tmp_path, is_constant):
    """onnxruntime does not go back to opset 6, so this follows the specification."""
    s, edges, options = Sketch((1, 2, 2), opset=6), [-0.5, 0.5], {"broadcast": 1, "axis": 1}
    if is_constant:
        y = s("Add", "x", s("Add", np.zeros((1, 2, 2)), edges, **options))
    else:
        y = s("Cast", s("Greater", "x", edges, **options), to=TensorProto.FLOAT)
    expected = (np.add if is_constant else np.greater)(ROWS, np.repeat(edges, 2))
    model = read_model(saved(tmp_path, s, y))
    np.testing.assert_allclose(forward(model, ROWS), 1.0 * expected, atol=1e-6)


@pytest.mark.parametrize(
    ("opset", "write", "message"),
    [
        (6, lambda s: s("Dropout", "x", is_test=0), "training mode"),
        (6, lambda s: s("BatchNormalization", "x", *np.ones((4, 4)), is_test=0), "training mode"),
        (19, lambda s: s("LinearRegressor", "x", **ONE_SCORE, **ML), "SOFTMAX"),
        (19, lambda s: s("Celu", "x", alpha=-1.0), "alpha"),
        (19, lambda s: s("CastLike", "x", s("Greater", "x", 0.0)), "casts"),
        (19, lambda s: s("FeatureVectorizer", "x", inputdimensions=[3], **ML), "cuts or pads"),
    ],
)
def test_an_option_is_refused_if_it_is_not_honoured(tmp_path, opset, write, message):
    s = Sketch((1, 4), opset)
    with pytest.raises(ValueError, match=message):
        read_model(saved(tmp_path, s, write(s)))


def test_a_branch_has_its_weights_beside_the_model(tmp_path):
    s, gains = Sketch((1, 4)), numpy_helper.from_array(ROWS[0], "gains")
    (tmp_path / "weights").write_bytes(gains.raw_data)
    external_data_helper.set_external_data(gains, "weights")
    gains.ClearField("raw_data")
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 4])
    product = helper.make_node("Mul", ["x", "gains"], ["y"])
    branch = helper.make_graph([product], "branch", [], [result], [gains])
    model = read_model(saved(tmp_path, s, s("If", True, then_branch=branch, else_branch=branch)))
    np.testing.assert_allclose(forward(model, ROWS), ROWS * ROWS[0], atol=1e-6)


@pytest.mark.parametrize("axis", [1, 2])
def test_the_user_is_told_when_logarithms_become_probabilities(tmp_path, axis):
    s, remarks = Sketch((1, 1, 4) if axis == 2 else (1, 2, 2)), []
    path = saved(tmp_path, s, s("Flatten", s("LogSoftmax", "x", axis=axis)))
    model, logarithms = import_model(path, report=remarks.append), run(path, ROWS)
    expected = np.exp(logarithms) if remarks else logarithms
    np.testing.assert_allclose(forward(model, ROWS), expected, atol=1e-5)
    assert len(remarks) == (axis == 2)
