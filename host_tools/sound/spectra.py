"""What a front end gives, to the bits of a board."""

from typing import Any

import numpy as np

from host_tools.sound import arithmetic
from host_tools.sound.arithmetic import HALF, NORMAL_BITS, SQUARED_BITS, Complex
from host_tools.sound.design import NORM_BITS, TAPER_BITS, Design, design_of
from host_tools.sound.front_end import ONE, FrontEnd

_SAMPLES_AT_ONCE = 2**17  # so that the work stays in the cache


def spectra(front_end: FrontEnd, frames: np.ndarray) -> np.ndarray:
    """[frame, feature] in 256ths, from [frame, sample] of 16 bits."""
    design, step = design_of(front_end), _SAMPLES_AT_ONCE // front_end.fft
    features = np.empty((len(frames), front_end.width), np.int32)
    for start in range(0, len(frames), step):
        features[start : start + step] = _features(design, frames[start : start + step]).T
    return features


def _same(number: Any) -> Any:
    return number


def _features(design: Design, frames: np.ndarray) -> np.ndarray:
    """From here on, the last axis is that of the frames."""
    samples = np.zeros((design.front_end.fft, len(frames)), np.int32)
    samples[: design.front_end.frame] = frames.T
    energy = (samples * samples >> design.fft_bits).sum(axis=0) + design.front_end.fft
    shift = (_exponent(energy) + design.fft_bits + 2 >> 1) + TAPER_BITS - NORM_BITS
    scaled = samples * design.taper[:, None].astype(np.int32) >> shift
    points = _transformed(design, np.stack([scaled[0::2], scaled[1::2]]))
    levels = _levels(design, _magnitudes(design, points)) + ONE * design.front_end.power * shift
    bits = design.mixing_bits
    return design.mixing @ np.maximum(levels, design.floor) + (1 << bits - 1) >> bits


def _exponent(numbers: np.ndarray) -> np.ndarray:
    return np.frexp(numbers)[1] - 1


def _transformed(design: Design, points: np.ndarray) -> np.ndarray:
    """Of [real or imaginary, point, frame]."""
    for length in *design.lengths, design.last_length:
        legs = points.reshape(2, design.points // length, min(length, 4), -1, points.shape[-1])
        legs = np.moveaxis(legs, 2, 0)
        given = legs.copy()
        if length == 2:
            legs[:] = arithmetic.sum_and_gap(given[0], given[1], _same)
            continue
        for leg, z in arithmetic.butterfly(given.__getitem__, _same):
            legs[leg] = z if length == 4 else _twiddled(design, z, length, leg)
    return points


def _twiddled(design: Design, z: Complex, length: int, leg: int) -> Complex:
    if not leg:
        return arithmetic.halved(z)
    cosine, sine = design.turns[:: design.points // length, leg - 1].T.astype(np.int32)
    return arithmetic.turned_and_halved(z, (cosine[:, None], sine[:, None]), HALF)


def _magnitudes(design: Design, points: np.ndarray) -> np.ndarray:
    a, b = (tuple(points[:, places]) for places in design.pairs.T)
    cosine, sine = design.pair_turns.T.astype(np.int32)[..., None]
    own, mirrors = arithmetic.bins(a, b, lambda: (cosine, sine), _same)
    magnitudes = np.zeros((design.points + 1, points.shape[-1]), np.int32)
    magnitudes[: len(design.pairs)] = _magnitude(own)
    mirrored = np.arange(design.first_mirrored, len(design.pairs))
    magnitudes[design.points - mirrored] = _magnitude(mirrors)[mirrored]
    return magnitudes


def _magnitude(z: Complex) -> np.ndarray:
    sides = abs(z[0]), abs(z[1])
    longer, shorter = np.maximum(*sides), np.minimum(*sides)
    which = sum(shorter << bits < longer for bits in arithmetic.SLOPE_BITS)
    along, across = np.array(arithmetic.LINES, np.int32).T
    return arithmetic.magnitude(longer, shorter, (along[which], across[which]))


def _levels(design: Design, magnitudes: np.ndarray) -> np.ndarray:
    levels = []
    for band in design.bands:
        terms = band.weights[:, None] * magnitudes[band.first : band.first + len(band.weights)]
        total, dropped = 1 + terms.sum(axis=0), 0
        if design.front_end.power == 2:
            dropped = np.maximum(_exponent(total) + 1 - SQUARED_BITS, 0)
            total = 1 + ((terms >> dropped) ** 2).sum(axis=0)
        exponent = _exponent(total)
        normal = total << NORMAL_BITS - 1 - exponent
        levels.append(arithmetic.logarithm(exponent + 2 * dropped, normal, _same) + band.gain)
    return np.array(levels)
