"""The forms of the Xtensa instructions that the compiler uses, as in the ISA's reference manual."""

from collections.abc import Iterable, Sequence

from host_tools.compiler.targets.encoding import Form, signed

_COMPARABLE = -1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 32, 64, 128, 256


class Register(int):
    def __str__(self) -> str:
        return f"a{int(self)}"


STACK_POINTER = Register(1)


def _coded_in_turn(values: Iterable[int]) -> dict[int, int]:
    return {value: code for code, value in enumerate(values)}


class _Jump(Form):
    """Operand j is the distance from the instruction, and the processor counts from 4 bytes on."""

    def code_of(self, letter: str, value: int) -> int | None:
        return super().code_of(letter, value - 4 * (letter == "j"))


def _on_registers(name: str, opcode: str) -> list[Form]:
    return [Form("rst", name + " {r}, {s}, {t}", f"{opcode} r3:0 s3:0 t3:0 0000")]


def _limit(name: str, opcode: str) -> list[Form]:
    bits = f"{opcode} r3:0 s3:0 i3:0 0000"
    return [Form("rsi", name + " {r}, {s}, {i}", bits, i=_coded_in_turn(range(7, 23)))]


def _access(name: str, opcode: str, size: int) -> Form:
    offsets = _coded_in_turn(range(0, 256 * size, size))
    return Form("tsi", name + " {t}, {s}, {i}", f"i7:0 {opcode} s3:0 t3:0 0010", i=offsets)


def _short_access(name: str, opcode: str) -> Form:
    return Form("tsi", name + " {t}, {s}, {i}", f"i5:2 s3:0 t3:0 {opcode}", i=range(0, 64, 4))


def _branch(name: str, opcode: str) -> list[Form]:
    return [_Jump("stj", name + " {s}, {t}, .{j:+}", f"j7:0 {opcode} s3:0 t3:0 0111", j=signed(8))]


def _against_zero(name: str, test: str) -> Form:
    return _Jump("sj", name + " {s}, .{j:+}", f"j11:0 s3:0 {test} 01 0110", j=signed(12))


def _short_against_zero(name: str, test: str) -> Form:
    return _Jump("sj", name + " {s}, .{j:+}", f"j3:0 s3:0 1 {test} j5:4 1100", j=range(64))


def _against_a_number(name: str, test: str) -> list[Form]:
    bits, numbers = f"j7:0 i3:0 s3:0 {test} 10 0110", _coded_in_turn(_COMPARABLE)
    return [_Jump("sij", name + " {s}, {i}, .{j:+}", bits, i=numbers, j=signed(8))]


