"""Chooses the codes of each tensor of a real graph, and builds the integer graph."""

import math
from dataclasses import dataclass, replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import apply
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.quantising.demands import Demand, Demands, by_channel, keeps_channels
from host_tools.graph.quantising.grids import Grid, grid_of, input_grid, period, plain_coding
from host_tools.graph.quantising.integers import add_integer, keeps_coding
from host_tools.graph.running import Limit
from host_tools.graph.shapes import compact
from host_tools.graph.tensors import Coding, Operation, Reals, Tensor
from host_tools.graph.weights import by_unit, is_padded, unit_sums, weighed, worst_sums

_ON_A_CODE = 0.501  # how far from a code, in steps, the value of padding may lie
_LARGEST_FACTOR = 4096


@dataclass(frozen=True)
class Held:
    """A real tensor is `(codes - zero) * steps + offsets`, where each array has its shape."""

    codes: Tensor
    steps: Reals
    offsets: Reals

    @classmethod
    def of(
        cls, codes: Tensor, steps: Reals | float | None = None, offsets: Reals | float = 0
    ) -> "Held":
        steps = codes.codes.scale if steps is None else steps
        return cls(codes, *(np.broadcast_to(part, codes.shape) for part in (steps, offsets)))

    @property
    def is_plain(self) -> bool:
        is_scaled = np.allclose(self.steps, self.codes.codes.scale, rtol=1e-9, atol=0)
        return is_scaled and bool((abs(self.offsets) <= 1e-6 * self.steps).all())

    @property
    def is_by_channel(self) -> bool:
        return self.codes.shape[-1] % period(self.codes.shape, self.steps, self.offsets) == 0

    def channels(self) -> tuple[Reals, Reals]:
        """The steps and offsets of one that `is_by_channel`."""
        first = (0,) * (self.steps.ndim - 1)
        return self.steps[first], self.offsets[first]

    def zero_is(self, value: float, within: float = _ON_A_CODE) -> bool:
        return bool((abs(self.offsets - value) <= within * abs(self.steps)).all())

    def real(self, codes: np.ndarray) -> Reals:
        """From [row, place]."""
        return (codes - self.codes.codes.zero) * self.steps.ravel() + self.offsets.ravel()

    def ends(self, beyond: float = 0) -> Reals:
        """[lows, highs] of what its codes stand for, with that many more codes at each end."""
        codes = np.array([[self.codes.codes.low - beyond], [self.codes.codes.high + beyond]])
        return np.sort(self.real(codes), axis=0).reshape(2, *self.codes.shape)


