"""How much flash and RAM a model needs on a board."""

from dataclasses import dataclass

from host_tools.packaging import compile_mpy, engine_source, model_bytes, strip
from micronn import IntegerNetwork

# Fitted to the least free heap in which a 32-bit board imports the engine, loads a model and
# predicts in viper. tests/host/test_footprint.py checks them on a board.
_RAM_PER_MPY_BYTE = 1.4
_RAM_PER_SOURCE_BYTE = 3.9  # while the board compiles it; most is free again afterwards
_KERNEL_RAM = 31_500  # compiling the kernels, and their machine code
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
    engine_size = len(source.encode()) if from_source else mpy_size
    model_flash = len(model_bytes(model))
    # Beside what is saved, a word for each value in each working buffer. Learning has its own.
    buffers = 4 if model.bits == 16 else 2
    model_ram = model_flash + 4 * buffers * (sum(model.sizes) + model.sizes[-1])
    ram = _RAM_PER_MPY_BYTE * mpy_size + _KERNEL_RAM + model_ram
    ram += _RAM_PER_INPUT * model.sizes[0] + _RAM_PER_OUTPUT * model.sizes[-1]
    if from_source:
        ram = max(ram, _RAM_PER_SOURCE_BYTE * engine_size)
    return Footprint(engine_size + model_flash, round(ram), model_flash, model_ram)
