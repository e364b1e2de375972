"""Writing the low-level form a statement at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from host_tools.compiler.code import (
    Assign,
    Binary,
    Block,
    Expression,
    For,
    If,
    Jump,
    Label,
    Place,
    Point,
    Saturate,
    Statement,
    Store,
    Strides,
    Until,
    Variable,
    expression,
)


def merged(shape: Sequence[int], *layouts: Sequence[int]) -> list[tuple[int, tuple[int, ...]]]:
    """Each axis's count and strides, without those of one, and joined where all layouts run on."""
    axes: list[tuple[int, tuple[int, ...]]] = []
    for count, *strides in zip(shape, *layouts, strict=True):
        if count == 1:
            continue
        if axes and axes[-1][1] == tuple(count * stride for stride in strides):
            count *= axes.pop()[0]
        axes.append((count, tuple(strides)))
    return axes


class Builder:
    def __init__(self) -> None:
        self._statements: list[Statement] = []
        self._outermost = self._statements

    @property
    def block(self) -> Block:
        return tuple(self._statements)

    def add(self, *statements: Statement) -> None:
        self._statements += statements

    def let(self, name: str, value: Expression | int) -> Variable:
        """A new variable."""
        variable = Variable(name)
        self.assign(variable, value)
        return variable

    def held(self, name: str, number: int) -> Variable:
        """A constant that is set before all the loops that are open."""
        variable = Variable(name)
        self._outermost.append(Assign(variable, expression(number)))
        return variable

    def pointer(self, place: Place) -> Place:
        """The same place, by way of a new pointer."""
        pointer = Variable("pointer")
        self.add(Point(pointer, place))
        return Place(pointer, place.type)

    def advance(self, place: Place, count: int) -> None:
        self.add(Point(place.pointer, place.moved(count)))

    def assign(self, variable: Variable, value: Expression | int) -> None:
        self.add(Assign(variable, self._computed_once(expression(value))))

    def store(self, place: Place, value: Expression | int) -> None:
        self.add(Store(place, self._computed_once(expression(value))))

    def clamp(self, variable: Variable, low: Expression | int, high: Expression | int) -> None:
        with self.when(variable < low):
            self.assign(variable, low)
        with self.when(variable > high):
            self.assign(variable, high)

    def saturated(self, name: str, value: Expression, bits: int, signed: bool) -> Variable:
        variable = self.let(name, value)
        self.add(Saturate(variable, bits, signed))
        return variable

    def jump_if(self, condition: Binary, label: Label) -> None:
        self.add(If(condition, (Jump(label),)))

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
    def until_zero(self, counter: Variable) -> Iterator[None]:
        """Each turn must add 1 to the counter."""
        zero = self.let("zero", 0)
        with self._nested() as body:
            yield
        self.add(Until(counter, zero, 1, tuple(body)))

    @contextmanager
    def over(self, shape: Sequence[int], *layouts: Sequence[int]) -> Iterator[list[Strides]]:
        """The fewest loops over a shape. A layout has a stride for each axis, and gets Strides."""
        with ExitStack() as loops:
            axes = [(loops.enter_context(self.each(n)), s) for n, s in merged(shape, *layouts)]
            yield [
                tuple((index, strides[at]) for index, strides in axes if strides[at])
                for at in range(len(layouts))
            ]

    @contextmanager
    def until(self, place: Place, end: Place, step: int) -> Iterator[None]:
        """Each turn ends by moving the place on by `step` numbers."""
        with self._nested() as body:
            yield
            self.advance(place, step)
        self.add(Until(place.pointer, end.pointer, step * place.type.size, tuple(body)))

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
