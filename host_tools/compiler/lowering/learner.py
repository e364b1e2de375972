"""An integer network that can learn, as one function. Its weights and biases are in its Memory."""

from dataclasses import replace

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    LEARN_BIT,
    Assign,
    Block,
    Calling,
    Comment,
    Constant,
    Expression,
    Function,
    Learning,
    Load,
    Product,
    Type,
    Variable,
)
from host_tools.compiler.lowering import backprop
from host_tools.compiler.lowering.memory import NO_STEP, Memory, along, has_room
from host_tools.compiler.lowering.network import Lowering, Weights
from host_tools.compiler.machine import Machine
from host_tools.graph.dense import operations as ops
from host_tools.graph.dense.integers import graph_of
from host_tools.graph.tensors import Operation, Tensor
from micronn_integer import IntegerNetwork, Layer


def lower_learner(
    model: IntegerNetwork, value_type: Type, calling: Calling, machine: Machine
) -> Function:
    return _Learner(model, value_type, calling, machine).function()


class _Learner(Lowering):
    def __init__(
        self, model: IntegerNetwork, value_type: Type, calling: Calling, machine: Machine
    ) -> None:
        super().__init__(graph_of(model, learns=True), value_type, calling)
        self.model, self.memory, self.learns = model, Memory(model), Variable("learns")
        self.machine = machine
        products = [
            op for op in self.graph.operations if isinstance(op, ops.Dense | ops.PreciseDense)
        ]
        self.layer_of: dict[Tensor, Layer] = {  # each layer's sums
            op.output: layer for op, layer in zip(products, model.layers, strict=True)
        }
        self.values = [op.inputs[0] for op in (*products, self.graph.operations[-1])]

    def function(self) -> Function:
        if self.calling != Calling.DIRECT:
            self.code.assign(self.learns, self.given >> LEARN_BIT)
            self.code.assign(self.given, self.given & 2**LEARN_BIT - 1)
        classes = len(self.model.classes) if backprop.is_chance(self.model) else 0
        learning = Learning(self.learns, self.memory.numbers, self.memory.lesson, classes)
        return replace(super().function(), learning=learning)

    def is_counted(self) -> bool:
        return True

    def layers(self, operations: list[Operation]) -> None:
        *operations, offset = operations
        self.operations(operations)
        with self.code.when(self.learns.differs_from(0)):
            self._learn()
        with self.code.otherwise():
            super().layers([offset])

    def check(self) -> Block:
        """A step has made its own check, and nothing can spoil it after that."""
        code = Builder()
        with code.when(self.learns.equals(0)):
            code.add(*super().check())
        return code.block

    def _learn(self) -> None:
        code, model = self.code, self.model
        code.add(Comment("Keep the values, unless an interrupt has used their buffers"))
        layers = [model.input_layer, *model.layers]
        for layer, tensor in list(zip(layers, self.values, strict=True))[model.frozen :]:
            with code.each(layer.size) as i:
                value = backprop.coarse(Load(self.buffers[tensor].at(i)), layer)
                code.store(along(self.memory.kept(layer), i), value)
        is_spoilt = code.let("is_spoilt", 0)
        self.on_a_fault(code, Assign(is_spoilt, Constant(1)))
        with code.when(is_spoilt.equals(0)):
            self._step()
        with code.otherwise():
            code.store(self.memory.lesson, -1)

    def _step(self) -> None:
        code, lesson = self.code, self.memory.lesson
        if not has_room(self.model):
            backprop.step(code, self.model, self.memory, self.machine)
            return
        with code.when(code.let("lesson", Load(lesson)).differs_from(NO_STEP)):
            backprop.step(code, self.model, self.memory, self.machine)
        with code.otherwise():
            code.store(lesson, 0)

    # ---- What a frozen network has as constants

    def product(self, operation: ops.Dense) -> Product:
        layer = self.layer_of[operation.output]
        rows = self.memory.rows(layer)
        return replace(super().product(operation), rows=rows, row_length=layer.before.padded)

    def precise_rows(self, operation: ops.PreciseDense) -> None:
        layer, has_fine = self.layer_of[operation.output], operation.fine is not None

        def weights(unit: Variable, i: Variable) -> Weights:
            row = self.memory.rows(layer).moved(0, ((unit, layer.before.padded), (i, 1)))
            fine = Load(replace(row, base=self.memory.fine_weights)) if has_fine else None
            return Load(row) - 2**layer.weight_bits, fine

        self.precise_sums(operation, range(layer.size), weights)

    def bias_and_shift(self, operation: ops.Rescale, index: Variable) -> list[Expression]:
        bias, shift = self._numbers(operation, index)
        if operation.shifts.max() > 31:  # the last layer's may change, but not to more than this
            with self.code.when(shift > 31):
                self.code.assign(shift, 31)
        return [bias, shift]

    def precise_numbers(self, operation: ops.PreciseRescale, index: Variable) -> list[Expression]:
        if operation.inputs[0] not in self.layer_of:  # it stretches the inputs
            return list(super().precise_numbers(operation, index))
        code, (bias, right) = self.code, self._numbers(operation, index)
        left = code.let("left", 0 - right & right >> 31)
        code.clamp(right, 0, 31)
        (high,) = self.columns(index, 2**operation.output.bits - 1 >> operation.spare)
        return [bias, right, high >> left, left]

    def _numbers(self, operation: Operation, index: Variable) -> tuple[Load, Variable]:
        layer = self.layer_of[operation.inputs[0]]
        shift = Load(along(self.memory.shifts(layer), index))
        return Load(along(self.memory.biases(layer), index)), self.code.let("shift", shift)
