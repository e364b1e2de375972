"""The Xtensa code around a module's own: window handlers, a caller, and the table's functions.

It hands control to Python with HALT, which reads the code, and so meets a watchpoint.
"""

from emulation.processor import HARNESS, TABLE_ENTRIES

EXCEPTION_VECTORS = 0x300, 0x340, 0x3C0  # for the kernel, a user, and a double exception
SPILL, START, CALLER, TABLE = (HARNESS + offset for offset in (0x400, 0x480, 0x4C0, 0x500))
FUNCTION_BYTES = 32
FINISH = START + 3  # its HALT
HALTS = {FINISH, *(TABLE + FUNCTION_BYTES * entry + 9 for entry in range(TABLE_ENTRIES))}

HALT = 0xFFFF01  # l32r a0, the word before
RETW, RFWO, RFWU = 0x000090, 0x003400, 0x003500
ENTRY = 32 // 8 << 12 | 0x136  # entry a1, 32
CCOUNT = 234


def pieces():
    """(address, code) for each part."""
    parts = {HARNESS + vector: [HALT] for vector in EXCEPTION_VECTORS}
    for number, size in enumerate((4, 8, 12)):
        parts[HARNESS + 0x80 * number] = _overflow(size)
        parts[HARNESS + 0x80 * number + 0x40] = _underflow(size)

    # Calls so deep that every older window goes to the stack, as an interrupt may send it.
    for address in range(SPILL, SPILL + 64, 16):
        parts[address] = [ENTRY, _call8(address + 3, address + 16), RETW]
    parts[SPILL + 64] = [ENTRY, _move(15, 15), RETW]

    # Two callers, so that one's registers are on the stack in the top of the module's frame.
    # The second gets the arguments in a2 to a5, and the module's function in a6.
    parts[START] = [_call8(START, CALLER), HALT]
    parts[CALLER] = [
        ENTRY,
        _call8(CALLER + 3, SPILL),
        *(_move(10 + number, 2 + number) for number in range(4)),
        *_restart_count(8),
        0x0000E0 | 6 << 8,  # callx8 a6
        _read_count(11),
        RETW,
    ]
    for entry in range(TABLE_ENTRIES):
        address = TABLE + FUNCTION_BYTES * entry
        spill = _call8(address + 6, SPILL)
        parts[address] = [ENTRY, _read_count(5), spill, HALT, *_restart_count(6), RETW]
    return [
        (address, b"".join(word.to_bytes(3, "little") for word in words))
        for address, words in parts.items()
    ]


def _overflow(size):
    """The standard handler: a0 to a3 go below the callee's stack, the rest below the caller's."""
    callee = size + 1
    code = [_store(number, callee, 4 * number - 16) for number in range(4)]
    if size > 4:
        code.append(_load(0, 1, -12))
        code += [_store(number, 0, 4 * (number - size) - 16) for number in range(4, size)]
    return [*code, RFWO]


def _underflow(size):
    callee, last = size + 1, size - 1
    code = [_load(number, callee, 4 * number - 16) for number in range(4)]
    if size > 4:
        code.append(_load(last, 1, -12))
        code += [_load(number, last, 4 * (number - size) - 16) for number in range(4, size)]
    return [*code, RFWU]


def _load(register, base, offset):
    return 0x090000 | (offset // 4 & 15) << 12 | base << 8 | register << 4  # l32e


def _store(register, base, offset):
    return 0x400000 | _load(register, base, offset)  # s32e


def _move(target, source):
    return 0x200000 | target << 12 | source << 8 | source << 4  # or


def _call8(address, target):
    return (target // 4 - address // 4 - 1 & 0x3FFFF) << 6 | 0x25


def _read_count(register):
    return 0x030000 | CCOUNT << 8 | register << 4  # rsr


def _restart_count(register):
    return [0x00A002 | register << 4, 0x100000 | _read_count(register)]  # movi 0; wsr
