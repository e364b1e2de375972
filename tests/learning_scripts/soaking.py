"""A long life on bad samples, and a return to good ones."""

import gc
from array import array

from sampling import EXTREMES, IRIS_RANGES, SPECIES, Dice, iris, iris_model, saved

import micronn


def _spoil(dice, clean, spoilt):
    """Add noise to every value, and make one in 20 wild."""
    for i in range(len(clean)):
        wild = dice.roll(20) == 0
        spoilt[i] = EXTREMES[dice.roll(len(EXTREMES))] if wild else clean[i] + dice.roll(11) - 5


def _soak(model, xs, ys, wrong_answers, steps, seed):
    """Returns how many bytes the heap grew. Three answers in 10 are drawn from `wrong_answers`."""
    dice, inputs = Dice(seed), model.inputs
    gc.collect()
    gc.disable()  # so that any garbage shows
    before = gc.mem_alloc()
    for _ in range(steps):
        row = dice.roll(len(xs))
        _spoil(dice, xs[row], inputs)
        wrong = wrong_answers[dice.roll(len(wrong_answers))]
        model.learn(inputs, wrong if dice.roll(10) < 3 else ys[row])
    growth = gc.mem_alloc() - before
    gc.enable()
    return growth


def fresh_model(task, seed=0):
    if task == "classify":
        return iris_model(seed)
    ranges, output_ranges = IRIS_RANGES[:3], IRIS_RANGES[3:]
    return micronn.IntegerNetwork([3, 8, 1], ranges, seed=seed, output_ranges=output_ranges)


def soak(task, steps, seed=0, module=None):
    """Heap growth, and held-out scores after the soak and after 4,000 clean samples.

    `module` names a compiled learner, to soak in place of a fresh model.
    """
    xs, ys, held_xs, held_ys = iris()
    model, wrong_answers = __import__(module) if module else fresh_model(task, seed), SPECIES
    if task != "classify":  # the petal's width from the other measurements
        ys, held_ys = [x.pop() for x in xs], [x.pop() for x in held_xs]
        wrong_answers = tuple(range(26)) + tuple(array("i", EXTREMES))  # none is a long
    outcome = {"growth": _soak(model, xs, ys, wrong_answers, steps, seed), "steps": model.steps}
    outcome["file"] = saved(model)
    model = micronn.load("saved.unn")  # which checks the overflow bound
    outcome["soaked"] = model.score(held_xs, held_ys)
    outcome["recovered"] = model.fit(xs, ys, steps=500).score(held_xs, held_ys)
    return outcome
