"""From any sequence of readings to whole numbers, as kernels: see micronn_loader.py."""

# value = floor(reading * 2 ** zoom) - centre, within a limit. Models and windows both scale so.
#
# A float is a whole number times a power of two, so it is scaled as that whole number with another
# zoom, and nothing is allocated. Python's operators would take ten times as long as the scaling, so
# machine code reads the usual sequences and numbers as MicroPython lays them out:
#
#     array, memoryview   type, typecode, length, ...
#     list                type, room, length, address of the items
#     tuple               type, length, the items
#     an item             2 * n + 1 for a small integer n, or else mostly an address
#     float               type, value

from array import array
from struct import pack_into
from sys import maxsize

from micronn_loader import const, micropython, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

# A reader's plan has these fields. Its first word is its owner's.
_TOTAL = const(1)  # of the values, if it adds them up; meanwhile, what `split` leaves
_VALUES = const(2)  # where they are among the owner's words
_CENTRES = const(3)
_ZOOMS = const(4)
_WHOLES = const(5)  # likewise, flags for the readings that may have no fraction; or 0
_COUNT = const(6)
_LIMIT = const(7)
_ADDS = const(8)
_IS_SCALED = const(9)  # whether any centre or zoom may be other than 0
_IS_EXACT = const(10)  # 1, or 0 if integers are rounded to single precision as floats are
_KNOWS_ITEMS = const(11)  # 0 unless they are laid out as above; _TRUE if bools are known too
_IS_WIDE = const(12)  # 1 on a 64-bit machine, which loads a word without its sign
_HAS_DOUBLES = const(13)
_FLOAT = const(14)  # the address of each type, or 0 in bytecode
_LIST = const(15)
_TUPLE = const(16)
_ARRAY = const(17)
_VIEW = const(18)

# The forms of a sequence.
_WORDS = const(0)
_SINGLES = const(1)
_ITEMS = const(2)  # read where they are
_INDEXED = const(3)  # read as x[i]

_WORD_CODE = const(105)  # "i"
_SINGLE_CODE = const(102)  # "f"
_TRUE = const(30)  # as an item on most boards, where False is 16 less
_UNKNOWN = const(2)  # an item that is no number and no address
_UNIT = const(150)  # the exponent at which a single's last bit counts 1
_INFINITE = const(255)

_REFUSALS = TypeError, ValueError, LookupError, OverflowError


@micropython.viper
def _address(buffer: ptr32) -> uint:
    return uint(buffer)


@micropython.viper
def scale(i: int, value: int, x: object, single: object, split: object) -> bool:
    """Scale x, and return whether it could.

    Given a reader's `split`, x is any sequence of the right length. Given None, x is anything,
    and is declined unless its layout is known. `single` is an array("f") to round a number in.
    """
    # Only the first two arguments are sure of a register. They arrive as the addresses of the plan
    # and of its owner's words.
    plan = ptr32(i)
    words = ptr32(value)
    is_wide = plan[_IS_WIDE]
    form = _INDEXED
    if split:
        source = words  # which is harmless to read
    elif not plan[_ARRAY]:  # in bytecode, x is words: see _quickest
        form = _WORDS
        source = ptr32(x)
    else:
        value = x if form else 0  # a conditional expression leaves an object's word unconverted
        if value & 3:
            return False
        source = ptr32(value)
        value = source[0]
        i = 2  # where its length is
        if not (plan[_ARRAY] - value and plan[_VIEW] - value):
            value = source[is_wide + 1] & 127
            if not value - _SINGLE_CODE:
                form = _SINGLES
            elif plan[_IS_EXACT] and not value - _WORD_CODE:
                form = _WORDS
            value = int(ptr32(x))
        else:
            if not plan[_LIST] - value:
                value = source[3]
            elif plan[_TUPLE] - value:
                return False
            else:
                i = 1
                value = int(source) + 8
            if plan[_KNOWS_ITEMS]:
                form = _ITEMS + is_wide
        if plan[_COUNT] - source[i << is_wide]:
            return False
        source = ptr32(value) if _INDEXED - form else words

    has_items = form >> 1
    is_indexed = has_items & form
    tag = plan[_IS_EXACT] & has_items  # the bit that marks an integer to take as it is
    values = plan[_VALUES]
    centres = plan[_CENTRES]
    zooms = plan[_ZOOMS]
    wholes = plan[_WHOLES]
    low = -1 - plan[_LIMIT]
    is_scaled = plan[_IS_SCALED]
    adds = plan[_ADDS]
    total = 0
    i = plan[_COUNT]
    while i:
        i -= 1
        value = source[0 + i]
        zoom = words[zooms + i]
        if form:
            if is_indexed:
                value = x[i] if plan[_KNOWS_ITEMS] else _UNKNOWN
                if value & 1 and (value >> 31) + 1 >> 1:  # it has more than 31 bits
                    value = _UNKNOWN
            if tag & value:
                value >>= 1
            else:
                # First make `value` a single's bits, or else a whole number with an exponent.
                exponent = 0
                if has_items:
                    # A float is at an address, but for boards that box none. An integer that
                    # comes this far is to be rounded.
                    if value & 3:
                        is_other = 0 if value >> 23 | value & 1 else 1
                    else:
                        is_other = plan[_FLOAT] - ptr32(value)[0]
                    if is_other:
                        exponent = _UNIT
                    elif plan[_HAS_DOUBLES] | value & 3:
                        single[0] = x[i]
                        value = ptr32(single)[0]
                        if plan[_HAS_DOUBLES] and _UNIT - (value >> 23 & 255) >> 30:
                            exponent = _UNIT  # so large a double may have to stay exact
                            value = _UNKNOWN
                    else:
                        value = ptr32(value)[1]
                if not exponent:
                    exponent = value >> 23 & 255
                    size = value & 0x7FFFFF | 0x800000
                    if not exponent + 1 & 254:  # it is 0 or 255
                        if exponent:  # NaN or infinity
                            break
                        size ^= 0x800000
                    value = 0 - size if value >> 31 else size
                elif not plan[_KNOWS_ITEMS] - (value | 16):  # it is a bool
                    value >>= 4
                elif split:
                    exponent = int(split(x[i]))
                    value = plan[_TOTAL]
                else:
                    break
                exponent = _UNIT - exponent  # the bits of its fraction, if it is positive
                if wholes and words[wholes + i] and not exponent >> 30:
                    if exponent + 2 >> 5:  # most processors heed only 5 bits of a shift
                        exponent = 30
                    size = value
                    value >>= exponent
                    if size - (value << exponent):
                        break
                else:
                    zoom -= exponent

        if is_scaled or zoom:
            if is_wide:
                value = value << 32 >> 32
                zoom = zoom << 32 >> 32
            if not zoom >> 30:
                if zoom + 2 >> 5:  # it is over 29
                    zoom = 29
                # `value >> 30 ^ value` is about its size.
                if (value >> 30 ^ value) >> 29 - zoom:  # zooming would overflow
                    value = value >> 31 ^ 0x1FFFFFFF
                else:
                    value <<= zoom
            elif zoom + 31 >> 30:  # most processors heed only 5 bits of a shift
                value >>= 31
            else:
                value >>= 0 - zoom
            value -= words[centres + i]
        if (value >> 30 ^ value) & low:  # it is too large, or has lost its sign
            if is_wide:
                value = value << 32 >> 32
            if (value >> 30 ^ value) & low:
                value = plan[_LIMIT] ^ value >> 31
        words[values + i] = value
        if adds:
            total += value
    else:
        i = _TOTAL
        plan[0 + i] = total
        return True
    return False


