"""Operations that slide a window: convolutions, dense layers and pooling."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from host_tools.compiler.builder import Builder, merged
from host_tools.compiler.code import (
    Buffer,
    Integers,
    Load,
    Place,
    Storage,
    Strides,
    Type,
    Variable,
    constants,
    scaled,
)
from host_tools.compiler.lowering.rescaling import Ends, Rescale, rescaler
from host_tools.compiler.lowering.tables import columns
from host_tools.compiler.machine import Machine
from host_tools.compiler.patches import Filters, Patch, cheapest_group, narrowest_type
from host_tools.graph import operations as ops
from host_tools.graph.evaluator import taps_inside
from host_tools.graph.operations import Window
from host_tools.graph.weights import worst_sums

_PATCH_CODES = 320  # the most in one patch, so that it takes under 3 KB
_UNROLLED_TAPS = 9
_COLOURS = 3  # a source with no more channels is most likely an image, and not a layer's output


@dataclass(frozen=True)
class Sliding:
    """A window over a source that is padded already. Distances are in codes."""

    window: Window
    source: Buffer
    had: tuple[int, ...]  # the source's rows, columns and channels
    target: Buffer
    shape: tuple[int, ...]  # the target's

    @property
    def steps(self) -> list[int]:
        """Through the source, for a row and a column of the target."""
        return self._across(self.window.strides)

    @property
    def gaps(self) -> list[int]:
        """Through the source, for a row and a column of the window."""
        return self._across(self.window.dilations)

    def _across(self, counts: tuple[int, int]) -> list[int]:
        return [counts[0] * self.had[1] * self.had[2], counts[1] * self.had[2]]

    @property
    def row(self) -> tuple[int, int]:
        """The longest run of windows at an even distance: how many, and that distance."""
        count, (step,) = (merged(self.shape[:2], self.steps) or [(1, (0,))])[-1]
        return count, step

    @contextmanager
    def groups(self, code: Builder, pixels: int) -> Iterator[tuple[Place, Place]]:
        """The first source and target of each group of windows in a row.

        The last of a row may run on into the next, which is written later, or into spare bytes.
        """
        (count, step), units = self.row, self.shape[2]
        shape = math.prod(self.shape[:2]) // count, -(-count // pixels)
        layouts = (self.steps[0], pixels * step), (count * units, pixels * units)
        with code.over(shape, *layouts) as (reading, writing):
            yield self.source.along(reading), self.target.along(writing)

    def lead(self, pixels: int) -> int:
        """The bytes by which the target must start sooner, to lie over the source."""
        rows, across = np.indices(self.shape[:2]).reshape(2, -1)
        read = (rows * self.steps[0] + across * self.steps[1]) * self.source.type.size
        written = (np.arange(len(rows)) + pixels) * self.shape[2] * self.target.type.size
        return int((written - read).max())


# ---- Sums over every channel


def convolution(
    code: Builder, machine: Machine, operation: ops.Weighted, sliding: Sliding, units: slice
) -> tuple[int, int]:
    """For some of the units. Returns how many pixels it does at once, and codes it overruns."""
    weights = operation.weights[units]
    (*runs, (length, _)), (count, step) = _runs(sliding), sliding.row
    weights = weights.reshape(len(weights), -1, length)

    # A patch takes the window's innermost runs, or else a piece of one.
    pieces = -(-length // _PATCH_CODES)
    piece = length if pieces == 1 else -(-length // (4 * pieces)) * 4
    weights = np.pad(weights, ((0, 0), (0, 0), (0, pieces * piece - length)))
    inner: list[tuple[int, int]] = []
    while runs and math.prod(n for n, _ in [*inner, runs[-1]]) * pieces * piece <= _PATCH_CODES:
        inner.insert(0, runs.pop())
    chunks = [*runs, (pieces, piece)]
    counts, leaps = zip(*chunks, strict=True)
    weights = weights.reshape(len(weights), math.prod(counts), -1).swapaxes(0, 1)

    zero = Ends.of(operation.inputs[0].codes).zero
    is_rectified = not zero and sliding.had[2] > _COLOURS
    filters = Filters(weights, piece, sliding.source.type, zero, count, is_rectified)
    patch = machine.patch(code, filters)
    spare = patch.blocks * patch.units - weights.shape[1]
    biases = constants("biases", np.pad(operation.biases[units], (0, spare)), Type.I32)
    sums = Buffer("sums", Type.I32, biases.count * patch.pixels, Storage.SCRATCH)
    with sliding.groups(code, patch.pixels) as (source, target):
        if len(weights) > 1:
            _start_from(code, biases, sums, patch.pixels)
        order = [math.prod(counts[at + 1 :]) for at in range(len(counts))]
        with code.over(counts, leaps, order) as (reading, chunk):
            with code.each(patch.pixels) as pixel:
                patch.open(pixel)
                _gather(code, patch, source.moved(0, (*reading, (pixel, step))), inner)
            patch.multiply(chunk, biases if len(weights) == 1 else None, sums)
        _finish(code, machine, operation, sums, target, patch.pixels, units)
    return patch.pixels, (patch.pixels - 1) * step + pieces * piece - length + 3


def _runs(sliding: Sliding) -> list[tuple[int, int]]:
    """The count and stride of each axis of the window. The last is of adjacent codes."""
    axes = merged((*sliding.window.size, sliding.had[2]), (*sliding.gaps, 1))
    runs = [(count, stride) for count, (stride,) in axes]
    return runs if runs and runs[-1][1] == 1 else [*runs, (1, 1)]


def _start_from(code: Builder, biases: Buffer, sums: Buffer, pixels: int) -> None:
    with code.each(biases.count) as unit:
        bias = code.let("bias", Load(biases.at(unit)))
        for pixel in range(pixels):
            code.store(sums.at(unit, pixels, pixel), bias)


def _gather(code: Builder, patch: Patch, source: Place, runs: list[tuple[int, int]]) -> None:
    turns, rest = divmod(patch.filters.run, patch.gather_size)
    with code.over([n for n, _ in runs], [stride for _, stride in runs]) as (strides,):
        run = source.moved(0, strides)
        if turns:
            with code.each(turns) as turn:
                patch.gather(run.moved(0, ((turn, patch.gather_size),)), patch.gather_size)
        if rest:
            patch.gather(run.moved(turns * patch.gather_size), rest)


def _finish(
    code: Builder,
    machine: Machine,
    operation: ops.Weighted,
    sums: Buffer,
    target: Place,
    pixels: int,
    units: slice,
) -> None:
    """From sums, which are [unit, pixel], to codes."""
    with code.each(units.stop - units.start) as unit:
        rescale = _rescaler(code, machine, operation, ((unit, 1),), units)
        for at in range(pixels):
            first = at * len(operation.weights) + units.start
            code.store(target.moved(first, ((unit, 1),)), rescale(Load(sums.at(unit, pixels, at))))


def _rescaler(
    code: Builder, machine: Machine, operation: ops.Weighted, channel: Strides, units: slice
) -> Rescale:
    scaling = operation.scaling and operation.scaling.of_channels(units)
    weights, biases = operation.weights[units], operation.biases[units]
    largest = int(worst_sums(weights, biases, operation.inputs[0].codes).max())
    ends = Ends.of(operation.output.codes, operation.limits)
    return rescaler(code, machine, channel, scaling, largest, ends)


# ---- One channel at a time


def depthwise(code: Builder, machine: Machine, operation: ops.Weighted, sliding: Sliding) -> int:
    """Returns how many pixels it does at once, which share the loads of weights and of codes."""
    channels, units = sliding.had[2], sliding.shape[2]
    pixels = cheapest_group(sliding.row[0], machine.sums_at_hand, lambda n: n + 1)
    sums, every = Buffer("sums", Type.I32, units * pixels, Storage.SCRATCH), slice(0, units)
    share = units // channels
    with sliding.groups(code, pixels) as (source, target):
        with code.over((channels, share), (1, 0), (share, 1)) as (channel, unit):
            codes = source.moved(0, channel)
            totals = _channel_sums(code, machine, operation, sliding, codes, unit, pixels)
            if machine.has_registers:
                rescale = _rescaler(code, machine, operation, unit, every)
                for at, total in enumerate(totals):
                    code.store(target.moved(at * units, unit), rescale(total))
            else:
                for at, total in enumerate(totals):
                    code.store(sums.along(scaled(unit, pixels), at), total)
        if not machine.has_registers:
            _finish(code, machine, operation, sums, target, pixels, every)
    return pixels


def _channel_sums(
    code: Builder,
    machine: Machine,
    operation: ops.Weighted,
    sliding: Sliding,
    codes: Place,
    unit: Strides,
    pixels: int,
) -> list[Variable]:
    weights = operation.weights.reshape(len(operation.weights), -1)
    zero = Ends.of(operation.inputs[0].codes).zero
    (bias,) = columns(code, unit, operation.biases - zero * weights.sum(axis=1))
    totals = [code.let("sum", bias) for _ in range(pixels)]
    taps = constants("weights", weights, narrowest_type(weights)).along(
        scaled(unit, weights[0].size)
    )
    with _taps(code, sliding) as (reading, order, rows):
        for number, offsets in enumerate(rows):
            uses = [
                (at * sliding.row[1] + offset, tap, at)
                for tap, offset in enumerate(offsets, number * len(offsets))
                for at in range(pixels)
            ]
            uses = sorted(uses) if machine.has_registers else uses
            _add_products(code, totals, codes.moved(0, reading), taps.moved(0, order), uses)
    return totals


@contextmanager
def _taps(code: Builder, sliding: Sliding) -> Iterator[tuple[Strides, Strides, list[list[int]]]]:
    """Loops over a large window. Gives the strides through the source and through the window, and
    for each row that a turn does, where its taps are in the source."""
    (rows, across), (down, gap) = sliding.window.size, sliding.gaps
    if across == 1:
        rows, across, gap = 1, rows, down
    wide = max(n for n in range(1, _UNROLLED_TAPS + 1) if across % n == 0)
    tall = rows if rows * across <= _UNROLLED_TAPS else 1
    turns = rows // tall, across // wide
    with code.over(turns, (down, wide * gap), (across, wide)) as (reading, order):
        yield reading, order, [[y * down + x * gap for x in range(wide)] for y in range(tall)]


def _add_products(
    code: Builder,
    totals: list[Variable],
    codes: Place,
    taps: Place,
    uses: list[tuple[int, int, int]],
) -> None:
    """A use is the offset of a code, a tap and a window. Adjacent uses share a code's load."""
    weights: dict[int, Variable] = {}
    for offset, sharing in groupby(uses, key=lambda use: use[0]):
        value = code.let("value", Load(codes.moved(offset)))
        for _, tap, at in sharing:
            if tap not in weights:
                weights[tap] = code.let("weight", Load(taps.moved(tap)))
            code.assign(totals[at], value * weights[tap] + totals[at])


