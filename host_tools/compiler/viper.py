"""The back end for Xtensa, RISC-V and x86, by way of the viper emitter.

Only the first two locals are sure of a register, so `weights` and `value` are the first arguments.
The code avoids the emitter's bugs. Before 1.20, a load at a constant index overwrites a pending
result, so a statement has one load. RISC-V firmware 1.26 and 1.27 corrupts an index that is in a
register, so pointers move instead. From 1.23 to 1.28, -x overwrites x.
"""

import re

from host_tools.compiler.arithmetic import Loop, Product, Program
from host_tools.compiler.text import CLAMP, Code, bracketed, indent, literal, pack, scratch, zeros

_BLOCK_UNITS = 4
_UNROLL = 16  # products for each turn of the inner loop
_FEW_WEIGHTS = 64  # a layer of no more has its weights written into the code

# int() refuses a float, but would cut a long integer short. Nothing checks a pointer's bounds.
COPY = """\
_SMALL = -0x40000000, 0x3FFFFFFF


@micropython.viper
def {name}(x):
    target = ptr32(_values)
    low, high = _SMALL
    i = 0
    for value in x:
        if value < low or value > high or i == {count}:
            return None
        target[i + 0] = int(value)
        i += 1
    return _values
"""

_HELPERS = """\
@micropython.viper
def _address(data: ptr8) -> uint:
    return uint(data)


# Bytes that are frozen, or in ROMFS, may be at any address.
def _aligned(data, size):
    return bytearray(data) if _address(data) % size else data


@micropython.viper
def _number(table: ptr32, i: int) -> int:
    return table[i + 0]{signed}
"""


