"""export, deploy, pull and bench for models that learn on a board, as a user types them."""

import json
import re
import runpy
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")
pytest.importorskip("typer")

import numpy as np
from runtimes import ROOT
from transfer_cases import PITCHES, classifier, pitched, regressor

import host_tools
import micronn
from host_tools.board import payloads
from host_tools.board.link import Board
from host_tools.cli import main
from host_tools.train import stacked
from micronn_replay import Replay
from micronn_sense import FEATURES, Window

X = [51, 35, 14, 2]


def network(seed=0, sizes=(4, 6, 3), **options):
    options = options or {"labels": ["a", "b", "c"]}
    return micronn.IntegerNetwork(sizes, [(0, 100)] * sizes[0], seed=seed, **options)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Returns what a command printed. One that is `refused` must fail, in one line."""
    monkeypatch.chdir(tmp_path)
    network().save("net.unn")

    def run(command, refused=False):
        status, (printed, errors) = main(shlex.split(command)), capsys.readouterr()
        assert status == refused, printed + errors
        assert errors.count("\n") == 1 or not refused
        return errors if refused else printed

    return run


@pytest.fixture
def device(pty_board):
    return pty_board()


def lines_of(printed):
    return printed.partition("To use the model there:\n")[2]


def files(device):
    return {path.name: path.read_bytes() for path in device.folder.iterdir()}


def test_an_exported_learner_has_its_room_and_its_frozen_layers(run):
    printed = run("export net.unn -o learner.py --learn --room 2 --frozen 1")
    assert "It can learn in 1 of its 2 layers. Labels: " in printed
    assert "and room for 2 more" in printed
    exec(Path("learner.py").read_text(), module := {})
    module["add_class"]("d")
    module["learn"](X, "d")
    module["save"]("learnt.unn")
    before, after = network(), micronn.load("learnt.unn")
    first = before.layers[0].stop_weight
    assert (after.labels, after.steps, len(after.classes)) == (["a", "b", "c", "d"], 1, 5)
    assert after.weights[:first] == before.weights[:first]

    assert "parameters, 1 output kept as room, 1 layer frozen" in run("inspect learnt.unn")
    facts = json.loads(run("inspect learnt.unn --json"))
    assert (facts["labels"], facts["room"], facts["frozen"]) == (after.labels, 1, 1)
    assert facts["learner"]["flash"] < facts["learner"]["ram"] < facts["ram"] / 2
    Path("rows.csv").write_text("w,x,y,z,label\n51,35,14,2,d\n")
    assert json.loads(run("eval learnt.unn rows.csv --json"))["labels"] == after.labels
    assert host_tools.export(after, "frozen.py").sizes[-1] == 4
    assert host_tools.export(after, "kept.unn", force=True).sizes[-1] == 5


def test_the_callers_model_is_not_changed(run):
    model = network()
    assert host_tools.export(model, "out.unn", frozen=1, room=1).frozen == 1
    assert host_tools.export(model, "out.unn", frozen=1).frozen == 1
    assert (model.frozen, model.sizes) == (0, [4, 6, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("narrow.unn --learn", "cannot learn in 8 bits"),
        ("step.unn --learn", "step activation cannot learn"),
        ("anomaly.unn --learn", "learn_normal"),
        ("net.unn --learn --labels x,y", "--labels is for a graph"),
        ("net.unn --learn --head net.unn", "--head is for a graph"),
        ("net.unn --learn --frozen 2", "--frozen must be from 0 to 1"),
        ("net.unn --learn --room -1", "room for 0 to"),
        ("net.unn --room 1", "--room is for a model that learns on the board: add --learn"),
        ("net.unn --frozen 1", "add --learn"),
        ("values.unn --learn --room 1", "only a classifier"),
        ("graph.unn --labels x,y", "add --learn"),
        ("graph.unn --learn --labels x,,y", "names between commas"),
        ("graph.unn --learn --labels x", "two labels or more"),
        ("graph.unn --learn --frozen 1", "only the last layer learns"),
        ("graph.unn --learn --head net.unn", "net.unn is not the head of a graph"),
        ("graph.unn --learn --head head.unn --labels x,y", "its own labels"),
        ("head.unn --learn", "head.unn is only a graph's head"),
    ],
)
def test_what_cannot_learn_is_refused_before_anything_is_touched(run, options, message):
    network(bits=8).save("narrow.unn")
    network(hidden="step").save("step.unn")
    network(sizes=(4, 1), output_ranges=[(0, 1)]).save("values.unn")
    (anomaly := network(sizes=(4, 1), output_ranges=[(0, 1)])).notes = '{"modes": [[0]]}'
    anomaly.save("anomaly.unn")
    classifier().save("graph.unn")
    host_tools.split(classifier()).head.save("head.unn")
    assert message in run(f"export {options} -o out.py", refused=True)
    assert message in run(f"deploy {options} --compiled --port absent", refused=True)
    assert not Path("out.py").exists()


def test_what_a_network_learns_is_pulled_and_never_lost(run, device):
    port = f"--port {device.port}"
    run(f"deploy net.unn --learn --room 2 {port}")  # which has nothing to lose
    printed = run(f"deploy net.unn --compiled --learn --room 1 {port}")
    assert "bit for bit: learning, a new class, checkpoints, replay." in printed
    assert "micronn.mpy" not in files(device)
    device.mpremote("exec", f"{lines_of(printed)}model.add_class('d')\nmodel.save('net.unn')")
    learnt = files(device)

    for options in "--learn --room 1", "--learn", "":
        assert "save it with `micronn pull`" in run(f"deploy net.unn {options} {port}", True)
    assert files(device) == learnt

    run(f"pull -o learnt.unn {port}")
    pulled = micronn.load("learnt.unn")
    assert (pulled.labels, pulled.steps) == (["a", "b", "c", "d"], 1)
    run(f"deploy learnt.unn --learn --name net {port}")
    assert files(device)["net.unn"] == learnt["net.unn"]

    printed = run(f"deploy learnt.unn --compiled --name net {port}")
    assert "net.unn has learnt, and the new module cannot restore it" in printed
    assert files(device)["net.unn"] == learnt["net.unn"]


def test_a_checkpoint_of_another_name_is_named_if_it_will_not_be_restored(run, device):
    teach = f"import net\nnet.learn({X}, 'a')\nnet.save('mine.unn')"
    host_tools.deploy("net.unn", device.port, learn=True)
    device.mpremote("exec", teach)
    (stranger := network(sizes=(4, 3))).learn(X, "a")
    stranger.save(device.folder / "stranger.unn")
    assert not host_tools.deploy("net.unn", device.port, learn=True, frozen=1).orphans
    assert host_tools.deploy("net.unn", device.port, learn=True, room=1).orphans == ("mine.unn",)
    assert micronn.load(device.folder / "mine.unn").steps == 1


def test_the_engine_gets_room_and_a_learner_takes_over_what_it_learnt(run, device):
    port = f"--port {device.port}"
    printed = run(f"deploy net.unn --room 1 --frozen 1 {port}")
    assert "bit for bit: learning, a new class." in printed
    lines = lines_of(printed)
    lines += """
