"""The ways to run a model on a board: the files of each, and the RAM that it needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from host_tools.board.footprint import footprint, helpers_ram, modules_for
from host_tools.board.graph_footprint import Build, builds
from host_tools.board.installation import File, Installation
from host_tools.board.link import Board, Facts, ProgramError
from host_tools.board.package import HELPERS, SLIM, helpers, sources
from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy import compile_mpy
from host_tools.compiler.targets.architectures import named, safe_for
from host_tools.compiler.targets.thumb import Thumb
from host_tools.graph.model import GraphModel
from host_tools.models import model_bytes
from micronn_integer import IntegerNetwork

RAM_TO_SPARE = 10_000  # a heap's holes can cost this much beyond the estimate


@dataclass(frozen=True)
class Payload:
    """One way to run a model on a board."""

    files: list[File]
    ram: int  # the free bytes that it needs
    opening: Callable[[Callable[[str], str]], str]  # given each file's path, code that sets `model`
    slim: bool = False  # whether the engine frees the float network's code
    retired: tuple[str, ...] = ()  # modules that an earlier deploy may have sent, and must go
    native: str = "model.native"  # an expression: whether it runs as machine code
    learns: bool = False
    weights_file: str | None = None


Preparation = Callable[[Installation], Payload]  # which looks at the files that the board has


def check_weights_file(model: object, weights_file: bool | None) -> None:
    if weights_file is not None and not isinstance(model, GraphModel):
        raise ValueError("only a graph can have a file of weights, and this model is not one")


def for_modules(board: Board, facts: Facts) -> Facts:
    """Some Thumb firmware has only viper, and would run a compiled module's code as bytecode."""
    arch = safe_for(facts.mpy)
    try:
        if arch and isinstance(named(arch).target, Thumb):
            board.exec("@micropython.asm_thumb\ndef _nothing():\n    pass")
    except ProgramError:
        return facts.without_emitter
    return facts


def preparations(
    board: Board,
    facts: Facts,
    model: IntegerNetwork | GraphModel,
    name: str,
    compiled: bool,
    weights_file: bool | None,
) -> Iterator[Preparation]:
    """The best first. Each later one needs less RAM."""
    if isinstance(model, GraphModel):
        for build in builds(board, facts, model, name, weights_file):
            yield partial(_graph, build=build)
    else:
        prepare = _module if compiled else _engine_and_model
        yield partial(prepare, facts=facts, model=model, name=name)


def _engine_and_model(
    installation: Installation, facts: Facts, model: IntegerNetwork, name: str
) -> Payload:
    # A helper that is there for another model must stay in step with the engine.
    kept = [m for helper, needs in HELPERS.items() if installation.has_sent(helper) for m in needs]
    for slim in False, True:
        files = installation.module_files(sources([*modules_for(model, slim), *kept]))
        as_source = [str(file.module) for file in files if file.is_source]
        ram = footprint(model, safe_for(facts.mpy), slim=slim, as_source=as_source).ram
        if ram + RAM_TO_SPARE <= facts.free_ram:
            break
    return Payload(
        files=[*files, File(name, model_bytes(model))],
        ram=ram,
        slim=slim,
        learns=model.bits == 16 and "step" not in model.activations,
        retired=() if slim else (SLIM,),
        opening=lambda path_of: f"import micronn\nmodel = micronn.load({path_of(name)!a})\n",
    )


def _module(installation: Installation, facts: Facts, model: IntegerNetwork, name: str) -> Payload:
    arch = safe_for(facts.mpy)
    source = compile_model(model, arch)
    buffers = 8 * sum(model.sizes)
    return Payload(
        files=installation.module_files({name: source, **sources(helpers(model, compiled=True))}),
        ram=len(compile_mpy(name, source, arch))
        + buffers
        + helpers_ram(model, arch, compiled=True),
        native=str(bool(arch)),
        opening=lambda _: _importing(name),
    )


def _graph(installation: Installation, build: Build) -> Payload:
    return Payload(
        files=build.files,
        ram=build.ram,
        native=str(build.is_native),
        opening=lambda _: _importing(build.name),
        weights_file=build.weights_file,
    )


def _importing(name: str) -> str:
    return "import model\n" if name == "model" else f"import {name} as model\n"
