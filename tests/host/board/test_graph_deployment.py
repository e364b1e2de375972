"""deploy, bench and pull for graphs. MLPerf Tiny's models are in test_mlperf_boards.py."""

import re
import time
from dataclasses import replace
from functools import cache

import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")

import numpy as np
from graph_cases import RELU, Net
from integer_graphs import random_graph
from test_deployment import claim_firmware, files, network
from test_firmware_kinds import ESP8266, IN_A_LOCAL, WITH_WATCHDOG

from host_tools import bench, deploy, export, pull
from host_tools.board import BoardError, entries, graph_footprint, graph_verification, patterns
from host_tools.board.link import Board, connect
from host_tools.cli import main
from host_tools.graph import operations as ops

X = list(range(0, 240, 2))
_COMPILED = {}


@cache
def graph(seed=0, units=120, certainty=1):
    """A classifier of 6 x 10 x 2 bytes, with about 100 weights for each unit."""
    net = Net(6, 10, 2, seed=seed)
    x = net.conv(net.times(net.plus(net.input, -128), 0.02), 3, padded=False, limits=RELU)
    scores = net.times(net.full(net.full(x, units, limits=RELU), 3), certainty)
    model = net.model(net.add(ops.Softmax, [scores]), ["a", "it's", 7])
    model.calibrate(net.random.integers(0, 256, (40, 120)))
    return model.integer_form(8)


def answer_on(device, name="model"):
    with connect(device.port) as board:
        board.reset()
        return board.ask(f"import {name}\nprint(list({name}.forward_fixed({X})))")


def on_the_board(monkeypatch, fault):
    """Send modules with a fault at their end, such as a wrong compiler might cause."""
    real = graph_footprint.compile_graph

    def faulty(*arguments, **options):
        compiled = real(*arguments, **options)
        return replace(compiled, source=f"{compiled.source}\n{fault}\n")

    monkeypatch.setattr(graph_footprint, "compile_graph", faulty)


@pytest.fixture(autouse=True)
def compile_once(monkeypatch):
    real = graph_footprint.compile_graph

    def remembered(model, *options, for_mpy):
        key = model.graph, *options, for_mpy
        return _COMPILED.get(key) or _COMPILED.setdefault(
            key, real(model, *options, for_mpy=for_mpy)
        )

    monkeypatch.setattr(graph_footprint, "compile_graph", remembered)


@pytest.fixture
def device(pty_board):
    return pty_board()


def test_a_graph_becomes_a_module_named_after_its_file(device, tmp_path, capsys):
    graph().save(tmp_path / "my-net.unn")
    assert main(["deploy", str(tmp_path / "my-net.unn"), "--port", device.port]) == 0
    report, program = capsys.readouterr().out.split("\n\n")
    assert "10 known inputs" in report and "machine code" in report
    assert files(device).keys() == {".micronn-sent", "my_net.mpy"}
    assert device.mpremote("exec", program) == str(graph().predict([0] * 120))
    assert answer_on(device, "my_net") == graph().forward_fixed(X)


@pytest.mark.parametrize("stem", ["keyword", "3d", "main"])
def test_a_name_that_a_module_cannot_have_is_changed(device, tmp_path, stem):
    random_graph(1, 1)[0].save(tmp_path / f"{stem}.unn")
    assert list(deploy(tmp_path / f"{stem}.unn", device.port).sent) == [f"model_{stem}.mpy"]


def test_any_graph_is_verified_and_its_lines_run(device):
    for seed in range(4):
        done = deploy(random_graph(seed, 2)[0], device.port, weights_file=bool(seed % 2))
        with connect(device.port) as board:
            board.reset()
            assert board.exec(done.lines)


def test_the_weights_go_in_a_file_only_while_ram_calls_for_it(device, monkeypatch):
    roomy = deploy(graph(units=400), device.port)
    assert roomy.weights_file is None
    with monkeypatch.context() as patch:
        claim_firmware(patch, free_ram=roomy.ram + 2000)  # it fits, but no program would
        lean = deploy(graph(units=400), device.port)
    assert lean.ram < roomy.ram
    assert files(device).keys() == {".micronn-sent", "model.mpy", "model.weights"}
    assert answer_on(device) == graph(units=400).forward_fixed(X)
    deploy(graph(1), device.port)
    assert files(device).keys() == {".micronn-sent", "model.mpy"}


