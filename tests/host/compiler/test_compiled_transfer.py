"""A compiled graph that learns gives the bits of its frozen graph and of the engine's head."""

from copy import deepcopy

import pytest

np = pytest.importorskip("numpy")

from flavours import EMULATED, PORTABLE, flavours_of  # noqa: E402
from transfer_cases import classifier, pitched, regressor  # noqa: E402

import host_tools  # noqa: E402
from host_tools.compiler.mpy import compile_mpy  # noqa: E402
from host_tools.compiler.renaming import defined_names, renamed  # noqa: E402
from host_tools.models import model_bytes  # noqa: E402
from micronn_replay import Replay  # noqa: E402

XS, YS = pitched(2, seed=1)
LABELS = ["high", "middle", "low"]


def load(flavour, model):
    if flavour.arch:
        pytest.importorskip("mpy_cross")
    compiled = host_tools.compile_transfer(model, flavour.arch, for_mpy=flavour.is_binary)
    return flavour.execute(compiled.source)


@pytest.mark.parametrize("flavour", [PORTABLE, *EMULATED], ids=str)
def test_each_flavour_learns_as_the_engine_does(flavour):
    model = host_tools.split(classifier(), LABELS)
    compiled, head = load(flavour, model), model.head
    for x, features, y in zip(
        XS.tolist()[::2], model.features(XS[::2]).tolist(), YS[::2], strict=True
    ):
        assert list(compiled.features(x)) == features
        assert compiled.learn(x, y) == head.learn(features, y)
        assert compiled.learn_features(features, y) == head.learn(features, y)
        assert list(compiled.forward_fixed(x)) == list(head.forward_fixed(features))
        assert compiled.predict(x) == compiled.predict_features(features) == head.predict(features)


def test_a_regressor_learns_and_answers_in_its_own_units():
    model = host_tools.split(regressor())
    compiled, head, x = load(PORTABLE, model), model.head, XS[0].tolist()
    (features,), y = model.features([x]).tolist(), [0.5, 101_300, 9]
    assert compiled.learn(x, y) == head.learn(features, y) > 0
    assert compiled.predict(x) == compiled.forward(x, [0] * 3) == head.forward(features)


LESSONS = """
import micropython
from micronn_replay import Replay
replay = Replay(model)
def teach(y):
    micropython.heap_lock()
    try:
        model.learn(model.codes, y)
        replay.learn(model.codes, y)
        replay.rehearse(2)
        return model.predict(model.codes)
    finally:
        micropython.heap_unlock()
for codes, y in {lessons!r}:
    for i in range(len(codes)):
        model.codes[i] = codes[i]
    print(teach(y))
model.save("head.unn")
"""


def test_a_board_learns_from_codes_without_allocating_and_saves_the_engines_file(runtime, flash):
    model = host_tools.split(classifier(), LABELS)
    model.fill(XS[:1], YS[:1])
    codes = model.frozen.run(XS, model.frozen.graph.operations[0].output).tolist()
    replay, answers = Replay(head := deepcopy(model.head)), []
    for features, y in zip(model.features(XS).tolist(), YS, strict=True):
        head.learn(features, y)
        replay.learn(features, y)
        replay.rehearse(2)
        answers.append(head.predict(features))
    script = LESSONS.format(lessons=list(zip(codes, YS, strict=True)))
    for number, flavour in enumerate(flavours_of(runtime)):
        in_file, path = number % 2 == 0 and runtime.name != "board", flash / str(flavour)
        made = host_tools.compile_transfer(model, flavour.arch, in_file, for_mpy=flavour.is_binary)
        path.with_suffix(".weights").write_bytes(made.weights)
        if flavour.is_binary or (runtime.name == "board" and runtime.mpy >> 8 & 3 == 3):
            data = compile_mpy(path.name, made.source, flavour.arch, runtime.mpy >> 8 & 3)
            path.with_suffix(".mpy").write_bytes(data)
        else:
            path.with_suffix(".py").write_text(made.source, encoding="utf-8")
        assert runtime.run(f"import {flavour} as model\n{script}", flash).split() == answers
        assert (flash / "head.unn").read_bytes() == model_bytes(head), flavour
        (flash / "head.unn").unlink()


def test_restore_takes_its_own_head_and_refuses_another_graphs(tmp_path):
    other, path, x = deepcopy(classifier()), tmp_path / "head.unn", XS[0].tolist()
    other.graph.operations[1].biases[0] += 1
    ours, fresh, theirs = (
        load(PORTABLE, host_tools.split(graph, LABELS))
        for graph in (classifier(), classifier(), other)
    )
    ours.learn(x, "low")
    ours.save(path)
    before = theirs.forward(x)
    with pytest.raises(ValueError, match="another model's"):
        theirs.restore(path)
    fresh.restore(path)
    resumed = load(PORTABLE, host_tools.attach(classifier(), path))
    assert resumed.forward(x) == fresh.forward(x) == ours.forward(x) != before == theirs.forward(x)


def test_an_interrupt_spoils_neither_a_lesson_nor_the_features_that_were_handed_out():
    model = host_tools.split(classifier(), LABELS)
    compiled, (first, second) = load(PORTABLE, model), XS[[0, -1]].tolist()

    class Interrupting(str):
        def __eq__(self, other):
            with pytest.raises(RuntimeError, match="in use"):
                compiled.predict(second)
            return str(self) == other

    features = compiled.features(first)
    compiled.predict(second)
    assert [list(features)] == model.features([first]).tolist()
    assert compiled.learn(first, Interrupting("low")) == model.head.learn(features, "low")
    assert compiled.forward(first) == model.head.forward(features)


def test_renaming_changes_variables_and_nothing_else():
    source = """\
import math
ab, b = "é ab", 1  # ab
class C:
    def ab(self): return self.ab, ab
@b
def f(ab, c=b):
    global d, b
    b = math.f(ab)
"""
    assert defined_names(source) == {"ab", "b", "C", "f"}
    assert (
        renamed(source, {"ab": "x", "b": "long", "C": "D", "f": "g"})
        == """\
import math
x, long = "é ab", 1  # ab
class D:
    def ab(self): return self.ab, x
@long
def g(x, c=long):
    global d, long
    long = math.f(x)
"""
    )