class Quantiser:
    """Builds `graph`, and finds the `limits` at which the real graph must saturate to match it.

    `takes_bytes` says that the input is an image, as a camera gives it.
    """

    def __init__(self, demands: Demands, takes_bytes: bool = False) -> None:
        self._demands, real = demands, demands.graph
        self.held: dict[Tensor, Held] = {}
        self.limits: dict[Tensor, Limit] = {}
        self._plain_copies: dict[Tensor, Held] = {}
        self._quantise(real.input, takes_bytes)
        for operation in real.operations:
            if operation.output in demands.of:
                self.held[operation.output] = self._result_of(operation)
        self.graph = self._builder.graph(self._dequantised(real.output))

    def codes_of(self, x: Tensor) -> Tensor:
        """The tensor of `graph` that holds a real one, perhaps in another shape."""
        maker = self._builder.makers[self.held[x].codes]
        return maker.inputs[0] if isinstance(maker, ops.Reshape) else maker.output

    def _quantise(self, x: Tensor, takes_bytes: bool) -> None:
        grid = input_grid(self._demands, takes_bytes)
        count = len(grid.steps)
        shape = x.shape if count in (1, x.shape[-1]) else (x.size // count, count)
        self._builder = GraphBuilder(Tensor(x.name, shape))
        zeros = grid.coding.zero - np.rint(grid.offsets / grid.steps).astype(np.int64)
        source = self._builder.input
        codes = self._builder.add(
            ops.Quantise, [source], coding=grid.coding, scales=grid.steps, zeros=zeros
        )
        held = self._reshaped(Held.of(codes, grid.steps, grid.offsets), x.shape)
        self.held[x] = self._limited(x, held, beyond=0.5)  # the ends of -1..1 lie between codes

    def _dequantised(self, x: Tensor) -> Tensor:
        held = self._plain(x) if self._demands.of[x].is_plain else self.held[x]
        count = period(x.shape, held.steps, held.offsets)
        held = held if held.is_by_channel else self._reshaped(held, (x.size // count, count))
        steps, offsets = (part[:1] if count == 1 else part for part in held.channels())
        steps = np.where(steps == 0, 1e-15 * (abs(offsets) + 1e-15), steps)  # times a constant 0
        zeros = held.codes.codes.zero - offsets / steps
        return self._builder.add(ops.Dequantise, [held.codes], scales=steps, zeros=zeros)

    def _result_of(self, operation: Operation) -> Held:
        output, demands = operation.output, self._demands
        if isinstance(operation, ops.Move):
            return self._moved(operation)
        if isinstance(operation, ops.Weighted):
            return self._limited(output, self._layer(operation))
        if isinstance(operation, ops.Limited) and (affine := demands.affine(operation)):
            held = self.held[affine.x]
            offsets = held.offsets * affine.gain + affine.shift
            held = Held.of(held.codes, held.steps * affine.gain, offsets)
            if demands.is_free(operation):
                return held
            return self._limited(output, self._rescaled(held, output, operation.limits))
        if keeps_channels(operation) and (kept := self._channels_through(operation)):
            return self._limited(output, kept)

        inputs = [self._plain(x).codes for x in operation.inputs]
        coding = inputs[0].codes if keeps_coding(operation) else self._plain_coding(output)
        held = Held.of(self._add(operation, inputs, _reachable(coding, operation, inputs)))
        return self._limited(output, held) if inputs else held

    def _add(
        self, operation: Operation, inputs: list[Tensor], coding: Coding, means: Reals | None = None
    ) -> Tensor:
        return add_integer(
            self._builder, operation, inputs, coding, self._demands.bits, means=means
        )

    def _limited(self, x: Tensor, held: Held, beyond: float = 0) -> Held:
        """Note where it saturates."""
        ends = held.ends(beyond)
        if earlier := self.limits.get(x):
            ends = ends.clip(earlier.lows, earlier.highs)
        self.limits[x] = Limit(x, *map(compact, ends))
        return held

    def _reshaped(self, held: Held, shape: tuple[int, ...]) -> Held:
        codes = self._builder.reshape(held.codes, shape)
        return Held(codes, held.steps.reshape(shape), held.offsets.reshape(shape))

    def _plain_coding(self, x: Tensor) -> Coding:
        return plain_coding(*self._demands.plain_span(x), self._demands.fineness(x))

    def _plain(self, x: Tensor) -> Held:
        """`x` in codes that mean just what their coding says."""
        held = self.held[x]
        if held.is_plain:
            return held
        if x not in self._plain_copies:
            coding = self._plain_coding(x)
            if len(self._demands.graph.readers(x)) > 1:  # it must saturate alike for them all
                ends = held.ends()
                coding = plain_coding(ends.min(), ends.max(), self._demands.fineness(x))
            self._plain_copies[x] = self._limited(x, self._rescaled(held, x, coding=coding))
        return self._plain_copies[x]

    def _moved(self, move: ops.Move) -> Held:
        parts = [self.held[x] for x in move.inputs]
        if isinstance(move, ops.Pad):
            return self._padded(move, parts[0])
        if len({replace(part.codes.codes, scale=1) for part in parts}) > 1:
            coding = self._plain_coding(move.output)
            pairs = zip(parts, move.inputs, strict=True)
            inputs = [self._rescaled(part, x, coding=coding).codes for part, x in pairs]
            return self._limited(move.output, Held.of(self._add(move, inputs, coding)))
        if isinstance(move, ops.Reshape):
            return self._reshaped(parts[0], move.output.shape)
        coded = replace(move, output=replace(move.output, coding=parts[0].codes.coding))
        return Held(
            self._builder.copy(coded, [part.codes for part in parts]),
            apply(move, *(part.steps[None] for part in parts))[0],
            apply(move, *(part.offsets[None] for part in parts))[0],
        )

    def _padded(self, pad: ops.Pad, held: Held) -> Held:
        if not held.zero_is(pad.value):
            coding = self._plain_coding(pad.output)
            held = self._rescaled(held, pad.inputs[0], coding=coding)
            return self._limited(pad.output, Held.of(self._add(pad, [held.codes], coding)))
        sides = zip(pad.before, pad.output.shape, held.codes.shape, strict=True)
        ends = [(before, length - before - had) for before, length, had in sides]
        codes = self._builder.pad(held.codes, ends, held.codes.codes.zero)
        return Held(codes, np.pad(held.steps, ends, "edge"), np.pad(held.offsets, ends, "edge"))

    def _channels_through(self, operation: Operation) -> Held | None:
        """A pool, a mean or a leaky ReLU, on codes whose channels keep their scales."""
        held, output = self.held[operation.inputs[0]], operation.output
        is_bent = isinstance(operation, ops.Prelu)
        if held.is_plain or not held.is_by_channel or held.steps.min() <= 0:
            return None
        if is_bent and not held.zero_is(0, within=1e-6):
            return None
        (steps, offsets), coding = held.channels(), held.codes.codes
        gains = steps / coding.scale
        if not keeps_coding(operation):
            lows, highs = self._demands.channel_spans(output)
            low, high = ((lows - offsets) / gains).min(), ((highs - offsets) / gains).max()
            if not is_bent:
                low, high = np.clip([low, high], *coding.span)
            coding = plain_coding(low, high, self._demands.fineness(output))
            coding = _reachable(coding, operation, [held.codes])
        return Held.of(self._add(operation, [held.codes], coding), gains * coding.scale, offsets)

    def _layer(self, layer: ops.Weighted) -> Held:
        (x,) = layer.inputs
        held = self.held[x]
        if not held.is_by_channel or (is_padded(layer) and not held.zero_is(0)):
            held = self._plain(x)
        means = by_channel(np.mean, self._demands.surveys[x].means)
        return self._weighted(
            layer, held, self._demands.grid_demand(layer.output), layer.output, means
        )

    def _rescaled(
        self,
        held: Held,
        x: Tensor,
        limits: tuple[float, float] = NO_LIMITS,
        coding: Coding | None = None,
    ) -> Held:
        """`x`, which is what is held within these limits, in codes of its own."""
        if held.is_plain and held.codes.coding == coding:
            return held
        if held.is_plain:
            clip = ops.Clip((x,), x, limits=limits)
            coding = coding or _reachable(self._plain_coding(x), clip, [held.codes])
            return Held.of(self._add(clip, [held.codes], coding))
        count = math.lcm(period(x.shape, held.steps, held.offsets), x.shape[-1])
        image = Tensor(
            x.name,
            x.shape if len(x.shape) == 3 and held.is_by_channel else (1, x.size // count, count),
        )
        weights, window = np.ones((count, 1, 1)), ops.Window((1, 1))
        layer = ops.Depthwise((image,), image, weights, np.zeros(count), window, limits=limits)
        target = coding or self._demands.grid_demand(x, count)
        return self._reshaped(
            self._weighted(layer, self._reshaped(held, image.shape), target, x), x.shape
        )

    def _weighted(
        self,
        layer: ops.Weighted,
        held: Held,
        target: Demand | Coding | None,
        x: Tensor,
        means: Reals | None = None,
    ) -> Held:
        """The scale and shift of each channel, of its input and its output, go into its weights."""
        source, (steps, offsets) = held.codes.codes, held.channels()
        weights = weighed(layer, layer.weights, steps)  # of codes
        biases = layer.biases + unit_sums(weighed(layer, layer.weights, offsets))
        least_steps = 2 * worst_sums(weights, biases, source) / ops.LARGEST_SUM
        grid = None
        if isinstance(target, Demand):
            grid = grid_of(target, layer.limits, self._demands.fineness(x), least_steps)
        if not grid:
            coding = target if isinstance(target, Coding) else self._plain_coding(x)
            grid = Grid.plain(coding, least_steps.max())
        gains = np.broadcast_to(grid.steps / grid.coding.scale, len(weights))
        folded = replace(
            layer,
            weights=weights / source.scale / by_unit(gains, weights),
            biases=(biases - grid.offsets) / gains,
            limits=layer.limits if grid.is_plain else NO_LIMITS,
        )
        if means is not None:
            means = (means - offsets) / np.where(steps == 0, np.inf, steps) * source.scale
        return Held.of(
            self._add(folded, [held.codes], grid.coding, means), grid.steps, grid.offsets
        )


def _reachable(coding: Coding, operation: Operation, inputs: list[Tensor]) -> Coding:
    """Values that happen to cancel must not make the factor to their codes too big for a board."""
    scales = [x.codes.scale for x in inputs]
    if isinstance(operation, ops.Multiply):
        return Grid.plain(coding, math.prod(scales)).coding
    is_scaled = bool(scales) and not isinstance(operation, ops.Curve)
    return Grid.plain(coding, max(scales) / _LARGEST_FACTOR).coding if is_scaled else coding
