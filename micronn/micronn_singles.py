"""Arrays of single-precision floats as bits, since reading or storing a float would allocate it."""

# These are kernels: see micronn_loader.py. Only machine code can look at a float's bits, so
# `holds_singles` is never true in bytecode.

import struct
import sys
from array import array

from micronn_loader import const, micropython, ptr8, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

_SINGLE_CODE = const(102)  # "f"
_UNIT = const(150)  # the exponent at which a single's last bit counts 1
_LARGEST = 1e16  # a stored sample saturates here, as every model does
_LARGEST_BITS = const(0x2D070DE5)  # but for the last, which is 0


@micropython.viper
def _address(buffer: ptr32) -> uint:
    return uint(buffer)


NATIVE = isinstance(_address(array("i", [0])), int)
_IS_TAGGED = NATIVE and id(1) == 3 and not sys.maxsize >> 32  # an odd word is a 31-bit integer
_FOR_WHOLES = int, -0x40000000, 0x40000000, _IS_TAGGED


def _test_for_singles() -> "Any":
    # A kernel that names a global is slow to call, and a closure is not.
    type_of, arrays = type, (array, memoryview) if NATIVE else ()
    typecode_at = 8 if sys.maxsize >> 32 else 4

    @micropython.viper
    def holds_singles(x: object) -> bool:
        """Whether x is an array("f"), or a view of one."""
        address = x if type_of(x) in arrays else 0  # as in micronn_readings.py
        if not address:
            return False
        return ptr8(address)[int(typecode_at)] & 127 == _SINGLE_CODE

    return holds_singles


holds_singles = _test_for_singles()


@micropython.viper
def from_fixed(i: int, size: int, outputs: ptr32, points: ptr32, singles: ptr32) -> object:
    """singles = outputs / 2 ** points. `i` arrives as their count, and `size` gets a register."""
    while i:
        i -= 1
        size = outputs[0 + i]
        sign = size >> 31 << 31
        size = (0 - size if sign else size) & 0x3FFFFFFF
        if size:
            exponent = _UNIT + 5 - points[0 + i]  # the highest bit will add one more
            step = 16
            while step:  # until that is bit 29
                if not size >> 30 - step:
                    size <<= step
                    exponent -= step
                step >>= 1
            size = (size + (size >> 6 & 1) + 31 >> 6) + (exponent << 23)  # a tie goes to even
        singles[0 + i] = sign | size


# ---- The samples of a replay store


@micropython.viper
def _to_wholes(i: int, singles: ptr32, wholes: ptr32) -> bool:
    """Convert `i` singles, and return whether all were whole numbers of up to 31 bits."""
    while i:
        i -= 1
        bits = singles[0 + i]
        exponent = bits >> 23 & 255
        value = bits & 0x7FFFFF
        if exponent or value:
            if exponent < 127 or exponent > 157:
                return False
            value = (value | 0x800000) << 7
            shift = 157 - exponent
            if (1 << shift) - 1 & value:
                return False
            value = 0 - (value >> shift) if bits >> 31 else value >> shift
            if (value >> 30) + 1 >> 1:
                return False
        wholes[0 + i] = value
    return True


@micropython.viper
def _copy_saturated(i: int, singles: ptr32, copies: ptr32) -> object:
    """Copy `i` singles, none of which may be larger than 1e16 afterwards."""
    while i:
        i -= 1
        bits = singles[0 + i]
        if (bits >> 1 & 0x3FFFFFFF) >= _LARGEST_BITS:
            bits = (bits >> 31 << 30 | _LARGEST_BITS) << 1
        copies[0 + i] = bits


@micropython.viper
def _copy_whole(x: object, wholes: ptr32, parts: object) -> bool:
    """Copy any sequence, and return whether it was all whole numbers of up to 31 bits."""
    # By value, not by type, so that every runtime stores the same.
    as_int, least, beyond, tagged = parts
    is_tagged = int(tagged)
    i = 0
    for number in x:
        word = number if is_tagged else 0  # as in micronn_readings.py
        if word & 1:
            wholes[i] = word >> 1
        elif number == least:  # for which `int` would make a long integer
            wholes[i] = int(least)
        elif number < least or number >= beyond or as_int(number) != number:
            return False
        else:
            wholes[i] = int(as_int(number))
        i += 1
    return True


@micropython.viper
def store(x: object, slot: object, singles: object) -> bool:
    """Put x in a slot of words. Returns whether it went as floats, by way of `singles`."""
    count = len(slot)
    if holds_singles(x):
        if _to_wholes(count, x, slot):
            return False
        singles = x
    elif _copy_whole(x, slot, _FOR_WHOLES):
        return False
    elif not NATIVE:
        _pack(x, slot)
        return True
    else:
        i = 0
        for number in x:
            singles[i] = number
            i += 1
    _copy_saturated(count, singles, slot)
    return True


def _pack(x: "Any", slot: "Any") -> None:
    floats = [max(-_LARGEST, min(float(number), _LARGEST)) for number in x]
    struct.pack_into("<%df" % len(slot), slot, 0, *floats)


def recall(slot: "Any", singles: "Any") -> "Any":
    """The floats in a slot, in `singles` if that can be done."""
    if not NATIVE:
        return struct.unpack_from("<%df" % len(slot), slot)
    _copy_saturated(len(slot), slot, singles)
    return singles
