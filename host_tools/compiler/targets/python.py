"""The back end in plain Python, for any MicroPython and for CPython."""

from abc import abstractmethod
from collections.abc import Mapping

from host_tools.compiler import literals
from host_tools.compiler.code import (
    Answer,
    Block,
    Buffer,
    Calling,
    Constant,
    Expression,
    Fetch,
    For,
    Function,
    Load,
    Place,
    Point,
    Product,
    Saturate,
    Statement,
    Storage,
    Store,
    Type,
    Variable,
)
from host_tools.compiler.machine import Machine
from host_tools.compiler.targets.source import Part, SourceWriter
from host_tools.compiler.targets.target import ARGUMENTS, Code, Routine, weight_type

ARENA_NAMES = {Type.U8: "octets", Type.U16: "halves", Type.I32: "words"}
_CHUNK_WEIGHTS = 2048  # so that a heap in pieces can hold a large layer

_COPY = """\
def _copy(x):
    i = 0
    for value in x:
        if not ~0x3FFFFFFF <= value <= 0x3FFFFFFF:
            return False
        _values[i] = value
        i += 1
    return i == len(_values)
"""


class Python:
    value_type = Type.I32
    machine = Machine(has_pointers=False)
    calling = Calling.BYTECODE

    def is_odd(self, alignment: int) -> str:
        raise NotImplementedError("plain Python reads bytes wherever they are")

    def translate(self, function: Function) -> Code:
        writer = _Writer(function.values)
        writer.block(function.body)
        body = writer.text({function.given: "given"})
        run = f"def _run(given, wants_label):\n{body}    return outputs\n"
        return Code("\n\n".join([writer.data, _COPY, run]))

    def step(self, name: str, body: Block, offsets: Mapping[Buffer, int]) -> Routine:
        writer = _StepWriter(offsets)
        writer.block(body)
        header = f"def {name}({', '.join(ARGUMENTS.values())}):"
        return Routine(f"{header}\n{writer.text({})}    return True\n")


class _Statements(SourceWriter):
    @abstractmethod
    def item(self, place: Place) -> list[Part]: ...

    @abstractmethod
    def special(self, statement: Statement) -> None:
        """Write a statement whose meaning depends on the function around it."""

    def statement(self, statement: Statement) -> None:
        match statement:
            case Store(place, value):
                self.line(*self.item(place), " = ", value)
            case Saturate(variable, bits, signed):
                low, high = -(2**bits) * signed, 2**bits - 1
                with self.suite("if ", variable > high):
                    self.assign(variable, str(high))
                with self.suite("elif ", variable < low):
                    self.assign(variable, str(low))
            case For(index, count, body):
                with (
                    self.listing.loop(),
                    self.suite("for ", index, f" in range({count})", writes=index),
                ):
                    self.block(body)
            case _:
                self.special(statement)

    def load(self, load: Load) -> list[Part]:
        return self.item(load.place)


def _index(place: Place, start: int = 0) -> Expression:
    """A pointer is an index too."""
    terms: list[Expression] = [place.base] if isinstance(place.base, Variable) else []
    terms += [index * stride for index, stride in place.strides]
    return (
        sum(terms[1:], terms[0]) + (start + place.offset)
        if terms
        else Constant(start + place.offset)
    )


