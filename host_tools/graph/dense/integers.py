"""The graph of an integer network."""

from typing import Any

import numpy as np

from host_tools.graph.dense import operations as ops
from host_tools.graph.tensors import Graph, Integers, Operation, Tensor
from micronn_integer import IntegerNetwork, Layer

_WORD_BITS = 31
_SUM_BITS = 30  # of a sum of products, with or without its bias


def graph_of(model: IntegerNetwork, learns: bool = False) -> Graph:
    """The operations that give the same bits as the model's forward_fixed and predict.

    If it `learns`, its numbers will change, so no tensor's bits count on them.
    """
    operations: list[Operation] = []

    def add(kind: type[Operation], name: str, x: Tensor, bits: int, *fields: Any) -> Tensor:
        operations.append(kind((x,), Tensor(name, x.shape, bits), *fields))
        return operations[-1].output

    def slots(layer: Layer) -> tuple[Integers, ...]:
        return _slots(layer, model.offsets), _slots(layer, model.shifts)

    readings = Tensor("readings", (model.sizes[0],), _WORD_BITS)
    inputs = model.input_layer
    x = add(ops.Scale, "the inputs", readings, inputs.high.bit_length(), *slots(inputs))
    choice, precise = None, model.precise
    if precise:
        spare, none = _slots(inputs, precise.spare_bits), np.zeros(inputs.size, np.int64)
        x = add(ops.PreciseRescale, "the inputs", x, x.bits, none, -spare, none, "linear")
    for number, layer in enumerate(model.layers, 1):
        name, (biases, shifts) = f"layer {number}", slots(layer)
        sums = Tensor(name, (layer.size,), _SUM_BITS)
        weights, bits = _rows(layer, model.weights) - 2**layer.weight_bits, layer.high.bit_length()
        below_zero = "linear" if layer.is_bounded else layer.activation
        if precise:
            fine = _rows(layer, precise.fine_weights) if precise.fine_weights else None
            widths = layer.before.fine_bits, layer.dropped_bits
            operations.append(ops.PreciseDense((x,), sums, weights, fine, *widths))
            spare = _slots(layer, precise.spare_bits)
            x = add(ops.PreciseRescale, name, sums, bits, biases, shifts, spare, below_zero)
        else:
            operations.append(ops.Dense((x,), sums, weights, layer.weight_bits))
            bits_left = _SUM_BITS if learns else max(_SUM_BITS - int(shifts.min()), 0)
            x = add(ops.Rescale, name, sums, bits_left, biases, shifts)
            x = add(ops.Saturate, name, x, bits, below_zero)
        if layer is model.layers[-1] and model.labels:
            choice = Tensor("the class", (), layer.size.bit_length())
            operations.append(ops.Choose((x,), choice))
        if layer.activation == "softmax":
            x = add(ops.Softmax, name, x, layer.point + 1)
        elif layer.is_bounded and layer.fine_bits:
            x = add(ops.PreciseSquash, name, x, layer.point + layer.fine_bits + 1, layer.activation)
        elif layer.is_bounded:
            x = add(ops.Squash, name, x, layer.point + 1, layer.activation, layer.point)
    centres, _ = slots(model.target_layer)
    output = add(ops.Offset, "the outputs", x, _SUM_BITS, centres)
    return Graph(tuple(operations), readings, output, choice)


def _slots(layer: Layer, buffer: Any) -> Integers:
    return np.array(layer.slots_in(buffer), np.int64)


def _rows(layer: Layer, weights: Any) -> Integers:
    stored = np.array(weights[layer.first_weight : layer.stop_weight], np.int64)
    return stored.reshape(layer.size, -1)[:, : layer.before.size]
