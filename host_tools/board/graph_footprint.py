"""A graph as files for a board: the RAM that they need, and where its weights had best be."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from host_tools.board.facts import Facts
from host_tools.board.flavours import Flavour
from host_tools.board.footprint import helpers_ram
from host_tools.board.installation import File
from host_tools.board.link import Board
from host_tools.compiler.graph_module import compile_graph
from host_tools.compiler.mpy_file import machine_code_bytes
from host_tools.compiler.targets.architectures import safe_for
from host_tools.compiler.transfer_module import compile_transfer
from host_tools.graph.model import GraphModel
from host_tools.learners import frozen_part
from host_tools.ownership import WEIGHTS_SUFFIX
from host_tools.transfer import Transfer

_PROGRAMS_SHARE = 1 / 3  # of the free RAM, which weights in a module must leave to the user

# Fitted to the least free heap in which a 32-bit board imports a module and predicts.
# tests/host/board/test_mlperf_boards.py checks them.
_LOADING_RAM = 8_000  # the module's own objects, and a small program such as deploy's trial
_RAM_PER_CODE_BYTE = 1.25  # with its names, and the holes that loading leaves
_RAM_PER_SOURCE_BYTE = 2.75  # while the board compiles it; most is free again afterwards


@dataclass(frozen=True)
class Build:
    """A graph's module, and any file of weights."""

    name: str
    files: list[File]
    ram: int  # the free bytes that a 32-bit board needs, at the peak
    executable_ram: int
    weights_file: str | None
    arena: int


def build(
    model: GraphModel | Transfer,
    name: str,
    flavour: Flavour,
    weights_file: bool,
    has_code_in_heap: bool = True,
) -> Build:
    """Unless the board `has_code_in_heap`, the estimate of RAM leaves out machine code."""
    if isinstance(model, Transfer):
        compiled = compile_transfer(model, flavour.arch, weights_file, for_mpy=flavour.is_binary)
    else:
        compiled = compile_graph(model, flavour.arch, weights_file, for_mpy=flavour.is_binary)
    module = flavour.file(name, compiled.source)
    constants = _constants(compiled.source)
    stored = sum(map(len, constants))
    precompiled = flavour.precompiled(name, compiled.source) if module.is_source else module.data
    executable = machine_code_bytes(precompiled)
    code = len(precompiled) - stored - executable * (not has_code_in_heap)
    ram = _RAM_PER_CODE_BYTE * code + compiled.buffers
    if module.is_source:
        ram = max(ram, _RAM_PER_SOURCE_BYTE * (len(module.data) - len(repr(constants))))
    weights = [File(name + WEIGHTS_SUFFIX, compiled.weights)] * weights_file
    total = round(ram) + stored + _LOADING_RAM
    total += helpers_ram(frozen_part(model), safe_for(flavour.mpy), compiled=True)
    return Build(
        name,
        [*weights, module],
        total,
        executable,
        weights[0].name if weights else None,
        compiled.arena,
    )


def _constants(source: str) -> list[bytes]:
    """A module's weights and tables. Equal ones are stored once."""
    nodes = list(ast.walk(ast.parse(source)))
    decorators = (d for n in nodes if isinstance(n, ast.FunctionDef) for d in n.decorator_list)
    machine_code = {node for decorator in decorators for node in ast.walk(decorator)}
    values = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in machine_code)
    return list(dict.fromkeys(value for value in values if isinstance(value, bytes)))


def builds(
    board: Board,
    facts: Facts,
    flavour: Flavour,
    model: GraphModel | Transfer,
    name: str,
    weights_file: bool | None,
) -> Iterator[Build]:
    """Those worth trying on a board, in turn. Weights in the module are quicker."""

    def built(has_file: bool) -> Build:
        work = partial(build, model, name, flavour, has_file, facts.has_code_in_heap)
        return board.meanwhile(work)

    first = built(bool(weights_file))
    is_roomy = first.ram <= (1 - _PROGRAMS_SHARE) * facts.free_ram
    if is_roomy or weights_file is not None:
        yield first
    if weights_file is None:
        lean = built(True)
        if lean.ram < first.ram:
            yield lean
        elif not is_roomy:
            yield first
