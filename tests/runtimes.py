"""Running a script on a real MicroPython, with a folder as its filesystem."""

import os
import shutil
import subprocess
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

import pytest

ROOT = Path(__file__).parent.parent
ENGINE = ROOT / "micronn" / "micronn.py"
BOARD_FILES = sorted(ENGINE.parent.glob("*.py"))  # the engine and its add-ons
BOARD_PROGRAMS = sorted(
    [*ROOT.glob("firmware/*/*.py"), *ROOT.glob("host_tools/board/programs/*.py")]
)
TIMEOUT = 600

# Takes all but `free` bytes of the heap, so that a large heap can stand in for a small one.
_BALLAST = """
import gc
gc.collect()
_ballast = None
while gc.mem_free() > {free}:
    _ballast = (_ballast, bytearray(max(16, min(1024, gc.mem_free() - {free} - 64))))
"""

# On firmware before 1.29, mpremote copies an array to measure it, for which RAM may be too short.
_MEASURE_IN_PLACE = (
    "RemoteCommand.buffer_nbytes = lambda _, data: len(data) * len(bytes(memoryview(data)[:1]))"
)

_ASSEMBLER = "@micropython.asm_thumb\ndef _(): nop()"


class ScriptError(AssertionError):
    """The script raised, or the runtime crashed."""


class Runtime:
    """`bits` is the word size; `native` says whether viper exists."""

    name = ""
    bits = 32
    native = True
    has_assembler = False  # for Thumb

    def run(self, script, folder, free=None):
        """Run `script` in `folder` with `free` bytes of heap, and return what it printed."""
        self.heap = "256K" if free else "8M"  # filling a large one would be slow
        if free:
            # A board needs the RAM back afterwards, to unmount the folder.
            body = indent(script, "    ")
            script = f"{_BALLAST.format(free=free)}try:\n{body}\nfinally:\n    _ballast = None\n"
        return self._run(script, Path(folder)).replace("\r\n", "\n")

    @cached_property
    def mpy(self):
        """Its sys.implementation._mpy."""
        with TemporaryDirectory() as folder:
            return int(
                self.run("import sys\nprint(getattr(sys.implementation, '_mpy', 0))", folder)
            )

    def _call(self, command, folder):
        done = subprocess.run(
            command, cwd=folder, capture_output=True, encoding="utf-8", timeout=TIMEOUT
        )
        if done.returncode:
            raise ScriptError(f"{self.name}: exit {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout


class Unix(Runtime):
    def __init__(self, name, program):
        self.name, self.program = name, program
        self.bits = 32 if name in ("unix-32", "unix-arm") else 64

    def _run(self, script, folder):
        (folder / "_script.py").write_text(script, encoding="utf-8")
        return self._call([self.program, "-X", f"heapsize={self.heap}", "_script.py"], folder)


class WebAssembly(Runtime):
    name = "wasm"
    native = False

    def __init__(self, module):
        self.module = module

    def _run(self, script, folder):
        (folder / "_script.py").write_text(script, encoding="utf-8")
        return self._call(["node", ROOT / "tests" / "run_wasm.mjs", self.module], folder)


class Board(Runtime):
    """A serial board. The folder is mounted, so nothing is written to its flash."""

    name = "board"

    def __init__(self, port):
        from mpremote.transport_serial import SerialTransport

        self.link = SerialTransport(port)
        self.link.enter_raw_repl()
        self.link.exec("import sys")
        self.mpy = self.link.eval("getattr(sys.implementation, '_mpy', 0)")
        self.native = bool(self.mpy >> 10)
        self.has_assembler = not self.link.exec_raw(_ASSEMBLER)[1]

    @cached_property
    def machine(self):
        """Its os.uname().machine."""
        self.link.exec("import os")
        return self.link.eval("os.uname().machine if hasattr(os, 'uname') else ''")

    def _run(self, script, folder):
        self.link.enter_raw_repl()
        self.link.mount_local(str(folder))
        self.link.exec(_MEASURE_IN_PLACE)
        try:
            printed, error = self.link.exec_raw(script, timeout=TIMEOUT)
        finally:
            self.link.umount_local()
        if error:
            raise ScriptError(f"board:\n{printed.decode()}{error.decode()}")
        return printed.decode()


def missing(what):
    """Skip for want of a runtime, except in CI, which must have them all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def find(name):
    """The named runtime, or None where it is not installed."""
    if name == "wasm":
        module = os.environ.get("MICRONN_WASM")
        return WebAssembly(module) if module and shutil.which("node") else None
    variable = {
        "unix-old": "MICRONN_OLD_MICROPYTHON",
        "unix-32": "MICRONN_32_BIT_MICROPYTHON",
        "unix-arm": "MICRONN_ARM_MICROPYTHON",
    }
    program = "micropython" if name == "unix" else os.environ.get(variable[name])
    return Unix(name, program) if program and shutil.which(program) else None
