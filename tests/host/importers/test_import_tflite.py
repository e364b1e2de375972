"""TFLite files against the TFLite interpreter. exported/make.py wrote the small ones."""

from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("tflite")
pytest.importorskip("pandas")
litert = pytest.importorskip("ai_edge_litert.interpreter")
flatbuffers = pytest.importorskip("flatbuffers")

from ai_edge_litert import schema_py_generated as schema  # noqa: E402

from host_tools import import_model  # noqa: E402

EXPORTED = Path(__file__).parent / "exported"
XS = np.random.default_rng(1).uniform(-1.5, 1.5, (40, 6))


def interpret(path, xs):
    """The interpreter's outputs in real units."""
    interpreter = litert.Interpreter(str(path))
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero = source["quantization"]
    outputs = []
    for x in np.round(np.divide(xs, scale) + zero) if scale else np.array(xs):
        interpreter.set_tensor(source["index"], x.astype(source["dtype"]).reshape(source["shape"]))
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(result["index"]).ravel().astype(float))
    scale, zero = result["quantization"]
    return (np.array(outputs) - zero) * (scale or 1)


def forward(net, xs):
    return np.array([net.forward(x) for x in np.asarray(xs).tolist()])


def error_of(path, xs=XS):
    """The largest difference from the interpreter, and the spread of its outputs."""
    expected = interpret(path, xs)
    return np.abs(forward(import_model(path), xs) - expected).max(), np.ptp(expected)


def edited(name, folder, edit):
    model = schema.ModelT.InitFromPackedBuf((EXPORTED / name).read_bytes())
    edit(model.subgraphs[0], model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (folder / name).write_bytes(builder.Output())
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
    "name", ["classifier_uint8", "sigmoid_int8", "uneven_per_channel", "uneven_hybrid"]
)
def test_quantised_within_its_own_rounding(name):
    error, spread = error_of(EXPORTED / f"{name}.tflite")
    assert error < max(0.02 * spread, 2 / 256)


def test_row_scales_that_differ_a_hundredfold_are_kept():
    rows, _ = import_model(EXPORTED / "uneven_per_channel.tflite").get_weights()[0]
    sizes = np.abs(rows).max(axis=1) / np.geomspace(0.1, 10, 176)
    assert sizes.max() < 4 * sizes.min()


@pytest.mark.parametrize("name", ["classifier_uint8", "sigmoid_int8", "uneven_per_channel"])
@pytest.mark.parametrize(("bits", "share"), [(16, 0.01), (8, 0.03)])
def test_recorded_ranges_are_enough_to_quantise(name, bits, share):
    net = import_model(EXPORTED / f"{name}.tflite")
    np.testing.assert_allclose(net.ranges[0], [[-2] * 6, [2] * 6], atol=0.03)
    expected = forward(net, XS)
    assert np.abs(forward(net.quantize(bits=bits), XS) - expected).max() < share * np.ptp(expected)


def test_hybrid_records_no_ranges():
    with pytest.raises(ValueError, match="calibrate"):
        import_model(EXPORTED / "uneven_hybrid.tflite").quantize()


def test_relu_implied_by_a_range_from_zero(tmp_path):
    def drop_relu(graph, model):
        graph.operators[1].builtinOptions.fusedActivationFunction = 0

    error, spread = error_of(edited("uneven_per_channel.tflite", tmp_path, drop_relu))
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
    def use_elu(graph, model):
        code = model.operatorCodes[graph.operators[1].opcodeIndex]
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.ELU

    with pytest.raises(ValueError, match=r"cannot import ELU; supported: .*FULLY_CONNECTED"):
        import_model(edited("sigmoid_float.tflite", tmp_path, use_elu))


def test_residual_is_refused():
    with pytest.raises(ValueError, match=r"ADD: .*residual"):
        import_model(EXPORTED / "residual.tflite")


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
def test_published_models(shared, name, xs, tolerance):
    assert error_of(shared / "models" / f"{name}.tflite", xs)[0] < tolerance


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("trained_lstm_int8", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        ("micro_speech_quantized", "DEPTHWISE_CONV_2D"),
    ],
)
def test_published_models_that_are_refused(shared, name, operator):
    with pytest.raises(ValueError, match=f"{operator}; supported: .*FULLY_CONNECTED"):
        import_model(shared / "models" / f"{name}.tflite")
