"""How quickly a trained model may learn, going by what it does on its data."""

import numpy as np

import micronn
from host_tools.graph.floats import FloatPass
from micronn_quantize import learning_units, usual_energies

_USUAL_DOUBT = 0.07  # 1 less the mean confidence of a classifier that is sure enough
_SLOWEST = 1e-4


def pace_of_classifier(net: micronn.Network, outputs: np.ndarray) -> float:
    """Below 1 where the usual steps would harm a classifier that gives these outputs."""
    if net.activations[-1] not in ("softmax", "sigmoid"):
        return 1
    chances = outputs if outputs.shape[1] > 1 else np.c_[outputs, 1 - outputs]
    second, first = np.sort(chances, axis=1)[:, -2:].T
    # Where a classifier is never sure, even the answers that it has right keep pushing it.
    doubt = max(1 - float(first.mean()), _USUAL_DOUBT)
    # And the smaller its usual lead in log-odds, the less of a push changes its answers.
    lead = min(float(np.log(first / (second + 1e-9)).mean()), 1)
    return max((_USUAL_DOUBT / doubt * lead) ** 2, _SLOWEST)


def excess_energy(net: micronn.Network, x: np.ndarray) -> float:
    """How much further the integer form's steps go on these rows than its ranges suggest.

    That is most where the inputs all lie to one side of their zero, as unscaled readings do.
    """
    stages = [x.clip(*net.ranges[0]), *FloatPass(net).layer_values(x)[:-1]]
    excesses = []
    for values, units, usual in zip(stages, learning_units(net), usual_energies(net), strict=True):
        zeros, sizes = np.array(units).T
        energy = (((values - zeros) / sizes) ** 2).sum(axis=1).mean()
        excesses.append((1 + energy) / (1 + usual))
    return max(float(np.mean(excesses)), 1)
