"""A pass for a network in machine code: a small loop does several turns at once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from host_tools.compiler.code import (
    AddLong,
    Assign,
    Binary,
    Block,
    For,
    If,
    Place,
    Saturate,
    Statement,
    Store,
    Variable,
    find,
    rewrite,
)

_TURN_OPERATIONS = 4  # about, to move a loop's pointers and branch
_LEAST_SAVING = 0.005  # of the whole function's operations, that is worth the bytes
_FEWEST_TURNS = 16
_MOST_COPIES, _MOST_OPERATIONS = 4, 110


def unrolled(block: Block) -> Block:
    everywhere, least_saving = Counter(find(block, Variable)), _LEAST_SAVING * _operations(block)

    def changed(block: Block, runs: int) -> Iterator[Statement]:
        for statement in block:
            match statement:
                case For(_, count, body) if count >= _FEWEST_TURNS and _is_plain(body):
                    copies = _copies(
                        count, min(_MOST_COPIES, _MOST_OPERATIONS // _operations(body))
                    )
                    pays = runs * count * _TURN_OPERATIONS * (1 - 1 / copies) >= least_saving
                    yield from _repeated(statement, copies, everywhere) if pays else [statement]
                case For(_, count, body):
                    yield replace(statement, body=tuple(changed(body, runs * count)))
                case If(condition, then, otherwise):
                    yield If(condition, *(tuple(changed(part, runs)) for part in (then, otherwise)))
                case _:
                    yield statement

    return tuple(changed(block, 1))


def _operations(block: Block) -> int:
    """About how many are run."""
    total = 0
    for statement in block:
        match statement:
            case For(_, count, body):
                total += count * _operations(body)
            case If(_, then, otherwise):
                total += 1 + max(_operations(then), _operations(otherwise))
            case _:
                total += sum(1 for kind in (Binary, Place, Saturate) for _ in find(statement, kind))
    return max(total, 1)


def _repeated(loop: For, copies: int, everywhere: Counter[Variable]) -> Block:
    own = {v for v, uses in Counter(find(loop.body, Variable)).items() if uses == everywhere[v]}
    turns, rest = divmod(loop.count, copies)
    body = [_turn(loop, own, at, copies) for at in range(copies)]
    after = [_turn(loop, own, turns * copies + at, 0) for at in range(rest)]
    return For(loop.index, turns, sum(body, ())), *sum(after, ())


def _is_plain(body: Block) -> bool:
    return all(
        _is_plain(statement.then + statement.otherwise)
        if isinstance(statement, If)
        else isinstance(statement, Assign | Store | Saturate | AddLong)
        for statement in body
    )


def _copies(count: int, most: int) -> int:
    """The most that leave at most one turn over."""
    return max(copies for copies in range(1, max(most, 1) + 1) if count % copies < 2)


def _turn(loop: For, own: set[Variable], number: int, copies: int) -> Block:
    """One of the copies. Its variables are new, so that each needs a register only briefly."""
    new = {variable: Variable(variable.name) for variable in own}

    def moved(place: Place) -> Place:
        stride = dict(place.strides).get(loop.index, 0)
        strides = ((i, step * copies if i is loop.index else step) for i, step in place.strides)
        kept = tuple((index, step) for index, step in strides if step)
        return replace(place, offset=place.offset + number * stride, strides=kept)

    return rewrite(rewrite(loop.body, Place, moved), Variable, lambda v: new.get(v, v))
