"""A network's function for a back end that writes instructions. Its buffers are in a plan."""

from collections.abc import Callable

from host_tools.compiler import literals
from host_tools.compiler.arena import plan_arena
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
    expanded,
    rewrite,
)
from host_tools.compiler.pointers import with_pointers
from host_tools.compiler.targets.objects import DATA_WORD, LENGTH_WORD, Plan, boxed, data_of, word
from host_tools.compiler.targets.products import Multiplier
from host_tools.compiler.targets.target import ALIGNED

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
        self._alignment = 1  # that `_aligned` must give, if the plan needs it

    @property
    def values(self) -> str:
        """The definition of the arena."""
        return f"_values = {literals.scratch(self._arena.size, self._function.values.type)}\n"

    def helpers(self, is_odd: Callable[[int], str]) -> list[str]:
        """The definitions that the plan's weights need."""
        return [is_odd(self._alignment), ALIGNED] if self._alignment > 1 else []

    def open(self, code: Builder) -> None:
        """Once the plan's pointer is set."""
        code.add(Point(self._arena_at, data_of(code, self.plan["_values"])))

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
        return expanded(with_pointers(block, advancing), self._pointed)

    def _spelt_out(self, statement: Statement) -> Block | None:
        code = Builder()
        match statement:
            case Product():
                multiplier = self._multiplier(statement)
                multiplier.write(code, self.plan.add_run(self._literals(multiplier)))
            case Answer():
                self._answer(code, statement)
            case If(Binary(left=Length())):

                def length(of: Length) -> Load:
                    return word(code.let("object", self.plan[of.buffer.name]), LENGTH_WORD)

                code.add(rewrite(statement, Length, length))
            case _:
                return None
        return code.block

    def _literals(self, multiplier: Multiplier) -> list[str]:
        blocks = [literals.packed(multiplier.order(b), multiplier.kind) for b in multiplier.blocks]
        if multiplier.alignment == 1:
            return blocks
        # A small copy is aligned, and takes less than the code to avoid it.
        if not multiplier.is_few:
            self._alignment = max(self._alignment, multiplier.alignment)
        copier = "bytearray" if multiplier.is_few else "_aligned"
        return [copier + literals.bracketed([block]) for block in blocks]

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
                if buffer.storage == Storage.SCRATCH:
                    distance += self._arena.offsets[buffer]
                    code.add(Point(pointer, Place(self._arena_at, Type.U8, distance)))
                else:
                    is_table = buffer.storage == Storage.TABLE
                    item = self.plan[literals.table(buffer) if is_table else buffer.name]
                    code.assign(pointer, word(code.let("object", item), DATA_WORD) + distance)
                return code.block
        return None
