"""Where a learner keeps what changes. The model's own numbers lie as they do in the engine."""

from enum import IntEnum

from host_tools.compiler.code import Buffer, Place, Storage, Type
from micronn_integer import IntegerNetwork, Layer

SPARE_WEIGHTS = 4  # after the last, since a product may read ahead


class State(IntEnum):
    STEPS, DITHER, MANTISSA, HALVINGS = range(4)


class Memory:
    """`numbers` has the state, the lesson, and then a run of slots for each of four things.

    The lesson is the right class, or -1 and then the targets. A step leaves its loss in the first
    word, or -1 if it has refused. It works on kept copies of the values, so that an interrupt may
    predict.
    """

    def __init__(self, model: IntegerNetwork) -> None:
        self.lesson_start = len(State)
        self.offsets_start = self.lesson_start + 1 + model.sizes[-1]
        self._slots = model.slots
        count = self.offsets_start + 4 * model.slots
        self.numbers = Buffer("_numbers", Type.I32, count, Storage.GLOBAL)
        self.weights, self.fine_weights = (
            Buffer(name, Type.U16, len(model.weights) + SPARE_WEIGHTS, Storage.GLOBAL)
            for name in ("_weights", "_fine_weights")
        )
        self.lesson = self.numbers.at(offset=self.lesson_start)
        self.targets = self.lesson.moved(1)

    def state(self, field: State) -> Place:
        return self.numbers.at(offset=field.value)

    def biases(self, layer: Layer) -> Place:
        return self._run(0, layer)

    def shifts(self, layer: Layer) -> Place:
        return self._run(1, layer)

    def kept(self, layer: Layer) -> Place:
        return self._run(2, layer)

    def errors(self, layer: Layer) -> Place:
        return self._run(3, layer)

    def rows(self, layer: Layer) -> Place:
        return self.weights.at(offset=layer.first_weight)

    def _run(self, number: int, layer: Layer) -> Place:
        return self.numbers.at(offset=self.offsets_start + number * self._slots + layer.first)
