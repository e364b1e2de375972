"""Inline Thumb assembler for the statements of a Loop.

Every variable lives in a register. MicroPython's assembler lacks some instructions, which are
written as `data`, encoded as in the ARMv7-M Architecture Reference Manual.
"""

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

LR = 14

_BRANCH_UNLESS = {ast.Lt: "bge", ast.LtE: "bgt", ast.Gt: "ble"}
_MNEMONICS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and_",
    ast.LShift: "lsl",
    ast.RShift: "asr",
    ast.FloorDiv: "udiv",
}


def names(registers: Iterable[int]) -> str:
    return "{" + ", ".join(f"r{register}" for register in registers) + "}"


class Assembler:
    """Collects the body of an asm_thumb function. `wide` allows the instructions of ARMv7-M."""

    def __init__(self, wide: bool) -> None:
        self.wide = wide
        self.text = ""
        self._labels = 0
        self._variables: dict[str, int] = {}
        self._spare: list[int] = []

    def emit(self, *lines: str) -> None:
        self.text += "".join(f"{line}\n" for line in lines)

    def encoded(self, meaning: str, *halfwords: int) -> None:
        self.emit(f"data(2, {', '.join(f'0x{half:04X}' for half in halfwords)})  # {meaning}")

    def label(self, purpose: str) -> str:
        self._labels += 1
        return f"{purpose}_{self._labels}"

    def load_many(self, base: int, registers: list[int]) -> None:
        mask, meaning = sum(1 << r for r in registers), f"ldm r{base}!, {names(registers)}"
        if mask < 256 and base < 8:
            self.encoded(meaning, 0xC800 | base << 8 | mask)
        elif len(registers) > 1:
            self.encoded(meaning, 0xE8B0 | base, mask)
        else:
            self.encoded(meaning, 0xF850 | base, registers[0] << 12 | 0xB04)  # a post-indexed ldr

    def store_many(self, base: int, registers: list[int]) -> None:
        mask = sum(1 << r for r in registers)
        self.encoded(f"stm r{base}!, {names(registers)}", 0xC000 | base << 8 | mask)

    def constant(self, register: int, number: int) -> None:
        r = f"r{register}"
        if number < 0:
            self.constant(register, -number)
            self.emit(f"neg({r}, {r})")
        elif number < 256:
            self.emit(f"mov({r}, {number})")
        elif self.wide and number < 65536:
            self.emit(f"movw({r}, {number})")
        elif number & 255:
            self.constant(register, number & ~255)
            self.emit(f"add({r}, {number & 255})")
        else:
            zeros = (number & -number).bit_length() - 1
            self.constant(register, number >> zeros)
            self.emit(f"lsl({r}, {r}, {zeros})")

    @contextmanager
    def until_advanced(self, pointer: int, distance: int, scratch: int) -> Iterator[None]:
        """Repeat the block until it has moved `pointer` on by `distance` bytes. Uses r12."""
        again = self.label("again")
        self.constant(scratch, distance)
        self.emit(f"add(r{scratch}, r{scratch}, r{pointer})", f"mov(r12, r{scratch})")
        self.emit(f"label({again})")
        yield
        self.encoded(f"cmp r{pointer}, r12", 0x4560 | pointer)
        self.emit(f"bne({again})")

    def statements(self, source: str, variables: dict[str, int], spare: list[int]) -> None:
        """Translate `source`, with `variables` in their registers and `spare` ones to work in."""
        self._variables = variables
        self._block(ast.parse(source).body, spare)

    def _block(self, block: list[ast.stmt], spare: list[int]) -> None:
        for statement in block:
            self._spare = list(spare)
            match statement:
                case ast.Assign([ast.Name(name)], ast.Call(args=[_, low, high])):
                    self._clamp(self._variables[name], *map(ast.literal_eval, (low, high)))
                case ast.Assign([ast.Name(name)], value):
                    self._evaluate(value, self._variables[name])
                case ast.AugAssign(ast.Name(name) as target, operator, value):
                    self._evaluate(ast.BinOp(target, operator, value), self._variables[name])
                case ast.If(ast.Compare(left, [relation], [right]), body, orelse):
                    otherwise, done = self.label("otherwise"), self.label("done")
                    self.emit(f"cmp(r{self._evaluate(left)}, {self._operand(right, 256)})")
                    self.emit(f"{_BRANCH_UNLESS[type(relation)]}({otherwise})")
                    self._block(body, spare)
                    self.emit(*[f"b({done})"] * bool(orelse), f"label({otherwise})")
                    self._block(orelse, spare)
                    self.emit(*[f"label({done})"] * bool(orelse))
                case _:
                    raise NotImplementedError(ast.unparse(statement))

    def _operand(self, node: ast.expr, limit: int) -> str:
        """An immediate if `node` is a constant below `limit`, or else a register."""
        if isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value < limit:
            return str(node.value)
        return f"r{self._evaluate(node)}"

    def _evaluate(self, node: ast.expr, into: int | None = None) -> int:
        """Returns the register that holds the result: `into` if that is given."""
        if isinstance(node, ast.BinOp):
            return self._operate(node, into)
        if isinstance(node, ast.Name):
            return self._move(into, self._variables[node.id])
        into = self._spare.pop() if into is None else into
        self.constant(into, ast.literal_eval(node))
        return into

    def _move(self, into: int | None, register: int) -> int:
        if into is None or into == register:
            return register
        self.emit(f"mov(r{into}, r{register})")
        return into

    def _operate(self, node: ast.BinOp, into: int | None) -> int:
        mnemonic, spare = _MNEMONICS[type(node.op)], list(self._spare)
        limit = {"add": 8, "sub": 8, "lsl": 32, "asr": 32}.get(mnemonic, 0)
        if isinstance(node.left, ast.BinOp):  # the deeper side first, to need fewer registers
            left, right = self._evaluate(node.left), self._operand(node.right, limit)
        else:
            right, left = self._operand(node.right, limit), self._evaluate(node.left)

        # Some instructions overwrite their left operand, so the result must not be in the right.
        in_place = right[0] == "r" and mnemonic not in ("add", "sub")
        if mnemonic in ("mul", "and_") and left != into and int(right[1:]) in (into, *spare):
            left, right = int(right[1:]), f"r{left}"
        if into is None or (in_place and right == f"r{into}" != f"r{left}"):
            result = left if left in spare else self._spare.pop()
        else:
            result = into

        if right == "0":  # an encoded right shift by 0 means 32
            self._move(result, left)
        elif mnemonic == "udiv":
            free = [r for r in spare if r != result and f"r{r}" != right]
            self._divide(self._move(result, left), right, free)
        elif in_place:
            self.emit(f"{mnemonic}(r{self._move(result, left)}, {right})")
        else:
            self.emit(f"{mnemonic}(r{result}, r{left}, {right})")
        self._spare = [register for register in spare if register != result]
        return self._move(into, result)

    def _divide(self, register: int, divisor: str, free: list[int]) -> None:
        r = f"r{register}"
        if self.wide:
            self.emit(f"udiv({r}, {r}, {divisor})")
            return
        # Long division: the 16 bits of the quotient enter as those of the dividend leave.
        rest, count = (f"r{register}" for register in free[:2])
        again, smaller = self.label("divide"), self.label("smaller")
        self.emit(f"lsr({rest}, {r}, 16)", f"lsl({r}, {r}, 16)", f"mov({count}, 16)")
        self.emit(f"label({again})", f"add({r}, {r}, {r})", f"adc({rest}, {rest})")
        self.emit(f"cmp({rest}, {divisor})", f"bcc({smaller})")
        self.emit(f"sub({rest}, {rest}, {divisor})", f"add({r}, 1)")
        self.emit(f"label({smaller})", f"sub({count}, 1)", f"bne({again})")

    def _clamp(self, register: int, low: int, high: int) -> None:
        r, bits = f"r{register}", high.bit_length()
        if self.wide:
            meaning = f"ssat {r}, {bits + 1}, {r}" if low else f"usat {r}, {bits}, {r}"
            self.encoded(meaning, (0xF300 if low else 0xF380) | register, register << 8 | bits)
            return
        t, within = f"r{self._spare.pop()}", self.label("within")
        self.emit(f"asr({t}, {r}, {bits})")
        if low:
            self.emit(f"add({t}, 1)", f"lsr({t}, {t}, 1)", f"beq({within})", f"asr({t}, {r}, 31)")
            self.emit(f"mov({r}, 1)", f"lsl({r}, {r}, {bits})", f"sub({r}, 1)", f"eor({r}, {t})")
        else:
            self.emit(f"beq({within})", f"asr({r}, {r}, 31)", f"mvn({r}, {r})")
            self.emit(f"lsr({r}, {r}, {32 - bits})")
        self.emit(f"label({within})")
