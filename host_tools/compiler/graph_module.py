"""An integer graph as a whole module, and as a file of weights where those must stay in flash."""

import zlib
from dataclasses import dataclass

import numpy as np

from host_tools.compiler import graph_entries, literals
from host_tools.compiler.code import Step, Type
from host_tools.compiler.lowering.entrance import code_type
from host_tools.compiler.program import MOST_INPUTS, Constants, Program
from host_tools.compiler.targets import architectures
from host_tools.compiler.targets.python import ARENA_NAMES, Python
from host_tools.compiler.targets.target import ALIGNED, Routine, Target
from host_tools.graph.model import GraphModel
from host_tools.ownership import WEIGHTS_START, WEIGHTS_SUFFIX

_HEAD = """\
# A graph of {inputs} to {outputs} numbers in {bits}-bit integers, compiled by micronn {purpose}.
#
# predict(x) gives the answer, and forward(x, out=None) every output. forward_fixed(x) fills
# `outputs` with their codes. x is any sequence of {inputs} numbers, or else `codes`, which holds
# the input as the model quantises it.

from array import array
{guard}
labels = {labels}
"""

_IN_MODULE = """\
_steps = {steps}


def _layers():
    for step, weights, table in _steps:
        step({leading}_arena, weights, table, _arena)
"""

# A view for each step is made now, since making one allocates.
_IN_FILE = """\
_weights = memoryview({weights})
_table = memoryview({table})
_steps = {steps}


def _open():
    from binascii import crc32

    path = __file__[: __file__.rfind(".")] + "{suffix}"
    try:
        file = open(path, "rb")
    except OSError:
        raise ImportError("this model needs the file " + path)
    checksum = size = 0
    while count := file.readinto(_weights):
        checksum = crc32(_weights[:count], checksum)
        size += count
    if size != {size} or checksum != {checksum:#x}:
        file.close()
        raise ImportError(path + " is damaged, or is not this model's: copy both files again")
    return file


_file = _open()


def _layers():
    _file.seek({start})
    for step, weights, table, size in _steps:
        if _file.readinto(weights) + _file.readinto(table) != size:
            raise OSError("the file of weights has been cut short")
        step({leading}_arena, weights, table, _arena)
"""


@dataclass(frozen=True)
class Compiled:
    """`weights` is the file that goes beside the module, under its name, or is empty."""

    source: str
    weights: bytes
    arena: int  # in bytes, like the rest
    buffers: int  # all that the module allocates as it is imported, the arena among it
    largest: int  # of its objects, which needs one piece of the heap


def compile_graph(
    model: GraphModel, arch: str | None = None, weights_file: bool = False
) -> Compiled:
    """For `arch`, an mpy-cross name, or in portable Python for None."""
    if not model.bits:
        raise ValueError("only the integer form of a model can be compiled: quantize it first")
    return _Module(model, arch, weights_file).compiled()


