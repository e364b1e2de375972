"""A network's function for a back end that writes instructions. Its buffers are in a plan."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from host_tools.compiler import literals
from host_tools.compiler.arena import plan_arena, size_of
from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Answer,
    Binary,
    Block,
    Buffer,
    Expression,
    Function,
    If,
    Jump,
    Label,
    Length,
    Load,
    Place,
    Point,
    Product,
    Refuse,
    Statement,
    Storage,
    Type,
    Variable,
    constants,
    expanded,
    rewrite,
)
from host_tools.compiler.pointers import with_pointers
from host_tools.compiler.targets.objects import DATA_WORD, LENGTH_WORD, Plan, boxed, data_of, word
from host_tools.compiler.targets.products import Multiplier
from host_tools.compiler.targets.target import ALIGNED
from host_tools.compiler.unrolling import unrolled

_SMALL_ARENA = 1024  # bytes, up to which tables join it: each then needs no object, and no load

# Given a regressor's one result and the plan's first item, what to return.
Finish = Callable[[Builder, Expression, Variable], Expression]


class Network:
    """The plan's "answers" are `outputs`, a list of labels, or what `finish` needs."""

    def __init__(
        self, function: Function, multiplier: type[Multiplier], plan: Plan, finish: Finish
    ) -> None:
        self._function, self._multiplier, self._finish = function, multiplier, finish
        self._arena, self._arena_at = plan_arena(function), Variable("arena")
        self.plan, self.result, self.leave = plan, Variable("result"), Label("leave")
        self._offsets, self._tables = dict(self._arena.offsets), b""
        learning = function.learning  # whose numbers are used too often to look up each time
        self._held = {learning.numbers: Variable("numbers")} if learning else {}
        self._alignment = 1  # that `_aligned` must give, if the plan needs it

    @property
    def values(self) -> str:
        """The definition of the arena."""
        kind, size = self._function.values.type, self._arena.size
        if not self._tables:
            return f"_values = {literals.scratch(size, kind)}\n"
        contents = f"bytes({size})\n+ {literals.of_bytes(self._tables)}"
        return "_values = array" + literals.bracketed([f'"{kind.value}"', contents]) + "\n"

    def helpers(self, is_odd: Callable[[int], str]) -> list[str]:
        """The definitions that the plan's weights need."""
        return [is_odd(self._alignment), ALIGNED] if self._alignment > 1 else []

    def open(self, code: Builder) -> None:
        """Once the plan's pointer is set."""
        code.add(Point(self._arena_at, data_of(code, self.plan["_values"])))
        for buffer, pointer in self._held.items():
            code.add(Point(pointer, data_of(code, self.plan[buffer.name])))

    def run(self, code: Builder) -> None:
        """With an answer in `result`, it jumps to `leave`. Otherwise the result is `outputs`."""
        code.add(*expanded(self._function.body, self._spelt_out))
        code.assign(self.result, self.plan["outputs"])

    def check(self, refuse: Callable[[Builder], object]) -> Block:
        refuse(refusal := Builder())
        check = expanded(self._function.check, self._spelt_out)
        return expanded(check, lambda step: refusal.block if isinstance(step, Refuse) else None)

    def addressed(self, block: Block, advancing: tuple[int, ...]) -> Block:
        """The whole function, with a pointer in place of each buffer."""
        block = rewrite(block, Buffer, lambda buffer: self._held.get(buffer, buffer))
        return expanded(with_pointers(unrolled(block), advancing), self._pointed)

    def _spelt_out(self, statement: Statement) -> Block | None:
        code = Builder()
        match statement:
            case Product(rows=Place() as rows):
                self._multiplier(statement).write_rows(code, rows)
            case Product():
                self._product(code, self._multiplier(statement))
            case Answer():
                self._answer(code, statement)
            case If(Binary(left=Length())):

                def length(of: Length) -> Load:
                    return word(code.let("object", self.plan[of.buffer.name]), LENGTH_WORD)

                code.add(rewrite(statement, Length, length))
            case _:
                return None
        return code.block

    def _product(self, code: Builder, multiplier: Multiplier) -> None:
        """Unless they are few, each block of weights is an object, to suit a heap in pieces."""
        blocks, kind = np.array(list(map(multiplier.order, multiplier.blocks))), multiplier.kind
        if multiplier.is_few:
            table = replace(constants("weights", blocks, kind), storage=Storage.TABLE)
            multiplier.write(code, lambda block: table.at(block, blocks[0].size))
            return
        items = [literals.packed(block, kind) for block in blocks]
        if multiplier.alignment > 1:
            self._alignment = max(self._alignment, multiplier.alignment)
            items = ["_aligned" + literals.bracketed([item]) for item in items]
        run = self.plan.add_run(items)
        multiplier.write(code, lambda block: data_of(code, Load(run.moved(0, ((block, 1),))), kind))

    def _answer(self, code: Builder, answer: Answer) -> None:
        answers = code.let("answers", self.plan["answers"])
        with code.when(answers.differs_from(self.plan["outputs"])):
            if answer.is_class:
                code.assign(
                    self.result, Load(data_of(code, answers).moved(0, ((answer.value, 1),)))
                )
            else:
                code.assign(self.result, self._finish(code, boxed(answer.value), answers))
            code.add(Jump(self.leave))

    def _pointed(self, statement: Statement) -> Block | None:
        match statement:
            case Point(pointer, Place(Buffer() as buffer, kind, offset)):
                code, distance = Builder(), offset * kind.size
                if (start := self._place_in_arena(buffer)) is not None:
                    distance += start
                    code.add(Point(pointer, Place(self._arena_at, Type.U8, distance)))
                else:
                    is_table = buffer.storage == Storage.TABLE
                    item = self.plan[literals.table(buffer) if is_table else buffer.name]
                    code.assign(pointer, word(code.let("object", item), DATA_WORD) + distance)
                return code.block
        return None

    def _place_in_arena(self, buffer: Buffer) -> int | None:
        end = self._arena.size + len(self._tables)
        is_new_table = buffer.storage == Storage.TABLE and buffer not in self._offsets
        if is_new_table and end + size_of(buffer) <= _SMALL_ARENA:
            self._offsets[buffer] = end
            self._tables += buffer.data.ljust(size_of(buffer), b"\0")
        return self._offsets.get(buffer)
