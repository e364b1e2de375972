"""The forms in which converters, old and new, write a model, and what is refused of them."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("tflite")
pytest.importorskip("ai_edge_litert")

from ai_edge_litert import schema_py_generated as schema  # noqa: E402
from tflite_cases import random_model  # noqa: E402
from tflite_files import Writer, imported, interpret, outputs_of, packed  # noqa: E402

import micronn  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.importers import read_model  # noqa: E402

XS = np.random.default_rng(0).normal(0, 2, (12, 6))
WEIGHTS = np.random.default_rng(1).normal(0, 0.5, (4, 6))


def floats(*shape):
    writer = Writer()
    return writer, writer.tensor(shape)


def dense(writer, x, weights=WEIGHTS):
    return writer.operator("FULLY_CONNECTED", [x, writer.constant(weights, "float32"), -1])


def coded_dense(weights=WEIGHTS * 50, biases=0, scale=0.1, zero=0, weight_scale=0.02):
    """A writer with one int8 layer, and that layer's output."""
    writer, (units, width) = Writer(), np.shape(weights)
    operands = [
        writer.tensor([1, width], "int8", 0.05),
        writer.constant(weights, "int8", scale=weight_scale),
        writer.constant(np.resize(biases, units), scale=np.multiply(0.05, weight_scale)),
    ]
    output = writer.tensor([1, units], "int8", scale, zero)
    return writer, writer.operator("FULLY_CONNECTED", operands, output)


def agreeing(folder, content, xs=XS, **options):
    model = imported(folder, content, **options)
    np.testing.assert_allclose(outputs_of(model, xs), interpret(content, xs), atol=1e-5, rtol=1e-5)
    return model


def kinds(model):
    return [type(operation) for operation in model.graph.operations]


# ---- Shapes


def test_computed_shapes_leave_a_plain_network(tmp_path):
    writer, x = floats(1, 1, 6)
    shape = writer.operator("SHAPE", [x], writer.tensor([3], "int32"), outType=2)
    outer = writer.operator("GATHER", [shape, [0, 1]], writer.tensor([2], "int32"))
    rows = writer.operator("REDUCE_PROD", [outer, [0]], writer.tensor([], "int32"), keepDims=False)
    width = writer.tensor([], "int32")
    writer.operator("STRIDED_SLICE", [shape, [-1], [0], [1]], width, shrinkAxisMask=1)
    flat = writer.operator("PACK", [rows, width], writer.tensor([2], "int32"), valuesCount=2)
    y = dense(writer, writer.operator("RESHAPE", [x, flat]))
    back = writer.operator("CONCATENATION", [outer, [4]], writer.tensor([3], "int32"), axis=0)
    net = agreeing(tmp_path, writer.content(writer.operator("RESHAPE", [y, back])))
    assert isinstance(net, micronn.Network)
    assert net.sizes == [6, 4]


@pytest.mark.parametrize(
    ("starts", "stops", "steps", "masks"),
    [
        ([0, -1], [0, 0], [1, 1], {"beginMask": 1, "endMask": 1, "shrinkAxisMask": 2}),
        ([0, 1], [0, 9], [1, 1], {"ellipsisMask": 1}),
        ([0, 0, 0, 2], [1, 0, 2, 0], [1, 1, 1, -1], {"newAxisMask": 2}),
        ([0, 0, 1], [1, 2, 1], [1, 1, 1], {"offset": True}),
    ],
)
def test_strided_slice_masks(tmp_path, starts, stops, steps, masks):
    writer, x = floats(1, 2, 3)
    y = writer.operator("STRIDED_SLICE", [x, starts, stops, steps], **masks)
    agreeing(tmp_path, writer.content(writer.operator("SOFTMAX", [y], beta=1)))


def test_a_first_axis_that_is_no_batch(tmp_path):
    writer, x = floats(2, 3)
    content = writer.content(dense(writer, writer.operator("TRANSPOSE", [x, [1, 0]])))
    assert agreeing(tmp_path, content).sizes == [6, 4]


