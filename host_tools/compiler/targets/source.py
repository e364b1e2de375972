"""What the back ends that write Python statements share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from host_tools.compiler.code import (
    Assign,
    Binary,
    Block,
    Buffer,
    Comment,
    Constant,
    Expression,
    If,
    Length,
    Load,
    Statement,
    Until,
    Variable,
    find,
)
from host_tools.compiler.registers import Instruction, Listing, Locate, overlap

_PRECEDENCE = {
    "==": 0,
    "!=": 0,
    "<": 0,
    "<=": 0,
    ">": 0,
    "^": 1,
    "&": 2,
    "<<": 3,
    ">>": 3,
    "+": 4,
    "-": 4,
    "*": 5,
    "//": 5,
}

Part = str | Expression


class SourceWriter(ABC):
    """Writes a function's body. Its variables get their names at the end."""

    def __init__(self) -> None:
        self.listing = Listing()
        self._depth = 1

    @abstractmethod
    def statement(self, statement: Statement) -> None:
        """Write any statement but a Comment, an Assign, an If or an Until."""

    @abstractmethod
    def load(self, load: Load) -> list[Part]: ...

    def length(self, buffer: Buffer) -> str:
        return f"len({buffer.name})"

    def block(self, block: Block) -> None:
        for statement in block:
            match statement:
                case Comment(text):
                    self.line(f"# {text}")
                case Assign(variable, value):
                    self.assign(variable, value)
                case If():
                    self.branch(statement)
                case Until(pointer, end, _, body):
                    self.until(pointer, end, body)
                case _:
                    self.statement(statement)

    def branch(self, statement: If) -> None:
        with self.suite("if ", *tested(statement.condition)):
            self.block(statement.then)
        if statement.otherwise:
            with self.suite("else"):
                self.block(statement.otherwise)

    def until(self, pointer: Variable, end: Variable, body: Block) -> None:
        with self.listing.loop(), self.suite("while ", end - pointer):
            self.block(body)

    def assign(self, variable: Variable, *value: Part) -> None:
        self.line(variable, " = ", *value, writes=variable)

    def line(self, *parts: Part, writes: Variable | None = None) -> None:
        """The variable that a line `writes` is its first."""
        margin = "    " * self._depth
        variables = tuple(find(parts, Variable))
        self.listing.add(
            Instruction(
                lambda name: f"{margin}{self._joined(parts, name)}\n",
                writes=variables[:1] if writes is not None else (),
                reads=variables[1:] if writes is not None else variables,
                is_copy=writes is not None and len(parts) == 3 and isinstance(parts[2], Variable),
            )
        )

    @contextmanager
    def suite(self, *header: Part, writes: Variable | None = None) -> Iterator[None]:
        self.line(*header, ":", writes=writes)
        self._depth += 1
        yield
        self._depth -= 1

    def text(self, names: dict[Variable, str]) -> str:
        """The body. Other variables keep their own names, numbered if two are live at once."""
        names, lives = dict(names), self.listing.lives()
        live: list[Variable] = []
        for variable, life in lives.items():
            live = [other for other in live if overlap(lives[other], life)]
            if variable not in names:
                taken = {names[other] for other in live}
                numbered = (f"{variable.name}_{n}" for n in range(2, len(taken) + 2))
                names[variable] = next(n for n in (variable.name, *numbered) if n not in taken)
            live.append(variable)
        return "".join(self.listing.rendered(names))

    def _joined(self, parts: Iterable[Part], name: Locate) -> str:
        return "".join(p if isinstance(p, str) else self._shown(p, name, 0) for p in parts)

    def _shown(self, expression: Expression, name: Locate, least_precedence: int) -> str:
        match expression:
            case Constant(value):
                return str(value) if -(2**30) < value < 2**30 else f"int({value})"
            case Variable():
                return name(expression)
            case Load():
                return self._joined(self.load(expression), name)
            case Length(buffer):
                return self.length(buffer)
            case Binary(operator, left, right):
                rank = _PRECEDENCE[operator]
                sides = self._shown(left, name, rank), self._shown(right, name, rank + 1)
                text = f" {operator} ".join(sides)
                return text if rank >= least_precedence else f"({text})"
        raise NotImplementedError(expression)


def tested(condition: Binary) -> tuple[Part, ...]:
    """A number's own truth is quicker than a comparison with 0."""
    match condition:
        case Binary("==" | "!=" as operator, left, Constant(0)):
            return ("not ", left) if operator == "==" else (left,)
    return (condition,)