class Viper:
    def __init__(self, program: Program, word_bits: int) -> None:
        self.program, self.width = program, program.weight_bytes
        self.pointer = f"ptr{8 * self.width}"
        self.signed = " << 32 >> 32" if word_bits == 64 else ""  # a 64-bit load drops the sign
        self.data = ""
        # Viper takes an address much faster than a global, or the array that has it.
        self.plan = {"sums_at": "_address(_sums)", "values_at": "_address(_values)"}

    def code(self) -> Code:
        program, sizes = self.program, self.program.sizes
        body = "sums = ptr32(uint(sums_at))\nvalues = ptr32(uint(values_at))\n"
        body += "if int(weights):\n" + indent(self._loop(program.scaling))
        for step in program.layers:
            body += self._loop(step) if isinstance(step, Loop) else self._product(step)
        if program.classifies:
            body += "if answers is not outputs:\n    return answers[best]\n"
        body += "".join(map(self._loop, program.finishing)) + "return outputs\n"
        network = f"""\
# The inputs arrive in `weights`, which is 0 if they are scaled already.
@micropython.viper
def _run(weights: {self.pointer}, value: int, plan):
    {", ".join(self.plan)}, outputs, answers = plan
{indent(body)}"""
        buffers = f"inputs = {zeros(sizes[0])}\n"
        buffers += f"_values = {scratch(max(sizes[:-1]))}\n_sums = {scratch(max(sizes[1:]) + 3)}\n"
        copy = COPY.format(name="_copy", count=sizes[0])
        helpers = _HELPERS.format(signed=self.signed)
        plan = f"_plan = {bracketed(self.plan.values())}\n"
        return Code(
            text="\n\n".join([buffers, copy, helpers, self.data + plan, network]),
            source="x if x is inputs else _read(x), 0",
            label_plan="_plan + (outputs, labels)",
            outputs_plan="_plan + (outputs, outputs)",
            scaling="_number(_scaling, {})",
        )

    def _loop(self, loop: Loop) -> str:
        places = {"source": "ptr32(weights)", "results": "ptr32(outputs)"}
        start = f"# {loop.title}\n{loop.start}source = {places.get(loop.source, loop.source)}\n"
        body = f"value = source[0]{self.signed}\n"
        advance = _advance("source", "ptr32", 4)
        if loop.constants:
            address = f"{loop.table[1:]}_at"
            self.data += f"{loop.table} = {_aligned(pack('i', loop.numbers), 4)}\n"
            self.plan[address] = f"_address({loop.table})"
            start += f"table = ptr32(uint({address}))\n"
            for column, name in enumerate(loop.constants):
                body += f"{name} = table[{column}]{self.signed}\n"
            advance += _advance("table", "ptr32", 4 * len(loop.constants))
        body += CLAMP.sub(_clamp, loop.body)
        if loop.target == loop.source:
            body += "source[0] = value\n"
        elif loop.target:
            start += f"target = {places.get(loop.target, loop.target)}\n"
            body += "target[0] = value\n"
            advance += _advance("target", "ptr32", 4)
        return start + (_until_advanced(4 * loop.count, body + advance) if loop.count > 1 else body)

    def _product(self, product: Product) -> str:
        units, fan_in = len(product.rows), product.fan_in
        few = units * fan_in <= _FEW_WEIGHTS and max(units, fan_in) <= _UNROLL
        return f"# {product.title}\n" + (self._spelt_out if few else self._unrolled)(product)

    def _spelt_out(self, product: Product) -> str:
        text = f"weights = {self.pointer}(values)\n"
        for unit, (first, *others) in enumerate(product.rows):
            text += f"value = ptr32(weights)[0] * {first}\n"
            for i, weight in enumerate(others, 1):
                text += f"value += ptr32(weights)[{i}] * {weight}\n" if weight else ""
            text += f"sums[{unit}] = value\n"
        return text

    def _unrolled(self, product: Product) -> str:
        blocks = product.blocks(_BLOCK_UNITS)
        units, name = range(len(blocks[0])), f"weights_{product.layer}"
        bias = 2**product.bits  # because loads are unsigned
        packed = (
            pack("BH"[self.width - 1], [w + bias for pair in zip(*rows, strict=True) for w in pair])
            for rows in blocks
        )
        self.data += f"_{name} = {bracketed(_aligned(block, self.width) for block in packed)}\n"
        self.plan[name] = f"[_address(block) for block in _{name}]"

        def multiply(i: int) -> str:
            loads = (f"weights[{i * len(units) + unit}]" for unit in units)
            products = (f"sum_{u} = {load} * value + sum_{u}\n" for u, load in enumerate(loads))
            return f"value = source[{i}]\n" + "".join(products)

        group = _UNROLL // len(units)
        advance = _advance("weights", self.pointer, group * len(units) * self.width)
        block = f"weights = {self.pointer}(uint(block))\n"
        block += "".join(f"sum_{unit} = start\n" for unit in units)
        block += _each_value(product.fan_in, [multiply(i) for i in range(group)], advance)
        block += "".join(f"target[{unit}] = sum_{unit}\n" for unit in units)
        block += _advance("target", "ptr32", 4 * len(units))
        cancel = _each_value(product.fan_in, [f"value -= source[{i}]\n" for i in range(8)])
        return (
            f"value = 0\n{cancel}start = value << {product.bits}  # each weight has {bias} added\n"
            f"target = sums\nfor block in {name}:\n{indent(block)}"
        )


def _aligned(data: bytes, size: int) -> str:
    return "_aligned" + bracketed([literal(data), str(size)]) if size > 1 else literal(data)


def _clamp(match: re.Match[str]) -> str:
    name, low, high = match.groups()
    excess = f"{name} >> {int(high).bit_length()}"
    if low == "0":
        return f"if {excess}:\n    {name} = 0 if {name} < 0 else {high}"
    return f"if ({excess}) + 1 >> 1:\n    {name} = {name} >> 31 ^ {high}"


def _advance(pointer: str, kind: str, distance: int) -> str:
    return f"{pointer} = {kind}(int({pointer}) + {distance})\n"


def _until_advanced(distance: int, body: str) -> str:
    return f"end = int(source) + {distance}\nwhile int(source) - end:\n{indent(body)}"


def _each_value(count: int, group: list[str], advance: str = "") -> str:
    """Go through `count` values, given the statements for each one of a group."""
    turns, rest = divmod(count, len(group))
    turn = "".join(group) + advance + _advance("source", "ptr32", 4 * len(group))
    turns_text = _until_advanced(4 * len(group) * turns, turn) if turns > 1 else turn * turns
    return "source = values\n" + turns_text + "".join(group[:rest])
