"""Runs a compiled module on CPython, with its machine code executing in an emulator.

`objects.py` lays out MicroPython's objects and `firmware.py` calls the code as MicroPython does.
Both are written from MicroPython's source, and take nothing from the compiler. The processors are
in `unicorn_cores.py` and `xtensa.py`. Whatever would go wrong on a chip raises `Fault`.
"""

import ast
import operator
from functools import cache
from types import FunctionType, SimpleNamespace

from runtimes import missing

from emulation.firmware import Firmware
from emulation.processor import Fault, Tally

__all__ = ["Fault", "count", "load"]


def load(source, arch, odd_bytes=False, file=""):
    """The module's namespace, in either flavour.

    `odd_bytes` puts bytes at odd addresses, as freezing may.
    """
    tree, firmware = ast.parse(source), Firmware(arch, _processor(arch), odd_bytes)
    scope = {
        "machine_code": firmware.machine_code,
        # Enough of viper for the functions around the assembler:
        "micropython": SimpleNamespace(viper=_viper, native=lambda same: same),
        "ptr32": lambda buffer: memoryview(buffer).cast("B").cast("i"),
        "ptr8": None,
        "__file__": str(file),
    }
    for node in list(tree.body):
        if "micropython.asm_thumb" in map(ast.unparse, getattr(node, "decorator_list", ())):
            tree.body.remove(node)
            scope[node.name] = firmware.asm_thumb(node)
    exec(compile(tree, arch, "exec", optimize=1), scope)  # without the check of the processor
    return SimpleNamespace(**scope)


def count(arch, function, *arguments):
    """What a call of a loaded module's function makes the processor do. Python counts as free."""
    processor = _processor(arch)
    with processor.counting(tally := Tally()):
        function(*arguments)
    return tally


@cache
def _processor(arch):
    """One for every module of an architecture, since it is slow to start."""
    if arch.startswith("xtensawin"):
        from emulation.xtensa import Xtensa

        return Xtensa(has_mac16=arch == "xtensawin-mac16")
    try:
        from emulation.unicorn_cores import RiscV, Thumb
    except ImportError as error:
        missing(error.name)
    return RiscV() if arch == "rv32imc" else Thumb(arch)


def _viper(function):
    """Its `int` refuses a float."""
    scope = _ChainedScope(function.__globals__)
    return FunctionType(function.__code__, scope, closure=function.__closure__)


class _ChainedScope(dict):
    def __init__(self, module):
        super().__init__(int=operator.index, __builtins__=module["__builtins__"])
        self.module = module

    def __missing__(self, name):
        return self.module[name]
