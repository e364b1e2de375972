"""Which of micronn's files a board needs, in the smallest form that it can import."""

import hashlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from host_tools.compiler.mpy import compile_mpy, strip
from host_tools.compiler.targets import architectures
from host_tools.files import check_output, replacing
from host_tools.graph.model import GraphModel
from host_tools.learners import room_in
from host_tools.notes import Notes
from host_tools.ownership import sealed, source_name
from host_tools.transfer import fingerprint_in
from micronn_integer import IntegerNetwork

SLIM = "micronn_slim"  # frees the float network's code
_CORE = "micronn", "micronn_loader", "micronn_integer", "micronn_kernels", "micronn_readings"
_PREDICTING = *_CORE, "micronn_curves", "micronn_outputs", "micronn_singles"
_LEARNING = "micronn_backprop", "micronn_targets", "micronn_weights", "micronn_fit", "micronn_gain"
FORMS = {
    "16": (*_PREDICTING, *_LEARNING, "micronn_precise", SLIM),
    "8": (*_PREDICTING, SLIM),
    "float": ("micronn",),
}
EVERY_FORM = (
    *_PREDICTING,
    *_LEARNING,
    "micronn_precise",
    "micronn_ranges",
    "micronn_rounding",
    "micronn_quantize",
)
_SENSING = "micronn_loader", "micronn_readings", "micronn_sense", "micronn_sense_kernels"
_EARS = {
    "separate": ("micronn_sound_events", "micronn_events"),
    "sliding": ("micronn_sound_sliding",),
}
_LEARNING_NORMAL = (
    "micronn_normal",
    "micronn_cloud",
    "micronn_states",
    "micronn_limits",
    "micronn_tones",
    "micronn_extras",
)
_ADDING_CLASSES = "micronn_classes", "micronn_newcomers"
_REPLAYING = "micronn_loader", "micronn_singles", "micronn_replay"
# What a program imports beside the engine, and all the modules that each takes.
HELPERS = {
    "micronn_sense": (*_SENSING, *_LEARNING_NORMAL),
    "micronn_gestures": (*_SENSING, "micronn_events", "micronn_gestures"),
    "micronn_replay": ("micronn_replay", *_ADDING_CLASSES),
    "micronn_words": ("micronn_words",),
}

# The start of the SHA-256 of each micronn.py that release 0.1 wrote.
_ENGINES_OF_0_1 = "6d4f264aefd92580", "85f457e33224de64", "8298efdf47c52f82"

_KERNEL = "@micropython.viper\ndef kernel():\n    pass\n"
_PROGRAMS = Path(__file__).with_name("programs")
_BESIDE_HOST_TOOLS = Path(__file__).parents[2]


def path_of(module: str) -> Path:
    """A program that the host runs on a board, or a file of micronn/ in a clone or as installed.

    `import` would find any copy in the user's folder first, though it may be stale or stripped.
    """
    folders = _PROGRAMS, _BESIDE_HOST_TOOLS / "micronn", _BESIDE_HOST_TOOLS
    return next(path for folder in folders if (path := folder / f"{module}.py").exists())


def sources(modules: Iterable[str]) -> dict[str, str]:
    return {module: path_of(module).read_text(encoding="utf-8") for module in modules}


def helpers(model: IntegerNetwork | GraphModel, compiled: bool = False) -> list[str]:
    """The modules beside the engine for its recipe, a store or room."""
    modules: list[str] = []
    notes = Notes.of(model)
    if notes.sound:
        return [*_SENSING, "micronn_sound", *_EARS.get(notes.sound.get("kind", ""), ())]
    if isinstance(model, GraphModel):
        return modules
    if notes.words:
        modules += HELPERS["micronn_words"]
    if notes.gesture:
        modules += HELPERS["micronn_gestures"]
    elif notes.window or notes.modes:
        modules += _SENSING if compiled else HELPERS["micronn_sense"]
        modules += ["micronn_extras"] * bool(notes.extras and compiled)
    if (model.memory or room_in(model)) and not compiled:
        modules += HELPERS["micronn_replay"]
    return modules


