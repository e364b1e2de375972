"""The samples of a replay store in few bits each, for a graph's features."""

# These are kernels: see micronn_loader.py. A slot has the sample's lowest value, and then how far
# each value is above that, lowest bit first. A word takes 30 bits, as more would be allocated.

from array import array

from micronn_loader import add_on, const, micropython, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any as object  # viper's name for any value

    from micronn import Vector

_WORD = const(30)

_singles = add_on("micronn_singles")


@micropython.viper
def _pack(values: ptr32, count: int, bits: int, slot: ptr32) -> object:
    least = slot[0]
    mask = (1 << bits) - 1
    place = 0
    free = 0  # bits of the word at that place
    for i in range(count):
        value = values[0 + i] - least & mask
        if free:
            fitting = value if free >= bits else (1 << free) - 1 & value
            slot[place] = fitting << _WORD - free | slot[place]
        if free < bits:
            place += 1
            slot[place] = value >> free
            free += _WORD
        free -= bits


@micropython.viper
def _unpack(values: ptr32, count: int, bits: int, slot: ptr32) -> object:
    least = slot[0]
    mask = (1 << bits) - 1
    place = 0
    left = 0  # bits of the word at that place
    for i in range(count):
        value = slot[place] >> _WORD - left if left else 0
        if left < bits:
            place += 1
            value |= (mask >> left & slot[place]) << left
            left += _WORD
        left -= bits
        values[0 + i] = (value & mask) + least


class Packed:
    """Slots for `count` whole numbers that differ by `bits` bits at most."""

    def __init__(self, count: int, bits: int) -> None:
        self.words, self._count, self._bits = 1 + (count * bits + _WORD - 1) // _WORD, count, bits
        self._values, self._floats = array("i", range(count)), array("f", range(count))

    def lay_over(self, words: "Vector") -> None:
        self._slots = [words[i : i + self.words] for i in range(0, len(words), self.words)]

    def check(self, x: "Vector") -> None:
        """Refuse a sample that the model takes, but a slot would not. It is left in `_values`."""
        values = self._values
        if _singles.store(x, values, self._floats) or max(values) - min(values) >> self._bits:
            raise ValueError("this store takes a graph's features, of %d bits" % self._bits)

    def write(self, slot: int, x: "Vector") -> None:
        self.check(x)
        self._slots[slot][0] = min(self._values)
        _pack(self._values, self._count, self._bits, self._slots[slot])

    def read(self, slot: int) -> "Vector":
        _unpack(self._values, self._count, self._bits, self._slots[slot])
        return self._values
