"""How far a new recording of a normal state may differ, going by those that there are.

Each time that a sensor is put on or a machine is started, its level and its swing change a little.
A few recordings would each become a narrow state, and the next would be in none of them.
"""

import numpy as np

from micronn_cloud import Cloud
from micronn_sense import COUNT, FEATURES

_COMPARED_RECORDINGS = 30
_DOUBT = 8  # times the variety that two takes show; more takes show more of it
_IS_LEVEL = np.isin(FEATURES, ("mean", "min", "max"))
# As shares of `_sizes`. Recordings that are further apart than these are of different states.
_ALIKE = np.where(_IS_LEVEL, 8, 0.22)
_LEAST_LEEWAY = 0.045  # two takes may agree by chance
_MOST_LEEWAY = np.where(_IS_LEVEL, np.inf, 0.08)  # which still shows 30% stronger vibration


def leeway(cloud: Cloud) -> np.ndarray:
    """The shares [channel, feature] by which windows may stray because they are of a new take."""
    x, recordings = cloud.x.reshape(len(cloud.x), -1, len(FEATURES)), np.array(cloud.recordings)
    codes, counts = np.unique(recordings, return_counts=True)
    longest = codes[np.argsort(-counts)[:_COMPARED_RECORDINGS]]
    takes = [np.flatnonzero(recordings == code) for code in longest]
    lows, centres, highs = np.stack(
        [np.quantile(x[t], [0.25, 0.5, 0.75], axis=0) for t in takes], 1
    )
    one, other = np.triu_indices(len(takes), 1)
    sizes = _sizes((centres[one] + centres[other]) / 2)
    gaps = (centres[one] - centres[other]) / sizes
    is_alike = (abs(gaps) < _ALIKE).all(axis=(1, 2))
    if not is_alike.any():
        return np.zeros(x.shape[1:])

    # What noise alone would put between two takes must not blunt the sense of their swing.
    worth = np.array([cloud.independent(take.tolist()) for take in takes])
    noises = 2 * (highs - lows) ** 2 / worth[:, None, None] * ~_IS_LEVEL
    variances = (gaps**2 - (noises[one] + noises[other]) / sizes**2)[is_alike].mean(axis=0) / 2
    variances = np.maximum(variances, variances.mean(axis=0))  # one channel may agree by chance
    partners = 2 * is_alike.sum() / len(np.union1d(one[is_alike], other[is_alike]))
    shares = variances.clip(0) ** 0.5 * _DOUBT / partners**1.5
    return shares.clip(_LEAST_LEEWAY / partners**0.25, _MOST_LEEWAY)


def floors(centre: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The `leeway` around one window's features."""
    return (shares * _sizes(centre.reshape(shares.shape))).ravel()


def _sizes(features: np.ndarray) -> np.ndarray:
    """A level is measured against its channel's spread, and a swing against itself."""
    return np.where(_IS_LEVEL, features[..., [FEATURES.index("spread")]], features) + COUNT
