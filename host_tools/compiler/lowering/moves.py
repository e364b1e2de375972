"""Operations that only move codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from host_tools.compiler.builder import Builder, merged
from host_tools.compiler.code import Buffer, Load, Place, Type, constants
from host_tools.compiler.lowering.tables import row_major
from host_tools.compiler.machine import Machine
from host_tools.graph import operations as ops

_UNROLLED = 8, 6, 4, 3, 2, 1  # the first of these that divides a run


@dataclass(frozen=True)
class View:
    """Some of a buffer's numbers: the first, and the stride of each axis."""

    buffer: Buffer
    offset: int
    strides: Sequence[int]

    @classmethod
    def within(cls, buffer: Buffer, shape: tuple[int, ...], corner: Sequence[int] = ()) -> "View":
        strides = row_major(shape)
        return cls(buffer, sum(at * s for at, s in zip(corner, strides, strict=False)), strides)


def move(
    code: Builder, machine: Machine, operation: ops.Move, sources: list[Buffer], target: Buffer
) -> None:
    shape, had = operation.output.shape, operation.inputs[0].shape
    whole, strides = View.within(target, shape), row_major(had)
    match operation:
        case ops.Transpose(order=order):
            source = View(sources[0], 0, [strides[axis] for axis in order])
            copy(code, machine, shape, whole, source)
        case ops.Slice(starts=starts, steps=steps):
            first = View.within(sources[0], had, starts).offset
            leaps = [stride * step for stride, step in zip(strides, steps, strict=True)]
            copy(code, machine, shape, whole, View(sources[0], first, leaps))
        case ops.Take(channels=channels):
            table = constants("channels", channels, Type.I32)
            with code.each(math.prod(shape[:-1])) as pixel:
                row = code.pointer(sources[0].at(pixel, had[-1]))
                with code.each(shape[-1]) as i:
                    channel = code.let("channel", Load(table.at(i)))
                    value = Load(row.moved(0, ((channel, 1),)))
                    code.store(target.along(((pixel, shape[-1]), (i, 1))), value)
        case ops.Pad(before=before, value=value):
            filler = int(value) - operation.output.codes.low
            pad(code, machine, sources[0], had, target, shape, before, filler)
        case ops.Concatenate(axis=axis):
            corner = [0] * len(shape)
            for tensor, buffer in zip(operation.inputs, sources, strict=True):
                part = View.within(target, shape, corner)
                copy(code, machine, tensor.shape, part, View.within(buffer, tensor.shape))
                corner[axis] += tensor.shape[axis]
        case _:
            raise NotImplementedError(operation)


def pad(
    code: Builder,
    machine: Machine,
    source: Buffer,
    had: tuple[int, ...],
    target: Buffer,
    shape: tuple[int, ...],
    before: Sequence[int],
    filler: int,
) -> None:
    """It works backwards, and the borders come last, so the target may lie over the source."""
    copy(code, machine, had, View.within(target, shape, before), View.within(source, had))
    for axis, first in enumerate(before):
        for start, stop in (0, first), (first + had[axis], shape[axis]):
            if start < stop:
                border = View.within(target, shape, [*before[:axis], start])
                copy(code, machine, (*had[:axis], stop - start, *shape[axis + 1 :]), border, filler)


def copy(
    code: Builder, machine: Machine, shape: Sequence[int], target: View, source: View | int
) -> None:
    """From the last number to the first. A number for `source` fills it."""
    views = [target] if isinstance(source, int) else [target, source]
    axes = merged(shape, *(view.strides for view in views))
    run = axes.pop()[0] if axes and set(axes[-1][1]) == {1} else 1
    numbers = [run, *(view.offset for view in views), *(s for _, steps in axes for s in steps)]
    per_word = 4 // target.buffer.type.size
    is_aligned = not any(number % per_word for number in numbers) and all(
        not view.buffer.contents for view in views
    )
    kind, ratio = (Type.I32, per_word) if machine.has_pointers and is_aligned else (None, 1)
    unrolled = next(count for count in _UNROLLED if run // ratio % count == 0)
    counts = [*(count for count, _ in axes), run // ratio // unrolled]
    layouts = [[*(s[at] // ratio for _, s in axes), unrolled] for at in range(len(views))]
    lasts = [int(np.dot(np.subtract(counts, 1), layout)) for layout in layouts]
    if isinstance(source, int):
        in_each_place = sum(1 << 32 // per_word * at for at in range(ratio))
        filler = code.let("filler", source * in_each_place)
    with code.over(counts, *np.negative(layouts).tolist()) as strides:
        places = [
            Place(view.buffer, kind or view.buffer.type, view.offset // ratio + last, along)
            for view, last, along in zip(views, lasts, strides, strict=True)
        ]
        for i in reversed(range(unrolled)):
            code.store(places[0].moved(i), Load(places[1].moved(i)) if places[1:] else filler)
