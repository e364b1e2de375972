"""Writes TFLite files by hand, and runs them on LiteRT's reference kernels."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from host_tools.importers import read_model

OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "BATCH_MATMUL": "BatchMatMul",
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "MAX_POOL_2D": "Pool2D",
    "MEAN": "Reducer",
    "REDUCE_MAX": "Reducer",
    "REDUCE_PROD": "Reducer",
    "SUM": "Reducer",
}


class Writer:
    """A model under construction. Tensors are known by their indices."""

    def __init__(self):
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []

    def tensor(self, shape=(), dtype="float32", scale=None, zero=0, axis=0):
        tensor = schema.TensorT()
        tensor.shape, tensor.name = [*map(int, shape)], str(len(self.graph.tensors))
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale is not None:
            table = tensor.quantization = schema.QuantizationParametersT()
            table.scale = np.ravel(scale).tolist()
            table.zeroPoint, table.quantizedDimension = [int(zero)] * len(table.scale), axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values, dtype="int32", **quantisation):
        values = np.asarray(values).astype(dtype)
        index = self.tensor(values.shape, dtype, **quantisation)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def operator(self, name, inputs, outputs=None, **options):
        """Returns its output, by default a new float tensor. A list as input is a constant."""
        outputs = self.tensor() if outputs is None else outputs
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [self.constant(x) if isinstance(x, list) else x for x in inputs]
        operator.outputs = np.ravel(outputs).tolist()
        if options:
            kind = OPTIONS.get(name, name.title().replace("_", "")) + "Options"
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = getattr(schema, kind + "T")()
            assert options.keys() <= vars(operator.builtinOptions).keys()
            vars(operator.builtinOptions).update(options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs

    def content(self, output):
        """The file, whose input is the first tensor."""
        self.graph.inputs, self.graph.outputs = [0], [output]
        return packed(self.model)


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def interpret(content, rows):
    """LiteRT's outputs as [row, place], in real units, for rows of one sample each."""
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    rows, (scale, zero) = np.asarray(rows, np.float32), source["quantization"]
    if scale:
        steps, limits = (rows / np.float32(scale)).astype(float), np.iinfo(source["dtype"])
        rows = (np.trunc(steps + np.copysign(0.5, steps)) + zero).clip(limits.min, limits.max)
    outputs = []
    for batch in rows.reshape(-1, *source["shape"]).astype(source["dtype"]):
        interpreter.set_tensor(source["index"], batch)
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(result["index"]))
    scale, zero = result["quantization"]
    return (np.array(outputs, float).reshape(len(rows), -1) - zero) * (scale or 1)


def imported(folder, content, **options):
    (folder / "model.tflite").write_bytes(content)
    return read_model(folder / "model.tflite", **options)


def outputs_of(model, rows):
    """Of a network or a graph."""
    return np.array([model.forward(row) for row in np.asarray(rows).tolist()])
