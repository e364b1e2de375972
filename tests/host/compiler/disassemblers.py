"""Other people's disassemblers: Capstone for RISC-V, and QEMU, with Tensilica's tables, for Xtensa.

Each gives, for every instruction, its length and its `words`.
"""

import re
from itertools import pairwise

from emulation import processor_of
from emulation.processor import HEAP
from runtimes import missing

# Capstone prefers these, and the compiler's comments have the instructions that they stand for.
_RISCV_ALIASES = {
    r"nop ?": "addi zero, zero, 0",
    r"mv (.*)": r"addi \1, 0",
    r"not (.*)": r"xori \1, -1",
    r"neg (.*), (.*)": r"sub \1, zero, \2",
    r"b(eq|ne|lt|ge)z (.*), (.*)": r"b\1 \2, zero, \3",
    r"bgtz (.*)": r"blt zero, \1",
    r"blez (.*)": r"bge zero, \1",
    r"j (.*)": r"jal zero, \1",
}
_XTENSA_JUMPS = "b", "j", "loop"


def words(text):
    """The mnemonic, and then registers and numbers. A jump has its distance."""
    parts = re.findall(r"[^\s,()]+", re.sub(r"\.(?=[+-])", "", text))
    return [int(part, 0) if re.match(r"[-+\d]", part) else part for part in parts]


def disassembled(arch, code):
    return list(_riscv(code) if arch == "rv32imc" else _xtensa(code))


def _riscv(code):
    try:
        import capstone
    except ImportError as error:
        missing(error.name)
    decoder = capstone.Cs(
        capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC
    )
    for _, size, mnemonic, operands in decoder.disasm_lite(code, 0):
        text = f"{mnemonic} {operands}"
        for alias, meaning in _RISCV_ALIASES.items():
            text = re.sub(f"^{alias}$", meaning, text)
        yield size, words(text)


def _xtensa(code):
    qemu = processor_of("xtensawin").qemu
    qemu.write(HEAP, code + bytes(3))
    listing = qemu.monitor(f"xp/{len(code) // 2 + 1}i {HEAP:#x}")
    lines = [(int(at, 16), text) for at, text in re.findall(r"0x(\w+): +(.*\S)", listing)]
    for (address, text), (following, _) in pairwise(lines):
        if address < HEAP + len(code):
            parts = words(text)
            if text.startswith(_XTENSA_JUMPS):
                parts[-1] -= address
            yield following - address, parts
