"""Puts real numbers into an integer network: its scaling, its weights, and random first ones."""

from array import array
from math import ldexp

from micronn import check_length, numbers, require
from micronn_integer import exponent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from micronn import Floats, Rows
    from micronn_integer import IntegerNetwork, Layer


def set_scaling(
    model: "IntegerNetwork", layer: "Layer", unit: int, centre: float, reach: float
) -> "tuple[float, float]":
    """Make an input or a target saturate 1.5 to 3 times `reach` from `centre`.

    Returns the reading that becomes 0, and the change in it that adds 1.
    """
    wanted = exponent(layer.high >> 14) + 14 if layer.fine_bits else exponent(layer.high)
    wanted -= exponent(1.5 * reach)
    zoom = min(wanted, 28 - exponent(abs(centre) + 1e-10))  # a centre has 28 bits
    require(zoom > -32, "a range beyond 1e12 is too large to quantize")
    model.offsets[layer.first + unit] = offset = int(ldexp(centre, zoom))
    model.shifts[layer.first + unit] = zoom
    if model.precise:
        model.precise.spare_bits[layer.first + unit] = min(wanted - zoom, 27)
    return offset / 2**zoom, 2**-zoom


def set_row(
    model: "IntegerNetwork", layer: "Layer", unit: int, row: "Floats", bias: float, room: float
) -> None:
    """Store a unit's weights, scaled up by as many bits as leave them `room` to grow."""
    zero, precise = 1 << layer.weight_bits, model.precise
    largest = ldexp(max(map(abs, row)), layer.dropped_bits) * room / zero
    shift = -exponent(max(largest, abs(bias) / 2**27, 2**-19))
    factor = 2**shift
    for i, weight in enumerate(row, layer.row_start(unit)):
        weight = ldexp(weight * factor, layer.dropped_bits)
        if precise and precise.fine_weights:
            weight, precise.fine_weights[i] = divmod(round(weight * 16384), 16384)
        model.weights[i] = round(weight) + zero
    # Only the sign counts for step: round off the noise, so that a tie stays a tie.
    if layer.activation == "step":
        shift = layer.weight_bits + 3 - layer.before.fine_bits
    shift = max(shift, precise.least_shift(layer, unit) if precise else 0)
    model.offsets[layer.first + unit] = round(bias * factor) + (1 << shift >> 1 if shift > 0 else 0)
    model.shifts[layer.first + unit] = shift


def randomise(model: "IntegerNetwork", ranges: "Rows", output_ranges: "Rows", seed: int) -> None:
    """Scale a new model for these ranges, and give it the float form's first weights."""
    is_regressor = model.activations[-1] == "linear" and not model.classes
    if not is_regressor:
        require(not output_ranges, "output_ranges needs output='linear' and no labels")
        output_ranges = [(-2, 2)] * model.sizes[-1]
    _cover(model, model.input_layer, "ranges", ranges, 0.5)
    _cover(model, model.target_layer, "output_ranges", output_ranges or (), 1)
    if is_regressor:  # whose error grows if a step overshoots, as it would with many inputs
        model.rate = min(model.rate, 0.5 / sum(model.sizes))
    rows = model.random_rows(seed)
    for layer in model.layers:
        gain = 2 ** (layer.sum_point - layer.before.point)
        for unit in range(layer.size):
            set_row(model, layer, unit, [weight * gain for weight in next(rows)], 0, 8)


def _cover(
    model: "IntegerNetwork", layer: "Layer", what: str, ranges: "Rows", share: float
) -> None:
    check_length(what, ranges, layer.size)
    for unit, pair in enumerate(ranges):
        low, high = array("f", numbers("a range", pair, 2))  # as a board holds them
        require(low < high, "%r is not a range from low to high", pair)
        set_scaling(model, layer, unit, (low + high) / 2, (high - low) * share)
