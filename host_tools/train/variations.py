"""Other ways of making a captured gesture, and motions that are no gesture. Both are in counts."""

import numpy as np
from scipy.spatial.transform import Rotation

# Standard deviations: of logarithms, but for the turn, which is in radians about each axis.
_SPEED = 0.15
_WARP = 0.25  # of the speed at each of a few knots
_STRENGTH = 0.3
_BALANCE = 0.2  # of each channel's strength
_TURN = 0.3
_KNOTS = 5
_LOOSE_END = 0.1  # the most that is cut from an end, or added, as a share of the capture
_WIND_UP = 0.7  # the longest, as a share of the capture
_LARGEST = 32767


def varied(counts: np.ndarray, sensors: list[list[int]], random: np.random.Generator) -> np.ndarray:
    """At another pace and strength, with the sensor turned a little and with loose ends."""
    length = max(round(len(counts) * random.lognormal(0, _SPEED)), 2)
    knots = random.lognormal(0, _WARP, _KNOTS)
    times = np.cumsum(_at(np.linspace(0, _KNOTS - 1, length), knots[:, None]))
    first, last = random.uniform([-_LOOSE_END, 1 - _LOOSE_END], [_LOOSE_END, 1 + _LOOSE_END])
    times = np.interp(times, times[[0, -1]], [first, last]) * (len(counts) - 1)
    motion = _at(times, counts - counts.mean(axis=0))
    motion *= random.lognormal(0, _STRENGTH) * random.lognormal(0, _BALANCE, counts.shape[1])
    turn = Rotation.from_rotvec(random.normal(0, _TURN, 3)).as_matrix()
    for axes in sensors:
        if len(axes) == 3:
            motion[:, axes] = motion[:, axes] @ turn
    return _as_counts(motion)


def wound_up(counts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With a made-up start, which wanders from rest and grows into the first reading."""
    length = round(len(counts) * random.uniform(0, _WIND_UP))
    rest, count = np.median(counts, axis=0), random.integers(2, 6)
    sizes = np.outer(np.linspace(0, 1, count), counts.std(axis=0))
    knots = np.vstack([random.normal(rest, sizes), counts[0]])
    return _as_counts(np.vstack([_at(np.linspace(0, count, length, False), knots), counts]))


def decoy(counts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A motion as long and as strong, of another shape: wholly new, or of the same frequencies."""
    motion = counts - counts.mean(axis=0)
    if random.random() < 0.5:
        waves = np.fft.rfft(motion, axis=0)
        waves *= np.exp(2j * np.pi * random.random((len(waves), 1)))
        return _as_counts(np.fft.irfft(waves, len(motion), axis=0))
    channels = counts.shape[1]
    mixing = random.normal(size=(channels, channels))
    knots = random.normal(size=(random.integers(4, 20), channels)) @ mixing
    wandering = _at(np.linspace(0, len(knots) - 1, len(motion)), knots)
    return _as_counts(wandering * motion.std() / wandering.std())


def _at(times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(times, np.arange(len(rows)), column) for column in rows.T])


def _as_counts(motion: np.ndarray) -> np.ndarray:
    return motion.round().clip(-_LARGEST, _LARGEST).astype(int)
