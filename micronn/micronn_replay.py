"""A replay store: teach one class at a time, without the others being forgotten."""

# The store lives in the model's `memory`, so it is saved and loaded with it:
#     slots a class, rounds rehearsed, a count for each class, then the slots.
# A slot is a flag, then the sample: whole numbers, or if the flag is set single-precision floats.

from array import array

from micronn_loader import add_on, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SLOTS = const(0)
_ROUNDS = const(1)
_COUNTS = const(2)

_singles = add_on("micronn_singles")


class Replay:
    """Keeps the latest `per_class` samples of each class of a 16-bit IntegerNetwork.

    By default that is 10, or as many as the model's store already has room for.
    """

    def __init__(self, model: "Any", per_class: "int | None" = None) -> None:
        if not (model.bits == 16 and model.labels):
            raise ValueError("a replay store needs a 16-bit integer classifier")
        self.model, self._labels = model, model.labels
        classes, width = len(self._labels), 1 + model.sizes[0]
        start = _COUNTS + classes
        if not model.memory:
            slots = 10 if per_class is None else per_class
            if not (isinstance(slots, int) and 0 < slots <= 1000):
                raise ValueError("per_class must be a whole number from 1 to 1000")
            model.memory = add_on("micronn_integer").zeros(start + slots * classes * width)
            model.memory[_SLOTS] = slots
        self._memory = memory = model.memory
        self.per_class = slots = memory[_SLOTS]
        if slots < 1 or len(memory) != start + slots * classes * width or min(memory[:start]) < 0:
            raise ValueError("the model's memory is not a replay store")
        if per_class not in (None, slots):
            raise ValueError("the model's store keeps %d a class, not %r" % (slots, per_class))
        self._flags = range(start, len(memory), width)
        view = memoryview(memory)
        self._slots = [view[flag + 1 : flag + width] for flag in self._flags]
        self._sample = array("f", bytes(4 * model.sizes[0]))  # on its way in or out

    def learn(self, x: "Any", label: "Any") -> int:
        """Learn and store a sample, and rehearse one of every other class. Returns its loss."""
        taught = self.model.class_of(label)
        loss = self.model.learn(x, label)
        self._keep(x, taught)
        self._round(taught)
        return loss

    def rehearse(self, rounds: int = 1) -> None:
        """Learn again from the store: each round takes one sample of every class."""
        for _ in range(rounds):
            self._round(-1)

    def add(self, x: "Any", label: "Any") -> None:
        """Store a sample, over the oldest of its class, without learning it."""
        self._keep(x, self._checked(x, label))

    def fill(self, xs: "Any", labels: "Any") -> None:
        """Store samples of each class from all over a data set, without learning them."""
        if len(xs) != len(labels):
            raise ValueError("there are %d samples, but %d labels" % (len(xs), len(labels)))
        classes: Any = [[] for _ in self._labels]
        for x, label in zip(xs, labels):
            classes[self._checked(x, label)].append(x)
        for hot, samples in enumerate(classes):
            kept = min(len(samples), self.per_class)
            for i in range(kept):
                self._keep(samples[(2 * i + 1) * len(samples) // (2 * kept)], hot)

    def count(self, label: "Any") -> int:
        """How many samples of this class are stored."""
        return self._stored(self.model.class_of(label))

    def forget(self, label: "Any") -> None:
        """Drop the stored samples of this class. The weights stay as they are."""
        self._memory[_COUNTS + self.model.class_of(label)] = 0

    def _checked(self, x: "Any", label: "Any") -> int:
        self.model.predict(x)  # refuses a bad sample before it overwrites a good one
        return self.model.class_of(label)

    def _stored(self, hot: int) -> int:
        count = self._memory[_COUNTS + hot]
        return count if count < self.per_class else self.per_class  # a board is slow to find min

    def _keep(self, x: "Any", hot: int) -> None:
        count = self._memory[_COUNTS + hot]
        self._write(hot * self.per_class + count % self.per_class, x)
        # The count stays below twice the slots, and at least the slots once they are full.
        count += 1
        self._memory[_COUNTS + hot] = count if count < 2 * self.per_class else self.per_class

    def _write(self, slot: int, x: "Any") -> None:
        self._memory[self._flags[slot]] = _singles.store(x, self._slots[slot], self._sample)

    def _round(self, taught: int) -> None:
        self._memory[_ROUNDS] = (self._memory[_ROUNDS] + 1) & 0xFFFFFF
        for hot in range(len(self._labels)):
            if hot != taught and self._memory[_COUNTS + hot]:
                self.model.learn(self._recall(hot), self._labels[hot])

    def _recall(self, hot: int) -> "Any":
        slot = hot * self.per_class + self._memory[_ROUNDS] % self._stored(hot)
        if self._memory[self._flags[slot]]:
            return _singles.recall(self._slots[slot], self._sample)
        return self._slots[slot]
