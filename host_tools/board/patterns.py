"""Inputs on which a fault in a compiled graph would show.

A long input takes too long to send, so each is a short pattern, which the board repeats. Noise
often drives a softmax to a certain answer, which hides errors, so the patterns are searched for.
"""

from collections.abc import Callable

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.evaluator import evaluate
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Integers, Reals

_PERIODS = 127, 61, 31, 13, 7, 3, 1  # primes, so that rows and channels do not repeat in step
_MOST_VALUES = 128
_BATCH, _MOST_ROUNDS = 6, 12
_CLEAR_OF_ENDS = 1 / 16  # of the output's codes


def quantiser(model: GraphModel) -> ops.Quantise:
    """An integer graph's first operation."""
    first = model.graph.operations[0]
    assert isinstance(first, ops.Quantise)
    return first


def scales_and_zeros(model: GraphModel) -> list[np.ndarray]:
    """For each channel of the input, or one for them all: a code is reading / scale + zero."""
    first = quantiser(model)
    return list(np.broadcast_arrays(np.ravel(first.scales), np.ravel(first.zeros)))


def reading_limits(model: GraphModel, count: int) -> tuple[Reals, Reals]:
    """The lowest and the highest reading that have a code, for the first `count` inputs."""
    coding = quantiser(model).output.codes
    scales, zeros = (np.resize(each, count) for each in scales_and_zeros(model))
    return (coding.low - zeros) * scales, (coding.high - zeros) * scales


def repeated(model: GraphModel, patterns: np.ndarray) -> np.ndarray:
    """[row, input], from [row, place]."""
    return patterns[:, np.arange(model.sizes[0]) % patterns.shape[1]]


def codes_of(model: GraphModel, readings: np.ndarray) -> Integers:
    """Of a pattern, or of a whole input."""
    return model.run(repeated(model, readings[None]), quantiser(model).output)[0, : len(readings)]


def real_patterns(model: GraphModel, count: int) -> Reals:
    """Each reading is well within its code, so a board's coarser floats choose the same one."""
    scales = np.resize(scales_and_zeros(model)[0], _period(model))
    offsets = np.random.default_rng(0).uniform(-0.3, 0.3, len(scales))

    def settled(readings: Reals) -> Reals:
        singles = ((np.round(readings / scales) + offsets) * scales).astype(np.float32)
        return (singles.view(np.uint32) & ~np.uint32(3)).view(np.float32).astype(float)

    return _search(model, count, *reading_limits(model, len(scales)), settled)


def whole_patterns(model: GraphModel, count: int, lowest: int, highest: int) -> Integers:
    low, high = np.clip(reading_limits(model, _period(model)), lowest, highest)
    found = _search(model, count, low, high, lambda x: np.round(x).clip(lowest, highest))
    return found.astype(np.int64)


def _period(model: GraphModel) -> int:
    channels = len(scales_and_zeros(model)[0])
    if model.sizes[0] <= _MOST_VALUES:
        return model.sizes[0]
    return channels * next((n for n in _PERIODS if n * channels <= _MOST_VALUES), 1)


def _search(
    model: GraphModel, count: int, low: Reals, high: Reals, settled: Callable[[Reals], Reals]
) -> Reals:
    """The best patterns first. Each round blends the best so far with new noise."""
    random = np.random.default_rng(count)
    pool, scores, seen = np.empty((0, len(low))), np.empty(0), set()
    for _ in range(_MOST_ROUNDS):
        batch = np.array([_noise(random, low, high) for _ in range(_BATCH)])
        if len(pool):
            parents = pool[random.integers(count, size=_BATCH) // 2]
            shares = np.minimum(2 ** random.uniform(-4, 1, (_BATCH, 1)), 1)
            batch = parents + (batch - parents) * shares
        outputs, merits = _tried(model, settled(batch))
        for row, output in enumerate(map(tuple, outputs)):
            if output in seen and merits[row] > 0:
                merits[row] = -1  # it would tell nothing new
            seen.add(output)
        pool, scores = np.concatenate([pool, batch]), np.concatenate([scores, merits])
        order = np.argsort(-scores, kind="stable")
        pool, scores = pool[order], scores[order]
        if scores[count - 1] >= 1:
            break
    return settled(pool[:count])


def _noise(random: np.random.Generator, low: Reals, high: Reals) -> Reals:
    """Rough or smooth, faint or strong, and about 0 or some other level."""
    white = np.fft.rfft(random.normal(size=len(low)))
    wave = np.fft.irfft(white / np.arange(1, len(white) + 1) ** random.uniform(0, 1), len(low))
    share = wave / np.sqrt(np.mean(wave**2)) * 2 ** random.uniform(-5, -0.5)
    level = low + (high - low) * random.uniform(0.2, 0.8)
    return (np.clip(0, low, high) if random.random() < 0.3 else level) + (high - low) * share


def _tried(model: GraphModel, patterns: Reals) -> tuple[Integers, Reals]:
    """Each pattern's output codes and merit, which is 1 or more if any is clear of both ends.

    Where all are at an end, the merit is from -1 to 0, and rises as the best two scores draw level.
    """
    last = next(op for op in model.graph.operations if op.output is model.output_codes)
    values = evaluate(model.graph, repeated(model, patterns))
    outputs, scores = (values[x].reshape(len(patterns), -1) for x in (last.output, last.inputs[0]))
    coding = last.output.codes
    clearance = np.minimum(outputs - coding.low, coding.high - outputs) / coding.count
    shares = np.minimum(clearance / _CLEAR_OF_ENDS, 1)
    merits = np.where(shares.max(axis=1) < 1, shares.max(axis=1), shares.sum(axis=1))
    ranked, before = np.sort(scores), last.inputs[0].coding or coding
    gaps = abs(ranked[:, -1] - (ranked[:, -2] if scores.shape[1] > 1 else before.zero))
    return outputs, np.where(merits > 0, merits, -gaps / before.count)
