"""Replay and Sensor on compiled learners, with the engine as the reference."""

import shutil
from copy import deepcopy
from types import ModuleType

import pytest
from runtimes import ENGINE

pytest.importorskip("numpy")

from flavours import flavours_of
from transfer_cases import PITCHES, classifier, pitched

import host_tools
import micronn
from host_tools.compiler.mpy import compile_mpy
from micronn_classes import with_room
from micronn_replay import Replay

HELPERS = "micronn_loader", "micronn_singles", "micronn_replay", "micronn_packing"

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


def learnt_on(runtime, folder, model, making, loop, helpers=HELPERS):
    """The checkpoint after `loop` has run with the heap locked, and with no engine to import."""
    flavour = flavours_of(runtime)[-1]
    source = source_of(model, flavour.arch, flavour.is_binary)
    if flavour.is_binary:
        data = compile_mpy("learner", source, flavour.arch, runtime.mpy >> 8 & 3)
        (folder / "learner.mpy").write_bytes(data)
    else:
        (folder / "learner.py").write_text(source, encoding="utf-8")
    for helper in helpers:
        shutil.copy(ENGINE.with_stem(helper), folder)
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


def test_a_class_can_be_added(tmp_path):
    engine = with_room(small_model(), 2)
    module = compiled(engine)
    for each in engine, module:
        each.add_class("d")
        assert each.labels == ["a", "b", "c", "d"]
    assert saved(module, tmp_path).parts() == engine.parts()
