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
_DRIFT = 0.6  # times the strongest band: how far a few percent of speed can move a spectrum
_NOISY = 0.15  # of the power. With less outside the main tone, other features show any change.
_UNSTEADY = 0.6  # a spectrum that strays this far would show nothing


def add_spectrum(normal: "Normal", spectra: "Any", insists: bool = False) -> "list[int]":
    """Give `normal` an input and an output for each band of the samples' `spectra`.

    Returns a gain for each state, or none if that would not help and `normal` is as it was.
    """
    bands, inputs = len(spectra[0]), len(normal.centre)
    centres, gains = [], []
    for group in normal.groups:
        centres.append(_mean(spectra, group))
        limit = max(_MARGIN * _usual_gap(spectra, group), (_DRIFT * max(centres[-1])) ** 2, 1)
        helps = limit < (_UNSTEADY * WHOLE) ** 2 and _is_noisy(centres[-1]) and not normal.is_motion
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


def _is_noisy(spectrum: "Any") -> bool:
    weaker = sorted(spectrum)[:-3]
    return dot(weaker, weaker) > _NOISY * WHOLE**2
