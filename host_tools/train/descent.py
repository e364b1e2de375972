"""The loss of a network on scaled samples, and two ways of going down it.

scikit-learn's MLP cannot do this job. Rare large readings need a loss that is not ruled by them,
and units whose weights are thousands of times smaller or larger than those of the others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.optimize import minimize

Layers = list[tuple[np.ndarray, np.ndarray]]  # weights [unit, input] and biases [unit, 1]
Watcher = Callable[[np.ndarray], object]  # is given the parameters after each iteration

# Each activation, and its slope in terms of its value.
ACTIVATIONS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], ...]] = {
    "relu": (lambda z: np.maximum(z, 0), lambda value: value > 0),
    "tanh": (np.tanh, lambda value: 1 - value * value),
    "sigmoid": (lambda z: 0.5 + 0.5 * np.tanh(z / 2), lambda value: value * (1 - value)),
}
# Beyond these, a loss grows only as a logarithm, so that no one row can bend the whole fit.
LARGE_ERROR = 8.0
_LARGE_SURPRISE = 20.0
_LEAST_DAMPING = 1e-15  # from which one iteration can still raise it enough


@dataclass(frozen=True)
class Batch:
    """Scaled samples, a column to each."""

    x: np.ndarray  # [input, sample]
    y: np.ndarray  # class indices, or [target, sample]
    counts: np.ndarray  # how many rows each sample stands for
    tolerances: np.ndarray | None  # what a regression's errors are divided by

    def losses(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's loss, and its slope with respect to each output."""
        if self.tolerances is not None:
            errors = outputs - self.y
            squares = (errors / (self.tolerances * LARGE_ERROR)) ** 2
            losses = LARGE_ERROR**2 / 2 * np.log1p(squares).sum(axis=0)
            return losses, errors * self.stiffness(outputs)
        right = self.y, np.arange(len(self.y))
        logs = log_chances(outputs)
        surprises, slopes = -logs[right] / _LARGE_SURPRISE, np.exp(logs.clip(-50))
        slopes[right] -= 1
        return _LARGE_SURPRISE * np.log1p(surprises), slopes[-len(outputs) :] / (1 + surprises)

    def stiffness(self, outputs: np.ndarray) -> np.ndarray:
        """The weights of the squared errors that have the same slope as a regression's loss."""
        assert self.tolerances is not None
        return 1 / (self.tolerances**2 + ((outputs - self.y) / LARGE_ERROR) ** 2)


def log_chances(outputs: np.ndarray) -> np.ndarray:
    """The logarithm of softmax. A single output is the second class's score against the first's."""
    scores = np.vstack([np.zeros_like(outputs), outputs]) if len(outputs) == 1 else outputs
    scores = scores - scores.max(axis=0)
    return scores - np.log(np.exp(scores.clip(-50)).sum(axis=0))  # tiny floats are slow


