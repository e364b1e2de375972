"""The back end for x86, and for Xtensa and RISC-V as source, by way of the viper emitter.

A pointer is held as an integer, and cast where it is used. The code avoids the emitter's bugs.
Before 1.20, a load at a constant index overwrites a pending result, so a load comes first in its
statement. On Xtensa, 1.25 stores the wrong register at a constant index other than 0. From 1.23 to
1.28, -x overwrites x; and 1.26 and 1.27 corrupt an index that is in a register, so none is.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from host_tools.compiler import literals
from host_tools.compiler.arena import plan_arena
from host_tools.compiler.code import (
    Answer,
    Assign,
    Binary,
    Block,
    Buffer,
    Calling,
    Fetch,
    Function,
    Load,
    Place,
    Point,
    Product,
    Refuse,
    Repeat,
    Saturate,
    Statement,
    Storage,
    Store,
    Type,
    Variable,
    expression,
    find,
    rewrite,
)
from host_tools.compiler.machine import Machine
from host_tools.compiler.patches import in_blocks
from host_tools.compiler.pointers import with_pointers
from host_tools.compiler.registers import busiest
from host_tools.compiler.singles import EXACT_EXPONENT, exponent_of
from host_tools.compiler.targets.objects import FORMAT_WORD, LENGTH_WORD
from host_tools.compiler.targets.source import Part, SourceWriter
from host_tools.compiler.targets.target import (
    ARGUMENTS,
    FEW_WEIGHTS,
    SINGLE,
    SINGLE_TYPE,
    Code,
    Routine,
    weight_type,
)

_UNROLL = 16  # products for each turn of the inner loop
_RESIZABLE = {"inputs": "inputs", "outputs": "results"}  # and so may move; with their locals
_NEAR_STATEMENTS = 40  # before 1.26, only a jump with no condition goes past 2 KB on Xtensa
_NEAR_INDEX = 32  # Thumb miscompiles a larger constant one before 1.26
_REGISTERS = "a", "b"  # only a function's first two locals are sure of one
_BLOCK_UNITS = 4  # sums at a time, so that one load of a value serves them all

_HELPERS = """\
@micropython.viper
def _address(data: ptr8) -> uint:
    return uint(data)


# Bytes that are frozen, or in ROMFS, may be at any address.
def _aligned(data):
    return bytearray(data) if _address(data) & 1 else data
"""

# Viper takes an address much faster than a global, or the array that has it.
_RUN = """\
_buffers = {buffers}
_plan = tuple(map(_address, _buffers)){blocks}


@micropython.viper
def _run({registers}, plan):
    {names}, inputs, results, answers, _ = plan
{body}    return answers
"""

# Only the first arguments get registers, so those are the function's own to use.
_STEP = """\
@micropython.viper
def {name}(a: int, b: int, arena: ptr8, weights: ptr8, table: ptr8, given{kind}) -> bool:
{body}    return True
"""

_IS_ODD = """\
@micropython.viper
def _is_odd(data: ptr8) -> int:
    return int(data) & {mask}
