"""A network's inputs: value = floor(reading * 2 ** zoom) - centre, within the layer's limits."""

from host_tools.compiler import singles
from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Block,
    Buffer,
    Expression,
    Fetch,
    Integers,
    Load,
    Place,
    Storage,
    Type,
    Variable,
)
from host_tools.compiler.singles import EXACT_EXPONENT, SHIFTED_BITS
from host_tools.graph.dense import operations as ops

_MANY_INPUTS = 100  # whose centres are worth storing in halfwords


class InputScaling:
    def __init__(self, operation: ops.Scale, values: Buffer) -> None:
        self._operation, self.values = operation, values
        centres, zooms = operation.centres, operation.zooms
        are_short = values.count > _MANY_INPUTS and not (centres >> 16).any()
        self.centres = _global_table("centres", Type.U16 if are_short else Type.I32, centres)
        self.zooms = _global_table("zooms", Type.I8 if zooms.min() < 0 else Type.U8, zooms)

    def of_words(self, source: Buffer | Variable) -> Block:
        code = Builder()
        with code.each(self.values.count) as i:
            reading = code.let("value", Load(Place(source, Type.I32, 0, ((i, 1),))))
            zoom = code.let("zoom", Load(self.zooms.at(i)))
            self._store(code, i, self._zoomed(code, reading, zoom))
        return code.block

    def of_sequence(self, has_floats: bool = True) -> Block:
        code, (value, is_float) = Builder(), map(Variable, ("value", "is_float"))
        index = code.let("index", 0)
        with code.each(self.values.count) as i:
            code.add(Fetch(value, is_float, index, self.values.count))
            code.assign(index, index + 1)
            zoom = code.let("zoom", Load(self.zooms.at(i)))
            if has_floats:
                with code.when(is_float.differs_from(0)):
                    _take_apart(code, value, zoom)
            singles.shift(code, value, zoom)
            self._store(code, i, value)
        return code.block

    def _store(self, code: Builder, i: Variable, zoomed: Expression) -> None:
        centred, bits = zoomed - Load(self.centres.at(i)), self._operation.output.bits
        code.store(self.values.at(i), code.saturated("value", centred, bits, True))

    def _zoomed(self, code: Builder, value: Variable, zoom: Variable) -> Expression:
        """A reading is limited, so that zooming cannot overflow. One limit usually suits all."""
        operation, zooms = self._operation, self._operation.zooms
        saturating = abs(operation.centres) + 2**operation.output.bits
        bits = int((saturating >> zooms.clip(0, SHIFTED_BITS)).max() + 1).bit_length()
        if zooms.min() < -31 or bits + max(zooms.max(), 0) > SHIFTED_BITS:
            singles.shift(code, value, zoom)
            return value
        if zooms.min() < 0:
            with code.when(zoom < 0):
                code.assign(value, value >> 0 - zoom)
                code.assign(zoom, 0)
        return code.saturated("value", value, bits, True) << zoom


def _take_apart(code: Builder, value: Variable, zoom: Variable) -> None:
    """A float is a whole number, its mantissa, that has more of a zoom."""
    mantissa, exponent = singles.parted(code, value)
    with code.when(value < 0):
        code.assign(mantissa, 0 - mantissa)
    code.assign(value, mantissa)
    code.assign(zoom, zoom + exponent - EXACT_EXPONENT)


def _global_table(name: str, kind: Type, numbers: Integers) -> Buffer:
    return Buffer(name, kind, len(numbers), Storage.GLOBAL, tuple(numbers.tolist()))
