"""`micronn deploy`: putting a model on a board."""

import keyword
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from textwrap import indent

from host_tools.board import BoardError, verification
from host_tools.board.footprint import footprint, helpers_ram, modules_for
from host_tools.board.installation import STAGING, File, FileProgress, Installation
from host_tools.board.link import Board, Facts, ProgramError, connect
from host_tools.board.package import HELPERS, SLIM, helpers, must_compile_kernels, sources
from host_tools.board.usage import usage
from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy import compile_mpy
from host_tools.compiler.targets.architectures import named, safe_for
from host_tools.compiler.targets.thumb import Thumb
from host_tools.models import ModelSource, faithful_form, model_bytes
from micronn_integer import IntegerNetwork

_RAM_TO_SPARE = 10_000  # a heap's holes can cost this much beyond the estimate
_TAKEN_MODULES = {"boot", "main", "machine", "micropython", "network", *sys.stdlib_module_names}

# Puts the staged modules in place of any that boot.py has imported. Opening the model may leave the
# heap in small pieces, so `_room` keeps one in which to compile the checks that follow.
_PREFER_STAGED = """
import gc, sys
for _name in list(sys.modules):
    if _name in {modules!r}.split():
        del sys.modules[_name]
sys.path.insert(0, {staging!r})
"""
_OPEN = """
gc.collect()
_room = bytearray(640)
try:
{opening}finally:
    sys.path.pop(0)
    _room = None
    gc.collect()
"""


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


@dataclass(frozen=True)
class Deployment:
    """What `deploy` did and measured."""

    port: str
    facts: Facts
    sent: dict[str, int]  # the size of each file that the board did not have already
    verified: int  # how many known inputs gave the desktop's bits
    microseconds: float  # for one predict(model.inputs)
    native: bool  # whether the kernels run as machine code
    slim: bool  # whether RAM is so short that the engine frees the float network's code
    lines: str  # a program that uses the model
    checks: tuple[str, ...]  # all that gave the desktop's bits: predictions, windows, learning...
    watchdog: bool  # whether one was fed, which is then left to restart the board


class _TooLarge(BoardError):
    """The board has too little RAM. There is `advice` if the model is not to blame."""

    def __init__(self, payload: Payload, facts: Facts, model: IntegerNetwork) -> None:
        if payload.ram > facts.free_ram:
            amounts = f"it needs about {payload.ram:,} bytes and {facts.free_ram:,} are free"
        else:
            amounts = f"{facts.free_ram:,} bytes are free, and it ran out of them in the trial"
        super().__init__(f"the model does not fit the board's RAM: {amounts}")
        self.advice = ""
        as_source = any(file.name == "micronn.py" for file in payload.files)
        if as_source and facts.mpy and footprint(model, slim=True).ram < facts.free_ram:
            self.advice = (
                "compiling micronn.py takes much of it, and --force sends an .mpy if one suits"
            )


def deploy(
    model: ModelSource,
    port: str | None = None,
    *,
    name: str | None = None,
    bits: int | None = None,
    compiled: bool = False,
    force: bool = False,
    progress: FileProgress | None = None,
) -> Deployment:
    """Put the integer form of a model on a board with the engine, once it is verified there.

    `model` is a network or a .unn file. On the board it is called `name`: by default the file's
    name, or model.unn. `force` allows replacing files that deploy did not send or a model that has
    learnt, and deleting the old model first when flash cannot hold both. The board's program is
    stopped.

    If `compiled`, a module for the board's processor goes in place of the engine and the file.
    """
    stem = Path(model).stem if isinstance(model, str | Path) else "model"
    name = _module_name(name, stem) if compiled else name or f"{stem}.unn"
    if not compiled and (Path(name).name != name or not name.endswith(".unn")):
        raise ValueError(f"the name on the board must end in .unn and have no folder: {name}")
    integer = faithful_form(model, bits)
    prepare = partial(_module if compiled else _engine_and_model, model=integer, name=name)
    with connect(port) as board:
        board.reset()
        facts = board.facts()
        install = partial(_install, board, facts, integer, force=force, progress=progress)
        try:
            try:
                return install(prepare, in_bytecode=compiled and _lacks_assembler(board, facts))
            except (_TooLarge, ProgramError, verification.Mismatch):
                if not must_compile_kernels(facts.takes_mpy):
                    raise
            # The board's own compiler ran out of RAM, or went wrong. Bytecode does not need it.
            return install(prepare, in_bytecode=True)
        except _TooLarge as error:
            raise BoardError(
                f"{error}; {error.advice or _smaller(model, integer.bits, compiled)}"
            ) from None


