"""All that micronn knows of each architecture."""

from dataclasses import dataclass, replace
from functools import partial

from host_tools.compiler.machine import MOST_PIXELS, Machine
from host_tools.compiler.targets.machine_code import MachineCode
from host_tools.compiler.targets.products import PipelinedPatch
from host_tools.compiler.targets.python import Python
from host_tools.compiler.targets.riscv import RiscV
from host_tools.compiler.targets.riscv_products import RiscVMultiplier, risc_v_patch
from host_tools.compiler.targets.target import Target
from host_tools.compiler.targets.thumb import Thumb
from host_tools.compiler.targets.thumb_patches import ListedPatch, WideListedPatch, with_dsp
from host_tools.compiler.targets.thumb_products import DualMultiply, Multiply, MultiplyAccumulate
from host_tools.compiler.targets.thumb_writer import ThumbWriter
from host_tools.compiler.targets.viper import Viper
from host_tools.compiler.targets.xtensa import Xtensa
from host_tools.compiler.targets.xtensa_mac16 import Mac16, Mac16Multiplier, with_mac16
from host_tools.compiler.targets.xtensa_products import XtensaMultiplier

# mpy.compile_mpy makes this first constant the way to the firmware's functions.
_FOR_LINKING = "[...]\n"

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

# The ESP32, S2 and S3 all report xtensawin, and only a board's description tells them apart.
# A module refuses an S2; `deploy` takes a chip only if it knows it.
_WITH_MAC16 = "ESP32-D", "ESP32-PICO", "ESP32-U", "ESP32-S3", "ESP32S3"  # and plain "ESP32"
_MAC16_CHECK = """
from os import uname

if "S2" in uname().machine.split()[-1]:
    raise ImportError("this model needs MAC16: export it for xtensawin")
"""


@dataclass(frozen=True)
class Architecture:
    name: str  # as mpy-cross calls it, and then any extension
    number: int  # in sys.implementation._mpy
    target: Target | None  # the back end for source, where mpy-cross has an emitter for it
    binary: MachineCode | None = None  # a better one for an .mpy
    also_runs_on: tuple[str, ...] = ()
    has_room: bool = True  # for machine code, with stock settings
    sure_to_run: str = ""  # what a board that reports it can execute, if that may be less
    check: str = ""  # code that asks the processor itself
    sub_versions: range = range(4)  # of .mpy version 6, that have it

    @property
    def numbers(self) -> tuple[int, ...]:
        """Of the firmware that can execute its code."""
        return self.number, *(ARCHITECTURES[name].number for name in self.also_runs_on)


def _thumb(multiplier: type[Multiply], machine: Machine) -> tuple[Thumb, MachineCode]:
    writer = partial(ThumbWriter, multiplier.wide, has_dsp=multiplier is DualMultiply)
    return Thumb(writer, multiplier, machine), MachineCode(
        writer, multiplier, machine, narrows=True
    )


_ROOMY = Machine(reads_lists=True, sums_at_hand=MOST_PIXELS)
_LONG = replace(_ROOMY, multiplies_long=True)
_V6 = _thumb(Multiply, Machine(ListedPatch, reads_lists=True, sums_at_hand=3, has_registers=False))
_V7 = _thumb(MultiplyAccumulate, replace(_LONG, patch=WideListedPatch))
_DSP = _thumb(DualMultiply, replace(_LONG, patch=with_dsp, adds_long=True))
_RISC_V = MachineCode(RiscV, RiscVMultiplier, replace(_LONG, patch=risc_v_patch))
_XTENSA = MachineCode(Xtensa, XtensaMultiplier, replace(_ROOMY, patch=PipelinedPatch))
_MAC16 = MachineCode(Mac16, Mac16Multiplier, replace(_ROOMY, patch=with_mac16))
_V7E = "armv7emsp", "armv7emdp"
ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("armv6m", 4, *_V6, ("armv7m", "armv7em", *_V7E)),
        Architecture("armv7m", 5, *_V7, ("armv7em", *_V7E)),
        Architecture("armv7em", 6, *_DSP, _V7E, sure_to_run="armv7m", check=_DSP_CHECK),
        Architecture("armv7emsp", 7, *_DSP, ("armv7emdp",)),
        Architecture("armv7emdp", 8, *_DSP, ("armv7emsp",)),
        Architecture("xtensa", 9, Viper(32), has_room=False),  # an ESP8266 has about 500 bytes
        Architecture("xtensawin", 10, Viper(32), _XTENSA),
        Architecture("xtensawin-mac16", 10, Viper(32), _MAC16, check=_MAC16_CHECK),
        Architecture("rv32imc", 11, Viper(32), _RISC_V, sub_versions=range(3, 4)),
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
        raise ValueError(
            f"cannot compile for {name!r}: choose one of {', '.join(COMPILABLE)}. A Pico is "
            "armv6m, an ESP32, S2 or S3 is xtensawin, and an ESP32-C3 or C6 is rv32imc"
        )
    return ARCHITECTURES[name]


@dataclass(frozen=True)
class BackEnd:
    """A target, and how its module starts."""

    target: Target
    purpose: str
    opening: str = ""  # such as the lines with which it refuses another processor


def back_end(arch: str | None, for_mpy: bool) -> BackEnd:
    if arch is None:
        return BackEnd(Python(), "to portable Python")
    architecture = named(arch)
    if for_mpy and architecture.binary:
        return BackEnd(architecture.binary, f"for {arch}", _FOR_LINKING + architecture.check)
    assert architecture.target
    guard = _GUARD.format(numbers=architecture.numbers, name=arch) + architecture.check
    return BackEnd(architecture.target, f"for {arch}", guard)


def for_chip(arch: str, machine: str) -> str:
    """The best that a board of this architecture is known to run, by its os.uname().machine."""
    chip = machine.rpartition(" with ")[2]
    has_mac16 = chip == "ESP32" or chip.startswith(_WITH_MAC16)
    return "xtensawin-mac16" if arch == "xtensawin" and has_mac16 else arch


def reported_by(mpy: int) -> Architecture | None:
    """The machine code that a firmware loads, given its sys.implementation._mpy."""
    return next((a for a in ARCHITECTURES.values() if a.number == mpy >> 10 & 15), None)


def safe_for(mpy: int) -> str | None:
    """What to compile for, so that this firmware is sure to run it. None is for bytecode."""
    reported = reported_by(mpy)
    if reported and reported.target and reported.has_room and mpy & 0xFF == 6:
        return reported.sure_to_run or reported.name
    return None
