"""What the operands and options of the moving operators mean, for data and constants alike."""

import math

import tflite

from host_tools.graph.shapes import Shape
from host_tools.importers.formulas import axis_of
from host_tools.importers.litert.step import Step


def new_shape(step: Step) -> Shape:
    """Of RESHAPE, SQUEEZE or EXPAND_DIMS."""
    shape = step.value(0).shape
    if step.name == "EXPAND_DIMS":
        axis = axis_of((*shape, 1), step.integers(1, 1)[0])
        return *shape[:axis], 1, *shape[axis:]
    if step.name == "SQUEEZE":
        listed = _listed(step.options(tflite.SqueezeOptions), "SqueezeDims")
        axes = [axis_of(shape, axis) for axis in listed] or range(len(shape))
        return tuple(n for axis, n in enumerate(shape) if n != 1 or axis not in axes)
    if step.has(1) and len(step.value(1).shape) == 1:
        wanted = step.integers(1)
    else:  # as old files have it, where [0] means a scalar
        wanted = _listed(step.options(tflite.ReshapeOptions), "NewShape")
        wanted = [] if wanted == [0] else wanted
    size, given = math.prod(shape), math.prod(n for n in wanted if n != -1)
    result = tuple(size // max(given, 1) if n == -1 else n for n in wanted)
    if math.prod(result) != size or min(result, default=0) < 0:
        raise ValueError(f"shape {list(shape)} cannot become {wanted[:8]}")
    return result


def _listed(options: object, field: str) -> list[int]:
    count = min(getattr(options, field + "Length")(), 8)
    return [getattr(options, field)(index) for index in range(count)]


def slices(step: Step) -> tuple[list[slice], Shape]:
    """Of SLICE or STRIDED_SLICE: a slice for each axis, and the shape of the result."""
    shape = step.value(0).shape
    if step.name == "STRIDED_SLICE":
        return _strided(step, shape)
    starts, sizes = step.integers(1, len(shape)), step.integers(2, len(shape))
    stops = [n if size < 0 else at + size for at, size, n in zip(starts, sizes, shape, strict=True)]
    if not all(0 <= at <= stop <= n for at, stop, n in zip(starts, stops, shape, strict=True)):
        raise ValueError(f"{starts} to {stops} is outside shape {list(shape)}")
    parts = list(map(slice, starts, stops))
    return parts, tuple(part.stop - part.start for part in parts)


def _strided(step: Step, shape: Shape) -> tuple[list[slice], Shape]:
    options, starts = step.options(tflite.StridedSliceOptions), step.integers(1)
    stops, strides = step.integers(2, len(starts)), step.integers(3, len(starts))
    new_axes = [options.NewAxisMask() >> place & 1 for place in range(len(starts))]
    parts: list[slice] = []
    result: list[int] = []

    def keep_whole(count: int) -> None:
        result.extend(shape[len(parts) : len(parts) + count])
        parts.extend([slice(None)] * count)

    for place, (start, stop, stride) in enumerate(zip(starts, stops, strides, strict=True)):
        if options.EllipsisMask() >> place & 1:
            keep_whole(max(len(shape) - len(parts) - new_axes[place + 1 :].count(0), 0))
        elif new_axes[place]:
            result.append(1)
        else:
            length = shape[axis_of(shape, len(parts))]
            part = slice(
                None if options.BeginMask() >> place & 1 else start,
                None if options.EndMask() >> place & 1 else stop + start * options.Offset(),
                stride,
            )
            if options.ShrinkAxisMask() >> place & 1:
                first = part.indices(length)[0]
                part = slice(first, first + 1)
            else:
                result.append(len(range(length)[part]))
            parts.append(part)
    keep_whole(len(shape) - len(parts))
    return parts, tuple(result)


def order(step: Step) -> list[int]:
    """Of TRANSPOSE."""
    shape = step.value(0).shape
    axes = [axis_of(shape, axis) for axis in step.integers(1, len(shape))]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{axes} is no order for the axes")
    return axes


def gathered_axis(step: Step) -> int:
    options = step.options(tflite.GatherOptions)
    if options.BatchDims():
        raise ValueError("batch_dims is not supported")
    return axis_of(step.value(0).shape, options.Axis())


def reduced(step: Step) -> tuple[list[int], Shape]:
    """The axes that a reduction removes, and the shape of the result."""
    shape, keeps = step.value(0).shape, step.options(tflite.ReducerOptions).KeepDims()
    axes = sorted({axis_of(shape, axis) for axis in step.integers(1)})
    left = (1 if at in axes else n for at, n in enumerate(shape) if keeps or at not in axes)
    return axes, tuple(left)
