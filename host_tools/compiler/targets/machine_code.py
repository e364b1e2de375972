"""The back end for an .mpy file: bytecode, and functions of our own machine code.

MicroPython calls each of those as it would a viper function, with its arguments as they are.
"""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass

from host_tools.compiler import literals
from host_tools.compiler.code import (
    Block,
    Buffer,
    Calling,
    Fetch,
    Function,
    Jump,
    Label,
    Load,
    Refuse,
    Storage,
    Type,
    Variable,
    find,
)
from host_tools.compiler.machine import Machine
from host_tools.compiler.targets import lessons, steps
from host_tools.compiler.targets.network import Network
from host_tools.compiler.targets.objects import (
    DATA_WORD,
    VALUE_WORD,
    Entry,
    Firmware,
    Plan,
    boxed,
    data_of,
    word,
)
from host_tools.compiler.targets.products import Multiplier
from host_tools.compiler.targets.sequences import Sequence
from host_tools.compiler.targets.target import ARGUMENTS, Code, Routine
from host_tools.compiler.targets.writer import Writer

# mpy.compile_mpy puts the code in place of the function's bytecode.
_FUNCTION = "@machine_code(\n{code})\ndef {name}():\n    {body}\n"
_ENTRY = "def _entry(*plan):\n    plan += _plan\n\n{run}\n    return _run\n"


@dataclass(frozen=True)
class MachineCode:
    writer: Callable[[], Writer]
    multiplier: type[Multiplier]
    machine: Machine
    narrows: bool = False  # whether some stock firmware has floats that are not boxed singles
    calling = Calling.DIRECT

    @property
    def value_type(self) -> Type:
        return self.multiplier.value_type

    def translate(self, function: Function) -> Code:
        """The entry's arguments are its plan's cell, x, and a list to fill or else a lesson."""
        learning = function.learning
        firmware, plan = Firmware(), Plan("answers", "arguments", *["learns"] * bool(learning))
        given_items = len(plan.items)
        code, network = firmware.code, Network(function, self.multiplier, plan, firmware.product)
        plan.open(code, word(code.let("cell", firmware.argument(0)), VALUE_WORD))
        firmware.expect(code.let("count", plan["arguments"] >> 1))
        network.open(code)
        with lessons.around(firmware, plan, learning, network) if learning else nullcontext():
            code.add(*function.count)
            _read(Sequence(firmware, plan, 1, function.values.count, self.narrows), function)
            network.run(code)
        with code.when(plan["arguments"].differs_from(boxed(2))):
            _fill_with_floats(firmware, plan, network.result, function.results)
        code.add(network.leave)
        code.add(*network.check(lambda code: firmware.result_of(code, plan["_refuse"], None)))
        body = network.addressed(code.block, self.writer().advancing)
        run = self._function("_run", firmware, body, network.result, "plan")
        entry = _ENTRY.format(run=literals.indent(run))
        return Code(
            "\n\n".join(
                [network.values, *network.helpers(self.is_odd), plan.definition(given_items), entry]
            )
        )

    def step(self, name: str, body: Block, offsets: Mapping[Buffer, int]) -> Routine:
        fetch = next(find(body, Fetch), None)
        firmware = Firmware()
        firmware.expect(len(ARGUMENTS) + bool(fetch))
        code, plan, refused = firmware.code, Plan(), Label("refused")
        used = {buffer.storage for buffer in find(body, Buffer)}
        refuses = fetch or any(find(body, Refuse))
        if fetch:
            plan.open(code, firmware.argument(0))
            sequence = Sequence(firmware, plan, len(ARGUMENTS), fetch.count, self.narrows, refused)
            sequence.open(code)
            body = sequence.read_by(body)
        starts: dict[Storage, Variable] = {}
        for number, storage in enumerate(ARGUMENTS, bool(fetch)):
            if storage in used:
                buffer = code.let("object", firmware.argument(number))
                starts[storage] = code.let(ARGUMENTS[storage], word(buffer, DATA_WORD))
        code.add(*steps.leaving_for(refused, body))
        truths = firmware.entry(Entry.TRUE), firmware.entry(Entry.FALSE)
        result = steps.ending(code, refused, *truths) if refuses else code.let("one", boxed(1))
        body = steps.addressed(code.block, starts, offsets, self.writer().advancing)
        text = self._function(name, firmware, body, result)
        if fetch:
            return Routine(f"{text}\n\n{plan.definition(name='_kinds')}", "_kinds, ")
        return Routine(text)

    def is_odd(self, alignment: int) -> str:
        firmware = Firmware()
        firmware.expect(1)
        data = word(firmware.code.let("object", firmware.argument(0)), DATA_WORD)
        result = firmware.code.let("odd", boxed(data & alignment - 1))
        return self._function("_is_odd", firmware, firmware.code.block, result)

    def _function(
        self, name: str, firmware: Firmware, block: Block, result: Variable, body: str = "pass"
    ) -> str:
        writer = self.writer()
        writer.function(firmware.arguments, block, result)
        return _FUNCTION.format(code=literals.indent(writer.machine_code()), name=name, body=body)


def _read(sequence: Sequence, function: Function) -> None:
    """Scale x. What the reader refuses is left to the module's `_read`."""
    firmware, scaled = sequence.firmware, Label("scaled")
    code = firmware.code
    sequence.open(code)
    with code.when(sequence.is_words):
        code.add(*function.words_reader(sequence.data), Jump(scaled))
    code.add(*sequence.read_by(function.reader), Jump(scaled), sequence.refused)
    firmware.result_of(code, sequence.plan["_read"], sequence.argument)
    code.add(scaled)


def _fill_with_floats(firmware: Firmware, plan: Plan, result: Variable, count: int) -> None:
    """`result` starts as `outputs`, and ends as the last argument."""
    code = firmware.code
    columns = data_of(code, result), data_of(code, plan["_units"])
    index = code.let("index", 0)
    with code.each(count) as i:
        output, unit = (Load(column.moved(0, ((i, 1),))) for column in columns)
        value = firmware.product(code, boxed(output), unit)
        firmware.set_item(code, firmware.argument(2), index, value)
        code.assign(index, index + 1)
    code.assign(result, firmware.argument(2))
