"""The demo, from the checkout and from each way of installing."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions

import pytest

pytest.importorskip("sklearn")

from runtimes import BOARD_FILES, ENGINE, ROOT

from host_tools.cli.demo import demo


def test_the_demo_runs_the_model_on_micropython(unix):
    assert " of 150 right, in viper" in demo()


def test_the_demo_says_when_it_ran_on_cpython(monkeypatch):
    monkeypatch.setenv("PATH", "")
    said = demo().partition("ran on CPython, for all the flowers:\n")[2]
    assert float(said.removeprefix("Accuracy ").partition("%")[0]) >= 95


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_an_installed_copy_runs_the_demo_outside_the_checkout(tmp_path, source):
    pytest.importorskip("hatchling")
    pytest.importorskip("pip")
    pip = sys.executable, "-m", "pip"
    offline = "--no-deps", "--no-build-isolation", "--no-index"
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("micronn-*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs git and a clone")
    site = tmp_path / "site"
    run(*pip, "install", *offline, "--target", site, package)
    elsewhere = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    where = "import host_tools, micronn, micronn_sense as s; print(host_tools, micronn, s)"
    assert run(sys.executable, "-c", where, **elsewhere).count(site.name + os.sep) == 3
    assert "Network: 4-6-3" in run(shutil.which("micronn", path=site / "bin"), "demo", **elsewhere)

    (installed,) = distributions(path=[str(site)])
    tops = {path.parts[0] for path in installed.files if path.suffix == ".py"}
    assert tops == {"host_tools", *(path.name for path in BOARD_FILES)}
    assert [entry.group for entry in installed.entry_points] == ["console_scripts"]

    # A project's folder often holds the engine that is to be copied to the board.
    shutil.copy(ENGINE, tmp_path)
    table = ROOT / "firmware" / "iris" / "iris.csv"
    command = sys.executable, "-m", "host_tools"
    run(*command, "train", table, "--hidden", "6", "-o", "iris.unn", **elsewhere)
    assert "Compiled" in run(*command, "export", "iris.unn", "-o", "iris.mpy", **elsewhere)


def test_pytest_takes_a_port_that_is_a_path():
    command = sys.executable, "-m", "pytest", f"--board={os.devnull}", "--collect-only", "-q"
    command += ("tests/firmware/test_iris.py",)
    assert "test_the_folder_runs_as_it_is_copied[board]" in run(*command, cwd=ROOT)