def test_running_out_of_ram_in_the_trial_falls_back_on_the_file(pty_board, monkeypatch):
    claim_firmware(monkeypatch, free_ram=900_000)
    device = pty_board(heap_kb=80)
    assert deploy(graph(units=900), device.port).weights_file == "model.weights"
    before = files(device)
    with pytest.raises(BoardError, match=r"ran out of them in the trial; try --weights-file"):
        deploy(graph(units=900), device.port, weights_file=False)
    assert files(device) == before


def test_a_graph_too_large_is_refused_before_copying(device, monkeypatch):
    claim_firmware(monkeypatch, free_ram=9_000)
    with pytest.raises(BoardError, match=r"needs about [\d,]+ bytes and 9,000 are free; try a sm"):
        deploy(graph(), device.port)
    assert device.received < 2000
    assert not files(device)


def test_a_module_and_its_weights_are_kept_in_step(device, monkeypatch):
    def sent():
        return list(deploy(graph(), device.port, weights_file=True).sent)

    assert (sent(), sent()) == (["model.weights", "model.mpy"], [])
    for name in "model.weights", "model.mpy":
        (device.folder / name).unlink()
        assert sent() == ["model.weights", "model.mpy"]
        assert answer_on(device) == graph().forward_fixed(X)
    deploy(network(), device.port, compiled=True)
    assert files(device).keys() == {".micronn-sent", "model.mpy"}


@pytest.mark.parametrize("name", ["model.weights", "model.weights.new", "model.py"])
def test_the_users_files_yield_only_to_force(device, name):
    (device.folder / name).write_text("mine")
    with pytest.raises(BoardError, match=rf"{name} on the board was not sent.*mpremote cp"):
        deploy(graph(), device.port, weights_file=True)
    assert files(device) == {name: b"mine"}
    deploy(graph(), device.port, weights_file=True, force=True)
    assert files(device).keys() == {".micronn-sent", "model.mpy", "model.weights"}


def test_weights_that_are_the_users_stay_when_none_are_needed(device):
    (device.folder / "model.weights").write_text("mine")
    deploy(graph(), device.port, force=True)
    assert files(device)["model.weights"] == b"mine"


A_LITTLE_OFF = """
def forward_fixed(x, right=forward_fixed):
    if {}:
        x = [x[i] + (4 if type(x[i]) is float else -4) for i in range(len(x))]
    return right(x)"""


