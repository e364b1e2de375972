"""Turns a float network into the integer form."""

from micronn import clamp, require
from micronn_loader import add_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from micronn import Floats, Network, Rows
    from micronn_integer import IntegerNetwork, Layer

_integer = add_on("micronn_integer")
_weights = add_on("micronn_weights")


def quantize(net: "Network", xs: "Rows", bits: int) -> "IntegerNetwork":
    """What Network.quantize does."""
    if xs is not None:
        net.calibrate(xs)
    require(net.ranges, "quantize needs sample inputs, to calibrate its ranges")
    *hidden, output = net.activations
    model = _integer.IntegerNetwork(net.sizes, None, hidden, output, labels=net.labels, bits=bits)
    model.notes, model.frozen = net.notes, net.frozen

    # A float layer's inputs are `origins` plus `steps` times the integer layer's.
    origins, steps = _scale_inputs(net, model)
    for layer, (rows, biases), ranges in zip(model.layers, net.get_weights(), net.ranges[1:]):
        biases = [bias + sum(_times(row, origins)) for row, bias in zip(rows, biases)]
        rows = [_times(row, steps) for row in rows]
        if layer is model.layers[-1]:
            _set_output(net, model, rows, biases)
        else:
            origins, steps = [], _set_hidden(model, layer, rows, biases, ranges)
    return model


def _times(left: "Floats", right: "Floats") -> "Floats":
    return [a * b for a, b in zip(left, right)]


def _room(model: "IntegerNetwork") -> float:
    # A 16-bit weight may double as it learns.
    return 2 if model.bits == 16 else 1.01


def _scale_inputs(net: "Network", model: "IntegerNetwork") -> "tuple[Floats, Floats]":
    origins, steps = [], []
    for i, (low, high) in enumerate(zip(*net.ranges[0])):
        offset, scale = net.input_offset[i], net.input_scale[i]
        centre = clamp(offset, low, high)
        reach = max(high - centre, centre - low) or 1 / scale
        origin, step = _weights.set_scaling(model, model.input_layer, i, centre, reach)
        origins.append((origin - offset) * scale)
        steps.append(step * scale)
    return origins, steps


def _finest_step(model: "IntegerNetwork", layer: "Layer", row: "Floats") -> float:
    # A sum can be no finer than its largest weight allows.
    step = max(map(abs, row)) * _room(model) / (2**layer.weight_bits - 1)
    return max(step, 2**-layer.sum_point) if layer.is_bounded else step


def _peak(ranges: "Rows") -> float:
    lows, highs = ranges
    return max(max(highs), -min(lows)) or 1


def _set_hidden(
    model: "IntegerNetwork", layer: "Layer", rows: "Rows", biases: "Floats", ranges: "Rows"
) -> "Floats":
    # Returns what 1 stands for in each unit's value.
    peak, steps = _peak(ranges), []
    for unit, (low, high) in enumerate(zip(*ranges)):
        step = _finest_step(model, layer, rows[unit])
        if not layer.is_bounded:  # leave the value room to double
            step = max(step, 2 * max(high, -low, peak / 4) / layer.high)
        row = [weight / step for weight in rows[unit]]
        _weights.set_row(model, layer, unit, row, biases[unit] / step, _room(model))
        steps.append(2**-layer.point if layer.is_bounded else step)
    return steps


def _set_output(net: "Network", model: "IntegerNetwork", rows: "Rows", biases: "Floats") -> None:
    # The scaling of the targets is folded into this layer.
    layer, peak = model.layers[-1], _peak(net.ranges[-1])
    is_linear = layer.activation == "linear"
    steps = [_finest_step(model, layer, row) for row in rows]
    if model.labels:  # rival classes share a scale
        steps, peak = [max(steps)] * len(rows), max(peak, 2)
    for unit, (low, high) in enumerate(zip(*net.ranges[-1])):
        bias, step = biases[unit], steps[unit]
        offset, scale = net.output_offset[unit], net.output_scale[unit]
        require(is_linear or (offset, scale) == (0, 1), "only linear outputs scale")
        if model.labels or not is_linear:
            low, high = -peak, peak
        centre = (low + high) / 2 * scale + offset
        reach = 4 if layer.is_bounded else max(high - low, step * 2**15) * scale or 1
        origin, target_step = _weights.set_scaling(model, model.target_layer, unit, centre, reach)
        if not layer.is_bounded:
            bias += (offset - origin) / scale
            step = target_step / scale
        row = [weight / step for weight in rows[unit]]
        _weights.set_row(model, layer, unit, row, bias / step, _room(model))
