"""Puts a program and its readings on a board's filesystem, and runs sensing.py."""

import shutil
import struct
from itertools import chain

from learning_scripts import run
from runtimes import ROOT


def sense(runtime, flash, function, *arguments):
    """The lines that a function of sensing.py prints, and its result."""
    return run(runtime, flash, f"sensing.{function}", *arguments)


def store(flash, code, readings):
    """Write the readings that will be replayed, each number with the struct `code`."""
    numbers = list(chain.from_iterable(readings))
    (flash / "readings.bin").write_bytes(struct.pack(f">{len(numbers)}{code}", *numbers))


def boot(runtime, flash, program, code, readings, commands=()):
    """Run a file such as "gestures/main.py", with the rest of its folder beside it."""
    path = ROOT / "firmware" / program
    for file in path.parent.glob("*.py"):
        shutil.copy(file, flash)
    store(flash, code, readings)
    return sense(runtime, flash, "boot", path.name, commands)
