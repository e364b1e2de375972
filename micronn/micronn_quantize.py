"""Turns a float network into the integer form, with as much precision as it needs."""

from micronn import by_position, require
from micronn_loader import add_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from micronn import Floats, Network, Rows
    from micronn_integer import IntegerNetwork, Layer

_integer = add_on("micronn_integer")
_weights = add_on("micronn_weights")
_ranges = add_on("micronn_ranges")
_gain = add_on("micronn_gain")

PRECISIONS = {8: (1,), 16: (1, 2, 3)}
NEGLIGIBLE_LOSS = 0.003  # of accuracy, or of a regressor's range
ALLOWED_LOSS = 0.01
_GROSS_LOSS = 0.05
_LATE_LIMIT = ALLOWED_LOSS  # what saturating late counts as: bearable only if nothing does better

# What one step of learning may do to a trained model.
_VALUE_STEP = 0.04  # the share of a regressor's error that it takes away
_CLASS_STEP = 0.02  # the share of their spread by which it moves the classes' scores
_LONGEST_STEP = 0.5  # in those scores, whatever their spread
_JUMP = 0.002  # the share of the spread that the last bit of one weight may be worth


def quantize(net: "Network", xs: "Rows", bits: int) -> "IntegerNetwork":
    """What Network.quantize does."""
    if xs is not None:
        net.calibrate(xs)
    model = best_form(net, bits)[0]
    precision, narrow, wide, _ = _ranges.measured(net)
    loss = narrow if bits == 8 else wide
    if not precision and xs is not None and bits == 8 and _is_trained(net):
        loss = _gross_loss(net, model, by_position(xs))
    advice = "use 16 bits" if bits == 8 else "its weights cancel too finely"
    require(loss <= ALLOWED_LOSS, "%d bits lose %.1f%% of this model: %s", bits, 100 * loss, advice)
    return model


