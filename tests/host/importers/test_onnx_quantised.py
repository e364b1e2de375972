"""ONNX files from onnxruntime's quantiser, against onnxruntime."""

import pytest

np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")
quantization = pytest.importorskip("onnxruntime.quantization")

from onnx_cases import Sketch, forward, quantised, run  # noqa: E402

import micronn  # noqa: E402
from host_tools.compiler.graph_module import compile_graph  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.importers import read_model  # noqa: E402

INT8, UINT8 = quantization.QuantType.QInt8, quantization.QuantType.QUInt8
FUSED = quantization.QuantFormat.QOperator
STYLES = [
    {"per_channel": True},
    {"activation_type": UINT8, "weight_type": UINT8},
    # With int8 weights, onnxruntime's own sums of uint8 codes overflow on some processors.
    {"activation_type": UINT8, "weight_type": UINT8, "quant_format": FUSED},
]
LAYERS = {  # the quantiser leaves a pool alone unless it follows another step
    "convolution": lambda s: s("Relu", s.convolution("x", 5, pads=[1, 0, 1, 2], strides=[2, 1])),
    "depthwise": lambda s: s("Clip", s.convolution("x", 8, group=4, dilations=[1, 2]), 0.0, 6.0),
    "groups": lambda s: s.convolution("x", 6, group=2),
    "dense": lambda s: s.dense(s("Flatten", "x"), 7),
    "product": lambda s: s("MatMul", "x", s.weights(6, 3)),
    "bias": lambda s: s("Add", "x", s.weights(4).reshape(4, 1, 1)),
    "sum": lambda s: s("Add", "x", s("Transpose", "x", perm=[0, 1, 3, 2])),
    "gain": lambda s: s("Mul", "x", s.weights(6)),
    "sigmoid": lambda s: s("Sigmoid", "x"),
    "leaky": lambda s: s("LeakyRelu", "x", alpha=0.2),
    "softmax": lambda s: s("Softmax", "x"),
    "pool": lambda s: s("AveragePool", s("Mul", "x", 2.0), kernel_shape=[3, 3], pads=[1] * 4),
    "mean": lambda s: s("GlobalAveragePool", s("Mul", "x", 2.0)),
    "real steps": lambda s: s("Mul", s("Div", s("Selu", s("Abs", "x")), s.weights(6)), "x"),
    "joined": lambda s: s("Concat", "x", s.convolution("x", 2, 1), axis=1),
}


def step_of(model):
    return model.output_codes.codes.scale


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_is_within_a_code(tmp_path, name, style):
    s = Sketch((None, 4, 6, 6), opset=19)
    path, rows = s.save(tmp_path, LAYERS[name](s)), s.rows(8)
    path = quantised(path, rows[:4], **style)  # so that the others saturate
    model = read_model(path)
    errors = abs(forward(model, rows) - run(path, rows)) / step_of(model)
    assert model.bits == 8
    assert errors.max() < 1.001
    assert errors.mean() < 0.15  # a tie may go the other way


def network(folder, scales_input=False):
    s, x = Sketch((None, 3, 8, 8), opset=19), "x"
    if scales_input:
        x = s("Div", s("Sub", x, s.weights(3).reshape(3, 1, 1)), [[[0.5]], [[2.0]], [[1.0]]])
    x = s("Relu", s.convolution(s("Pad", x, [0, 0, 1, 1, 0, 0, 1, 1]), 4))
    x = s("MaxPool", s("Relu", s("Add", x, s.convolution(x, 4, 1))), kernel_shape=[2, 2])
    return s.save(folder, s.dense(s("Flatten", x), 3)), s.rows(20)


@pytest.mark.parametrize("scales_input", [False, True])
def test_network_needs_no_calibration(tmp_path, scales_input):
    path, rows = network(tmp_path, scales_input)
    path = quantised(path, rows)
    model = read_model(path)
    kinds = [type(op) for op in model.graph.operations if not isinstance(op, ops.Reshape)]
    layers = [ops.Convolution, ops.Convolution, ops.Add, ops.MaxPool, ops.Dense]
    assert kinds == [ops.Quantise, ops.Transpose, *layers, ops.Dequantise]
    errors = abs(forward(model, rows) - run(path, rows)) / step_of(model)
    assert errors.max() < (4 if scales_input else 1.001)  # a shift is rounded to whole codes
    classifier = read_model(path, labels=["a", "b", "c"])
    assert (forward(classifier, rows).argmax(1) == forward(model, rows).argmax(1)).all()


