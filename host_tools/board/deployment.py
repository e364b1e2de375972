"""`micronn deploy`: putting a model on a board."""

import keyword
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

from host_tools.board import BoardError, verification
from host_tools.board.footprint import footprint, helpers_ram, modules_for
from host_tools.board.installation import STAGING, File, FileProgress, Installation
from host_tools.board.link import Board, Facts, ProgramError, connect
from host_tools.board.package import HELPERS, SLIM, helpers, sources
from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy import compile_mpy
from host_tools.compiler.targets.architectures import safe_for
from host_tools.models import ModelSource, integer_form, model_bytes
from host_tools.notes import Notes
from micronn_integer import IntegerNetwork

_MOST_INPUTS_SHOWN = 8
_RAM_TO_SPARE = 10_000  # a heap's holes can cost this much beyond the estimate
_TAKEN_MODULES = {"boot", "main", "machine", "micropython", "network", *sys.stdlib_module_names}

_SENSOR_USAGE = """import micronn_sense
sensor = micronn_sense.Sensor(model)
for _ in range({count}):
    readings = {readings}
    if sensor.push(readings):
        print(sensor.predict())
"""

# Runs the opening lines with the staged modules in place of any that boot.py has imported. They may
# leave the heap in small pieces, so `_room` keeps one in which to compile the checks that follow.
_TRY_STAGED = """
import gc, sys
for _name in {modules!r}:
    sys.modules.pop(_name, None)
sys.path.insert(0, {staging!r})
gc.collect()
_room = bytearray(1280)
try:
{opening}finally:
    sys.path.pop(0)
    _room = None
"""


@dataclass(frozen=True)
class Payload:
    """One way to run a model on a board."""

    files: list[File]
    ram: int  # the free bytes that it needs
    opening: Callable[[Callable[[str], str]], str]  # given each file's path, code that sets `model`
    usage: str  # code that uses `model`
    slim: bool = False  # whether the engine frees the float network's code
    retired: tuple[str, ...] = ()  # modules that an earlier deploy may have sent, and must go
    native: str = "model.native"  # an expression: whether it runs as machine code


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
    name, or model.unn. `force` allows replacing files that deploy did not send, and deleting the
    old model first when flash cannot hold both. The board's program is stopped.

    If `compiled`, a module for the board's processor goes in place of the engine and the file.
    """
    stem = Path(model).stem if isinstance(model, str | Path) else "model"
    name = _module_name(name, stem) if compiled else name or f"{stem}.unn"
    if not compiled and (Path(name).name != name or not name.endswith(".unn")):
        raise ValueError(f"the name on the board must end in .unn and have no folder: {name}")
    integer = integer_form(model, bits)
    with connect(port) as board:
        board.reset()
        facts = board.facts()
        installation = Installation(board, facts, force)
        payload = (_module if compiled else _engine_and_model)(installation, facts, integer, name)
        if payload.ram > facts.free_ram:
            raise _too_large(payload, facts, integer)
        installation.plan(payload.files, payload.retired)
        with installation.staged(progress):
            try:
                _open_staged(board, payload, installation)
                verified = verification.compare(board, integer)
                if Notes.of(integer).has_recipe:
                    verification.compare_sensor(board, integer)
                microseconds = verification.microseconds_per_prediction(board)
            except ProgramError as error:
                if error.cause.startswith("MemoryError"):
                    raise _too_large(payload, facts, integer) from error
                raise
            native = board.ask(f"print({payload.native})")
    sent = {file.name: len(file.data) for file in installation.changed}
    lines = payload.opening(str) + payload.usage
    return Deployment(board.port, facts, sent, verified, microseconds, native, payload.slim, lines)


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
        retired=() if slim else (SLIM,),
        opening=lambda path_of: f"import micronn\nmodel = micronn.load({path_of(name)!a})\n",
        usage=_usage(model),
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
        usage=_usage(model),
    )


def _module_name(given: str | None, stem: str) -> str:
    name = re.sub(r"\.m?py$", "", given) if given else re.sub(r"\W", "_", stem, flags=re.ASCII)
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise ValueError(f"a board cannot import a module called {name!r}: choose another --name")
    if name in _TAKEN_MODULES or name.startswith("micronn"):
        raise ValueError(f"the module name {name!r} has another use: choose another --name")
    return name


def _usage(model: IntegerNetwork) -> str:
    notes = Notes.of(model)
    count = notes.readings(model)
    if count > _MOST_INPUTS_SHOWN or notes.window:
        readings = f"[0] * {count}"
    else:
        middles = (_roughly(low, high) for low, high in verification.input_ranges(model))
        readings = f"[{', '.join(middles)}]"
    if notes.columns and count <= _MOST_INPUTS_SHOWN:
        readings += "  # " + ", ".join(ascii(column)[1:-1] for column in notes.columns)
    if notes.has_recipe:
        return _SENSOR_USAGE.format(readings=readings, count=notes.window or 1)
    return f"readings = {readings}\nprint(model.predict(readings))\n"


def _roughly(low: float, high: float) -> str:
    """The middle of a range, to no more digits than its width deserves."""
    return f"{round((low + high) / 2, 1 - math.floor(math.log10(high - low))):.12g}"


def _open_staged(board: Board, payload: Payload, installation: Installation) -> None:
    modules = [file.module for file in payload.files if file.module]
    opening = payload.opening(installation.path_of)
    opening += "".join(f"import {module}\n" for module in modules if module in HELPERS)
    board.reset()  # the transfer has left the heap in pieces, which main.py will not find
    board.exec(
        _TRY_STAGED.format(modules=modules, staging=STAGING, opening=indent(opening, "    "))
    )


def _too_large(payload: Payload, facts: Facts, model: IntegerNetwork) -> BoardError:
    if payload.ram > facts.free_ram:
        amounts = f"it needs about {payload.ram:,} bytes and {facts.free_ram:,} are free"
    else:
        amounts = f"{facts.free_ram:,} bytes are free, and it ran out of them in the trial"
    as_source = any(file.name == "micronn.py" for file in payload.files)
    if as_source and facts.mpy and footprint(model, slim=True).ram < facts.free_ram:
        advice = "compiling micronn.py takes much of it, and --force sends an .mpy if one suits"
    else:
        advice = "try --bits 8, or fewer units" if model.bits == 16 else "try fewer units"
    return BoardError(f"the model does not fit the board's RAM: {amounts}; {advice}")
