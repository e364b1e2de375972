"""What RISC-V and Xtensa share: three operands, branches that compare, and a table of forms."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

from host_tools.compiler import literals
from host_tools.compiler.code import (
    Binary,
    Constant,
    Expression,
    Label,
    Load,
    Place,
    Type,
    Variable,
)
from host_tools.compiler.registers import Instruction, Listing, Locate, allocate
from host_tools.compiler.targets.encoding import (
    Branch,
    Encoded,
    Form,
    Line,
    fitting,
    laid_out,
)
from host_tools.compiler.targets.writer import OPPOSITE, Writer

_SLOTS = range(32, 32 + 240)  # words of the stack, numbered after the registers
_TYPES = list(Type)
_SWAPPED = {">": "<", "<=": ">="}

Operand = Variable | int


class RiscWriter(Writer):
    forms: ClassVar[Mapping[str, Sequence[Form]]]  # the shortest first
    registers: ClassVar[Sequence[int]]  # for variables, the best first
    named: ClassVar[type[int]]  # a register, which prints as its name
    stack_pointer: ClassVar[int]
    loads: ClassVar[Sequence[str]]  # for each Type in turn
    stores: ClassVar[Sequence[str]]

    def __init__(self) -> None:
        super().__init__(Listing())
        self._near: dict[Variable, tuple[int, Variable]] = {}  # for a base, a pointer further on

    @abstractmethod
    def constant(self, result: Variable, number: int) -> None:
        """`number` has 32 bits, with a sign."""

    @abstractmethod
    def binary(self, result: Variable, expression: Binary) -> None: ...

    @abstractmethod
    def framed(self, body: list[Line], used: set[int], slots: int) -> list[Line]:
        """With what comes before and after. The slots start at the stack pointer."""

    # ---- Instructions

    @classmethod
    @lru_cache(maxsize=2**16, typed=True)
    def fits(cls, mnemonic: str, *operands: int) -> Encoded | None:
        return next(fitting(cls.forms[mnemonic], operands), None)

    @classmethod
    def encoded(cls, mnemonic: str, *operands: int) -> Encoded:
        instruction = cls.fits(mnemonic, *operands)
        assert instruction, (mnemonic, operands)
        return instruction

    def op(self, mnemonic: str, result: Variable, *operands: Operand) -> None:
        self.emit(mnemonic, (result, *operands), (result,), _variables(operands))

    def effect(self, mnemonic: str, *operands: Operand) -> None:
        """An instruction that changes no variable."""
        self.emit(mnemonic, operands, (), _variables(operands))

    def emit(
        self,
        mnemonic: str,
        operands: Sequence[Operand],
        writes: tuple[Variable, ...],
        reads: tuple[Variable, ...],
    ) -> None:
        def render(locate: Locate) -> Encoded:
            return self.encoded(mnemonic, *self.located(operands, locate))

        for variable in writes:
            self._near.pop(variable, None)
        self.listing.add(Instruction(render, writes, reads, is_copy=mnemonic == "move"))

    def located(self, operands: Sequence[Operand], locate: Locate) -> list[int]:
        return [self.named(locate(o)) if isinstance(o, Variable) else o for o in operands]

    # ---- Expressions

    def evaluate(self, expression: Expression, result: Variable | None = None) -> Variable:
        if isinstance(expression, Variable) and (result is None or result is expression):
            return expression
        result = Variable("result") if result is None else result
        match expression:
            case Variable():
                self.op("move", result, expression)
            case Constant(value):
                self.constant(result, (value + 2**31) % 2**32 - 2**31)
            case Load(place):
                self.load(result, place)
            case Binary("+" | "-" as operator, left, Constant(value)):
                self.offset(result, self.evaluate(left), value if operator == "+" else -value)
            case Binary("<<" | ">>", left, Constant(0)):
                self.evaluate(left, result)
            case Binary("<<" | ">>" as operator, left, Constant(bits)):
                self.op("slli" if operator == "<<" else "srai", result, self.evaluate(left), bits)
            case Binary():
                self.binary(result, expression)
        return result

    def sides(self, expression: Binary) -> tuple[Variable, Variable]:
        """The deeper side goes first, to need fewer registers."""
        if isinstance(expression.left, Binary):
            return self.evaluate(expression.left), self.evaluate(expression.right)
        right = self.evaluate(expression.right)
        return self.evaluate(expression.left), right

    def offset(self, result: Variable, base: Variable, distance: int) -> None:
        if not distance:
            self.evaluate(base, result)
        elif self.fits("addi", 1, 1, distance):
            self.op("addi", result, base, distance)
        else:
            self.op("add", result, base, self.evaluate(Constant(distance)))

    # ---- Memory

    def load(self, result: Variable, place: Place) -> None:
        mnemonic = self.loads[_TYPES.index(place.type)]
        self.op(mnemonic, result, *self._within_reach(mnemonic, place))

    def store(self, place: Place, value: Expression) -> None:
        mnemonic = self.stores[_TYPES.index(place.type)]
        self.effect(mnemonic, self.evaluate(value), *self._within_reach(mnemonic, place))

    def _within_reach(self, mnemonic: str, place: Place) -> tuple[Variable, int]:
        distance = place.offset * place.type.size
        if self.fits(mnemonic, 1, 1, distance):
            return place.pointer, distance
        far, near = self._near.get(place.pointer, (0, place.pointer))
        if not self.fits(mnemonic, 1, 1, distance - far):
            far = distance & ~255
            self._near[place.pointer] = far, (near := self.evaluate(place.pointer + far))
        return near, distance - far

    # ---- Control

    def place(self, label: Label) -> None:
        self._near.clear()
        self.listing.add(Instruction(lambda _: label))

    def jump(self, label: Label, condition: Binary | None = None) -> None:
        if condition is None:
            branch = Branch(label, lambda distance: zip(fitting(self.forms["jump"], [distance])))
            self.listing.add(Instruction(lambda _: branch))
            return
        operator, kind, operands = self._compared(condition)

        def render(locate: Locate) -> Branch:
            placed = self.located(operands, locate)
            return Branch(label, lambda distance: self._branch(operator, kind, placed, distance))

        self.listing.add(Instruction(render, reads=_variables(operands)))

    def _compared(self, condition: Binary) -> tuple[str, str, Sequence[Operand]]:
        """Branches are named by an operator, and then "0" or "i" for a constant."""
        operator, right = condition.operator, condition.right
        if isinstance(right, Constant):
            is_swapped = operator in _SWAPPED  # x > 3 is x >= 4
            strict = OPPOSITE[_SWAPPED[operator]] if is_swapped else operator
            number = right.value + is_swapped
            if not number:
                return strict, "0", [self.evaluate(condition.left)]
            if strict + "i" in self.forms and self.fits(strict + "i", 1, number, 0):
                return strict, "i", [self.evaluate(condition.left), number]
            if not right.value and operator + "0" in self.forms:
                return operator, "0", [self.evaluate(condition.left)]
        sides = self.sides(condition)
        return (
            (_SWAPPED[operator], "", sides[::-1]) if operator in _SWAPPED else (operator, "", sides)
        )

    def _branch(
        self, operator: str, kind: str, operands: list[int], distance: int
    ) -> Iterator[Sequence[Encoded]]:
        yield from zip(fitting(self.forms[operator + kind], [*operands, distance]))
        # The opposite branch goes over a jump, and both have their longest forms.
        skip, jump = self.forms[OPPOSITE[operator] + kind][-1], self.forms["jump"][-1]
        skips = fitting([skip], [*operands, skip.size + jump.size])
        yield from zip(skips, fitting([jump], [distance - skip.size]), strict=True)

    def call_instruction(self, register: int) -> Encoded:
        return self.encoded("call", self.named(register))

    # ---- The whole function

    def machine_code(self) -> str:
        places = allocate(self.listing, self.registers, self._unspill, self._spill)
        slots = max(max(places.values()) + 1 - _SLOTS.start, 0)
        lines = laid_out(self.framed(self.listing.rendered(places), set(places.values()), slots))
        return "".join(
            f"{line}\n"
            if isinstance(line, str)
            else f"{literals.of_bytes(line.data)}  # {line.text}\n"
            for line in lines
        )

    def on_stack(self, mnemonic: str, register: int, word: int) -> Encoded:
        return self.encoded(
            mnemonic, self.named(register), self.named(self.stack_pointer), 4 * word
        )

    def _unspill(self, variable: Variable, slot: Variable) -> Instruction:
        return self._for_slot(self.loads[-1], variable, slot, (variable,), (slot,))

    def _spill(self, variable: Variable, slot: Variable) -> Instruction:
        return self._for_slot(self.stores[-1], variable, slot, (slot,), (variable,))

    def _for_slot(
        self,
        mnemonic: str,
        variable: Variable,
        slot: Variable,
        writes: tuple[Variable, ...],
        reads: tuple[Variable, ...],
    ) -> Instruction:
        def render(locate: Locate) -> Encoded:
            return self.on_stack(mnemonic, locate(variable), locate(slot) - _SLOTS.start)

        return Instruction(render, writes, reads, {slot: _SLOTS})


def _variables(operands: Sequence[Operand]) -> tuple[Variable, ...]:
    return tuple(operand for operand in operands if isinstance(operand, Variable))
