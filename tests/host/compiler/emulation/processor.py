"""The map of memory, and what every emulated processor does."""

from abc import ABC, abstractmethod
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

# The emulator's own code, the modules' code, and then all data, with the stacks.
HARNESS, CODE, HEAP, END = 0x60000000, 0x60010000, 0x61000000, 0x61400000
TABLE_ENTRIES = 50  # of mp_fun_table, before those that are only for C modules


class Fault(AssertionError):
    """Machine code did what a chip or MicroPython would not forgive."""


@dataclass
class Tally:
    instructions: int = 0  # of the module's own
    calls: Counter = field(default_factory=Counter)  # of the table's functions, by entry


def junk(number):
    """For a register that nothing may rely on. It is no valid address or object."""
    return 0x9E3779B0 * (number + 1) & 0x0FFFFFFC | 0xD0000000


class Processor(ABC):
    def __init__(self):
        self.installed, self.next_code = {}, CODE
        self.heap = None  # of the call in progress, which any module's calls within it share
        self.tally = None

    def install(self, code):
        """The address of this code, which is aligned to a word and no more."""
        if code not in self.installed:
            self.installed[code] = self.next_code + 4
            self.write(self.next_code + 4, code)
            self.next_code += (len(code) + 32) // 8 * 8
        return self.installed[code]

    def place(self, address):
        """Words for where an instruction is."""
        for code, start in self.installed.items():
            if 0 <= (offset := address - start) < len(code):
                return f"near byte {offset} of {len(code)}: {code[offset : offset + 4].hex(' ')}"
        return f"at {address:#x}, outside the module's code"

    @contextmanager
    def counting(self, tally):
        self.tally = tally
        try:
            yield
        finally:
            self.tally = None

    @abstractmethod
    def function_pointer(self, entry):
        """What the table holds at that entry."""

    @abstractmethod
    def read(self, address, size): ...

    @abstractmethod
    def write(self, address, data): ...

    @abstractmethod
    def permit(self, blocks):
        """Forbid all of memory but these, which are in order."""

    @abstractmethod
    def call(self, code, arguments, stack, serve):
        """Call `code` as C would, with up to four words and a range of addresses for its stack.

        Returns a word. `serve(entry, three_words)` answers each call of the table's functions. It
        may raise, which abandons the code as a longjmp does, and it may make calls of its own.
        """
