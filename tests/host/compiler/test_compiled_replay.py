"""Replay and Sensor on compiled learners, with the engine as the reference."""

import shutil
from copy import deepcopy
from textwrap import dedent
from types import ModuleType

import pytest
from runtimes import ENGINE

pytest.importorskip("numpy")

import numpy as np
from flavours import flavours_of
from transfer_cases import PITCHES, classifier, pitched, waves

import host_tools
import micronn
from host_tools.compiler.mpy import compile_mpy
from micronn_classes import with_room
from micronn_quantize import form
from micronn_replay import Replay
from micronn_sense import Sensor, Window

HELPERS = "loader", "singles", "replay", "packing", "newcomers"

LOCKED = """
import micropython, learner
from micronn_replay import Replay
replay = Replay(learner, 3)
{making}
def loop():
{loop}
micropython.heap_lock()
try:
    loop()
finally:
    micropython.heap_unlock()
learner.save("learnt.unn")
"""
TEACH = """\
    for i in range(len(xs)):
        replay.learn(xs[i], ys[i])
    replay.add(xs[0], ys[0])
    replay.rehearse(2 * replay.count(ys[0]))"""


def source_of(model, arch=None, for_mpy=False):
    if isinstance(model, micronn.IntegerNetwork):
        return host_tools.compile_model(model, arch, for_mpy=for_mpy, learn=True)
    return host_tools.compile_transfer(model, arch, for_mpy=for_mpy).source


def compiled(model):
    exec(source_of(model), vars(module := ModuleType("learner")))
    return module


def learnt_on(runtime, folder, model, making, loop, helpers=()):
    """The checkpoint after `loop` has run with the heap locked, and with no engine to import."""
    flavour = flavours_of(runtime)[-1]
    source = source_of(model, flavour.arch, flavour.is_binary)
    if flavour.is_binary:
        data = compile_mpy("learner", source, flavour.arch, runtime.mpy >> 8 & 3)
        (folder / "learner.mpy").write_bytes(data)
    else:
        (folder / "learner.py").write_text(source, encoding="utf-8")
    for helper in *HELPERS, *helpers:
        shutil.copy(ENGINE.with_stem(f"micronn_{helper}"), folder)
    runtime.run(LOCKED.format(making=making, loop=loop), folder)
    return micronn.load(folder / "learnt.unn")


def teach(model, xs, ys):
    """What TEACH does."""
    replay = Replay(model, 3)
    for x, y in zip(xs, ys, strict=True):
        replay.learn(x, y)
    replay.add(xs[0], ys[0])
    replay.rehearse(2 * replay.count(ys[0]))


def saved(module, folder):
    module.save(folder / "saved.unn")
    return micronn.load(folder / "saved.unn")


def small_model():
    return micronn.IntegerNetwork([2, 4, 3], [(0, 100)] * 2, labels=["a", "b", "c"])


def test_it_gives_the_engines_bits_without_allocating(runtime, tmp_path):
    fraction = 0.25 if runtime.native else 0
    xs, ys = [[7 * n % 100, n + n % 2 * fraction] for n in range(15)], "aaaaabbbbbccccc"
    model = small_model()
    learnt = learnt_on(runtime, tmp_path, model, f"xs, ys = {xs}, {list(ys)}", TEACH)
    teach(model, xs, ys)
    assert learnt.parts() == model.parts()


@pytest.mark.parametrize("labels", [None, list(PITCHES)], ids=["own", "fresh"])
def test_a_graphs_store_holds_packed_features(runtime, tmp_path, labels):
    model, (xs, ys) = host_tools.split(classifier(), labels), pitched(4)
    learnt = learnt_on(runtime, tmp_path, model, f"xs, ys = {xs.tolist()}, {ys}", TEACH)
    teach(head := deepcopy(model.head), model.features(xs).tolist(), ys)
    assert len(learnt.memory) < 0.7 * len(head.memory)
    for _ in range(2):  # and the engine goes on from either store alike
        assert learnt.parts()[:4] == head.parts()[:4]
        for each in learnt, head:
            teach(each, model.features(xs[::3]).tolist(), ys[::3])


def test_the_frozen_layers_run_once_for_each_sample():
    module, (xs, ys) = compiled(host_tools.split(classifier())), pitched(3)
    runs = []
    module.features = lambda x, features=module.features: runs.append(x) or features(x)
    del module.learn, module.predict, module.forward, module.forward_fixed
    teach(module, xs.tolist(), ys)
    assert len(runs) == len(xs) + 1


