"""TensorFlow Lite files: float, float16, hybrid and integer, per tensor or per channel."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from tflite import ActivationFunctionType as Fused
from tflite import TensorType

from host_tools.graph.chain import Array, Chain, unsupported
from host_tools.importers.walk import ONE_PATH, Walk

TYPE_NAMES = {code: name for name, code in vars(TensorType).items() if name.isupper()}
DTYPES = {
    TensorType.FLOAT16: "<f2",
    TensorType.FLOAT32: "<f4",
    TensorType.FLOAT64: "<f8",
    TensorType.INT8: "i1",
    TensorType.UINT8: "u1",
    TensorType.INT16: "<i2",
    TensorType.INT32: "<i4",
    TensorType.INT64: "<i8",
}
# Converters compute a reshape's size with these, but the file also records the result.
ON_SHAPES = ("SHAPE", "STRIDED_SLICE", "PACK")
FUSED_OPS = {
    Fused.NONE: "NONE",
    Fused.RELU: "RELU",
    Fused.RELU6: "RELU6",
    Fused.RELU_N1_TO_1: "RELU_N1_TO_1",
    Fused.TANH: "TANH",
}


def read(path: Path) -> Chain:
    content = path.read_bytes()
    if not tflite.Model.ModelBufferHasIdentifier(content.ljust(8), 0):
        raise ValueError("the file is damaged or is not a TFLite model")
    model = tflite.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    operators = [graph.Operators(index) for index in range(graph.OperatorsLength())]
    names = [_name(model.OperatorCodes(operator.OpcodeIndex())) for operator in operators]
    if unknown := [name for name in names if name not in (*STEPS, *ON_SHAPES)]:
        raise unsupported(unknown, STEPS)
    if (model.SubgraphsLength(), graph.InputsLength(), graph.OutputsLength()) != (1, 1, 1):
        raise ValueError("the model must have one signature, with one input and one output")
    reader = Reader(model, content)
    for name, operator in zip(names, operators, strict=True):
        try:
            reader.visit(name, operator)
        except ValueError as error:
            raise ValueError(f"cannot import {name}: {error}") from error
    if graph.Outputs(0) != reader.walk.tensor:
        raise ValueError(f"its output does not come from its last layer: {ONE_PATH}")
    return reader.chain


def _name(code: tflite.OperatorCode) -> str:
    if custom := code.CustomCode():
        return custom.decode(errors="replace")
    number = code.BuiltinCode()
    return tflite.BUILTIN_OPCODE2NAME.get(number, f"operator {number}")


def _options(operator: tflite.Operator, kind: type) -> Any:
    """An operator's options. Where it has none, an empty table gives the schema's defaults."""
    options = kind()
    if table := operator.BuiltinOptions():
        options.Init(table.Bytes, table.Pos)
    else:
        options.Init(struct.pack("<HHi", 4, 4, 4), 4)
    return options


def _shape(tensor: tflite.Tensor) -> list[int]:
    return [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]


def _dtype(tensor: tflite.Tensor) -> str:
    if tensor.Type() not in DTYPES:
        kind = f"tensors of type {TYPE_NAMES.get(tensor.Type(), tensor.Type())}"
        raise unsupported([kind], (TYPE_NAMES[code] for code in DTYPES))
    return DTYPES[tensor.Type()]


def _is_quantised(tensor: tflite.Tensor) -> bool:
    scales = tensor.Quantization()
    return bool(scales and scales.ScaleLength()) and np.issubdtype(_dtype(tensor), np.integer)


def _dequantise(tensor: tflite.Tensor, stored: Any) -> Array:
    scales = tensor.Quantization()
    shape = [1] * stored.ndim
    if scales.ScaleLength() > 1:
        shape[scales.QuantizedDimension() if stored.ndim > 1 else 0] = -1
    zero_point = np.reshape(scales.ZeroPointAsNumpy(), shape)
    return (stored.astype(float) - zero_point) * scales.ScaleAsNumpy().reshape(shape)


class Reader:
    def __init__(self, model: tflite.Model, content: bytes) -> None:
        self.model, self.content = model, content
        self.graph = model.Subgraphs(0)
        self.aliases: dict[int, int] = {}  # a dequantised constant, and the tensor that stores it
        self.shapes: set[int] = set()  # tensors that hold a computed shape
        source = self.graph.Inputs(0)
        self.walk = Walk(source, _shape(self.graph.Tensors(source)))
        self.chain = self.walk.chain
        self._observe()

    def visit(self, name: str, operator: tflite.Operator) -> None:
        inputs = [operator.Inputs(index) for index in range(operator.InputsLength())]
        output = operator.Outputs(0)
        operands = [self._constant(index) for index in inputs]
        variables = [
            index
            for index, constant in zip(inputs, operands, strict=True)
            if constant is None and index >= 0 and index not in self.shapes
        ]
        if name == "SHAPE" or (name in ON_SHAPES and not variables):
            self.shapes.add(output)
            return
        if name == "DEQUANTIZE" and not variables:
            self.aliases[output] = inputs[0]
            return
        self.walk.check_operands(variables)
        if name not in STEPS:
            raise ValueError(f"it works on shapes only; supported: {', '.join(sorted(STEPS))}")
        if name != "RESHAPE" and self.shapes.intersection(inputs):
            raise ValueError("arithmetic on shapes is not supported")
        if name not in ARITHMETIC and inputs[0] != self.walk.tensor:
            raise ValueError("the data must be its first operand")
        tensor = self.graph.Tensors(output)
        if not (_is_quantised(tensor) or np.issubdtype(_dtype(tensor), np.floating)):
            raise ValueError("integer arithmetic without quantisation scales is not supported")
        STEPS[name](self, operator, operands)
        self.walk.tensor = output
        self.walk.reshape(_shape(tensor))
        self._observe()

    def _constant(self, index: int) -> Array | None:
        if index < 0:
            return None
        tensor = self.graph.Tensors(self.aliases.get(index, index))
        buffer = self.model.Buffers(tensor.Buffer())
        if buffer.Offset() > 1:  # newer converters may put the weights after the flatbuffer
            data = self.content[buffer.Offset() : buffer.Offset() + buffer.Size()]
        elif buffer.DataLength():
            data = buffer.DataAsNumpy()
        else:
            return None
        if tensor.Sparsity():
            raise ValueError("sparse weights are not supported")
        stored = np.frombuffer(data, _dtype(tensor)).reshape(_shape(tensor))
        return _dequantise(tensor, stored) if _is_quantised(tensor) else stored.astype(float)

    def _recorded_range(self) -> Array | None:
        """The lowest and highest value that the followed tensor can hold, if it is quantised."""
        tensor = self.graph.Tensors(self.walk.tensor)
        if not _is_quantised(tensor):
            return None
        limits = np.iinfo(_dtype(tensor))
        return _dequantise(tensor, np.array([limits.min, limits.max]))

    def _observe(self) -> None:
        if (recorded := self._recorded_range()) is not None:
            self.chain.observe(*recorded)

    def fuse(self, operator: tflite.Operator, code: int) -> None:
        if code not in FUSED_OPS:
            raise ValueError(f"fused activation {code} is not supported")
        if code != Fused.NONE:
            STEPS[FUSED_OPS[code]](self, operator, [])

    def fully_connected(self, operator: tflite.Operator, operands: list[Any]) -> None:
        options = _options(operator, tflite.FullyConnectedOptions)
        if options.WeightsFormat():
            raise ValueError("shuffled weights are not supported")
        # A converter may drop a ReLU when the tensor's range does the same by starting at zero.
        recorded = self._recorded_range()
        if self.chain.activation == "linear" and recorded is not None and recorded[0] == 0:
            self.chain.activate("relu")
            self._observe()
        rows, biases = operands[1], operands[2] if len(operands) > 2 else None
        self.walk.reshape([self.walk.batch, rows.shape[-1]])  # the operator flattens by itself
        self.walk.dense(rows)
        self.chain.add(0 if biases is None else biases)
        self.fuse(operator, options.FusedActivationFunction())

    def leaky_relu(self, operator: tflite.Operator, operands: list[Any]) -> None:
        self.chain.leaky_relu(_options(operator, tflite.LeakyReluOptions).Alpha())

    def softmax(self, operator: tflite.Operator, operands: list[Any]) -> None:
        self.chain.scale(_options(operator, tflite.SoftmaxOptions).Beta())
        self.walk.softmax(-1)


Handler = Callable[[Reader, tflite.Operator, list[Any]], None]


def _arithmetic(name: str, options: type) -> Handler:
    def add_step(reader: Reader, operator: tflite.Operator, operands: list[Any]) -> None:
        reader.walk.arithmetic(name.lower(), *operands)
        reader.fuse(operator, _options(operator, options).FusedActivationFunction())

    return add_step


ARITHMETIC = {
    "ADD": tflite.AddOptions,
    "DIV": tflite.DivOptions,
    "MUL": tflite.MulOptions,
    "SUB": tflite.SubOptions,
}
SAME_VALUES = ("CAST", "DEQUANTIZE", "EXPAND_DIMS", "QUANTIZE", "RESHAPE", "SQUEEZE")
STEPS: dict[str, Handler] = {
    **{name: _arithmetic(name, options) for name, options in ARITHMETIC.items()},
    **dict.fromkeys(SAME_VALUES, lambda r, *_: None),
    "FULLY_CONNECTED": Reader.fully_connected,
    "LEAKY_RELU": Reader.leaky_relu,
    "LOG_SOFTMAX": lambda r, *_: r.walk.softmax(-1),
    "LOGISTIC": lambda r, *_: r.chain.activate("sigmoid"),
    "PRELU": lambda r, _, operands: r.chain.leaky_relu(r.walk.per_value(operands[1])),
    "RELU": lambda r, *_: r.chain.activate("relu"),
    "RELU6": lambda r, *_: r.chain.clip(0, 6),
    "RELU_N1_TO_1": lambda r, *_: r.chain.clip(-1, 1),
    "SOFTMAX": Reader.softmax,
    "TANH": lambda r, *_: r.chain.activate("tanh"),
}
