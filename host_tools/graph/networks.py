"""The graph of an integer network."""

from typing import Any

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.operations import Graph, Integers, Operation, Tensor
from micronn_integer import IntegerNetwork, Layer

_WORD_BITS = 31
_SUM_BITS = 30  # of a sum of products, with or without its bias


def graph_of(model: IntegerNetwork) -> Graph:
    """The operations that give the same bits as the model's forward_fixed and predict."""
    operations: list[Operation] = []

    def add(kind: type[Operation], name: str, x: Tensor, bits: int, *fields: Any) -> Tensor:
        operations.append(kind((x,), Tensor(name, x.shape, bits), *fields))
        return operations[-1].output

    def slots(layer: Layer) -> tuple[Integers, ...]:
        return tuple(np.array(layer.slots_in(t), np.int64) for t in (model.offsets, model.shifts))

    readings = Tensor("readings", (model.sizes[0],), _WORD_BITS)
    inputs = model.input_layer
    x = add(ops.Scale, "the inputs", readings, inputs.high.bit_length(), *slots(inputs))
    choice = None
    for number, layer in enumerate(model.layers, 1):
        name, (biases, shifts) = f"layer {number}", slots(layer)
        sums = Tensor(name, (layer.size,), _SUM_BITS)
        operations.append(ops.Dense((x,), sums, _weights(model, layer), layer.weight_bits))
        x = add(ops.Rescale, name, sums, max(_SUM_BITS - int(shifts.min()), 0), biases, shifts)
        below_zero = "linear" if layer.is_bounded else layer.activation
        x = add(ops.Saturate, name, x, layer.high.bit_length(), below_zero)
        if layer is model.layers[-1] and model.labels:
            choice = Tensor("the class", (), layer.size.bit_length())
            operations.append(ops.Choose((x,), choice))
        if layer.activation == "softmax":
            x = add(ops.Softmax, name, x, layer.point + 1)
        elif layer.is_bounded:
            x = add(ops.Squash, name, x, layer.point + 1, layer.activation, layer.point)
    centres, _ = slots(model.target_layer)
    output = add(ops.Offset, "the outputs", x, _SUM_BITS, centres)
    return Graph(tuple(operations), readings, output, choice)


def _weights(model: IntegerNetwork, layer: Layer) -> Integers:
    stored = np.array(model.weights[layer.first_weight : layer.stop_weight], np.int64)
    return stored.reshape(layer.size, -1)[:, : layer.before.size] - 2**layer.weight_bits