def _gross_loss(net: "Network", model: "IntegerNetwork", xs: "Rows") -> float:
    # A board has time for few rows, which can show only a large loss.
    xs = [xs[row] for row in range(0, len(xs), 1 + len(xs) // 100)]
    if net.classes:
        changed = sum(net.predict(x) != model.predict(x) for x in xs)
        loss = changed / len(xs) if changed > 1 else 0
    else:
        loss = 0
        for wanted, got in zip(zip(*map(net.forward, xs)), zip(*map(model.forward, xs))):
            worst = max(abs(a - b) for a, b in zip(wanted, got))
            loss = max(loss, worst / (max(wanted) - min(wanted) or 1e30))
    return loss if loss > _GROSS_LOSS else 0


def best_form(net: "Network", bits: int) -> "tuple[IntegerNetwork, float]":
    """The quickest form that should lose nothing, going by any measurement on the desktop."""
    require(bits in PRECISIONS, "bits must be 8 or 16")
    measured = _ranges.measured(net)[0] if bits == 16 else 0
    for precision in PRECISIONS[bits][max(measured - 1, 0) :]:
        model = None  # which makes room for the next
        model, loss = form(net, bits, precision)
        if loss < (_GROSS_LOSS if measured else NEGLIGIBLE_LOSS):  # weights may have been edited
            break
    return model, loss  # type: ignore[return-value]


def form(net: "Network", bits: int, precision: int) -> "tuple[IntegerNetwork, float]":
    """An integer form, and an estimate of what it loses."""
    require(net.ranges, "quantize needs sample inputs, to calibrate its ranges")
    _ranges.set_limits(net)  # which follow any change to its scaling or labels
    rounding = _Rounding(net, bits, precision)
    model = rounding.model
    gains, spread = (
        _gain.Gains(model, net.ranges, _energies(net, model)),
        _spread(net, model) / rounding.flattening,
    )
    if model.learner and _is_trained(net):
        model.paces = gains.paces(*_safe_step(model, spread, _ranges.measured(net)[3]))
    model.settle()
    # A class is lost only where the error outweighs its lead; a regressor's worst error counts.
    loss = (2 if model.classes else 4) * gains.noise() / spread
    return model, max(loss, rounding.loss)


def _is_trained(net: "Network") -> bool:
    return bool(net.steps or net.header()[1] & 1)  # the flag of a settled scaling


def _safe_step(model: "IntegerNetwork", spread: float, pace: float) -> "tuple[float, float]":
    # The share of an error that a step may take away, and what one bit of a weight may be worth.
    if model.activations[-1] in ("softmax", "sigmoid"):
        return min(max(spread, 2) * _CLASS_STEP, _LONGEST_STEP) * pace, _JUMP * spread
    doubt = 1 if len(model.layers) < 3 else 4  # the gain of a deep network is less well known
    return _VALUE_STEP / doubt * pace, _JUMP * spread * pace * pace


def _energies(net: "Network", model: "IntegerNetwork") -> "Floats":
    # The usual sum of the squares of each layer's inputs, in the units of learning.
    limits = _ranges.input_limits(net)
    stages = [[((a + b) / 2, (b - a) / 8) for a, b in limits]]  # each value's zero, and its unit
    for k, layer in enumerate(model.layers[:-1]):
        stages.append(
            [(0, 1 if layer.is_bounded else _ranges.layer_limit(net, k) / 16)] * layer.size
        )
    energies = []
    for (lows, highs), stage in zip(net.ranges, stages):
        total = 0.0
        for low, high, (zero, unit) in zip(lows, highs, stage):
            # Most values are nearer to zero than the middle of their range is.
            nearest = min(max(low - zero, 0), high - zero)
            total += (nearest / unit) ** 2 + ((high - low) / unit / 3) ** 2
        energies.append(total)
    return energies


def _spread(net: "Network", model: "IntegerNetwork") -> float:
    # How far the outputs, or the classes' scores, range. That is in the units of learning.
    (lows, highs), layer = net.ranges[-1], model.layers[-1]
    if model.classes and layer.is_bounded:
        # Scores far apart are those of rare or clear cases, and say nothing of the close ones.
        is_softmax = layer.activation == "softmax"
        return min(max(max(highs) - min(lows), 0.01), 100) if is_softmax else 20
    spreads = [
        abs((high - low) * scale) * 2 ** (point - 12 - layer.fine_bits + spare)
        for low, high, scale, point, spare in zip(
            lows, highs, net.output_scale, model.points, model.spare_bits(model.target_layer)
        )
    ]
    return min([spread for spread in spreads if spread] or [1])


def _times(left: "Floats", right: "Floats") -> "Floats":
    return [a * b for a, b in zip(left, right)]


class _Rounding:
    # Fills a new integer model, whose values saturate where the float network's do.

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
        for unit, (low, high) in enumerate(limits):
            offset, scale = net.output_offset[unit], net.output_scale[unit]
            require(is_scaled or (offset, scale) == (0, 1), "only linear outputs scale")
            row, bias = [weight * scale for weight in rows[unit]], biases[unit] * scale + offset
            rivals = rows if net.labels else [row]  # classes share a scale
            reach = (high - low) / 4  # which set_scaling rounds up to the limits
            if not layer.is_bounded:
                wanted = 2 * reach / (layer.high + 1)
                coarser = self._step(layer, rivals, wanted, _LATE_LIMIT) / wanted
                reach *= 4 / 3 * coarser if coarser > 1 else 1
            targets = model.target_layer
            origin, step = _weights.set_scaling(model, targets, unit, (low + high) / 2, reach)
            if layer.is_bounded:
                step = max(self._curve_step(layer, rivals), self._peak_score() / 2**26)
                self.flattening = step * 2**layer.sum_point
            elif model.precise:
                spare_bits = model.precise.spare_bits
                spare_bits[layer.first + unit] = spare_bits[targets.first + unit]
            self._set_row(layer, unit, row, bias - origin, step)

    def _peak_score(self) -> float:
        lows, highs = self.net.ranges[-1]
        return max(max(highs), -min(lows))
