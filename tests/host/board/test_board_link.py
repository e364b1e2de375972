import hashlib
import os
from types import SimpleNamespace

import pytest

pytest.importorskip("mpremote")

from host_tools.board import BoardError, link
from host_tools.board.link import ProgramError, connect

# Makes the unix port pass for a microcontroller, which gets a real soft reset.
AS_A_PICO = """
import sys
class Pico:
    platform = "rp2"
    def __getattr__(self, name, real=sys):
        return getattr(real, name)
sys.modules["sys"] = Pico()
"""
HOG = """
import sys, time
sys.modules["micronn"] = "stale"
hog = bytearray(600_000)
while True:
    print("working")
    time.sleep(0.01)
"""


def usb(device, vid=0x2E8A):
    return SimpleNamespace(device=device, vid=vid, pid=vid and 5)


def test_only_a_usb_port_is_chosen(monkeypatch):
    monkeypatch.setattr(link, "comports", lambda: [usb("modem", None), usb("pico")])
    assert link.find_port() == "pico"


@pytest.mark.parametrize(
    ("ports", "message"),
    [([usb("modem", None)], "no board found"), ([usb("a"), usb("b")], r"several .*\(a, b\)")],
)
def test_no_board_or_several_are_named(monkeypatch, ports, message):
    monkeypatch.setattr(link, "comports", lambda: ports)
    with pytest.raises(BoardError, match=message):
        link.find_port()


def test_a_missing_port_and_a_busy_one_are_told_apart(pty_board, tmp_path):
    with pytest.raises(BoardError, match="no such port"):
        link.Board(str(tmp_path / "absent"))
    port = pty_board().port
    with connect(port), pytest.raises(BoardError, match="is busy"):
        link.Board(port)


def test_a_silent_device_is_reported_and_nothing_is_printed(monkeypatch, capsys):
    pytest.importorskip("termios")
    monkeypatch.setattr(link, "ANSWER_SECONDS", 0.1)
    ends = os.openpty()
    with connect(os.ttyname(ends[1])) as board, pytest.raises(BoardError, match="does not answer"):
        board.stop()
    for end in ends:
        os.close(end)
    assert capsys.readouterr().out == ""


def test_a_program_that_ignores_ctrl_c_is_reported(pty_board, monkeypatch):
    monkeypatch.setattr(link, "ANSWER_SECONDS", 0.3)
    stubborn = "while True:\n try:\n  while True: print(1)\n except BaseException: pass"
    with connect(pty_board(main=stubborn).port) as board:
        next(board.lines())
        with pytest.raises(BoardError, match="does not answer"):
            board.stop()


@pytest.mark.parametrize(
    ("boot", "soft_resets"), [("pass", 0), (AS_A_PICO, 1)], ids=["unix", "mcu"]
)
def test_reset_frees_what_a_running_program_held(pty_board, boot, soft_resets):
    device = pty_board(boot=boot, main=HOG)
    with connect(device.port) as board:
        next(line for line in board.lines() if line == "working")
        board.reset()
        assert board.facts().free_ram > 900_000
        assert board.ask("import sys\nprint('micronn' in sys.modules)") is False
    assert device.soft_resets == soft_resets


@pytest.mark.parametrize(("mpy", "arch"), [(0, None), (4870, "armv6m"), (11014, "xtensawin")])
def test_architecture(mpy, arch):
    assert link.Facts("micropython", "1.29.0", "", mpy, 0, ()).arch == arch


def test_any_bytes_under_any_name_go_and_come_back(pty_board):
    device, name, data = pty_board(), 'it\'s "ü" {0}.bin', bytes(range(256)) * 9
    with connect(device.port) as board:
        board.stop()
        assert board.stat(name) is None
        board.put(name, data)
        assert (device.folder / name).read_bytes() == data == board.get(name)
        assert board.digest(name) == hashlib.sha256(data).hexdigest()
        assert board.names() == [name]


@pytest.mark.parametrize("filesystem", ["VfsLfs2", "VfsFat"])
def test_a_full_flash_gets_a_plain_message(pty_board, filesystem):
    with connect(pty_board(filesystem=filesystem, flash_kb=64).port) as board:
        board.stop()
        with pytest.raises(BoardError, match="flash is full"):
            board.put("big", b"x" * 70_000)


def test_an_exception_and_a_pulled_cable_are_one_line_each(pty_board):
    device = pty_board()
    with connect(device.port) as board:
        board.stop()
        with pytest.raises(ProgramError, match=r"^the board raised KeyError: 7$"):
            board.exec("{}[7]")
        device.unplug_at = device.received + 10
        with pytest.raises(BoardError, match="lost the connection"):
            board.stat("anything")