def _lacks_assembler(board: Board, facts: Facts) -> bool:
    """Some Thumb firmware has only viper, and would run a compiled module's code as bytecode."""
    arch = safe_for(facts.mpy)
    try:
        if arch and isinstance(named(arch).target, Thumb):
            board.exec("@micropython.asm_thumb\ndef _nothing():\n    pass")
    except ProgramError:
        return True
    return False


def _install(
    board: Board,
    facts: Facts,
    model: IntegerNetwork,
    prepare: Callable[[Installation, Facts], Payload],
    force: bool,
    progress: FileProgress | None,
    in_bytecode: bool = False,
) -> Deployment:
    target = facts.without_emitter if in_bytecode else facts
    installation = Installation(board, target, force)
    payload = prepare(installation, target)
    if payload.ram > facts.free_ram:
        raise _TooLarge(payload, facts, model)
    installation.plan(payload.files, payload.retired)
    with installation.staged(progress):
        try:
            is_ram_short = payload.ram + _RAM_TO_SPARE > facts.free_ram
            opening = partial(_open_staged, board, payload, installation)
            trial = verification.Trial(board, model, opening, payload.learns, is_ram_short)
            microseconds = trial.run()
        except ProgramError as error:
            if error.cause.startswith("MemoryError"):
                raise _TooLarge(payload, facts, model) from error
            raise
        native = board.ask(f"print({payload.native})")
        if is_ram_short:  # the model would leave no room for the program that moves the files
            board.reset()
    return Deployment(
        port=board.port,
        facts=facts,
        sent={file.name: len(file.data) for file in installation.changed},
        verified=len(trial.inputs),
        microseconds=microseconds,
        native=native,
        slim=payload.slim,
        lines=payload.opening(str) + usage(model),
        checks=tuple(trial.passed),
        watchdog=board.has_watchdog,
    )


def _engine_and_model(
    installation: Installation, facts: Facts, model: IntegerNetwork, name: str
) -> Payload:
    # A helper that is there for another model must stay in step with the engine.
    kept = [m for helper, needs in HELPERS.items() if installation.has_sent(helper) for m in needs]
    for slim in False, True:
        files = installation.module_files(sources([*modules_for(model, slim), *kept]))
        as_source = [str(file.module) for file in files if file.name.endswith(".py")]
        ram = footprint(model, safe_for(facts.mpy), slim=slim, as_source=as_source).ram
        if ram + _RAM_TO_SPARE <= facts.free_ram:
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
        opening=lambda _: "import model\n" if name == "model" else f"import {name} as model\n",
    )


def _module_name(given: str | None, stem: str) -> str:
    name = re.sub(r"\.m?py$", "", given) if given else re.sub(r"\W", "_", stem, flags=re.ASCII)
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise ValueError(f"a board cannot import a module called {name!r}: choose another --name")
    if name in _TAKEN_MODULES or name.startswith("micronn"):
        raise ValueError(f"the module name {name!r} has another use: choose another --name")
    return name


def _open_staged(board: Board, payload: Payload, installation: Installation) -> None:
    modules = [file.module for file in payload.files if file.module]
    opening = payload.opening(installation.path_of)
    opening += "".join(f"import {module}\n" for module in modules if module in HELPERS)
    board.exec(_PREFER_STAGED.format(modules=" ".join(modules), staging=STAGING))
    board.exec(_OPEN.format(opening=indent(opening, "    ")))  # apart, so that it is small


def _smaller(model: ModelSource, bits: int, compiled: bool) -> str:
    """What else might fit. 8 bits are advised only where deploy would accept them."""
    options = [] if compiled else ["--compiled"]
    with suppress(ValueError):
        if bits == 16 and faithful_form(model, 8):
            options.append("--bits 8")
    return "try " + ", or ".join([*options, "fewer units"])
