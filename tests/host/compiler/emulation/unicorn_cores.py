"""Cortex-M and RISC-V, in Unicorn."""

from contextlib import contextmanager

import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from emulation.processor import CODE, END, HARNESS, HEAP, TABLE_ENTRIES, Fault, Processor, junk

RETURN = HARNESS + 4 * TABLE_ENTRIES  # the table's functions come before it, a word each
MOST_INSTRUCTIONS = 50_000_000
READABLE, WRITABLE = 1, 2


class Core(Processor):
    """A subclass names the registers of its calling convention."""

    mode_bit = 0  # of an address that is jumped to
    must_align = True

    def __init__(self, *model):
        super().__init__()
        self.cpu = unicorn.Uc(*model)
        self.cpu.mem_map(HARNESS, END - HARNESS)
        self.cpu.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self._check)
        self.cpu.hook_add(unicorn.UC_HOOK_CODE, self._stop, begin=HARNESS, end=RETURN)
        self.write(HARNESS, self.halt * (2 * TABLE_ENTRIES + 1))  # Unicorn decodes, then stops
        self.rights = b""  # for each byte of the heap

    def function_pointer(self, entry):
        return HARNESS + 4 * entry | self.mode_bit

    def read(self, address, size):
        return bytes(self.cpu.mem_read(address, size))

    def write(self, address, data):
        self.cpu.mem_write(address, data)

    def permit(self, blocks):
        rights = bytearray()
        for block in blocks:
            rights += bytes(block.address - HEAP - len(rights))
            rights += bytes([WRITABLE if block.is_writable else READABLE]) * block.size
        self.rights = rights

    def call(self, code, arguments, stack, serve):
        kept = {register: junk(register) for register in self.preserved} | {self.sp: stack.stop}
        self._set(kept | {self.link: RETURN | self.mode_bit}, arguments)
        address = self.install(code)
        while (stop := self._run(address)) != RETURN:
            saved = self._get([*self.preserved, self.sp])
            if saved[self.sp] % self.stack_alignment:
                raise Fault("a call with a misaligned stack")
            address = self.cpu.reg_read(self.link)
            result = serve((stop - HARNESS) // 4, list(self._get(self.arguments[:3]).values()))
            self.write(stack.start, b"\xdb" * (saved[self.sp] - stack.start))
            self._set(saved, [result])
        if self._get(kept) != kept:
            raise Fault("a register or the stack was not restored")
        return self.cpu.reg_read(self.arguments[0])

    @contextmanager
    def counting(self, tally):
        def step(*_):
            tally.instructions += 1

        hook = self.cpu.hook_add(unicorn.UC_HOOK_CODE, step, begin=CODE, end=HEAP)
        self.cpu.ctl_flush_tb()
        try:
            with super().counting(tally):
                yield
        finally:
            self.cpu.hook_del(hook)
            self.cpu.ctl_flush_tb()

    def _get(self, registers):
        return {register: self.cpu.reg_read(register) for register in registers}

    def _set(self, registers, arguments):
        """Any other register gets junk."""
        values = {register: junk(register) for register in self.scratch} | registers
        values.update(zip(self.arguments, arguments, strict=False))
        for register, value in values.items():
            self.cpu.reg_write(register, value)

    def _run(self, address):
        """Until it leaves the module's code. Returns where it went."""
        self.stopped_at = None
        try:
            self.cpu.emu_start(address | self.mode_bit, 0, count=MOST_INSTRUCTIONS)
        except unicorn.UcError as error:
            raise self._fault(error) from None
        if self.stopped_at is None:
            raise self._fault("no return")
        return self.stopped_at

    def _stop(self, cpu, address, size, _):
        self.stopped_at = address
        cpu.emu_stop()

    def _check(self, cpu, access, address, size, value, _):
        first, last, rights = address - HEAP, address - HEAP + size - 1, self.rights
        if not (first >= 0 and last < len(rights) and rights[first] and rights[last]):
            raise self._fault(f"an access out of bounds at {address:#x}")
        if access == unicorn.UC_MEM_WRITE and rights[first] != WRITABLE:
            raise self._fault(f"a write to a constant at {address:#x}")
        if address % size and self.must_align:
            raise self._fault(f"a misaligned access at {address:#x}")

    def _fault(self, cause):
        return Fault(f"{cause}, {self.place(self.cpu.reg_read(self.pc))}")


def _arm(*numbers):
    return [getattr(arm, f"UC_ARM_REG_R{number}") for number in numbers]


def _riscv(*numbers):
    return [riscv.UC_RISCV_REG_X0 + number for number in numbers]


class Thumb(Core):
    pc, sp, link = arm.UC_ARM_REG_PC, arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR
    arguments, preserved = _arm(0, 1, 2, 3), _arm(*range(4, 12))
    scratch = _arm(0, 1, 2, 3, 12, 14)
    stack_alignment, mode_bit, halt = 8, 1, b"\xfe\xe7"  # b .

    def __init__(self, arch):
        model = {
            "armv6m": arm.UC_CPU_ARM_CORTEX_M0,
            "armv7m": arm.UC_CPU_ARM_CORTEX_M3,
            "armv7emsp": arm.UC_CPU_ARM_CORTEX_M4,
        }[arch]
        super().__init__(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, model)
        self.must_align = arch == "armv6m"


class RiscV(Core):
    pc, sp, link = riscv.UC_RISCV_REG_PC, riscv.UC_RISCV_REG_SP, riscv.UC_RISCV_REG_RA
    arguments, preserved = _riscv(10, 11, 12, 13), _riscv(3, 4, 8, 9, *range(18, 28))
    scratch = _riscv(1, 5, 6, 7, *range(10, 18), *range(28, 32))
    stack_alignment, halt = 16, b"\x01\xa0"  # c.j .

    def __init__(self):
        rv32imac = riscv.UC_CPU_RISCV32_SIFIVE_E31
        super().__init__(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32, rv32imac)
