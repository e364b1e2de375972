"""One operator of a file, with what its translation needs to know."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import tflite
from tflite import ActivationFunctionType as Fused

from host_tools.graph.builder import GraphBuilder
from host_tools.graph.shapes import Batch, MixedBatch, Shape
from host_tools.graph.tensors import Coding, Tensor
from host_tools.importers.litert.arithmetic import code_limits
from host_tools.importers.litert.schema import Format, Known, Operator

CLAMPS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_0_TO_1": (0, 1),
    "RELU_N1_TO_1": (-1, 1),
}
_ARITHMETIC_OPTIONS = {
    "ADD": tflite.AddOptions,
    "DIV": tflite.DivOptions,
    "MUL": tflite.MulOptions,
    "SUB": tflite.SubOptions,
}
_FUSED_NAMES = {code: name for name, code in vars(Fused).items() if name.isupper()}


@dataclass(frozen=True)
class Live:
    """Numbers that depend on the input: one sample's `tensor`, of a batch that has `shape`.

    After SPACE_TO_BATCH_ND, `blocks` has the dilation. The numbers have not really been moved.
    """

    tensor: Tensor
    shape: Shape
    blocks: tuple[int, ...] = ()


Value: TypeAlias = Live | Known


@dataclass
class Step:
    operator: Operator
    inputs: list[Value | None]
    source: Format  # of its first input
    format: Format  # of its first output
    coding: Coding | None  # of that output, if the graph keeps its codes
    builder: GraphBuilder
    batch: Batch

    @property
    def name(self) -> str:
        return self.operator.name

    @property
    def x(self) -> Live:
        """The first operand."""
        return self.live(0)

    @property
    def lives(self) -> list[Live]:
        return [value for value in self.inputs if isinstance(value, Live)]

    def options(self, kind: type) -> Any:
        return self.operator.options(kind)

    def has(self, place: int) -> bool:
        return place < len(self.inputs) and self.inputs[place] is not None

    def value(self, place: int) -> Value:
        value = self.inputs[place] if self.has(place) else None
        if value is None:
            raise ValueError(f"operand {place + 1} is missing")
        return value

    def values(self) -> list[Value]:
        return [self.value(place) for place in range(max(len(self.inputs), 1))]

    def live(self, place: int) -> Live:
        if not isinstance(value := self.value(place), Live):
            raise ValueError(f"operand {place + 1} must be the data, but is a constant")
        return value

    def known(self, place: int) -> Known:
        if not isinstance(value := self.value(place), Known):
            raise ValueError(f"operand {place + 1} must be a constant, but depends on the input")
        return value

    def integers(self, place: int, count: int | None = None) -> list[int]:
        """An operand that lists sizes, axes or positions."""
        stored = self.known(place).stored
        if stored.dtype.kind != "i" or stored.size > 4096 or count not in (None, stored.size):
            raise ValueError(f"operand {place + 1} must be {count or 'a few'} whole numbers")
        return stored.ravel().tolist()

    def limits(self, options: Any) -> tuple[float, float]:
        """Of the activation that is fused with the operator, in the output's own numbers."""
        name = _FUSED_NAMES.get(options.FusedActivationFunction(), "unknown")
        if name not in CLAMPS:
            raise ValueError(f"a fused {name} activation is not supported")
        return code_limits(CLAMPS[name], self.coding) if self.coding else CLAMPS[name]

    @property
    def arithmetic_limits(self) -> tuple[float, float]:
        kind = _ARITHMETIC_OPTIONS.get(self.name)
        return self.limits(self.options(kind)) if kind else CLAMPS["NONE"]

    def refuse_codes(self) -> None:
        if self.coding:
            raise inexact()

    def view(self, value: Value, axes: Iterable[int]) -> Tensor:
        """A sample's tensor, on which to work along those axes. Count them from its end."""
        shape, axes = value.shape, list(axes)
        share = self.batch.share(shape)
        if any(share[axis:] != shape[axis:] for axis in axes):
            raise MixedBatch(self.batch.size)
        tensor = self.operand(value, shape)
        return self.builder.reshape(tensor, share) if 0 in axes else tensor

    def operand(self, value: Value, shape: Shape) -> Tensor:
        """A sample's tensor, for an operand that is broadcast to `shape`."""
        if isinstance(value, Live):
            return value.tensor
        if self.coding and value.format.is_quantised and value.stored.itemsize == 1:
            codes = self.batch.constant(value.stored, shape)
            return self.builder.constant(codes, value.format.coding)
        return self.builder.constant(self.batch.constant(value.real, shape))


Handler: TypeAlias = Callable[[Step], Live | Sequence[Live]]


def inexact() -> ValueError:
    return ValueError(
        "it is supported on real numbers only; import the float model, or use --dequantize"
    )
