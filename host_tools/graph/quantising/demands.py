"""What the readers of each tensor of a real graph need of its codes, worked out from the end.

A layer can fold any scale and shift of its input's channels into its own weights. Each channel
that only layers read may therefore have all the codes to itself, whatever its units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import apply
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.passes.affines import Affine, affine_or_clamp
from host_tools.graph.quantising.integers import keeps_coding
from host_tools.graph.quantising.spans import useful_spans
from host_tools.graph.tensors import Graph, Operation, Reals, Tensor
from host_tools.graph.weights import by_unit, is_padded

TOP = 255  # the highest code of a byte. Finer codes split each of its steps into 2, 4 ... 256.
FINEST = 256

_OUTPUT_ROOM = 3
_LEAST_IMPORTANCE = 1 / 16  # so that a channel that calibration found dead can still come alive
_BALANCED_TOPS = 2**34  # a layer's inputs times the square of their top code, leaving weights room


@dataclass
class Survey:
    """What calibration saw at each place of a tensor."""

    lows: Reals
    highs: Reals
    means: Reals


@dataclass(frozen=True)
class Demand:
    """For each place, the values that must not saturate, and the one that must be the zero code.

    A place that nothing reads has no values, and an anchor of NaN is free. If it `is_plain`, codes
    must stand for real numbers just as their coding says. Its codes may span up to `widest` at
    little cost, since other places matter more.
    """

    lows: Reals
    highs: Reals
    anchors: Reals
    is_plain: bool = False
    fineness: int = FINEST  # at most
    widest: Reals | float = math.inf  # or infinity if nothing is known

    def __or__(self, other: "Demand") -> "Demand":
        fineness = min(self.fineness, other.fineness)
        if self.is_plain != other.is_plain:
            return replace(self if self.is_plain else other, fineness=fineness)
        lows, highs = np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs)
        anchors = np.fmax(self.anchors, other.anchors)
        widest = np.minimum(self.widest, other.widest)
        return Demand(lows, highs, anchors, self.is_plain, fineness, widest)


class Demands:
    """`room` is how much wider than its survey a tensor's codes reach.

    At 16 bits, `boost` gives values that many more bits, which their weights then lose.
    """

    def __init__(
        self,
        graph: Graph,
        surveys: dict[Tensor, Survey],
        classifies: bool,
        room: float,
        bits: int,
        boost: int = 0,
    ) -> None:
        self.graph, self.surveys, self.bits, self.boost = graph, surveys, bits, boost
        self._steps = GraphBuilder.after(graph)
        self.room, self.last = room, _last_tensors(graph)
        # A classifier's scores stay whole, as their errors predict its loss.
        self._spans = useful_spans(graph, {graph.input, *(self.last if classifies else ())})
        survey, output = surveys[graph.output], graph.output
        free = Demand(*self._roomy(output, survey.lows, survey.highs), _each(output, math.nan))
        self.of = {output: self._plain(output) if classifies else free}
        for operation in reversed(graph.operations):
            for tensor, demand in self._of_inputs(operation):
                self.of[tensor] = self.of[tensor] | demand if tensor in self.of else demand

    def span(self, tensor: Tensor) -> tuple[float, float]:
        """The lowest and highest of all its places, with room, and with 0 between them."""
        survey, (least, most) = self.surveys[tensor], self._spans[tensor]
        low, high = min(survey.lows.min(), 0), max(survey.highs.max(), 0)
        spare = (self._room_of(tensor) - 1) * (high - low)
        share = np.clip(-low / (high - low or 1), 1 / 4, 3 / 4)  # of that, to go below
        low, high = low - share * spare, high + (1 - share) * spare
        return min(max(low, least), 0), max(min(high, most), 0)

    def plain_span(self, tensor: Tensor) -> tuple[float, float]:
        """Also what plain readers ask, so that the parts of a concatenation share a coding."""
        (low, high), demand = self.span(tensor), self.of[tensor]
        if not demand.is_plain:
            return low, high
        return min(low, demand.lows.min()), max(high, demand.highs.max())

    def channel_spans(self, tensor: Tensor, count: int = 0) -> tuple[Reals, Reals]:
        """What each channel's survey asks for, or that of each of `count` places in turn."""
        return self._roomy(tensor, *_channel_ends(self.surveys[tensor], count))

    def grid_demand(self, tensor: Tensor, count: int = 0) -> Demand | None:
        """Likewise what its readers ask or allow, unless they need it plain."""
        demand, (least, most) = self.of[tensor], self._spans[tensor]
        if demand.is_plain:
            return None
        lows, highs = _channel_ends(demand, count)
        lows, highs = np.where(lows <= highs, (lows, highs), self.channel_spans(tensor, count))
        widest = by_channel(np.min, _each(tensor, demand.widest), count)
        spare = np.where(np.isfinite(widest), np.maximum(widest - (highs - lows), 0), 0)
        below = np.clip(lows - least, 0, spare / 2)
        above = np.clip(most - highs, 0, spare - below)
        return Demand(
            lows - below, highs + above, by_channel(np.fmax.reduce, demand.anchors, count)
        )

    def fineness(self, tensor: Tensor) -> int:
        """Few values come after the last layer, and they keep 16 bits in any graph."""
        is_wide = self.bits == 16 or tensor in self.last
        return self.of[tensor].fineness if is_wide else 1

    def affine(self, operation: Operation) -> Affine | None:
        return affine_or_clamp(self._steps, operation)

    def is_free(self, operation: ops.Limited) -> bool:
        """Whether an affine operation can be left to its readers."""
        return operation.limits == NO_LIMITS and not self.of[operation.output].is_plain

    def _room_of(self, tensor: Tensor) -> float:
        return max(self.room, _OUTPUT_ROOM) if tensor in self.last else self.room

    def _roomy(self, tensor: Tensor, lows: Reals, highs: Reals) -> tuple[Reals, Reals]:
        """Values that end at the least possible, as a ReLU's do, have all their room above."""
        spare, (least, most) = (self._room_of(tensor) - 1) * (highs - lows), self._spans[tensor]
        below = np.where(lows <= least, 0, spare / 2)
        return np.maximum(lows - below, least), np.minimum(highs + spare - below, most)

    def _plain(self, tensor: Tensor, fineness: int = FINEST) -> Demand:
        low, high = self.span(tensor)
        return Demand(_each(tensor, low), _each(tensor, high), _each(tensor, 0), True, fineness)

    def _of_inputs(self, operation: Operation) -> list[tuple[Tensor, Demand]]:
        if not operation.inputs or operation.output not in self.of:
            return []
        x, after = operation.inputs[0], self.of[operation.output]
        if isinstance(operation, ops.Move):
            return list(zip(operation.inputs, _moved_back(operation, after), strict=True))
        if isinstance(operation, ops.Weighted):
            return [(x, self._of_layer(operation))]
        if affine := self.affine(operation):
            return [(affine.x, self._of_affine(operation, affine, after))]

        fineness = _fineness_below(ops.LARGEST_SUM / _partners(operation))
        if keeps_coding(operation):
            fineness = min(fineness, after.fineness)
        if not keeps_channels(operation) or after.is_plain:
            return [(x, self._plain(x, fineness)) for x in operation.inputs]
        is_anchored = isinstance(operation, ops.Prelu) or not np.isnan(after.anchors).all()
        return [(x, self._balanced(x, self._sensitivity(operation.output), is_anchored, fineness))]

    def _of_layer(self, layer: ops.Weighted) -> Demand:
        (x,), weights = layer.inputs, layer.weights
        effects = abs(weights) * by_unit(self._sensitivity(layer.output), weights)
        if isinstance(layer, ops.Depthwise):
            effects = effects.reshape(x.shape[-1], -1).T
        top = math.sqrt(_BALANCED_TOPS / weights[0].size) * 2**self.boost
        fineness = _fineness_below(min(top, ops.LARGEST_SUM / weights[0].size / 8))
        return self._balanced(x, by_channel(np.max, effects), is_padded(layer), fineness)

    def _of_affine(self, operation: Operation, affine: Affine, after: Demand) -> Demand:
        assert isinstance(operation, ops.Limited)
        x, gains = affine.x, np.broadcast_to(affine.gain, affine.x.shape)
        if not self.is_free(operation):
            if isinstance(operation, ops.Clip) and after.is_plain:
                return self._plain(x)
            return self._balanced(
                x, by_channel(np.max, abs(gains)) * self._sensitivity(operation.output)
            )
        is_read = (gains != 0) & (after.lows <= after.highs)
        sides = after.lows, after.highs, after.anchors
        *ends, anchors = (
            (side - affine.shift) / np.where(is_read, gains, np.nan) for side in sides
        )
        lows = np.where(is_read, np.minimum(*ends), np.inf)
        highs = np.where(is_read, np.maximum(*ends), -np.inf)
        widest = np.where(is_read, after.widest / abs(np.where(is_read, gains, 1)), np.inf)
        return Demand(lows, highs, anchors, False, after.fineness, widest)

    def _balanced(
        self, x: Tensor, effects: Reals, is_anchored: bool = False, fineness: int = FINEST
    ) -> Demand:
        """A span for each channel, of which a change of 1 has these `effects` on the reader.

        A channel that matters less gets more room, as its rounding matters less too.
        """
        lows, highs = _channel_ends(self.surveys[x])
        if is_anchored:
            lows, highs = np.minimum(lows, 0), np.maximum(highs, 0)
        lows, highs = self._roomy(x, lows, highs)
        swings = (highs - lows) * effects
        greatest = swings.max() or math.inf
        allowed = np.sqrt(np.maximum(swings / greatest, _LEAST_IMPORTANCE)) * greatest
        widest = np.divide(allowed, effects, out=np.full_like(lows, np.inf), where=effects > 0)
        anchors = _each(x, 0 if is_anchored else math.nan)
        return Demand(_each(x, lows), _each(x, highs), anchors, False, fineness, _each(x, widest))

    def _sensitivity(self, tensor: Tensor) -> Reals:
        """For each channel, the share of its codes that a change of 1 moves through."""
        demand = self.grid_demand(tensor) or self.of[tensor]
        spans = by_channel(np.max, demand.highs) - by_channel(np.min, demand.lows)
        return 1 / np.where(spans > 0, spans, np.inf)


