"""The Python side of a compiled learner: its lessons, its rate and its checkpoints."""

import struct
from array import array
from math import ldexp

from micronn import HEADER, Model, require
from micronn_integer import DIVERGED
from micronn_targets import UNREACHABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Answer, Vector


class Layer:
    """Where a layer's numbers are. `row` is the padded count of a unit's weights."""

    def __init__(self, fields: "Any") -> None:
        self.first, self.size, self.first_weight, self.row, self.weight_bits = fields


class Learner(Model):
    """To the engine's own functions, this is an integer model.

    `module` is the module's globals, where its user keeps `rate` and `memory`. `tail` has the parts
    of a file that come after that memory, and `extras` its flags.
    """

    bits = 16

    def __init__(self, module: "Any", facts: "Any", views: "Any") -> None:
        self.activations, layers, self.frozen, self.extras, self.target_high, self.most_rate = facts
        self.state, self.lesson, self.offsets, self.shifts, self.weights, self.tail = views
        self.module, self.sizes, self.notes = module, module["sizes"], module["notes"]
        self.classes = list(module["labels"] or ())
        self.layers = [Layer(fields) for fields in layers]
        self.last = self.layers[-1]
        self.vector: Any = [0] * self.last.size
        self.taken, self.single = [None], array("H", [0, 0])
        self.is_chance = self.classes and self.activations[-1] in ("softmax", "sigmoid")
        self.singles = int, bool, float, str
        self.stored_rate = self.rate

    @property
    def steps(self) -> int:
        return self.state[0]

    @property
    def rate(self) -> float:
        return ldexp(self.state[2], -13 - self.state[3])

    # ---- Lessons

    def set_rate(self) -> bool:
        """From the module's, by way of a single's bits, which allocates nothing. Is it safe?"""
        rate, single = self.module["rate"], self.single
        if rate is not self.stored_rate:
            if not 1e-7 <= rate <= 1000:
                raise ValueError("the learning rate must be from 1e-7 to 1000")
            struct.pack_into("<f", single, 0, rate)
            self.state[2] = (single[1] & 127 | 128) << 5 | single[0] >> 11
            self.state[3] = 126 - (single[1] >> 7)
            self.stored_rate = rate
        return rate <= self.most_rate

    def take_rate(self) -> None:
        """`learn` calls this unless `taken` holds the module's rate."""
        if not self.set_rate():
            raise ValueError(DIVERGED)
        self.taken[0] = self.module["rate"]

    def aim(self, y: "Answer") -> None:
        """Set the lesson that y stands for."""
        if isinstance(y, self.singles) or getattr(y, "ndim", 1) == 0:
            if self.is_chance:
                self.lesson[0] = self.class_of(y)
                return
            y = self.as_vector(y)
        self.module["_scale_targets"](y)
        if self.classes or self.activations[-1] != "linear":
            self.check_reach(y)
        self.lesson[0] = -1

    def as_vector(self, y: "Answer") -> "Any":
        vector = self.vector
        if self.classes:
            hot = self.class_of(y)
            for unit in range(len(vector)):
                vector[unit] = int(unit == hot)
        elif len(vector) > 1:
            return y  # which is refused as no sequence
        else:
            vector[0] = y
        return vector

    def check_reach(self, y: "Vector") -> None:
        unit = 0
        for target in y:
            self.check_target(target)
            unit += 1
            if self.lesson[unit] == self.target_high and not self.classes:
                raise ValueError(UNREACHABLE % target)

    # ---- Checkpoints

    def header(self) -> "tuple[int, int]":
        extras = self.extras + 2 * self.overshoots
        return 3 if extras else 1, (extras << 26) + len(self.module["memory"])

    def parts(self) -> "Any":
        numbers = self.state, self.offsets, self.shifts, self.weights
        return numbers + (self.module["memory"],) + self.tail

    def write(self, path: "Any") -> None:
        self.overshoots = not self.set_rate()
        self.save(path)

    def read(self, file: "Any") -> "str | None":
        """Take up a whole file. If it is another model's, say what differs, and change nothing."""
        file.seek(4)
        _, bits, _, _, flags, length, _ = struct.unpack(HEADER, file.read(23))
        shape, names, notes, *labels = file.read(length).decode().split("\0")
        ours = 16, " ".join(map(str, self.sizes)), self.activations, len(self.classes)
        if (bits, shape, tuple(names.split()), len(labels)) != ours:
            return "form or shape"
        start, words = file.seek(0, 1), flags & 0x3FFFFFF
        if notes != self.notes or flags >> 26 & ~2 != self.extras or not self.suits(file, words):
            return "scaling, pace or notes"
        if words != len(self.module["memory"]):
            self.module["memory"] = array("i", range(words))
        file.seek(start)
        for part in self.parts()[:5]:
            file.readinto(part)
        self.classes[:] = [text[1:] if text[:1] == "'" else int(text) for text in labels]
        self.module["rate"] = self.stored_rate = rate = self.rate
        self.most_rate = rate / 2 if flags >> 27 & 1 else max(self.most_rate, 1.01 * rate)
        return None

    def suits(self, file: "Any", words: int) -> bool:
        """Whether the file's numbers are in range, and have those that the code depends on."""
        state, offsets, shifts = [array("i", file.read(4 * len(part))) for part in self.parts()[:3]]
        is_sound = not (state[0] >> 29 or state[1] >> 28 or state[2] >> 13) and abs(state[3]) < 64
        for layer in self.layers:
            for _ in range(layer.size):
                is_sound &= max(array("H", file.read(2 * layer.row))) >> layer.weight_bits < 2
        require(is_sound and max(map(abs, offsets)) <= 1 << 28, "its numbers are out of range")
        file.seek(4 * words, 1)
        first, last, stop = self.layers[0].first, self.last.first, self.last.first + self.last.size
        least, most = min(min(self.shifts[last:stop]), 0), max(max(self.shifts[last:stop]), 31)
        return (
            list(offsets[:first] + offsets[stop:])
            == list(self.offsets[:first]) + list(self.offsets[stop:])
            and list(shifts[:last] + shifts[stop:])
            == list(self.shifts[:last]) + list(self.shifts[stop:])
            and least <= min(shifts[last:stop]) <= max(shifts[last:stop]) <= most
            and file.read()[:-4] == b"".join(map(bytes, self.tail))
        )
