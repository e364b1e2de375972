# A replay store for micronn: teach one class at a time, without the others being forgotten.
#
# The store lives in the model's `memory`, so it is saved and loaded with it:
#     slots a class, rounds rehearsed, a count for each class, then the slots.
# A slot is a flag, then the sample: whole numbers, or if the flag is set single-precision floats.

import struct
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Replay:
    # Keeps the last `per_class` samples of each class of an IntegerNetwork. A model that already
    # has a store keeps it, at the size that it has.

    def __init__(self, model: "Any", per_class: int = 10) -> None:
        if not (model.bits == 16 and model.labels):
            raise ValueError("a replay store needs a 16-bit integer classifier")
        if not 0 < per_class <= 1000:
            raise ValueError("per_class must be from 1 to 1000")
        self.model, self._labels = model, model.labels
        start, width = 2 + len(self._labels), 1 + model.sizes[0]
        if not model.memory:
            model.memory = array("i", bytes(4 * (start + per_class * len(self._labels) * width)))
            model.memory[0] = per_class
        self._memory, self.per_class = model.memory, model.memory[0]
        self._flags = range(start, len(model.memory), width)
        if len(self._flags) != self.per_class * len(self._labels):
            raise ValueError("the model's memory is not a replay store")
        view = memoryview(model.memory)
        self._slots = [view[flag + 1 : flag + width] for flag in self._flags]
        self._floats = "<%df" % model.sizes[0]

    def add(self, x: "Any", label: "Any") -> None:
        # Store a sample, over the oldest of its class, without learning it.
        self.model.predict(x)  # refuses a bad sample before it overwrites a good one
        self._keep(x, self.model._class_of(label))

    def learn(self, x: "Any", label: "Any") -> None:
        # Learn and store a sample, and rehearse one of every other class.
        self.model.learn(x, label)
        taught = self._labels.index(label)
        self._keep(x, taught)
        self._round(taught)

    def rehearse(self, rounds: int = 1) -> None:
        # Learn again from the store: each round takes one sample of every class.
        for _ in range(rounds):
            self._round(-1)

    def _keep(self, x: "Any", hot: int) -> None:
        count = self._memory[2 + hot]
        self._write(hot * self.per_class + count % self.per_class, x)
        # The count stays below twice the slots, and at least the slots once they are full.
        self._memory[2 + hot] = count + 1 if count + 1 < 2 * self.per_class else self.per_class

    def _write(self, slot: int, x: "Any") -> None:
        whole = _copy_whole(x, self._slots[slot])
        self._memory[self._flags[slot]] = not whole
        if not whole:
            struct.pack_into(self._floats, self._slots[slot], 0, *x)

    def _round(self, taught: int) -> None:
        self._memory[1] = (self._memory[1] + 1) & 0xFFFFFF
        for hot in range(len(self._labels)):
            if hot != taught and self._memory[2 + hot]:
                self.model.learn(self._recall(hot), self._labels[hot])

    def _recall(self, hot: int) -> "Any":
        stored = min(self._memory[2 + hot], self.per_class)
        slot = hot * self.per_class + self._memory[1] % stored
        if self._memory[self._flags[slot]]:
            return struct.unpack_from(self._floats, self._slots[slot])
        return self._slots[slot]


def _copy_whole(values: "Any", slot: "Any") -> bool:
    for i in range(len(slot)):
        if not (isinstance(values[i], int) and -0x40000000 <= values[i] <= 0x3FFFFFFF):
            return False
        slot[i] = values[i]
    return True
