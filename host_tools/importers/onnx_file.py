"""ONNX files, as PyTorch, Keras and skl2onnx write them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from host_tools.graph.chain import Chain, unsupported
from host_tools.importers import onnx_graph
from host_tools.importers.walk import ONE_PATH, Walk

DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
# Exporters compute shapes and weights with these. They are not supported on the data itself.
ON_CONSTANTS = ("Concat", "Constant", "Gather", "Shape", "Slice", "Sqrt", "Transpose")
# These may follow the choice of a class, since they leave the scores as they are.
AFTER_CHOICE = ("ArrayFeatureExtractor", "Cast", "Identity", "Normalizer", "ZipMap", *RESHAPES)


@dataclass
class Step:
    """A node whose operands are constants, or None for the data and for omitted operands."""

    node: NodeProto
    operands: list[Any]
    options: dict[str, Any]

    def operand(self, index: int, default: Any) -> Any:
        given = index < len(self.operands) and self.operands[index] is not None
        return self.operands[index] if given else default


def read(path: Path) -> Chain:
    model = onnx_graph.load(path)
    onnx_graph.simplify_binary_output(model.graph)
    columns = onnx_graph.join_columns(model.graph)
    names = map(_name, model.graph.node)
    if unknown := [name for name in names if name not in (*STEPS, *ON_CONSTANTS)]:
        raise unsupported(unknown, STEPS)
    chain = Reader(model).read()
    chain.columns = columns
    return chain


def _name(node: NodeProto) -> str:
    return node.op_type if node.domain in DOMAINS else f"{node.domain}.{node.op_type}"


class Reader:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = model.graph
        self.opsets = {opset.domain: opset.version for opset in model.opset_import}
        self.constants = {t.name: numpy_helper.to_array(t) for t in self.graph.initializer}
        self.choices: set[str] = set()  # tensors that hold the chosen class
        self.walk = Walk(*self._input())
        self.chain = self.walk.chain

    def read(self) -> Chain:
        for node in self.graph.node:
            try:
                self._visit(node)
            except ValueError as error:
                raise ValueError(f"cannot import {node.op_type}: {error}") from error
        outputs = {output.name for output in self.graph.output}
        if not outputs or not outputs <= {self.walk.tensor, *self.choices}:
            raise ValueError(f"its outputs do not all come from its last layer: {ONE_PATH}")
        return self.chain

    def _input(self) -> tuple[str, list[int]]:
        inputs = [value for value in self.graph.input if value.name not in self.constants]
        if len(inputs) != 1:
            names = ", ".join(repr(value.name) for value in inputs)
            keras = "; Keras left its Normalization layer's numbers out, so export to .tflite"
            hint = keras if "normalization" in names else ""
            raise ValueError(f"the model must have one input, but has {len(inputs)}: {names}{hint}")
        shape = onnx_graph.shape_of(inputs[0])
        if not shape or not all(shape[1:]):
            raise ValueError("only the first axis of the model's input may vary in size")
        return inputs[0].name, [shape[0] or 1, *shape[1:]]

    def _visit(self, node: NodeProto) -> None:
        variables = [name for name in node.input if name and name not in self.constants]
        options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
        step = Step(node, [self.constants.get(name) for name in node.input], options)
        if not variables:
            self.constants[node.output[0]] = self.evaluate(node)
            return
        if self.choices and node.op_type not in AFTER_CHOICE:
            raise ValueError("nothing may be computed after the class is chosen")
        if self.choices.issuperset(variables):
            self._follow_choice(step)
            return
        self.walk.check_operands(variables)
        if node.op_type == "Shape":
            self.constants[node.output[0]] = self.evaluate(node)
            return
        if node.op_type not in STEPS:
            raise ValueError(f"it works on constants only; supported: {', '.join(sorted(STEPS))}")
        if node.op_type not in ("Add", "Sub", "Mul", "Div") and node.input[0] != self.walk.tensor:
            raise ValueError("the data must be its first operand")
        STEPS[node.op_type](self, step)
        if scores := [name for name in node.output if name not in self.choices]:
            self.walk.tensor = scores[0]

    def evaluate(self, node: NodeProto) -> Any:
        """Run a node on constants, with zeros for the data when only the shape matters."""
        zeros = np.broadcast_to(np.float32(0), self.walk.shape)
        operands = {name: self.constants.get(name, zeros) for name in node.input if name}
        graph = helper.make_graph(
            [node],
            "constant",
            [helper.make_empty_tensor_value_info(name) for name in operands],
            [helper.make_empty_tensor_value_info(node.output[0])],
        )
        (result,) = ReferenceEvaluator(graph, opsets=self.opsets).run(None, operands)
        return result

    def _follow_choice(self, step: Step) -> None:
        if step.node.op_type == "ArrayFeatureExtractor":
            self.chain.labels = step.operands[0].ravel().tolist()
        self.choices.add(step.node.output[0])

    def arithmetic(self, step: Step) -> None:
        if any(np.issubdtype(side.dtype, np.integer) for side in step.operands if side is not None):
            raise ValueError("integer arithmetic is not supported")
        self.walk.arithmetic(step.node.op_type.lower(), *step.operands)

    def gemm(self, step: Step) -> None:
        if step.options.get("transA"):
            raise ValueError("transA is not supported")
        rows = step.operands[1] if step.options.get("transB") else step.operands[1].T
        self.walk.dense(rows * step.options.get("alpha", 1))
        self.walk.arithmetic("add", None, step.operand(2, 0.0) * step.options.get("beta", 1))

    def matmul(self, step: Step) -> None:
        weights = step.operands[1]
        self.walk.dense(np.atleast_2d(weights.T))
        if weights.ndim == 1:
            self.walk.reshape(self.walk.shape[:-1])

    def batch_norm(self, step: Step) -> None:
        if step.options.get("training_mode") or len(step.node.output) > 1:
            raise ValueError("it is in training mode; call model.eval() before exporting")
        channels = [-1] + [1] * (len(self.walk.shape) - 2)
        gain, shift, mean, variance = (
            self.walk.per_value(operand.reshape(channels)) for operand in step.operands[1:]
        )
        self.chain.standardise(mean, np.sqrt(variance + step.options.get("epsilon", 1e-5)))
        self.chain.scale(gain, shift)

    def scaler(self, step: Step) -> None:
        self.chain.scale(shift=-self.walk.per_value(step.options.get("offset", 0.0)))
        self.chain.scale(gain=self.walk.per_value(step.options.get("scale", 1.0)))

    def clip(self, step: Step) -> None:
        low = step.operand(1, step.options.get("min", -math.inf))
        high = step.operand(2, step.options.get("max", math.inf))
        self.chain.clip(np.asarray(low).item(), np.asarray(high).item())

    def softmax(self, step: Step) -> None:
        default_axis = -1 if self.opsets.get("", 0) >= 13 else 1
        self.walk.softmax(step.options.get("axis", default_axis))

    def cast(self, step: Step) -> None:
        if step.options["to"] not in onnx_graph.FLOATS:
            raise ValueError("only casts to float and double are supported")

    def argmax(self, step: Step) -> None:
        self.walk.check_spans_sample(step.options.get("axis", 0))
        self.chain.labels = self.chain.labels or range(max(self.chain.width, 2))
        self.choices.add(step.node.output[0])

    def zip_map(self, step: Step) -> None:
        self.chain.labels = _class_labels(step)

    def linear_regressor(self, step: Step) -> None:
        if step.options.get("post_transform", b"NONE") != b"NONE":
            raise ValueError("post_transform is not supported")
        self.walk.dense(np.reshape(step.options["coefficients"], (-1, self.chain.width)))
        self.chain.add(step.options.get("intercepts", 0.0))

    def linear_classifier(self, step: Step) -> None:
        transform = step.options.get("post_transform", b"NONE").decode()
        if transform not in TRANSFORMS:
            raise ValueError(f"post_transform {transform} is not supported")
        rows = np.reshape(step.options["coefficients"], (-1, self.chain.width))
        biases = np.broadcast_to(step.options.get("intercepts", 0.0), len(rows))
        mirrored = len(rows) == 2 and not rows.sum(axis=0).any() and not biases.sum()
        if mirrored and transform != "SOFTMAX":
            rows, biases = rows[1:], biases[1:]
        self.walk.dense(rows)
        self.chain.add(biases)
        self.chain.activate(TRANSFORMS[transform])
        self.chain.labels = _class_labels(step)
        self.choices.add(step.node.output[0])

    def normalizer(self, step: Step) -> None:
        sums_to_one = self.chain.activation == "softmax" or self._is_binary()
        if not (self.choices and sums_to_one and step.options.get("norm") == b"L1"):
            raise ValueError("it is supported only on probabilities that already sum to 1")

    def pick_column(self, step: Step) -> None:
        if not (self._is_binary() and step.operands[1].ravel().tolist() == [1]):
            raise ValueError("it is supported only on class labels and a binary model's score")

    def _is_binary(self) -> bool:
        return bool(self.choices) and self.chain.width == 1


def _class_labels(step: Step) -> list[Any]:
    return next(value for name, value in step.options.items() if name.startswith("classlabels"))


TRANSFORMS = {"NONE": "linear", "LOGISTIC": "sigmoid", "SOFTMAX": "softmax"}
STEPS: dict[str, Callable[[Reader, Step], None]] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), Reader.arithmetic),
    **dict.fromkeys(("Dropout", "Identity"), lambda reader, step: None),
    **dict.fromkeys(RESHAPES, lambda r, step: r.walk.reshape(r.evaluate(step.node).shape)),
    "ArgMax": Reader.argmax,
    "ArrayFeatureExtractor": Reader.pick_column,
    "BatchNormalization": Reader.batch_norm,
    "Cast": Reader.cast,
    "Clip": Reader.clip,
    "Gemm": Reader.gemm,
    "LeakyRelu": lambda r, step: r.chain.leaky_relu(step.options.get("alpha", 0.01)),
    "LinearClassifier": Reader.linear_classifier,
    "LinearRegressor": Reader.linear_regressor,
    "LogSoftmax": Reader.softmax,
    "MatMul": Reader.matmul,
    "Neg": lambda r, step: r.chain.scale(-1),
    "Normalizer": Reader.normalizer,
    "PRelu": lambda r, step: r.chain.leaky_relu(r.walk.per_value(step.operands[1])),
    "Relu": lambda r, step: r.chain.activate("relu"),
    "Scaler": Reader.scaler,
    "Sigmoid": lambda r, step: r.chain.activate("sigmoid"),
    "Softmax": Reader.softmax,
    "Tanh": lambda r, step: r.chain.activate("tanh"),
    "ZipMap": Reader.zip_map,
}
