"""A pass for targets that have pointers: loops move those, in place of counting an index."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from host_tools.compiler.code import (
    Assign,
    Block,
    Buffer,
    Call,
    Constant,
    Expression,
    For,
    If,
    Load,
    Place,
    Point,
    Product,
    Repeat,
    Statement,
    Store,
    Strides,
    Type,
    Until,
    Variable,
    find,
    rewrite,
)

_Stream = tuple[Buffer | Variable, Type, Strides]


def with_pointers(block: Block, advancing: Collection[int] = ()) -> Block:
    """The same code with a Repeat for each For, and each Load assigned to a variable of its own.

    `advancing` has the sizes of number for which the target can move a pointer on as it is used.
    """
    return _addressed(_moving(block, advancing))


def _moving(block: Block, advancing: Collection[int]) -> Block:
    statements: list[Statement] = []
    for statement in block:
        match statement:
            case For(index, count, body):
                statements += _walked(index, count, _moving(body, advancing), advancing)
            case If(condition, then, otherwise):
                branches = (_moving(branch, advancing) for branch in (then, otherwise))
                statements.append(If(condition, *branches))
            case Until(body=body):
                statements.append(replace(statement, body=_moving(body, advancing)))
            case Assign(value=Load()) | Call():
                statements.append(statement)
            case _:
                statements += _with_loads_first(statement)
    return tuple(statements)


def _addressed(block: Block) -> Block:
    """Give a pointer to each place that no loop has given one, and work out any index in it."""
    statements: list[Statement] = []

    def point(pointer: Variable, place: Place) -> None:
        if not place.strides:
            statements.append(Point(pointer, place))
            return
        start = place.base
        if isinstance(start, Buffer) or place.offset:
            statements.append(Point(start := Variable("pointer"), replace(place, strides=())))
        terms = (_times(index, stride * place.type.size) for index, stride in place.strides)
        statements.append(Assign(pointer, sum(terms, start)))

    def through_pointer(place: Place) -> Place:
        if isinstance(place.base, Variable) and not place.strides:
            return place
        point(pointer := Variable("pointer"), place)
        return Place(pointer, place.type)

    for statement in block:
        match statement:
            case Repeat(body=body) | Until(body=body):
                statements.append(replace(statement, body=_addressed(body)))
            case If(condition, then, otherwise):
                statements.append(If(condition, _addressed(then), _addressed(otherwise)))
            case Point(pointer, place):
                point(pointer, place)
            case Product():
                statements.append(statement)
            case _:
                statements.append(rewrite(statement, Place, through_pointer))
    return tuple(statements)


def _times(index: Variable, stride: int) -> Expression:
    return index * stride if stride & stride - 1 else index << stride.bit_length() - 1


def _with_loads_first(statement: Statement) -> list[Statement]:
    loads: list[Statement] = []

    def assigned(load: Load) -> Variable:
        variable = Variable("loaded")
        loads.append(Assign(variable, load))
        return variable

    rest = rewrite(statement, Load, assigned)
    return [*loads, rest]


def _walked(
    index: Variable, count: int, body: Block, advancing: Collection[int]
) -> Iterator[Statement]:
    pointers: dict[_Stream, Variable] = {}
    steps: dict[Variable, int] = {}  # in bytes
    starts: list[Statement] = []

    def through_pointer(place: Place) -> Place:
        strides = dict(place.strides)
        if index not in strides:
            return place
        stream = place.base, place.type, place.strides
        if stream not in pointers:
            pointer = pointers[stream] = Variable("pointer")
            steps[pointer] = strides.pop(index) * place.type.size
            start = Place(place.base, place.type, firsts[stream], tuple(strides.items()))
            starts.append(Point(pointer, start))
        return Place(pointers[stream], place.type, place.offset - firsts[stream])

    places = sorted(find(body, Place), key=lambda place: -place.offset)
    firsts = {(place.base, place.type, place.strides): place.offset for place in places}
    body = rewrite(body, Place, through_pointer)
    yield from starts
    if count == 1:
        yield from body
        return
    for pointer, step in steps.items():
        body = _advancing(body, pointer, step, advancing) or (
            *body,
            Assign(pointer, pointer + step),
        )
    if not steps:  # no place depends on the index, so count the turns
        turns = Variable("turns")
        yield Assign(turns, Constant(0))
        body, steps = (*body, Assign(turns, turns + 1)), {turns: 1}
    pointer, step = next(iter(steps.items()))
    yield Repeat(pointer, count * step, body)


def _advancing(body: Block, pointer: Variable, step: int, sizes: Collection[int]) -> Block | None:
    """The body with its loads and stores moving the pointer, if they go through a step in order."""
    uses = [
        (n, place) for n, s in enumerate(body) for place in find(s, Place) if place.base is pointer
    ]
    offsets = [place.offset for _, place in uses]
    is_plain = all(isinstance(body[number], Assign | Store) for number, _ in uses)
    size = uses[0][1].type.size
    is_whole_step = len(set(offsets)) == offsets[-1] + 1 == step // size
    if size not in sizes or not is_plain or offsets != sorted(offsets) or not is_whole_step:
        return None
    statements = list(body)
    for (number, place), following in zip(uses, [*offsets[1:], None], strict=True):
        moved = replace(place, offset=0, advances=following != place.offset)
        statements[number] = _with_place(body[number], place, moved)
    return tuple(statements)


def _with_place(statement: Statement, old: Place, new: Place) -> Statement:
    return rewrite(statement, Place, lambda place: new if place == old else place)
