"""The forms of the RV32IMC instructions that the compiler uses, as in the ISA's manual."""

from host_tools.compiler.targets.encoding import Form, signed

NAMES = [
    "zero",
    "ra",
    "sp",
    "gp",
    "tp",
    "t0",
    "t1",
    "t2",
    "s0",
    "s1",
    "a0",
    "a1",
    "a2",
    "a3",
    "a4",
    "a5",
    "a6",
    "a7",
    "s2",
    "s3",
    "s4",
    "s5",
    "s6",
    "s7",
    "s8",
    "s9",
    "s10",
    "s11",
    "t3",
    "t4",
    "t5",
    "t6",
]
_SHORT = range(8, 16)  # the registers that fit three bits
_NOT_ZERO = range(1, 32)
_SMALL = [number for number in signed(6) if number]


class Register(int):
    def __str__(self) -> str:
        return NAMES[self]


ZERO, RETURN_ADDRESS, STACK_POINTER = map(Register, range(3))


def _on_registers(name: str, group: str, function: str) -> Form:
    return Form("dst", name + " {d}, {s}, {t}", f"{group} t4:0 s4:0 {function} d4:0 0110011")


def _short_on_registers(operands: str, name: str, function: str) -> Form:
    bits = f"100011 d2:0 {function} t2:0 01"
    return Form(operands, name + " {d}, {t}", bits, d=_SHORT, t=_SHORT)


def _short_add(operands: str) -> Form:
    return Form(operands, "c.add {d}, {t}", "1001 d4:0 t4:0 10", t=_NOT_ZERO)


def _on_a_number(name: str, function: str) -> Form:
    return Form("dsi", name + " {d}, {s}, {i}", f"i11:0 s4:0 {function} d4:0 0010011", i=signed(12))


def _shift(name: str, group: str, function: str) -> Form:
    bits = f"{group} i4:0 s4:0 {function} d4:0 0010011"
    return Form("dsi", name + " {d}, {s}, {i}", bits, i=range(32))


def _short_shift(name: str, function: str) -> Form:
    return Form("ddi", name + " {d}, {i}", f"1000 {function} d2:0 i4:0 01", d=_SHORT, i=_NOT_ZERO)


def _load(name: str, function: str) -> Form:
    return Form("dsi", name + " {d}, {i}({s})", f"i11:0 s4:0 {function} d4:0 0000011", i=signed(12))


def _store(name: str, function: str) -> Form:
    bits = f"i11:5 t4:0 s4:0 {function} i4:0 0100011"
    return Form("tsi", name + " {t}, {i}({s})", bits, i=signed(12))


def _short_word(name: str, function: str) -> Form:
    bits = f"{function} i5:3 s2:0 i2 i6 d2:0 00"
    return Form("dsi", name + " {d}, {i}({s})", bits, d=_SHORT, s=_SHORT, i=range(0, 128, 4))


def _on_stack(name: str, bits: str) -> Form:
    return Form("dsi", name + " {d}, {i}({s})", bits, s=[STACK_POINTER], i=range(0, 256, 4))


def _branch(name: str, function: str, left: str = "s", right: str = "t") -> Form:
    """A side that is "0" is the register that is always zero."""
    shown = ["zero" if side == "0" else f"{{{side}}}" for side in (left, right)]
    first, second = ("00000" if side == "0" else f"{side}4:0" for side in (left, right))
    bits = f"j12 j10:5 {second} {first} {function} j4:1 j11 1100011"
    syntax = f"{name} {shown[0]}, {shown[1]}, .{{j:+}}"
    return Form((left + right).replace("0", "") + "j", syntax, bits, j=signed(13, 2))


def _short_branch(name: str, function: str) -> Form:
    bits = f"{function} j8 j4:3 s2:0 j7:6 j2:1 j5 01"
    return Form("sj", name + " {s}, .{j:+}", bits, s=_SHORT, j=signed(9, 2))