class Shape:
    """A network as a function of one vector of parameters, all of about the same size.

    A weight is its parameter times its entry in `scales`. The `loud` units of each hidden layer
    are those with large weights after them. They count from their value at rest, so that a change
    of bias does not move every ordinary row a long way.
    """

    def __init__(self, scales: Sequence[np.ndarray], loud: Sequence[np.ndarray], activation: str):
        self.scales, self.loud = scales, loud
        self.is_linear = len(scales) == 1
        self.activate, self.slope = ACTIVATIONS[activation]
        self.scale = _joined([(scale, np.ones(len(scale))) for scale in scales])
        self.is_weight = _joined([(np.ones(s.shape), np.zeros(len(s))) for s in scales])
        edges = np.cumsum([0, *(size for s in scales for size in (s.size, len(s)))])
        self._parts = [slice(*ends) for ends in pairwise(edges)]

    def start(self, seed: int) -> np.ndarray:
        """Glorot's random parameters, but zeros for a linear model and for large last weights."""
        random = np.random.default_rng(seed)
        limits = [np.full(s.size + len(s), (6 / sum(s.shape)) ** 0.5) for s in self.scales]
        parameters = random.uniform(-1, 1, len(self.scale)) * np.concatenate(limits)
        parameters[self._parts[-2]] *= (self.scales[-1].ravel() <= 1) & (not self.is_linear)
        return parameters

    def layers(self, parameters: np.ndarray) -> Layers:
        """The weights and biases of the plain network that computes the same."""
        layers = self._layers(parameters, float)
        plain = layers[:1]
        for loud, ((_, earlier), (weights, biases)) in zip(
            self.loud, pairwise(layers), strict=True
        ):
            plain.append((weights, biases - weights @ (self.activate(earlier) * loud[:, None])))
        return plain

    def outputs(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self._forward(self._layers(parameters, x.dtype), x)[0]

    def loss(self, parameters: np.ndarray, batch: Batch, penalty: float) -> float:
        """The loss summed over the rows, with the L2 penalty."""
        losses = batch.losses(self.outputs(parameters, batch.x))[0]
        return self._total(losses, parameters, batch, penalty)

    def loss_and_gradient(
        self, parameters: np.ndarray, batch: Batch, penalty: float
    ) -> tuple[float, np.ndarray]:
        layers = self._layers(parameters, batch.x.dtype)
        outputs, inputs, values = self._forward(layers, batch.x)
        losses, slopes = batch.losses(outputs)
        parts = self._backward(layers, inputs, values, slopes * batch.counts)
        gradient = _joined(
            [(sums @ seen.T, biases.sum(axis=1)) for seen, sums, biases in parts][::-1]
        )
        gradient = gradient * self.scale + penalty * self.is_weight * parameters
        return self._total(losses, parameters, batch, penalty), gradient

    def curvature(self, parameters: np.ndarray, batch: Batch) -> np.ndarray:
        """The Gauss-Newton matrix of a regression's loss."""
        layers = self._layers(parameters, float)
        outputs, inputs, values = self._forward(layers, batch.x)
        roots = np.sqrt(batch.stiffness(outputs) * batch.counts)
        total = np.zeros((len(parameters), len(parameters)))
        jacobian = np.empty((len(parameters), len(batch.counts)))
        for only_one in np.eye(len(outputs)):
            parts = reversed(self._parts)
            for seen, sums, biases in self._backward(
                layers, inputs, values, only_one[:, None] * roots
            ):
                jacobian[next(parts)] = biases
                products = jacobian[next(parts)].reshape(len(sums), *seen.shape)
                np.multiply(sums[:, None], seen, out=products)
            total += jacobian @ jacobian.T
        return total * np.outer(self.scale, self.scale)

    def _total(
        self, losses: np.ndarray, parameters: np.ndarray, batch: Batch, penalty: float
    ) -> float:
        size = self.is_weight @ parameters**2
        return float((losses * batch.counts).sum(dtype=float) + penalty / 2 * size)

    def _layers(self, parameters: np.ndarray, dtype: np.dtype | type) -> Layers:
        numbers = (parameters * self.scale).astype(dtype)
        parts = zip(self.scales, self._parts[::2], self._parts[1::2], strict=True)
        return [(numbers[w].reshape(scale.shape), numbers[b, None]) for scale, w, b in parts]

    def _forward(
        self, layers: Layers, x: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """The outputs, what each layer takes in, and the values of each hidden layer."""
        inputs, values = [x], []
        for (weights, biases), loud in zip(layers, self.loud, strict=False):
            value = self.activate(weights @ inputs[-1] + biases)
            values.append(value)
            inputs.append(value - self.activate(biases) * loud[:, None] if loud.any() else value)
        weights, biases = layers[-1]
        return weights @ inputs[-1] + biases, inputs, values

    def _backward(
        self, layers: Layers, inputs: list[np.ndarray], values: list[np.ndarray], slopes: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """From the last layer back: its inputs, and each sample's slopes for sums and biases."""
        yield inputs[-1], slopes, slopes
        for at in reversed(range(len(values))):
            passed, loud = np.dot(layers[at + 1][0].T, slopes), self.loud[at]
            for_biases = slopes = passed * self.slope(values[at])
            if loud.any():
                at_rest = self.slope(self.activate(layers[at][1]))
                for_biases = slopes - passed * (at_rest * loud[:, None])
            yield inputs[at], slopes, for_biases


def _joined(layers: Layers) -> np.ndarray:
    return np.concatenate([part.ravel() for layer in layers for part in layer])


def lbfgs(
    shape: Shape, start: np.ndarray, batch: Batch, penalty: float, iterations: int, watch: Watcher
) -> np.ndarray:
    # What is left to gain on a few rare rows is a very small share of the loss of many.
    least_gain = min(1e-6, 1e-4 / float(batch.counts.sum()))
    options = {"maxiter": iterations, "ftol": least_gain, "gtol": 1e-5}
    return minimize(
        shape.loss_and_gradient,
        start,
        (batch, penalty),
        "L-BFGS-B",
        jac=True,
        callback=watch,
        options=options,
    ).x


def levenberg_marquardt(
    shape: Shape, start: np.ndarray, batch: Batch, penalty: float, iterations: int, watch: Watcher
) -> np.ndarray:
    """For a small regression, this comes closer in fifty iterations than L-BFGS in thousands."""
    parameters, damping = start, 1e-9 if shape.is_linear else 0.01 * batch.counts.sum()
    slow_steps = 0
    for _ in range(iterations):
        loss, gradient = shape.loss_and_gradient(parameters, batch, penalty)
        curvature = shape.curvature(parameters, batch)
        for _ in range(30):
            step = _solved(curvature + np.diag(penalty * shape.is_weight + damping), gradient)
            gain = loss - shape.loss(parameters - step, batch, penalty)
            if gain > 0:
                break
            damping *= 4
        else:
            break
        parameters, damping = parameters - step, max(damping / 5, _LEAST_DAMPING)
        watch(parameters)
        slow_steps = slow_steps + 1 if gain < 1e-3 * loss else 0
        if slow_steps == 3:
            break
    return parameters


def _solved(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """No step at all, if rounding has left the matrix without a Cholesky factor."""
    try:
        return cho_solve(cho_factor(matrix, check_finite=False), vector, check_finite=False)
    except LinAlgError:
        return np.zeros_like(vector)
