"""Where a learner keeps what changes. The model's own numbers lie as they do in the engine."""

from enum import IntEnum

from host_tools.compiler.code import Buffer, Place, Storage, Type, Variable
from micronn_integer import IntegerNetwork, Layer

SPARE_WEIGHTS = 4  # after the last, since a product may read ahead
NO_STEP = -2  # the lesson for which a learner with room only keeps its values


def has_room(model: IntegerNetwork) -> bool:
    return len(model.live) < len(model.classes)


def along(place: Place, index: Variable, stride: int = 1) -> Place:
    return place.moved(0, ((index, stride),))


class State(IntEnum):
    STEPS, DITHER, MANTISSA, HALVINGS = range(4)


class Memory:
    """`numbers` has the state, offsets and shifts as a file does, and then the lesson.

    Two more runs of slots follow: copies of the values, so that an interrupt may predict during a
    step, and their errors.

    The lesson is the right class, or -1 and then the targets. A step leaves its loss in the first
    word, or -1 if it has refused.
    """

    def __init__(self, model: IntegerNetwork) -> None:
        lesson = len(State) + 2 * model.slots
        kept = lesson + 1 + model.sizes[-1]
        self._starts = len(State), len(State) + model.slots, kept, kept + model.slots
        count = kept + 2 * model.slots
        self.numbers = Buffer("_numbers", Type.I32, count, Storage.GLOBAL)
        self.weights, self.fine_weights = (
            Buffer(name, Type.U16, len(model.weights) + SPARE_WEIGHTS, Storage.GLOBAL)
            for name in ("_weights", "_fine_weights")
        )
        self.lesson = self.numbers.at(offset=lesson)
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
        return self.numbers.at(offset=self._starts[number] + layer.first)