def pool(code: Builder, operation: ops.MaxPool | ops.AveragePool, sliding: Sliding) -> None:
    """The padding is the lowest code, which is stored as 0, and so takes no part."""
    (rows, across, channels), coding = sliding.shape, operation.output.codes
    is_average = isinstance(operation, ops.AveragePool)
    inside = taps_inside(operation)[..., 0] if is_average else np.ones((1, 1), np.int64)  # type: ignore[arg-type]
    with code.each(rows) as y, code.each(across) as x:
        (tall,), (wide,) = (
            columns(code, ((i, 1),), n) for i, n in zip((y, x), _sides(inside), strict=True)
        )
        with code.each(channels) as channel:
            source = sliding.source.along((*zip((y, x), sliding.steps, strict=True), (channel, 1)))
            result = code.let("result", 0)
            with _taps(code, sliding) as (reading, _, offsets):
                for offset in chain(*offsets):
                    value = code.let("value", Load(source.moved(offset, reading)))
                    if is_average:
                        code.assign(result, result + value)
                    else:
                        with code.when(value > result):
                            code.assign(result, value)
            if is_average:
                _divide(code, result, code.let("count", tall * wide), coding.low)
            ends = Ends.of(coding, operation.limits)
            if (ends.low, ends.high) != (0, coding.count - 1):
                result = ends.clamped(code, result)
            writing = (y, across * channels), (x, channels), (channel, 1)
            code.store(sliding.target.along(writing), result)


def _sides(counts: Integers) -> tuple[Integers, Integers]:
    """A number for each row and one for each column, whose products are the counts."""
    of_rows = counts[:, 0] // np.gcd.reduce(counts[:, 0])
    return of_rows, counts[0] // of_rows[0]


def _divide(code: Builder, total: Variable, count: Variable, lowest: int) -> None:
    """A tie goes away from code 0, which is stored as -lowest."""
    is_below = total + count * lowest >> 31
    code.assign(total, (total + (count + is_below >> 1)) // count)
