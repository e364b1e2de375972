"""Rounds a float network's numbers into a new integer model."""

from micronn import require
from micronn_loader import add_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from micronn import Floats, Network, Rows
    from micronn_integer import Layer

_integer = add_on("micronn_integer")
_weights = add_on("micronn_weights")
_ranges = add_on("micronn_ranges")

_LATE_LIMIT = 0.01  # the loss that saturating late counts as: bearable only if nothing does better


def _times(left: "Floats", right: "Floats") -> "Floats":
    return [a * b for a, b in zip(left, right)]


class Rounding:
    """Fills `model`, whose values saturate where the float network's do."""

    def __init__(self, net: "Network", bits: int, precision: int) -> None:
        *hidden, output = net.activations
        self.net = net
        self.model = model = _integer.IntegerNetwork(
            net.sizes, None, hidden, output, 0, net.labels, None, bits, precision
        )
        model.notes, model.frozen = net.notes, net.frozen
        self.room = 2 if bits == 16 else 1.01  # a 16-bit weight may double as it learns
        self.flattening = 1.0  # by which the classes' scores have had to shrink
        self.loss = 0.0  # beside that from rounding

        # A float layer's inputs are `origins` plus `steps` times the integer layer's coarse ones.
        origins, steps = self._scale_inputs()
        for k, (rows, biases) in enumerate(net.get_weights()):
            layer, limit = model.layers[k], _ranges.layer_limit(net, k)
            biases = [bias + sum(_times(row, origins)) for row, bias in zip(rows, biases)]
            rows = [_times(row, steps) for row in rows]
            if layer is model.layers[-1]:
                self._set_output(rows, biases, limit)
            else:
                origins, steps = [], self._set_hidden(layer, rows, biases, limit)

    def _scale_inputs(self) -> "tuple[Floats, Floats]":
        net, model, layer = self.net, self.model, self.model.input_layer
        origins, steps = [], []
        for i, (low, high) in enumerate(_ranges.input_limits(net)):
            origin, step = _weights.set_scaling(model, layer, i, (low + high) / 2, (high - low) / 4)
            origins.append((origin - net.input_offset[i]) * net.input_scale[i])
            steps.append(step * net.input_scale[i])
        stretches = [2 ** (layer.fine_bits - spare) for spare in model.spare_bits(layer)]
        return origins, _times(steps, stretches)

    def _step(self, layer: "Layer", rows: "Rows", wanted: float, loss: float) -> float:
        # In the usual arithmetic, a sum can be no finer than its largest weight allows.
        largest = max(max(map(abs, row)) for row in rows)
        finest = 0 if self.model.precise else largest * self.room / (2**layer.weight_bits - 1)
        if finest > wanted:
            self.loss = max(self.loss, loss)
        return max(finest, wanted)

    def _set_row(self, layer: "Layer", unit: int, row: "Floats", bias: float, step: float) -> None:
        row = [weight / step for weight in row]
        _weights.set_row(self.model, layer, unit, row, bias / step, self.room)

    def _set_hidden(self, layer: "Layer", rows: "Rows", biases: "Floats", limit: float) -> "Floats":
        # Returns what 1 stands for in each unit's coarse value.
        steps = []
        for unit, row in enumerate(rows):
            if layer.is_bounded:
                step = self._curve_step(layer, [row])
            else:  # a coarser one would saturate later than the float form
                step = self._step(layer, [row], limit / (layer.high + 1), _LATE_LIMIT)
            self._set_row(layer, unit, row, biases[unit], step)
            steps.append(2**-layer.point if layer.is_bounded else step * 2**layer.fine_bits)
        return steps

    def _curve_step(self, layer: "Layer", rows: "Rows") -> float:
        # A coarser one flattens the curve. That leaves a step as it is, and a class.
        is_harmless = layer.activation == "step" or (
            layer is self.model.layers[-1] and self.net.labels
        )
        return self._step(layer, rows, 2**-layer.sum_point, _LATE_LIMIT if is_harmless else 1)

    def _set_output(self, rows: "Rows", biases: "Floats", limit: float) -> None:
        # The scaling of the targets is folded into this layer.
        net, model, layer = self.net, self.model, self.model.layers[-1]
        if layer.activation == "softmax":  # what all the classes share would only waste bits
            rows, biases = list(zip(*map(_ranges.centred, zip(*rows)))), _ranges.centred(biases)
        limit = 8 if layer.is_bounded else limit
        is_scaled = _ranges.scales_outputs(net)
        limits = _ranges.output_limits(net) if is_scaled else [(-limit, limit)] * layer.size
        largest = [[max(max(map(abs, row)) for row in rows)]]
        peak = max(max(map(abs, ends)) for ends in net.ranges[-1])
        for unit, (low, high) in enumerate(limits):
            offset, scale = net.output_offset[unit], net.output_scale[unit]
            require(is_scaled or (offset, scale) == (0, 1), "only linear outputs scale")
            row, bias = [weight * scale for weight in rows[unit]], biases[unit] * scale + offset
            rivals = largest if net.classes else [row]  # classes share a scale
            reach = (high - low) / 4  # which set_scaling rounds up to the limits
            if not layer.is_bounded:
                wanted = 2 * reach / (layer.high + 1)
                coarser = self._step(layer, rivals, wanted, _LATE_LIMIT) / wanted
                reach *= 4 / 3 * coarser if coarser > 1 else 1
            targets = model.target_layer
            origin, step = _weights.set_scaling(model, targets, unit, (low + high) / 2, reach)
            if layer.is_bounded:
                step = max(self._curve_step(layer, rivals), peak / 2**26)
                self.flattening = step * 2**layer.sum_point
            elif model.precise:
                spare_bits = model.precise.spare_bits
                spare_bits[layer.first + unit] = spare_bits[targets.first + unit]
            self._set_row(layer, unit, row, bias - origin, step)
