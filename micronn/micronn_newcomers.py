"""Fits the weights of a class that has been added to a model, and leaves all others alone."""

# Gradient descent at a trained model's pace takes hundreds of rounds over that. Here each step goes
# straight to where the sample would be right by a margin, and the steps then shrink to nothing
# (passive-aggressive learning). Samples are measured from their mean, so that it does not matter
# how the last layer's inputs are scaled or offset.
#
# It serves the engine's models and compiled ones, in whole numbers of 31 bits. The methods are
# short, because a board puts a large frame on the heap.

from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Vector

_ROUNDS = 20
_SURVEYS = 10  # rounds, in which the samples are measured
_OWN_MARGIN = 4096  # by which the class should win its own samples; scores are in 4096ths
_OTHERS_MARGIN = 6144  # and lose the others'
_LONGEST = 0x2000000  # step in a sum
_FURTHEST = 0xFFFFFFF  # of a bias or a score
_FINEST = 13  # shift, at which that step moves a score by 1


def _within(value: int, limit: int) -> int:
    return max(-limit, min(value, limit))


def _doubled(value: int, times: int, limit: int) -> int:
    return _within(value >> -times, limit) if times < 0 else _within(value, limit >> times) << times


class Newcomers:
    """`store.sample(hot, number)` gives a sample of the class `hot`, or None if there is none."""

    def __init__(self, model: "Any", store: "Any") -> None:
        self.store, self.last, self.inputs_of = store, model.last, model.last_inputs_of
        self.biases, self.shifts, self.weights = model.offsets, model.shifts, model.weights
        self.count, self.zero = model.sizes[-2], 1 << self.last.weight_bits
        self.centre = array("i", range(self.count))
        # Setting an attribute for the first time may allocate.
        self.unit = self.slot = self.rivals = self.samples = 0
        self.reach = self.stiffness = self.change = self.gain = self.divisor = self.left = 0

    def fit(self, unit: int, rivals: int) -> None:
        """Fit one of the first `rivals` classes, which must have a sample in the store."""
        self.unit, self.slot, self.rivals = unit, self.last.first + unit, rivals
        while self.shifts[self.slot] > _FINEST:
            self._coarsen(self._row(unit))
        self._find_centre()
        self._find_stiffness()
        self._each_sample(_ROUNDS, Newcomers._correct)

    def _each_sample(self, rounds: int, action: "Any") -> None:
        self.left = rounds
        while self.left:
            for hot in range(self.rivals):
                self._visit(hot, action)
            self.left -= 1

    def _visit(self, hot: int, action: "Any") -> None:
        sample = self.store.sample(hot, self.left)
        if sample is not None:
            action(self, self.inputs_of(sample), hot)

    # ---- Measuring the samples

    def _find_centre(self) -> None:
        self.samples = 0
        for i in range(self.count):
            self.centre[i] = 0
        self._each_sample(_SURVEYS, Newcomers._add_to_centre)
        for i in range(self.count):
            self.centre[i] //= self.samples

    def _add_to_centre(self, values: "Vector", _: int) -> None:
        self.samples += 1
        for i in range(self.count):
            self.centre[i] += values[i]

    def _find_stiffness(self) -> None:
        # That is what keeps a step short for a sample near the centre: the bias moves instead.
        self.stiffness = 1
        self._each_sample(_SURVEYS, Newcomers._add_to_stiffness)

    def _add_to_stiffness(self, values: "Vector", _: int) -> None:
        self.stiffness += self._square(values) // (4 * self.samples)

    def _square(self, values: "Vector") -> int:
        # A quarter of the square of the distance from the centre. It sets `reach` too.
        total = self.reach = 0
        for i in range(self.count):
            gap = abs(values[i] - self.centre[i]) >> 1
            total += gap * gap >> self.last.dropped_bits
            if gap > self.reach:
                self.reach = gap
        return total

    # ---- Scores

    def _row(self, unit: int) -> int:
        return self.last.first_weight + unit * (self.count + 3 & ~3)

    def _sum(self, row: int, values: "Vector") -> int:
        total = 0
        for i in range(self.count):
            total += (self.weights[row + i] - self.zero) * values[i] >> self.last.dropped_bits
        return total

    def _score(self, unit: int, values: "Vector") -> int:
        slot = self.last.first + unit
        total = self._sum(self._row(unit), values) + self.biases[slot]
        return _doubled(total, -self.shifts[slot], _FURTHEST)

    def _best_rival(self, values: "Vector") -> int:
        best = -_FURTHEST
        for rival in range(self.rivals):
            if rival != self.unit:
                best = max(best, self._score(rival, values))
        return best

    def _shortfall(self, values: "Vector", hot: int) -> int:
        # How far the class's score must rise or fall for this sample.
        score = self._score(self.unit, values)
        if hot == self.unit:
            return max(self._best_rival(values) + _OWN_MARGIN - score, 0)
        if self._score(hot, values) - _OTHERS_MARGIN >= score:  # as is usual, and quick to see
            return 0
        return min(self._best_rival(values) - _OTHERS_MARGIN - score, 0)

    # ---- Steps

    def _correct(self, values: "Vector", hot: int) -> None:
        shortfall = self._shortfall(values, hot) // _ROUNDS * self.left
        if shortfall:
            self._make_room()
            self.change = _doubled(shortfall, self.shifts[self.slot], _LONGEST)
            self._find_gain(self._square(values) + self.stiffness)
            self._step(self._row(self.unit), values)

    def _make_room(self) -> None:
        # The weights start as fine as the other classes', but may have to be far larger.
        row, is_full = self._row(self.unit), abs(self.biases[self.slot]) > _FURTHEST // 2
        for i in range(self.count):
            is_full |= abs(self.weights[row + i] - self.zero) > self.zero // 2
        if is_full and self.shifts[self.slot] > 0:
            self._coarsen(row)

    def _coarsen(self, row: int) -> None:
        for i in range(self.count):
            self.weights[row + i] = self.weights[row + i] + self.zero + (i & 1) >> 1
        self.biases[self.slot] >>= 1
        self.shifts[self.slot] -= 1

    def _find_gain(self, square: int) -> None:
        # A weight moves by gain / divisor times a quarter of its input's gap from the centre.
        self.gain, self.divisor = self.change, square
        while abs(self.gain) > 0x3FFF:
            self.gain >>= 1
            self.divisor = self.divisor + 1 >> 1
        while abs(self.gain) * self.reach // self.divisor > self.zero:  # it would not fit
            self.gain = self.gain + (self.gain < 0) >> 1  # towards 0
            self.change >>= 1

    def _step(self, row: int, values: "Vector") -> None:
        # The bias makes up whatever the weights leave of the change.
        self.change += self._sum(row, values)
        for i in range(self.count):
            self._move(row + i, (values[i] - self.centre[i]) * self.gain // self.divisor + 2 >> 2)
        self.change -= self._sum(row, values)
        self.biases[self.slot] = _within(self.biases[self.slot] + self.change, _FURTHEST)

    def _move(self, place: int, step: int) -> None:
        weight = self.weights[place] + step
        self.weights[place] = 0 if weight < 0 else min(weight, 2 * self.zero - 1)