def test_a_small_fault_in_any_way_in_leaves_the_old_model(device, monkeypatch):
    deploy(graph(), device.port, weights_file=True)
    before = files(device)
    for what, condition in [
        ("codes", "x is codes"),
        ("bytes", "type(x) is bytearray and x is not codes"),
        ("whole numbers", "type(x) is list"),
        ("whole numbers", "x is inputs"),
        ("floats", "type(x[0]) is float"),
        ("floats", "type(x) is array and type(x[0]) is float"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(BoardError, match=f"input of {what}"):
            on_the_board(patch, A_LITTLE_OFF.format(condition))
            deploy(graph(1, 20, certainty=30), device.port, weights_file=True, code="bytecode")
        assert files(device) == before


def test_a_wrong_label_is_caught(device, monkeypatch):
    wrong = "lambda x, right=predict: labels[labels.index(right(x)) - 1]"
    on_the_board(monkeypatch, f"predict = {wrong}")
    with pytest.raises(BoardError, match="checking the label"):
        deploy(graph(), device.port, code="bytecode")


@pytest.mark.parametrize("seed", range(4))
def test_known_inputs_make_even_a_very_sure_model_doubt(seed):
    model = graph(seed, 20, certainty=30)
    coding = model.output_codes.codes

    def doubtful(rows):
        outputs = model.run(patterns.repeated(model, rows), model.output_codes)
        return {tuple(row) for row in outputs if row.max() < coding.high - coding.count / 50}

    assert len(doubtful(np.random.default_rng(0).integers(0, 256, (40, 120)))) < 10
    assert len(doubtful(patterns.real_patterns(model, 4))) >= 3
    assert len(doubtful(patterns.whole_patterns(model, 2, 0, 255))) == 2


def test_slow_code_is_checked_once_through_each_way_in(device, monkeypatch):
    monkeypatch.setattr(graph_verification, "_MICROSECONDS", 1)
    on_the_board(
        monkeypatch,
        """
def forward_fixed(x, right=forward_fixed):
    with open("../ways", "a") as log:
        print(type(x).__name__, type(x[0]).__name__, file=log)
    return right(x)""",
    )
    assert deploy(graph(), device.port).verified == 4
    _, *ways = (device.folder.parent / "ways").read_text().splitlines()
    assert ways == ["bytearray int", "list int", "list float"]


@pytest.mark.parametrize(
    ("firmware", "module"), [({"mpy": 0}, "model.py"), ({"mpy": ESP8266}, "model.mpy")]
)
def test_firmware_without_our_machine_code_gets_portable_python(
    device, monkeypatch, firmware, module
):
    claim_firmware(monkeypatch, **firmware)
    done = deploy(graph(), device.port, weights_file=True)
    assert (list(done.sent), done.native) == (["model.weights", module], False)
    assert answer_on(device) == graph().forward_fixed(X)


@pytest.mark.parametrize(("heap_kb", "native"), [(1024, True), (44, False)])
@pytest.mark.slow
def test_1_19_compiles_the_module_if_it_has_the_ram_and_else_gets_bytecode(
    pty_board, heap_kb, native
):
    device = pty_board("unix-old", heap_kb=heap_kb)
    assert deploy(graph(units=20), device.port).native == native == ("model.py" in files(device))
    assert bench(graph(units=20), device.port).timings[0].form.count("bytecode") != native


@pytest.mark.parametrize("filesystem", ["VfsLfs2", "VfsFat"])
@pytest.mark.slow
def test_a_pulled_cable_or_a_nearly_full_flash_leaves_a_working_model(pty_board, filesystem):
    device = pty_board(filesystem=filesystem)
    deploy(graph(0), device.port, weights_file=True)
    length = device.received
    for share in 0.2, 0.9:
        device.unplug_at = device.received + int(share * length)
        with pytest.raises(BoardError, match="lost the connection"):
            deploy(graph(1), device.port, weights_file=True)
        device.plug_in()
        assert answer_on(device) == graph(0).forward_fixed(X)
    deploy(graph(0), device.port, weights_file=True)
    with connect(device.port) as board:
        board.stop()
        board.exec(f"with open('log', 'wb') as f: f.write(bytes({board.flash()[0] - 9000}))")
    with pytest.raises(BoardError, match=r"flash is too full.*--force"):
        deploy(graph(1), device.port, weights_file=True)
    assert answer_on(device) == graph(0).forward_fixed(X)
    deploy(graph(1), device.port, weights_file=True, force=True)
    assert answer_on(device) == graph(1).forward_fixed(X)


@pytest.mark.parametrize("renames", [2, 3])
def test_a_power_cut_between_renames_leaves_the_old_or_the_new_model(device, monkeypatch, renames):
    deploy(graph(0), device.port, weights_file=True)
    real = Board.exec

    def cut_short(board, program):
        steps = program.split("os.rename")
        return real(board, "os.rename".join(steps[: renames + 1]) + "1 / 0" * (len(steps) > 1))

    with monkeypatch.context() as patch, pytest.raises(BoardError, match="ZeroDivisionError"):
        patch.setattr(Board, "exec", cut_short)
        deploy(graph(1), device.port, weights_file=True)
    assert answer_on(device) == graph(int(renames == 3)).forward_fixed(X)
    deploy(graph(1), device.port, weights_file=True)
    assert files(device).keys() == {".micronn-sent", "model.mpy", "model.weights"}


def test_a_watchdog_is_fed_while_the_desktop_compiles(pty_board, monkeypatch):
    device = pty_board(boot=WITH_WATCHDOG.format(platform="rp2"), main=IN_A_LOCAL)
    log, real, waits = device.folder.parent / "log", graph_footprint.compile_graph, []
    with connect(device.port) as board:
        next(board.lines(5))  # it has started the watchdog

    def slow(*arguments, **options):
        feeds, deadline = log.read_text().count("feed"), time.monotonic() + 20
        while (is_hungry := log.read_text().count("feed") < feeds + 2) and (
            time.monotonic() < deadline
        ):
            time.sleep(0.02)
        waits.append(is_hungry)
        return real(*arguments, **options)

    monkeypatch.setattr(graph_footprint, "compile_graph", slow)
    assert deploy(graph(), device.port).watchdog
    assert waits == [False]


def test_only_a_graph_has_a_file_of_weights(device):
    for command in deploy, bench:
        with pytest.raises(ValueError, match="only a graph"):
            command(network(), device.port, weights_file=True)


def test_pull_and_engine_say_what_becomes_of_a_graph(device, tmp_path, capsys):
    deploy(graph(), device.port, weights_file=True)
    for name in None, "model.unn", "model.mpy", "model.weights":
        with pytest.raises((BoardError, ValueError), match=r"use the \.unn file that you deployed"):
            pull(name, tmp_path / "back.unn", device.port)
    export(graph(), device.folder / "copied.unn")
    assert pull(None, tmp_path / "back.unn", device.port).model.to_bytes() == graph().to_bytes()
    assert main(["engine", "--form", "graph", "-o", str(tmp_path / "micronn.mpy")]) == 1
    assert "a graph needs no engine" in capsys.readouterr().err


# ---- bench

WHOLE_WAYS = ["predict(bytes)", "predict(inputs)", "predict(integers)"]
QUIET = ["predict(codes)", "forward_fixed(codes)", *WHOLE_WAYS]
QUIET += "predict(floats)", 'predict(array("f"))'


def test_each_way_in_is_timed_and_the_board_is_left_as_it_was(pty_board):
    device = pty_board(heap_kb=80)
    (device.folder / "compiled.weights").write_text("mine")
    done = bench(graph(units=900), device.port)
    assert {t.form for t in done.timings} == {"8-bit compiled, weights in a file"}
    assert [t.work for t in done.timings if not t.garbage] == QUIET
    assert {"predict(floats)", "forward(codes)"} < {t.work for t in done.timings}
    assert all(t.microseconds > 0 and 0 < t.ram < 80_000 for t in done.timings)
    assert files(device) == {"compiled.weights": b"mine"}


def test_the_default_input_of_bench_is_noise_over_every_code():
    (file,) = entries.of_graph(graph(), None).files
    codes = np.frombuffer(file.data, np.int8).astype(int)
    assert np.histogram(codes, 4, (-128, 128))[0].min() > len(codes) / 8


def test_bench_times_the_users_own_input(device, monkeypatch, tmp_path, capsys):
    on_the_board(
        monkeypatch,
        """
def predict(x, seen=set(), right=predict):
    if "timing" in __import__("sys").modules and id(x) not in seen:
        seen.add(id(x))
        with open("../answers", "a") as log:
            print(list(forward_fixed(x)), file=log)
    return right(x)""",
    )
    graph().save(tmp_path / "m.unn")
    for x, whole_ways in (np.array(X), WHOLE_WAYS), (np.array(X) + 0.3, []):
        np.save(tmp_path / "x.npy", x.reshape(1, 6, 10, 2))
        command = ["bench", tmp_path / "m.unn", "--input", tmp_path / "x.npy"]
        assert main([*map(str, command), "--port", device.port]) == 0
        (kinds,) = re.findall(r"^ +codes (.*)", capsys.readouterr().out, re.M)
        assert {f"predict({kind})" for kind in re.findall(r"\b[bi]\w+", kinds)} == set(whole_ways)
        answers = device.folder.parent / "answers"
        assert answers.read_text().splitlines()[0] == str(graph().forward_fixed(x))
        answers.unlink()
    with pytest.raises(ValueError, match="has 3 values, but 120 are needed"):
        bench(graph(), device.port, x=[1, 2, 3])


def test_bench_names_a_graph_that_does_not_fit(device, monkeypatch):
    claim_firmware(monkeypatch, free_ram=9_000)
    done = bench(graph(), device.port)
    assert (done.timings, done.too_large) == ([], ["6x10x2 to 3, 8-bit compiled"])
