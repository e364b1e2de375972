"""Spacing codes over the values that a tensor must hold.

A grid is chosen for a byte, and finer codes split its steps, so every width saturates alike.
"""

import math
from dataclasses import dataclass

import numpy as np

from host_tools.graph.quantising.demands import TOP, Demand, Demands
from host_tools.graph.tensors import Coding, Reals

# Values that reach both ends of one of these spans cannot go beyond it, and so need no room.
_PIXEL_SPANS = (0, 255), (0, 1), (-1, 1), (-128, 127)
_LEAST_PIXELS, _DARKEST_WHITE = 64, 32
_NOISE_OF_ONE_SCALE = 2  # the inputs share a scale if that raises their rounding no more than this
_MOST_STEPS_FROM_ZERO = 2**21  # of an input's byte steps, for its codes to fit a board's integers


@dataclass(frozen=True)
class Grid:
    """A real number is `(code - zero) * steps + offsets`, with one of each, or one a channel."""

    coding: Coding
    steps: Reals
    offsets: Reals
    is_plain: bool = False

    @classmethod
    def plain(cls, coding: Coding, least_step: float = 0) -> "Grid":
        """As the coding says, made coarser if need be."""
        while coding.scale < least_step:
            is_fine = coding.high > TOP
            coding = Coding(2 * coding.scale, coding.zero >> is_fine, 0, coding.high >> is_fine)
        return cls(coding, np.array([coding.scale]), np.zeros(1), True)


def plain_coding(low: float, high: float, fineness: int) -> Coding:
    """Codes for a span, which is stretched to take in 0."""
    zero, steps = _anchored(np.array([max(-low, 0)]), np.array([max(high, 0)]))
    return Coding(float(steps[0]) / fineness, zero * fineness, 0, TOP * fineness)


def grid_of(
    demand: Demand, limits: tuple[float, float], fineness: int, least_steps: Reals
) -> Grid | None:
    """For the channels of a layer, if the ends of their codes can also stand for its limits."""
    lows, highs = demand.lows.clip(*limits), demand.highs.clip(*limits)
    lows = np.where(lows - limits[0] <= highs - lows, limits[0], lows)  # zeros are skipped
    anchors = np.where(np.isnan(demand.anchors), lows, demand.anchors)
    zero, steps = _anchored(anchors - lows, highs - anchors, least_steps * fineness)
    slack = steps / 1000
    if (anchors - zero * steps + slack < limits[0]).any():
        return None
    if (anchors + (TOP - zero) * steps - slack > limits[1]).any():
        return None
    coding = Coding(float(steps.max()) / fineness, zero * fineness, 0, TOP * fineness)
    return Grid(coding, steps / fineness, anchors)


def input_grid(demands: Demands, takes_bytes: bool) -> Grid:
    """Its arrays repeat along the input. A board needs one scale for bytes, or powers of two."""
    x = demands.graph.input
    survey, fineness = demands.surveys[x], demands.fineness(x)
    seen = survey.lows.min(), survey.highs.max()
    wanted = demands.grid_demand(x, x.size)
    low: float
    high: float
    if takes_bytes and seen[0] >= 0 and _DARKEST_WHITE <= seen[1] <= 255:
        low, high = 0, 255
    elif seen in _PIXEL_SPANS and x.size >= _LEAST_PIXELS:
        low, high = seen
    elif wanted is None:
        low, high = demands.plain_span(x)
    else:
        low, high = _shared_span(demands, wanted)
        if low > high:
            return _in_powers_of_two(wanted, x.shape, fineness)

    anchors = demands.of[x].anchors
    anchor = low if np.isnan(anchors).all() else float(np.clip(np.nanmean(anchors), low, high))
    step = max((high - low) / TOP, max(-low, high) / _MOST_STEPS_FROM_ZERO) or 1.0
    if fineness > 1:
        step = 2.0 ** math.ceil(math.log2(step / fineness))
    step = float(np.float32(step))
    first, zero = (math.floor(value / step + 0.5) for value in (low, anchor))
    top = TOP if fineness == 1 else max(round((high - low) / step), TOP + 1)
    coding = Coding(step, min(zero - first, top), 0, top)
    return Grid(coding, np.array([step]), np.array([(first + coding.zero) * step]))


def period(shape: tuple[int, ...], *arrays: np.ndarray) -> int:
    """After how many places arrays of this shape repeat."""
    size = math.prod(shape)
    divisors = np.flatnonzero(size % np.arange(1, size + 1) == 0) + 1
    flat = [np.ravel(values) for values in arrays]
    return next(int(n) for n in divisors if all(np.array_equal(a[n:], a[:-n], True) for a in flat))


def _shared_span(demands: Demands, wanted: Demand) -> tuple[float, float]:
    """One span for all the inputs, or an empty one if that would cost too much."""
    survey = demands.surveys[demands.graph.input]
    is_anchored = ~np.isnan(wanted.anchors)
    ends = np.concatenate([survey.lows.ravel(), survey.highs.ravel(), wanted.anchors[is_anchored]])
    spare = (demands.room - 1) / 2 * np.ptp(ends)
    low, high = ends.min() - spare * (ends.min() != 0), ends.max() + spare
    spans = wanted.highs - wanted.lows
    noise = np.sqrt(np.mean(((high - low) / spans[spans > 0]) ** 2)) if spans.any() else 0
    has_one_anchor = len(np.unique(wanted.anchors[is_anchored])) < 2
    return (low, high) if noise <= _NOISE_OF_ONE_SCALE and has_one_anchor else (1, 0)


def _in_powers_of_two(wanted: Demand, shape: tuple[int, ...], fineness: int) -> Grid:
    count = period(shape, wanted.lows, wanted.highs, wanted.anchors)
    lows, highs, anchors = wanted.lows[:count], wanted.highs[:count], wanted.anchors[:count]
    is_free, least = np.isnan(anchors), np.maximum(-lows, highs) / _MOST_STEPS_FROM_ZERO
    anchors = np.where(is_free, lows if is_free.all() else (lows + highs) / 2, anchors)
    zero, steps = _anchored(anchors - lows, highs - anchors, least)
    steps = 2 ** np.ceil(np.log2(steps * (TOP + 1) / TOP))
    centred = np.floor(((lows + highs) / 2) / steps - (TOP / 2 - zero) + 0.5) * steps
    fine = steps / fineness
    offsets = np.where(is_free, centred, np.rint(anchors / fine) * fine)
    return Grid(Coding(float(fine.max()), zero * fineness, 0, TOP * fineness), fine, offsets)


def _anchored(below: Reals, above: Reals, least: Reals | float = 0) -> tuple[int, Reals]:
    """One zero code, and a step for each channel, that reach this far either way from the zero."""
    below, above = np.maximum(below, 0), np.maximum(above, 0)
    spans = np.where(below + above > 0, below + above, np.inf)
    down, up = (below / spans).max(), (above / spans).max()
    zero = int(np.clip(round(TOP * down / (down + up or 1)), down > 0, TOP - (up > 0)))
    steps = np.maximum(np.maximum(below / max(zero, 1), above / max(TOP - zero, 1)), least)
    return zero, np.where(steps > 0, steps, steps.max() or 1 / TOP)
