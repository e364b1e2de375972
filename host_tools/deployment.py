"""Putting a model on a board, and bringing one home."""

import keyword
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import micronn
from host_tools import verifying
from host_tools.board import Board, BoardError, Facts, ProgramError, connect
from host_tools.compiler import ARCHITECTURES, compile_model
from host_tools.exporting import Model, ModelSource, check_output, integer_form
from host_tools.files import replacing
from host_tools.footprint import footprint, helpers_ram, slim_footprint
from host_tools.installing import SPARE, STAGING, File, FileProgress, Installation, module_file
from host_tools.notes import Notes
from host_tools.packaging import compile_mpy, engine_source, helper_sources, model_bytes, package
from host_tools.slimming import precompiled_source

_MOST_INPUTS_SHOWN = 8
_TAKEN_MODULES = {"boot", "main", "machine", "micropython", "network", *sys.stdlib_module_names}

# Firmware for a Cortex-M3 claims armv7em too, and an ESP8266 has no room for machine code.
_SAFE_ARCHITECTURES = {"armv7em": "armv7m", "xtensa": None}

_SENSOR_USAGE = """import micronn_sense
sensor = micronn_sense.Sensor(model)
for _ in range({count}):
    readings = {readings}
    if sensor.push(readings):
        print(sensor.predict())
"""

# Runs the opening lines with the staged modules in place of any that boot.py has imported.
_TRY_STAGED = """
import sys
for _name in {modules!r}:
    sys.modules.pop(_name, None)
sys.path.insert(0, {staging!r})
try:
    exec({opening!r})
finally:
    sys.path.pop(0)
"""


@dataclass(frozen=True)
class Payload:
    """One way to run a model on a board."""

    files: list[File]
    ram: int  # the free bytes that it needs
    opening: Callable[[Callable[[str], str]], str]  # given each file's path, code that sets `model`
    usage: str  # code that uses `model`
    slim: bool = False  # whether the engine has the model's form only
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
    slim: bool  # whether the whole engine did not fit, so the slim one went
    lines: str  # a program that uses the model


@dataclass(frozen=True)
class Pulled:
    """What `pull` fetched."""

    name: str  # on the board
    path: Path
    model: Model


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
        payload = (_module if compiled else _engine_and_model)(board, facts, integer, name, force)
        if payload.ram > facts.free_ram:
            raise _too_large(payload, facts, integer)
        installation = Installation(board, facts, payload.files, force)
        with installation.staged(progress):
            try:
                _open_staged(board, payload, installation)
                verified = verifying.compare(board, integer)
                if Notes.of(integer).has_recipe:
                    verifying.compare_sensor(board, integer)
                microseconds = verifying.microseconds_per_prediction(board)
            except ProgramError as error:
                if error.cause.startswith("MemoryError"):
                    raise _too_large(payload, facts, integer) from error
                raise
            native = board.ask(f"print({payload.native})")
    sent = {file.name: len(file.data) for file in installation.changed}
    lines = payload.opening(str) + payload.usage
    return Deployment(board.port, facts, sent, verified, microseconds, native, payload.slim, lines)


def _engine_and_model(
    board: Board, facts: Facts, model: micronn.IntegerNetwork, name: str, force: bool
) -> Payload:
    engine = module_file(board, facts, "micronn", engine_source(), force)
    ram = footprint(model, from_source=engine.name.endswith(".py")).ram
    is_slim = ram > facts.free_ram and engine.name.endswith(".mpy")
    if is_slim:
        source = precompiled_source(str(model.bits), facts.arch)
        slim = File(*package("micronn", source, facts), source)
        if is_slim := slim.name.endswith(".mpy"):
            engine, ram = slim, slim_footprint(model, facts.arch).ram
    helpers = _module_files(board, facts, helper_sources(model), force)
    return Payload(
        files=[engine, File(name, model_bytes(model)), *helpers],
        ram=ram,
        slim=is_slim,
        opening=lambda path_of: f"import micronn\nmodel = micronn.load({path_of(name)!a})\n",
        usage=_usage(model),
    )


def _module(
    board: Board, facts: Facts, model: micronn.IntegerNetwork, name: str, force: bool
) -> Payload:
    arch = compiled_arch(facts)
    source = compile_model(model, arch)
    buffers = 8 * sum(model.sizes)
    return Payload(
        files=_module_files(board, facts, {name: source, **helper_sources(model, True)}, force),
        ram=len(compile_mpy(name, source, arch)) + buffers + helpers_ram(model, True),
        native=str(bool(arch)),
        opening=lambda _: "import model\n" if name == "model" else f"import {name} as model\n",
        usage=_usage(model),
    )


