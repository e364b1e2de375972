"""What differs between builds of MicroPython, as far as machine code can tell."""

import struct
from array import array
from dataclasses import dataclass
from enum import Enum, auto


class Floats(Enum):
    SINGLE = auto()  # on the heap, as on nearly every board
    DOUBLE = auto()
    UNBOXED = auto()  # of 30 bits, in the object's own word: MICROPY_OBJ_REPR_C


class _OfFloats(type):
    def __instancecheck__(cls, thing):
        return isinstance(thing, float)


class Single(metaclass=_OfFloats):
    """The type `float`, where that has single precision. Its instances are CPython's floats."""

    def __new__(cls, number=0):
        return array("f", [float(number)])[0]


@dataclass(frozen=True)
class Build:
    floats: Floats = Floats.SINGLE
    odd_bytes: bool = False  # whether bytes are at odd addresses, as freezing may put them
    machine: str = "An emulator with ESP32"  # in os.uname()

    @property
    def float_type(self):
        return float if self.floats is Floats.DOUBLE else Single

    def immediate(self, number):
        return number << 4 | 14 if self.floats is Floats.UNBOXED else number << 3 | 6

    def qstr(self, number):
        return number << 4 | 6 if self.floats is Floats.UNBOXED else number << 3 | 2


def bits_of(number):
    """Of the nearest single."""
    return struct.unpack("I", array("f", [number]))[0]


def unboxed(number):
    return (bits_of(number) & ~3 | 2) + 0x80800000 & 0xFFFFFFFF
