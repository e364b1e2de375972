"""The back end by way of the viper emitter, for whatever has no machine code of ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from host_tools.compiler import literals
from host_tools.compiler.arena import plan_arena
from host_tools.compiler.code import (
    Answer,
    Assign,
    Block,
    Buffer,
    Calling,
    Fetch,
    Function,
    Given,
    Load,
    Place,
    Point,
    Product,
    Repeat,
    Statement,
    Storage,
    Store,
    Type,
    Variable,
    find,
)
from host_tools.compiler.machine import Machine
from host_tools.compiler.patches import in_blocks
from host_tools.compiler.pointers import with_pointers
from host_tools.compiler.registers import busiest
from host_tools.compiler.targets.objects import LENGTH_WORD
from host_tools.compiler.targets.source import Part
from host_tools.compiler.targets.target import (
    ALIGNED,
    ARGUMENTS,
    FEW_WEIGHTS,
    Code,
    Routine,
    weight_type,
)
from host_tools.compiler.targets.viper_statements import KINDS, Statements

_UNROLL = 16  # products for each turn of the inner loop
_RESIZABLE = {"inputs": "inputs", "outputs": "results"}  # and so may move; with their locals
_REGISTERS = "a", "b"  # only a function's first two locals are sure of one
_BLOCK_UNITS = 4  # sums at a time, so that one load of a value serves them all

_ADDRESS = """\
@micropython.viper
def _address(data: ptr8) -> uint:
    return uint(data)
"""

_IS_ODD = """\
@micropython.viper
def _is_odd(data: ptr8) -> int:
    return int(data) & {mask}
"""

# Viper takes an address much faster than a global, or the array that has it.
_RUN = """\
_buffers = {buffers}
_plan = tuple(map(_address, _buffers)){blocks}


@micropython.viper
def _run({registers}, plan):
    {names}, inputs, results, answers, _, _ = plan
{body}    return answers
"""

_READ = """\
_parts = {parts}