# The ESP32, S2 and S3 all have these.
FORMS: dict[str, Sequence[Form]] = {
    "move": [Form("ts", "mov.n {t}, {s}", "0000 s3:0 t3:0 1101")],
    "movi": [
        Form("si", "movi.n {s}, {i}", "i3:0 s3:0 0 i6:4 1100", i=range(-32, 96)),
        Form("ti", "movi {t}, {i}", "i7:0 1010 i11:8 t3:0 0010", i=signed(12)),
    ],
    "add": [Form("rst", "add.n {r}, {s}, {t}", "r3:0 s3:0 t3:0 1010")],
    "addi": [
        Form(
            "rsi",
            "addi.n {r}, {s}, {i}",
            "r3:0 s3:0 i3:0 1011",
            i=_coded_in_turn([-1, *range(1, 16)]),
        ),
        Form("tsi", "addi {t}, {s}, {i}", "i7:0 1100 s3:0 t3:0 0010", i=signed(8)),
        Form("tsi", "addmi {t}, {s}, {i}", "i15:8 1101 s3:0 t3:0 0010", i=signed(16, 256)),
    ],
    "addx2": _on_registers("addx2", "1001 0000"),
    "addx4": _on_registers("addx4", "1010 0000"),
    "addx8": _on_registers("addx8", "1011 0000"),
    "sub": _on_registers("sub", "1100 0000"),
    "and": _on_registers("and", "0001 0000"),
    "xor": _on_registers("xor", "0011 0000"),
    "min": _on_registers("min", "0100 0011"),
    "max": _on_registers("max", "0101 0011"),
    "mull": _on_registers("mull", "1000 0010"),
    "mul16u": _on_registers("mul16u", "1100 0001"),
    "quou": _on_registers("quou", "1100 0010"),
    "neg": [Form("rt", "neg {r}, {t}", "0110 0000 r3:0 0000 t3:0 0000")],
    "sext": _limit("sext", "0010 0011"),
    "clamps": _limit("clamps", "0011 0011"),
    "slli": [
        Form(
            "rsi",
            "slli {r}, {s}, {i}",
            "000 i4 0001 r3:0 s3:0 i3:0 0000",
            i={bits: 32 - bits for bits in range(1, 32)},
        )
    ],
    "srai": [Form("rti", "srai {r}, {t}, {i}", "001 i4 0001 r3:0 i3:0 t3:0 0000", i=range(32))],
    "extui": [
        Form(
            "rtin",
            "extui {r}, {t}, {i}, {n}",
            "n3:0 010 i4 r3:0 i3:0 t3:0 0000",
            i=range(32),
            n=_coded_in_turn(range(1, 17)),
        )
    ],
    "ssr": [Form("s", "ssr {s}", "0100 0000 0000 s3:0 0000 0000")],
    "ssl": [Form("s", "ssl {s}", "0100 0000 0001 s3:0 0000 0000")],
    "sll": [Form("rs", "sll {r}, {s}", "1010 0001 r3:0 s3:0 0000 0000")],
    "sra": [Form("rt", "sra {r}, {t}", "1011 0001 r3:0 0000 t3:0 0000")],
    "l8ui": [_access("l8ui", "0000", 1)],
    "l16ui": [_access("l16ui", "0001", 2)],
    "l16si": [_access("l16si", "1001", 2)],
    "l32i": [_short_access("l32i.n", "1000"), _access("l32i", "0010", 4)],
    "s8i": [_access("s8i", "0100", 1)],
    "s16i": [_access("s16i", "0101", 2)],
    "s32i": [_short_access("s32i.n", "1001"), _access("s32i", "0110", 4)],
    "==": _branch("beq", "0001"),
    "!=": _branch("bne", "1001"),
    "<": _branch("blt", "0010"),
    ">=": _branch("bge", "1010"),
    "==0": [_short_against_zero("beqz.n", "0"), _against_zero("beqz", "00")],
    "!=0": [_short_against_zero("bnez.n", "1"), _against_zero("bnez", "01")],
    "<0": [_against_zero("bltz", "10")],
    ">=0": [_against_zero("bgez", "11")],
    "==i": _against_a_number("beqi", "00"),
    "!=i": _against_a_number("bnei", "01"),
    "<i": _against_a_number("blti", "10"),
    ">=i": _against_a_number("bgei", "11"),
    "jump": [_Jump("j", "j .{j:+}", "j17:0 00 0110", j=signed(18))],
    "entry": [Form("si", "entry {s}, {i}", "i14:3 s3:0 0011 0110", i=range(0, 2**15, 8))],
    "call": [Form("s", "callx8 {s}", "0000 0000 0000 s3:0 1110 0000")],
    "return": [Form("", "retw.n", "1111 0000 0001 1101")],
}


def _on_pairs(halves: str, code: str) -> list[Form]:
    syntax = f"mula.dd.{halves}.ldinc m{{w}}, {{s}}, m{{x}}, m{{y}}"
    bits = f"0000 10{code} 0 x0 w1:0 s3:0 0 y0 00 0100"
    return [Form("wsxy", syntax, bits, w=range(4), x=range(2), y=range(2, 4))]


# The S2 has none of these.
MAC16_FORMS: dict[str, Sequence[Form]] = {
    "nop": [Form("", "nop.n", "1111 0000 0011 1101")],
    "loop": [_Jump("sj", "loop {s}, .{j:+}", "j7:0 1000 s3:0 0111 0110", j=range(256))],
    "loopnez": [_Jump("sj", "loopnez {s}, .{j:+}", "j7:0 1001 s3:0 0111 0110", j=range(256))],
    "wsr.acclo": [Form("t", "wsr.acclo {t}", "0001 0011 0001 0000 t3:0 0000")],
    "rsr.acclo": [Form("t", "rsr.acclo {t}", "0000 0011 0001 0000 t3:0 0000")],
    "ldinc": [Form("ws", "ldinc m{w}, {s}", "1000 0000 00 w1:0 s3:0 0000 0100", w=range(4))],
    "mula.dd.ll.ldinc": _on_pairs("ll", "00"),
    "mula.dd.hh.ldinc": _on_pairs("hh", "11"),
    "mula.da.ll.ldinc": [
        Form(
            "wsxt",
            "mula.da.ll.ldinc m{w}, {s}, m{x}, {t}",
            "0100 1000 0 x0 w1:0 s3:0 t3:0 0100",
            w=range(4),
            x=range(2),
        )
    ],
    "mula.da.hl": [
        Form("xt", "mula.da.hl m{x}, {t}", "0110 1001 0 x0 00 0000 t3:0 0100", x=range(2))
    ],
}
