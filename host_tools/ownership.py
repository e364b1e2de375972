"""Telling micronn's earlier outputs, which a command may replace, from the user's own files."""

import ast
import hashlib
import re
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import micronn
from host_tools.graph import file as graph_file
from host_tools.notes import Notes
from micronn_replay import ROOM

PLOT_TITLE = "Drawn by micronn train"  # for a picture's metadata
WEIGHTS_SUFFIX, WEIGHTS_START = ".weights", b"\x89UNW"  # of the file beside a compiled graph

_SEAL = b"# micronn may replace this file until it is edited: "
_CHECKSUM_BYTES = 4
_NOT_OURS = "it was not written by micronn"

# A compiled model of the releases that had no seal opens so, binds only these names, and ends so.
_OPENING = re.compile(rb"# A [\d-]+ network in \d+-bit integers, compiled by micronn [\w ]+\.\n")
_BINDING = re.compile(
    r"(def )?(_\w+|forward|forward_fixed|predict|scale_floats)\b"
    r"|(labels|points|inputs|outputs|centres|zooms|items|notes) = "
    r"|from (array|builtins|math) import |if (__debug__|not _has_dsp\(\)):|@micropython\."
)
_ENDING = re.compile(
    rb"\n(predict = (forward|_entry\([^#\n]*\))|def predict\(x\):\n    return ldexp\([^#\n]*\))\n\Z"
)

# An .mpy file has four bytes of header, two counts, and then names, each after twice its length.
# A compiled model of the releases that had no checksum is known by those.
_SOURCE_NAME = re.compile(rb"M\x06..(?:[\x80-\xff]*[\0-\x7f]){3}([^\0]+)\0", re.S)
_MODEL_SOURCES = "model", "model.py"
_MODEL_NAMES = b"\x0c_entry\0", b"\x0a_read\0", b"\x1aforward_fixed\0"

# Pictures from before PLOT_TITLE are Matplotlib's, 8 or 11 inches by 4.5, at 120 dots an inch.
_UNTITLED_PLOT = re.compile(
    rb"IHDR\0\0(\x03\xc0|\x05\x28)\0\0\x02\x1c"
    rb'|width="(576|792)pt" height="324pt"'
    rb"|/MediaBox \[ 0 0 (576|792) 324 \]"
)


def sealed(source: str) -> bytes:
    """A program with its own checksum in a last comment, which costs an .mpy file nothing."""
    return source.encode() + _seal_of(source.encode())


def sealed_mpy(module: bytes) -> bytes:
    """An .mpy with its own checksum after its last function, where no loader looks."""
    return module + zlib.crc32(module).to_bytes(_CHECKSUM_BYTES, "little")


def _seal_of(program: bytes) -> bytes:
    return _SEAL + hashlib.sha256(program).hexdigest()[:16].encode() + b"\n"


def reason_to_keep(path: Path) -> str | None:
    """Why an existing file is the user's, or None if replacing it loses nothing of theirs."""
    data = path.read_bytes()
    if data.startswith(WEIGHTS_START):
        return None
    judge = {".unn": reason_to_keep_model, ".py": _of_program, ".mpy": _of_precompiled}
    return judge.get(path.suffix.lower(), _of_picture)(data) if data else None


def reason_to_keep_model(data: bytes) -> str | None:
    """As `reason_to_keep`, for the contents of a .unn file."""
    try:
        if data.startswith(graph_file.START) and graph_file.parts_of(data):
            return None  # a graph never learns
        model = model_in(data)
    except ValueError:
        return "it is not a model that this micronn can read"
    notes = Notes.of(model)
    has_learnt_normal = notes.modes and not notes.columns  # from no table, and it counts no steps
    memory = getattr(model, "memory", ())
    has_only_room = len(memory) == 2 + len(model.classes) and set(memory) <= {0, ROOM}
    if model.steps or has_learnt_normal:
        return "it is a model that has learnt"
    return "it is a model with stored samples" if any(memory) and not has_only_room else None


def model_in(data: bytes, name: str = "it") -> Any:
    """The model in the contents of a .unn file. An error calls the file `name`."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.unn")
        path.write_bytes(data)
        try:
            return micronn.load(path)
        except ValueError as error:
            raise ValueError(str(error).replace(str(path), name)) from None


def _of_program(data: bytes) -> str | None:
    data = data.replace(b"\r\n", b"\n")  # as git may leave it
    program, seal, checksum = data.rpartition(_SEAL)
    if seal:
        is_untouched = seal + checksum == _seal_of(program)
    elif _OPENING.match(data):
        is_untouched = _has_only_a_model(data)
    else:
        return _NOT_OURS
    return None if is_untouched else "it has been edited since micronn wrote it"


def _has_only_a_model(program: bytes) -> bool:
    try:
        statements = ast.parse(program).body
    except (SyntaxError, ValueError):
        return False
    starts = map(ast.unparse, statements)
    return bool(_ENDING.search(program)) and all(map(_BINDING.match, starts))


def source_name(mpy: bytes) -> str | None:
    """The name of the file that an .mpy was compiled from."""
    found = _SOURCE_NAME.match(mpy)
    return found[1].decode(errors="replace") if found else None


def _of_precompiled(data: bytes) -> str | None:
    is_model = source_name(data) in _MODEL_SOURCES and all(name in data for name in _MODEL_NAMES)
    is_sealed = data.startswith(b"M") and data == sealed_mpy(data[:-_CHECKSUM_BYTES])
    return None if is_model or is_sealed else _NOT_OURS


def _of_picture(data: bytes) -> str | None:
    is_plot = PLOT_TITLE.encode() in data or (b"Matplotlib" in data and _UNTITLED_PLOT.search(data))
    return None if is_plot else _NOT_OURS
