"""Turns a float network into the integer form, with as much precision as it needs."""

from micronn import by_position, require
from micronn_loader import add_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from micronn import Floats, Network, Rows
    from micronn_integer import IntegerNetwork

_rounding = add_on("micronn_rounding")
_ranges = add_on("micronn_ranges")
_gain = add_on("micronn_gain")

PRECISIONS = {8: (1,), 16: (1, 2, 3)}
NEGLIGIBLE_LOSS = 0.003  # of accuracy, or of a regressor's range
ALLOWED_LOSS = 0.01  # on the way to a board
_GROSS_LOSS = 0.05  # which `quantize` itself refuses

# What one step of learning may do to a trained model.
_VALUE_STEP = 0.04  # the share of a regressor's error that it takes away
_CLASS_STEP = 0.02  # the share of their spread by which it moves the classes' scores
_LONGEST_STEP = 0.5  # in those scores, whatever their spread
_DEEP_DOUBT = 3  # a deep regressor's steps are shorter, as its gain is less well known
_JUMP = 0.002  # the share of the spread that the last bit of one weight may be worth


def quantize(net: "Network", xs: "Rows", bits: int) -> "IntegerNetwork":
    """What Network.quantize does."""
    if xs is not None:
        net.calibrate(xs)
    model, estimate = best_form(net, bits)
    precision, narrow, wide = _ranges.measured(net)[:3]
    loss = narrow if bits == 8 else wide
    is_doubtful = not precision and estimate > ALLOWED_LOSS and _is_trained(net)
    if is_doubtful and xs is not None:
        loss = _loss_on(net, model, by_position(xs))
    advice = "use 16 bits" if bits == 8 else "its weights cancel too finely"
    require(loss <= _GROSS_LOSS, "%d bits lose %.1f%% of this model: %s", bits, 100 * loss, advice)
    return model


def _loss_on(net: "Network", model: "IntegerNetwork", xs: "Rows") -> float:
    # A board has time for few rows, which can show only a large loss.
    xs = [xs[row] for row in range(0, len(xs), 1 + len(xs) // 100)]
    if net.classes:
        changed = sum(net.predict(x) != model.predict(x) for x in xs)
        return changed / len(xs) if changed > 1 else 0
    loss = 0.0
    for wanted, got in zip(zip(*map(net.forward, xs)), zip(*map(model.forward, xs))):
        worst = max(abs(a - b) for a, b in zip(wanted, got))
        loss = max(loss, worst / (max(wanted) - min(wanted) or 1e30))
    return loss


def best_form(net: "Network", bits: int) -> "tuple[IntegerNetwork, float]":
    """The quickest form that should lose nothing, going by any measurement on the desktop."""
    require(bits in PRECISIONS, "bits must be 8 or 16")
    measured = _ranges.measured(net)[0] if bits == 16 else 0
    for precision in PRECISIONS[bits][max(measured - 1, 0) :]:
        model = None  # which makes room for the next
        model, loss = form(net, bits, precision)
        # The estimate is about twice the truth. Since a measurement, weights may have been edited.
        if loss < (_GROSS_LOSS if measured else 2 * NEGLIGIBLE_LOSS):
            break
    return model, loss  # type: ignore[return-value]


def form(net: "Network", bits: int, precision: int) -> "tuple[IntegerNetwork, float]":
    """An integer form, and an estimate of what it loses."""
    require(net.ranges, "quantize needs sample inputs, to calibrate its ranges")
    _ranges.set_limits(net)  # which follow any change to its scaling or labels
    rounding = _rounding.Rounding(net, bits, precision)
    model = rounding.model
    gains = _gain.Gains(model, net.ranges, usual_energies(net))
    spread = _spread(net, model) / rounding.flattening
    if model.learner and _is_trained(net):
        model.paces = gains.paces(*_safe_step(net, spread))
    model.settle()
    # A class is lost only where the error outweighs its lead; a regressor's worst error counts.
    loss = (2 if model.classes else 4) * gains.noise() / spread
    return model, max(loss, rounding.loss)


def _is_trained(net: "Network") -> bool:
    return bool(net.steps or net.header()[1] & 1)  # the flag of a settled scaling


def _safe_step(net: "Network", spread: float) -> "tuple[float, float]":
    # The share of an error that a step may take away, and what one bit of a weight may be worth.
    pace, grain = _ranges.measured(net)[3:]
    if net.activations[-1] in ("softmax", "sigmoid"):
        step = min(max(spread, 2) * _CLASS_STEP, _LONGEST_STEP)
        return step * crowd_of(net) * pace, _JUMP * spread
    doubt = 1 if len(net.layers) < 3 else _DEEP_DOUBT
    return _VALUE_STEP / doubt * pace, _JUMP * spread * grain * grain


def crowd_of(net: "Network") -> float:
    """How many times as long a step may be, because it leaves most of many classes alone."""
    return min(max(net.sizes[-1] / 3, 1), 3)


def learning_units(net: "Network") -> "Rows":
    """For the inputs of each layer, the (zero, unit) in which the integer form learns from them."""
    stages = [[((a + b) / 2, (b - a) / 8) for a, b in _ranges.input_limits(net)]]
    for k, name in enumerate(net.activations[:-1]):
        unit = _ranges.layer_limit(net, k) / 16 if name in _ranges.UNBOUNDED else 1
        stages.append([(0, unit)] * net.sizes[k + 1])
    return stages


def usual_energies(net: "Network") -> "Floats":
    """An estimate of the sum of the squares of each layer's inputs, in those units."""
    energies = []
    for (lows, highs), stage in zip(net.ranges, learning_units(net)):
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
