import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")

import wand

from host_tools import bench, deploy
from host_tools.board import BoardError, payloads


@pytest.mark.parametrize("options", [{}, {"compiled": True}, {"learn": True}], ids=str)
def test_the_whole_chain_is_sent_and_verified_and_its_lines_run(pty_board, tmp_path, options):
    device = pty_board()
    done = deploy(wand.training().integer_model, device.port, **options)
    assert {"micronn_events.mpy", "micronn_gestures.mpy"} <= set(done.sent)
    assert "gestures" in done.checks
    (tmp_path / "lines.py").write_text(f"{done.lines}print('ran')")
    assert device.mpremote("run", tmp_path / "lines.py") == "ran"


def test_a_board_that_finds_other_features_is_refused(pty_board, monkeypatch):
    real = payloads.sources

    def spoilt(modules):
        texts = real(modules).items()
        return {name: text.replace("const(51)", "const(9)") for name, text in texts}

    monkeypatch.setattr(payloads, "sources", spoilt)
    with pytest.raises(BoardError, match="checking gestures"):
        deploy(wand.training().integer_model, pty_board().port, compiled=True)


def test_push_and_predict_are_timed(pty_board):
    timings = bench(wand.training().integer_model, pty_board().port).timings
    assert {"sensor.predict()", "sensor.push(integers)"} <= {timing.work for timing in timings}
