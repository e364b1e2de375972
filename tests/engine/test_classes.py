"""Room for new classes, and adding them."""

from array import array
from copy import deepcopy
from random import Random

import pytest
from extremes import extreme_inputs
from learning_scripts import CPython, call

import micronn
from micronn import IntegerNetwork, Network
from micronn_classes import with_room
from micronn_quantize import form
from micronn_replay import Replay


def trained(random, outputs, output, precision):
    """Any small classifier, with weights of any size, as `quantize` gives it."""
    sizes = [*random.choices([1, 3, 4, 9], k=random.randint(1, 3)), outputs]
    hidden = random.choices(["relu", "leaky_relu", "tanh", "sigmoid"], k=len(sizes) - 2)
    net = Network(sizes, hidden, output, random.randrange(99), range(max(outputs, 2)))
    gain = random.choice([1, 5, 30])
    net.weights[:] = [gain * random.gauss(0, 1) for _ in net.weights]
    net.steps = 1
    net.calibrate([[random.uniform(-99, 99) for _ in range(sizes[0])] for _ in range(20)])
    return form(net, 16, precision)[0]


def any_inputs(random, model):
    usual = [[random.randint(-99, 99) for _ in model.inputs] for _ in range(8)]
    return usual + extreme_inputs(random, len(model.inputs))


@pytest.mark.parametrize("precision", [1, 2, 3])
@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
def test_room_changes_no_answer_and_no_lesson(output, precision, tmp_path):
    for seed in range(8):
        random = Random(seed)
        classes, room = random.randint(2, 5), random.randint(1, 4)
        plain = trained(random, classes, output, precision)
        with_room(plain, room).save(tmp_path / "roomy.unn")
        roomy = micronn.load(tmp_path / "roomy.unn")
        for x in any_inputs(random, plain) * 2:
            assert roomy.predict(x) == plain.predict(x)
            assert list(roomy.forward_fixed(x)) == list(plain.forward_fixed(x)) + [0] * room
            label = random.randrange(classes)
            assert roomy.learn(x, label) == plain.learn(x, label)
        assert with_room(roomy, 0).parts() == plain.parts()
        assert with_room(plain, room).parts() == roomy.parts()


@pytest.mark.parametrize("precision", [1, 2, 3])
def test_one_sigmoid_becomes_a_softmax_with_the_same_answers(precision):
    for seed in range(8):
        random = Random(seed)
        plain = trained(random, 1, "sigmoid", precision)
        roomy = with_room(plain, 2)
        for x in any_inputs(random, plain):
            assert roomy.predict(x) == plain.predict(x)
            (chance,) = plain.forward_fixed(x)
            assert roomy.forward_fixed(x)[1] == pytest.approx(chance, abs=1)


@pytest.mark.parametrize("precision", [1, 2, 3])
@pytest.mark.parametrize(("outputs", "output"), [(1, "sigmoid"), (3, "sigmoid"), (4, "softmax")])
def test_a_new_class_takes_no_answer_until_it_is_taught(outputs, output, precision):
    for seed in range(8):
        random = Random(seed)
        plain = trained(random, outputs, output, precision)
        grown = with_room(plain, 2)
        grown.add_class("new")
        grown.add_class(99)
        assert grown.labels == [*plain.labels, "new", 99] and grown.is_bounded()
        for x in any_inputs(random, plain):
            assert grown.predict(x) == plain.predict(x)


def small_model(**options):
    return IntegerNetwork([2, 3], [(0, 100)] * 2, **{"labels": ["a", "b", 7]} | options)


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        ("a", "already"),
        (7, "already"),
        (1.5, "string or an integer"),
        (True, "string or an integer"),
        (b"c", "string or an integer"),
        ("c\0", "cannot be a label"),
        ("(room for class 4)", "cannot be a label"),
    ],
)
def test_a_bad_label_is_refused_and_changes_nothing(label, cause):
    model, untouched = with_room(small_model(), 1), with_room(small_model(), 1)
    with pytest.raises(ValueError, match=cause):
        model.add_class(label)
    assert (model.classes, model.parts()) == (untouched.classes, untouched.parts())


