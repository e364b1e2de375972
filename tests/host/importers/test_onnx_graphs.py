"""ONNX graphs that the tests write, against onnxruntime; and what the passes leave of them."""

import math
import random
from collections import Counter

import pytest

np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from onnx import TensorProto, helper  # noqa: E402
from onnx_cases import WRITTEN_OUT, Sketch, forward, quantised, random_model, run  # noqa: E402

import micronn  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.graph.model import GraphModel  # noqa: E402
from host_tools.importers import onnx_file, read_model  # noqa: E402


def imported(folder, s, output, **options):
    """The model, once it has matched the runtime."""
    path, rows = s.save(folder, output), s.rows()
    model = read_model(path, **options)
    np.testing.assert_allclose(forward(model, rows), run(path, rows), atol=1e-4, rtol=1e-5)
    return model


def kinds(model):
    steps = [op for op in model.graph.operations if not isinstance(op, ops.Reshape | ops.Constant)]
    return " ".join(getattr(step, "name", type(step).__name__) for step in steps)


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_random_graphs_before_and_after_the_passes(tmp_path, monkeypatch, first):
    graphs, finish = [], onnx_file.finish
    monkeypatch.setattr(
        onnx_file, "finish", lambda g, *a, **k: graphs.append(g) or finish(g, *a, **k)
    )
    for seed in range(first, first + 30):
        s, output = random_model(seed)
        path, rows = s.save(tmp_path, output), s.rows()
        model, expected = read_model(path), run(path, rows)
        close = {"atol": 1e-4, "rtol": 1e-5, "err_msg": f"seed {seed}"}
        np.testing.assert_allclose(GraphModel(graphs[-1]).run(rows), expected, **close)
        if model.labels and s.nodes[-1].op_type == "LogSoftmax":
            expected = np.exp(expected)
        np.testing.assert_allclose(forward(model, rows), expected, **close)


@pytest.mark.parametrize("sides", [(9,), (6, 5)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_network_costs_one_transpose_at_most(tmp_path, sides, channels_last):
    s = Sketch((None, *sides, 3) if channels_last else (None, 3, *sides))
    axes = [*range(2, 2 + len(sides))]
    x = s("Transpose", "x", perm=[0, axes[-1], *range(1, axes[-1])]) if channels_last else "x"
    y = s.convolution(s("Pad", x, [1] * 2 * len(sides), "", axes), 3)
    x = s("Relu", s("Add", x, s.batch_norm(y)))
    gate = s("Sigmoid", s.convolution(s("GlobalAveragePool", x), 3, 1))
    x = s("Concat", s("Mul", x, gate), x, axis=1)
    x = s(
        "Relu", s("MaxPool", s.batch_norm(s.convolution(x, 6, 2, 6)), kernel_shape=[2] * len(sides))
    )
    model = imported(tmp_path, s, s.dense(s.batch_norm(s("Flatten", x)), 2))
    body = "Convolution Add Mean Dense sigmoid Multiply Concatenate Depthwise MaxPool Dense"
    assert kinds(model) == "Transpose " * (not channels_last) + body
    (depthwise,) = (op for op in model.graph.operations if isinstance(op, ops.Depthwise))
    assert depthwise.limits == (0, math.inf)


def test_flattened_branches_are_joined_as_they_are_stored(tmp_path):
    s = Sketch((None, 3, 9))
    branches = [s("Flatten", s("Relu", s.convolution(x, 2, 4))) for x in ("x", s("Tanh", "x"))]
    model = imported(tmp_path, s, s.dense(s("Concat", *branches, axis=1), 2))
    assert kinds(model) == "Transpose tanh Convolution Convolution Concatenate Dense"


@pytest.mark.parametrize(("pad", "left"), [(0, ""), (1, "Multiply Add ")])
def test_a_shift_does_not_fold_into_padding(tmp_path, pad, left):
    s = Sketch((None, 1, 5, 5))
    x = s.batch_norm(s("Tanh", s.convolution("x", 2, 2)))
    model = imported(tmp_path, s, s.convolution(x, 1, pads=[pad] * 4))
    assert kinds(model) == f"Convolution tanh {left}Convolution"


def test_what_follows_groups_folds_into_each(tmp_path):
    s = Sketch((None, 4, 7))
    model = imported(tmp_path, s, s("Relu", s.batch_norm(s.convolution("x", 4, group=2))))
    assert not {"Add", "Multiply", "Clip"} & {*kinds(model).split()}


def test_a_crop_is_one_slice(tmp_path):
    s = Sketch((None, 9, 8))
    x = s("Slice", s("Slice", "x", [1, 7], [9, 0], [1, 2], [2, -1]), [1, 2], [3, 7], [1, 2], [1, 2])
    assert kinds(imported(tmp_path, s, x)) == "Slice"


def keras_elu(s, x):
    elu = s("Elu", x)
    is_above = s("Greater", x, 0.0)
    above, below = (
        s("Cast", test, to=TensorProto.FLOAT) for test in (is_above, s("Not", is_above))
    )
    return s("Add", s("Mul", above, elu), s("Mul", s("Mul", elu, 0.3), below))


def keras_prelu(s, x):
    return s("Add", s("Relu", x), s("Mul", s.weights(2, 4), s("Relu", s("Neg", x))))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *WRITTEN_OUT,
        ("elu", keras_elu),
        ("elu", lambda s, x: s("Where", s("Greater", x, 0.0), x, s("Sub", s("Exp", x), 1.0))),
        ("Prelu", keras_prelu),
        ("softplus", lambda s, x: s("Where", s("Less", 20.0, x), x, s("Softplus", x))),
        ("Multiply sigmoid Multiply", lambda s, x: s("Mul", x, s("Sigmoid", s("Mul", x, 1.001)))),
    ],
)
def test_written_out_curves(tmp_path, name, write):
    s = Sketch((None, 1, 6))
    model = imported(tmp_path, s, s.convolution(write(s, s.convolution("x", 2)), 1))
    assert kinds(model) == f"Convolution {name} Convolution"