def test_a_mean_across_a_batch_is_not_taken_for_each_sample(tmp_path):
    writer, x = floats(2, 3)
    mean = writer.operator("MEAN", [x, [0]], keepDims=True)
    assert agreeing(tmp_path, writer.content(writer.operator("SUB", [x, mean]))).sizes == [6, 6]


def test_a_convolution_of_each_frame(tmp_path):
    writer, x = floats(2, 6)
    frames = writer.operator("RESHAPE", [x, [4, 3, 1, 1]])
    weights = [writer.constant(w, "float32") for w in (WEIGHTS[:, :3, None, None], np.ones(4))]
    y = writer.operator("CONV_2D", [frames, *weights], strideH=1, strideW=1)
    assert agreeing(tmp_path, writer.content(y)).sizes == [6, 24]


@pytest.mark.parametrize("swaps", [False, True])
def test_a_constant_times_the_data(tmp_path, swaps):
    writer, x = floats(1, 3, 2)
    matrix = writer.constant(WEIGHTS[:, : 3 - swaps], "float32")
    agreeing(tmp_path, writer.content(writer.operator("BATCH_MATMUL", [matrix, x], adjY=swaps)))


@pytest.mark.parametrize("name", ["causal", "dilated"])
def test_padding_and_dilation_cost_an_integer_graph_no_copies(tmp_path, name):
    for seed in range(4):
        model = imported(tmp_path, random_model(seed, "int8", [name], count=1)[0])
        assert not {ops.Pad, ops.Slice} & set(kinds(model))


def test_transposes_of_codes_cancel_or_go_into_weights(tmp_path):
    writer, coding = Writer(), ("int8", 1 / 128)
    x = writer.tensor([1, 2, 3], *coding)
    for name, *operands in [("TRANSPOSE", [0, 2, 1]), ("TANH",)] * 3:
        x = writer.operator(name, [x, *operands], writer.tensor([], *coding))
    weights = writer.constant(WEIGHTS * 50, "int8", scale=0.02)
    y = writer.operator("FULLY_CONNECTED", [x, weights, -1], writer.tensor([], "int8", 0.02))
    assert ops.Transpose not in kinds(agreeing(tmp_path, writer.content(y), XS / 4))


@pytest.mark.parametrize("name", ["GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"])
def test_a_choice_that_is_no_known_activation(tmp_path, name):
    writer, x = floats(1, 6)
    one, holds = writer.constant(1, "float32"), writer.tensor([], "bool")
    writer.operator(name, [x, one], holds)
    y = writer.operator("SELECT_V2", [holds, writer.operator("NEG", [x]), one])
    agreeing(tmp_path, writer.content(y), XS.round())


def test_only_the_batch_may_vary_in_size(tmp_path):
    writer, x = floats(1, 1, 6)
    y = dense(writer, writer.operator("MEAN", [x, [1]], keepDims=False))
    writer.graph.tensors[x].shapeSignature = [-1, 1, 6]
    agreeing(tmp_path, writer.content(y))
    writer.graph.tensors[x].shapeSignature = [-1, -1, 6]
    with pytest.raises(ValueError, match="vary in size"):
        imported(tmp_path, writer.content(y))


@pytest.mark.parametrize("name", ["ADD", "DIV", "MUL", "SUB"])
def test_constants_keep_a_fused_activation(tmp_path, name):
    writer, x = floats(1, 6)
    pair = [writer.constant(row, "float32") for row in WEIGHTS[:2]]
    y = writer.operator(name, pair, fusedActivationFunction=schema.ActivationFunctionType.RELU)
    agreeing(tmp_path, writer.content(writer.operator("ADD", [x, y])))


