"""The demo, from the checkout and from each way of installing."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

pytest.importorskip("sklearn")

from runtimes import ROOT

from host_tools import demo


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
    where = "import firmware, host_tools, micronn as m; print(firmware, host_tools, m)"
    assert run(sys.executable, "-c", where, **elsewhere).count(site.name + os.sep) == 3
    assert "Network: 4-6-3" in run(shutil.which("micronn", path=site / "bin"), "demo", **elsewhere)


def test_pytest_takes_a_port_that_is_a_path():
    if not entry_points(group="pytest11", name="micronn"):
        pytest.skip("needs micronn to be installed")
    command = sys.executable, "-m", "pytest", "--board", os.devnull, "--collect-only", "-q"
    assert "test_the_folder_runs_as_it_is_copied[board]" in run(*command, cwd=ROOT)