def test_gelu_as_keras_writes_it(tmp_path):
    s = Sketch((None, 4))
    x = s("Mul", s("Mul", "x", 0.5), s("Erf", s("Mul", s("Neg", "x"), math.sqrt(0.5))))
    model = onnx.load(path := s.save(tmp_path, x))
    model.graph.node[3].op_type = "Erfc"  # which ONNX lacks
    onnx.save(model, path)
    assert kinds(read_model(path)) == "gelu"


def test_codes_as_pytorch_writes_them(tmp_path):
    s, coding = Sketch((1, 4)), (0.05, np.uint8(100))
    x = s("Cast", s("QuantizeLinear", "x", *coding), to=TensorProto.UINT8)
    assert imported(tmp_path, s, s("Relu", s("DequantizeLinear", x, *coding))).bits == 8


def test_dense_layers_as_matlab_writes_them(tmp_path):
    s = Sketch((1, 2, 1, 3), opset=8)
    x = s("Relu", s.convolution(s("Sub", "x", s.weights(1, 2, 1, 3)), 4, (1, 3)))
    net = imported(tmp_path, s, s("Flatten", s("Softmax", s.convolution(x, 2, 1))))
    assert (type(net), net.sizes, net.labels) == (micronn.Network, [6, 4, 2], [0, 1])


def test_options_of_old_opsets(tmp_path):
    s = Sketch((None, 2, 5), opset=9)
    x = s("Pad", s("Clip", "x", min=-1.0), pads=[0, 0, 1, 0, 0, 2], value=0.5)
    x = s("Unsqueeze", s("Slice", x, starts=[1], ends=[-1], axes=[2]), axes=[2])
    x = s("Sub", *s("Split", s("Softmax", x, axis=2), split=[3, 3], axis=3, outputs=2))
    imported(tmp_path, s, s("ReduceSum", s("Squeeze", x, axes=[2]), axes=[1], keepdims=0))


def test_weights_may_come_first(tmp_path):
    s = Sketch((1, 4))
    x = s("Tanh", s("Gemm", s.weights(3, 4), "x", s.weights(3, 1), transB=1))
    net = imported(tmp_path, s, s("Transpose", s("MatMul", s.weights(2, 3), x)))
    assert net.sizes == [4, 3, 2]