@micropython.viper
def _read({registers}, given, parts) -> int:
    {names} = parts
{body}"""

_STEP = """\
@micropython.viper
def {name}({own}, {arguments}) -> bool:
{body}    return True
"""

# Only the first arguments get registers, so those are the function's own to use.
_OWN_ARGUMENTS = ", ".join(f"{name}: int" for name in _REGISTERS)


class Quick(NamedTuple):
    """The names of any steps in assembler to which a reader leaves what they can read."""

    singles: str = ""  # for an array of singles
    wholes: str = ""  # of (x, _values), for a list of small integers, which it copies

    @property
    def kinds(self) -> dict[str, str]:
        return {f"{kind}_step": name for kind, name in self._asdict().items() if name}


_NO_HELP = Quick()


@dataclass(frozen=True)
class Viper:
    word_bits: int
    value_type = Type.I32
    machine = Machine()
    calling = Calling.BY_VIPER

    def translate(self, function: Function) -> Code:
        writer = _Writer(function, self.word_bits)
        writer.block(with_pointers(function.body + function.check))
        first = {writer.argument: _REGISTERS[0]}
        run = _RUN.format(
            buffers=literals.bracketed(writer.buffers.values()),
            blocks="".join(
                f"\n_plan += ([_address(w) for w in _{name}],)" for name in writer.weights
            ),
            registers=_OWN_ARGUMENTS,
            names=", ".join([*writer.buffers, *writer.weights]),
            body=writer.text(busiest(writer.listing, _REGISTERS, first)),
        )
        data = f"_values = {literals.scratch(writer.arena.size, Type.I32)}\n"
        data += "".join(f"_{name} = {value}\n" for name, value in writer.weights.items())
        text = "\n\n".join([self.is_odd(2), ALIGNED, data, self.reader(function), run])
        return Code(text, "_plan + (inputs, outputs, {answers})", arguments="0, _plan")

    def reader(self, function: Function, quick: Quick = _NO_HELP) -> str:
        writer = _ReadWriter(function, self.word_bits)
        writer.write(quick)
        read = _READ.format(
            parts=literals.bracketed(writer.parts.values()),
            registers=_OWN_ARGUMENTS,
            names=", ".join(writer.parts),
            body=_text_of(writer),
        )
        return f"{_ADDRESS}\n\n{read}"

    def is_odd(self, alignment: int) -> str:
        return _IS_ODD.format(mask=alignment - 1)

    def step(
        self, name: str, body: Block, offsets: Mapping[Buffer, int], quick: Quick = _NO_HELP
    ) -> Routine:
        writer, fetch = _StepWriter(self.word_bits, offsets), next(find(body, Fetch), None)
        kinds = KINDS | quick.kinds
        if fetch:
            writer.line(", ".join(kinds), " = kinds")
            writer.check_sequence(fetch.count)
        if quick.singles:
            with writer.suite("if ", writer.singles):
                writer.line(f"return bool(singles_step({', '.join(ARGUMENTS.values())}))")
        writer.block(with_pointers(body))
        arguments = "kinds, " * bool(fetch) + ", ".join(
            argument + ": ptr8" * (not fetch) for argument in ARGUMENTS.values()
        )
        text = _STEP.format(
            name=name, own=_OWN_ARGUMENTS, arguments=arguments, body=_text_of(writer)
        )
        if fetch:
            return Routine(
                f"{text}\n\n_kinds = {literals.bracketed(kinds.values())}\n", "0, 0, _kinds, "
            )
        return Routine(text, "0, 0, ")


def _text_of(writer: Statements) -> str:
    return writer.text(busiest(writer.listing, _REGISTERS, {}))


class _StepWriter(Statements):
    def __init__(self, word_bits: int, offsets: Mapping[Buffer, int]) -> None:
        super().__init__(word_bits)
        self.offsets = offsets

    def start_of(self, buffer: Buffer) -> tuple[Part, int]:
        return f"int(ptr8({ARGUMENTS[buffer.storage]}))", self.offsets.get(buffer, 0)

    def refuse(self) -> None:
        self.line("return False")


class _ReadWriter(Statements):
    """A network's `_read`. It counts the call, scales x, and returns the Given."""

    def __init__(self, function: Function, word_bits: int) -> None:
        super().__init__(word_bits)
        self._function = function
        self.parts = KINDS | {"exactly": "_read_exactly"}  # each local, and its value

    def write(self, quick: Quick) -> None:
        function = self._function
        self.parts |= quick.kinds
        self.block(with_pointers(function.count))
        self.check_sequence(function.values.count)
        if quick.wholes:
            self.parts["values"] = "_values"
            with self.suite("if ", self.items, " and wholes_step(given, values)"):
                self.line("return ", function.given + Given.COPIED)
        if quick.singles:
            self.parts |= {"values": "_values", "zooms": "zooms", "centres": "centres"}
            with self.suite(
                "if ", self.singles, " and singles_step(values, zooms, centres, given)"
            ):
                self.line("return ", function.given)
        self.block(with_pointers(function.reader))
        self.line("return ", function.given)

    def start_of(self, buffer: Buffer) -> tuple[Part, int]:
        name = "_values" if buffer is self._function.values else buffer.name
        self.parts[f"{name}_at"] = f"_address({name})"
        return f"int({name}_at)", 0

    def refuse(self) -> None:
        self.line("exactly(given)")
        self.line("return ", self._function.given)


