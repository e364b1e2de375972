"""Compiled learners on real MicroPythons: each back end that the runtime can execute."""

import ast
from array import array
from copy import deepcopy
from functools import cache

import pytest
from compiler_cases import lessons, random_learner, small
from learning_scripts import call

pytest.importorskip("numpy")

from flavours import flavours_of, run_each

import micronn

SPECIES = ["setosa", "versicolor", "virginica"]
IRIS_RANGES = [(40, 80), (20, 45), (10, 70), (0, 25)]

# Floats travel as bytes, because a board does not read their digits exactly.
TEACH = """
import gc, sys
from array import array
def numbers(given):
    return list(array("f", given)) if isinstance(given, bytes) else given
for name, lessons in {cases!r}:
    model = __import__(name)
    for x, y in lessons:
        gc.collect()
        try:
            print(model.learn(numbers(x), numbers(y)))
        except ValueError:
            print("refused")
    model.save(name + ".unn")
    del sys.modules[name], model
"""


def as_sent(given):
    given = [given] if isinstance(given, float) else given
    is_floats = isinstance(given, list) and set(map(type, given)) == {float}
    return array("f", given).tobytes() if is_floats else given


@cache
def case(seed):
    """A model, its lessons, what the engine prints for them, and the engine afterwards."""
    start, ranges = random_learner(seed)
    model, taught, lines = deepcopy(start), lessons(start, ranges, seed), []
    for x, y in taught:
        try:
            lines.append(str(model.learn(x, y)))
        except ValueError:
            lines.append("refused")
    return start, [(as_sent(x), as_sent(y)) for x, y in taught], lines, model


def test_random_models_learn_the_engines_bits(runtime_or_arm, tmp_path):
    runtime = runtime_or_arm
    for number, flavour in enumerate(flavours_of(runtime)):
        usual = range(2 * number, 2 * number + 2) if runtime.name == "unix-arm" else range(8)
        for seeds in [[seed] for seed in range(5)] if runtime.name == "board" else [usual]:
            names = {seed: f"{flavour}_{seed}" for seed in seeds}
            for seed, name in names.items():
                as_mpy = runtime.name == "board"
                flavour.write(tmp_path / name, case(seed)[0], runtime, as_mpy, learn=True)
            cases = [(name, case(seed)[1]) for seed, name in names.items()]
            printed = runtime.run(TEACH.format(cases=cases), tmp_path)
            assert printed.split() == [line for seed in seeds for line in case(seed)[2]]
            for seed, name in names.items():
                assert micronn.load(tmp_path / f"{name}.unn").parts() == case(seed)[3].parts()


CLASSIFIER = small((6, 5, 3), labels=["a", "b", 7])
REGRESSOR = small((6, 5, 2), hidden="tanh", output="linear", output_ranges=[(0, 50)] * 2)
ONE_VALUE = small((6, 1), output="linear", output_ranges=[(0, 50)])


@pytest.mark.parametrize(
    ("start", "y"),
    [(CLASSIFIER, "'ab'[1:]"), (REGRESSOR, "[40, 2]"), (ONE_VALUE, "17")],
    ids=["classifier", "regressor", "one value"],
)
def test_learning_allocates_nothing_even_at_a_new_rate(runtime, tmp_path, start, y):
    script = f"""
import micropython
from array import array
def locked(x, y, rate):
    micropython.heap_lock()
    try:
        model.rate = rate
        return model.learn(x, y) + model.steps
    finally:
        micropython.heap_unlock()
whole = [5, 90, 2 ** 30 - 1, 40, 0, -8]
for i in range(6):
    model.inputs[i] = whole[i]
given = [whole, tuple(whole), array("i", whole), model.inputs]
print([locked(x, {y}, 2.0 ** -n) for n, x in enumerate(given, 5)])
"""
    model, expected = deepcopy(start), []
    for n in range(5, 9):
        model.rate = 2.0**-n
        expected.append(model.learn([5, 90, 2**30 - 1, 40, 0, -8], eval(y)) + model.steps)
    for printed in run_each(runtime, tmp_path, start, script, learn=True):
        assert ast.literal_eval(printed) == expected


def write_best(runtime, folder, model, *names):
    for name in names:
        flavours_of(runtime)[-1].write(folder / name, model, runtime, as_mpy=True, learn=True)


FRESH = {
    "classify": micronn.IntegerNetwork([4, 6, 3], IRIS_RANGES, labels=SPECIES),
    "regress": micronn.IntegerNetwork([3, 8, 1], IRIS_RANGES[:3], output_ranges=IRIS_RANGES[3:]),
}


@pytest.mark.parametrize(("task", "good_score"), [("classify", 0.95), ("regress", 0.88)])
@pytest.mark.slow
def test_a_soak_leaves_the_heap_flat_and_the_engines_bits(runtime_or_arm, flash, task, good_score):
    runtime = runtime_or_arm
    steps = {"unix": 1_000_000, "board": 1_000_000, "wasm": 1000}.get(runtime.name, 10_000)
    write_best(runtime, flash, FRESH[task], "learner")
    outcome = call(runtime, flash, "soaking.soak", task, steps, 0, "learner")
    assert (outcome["growth"], outcome["steps"]) == (0, steps)
    assert outcome["recovered"] >= good_score
    if steps < 1_000_000:
        assert outcome["file"] == call(runtime, flash, "soaking.soak", task, steps)["file"]


def test_an_interrupt_may_predict_while_the_main_loop_learns_and_saves(unix, flash, iris):
    write_best(unix, flash, deepcopy(FRESH["classify"]).fit(*iris[:2], 200), "disturbed", "calm")
    calls, wrong, disturbed, calm = call(
        unix, flash, "interrupts.predict_while_learning", "alarm", 1000, ("disturbed", "calm")
    )
    assert calls >= 1000
    assert wrong == 0
    assert disturbed == calm


THREE_BLOCKS = small((16, 24, 4))


@pytest.mark.parametrize("filesystem", ["VfsLfs2", "VfsLfs1", "VfsFat"])
def test_power_cuts_and_a_full_disk_leave_what_they_leave_the_engine(unix, flash, filesystem):
    write_best(unix, flash, THREE_BLOCKS, "old", "new", "newer", "booted")

    def on_disk(function, *arguments):
        return call(unix, flash, f"power_cuts.{function}", filesystem, None, *arguments)

    for tear in ["dropped", "half"] + ["erased"] * (filesystem != "VfsFat"):
        outcomes = on_disk("one_cut", tear)
        loads = [outcome["loads"] for outcome in outcomes]
        assert loads == sorted(loads, reverse=True) and set(loads) == {"old", "new"}
        assert all(outcome["saves"] and not outcome["others"] for outcome in outcomes)
    assert {(saves, loads) for _, saves, loads in on_disk("full_disk", 2)} == {
        (2, "new"),
        (0, "old"),
    }
    if filesystem == "VfsFat":  # which is quick, and the only one that needs the spare
        assert set(on_disk("two_cuts", "half")) == {
            (first, second, True) for first in ("old", "new") for second in (first, "newer")
        }


def test_a_learner_may_be_an_attribute_of_a_class(runtime, tmp_path):
    flavours_of(runtime)[0].write(tmp_path / "model", CLASSIFIER, runtime, False, learn=True)
    script = "import model\nclass App:\n    net = model\nprint(App().net.steps)"
    assert runtime.run(script, tmp_path).split() == ["0"]
