"""The link to a MicroPython board, through mpremote's serial transport."""

import ast
import errno
import io
import os
import struct
import time
from base64 import b64encode
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, redirect_stdout, suppress
from typing import Any, TypeVar

from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport
from serial import SerialException
from serial.tools.list_ports import comports

from host_tools.board import BoardError, watchdog
from host_tools.board.crashes import Crash, CrashWatch, reset_by_wire
from host_tools.board.facts import QUESTION, Facts

ANSWER_SECONDS = 5
PROGRAM_SECONDS = 60
RESTART_SECONDS = 15  # for a board to start again, and for its USB port to come back
KNOCK_SECONDS = 0.2
FEEDING_SECONDS = 0.1
CHUNK_BYTES = 512
LONGEST_LINE = 65536
END_OF_OUTPUT = b"\x04"

Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # called with the bytes done and the total

# `f` is the file that mpremote leaves open when a transfer is cut short.
_FORGET_EVERYTHING = """
import sys
if hasattr(globals().get("f"), "close"):
    f.close()
sys.modules.clear()
globals().clear()
"""
_OPEN = "from binascii import a2b_base64 as _decoded\nf = open({path!a}, 'wb')"
_FLASH_IS_FULL = "the board's flash is full: delete some of its files"
_TIGHT_RAM = 24_000  # in which the pieces of a free heap may all be smaller than a chunk's program
_ASIDE = "micronn-link"  # in sys.modules, where a value can stay without taking a global's name


class ProgramError(BoardError):
    """Code on the board raised an exception. `cause` is the last line of its traceback."""

    def __init__(self, traceback: str) -> None:
        self.cause = traceback.strip().rpartition("\n")[2]
        super().__init__(f"the board raised {self.cause}")

    @property
    def is_out_of_ram(self) -> bool:
        return self.cause.startswith("MemoryError")


def find_port() -> str:
    """The only USB serial port. mpremote's `auto` chooses among the same ports."""
    ports = sorted(port.device for port in comports() if None not in (port.vid, port.pid))
    if not ports:
        raise BoardError("no board found: plug one in, or name its port with --port")
    if len(ports) > 1:
        raise BoardError(f"several boards are plugged in ({', '.join(ports)}): choose with --port")
    return ports[0]


@contextmanager
def connect(port: str | None = None) -> Iterator["Board"]:
    """Open the board at `port`, or the only one plugged in. Its program is left running."""
    with closing(Board(port or find_port())) as board:
        yield board


class _Transport(SerialTransport):
    """Every program passes through here, mpremote's own included."""

    feeder: str | None = None  # an expression for a function that feeds the board's watchdog
    namespace: str | None = None  # an expression for the globals of programs, if not the board's
    _fed_at = 0.0

    def exec_raw_no_follow(self, command: str) -> None:
        if self.feeder and time.monotonic() - self._fed_at > FEEDING_SECONDS:
            self._fed_at = time.monotonic()
            self.succeeds(f"{self.feeder}()")
        if self.namespace:
            command = f"exec({command!r}, {self.namespace})"
        super().exec_raw_no_follow(command)

    def read_until(
        self,
        min_num_bytes: int,
        ending: bytes,
        timeout: float = 10,
        data_consumer: Callable[[bytes], None] | None = None,
        timeout_overall: float | None = None,
    ) -> bytes:
        """mpremote's own never gives up while bytes come, as from main.py after a crash."""
        data, deadline = bytearray(), time.monotonic() + timeout
        while not data.endswith(ending) and time.monotonic() < deadline:
            data += (byte := self.serial.read(1))
            if data_consumer:
                data_consumer(byte)
        return bytes(data)

    def succeeds(self, program: str) -> bool:
        super().exec_raw_no_follow(program)
        return not self.follow(ANSWER_SECONDS, CrashWatch())[1]

    def mind_watchdog(self) -> None:
        """Find a running watchdog, or feed a known one: boot.py may have shortened its time."""
        if self.feeder:
            self.succeeds(f"{self.feeder}()")
        else:
            self.feeder = watchdog.find_feeder(self.succeeds)