def test_room_is_not_among_the_labels(tmp_path):
    with_room(small_model(), 2).save(tmp_path / "roomy.unn")
    model = deepcopy(micronn.load(tmp_path / "roomy.unn"))
    assert model.labels == ["a", "b", 7]
    for wrong in "z", model.classes[-1]:
        for refusing in model.learn, lambda x, y: model.score([x], [y]), Replay(model).learn:
            with pytest.raises(ValueError, match=r"not one of the labels \['a', 'b', 7\]$"):
                refusing([1, 2], wrong)
    model.labels = "xyz"
    model.add_class("new")
    model.save(tmp_path / "roomy.unn")
    assert model.labels == micronn.load(tmp_path / "roomy.unn").labels == ["x", "y", "z", "new"]


def test_without_room_it_says_how_to_get_some():
    with pytest.raises(ValueError, match=r"no room.*with_room"):
        small_model().add_class("new")


def without(species, iris):
    """A store of the other two species in a model that has room, and ten flowers of this one."""
    xs, ys = zip(*((x, y) for x, y in zip(*iris[:2], strict=True) if y != species), strict=True)
    replay = Replay(with_room(Network([4, 6, 2]).fit(xs, ys, steps=200).quantize(), 1))
    replay.fill(xs, ys)
    return replay, [x for x, y in zip(*iris[:2], strict=True) if y == species][:10]


@pytest.mark.parametrize("species", ["setosa", "versicolor", "virginica"])
def test_ten_examples_add_a_species_and_the_others_stay(species, iris):
    replay, examples = without(species, iris)
    replay.model.add_class(species)
    for x in examples:
        replay.learn(x, species)
    held = zip(*iris[2:], strict=True)
    missed = [y for x, y in held if replay.model.predict(x) != y]
    assert missed.count(species) <= 3 and len(missed) - missed.count(species) <= 3


def test_stored_examples_are_fitted_at_the_next_round_even_after_a_reset(iris, tmp_path):
    replay, examples = without("virginica", iris)
    replay.model.add_class("virginica")
    replay.fill(examples, ["virginica"] * 10)
    replay.model.save(tmp_path / "filled.unn")
    resumed = Replay(micronn.load(tmp_path / "filled.unn"))
    for each in replay, resumed:
        each.rehearse()
    assert resumed.model.parts() == replay.model.parts()
    assert resumed.model.score(*iris[2:]) >= 0.9


def test_a_new_class_is_refused_until_every_older_one_has_a_sample():
    model = with_room(small_model(), 2)
    model.add_class("new")
    model.add_class("newer")
    replay = Replay(model)
    for older in "a", "b", 7:
        untouched = deepcopy(model)
        for teaching in replay.learn, replay.add, lambda x, y: replay.fill([x], [y]):
            with pytest.raises(ValueError, match=f"no sample of {older!r}"):
                teaching([90, 90], "newer")
        assert model.parts() == untouched.parts()
        replay.add([10, 10], older)
    replay.learn([90, 90], "newer")
    assert (model.predict([90, 90]), replay.count("newer")) == ("newer", 1)


def test_more_room_keeps_the_store():
    replay = Replay(small_model(), 2)
    replay.fill([[1, 2], [3.5, 4], [5, 6]], ["a", "b", 7])
    roomy = Replay(with_room(with_room(replay.model, 3), 1))
    for each in replay, roomy:
        each.rehearse(3)
    assert with_room(roomy.model, 0).parts() == replay.model.parts()


@pytest.mark.slow
def test_any_model_takes_any_examples_without_allocating_and_alike_everywhere(runtime, flash):
    cases = []
    for seed in range(18):
        random = Random(seed)
        outputs, output = random.choice([(1, "sigmoid"), (3, "sigmoid"), (4, "softmax")])
        model = with_room(trained(random, outputs, output, 1 + seed % 3), 2)
        model.save(flash / f"{seed}.unn")
        xs = [x for x in any_inputs(random, model) if all(abs(v) < 2**30 for v in x)]
        cases.append((f"{seed}.unn", random.choices(xs, k=len(model.classes) + 3)))
    expected = call(CPython(), flash, "rehearsals.add_classes", cases)
    assert call(runtime, flash, "rehearsals.add_classes", cases) == expected


def test_a_store_in_place_of_a_discarded_one_still_fits_a_new_class():
    kept, remade = (with_room(trained(Random(0), 3, "softmax", 1), 1) for _ in range(2))
    Replay(remade, 5)
    remade.memory = array("i")
    for model in kept, remade:
        replay = Replay(model, 2)
        for label in model.labels:
            replay.add([20 * label] * len(model.inputs), label)
        model.add_class("new")
        replay.learn([-50] * len(model.inputs), "new")
    assert remade.parts() == kept.parts()
