"""The ways to run a model on a board: the files of each, and the RAM that it needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from host_tools.board.facts import Facts
from host_tools.board.flavours import Flavour
from host_tools.board.footprint import code_ram, footprint, helpers_ram, loaded_for, modules_for
from host_tools.board.graph_footprint import Build, builds
from host_tools.board.installation import File
from host_tools.board.link import Board
from host_tools.board.package import (
    HELPERS,
    SLIM,
    for_replay,
    helpers,
    loaded_helpers,
    precompiled,
    sources,
)
from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy_file import machine_code_bytes
from host_tools.compiler.targets.architectures import safe_for
from host_tools.graph.model import GraphModel
from host_tools.learners import BoardModel, frozen_part, room_in
from host_tools.models import model_bytes
from host_tools.notes import Notes
from host_tools.transfer import Transfer
from micronn_integer import IntegerNetwork

RAM_TO_SPARE = 10_000  # a heap's holes can cost this much beyond the estimate

# Fitted to the least free heap in which a 32-bit board imports a compiled network and predicts.
# tests/host/board/test_footprint.py checks them.
_LOADING_RAM = 2_600
_RAM_PER_MPY_BYTE = 1.1
_RAM_PER_INPUT, _RAM_PER_OUTPUT = 16, 40
# Likewise for a learner that restores, learns and saves on littlefs, beside those.
_LEARNERS_RAM = 2_500  # more names, and an open file
_ROOMS_RAM = 2_400  # the names and classes of add_class
_RAM_PER_ARRAY_BYTE = 1.15  # of the copy that changes


@dataclass(frozen=True)
class Payload:
    """One way to run a model on a board."""

    flavour: Flavour
    files: list[File]
    ram: int  # the free bytes that it needs
    executable_ram: int  # its machine code, which is among those bytes unless the board has more
    opening: Callable[[Callable[[str], str]], str]  # given each file's path, code that sets `model`
    slim: bool = False  # whether the engine frees the float network's code
    retired: tuple[str, ...] = ()  # modules that an earlier deploy may have sent, and must go
    native: str = "model.native"  # an expression: whether it runs as machine code
    learns: bool = False
    weights_file: str | None = None
    checkpoint: File | None = None  # among the files of a compiled learner: its model as it starts
    replay_ram: int = 0  # for the code of Replay, if a program uses that with a compiled learner

    @property
    def modules(self) -> list[str]:
        return [file.module for file in self.files if file.module]


class Destination(Protocol):
    """Where a payload goes, which may have some of its modules already."""

    def has_sent(self, module: str) -> bool: ...

    def module_files(self, sources: dict[str, str], mpy: int) -> list[File]: ...


Preparation = Callable[[Destination], Payload]


def check_weights_file(model: object, weights_file: bool | None) -> None:
    if weights_file is not None and not isinstance(model, GraphModel):
        raise ValueError("only a graph can have a file of weights, and this model is not one")


def preparations(
    board: Board,
    facts: Facts,
    model: BoardModel,
    name: str,
    compiled: bool,
    weights_file: bool | None,
    flavour: Flavour,
    learn: bool = False,
) -> Iterator[Preparation]:
    """The best first. Each later one needs less RAM. `learn` is for a compiled network."""
    if not isinstance(model, IntegerNetwork):
        for build in builds(board, facts, flavour, model, name, weights_file):
            graph = partial(_graph, flavour=flavour, build=build, model=frozen_part(model))
            yield (
                partial(_learner, graph, model.head, name) if isinstance(model, Transfer) else graph
            )
    elif compiled:
        source = board.meanwhile(lambda: module_source(model, flavour, learn))
        module = partial(_module, facts, flavour, model, name, source, learn)
        yield partial(_learner, module, model, name) if learn else module
    else:
        yield partial(_engine_and_model, facts=facts, flavour=flavour, model=model, name=name)


def module_source(model: IntegerNetwork, flavour: Flavour, learn: bool = False) -> str:
    return compile_model(model, flavour.arch, for_mpy=flavour.is_binary, learn=learn)


def kernels_code(model: IntegerNetwork | GraphModel, flavour: Flavour, compiled: bool) -> int:
    """The bytes of machine code in the files of micronn/ that a program with this model loads."""
    modules = loaded_helpers(model, compiled)
    if isinstance(model, IntegerNetwork) and not compiled:
        modules.update(loaded_for(model))
    texts, arch = sources(modules), safe_for(flavour.mpy)
    return sum(machine_code_bytes(precompiled(name, text, arch)) for name, text in texts.items())


def module_needs(
    model: IntegerNetwork,
    flavour: Flavour,
    module: bytes,
    learn: bool,
    has_code_in_heap: bool = True,
) -> tuple[int, int]:
    """The RAM and the executable RAM for a compiled network's .mpy, with its helpers."""
    code = machine_code_bytes(module)
    ram = module_ram(model, len(module) - code * (not has_code_in_heap), learn)
    ram += helpers_ram(model, safe_for(flavour.mpy), compiled=True)
    return ram, code + kernels_code(model, flavour, compiled=True)


