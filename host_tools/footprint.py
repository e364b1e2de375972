"""How much flash and RAM a model needs on a board."""

from dataclasses import dataclass, replace

from host_tools.notes import Notes
from host_tools.packaging import compile_mpy, engine_source, helper_sources, model_bytes, strip
from host_tools.slimming import precompiled_source
from micronn import IntegerNetwork

# Fitted to the least free heap in which a 32-bit board imports the engine, loads a model and
# predicts in viper. tests/host/test_footprint.py checks them on a board.
_RAM_PER_MPY_BYTE = 1.4
_RAM_PER_SOURCE_BYTE = 3.9  # while the board compiles it; most is free again afterwards
_KERNEL_RAM = 35_000  # compiling the kernels, and their machine code
_LOADING_RAM = 9_000  # in their place, with the slim engine
_HELPER_RAM = 18_000  # the larger of them, while it compiles its kernels
_RAM_PER_INPUT = 16  # an input given as a float is an object
_RAM_PER_OUTPUT = 48


@dataclass(frozen=True)
class Footprint:
    """Bytes that a 32-bit board needs free, for the engine and the model together."""

    flash: int
    ram: int  # at the peak
    model_flash: int  # the model's own share of each
    model_ram: int


def footprint(model: IntegerNetwork, *, from_source: bool = False) -> Footprint:
    """What `model` needs, with the engine as an .mpy or, if `from_source`, as stripped source.

    Flash is exact, before the filesystem rounds it up to blocks. RAM is an estimate.
    """
    source = strip(engine_source())
    mpy_size = len(compile_mpy("micronn", source))
    needs = _footprint(model, mpy_size, _KERNEL_RAM)
    if from_source:
        size = len(source.encode())
        ram = max(needs.ram, round(_RAM_PER_SOURCE_BYTE * size))
        return replace(needs, flash=needs.flash - mpy_size + size, ram=ram)
    return needs


def slim_footprint(model: IntegerNetwork, arch: str | None = "armv7m") -> Footprint:
    """What `model` needs with the slim engine for its bits."""
    source = precompiled_source(str(model.bits), arch)
    return _footprint(model, len(compile_mpy("micronn", source, arch)), _LOADING_RAM)


def helpers_ram(model: IntegerNetwork, compiled: bool = False) -> int:
    """What the optional modules that the model calls for take, with its window."""
    notes = Notes.of(model)
    return _HELPER_RAM * len(helper_sources(model, compiled)) + 4 * notes.window * len(notes.scales)


def _footprint(model: IntegerNetwork, engine_size: int, working_ram: int) -> Footprint:
    model_flash = len(model_bytes(model))
    helpers = [compile_mpy(name, strip(text)) for name, text in helper_sources(model).items()]
    # Beside what is saved, a word for each value in each working buffer. Learning has its own.
    buffers = 4 if model.bits == 16 else 2
    model_ram = model_flash + 4 * buffers * (sum(model.sizes) + model.sizes[-1])
    ram = _RAM_PER_MPY_BYTE * engine_size + working_ram + model_ram + helpers_ram(model)
    ram += _RAM_PER_INPUT * model.sizes[0] + _RAM_PER_OUTPUT * model.sizes[-1]
    flash = engine_size + sum(map(len, helpers)) + model_flash
    return Footprint(flash, round(ram), model_flash, model_ram)
