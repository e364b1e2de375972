"""The tensors and operators that a TFLite file lists, as plain values."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags
from tflite import TensorType

from host_tools.graph.builder import MAX_AXES, MAX_OPERATIONS
from host_tools.graph.shapes import Shape
from host_tools.graph.tensors import Coding, Integers, Reals

DAMAGED = "the file is damaged or cut short"
TYPE_NAMES = {code: name for name, code in vars(TensorType).items() if name.isupper()}
DTYPES = {
    TensorType.BOOL: "?",
    TensorType.FLOAT16: "<f2",
    TensorType.FLOAT32: "<f4",
    TensorType.FLOAT64: "<f8",
    TensorType.INT8: "i1",
    TensorType.UINT8: "u1",
    TensorType.INT16: "<i2",
    TensorType.INT32: "<i4",
    TensorType.INT64: "<i8",
}
_MAX_OPERANDS = 256
_MAX_SCALES = 65_536
_NEW_CODE_SLOT = 10
_EMPTY_TABLE = struct.pack("<HHi", 4, 4, 4)


@dataclass(frozen=True, eq=False)
class Format:
    """How a tensor's numbers are stored. Several `scales` and `zeros` run along `axis`."""

    dtype: np.dtype
    scales: Reals
    zeros: Integers
    axis: int = 0

    @property
    def is_quantised(self) -> bool:
        return len(self.scales) > 0

    @property
    def coding(self) -> Coding:
        if len(self.scales) != 1:
            raise ValueError("only weights may have a scale for each channel")
        limits = np.iinfo(self.dtype)
        if not self.scales[0] > 0 or not limits.min <= self.zeros[0] <= limits.max:
            raise ValueError(
                f"a scale of {self.scales[0]:g} with a zero point of {self.zeros[0]} is impossible"
            )
        return Coding(float(self.scales[0]), int(self.zeros[0]), limits.min, limits.max)

    def spread(self, numbers: np.ndarray, shape: Shape) -> np.ndarray:
        """The scales or the zeros, ready to be broadcast to a shape."""
        if len(numbers) == 1:
            return numbers[0]
        axis = self.axis if len(shape) > 1 else 0  # old files give a bias the axis of its weights
        if not 0 <= axis < len(shape) or len(numbers) != shape[axis]:
            raise ValueError(f"{len(numbers)} scales do not fit shape {list(shape)}")
        return numbers.reshape(-1, *(1,) * (len(shape) - axis - 1))


@dataclass(frozen=True, eq=False)
class Known:
    """A constant, as it is stored."""

    stored: np.ndarray
    format: Format

    @property
    def shape(self) -> Shape:
        return self.stored.shape

    @property
    def centred(self) -> Integers:
        """Each code less its zero."""
        if not self.format.is_quantised:
            raise ValueError("it mixes real numbers with codes")
        return self.stored.astype(np.int64) - self.format.spread(self.format.zeros, self.shape)

    @property
    def real(self) -> Reals:
        values = self.stored.astype(float)
        if self.format.is_quantised:
            values = self.centred * self.format.spread(self.format.scales, self.shape)
        return np.asarray(values)


@dataclass(frozen=True)
class Operator:
    name: str
    inputs: list[int]  # -1 for one that is left out
    outputs: list[int]
    table: tflite.Operator

    def options(self, kind: type) -> Any:
        """Where the file has none of that kind, an empty table gives the schema's defaults."""
        options, table = kind(), self.table.BuiltinOptions()
        expected = getattr(tflite.BuiltinOptions, kind.__name__)
        if table and self.table.BuiltinOptionsType() == expected:
            options.Init(table.Bytes, table.Pos)
        else:
            options.Init(_EMPTY_TABLE, 4)
        return options


class _OperatorCode(tflite.OperatorCode):
    def number(self) -> int:
        """Old files have only the deprecated byte, and some writers fill in only the new field."""
        newer = self._tab.GetSlot(_NEW_CODE_SLOT, 0, Int32Flags)
        return max(self.DeprecatedBuiltinCode(), newer)


