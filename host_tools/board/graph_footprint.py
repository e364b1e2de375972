"""A graph as files for a board: the RAM that they need, and where its weights had best be."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from host_tools.board.installation import File
from host_tools.board.link import Board, Facts
from host_tools.board.package import package
from host_tools.compiler.graph_module import compile_graph
from host_tools.compiler.mpy import compile_mpy
from host_tools.compiler.targets.architectures import safe_for
from host_tools.graph.model import GraphModel
from host_tools.ownership import WEIGHTS_SUFFIX

ARMV7M = 6 | 3 << 8 | 5 << 10  # the sys.implementation._mpy of a usual board
_PROGRAMS_SHARE = 1 / 3  # of the free RAM, which weights in a module must leave to the user

# Fitted to the least free heap in which a 32-bit board imports a module and predicts.
# tests/host/board/test_mlperf_boards.py checks them.
_LOADING_RAM = 8_000  # the module's own objects, and a small program such as deploy's trial
_RAM_PER_CODE_BYTE = 1.25  # with its names, and the holes that loading leaves
_RAM_PER_SOURCE_BYTE = 2.75  # while the board compiles it; most is free again afterwards
_BYTECODE_BYTES = 3_500  # around a module's machine code


@dataclass(frozen=True)
class Build:
    """A graph's module, and any file of weights."""

    name: str
    files: list[File]
    ram: int  # the free bytes that a 32-bit board needs, at the peak
    is_native: bool
    weights_file: str | None
    arena: int


def build(
    model: GraphModel, name: str, mpy: int, weights_file: bool, has_code_ram: bool = False
) -> Build:
    """For firmware whose sys.implementation._mpy is `mpy`, or 0 if it takes only source.

    If it `has_code_ram`, it keeps machine code outside the heap.
    """
    arch = safe_for(mpy)
    compiled = compile_graph(model, arch, weights_file)
    module = File(*package(name, compiled.source, mpy), compiled.source)
    constants = _constants(compiled.source)
    stored = sum(map(len, constants))
    precompiled = compile_mpy(name, compiled.source, arch) if module.is_source else module.data
    code = len(precompiled) - stored
    ram = _RAM_PER_CODE_BYTE * (_BYTECODE_BYTES if arch and has_code_ram else code)
    ram += compiled.buffers
    if module.is_source:
        ram = max(ram, _RAM_PER_SOURCE_BYTE * (len(module.data) - len(repr(constants))))
    weights = [File(name + WEIGHTS_SUFFIX, compiled.weights)] * weights_file
    total = round(ram) + stored + _LOADING_RAM
    return Build(
        name,
        [*weights, module],
        total,
        bool(arch),
        weights[0].name if weights else None,
        compiled.arena,
    )


def _constants(source: str) -> list[bytes]:
    """A module's weights and tables. Equal ones are stored once."""
    nodes = ast.walk(ast.parse(source))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return list(dict.fromkeys(value for value in values if isinstance(value, bytes)))


def builds(
    board: Board, facts: Facts, model: GraphModel, name: str, weights_file: bool | None
) -> Iterator[Build]:
    """Those worth trying on a board, in turn. Weights in the module are quicker."""
    has_code_ram = facts.arch in ("x86", "x64") or "ESP32" in facts.machine

    def built(has_file: bool) -> Build:
        return board.meanwhile(lambda: build(model, name, facts.takes_mpy, has_file, has_code_ram))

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