def by_channel(reduce: Callable[..., np.ndarray], values: np.ndarray, count: int = 0) -> np.ndarray:
    """Or by each of `count` places in turn."""
    return reduce(values.reshape(-1, count or values.shape[-1]), axis=0)


def _channel_ends(places: Survey | Demand, count: int = 0) -> tuple[Reals, Reals]:
    return by_channel(np.min, places.lows, count), by_channel(np.max, places.highs, count)


def keeps_channels(operation: Operation) -> bool:
    """Whether scaling a channel of its input just scales that of its output."""
    if isinstance(operation, ops.Mean) and len(operation.inputs[0].shape) - 1 in operation.axes:
        return False
    kinds = ops.MaxPool, ops.AveragePool, ops.Mean, ops.Prelu
    return isinstance(operation, kinds) and operation.limits == NO_LIMITS


def _each(tensor: Tensor, values: float | Reals) -> Reals:
    return np.broadcast_to(np.asarray(values, float), tensor.shape)


def _fineness_below(top: float) -> int:
    return int(2 ** np.clip(np.floor(np.log2(top / TOP)), 0, 8))


def _partners(operation: Operation) -> float:
    """What a code may be multiplied by, at worst, in the operation's sums."""
    match operation:
        case ops.Mean():
            return operation.inputs[0].size / operation.output.size
        case ops.AveragePool(window=window):
            return math.prod(window.size)
    return 2**15 if isinstance(operation, ops.Multiply) else 1


