"""TFLite files against the TFLite interpreter. exported/make.py wrote the small ones."""

from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("tflite")
pytest.importorskip("pandas")
pytest.importorskip("ai_edge_litert")

from ai_edge_litert import schema_py_generated as schema  # noqa: E402
from tflite_files import interpret, outputs_of, packed  # noqa: E402

import micronn  # noqa: E402
from host_tools import import_model  # noqa: E402
from host_tools.importers import read_model  # noqa: E402

EXPORTED = Path(__file__).parent / "exported"
XS = np.random.default_rng(1).uniform(-1.5, 1.5, (40, 6))
QUANTISED = ["classifier_uint8", "sigmoid_int8", "uneven_per_channel"]


def error_of(path, xs=XS, dequantize=False):
    """The largest difference from the interpreter, and the spread of its outputs."""
    expected = np.float32(interpret(path.read_bytes(), xs))
    outputs = np.float32(outputs_of(read_model(path, dequantize=dequantize), xs))
    return np.abs(outputs - expected).max(), np.ptp(expected)


def edited(name, folder, edit):
    model = schema.ModelT.InitFromPackedBuf((EXPORTED / name).read_bytes())
    edit(model.subgraphs[0], model)
    (folder / name).write_bytes(packed(model))
    return folder / name


@pytest.mark.parametrize(
    ("name", "sizes", "labels"),
    [
        ("classifier_float", [6, 8, 3], [0, 1, 2]),
        ("classifier_float16", [6, 8, 3], [0, 1, 2]),
        ("sigmoid_float", [6, 8, 1], [0, 1]),
        ("leaky_float", [6, 10, 10, 8, 4, 2], None),
    ],
)
def test_float(name, sizes, labels):
    path = EXPORTED / f"{name}.tflite"
    net = import_model(path)
    assert (net.sizes, net.labels, net.ranges) == (sizes, labels, None)
    assert error_of(path, XS * 10)[0] < 1e-4


@pytest.mark.parametrize(
    ("name", "labels"), list(zip(QUANTISED, ([0, 1, 2], [0, 1], None), strict=True))
)
def test_quantised_keeps_its_codes(name, labels):
    model = import_model(EXPORTED / f"{name}.tflite")
    assert (model.bits, model.labels) == (8, labels)
    assert error_of(EXPORTED / f"{name}.tflite", XS * 2)[0] == 0


@pytest.mark.parametrize("name", [*QUANTISED, "uneven_hybrid"])
def test_dequantised_within_its_own_rounding(name):
    assert isinstance(read_model(EXPORTED / f"{name}.tflite", dequantize=True), micronn.Network)
    error, spread = error_of(EXPORTED / f"{name}.tflite", dequantize=True)
    assert error < max(0.02 * spread, 2 / 256)


def test_row_scales_that_differ_a_hundredfold_are_kept():
    rows, _ = read_model(EXPORTED / "uneven_per_channel.tflite", dequantize=True).get_weights()[0]
    sizes = np.abs(rows).max(axis=1) / np.geomspace(0.1, 10, 176)
    assert sizes.max() < 4 * sizes.min()


@pytest.mark.parametrize("name", QUANTISED)
@pytest.mark.parametrize(("bits", "share"), [(16, 0.01), (8, 0.03)])
def test_recorded_ranges_are_enough_to_quantise(name, bits, share):
    net = read_model(EXPORTED / f"{name}.tflite", dequantize=True)
    np.testing.assert_allclose(net.ranges[0], [[-2] * 6, [2] * 6], atol=0.03)
    expected = outputs_of(net, XS)
    assert np.abs(outputs_of(net.quantize(bits=bits), XS) - expected).max() < share * np.ptp(
        expected
    )


def test_hybrid_records_no_ranges():
    with pytest.raises(ValueError, match="calibrate"):
        import_model(EXPORTED / "uneven_hybrid.tflite").quantize()


def test_relu_implied_by_a_range_from_zero(tmp_path):
    def drop_relu(graph, model):
        graph.operators[1].builtinOptions.fusedActivationFunction = 0

    error, spread = error_of(
        edited("uneven_per_channel.tflite", tmp_path, drop_relu), dequantize=True
    )
    assert error < 0.02 * spread


def test_softmax_beta(tmp_path):
    def sharpen(graph, model):
        graph.operators[-1].builtinOptions.beta = 2.5

    assert error_of(edited("classifier_float.tflite", tmp_path, sharpen))[0] < 1e-4


def test_weights_stored_after_the_flatbuffer(tmp_path):
    tail = bytearray()

    def move_weights(graph, model):
        for buffer in (buffer for buffer in model.buffers if buffer.data is not None):
            buffer.offset, buffer.size = 4096 + len(tail), len(buffer.data)
            tail.extend(bytes(buffer.data))
            buffer.data = None

    path = edited("sigmoid_float.tflite", tmp_path, move_weights)
    path.write_bytes(path.read_bytes().ljust(4096, b"\0") + tail)
    assert error_of(path)[0] < 1e-4


def test_unknown_operator_is_named(tmp_path):
    def use_sine(graph, model):
        code = model.operatorCodes[graph.operators[1].opcodeIndex]
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.SIN

    with pytest.raises(ValueError, match=r"cannot import SIN; supported: .*FULLY_CONNECTED"):
        import_model(edited("sigmoid_float.tflite", tmp_path, use_sine))


def test_residual():
    assert error_of(EXPORTED / "residual.tflite")[0] < 1e-4


@pytest.mark.parametrize(
    ("name", "xs", "tolerance"),
    [
        ("hello_world_float", [[0], [1], [3], [5]], 1e-4),
        ("hello_world_int8", [[0], [1], [3], [5]], 0.025),  # three of its output's steps
        ("gesture_punch_flex", np.random.default_rng(0).uniform(0, 1, (5, 714)), 1e-4),
        ("ad01_int8", np.random.default_rng(0).normal(-25, 5, (3, 640)), 1.5),
        ("ad01_hybrid", np.random.default_rng(0).normal(-25, 5, (3, 640)), 1.5),
    ],
)
def test_published_models_as_networks(shared, name, xs, tolerance):
    assert error_of(shared / "models" / f"{name}.tflite", xs, dequantize=True)[0] < tolerance


@pytest.mark.parametrize(
    "name",
    [
        "ad01_int8",
        "hello_world_int8",
        "kws_ref_model",
        "micro_speech_quantized",
        "pretrainedResnet_quant",
        "vww_96_int8",
    ],
)
def test_published_models_keep_their_codes(shared, name):
    path = shared / "models" / f"{name}.tflite"
    model = read_model(path)
    coding = model.graph.operations[0].output.coding
    codes = np.random.default_rng(0).normal(coding.zero, [[5], [60]], (2, model.sizes[0]))
    xs = (codes - coding.zero) * coding.scale
    np.testing.assert_array_equal(model.run(xs), interpret(path.read_bytes(), xs))


def test_published_recurrent_model_is_refused(shared):
    with pytest.raises(ValueError, match=r"recurrent .*_SEQUENCE_LSTM; supported: .*FULLY_CONN"):
        import_model(shared / "models" / "trained_lstm_int8.tflite")
