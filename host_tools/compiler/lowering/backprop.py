"""A step of learning, to the bits of micronn_backprop.py. docs/reference/arithmetic.md explains it.

What the engine finds in its plan as it runs is known here, and so is which layers are frozen.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import AddLong, Comment, Expression, Load, Place, Saturate, Variable
from host_tools.compiler.lowering.memory import Memory, State, along
from host_tools.compiler.machine import Machine
from micronn_backprop import GOLDEN
from micronn_integer import IntegerNetwork, Layer

_DITHER_BITS = 28  # which is also the longest shift of an update
_VALUE_BITS, _PUSH_BITS = 14, 16  # the sizes of each are below these powers of two
_WIDE = 32  # inputs, from which a layer is worth a second loop
_MOST_ERROR = 32767
_ONE = 4096  # in an output that is a probability

_Passer = Callable[[Variable], Expression]  # gives the error that goes back through a weight
_Mover = Callable[[Variable, Variable], None]  # changes a weight, given its input's value


def is_chance(model: IntegerNetwork) -> bool:
    """Whether its lesson may be just a class."""
    return bool(model.classes) and model.activations[-1] in ("sigmoid", "softmax")


def step(code: Builder, model: IntegerNetwork, memory: Memory, machine: Machine) -> None:
    steps = memory.state(State.STEPS)
    code.store(steps, Load(steps) + 1 & 2**29 - 1)
    _compare(code, model, memory)
    dither = code.let("dither", Load(memory.state(State.DITHER)))
    for depth in range(len(model.layers), model.frozen, -1):
        code.add(Comment(f"Layer {depth} learns"))
        _Descent(code, model, memory, machine, depth, dither).through_units()
    code.store(memory.state(State.DITHER), dither)


def _compare(code: Builder, model: IntegerNetwork, memory: Memory) -> None:
    """Sets the outputs' errors, times the rate's mantissa, and the loss."""
    last = model.layers[-1]
    code.add(Comment("Compare the outputs with the lesson"))
    if is_chance(model):
        right = code.let("right", Load(memory.lesson))
        with code.when((right >> 31).equals(0)):
            if last.size == 1:
                code.store(memory.targets, right * _ONE)
            else:
                with code.each(last.size) as unit:
                    code.store(along(memory.targets, unit), 0)
                code.store(along(memory.targets, right), _ONE)
    mantissa, loss = code.let("mantissa", Load(memory.state(State.MANTISSA))), code.let("loss", 0)
    with code.each(last.size) as unit:
        target = coarse(Load(along(memory.targets, unit)), model.target_layer)
        error = code.let("error", target - Load(along(memory.kept(last), unit)))
        code.store(along(memory.errors(last), unit), error * mantissa >> 11)
        code.assign(loss, loss + ((error >> 2) * error >> 14))
    code.store(memory.lesson, loss)


def coarse(value: Expression, layer: Layer) -> Expression:
    """Learning drops any fine bits. It rounds up, so that a live relu stays live."""
    return value + (2**layer.fine_bits - 1) >> layer.fine_bits


@dataclass
class _Descent:
    """Each unit of one layer passes its error back, and moves its bias and weights."""

    code: Builder
    model: IntegerNetwork
    memory: Memory
    machine: Machine
    depth: int  # 1 for the first layer
    dither: Variable

    def __post_init__(self) -> None:
        self.layer = layer = self.model.layers[self.depth - 1]
        pace = self.model.paces[3 * self.depth - 3 : 3 * self.depth]
        halvings, back_halvings, is_still = pace or (0, 0, 0)
        self.is_still = bool(is_still)
        self.bias_point = layer.sum_point - halvings
        self.weight_shift = 2 * layer.before.point - 14 - layer.dropped_bits
        self.back_shift = layer.dropped_bits - layer.before.point + halvings + back_halvings
        self.goes_deeper = self.depth - 1 > self.model.frozen
        self.is_last = layer is self.model.layers[-1]

    def through_units(self) -> None:
        code, memory, layer = self.code, self.memory, self.layer
        halvings = code.let("halvings", Load(memory.state(State.HALVINGS)) + _DITHER_BITS)
        with code.each(layer.size) as unit:
            error = code.let("error", Load(along(memory.errors(layer), unit)))
            if not self.is_last:
                code.store(along(memory.errors(layer), unit), 0)
            value = Load(along(memory.kept(layer), unit))
            is_live = (
                code.when(value.differs_from(0)) if layer.activation == "relu" else nullcontext()
            )
            with code.when(error.differs_from(0)), is_live:
                self._to_sum(error, value)
                self._update(unit, error, halvings)

    def _to_sum(self, error: Variable, value: Load) -> None:
        """From an error in the unit's value to one in its sum."""
        code, activation = self.code, self.layer.activation
        if not (self.is_last and self.layer.is_bounded):  # whose errors are within the limit
            with code.when((error + _MOST_ERROR >> 16).differs_from(0)):
                code.assign(error, (error >> 30 & -2 * _MOST_ERROR) + _MOST_ERROR)
        if activation == "leaky_relu":
            with code.when(value <= 0):
                code.assign(error, error * 164 + 8192 >> 14)
        # The cross-entropy's derivative cancels the slope of a probability.
        elif activation == "tanh" or (activation == "sigmoid" and not self.is_last):
            level = code.let("level", value << 14 - self.layer.point)
            slope = (level if activation == "sigmoid" else 16384) - (level * level >> 14)
            code.assign(error, error * slope + 8192 >> 14)

    def _update(self, unit: Variable, error: Variable, halvings: Variable) -> None:
        code, memory, layer, dither = self.code, self.memory, self.layer, self.dither
        code.assign(dither, dither + GOLDEN & 2**_DITHER_BITS - 1)
        scale = code.let("scale", Load(along(memory.shifts(layer), unit)) + self.bias_point)
        bias_shift, push = code.let("bias_shift", halvings - scale), code.let("push", error)
        self._shorten(bias_shift, push)
        shift = code.let("shift", bias_shift + self.weight_shift)
        with code.when((shift if self.weight_shift < 0 else bias_shift) < 0):
            for length in bias_shift, shift:
                with code.when(length < 0):
                    code.assign(length, 0)

        old = along(memory.biases(layer), unit)
        change = (dither >> _DITHER_BITS - bias_shift) + (push << 14) >> bias_shift
        bias = code.let("bias", change + Load(old))
        with code.when((bias + 2**28 >> 29).equals(0)):
            code.store(old, bias)
        row = along(memory.rows(layer), unit, layer.before.padded)
        passed = self._passer(error, scale) if self.goes_deeper else None
        if not self.is_still:
            for moved in self._movers(push, shift):
                self._through_row(row, passed, moved)
        elif passed:
            self._through_row(row, passed, None)

    def _shorten(self, bias_shift: Variable, push: Variable) -> None:
        """Halve an update, with dither, for each bit by which a shift of it would be too long."""
        code = self.code
        longest = _DITHER_BITS - max(self.weight_shift, 0)
        with code.when(bias_shift > longest):
            room = code.let("room", longest - bias_shift)
            with code.until_zero(room):
                coin = self.dither >> (bias_shift + self.weight_shift & 15) & 1
                code.assign(push, coin + push >> 1)
                code.assign(bias_shift, bias_shift - 1)
                code.assign(room, room + 1)

    def _passer(self, error: Variable, scale: Variable) -> _Passer:
        code, layer = self.code, self.layer
        code.assign(scale, scale + self.back_shift)
        code.clamp(scale, max(0, layer.weight_bits + 15 - layer.spare_bits), _DITHER_BITS)
        rounding = code.let("rounding", (1 << scale >> 1) - (error << layer.weight_bits))
        return lambda weight: weight * error + rounding >> scale

    def _through_row(self, row: Place, passed: _Passer | None, moved: _Mover | None) -> None:
        code, before = self.code, self.layer.before
        with code.each(before.size) as i:
            value = code.let("value", Load(along(self.memory.kept(before), i)))
            skips = before.activation == "relu"  # which at 0 is dead, and moves no weight
            with code.when(value.differs_from(0)) if skips else nullcontext():
                weight = code.let("weight", Load(along(row, i)))
                if passed:
                    earlier = along(self.memory.errors(before), i)
                    code.store(earlier, passed(weight) + Load(earlier))
                if moved:
                    moved(weight, value)
                    code.add(Saturate(weight, self.layer.weight_bits + 1, signed=False))
                    code.store(along(row, i), weight)

    def _movers(self, push: Variable, shift: Variable) -> Iterator[_Mover]:
        """What a weight is too coarse to take is carried on to the next one."""
        code, before = self.code, self.layer.before
        reach = 2**before.point if before.is_bounded else before.high + bool(before.fine_bits)
        if self.machine.adds_long and reach < 2**_VALUE_BITS:
            yield from self._long_movers(push, shift)
            return
        mask = code.let("mask", (1 << shift) - 1)
        carry = code.let("carry", self.dither >> _DITHER_BITS - shift)

        def moved(weight: Variable, value: Variable) -> None:
            code.assign(carry, value * push + carry)
            code.assign(weight, weight + (carry >> shift))
            code.assign(carry, carry & mask)

        yield moved

    def _long_movers(self, push: Variable, shift: Variable) -> Iterator[_Mover]:
        """The carry is the weight's low word. Of two movers, each is within a branch of its own."""
        code = self.code
        carry = code.let("carry", self.dither << 32 - _DITHER_BITS)  # whose lowest bits never move
        lift = code.let("lift", _PUSH_BITS + 1 - shift)  # of the values: what the push cannot take

        def mover(lift: Expression | int) -> _Mover:
            factor = code.let("factor", push << 32 - shift - lift)
            return lambda weight, value: code.add(AddLong(weight, carry, value << lift, factor))

        if self.layer.before.size < _WIDE:
            with code.when(lift < 0):
                code.assign(lift, 0)
            yield mover(lift)
            return
        with code.when(lift > 0):
            yield mover(lift)
        with code.otherwise():
            yield mover(0)
