"""A long run on bad samples, and predicting from an interrupt meanwhile."""

import sys

import pytest
from learning_scripts import call

from micronn import IntegerNetwork


@pytest.mark.parametrize(("task", "good_score"), [("classify", 0.95), ("regress", 0.88)])
@pytest.mark.slow
def test_a_soak_leaves_the_heap_flat_and_the_model_able_to_recover(
    runtime, flash, task, good_score
):
    # The bits are the same everywhere, so the other runtimes take a short run.
    steps = {"unix": 1_000_000, "wasm": 3000}.get(runtime.name, 50_000)
    outcome = call(runtime, flash, "soaking.soak", task, steps)
    assert (outcome["growth"], outcome["steps"]) == (0, steps)
    assert outcome["recovered"] >= good_score


def test_an_interrupt_may_predict_while_the_main_loop_learns_and_saves(runtime, flash):
    source = "alarm" if runtime.name.startswith("unix") else "scheduler"
    calls, wrong, disturbed, calm = call(
        runtime, flash, "interrupts.predict_while_learning", source, 1000
    )
    assert calls >= 1000
    assert wrong == 0
    assert disturbed == calm


@pytest.mark.parametrize(
    ("output", "output_ranges", "y"), [("softmax", None, 1), ("linear", [(0, 99)] * 2, [10, 80])]
)
def test_a_prediction_between_any_two_lines_of_learn_uses_the_weights_of_the_moment(
    output, output_ranges, y
):
    model, calm, mirror = (
        IntegerNetwork([3, 5, 4, 2], [(0, 99)] * 3, "tanh", output, 0, None, output_ranges)
        for _ in range(3)
    )
    model.rate = calm.rate = 0.5
    probe, seen = [90, 5, 40], []

    def interrupt(frame, event, argument):
        mirror.weights[:], mirror.offsets[:] = model.weights, model.offsets
        seen.append((tuple(model.forward_fixed(probe)), tuple(mirror.forward_fixed(probe))))
        return interrupt

    tracer = sys.gettrace()
    sys.settrace(interrupt)
    try:
        loss = model.learn([10, 70, 30], y)
    finally:
        sys.settrace(tracer)
    assert loss == calm.learn([10, 70, 30], y)
    assert model.parts() == calm.parts()
    assert all(got == wanted for got, wanted in seen)
    assert len(set(seen)) > 10, "it should have met the weights at many stages of the step"
