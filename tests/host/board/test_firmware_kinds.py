"""deploy and pull on old firmware, an ESP8266, a miscompiling board, and one with a watchdog."""

import json
from dataclasses import replace

import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")

from compiler_cases import small

import micronn
from host_tools.board import BoardError, link, package, payloads
from host_tools.board.deployment import deploy
from host_tools.board.link import Board, connect
from host_tools.board.pull import pull
from host_tools.board.recorder import record
from host_tools.models import model_bytes

ESP8266 = 6 | 3 << 8 | 9 << 10

# A board of some platform, whose watchdog outlives a soft reset. Its log is beside its files.
WITH_WATCHDOG = """
import sys
def log(event):
    with open("../log", "a") as file:
        file.write(event + "\\n")
def is_running():
    with open("../log") as file:
        return "start" in file.read()
class machine:
    class WDT:
        def __init__(self, timeout=5000):
            if timeout > 8388:
                raise ValueError
            log("start %d" % timeout)
        def feed(self):
            if not is_running():
                raise OSError
            log("feed")
    class Registers:
        def __getitem__(self, address):
            return (address == 0x40058000 and is_running()) << 30
    mem32 = Registers()
class System:
    platform = {platform!r}
    def __getattr__(self, name, real=sys):
        return getattr(real, name)
sys.modules.update(machine=machine, sys=System())
log("boot")
del machine
"""


def recipe(**notes):
    model = small((11 if "extras" in notes else 7, 4, 3) if "window" in notes else (4, 3, 3))
    model.notes = json.dumps(notes)
    return model


def sent_as(done):
    return {name.rpartition(".")[2] for name in done.sent} - {"unn"}


def add_on_the_board(monkeypatch, module, fault):
    """Send a module with a fault at its end, such as a board's own compiler might cause."""

    def faulty(names):
        sources = package.sources(names)
        return {name: text + fault * (name == module) for name, text in sources.items()}

    monkeypatch.setattr(payloads, "sources", faulty)


def claim_firmware(monkeypatch, **changes):
    real = Board.facts
    monkeypatch.setattr(Board, "facts", lambda board: replace(real(board), **changes))


@pytest.mark.parametrize("compiled", [False, True])
def test_an_esp8266_gets_no_machine_code(pty_board, monkeypatch, compiled):
    claim_firmware(monkeypatch, mpy=ESP8266)
    device = pty_board()
    done = deploy(recipe(window=4, hop=2, scales=[[0, 0]]), device.port, compiled=compiled)
    assert (sent_as(done), done.native) == ({"mpy"}, False)
    assert {path.read_bytes()[2] for path in device.folder.glob("*.mpy")} == {0}


@pytest.mark.parametrize(
    ("compiled", "heap_kb", "native"), [(False, 400, True), (False, 400, False), (True, 32, False)]
)
@pytest.mark.slow
def test_1_19_compiles_the_kernels_if_it_has_the_ram_and_else_gets_bytecode(
    pty_board, monkeypatch, compiled, heap_kb, native
):
    if not (compiled or native):  # a 64-bit heap has no size at which only bytecode is sure to fit
        claim_firmware(monkeypatch, free_ram=55_000)
    device = pty_board("unix-old", heap_kb=heap_kb)
    done = deploy(small(), device.port, compiled=compiled)
    assert (done.facts.version, done.native) == ("1.19.1", native)
    assert ("py" in sent_as(done)) == native == any(device.folder.glob("*.py"))


def test_a_board_whose_compiler_goes_wrong_gets_bytecode(pty_board, monkeypatch):
    claim_firmware(monkeypatch, mpy=6 | 2 << 10)
    add_on_the_board(monkeypatch, "micronn_kernels", "if NATIVE: raise NotImplementedError")
    done = deploy(small(), pty_board().port)
    assert (sent_as(done), done.native) == ({"mpy"}, False)


def test_thumb_firmware_with_no_assembler_gets_a_portable_module(pty_board, monkeypatch):
    claim_firmware(monkeypatch, mpy=6 | 3 << 8 | 8 << 10)
    done = deploy(small(), pty_board().port, compiled=True)
    assert (sent_as(done), done.native) == ({"mpy"}, False)


def test_learning_is_verified_and_the_model_is_left_as_it_was(pty_board):
    device = pty_board()
    for model in small(), small((4, 3, 2), output="linear", output_ranges=[(0, 9)] * 2):
        before = model_bytes(model)
        assert deploy(model, device.port).checks == ("predictions", "learning")
        assert (device.folder / "model.unn").read_bytes() == before == model_bytes(model)
    assert deploy(small(bits=8), device.port).checks == ("predictions",)


@pytest.mark.parametrize(
    ("what", "notes", "module", "fault"),
    [
        (
            "learning",
            {},
            "micronn_integer",
            "IntegerNetwork.frozen_layers = property(lambda _: 1, lambda *_: 0)",
        ),
        (
            "windows",
            {"window": 9, "hop": 4, "scales": [[500, 7]]},
            "micronn_sense",
            "_Window = Window\nWindow = lambda scales, *rest: _Window([[500, 6]], *rest)",
        ),
        (
            "windows",
            {"window": 9, "hop": 4, "scales": [[500, 7]], "extras": ["bands"]},
            "micronn_extras",
            "_sine = lambda *_: 0",
        ),
        (
            "anomaly scores",
            {"modes": [[9, 9, 9]]},
            "micronn_sense",
            "Sensor.anomaly_score = lambda *_: -1",
        ),
        (
            "words",
            {"words": [[], ["a", "b", "c"]]},
            "micronn_words",
            "Words.encode = lambda *_: [0, 1, 0, 0]",
        ),
    ],
    ids=["learning", "windows", "extras", "anomalies", "words"],
)
@pytest.mark.slow
def test_a_board_that_predicts_rightly_but_differs_otherwise_is_caught(
    pty_board, monkeypatch, what, notes, module, fault
):
    device = pty_board()
    assert what in deploy(recipe(**notes), device.port).checks
    add_on_the_board(monkeypatch, module, fault)
    with pytest.raises(BoardError, match=f"differ from the desktop's.*checking {what}"):
        deploy(recipe(**notes), device.port)


