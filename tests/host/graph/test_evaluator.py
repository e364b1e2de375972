"""The NumPy evaluator against the engine's kernels."""

import pytest
from compiler_cases import other_inputs, random_model, whole_inputs

np = pytest.importorskip("numpy")

from host_tools.graph.dense.evaluator import evaluate  # noqa: E402
from host_tools.graph.dense.integers import graph_of  # noqa: E402


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_random_models_give_the_engines_bits_and_stay_within_their_types(first_seed):
    for seed in range(first_seed, first_seed + 50):
        model, ranges = random_model(seed)
        graph, rows = graph_of(model), whole_inputs(ranges, seed) + other_inputs(ranges, seed)
        values = evaluate(graph, np.array(rows, float))
        assert values[graph.output].tolist() == [model.forward_fixed(x).tolist() for x in rows]
        if model.labels:
            chosen = [model.labels[choice] for (choice,) in values[graph.choice]]
            assert chosen == list(map(model.predict, rows))
        for operation in graph.operations:
            limit, numbers = 2**operation.output.bits, values[operation.output]
            assert -limit <= numbers.min() <= numbers.max() < limit, (seed, operation)
