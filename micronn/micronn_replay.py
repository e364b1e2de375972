"""A replay store: teach one class at a time, without the others being forgotten."""

# It serves the engine's models and compiled learners. The store lives in the model's `memory`, so
# it is saved and loaded with it: docs/reference/format.md has its layout.
#
# The methods of the loop are short, because a board puts a large frame on the heap.

from array import array

from micronn_loader import add_on, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Vector

_SHAPE = const(0)  # the slots a class; and above _LOW, the bits of a packed value
_ROUNDS = const(1)
_COUNTS = const(2)  # of each class; and above _LOW, the next two for one that has been added
_UNFITTED = const(0x10000)  # a flag: it has samples that it has not been fitted to
_FIT = const(0x20000)  # times the number of samples to come that will each call for a fit
ROOM = 20 * _FIT  # how the count of a dormant class starts
_LOW = const(0xFFFF)
_MOST_PACKED = const(16)  # bits

_UNPROTECTED = "the store has no sample of %r, so a new class would take its place: add some first"

_singles = add_on("micronn_singles")


class _Plain:
    # A slot is a flag, then the sample: whole numbers, or if the flag is set single precision.

    def __init__(self, count: int) -> None:
        self.words, self._floats = 1 + count, array("f", range(count))

    def lay_over(self, words: "Vector") -> None:
        self._words = words
        self._samples = [words[i + 1 : i + self.words] for i in range(0, len(words), self.words)]

    def write(self, slot: int, x: "Vector") -> None:
        try:
            self._put(slot, x)
        except TypeError:  # a model takes numbers as text too
            x = [float(value) for value in x]
            self._put(slot, x)

    def _put(self, slot: int, x: "Vector") -> None:
        self._words[slot * self.words] = _singles.store(x, self._samples[slot], self._floats)

    def read(self, slot: int) -> "Vector":
        if self._words[slot * self.words]:
            return _singles.recall(self._samples[slot], self._floats)
        return self._samples[slot]