ENDINGS = {
    "loose clip": lambda s, x: s.dense(s("Clip", x, -1e4, 1e4), 2),
    "open clip": lambda s, x: s.dense(s("Clip", x, -3.4028234e38, 6.0), 2),
    "scaled tanh": lambda s, x: s("Mul", s("Tanh", x), 2.0),
    "percentage": lambda s, x: s("Mul", s("Sigmoid", s.dense(x, 1)), 100.0),
    "mask": lambda s, x: s("Mul", x, [1.0, 0.0, 1.0]),
    "surprise": lambda s, x: s("Neg", s("LogSoftmax", x)),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_one_function_in_every_form(tmp_path, name):
    s = Sketch((None, 4))
    x = s.dense(s("Relu", s.dense(s("Clip", "x", -100.0, 100.0), 8)), 3)
    model, rows = imported(tmp_path, s, ENDINGS[name](s, x)), s.rows(50)
    assert isinstance(model, micronn.Network) == (name != "surprise")
    expected = run(tmp_path / "model.onnx", rows)
    for bits, share in (16, 0.003), (8, 0.03):
        errors = forward(model.quantize(rows.tolist(), bits=bits), rows) - expected
        assert abs(errors).max() < share * np.ptp(expected)


@pytest.mark.parametrize(
    ("ending", "boundary"),
    [
        (lambda s, x: s("Mul", s("Sigmoid", x), 100.0), 50),
        (lambda s, x: s("HardSigmoid", x), 0.5),
    ],
)
def test_two_labels_part_at_the_middle_of_a_bounded_output(tmp_path, ending, boundary):
    s = Sketch((None, 4))
    model = imported(tmp_path, s, ending(s, s("MatMul", "x", s.weights(4, 1))), labels=["a", "b"])
    rows = s.rows(20)
    expected = ["ab"[int(y > boundary)] for (y,) in run(tmp_path / "model.onnx", rows)]
    assert [model.predict(row) for row in rows] == expected
    assert set(expected) == {"a", "b"}


@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("options", [{"axis": 1}, {"axis": -1, "select_last_index": 1}])
def test_a_final_choice_settles_ties_as_the_file_does(tmp_path, operator, options):
    s = Sketch((None, 4))
    path = s.save(tmp_path, s(operator, s("Clip", s.dense("x", 3), -0.5, 0.0), **options))
    model, rows = read_model(path, labels=["a", "b", "c"]), s.rows(40)
    assert [model.predict(row) for row in rows] == ["abc"[at] for (at,) in run(path, rows)]


def test_dropout_in_training_mode_is_refused(tmp_path):
    s = Sketch((None, 4))
    imported(tmp_path, s, s("Dropout", s.dense("x", 2), 0.5, False))
    with pytest.raises(ValueError, match="Dropout: it is in training mode"):
        read_model(s.save(tmp_path, s("Dropout", s.dense("x", 2), 0.5, True)))


def test_an_input_that_is_only_copied_is_left_out(tmp_path):
    s = Sketch((1, 4))
    output = s.dense("x", 2)
    expected = imported(tmp_path, s, output).get_weights()
    s.inputs.append(helper.make_tensor_value_info("memo", TensorProto.FLOAT, [1]))
    assert read_model(s.save(tmp_path, output, s("Identity", "memo"))).get_weights() == expected
    with pytest.raises(ValueError, match=r"one input.*'memo'"):
        read_model(s.save(tmp_path, s("Add", output, "memo")))


@pytest.mark.parametrize(
    "write",
    [
        lambda s: s("Add", "x", s("ConstantOfShape", [10**5, 10**5, 1])),
        lambda s: s("Gather", "x", s("Range", 0, 10**12, 1), axis=2),
        lambda s: s("Sum", "x", *[s("ConstantOfShape", [10**6, 1, 1])] * 40),
        lambda s: s("Expand", "x", [1, 10**12, 4]),
        lambda s: s("Pad", "x", [0, 0, 0, 0, 0, 10**12], mode="edge"),
        lambda s: s.convolution("x", 1, 2, pads=[10**9, 0], strides=[10**9]),
        lambda s: s("MaxPool", "x", kernel_shape=[10**9], pads=[10**9 - 1, 0]),
    ],
)
def test_a_small_file_cannot_ask_for_a_huge_tensor(tmp_path, write):
    s = Sketch((1, 1, 4))
    with pytest.raises(ValueError, match=r"limit|too (much|large)|impossible"):
        read_model(s.save(tmp_path, write(s)))


def mutate(model, dice):
    """Changes a number that is no weight, an operator, or where an operand comes from."""
    graph, number = model.graph, dice.choice([0, 1, 2, 3, -1, -2, 7, 4000, 2**31, 2**63 - 1])
    node = dice.choice(graph.node)
    lists = [option.ints for node in graph.node for option in node.attribute if option.ints]
    whole = [tensor for tensor in graph.initializer if tensor.data_type == TensorProto.INT64]
    match dice.randrange(7):
        case 0 if lists:
            numbers = dice.choice(lists)
            numbers[dice.randrange(len(numbers))] = number
        case 1 if whole:
            tensor = dice.choice(whole)
            tensor.raw_data = np.int64(number).tobytes() + tensor.raw_data[8:]
        case 2:
            node.op_type = dice.choice(graph.node).op_type
        case 3:
            dice.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = number
        case 4 if options := [option for option in node.attribute if option.HasField("i")]:
            dice.choice(options).i = number
        case _:
            node.input[dice.randrange(len(node.input))] = dice.choice(dice.choice(graph.node).input)


def damaged_files(folder, seed):
    s, output = random_model(seed)
    path, dice = s.save(folder, output), random.Random(seed)
    whole = (quantised(path, s.rows()) if seed % 4 == 0 else path).read_bytes()
    for _ in range(20):
        model, content = onnx.load_model_from_string(whole), bytearray(whole)
        mutate(model, dice)
        yield model.SerializeToString()
        content[dice.randrange(len(whole))] = dice.randrange(256)
        yield content[: dice.choice([None, None, None, dice.randrange(len(whole))])]


def test_damage_gives_a_model_or_a_value_error(tmp_path):
    outcomes, path = Counter(), tmp_path / "damaged.onnx"
    for content in (content for seed in range(1, 7) for content in damaged_files(tmp_path, seed)):
        path.write_bytes(content)
        try:
            outcomes[type(read_model(path))] += 1
        except ValueError:
            outcomes[ValueError] += 1
    assert min(outcomes[GraphModel], outcomes[ValueError]) > 20