@pytest.mark.parametrize("style", [STYLES[0], STYLES[-1]])
def test_a_normalised_signal_keeps_the_codes_of_its_quiet_rows(tmp_path, style):
    s, centres = Sketch((None, 3, 16), opset=19), np.array([[0.0], [-70.0], [2048.0]])
    x = s("Div", s("Sub", "x", centres.tolist()), [[900.0], [700.0], [1100.0]])
    x = s("Relu", s("Conv", x, s.weights(6, 3, 3)))
    path = s.save(tmp_path, s("GlobalAveragePool", x))
    loudness = np.geomspace(8000, 30, 60)[:, None, None]
    rows = (s.dice.normal(size=(60, 3, 16)) * loudness + centres).round().reshape(60, -1)
    model = read_model(path := quantised(path, rows := rows.astype("float32"), **style))
    errors = abs(forward(model, rows) - run(path, rows)) / step_of(model)
    assert model.bits == 8 and errors.mean() < 0.02
    exec(compile_graph(model).source, module := {})
    for row in rows[::20].astype(int).tolist():
        module["forward_fixed"](row)
        assert list(module["outputs"]) == model.forward_fixed(row)


@pytest.mark.parametrize("size", [[1, 2], [2, 2]])
def test_the_ties_of_a_small_pool_go_both_ways(tmp_path, size):
    s = Sketch((None, 4, 6, 6), opset=19)
    x = s("Relu", s.convolution("x", 4, 1))
    path, rows = s.save(tmp_path, s("AveragePool", x, kernel_shape=size, strides=size)), s.rows(30)
    model = read_model(path := quantised(path, rows))
    errors = (forward(model, rows) - run(path, rows)) / step_of(model)
    assert abs(errors).max() < 1.001 and abs(errors.mean()) < 0.03
    exec(compile_graph(model).source, module := {})
    module["forward_fixed"](row := rows[0].ravel().tolist())
    assert list(module["outputs"]) == model.forward_fixed(row)


def test_planes_that_are_alike_share_one_scale(tmp_path):
    s = Sketch((None, 3, 12, 12), opset=19)
    x = s("Div", s("Sub", "x", [[[124.0]], [[116.0]], [[104.0]]]), [[[58.0]], [[57.0]], [[56.0]]])
    path = s.save(tmp_path, s.convolution(x, 2, pads=[1] * 4))
    rows = s.dice.integers(256, size=(8, 3 * 12 * 12)).astype("float32")
    model = read_model(path := quantised(path, rows))
    assert model.graph.operations[0].scales.size == 1
    assert abs(forward(model, rows) - run(path, rows)).max() < 3.001 * step_of(model)


@pytest.mark.parametrize("left_real", ["Gemm", "Conv"])
def test_layers_that_the_file_leaves_real(tmp_path, left_real):
    path, rows = network(tmp_path)
    kinds = {"Conv", "Gemm", "Relu", "Add"} - {left_real}
    path = quantised(path, rows, op_types_to_quantize=list(kinds))
    model, expected = read_model(path), run(path, rows)
    assert model.bits == (8 if left_real == "Gemm" else 0)  # nothing says how far the input goes
    assert abs(forward(model, rows) - expected).max() < 0.02 * np.ptp(expected)


def test_dequantised_stack_is_a_network_with_its_relu_and_its_ranges(tmp_path):
    s = Sketch((None, 5), opset=19)
    path, rows = s.save(tmp_path, s.dense(s("Relu", s.dense("x", 8)), 2)), s.rows(30)
    net, expected = read_model(quantised(path, rows), dequantize=True), run(path, rows)
    assert isinstance(net, micronn.Network)
    assert net.activations == ["relu", "linear"]
    assert abs(forward(net.quantize(), rows) - expected).max() < 0.02 * np.ptp(expected)


def test_dequantised_convolutions_keep_their_relus(tmp_path):
    path, rows = network(tmp_path)
    model, expected = read_model(quantised(path, rows), dequantize=True), run(path, rows)
    assert abs(forward(model, rows) - expected).max() < 0.02 * np.ptp(expected)


def test_dynamic_quantisation_is_a_float_model(tmp_path):
    path, rows = network(tmp_path)
    quantization.quantize_dynamic(path, tmp_path / "dynamic.onnx", weight_type=UINT8)
    model, expected = read_model(tmp_path / "dynamic.onnx"), run(tmp_path / "dynamic.onnx", rows)
    assert not model.bits
    assert abs(forward(model, rows) - expected).max() < 0.03 * np.ptp(expected)
