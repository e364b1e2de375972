"""An integer graph as a whole module, and as a file of weights where those must stay in flash."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from host_tools.compiler import graph_entries, literals
from host_tools.compiler.code import Step, Type
from host_tools.compiler.lowering.entrance import CHECKED_BYTES, adler, code_type
from host_tools.compiler.program import MOST_INPUTS, Constants, Program
from host_tools.compiler.sound_module import front_end_parts
from host_tools.compiler.targets import architectures
from host_tools.compiler.targets.python import ARENA_NAMES
from host_tools.compiler.targets.target import ALIGNED, FITS, Routine
from host_tools.graph.model import GraphModel
from host_tools.graph.overflow import check_for_a_board
from host_tools.notes import Notes
from host_tools.ownership import WEIGHTS_START, WEIGHTS_SUFFIX

_UNNAMED = "_unnamed"

_HEAD = """\
# A graph of {inputs} to {outputs} numbers in {bits}-bit integers, compiled by micronn {purpose}.
#
# predict(x) gives the answer, and forward(x, out=None) every output. forward_fixed(x) fills
# `outputs` with their codes. x is any sequence of {inputs} numbers, or else `codes`, which holds
# the input as the model quantises it.

{imports}
labels = {labels}
"""

_BUILTINS = "from builtins import len, list, type  # a global is found much sooner\n"

# An array that is made from bytes would need twice its size for a moment.
_ZEROS = """

class _Zeros:
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __iter__(self):
        for _ in range(self.count):
            yield 0


"""

# A view for each step is made now, since making one allocates.
_IN_FILE = """\
_weights = memoryview({weights})
_table = memoryview({table})
_steps = {steps}


def _is_ours(file):
    given, block, size = array("i", [1, 0]), _weights[:{block}], 0
    while True:
        count = file.readinto(block)
        size += count
        if count < {block}:
            break
        _add_up({leading}_arena, block, 0, given)
    return (size, given[0], given[1]) == {expected}


def _open():
    path = __file__[: __file__.rfind(".")] + "{suffix}"
    fault = "this model needs the file " + path
    for name in path, path + ".new":  # as a power cut during deploy may leave it
        try:
            file = open(name, "rb")
        except OSError:
            continue
        if _is_ours(file):
            return file
        file.close()
        fault = name + " is damaged, or is not this model's: copy both files again"
    raise ImportError(fault)


_file = _open()
"""
_FROM_FILE = """\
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


def compile_graph(
    model: GraphModel, arch: str | None = None, weights_file: bool = False, *, for_mpy: bool = False
) -> Compiled:
    """The arguments are those of compile_model."""
    return GraphModule(model, architectures.back_end(arch, for_mpy), weights_file).whole()