class _Writer(Statements):
    def __init__(self, function: Function, word_bits: int) -> None:
        super().__init__(word_bits)
        self._check = with_pointers(function.check)
        self.arena = plan_arena(function)
        self.buffers = {"arena_at": "_values"}  # each of the plan's addresses, and its object
        self.weights: dict[str, str] = {}  # each of its lists of blocks
        self._names: dict[Buffer, str] = {}
        self.argument, self._arena = Variable("argument"), Variable("arena")
        self.assign(function.given, self.argument)
        self.assign(self._arena, "int(arena_at)")
        self.line("one = 1")
        self.own_word("inputs_object", "inputs")

    def statement(self, statement: Statement) -> None:
        match statement:
            case Product():
                self._product(statement)
            case Answer(value, is_class):
                with self.suite("if answers is not results"):
                    self.block(self._check)
                    opening, closing = ("[", "]") if is_class else ("(", ")")
                    self.line(f"return answers{opening}", value, closing)
            case _:
                super().statement(statement)

    def refuse(self) -> None:
        self.line("return inputs")

    def length(self, buffer: Buffer) -> str:
        return f"ptr32({buffer.name}_object)[{LENGTH_WORD * self.word_bits // 32}]"

    def start_of(self, buffer: Buffer) -> tuple[Part, int]:
        if buffer.storage == Storage.SCRATCH:
            return self._arena, self.arena.offsets[buffer]
        if buffer.name in _RESIZABLE:
            return f"int(ptr32({_RESIZABLE[buffer.name]}))", 0
        if buffer not in self._names:
            is_table = buffer.storage == Storage.TABLE
            name = f"table_{len(self.buffers)}" if is_table else buffer.name
            self._names[buffer] = f"{name}_at"
            self.buffers[f"{name}_at"] = literals.table(buffer) if is_table else buffer.name
        return f"int({self._names[buffer]})", 0

    def _product(self, product: Product) -> None:
        is_few = product.weights.size <= FEW_WEIGHTS and max(product.weights.shape) <= _UNROLL
        if product.rows:
            self._rows(product, product.rows)
        else:
            (self._spelt_out if is_few else self._unrolled)(product)

    def _spelt_out(self, product: Product) -> None:
        """The weights are constants in the code."""
        values, sums, total = Variable("values"), Variable("sums"), Variable("total")
        self.block((Point(values, product.values), Point(sums, product.sums)))
        for unit, (first, *others) in enumerate(product.weights.tolist()):
            self.assign(total, _word(values, 0) * first)
            for i, weight in enumerate(others, 1):
                if weight:
                    self.assign(total, _word(values, i) * weight + total)
            self.statement(Store(Place(sums, Type.I32, unit), total))

    def _unrolled(self, product: Product) -> None:
        kind = weight_type(product, signed=False)
        stored = in_blocks(product.weights, _BLOCK_UNITS) + 2**product.bits
        name = f"weights_{len(self.weights) + 1}"
        packed = [literals.packed(block.T, kind) for block in stored]
        if kind.size > 1:
            packed = ["_aligned" + literals.bracketed([block]) for block in packed]
        self.weights[name] = literals.bracketed(packed)

        start, (weights, sums) = self._start(product), map(Variable, ("weights", "sums"))
        self.statement(Point(sums, product.sums))
        with self.listing.loop(), self.suite(f"for block in {name}"):
            self.assign(weights, "int(block)")
            self._block(product, Place(weights, kind), start, sums, stored.shape[1])

    def _rows(self, product: Product, rows: Place) -> None:
        """Weights that change, a unit at a time."""
        start, (row, weights, sums, end) = (
            self._start(product),
            map(Variable, ("row", "weights", "sums", "end")),
        )
        self.block((Point(sums, product.sums), Point(row, rows)))
        self.assign(end, sums + 4 * len(product.weights))
        with self.listing.loop(), self.suite("while True"):
            self.assign(weights, row)
            self._block(product, Place(weights, rows.type), start, sums, 1)
            self.assign(row, row + 2 * product.row_length)
            with self.suite("if ", sums, " == ", end):
                self.line("break")

    def _start(self, product: Product) -> Variable:
        """Each sum starts from minus what the 2 ** bits in each weight will add."""
        excess, start = Variable("excess"), Variable("start")
        self.assign(excess, "0")
        self._each_value(product, 8, lambda source, i: (Assign(excess, _word(source, i) + excess),))
        self.assign(start, 0 - excess << product.bits)
        return start

    def _block(
        self, product: Product, weights: Place, start: Variable, sums: Variable, units: int
    ) -> None:
        """Moves `sums` on."""
        totals, value = [Variable(f"sum_{unit}") for unit in range(units)], Variable("value")

        def multiply(source: Variable, i: int) -> Block:
            loads = (Load(weights.moved(i * units + n)) for n in range(units))
            adds = (Assign(t, load * value + t) for t, load in zip(totals, loads, strict=True))
            return Assign(value, _word(source, i)), *adds

        self.block(tuple(Assign(total, start) for total in totals))
        group = _UNROLL // units
        step = min(group, product.weights.shape[1]) * units * weights.type.size
        self._each_value(product, group, multiply, Assign(weights.pointer, weights.pointer + step))
        for total in totals:
            self.block((Store(Place(sums, Type.I32), total), Assign(sums, sums + 4)))

    def _each_value(
        self, product: Product, group: int, use: Callable[[Variable, int], Block], *advance: Assign
    ) -> None:
        """Go through the values, `group` to a turn of the loop."""
        source = Variable("source")
        turns, rest = divmod(product.weights.shape[1], group)
        uses = [use(source, i) for i in range(group)]
        turn = (*sum(uses, ()), *advance, Assign(source, source + 4 * group))
        self.statement(Point(source, product.values))
        self.block((Repeat(source, 4 * group * turns, turn),) if turns > 1 else turn * turns)
        self.block(sum(uses[:rest], ()))


def _word(pointer: Variable, offset: int) -> Load:
    """A sum is stored in 32 bits, so its terms need no sign."""
    return Load(Place(pointer, Type.U32, offset))
