"""Fetch in machine code, which reads lists, tuples and arrays of floats where they lie."""

from dataclasses import dataclass, field
from functools import partial

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Binary, Block, Fetch, Jump, Label, Load, Variable, expanded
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
    boxed,
    data_of,
    word,
)
from host_tools.compiler.targets.steps import leaving_for
from host_tools.compiler.targets.target import SINGLE, SINGLE_TYPE

# The ways to get an item. An array's is its typecode less that of singles, doubled.
_SINGLES, _OBJECTS, _ASKING, _WORDS = 0, 1, 2, ord("i") - ord("f") << 1


@dataclass(frozen=True)
class Sequence:
    """One of a function's arguments. Where it is not `count` numbers, the code goes to `refused`.

    The module's `_fits(x)` says whether an object of any other type may be asked for its items.
    """

    firmware: Firmware
    plan: Plan
    argument: int
    count: int
    narrows: bool  # whether it takes a float that is not a boxed single, which is otherwise refused
    refused: Label = field(default_factory=partial(Label, "refused"))
    data: Variable = field(default_factory=partial(Variable, "data"))
    _way: Variable = field(default_factory=partial(Variable, "way"))

    @property
    def is_words(self) -> Binary:
        """Whether `data` points to integers of 32 bits."""
        return self._way.equals(_WORDS)

    def open(self, code: Builder) -> None:
        plan, firmware, way, data = self.plan, self.firmware, self._way, self.data
        sized, unknown, opened = map(Label, ("sized", "unknown", "opened"))
        x = code.let("x", firmware.argument(self.argument))
        code.assign(way, _OBJECTS)
        code.assign(data, 0)
        code.jump_if((x & 3).differs_from(0), unknown)
        kind, length = code.let("type", word(x, TYPE_WORD)), Variable("length")
        with code.when(kind.differs_from(plan["array"])):
            with code.when(kind.differs_from(plan["memoryview"])):
                code.jump_if(kind.equals(plan["list"]), listed := Label("listed"))
                code.jump_if(kind.differs_from(plan["tuple"]), unknown)
                code.assign(data, x + 4 * TUPLE_ITEMS_WORD)
                code.assign(length, word(x, TUPLE_LENGTH_WORD))
                code.add(Jump(sized))
            code.assign(data, (word(x, FORMAT_WORD) >> 8 & 0xFFFFFF) << 2)
        code.assign(way, (word(x, FORMAT_WORD) & 127) - ord("f") << 1)
        code.add(listed)
        code.assign(data, data + word(x, DATA_WORD))
        code.assign(length, word(x, LENGTH_WORD))
        code.add(sized)
        code.jump_if(length.equals(self.count), opened)
        code.add(Jump(self.refused), unknown)
        code.assign(way, _ASKING)
        fits = firmware.result_of(code, plan["_fits"], self.argument)
        code.jump_if(fits.differs_from(firmware.entry(Entry.TRUE)), self.refused)
        code.add(opened)

    def read_by(self, reader: Block) -> Block:
        """The same code, with each Fetch and Refuse spelt out."""
        return expanded(
            leaving_for(self.refused, reader),
            lambda statement: self._fetch(statement) if isinstance(statement, Fetch) else None,
        )

    def _fetch(self, fetch: Fetch) -> Block:
        code, item, fetched = Builder(), fetch.variable, Label("fetched")
        with code.when((self._way >> 1).equals(0)):
            code.assign(item, word(code.let("at", self.data + (fetch.index << 2)), 0))
        with code.otherwise():
            x = self.firmware.argument(self.argument)
            code.assign(item, self.firmware.item(code, x, fetch.index))
        code.assign(fetch.is_float, 1)
        code.jump_if(self._way.equals(_SINGLES), fetched)
        with code.when((item & 1).equals(0)):
            self._take_object(code, item, fetched)
        code.assign(item, item >> 1)
        code.assign(fetch.is_float, 0)
        code.add(fetched)
        return code.block

    def _take_object(self, code: Builder, item: Variable, fetched: Label) -> None:
        """A float's bits go to `fetched`. A bool becomes a small integer."""
        plan, entry, narrow = self.plan, self.firmware.entry, Label("narrow")
        with code.when((item & 2).equals(0)):
            kind = code.let("type", word(item, TYPE_WORD))
            with code.when(kind.equals(plan[SINGLE_TYPE])):
                code.assign(item, word(item, VALUE_WORD))
                code.add(Jump(fetched))
            if self.narrows:
                code.jump_if(kind.equals(plan["float"]), narrow)
        if self.narrows:
            # Of the other words, only a float with no box reaches this high.
            with code.otherwise(), code.when((item >> 23).differs_from(0)):
                code.add(narrow)
                self._narrow(code, item, fetched)
        truth = code.let("truth", boxed(1))
        with code.when(item.differs_from(entry(Entry.TRUE))):
            code.jump_if(item.differs_from(entry(Entry.FALSE)), self.refused)
            code.assign(truth, boxed(0))
        code.assign(item, truth)

    def _narrow(self, code: Builder, item: Variable, fetched: Label) -> None:
        """The firmware knows how to make a single of it."""
        self.firmware.set_item(code, self.plan[SINGLE], 0, item)
        code.assign(item, Load(data_of(code, self.plan[SINGLE])))
        code.jump_if(exponent_of(item) <= EXACT_EXPONENT, fetched)
        code.add(Jump(self.refused))