class _StepWriter(_Statements):
    """The arena is an array for each type."""

    def __init__(self, offsets: Mapping[Buffer, int]) -> None:
        super().__init__()
        self.offsets = offsets
        self._pointees: dict[Variable, Buffer] = {}
        self.line(", ".join(ARENA_NAMES.values()), " = arena")

    def special(self, statement: Statement) -> None:
        match statement:
            case Point(pointer, place):
                self._pointees[pointer], index = self._located(place)
                self.assign(pointer, index)
            case Fetch(variable, _, index):
                self.assign(variable, "int(given[", index, "] | 0)  # which refuses a float")
                with self.suite("if not ~0x3FFFFFFF <= ", variable, " <= 0x3FFFFFFF"):
                    self.line("return False")
            case _:
                raise NotImplementedError(statement)

    def _located(self, place: Place) -> tuple[Buffer, Expression]:
        if isinstance(place.base, Variable):
            return self._pointees[place.base], _index(place)
        return place.base, _index(place, self.offsets.get(place.base, 0) // place.type.size)

    def item(self, place: Place) -> list[Part]:
        (buffer, index), kind = self._located(place), place.type
        if buffer.storage != Storage.WEIGHTS:
            is_scratch = buffer.storage == Storage.SCRATCH
            return [ARENA_NAMES[kind] if is_scratch else ARGUMENTS[buffer.storage], "[", index, "]"]
        # Python can index bytes in place, but only as they are.
        parts: list[Part] = ["weights[", index * kind.size, "]"]
        if kind.size == 2:
            parts = ["(", *parts, " | weights[", index * 2 + 1, "] << 8)"]
        sign = 1 << 8 * kind.size - 1
        return ["((", *parts, f" ^ {sign}) - {sign})"] if kind.is_signed else parts


class _Writer(_Statements):
    """Each buffer is an object of its own, because going through a whole one is quickest."""

    def __init__(self, values: Buffer) -> None:
        super().__init__()
        self.data = f"_values = {literals.scratch(4 * values.count, Type.I32)}\n"
        self._names = {values: "_values"}
        self._defined = 0

    def special(self, statement: Statement) -> None:
        match statement:
            case Product(rows=Place() as rows):
                self._rows(statement, rows)
            case Product():
                self._product(statement)
            case Answer(choice):
                with self.suite("if wants_label"):
                    self.line("return _labels[", choice, "]")
            case _:
                raise NotImplementedError(statement)

    def item(self, place: Place) -> list[Part]:
        return [self._name(place.base), "[", _index(place), "]"]

    def _whole(self, place: Place) -> Part:
        if place.offset or place.strides:
            raise NotImplementedError("plain Python cannot point into a buffer")
        return self._name(place.base)

    def _name(self, base: Buffer | Variable) -> Part:
        if isinstance(base, Variable):
            return base
        if base.storage == Storage.GLOBAL:
            return base.name
        if base not in self._names:
            if base.storage == Storage.SCRATCH:
                value = f"[0] * {base.count}"
            else:
                is_narrow = max(map(abs, base.contents)) < 2**15
                value = literals.table(base, Type.I16 if is_narrow else base.type)
            self._names[base] = self._define(base.name, value)
        return self._names[base]

    def _define(self, name: str, value: str) -> str:
        self._defined += 1
        self.data += f"_{name}_{self._defined} = {value}\n"
        return f"_{name}_{self._defined}"

    def _rows(self, product: Product, rows: Place) -> None:
        values, sums = self._whole(product.values), self._whole(product.sums)
        start, unit, i, total, value = map(Variable, ("start", "unit", "i", "total", "value"))
        self.assign(start, "-sum(", values, f") << {product.bits}")
        with (
            self.listing.loop(),
            self.suite("for ", unit, f" in range({len(product.weights)})", writes=unit),
        ):
            self.assign(total, start)
            self.assign(i, unit * product.row_length + rows.offset)
            with self.listing.loop(), self.suite("for ", value, " in ", values, writes=value):
                with self.suite("if ", value):
                    self.line(total, " += ", self._name(rows.base), "[", i, "] * ", value)
                self.line(i, " += 1")
            self.line(sums, "[", unit, "] = ", total)

    def _product(self, product: Product) -> None:
        weights = self._define("weights", _chunks(product))
        is_wide = weight_type(product, signed=False).size == 2
        values, sums = self._whole(product.values), self._whole(product.sums)
        low, high, start, unit, i, end, total, value = map(
            Variable, ("low", "high", "start", "unit", "i", "end", "total", "value")
        )
        planes: list[Part] = [low, ", ", high] if is_wide else [low]
        weight: list[Part] = ["(", high, "[", i, "] << 8 | ", low, "[", i, "])"]

        self.assign(
            start,
            "-sum(",
            values,
            f") << {product.bits}  # each weight has {2**product.bits} added",
        )
        self.assign(unit, "0")
        with self.listing.loop(), self.suite("for ", *planes, f" in {weights}", writes=low):
            self.assign(i, "0")
            self.assign(end, "len(", low, ")")
            with self.listing.loop(), self.suite("while ", i < end):
                self.assign(total, start)
                with self.listing.loop(), self.suite("for ", value, " in ", values, writes=value):
                    with self.suite("if ", value):
                        self.line(
                            total,
                            " += ",
                            *(weight if is_wide else [low, "[", i, "]"]),
                            " * ",
                            value,
                        )
                    self.line(i, " += 1")
                self.line(sums, "[", unit, "] = ", total)
                self.line(unit, " += 1")


def _chunks(product: Product) -> str:
    """Python can index bytes in place, but not pairs of them, so those come as two planes."""
    stored = product.weights + 2**product.bits
    step = max(1, _CHUNK_WEIGHTS // stored.shape[1])
    chunks = []
    for at in range(0, len(stored), step):
        low, high = (literals.packed(stored[at : at + step] >> n, Type.U8) for n in (0, 8))
        is_wide = weight_type(product, signed=False).size == 2
        chunks.append(literals.bracketed([low, high]) if is_wide else low)
    return literals.bracketed(chunks)
