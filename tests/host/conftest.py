"""A stand-in for a board on a serial cable: MicroPython's unix port behind two bridged ptys."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import runtimes

# Mounts a filesystem at /, in a file that plays the part of flash.
_MOUNT = """
import os, sys, vfs
class Flash:
    file = open({image!r}, "r+b")
    def readblocks(self, block, buffer, offset=0):
        self.file.seek(block * 512 + offset)
        self.file.readinto(buffer)
    def writeblocks(self, block, buffer, offset=0):
        self.file.seek(block * 512 + offset)
        self.file.write(buffer)
    def ioctl(self, operation, argument):
        return {{4: {blocks}, 5: 512}}.get(operation, 0)
vfs.umount("/")
vfs.{filesystem}.mkfs(Flash())
vfs.mount(vfs.{filesystem}(Flash()), "/")
os.chdir("/")
sys.path[:] = ["", "/lib"]
"""

# The unix port has had a raw REPL only since 1.27. This is enough of one for mpremote.
_RAW_REPL = r"""
def serve():
    import sys
    console, names, program = open("/dev/stdin", "rb"), {}, bytearray()
    while byte := console.read(1):
        if byte == b"\x01":
            print("R\0" if program == b"\x05A" else "raw REPL; CTRL-B to exit\r\n>", end="")
        elif byte == b"\x04":
            print("OK", end="")
            try:
                exec(str(program, "utf-8"), names)
                print("\x04", end="")
            except Exception as error:
                print("\x04", end="")
                sys.print_exception(error)
            print("\x04>", end="")
        if byte < b"\x05":
            program = bytearray()
        else:
            program.extend(byte)
