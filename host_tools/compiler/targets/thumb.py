"""The back end for Cortex-M, which writes a whole model as one assembler function.

The function finds its buffers in the plan, a tuple whose items MicroPython passes by address.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass

from host_tools.compiler import literals
from host_tools.compiler.arena import plan_arena
from host_tools.compiler.code import (
    Answer,
    Block,
    Buffer,
    Constant,
    Expression,
    Fetch,
    Function,
    Integers,
    Length,
    Place,
    Product,
    Refuse,
    Statement,
    Storage,
    Type,
    Variable,
    find,
)
from host_tools.compiler.machine import Machine
from host_tools.compiler.pointers import with_pointers
from host_tools.compiler.targets.target import (
    ALIGNED,
    DATA_WORD,
    FEW_WEIGHTS,
    LENGTH_WORD,
    Code,
    Routine,
    blocks,
)
from host_tools.compiler.targets.thumb_arithmetic import evaluate
from host_tools.compiler.targets.thumb_assembler import Assembler
from host_tools.compiler.targets.thumb_products import Multiply
from host_tools.compiler.targets.thumb_writer import StepWriter, Writer
from host_tools.compiler.targets.viper import COPY, Viper

_NEAR_ITEMS = 32  # that a load can reach from the start of the plan
_FIRST_SUM = 4  # a block's sums are in this register and the next
_FEW_INPUTS = 4  # for which reading any sequence is not worth the bytes of machine code

# The plan starts with what the function returns: `outputs`, or else one of a list of labels.
_ANSWERS, _OUTPUTS = 0, 1

# An item of a list is a small integer if its lowest bit is set.
_UNBOX = """\
@micropython.asm_thumb
def _unbox(r0, r1):
{unbox}

"""

# `| 0` refuses a float, and makes a bool an integer.
_COPY_THROUGH_LIST = """\
def _copy(x):
    i = 0
    for value in x:
        items[i] = value | 0
        i += 1
    return _unbox(items, _values)
"""

_IS_ODD = """\
@micropython.asm_thumb
def _is_odd(r0):
    lsl(r0, r0, {spare_bits})