class ModelFile:
    """Its first subgraph, which is the one that an interpreter runs."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._model = tflite.Model.GetRootAs(content)
        self._graph = _item(self._model, "Subgraphs", 0)
        self.inputs = _numbers(self._graph, "Inputs")
        self.outputs = _numbers(self._graph, "Outputs")
        count = self._graph.OperatorsLength()
        if count > MAX_OPERATIONS:
            raise ValueError(f"the model is over the limit of {MAX_OPERATIONS:,} operations")
        self.operators = [self._operator(self._graph.Operators(index)) for index in range(count)]

    def _operator(self, table: tflite.Operator) -> Operator:
        code = _item(self._model, "OperatorCodes", table.OpcodeIndex())
        number = _OperatorCode.number(code)
        name = tflite.BUILTIN_OPCODE2NAME.get(number, f"operator {number}")
        if name == "CUSTOM":
            custom = (code.CustomCode() or b"")[:60].decode(errors="replace")
            name = f"the custom operator {custom!r}"
        return Operator(name, _numbers(table, "Inputs"), _numbers(table, "Outputs"), table)

    def computes_on_bytes(self) -> bool:
        """Whether it has codes besides its weights, and none of those is wider than 8 bits."""
        computed = {*self.inputs, *(index for op in self.operators for index in op.outputs)}
        formats = map(self.format, computed)
        return {stored.dtype.itemsize for stored in formats if stored.is_quantised} == {1}

    def shape(self, index: int) -> Shape:
        """As recorded, which only an input's and a constant's need be."""
        return tuple(_numbers(self._tensor(index), "Shape", MAX_AXES))

    def varies_in_size(self, index: int) -> bool:
        """Along any axis but the first. `shape` has 1 for such an axis."""
        return -1 in _numbers(self._tensor(index), "ShapeSignature", MAX_AXES)[1:]

    def format(self, index: int) -> Format:
        tensor = self._tensor(index)
        if tensor.Type() not in DTYPES:
            raise ValueError(
                f"tensors of type {TYPE_NAMES.get(tensor.Type(), tensor.Type())} are not "
                f"supported, only {', '.join(TYPE_NAMES[code] for code in DTYPES)}"
            )
        dtype, table = np.dtype(DTYPES[tensor.Type()]), tensor.Quantization()
        if dtype.kind not in "iu" or not table or not table.ScaleLength():
            return Format(dtype, np.zeros(0), np.zeros(0, np.int64))
        if table.ScaleLength() > _MAX_SCALES:
            raise ValueError(f"a tensor is over the limit of {_MAX_SCALES:,} scales")
        scales = _vector(table, "Scale").astype(float)
        zeros = _vector(table, "ZeroPoint") if table.ZeroPointLength() else np.zeros(1, np.int64)
        if not np.isfinite(scales).all() or scales.min() < 0:
            raise ValueError("a scale is negative, infinite or NaN")
        if not scales.any() and not self._data(tensor):  # how old files say "not quantised"
            scales = scales[:0]
        return Format(dtype, scales, zeros, table.QuantizedDimension())

    def constant(self, index: int) -> Known:
        tensor, shape, stored_as = self._tensor(index), self.shape(index), self.format(index)
        if tensor.IsVariable():
            raise ValueError("it keeps state between calls, and stateful models are not supported")
        if tensor.Sparsity():
            raise ValueError("sparse weights are not supported")
        data = self._data(tensor)
        if min(shape, default=0) < 0 or len(data) < math.prod(shape) * stored_as.dtype.itemsize:
            raise ValueError(f"tensor {index} lacks its values: {DAMAGED}")
        values = np.frombuffer(data, stored_as.dtype, math.prod(shape))
        return Known(values.reshape(shape), stored_as)

    def _tensor(self, index: int) -> tflite.Tensor:
        return _item(self._graph, "Tensors", index)

    def _data(self, tensor: tflite.Tensor) -> memoryview:
        buffer = _item(self._model, "Buffers", tensor.Buffer())
        if buffer.Offset() > 1:  # newer converters may put the weights after the flatbuffer
            return memoryview(self._content)[buffer.Offset() : buffer.Offset() + buffer.Size()]
        return _vector(buffer, "Data").data


def _item(table: Any, field: str, index: int) -> Any:
    """The generated accessors check no bounds."""
    if not 0 <= index < getattr(table, field + "Length")():
        raise ValueError(DAMAGED)
    return getattr(table, field)(index)


def _vector(table: Any, field: str) -> np.ndarray:
    if not getattr(table, field + "Length")():
        return np.zeros(0, np.uint8)
    try:
        return getattr(table, field + "AsNumpy")()
    except ValueError:
        raise ValueError(DAMAGED) from None


def _numbers(table: Any, field: str, limit: int = _MAX_OPERANDS) -> list[int]:
    numbers = _vector(table, field)
    if len(numbers) > limit:
        raise ValueError(
            f"a list of {field.lower()} has {len(numbers):,} items; the limit is {limit}"
        )
    return numbers.tolist()
