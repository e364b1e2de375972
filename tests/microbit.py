"""The firmware that ships for the micro:bit v1 (MicroPython 1.9.2), under QEMU."""

import os
import select
import shutil
import subprocess
from pathlib import Path

from runtimes import ScriptError

FIRMWARE = Path("/usr/share/firmware-microbit-micropython/firmware.hex")  # Debian's package
QEMU = "qemu-system-arm"
PATIENCE = 60  # seconds of silence


def installed():
    return FIRMWARE.exists() and bool(shutil.which(QEMU))


class Microbit:
    """An emulated board at its REPL. Close it to end the emulator."""

    def __init__(self):
        options = f"-M microbit -device loader,file={FIRMWARE} -nographic -monitor null"
        self.process = subprocess.Popen(
            [QEMU, *options.split(), "-serial", "stdio"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def start(self):
        self._read_until(b">>> ")

    def reset(self):
        self._send(b"\x04")
        self.start()

    def close(self):
        self.process.kill()
        self.process.communicate()

    def run(self, script):
        """Run `script`, and return what it printed."""
        self._send(b"\x05")
        self._read_until(b"=== ")
        for character in script.replace("\n", "\r"):
            # The board drops what its small buffer cannot hold, so wait for paste mode's echo.
            self._send(character.encode())
            self._read_until(b"=== " if character == "\r" else character.encode())
        self._send(b"\x04")
        printed = self._read_until(b">>> ").replace("\r\n", "\n").removeprefix("\n")
        if "Traceback" in printed:
            raise ScriptError(f"micro:bit:\n{printed}")
        return printed

    def put(self, name, text):
        """Write a file to the board's flash."""
        self.run(f"file = open({name!r}, 'w')")
        for at in range(0, len(text), 128):
            self.run(f"file.write({text[at : at + 128]!r})")
        self.run("file.close()\ndel file")

    def _send(self, data):
        self.process.stdin.write(data)

    def _read_until(self, ending):
        data = b""
        while not data.endswith(ending):
            ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
            byte = os.read(self.process.stdout.fileno(), 1) if ready else b""
            if not byte:
                raise ScriptError(f"the micro:bit stopped answering after {data!r}")
            data += byte
        return data.removesuffix(ending).decode()
