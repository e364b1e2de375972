"""ONNX models written node by node, seeded random ones, and onnxruntime's results for them."""

import math

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class Sketch:
    """A model under construction. An operand is a tensor's name, or else a constant."""

    def __init__(self, shape, opset=22, seed=0):
        self.opset, self.dice = opset, np.random.default_rng(seed)
        self.nodes, self.constants = [], []
        self.inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
        self.input_shape = tuple(length or 1 for length in shape)

    def __call__(self, operator, *operands, outputs=1, **options):
        names = [f"t{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(
            helper.make_node(operator, [*map(self._name, operands)], names, **options)
        )
        return names if outputs > 1 else names[0]

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        values = np.asarray(operand)
        values = values.astype("float32") if values.dtype == float else values
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.dice.normal(size=shape) / math.sqrt(math.prod(shape[1:]))

    def pick(self, *choices):
        return choices[self.dice.integers(len(choices))]

    def dense(self, x, units):
        return self("Gemm", x, self.weights(units, self.shape(x)[1]), self.weights(units), transB=1)

    def convolution(self, x, units, size=3, group=1, **options):
        _, channels, *sides = self.shape(x)
        weights = self.weights(units, channels // group, *np.broadcast_to(size, len(sides)))
        return self("Conv", x, weights, self.weights(units) / 2, group=group, **options)

    def batch_norm(self, x):
        channels = self.shape(x)[1]
        gain, shift, mean = self.weights(3 * channels).reshape(3, -1)
        gain = self.pick(gain, abs(gain))
        return self("BatchNormalization", x, gain, shift, mean, self.dice.uniform(1, 2, channels))

    def model(self, *outputs):
        graph = helper.make_graph(self.nodes, "sketch", self.inputs, [], self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        known = {value.name: value for value in (*inferred.input, *inferred.value_info)}
        model.graph.output.extend(known[name] for name in outputs)
        return model

    def shape(self, x):
        (output,) = self.model(x).graph.output
        return tuple(dim.dim_value or 1 for dim in output.type.tensor_type.shape.dim)

    def save(self, folder, *outputs):
        model = self.model(*outputs)
        for output in model.graph.output:  # the runtime works out shapes for itself
            output.type.tensor_type.shape.SetInParent()
            for dim in output.type.tensor_type.shape.dim:
                dim.Clear()
        onnx.save(model, folder / "model.onnx")
        return folder / "model.onnx"

    def rows(self, count=6):
        size = math.prod(self.input_shape[1:])
        return self.dice.normal(size=(count, size)).astype("float32")


def run(path, rows, output=0):
    """As [row, place], with each node run as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    (source,) = session.get_inputs()
    shape = [length if isinstance(length, int) else 1 for length in source.shape]
    batches = np.reshape(rows, (-1, *shape)).astype("float32")
    results = [session.run(None, {source.name: batch})[output] for batch in batches]
    return np.reshape(results, (len(rows), -1))


def forward(model, rows):
    return np.array([model.forward(row) for row in np.asarray(rows).tolist()])


def _gelu(s, x):
    bend = s("Add", s("Erf", s("Div", x, math.sqrt(2))), 1.0)
    return s("Mul", s("Mul", x, bend), 0.5)


def _gelu_tanh(s, x):
    inner = s("Mul", s("Add", x, s("Mul", s("Pow", x, 3.0), 0.044715)), math.sqrt(2 / math.pi))
    return s("Mul", s("Mul", x, 0.5), s("Add", s("Tanh", inner), 1.0))


WRITTEN_OUT = [
    ("swish", lambda s, x: s("Mul", x, s("Sigmoid", x))),
    ("hard_swish", lambda s, x: s("Mul", s("HardSigmoid", x, alpha=1 / 6), x)),
    ("hard_swish", lambda s, x: s("Div", s("Mul", x, s("Clip", s("Add", x, 3.0), 0.0, 6.0)), 6.0)),
    ("gelu", _gelu),
    ("gelu_tanh", _gelu_tanh),
    ("mish", lambda s, x: s("Mul", x, s("Tanh", s("Softplus", x)))),
    ("sigmoid", lambda s, x: s("Reciprocal", s("Add", s("Exp", s("Neg", x)), 1.0))),
]


def _constant_for(s, x):
    shape = [s.pick(1, length) for length in s.shape(x)[1:]]
    return s.dice.uniform(0.5, 1.5, shape) * s.pick(1, 1, -1)


def _activation(s, x):
    plain = "Relu Relu Relu Sigmoid Tanh Elu Selu HardSwish HardSigmoid Softplus Abs LeakyRelu"
    return s.pick(
        lambda: s(s.pick(*plain.split()), x),
        lambda: s("Relu", x),
        lambda: s("Clip", x, s.pick("", 0.0, -0.5, 0.25), s.pick("", 6.0, 0.5)),
        lambda: s("PRelu", x, _constant_for(s, x)),
        lambda: s(s.pick("Max", "Min"), x, s.pick(0.25, _constant_for(s, x))),
        lambda: s.pick(*WRITTEN_OUT)[1](s, x),
    )()


def _affine(s, x):
    return s.pick(
        lambda: s(s.pick("Add", "Sub", "Mul"), *s.pick(tuple, reversed)((x, _constant_for(s, x)))),
        lambda: s("Div", x, _constant_for(s, x)),
        lambda: s.batch_norm(x),
    )()


def _window(s, x, dilates):
    """A size, and options with which it fits."""
    size, strides, dilations, pads = [], [], [], []
    for length in s.shape(x)[2:]:
        size.append(s.pick(*range(1, min(length, 4) + 1)))
        strides.append(s.pick(1, 1, 2, 3))
        dilations.append(s.pick(1, 2) if dilates and 2 * size[-1] <= length else 1)
        pads.append(s.dice.integers(size[-1], size=2))
    explicit = {"pads": np.transpose(pads).ravel().tolist(), "dilations": dilations}
    # onnxruntime pads wrongly when a stride is longer than the window.
    modes = ["VALID"] + ["SAME_UPPER", "SAME_LOWER"] * all(np.less_equal(strides, size))
    return size, {"strides": strides, **s.pick(explicit, {"auto_pad": s.pick(*modes)})}


def _convolution(s, x):
    if len(shape := s.shape(x)) == 2:
        return s.dense(x, s.pick(1, 3, 4))
    size, options = s.pick(_window(s, x, True), _window(s, x, True), (shape[2:], {}))
    group = s.pick(1, *(n for n in range(1, shape[1] + 1) if shape[1] % n == 0))
    return s.convolution(x, group * s.pick(1, 2, 3), size, group, **options)


def _pool(s, x):
    if len(s.shape(x)) == 2:
        return x
    size, options = _window(s, x, True)
    if "pads" in options:
        options["ceil_mode"] = s.pick(0, 1)
    return s.pick(
        lambda: s("MaxPool", x, kernel_shape=size, **options),
        lambda: s("AveragePool", x, kernel_shape=size, count_include_pad=s.pick(0, 1), **options),
        lambda: s(s.pick("GlobalAveragePool", "GlobalMaxPool"), x),
    )()


def _move(s, x):
    shape = s.shape(x)
    rank, axis = len(shape), s.pick(*range(1, len(shape)))
    pads = s.dice.integers(3, size=(2, rank)) * (np.arange(rank) >= s.pick(1, 2))
    flat = s("Concat", s("Slice", s("Shape", x), [0], [1]), [-1], axis=0)
    return s.pick(
        lambda: s("Transpose", x, perm=[0, *s.dice.permutation(range(1, rank)).tolist()]),
        lambda: s("Pad", x, pads.ravel(), s.pick(0.0, 0.0, 0.5)),
        lambda: s("Pad", x, pads.clip(0, np.subtract(shape, 1)).ravel(), mode="reflect"),
        lambda: s("Slice", x, *s.pick(([0], [9], [axis], [2]), ([-1], [-99], [axis], [-1]))),
        lambda: s("Gather", x, s.dice.integers(-1, shape[axis], 3), axis=axis),
        lambda: s("Reshape", x, [0, *s.dice.permutation(shape[1:])]),
        lambda: s("Reshape", s("Reshape", x, flat), [-1, shape[1], math.prod(shape[2:])]),
        lambda: s("Flatten", x),
        lambda: s(s.pick("ReduceMean", "ReduceMax", "ReduceSum"), x, [axis]),
        lambda: s(s.pick("Softmax", "LogSoftmax"), x, axis=axis),
        lambda: s("MatMul", x, s.weights(shape[-1], 3)),
    )()


def _branch(s, x):
    shape = s.shape(x)
    axis = s.pick(1, 1, *range(1, len(shape)))
    if len(shape) == 2:
        other, gate = s.dense(x, shape[1]), s.dense(x, 1)
    else:
        other = s.convolution(x, shape[1], auto_pad="SAME_UPPER")
        gate = s.convolution(s("GlobalAveragePool", x), shape[1], 1)
    other = _activation(s, other)
    return s.pick(
        lambda: s(s.pick("Add", "Sub", "Mul", "Max"), x, other),
        lambda: s("Mul", s("Sigmoid", gate), x),
        lambda: s("Concat", other, x, axis=axis),
        lambda: s("Concat", s("Flatten", other), s("Flatten", x), axis=1),
    )()


def random_model(seed):
    """A sketch, and its output."""
    dice = np.random.default_rng(seed)
    shape = [None, 1, 3][seed % 3], *dice.integers(1, 7, dice.choice([1, 2, 3, 3])).tolist()
    s, x = Sketch(shape, seed=seed), "x"
    steps = [_convolution, _activation, _affine, _move] * 2 + [_pool, _branch]
    for _ in range(dice.integers(1, 9)):
        x = s.pick(*steps)(s, x)
    if s.pick(True, False):
        x = s.dense(s("Flatten", x), 3)
    return s, x


def quantised(path, rows, **options):
    """A copy of a float file, as onnxruntime's own quantiser writes it."""
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(batches, None)

    (source,) = onnx.load(path).graph.input
    shape = [dim.dim_value or 1 for dim in source.type.tensor_type.shape.dim]
    batches = ({source.name: batch} for batch in rows.reshape(-1, *shape))
    quantization.quantize_static(path, path.with_name("quantised.onnx"), Samples(), **options)
    return path.with_name("quantised.onnx")
