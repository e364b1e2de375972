"""The back end for Cortex-M as source, which writes a whole model as one assembler function.

MicroPython passes such a function the address of a buffer's contents, or of a tuple's items.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Assign,
    Block,
    Buffer,
    Calling,
    Constant,
    Fetch,
    Function,
    Label,
    Load,
    Refuse,
    Statement,
    Storage,
    Type,
    Variable,
    expanded,
    find,
)
from host_tools.compiler.machine import Machine
from host_tools.compiler.targets import steps
from host_tools.compiler.targets.network import Network
from host_tools.compiler.targets.objects import Plan
from host_tools.compiler.targets.products import Multiplier
from host_tools.compiler.targets.target import ARGUMENTS, Code, Routine
from host_tools.compiler.targets.thumb_writer import ThumbWriter
from host_tools.compiler.targets.viper import Quick, Viper

_IS_ODD = """\
@micropython.asm_thumb
def _is_odd(r0):
    lsl(r0, r0, {spare_bits})
"""


@dataclass(frozen=True)
class Thumb:
    writer: Callable[[], ThumbWriter]
    multiplier: type[Multiplier]
    machine: Machine
    calling = Calling.BY_VIPER

    @property
    def value_type(self) -> Type:
        return self.multiplier.value_type

    def translate(self, function: Function) -> Code:
        code, writer = Builder(), self.writer()
        network = Network(
            function, self.multiplier, Plan("answers"), lambda _, result, unit: result
        )
        inputs = network.plan["inputs"]
        network.open(code)
        network.run(code)
        code.add(network.leave, *network.check(lambda code: code.assign(network.result, inputs)))
        body = network.addressed(code.block, writer.advancing)
        writer.function([function.given, network.plan.pointer], body, network.result)
        helpers = self._readers(function)
        helpers += network.helpers(self.is_odd)
        plan = network.plan.definition(1)
        run = writer.source("_run", 2, returns_object=True)
        return Code(
            "\n\n".join([network.values, *helpers, plan, run]),
            "({answers},) + _plan",
        )

    def step(self, name: str, body: Block, offsets: Mapping[Buffer, int]) -> Routine:
        if any(find(body, Fetch)):  # only viper can ask an object for an item
            routine = Viper(32).step(name, body, offsets, Quick(singles="_from_singles"))
            return replace(routine, text=f"{self._from_singles(body, offsets)}\n\n{routine.text}")
        code, writer, refused = Builder(), self.writer(), Label("refused")
        starts = {storage: Variable(argument) for storage, argument in ARGUMENTS.items()}
        code.add(*steps.leaving_for(refused, body))
        # MicroPython would allocate for a large number left in r0.
        refuses = any(find(body, Refuse))
        result = (
            steps.ending(code, refused, Constant(1), Constant(0)) if refuses else code.let("one", 1)
        )
        body = steps.addressed(code.block, starts, offsets, writer.advancing)
        writer.function(list(starts.values()), body, result)
        return Routine(writer.source(name, len(starts)))

    def is_odd(self, alignment: int) -> str:
        return _IS_ODD.format(spare_bits=33 - alignment.bit_length())

    def _readers(self, function: Function) -> list[str]:
        body = steps.with_tables_as_arguments(function.reader, function.zooms, function.centres)
        return [
            self._unbox(function.values.count),
            self._from_singles(body, dict.fromkeys(find(body, Buffer), 0)),
            Viper(32).reader(function, Quick(singles="_from_singles", wholes="_unbox")),
        ]

    def _from_singles(self, reader: Block, offsets: Mapping[Buffer, int]) -> str:
        """A step that does what the reader does, for an array of singles."""

        def loading(statement: Statement) -> Block | None:
            if not isinstance(statement, Fetch):
                return None
            singles = Buffer("singles", Type.I32, statement.count, Storage.GIVEN)
            load = Assign(statement.variable, Load(singles.at(statement.index)))
            return load, Assign(statement.is_float, Constant(1))

        return self.step("_from_singles", expanded(reader, loading), offsets).text

    def _unbox(self, count: int) -> str:
        """Copies a list, if each item has its lowest bit set, as a small integer does."""
        writer = self.writer()
        asm = writer.asm
        items, words, item = asm.in_register(0), asm.in_register(1), Variable("item")
        refuse = asm.label("refuse")
        with asm.until_advanced(items, 4 * count):
            asm.load_many(items, [item])
            asm.op("asr", item, item, 1)
            asm.branch("cc", refuse)
            asm.store_many(words, [item])
        asm.place(refuse)
        asm.comment("Only a full run leaves the carry set")
        result = asm.in_register(0)
        asm.constant(result, 0)
        asm.update("adc", result, result)
        return writer.source("_unbox", 2)
