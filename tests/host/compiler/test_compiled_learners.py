"""Compiled learners on the desktop: portable ones as they are, and machine code in an emulator."""

import random
from array import array
from copy import deepcopy

import pytest
from compiler_cases import lessons, random_learner, small

pytest.importorskip("numpy")

from flavours import BINARY, EMULATED, PORTABLE, THUMBS

import micronn
from host_tools.compiler.module import compile_model
from micronn_classes import with_room
from micronn_replay import Replay

X = [10, 80, 45, 3]
SMALL = small()


@pytest.fixture
def file_of(tmp_path):
    def contents(model):
        model.save(tmp_path / "saved.unn")
        return (tmp_path / "saved.unn").read_bytes()

    return contents


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("flavour", [PORTABLE, *EMULATED], ids=str)
def test_random_models_learn_the_engines_bits(flavour, file_of):
    draw, losses = random.Random(str(flavour)), []
    for _ in range(80 if flavour is PORTABLE else 3 if flavour.arch in THUMBS else 6):
        start, ranges = random_learner(seed := draw.randrange(2**30))
        compiled, model = flavour.load(start, learn=True), deepcopy(start)
        assert file_of(compiled) == file_of(model)
        for x, y in lessons(model, ranges, seed):
            losses.append(outcome(model.learn, x, y))
            assert outcome(compiled.learn, x, y) == losses[-1], seed
        assert compiled.forward_fixed(x) == model.forward_fixed(x)
        assert compiled.predict(x) == model.predict(x)
        assert (compiled.steps, file_of(compiled)) == (model.steps, file_of(model)), seed
    assert sum(isinstance(loss, int) for loss in losses) > len(losses) / 2


@pytest.mark.parametrize("flavour", [PORTABLE, BINARY[1]], ids=str)
def test_a_new_rate_is_taken_as_the_engine_takes_it(flavour, file_of):
    compiled, model = flavour.load(SMALL, learn=True), deepcopy(SMALL)
    for rate in 0.3, 1e-7, 0.0123456, 1 / 3, 0.01:
        compiled.rate = model.rate = rate
        assert file_of(compiled) == file_of(model)
        assert compiled.learn(X, 1) == model.learn(X, 1)
    assert file_of(compiled) == file_of(model)


@pytest.mark.parametrize("flavour", [PORTABLE, BINARY[1]], ids=str)
def test_a_bad_rate_is_refused_until_it_is_mended(flavour, file_of):
    compiled, model = flavour.load(SMALL, learn=True), deepcopy(SMALL)
    good = compiled.rate
    assert compiled.learn(X, 0) == model.learn(X, 0)
    for rate, cause in (0, "from 1e-7"), (float("nan"), "from 1e-7"), (900, "lower the"):
        compiled.rate = rate
        for _ in range(2):
            with pytest.raises(ValueError, match=cause):
                compiled.learn(X, 1)
    compiled.rate = good
    assert compiled.learn(X, 1) == model.learn(X, 1)
    assert file_of(compiled) == file_of(model)


REGRESSOR = small((4, 5, 2), output="linear", output_ranges=[(0, 10)] * 2)


@pytest.mark.parametrize("flavour", [PORTABLE, BINARY[1]], ids=str)
@pytest.mark.parametrize(
    "start",
    [SMALL, REGRESSOR, small((4, 1), output="tanh"), small((4, 2), output="relu")],
    ids=["softmax", "linear", "tanh", "relu"],
)
def test_a_bad_lesson_is_refused_as_by_the_engine_and_changes_nothing(flavour, start, file_of):
    compiled, model = flavour.load(start, learn=True), deepcopy(start)
    good = [1] * model.sizes[-1]
    ys = "wrong", None, -7, [0] * 5, [], [float("nan")] * len(good), [-9e9] * len(good), set(good)
    for x, y in [(X, y) for y in ys] + [(x, good) for x in (X[1:], "1234", [None] * 4)]:
        expected = outcome(model.learn, x, y)
        assert isinstance(outcome(compiled.learn, x, y), type(expected)), (x, y)
    assert model.steps <= 1
    assert file_of(compiled) == file_of(model)