def compiled_arch(facts: Facts) -> str | None:
    """What to compile a model for, so that this board is sure to run it."""
    arch = facts.arch if facts.arch in ARCHITECTURES and facts.mpy & 0xFF == 6 else None
    return arch and _SAFE_ARCHITECTURES.get(arch, arch)


def _module_name(given: str | None, stem: str) -> str:
    name = re.sub(r"\.m?py$", "", given) if given else re.sub(r"\W", "_", stem, flags=re.ASCII)
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise ValueError(f"a board cannot import a module called {name!r}: choose another --name")
    if name in _TAKEN_MODULES or name.startswith("micronn"):
        raise ValueError(f"the module name {name!r} has another use: choose another --name")
    return name


def _module_files(board: Board, facts: Facts, sources: dict[str, str], force: bool) -> list[File]:
    return [module_file(board, facts, name, source, force) for name, source in sources.items()]


def _usage(model: micronn.IntegerNetwork) -> str:
    notes = Notes.of(model)
    count = notes.readings(model)
    if count > _MOST_INPUTS_SHOWN or notes.window:
        readings = f"[0] * {count}"
    else:
        middles = (_roughly(low, high) for low, high in verifying.input_ranges(model))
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
    opening += "".join(f"import {module}\n" for module in modules if module.startswith("micronn_"))
    board.reset()  # the transfer has left the heap in pieces, which main.py will not find
    board.exec(_TRY_STAGED.format(modules=modules, staging=STAGING, opening=opening))


def _too_large(payload: Payload, facts: Facts, model: micronn.IntegerNetwork) -> BoardError:
    if payload.ram > facts.free_ram:
        amounts = f"it needs about {payload.ram:,} bytes and {facts.free_ram:,} are free"
    else:
        amounts = f"{facts.free_ram:,} bytes are free, and it ran out of them in the trial"
    as_source = any(file.name == "micronn.py" for file in payload.files)
    if as_source and facts.mpy and slim_footprint(model).ram < facts.free_ram:
        advice = "compiling micronn.py takes much of it, and --force sends an .mpy if one suits"
    else:
        advice = "try --bits 8, or fewer units" if model.bits == 16 else "try fewer units"
    return BoardError(f"the model does not fit the board's RAM: {amounts}; {advice}")


def pull(
    name: str | None = None,
    output: str | Path | None = None,
    port: str | None = None,
    *,
    force: bool = False,
    progress: FileProgress | None = None,
) -> Pulled:
    """Copy the model `name`, or the only one on the board, to `output`, or to its own name here.

    As on the board, its spare is taken if the file itself is missing or damaged. A different file
    at `output` is replaced only with `force`. The board's program is stopped, but not reset.
    """
    with connect(port) as board:
        board.stop()
        name = name or _only_model(board)
        path = Path(output or Path(name.removesuffix(SPARE)).name)
        check_output(path, (".unn",))
        name, data, model = _fetch(board, name, progress)
    if path.exists() and path.read_bytes() != data and not force:
        raise FileExistsError(
            f"{path} exists and differs from the board's: choose another name with -o, "
            "or replace it with --force"
        )
    with replacing(path) as temporary:
        temporary.write_bytes(data)
    return Pulled(name, path, model)


def _only_model(board: Board) -> str:
    names = {name.removesuffix(SPARE) for name in board.names()}
    models = sorted(name for name in names if name.endswith(".unn"))
    if not models:
        raise BoardError("the board has no .unn file in its top folder: name the model to pull")
    if len(models) > 1:
        raise BoardError(f"the board has several models ({', '.join(models)}): name one")
    return models[0]


def _fetch(board: Board, name: str, progress: FileProgress | None) -> tuple[str, bytes, Model]:
    """The name, contents and model of the first of a file and its spare that loads."""
    problems = []
    with TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        for candidate in filter(board.stat, (name, name + SPARE)):
            data = board.get(candidate, progress and partial(progress, candidate))
            copy.write_bytes(data)
            try:
                return candidate, data, micronn.load(copy)
            except ValueError as error:
                problems.append(str(error).replace(str(copy), f"{candidate} on the board"))
    if problems:
        raise ValueError(problems[0])
    raise BoardError(f"there is no {name} on the board")