FORMS = {
    "move": [Form("dt", "c.mv {d}, {t}", "1000 d4:0 t4:0 10", t=_NOT_ZERO)],
    "li": [
        Form("di", "c.li {d}, {i}", "010 i5 d4:0 i4:0 01", i=signed(6)),
        Form("di", "addi {d}, zero, {i}", "i11:0 00000 000 d4:0 0010011", i=signed(12)),
    ],
    "lui": [
        Form("di", "c.lui {d}, {i}", "0110 d4:0 i4:0 01", d=range(3, 32), i=_NOT_ZERO),
        Form("di", "lui {d}, {i}", "i19:0 d4:0 0110111", i=range(2**20)),
    ],
    "add": [_short_add("ddt"), _short_add("dtd"), _on_registers("add", "0000000", "000")],
    "sub": [_short_on_registers("ddt", "c.sub", "00"), _on_registers("sub", "0100000", "000")],
    "xor": [_short_on_registers("ddt", "c.xor", "01"), _on_registers("xor", "0000000", "100")],
    "and": [
        _short_on_registers("ddt", "c.and", "11"),
        _short_on_registers("dtd", "c.and", "11"),
        _on_registers("and", "0000000", "111"),
    ],
    "sll": [_on_registers("sll", "0000000", "001")],
    "sra": [_on_registers("sra", "0100000", "101")],
    "mul": [_on_registers("mul", "0000001", "000")],
    "mulh": [_on_registers("mulh", "0000001", "001")],
    "divu": [_on_registers("divu", "0000001", "101")],
    "addi": [
        Form("ddi", "c.addi {d}, {i}", "000 i5 d4:0 i4:0 01", i=_SMALL),
        Form(
            "ddi",
            "c.addi16sp {d}, {i}",
            "011 i9 00010 i4 i6 i8:7 i5 01",
            d=[STACK_POINTER],
            i=[number for number in signed(10, 16) if number],
        ),
        _on_a_number("addi", "000"),
    ],
    "xori": [_on_a_number("xori", "100")],
    "andi": [
        Form("ddi", "c.andi {d}, {i}", "100 i5 10 d2:0 i4:0 01", d=_SHORT, i=signed(6)),
        _on_a_number("andi", "111"),
    ],
    "slli": [
        Form("ddi", "c.slli {d}, {i}", "0000 d4:0 i4:0 10", i=_NOT_ZERO),
        _shift("slli", "0000000", "001"),
    ],
    "srli": [_short_shift("c.srli", "00"), _shift("srli", "0000000", "101")],
    "srai": [_short_shift("c.srai", "01"), _shift("srai", "0100000", "101")],
    "lb": [_load("lb", "000")],
    "lbu": [_load("lbu", "100")],
    "lh": [_load("lh", "001")],
    "lhu": [_load("lhu", "101")],
    "lw": [
        _short_word("c.lw", "010"),
        _on_stack("c.lwsp", "010 i5 d4:0 i4:2 i7:6 10"),
        _load("lw", "010"),
    ],
    "sb": [_store("sb", "000")],
    "sh": [_store("sh", "001")],
    "sw": [
        _short_word("c.sw", "110"),
        _on_stack("c.swsp", "110 i5:2 i7:6 d4:0 10"),
        _store("sw", "010"),
    ],
    "==": [_branch("beq", "000")],
    "!=": [_branch("bne", "001")],
    "<": [_branch("blt", "100")],
    ">=": [_branch("bge", "101")],
    "==0": [_short_branch("c.beqz", "110"), _branch("beq", "000", "s", "0")],
    "!=0": [_short_branch("c.bnez", "111"), _branch("bne", "001", "s", "0")],
    "<0": [_branch("blt", "100", "s", "0")],
    ">=0": [_branch("bge", "101", "s", "0")],
    ">0": [_branch("blt", "100", "0", "s")],
    "<=0": [_branch("bge", "101", "0", "s")],
    "jump": [
        Form("j", "c.j .{j:+}", "101 j11 j4 j9:8 j10 j6 j7 j3:1 j5 01", j=signed(12, 2)),
        Form("j", "jal zero, .{j:+}", "j20 j10:1 j11 j19:12 00000 1101111", j=signed(21, 2)),
    ],
    "call": [Form("s", "c.jalr {s}", "1001 s4:0 00000 10", s=_NOT_ZERO)],
    "return": [Form("", "c.jr ra", "1000 00001 00000 10")],
}
