"""The ranges of a float network's values, and the limits at which every form saturates."""

import json
from math import frexp

from micronn import by_position, numbers, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from micronn import Floats, Network, Rows, Vector

_FURTHEST = 10000  # of the readings that count, in spans of the usual ones
_FURTHEST_ALONE = 100  # likewise for a single reading, which is more likely a glitch
UNBOUNDED = "relu", "leaky_relu", "linear"
_NO_LIMIT = 1e38


def calibrate(net: "Network", xs: "Rows") -> None:
    """What Network.calibrate does."""
    xs = by_position(xs)
    require(len(xs), "there are no samples")
    for row, x in enumerate(xs):
        numbers("sample %d" % row, x, net.sizes[0])
    spans = [kept_span([float(x[i]) for x in xs]) for i in range(net.sizes[0])]
    ranges = net.ranges or [[[_NO_LIMIT] * size, [-_NO_LIMIT] * size] for size in net.sizes]
    net.limits = None
    for x in xs:
        x = [min(max(float(value), low), high) for value, (low, high) in zip(x, spans)]
        net.predict(x)
        outputs = [layer.outputs for layer in net.layers]
        if net.activations[-1] == "softmax":  # to which only the scores' differences matter
            outputs[-1] = centred(outputs[-1])
        for values, (lows, highs) in zip([x] + outputs, ranges):
            lows[:] = list(map(min, lows, values))
            highs[:] = list(map(max, highs, values))
    set_ranges(net, ranges)


def centred(values: "Vector") -> "Floats":
    mean = sum(values) / len(values)
    return [value - mean for value in values]


def kept_span(values: "Vector") -> "Floats":
    """The lowest and the highest value. Rare events count, but glitches do not."""
    values = sorted(values)
    trim = (len(values) + 180) // 200
    low, high = values[trim], values[-1 - trim]
    usual = high - low or _NO_LIMIT / _FURTHEST
    kept = [x for x in values if low - _FURTHEST * usual <= x <= high + _FURTHEST * usual]
    if len(kept) > 2 and low - kept[0] > _FURTHEST_ALONE * max(low - kept[1], usual):
        kept.pop(0)
    if len(kept) > 2 and kept[-1] - high > _FURTHEST_ALONE * max(kept[-2] - high, usual):
        kept.pop()
    return [kept[0], kept[-1]]


def set_ranges(net: "Network", ranges: "Rows") -> None:
    """Give a network new ranges. What the desktop measured for the old ones no longer holds."""
    net.ranges = ranges
    set_limits(net)
    if measured(net)[0]:
        notes = json.loads(net.notes)
        for key in "precision", "losses", "pace", "grain", "measured":
            notes.pop(key, None)
        net.notes = json.dumps(notes)


def measured(net: "Network") -> "Rows":
    """What the desktop found: the precision that 16 bits need, or 0 if it has not measured; what
    8 and 16 bits lose; the multiple of the usual pace at which it is safe to learn; and the grain,
    which is below 1 where rare large outputs dwarf the ordinary ones."""
    try:
        notes = json.loads(net.notes)
        narrow, wide = map(float, notes["losses"])
        pace, grain = float(notes.get("pace", 1)), float(notes.get("grain", 1))
        return (1, 2, 3).index(notes["precision"]) + 1, narrow, wide, pace, grain
    except (ValueError, TypeError, KeyError):  # anyone may write the notes
        return 0, 0, 0, 1, 1


def set_limits(net: "Network") -> None:
    """Make the network saturate where its integer form does."""
    scaling = zip(input_limits(net), net.input_offset, net.input_scale)
    stages = [[[(x - offset) * scale for x in pair] for pair, offset, scale in scaling]]
    for k, size in enumerate(net.sizes[1:]):
        limit = layer_limit(net, k)
        stages.append([[-limit, limit]] * size)
    if scales_outputs(net):
        scaling = zip(output_limits(net), net.output_offset, net.output_scale)
        stages[-1] = [
            [(y - offset) / (scale or 1) for y in pair] for pair, offset, scale in scaling
        ]
    net.limits = [[list(map(min, pairs)), list(map(max, pairs))] for pairs in stages]


def scales_outputs(net: "Network") -> bool:
    return net.activations[-1] == "linear" and not net.classes


def input_limits(net: "Network") -> "Rows":
    """A (low, high) for each input, in its own units."""
    return [_limits(1.5, *ends) for ends in zip(net.input_offset, *net.ranges[0])]


def layer_limit(net: "Network", k: int) -> float:
    """The largest size of any value of a layer."""
    lows, highs = net.ranges[k + 1]
    if net.activations[k] not in UNBOUNDED:
        return _NO_LIMIT
    return _limits(2, 0, 0, max(max(highs), -min(lows)))[1]


def output_limits(net: "Network") -> "Rows":
    """A (low, high) for each output of a linear regressor, in the units of the targets."""
    return [
        _limits(3, offset, low * scale + offset, high * scale + offset)
        for offset, scale, low, high in zip(net.output_offset, net.output_scale, *net.ranges[-1])
    ]


def _limits(room: float, centre: float, one_end: float, other_end: float) -> "Floats":
    # The integer form needs a power of two either way, and has only so many bits for the centre.
    centre = sorted([one_end, centre, other_end])[1]
    reach = max(abs(one_end - centre), abs(other_end - centre), abs(centre) / 8192)
    reach = 2 ** frexp(room * reach)[1]
    return [centre - reach, centre + reach]
