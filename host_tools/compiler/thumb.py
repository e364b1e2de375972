"""The back ends for Cortex-M, which write a whole network as one assembler function.

Each step takes the objects that it needs from the plan, a tuple that `lr` walks along. A product
works on a block of up to four units at a time, so that one load of a value serves them all.
"""

import re
import struct
from contextlib import nullcontext
from operator import mul

from host_tools.compiler.arithmetic import Loop, Product, Program
from host_tools.compiler.assembler import LR, Assembler, names
from host_tools.compiler.text import Code, bracketed, indent, literal, pack, scratch, table, zeros
from host_tools.compiler.viper import COPY

_DATA = 12  # where an array or bytes keeps the address of its data, in the ABI of .mpy version 6
_FEW_WEIGHTS = 64  # a layer of no more is not worth the bytes of an unrolled loop
_SUMS = [4, 5, 6, 7]  # a block's registers; r0 points to its weights and r1 to the values
_HELD = [8, 9, 10, 11]  # values, on ARMv7-M

# In a loop, r0, r1 and r2 point to the source, the target and the constants. No loop uses two
# variables that share a register, and a variable that outlives its loop is used by the next.
_VARIABLES = {
    name: register
    for register, sharers in enumerate(
        ("value", "offset bias best power", "zoom shift top sign", "limit unit total", "centre"), 3
    )
    for name in sharers.split()
}

# The assembler is given the address of a buffer, or of the items of a list or tuple. An item with
# its lowest bit set is a small integer.
_UNBOX = """\
@micropython.asm_thumb
def _unbox(r0, r1):
{unbox}

def _copy(x):
    if type(x) is list and _unbox(x, _values):
        return _values
"""

# `| 0` refuses a float, and makes a bool an integer.
_COPY_THROUGH_LIST = """\
    i = 0
    for value in x:
        _items[i] = value | 0
        i += 1
    return _unbox(_items, _values) and _values
"""

_IN_PLACE = """\
# Bytes that are frozen, or in ROMFS, may be at any address.
@micropython.asm_thumb
def _misalignment(r0):
    lsl(r0, r0, 30)
    lsr(r0, r0, 30)


@micropython.asm_thumb
def _number(r0, r1):
    lsl(r1, r1, 2)
    add(r0, r0, r1)
    ldr(r0, [r0, 0])


_scaling = (
{scaling}
)
if _misalignment(_scaling):
    _scaling = bytearray(_scaling)
"""

_ALIGN_PLAN = """\
_plan = tuple(bytearray(part) if _misalignment(part) & 1 else part for part in _plan)
"""


