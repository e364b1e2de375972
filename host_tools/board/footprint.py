"""How much flash and RAM a model needs on a board."""

from collections.abc import Iterable
from dataclasses import dataclass

from host_tools.board.package import (
    EVERY_FORM,
    FORMS,
    helpers,
    loaded_helpers,
    precompiled,
    sources,
)
from host_tools.compiler.mpy import strip
from host_tools.graph.model import GraphModel
from host_tools.models import model_bytes
from host_tools.notes import Notes
from host_tools.sound.front_end import FrontEnd
from micronn_integer import IntegerNetwork

# Fitted to the least free heap in which a 32-bit board imports the engine, loads a model and
# predicts in viper. tests/host/board/test_footprint.py checks them on a board.
_RAM_PER_MPY_BYTE = 1.3
_LOADING_RAM = 9_500  # the holes that importing leaves in the heap, and a model's own objects
_SLIM_SAVES = 5_000
_PACKING_SAVES = 2_500  # by which the loader shrinks those holes, in a heap of up to _TIGHT bytes
_TIGHT = 100_000
_ENGINE_SOURCE_RAM = 91_000  # while the board compiles micronn.py; most is free again afterwards
KERNEL_SOURCE_RAM = 32_000  # likewise for the largest add-on, beside what is loaded already
_RAM_PER_INPUT = 16  # an input given as a float is an object
_RAM_PER_OUTPUT = 48
_NOTES_RAM = 2_000


@dataclass(frozen=True)
class Footprint:
    """Bytes that a 32-bit board needs free, for the engine and the model together."""

    flash: int
    ram: int  # at the peak
    model_flash: int  # the model's own share of each
    model_ram: int


def modules_for(model: IntegerNetwork, slim: bool = False) -> list[str]:
    """What `deploy` sends with a model. Only what a program uses takes RAM."""
    return list(dict.fromkeys([*(FORMS[str(model.bits)] if slim else EVERY_FORM), *helpers(model)]))


def footprint(
    model: IntegerNetwork,
    arch: str | None = "armv7m",
    *,
    slim: bool = False,
    as_source: Iterable[str] = (),
) -> Footprint:
    """What `model` needs, with each module as an .mpy for `arch` unless it goes `as_source`.

    Flash is exact, before the filesystem rounds it up to blocks. RAM is an estimate.
    """
    as_source = set(as_source)
    model_flash = len(model_bytes(model))
    flash = model_flash + sum(
        len(strip(text).encode() if module in as_source else precompiled(module, text, arch))
        for module, text in sources(modules_for(model, slim)).items()
    )
    # Beside what is saved, a word for each value in each working buffer. Learning has its own.
    buffers = 4 if model.bits == 16 else 2
    model_ram = model_flash + 4 * buffers * (sum(model.sizes) + model.sizes[-1])
    ram = code_ram(loaded_for(model), arch) + _LOADING_RAM - _SLIM_SAVES * slim
    if as_source:
        ram = max(ram + KERNEL_SOURCE_RAM, _ENGINE_SOURCE_RAM * ("micronn" in as_source))
    ram += model_ram + helpers_ram(model, arch)
    ram += _RAM_PER_INPUT * model.sizes[0] + _RAM_PER_OUTPUT * model.sizes[-1]
    if ram < _TIGHT and not as_source:
        ram -= _PACKING_SAVES
    return Footprint(flash, ram, model_flash, model_ram)


def helpers_flash(model: IntegerNetwork | GraphModel, arch: str | None) -> int:
    """Of those that go with a compiled module."""
    return _code_bytes(helpers(model, compiled=True), arch)


def _listening_ram(notes: Notes, inputs: int) -> int:
    """A Listener's frame, its answers and its ear, with the notes as text and as parsed."""
    if not notes.sound:
        return 0
    frames = notes.sound.get("frames") or (notes.sound["longest"] + notes.sound["hold"]) // 2
    front_end = FrontEnd(**notes.front_end)
    return 4 * (front_end.frame + 5 * inputs + frames * (front_end.width + 1)) + _NOTES_RAM


def _gestures_ram(notes: Notes, inputs: int) -> int:
    """The ring of readings with their levels, and the last gesture."""
    if not notes.gesture:
        return 0
    readings = notes.gesture["longest"] + 2 * notes.gesture["hold"]
    return 2 * readings * (len(notes.scales) + 1) + 4 * inputs + _NOTES_RAM


def helpers_ram(
    model: IntegerNetwork | GraphModel, arch: str | None, compiled: bool = False
) -> int:
    """What the helpers that the model calls for take, with its window."""
    notes = Notes.of(model)
    loaded = loaded_helpers(model, compiled)
    if isinstance(model, IntegerNetwork) and not compiled:
        loaded -= set(loaded_for(model))
    return (
        code_ram(loaded, arch)
        + _listening_ram(notes, model.sizes[0])
        + _gestures_ram(notes, model.sizes[0])
        + 4 * notes.window * len(notes.scales)
        + _extras_ram(notes)
    )


def _extras_ram(notes: Notes) -> int:
    """A copy of the window, and for a transform 13 bytes for each reading, once it is padded."""
    if not notes.extras:
        return 0
    padded = 1 << (notes.window - 1).bit_length()
    return 4 * notes.window * len(notes.scales) + 13 * padded * (notes.extras != ["relations"])


def loaded_for(model: IntegerNetwork) -> list[str]:
    """The modules that a board imports to predict and to learn."""
    modules = ["micronn", "micronn_loader", "micronn_integer", "micronn_kernels"]
    modules += ["micronn_readings"]
    modules += ["micronn_outputs"] * (model.activations[-1] != "softmax")
    modules += ["micronn_singles"] * (model.activations[-1] != "softmax" or bool(model.memory))
    modules += ["micronn_backprop"] * (model.bits == 16)
    modules += ["micronn_targets"] * (model.bits == 16 and not model.labels)
    modules += ["micronn_precise"] * bool(model.precise)
    return modules + ["micronn_curves"] * bool({"step", "sigmoid", "tanh"} & set(model.activations))


def code_ram(modules: Iterable[str], arch: str | None) -> int:
    """What these files of micronn/ take once they are imported."""
    return round(_RAM_PER_MPY_BYTE * _code_bytes(modules, arch))


def _code_bytes(modules: Iterable[str], arch: str | None) -> int:
    return sum(len(precompiled(module, text, arch)) for module, text in sources(modules).items())