def spread(count: int, most: int) -> "list[int]":
    """Up to `most` evenly spaced places among `count`."""
    kept = min(count, most)
    return [(2 * i + 1) * count // (2 * kept) for i in range(kept)]


class Replay:
    """Keeps the latest `per_class` samples of each class of a classifier that can learn.

    By default that is 10, or as many as the model's store already has room for. Of a graph's
    samples it keeps the features, so that the frozen layers run only once for each.
    """

    def __init__(self, model: "Any", per_class: "int | None" = None) -> None:
        if not (hasattr(model, "memory") and model.bits == 16 and model.labels):
            raise ValueError(
                "a replay store needs a 16-bit integer classifier, or one compiled with --learn"
            )
        if not (per_class is None or (isinstance(per_class, int) and 0 < per_class <= 1000)):
            raise ValueError("per_class must be a whole number from 1 to 1000")
        self.model, self._classes, self.per_class = model, model.classes, per_class or 10
        self._is_graph = hasattr(model, "learn_features")
        self._open()
        if per_class not in (None, self.per_class):
            raise ValueError(
                "the model's store keeps %d a class, not %r" % (self.per_class, per_class)
            )

    def learn(self, x: "Any", label: "Any") -> int:
        """Learn and store a sample, and rehearse one of every other class. Returns its loss."""
        taught = self._class_of(label)
        self._protect_others_from(taught)
        if self._is_graph or self._bits or hasattr(x, "__next__"):
            x = self._checked(x)
        loss = self._teach(x, label)
        self._keep(x, taught)
        self._round(taught)
        return loss

    def rehearse(self, rounds: int = 1) -> None:
        """Learn again from the store: each round takes one sample of every class."""
        self._follow()
        for _ in range(rounds):
            self._round(-1)

    def add(self, x: "Any", label: "Any") -> None:
        """Store a sample, over the oldest of its class, without learning it."""
        hot = self._class_of(label)
        self._protect_others_from(hot)
        self._keep(self._checked(x), hot)

    def fill(self, xs: "Any", labels: "Any") -> None:
        """Store samples of each class from all over a data set, without learning them."""
        if len(xs) != len(labels):
            raise ValueError("there are %d samples, but %d labels" % (len(xs), len(labels)))
        classes: Any = [[] for _ in self._classes]
        for x, label in zip(xs, labels):
            classes[self._class_of(label)].append(x)
            self._checked(x)
        for hot, samples in enumerate(classes):
            for i in spread(len(samples), self.per_class):
                self._protect_others_from(hot)
                self._keep(self._checked(samples[i]), hot)

    def count(self, label: "Any") -> int:
        """How many samples of this class are stored."""
        return self._stored(self._class_of(label))

    def forget(self, label: "Any") -> None:
        """Drop the stored samples of this class. The weights stay as they are."""
        hot = self._class_of(label)
        self._memory[_COUNTS + hot] &= -_FIT

    # ---- The model's memory

    def _open(self) -> None:
        start = _COUNTS + len(self._classes)
        memory = self.model.memory
        if not memory or (len(memory) == start and max(memory) == ROOM):  # see with_room
            self._make(start)
        memory = self.model.memory
        per_class, bits = memory[_SHAPE] & _LOW, memory[_SHAPE] >> 16
        is_known = per_class and 0 <= bits <= _MOST_PACKED and min(memory[:start]) >= 0
        slots: Any = is_known and self._slots_of(bits)
        if not slots or len(memory) != start + per_class * len(self._classes) * slots.words:
            raise ValueError("the model's memory is not a replay store")
        slots.lay_over(memoryview(memory)[start:])
        self._memory, self._shape, self._slots = memory, memory[_SHAPE], slots
        self.per_class, self._bits = per_class, bits
        self._newcomers = self._fitter(max(memory[_COUNTS:start]) > _LOW)

    def _make(self, start: int) -> None:
        bits = getattr(self.model, "feature_bits", 0)
        bits = bits if bits <= _MOST_PACKED else 0
        words = start + self.per_class * len(self._classes) * self._slots_of(bits).words
        marks = self.model.memory
        memory = array("i", range(words))  # which is allocated once, with no second copy
        for i in range(words):
            memory[i] = marks[i] if i < len(marks) else 0
        for hot in range(len(self.model.labels), len(self._classes)):
            memory[_COUNTS + hot] = ROOM  # the marks go when a store is discarded
        memory[_SHAPE] = bits << 16 | self.per_class
        self.model.memory = memory

    def _slots_of(self, bits: int) -> "Any":
        count = self.model.sizes[0]
        return add_on("micronn_packing").Packed(count, bits) if bits else _Plain(count)

    def _follow(self) -> None:
        # A compiled learner's `restore` may have brought another store, or none.
        if self.model.memory is not self._memory or self._memory[_SHAPE] != self._shape:
            self._open()

    # ---- Samples

    def _class_of(self, label: "Any") -> int:
        self._follow()
        return self.model.class_of(label)

    def _checked(self, x: "Any") -> "Any":
        # What to store for x. A bad sample is refused before it overwrites a good one.
        if self._is_graph:
            return self.model.features(x)
        if hasattr(x, "__next__"):  # the model would use it up
            x = list(x)
        self.model.predict(x)
        if self._bits:
            self._slots.check(x)
        return x

    def _teach(self, x: "Any", label: "Any") -> int:
        return self.model.learn_features(x, label) if self._is_graph else self.model.learn(x, label)

    def _stored(self, hot: int) -> int:
        count = self._memory[_COUNTS + hot] & _LOW
        return count if count < self.per_class else self.per_class  # a board is slow to find min

    def _keep(self, x: "Any", hot: int) -> None:
        count = self._memory[_COUNTS + hot] & _LOW
        self._slots.write(hot * self.per_class + count % self.per_class, x)
        # The count stays below twice the slots, and at least the slots once they are full.
        self._memory[_COUNTS + hot] += 1 if count + 1 < 2 * self.per_class else 1 - self.per_class
        if self._memory[_COUNTS + hot] >= _FIT:
            self._memory[_COUNTS + hot] = (self._memory[_COUNTS + hot] - _FIT) | _UNFITTED

    def _round(self, taught: int) -> None:
        if self._newcomers:
            self._fit_newcomers()
        self._memory[_ROUNDS] = (self._memory[_ROUNDS] + 1) & 0xFFFFFF
        for hot in range(len(self._classes)):
            if hot != taught and self._memory[_COUNTS + hot] & _LOW:
                self._teach(self.sample(hot, self._memory[_ROUNDS]), self._classes[hot])

    def sample(self, hot: int, turn: int) -> "Any":
        """The stored sample whose turn it is in the class `hot`, or None if it has none."""
        stored = self._stored(hot)
        return self._slots.read(hot * self.per_class + turn % stored) if stored else None

    # ---- Added classes

    def _fitter(self, has_added: bool) -> "Any":
        model = self.model
        if has_added and hasattr(model, "layers"):
            model = add_on("micronn_classes").Inside(model)
        # A learner that was compiled with no room left goes on by gradient descent alone.
        return hasattr(model, "last") and add_on("micronn_newcomers").Newcomers(model, self)

    def _protect_others_from(self, hot: int) -> None:
        if self._memory[_COUNTS + hot] >= _FIT:
            for other in range(hot):
                if not self._memory[_COUNTS + other]:
                    raise ValueError(_UNPROTECTED % self._classes[other])

    def _fit_newcomers(self) -> None:
        for hot in range(len(self._classes)):
            if self._memory[_COUNTS + hot] & _UNFITTED:
                self._newcomers.fit(hot, len(self.model.labels))
                self._memory[_COUNTS + hot] -= _UNFITTED