def _moved_back(move: ops.Move, after: Demand) -> list[Demand]:
    if isinstance(move, ops.Pad):
        lows, highs = np.minimum(after.lows, move.value), np.maximum(after.highs, move.value)
        anchors = after.anchors if after.is_plain else _each(move.output, move.value)
        after = replace(after, lows=lows, highs=highs, anchors=anchors)
        move = replace(move, value=-1)
    ends = np.cumsum([x.size for x in move.inputs])
    places = np.split(np.arange(ends[-1]), ends[:-1])
    sources = apply(
        move, *(p.reshape(1, *x.shape) for p, x in zip(places, move.inputs, strict=True))
    )
    sides = []
    for values, join, nothing in (
        (after.lows, np.minimum, np.inf),
        (after.highs, np.maximum, -np.inf),
        (after.anchors, np.fmax, np.nan),
        (_each(move.output, after.widest), np.minimum, np.inf),
    ):
        joined = np.full(ends[-1] + 1, nothing)  # the last is for padding
        join.at(joined, sources.ravel(), values.ravel())
        sides.append([joined[p].reshape(x.shape) for p, x in zip(places, move.inputs, strict=True)])
    each = zip(*sides, strict=True)
    return [replace(after, lows=a, highs=b, anchors=c, widest=d) for a, b, c, d in each]


def _last_tensors(graph: Graph) -> set[Tensor]:
    """Those that no layer reads, however indirectly, and that are about as small as the output."""
    early: set[Tensor] = set()
    for operation in reversed(graph.operations):
        is_large = operation.output.size > 2 * graph.output.size + 16
        early.update([operation.output] * is_large)
        if isinstance(operation, ops.Weighted) or operation.output in early:
            early.update(operation.inputs)
    return {operation.output for operation in graph.operations} - early
