"""A model's results for many rows."""

from collections.abc import Callable

import numpy as np

import micronn
from host_tools.graph.dense.evaluator import evaluate
from host_tools.graph.dense.floats import FloatPass
from host_tools.graph.dense.integers import graph_of
from host_tools.graph.model import GraphModel
from host_tools.graph.quantising.losses import Results
from host_tools.graph.running import tensors_of
from host_tools.models import AnyModel, Model, integer_form
from host_tools.progress import Progress, quietly
from micronn_integer import IntegerNetwork
from micronn_sense import Sensor

_BLOCK_VALUES = 1_000_000
_ROWS_BETWEEN_REPORTS = 500


def run(model: AnyModel, x: np.ndarray, progress: Progress = quietly) -> Results:
    """An integer model gives the board's own bits."""
    run_block: Callable[[np.ndarray], Results]
    if isinstance(model, GraphModel):
        run_block, values = model.results, sum(tensor.size for tensor in tensors_of(model.graph))
    else:
        run_block = _in_floats(model) if isinstance(model, micronn.Network) else _in_integers(model)
        values = sum(model.sizes)
    size, blocks = max(_BLOCK_VALUES // values, 1), []
    for start in range(0, len(x), size):
        blocks.append(run_block(x[start : start + size]))
        progress(min(1, (start + size) / len(x)))
    outputs = np.concatenate([block.outputs for block in blocks])
    return Results(outputs, np.concatenate([block.classes for block in blocks]))


def _in_floats(net: micronn.Network) -> Callable[[np.ndarray], Results]:
    forward = FloatPass(net)

    def run_block(x: np.ndarray) -> Results:
        last = forward.layer_values(x)[-1]
        classes = (last[:, 0] > 0.5).astype(int) if last.shape[1] == 1 else last.argmax(axis=1)
        return Results(forward.outputs(last), classes)

    return run_block


def _in_integers(model: IntegerNetwork) -> Callable[[np.ndarray], Results]:
    graph = graph_of(model)

    def run_block(x: np.ndarray) -> Results:
        values = evaluate(graph, x)
        classes = values[graph.choice][:, 0] if graph.choice else np.zeros(len(x), int)
        return Results(np.ldexp(values[graph.output], -np.array(model.points)), classes)

    return run_block


def anomaly_scores(model: Model, x: np.ndarray, progress: Progress = quietly) -> np.ndarray:
    """The scores that a board gives, so those of the integer form."""
    integer = integer_form(model)
    sensor, graph = Sensor(integer), graph_of(integer)
    scores: list[int] = []
    for start in range(0, len(x), _ROWS_BETWEEN_REPORTS):
        outputs = evaluate(graph, x[start : start + _ROWS_BETWEEN_REPORTS])[graph.output]
        scores += map(sensor.score_of, outputs.tolist())
        progress(len(scores) / len(x))
    return np.array(scores, int)
