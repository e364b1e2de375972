"""How quickly a trained model may learn, going by what it does on its data."""

import numpy as np

import micronn
from host_tools.graph.dense.floats import FloatPass
from host_tools.notes import add_to_notes
from host_tools.train.standardising import is_unscaled
from micronn_quantize import crowd_of, learning_units, usual_energies

# A pace is a multiple of the steps that a model takes when nothing is known of its data.
_SLOWEST = 1e-4
_QUICKEST_CLASSIFIER, _QUICKEST_REGRESSOR = 2, 4
_QUICKEST_IN_FLOATS = 2  # above that, Network.learn takes plain steps
_USUAL_DOUBT = 0.05  # 1 less the mean confidence of a classifier that suits a pace of 1
_USUAL_NOISE = 0.05  # likewise, 1 less the R2 of a regressor
_FEWEST_ANSWERS = 20  # from which to tell that
_WORST_NOISE = 1.0  # which is assumed where that cannot be told
_SHORT_TABLE, _LONG_TABLE = 200, 1000  # in rows: between these, a longer table means a lower pace
_HIDDEN_DOUBT = 2  # by which hidden layers slow a regressor's float form
_SHUNNED = 0.25  # a class that gets less than this part of an even share of the answers
_SUSPECTED_ERRORS = 0.25  # the error rate that is then assumed
_RARE_OUTPUTS = 0.05  # the ordinary outputs take less than this share of the range
_LOPSIDED = 8  # how much more a step counts when it moves all of the rows one way


def pace_classifier(
    net: micronn.Network, x: np.ndarray, outputs: np.ndarray, y: np.ndarray | None, kept: float
) -> None:
    """Set the pace of both forms of a classifier that gives these outputs for `x`.

    `y` has the right classes, under any names, if they are known. If not, a pace that is `kept`
    from before is the most that it gets.
    """
    energy, shared = _energy(net, x)
    pace = 1.0
    if net.activations[-1] in ("softmax", "sigmoid"):
        chances = outputs if outputs.shape[1] > 1 else np.c_[outputs, 1 - outputs]
        sureness = _sureness(chances, _error_rate(net, x, chances, y))
        if sureness < 1:
            net.rate = min(net.rate, micronn.Network.rate * sureness)
        # Only a model that is sure can afford long steps on account of having many classes.
        pace = min(sureness / (1 + _LOPSIDED * shared) / crowd_of(net), _QUICKEST_CLASSIFIER)
    if y is None and kept:
        pace = min(pace, kept * energy)
    add_to_notes(net, pace=_rounded(pace / energy))


def pace_regressor(
    net: micronn.Network,
    x: np.ndarray,
    ordinary: float,
    noise: float | None,
    rows: int,
    kept: float,
) -> None:
    """Set the pace of both forms of a regressor, whose table has so many `rows`.

    Its ordinary outputs take the share `ordinary` of their range. `noise` is the share of the
    targets' variance that it misses. If that is not known, a pace that is `kept` from before holds.
    """
    energy, shared = _energy(net, x)
    if noise is None and kept:
        pace = kept * energy
    else:
        pace = _safe_pace(_WORST_NOISE if noise is None else noise, rows)
        in_floats = pace if len(net.layers) == 1 else pace / _HIDDEN_DOUBT
        if noise is not None or net.rate <= micronn.Network.rate:  # or else the user raised it
            net.rate = _rounded(micronn.Network.rate * min(in_floats, _QUICKEST_IN_FLOATS))
        pace = min(pace / (1 + shared), _QUICKEST_REGRESSOR)
    grain = max(min(ordinary / _RARE_OUTPUTS, 1), _SLOWEST)
    if grain < 1:  # the error of a rare large output would swamp the ordinary ones
        pace = min(pace, grain)
        add_to_notes(net, grain=_rounded(grain))
    add_to_notes(net, pace=_rounded(pace / energy))