def test_a_checkpoint_goes_to_and_fro_between_the_engine_and_a_module(tmp_path, file_of):
    start, path = small(labels=["a", "b", 7]), tmp_path / "learnt.unn"
    first, second = (PORTABLE.load(start, learn=True) for _ in range(2))
    Replay(first, 2).learn(X, "b")
    first.rate = 0.04
    first.save(path)
    engine = micronn.load(path)
    assert (engine.steps, engine.rate) == (1, pytest.approx(0.04, 1e-3))
    for model in first, engine:
        Replay(model).learn(X[::-1], 7)
    engine.save(path)
    second.restore(path)
    for model in first, second, engine:
        Replay(model).rehearse(3)
    assert file_of(first) == file_of(second) == file_of(engine)


OTHERS = {
    "shape": small((4, 7, 3)),
    "labels": small(labels=[0, 1, 22]),
    "activation": small(hidden="tanh"),
    "ranges": micronn.IntegerNetwork([4, 6, 3], [(0, 90)] * 4),
    "bits": small(bits=8),
    "precision": small(precision=2),
    "room": with_room(SMALL, 1),
    "float": micronn.Network([4, 6, 3]),
}


@pytest.mark.parametrize("other", OTHERS.values(), ids=OTHERS)
def test_another_models_checkpoint_is_refused_and_changes_nothing(other, tmp_path, file_of):
    compiled = PORTABLE.load(SMALL, learn=True)
    other.save(tmp_path / "other.unn")
    with pytest.raises(ValueError, match=r"other\.unn is another model's"):
        compiled.restore(tmp_path / "other.unn")
    assert file_of(compiled) == file_of(SMALL)


def test_a_regressor_refuses_the_checkpoint_of_a_classifier_like_it(tmp_path):
    small((4, 1), output="sigmoid", labels=["no", "yes"]).save(tmp_path / "other.unn")
    compiled = PORTABLE.load(small((4, 1), output="sigmoid"), learn=True)
    with pytest.raises(ValueError, match="another model's"):
        compiled.restore(tmp_path / "other.unn")


def test_a_damaged_checkpoint_is_refused_unless_its_spare_is_whole(tmp_path, file_of):
    taught, compiled = (PORTABLE.load(SMALL, learn=True) for _ in range(2))
    taught.learn(X, 2)
    whole, path = file_of(taught), tmp_path / "cut.unn"
    with pytest.raises(FileNotFoundError):
        compiled.restore(path)
    for damaged in b"", whole[:3], whole[:-1], whole[:60] + b"\xff" + whole[61:]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged or truncated"):
            compiled.restore(path)
    assert file_of(compiled) == file_of(SMALL)
    (tmp_path / "cut.unn.new").write_bytes(whole)
    compiled.restore(path)
    assert file_of(compiled) == whole


def test_frozen_layers_have_no_code_to_learn():
    model, sources = small((8, 8, 8, 3)), []
    for model.frozen in range(3):
        sources.append(compile_model(model, learn=True))
    assert [source.count(" learns\n") for source in sources] == [3, 2, 1]
    assert len(sources[0]) > len(sources[1]) > len(sources[2])


def test_a_step_starts_again_if_an_interrupt_predicts_and_gives_up_after_eight_tries(file_of):
    for flavour in PORTABLE, BINARY[1]:
        compiled, model = flavour.load(SMALL, learn=True), deepcopy(SMALL)

        class Interrupted(list):
            def __getitem__(self, i, compiled=compiled):
                if i == 3 and self.interrupts:
                    self.interrupts -= 1
                    compiled.predict([99, 0, 99, 0])
                return super().__getitem__(i)

            def __iter__(self):
                return map(self.__getitem__, range(4))

        x = Interrupted(X)
        x.interrupts = 7
        assert compiled.learn(x, 2) == model.learn(X, 2)
        x.interrupts = 8
        with pytest.raises(RuntimeError, match="in use"):
            compiled.learn(x, 2)
        assert file_of(compiled) == file_of(model)


@pytest.mark.parametrize("model", [small(bits=8), small(hidden="step")])
def test_a_model_that_cannot_learn_is_refused(model):
    with pytest.raises(ValueError, match="needs 16 bits and no step"):
        compile_model(model, learn=True)


def test_an_empty_store_takes_no_room_in_the_source():
    model = small((40, 3))
    plain = compile_model(model, learn=True)
    Replay(model)
    assert len(compile_model(model, learn=True)) < len(plain) + 50
    assert PORTABLE.load(model, learn=True).memory == array("i", model.memory)


def test_a_label_that_would_spoil_every_checkpoint_is_refused():
    with pytest.raises(ValueError, match="cannot hold NUL"):
        compile_model(small(labels=["a\0b", "c", "d"]), learn=True)