"""


@dataclass(frozen=True)
class Thumb:
    multiply: type[Multiply]
    machine: Machine
    is_odd = _IS_ODD.format(spare_bits=30)

    @property
    def value_type(self) -> Type:
        return self.multiply.value_type

    def translate(self, function: Function) -> Code:
        writer, count = _Writer(function, self.multiply), function.values.count
        body = writer.function()
        data = f"_values = {literals.scratch(writer.arena.size, function.values.type)}\n"
        copy = _UNBOX.format(unbox=literals.indent(self._unbox(count)))
        if count > _FEW_INPUTS:
            copy += COPY.format(count=count)
        else:
            data += f"items = [0] * {count}\n"
            copy += _COPY_THROUGH_LIST
        plan = f"_plan = {literals.bracketed(writer.plan[1:])}\n"
        run = f"@micropython.asm_thumb\ndef _run(r0, r1) -> object:\n{literals.indent(body)}"
        helpers = [copy, _IS_ODD.format(spare_bits=31), ALIGNED] if writer.aligns else [copy]
        text = "\n\n".join([data, *helpers, plan, run])
        return Code(
            text,
            "({answers},) + _plan",
            is_small=count <= _FEW_INPUTS,
            copy_list="_unbox(x, _values)",
        )

    def step(self, name: str, body: Block, offsets: Mapping[Buffer, int]) -> Routine:
        if any(find(body, Fetch)):  # only viper can ask an object for an item
            return Viper(32).step(name, body, offsets)
        writer = StepWriter(Assembler(self.multiply.wide, self.multiply.has_dsp), offsets)
        text = literals.indent(writer.text(body, refuses=any(find(body, Refuse))))
        return Routine(f"@micropython.asm_thumb\ndef {name}(r0, r1, r2, r3):\n{text}")

    def _unbox(self, count: int) -> str:
        asm = Assembler(self.multiply.wide)
        items, words, item = asm.in_register(0), asm.in_register(1), Variable("item")
        refuse = asm.label("refuse")
        with asm.until_advanced(items, 4 * count):
            asm.load_many(items, [item])
            asm.op("asr", item, item, 1)
            asm.branch("cc", refuse)
            asm.store_many(words, [item])
        asm.place(refuse)
        asm.comment("Only a full run leaves the carry set")
        result = asm.in_register(0)
        asm.constant(result, 0)
        asm.update("adc", result, result)
        return asm.text()


class _Writer(Writer):
    def __init__(self, function: Function, multiply: type[Multiply]) -> None:
        super().__init__(Assembler(multiply.wide))
        self.source, self.multiply = function, multiply
        self.arena = plan_arena(function)
        self.plan = ["answers", "outputs", "_values", "inputs"]  # an expression for each item
        self.aligns = False  # whether the plan needs _aligned
        self._plan_at, self._arena_at = Variable("plan"), Variable("arena")
        self._leave, self._result = self.asm.label("leave"), Variable("result")

    def function(self) -> str:
        asm = self.asm
        given, plan = asm.in_register(0), asm.in_register(1)
        asm.move(self.source.given, given)
        asm.move(self._plan_at, plan)
        asm.move(self._arena_at, self._data(self._item(self.plan.index("_values"))))
        self.block(with_pointers(self.source.body, asm.advancing))
        self._return(self._plan_at, _OUTPUTS)
        asm.place(self._leave)
        self.block(with_pointers(self.source.check))
        asm.move(asm.in_register(0), self._result)
        return asm.text()

    def special(self, statement: Statement) -> None:
        match statement:
            case Product():
                self._product(statement)
            case Refuse():
                self._return(self._plan_at, self.plan.index("inputs"))
            case Answer():
                self._answer(statement)
            case _:
                raise NotImplementedError(statement)

    def value(self, expression: Expression) -> Variable:
        if isinstance(expression, Length):
            return self._word(self._item(self.plan.index(expression.buffer.name)), LENGTH_WORD)
        return super().value(expression)

    # ---- The plan

    def _word(self, pointer: Variable, offset: int) -> Variable:
        word = Variable("word")
        self.asm.load(word, Place(pointer, Type.I32, offset))
        return word

    def _data(self, of_object: Variable) -> Variable:
        return self._word(of_object, DATA_WORD)

    def _item(self, number: int) -> Variable:
        if self.asm.wide:
            return self._word(self._plan_at, number)
        near = Variable("items")
        self.asm.offset(near, self._plan_at, 4 * (number - number % _NEAR_ITEMS))
        return self._word(near, number % _NEAR_ITEMS)

    def start_of(self, buffer: Buffer) -> tuple[Variable, int]:
        if buffer.storage == Storage.SCRATCH:
            return self._arena_at, self.arena.offsets[buffer]
        item = literals.table(buffer) if buffer.storage == Storage.TABLE else buffer.name
        if item not in self.plan:
            self.plan.append(item)
        return self._data(self._item(self.plan.index(item))), 0

    def _answer(self, answer: Answer) -> None:
        asm, plan = self.asm, Variable("plan")
        asm.move(plan, self._plan_at)
        answers = self._word(plan, _ANSWERS)
        asm.compare(answers, self._word(plan, _OUTPUTS))
        with asm.unless("eq"):
            if answer.is_class:
                self._return(evaluate(asm, self._data(answers) + (answer.value << 2)), 0)
            else:  # a small integer's object has its lowest bit set
                evaluate(asm, (answer.value << 1) + 1, self._result)
            asm.branch("", self._leave)

    def _return(self, objects: Variable, number: int) -> None:
        near = Variable("objects")
        self.asm.move(near, objects)
        self.asm.load(self._result, Place(near, Type.I32, number))

    # ---- Products

    def _product(self, product: Product) -> None:
        asm, multiply = self.asm, self.multiply(self.asm, product)
        weights = blocks(product.weights, multiply.columns)
        first_item = self._add_to_plan(product, multiply, weights)
        start = self._start_of_sums(product, multiply)
        sums, item = Variable("sums"), Variable("item")
        self.point(sums, product.sums)
        if len(weights) == 1:
            self._block_of_units(
                product, multiply, self._item(first_item), start, sums, weights.shape[1]
            )
            return
        asm.offset(item, self._plan_at, 4 * first_item)
        with asm.until_advanced(item, 4 * len(weights)):
            block = Variable("block")
            asm.load_many(item, [block])
            self._block_of_units(product, multiply, block, start, sums, weights.shape[1])

    def _add_to_plan(self, product: Product, multiply: Multiply, weights: Integers) -> int:
        """Each block is an object of its own, so that a heap in pieces can hold a large layer."""
        stored = weights if multiply.kind.is_signed else weights + 2**product.bits
        items = [literals.packed(multiply.order(block), multiply.kind) for block in stored]
        if multiply.kind.size > 1 and not multiply.wide:
            # A small copy is aligned, and takes less than the code to avoid it.
            copier = "bytearray" if product.weights.size <= FEW_WEIGHTS else "_aligned"
            self.aligns |= copier == "_aligned"
            items = [copier + literals.bracketed([item]) for item in items]
        self.plan += items
        return len(self.plan) - len(items)

    def _start_of_sums(self, product: Product, multiply: Multiply) -> Variable | None:
        """For unsigned weights, minus what the 2 ** bits in each will add."""
        if multiply.kind.is_signed:
            return None
        asm = self.asm
        values, value, total, start = map(Variable, ("values", "value", "total", "start"))
        self.point(values, product.values)
        asm.constant(total, 0)
        with asm.until_advanced(values, 4 * multiply.columns):
            asm.load_many(values, [value])
            asm.op("sub", total, total, value)
        asm.op("lsl", start, total, product.bits)
        return start

    def _block_of_units(
        self,
        product: Product,
        multiply: Multiply,
        block: Variable,
        start: Variable | None,
        sums: Variable,
        units: int,
    ) -> None:
        asm, weights, values = self.asm, self._data(block), Variable("values")
        self.point(values, product.values)
        totals = [asm.in_register(_FIRST_SUM + unit) for unit in range(units)]
        evaluate(asm, Constant(0) if start is None else start, totals[0])
        for total in totals[1:]:
            asm.move(total, totals[0])
        turns, rest = divmod(multiply.columns, multiply.group)
        if turns:
            distance = turns * multiply.group * multiply.value_type.size
            with asm.until_advanced(values, distance) if turns > 1 else nullcontext():
                multiply.add(multiply.group, totals, weights, values)
                asm.update("add", weights, multiply.group * units * multiply.kind.size)
        if rest:
            multiply.add(rest, totals, weights, values)
        asm.store_many(sums, totals)