from micronn_replay import Replay
replay = Replay(model)
for label in "abc":
    replay.add([9 * ord(label) % 100] * 4, label)
model.add_class("d")
replay.learn(readings, "d")
model.save("net.unn")
"""
    device.mpremote("exec", lines)
    run(f"deploy net.unn --learn {port}", refused=True)
    run(f"pull -o learnt.unn {port}")
    printed = run(f"deploy learnt.unn --learn --name net {port}")
    assert device.mpremote("exec", lines_of(printed) + "print(model.labels)").endswith("'d']")


def test_a_graph_learns_new_labels_and_comes_home_whole(run, device):
    port, (xs, pitches) = f"--port {device.port}", pitched(5, seed=1)
    ys = ["low" if pitch == "low" else "it's not" for pitch in pitches]
    classifier().save("graph.unn")
    printed = run(f"""deploy graph.unn --learn --labels "low, it's not" --room 1 {port}""")
    assert "a new class, checkpoints, replay" in printed
    teach = f"""
from micronn_replay import Replay
replay = Replay(model)
for x, y in zip({xs.tolist()}, {ys}):
    replay.learn(x, y)
replay.rehearse(100)
model.save("graph.unn")
"""
    device.mpremote("exec", lines_of(printed) + teach)

    printed = run(f"pull {port}")
    assert "as graph_head.unn" in printed
    assert "deploy GRAPH.unn --head graph_head.unn --learn --name graph" in printed
    assert "is a graph" in run(f"pull -o graph.unn --force {port}", refused=True)
    np.save("held.npy", pitched(2, seed=2)[0])
    for command in "eval graph_head.unn held.npy", "predict graph_head.unn held.npy":
        assert "--head graph_head.unn -o WHOLE.unn" in run(command, refused=True)
    assert "only a graph's head" in run("inspect graph_head.unn", refused=True)
    assert "as a compiled module" in run("export graph.unn --learn -o whole.unn", refused=True)
    assert "the input" in run("export graph.unn --head graph_head.unn -o graph_head.unn", True)

    run("export graph.unn --head graph_head.unn -o whole.unn")
    answers = [line.split(",")[0] for line in run("predict whole.unn held.npy").splitlines()[1:]]
    assert answers == ["low"] * 2 + ["it's not"] * 4

    run(f"deploy graph.unn --learn {port}", refused=True)
    run(f"deploy graph.unn --learn --head graph_head.unn --weights-file {port}")
    assert files(device)["graph.unn"] == Path("graph_head.unn").read_bytes()


def test_quotes_keep_a_comma_in_a_label(run):
    classifier().save("graph.unn")
    run("""export graph.unn --learn -o learner.py --labels 'été, "warm, dry",6" nail'""")
    assert runpy.run_path("learner.py")["labels"] == ["été", "warm, dry", '6" nail']


def test_a_graph_keeps_its_labels_in_an_exported_learner(run):
    classifier().save("graph.unn")
    assert "It can learn in its last layer." in run("export graph.unn --learn -o learner.py")
    exec(Path("learner.py").read_text(), module := {})
    assert module["labels"] == list(PITCHES)
    assert module["learn"](pitched(1)[0][0].tolist(), "high") > 0


@pytest.mark.parametrize("kind", ["window", "values", "graph of values"])
def test_the_printed_lines_learn_and_save(device, kind):
    model = (
        regressor()
        if "graph" in kind
        else network(sizes=(4, 5, 2), output="linear", output_ranges=[(0, 9)] * 2)
    )
    if kind == "window":
        model = network(sizes=(len(FEATURES), 3))
        model.notes = Window([32768], 8, 4).recipe()
    done = host_tools.deploy(model, device.port, learn=True)
    device.mpremote("exec", done.lines)
    assert micronn.load(device.folder / done.checkpoint).steps == 1


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("rate *= 2", "learning"),
        (
            "_learn = learn\ndef learn(x, y):\n    return _learn(x, y) + (_numbers[0] > 7)",
            "learning",
        ),
        ("def restore(path): pass", "checkpoints"),
    ],
)
def test_a_learner_that_goes_wrong_gives_way_to_slower_code(device, monkeypatch, fault, check):
    real = payloads.compile_model
    monkeypatch.setattr(
        payloads,
        "compile_model",
        lambda model, arch, **how: f"{real(model, arch, **how)}\n{fault * bool(arch)}\n",
    )
    done = host_tools.deploy(network(), device.port, learn=True)
    assert done.code == "bytecode"
    assert done.fallbacks[0].cause.endswith(f"checking {check}")


def test_a_learner_is_offered_only_where_it_would_fit(run, device, monkeypatch):
    real, deploy = Board.facts, f"deploy {ROOT / 'firmware/iris/iris.unn'} --port {device.port}"

    def with_free(ram):
        monkeypatch.setattr(Board, "facts", lambda board: replace(real(board), free_ram=ram))

    with_free(20_000)
    offer = re.search(r"try (--compiled --learn), .* about ([\d,]+) bytes", run(deploy, True))
    assert f"It needs about {offer[2]} bytes" in run(f"{deploy} {offer[1]}")
    with_free(4_000)
    assert "--learn" not in run(deploy, refused=True)
    assert "try leaving out --learn, or fewer units" in run(f"{deploy} --learn", refused=True)


def test_a_learner_is_verified_in_a_small_heap(pty_board):
    """This port keeps machine code outside its heap, so bytecode stands in for that."""
    device, iris = pty_board("unix-32", heap_kb=18), ROOT / "firmware/iris/iris.unn"
    done = host_tools.deploy(iris, device.port, learn=True, code="bytecode")
    assert done.facts.free_ram < 15_000
    assert done.checks == ("predictions", "learning", "checkpoints")


def test_the_oldest_firmware_takes_a_learner(pty_board):
    done = host_tools.deploy(network(), pty_board("unix-old").port, learn=True, room=1)
    assert (done.code, done.checks[-1]) == ("viper", "replay")


def test_flash_must_have_room_to_save(pty_board):
    device, model = pty_board(filesystem="VfsLfs2", flash_kb=64), network(sizes=(200, 40, 3))
    with pytest.raises(OSError, match="flash is too full"):
        host_tools.deploy(model, device.port, learn=True)
    assert device.received < 8000


def test_a_graphs_learner_is_timed(device):
    done = host_tools.bench(classifier(), device.port, learn=True)
    timings = {t.work: t for t in done.timings if t.form == "8-bit learner"}
    works = "predict(codes) learn(codes) predict_features(features) learn_features(features)"
    assert list(timings) == works.split()
    assert not any(timing.garbage for timing in timings.values())
    assert not files(device)


def table(path, labels):
    """The first reading of each row is its number."""
    rows = "".join(f"{row},5,{row % 7},2,{label}\n" for row, label in enumerate(labels))
    Path(path).write_text(f"p,q,r,s,label\n{rows}")


def test_the_store_has_rows_from_all_over_each_class_and_no_weight_changes(run):
    table("rows.csv", "a" * 40 + "z" * 5 + "b" * 3 + "c" * 10)
    assert "23 samples, of every class" in run("export net.unn -o full.unn --replay rows.csv")
    model = micronn.load("full.unn")
    store = Replay(model)
    kept = [sorted({store.sample(hot, turn)[0] for turn in range(10)}) for hot in range(3)]
    assert kept == [list(range(2, 40, 4)), [45, 46, 47], list(range(48, 58))]
    assert model.weights == network().weights and not model.steps
    assert "with stored samples" in run("export net.unn -o full.unn", refused=True)


def test_filling_a_store_leaves_the_source_alone(run):
    table("rows.csv", "abc")
    source = network()
    assert host_tools.export(source, "full.unn", replay=host_tools.Examples("rows.csv")).memory
    assert not source.memory
    with pytest.raises(ValueError, match="Examples"):
        host_tools.export(source, "other.unn", replay="rows.csv")


def test_the_classes_that_the_data_lacks_are_named(run):
    table("one.csv", "aa")
    table("two.csv", "c")
    printed = run("export net.unn -o learner.py --learn --replay one.csv --replay two.csv")
    assert "holds 3 samples, but none of 'b'." in printed


@pytest.mark.parametrize("form", ["--learn", ""])
def test_a_deployed_model_can_gain_a_class_at_once(run, device, form):
    table("rows.csv", "abc" * 4)
    printed = run(f"deploy net.unn {form} --room 1 --replay rows.csv --port {device.port}")
    assert "12 samples, of every class" in printed and "older class" not in printed
    teach = """
