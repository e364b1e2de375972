"""A long life on bad samples, and a return to good ones."""

import gc

from sampling import EXTREMES, IRIS_RANGES, SPECIES, Dice, iris, iris_model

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


def soak(task, steps, seed=0):
    """Heap growth, and held-out scores after the soak and after 4,000 clean samples."""
    xs, ys, held_xs, held_ys = iris()
    if task == "classify":
        model, wrong_answers = iris_model(seed), SPECIES
    else:  # the petal's width from the other measurements
        ys, held_ys = [x.pop() for x in xs], [x.pop() for x in held_xs]
        ranges, output_ranges = IRIS_RANGES[:3], IRIS_RANGES[3:]
        model = micronn.IntegerNetwork([3, 8, 1], ranges, seed=seed, output_ranges=output_ranges)
        wrong_answers = tuple(range(26)) + EXTREMES
    outcome = {"growth": _soak(model, xs, ys, wrong_answers, steps, seed), "steps": model.steps}
    model.save("soaked.unn")
    model = micronn.load("soaked.unn")  # which checks the overflow bound
    outcome["soaked"] = model.score(held_xs, held_ys)
    outcome["recovered"] = model.fit(xs, ys, steps=500).score(held_xs, held_ys)
    return outcome
