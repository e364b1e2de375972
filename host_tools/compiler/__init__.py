"""The compiler: an integer network as a module that needs no engine, and gives the same bits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from host_tools.compiler import module
from host_tools.compiler.arithmetic import Program, describe
from host_tools.compiler.portable import Portable
from host_tools.compiler.thumb import Dsp, Thumb1, Thumb2
from host_tools.compiler.viper import Viper
from micronn import IntegerNetwork


@dataclass(frozen=True)
class _Target:
    back_end: Callable[[Program], Thumb1 | Viper]
    runs_on: tuple[int, ...]  # values of the architecture field of sys.implementation._mpy


_VIPER_32, _VIPER_64 = partial(Viper, word_bits=32), partial(Viper, word_bits=64)
_TARGETS = {
    "armv6m": _Target(Thumb1, (4, 5, 6, 7, 8)),
    "armv7m": _Target(Thumb2, (5, 6, 7, 8)),
    "armv7em": _Target(Dsp, (6, 7, 8)),
    "armv7emsp": _Target(Dsp, (7, 8)),
    "armv7emdp": _Target(Dsp, (7, 8)),
    "xtensa": _Target(_VIPER_32, (9,)),
    "xtensawin": _Target(_VIPER_32, (10,)),
    "rv32imc": _Target(_VIPER_32, (11,)),
    "armv6": _Target(_VIPER_32, (3,)),
    "x86": _Target(_VIPER_32, (1,)),
    "x64": _Target(_VIPER_64, (2,)),
}
ARCHITECTURES = tuple(_TARGETS)

# mpy-cross -O drops this check, which the board makes of any .mpy file for itself.
_GUARD = """
if __debug__:
    import sys

    _mpy = getattr(sys.implementation, "_mpy", 0)
    if _mpy & 255 != 6 or _mpy >> 10 & 15 not in {runs_on}:
        raise ImportError("this model needs {arch} and .mpy version 6: export it for this board")
"""

_DSP_GUARD = """

# Firmware for a Cortex-M3 claims armv7em too. Bit 5 of ID_ISAR3 says whether smlad exists.
@micropython.asm_thumb
def _has_dsp():
    movwt(r0, 0xE000ED6C)
    ldr(r0, [r0, 0])
    mov(r1, 32)
    and_(r0, r1)


if not _has_dsp():
    raise ImportError("this model needs the DSP of armv7em: export it for armv7m")
"""


def compile_model(model: IntegerNetwork, arch: str | None = None) -> str:
    """The source of a module for `arch`, an mpy-cross name, or in portable Python for None."""
    if not isinstance(model, IntegerNetwork):
        raise ValueError("only the integer form of a model can be compiled: quantize it first")
    if arch is not None and arch not in _TARGETS:
        raise ValueError(f"cannot compile for {arch!r}: choose one of {', '.join(_TARGETS)}")
    program = describe(model)
    if arch is None:
        return module.write(model, program, Portable(program).code(), None, guard="")
    target = _TARGETS[arch]
    guard = _GUARD.format(runs_on=target.runs_on, arch=arch) + _DSP_GUARD * (arch == "armv7em")
    return module.write(model, program, target.back_end(program).code(), arch, guard)
