"""Fixtures for real runtimes and for data."""

import csv
import gc
import os
import shutil
from functools import cache

import pytest
import runtimes
from runtimes import BOARD_FILES, ROOT, missing

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests themselves run in parallel

try:
    from hypothesis import settings
except ImportError:
    pass
else:
    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--board", metavar="PORT", help="also test on the board at this serial port")


def pytest_configure(config):
    """Slow tests run if they are asked for: by -m, by their file, or by --board."""
    if not (config.option.markexpr or config.option.file_or_dir or config.option.board):
        config.option.markexpr = "not slow"


def pytest_collection_finish():
    """Full collections would take a tenth of the time, in looking through what is imported."""
    gc.freeze()
    gc.set_threshold(5000, 10, 100)


def pytest_generate_tests(metafunc):
    board = ["board"] * bool(metafunc.config.option.board)
    usual = "unix", "unix-old", "unix-32", "wasm"
    choices = {"runtime": usual, "runtime_or_arm": (*usual, "unix-arm"), "runtime_32": ["unix-32"]}
    for fixture, names in choices.items():
        if fixture in metafunc.fixturenames:
            metafunc.parametrize(fixture, [*names, *board], indirect=True)


@cache
def _runtime(name):
    return runtimes.find(name) or missing(f"the {name} port of MicroPython")


@pytest.fixture
def runtime(request):
    """Each MicroPython in turn."""
    return _chosen(request)


@pytest.fixture
def runtime_or_arm(request):
    """Those, and the slow one that runs Thumb code."""
    return _chosen(request)


@pytest.fixture
def runtime_32(request):
    """Each one with viper and a 32-bit heap, in which RAM is as on a board."""
    return _chosen(request)


def _chosen(request):
    name = request.param
    return request.getfixturevalue("serial_board") if name == "board" else _runtime(name)


@pytest.fixture
def unix():
    """The current unix port."""
    return _runtime("unix")


@pytest.fixture(scope="session")
def serial_board(pytestconfig):
    """The board given with --board."""
    if not pytestconfig.option.board:
        pytest.skip("needs --board=PORT")
    return runtimes.Board(pytestconfig.option.board)


@pytest.fixture
def flash(tmp_path):
    """A folder that holds the engine and its add-ons, as a board's filesystem would."""
    for path in BOARD_FILES:
        shutil.copy(path, tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's data and models, beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the third-party data in ../shared")
    return folder


@pytest.fixture(scope="session")
def iris():
    """(xs, ys, held-out xs, held-out ys): the first 30 flowers of each species train."""
    with open(ROOT / "firmware" / "iris" / "iris.csv") as file:
        rows = [([int(cell) for cell in row[:4]], row[4]) for row in list(csv.reader(file))[1:]]
    train = [row for i, row in enumerate(rows) if i % 50 < 30]
    held = [row for i, row in enumerate(rows) if i % 50 >= 30]
    return tuple(list(column) for part in (train, held) for column in zip(*part, strict=True))
