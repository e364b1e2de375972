"""A model that is a graph: it runs in NumPy here, and compiled on a board."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.evaluator import evaluate
from host_tools.graph.tensors import Graph, Integers, Reals, Tensor

_BLOCK_VALUES = 2_000_000


@dataclass
class GraphModel:
    """`x` is flat, in the order of the source model's input, and in real units."""

    graph: Graph
    labels: list[str | int] | None = None
    boundary: float = 0.5  # above which a single output means the second label
    notes: str = field(default="", repr=False)

    @property
    def sizes(self) -> list[int]:
        """How many inputs and outputs it has."""
        return [self.graph.input.size, self.graph.output.size]

    @property
    def bits(self) -> int:
        """8 or 16 for an integer graph, and 0 for one that has any real arithmetic."""
        first, *middle, last = self.graph.operations
        is_framed = isinstance(first, ops.Quantise) and isinstance(last, ops.Dequantise)
        if not is_framed or not all(operation.output.coding for operation in middle):
            return 0
        return 8 if first.output.codes.count <= 256 else 16

    @property
    def output_codes(self) -> Tensor:
        """Of an integer graph."""
        return self.graph.operations[-1].inputs[0]

    def run(self, rows: np.ndarray, tensor: Tensor | None = None) -> np.ndarray:
        """The outputs, or another tensor, as [row, place], for finite readings as [row, input]."""
        tensor = tensor or self.graph.output
        size = max(_BLOCK_VALUES // sum(op.output.size for op in self.graph.operations), 1)
        blocks = (rows[start : start + size] for start in range(0, len(rows), size))
        results = [evaluate(self.graph, block)[tensor] for block in blocks]
        return np.concatenate(results).reshape(len(rows), -1)

    def classes(self, outputs: Reals) -> Integers:
        """For each row of outputs, the index of its label."""
        if outputs.shape[1] == 1:
            return (outputs[:, 0] > self.boundary).astype(np.int64)
        return outputs.argmax(axis=1)

    def forward(self, x: Sequence[float]) -> list[float]:
        """All the outputs."""
        return self.run(self._row(x))[0].tolist()

    def forward_fixed(self, x: Sequence[float]) -> list[int]:
        """An integer graph's output codes."""
        if not self.bits:
            raise ValueError("only an integer graph has output codes: quantize it first")
        return self.run(self._row(x), self.output_codes)[0].tolist()

    def predict(self, x: Sequence[float]) -> Any:
        """A classifier's label, or a regressor's value or list of values."""
        outputs = self.forward(x)
        if self.labels:
            return self.labels[self.classes(np.array([outputs]))[0]]
        return outputs if len(outputs) > 1 else outputs[0]

    def _row(self, x: Any) -> Reals:
        try:
            row = np.array(memoryview(x) if isinstance(x, bytes) else x)
        except ValueError:
            row = np.array(None)
        if not row.ndim or row.dtype.kind not in "biuf":
            raise ValueError("x must be a sequence of numbers")
        if row.size != self.sizes[0]:
            raise ValueError(f"x has {row.size} values, but {self.sizes[0]} are needed")
        if not np.isfinite(row).all():
            raise ValueError("x holds NaN or infinity")
        return row.astype(float).reshape(1, -1)
