"""The .unn file of a graph model, as docs/reference/format.md describes it.

A dataclass is saved as a JSON object of its fields, and read back by their annotations. The names
of those fields are thus part of the format: tests/host/graph/format4 holds each of them.
"""

import json
import math
import struct
import zlib
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.tensors import Operation, Tensor

Saved = TypeVar("Saved")

START = b"\x89UNN\x04"
VERSION = 1
# A file's name for each operation, which stays whatever becomes of the class's.
OPERATIONS: dict[str, type[Operation]] = {
    "add": ops.Add,
    "average_pool": ops.AveragePool,
    "clip": ops.Clip,
    "concatenate": ops.Concatenate,
    "constant": ops.Constant,
    "convolution": ops.Convolution,
    "curve": ops.Curve,
    "dense": ops.Dense,
    "depthwise": ops.Depthwise,
    "dequantise": ops.Dequantise,
    "lookup": ops.Lookup,
    "max_pool": ops.MaxPool,
    "mean": ops.Mean,
    "multiply": ops.Multiply,
    "pad": ops.Pad,
    "prelu": ops.Prelu,
    "quantise": ops.Quantise,
    "reshape": ops.Reshape,
    "slice": ops.Slice,
    "softmax": ops.Softmax,
    "table_softmax": ops.TableSoftmax,
    "take": ops.Take,
    "transpose": ops.Transpose,
}
NAME_OF = {kind: name for name, kind in OPERATIONS.items()}

_HEADER = struct.Struct("<5sBI")  # START, the version, and the bytes of text
_CHECKSUM = struct.Struct("<I")
_WHOLE_TYPES, _REAL_TYPES = ("int8", "int16", "int32", "int64"), ("float32", "float64")
_INFINITIES = "inf", "-inf"  # which JSON lacks


class Newer(ValueError):
    def __init__(self) -> None:
        super().__init__("is in a newer format: update micronn")


def pack(model: Any) -> bytes:
    """The contents of the file."""
    writer = _Writer()
    described = writer.encoded(model)
    document = {"tensors": list(map(writer.fields_of, writer.tensors)), "model": described}
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    data = _HEADER.pack(START, VERSION, len(text)) + text + writer.numbers
    return data + _CHECKSUM.pack(zlib.adler32(data))


def unpack(data: bytes, kind: type[Saved]) -> Saved:
    """Only the types are checked. A ValueError has what to say after the file's name."""
    text, numbers = parts_of(data)
    try:
        document, reader = json.loads(text), _Reader(numbers)
        reader.tensors = [reader.instance(each, Tensor) for each in document["tensors"]]
        return reader.instance(document["model"], kind)
    except Newer:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ValueError(f"is damaged: {error}") from None


def parts_of(data: bytes) -> tuple[bytes, bytes]:
    """The text and the numbers of a file that is whole."""
    body, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    if len(body) < _HEADER.size or checksum != _CHECKSUM.pack(zlib.adler32(body)):
        raise ValueError("is damaged or truncated")
    _, version, length = _HEADER.unpack_from(body)
    if version != VERSION:
        raise Newer
    return body[_HEADER.size :][:length], body[_HEADER.size + length :]


class _Writer:
    def __init__(self) -> None:
        self.tensors: dict[Tensor, int] = {}
        self.numbers = bytearray()

    def encoded(self, value: Any) -> Any:
        match value:
            case Tensor():
                return self.tensors.setdefault(value, len(self.tensors))
            case Operation():
                return {"kind": NAME_OF[type(value)], **self.fields_of(value)}
            case np.ndarray():
                return self._array(value)
            case np.generic():
                return self.encoded(value.item())
            case list() | tuple():
                return list(map(self.encoded, value))
            case float() if math.isinf(value):
                return str(value)
        return self.fields_of(value) if is_dataclass(value) else value

    def fields_of(self, value: Any) -> dict[str, Any]:
        return {field.name: self.encoded(getattr(value, field.name)) for field in fields(value)}

    def _array(self, values: np.ndarray) -> dict[str, Any]:
        """In the narrowest type that loses nothing."""
        for name in _REAL_TYPES if values.dtype.kind == "f" else _WHOLE_TYPES:
            with np.errstate(over="ignore"):
                stored = values.astype(np.dtype(name).newbyteorder("<"))
            if np.array_equal(stored, values):
                break
        self.numbers += stored.tobytes()
        return {"type": name, "shape": values.shape, "at": len(self.numbers) - stored.nbytes}


class _Reader:
    def __init__(self, numbers: bytes) -> None:
        self.tensors: list[Tensor] = []
        self._numbers, self._position = numbers, 0

    def instance(self, found: Any, kind: Any) -> Any:
        """A field that was added since the file was saved takes its default."""
        types = _field_types(kind)
        if not _typed(found, dict).keys() <= types.keys():
            raise Newer
        return kind(**{name: self._decoded(value, types[name]) for name, value in found.items()})

    def _decoded(self, found: Any, kind: Any) -> Any:
        origin, parts = get_origin(kind) or kind, get_args(kind)
        if origin is UnionType:
            options = [part for part in parts if part is type(found)]
            return self._decoded(found, (options or parts)[0])
        if origin in (list, tuple):
            if origin is list or parts[-1] is ...:
                parts = parts[:1] * len(_typed(found, list))
            pairs = zip(_typed(found, list), parts, strict=True)
            return origin(self._decoded(*pair) for pair in pairs)
        if origin is np.ndarray:
            return self._array(**_typed(found, dict))
        if kind is Tensor:
            return self.tensors[_typed(found, int)]
        if kind is Operation:
            if (name := _typed(found, dict).pop("kind")) not in OPERATIONS:
                raise Newer
            return self.instance(found, OPERATIONS[name])
        if kind is float and (type(found) is int or found in _INFINITIES):
            return float(found) if found in _INFINITIES else _typed(found, int)
        is_plain = kind in (bool, float, int, str, NoneType)
        return _typed(found, kind) if is_plain else self.instance(found, kind)

    def _array(self, type: str, shape: list[int], at: int) -> np.ndarray:
        # Arrays follow one another, so a small file cannot ask for much memory.
        if type not in _WHOLE_TYPES + _REAL_TYPES or at != self._position or min([0, *shape]) < 0:
            raise ValueError("an array is out of place")
        stored = np.dtype(type).newbyteorder("<")
        values = np.frombuffer(self._numbers, stored, math.prod(shape), at).reshape(shape)
        self._position += values.nbytes
        with np.errstate(invalid="ignore"):
            return values.astype(float if type in _REAL_TYPES else np.int64)


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _typed(found: Any, kind: Any) -> Any:
    if type(found) is not kind or (kind is int and abs(found) >= 2**62):
        raise ValueError(f"{found!r:.40} is no {kind.__name__}")
    return found