class GraphModule:
    """Writes one module: call either `whole` or `body`, once."""

    def __init__(
        self, model: GraphModel, back_end: architectures.BackEnd, weights_file: bool
    ) -> None:
        if not model.bits:
            raise ValueError("only the integer form of a model can be compiled: quantize it first")
        model.check()
        check_for_a_board(model.graph)
        self.model, self.weights_file = model, weights_file
        self.back_end, self.target = back_end, back_end.target
        self.program = Program(model, self.target.machine)
        self.is_native = self.target.machine.has_pointers
        self.functions: list[str] = []
        self.names: dict[Routine, str] = {}
        self.allocated: list[int] = []
        self.constant_names: dict[tuple[str, bytes], str] = {}
        self.calls: dict[str, str] = {}  # of each reader and ender, and of the layers
        self.imports = f"from array import array\n{_BUILTINS * self.is_native}{back_end.opening}"

    def whole(self) -> Compiled:
        body = self.body()
        answering = graph_entries.answering(self.model, self.program, self.calls)
        return replace(body, source=f"{self._head()}{body.source}\n\n{answering}")

    def body(self) -> Compiled:
        """What comes after the `imports`, and before the public functions."""
        program = self.program
        data = self._buffers()
        layers, weights = self._layers()
        calls = {
            name: self._call(f"_from_{name}", step, "x") for name, step in program.readers.items()
        }
        calls |= {
            name: self._call(f"_to_{name}", step, "given") for name, step in program.enders.items()
        }
        helpers = [self.target.is_odd(4), ALIGNED] if self.is_native else []
        helpers.append(FITS.format(count=program.first.count))
        self.calls = calls | {"layers": literals.indent(layers)}
        running = graph_entries.running(self.model, program, self.calls, self._first_array())
        notes = [f"notes = {self.model.notes!a}\n"] * Notes.of(self.model).has_recipe
        front_end = front_end_parts(self.model, self.target)
        source = "\n\n".join([data, *helpers, *self.functions, running, *notes, *front_end])
        return Compiled(source, weights, sum(program.arenas.values()), sum(self.allocated))

    def _head(self) -> str:
        model = self.model
        return _HEAD.format(
            inputs=model.sizes[0],
            outputs=model.sizes[1],
            bits=model.bits,
            purpose=self.back_end.purpose,
            imports=self.imports,
            labels=literals.labels(model.labels),
        )

    # ---- Buffers

    def _buffers(self) -> str:
        """The arena comes first, since it needs the largest piece of the heap.

        The code uses private names, since a program may assign something else to a public one.
        """
        sizes, (inputs, outputs) = self.program.arenas, self.model.sizes
        kinds = sizes if self.is_native else ARENA_NAMES
        code = code_type(self.program.quantise.output.codes)
        buffers = {
            "_arena": ", ".join(self._zeros(sizes.get(kind, 0), kind) for kind in kinds),
            "codes = _codes": self._zeros(inputs * code.size, code),
            "outputs = _outputs": self._zeros(4 * outputs, Type.I32),
        }
        if inputs <= MOST_INPUTS:
            buffers["inputs = _inputs"] = self._zeros(4 * inputs, Type.I32)
        return _ZEROS + "".join(f"{name} = {value}\n" for name, value in buffers.items())

    def _zeros(self, size: int, kind: Type) -> str:
        self.allocated.append(size)
        if kind == Type.U8:
            return f"bytearray({size})"
        return f'array("{kind.value}", _Zeros({size // kind.size}))'

    def _first_array(self) -> str:
        return (
            "_arena"
            if self.is_native
            else f"_arena[{list(ARENA_NAMES).index(self.program.first.type)}]"
        )

    # ---- Steps

    def _routine(self, name: str, step: Step) -> tuple[str, str, Constants]:
        """A function's name and leading arguments. Layers of one shape often share a function."""
        constants = Constants.of(step)
        routine = self.target.step(_UNNAMED, step.body, self.program.offsets | constants.offsets)
        if routine not in self.names:
            self.names[routine] = name
            title = f"# {step.title}\n" * bool(step.title)
            self.functions.append(title + routine.text.replace(_UNNAMED, name, 1))
        return self.names[routine], routine.leading, constants

    def _constant(self, name: str, data: bytes, kind: str) -> str:
        """The name of some bytes, as "words", "aligned" or "plain". Each is made once."""
        if not data:
            return "0"
        if (kind, data) not in self.constant_names:
            self.constant_names[kind, data] = name
            opening = {"plain": "(", "aligned": "_aligned(", "words": 'array(\n    "i",'}[kind]
            literal = literals.indent(literals.of_bytes(data))
            self.functions.append(f"{name} = {opening}\n{literal}\n)\n")
            self.allocated.append(len(data) * (kind == "words"))
        return self.constant_names[kind, data]

    def _call(self, name: str, step: Step, given: str) -> str:
        """Defines a step and its constants, and returns the expression that calls it."""
        function, leading, constants = self._routine(name, step)
        for_weights = "aligned" if self.is_native and constants.needs_alignment else "plain"
        weights = self._constant(f"{name}_weights", constants.weights, for_weights)
        for_table = "aligned" if self.is_native else "words"
        table = self._constant(f"{name}_table", constants.table, for_table)
        return f"{function}({leading}_arena, {weights}, {table}, {given})"

    def _layers(self) -> tuple[str, bytes]:
        """Defines the steps. Returns the lines that run them, and any file of weights."""
        steps = {f"_step_{n}": step for n, step in enumerate(self.program.steps, 1)}
        if not self.weights_file:
            calls = (self._call(name, step, "0") for name, step in steps.items())
            return "".join(f"{call}\n" for call in calls) or "pass\n", b""
        made = [self._routine(name, step) for name, step in steps.items()]
        every = [constants for _, _, constants in made]
        contents = WEIGHTS_START + b"".join(c.weights + c.table for c in every)
        contents += bytes(-len(contents) % CHECKED_BYTES)
        checksum, leading = zlib.adler32(contents), self._routine("_add_up", adler())[1]
        sizes = np.array([(len(c.weights), len(c.table)) for c in every]).reshape(-1, 2)
        most_weights, most_table = sizes.max(axis=0, initial=CHECKED_BYTES)
        rows = (
            f"({name}, _weights[:{weights}], _table[:{table // 4}], {weights + table})"
            for (name, _, _), (weights, table) in zip(made, sizes, strict=True)
        )
        opening = _IN_FILE.format(
            weights=self._zeros(int(most_weights), Type.U8),
            table=self._zeros(int(most_table), Type.I32),
            steps=literals.bracketed(rows),
            suffix=WEIGHTS_SUFFIX,
            block=CHECKED_BYTES,
            expected=(len(contents), checksum & 0xFFFF, checksum >> 16),
            leading=leading,
        )
        self.functions.append(opening)
        return _FROM_FILE.format(start=len(WEIGHTS_START), leading=leading), contents