def test_an_anomaly_model_with_words_is_verified_through_its_sensor(pty_board):
    device, model = pty_board(), recipe(words=[[], ["a", "b", "c"]], modes=[[9, 9, 9]])
    done = deploy(model, device.port, compiled=True)
    assert done.checks == ("predictions", "words", "anomaly scores")
    assert device.mpremote("exec", done.lines) == "True"


@pytest.mark.parametrize("compiled", [False, True])
def test_a_model_with_words_brings_its_helper_and_its_lines_run(pty_board, compiled):
    device, words = pty_board(), [["it's\nü", "b"], [], ["c"]]
    done = deploy(recipe(words=words), device.port, compiled=compiled)
    assert [name for name in done.sent if "words" in name or "sense" in name] == [
        "micronn_words.mpy"
    ]
    assert device.mpremote("exec", done.lines) == str(small((4, 3, 3)).predict([1, 0, 50, 1]))


START = "dog = __import__('machine').WDT(1000)"
WORK = "while True: print(__import__('time').sleep(0.01))"
IN_A_GLOBAL = f"{START}\n{WORK}"
IN_A_LOCAL = f"def main():\n {START}\n {WORK}\nmain()"


@pytest.mark.parametrize(
    ("platform", "main", "last_start"),
    [
        ("pyboard", IN_A_GLOBAL, "start 8300"),
        ("rp2", IN_A_LOCAL, "start 8300"),
        ("esp32", IN_A_LOCAL, "start 1000"),
        ("rp2", "", None),
        ("esp32", "", None),
    ],
    ids=["global", "rp2", "esp32", "none on rp2", "none on esp32"],
)
def test_a_running_watchdog_is_fed_and_no_other_is_started(
    pty_board, monkeypatch, platform, main, last_start
):
    monkeypatch.setattr(link, "FEEDING_SECONDS", 0)
    boot = WITH_WATCHDOG.format(platform=platform)
    device = pty_board(boot=boot, main=main)
    if main:
        with connect(device.port) as board:
            next(board.lines(5))  # it has started the watchdog
    done = deploy(small(), device.port, compiled=True)
    log = (device.folder.parent / "log").read_text()
    starts = [event for event in log.splitlines() if event.startswith("start")]
    assert (done.watchdog, starts[-1] if starts else None) == (bool(main), last_start)
    if main:
        _, *lives = log.split("boot\n")
        assert len(lives) > 3
        assert all("feed" in life for life in lives)
        assert lives[-2].count("feed") > done.verified  # before each program of the trial


@pytest.mark.parametrize("platform", ["rp2", "esp32"])
@pytest.mark.parametrize("script", ["from sensor import *", "{}"], ids=["imported", "itself"])
def test_a_watchdog_is_fed_for_each_sample_of_a_recorded_script(
    pty_board, tmp_path, platform, script
):
    device = pty_board(boot=WITH_WATCHDOG.format(platform=platform), main=IN_A_LOCAL)
    sampling = "for i in range(40): print(i, -i, sep=',')"
    (device.folder / "sensor.py").write_text(sampling)
    (run := tmp_path / "run.py").write_text(script.format(sampling))
    with connect(device.port) as board:
        next(board.lines(5))  # it has started the watchdog
    done = record(tmp_path / "a.csv", "calm", port=device.port, run=run, channels=["x", "y"])
    assert (done.samples, done.skipped) == (40, 0)
    assert (device.folder.parent / "log").read_text().endswith("feed\n" * 40)


@pytest.mark.parametrize("name", ["a.unn", "absent.unn"])
def test_pull_leaves_the_boards_variables_alone(pty_board, tmp_path, name):
    device = pty_board(main="f, r, os, w = 1, 2, 3, 4")
    small().save(device.folder / "a.unn")
    look = "print(sorted(globals().items()), list(__import__('sys').modules))"
    before = device.mpremote("exec", look)
    if name == "a.unn":
        assert isinstance(pull(None, tmp_path / name, device.port).model, micronn.IntegerNetwork)
    else:
        with pytest.raises(BoardError, match="no absent"):
            pull(name, tmp_path / name, device.port)
    assert "('f', 1)" in before
    assert device.mpremote("exec", look) == before


def test_only_what_would_be_accepted_is_advised(pty_board, monkeypatch):
    claim_firmware(monkeypatch, free_ram=100)
    net, port = micronn.Network([1, 2]), pty_board().port
    net.calibrate([[0], [9]])
    for model, bits, advised in (net, None, True), (net, 8, False), (small(), None, False):
        with pytest.raises(BoardError, match="try --compiled") as refusal:
            deploy(model, port, bits=bits)
        assert ("--bits 8" in str(refusal.value)) == advised