def test_a_packed_store_refuses_what_it_cannot_hold(tmp_path):
    module = compiled(host_tools.split(classifier()))
    Replay(module)
    head, untouched = saved(module, tmp_path), saved(module, tmp_path)
    for wrong in 0.5, 2**module.feature_bits:
        with pytest.raises(ValueError, match="a graph's features"):
            Replay(head).learn([wrong] + [0] * (head.sizes[0] - 1), "low")
    assert head.parts() == untouched.parts()


@pytest.mark.parametrize("per_class", [None, 2, 3])
def test_it_follows_restore(per_class, tmp_path):
    """The checkpoint has no store, or one of another size, or of the same."""
    engine, module = small_model(), compiled(small_model())
    if per_class:
        Replay(engine, per_class).fill([[1, 2], [3, 4]], "bc")
    engine.save(tmp_path / "earlier.unn")
    replay = Replay(module, 3)
    replay.learn([50, 60], "b")
    module.restore(tmp_path / "earlier.unn")
    for each in replay, Replay(engine, per_class or 3):
        each.rehearse(2)
        each.learn([5, 6], "a")
    assert saved(module, tmp_path).parts() == engine.parts()


def test_a_frozen_module_is_refused():
    exec(host_tools.compile_model(small_model()), vars(module := ModuleType("frozen")))
    with pytest.raises(ValueError, match="compiled with --learn"):
        Replay(module)


@pytest.mark.parametrize("precision", [1, 3])
def test_an_added_class_gets_the_engines_bits_without_allocating(
    runtime, tmp_path, iris, precision
):
    xs, ys = iris[0][::6], iris[1][::6]
    net = micronn.Network([4, 5, 2], "tanh").fit(xs[:10], ys[:10], steps=20)
    model = with_room(form(net, 16, precision)[0], 2)
    making = f"xs, ys = {xs}, {ys}\nlearner.add_class(ys[-1])"
    learnt = learnt_on(runtime, tmp_path, model, making, TEACH)
    model.add_class(ys[-1])
    teach(model, xs, ys)
    assert (learnt.labels, learnt.parts()) == (model.labels, model.parts())
    assert learnt.predict(xs[-1]) == ys[-1]


def test_a_graph_gains_a_class_and_keeps_it_through_restore(tmp_path):
    model = host_tools.split(classifier(), room=1)
    module, later = compiled(model), compiled(model)
    replay, resumed = Replay(module), Replay(later)
    replay.fill(*pitched(10))
    module.add_class("shrill")
    shrill = waves([2.9] * 30, [400, 500, 600] * 10)
    for x in shrill[:5]:
        replay.learn(x, "shrill")
    module.save(tmp_path / "half.unn")
    later.restore(tmp_path / "half.unn")
    for x in shrill[5:10]:
        assert replay.learn(x, "shrill") == resumed.learn(x, "shrill")
    assert later.labels == [*PITCHES, "shrill"]
    assert saved(later, tmp_path).parts() == saved(module, tmp_path).parts()
    xs, ys = pitched(20, seed=1)
    assert sum(later.predict(x) == y for x, y in zip(xs, ys, strict=True)) >= 54
    assert sum(later.predict(x) == "shrill" for x in shrill[10:]) >= 18


SENSE = """\
    for i in range(len(readings)):
        if sensor.push(readings[i]):
            answers[i] = sensor.predict()
            replay.learn(sensor.features(), labels[i])"""


def test_a_sensor_learns_from_its_window_and_answers_with_a_new_class(runtime, tmp_path):
    labels = [label for label in PITCHES for _ in range(48)]
    readings = waves(np.repeat(list(PITCHES.values()), 2), [500] * 6).reshape(-1, 1).tolist()
    window = Window([1000], 12, 6)
    xs = [list(window.features()) for reading in readings if window.push(reading)]
    net = micronn.Network([7, 2]).fit(xs[:7] + xs[8:15], ["low"] * 7 + ["middle"] * 7, steps=50)
    net.notes = window.recipe()
    model = with_room(net.quantize(xs), 1)
    making = f"""
readings, labels, answers = {readings}, {labels}, [None] * {len(labels)}
sensor = Sensor(learner, 0.5)
learner.add_class("high")
"""
    importing, check = "from micronn_sense import Sensor", "\n    assert answers[-1] == labels[-1]"
    helpers = "sense", "sense_kernels", "readings"
    learnt = learnt_on(runtime, tmp_path, model, importing + making, SENSE + check, helpers)
    scope = {"learner": model, "Sensor": Sensor, "replay": Replay(model, 3)}
    exec(making + dedent(SENSE), scope)
    assert learnt.parts() == model.parts()
    assert scope["answers"][-1] == "high"
