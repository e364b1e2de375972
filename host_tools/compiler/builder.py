"""Writing the low-level form a statement at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from host_tools.compiler.code import (
    Assign,
    Binary,
    Block,
    Expression,
    For,
    If,
    Place,
    Saturate,
    Statement,
    Store,
    Variable,
    expression,
)


class Builder:
    def __init__(self) -> None:
        self._statements: list[Statement] = []

    @property
    def block(self) -> Block:
        return tuple(self._statements)

    def add(self, statement: Statement) -> None:
        self._statements.append(statement)

    def let(self, name: str, value: Expression | int) -> Variable:
        """A new variable."""
        variable = Variable(name)
        self.assign(variable, value)
        return variable

    def assign(self, variable: Variable, value: Expression | int) -> None:
        self.add(Assign(variable, self._computed_once(expression(value))))

    def store(self, place: Place, value: Expression) -> None:
        self.add(Store(place, self._computed_once(value)))

    def saturated(self, name: str, value: Expression, bits: int, signed: bool) -> Variable:
        variable = self.let(name, value)
        self.add(Saturate(variable, bits, signed))
        return variable

    @contextmanager
    def when(self, condition: Binary) -> Iterator[None]:
        with self._nested() as then:
            yield
        self.add(If(condition, tuple(then)))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Straight after a `when`."""
        branch = self._statements.pop()
        assert isinstance(branch, If)
        with self._nested() as otherwise:
            yield
        self.add(replace(branch, otherwise=tuple(otherwise)))

    @contextmanager
    def each(self, count: int) -> Iterator[Variable]:
        index = Variable("i")
        with self._nested() as body:
            yield index
        self.add(For(index, count, tuple(body)))

    @contextmanager
    def _nested(self) -> Iterator[list[Statement]]:
        outer, self._statements = self._statements, []
        yield self._statements
        self._statements = outer

    def _computed_once(self, whole: Expression) -> Expression:
        """Traced arithmetic may use a result several times: give each such result a variable."""
        uses: Counter[Expression] = Counter()
        rebuilt: dict[Expression, Expression] = {}

        def count(node: Expression) -> None:
            uses[node] += 1
            if isinstance(node, Binary) and uses[node] == 1:
                count(node.left)
                count(node.right)

        def rebuild(node: Expression) -> Expression:
            if isinstance(node, Binary) and node not in rebuilt:
                result = Binary(node.operator, rebuild(node.left), rebuild(node.right))
                rebuilt[node] = self.let("part", result) if uses[node] > 1 else result
            return rebuilt.get(node, node)

        count(whole)
        return rebuild(whole)
