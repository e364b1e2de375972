"""The back end for an .mpy file: bytecode, and functions of our own machine code.

MicroPython calls each of those as it would a viper function, with its arguments as they are.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from host_tools.compiler import literals
from host_tools.compiler.code import (
    Block,
    Buffer,
    Fetch,
    Function,
    Given,
    Jump,
    Label,
    Load,
    Refuse,
    Storage,
    Type,
    Variable,
    expanded,
    find,
)
from host_tools.compiler.machine import Machine
from host_tools.compiler.pointers import with_pointers
from host_tools.compiler.targets import steps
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
from host_tools.compiler.targets.target import ALIGNED, ARGUMENTS, Calling, Code, Routine
from host_tools.compiler.targets.writer import Writer

# mpy.compile_mpy puts the code in place of the function's bytecode.
_FUNCTION = "@machine_code(\n{code})\ndef {name}():\n    {body}\n"
_ENTRY = "def _entry(plan):\n{run}\n    return _run\n"
_FEW_OUTPUTS = 4  # whose floats are not worth a function of their own


@dataclass(frozen=True)
class MachineCode:
    writer: Callable[[], Writer]
    multiplier: type[Multiplier]
    machine: Machine

    @property
    def value_type(self) -> Type:
        return self.multiplier.value_type

    def translate(self, function: Function) -> Code:
        firmware = Firmware(2)  # the plan's cell, and x
        code, network = firmware.code, Network(function, self.multiplier, firmware.product)
        network.plan.open(code, word(code.let("cell", firmware.argument(0)), VALUE_WORD))
        network.open(code)
        code.assign(function.given, Given.INPUTS)
        with code.when(firmware.argument(1).differs_from(network.plan["inputs"])):
            _read(firmware, network.plan, function)
        network.run(code)
        with code.when(network.result.equals(network.plan["inputs"])):
            firmware.result_of(code, network.plan["_refuse"], None)
        body = network.addressed(code.block, self.writer().advancing)
        run = self._function("_run", firmware, body, network.result, "plan")
        helpers = [self.is_odd(network.alignment), ALIGNED] * (network.alignment > 1)
        entry = _ENTRY.format(run=literals.indent(run))
        text = "\n\n".join([network.values, *helpers, network.items, entry])
        floats = self._floats(function.results) if function.results > _FEW_OUTPUTS else ""
        return Code(text, Calling.DIRECT, "({answers},) + _plan", floats=floats)

    def step(self, name: str, body: Block, offsets: Mapping[Buffer, int]) -> Routine:
        fetch = next(find(body, Fetch), None)
        firmware = Firmware(len(ARGUMENTS) + bool(fetch))
        code, plan, refused = firmware.code, Plan(), Label("refused")
        used = {buffer.storage for buffer in find(body, Buffer)}
        refuses = fetch or any(find(body, Refuse))
        if fetch:
            plan.open(code, firmware.argument(0))
            sequence = Sequence(firmware, plan, len(ARGUMENTS), fetch.count, refused)
            sequence.open(code)
            body = _fetching(sequence, body)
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
            return Routine(f"{text}\n\n_kinds = {literals.bracketed(plan.items)}\n", "_kinds, ")
        return Routine(text)

    def is_odd(self, alignment: int) -> str:
        firmware = Firmware(1)
        data = data_of(firmware.code, firmware.argument(0)).base
        assert isinstance(data, Variable)
        return self._plain(
            "_is_odd", firmware, firmware.code.let("odd", boxed(data & alignment - 1))
        )

    def _floats(self, count: int) -> str:
        firmware = Firmware(3)
        code = firmware.code
        results, units = (data_of(code, firmware.argument(number)) for number in (0, 1))
        index = code.let("index", 0)
        with code.each(count) as i:
            result, unit = (Load(column.moved(0, ((i, 1),))) for column in (results, units))
            value = firmware.product(code, boxed(result), unit)
            firmware.set_item(code, firmware.argument(2), index, value)
            code.assign(index, index + 1)
        return self._plain("_floats", firmware, code.let("out", firmware.argument(2)))

    def _plain(self, name: str, firmware: Firmware, result: Variable) -> str:
        return self._function(name, firmware, with_pointers(firmware.code.block), result)

    def _function(
        self, name: str, firmware: Firmware, block: Block, result: Variable, body: str = "pass"
    ) -> str:
        writer = self.writer()
        writer.function(firmware.arguments, block, result)
        return _FUNCTION.format(code=literals.indent(writer.machine_code()), name=name, body=body)


def _read(firmware: Firmware, plan: Plan, function: Function) -> None:
    """Scale an x that is not `inputs`. What the reader refuses is left to the module's `_read`."""
    code, refused, scaled = firmware.code, Label("refused"), Label("scaled")
    code.add(*function.count)
    sequence = Sequence(firmware, plan, 1, function.values.count, refused)
    sequence.open(code)
    code.add(*steps.leaving_for(refused, _fetching(sequence, function.reader)))
    code.add(Jump(scaled), refused)
    firmware.result_of(code, plan["_read_exactly"], 1)
    code.add(scaled)


def _fetching(sequence: Sequence, body: Block) -> Block:
    return expanded(body, lambda step: sequence.fetching(step) if isinstance(step, Fetch) else None)
