"""Training runs, for comparing runtimes."""

from sampling import EXTREMES, SPECIES, Dice, LockedHeap, iris, iris_model, saved

import micronn


def lock_refuses_allocation():
    try:
        with LockedHeap():
            bytearray(100)
    except MemoryError:
        return True
    return False


def iris_scores(seeds):
    xs, ys, held_xs, held_ys = iris()
    return [iris_model(seed).fit(xs, ys).score(held_xs, held_ys) for seed in range(seeds)]


def digits_scores(seeds, training):
    """digits.bin holds 64 pixels and a label for each digit."""
    with open("digits.bin", "rb") as file:
        table = file.read()
    xs = [table[at : at + 64] for at in range(0, len(table), 65)]
    ys = [table[at] for at in range(64, len(table), 65)]
    models = (micronn.IntegerNetwork([64, 32, 10], [(0, 16)] * 64, seed=n) for n in range(seeds))
    return [
        model.fit(xs[:training], ys[:training]).score(xs[training:], ys[training:])
        for model in models
    ]


def _draw(dice, values):
    for i in range(len(values)):
        wild = dice.roll(8) == 0
        values[i] = EXTREMES[dice.roll(len(EXTREMES))] if wild else dice.roll(2001) - 1000


def _locked_run(sizes, hidden, output, labels, rate, frozen):
    output_ranges = [(-1000, 1000)] * sizes[-1] if output == "linear" and not labels else None
    model = micronn.IntegerNetwork(
        sizes, [(-1000, 1000)] * sizes[0], hidden, output, 1, labels, output_ranges
    )
    model.rate, model.frozen = rate, frozen
    dice, x, targets, losses = Dice(0), [0] * sizes[0], [0] * sizes[-1], 0
    with LockedHeap():
        for step in range(150):
            inputs = model.inputs if step & 1 else x
            _draw(dice, inputs)
            _draw(dice, targets)
            for i in range(len(targets) * (output != "linear")):
                targets[i] = dice.roll(2)  # other outputs refuse what they cannot reach
            y = targets if len(targets) > 1 else targets[0]
            losses += model.learn(inputs, labels[dice.roll(len(labels))] if labels else y)
    return losses, saved(model)


def locked_runs(cases):
    """For each case, print the summed loss and the file after learning with the heap locked."""
    for case in cases:
        print(_locked_run(*case))


def learn_from_floats():
    xs, ys, _, _ = iris()
    ranges = [(4, 8), (2, 4.5), (1, 7), (0, 2.5)]
    model = micronn.IntegerNetwork([4, 6, 3], ranges, labels=SPECIES)
    return saved(model.fit([[value / 10 for value in x] for x in xs], ys, steps=40))


def resumed_fit():
    """The files after one fit, and after the same steps with two resets among them."""
    xs, ys, _, _ = iris()
    straight, model = iris_model(), iris_model()
    straight.rate = model.rate = 0.0007
    straight.fit(xs, ys, steps=30)
    for steps in 7, 1, 22:
        model.save("checkpoint.unn")
        model = micronn.load("checkpoint.unn").fit(xs, ys, steps=steps)
    return saved(straight), saved(model)
