"""Learns each normal state's spectrum, which shows a change of speed through heavy noise."""

import math

from micronn_cloud import dot, floats
from micronn_extras import WHOLE
from micronn_limits import fence
from micronn_sense import GAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn_limits import Normal

_STEP = 20  # of a band, for each unit of its output, which keeps that within limits.REACH
_FOLDS = 4
_MARGIN = 1.3  # so that the spectrum adds next to no false alarms
_DRIFT = 0.9  # times the main tone: how far a few percent of speed can move a spectrum
_NOISY = 0.1  # of the power. With less hiss than this, the other features show any change.
_CLEAR = 3  # a tone must stand out by far more than a band varies


def add_spectrum(normal: "Normal", spectra: "Any", insists: bool = False) -> "list[int]":
    """Give `normal` an input and an output for each band of the samples' `spectra`.

    Returns a gain for each state, or none if that would not help and `normal` is as it was.
    """
    bands, inputs = len(spectra[0]), len(normal.centre)
    centres, gains = [], []
    for group in normal.groups:
        centre = _mean(spectra, group)
        centres.append(centre)
        gap, tone = _usual_gap(spectra, group), _tone(centre)
        limit = max(_MARGIN * gap, (_DRIFT * tone) ** 2, 1)
        helps = tone**2 > _CLEAR * gap / bands and _is_noisy(centre) and not normal.is_motion
        score = 100 * limit / _STEP**2 / bands
        gain = min(max(round(GAIN * math.sqrt(normal.threshold / score)), 1), 8 * GAIN)
        gains.append(gain if helps or insists else 0)
    if not any(gains):
        return []
    middle = WHOLE / 2
    for mode, centre in zip(normal.modes, centres):
        mode += [round(16 * (band - middle) / _STEP) for band in centre]
    normal.rows = list(normal.rows) + [
        floats([0] * (inputs + k) + [1 / _STEP]) for k in range(bands)
    ]
    normal.centre = list(normal.centre) + [middle] * bands
    normal.spreads += [_STEP] * bands
    normal.reaches += [middle] * bands
    return gains


def _mean(spectra: "Any", members: "Any") -> "Any":
    bands = range(len(spectra[0]))
    return floats(sum(spectra[k][band] for k in members) / len(members) for band in bands)


def _usual_gap(spectra: "Any", members: "Any") -> float:
    # The fence of the squared gaps, with each quarter of the time measured from the rest.
    squares = floats()
    for fold in range(_FOLDS):
        start, stop = len(members) * fold // _FOLDS, len(members) * (fold + 1) // _FOLDS
        centre = _mean(spectra, members[:start] + members[stop:] or members)
        for k in members[start:stop]:
            gaps = [band - usual for band, usual in zip(spectra[k], centre)]
            squares.append(dot(gaps, gaps))
    return fence(squares)


def _tone(spectrum: "Any") -> float:
    # How far a band stands above those on both sides, past the neighbours that may share its tone.
    padded = [spectrum[0]] * 2 + list(spectrum) + [spectrum[-1]] * 2
    return max(band - max(low, high) for low, band, high in zip(padded, spectrum, padded[4:]))


def _is_noisy(spectrum: "Any") -> bool:
    # Noise reaches the highest bands, unlike a motion by hand, and lies outside the main tone.
    highest, weaker = spectrum[-6:], sorted(spectrum)[:-3]
    return min(dot(highest, highest), dot(weaker, weaker)) > _NOISY * WHOLE**2