"""

_FOR_FETCHING = f"_single, _single_type = {SINGLE}, {SINGLE_TYPE}\n\n\n"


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
            registers=", ".join(f"{name}: int" for name in _REGISTERS),
            names=", ".join([*writer.buffers, *writer.weights]),
            body=writer.text(busiest(writer.listing, _REGISTERS, first)),
        )
        data = f"_values = {literals.scratch(writer.arena.size, Type.I32)}\n"
        data += "".join(f"_{name} = {value}\n" for name, value in writer.weights.items())
        text = "\n\n".join([_HELPERS, data, self.reader(function), run])
        return Code(text, "_plan + (inputs, outputs, {answers})", arguments="0, _plan")

    def reader(self, function: Function) -> str:
        """As a step, whose weights are the zooms and whose table is the centres."""
        storages = {function.zooms: Storage.WEIGHTS, function.centres: Storage.TABLE}
        body = rewrite(
            function.reader, Buffer, lambda b: replace(b, storage=storages.get(b, b.storage))
        )
        return self.step("_scale", body, {}).text

    def is_odd(self, alignment: int) -> str:
        return _IS_ODD.format(mask=alignment - 1)

    def step(self, name: str, body: Block, offsets: Mapping[Buffer, int]) -> Routine:
        writer, fetches = _StepWriter(self.word_bits, offsets), any(find(body, Fetch))
        if fetches:
            writer.open_sequence()
        writer.block(with_pointers(body))
        lines = writer.text(busiest(writer.listing, _REGISTERS, {}))
        text = _STEP.format(name=name, kind="" if fetches else ": ptr8", body=lines)
        return Routine(_FOR_FETCHING * fetches + text, "0, 0, ")


class _Statements(SourceWriter):
    def __init__(self, word_bits: int) -> None:
        super().__init__()
        self.word_bits = word_bits

    @abstractmethod
    def start_of(self, buffer: Buffer) -> tuple[Part, int]:
        """An address, and the bytes from there to the buffer."""

    @abstractmethod
    def special(self, statement: Statement) -> None:
        """Write a statement whose meaning depends on the function around it."""

    def statement(self, statement: Statement) -> None:
        match statement:
            case Store(Place(Variable() as pointer, kind, offset), value):
                self.line(f"ptr{8 * kind.size}(", pointer + offset * kind.size, ")[0] = ", value)
            case Point(pointer, Place(base, kind, offset)):
                start, distance = (base, 0) if isinstance(base, Variable) else self.start_of(base)
                distance += offset * kind.size
                self.assign(pointer, start, *[f" + {distance}"] * bool(distance))
            case Saturate(variable, bits, signed):
                high, excess = 2**bits - 1, variable >> bits
                with self.suite("if ", excess + 1 >> 1 if signed else excess):
                    limit = Binary("^", variable >> 31, expression(high))
                    self.assign(
                        variable, *([limit] if signed else ["0 if ", variable < 0, f" else {high}"])
                    )
            case Repeat(pointer, distance, body):
                self.assign(end := Variable("end"), pointer + distance)
                self._repeat(pointer, end, body)
            case _:
                self.special(statement)

    def _repeat(self, pointer: Variable, end: Variable, body: Block) -> None:
        if len(list(find(body, Assign))) <= _NEAR_STATEMENTS and not any(find(body, Fetch)):
            self.until(pointer, end, body)
            return
        with self.listing.loop(), self.suite("while True"):
            self.block(body)
            with self.suite("if ", pointer, " == ", end):
                self.line("break")

    def load(self, load: Load) -> list[Part]:
        place = load.place
        assert isinstance(place.base, Variable)
        bits, is_near = 8 * place.type.size, 0 <= place.offset < _NEAR_INDEX
        address = place.base if is_near else place.base + place.offset * place.type.size
        parts: list[Part] = [f"ptr{bits}(", address, f")[{place.offset * is_near}]"]
        spare = self.word_bits - bits  # a load has no sign
        return [*parts, f" << {spare} >> {spare}"] if spare and place.type.is_signed else parts


class _StepWriter(_Statements):
    def __init__(self, word_bits: int, offsets: Mapping[Buffer, int]) -> None:
        super().__init__(word_bits)
        self.offsets, self._singles = offsets, Variable("singles")

    def start_of(self, buffer: Buffer) -> tuple[Part, int]:
        return f"int({ARGUMENTS[buffer.storage]})", self.offsets.get(buffer, 0)

    def special(self, statement: Statement) -> None:
        if isinstance(statement, Fetch):
            self._fetch(statement)
        else:
            assert isinstance(statement, Refuse), statement
            self.line("return False")

    def open_sequence(self) -> None:
        """Finds where the numbers are, if they are an array of singles."""
        self.assign(self._singles, "0")
        self.line("kind = type(given)")
        with self.suite("if kind is not list"):
            with self.suite("if kind is array or kind is memoryview"):
                # Viper's conditional expression gives an object's own word.
                self.line("tag = given if int(arena) else 0")
                typecode = f"ptr8(tag)[{FORMAT_WORD * self.word_bits // 8}] & 127"
                with self.suite(f"if {typecode} == {ord('f')}"):
                    self.assign(self._singles, "int(ptr8(given))")
            with self.suite("elif kind is not tuple and isinstance(given, _not_sequences)"):
                self.line("return False")
        with self.suite("if not ", self._singles):
            self.line("single, single_type = _single, _single_type")
            self.line("single_at = int(ptr8(single))")

    def _fetch(self, fetch: Fetch) -> None:
        number, index, at = fetch.variable, fetch.index, Variable("at")
        self.assign(fetch.is_float, "1")
        with self.suite("if ", self._singles):
            self.assign(at, (index << 2) + self._singles)
            self.assign(number, Load(Place(at, Type.I32)))
        with self.suite("else"):
            self.line("item = given[", index, "]")
            self.line("tag = item if ", fetch.is_float, " else 0")
            with self.suite("if tag & 1"):  # a small integer
                self.assign(number, "tag >> 1")
                self.assign(fetch.is_float, "0")
                if self.word_bits > 32:
                    with self.suite("if ", (number >> 30) + 1 >> 1):
                        self.line("return False")
            with self.suite("else"):
                self.line("single[0] = item")
                self.assign(at, "single_at")
                self.assign(number, Load(Place(at, Type.I32)))
                is_large = exponent_of(number) > EXACT_EXPONENT
                with self.suite("if ", is_large, " and type(item) is not single_type"):
                    self.line("return False")


class _Writer(_Statements):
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
        # The object's own word, as for a Fetch. id() is wrong for an address from 2 ** 30.
        self.line("inputs_object = inputs if ", self._arena, " else 0")

    def special(self, statement: Statement) -> None:
        match statement:
            case Product():
                self._product(statement)
            case Refuse():
                self.line("return inputs")
            case Answer(value, is_class):
                with self.suite("if answers is not results"):
                    self.block(self._check)
                    opening, closing = ("[", "]") if is_class else ("(", ")")
                    self.line(f"return answers{opening}", value, closing)
            case _:
                raise NotImplementedError(statement)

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
        kind, fan_in = weight_type(product, signed=False), product.weights.shape[1]
        stored = in_blocks(product.weights, _BLOCK_UNITS) + 2**product.bits
        name = f"weights_{len(self.weights) + 1}"
        packed = [literals.packed(block.T, kind) for block in stored]
        if kind.size > 1:
            packed = ["_aligned" + literals.bracketed([block]) for block in packed]
        self.weights[name] = literals.bracketed(packed)

        # Each sum starts from minus what the 2 ** bits in each weight will add.
        excess, start, sums = Variable("excess"), Variable("start"), Variable("sums")
        self.assign(excess, "0")
        self._each_value(product, 8, lambda source, i: (Assign(excess, _word(source, i) + excess),))
        self.assign(start, 0 - excess << product.bits)

        weights = Variable("weights")
        totals = [Variable(f"sum_{unit}") for unit in range(stored.shape[1])]
        value = Variable("value")

        def multiply(source: Variable, i: int) -> Block:
            loads = (Load(Place(weights, kind, i * len(totals) + n)) for n in range(len(totals)))
            adds = (Assign(t, load * value + t) for t, load in zip(totals, loads, strict=True))
            return Assign(value, _word(source, i)), *adds

        self.statement(Point(sums, product.sums))
        with self.listing.loop(), self.suite(f"for block in {name}"):
            self.assign(weights, "int(block)")
            self.block(tuple(Assign(total, start) for total in totals))
            group = _UNROLL // len(totals)
            advance = Assign(weights, weights + min(group, fan_in) * len(totals) * kind.size)
            self._each_value(product, group, multiply, advance)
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