class Thumb1:
    """ARMv6-M: Cortex-M0 and M0+. It cannot load a signed or unaligned weight cheaply."""

    wide = False
    value_code = "i"

    def __init__(self, program: Program) -> None:
        self.program, self.width = program, program.weight_bytes
        self.value_size = struct.calcsize(self.value_code)
        self.strict = self.width == 2 and not self.wide  # whether weights must be aligned
        self.tiny = sum(map(mul, program.sizes, program.sizes[1:])) <= _FEW_WEIGHTS
        self.biased = not (self.wide or self.tiny)  # whether 2 ** bits is added to each weight
        self.asm = Assembler(self.wide)
        self.plan: list[str] = []  # a line of expressions for each step or block

    def code(self) -> Code:
        program, asm = self.program, self.asm
        asm.emit(*[f"push({names(_HELD)})"] * self.wide, "mov(lr, r1)")
        self._scale(program.scaling)
        for step in program.layers:
            self._loop(step) if isinstance(step, Loop) else self._product(step)
        shared, self.plan = self.plan, []
        if program.classifies:
            asm.emit("# The labels follow, if a small integer is next in the plan")
            asm.emit("mov(r0, lr)", "ldr(r1, [r0, 0])", "lsr(r1, r1, 1)", "bcc(finish)")
            best = f"r{_VARIABLES['best']}"
            asm.emit(f"lsl(r1, {best}, 2)", "add(r0, r0, r1)", "ldr(r0, [r0, 4])", "b(leave)")
            asm.emit("label(finish)")
        for loop in program.finishing:
            self._loop(loop)
        asm.emit("mov(r0, lr)", "ldr(r0, [r0, 0])", "label(leave)")
        asm.emit(*[f"pop({names(_HELD)})"] * self.wide)

        sizes = program.sizes
        whole_room = 4 * sizes[0] // self.value_size  # _copy writes words
        room = max(whole_room, (max(sizes[:-1]) + 3) // 4 * 4)
        buffers = f"inputs = {zeros(sizes[0])}\n"
        buffers += f"_values = {scratch(room, self.value_code)}\n"
        buffers += f"_sums = {scratch(max(sizes[1:]) + len(_SUMS))}\n"
        if self.tiny:
            scaling = f"_scaling = {table(program.scaling)}\n"
        else:  # an array would be a second copy
            scaling = _IN_PLACE.format(scaling=indent(literal(pack("i", program.scaling.numbers))))
        copy = _UNBOX.format(unbox=indent(self._unbox()))
        if program.has_many_inputs:
            copy += "    return _copy_any(x)\n\n\n" + COPY.format(name="_copy_any", count=sizes[0])
        else:
            buffers += f"_items = [0] * {sizes[0]}\n"
            copy += _COPY_THROUGH_LIST
        parts = [buffers, copy, scaling]
        plan = f"# What _run works on, in the order that it does.\n_plan = {bracketed(shared)}\n"
        if self.strict and not self.tiny:
            plan += _ALIGN_PLAN
        network = f"@micropython.asm_thumb\ndef _run(r0, r1) -> object:\n{indent(asm.text)}"
        return Code(
            text="\n\n".join([*parts, plan, network]),
            source="x is inputs or _read(x)",
            label_plan="_plan + tuple([0] + labels)",
            outputs_plan=f"_plan + ({', '.join(self.plan)}, outputs)",
            small=not program.has_many_inputs,
            scaling="_scaling[{}]" if self.tiny else "_number(_scaling, {})",
        )

    def _unbox(self) -> str:
        asm = Assembler(self.wide)
        with asm.until_advanced(0, 4 * self.program.sizes[0], 2):
            asm.load_many(0, [2])
            asm.emit("asr(r2, r2, 1)", "bcc(leave)")
            asm.store_many(1, [2])
        asm.emit(
            "label(leave)", "mov(r0, 0)", "adc(r0, r0)  # only a full run leaves the carry set"
        )
        return asm.text

    def _take(self, parts: dict[int, str]) -> None:
        """Point each register at the data of a buffer, which joins the plan. May use r7."""
        registers = sorted(parts)
        if self.wide:
            self.asm.load_many(LR, registers)
        else:
            self.asm.emit("mov(r7, lr)")
            self.asm.load_many(7, registers)
            self.asm.emit("mov(lr, r7)")
        self.asm.emit(*(f"ldr(r{register}, [r{register}, {_DATA}])" for register in registers))
        self.plan.append(", ".join(parts[register] for register in registers))

    def _scale(self, loop: Loop) -> None:
        self.asm.emit(f"# {loop.title}: r0 is 0 if that is done, 1 for `inputs`, or an address")
        self._take({1: "_values", 2: loop.table, 3: "inputs"})
        self.asm.emit("cmp(r0, 1)", "bcc(scaled)", "bhi(copied)", "mov(r0, r3)", "label(copied)")
        self._run(loop)
        self.asm.emit("label(scaled)")

    def _loop(self, loop: Loop) -> None:
        self.asm.emit(f"# {loop.title}")
        target = {"values": "_values", "results": "outputs"}.get(loop.target or "")
        parts = {0: "_sums", 1: target, 2: loop.constants and table(loop)}
        self._take({register: part for register, part in parts.items() if part})
        self._run(loop)

    def _run(self, loop: Loop) -> None:
        asm = self.asm
        words = re.findall(r"\w+", loop.start + loop.body)
        variables = {name: r for name, r in _VARIABLES.items() if name in ("value", *words)}
        spare = [r for r in range(3 if loop.constants else 2, 8) if r not in variables.values()]
        asm.statements(loop.start, variables, spare)
        with asm.until_advanced(0, 4 * loop.count, 3) if loop.count > 1 else nullcontext():
            if loop.target == loop.source:
                asm.emit("ldr(r3, [r0, 0])")
            else:
                asm.load_many(0, [3])
            if loop.constants:
                asm.load_many(2, [variables[name] for name in loop.constants])
            asm.statements(loop.body, variables, spare)
            if loop.target == "values" and self.value_code == "h":
                asm.encoded("strh r3, [r1], 2", 0xF821, 0x3B02)
            elif loop.target:
                asm.store_many(0 if loop.target == loop.source else 1, [3])

    def _product(self, product: Product) -> None:
        asm, count = self.asm, self.padded(product.fan_in)
        blocks = product.blocks(len(_SUMS), count)
        sums, several = _SUMS[: len(blocks[0])], len(blocks) > 1
        packed = [literal(self.packed(rows, product.bits)) for rows in blocks]
        if self.strict and self.tiny:  # a copy is aligned, and smaller than the code to avoid it
            packed = [f"bytearray{bracketed([block])}" for block in packed]

        asm.emit(f"# {product.title}")
        self._take({1: "_values", 2: "_sums"})
        asm.emit("mov(r4, 0)")
        if self.biased:
            self._cancel_bias(product)
        block, done = asm.label("block"), asm.label("done")
        if several:
            asm.constant(3, len(blocks))
            asm.emit(f"label({block})")
        asm.emit("push({r1, r2, r3, r4})" if several else "push({r2})")
        self._take({0: ",\n".join(packed)})
        asm.emit(*(f"mov(r{register}, r4)" for register in sums[1:]))
        self._accumulate_block(count, self.group(product), sums)
        asm.emit("pop({r1, r2, r3})" if several else "pop({r2})")
        asm.store_many(2, sums)
        if several:  # a conditional branch does not reach far enough
            asm.emit("pop({r4})", "sub(r3, 1)", f"beq({done})", f"b({block})", f"label({done})")

    def _accumulate_block(self, count: int, group: int, sums: list[int]) -> None:
        turns, rest = divmod(count, group)
        if turns:
            distance = turns * group * self.value_size
            with self.asm.until_advanced(1, distance, 2) if turns > 1 else nullcontext():
                self.multiply(group, sums)
                self.asm.emit(f"add(r0, {group * len(sums) * self.width})")
        if rest:
            self.multiply(rest, sums)

    def group(self, product: Product) -> int:
        """How many values each turn of the inner loop takes."""
        return 4 if len(product.rows) * product.fan_in > _FEW_WEIGHTS else 1

    def padded(self, fan_in: int) -> int:
        """How many values the inner loop reads."""
        return fan_in

    def packed(self, rows: list[list[int]], bits: int) -> bytes:
        """A block's weights, in the order that `multiply` reads them."""
        bias = 2**bits * self.biased
        weights = [weight + bias for column in zip(*rows, strict=True) for weight in column]
        return pack(("BH" if self.biased else "bh")[self.width - 1], weights)

    def _cancel_bias(self, product: Product) -> None:
        """Set r4, which each sum starts from, to minus what biased weights will add."""
        self.asm.emit("mov(r0, r1)")
        with self.asm.until_advanced(0, 4 * product.fan_in, 3):
            self.asm.load_many(0, [3])
            self.asm.emit("sub(r4, r4, r3)")
        self.asm.emit(f"lsl(r4, r4, {product.bits})")

    def multiply(self, count: int, sums: list[int]) -> None:
        """Add the products of the next `count` values to each sum. Moves r1 on, but not r0."""
        load, extend, opcode = (
            ("ldrh", "sxth", 0xB21B) if self.width == 2 else ("ldrb", "sxtb", 0xB25B)
        )
        for i in range(count):
            self.asm.load_many(1, [2])
            for at, total in enumerate(sums, i * len(sums)):
                self.asm.emit(f"{load}(r3, [r0, {at * self.width}])")
                if not self.biased:
                    self.asm.encoded(f"{extend} r3, r3", opcode)
                self.asm.emit("mul(r3, r2)", f"add(r{total}, r{total}, r3)")


class Thumb2(Thumb1):
    """ARMv7-M: Cortex-M3. Its loads of a single word or halfword need no alignment."""

    wide = True

    def multiply(self, count: int, sums: list[int]) -> None:
        load, opcode = ("ldrsh", 0xF9B0) if self.width == 2 else ("ldrsb", 0xF990)
        self.asm.load_many(1, _HELD[:count])
        for i, value in enumerate(_HELD[:count]):
            for at, total in enumerate(sums, i * len(sums)):
                offset = at * self.width
                self.asm.encoded(f"{load} r3, [r0, {offset}]", opcode, 0x3000 | offset)
                self._accumulate("mla", 0xFB00, total, 3, value)

    def _accumulate(self, mnemonic: str, opcode: int, total: int, weight: int, value: int) -> None:
        meaning = f"{mnemonic} r{total}, r{weight}, r{value}, r{total}"
        self.asm.encoded(meaning, opcode | weight, total << 12 | total << 8 | value)


class Dsp(Thumb2):
    """ARMv7E-M: Cortex-M4, M7 and M33, where smlad does two 16-bit products at once."""

    value_code = "h"

    def group(self, product: Product) -> int:
        return 8

    def padded(self, fan_in: int) -> int:
        return fan_in + -fan_in % (4 // self.width)

    def packed(self, rows: list[list[int]], bits: int) -> bytes:
        order = (0, 1) if self.width == 2 else (0, 2, 1, 3)  # sxtb16 takes alternate bytes
        words = range(0, len(rows[0]), len(order))
        return pack("bh"[self.width - 1], [r[at + i] for at in words for r in rows for i in order])

    def multiply(self, count: int, sums: list[int]) -> None:
        asm, pairs = self.asm, _HELD[: count // 2]
        asm.load_many(1, pairs)
        for word in range(count * self.width // 4):
            for at, total in enumerate(sums, word * len(sums)):
                asm.emit(f"ldr(r3, [r0, {4 * at}])")
                if self.width == 2:
                    self._accumulate("smlad", 0xFB20, total, 3, pairs[word])
                    continue
                for half in (0, 1):
                    asm.encoded(f"sxtb16 r2, r3, ror {8 * half}", 0xFA2F, 0xF283 | half << 4)
                    self._accumulate("smlad", 0xFB20, total, 2, pairs[2 * word + half])
