"""Walks a file's operators in order, and builds its graph."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.shapes import Batch, MixedBatch
from host_tools.graph.tensors import Coding, Graph, Tensor
from host_tools.importers.formulas import axis_of
from host_tools.importers.litert.elementwise import CONVERSIONS, ELEMENTWISE
from host_tools.importers.litert.folding import FOLDS, ON_SHAPES, fold
from host_tools.importers.litert.layers import CONVOLUTIONS, LAYERS, probabilities
from host_tools.importers.litert.moves import MOVES, RESHAPES
from host_tools.importers.litert.schema import DAMAGED, Format, Known, ModelFile, Operator
from host_tools.importers.litert.selection import COMPARISONS, SELECTS, select
from host_tools.importers.litert.step import CLAMPS, Live, Step, Value
from host_tools.importers.refusals import VARYING_SIZE, check_weights, unsupported

HANDLERS = ELEMENTWISE | LAYERS | MOVES
SUPPORTED = {*HANDLERS, *COMPARISONS, *SELECTS, "ARG_MAX"}
_STATEFUL = ("LSTM", "RNN", "SVDF", "WHILE", "VAR_HANDLE", "_VARIABLE", "TensorList")
_WITHIN_DILATION = {*ELEMENTWISE, *CONVOLUTIONS, *RESHAPES, "BATCH_TO_SPACE_ND"}
_MAY_HIDE_A_CLAMP = {*CONVOLUTIONS, "ADD", "BATCH_MATMUL", "FULLY_CONNECTED", "MUL", "SUB"}


def translate(file: ModelFile, keeps_codes: bool) -> "Translation":
    """Without `keeps_codes`, every tensor is real."""
    _check_operators(file.operators)
    if (len(file.inputs), len(file.outputs)) != (1, 1):
        raise ValueError(
            "the model must have one input and one output, "
            f"not {len(file.inputs)} and {len(file.outputs)}"
        )
    try:
        return Translation(file, Batch.of_input(file.shape(file.inputs[0])), keeps_codes)
    except MixedBatch:  # so the first axis was no batch, but part of the one sample
        return Translation(file, Batch(1), keeps_codes)


def _check_operators(operators: list[Operator]) -> None:
    known = {*SUPPORTED, *FOLDS, *ON_SHAPES}
    unknown = [operator.name for operator in operators if operator.name not in known]
    if stateful := [name for name in unknown if any(word in name for word in _STATEFUL)]:
        refusal = unsupported(stateful, SUPPORTED)
        raise ValueError(f"recurrent and stateful models are not supported: {refusal}")
    if unknown:
        raise unsupported(unknown, SUPPORTED)


class Translation:
    """`ranges` has what the file records of each tensor whose codes were not kept."""

    def __init__(self, file: ModelFile, batch: Batch, keeps_codes: bool) -> None:
        self._file, self._batch, self._keeps_codes = file, batch, keeps_codes
        self._values: dict[int, Value] = {}
        self._constant_values = 0
        self.ranges: dict[Tensor, tuple[float, float]] = {}
        self._comparisons: dict[int, Step] = {}
        self._ending = ""  # the name of an operator that only conversions may follow
        self._start(file.inputs[0])
        for operator in file.operators:
            try:
                self._visit(operator)
            except MixedBatch:
                raise
            except ValueError as error:
                raise ValueError(f"cannot import {operator.name}: {error}") from error
        self.graph = self._finish(file.outputs[0])

    @property
    def ends_in_a_choice(self) -> bool:
        return self._ending == "ARG_MAX"

    def _start(self, index: int) -> None:
        shape, stored_as = self._file.shape(index), self._file.format(index)
        if min(shape, default=1) < 1:
            raise ValueError(f"its input's shape, {list(shape)}, is not fixed")
        if self._file.varies_in_size(index):
            raise ValueError(VARYING_SIZE)
        self._builder = GraphBuilder(Tensor("x", self._batch.drop(shape)))
        x, coding = self._builder.input, self._coding(stored_as)
        self._store(index, Live(self._builder.quantise(x, coding) if coding else x, shape))

    def _finish(self, index: int) -> Graph:
        result = self._value(index)
        if not isinstance(result, Live) or result.blocks:
            raise ValueError("the model's output does not depend on its input")
        x = result.tensor
        return self._builder.graph(self._builder.dequantise(x) if x.coding else x)

    def _coding(self, stored_as: Format) -> Coding | None:
        is_coded = self._keeps_codes and len(stored_as.scales) == 1
        return stored_as.coding if is_coded else None

    def _value(self, index: int) -> Value | None:
        if index in self._comparisons:
            raise ValueError("only SELECT may use the result of a comparison")
        if index >= 0 and index not in self._values:
            self._values[index] = self._file.constant(index)
        return self._values.get(index)

    def _visit(self, operator: Operator) -> None:
        name, comparison = operator.name, None
        if not operator.inputs or not operator.outputs:
            raise ValueError(DAMAGED)
        if name in SELECTS and (comparison := self._comparisons.get(operator.inputs[0])):
            compared = comparison.operator.inputs[0]  # stands in for the condition
            operator = replace(operator, inputs=[compared, *operator.inputs[1:]])
        inputs = [self._value(index) for index in operator.inputs]
        self._count_constants(inputs)
        source, result = (self._file.format(at[0]) for at in (operator.inputs, operator.outputs))
        step = Step(
            operator, inputs, source, result, self._coding(result), self._builder, self._batch
        )
        if name in ON_SHAPES or not step.lives:
            self._fold(step)
        elif self._ending or name == "ARG_MAX" or self._is_log_of_coded_classes(step):
            self._end(step)
        elif name in COMPARISONS:
            self._comparisons[operator.outputs[0]] = step
        elif comparison:
            self._store(operator.outputs[0], select(step, comparison))
        else:
            self._compute(step)

    def _compute(self, step: Step) -> None:
        _check_operands(step)
        results = HANDLERS[step.name](step)
        results = [results] if isinstance(results, Live) else results
        if len(results) != len(step.operator.outputs):
            raise ValueError(DAMAGED)
        for index, value in zip(step.operator.outputs, results, strict=True):
            self._store(index, self._clamped(step, value))

    def _fold(self, step: Step) -> None:
        results = fold(step)
        self._values.update(zip(step.operator.outputs, results, strict=False))
        self._count_constants(results)

    def _count_constants(self, values: Sequence[Value | None]) -> None:
        self._constant_values += sum(x.stored.size for x in values if isinstance(x, Known))
        check_weights(self._constant_values)

    def _is_log_of_coded_classes(self, step: Step) -> bool:
        if step.name != "LOG_SOFTMAX" or not self._codes_of(step.x):
            return False
        return step.x.shape[-1:] == (step.x.tensor.size,)

    def _end(self, step: Step) -> None:
        """A final ARG_MAX is left to `predict`, and a final log of probabilities is left out."""
        x = step.x
        if step.name == "ARG_MAX" and not self.ends_in_a_choice:
            axis = axis_of(x.shape, step.integers(1, 1)[0])
            if step.view(x, [axis]).size != x.shape[axis]:
                raise ValueError(f"it must choose among all the outputs, of {list(x.shape)}")
            self._ending = step.name
        elif not self._ending:
            x = replace(x, tensor=self._codes_of(x) or x.tensor)
            x = probabilities(replace(step, inputs=[x], coding=x.tensor.coding))
            self._ending = step.name
        elif step.name not in (*RESHAPES, *CONVERSIONS, "CAST"):
            raise ValueError(f"it follows {self._ending}, which is supported only as the last step")
        self._values = {i: value for i, value in self._values.items() if isinstance(value, Known)}
        self._values[step.operator.outputs[0]] = x

    def _codes_of(self, x: Live) -> Tensor | None:
        """Its own, or those from which it has just been dequantised."""
        maker = self._builder.makers.get(x.tensor)
        tensor = maker.inputs[0] if isinstance(maker, ops.Dequantise) else x.tensor
        return tensor if tensor.coding else None

    def _clamped(self, step: Step, result: Live) -> Live:
        """A converter drops a ReLU or a ReLU6 where the range of the codes does the same."""
        if step.coding or not step.format.is_quantised or step.name not in _MAY_HIDE_A_CLAMP:
            return result
        low, high = step.format.coding.span
        top = 6 if abs(high - 6) < 1e-4 else np.inf
        held = getattr(self._builder.makers.get(result.tensor), "limits", CLAMPS["NONE"])
        inputs_unsigned = all(map(self._is_unsigned, step.operator.inputs[:2]))
        is_unsigned = inputs_unsigned and step.name in ("ADD", "MUL")
        if low < 0 or ((is_unsigned or held[0] == 0) and held[1] <= top):
            return result
        return replace(result, tensor=self._builder.clip(result.tensor, 0, top))

    def _is_unsigned(self, index: int) -> bool:
        stored_as = self._file.format(index)
        return stored_as.is_quantised and bool(stored_as.zeros[0] == np.iinfo(stored_as.dtype).min)

    def _store(self, index: int, value: Live) -> None:
        stored_as, builder = self._file.format(index), self._builder
        x, coding = value.tensor, self._coding(stored_as)
        if x.coding != coding:  # a move copies its codes, whatever scale its output has
            if not (x.coding and coding and x.coding.low == coding.low):
                raise ValueError("its input and output are of different types")
            same = np.arange(coding.low, coding.high + 1)
            x = builder.add(ops.Lookup, [x], coding=coding, table=same)
        shaped = builder.reshape(x, self._batch.drop(value.shape))
        if stored_as.is_quantised and not coding:
            for tensor in x, shaped:
                self.ranges.setdefault(tensor, stored_as.coding.span)
        self._values[index] = replace(value, tensor=shaped)


def _check_operands(step: Step) -> None:
    if step.name not in HANDLERS:
        raise ValueError(
            f"it is supported on constants only; supported: {', '.join(sorted(SUPPORTED))}"
        )
    if step.name not in MOVES and step.format.dtype.kind != "f" and not step.format.is_quantised:
        raise ValueError("integer arithmetic without quantisation scales is not supported")
    if step.name not in CONVERSIONS and any(
        bool(x.tensor.coding) != bool(step.coding) for x in step.lives
    ):
        raise ValueError("it mixes real numbers with codes")
    if step.name not in _WITHIN_DILATION and any(x.blocks for x in step.lives):
        raise ValueError("SPACE_TO_BATCH_ND is supported only around a dilated convolution")