def slow_until_calibrated(model: object) -> None:
    """Give an imported regressor, of whose data nothing is known, the rate for the worst."""
    if isinstance(model, micronn.Network) and not model.labels:
        model.rate = _rounded(micronn.Network.rate * _safe_pace(_WORST_NOISE, _LONG_TABLE))


def _safe_pace(noise: float, rows: int) -> float:
    # A step follows a lesson's noise as far as it follows drift, and a run of high targets passes
    # for drift. So a noisy model must be slow, and the more so the longer a sorted table's runs.
    length = min(max(rows, _SHORT_TABLE), _LONG_TABLE) / _SHORT_TABLE
    return _USUAL_NOISE / max(noise, 1e-9) / length


def noise_of(net: micronn.Network, outputs: np.ndarray, y: np.ndarray) -> float | None:
    """The share of the variance of `y` that a regressor will miss on new rows, at its worst output.

    None if that cannot be told. Outputs that are not even near may mean that `y` is another column.
    """
    known = np.isfinite(y).all(axis=1)
    if y.shape != outputs.shape or known.sum() < _FEWEST_ANSWERS:
        return None
    y, outputs = y[known], outputs[known]
    if not (varies := np.ptp(y, axis=0) > 0).any():
        return None
    noise = float((((outputs - y) ** 2).mean(axis=0)[varies] / y.var(axis=0)[varies]).max())
    # Rows that were learnt flatter it: this is Akaike's final prediction error.
    fitted = min(len(net.weights) / y.size, 1 / 3)
    return min(noise * (1 + fitted) / (1 - fitted), 1) if noise < 1.5 else None


def _error_rate(
    net: micronn.Network, x: np.ndarray, chances: np.ndarray, y: np.ndarray | None
) -> float:
    """The share of the rows that a classifier has wrong, or is suspected of having wrong."""
    answers, classes = chances.argmax(axis=1), chances.shape[1]
    if y is not None and y.size == len(x) >= _FEWEST_ANSWERS:
        names, truths = np.unique(y.ravel(), return_inverse=True)
        if 1 < len(names) <= classes + 1:  # one may stand for an empty cell
            # Each answer is taken to mean the class that most of its rows have.
            counts = np.zeros((classes, len(names)))
            np.add.at(counts, (answers, truths), 1)
            return 1 - float(counts.max(axis=1).sum()) / len(x)
    # Raw readings make even an ill-trained network sure. It gives itself away by shunning a class.
    is_shunning = np.bincount(answers, minlength=classes).min() < _SHUNNED * len(x) / classes
    return _SUSPECTED_ERRORS if is_shunning and is_unscaled(net, x) else 0


def _sureness(chances: np.ndarray, error_rate: float) -> float:
    second, first = np.sort(chances, axis=1)[:, -2:].T
    # Where a classifier is never sure, even the answers that it has right keep pushing it.
    # Where it is sure and wrong, its errors do.
    doubt = max(1 - float(first.mean()), error_rate, 1e-6)
    # And the smaller its usual lead in log-odds, the less of a push changes its answers.
    lead = min(float(np.log((first + 1e-9) / (second + 1e-9)).mean()), 1)
    return max((_USUAL_DOUBT / doubt * lead) ** 2, _SLOWEST)


def _energy(net: micronn.Network, x: np.ndarray) -> tuple[float, float]:
    """How many times further the integer form's steps go than its ranges suggest, and the share of
    a step that all rows feel. Both are high where the inputs lie to one side of their zero."""
    stages = [x.clip(*net.ranges[0]), *FloatPass(net).layer_values(x)[:-1]]
    excesses, shared = [], []
    for values, units, usual in zip(stages, learning_units(net), usual_energies(net), strict=True):
        zeros, sizes = np.array(units).T
        values = (values - zeros) / sizes
        energy = 1 + (values**2).sum(axis=1).mean()
        excesses.append(energy / (1 + usual))
        shared.append((values.mean(axis=0) ** 2).sum() / energy)
    return max(float(np.mean(excesses)), 1), float(shared[0])


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")
