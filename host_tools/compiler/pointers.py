"""A pass for targets that have pointers: loops move those, in place of counting an index."""

from collections.abc import Iterator
from dataclasses import replace

from host_tools.compiler.code import (
    Assign,
    Block,
    Buffer,
    Constant,
    For,
    If,
    Load,
    Place,
    Point,
    Repeat,
    Statement,
    Store,
    Type,
    Variable,
    find,
    rewrite,
)

_Stream = tuple[Buffer | Variable, Type, tuple[tuple[Variable, int], ...]]


def with_pointers(block: Block, auto_advance: bool) -> Block:
    """The same code with a Repeat for each For, and each Load assigned to a variable of its own.

    `auto_advance` says that the target can move a pointer on as it loads or stores.
    """
    statements: list[Statement] = []
    for statement in block:
        match statement:
            case For(index, count, body):
                statements += _walked(index, count, with_pointers(body, auto_advance), auto_advance)
            case If(condition, then, otherwise):
                branches = (with_pointers(branch, auto_advance) for branch in (then, otherwise))
                statements.append(If(condition, *branches))
            case Assign(value=Load()):
                statements.append(statement)
            case _:
                statements += _with_loads_first(statement)
    return tuple(statements)


def _with_loads_first(statement: Statement) -> list[Statement]:
    loads: list[Statement] = []

    def assigned(load: Load) -> Variable:
        variable = Variable("loaded")
        loads.append(Assign(variable, load))
        return variable

    rest = rewrite(statement, Load, assigned)
    return [*loads, rest]


def _walked(index: Variable, count: int, body: Block, auto_advance: bool) -> Iterator[Statement]:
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
            starts.append(Point(pointer, Place(place.base, place.type, 0, tuple(strides.items()))))
        return Place(pointers[stream], place.type, place.offset)

    body = rewrite(body, Place, through_pointer)
    yield from starts
    if count == 1:
        yield from body
        return
    for pointer, step in steps.items():
        body = (auto_advance and _advancing(body, pointer, step)) or (
            *body,
            Assign(pointer, pointer + step),
        )
    if not steps:  # no place depends on the index, so count the turns
        turns = Variable("turns")
        yield Assign(turns, Constant(0))
        body, steps = (*body, Assign(turns, turns + 1)), {turns: 1}
    pointer, step = next(iter(steps.items()))
    yield Repeat(pointer, count * step, body)


def _advancing(body: Block, pointer: Variable, step: int) -> Block | None:
    """The body with its loads and stores moving the pointer, if they go through a step in order."""
    uses = [
        (n, place) for n, s in enumerate(body) for place in find(s, Place) if place.base is pointer
    ]
    offsets = [place.offset for _, place in uses]
    is_plain = all(isinstance(body[number], Assign | Store) for number, _ in uses)
    whole_step = list(range(step // uses[0][1].type.size))
    if not is_plain or offsets != sorted(offsets) or sorted(set(offsets)) != whole_step:
        return None
    statements = list(body)
    for (number, place), following in zip(uses, [*offsets[1:], None], strict=True):
        moved = replace(place, offset=0, advances=following != place.offset)
        statements[number] = _with_place(body[number], place, moved)
    return tuple(statements)


def _with_place(statement: Statement, old: Place, new: Place) -> Statement:
    return rewrite(statement, Place, lambda place: new if place == old else place)