class _Module:
    def __init__(self, model: GraphModel, arch: str | None, weights_file: bool) -> None:
        self.model, self.weights_file = model, weights_file
        self.architecture = None if arch is None else architectures.named(arch)
        self.target: Target = (self.architecture and self.architecture.target) or Python()
        self.program = Program(model, self.target.machine)
        self.is_native = self.target.machine.has_pointers
        self.functions: list[str] = []
        self.allocated: list[int] = []
        self.stored: list[int] = []

    def compiled(self) -> Compiled:
        program = self.program
        data = self._buffers()
        layers, weights = self._layers()
        calls = {
            name: self._call(f"_from_{name}", step, "x") for name, step in program.readers.items()
        }
        calls |= {
            name: self._call(f"_to_{name}", step, "given") for name, step in program.enders.items()
        }
        helpers = [self.target.is_odd, ALIGNED] if self.is_native else []
        entries = graph_entries.entries(self.model, program, calls, self._first_array())
        source = "\n\n".join([self._head() + data, *helpers, *self.functions, layers, entries])
        largest = max(self.allocated + self.stored)
        return Compiled(source, weights, sum(program.arenas.values()), sum(self.allocated), largest)

    def _head(self) -> str:
        model = self.model
        return _HEAD.format(
            inputs=model.sizes[0],
            outputs=model.sizes[1],
            bits=model.bits,
            purpose=architectures.purpose(self.architecture),
            guard=architectures.guard(self.architecture),
            labels=literals.labels(model.labels),
        )

    # ---- Buffers

    def _buffers(self) -> str:
        """The arena comes first, since it needs the largest piece of the heap."""
        sizes, (inputs, outputs) = self.program.arenas, self.model.sizes
        kinds = sizes if self.is_native else ARENA_NAMES
        arenas = [self._scratch(sizes.get(kind, 0), kind) for kind in kinds]
        kind = code_type(self.program.quantise.output.codes)
        lines = [
            f"_arena = {', '.join(arenas)}",
            f"codes = {self._scratch(inputs * kind.size, kind)}",
            f"outputs = {self._zeros(outputs)}",
            f"inputs = {self._zeros(inputs)}" if inputs <= MOST_INPUTS else "",
        ]
        return "".join(f"{line}\n" for line in lines if line)

    def _zeros(self, count: int) -> str:
        self.allocated.append(4 * count)
        return literals.zeros(count)

    def _scratch(self, size: int, kind: Type) -> str:
        self.allocated.append(size)
        if kind == Type.U8:
            return f"bytearray({size})"
        return f'array("{kind.value}", bytes({size}))'

    def _first_array(self) -> str:
        return (
            "_arena"
            if self.is_native
            else f"_arena[{list(ARENA_NAMES).index(self.program.first.type)}]"
        )

    # ---- Steps

    def _routine(self, name: str, step: Step) -> tuple[Routine, Constants]:
        constants = Constants.of(step)
        routine = self.target.step(name, step.body, self.program.offsets | constants.offsets)
        self.functions.append(f"# {step.title}\n{routine.text}")
        return routine, constants

    def _literals(self, constants: Constants) -> list[str]:
        weights, table = (literals.of_bytes(data) for data in (constants.weights, constants.table))
        self.stored += len(constants.weights), len(constants.table)
        if constants.table and self.is_native:
            table = "_aligned" + literals.bracketed([table])
        elif constants.table:
            self.allocated.append(len(constants.table))
            table = "array" + literals.bracketed(['"i"', table])
        if self.is_native and constants.needs_alignment:
            weights = "_aligned" + literals.bracketed([weights])
        return [weights, table]

    def _call(self, name: str, step: Step, given: str) -> str:
        """Defines a step that takes a buffer, and returns the expression that calls it."""
        routine, constants = self._routine(name, step)
        arguments = []
        for part, literal in zip(("weights", "table"), self._literals(constants), strict=True):
            if literal == literals.of_bytes(b""):
                arguments.append(literal)
            else:
                arguments.append(f"{name}_{part}")
                self.functions.append(f"{arguments[-1]} = (\n{literals.indent(literal)}\n)\n")
        return f"{name}({routine.leading}_arena, {', '.join(arguments)}, {given})"

    def _layers(self) -> tuple[str, bytes]:
        names = [f"_step_{number + 1}" for number in range(len(self.program.steps))]
        made = [self._routine(*pair) for pair in zip(names, self.program.steps, strict=True)]
        leading, every = made[0][0].leading if made else "", [constants for _, constants in made]
        if not self.weights_file:
            rows = (
                literals.bracketed([n, *self._literals(c)])
                for n, c in zip(names, every, strict=True)
            )
            return _IN_MODULE.format(steps=literals.bracketed(rows), leading=leading), b""
        contents = WEIGHTS_START + b"".join(c.weights + c.table for c in every)
        sizes = np.array([(len(c.weights), len(c.table)) for c in every]).reshape(-1, 2)
        most_weights, most_table = sizes.max(axis=0, initial=256)
        rows = (
            f"({name}, _weights[:{weights}], _table[:{table // 4}], {weights + table})"
            for name, (weights, table) in zip(names, sizes, strict=True)
        )
        text = _IN_FILE.format(
            weights=self._scratch(most_weights, Type.U8),
            table=self._scratch(most_table, Type.I32),
            steps=literals.bracketed(rows),
            suffix=WEIGHTS_SUFFIX,
            start=len(WEIGHTS_START),
            size=len(contents),
            checksum=zlib.crc32(contents),
            leading=leading,
        )
        return text, contents