from micronn_replay import Replay
model.add_class("d")
replay = Replay(model)
for _ in range(5):
    replay.learn([90, 90, 90, 90], "d")
model.save("net.unn")
"""
    device.mpremote("exec", lines_of(printed) + teach)
    assert micronn.load(device.folder / "net.unn").predict([90] * 4) == "d"


def test_a_graph_stores_the_features_that_its_module_would(run, monkeypatch):
    monkeypatch.setattr(stacked, "_BLOCK_VALUES", 500)
    xs, ys = pitched(12)
    classifier().save("graph.unn")
    np.savez("takes.npz", x=xs, y=ys)
    run("export graph.unn -o filled.py --learn --room 1 --replay takes.npz")
    expected = host_tools.split("graph.unn", room=1)
    expected.fill(xs, ys)
    assert runpy.run_path("filled.py")["memory"] == expected.head.memory


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("net.unn -o m.py --replay rows.csv", "add --learn"),
        ("net.unn -o m.unn --replay strangers.csv", "the model's labels are"),
        ("net.unn -o m.unn --replay absent.csv", "absent.csv"),
        ("values.unn -o m.unn --replay rows.csv", "is for a classifier"),
    ],
)
def test_a_store_that_cannot_be_filled_is_refused(run, command, cause):
    table("rows.csv", "abc")
    table("strangers.csv", "xyz")
    network(sizes=(4, 1), output="linear", output_ranges=[(0, 9)]).save("values.unn")
    assert cause in run(f"export {command}", refused=True)
    assert not list(Path().glob("m.*"))
