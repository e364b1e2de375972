"""Learning what is normal: a few modes, and a linear layer that measures distance from them."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

import micronn
from host_tools.data.samples import Samples
from host_tools.data.scaling import Scaling
from host_tools.data.splits import some_rows
from host_tools.train.results import anomaly_scores
from micronn_normal import REACH, doubt, least_spread, threshold_for, whitening

MAX_INPUTS = 256
FEWEST_SAMPLES = 20
_FEWEST_WINDOWS = 8  # laid end to end
_MOST_MODES = 6
_FOLDS = 4
_FITTED_ROWS = 10_000
_SCORED_PRODUCTS = 10_000_000


def fit_normal(samples: Samples, seed: int) -> micronn.Network:
    """A calibrated anomaly model. Its threshold comes from stretches that a trial fit never saw."""
    count, inputs = samples.x.shape
    if inputs > MAX_INPUTS:
        raise ValueError(f"an anomaly model takes up to {MAX_INPUTS} inputs, not {inputs}")
    if count < FEWEST_SAMPLES:
        raise ValueError(f"learning normal needs {FEWEST_SAMPLES} samples or more, not {count}")
    if np.ptp(samples.rows) < (_FEWEST_WINDOWS - 1) * samples.notes.window:
        needed = _FEWEST_WINDOWS * samples.notes.window
        raise ValueError(
            f"learning normal needs {needed:,} rows or more, besides those held out: "
            "record more, or lower --window or --holdout"
        )
    samples = samples.take(some_rows(count, _FITTED_ROWS))
    # Short stretches, so that no trial misses a whole mode, yet most windows do not overlap it.
    folds = np.unique(samples.rows // (3 * samples.notes.window or 1), return_inverse=True)[1]
    folds = (
        folds % _FOLDS if folds.max() >= _FOLDS else np.arange(len(folds)) * _FOLDS // len(folds)
    )
    scores = []
    for fold in range(_FOLDS):
        unseen = samples.x[folds == fold]
        unseen = unseen[some_rows(len(unseen), min(_SCORED_PRODUCTS // inputs**2, 500))]
        scores += anomaly_scores(
            _normal_model(samples.take(folds != fold), seed, 0), unseen
        ).tolist()
    return _normal_model(samples, seed, threshold_for(scores, inputs))


def _normal_model(samples: Samples, seed: int, threshold: int) -> micronn.Network:
    """A layer whose outputs have unit variance, and no correlation, about each normal mode."""
    spans = Scaling.of(samples.x)
    x = samples.x.clip(spans.lows, spans.highs)
    centres = x.mean(axis=0)
    floors = [least_spread(centre, samples.notes.window) for centre in centres]
    spreads = np.maximum(x.std(axis=0), floors)
    mixture = _mixture((x - centres) / spreads, samples, seed)
    # An input that barely varied must not look any more certain for having been floored.
    missing = np.diag(
        np.maximum((np.array(floors) / spreads) ** 2 - np.diag(mixture.covariances_), 0)
    )
    size, covariances = len(centres), (mixture.covariances_ + missing).tolist()
    rows = np.zeros((size, size))
    triangle = (row[: i + 1] for i, row in enumerate(covariances))
    rows[np.tril_indices(size)] = np.concatenate(whitening(triangle, "d"))

    net = micronn.Network([size, size], output="linear")
    net.set_weights([(rows.tolist(), [0.0] * size)])
    net.input_offset, net.input_scale = centres.tolist(), (1 / spreads).tolist()
    reaches = np.maximum(REACH * spreads, 4 * abs(x - centres).max(axis=0))
    modes = mixture.means_ @ rows.T
    furthest = REACH + float(abs(modes).max())  # so that no mode is near where outputs saturate
    net.ranges = [
        ((centres - reaches).tolist(), (centres + reaches).tolist()),
        ([-furthest] * size, [furthest] * size),
    ]
    sixteenths = (16 * modes).round().astype(int).tolist()
    net.notes = replace(samples.notes, modes=sixteenths, threshold=threshold).to_json()
    return net


def _mixture(z: np.ndarray, samples: Samples, seed: int) -> GaussianMixture:
    """The number of modes that BIC prefers."""
    window = samples.notes.window
    independent = min(len(z), np.ptp(samples.rows) / window + 1) if window else len(z)
    added = doubt(z.shape[1], independent)
    thinned = z[:: max(int(len(z) / independent), 1)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than modes
        mixtures = [
            GaussianMixture(
                modes, covariance_type="tied", reg_covar=added, random_state=seed % 2**32
            ).fit(z)
            for modes in range(1, min(_MOST_MODES, len(z) // 10) + 1)
        ]
    return min(mixtures, key=lambda mixture: mixture.bic(thinned))