serve()
"""

# What an ESP32 prints through a UART bridge as it crashes and starts again, much shortened.
_PANIC = (
    b"Guru Meditation Error: Core  1 panic'ed (IllegalInstruction). Exception was unhandled.\r\n"
    b"\r\nBacktrace: 0x400972b1:0x3ffce9a0\r\n\r\nRebooting...\r\n"
)
_ROM_BANNER = b"rst:0xc (SW_CPU_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\r\n"
_STARTING_SECONDS = 0.1


_READY = "print(end='!')"  # for Ctrl-C. A main program may hold this line, to be ready later.


class PtyBoard:
    """`port` is its serial port. Its files are in `folder`, unless it has a `filesystem`.

    `boot` runs at each start, and `main` at the first. As on a board, a soft reset starts the
    interpreter afresh. If its process dies, it does as `on_crash` says: it "panics" and restarts,
    "restarts" in silence, "drops off" its port and comes back, or "hangs" until `press_reset`.
    Each of those runs `main` again.
    """

    def __init__(self, executable, home, heap_kb=1024, filesystem=None, flash_kb=256, **programs):
        self.folder = home / "files"
        self.folder.mkdir(parents=True)
        self.received = 0  # bytes that came down the cable
        self.unplug_at = float("inf")  # the cable is pulled when `received` reaches this
        self.soft_resets = self.crashes = 0
        self.on_crash = "panics"
        self.takes_ctrl_c = True
        self.lasting_port = str(home / "port")
        self._main = programs.get("main", "")
        self._is_hung, self._reset_pressed = False, threading.Event()
        self._command = [executable, "-X", f"heapsize={heap_kb}k", "-i", "-c"]
        self._boot = programs.get("boot", "pass")
        if filesystem:
            image = home / "flash"
            image.write_bytes(bytes(flash_kb * 1024))
            mount = _MOUNT.format(image=str(image), blocks=flash_kb * 2, filesystem=filesystem)
            self._boot = mount + self._boot
        self._cable = None
        self._closing = False
        self._start(self._main)
        self.plug_in()
        self._bridge = threading.Thread(target=self._carry, daemon=True)
        self._bridge.start()

    def plug_in(self):
        """Connect a new cable, which has a new `port`. `lasting_port` leads to each in turn."""
        self.unplug_at = float("inf")
        cable, self._far_end = _raw_pty()
        os.set_blocking(cable, False)
        self.port = os.ttyname(self._far_end)
        os.symlink(self.port, self.lasting_port)
        self._cable = cable

    def press_reset(self):
        self._reset_pressed.set()
        while self._reset_pressed.is_set():
            time.sleep(0.01)

    def mpremote(self, *arguments):
        """Run the real mpremote command on this board, and return what it printed."""
        command = [sys.executable, "-m", "mpremote", "connect", self.port, "resume", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def close(self):
        self._closing = True
        self._bridge.join()
        self._stop()
        self._unplug()

    def _start(self, main=""):
        import resource

        self._console, terminal = _raw_pty()
        self._process = subprocess.Popen(
            [*self._command, f"{self._boot}\n{_READY * (_READY not in main)}\n{main}"],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            cwd=self.folder,
            env={"MICROPYPATH": f"{self.folder}/lib"},
        )
        os.close(terminal)
        resource.prlimit(self._process.pid, resource.RLIMIT_CORE, (0, 0))  # a crash leaves no file
        assert os.read(self._console, 1) == b"!"  # Ctrl-C must not cut the boot short

    def _stop(self):
        self._process.kill()
        self._process.wait()
        os.close(self._console)

    def _unplug(self):
        cable, self._cable = self._cable, None
        if cable is not None:
            os.remove(self.lasting_port)
            os.close(self._far_end)
            os.close(cable)

    def _carry(self):
        while not self._closing:
            if self.received >= self.unplug_at:
                self._unplug()
            if self._reset_pressed.is_set():
                self._restart()
                self._reset_pressed.clear()
            ends = [self._console] * (not self._is_hung) + [self._cable] * bool(self._cable)
            ready, _, _ = select.select(ends, [], [], 0.01)
            if self._console in ready:
                self._send_up(self._read_console())
            elif ready:
                data = os.read(self._cable, min(4096, max(1, self.unplug_at - self.received)))
                self.received += len(data)
                if self._is_hung:
                    continue
                if b"\x03" in data and self.takes_ctrl_c and self._interrupt():
                    data = data.replace(b"\x03", b"", 1)
                os.write(self._console, data)

    def _interrupt(self):
        """Do what Ctrl-C does on a board. The unix port catches SIGINT only while code runs."""
        pid = self._process.pid
        os.kill(pid, signal.SIGSTOP)  # so that the code cannot end in between
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
        running = int(caught, 16) >> (signal.SIGINT - 1) & 1
        if running:
            os.kill(pid, signal.SIGINT)
        os.kill(pid, signal.SIGCONT)
        return running

    def _read_console(self):
        try:
            return os.read(self._console, 4096)
        except OSError:  # a soft reset has ended the process, or a signal
            if self._process.wait() < 0:
                return self._crash()
            self._stop()
            self._start()
            self.soft_resets += 1
            os.write(self._console, b"\x01")  # a board stays in the raw REPL
            return b"MPY: soft reboot\r\n"

    def _crash(self):
        self.crashes += 1
        self._is_hung = True
        if self.on_crash == "hangs":
            return b""
        if self.on_crash == "panics":
            self._send_up(_PANIC + _ROM_BANNER)
        elif self.on_crash == "drops off":
            self._unplug()
        time.sleep(_STARTING_SECONDS)
        self._restart()
        if not self._cable:
            self.plug_in()
        return b""

    def _restart(self):
        """What came down the cable meanwhile is lost."""
        while self._cable and select.select([self._cable], [], [], 0)[0]:
            os.read(self._cable, 4096)
        self._stop()
        self._start(self._main)
        self._is_hung = False

    def _send_up(self, data):
        # Like a UART, this loses what nobody reads.
        while data and self._cable is not None and select.select([], [self._cable], [], 0.2)[1]:
            data = data[os.write(self._cable, data) :]


def _raw_pty():
    import tty

    near_end, far_end = os.openpty()
    tty.setraw(far_end)
    return near_end, far_end


@pytest.fixture
def pty_board(unix, tmp_path, monkeypatch):
    """Call it with PtyBoard's options to start a board, which may run an older `release`."""
    pytest.importorskip("mpremote")
    if sys.platform != "linux":
        pytest.skip("the bridged pty needs Linux")
    # A board whose cable has been pulled is not waited for as long as a real one.
    monkeypatch.setattr("host_tools.board.link.RESTART_SECONDS", 0.3)
    monkeypatch.setattr("host_tools.board.link.KNOCK_SECONDS", 0.03)
    boards = []

    def start(release="unix", **options):
        runtime = runtimes.find(release) or runtimes.missing(f"the {release} port of MicroPython")
        if release != "unix":
            options.update(boot="__import__('micropython').kbd_intr(-1)", main=_RAW_REPL)
        home = tmp_path / f"board{len(boards)}"
        boards.append(PtyBoard(shutil.which(runtime.program), home, **options))
        boards[-1].takes_ctrl_c = release == "unix"
        return boards[-1]

    yield start
    for board in boards:
        board.close()
