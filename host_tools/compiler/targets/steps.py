"""A graph's step for a back end that writes instructions."""

from collections.abc import Mapping
from dataclasses import replace

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Block,
    Buffer,
    Expression,
    Jump,
    Label,
    Place,
    Point,
    Refuse,
    Statement,
    Storage,
    Type,
    Variable,
    expanded,
    rewrite,
)
from host_tools.compiler.pointers import with_pointers


def addressed(
    block: Block,
    starts: Mapping[Storage, Variable],
    offsets: Mapping[Buffer, int],
    advancing: tuple[int, ...],
) -> Block:
    """With a pointer in place of each buffer. `starts` has the address of each argument."""

    def pointed(statement: Statement) -> Block | None:
        match statement:
            case Point(pointer, Place(Buffer() as buffer, kind, offset)):
                distance = offset * kind.size
                distance += 0 if buffer.storage == Storage.GIVEN else offsets[buffer]
                return (Point(pointer, Place(starts[buffer.storage], Type.U8, distance)),)
        return None

    return expanded(with_pointers(block, advancing), pointed)


def with_tables_as_arguments(reader: Block, zooms: Buffer, centres: Buffer) -> Block:
    """A reader, for a step that takes its zooms as the weights and its centres as the table."""
    storages = {zooms: Storage.WEIGHTS, centres: Storage.TABLE}
    return rewrite(reader, Buffer, lambda b: replace(b, storage=storages.get(b, b.storage)))


def leaving_for(refused: Label, body: Block) -> Block:
    return expanded(body, lambda step: (Jump(refused),) if isinstance(step, Refuse) else None)


def ending(code: Builder, refused: Label, yes: Expression, no: Expression) -> Variable:
    """The result of a step that has come to its end, or else has jumped to `refused`."""
    result, done = code.let("result", yes), Label("done")
    code.add(Jump(done), refused)
    code.assign(result, no)
    code.add(done)
    return result
