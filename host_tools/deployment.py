"""Putting a model on a board, and bringing one home."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import micronn
from host_tools import verifying
from host_tools.board import Board, BoardError, Facts, ProgramError, connect
from host_tools.exporting import Model, ModelSource, check_output, integer_form
from host_tools.files import replacing
from host_tools.footprint import footprint
from host_tools.installing import SPARE, STAGING, File, FileProgress, Installation, module_file
from host_tools.notes import Notes
from host_tools.packaging import engine_source, model_bytes

_MOST_INPUTS_SHOWN = 8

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


@dataclass(frozen=True)
class Deployment:
    """What `deploy` did and measured."""

    port: str
    facts: Facts
    sent: dict[str, int]  # the size of each file that the board did not have already
    verified: int  # how many known inputs gave the desktop's bits
    microseconds: float  # for one predict(model.inputs)
    native: bool  # whether the kernels run as machine code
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
    force: bool = False,
    progress: FileProgress | None = None,
) -> Deployment:
    """Put the integer form of a model on a board with the engine, once it is verified there.

    `model` is a network or a .unn file. On the board it is called `name`: by default the file's
    name, or model.unn. `force` allows replacing files that deploy did not send, and deleting the
    old model first when flash cannot hold both. The board's program is stopped.
    """
    name = name or (Path(model).stem if isinstance(model, str | Path) else "model") + ".unn"
    if Path(name).name != name or not name.endswith(".unn"):
        raise ValueError(f"the name on the board must end in .unn and have no folder: {name}")
    integer = integer_form(model, bits)
    with connect(port) as board:
        board.reset()
        facts = board.facts()
        payload = _engine_and_model(board, facts, integer, name, force)
        if payload.ram > facts.free_ram:
            raise _too_large(payload, facts, integer)
        installation = Installation(board, facts, payload.files, force)
        with installation.staged(progress):
            try:
                _open_staged(board, payload, installation)
                verified = verifying.compare(board, integer)
                microseconds = verifying.microseconds_per_prediction(board)
            except ProgramError as error:
                if error.cause.startswith("MemoryError"):
                    raise _too_large(payload, facts, integer) from error
                raise
            native = board.ask("print(model.native)")
    sent = {file.name: len(file.data) for file in installation.changed}
    lines = payload.opening(str) + payload.usage
    return Deployment(board.port, facts, sent, verified, microseconds, native, lines)


def _engine_and_model(
    board: Board, facts: Facts, model: micronn.IntegerNetwork, name: str, force: bool
) -> Payload:
    engine = module_file(board, facts, "micronn", engine_source(), force)
    return Payload(
        files=[engine, File(name, model_bytes(model))],
        ram=footprint(model, from_source=engine.name.endswith(".py")).ram,
        opening=lambda path_of: f"import micronn\nmodel = micronn.load({path_of(name)!a})\n",
        usage=_usage(model),
    )


def _usage(model: micronn.IntegerNetwork) -> str:
    count = model.sizes[0]
    if count > _MOST_INPUTS_SHOWN:
        readings = f"[0] * {count}"
    else:
        middles = (_roughly(low, high) for low, high in verifying.input_ranges(model))
        names = ", ".join(ascii(column)[1:-1] for column in Notes.of(model).columns)
        readings = f"[{', '.join(middles)}]" + (f"  # {names}" if names else "")
    return f"readings = {readings}\nprint(model.predict(readings))\n"


def _roughly(low: float, high: float) -> str:
    """The middle of a range, to no more digits than its width deserves."""
    return f"{round((low + high) / 2, 1 - math.floor(math.log10(high - low))):.12g}"


def _open_staged(board: Board, payload: Payload, installation: Installation) -> None:
    modules = [file.module for file in payload.files if file.module]
    opening = payload.opening(installation.path_of)
    board.reset()  # the transfer has left the heap in pieces, which main.py will not find
    board.exec(_TRY_STAGED.format(modules=modules, staging=STAGING, opening=opening))


def _too_large(payload: Payload, facts: Facts, model: micronn.IntegerNetwork) -> BoardError:
    if payload.ram > facts.free_ram:
        amounts = f"it needs about {payload.ram:,} bytes and {facts.free_ram:,} are free"
    else:
        amounts = f"{facts.free_ram:,} bytes are free, and it ran out of them in the trial"
    if any(file.name == "micronn.py" for file in payload.files) and facts.mpy:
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
