"""Applies rules, each of which replaces one operation with something better."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import apply
from host_tools.graph.tensors import Graph, Operation, Tensor

ONE_AT_A_TIME = ops.Add, ops.Clip, ops.Curve, ops.Multiply, ops.Prelu  # they mix no places


class Rewriter(GraphBuilder):
    """The new graph so far. A rule never changes what is there, and what it bypasses is dropped."""

    def __init__(self, source: Tensor) -> None:
        super().__init__(source)
        self.readers: Counter[Tensor] = Counter()

    def sole_maker(self, x: Tensor) -> Operation | None:
        """The operation that makes `x`, unless another reader would need it to stay as well."""
        return self.makers.get(x) if self.readers[x] <= 1 else None

    def before_reshape(self, x: Tensor) -> Tensor:
        maker = self.sole_maker(x)
        return maker.inputs[0] if isinstance(maker, ops.Reshape) else x


Rule: TypeAlias = Callable[[Rewriter, Operation], Tensor | None]  # None where it does not apply


def rewritten(graph: Graph, rules: Sequence[Rule]) -> Graph:
    """Sweep the graph until no rule applies."""
    has_changed = True
    while has_changed:
        has_changed, new = False, Rewriter(graph.input)
        readers = Counter(x for operation in graph.operations for x in operation.inputs)
        readers[graph.output] += 1
        tensors = {graph.input: graph.input}
        for old in graph.operations:
            operation = replace(old, inputs=tuple(tensors[x] for x in old.inputs))
            better = next(filter(None, (rule(new, operation) for rule in rules)), None)
            has_changed |= better is not None
            tensors[old.output] = better or _kept(new, operation)
            new.readers[tensors[old.output]] += readers[old.output]
        graph = new.graph(tensors[graph.output])
    return graph


def _kept(new: Rewriter, operation: Operation) -> Tensor:
    if isinstance(operation, ops.Reshape):
        return new.reshape(operation.inputs[0], operation.output.shape)
    return new.copy(operation, operation.inputs)


def constant_values(graph: GraphBuilder, x: Tensor) -> np.ndarray | None:
    maker = graph.makers.get(x)
    return maker.values if isinstance(maker, ops.Constant) else None


def fold_constants(new: Rewriter, operation: Operation) -> Tensor | None:
    known = [values for x in operation.inputs if (values := constant_values(new, x)) is not None]
    if not known or len(known) < len(operation.inputs):
        return None
    result = apply(operation, *(values[None] for values in known))
    return new.constant(result[0], operation.output.coding)
