import sys
from array import array
from types import SimpleNamespace

import pytest

pytest.importorskip("mpremote")

import numpy as np

import micronn
from host_tools.board.benchmark import bench, untrained
from host_tools.cli import main
from micronn_sense import FEATURES, Window

WHOLE, REAL = ["inputs", "integers"], ["floats", 'array("f")']


def test_every_form_is_timed_and_the_board_is_left_as_it_was(pty_board):
    device = pty_board()
    (device.folder / "model.unn").write_text("the user's")
    done = bench(untrained([3, 4, 2]), device.port)
    forms = ["float", "16-bit", "16-bit compiled", "16-bit learner", "8-bit", "8-bit compiled"]
    assert list(dict.fromkeys(timing.form for timing in done.timings)) == forms
    for form in forms:
        methods = ["predict", *["forward_fixed"] * (form != "float"), "forward"]
        methods += ["learn"] * (form in ("float", "16-bit"))
        methods = ["predict", "learn"] if "learner" in form else methods
        kinds = (WHOLE + REAL)[form == "float" :]
        works = [t.work for t in done.timings if t.form == form]
        assert works == [f"{method}({kind})" for method in methods for kind in kinds]
    for timing in done.timings:
        if timing.form == "float" or timing.method == "forward":
            assert timing.garbage > 0
        elif timing.given in WHOLE:
            assert timing.garbage == 0
        assert timing.ram > 0
    left = {(t.form, t.given): t.garbage for t in done.timings if t.method == "forward"}
    assert left["16-bit", "inputs"] == left["16-bit", "integers"], "a first call's does not count"
    assert [path.name for path in device.folder.iterdir()] == ["model.unn"]
    assert (device.folder / "model.unn").read_text() == "the user's"


def test_the_command_takes_an_integer_regressor(pty_board, tmp_path, capsys):
    micronn.IntegerNetwork([1, 4, 1], [(0, 99)], output_ranges=[(0, 1)]).save(tmp_path / "m.unn")
    assert main(["bench", str(tmp_path / "m.unn"), "--port", pty_board().port]) == 0
    printed = capsys.readouterr().out
    assert "1-4-1 16-bit compiled" in printed
    assert "learn" in printed
    assert "8-bit" not in printed


def test_a_window_is_timed_with_its_model(pty_board):
    model = micronn.IntegerNetwork([2 * len(FEATURES), 2], [(0, 99)] * 2 * len(FEATURES))
    model.notes = Window([32768] * 2, 8, 4).recipe()
    timings = [t for t in bench(model, pty_board().port).timings if t.work.startswith("sensor.")]
    pushes = [f"sensor.push({kind})" for kind in ["integers", *REAL, 'array("i")']]
    assert [(t.form, t.work) for t in timings] == [
        (form, work)
        for form in ("16-bit", "16-bit compiled")
        for work in ["sensor.predict()", *pushes]
    ]
    assert not any(t.garbage for t in timings if t.given not in REAL)


@pytest.mark.slow
def test_a_form_that_does_not_fit_is_named(pty_board):
    done = bench(untrained([100, 60, 2]), pty_board(heap_kb=256).port)
    assert done.too_large == ["100-60-2, float"]
    assert any(timing.form == "16-bit" for timing in done.timings)


@pytest.mark.parametrize("hidden", ["relu", "leaky_relu", "linear", "step", "sigmoid", "tanh"])
def test_the_ulab_peer_does_the_same_work(hidden, tmp_path, monkeypatch):
    """ulab copies NumPy's interface, so NumPy can stand in for it."""
    monkeypatch.setitem(sys.modules, "ulab", SimpleNamespace(numpy=np))
    from host_tools.board.programs import with_ulab

    net = micronn.Network([3, 6, 5], hidden)
    numbers = [w for rows, biases in net.get_weights() for row in [*rows, biases] for w in row]
    (tmp_path / "weights").write_bytes(array("f", numbers).tobytes())
    for x in np.random.default_rng(0).integers(-3, 4, (20, 3)).tolist():
        peer = with_ulab.Model(tmp_path / "weights", net.sizes, net.activations, x)
        assert peer.predict(None) == net.predict(x)