def loaded_helpers(model: IntegerNetwork | GraphModel, compiled: bool = False) -> set[str]:
    """Those of the `helpers` that the usual program imports."""
    unused = {*_LEARNING_NORMAL, *_ADDING_CLASSES * (not room_in(model))}
    unused -= {"micronn_extras"} if Notes.of(model).extras else set()
    return set(helpers(model, compiled)) - unused


def for_replay(model: IntegerNetwork) -> list[str]:
    """The modules that Replay needs with a compiled learner."""
    if not model.classes:
        return []
    modules = [*_REPLAYING, *["micronn_packing"] * bool(fingerprint_in(model))]
    return modules + ["micronn_newcomers"] * bool(room_in(model))


def package(module: str, source: str, mpy: int) -> tuple[str, bytes]:
    """The file name and contents for a module: an .mpy if the board loads ours, else source.

    `mpy` is the board's sys.implementation._mpy, or 0 if it takes none of MicroPython's.
    """
    arch = architectures.safe_for(mpy)
    is_machine_code = strip(source) != strip(source, viper=False)
    reported = architectures.reported_by(mpy)
    if arch or not (is_machine_code and reported and reported.has_room):
        data = precompiled(module, source, arch)
        version, has_machine_code, sub_version = data[1], data[2] >> 2, data[2] & 3
        if version == mpy & 0xFF and (not has_machine_code or sub_version == mpy >> 8 & 3):
            return f"{module}.mpy", data
    return f"{module}.py", strip(source).encode()  # the board compiles it, as far as it can


def must_compile_kernels(mpy: int) -> bool:
    """Whether firmware loads our bytecode but not our machine code, as 1.19 to 1.22 do."""
    sent_as = [package("probe", source, mpy)[0] for source in ("pass", _KERNEL)]
    return sent_as == ["probe.mpy", "probe.py"]


def precompiled(module: str, source: str, arch: str | None) -> bytes:
    """An .mpy. Without an architecture it runs anywhere, in bytecode."""
    return compile_mpy(module, strip(source, viper=bool(arch)), arch)


def write_engine(
    output: str | Path, arch: str | None = None, form: str = "16", *, force: bool = False
) -> dict[Path, int]:
    """Write micronn.mpy or micronn.py, and beside it the add-ons of a form. Returns their sizes.

    `force` allows replacing files that micronn did not write, or that have been edited since.
    """
    if form == "graph":
        raise ValueError("a graph needs no engine: `deploy` or `export` compiles it to a module")
    if form not in FORMS:
        raise ValueError(f"the form must be one of {', '.join(FORMS)}, not {form!r}")
    if arch:
        architectures.named(arch)
    output, files = Path(output), {}
    for module, source in sources(FORMS[form]).items():
        path = output if module == "micronn" else output.with_stem(module)
        may_go = force or (path.is_file() and _is_copy(path.read_bytes(), module, source))
        check_output(path, (".mpy", ".py"), path_of(module), force=may_go)
        is_mpy = path.suffix.lower() == ".mpy"
        name = f"{module}.py"  # which an .mpy must record, if it is to be frozen into firmware
        files[path] = precompiled(name, source, arch) if is_mpy else sealed(strip(source))
    with ExitStack() as stack:  # all are written before any takes its place
        for path, data in files.items():
            stack.enter_context(replacing(path)).write_bytes(data)
    return {path: len(data) for path, data in files.items()}


def _is_copy(data: bytes, module: str, source: str) -> bool:
    """Whether a file with no seal is this module, as some release of micronn made it."""
    return (
        data in (source.encode(), strip(source).encode())
        or source_name(data) in (module, f"{module}.py")
        or hashlib.sha256(data).hexdigest()[:16] in _ENGINES_OF_0_1
    )
