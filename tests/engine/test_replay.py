"""The replay store."""

import statistics
from array import array
from random import Random

import pytest
from learning_scripts import CPython, call

import micronn
from micronn import IntegerNetwork, Network
from micronn_packing import Packed
from micronn_replay import Replay


def small_model():
    return IntegerNetwork([2, 4, 3], [(0, 100)] * 2, labels=["a", "b", "c"])


def rehearsed(replay, rounds):
    """The samples that the model is given in these rounds."""
    given, learn = [], replay.model.learn
    replay.model.learn = lambda x, label: given.append((list(x), label))
    replay.rehearse(rounds)
    replay.model.learn = learn
    return given


def test_it_keeps_the_latest_samples_of_each_class():
    replay = Replay(small_model(), 3)
    replay.add([50, 50], "c")
    for n in range(20):
        replay.learn([n, 0], "a")
        kept = range(max(0, n - 2), n + 1)
        assert [replay.count(label) for label in "abc"] == [len(kept), 0, 1]
        expected = [([i, 0], "a") for i in kept] + [([50, 50], "c")] * len(kept)
        assert sorted(rehearsed(replay, len(kept))) == expected


def test_learn_takes_the_sample_then_one_of_every_other_class():
    replay, plain = Replay(small_model()), small_model()
    for x, label in ([1, 2], "a"), ([3, 4], "b"), ([5, 6], "c"):
        replay.add(x, label)
    assert replay.learn([7, 8], "b") == plain.learn([7, 8], "b")
    plain.learn([1, 2], "a")
    plain.learn([5, 6], "c")
    assert replay.model.parts()[:-1] == plain.parts()[:-1]


def test_forget_empties_one_class():
    replay = Replay(small_model(), 2)
    replay.fill([[1, 1], [2, 2], [3, 3]], "aab")
    replay.forget("a")
    assert rehearsed(replay, 1) == [([3, 3], "b")]
    replay.add([9, 9], "a")
    assert rehearsed(replay, 2) == [([9, 9], "a"), ([3, 3], "b")] * 2


def test_fill_takes_samples_from_all_over_the_data():
    replay = Replay(small_model(), 4)
    replay.fill([[n, 0] for n in range(82)], "a" * 80 + "bb")
    assert sorted({x[0] for x, _ in rehearsed(replay, 4)}) == [10, 30, 50, 70, 80, 81]
    assert replay.model.steps == 0


@pytest.mark.parametrize(
    "x",
    [
        (3, -4),
        b"\x03\xff",
        array("h", [3, -4]),
        array("f", [3.5, 4]),
        [3, 4.25],
        [2**30 - 1, -(2**30)],
        [2**30, -(2**70)],
        [1e300, -1e300],
    ],
    ids=repr,
)
def test_a_stored_sample_teaches_what_the_original_does(x):
    replay, plain = Replay(small_model()), small_model()
    replay.add(x, "b")
    replay.rehearse()
    plain.learn(x, "b")
    assert replay.model.parts()[:-1] == plain.parts()[:-1]


@pytest.mark.parametrize(
    ("x", "label", "cause"),
    [
        ([1], "a", "1 values"),
        ([1, 2, 3], "a", "3 values"),
        ([1, float("nan")], "a", "NaN"),
        (None, "a", "sequence"),
        ([1, 2], "z", "not one of the labels"),
        ([1, 2], [1, 0, 0], "not one of the labels"),
    ],
)
def test_a_bad_sample_is_refused_and_changes_nothing(x, label, cause):
    replay, untouched = Replay(small_model(), 1), Replay(small_model(), 1)
    for store in replay, untouched:
        store.learn([5, 6], "a")
    for method in replay.learn, replay.add, lambda *bad: replay.fill([[7, 8], x], ["a", label]):
        with pytest.raises(ValueError, match=cause):
            method(x, label)
    assert replay.model.parts() == untouched.model.parts()


def test_it_refuses_what_it_cannot_serve():
    net = Network([2, 3])
    regressor = IntegerNetwork([1, 1], [(0, 1)], output_ranges=[(0, 1)])
    for model in net, net.quantize([[0, 0], [1, 1]], bits=8), regressor:
        with pytest.raises(ValueError, match="16-bit integer classifier"):
            Replay(model)
    for per_class in 0, 1001, 2.5:
        with pytest.raises(ValueError, match="from 1 to 1000"):
            Replay(small_model(), per_class)
    with pytest.raises(ValueError, match="2 samples, but 1 labels"):
        Replay(small_model()).fill([[1, 2], [3, 4]], ["a"])


