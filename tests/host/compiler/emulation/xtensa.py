"""Xtensa with register windows, on QEMU's de212 core.

Watchpoints cover all of memory that the code may not touch, the code included, and the core itself
refuses a misaligned access. It has loops and MAC16, like the ESP32 and S3, but unlike the S2.
"""

import shutil
import struct

from runtimes import missing

from emulation import xtensa_harness as harness
from emulation.debugger import READ_WATCH, WRITE_WATCH, Debugger
from emulation.processor import HARNESS, Fault, Processor, junk

QEMU = "qemu-system-xtensa"
TICKS = 10.24  # of CCOUNT, at 40 MHz, for an instruction of 2 ** 8 ns

# The registers, as GDB numbers them.
PC, AR0, LBEG, LEND, LCOUNT, SAR, WINDOWBASE, WINDOWSTART = 0, 1, 33, 34, 35, 36, 37, 38
PS, ACCLO, M3, EPC1, EXCCAUSE, EXCVADDR = 41, 43, 48, 60, 86, 92
LOOP_AND_MAC16 = LBEG, LEND, LCOUNT, *range(ACCLO, M3 + 1)
WINDOWS_ENABLED = 0x40000
CAUSES = {0: "an illegal instruction", 9: "a misaligned access"}

# The harness's instructions between its readings of CCOUNT.
AROUND_A_STRETCH, REFILL = 3, 11


class Xtensa(Processor):
    def __init__(self, has_mac16):
        super().__init__()
        if not shutil.which(QEMU):
            missing(QEMU)
        self.has_mac16 = has_mac16
        self.qemu = Debugger(QEMU, "-M", "sim", "-cpu", "de212", "-icount", "shift=8,sleep=off")
        self.at_reset, self.blocks = self.qemu.registers(), []
        for address, code in harness.pieces():
            self.write(address, code)

    def function_pointer(self, entry):
        return harness.TABLE + harness.FUNCTION_BYTES * entry

    def read(self, address, size):
        return self.qemu.read(address, size)

    def write(self, address, data):
        self.qemu.write(address, data)

    def permit(self, blocks):
        self.blocks = list(blocks)

    def call(self, code, arguments, stack, serve):
        start = self._at_start([*arguments, self.install(code)], stack)
        state, calls = self._run(start), 0
        while state[PC] != harness.FINISH:
            link, stack_pointer, *words = (state[_register(state, number)] for number in range(5))
            if link >> 30 != 2:
                raise Fault("a call by other than callx8")
            if stack_pointer % 16:
                raise Fault("a call with a misaligned stack")
            self._count(state[_register(state, 5)], calls)
            result = serve((state[PC] - harness.TABLE) // harness.FUNCTION_BYTES, words)
            state, calls = self._run(self._returning(state, result)), calls + 1
        result, ticks = state[AR0 + 18 : AR0 + 20]  # the second caller's a10 and a11
        self._count(ticks, calls, is_last=True)
        kept = [*range(AR0, AR0 + 8), *range(AR0 + 10, AR0 + 16), WINDOWBASE]
        if any(state[register] != start[register] for register in kept):
            raise Fault("a caller's registers were not restored")
        return result

    def _count(self, ticks, calls, is_last=False):
        """Add a stretch of the module's code, less the harness's share of it."""
        if self.tally:
            # A function of the table leaves the module's window to refill, and its caller's too.
            refills = (calls > 0) * (1 + is_last)
            own = round(ticks / TICKS) - AROUND_A_STRETCH - (not is_last) - REFILL * refills
            self.tally.instructions += own

    def _at_start(self, words, stack):
        state = self.at_reset[: M3 + 1]
        state[AR0 : AR0 + 32] = map(junk, range(32))
        state[PC], state[PS] = harness.START, WINDOWS_ENABLED
        state[WINDOWBASE], state[WINDOWSTART] = 0, 1
        # The handlers find the end of the first frame as a stack pointer that is saved below it.
        state[AR0 + 1] = stack.stop - 32
        self.write(stack.stop - 32 - 12, struct.pack("<I", stack.stop))
        state[AR0 + 10 : AR0 + 15] = words
        return _disturbed(state)

    def _returning(self, state, result):
        """From a function of the table, which leaves junk in all that a callee may change."""
        state = state[: M3 + 1]
        for number in range(2, 16):
            state[_register(state, number)] = result if number == 2 else junk(number)
        state[PC] += 3
        return _disturbed(state)

    def _run(self, state):
        """Until the harness halts."""
        readable = [(block.address, block.stop) for block in self.blocks]
        writable = [(block.address, block.stop) for block in self.blocks if block.is_writable]
        self.qemu.watch(_all_but(readable, READ_WATCH) | _all_but(writable, WRITE_WATCH))
        for _ in range(2):  # QEMU fills the window before it learns WINDOWBASE
            self.qemu.set_registers(state)
        watch, after = self.qemu.resume(), self.qemu.registers()
        if after[PC] - HARNESS in harness.EXCEPTION_VECTORS:
            cause = CAUSES.get(after[EXCCAUSE], f"exception {after[EXCCAUSE]}")
            raise Fault(f"{cause}, {self.place(after[EPC1])}")
        if watch != READ_WATCH or after[PC] not in harness.HALTS:
            causes = {READ_WATCH: "a read out of bounds", None: "no return"}
            cause = causes.get(watch, "a write out of bounds or to a constant")
            raise Fault(f"{cause}, {self.place(after[PC])}")
        if not self.has_mac16 and any(after[number] != state[number] for number in LOOP_AND_MAC16):
            raise Fault("a loop or MAC16 instruction, which the ESP32-S2 lacks")
        return after


def _register(state, number):
    return AR0 + (4 * state[WINDOWBASE] + number) % 32


def _disturbed(state):
    """With junk in the special registers, but no loop under way."""
    for number in LOOP_AND_MAC16:
        state[number] = junk(number) & 0x7F
    state[SAR], state[LCOUNT] = 13, 0
    return state


def _all_but(spans, kind):
    edges = [0, *(edge for span in spans for edge in span), 2**32 - 1]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return {(kind, start, stop) for start, stop in gaps if start < stop}
