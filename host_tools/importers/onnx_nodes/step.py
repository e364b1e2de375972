"""What a node of an ONNX graph is given, and the kinds of value that pass between nodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from host_tools.graph.builder import GraphBuilder
from host_tools.graph.shapes import Batch, Shape
from host_tools.graph.tensors import Coding, Tensor
from host_tools.importers.formulas import axis_of


@dataclass(frozen=True)
class Data:
    """Numbers that depend on the input. `shape` is the file's, and `tensor` is one sample's."""

    tensor: Tensor
    shape: Shape
    whole: type | None = None  # the file's type, if arithmetic on it would round there
    coding: Coding | None = None  # if the file holds codes, for which `tensor` is the real numbers
    second: Tensor | None = None  # of two classes' scores that mirror each other
    labels: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class Choice:
    """The class that has the highest score."""

    scores: Data
    labels: tuple[Any, ...] | None = None
    last_wins: bool = False  # a tie
    has_margins: bool = False  # for scores


Value: TypeAlias = Data | Choice | np.ndarray
Translation: TypeAlias = Callable[["Step"], Value | Sequence[Value]]
IN_TRAINING = "it is in training mode; call model.eval() before exporting"
_NEEDED: Any = object()


@dataclass(frozen=True)
class Step:
    graph: GraphBuilder
    batch: Batch
    opset: int
    operands: Sequence[Any]  # a Value, or None for one that is left out
    options: dict[str, Any]
    output_count: int = 1

    def on(self, *operands: Any, **options: Any) -> "Step":
        """A part of this step, for another operator's translation to carry out."""
        return replace(self, operands=operands, options=options)

    def moved(self, index: int = 0) -> Data:
        """An operand whose numbers are only moved, so that they may be codes."""
        operand = self.operands[index]
        if isinstance(operand, Choice):
            raise ValueError("nothing may be computed after the class is chosen")
        if not isinstance(operand, Data):
            raise ValueError(f"the data must be its operand {index + 1}")
        return operand

    def data(self, index: int = 0) -> Data:
        if (operand := self.moved(index)).whole:
            raise ValueError("integer arithmetic is not supported")
        return operand

    def constant(self, index: int, default: Any = _NEEDED) -> Any:
        operand = self.operands[index] if index < len(self.operands) else None
        if operand is None and default is not _NEEDED:
            return default
        if not isinstance(operand, np.ndarray):
            raise ValueError(f"its operand {index + 1} must be a constant")
        return operand

    def setting(self, name: str, index: int, default: Any = _NEEDED) -> Any:
        """What old opsets have as an option, and new ones as an operand."""
        return self.options[name] if name in self.options else self.constant(index, default)

    def integers(self, name: str, index: int, default: Any = _NEEDED) -> list[int]:
        return [int(number) for number in np.ravel(self.setting(name, index, default))]

    def sample(self, x: Data) -> Tensor:
        """One sample, with all the file's axes."""
        return self.graph.reshape(x.tensor, self.batch.share(x.shape))

    def along(self, x: Data, axes: Sequence[int]) -> tuple[Tensor, list[int]]:
        """A sample, and where these axes of the file's are in it. None may cross the batch."""
        axes, share = [axis_of(x.shape, axis) for axis in axes], self.batch.share(x.shape)
        for axis in axes:
            if share[axis] != x.shape[axis]:
                raise ValueError(
                    f"it acts along axis {axis} of shape {list(x.shape)}, across a batch's samples"
                )
        tensor = self.sample(x) if 0 in axes else x.tensor
        return tensor, [axis - len(share) + len(tensor.shape) for axis in axes]

    def result(self, tensor: Tensor, shape: Sequence[int], like: Data | None = None) -> Data:
        """A tensor that has this shape in the file. Moved numbers are `like` their source."""
        shape = tuple(map(int, shape))
        if min(shape, default=1) < 1 or math.prod(shape) != tensor.size * self.batch.size:
            raise ValueError(f"shape {list(shape)} does not fit {tensor.size} values a sample")
        tensor = self.graph.reshape(tensor, self.batch.drop(shape))
        return Data(tensor, shape, like.whole, like.coding) if like else Data(tensor, shape)

    def resized(self, x: Data, tensor: Tensor, axes: Sequence[int]) -> Data:
        """`x`, as an operation `along` these of its axes has left it."""
        shape = list(x.shape)
        for axis in axes:
            shape[axis] = tensor.shape[axis_of(x.shape, axis) - len(shape)]
        return self.result(tensor, shape, x)