def test_a_store_keeps_its_size():
    model = Replay(small_model(), 4).model
    assert Replay(model).per_class == Replay(model, 4).per_class == 4
    with pytest.raises(ValueError, match="keeps 4 a class, not 5"):
        Replay(model, 5)


@pytest.mark.parametrize("memory", [[1], [0] * 5, [1, 0, 0, -1, 0] + [0] * 9, [2] + [0] * 13])
def test_other_memory_is_not_taken_for_a_store(memory):
    model = small_model()
    model.memory = array("i", memory)
    with pytest.raises(ValueError, match="not a replay store"):
        Replay(model)


@pytest.mark.parametrize("bits", range(1, 17))
def test_packed_slots_give_back_what_they_were_given(bits):
    random = Random(bits)
    for count in 1, 2, 15, 30, 31:
        packed, samples = Packed(count, bits), []
        words = array("i", [-1] * 3 * packed.words)
        packed.lay_over(memoryview(words))
        for slot, least in (1, -(2**30)), (0, 2**30 - 2**bits), (2, -1):
            steps = [0, 2**bits - 1, random.randrange(2**bits)]
            samples.append((slot, [least + random.choice(steps) for _ in range(count)]))
            packed.write(*samples[-1])
        assert [(slot, list(packed.read(slot))) for slot, _ in samples] == samples
        assert max(words) < 2**30


def test_one_class_at_a_time_needs_the_store(iris):
    xs, ys, held_xs, held_ys = iris
    plain_scores, replay_scores = [], []
    for seed in range(3):
        plain, model = (
            IntegerNetwork([4, 6, 3], [(0, 80)] * 4, seed=seed, labels=sorted(set(ys)))
            for _ in range(2)
        )
        replay = Replay(model)
        for first in 0, 30, 60:
            for row in list(range(first, first + 30)) * 30:
                plain.learn(xs[row], ys[row])
                replay.learn(xs[row], ys[row])
        plain_scores.append(plain.score(held_xs, held_ys))
        replay_scores.append(model.score(held_xs, held_ys))
    assert max(plain_scores) < 0.7
    assert min(replay_scores) >= 0.9


def test_a_desktop_model_needs_its_store_filled(iris):
    xs, ys, held_xs, held_ys = iris
    net = Network([4, 6, 3]).fit(xs, ys, steps=200)
    empty, filled = Replay(net.quantize()), Replay(net.quantize())
    filled.fill(xs, ys)
    for row in list(range(30, 60)) * 30:
        empty.learn(xs[row], ys[row])
        filled.learn(xs[row], ys[row])
    assert empty.model.score(held_xs, held_ys) < 0.8
    assert filled.model.score(held_xs, held_ys) >= 0.9


def test_a_store_filled_from_numpy_rehearses_on_a_board_without_allocating(runtime, flash, iris):
    numpy = pytest.importorskip("numpy")
    xs, ys, _, _ = iris
    replay = Replay(Network([4, 6, 3]).fit(xs, ys, steps=20).quantize())
    replay.fill(numpy.array(xs, float), numpy.array(ys))
    replay.model.save(flash / "filled.unn")
    call(runtime, flash, "rehearsals.rehearse_locked", "filled.unn")
    replay.rehearse(20)
    assert micronn.load(flash / "saved.unn").parts() == replay.model.parts()


def test_it_allocates_nothing_and_saves_the_same_bytes_everywhere(runtime, flash):
    assert call(runtime, flash, "rehearsals.locked") == call(CPython(), flash, "rehearsals.locked")


def test_lessons_resume_exactly(runtime, flash):
    straight, resumed = call(runtime, flash, "rehearsals.resumed")
    assert straight == resumed == call(CPython(), flash, "rehearsals.resumed")[0]


def test_ten_samples_a_class_win_back_most_of_what_drift_costs():
    pytest.importorskip("sklearn")
    from benchmarks.drift import study

    scores = {stage: statistics.mean(s) for stage, s in study("iris", 3, 0.3).items()}
    before, drifted = scores["Before drift"], scores["After drift"]
    adapted = scores["Every class, filled store, then `rehearse(100)`"]
    assert before - drifted > 0.02
    assert adapted - drifted > (before - drifted) / 2


@pytest.mark.parametrize("method", ["learn", "add"])
@pytest.mark.parametrize("form", [iter, lambda x: list(map(str, x)), lambda x: [x[0], str(x[1])]])
def test_it_stores_any_sample_that_the_model_takes(method, form):
    replay, plain = Replay(small_model(), 1), Replay(small_model(), 1)
    for x in [1, 2], [7, 9.5]:
        assert getattr(replay, method)(form(x), "a") == getattr(plain, method)(x, "a")
        assert rehearsed(replay, 1) == [(x, "a")]