@pytest.mark.parametrize(("name", "far"), [("MAXIMUM", -3e38), ("MINIMUM", 3e38)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_bound_that_never_acts(tmp_path, name, far, order):
    writer, x = floats(1, 6)
    bounds = writer.constant([0, far, 1, far, 0, 2], "float32")
    agreeing(tmp_path, writer.content(writer.operator(name, [x, bounds][::order])))


# ---- Codes


def test_a_bias_has_the_scale_of_its_sum_whatever_the_file_records(tmp_path):
    writer = Writer()
    x, y = writer.tensor([1, 1, 1, 6], "int8", 0.05), writer.tensor([], "int8", 0.1)
    weights = writer.constant(WEIGHTS[:, None, None] * 50, "int8", scale=[0.02, 0.01, 0.02, 0.01])
    biases = writer.constant([900, -2000, 0, 50], scale=1)
    content = writer.content(
        writer.operator("CONV_2D", [x, weights, biases], y, strideH=1, strideW=1)
    )
    net = imported(tmp_path, content, dequantize=True)
    np.testing.assert_allclose(outputs_of(net, XS), interpret(content, XS), atol=0.15)


def test_a_range_saturates(tmp_path):
    writer, y = coded_dense([[127, 127]], scale=10 / 255, zero=-128)
    model = agreeing(tmp_path, writer.content(y), [[2, 2], [4, 4], [-1, 0]])
    assert [model.predict([x, x]) for x in (2, 4, -1)] == pytest.approx([10, 10, 0])


@pytest.mark.parametrize("top", [6, 20])
def test_a_clamp_that_only_a_range_implies(tmp_path, top):
    writer, y = coded_dense(scale=top / 255, zero=-128)
    content = writer.content(y)
    expected, net = interpret(content, xs := XS * 1.5), imported(tmp_path, content, dequantize=True)
    assert expected.min() == 0
    assert expected.max() > 5.99
    np.testing.assert_allclose(outputs_of(net, xs.clip(-6.4, 6.35)), expected, atol=0.15)


def test_steps_on_one_byte_become_one_table(tmp_path):
    content, _ = random_model(3, "uint8", ["curve", "island", "clamp"], count=8)
    assert kinds(imported(tmp_path, content)) == [ops.Quantise, ops.Lookup, ops.Dequantise]


def test_a_dead_unit_with_a_bias_of_31_bits(tmp_path):
    steps = np.array([0.5, 3.5, -7.5, 20.25])  # so three of the codes still change
    weight_scale = np.float32(abs(steps) / 0.6e9)
    biases = np.sign(steps) * 1.2e9
    writer, y = coded_dense(biases=biases, weight_scale=weight_scale)
    content = writer.content(y)
    assert [len(set(codes)) for codes in interpret(content, XS).T] == [2, 2, 2, 1]
    layer = agreeing(tmp_path, content).graph.operations[1]
    assert abs(layer.biases).max() < ops.LARGEST_SUM / 2


def test_sums_that_a_board_cannot_hold(tmp_path):
    writer, y = coded_dense(np.full((1, 70_000), 127))
    with pytest.raises(ValueError, match=r"sums of dense.* could pass 1,073,741,823"):
        imported(tmp_path, writer.content(y))


def test_floats_between_codes_make_a_real_model_that_saturates(tmp_path):
    writer, y = coded_dense(scale=0.02)
    content = writer.content(dense(writer, writer.operator("DEQUANTIZE", [y]), np.eye(4)))
    net = imported(tmp_path, content)
    np.testing.assert_allclose(outputs_of(net, XS * 3), interpret(content, XS * 3), atol=0.1)
    np.testing.assert_allclose(
        outputs_of(net.quantize(XS.tolist()), XS), outputs_of(net, XS), atol=0.05
    )


def test_bytes_that_are_cast_to_floats(tmp_path):
    writer = Writer()
    x = writer.operator("CAST", [writer.tensor([1, 6], "uint8")])
    agreeing(tmp_path, writer.content(dense(writer, x)), abs(XS * 20).round())


# ---- Classes


@pytest.mark.parametrize("units", [1, 4])
def test_labels_change_no_code(tmp_path, units):
    writer, y = coded_dense(WEIGHTS[:units] * 10, zero=9)
    content, labels = writer.content(y), list("abcd"[: max(units, 2)])
    model, scores = agreeing(tmp_path, content, labels=labels), interpret(content, XS)
    classes = scores.argmax(axis=1) if units > 1 else 1 * (scores[:, 0] > 0)
    assert [model.predict(x) for x in XS] == [labels[index] for index in classes]
    assert len(set(classes)) > 1


def test_a_percentage_is_parted_at_its_middle(tmp_path):
    writer, y = coded_dense(WEIGHTS[:1] * 50)
    chance = writer.operator("LOGISTIC", [y], writer.tensor([], "int8", 1 / 256, -128))
    hundred = writer.constant(127, "int8", scale=100 / 255, zero=-128)
    percent = writer.operator("MUL", [chance, hundred], writer.tensor([], "int8", 0.4, -128))
    assert agreeing(tmp_path, writer.content(percent)).labels is None
    model = imported(tmp_path, writer.content(percent), labels=["no", "yes"])
    assert model.boundary == pytest.approx(50)


def test_a_table_from_0_to_1_is_not_always_a_probability(tmp_path):
    writer, y = coded_dense(WEIGHTS[:1] * 50)
    level = writer.operator("RELU", [y], writer.tensor([], "int8", 1 / 256, -128))
    assert agreeing(tmp_path, writer.content(level)).labels is None


@pytest.mark.parametrize("is_coded", [False, True])
def test_a_final_arg_max(tmp_path, is_coded):
    writer, y = coded_dense() if is_coded else floats(1, 6)
    choice = writer.operator("ARG_MAX", [y, [-1]], writer.tensor([], "int64"), outputType=4)
    content = writer.content(choice)
    model = imported(tmp_path, content)
    assert [model.predict(x) for x in XS.tolist()] == interpret(content, XS).ravel().tolist()


@pytest.mark.parametrize("is_coded", [False, True])
def test_a_final_log_softmax_of_codes_gives_probabilities(tmp_path, is_coded):
    writer, y = coded_dense()
    if is_coded:
        y = writer.operator("LOG_SOFTMAX", [y], writer.tensor([1, 4], "int8", 1 / 16, 127))
    y = writer.operator("DEQUANTIZE", [y])
    content = writer.content(y if is_coded else writer.operator("LOG_SOFTMAX", [y]))
    model = imported(tmp_path, content, report=(remarks := []).append)
    assert (model.bits, model.labels) == (8, [0, 1, 2, 3])
    np.testing.assert_allclose(model.run(XS), np.exp(interpret(content, XS)), atol=0.035)
    assert "probabilities" in remarks[0]


def test_a_log_softmax_of_several_rows_stays_a_logarithm(tmp_path):
    writer, y = coded_dense()
    rows = writer.operator("RESHAPE", [y, [1, 2, 2]], writer.tensor([], "int8", 0.1))
    y = writer.operator("LOG_SOFTMAX", [rows], writer.tensor([], "int8", 1 / 16, 127))
    content = writer.content(y)
    with pytest.raises(ValueError, match="--dequantize"):
        imported(tmp_path, content)
    model = imported(tmp_path, content, dequantize=True)
    np.testing.assert_allclose(outputs_of(model, XS), interpret(content, XS), atol=0.2)


# ---- Files


@pytest.mark.parametrize("field", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_field_names_an_operator(tmp_path, field):
    writer, y = coded_dense()
    setattr(writer.model.operatorCodes[0], field, 0)
    agreeing(tmp_path, writer.content(y))


def test_an_old_file(tmp_path):
    """RESHAPE has its shape as an option, and a bias has the axis of its weights."""
    writer, scales = Writer(), np.array([0.01, 0.02])
    x, image = writer.tensor([1, 6], "int8", 0.05), writer.tensor([], "int8", 0.05)
    writer.operator("RESHAPE", [x], image, newShape=[-1, 3, 1, 2])
    weights = writer.constant(WEIGHTS[0].reshape(1, 3, 1, 2) * 50, "int8", scale=scales, axis=3)
    biases, y = writer.constant([90, -70], scale=scales * 0.05), writer.tensor([], "int8", 0.02)
    writer.operator("DEPTHWISE_CONV_2D", [image, weights, biases], y, strideH=1, strideW=1)
    expected = interpret(writer.content(y), XS)
    writer.graph.tensors[biases].quantization.quantizedDimension = 3
    content = writer.content(y)
    np.testing.assert_array_equal(imported(tmp_path, content).run(XS), expected)
    real = imported(tmp_path, content, dequantize=True)
    np.testing.assert_allclose(outputs_of(real, XS).clip(-2.56, 2.54), expected, atol=0.06)


def as_source(content, spell):
    numbers = ", // }\n  ".join(map(spell, content))
    return (
        "/* int old[] = {1, 2}; */\nconst int sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};\n"
        f"namespace model {{\nalignas(8) const unsigned char data[] = {{\n  {numbers},\n}};\n}}\n"
    )


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("model.lite", bytes),
        ("model.onnx", bytes),
        ("model", bytes),
        ("model.h", lambda content: as_source(content, hex).encode()),
        ("model.cpp", lambda content: as_source(content, str).encode("utf-16")),
    ],
)
def test_the_bytes_decide_what_a_file_is(tmp_path, name, write):
    writer, y = coded_dense()
    (tmp_path / name).write_bytes(write(content := writer.content(y)))
    np.testing.assert_array_equal(read_model(tmp_path / name).run(XS), interpret(content, XS))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.h", b"extern const unsigned char g_model[];", "no whole TFLite model"),
        ("model.tflite", b"\x89HDF\r\n\x1a\n", "from_keras_model"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_other_files_get_advice(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_model(tmp_path / name)


# ---- Refusals


def two_outputs(writer, x):
    writer.content(x)
    writer.graph.outputs = [x, dense(writer, x)]


def stateful(writer, x):
    state = writer.tensor([1, 6])
    writer.graph.tensors[state].isVariable = True
    writer.content(writer.operator("ADD", [x, state]))


def one(name, *operands, **options):
    return lambda writer, x: writer.content(writer.operator(name, [x, *operands], **options))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (one("WHILE"), "recurrent and stateful .* WHILE; supported: .*CONV_2D"),
        (one("SVDF"), "recurrent and stateful .* SVDF"),
        (stateful, "keeps state"),
        (two_outputs, "one input and one output, not 1 and 2"),
        (one("BATCH_MATMUL", 0), "one operand must be a constant"),
        (one("RESHAPE", [1, 5]), r"RESHAPE: shape \[1, 6\] cannot become \[1, 5\]"),
        (one("PAD", [[0, 0], [0, 2**30]]), "PAD: .* limit is 1 to 4,000,000 values"),
        (one("TILE", [1, 2**30]), "TILE: .* limit"),
        (one("GATHER", [6], axis=1), "GATHER: an index is outside"),
    ],
)
def test_refusals_name_their_cause(tmp_path, write, message):
    writer, x = floats(1, 6)
    write(writer, x)
    with pytest.raises(ValueError, match=message):
        imported(tmp_path, packed(writer.model))


def test_an_operator_that_has_no_exact_form(tmp_path):
    writer, y = coded_dense()
    gap = writer.constant(3, "int8", scale=0.1)
    square = writer.operator("SQUARED_DIFFERENCE", [y, gap], writer.tensor([], "int8", 1, -128))
    with pytest.raises(ValueError, match=r"SQUARED_DIFFERENCE: .* --dequantize"):
        imported(tmp_path, writer.content(square))
    assert imported(tmp_path, writer.content(square), dequantize=True).bits == 0


def test_a_custom_operator_is_named(tmp_path):
    writer, x = floats(1, 6)
    y = writer.operator("ABS", [x])
    code = writer.model.operatorCodes[0]
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
    code.customCode = "ethos-u"
    with pytest.raises(ValueError, match="the custom operator 'ethos-u'; supported"):
        imported(tmp_path, writer.content(y))
