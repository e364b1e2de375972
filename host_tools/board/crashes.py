"""What a board that has crashed looks like from its serial port, and how to reset one from here."""

import re
import time

from serial import Serial

from host_tools.board import BoardError

# In turn: ESP-IDF's panic handler, MicroPython's own last words, an Espressif ROM as it starts, and
# the ordinary REPL, to which any board comes back if its main.py ends.
_SIGNS = re.compile(
    r"(Guru Meditation|abort\(\) was called|\*\*\*ERROR\*\*\*|CORRUPT HEAP"
    r"|NLR jump failed|FATAL(:| ERROR)"
    r"|ESP-ROM:|rst:0x|rst cause:"
    r"|MicroPython v\d).*"
)
_LONGEST_QUOTE = 120

# (DTR, RTS) in turn. RTS alone holds an ESP32 in reset. DTR alone, straight after that, would start
# its bootloader. Both are on at the end, as when the port was opened.
_RESET_BY_WIRE = (False, True), (False, False), (True, False), (True, True)
_WIRE_SECONDS = 0.2


class Crash(BoardError):
    """The board has stopped running what it was sent. `cause` says how, with no advice."""

    def __init__(self, cause: str, message: str | None = None) -> None:
        super().__init__(message or cause)
        self.cause = cause


class CrashWatch:
    """Call it with a program's output as that comes, which saves waiting for an end."""

    def __init__(self) -> None:
        self._line = bytearray()

    def __call__(self, output: bytes) -> None:
        self._line += output
        if output.endswith(b"\n"):
            if sign := _SIGNS.search(self._line.decode(errors="replace")):
                raise Crash(f'the board crashed, and printed "{sign[0].strip()[:_LONGEST_QUOTE]}"')
            self._line.clear()


def reset_by_wire(serial: Serial) -> None:
    """As esptool does, for an ESP32 behind a UART bridge or its own USB Serial/JTAG."""
    for dtr, rts in _RESET_BY_WIRE:
        serial.rts = rts
        serial.dtr = dtr  # last, as Windows sends a change of RTS only with DTR
        time.sleep(_WIRE_SECONDS)
