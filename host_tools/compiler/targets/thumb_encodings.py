"""Thumb instructions on registers, each in its shortest form, as lines of MicroPython's assembler.

That lacks some instructions. Those are written as `data`, encoded as in the ARMv7-M Architecture
Reference Manual.
"""

from collections.abc import Callable, Sequence

from host_tools.compiler.code import Type

LOW = range(8)  # most 16-bit instructions take no others
WIDE_OFFSET = 4095  # the most that a 32-bit instruction adds

# The first halfwords of 32-bit instructions. All but `mul` set the flags, as the short ones do.
_ON_REGISTERS = {"add": 0xEB10, "sub": 0xEBB0, "and_": 0xEA10, "eor": 0xEA90, "adc": 0xEB50}
_BY_REGISTER = {"lsl": 0xFA10, "asr": 0xFA50, "mul": 0xFB00}
_ON_A_BYTE = {"add": 0xF110, "sub": 0xF1B0, "cmp": 0xF1B0, "and_": 0xF010}
_ON_12_BITS = {"add": 0xF200, "sub": 0xF2A0}  # these leave the flags
_SHIFTS = {"lsl": 0, "lsr": 1, "asr": 2}
_NO_REGISTER = 15

_SUFFIXES = {1: "b", 2: "h", 4: ""}
_POST_INCREMENT = 0xB00


class Register(int):
    def __str__(self) -> str:
        return f"r{int(self)}"


def data(meaning: str, halfwords: Sequence[int]) -> str:
    return f"data(2, {', '.join(f'0x{half:04X}' for half in halfwords)})  # {meaning}"


def arithmetic(mnemonic: str, result: int | None, *operands: int) -> str:
    """Operands that are not Registers are numbers."""
    shown = [*([] if result is None else [Register(result)]), *operands]
    if (short := _short_operands(mnemonic, shown)) is not None:
        return f"{mnemonic}({', '.join(map(str, short))})"
    meaning = f"{mnemonic.rstrip('_')} {', '.join(map(str, shown))}"
    return data(meaning, _wide(mnemonic, _NO_REGISTER if result is None else result, *operands))


def _short_operands(mnemonic: str, operands: list[int]) -> list[int] | None:
    """For an instruction that the assembler has."""
    first, *_, last = operands
    if mnemonic in ("movw", "movt"):
        return [first, last]
    if any(isinstance(operand, Register) and operand not in LOW for operand in operands):
        return None
    is_register = isinstance(last, Register)
    has_three = last < 8 if mnemonic in _ON_12_BITS else mnemonic in _SHIFTS and not is_register
    if len(operands) == 2 or has_three:
        return operands
    if is_register and last == first and mnemonic in ("mul", "and_", "eor"):
        return operands[:2]
    has_two = is_register or (mnemonic in _ON_12_BITS and last < 256)
    return [first, last] if has_two and operands[1] == first else None


def _wide(mnemonic: str, result: int, left: int, right: int | None = None) -> list[int]:
    if right is None:
        unary = {"mov": (0xF05F, left), "mvn": (0xEA7F, left), "neg": (0xF1D0 | left, 0)}
        return [unary[mnemonic][0], result << 8 | unary[mnemonic][1]]
    if isinstance(right, Register):
        if mnemonic in _BY_REGISTER:
            return [_BY_REGISTER[mnemonic] | left, 0xF000 | result << 8 | right]
        return [_ON_REGISTERS[mnemonic] | left, result << 8 | right]
    if mnemonic in _SHIFTS:
        return [0xEA5F, _shift(mnemonic, right) | result << 8 | left]
    opcode = (_ON_A_BYTE if right < 256 else _ON_12_BITS)[mnemonic]
    return [opcode | right >> 11 << 10 | left, (right >> 8 & 7) << 12 | result << 8 | right & 255]


def _shift(kind: str, bits: int) -> int:
    return bits >> 2 << 12 | (bits & 3) << 6 | _SHIFTS[kind] << 4


def with_shift(mnemonic: str, kind: str, bits: int) -> Callable[[int, int, int], list[int]]:
    """For (result, left, right), where the right is shifted first."""
    return lambda d, n, m: [_ON_REGISTERS[mnemonic] | n, _shift(kind, bits) | d << 8 | m]


def on_any_registers(opcode: int) -> Callable[[int, int], list[int]]:
    return lambda first, second: [opcode | first >> 3 << 7 | second << 3 | first & 7]


def compare_registers(left: int, right: int) -> list[int]:
    return on_any_registers(0x4280 if {left, right} <= {*LOW} else 0x4500)(left, right)


# ---- Memory


def _name(is_load: bool, kind: Type) -> str:
    has_sign = is_load and kind.is_signed and kind.size < 4
    return ("ldr" if is_load else "str") + "s" * has_sign + _SUFFIXES[kind.size]


def access(is_load: bool, kind: Type, number: int, pointer: int, offset: int, moves: bool) -> str:
    """A load or a store. If it `moves` the pointer on, by one number, it has no offset."""
    name = _name(is_load, kind)
    has_sign = name.startswith("ldrs")
    if {number, pointer} <= {*LOW} and offset < 32 * kind.size and not (has_sign or moves):
        return f"{name}(r{number}, [r{pointer}, {offset}])"
    opcode = 0xF800 | has_sign << 8 | kind.size >> 1 << 5 | is_load << 4 | pointer
    if moves:
        halfwords = opcode, number << 12 | _POST_INCREMENT | kind.size
        return data(f"{name} r{number}, [r{pointer}], {kind.size}", halfwords)
    return data(f"{name} r{number}, [r{pointer}, {offset}]", (opcode | 0x80, number << 12 | offset))


def indexed(is_load: bool, kind: Type, number: int, pointer: int, index: int) -> str:
    """On low registers."""
    name = _name(is_load, kind)
    order = "str", "strh", "strb", "ldrsb", "ldr", "ldrh", "ldrb", "ldrsh"
    halfword = 0x5000 | order.index(name) << 9 | index << 6 | pointer << 3 | number
    return data(f"{name} r{number}, [r{pointer}, r{index}]", [halfword])


def pair(first: int, second: int, pointer: int, offset: int, moves: bool) -> str:
    opcode, words = (0xE8F0, 2) if moves else (0xE9D0, offset // 4)
    address = f"[r{pointer}], 8" if moves else f"[r{pointer}, {offset}]"
    halfwords = opcode | pointer, first << 12 | second << 8 | words
    return data(f"ldrd r{first}, r{second}, {address}", halfwords)


def many(mnemonic: str, pointer: int, registers: list[int], moves: bool) -> str:
    assert registers == sorted(registers), "memory is in the order of the registers"
    is_load, mask = mnemonic == "ldm", sum(1 << register for register in registers)
    meaning = f"{mnemonic} r{pointer}{'!' * moves}, {{{', '.join(f'r{r}' for r in registers)}}}"
    if moves and {pointer, *registers} <= {*LOW}:
        return data(meaning, [0xC000 | is_load << 11 | pointer << 8 | mask])
    if len(registers) == 1:
        return access(is_load, Type.I32, registers[0], pointer, 0, moves)
    return data(meaning, [0xE880 | moves << 5 | is_load << 4 | pointer, mask])


def on_stack(is_load: bool, number: int, word: int) -> str:
    meaning = f"{_name(is_load, Type.I32)} r{number}, [sp, {4 * word}]"
    if number in LOW:
        return data(meaning, [0x9000 | is_load << 11 | number << 8 | word])
    return data(meaning, [0xF8CD | is_load << 4, number << 12 | 4 * word])