class Board:
    """An open serial link. Only `lines` works before `stop` or `reset` has been called."""

    def __init__(self, port: str) -> None:
        self.port, self._chunk_bytes = port, CHUNK_BYTES
        self.patience = 0.0  # more seconds for each program, where a prediction is slow
        self._platform = ""
        try:
            self._transport = _Transport(port, timeout=ANSWER_SECONDS)
        except TransportError:
            raise BoardError(_why_closed(port)) from None
        self._transport.serial.write_timeout = ANSWER_SECONDS

    def close(self) -> None:
        """Hand back the ordinary REPL, if it was taken, and release the port."""
        with suppress(OSError):  # the cable may be out
            if self._transport.in_raw_repl:
                self._transport.exit_raw_repl()
            self._transport.close()
        self._transport.serial.close()

    @property
    def has_watchdog(self) -> bool:
        """Whether a watchdog is being fed, which will restart the board once the link is closed."""
        return bool(self._transport.feeder)

    @property
    def feeder(self) -> str | None:
        """An expression for the board's function that feeds that watchdog."""
        return self._transport.feeder

    def meanwhile(self, work: Callable[[], Result]) -> Result:
        """Do slow work that does not use the board, and keep feeding any watchdog."""
        if not self.has_watchdog:
            return work()
        with ThreadPoolExecutor(1) as worker, self._talking():
            future = worker.submit(work)
            while not wait([future], FEEDING_SECONDS).done:
                self._transport.mind_watchdog()
        return future.result()

    def stop(self) -> None:
        """Interrupt the running program, and leave its variables as they are."""
        with self._talking():
            # Ask first, as mpremote drains for ever a device that keeps printing.
            if not self._knock(ANSWER_SECONDS):
                raise TransportError
            self._transport.enter_raw_repl(soft_reset=False)
            self._transport.mind_watchdog()

    def _knock(self, seconds: float) -> bool:
        """Press Ctrl-C and ask for the raw REPL. Returns whether it answers in time."""
        self._transport.serial.write(b"\r\x03\r\x01")
        return any("raw REPL" in line for line in _split_lines(self._chunks(seconds)))

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Interrupt the running program, and run what follows with globals of its own."""
        self.stop()
        self._transport.namespace = f"__import__('sys').modules.setdefault({_ASIDE!r}, {{}})"
        try:
            yield
        finally:
            with suppress(OSError):  # the cable may be out
                self.stop()  # in case a Ctrl-C came in the middle of an exchange
                self.exec(f"import sys\ndel sys.modules[{_ASIDE!r}]")
            self._transport.namespace = None

    def reset(self) -> None:
        """Interrupt the running program and free its RAM and modules. main.py does not restart."""
        self.stop()
        with self._talking():
            # Not `exec`: a full heap or a timer that prints must not prevent the reset.
            platform, _ = self._transport.exec_raw("import sys\nprint(sys.platform)")
            self._platform = platform.strip().decode(errors="replace")
            if self._platform in ("linux", "darwin"):
                self.exec(_FORGET_EVERYTHING)  # a soft reset would end the unix port's process
            else:
                self._transport.enter_raw_repl(soft_reset=True)
                self._transport.mind_watchdog()

    def recover(self) -> bool:
        """`reset` a board that may have crashed or hung. If that fails, the port is closed."""
        if self._wait_and_reset():
            return True
        serial = self._transport.serial
        if self._platform == "esp32":
            with suppress(OSError):  # the port may be gone, or lack those wires
                reset_by_wire(serial)
                if self._wait_and_reset():
                    return True
        if self._plugged_in():
            serial.reset_output_buffer()  # or closing would wait for the board to take it
        serial.close()
        return False

    def _wait_and_reset(self) -> bool:
        """Keeps knocking: a board is deaf while it starts, and main.py may soon put it to sleep."""
        serial, deadline = self._transport.serial, time.monotonic() + RESTART_SECONDS
        while time.monotonic() < deadline:
            try:
                if not self._plugged_in():
                    serial.close()  # at once: Linux gives a port another name if its own is held
                    serial.open()
                if self._knock(KNOCK_SECONDS):
                    time.sleep(KNOCK_SECONDS)  # for its answers to earlier knocks
                    serial.read(serial.in_waiting)
                    self.reset()
                    return True
            except OSError:
                time.sleep(KNOCK_SECONDS)
        return False

    def exec(self, program: str) -> str:
        """Run `program` to its end and return what it printed."""
        with self._talking():
            timeout = PROGRAM_SECONDS + self.patience
            output, traceback = self._transport.exec_raw(program, timeout, CrashWatch())
        if traceback:
            raise ProgramError(traceback.decode(errors="replace"))
        return output.decode(errors="replace")

    def ask(self, program: str) -> Any:
        """Run `program`, which prints the repr of one value, and return that value."""
        output = self.exec(program).strip()
        try:
            return ast.literal_eval(output)
        except (SyntaxError, ValueError):
            raise BoardError(f"the board's answer is garbled: {output[:80]!r}") from None

    def facts(self) -> Facts:
        """The firmware's version and architecture, and the RAM that is free now."""
        facts = Facts.of(self.ask(QUESTION))
        self._chunk_bytes = CHUNK_BYTES // 4 if facts.free_ram < _TIGHT_RAM else CHUNK_BYTES
        return facts

    def flash(self) -> tuple[int, int]:
        """The free bytes and the block size of the filesystem that holds the current folder."""
        _, block, _, _, free_blocks, *_ = self.ask("import os\nprint(os.statvfs(os.getcwd()))")
        return free_blocks * block, block

    def stat(self, path: str) -> os.stat_result | None:
        """The status of a file or folder, or None if there is none."""
        with self._talking(), suppress(FileNotFoundError, NotADirectoryError):
            return self._transport.fs_stat(path)
        return None

    def names(self, folder: str = "") -> list[str]:
        """The names in a folder, by default the current one."""
        with self._talking():
            return sorted(entry.name for entry in self._transport.fs_listdir(folder))

    def digest(self, path: str) -> str:
        """A file's SHA-256, in hexadecimal."""
        with self._talking():
            return self._transport.fs_hashfile(path, "sha256").hex()

    def get(self, path: str, progress: Progress | None = None) -> bytes:
        """A file's contents."""
        with self._talking():
            return bytes(self._transport.fs_readfile(path, CHUNK_BYTES, progress))

    def put(self, path: str, data: bytes, progress: Progress | None = None) -> None:
        """Write a file in place. mpremote's own way sends twice as much as base64 does."""
        opening, size = _OPEN.format(path=path), self._chunk_bytes
        with self._talking():
            if len(data) < 2 * size or not self._transport.succeeds(opening):
                return self._transport.fs_writefile(path, data, size, progress)
        try:
            for start in range(0, len(data), 2 * size):
                chunk = data[start : start + 2 * size]
                self.exec(f"f.write(_decoded({b64encode(chunk)!r}))")
                if progress:
                    progress(start + len(chunk), len(data))
            self.exec("f.close()")
        except ProgramError as error:
            if error.cause.endswith(("ENOSPC", f"OSError: {errno.ENOSPC}")):
                raise BoardError(_FLASH_IS_FULL) from None
            raise

    def lines(
        self, seconds: float | None = None, program: str | None = None
    ) -> Generator[str, None, None]:
        """Yield each whole line that the board prints, for `seconds` or without end.

        A `program` is run meanwhile: the lines end when it does, and it is interrupted when they
        do. An exception that ends it, or ends whatever the board was running, is a ProgramError.
        """
        chunks = self._chunks(seconds) if program is None else self._output_of(program, seconds)
        with closing(chunks):
            lines = _split_lines(chunks)
            for line in lines:
                if "Traceback (most recent call last):" in line:
                    causes = (line for line in lines if not line.startswith(" "))
                    raise ProgramError(next(causes, "an exception"))
                yield line

    def _output_of(self, program: str, seconds: float | None) -> Generator[bytes, None, None]:
        if self._transport.feeder:
            self.exec(watchdog.feeding_on_print(self._transport.feeder))
        with self._talking():
            self._transport.exec_raw_no_follow(program)
        ends = 0  # one follows the output, and another the traceback
        try:
            for chunk in self._chunks(seconds):
                ends += chunk.count(END_OF_OUTPUT)
                yield chunk.replace(END_OF_OUTPUT, b"")
                if ends >= 2:
                    return
        finally:
            with suppress(OSError):
                self._transport.serial.write(b"\x03")

    def _chunks(self, seconds: float | None) -> Generator[bytes, None, None]:
        serial = self._transport.serial
        started = time.monotonic()
        while seconds is None or time.monotonic() - started < seconds:
            with self._talking():
                chunk = serial.read(serial.in_waiting)
            if chunk:
                yield chunk
            else:
                time.sleep(0.005)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """Turn the failures of mpremote and pyserial into plain messages."""
        try:
            with redirect_stdout(io.StringIO()):  # mpremote prints the bytes that it did not expect
                yield
        except TransportExecError as error:
            raise ProgramError(error.error_output) from None
        except (TransportError, struct.error):  # the second is for an answer that is cut short
            message = f"MicroPython does not answer on {self.port}: reset the board and try again"
            raise Crash("the board stopped answering", message) from None
        except BoardError:
            raise
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise BoardError(_FLASH_IS_FULL) from None
            if isinstance(error, SerialException) or not self._plugged_in():
                raise Crash(f"lost the connection to {self.port}") from None
            if error.errno:  # mpremote gives the path in place of the reason
                raise OSError(error.errno, os.strerror(error.errno), error.strerror) from None
            raise

    def _plugged_in(self) -> bool:
        with suppress(OSError):
            return self._transport.serial.is_open and self._transport.serial.in_waiting >= 0
        return False


def _split_lines(chunks: Iterator[bytes]) -> Iterator[str]:
    unfinished = b""
    for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from (line.decode(errors="replace").rstrip("\r") for line in lines)
        if len(unfinished) > LONGEST_LINE:
            raise BoardError(f"the board printed {LONGEST_LINE:,} bytes without ending the line")


def _why_closed(port: str) -> str:
    """mpremote reports every failure to open a port alike."""
    if os.path.exists(port) and not os.access(port, os.R_OK | os.W_OK):
        return f"no permission to open {port}: on Linux, join the group that owns it"
    if os.path.exists(port) or port in (known.device for known in comports()):
        return f"{port} is busy: close the program that is using it, such as Thonny or mpremote"
    return f"no board at {port}: there is no such port"
