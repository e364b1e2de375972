"""Fetch in machine code, which reads lists, tuples and arrays of floats where they lie."""

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Block, Fetch, Jump, Label, Load, Place, Type, Variable
from host_tools.compiler.singles import EXACT_EXPONENT, exponent_of
from host_tools.compiler.targets.objects import (
    DATA_WORD,
    FORMAT_WORD,
    LENGTH_WORD,
    TUPLE_ITEMS_WORD,
    TUPLE_LENGTH_WORD,
    TYPE_WORD,
    VALUE_WORD,
    Entry,
    Firmware,
    Plan,
    data_of,
    word,
)
from host_tools.compiler.targets.target import SINGLE, SINGLE_TYPE

# The ways to get an item. For any other array, the way is even, and not 0.
_SINGLES, _OBJECTS, _ASKING = 0, 1, 2


class Sequence:
    """One of a function's arguments. Where it is not `count` numbers, the code goes to `refused`.

    The module's `_is_indexed(x)` says whether something that is not known here may be asked.
    """

    def __init__(
        self, firmware: Firmware, plan: Plan, argument: int, count: int, refused: Label
    ) -> None:
        self._firmware, self._plan, self._refused = firmware, plan, refused
        self._argument, self._count = argument, count
        self._way, self._data = Variable("way"), Variable("data")

    def open(self, code: Builder, x: Variable) -> None:
        plan, firmware, way, data = self._plan, self._firmware, self._way, self._data
        sized, unknown, opened = map(Label, ("sized", "unknown", "opened"))
        code.assign(way, _OBJECTS)
        code.assign(data, x + 4 * TUPLE_ITEMS_WORD)
        code.jump_if((x & 3).differs_from(0), unknown)
        kind, length = code.let("type", word(x, TYPE_WORD)), Variable("length")
        with code.when(kind.equals(plan["tuple"])):
            code.assign(length, word(x, TUPLE_LENGTH_WORD))
            code.add(Jump(sized))
        code.assign(data, 0)
        with code.when(kind.differs_from(plan["list"])):
            with code.when(kind.differs_from(plan["array"])):
                code.jump_if(kind.differs_from(plan["memoryview"]), unknown)
                code.assign(data, (word(x, FORMAT_WORD) >> 8 & 0xFFFFFF) << 2)
            code.assign(way, (word(x, FORMAT_WORD) & 127) - ord("f") << 1)
        code.assign(data, data + word(x, DATA_WORD))
        code.assign(length, word(x, LENGTH_WORD))
        code.add(sized)
        code.jump_if(length.equals(self._count), opened)
        code.add(Jump(self._refused), unknown)
        code.assign(way, _ASKING)
        is_indexed = firmware.result_of(code, plan["_is_indexed"], self._argument)
        code.jump_if(is_indexed.differs_from(firmware.entry(Entry.TRUE)), self._refused)
        code.add(opened)

    def fetching(self, fetch: Fetch) -> Block:
        code, item, fetched = Builder(), fetch.variable, Label("fetched")
        with code.when((self._way >> 1).equals(0)):
            code.assign(item, Load(Place(self._data, Type.I32, 0, ((fetch.index, 1),))))
        with code.otherwise():
            x = self._firmware.argument(self._argument)
            code.assign(item, self._firmware.item(code, x, fetch.index))
        code.assign(fetch.is_float, 1)
        code.jump_if(self._way.equals(_SINGLES), fetched)
        with code.when((item & 1).equals(0)):
            self._take_bits(code, item, fetched)
        code.assign(item, item >> 1)
        code.assign(fetch.is_float, 0)
        code.add(fetched)
        return code.block

    def _take_bits(self, code: Builder, item: Variable, fetched: Label) -> None:
        """Of an object that is no small integer."""
        firmware, plan, is_number = self._firmware, self._plan, Label("number")
        with code.when((item & 2).equals(0)):
            kind = code.let("type", word(item, TYPE_WORD))
            with code.when(kind.equals(plan[SINGLE_TYPE])):
                code.assign(item, word(item, VALUE_WORD))
                code.add(Jump(fetched))
            code.jump_if(kind.equals(plan["float"]), is_number)
        with code.otherwise():  # of such words, only a float that has no box reaches this high
            code.jump_if((item >> 23).differs_from(0), is_number)
        code.jump_if(item.equals(firmware.entry(Entry.TRUE)), is_number)
        code.jump_if(item.differs_from(firmware.entry(Entry.FALSE)), self._refused)
        code.add(is_number)
        firmware.set_item(code, plan[SINGLE], 0, item)
        code.assign(item, Load(data_of(code, plan[SINGLE])))
        code.jump_if(exponent_of(item) <= EXACT_EXPONENT, fetched)
        code.add(Jump(self._refused))