# The end of every plan, from _KNOWS_ITEMS.
_machine = array("i", [0, 0, int(float(0x1000001)) & 1])

if _address(_machine) is not _machine:
    _quickest = scale
    _machine[0] = id(1) == 3 and (_TRUE if id(True) == _TRUE else 1)
    _machine[1] = maxsize >> 32 > 0
    for _at in map(id, (float, list, tuple, array, memoryview)):
        _machine.append(_at + 2**31 if _at < 0 else _at)  # id wraps from 2 ** 30
else:
    _SEQUENCES = list, tuple, array, bytes

    def _quickest(plan: "Any", words: "Any", x: "Any", values: "Any", split: "Any") -> bool:
        # Bytecode knows no layouts. This spares it a call of `split` for each small integer.
        if not (plan[_IS_EXACT] and isinstance(x, _SEQUENCES) and len(x) == plan[_COUNT]):
            return False
        for i in range(len(x)):
            if type(x[i]) is not int or not -0x40000000 <= x[i] <= 0x3FFFFFFF:
                return False
            values[i] = x[i]
        return scale(plan, words, values, None, None)


class Reader:
    """Scales readings into `words`. `fields` are those of its `plan`, from _VALUES to _IS_EXACT."""

    # The numbers that are rounded to single precision: these kinds, unless they are whole and
    # beyond these bounds. Rounding changes no float of a board that has only singles.
    rounded: "Any" = float, -0xFFFFFF, 0xFFFFFF
    if not _machine[_HAS_DOUBLES - _KNOWS_ITEMS]:
        rounded = float, -float("inf"), float("inf")

    def __init__(self, plan: "Any", words: "Any", fields: "Any") -> None:
        for i, field in enumerate(fields + list(_machine), _VALUES):
            plan[i] = field
        # The quickest way to scale, and the arguments that go around x.
        scratch = array("f", [0]) if plan[_ARRAY] else memoryview(words)[fields[0] :]
        self.scaling = _quickest, _address(plan), _address(words), scratch
        self.plan, self._halves, self._split = plan, array("H", [0, 0]), self.split

    def takes(self, x: "Any") -> bool:
        """Scale x if it is a sequence of the right numbers, and return whether it was."""
        parts = self.scaling
        try:
            if len(x) == self.plan[_COUNT] and not hasattr(x, "keys"):  # which are not places
                return scale(parts[1], parts[2], x, parts[3], self._split)
        except _REFUSALS:
            pass
        return False

    def split(self, reading: "Any") -> int:
        """Leave a small integer in the plan, and return the exponent that makes it the reading."""
        kinds, least, most = self.rounded
        if isinstance(reading, kinds):
            if least <= reading <= most or int(reading) != reading:
                return self._split_single(reading, self._halves)
            reading = int(reading)
        exponent = _UNIT
        while not -0x40000000 <= reading <= 0x3FFFFFFF:  # it saturates, or the floor drops this bit
            reading = reading >> 1
            exponent += 1
        self.plan[_TOTAL] = reading  # which refuses any other kind of number
        return exponent

    def _split_single(self, reading: float, halves: "Any") -> int:
        pack_into("f", halves, 0, reading)  # so that bytecode can see its bits
        exponent = halves[1] >> 7 & 255
        if exponent == _INFINITE:
            raise ValueError
        size = (halves[1] & 127 | (128 if exponent else 0)) << 16 | halves[0]
        self.plan[_TOTAL] = -size if halves[1] >> 15 else size
        return exponent
