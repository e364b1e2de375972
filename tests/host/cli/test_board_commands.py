import subprocess
import sys

import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")
pytest.importorskip("typer")

import typer
from runtimes import ROOT
from typer.testing import CliRunner

import micronn
from host_tools.cli import board_commands


@pytest.fixture
def command(pty_board, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app, port = typer.Typer(), pty_board().port
    for function in (board_commands.deploy, board_commands.pull, board_commands.record):
        app.command()(function)

    def command(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--port", port], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return command


def test_deploy_then_pull(command):
    net = micronn.Network([2, 3, 2])
    net.calibrate([[0, 0], [8, 100]])
    net.save("[red].unn")
    printed = command("deploy", "[red].unn", "--bits", "8")
    assert "A prediction takes" in printed
    assert "model = micronn.load('[red].unn')" in printed
    assert "Saved the board's [red].unn as back.unn" in command("pull", "-o", "back.unn")
    assert micronn.load("back.unn").bits == 8


def test_record(command, tmp_path):
    (tmp_path / "sensor.py").write_text("print('1,')\nwhile True: print('1,2')")
    options = ["--label", "idle", "--run", "sensor.py", "--channels", "a, b", "--samples", "2"]
    printed = command("record", "-o", "data.csv", *options)
    assert "Recording 1: 2 samples of a, b" in printed
    assert "not readings: 1" in printed
    assert (tmp_path / "data.csv").read_text() == "recording,a,b,label\n" + "1,1,2,idle\n" * 2


def test_the_commands_load_nothing_heavy_until_they_run():
    check = "import sys, host_tools.cli.board_commands; sys.exit('mpremote' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