def module_ram(model: IntegerNetwork, size: int, learn: bool = False) -> int:
    """The heap for a compiled network, of whose .mpy `size` bytes go there."""
    buffers = _RAM_PER_INPUT * model.sizes[0] + _RAM_PER_OUTPUT * model.sizes[-1]
    if learn:
        arrays = sum(memoryview(part).nbytes for part in model.parts())
        buffers += round(_RAM_PER_ARRAY_BYTE * arrays)
        buffers += _LEARNERS_RAM + _ROOMS_RAM * bool(room_in(model))
    buffers += _front_end_ram(Notes.of(model))
    return _LOADING_RAM + round(_RAM_PER_MPY_BYTE * size) + buffers


def _front_end_ram(notes: Notes) -> int:
    """Its samples, and the words in which it transforms them."""
    return 8 * notes.front_end.get("fft", 0)


def _engine_and_model(
    destination: Destination, facts: Facts, flavour: Flavour, model: IntegerNetwork, name: str
) -> Payload:
    # A helper that is there for another model must stay in step with the engine.
    kept = [m for helper, needs in HELPERS.items() if destination.has_sent(helper) for m in needs]
    for slim in False, True:
        files = destination.module_files(sources([*modules_for(model, slim), *kept]), flavour.mpy)
        as_source = [str(file.module) for file in files if file.is_source]
        ram = footprint(model, flavour.arch, slim=slim, as_source=as_source).ram
        if ram + RAM_TO_SPARE <= facts.free_ram:
            break
    return Payload(
        flavour=flavour,
        files=[*files, File(name, model_bytes(model))],
        ram=ram,
        executable_ram=kernels_code(model, flavour, compiled=False),
        slim=slim,
        learns=bool(model.learner),
        retired=() if slim else (SLIM,),
        opening=lambda path_of: f"import micronn\nmodel = micronn.load({path_of(name)!a})\n",
    )


def _module(
    facts: Facts,
    flavour: Flavour,
    model: IntegerNetwork,
    name: str,
    source: str,
    learn: bool,
    destination: Destination,
) -> Payload:
    module = flavour.precompiled(name, source)
    ram, code = module_needs(model, flavour, module, learn, facts.has_code_in_heap)
    helping = destination.module_files(sources(helpers(model, compiled=True)), flavour.mpy)
    return Payload(
        flavour=flavour,
        files=[flavour.file(name, source), *helping],
        ram=ram,
        executable_ram=code,
        native=str(bool(flavour.arch)),
        opening=lambda _: _importing(name),
    )


def _graph(
    destination: Destination, flavour: Flavour, build: Build, model: IntegerNetwork | GraphModel
) -> Payload:
    helping = destination.module_files(sources(helpers(model, compiled=True)), flavour.mpy)
    return Payload(
        flavour=flavour,
        files=[*build.files, *helping],
        ram=build.ram,
        executable_ram=build.executable_ram + kernels_code(model, flavour, compiled=True),
        native=str(bool(flavour.arch)),
        opening=lambda _: _importing(build.name),
        weights_file=build.weights_file,
    )


def _learner(
    prepare: Preparation, model: IntegerNetwork, name: str, destination: Destination
) -> Payload:
    """With its first checkpoint, so that `restore` always has one, and an old one is not missed."""
    payload, checkpoint = prepare(destination), File(f"{name}.unn", model_bytes(model))
    modules = [module for module in for_replay(model) if module not in payload.modules]
    replaying = destination.module_files(sources(modules), payload.flavour.mpy)
    return replace(
        payload,
        files=[*payload.files, *replaying, checkpoint],
        learns=True,
        checkpoint=checkpoint,
        replay_ram=code_ram(modules, safe_for(payload.flavour.mpy)),
    )


def _importing(name: str) -> str:
    return "import model\n" if name == "model" else f"import {name} as model\n"
