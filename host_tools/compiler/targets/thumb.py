"""The back end for Cortex-M, which writes a whole model as one assembler function.

The function finds its buffers in the plan, a tuple whose items MicroPython passes by address.
"""

from contextlib import nullcontext
from dataclasses import dataclass

from host_tools.compiler import literals
from host_tools.compiler.arena import plan_arena
from host_tools.compiler.code import (
    Answer,
    Assign,
    Block,
    Comment,
    Constant,
    Function,
    If,
    Integers,
    Length,
    Place,
    Point,
    Product,
    Refuse,
    Repeat,
    Saturate,
    Storage,
    Store,
    Type,
    Variable,
)
from host_tools.compiler.pointers import with_pointers
from host_tools.compiler.targets.target import FEW_WEIGHTS, Code, blocks
from host_tools.compiler.targets.thumb_arithmetic import evaluate, operand, saturate
from host_tools.compiler.targets.thumb_assembler import Assembler
from host_tools.compiler.targets.thumb_products import Multiply
from host_tools.compiler.targets.viper import COPY

_LENGTH = 2
_DATA = 3  # the word of an array, bytes or list that points to its data, in .mpy version 6
_NEAR_ITEMS = 32  # that a load can reach from the start of the plan
_FIRST_SUM = 4  # a block's sums are in this register and the next
_FEW_INPUTS = 4  # for which reading any sequence is not worth the bytes of machine code
_FAILS = {"!=": "eq", "<": "ge", "<=": "gt", ">": "le"}

# The plan starts with what the function returns: `outputs`, or else one of a list of labels.
_ANSWERS, _OUTPUTS = 0, 1

# An item of a list is a small integer if its lowest bit is set.
_COPY_LIST = """\
@micropython.asm_thumb
def _unbox(r0, r1):
{unbox}

def _copy(x):
    if type(x) is list and _unbox(x, _values):
        return True
"""

# `| 0` refuses a float, and makes a bool an integer.
_COPY_THROUGH_LIST = """\
    i = 0
    for value in x:
        items[i] = value | 0
        i += 1
    return _unbox(items, _values)
"""

_ALIGNED = """\
@micropython.asm_thumb
def _is_odd(r0):
    lsl(r0, r0, 31)


# Bytes that are frozen, or in ROMFS, may be at any address.
def _aligned(data):
    return bytearray(data) if _is_odd(data) else data
"""


@dataclass(frozen=True)
class Thumb:
    multiply: type[Multiply]

    @property
    def value_type(self) -> Type:
        return self.multiply.value_type

    def translate(self, function: Function) -> Code:
        writer, count = _Writer(function, self.multiply), function.values.count
        body = writer.function()
        data = f"_values = {literals.scratch(writer.arena.size, function.values.type)}\n"
        copy = _COPY_LIST.format(unbox=literals.indent(self._unbox(count)))
        if count > _FEW_INPUTS:
            copy += "    return _copy_any(x)\n\n\n" + COPY.format(name="_copy_any", count=count)
        else:
            data += f"items = [0] * {count}\n"
            copy += _COPY_THROUGH_LIST
        plan = f"_plan = {literals.bracketed(writer.plan[1:])}\n"
        run = f"@micropython.asm_thumb\ndef _run(r0, r1) -> object:\n{literals.indent(body)}"
        helpers = [copy, _ALIGNED] if writer.aligns else [copy]
        text = "\n\n".join([data, *helpers, plan, run])
        plans = "(list(labels),) + _plan", "(outputs,) + _plan"
        return Code(text, *plans, is_native=True, is_small=count <= _FEW_INPUTS)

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


class _Writer:
    def __init__(self, function: Function, multiply: type[Multiply]) -> None:
        self.source, self.multiply = function, multiply
        self.asm = Assembler(multiply.wide)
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
        self._block(with_pointers(self.source.body, auto_advance=True))
        self._return(self._plan_at, _OUTPUTS)
        asm.place(self._leave)
        self._block(with_pointers(self.source.check, auto_advance=False))
        asm.move(asm.in_register(0), self._result)
        return asm.text()

    def _block(self, block: Block) -> None:
        asm = self.asm
        for statement in block:
            match statement:
                case Comment(text):
                    asm.comment(text)
                case Assign(variable, value):
                    evaluate(asm, value, variable)
                case Store(place, value):
                    asm.store(place, evaluate(asm, value))
                case Point(pointer, place):
                    self._point(pointer, place)
                case Saturate():
                    saturate(asm, statement)
                case If():
                    self._if(statement)
                case Repeat(pointer, distance, body):
                    with asm.until_advanced(pointer, distance):
                        self._block(body)
                case Product():
                    self._product(statement)
                case Refuse():
                    self._return(self._plan_at, self.plan.index("inputs"))
                case Answer(choice):
                    self._answer(choice)
                case _:
                    raise NotImplementedError(statement)

    def _if(self, statement: If) -> None:
        asm, condition = self.asm, statement.condition
        left = condition.left
        if isinstance(left, Length):
            left = self._word(self._item(self.plan.index(left.buffer.name)), _LENGTH)
        asm.compare(evaluate(asm, left), operand(asm, condition.right))
        done = asm.label("done")
        with asm.unless(_FAILS[condition.operator]):
            self._block(statement.then)
            if statement.otherwise:
                asm.branch("", done)
        if statement.otherwise:
            self._block(statement.otherwise)
            asm.place(done)

    # ---- The plan

    def _word(self, pointer: Variable, offset: int) -> Variable:
        word = Variable("word")
        self.asm.load(word, Place(pointer, Type.I32, offset))
        return word

    def _data(self, of_object: Variable) -> Variable:
        return self._word(of_object, _DATA)

    def _item(self, number: int) -> Variable:
        near = Variable("items")
        self.asm.offset(near, self._plan_at, 4 * (number - number % _NEAR_ITEMS))
        return self._word(near, number % _NEAR_ITEMS)

    def _point(self, pointer: Variable, place: Place) -> None:
        base, offset = place.base, place.offset * place.type.size
        if isinstance(base, Variable):
            start = base
        elif base.storage == Storage.SCRATCH:
            start, offset = self._arena_at, offset + self.arena.offsets[base]
        else:
            item = literals.table(base) if base.storage == Storage.TABLE else base.name
            if item not in self.plan:
                self.plan.append(item)
            start = self._data(self._item(self.plan.index(item)))
        self.asm.offset(pointer, start, offset)

    def _answer(self, choice: Variable) -> None:
        asm, plan = self.asm, Variable("plan")
        asm.move(plan, self._plan_at)
        answers = self._word(plan, _ANSWERS)
        asm.compare(answers, self._word(plan, _OUTPUTS))
        with asm.unless("eq"):
            self._return(evaluate(asm, self._data(answers) + (choice << 2)), 0)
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
        self._point(sums, product.sums)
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
        self._point(values, product.values)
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
        self._point(values, product.values)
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
