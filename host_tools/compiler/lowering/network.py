"""An integer network, as one function."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    CALL_STEP,
    CALLS_MASK,
    Answer,
    Block,
    Buffer,
    Calling,
    Comment,
    Expression,
    Function,
    Given,
    Length,
    Load,
    Point,
    Product,
    Refuse,
    Statement,
    Storage,
    Type,
    Variable,
)
from host_tools.compiler.lowering.inputs import InputScaling
from host_tools.compiler.lowering.softmax import decayed, highest, in_4096ths
from host_tools.graph.dense import operations as ops
from host_tools.graph.dense.evaluator import hundredth, precise_curve, precise_product
from host_tools.graph.tensors import Graph, Integers, Operation, Tensor

_PRODUCT_OVERRUN = 5  # values
_TABLE_WEIGHTS = 4096  # so that a heap in pieces can hold a large layer

Weights = tuple[Expression, Expression | None]  # a precise weight, and any fine bits of it


def lower(graph: Graph, value_type: Type, calling: Calling = Calling.BY_VIPER) -> Function:
    """`value_type` is how the target's products like their values stored.

    Machine code checks the call itself. Bytecode leaves that to the module, in fewer bytes.
    """
    return Lowering(graph, value_type, calling).function()


class Lowering:
    def __init__(self, graph: Graph, value_type: Type, calling: Calling) -> None:
        self.graph, self.value_type, self.calling = graph, value_type, calling
        self.given = Variable("call")
        self.code = Builder()
        self.inputs = Buffer("inputs", Type.I32, graph.input.size, Storage.GLOBAL)
        is_private = calling == Calling.DIRECT
        self.calls = Buffer(
            "_calls", Type.I32, 1, Storage.SCRATCH if is_private else Storage.GLOBAL
        )
        self.buffers: dict[Tensor, Buffer] = {}
        self.highest: dict[Tensor, tuple[Variable, Variable]] = {}
        self.totals: dict[Operation, Variable] = {}  # of each softmax's exponentials

    def function(self) -> Function:
        scale, *operations = self.graph.operations
        assert isinstance(scale, ops.Scale)
        scaling = self._scaling(scale)
        if self.calling != Calling.DIRECT:
            self._scale_what_is_given(scaling)
        self.layers(operations)
        function = Function(
            self.code.block, self.given, scaling.values, scaling.centres, scaling.zooms
        )
        if self.calling == Calling.BYTECODE:
            return function
        return replace(
            function,
            results=self.graph.output.size,
            check=self.check(),
            reader=scaling.of_sequence(),
            count=self._count(),
            words_reader=scaling.of_words,
        )

    def is_counted(self) -> bool:
        """Whether `given` has the count of calls in it."""
        return self.calling != Calling.BYTECODE

    def layers(self, operations: list[Operation]) -> None:
        self.operations(operations)
        is_single = not self.graph.choice and self.graph.output.size == 1
        if is_single and self.calling != Calling.BYTECODE:
            result = self.code.let("result", Load(self.buffers[self.graph.output].at()))
            self.code.add(Answer(result, is_class=False))

    def operations(self, operations: list[Operation]) -> None:
        while operations:
            operation = operations.pop(0)
            match operation:
                case ops.Dense():
                    self._dense(operation)
                case ops.PreciseDense():
                    self._precise_dense(operation)
                case ops.Choose():
                    self.code.add(Answer(self._highest(operation.inputs[0])[1]))
                case _:
                    self._loop([operation, *self._fused_with(operation, operations)])

    def _count(self) -> Block:
        code = Builder()
        with code.each(1) as i:
            code.assign(self.given, Load(self.calls.at(i)) + CALL_STEP & CALLS_MASK)
            code.store(self.calls.at(i), self.given)
        return code.block

    def check(self) -> Block:
        code = Builder()
        self.on_a_fault(code, Refuse())
        return code.block

    def on_a_fault(self, code: Builder, statement: Statement) -> None:
        """For when an interrupt has used the buffers, or `inputs` has been resized."""
        calls = code.let("calls", Load(self.calls.at()))
        late = self.given - calls >> 2
        is_direct = self.calling == Calling.DIRECT
        with code.when(self.given.differs_from(calls) if is_direct else late.differs_from(0)):
            # The other call may be another core's, and spoilt too.
            code.store(self.calls.at(), calls + CALL_STEP & CALLS_MASK)
            code.add(statement)
        if self.calling == Calling.BY_VIPER:
            with code.when(Length(self.inputs).differs_from(self.inputs.count)):
                code.add(statement)

    # ---- Buffers

    def _type_for(self, tensor: Tensor) -> Type:
        feeds_product = any(isinstance(op, ops.Dense) for op in self.graph.readers(tensor))
        return self.value_type if feeds_product else Type.I32

    def _spare(self, tensor: Tensor) -> int:
        """A product's last block may have units of zeros, though fewer than there are blocks."""
        return max(_PRODUCT_OVERRUN, min(tensor.size // 4, 15))

    def _buffer_for(self, tensor: Tensor, dying: Buffer | None = None) -> Buffer:
        """A new buffer, or `dying` where the tensor can take its place number for number."""
        kind = self._type_for(tensor)
        if tensor is self.graph.output:
            buffer = Buffer("outputs", Type.I32, tensor.size, Storage.GLOBAL)
        elif dying and dying.type == kind:
            buffer = dying
        else:
            spare = self._spare(tensor) * kind.size
            buffer = Buffer("values", kind, tensor.size, Storage.SCRATCH, spare_bytes=spare)
        self.buffers[tensor] = buffer
        return buffer

    def columns(self, index: Variable, *columns: Integers) -> list[Load]:
        """Each column's constant for this turn of a loop, from one table."""
        contents = tuple(np.column_stack(columns).ravel().tolist())
        table = Buffer("table", Type.I32, len(contents), Storage.TABLE, contents)
        return [Load(table.at(index, len(columns), at)) for at in range(len(columns))]

    # ---- Operations on whole tensors

    def _scaling(self, operation: ops.Scale) -> InputScaling:
        # Whole numbers are copied here before they are scaled, so it has room for a word each.
        size, kind = operation.output.size, self._type_for(operation.output)
        spare = max(size * (4 - kind.size), _PRODUCT_OVERRUN * kind.size)
        values = Buffer("values", kind, size, Storage.SCRATCH, spare_bytes=spare)
        self.buffers[operation.output] = values
        return InputScaling(operation, values)

    def _scale_what_is_given(self, scaling: InputScaling) -> None:
        code = self.code
        code.add(Comment("Scale the inputs"))
        where = code.let("where", self.given & CALL_STEP - 1) if self.is_counted() else self.given
        if self.calling == Calling.BYTECODE:
            with code.when(where > Given.SCALED):
                code.add(*scaling.of_words(scaling.values))
            return
        source = Variable("source")
        with code.when(where > Given.SCALED):
            code.add(Point(source, scaling.values.at()))
            with code.when(where <= Given.INPUTS):  # such a call has yet to be counted
                code.add(*self._count(), Point(source, self.inputs.at()))
            code.add(*scaling.of_words(source))

    def _dense(self, operation: ops.Dense) -> None:
        (units, fan_in), name = operation.weights.shape, operation.output.name.capitalize()
        self._buffer_for(operation.output)
        self.code.add(
            Comment(f"{name}: {units} sums of {fan_in} products"), self.product(operation)
        )

    def product(self, operation: ops.Dense) -> Product:
        values, sums = self.buffers[operation.inputs[0]], self.buffers[operation.output]
        is_rectified = any(
            isinstance(op, ops.Saturate) and op.activation == "relu"
            for op in self.graph.operations
            if op.output is operation.inputs[0]
        )
        return Product(
            sums.at(), values.at(), operation.weights, operation.weight_bits, is_rectified
        )

    def _precise_dense(self, operation: ops.PreciseDense) -> None:
        name, units = operation.output.name.capitalize(), len(operation.weights)
        self._buffer_for(operation.output)
        self.code.add(Comment(f"{name}: {units} precise sums"))
        self.precise_rows(operation)

    def precise_rows(self, operation: ops.PreciseDense) -> None:
        planes = np.dstack([p for p in (operation.weights, operation.fine) if p is not None])
        (units, fan_in, depth), step = planes.shape, max(_TABLE_WEIGHTS // planes[0].size, 1)
        for first in range(0, units, step):
            contents = tuple(planes[first : first + step].ravel().tolist())
            table = Buffer("weights", Type.I16, len(contents), Storage.TABLE, contents)

            def weights(unit: Variable, i: Variable, table: Buffer = table) -> Weights:
                place = table.along(((unit, fan_in * depth), (i, depth)))
                return Load(place), Load(place.moved(1)) if depth > 1 else None

            self.precise_sums(operation, range(first, min(first + step, units)), weights)

    def precise_sums(
        self,
        operation: ops.PreciseDense,
        units: range,
        weights: Callable[[Variable, Variable], Weights],
    ) -> None:
        code = self.code
        values, sums = self.buffers[operation.inputs[0]], self.buffers[operation.output]
        with code.each(len(units)) as unit:
            total = code.let("total", 0)
            with code.each(operation.weights.shape[1]) as i:
                coarse, fine = weights(unit, i)
                weight, value = code.let("weight", coarse), code.let("value", Load(values.at(i)))
                parts = value >> operation.split, value & 2**operation.split - 1
                code.assign(total, precise_product(weight, fine, *parts, operation.dropped) + total)
            code.store(sums.at(unit, offset=units.start), total)

    def _highest(self, x: Tensor) -> tuple[Variable, Variable]:
        """The highest number and its place, found once. A single number competes with a zero."""
        if x not in self.highest:
            self.code.add(Comment("Choose the class"))
            floor = 0 if x.size == 1 else -(2 ** (x.bits + 1))
            self.highest[x] = highest(self.code, self.buffers[x].at(), x.size, floor)
        return self.highest[x]

    # ---- Operations on one number at a time, which share a loop

    def _fused_with(self, first: Operation, waiting: list[Operation]) -> list[Operation]:
        """Take from `waiting` the operations whose input needs no buffer."""
        fused, tensor = [], first.output
        while waiting and isinstance(waiting[0], ops.Elementwise):
            if self.graph.readers(tensor) != waiting[:1]:
                break
            fused.append(waiting.pop(0))
            tensor = fused[-1].output
        return fused

    def _loop(self, operations: list[Operation]) -> None:
        code, first = self.code, operations[0]
        x, result = first.inputs[0], operations[-1].output
        code.add(Comment(", ".join(type(op).__name__.lower() for op in operations).capitalize()))
        source = self.buffers[x]
        is_dying = self.graph.readers(x)[-1] is first
        if isinstance(first, ops.Softmax):
            source = self._exponentials(first, source if is_dying else None)
            is_dying = True
        target = self._buffer_for(result, source if is_dying else None)
        with code.each(x.size) as i:
            value: Expression = Load(source.at(i))
            for operation in operations:
                value = self._apply(operation, value, i)
            code.store(target.at(i), value)

    def _exponentials(self, operation: ops.Softmax, dying: Buffer | None) -> Buffer:
        """The first half of softmax. The loop that divides them by their total is the second."""
        code, (x,) = self.code, operation.inputs
        top, _ = self._highest(x)
        shares = self._buffer_for(Tensor("exponentials", x.shape, 15), dying)
        total = self.totals[operation] = code.let("total", 0)
        with code.each(x.size) as i:
            share = decayed(code, top - Load(self.buffers[x].at(i)))
            code.assign(total, total + share)
            code.store(shares.at(i), share)
        with code.when(total.equals(0)):  # only after an interrupt, but a division would crash
            code.assign(total, 1)
        return shares

    def _apply(self, operation: Operation, x: Expression, index: Variable) -> Expression:
        bits = operation.output.bits
        match operation:
            case ops.Rescale():
                bias, shift = self.bias_and_shift(operation, index)
                return x + bias >> shift
            case ops.PreciseRescale():
                return self._precise_rescale(operation, x, index)
            case ops.Saturate(activation="leaky_relu"):
                return self._leak(self.code.let("value", x), 2**bits - 1)
            case ops.Saturate(activation="linear") if operation.inputs[0].bits <= bits:
                return x
            case ops.Saturate(activation=activation):
                return self.code.saturated("value", x, bits, activation == "linear")
            case ops.Squash():
                return self._squash(operation, self.code.let("value", x))
            case ops.PreciseSquash(activation=activation):
                return precise_curve(activation, self.code.let("value", x))
            case ops.Softmax():
                return in_4096ths(x, self.totals[operation])
            case ops.Offset(offsets=offsets):
                return x + self.columns(index, offsets)[0] if offsets.any() else x
        raise NotImplementedError(operation)

    def bias_and_shift(self, operation: ops.Rescale, index: Variable) -> Sequence[Expression]:
        return self.columns(index, operation.biases, np.minimum(operation.shifts, 31))

    def precise_numbers(
        self, operation: ops.PreciseRescale, index: Variable
    ) -> Sequence[Expression]:
        """The bias, and the operation's `steps`."""
        right, highest, left = operation.steps
        return self.columns(index, operation.biases, np.minimum(right, 31), highest, left)

    def _precise_rescale(
        self, operation: ops.PreciseRescale, x: Expression, index: Variable
    ) -> Expression:
        code = self.code
        bias, right, highest, left = self.precise_numbers(operation, index)
        value = code.let("value", x + bias)
        if operation.activation != "linear":
            with code.when(value < 0):
                code.assign(value, hundredth(value) if operation.activation == "leaky_relu" else 0)
        code.assign(value, value >> right)
        high = code.let("high", highest)
        with code.when(value > high):
            code.assign(value, high)
        code.assign(high, -1 - high)
        with code.when(value < high):
            code.assign(value, high)
        return value << left

    def _leak(self, value: Variable, high: int) -> Variable:
        code = self.code
        with code.when(value > high):
            code.assign(value, high)
        with code.when(value < 0):
            with code.when(value > -99 * high):
                code.assign(value, value * 41 + 2048 >> 12)
            with code.otherwise():
                code.assign(value, -1 - high)
        return value

    def _squash(self, operation: ops.Squash, value: Variable) -> Expression:
        code = self.code
        if operation.activation == "step":
            result = code.let("step", 0)
            with code.when(value > 0):
                code.assign(result, 2**operation.point)
            return result
        size = code.let("power", value)
        with code.when(value < 0):
            code.assign(size, 0 - value)
        small = decayed(code, size)
        sigmoid = code.let("sigmoid", (small << 15) // (small + 16384))
        with code.when(value > 0):
            code.assign(sigmoid, 32768 - sigmoid)
        curve = sigmoid + sigmoid - 32768 if operation.activation == "tanh" else sigmoid
        return (curve >> 14 - operation.point) + 1 >> 1
