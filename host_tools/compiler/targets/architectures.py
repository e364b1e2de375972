"""All that micronn knows of each architecture."""

from dataclasses import dataclass, replace

from host_tools.compiler.machine import MOST_PIXELS, Machine
from host_tools.compiler.targets.target import Target
from host_tools.compiler.targets.thumb import Thumb
from host_tools.compiler.targets.thumb_patches import ListedPatch, WideListedPatch, with_dsp
from host_tools.compiler.targets.thumb_products import DualMultiply, Multiply, MultiplyAccumulate
from host_tools.compiler.targets.viper import Viper

# mpy-cross -O drops this check, which the board makes of any .mpy file for itself.
_GUARD = """
if __debug__:
    import sys

    _mpy = getattr(sys.implementation, "_mpy", 0)
    if _mpy & 255 != 6 or _mpy >> 10 & 15 not in {numbers}:
        raise ImportError("this model needs {name} and .mpy version 6: export it for this board")
"""

# Firmware for a Cortex-M3 claims armv7em too. Bit 5 of ID_ISAR3 says whether smlad exists.
_DSP_CHECK = """

@micropython.asm_thumb
def _has_dsp():
    movwt(r0, 0xE000ED6C)
    ldr(r0, [r0, 0])
    mov(r1, 32)
    and_(r0, r1)


if not _has_dsp():
    raise ImportError("this model needs the DSP of armv7em: export it for armv7m")
"""


@dataclass(frozen=True)
class Architecture:
    name: str  # as mpy-cross calls it
    number: int  # in sys.implementation._mpy
    target: Target | None  # the back end, where mpy-cross has an emitter for it
    also_runs_on: tuple[str, ...] = ()
    has_room: bool = True  # for machine code, with stock settings
    sure_to_run: str = ""  # what a board that reports it can execute, if that may be less
    check: str = ""  # code that asks the processor itself

    @property
    def numbers(self) -> tuple[int, ...]:
        """Of the firmware that can execute its code."""
        return self.number, *(ARCHITECTURES[name].number for name in self.also_runs_on)


_V6 = Thumb(Multiply, Machine(ListedPatch, reads_lists=True, sums_at_hand=3, has_registers=False))
_WIDE = Machine(WideListedPatch, multiplies_long=True, reads_lists=True, sums_at_hand=MOST_PIXELS)
_V7, _DSP = Thumb(MultiplyAccumulate, _WIDE), Thumb(DualMultiply, replace(_WIDE, patch=with_dsp))
_V7E = "armv7emsp", "armv7emdp"
ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("armv6m", 4, _V6, ("armv7m", "armv7em", *_V7E)),
        Architecture("armv7m", 5, _V7, ("armv7em", *_V7E)),
        Architecture("armv7em", 6, _DSP, _V7E, sure_to_run="armv7m", check=_DSP_CHECK),
        Architecture("armv7emsp", 7, _DSP, ("armv7emdp",)),
        Architecture("armv7emdp", 8, _DSP, ("armv7emsp",)),
        Architecture("xtensa", 9, Viper(32), has_room=False),  # an ESP8266 has about 500 bytes
        Architecture("xtensawin", 10, Viper(32)),
        Architecture("rv32imc", 11, Viper(32)),
        Architecture("rv64imc", 12, None),
        Architecture("armv6", 3, Viper(32)),
        Architecture("x86", 1, Viper(32)),
        Architecture("x64", 2, Viper(64)),
    )
}
COMPILABLE = tuple(name for name, architecture in ARCHITECTURES.items() if architecture.target)


def named(name: str) -> Architecture:
    """An architecture that a user asks to compile for."""
    if name not in COMPILABLE:
        raise ValueError(f"cannot compile for {name!r}: choose one of {', '.join(COMPILABLE)}")
    return ARCHITECTURES[name]


def purpose(architecture: Architecture | None) -> str:
    return f"for {architecture.name}" if architecture else "to portable Python"


def guard(architecture: Architecture | None) -> str:
    """The lines with which a module refuses another processor."""
    if not architecture:
        return ""
    return _GUARD.format(numbers=architecture.numbers, name=architecture.name) + architecture.check


def reported_by(mpy: int) -> Architecture | None:
    """The machine code that a firmware loads, given its sys.implementation._mpy."""
    return next((a for a in ARCHITECTURES.values() if a.number == mpy >> 10 & 15), None)


def safe_for(mpy: int) -> str | None:
    """What to compile for, so that this firmware is sure to run it. None is for bytecode."""
    reported = reported_by(mpy)
    if reported and reported.target and reported.has_room and mpy & 0xFF == 6:
        return reported.sure_to_run or reported.name
    return None
