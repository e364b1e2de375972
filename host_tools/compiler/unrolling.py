"""A pass for a network in machine code: a small loop does several turns at once."""

from collections import Counter
from dataclasses import replace

from host_tools.compiler.code import (
    Assign,
    Block,
    For,
    If,
    Place,
    Saturate,
    Statement,
    Store,
    Variable,
    expanded,
    find,
    rewrite,
)

_FEWEST_TURNS = 16  # that are worth the bytes
_MOST_COPIES, _MOST_STATEMENTS = 4, 100


def unrolled(block: Block) -> Block:
    everywhere = Counter(find(block, Variable))

    def change(loop: Statement) -> Block | None:
        if not isinstance(loop, For) or loop.count < _FEWEST_TURNS or not _is_plain(loop.body):
            return None
        most = min(_MOST_COPIES, _MOST_STATEMENTS // (1 + len(list(find(loop.body, Assign)))) or 1)
        own = {v for v, uses in Counter(find(loop.body, Variable)).items() if uses == everywhere[v]}
        turns, rest = divmod(loop.count, copies := _copies(loop.count, most))
        body = [_turn(loop, own, at, copies) for at in range(copies)]
        after = [_turn(loop, own, turns * copies + at, 0) for at in range(rest)]
        return For(loop.index, turns, sum(body, ())), *sum(after, ())

    return expanded(block, change)


def _is_plain(body: Block) -> bool:
    return all(
        _is_plain(statement.then + statement.otherwise)
        if isinstance(statement, If)
        else isinstance(statement, Assign | Store | Saturate)
        for statement in body
    )


def _copies(count: int, most: int) -> int:
    """The most that leave at most one turn over."""
    return max(copies for copies in range(1, most + 1) if count % copies < 2)


def _turn(loop: For, own: set[Variable], number: int, copies: int) -> Block:
    """One of the copies. Its variables are new, so that each needs a register only briefly."""
    new = {variable: Variable(variable.name) for variable in own}

    def moved(place: Place) -> Place:
        stride = dict(place.strides).get(loop.index, 0)
        strides = ((i, step * copies if i is loop.index else step) for i, step in place.strides)
        kept = tuple((index, step) for index, step in strides if step)
        return replace(place, offset=place.offset + number * stride, strides=kept)

    return rewrite(rewrite(loop.body, Place, moved), Variable, lambda v: new.get(v, v))
