"""Runs a compiled module on CPython, with its machine code executing in an emulator.

`objects.py` lays out MicroPython's objects and `firmware.py` calls the code as MicroPython does.
Both are written from MicroPython's source, and take nothing from the compiler. The processors are
in `unicorn_cores.py` and `xtensa.py`. Whatever would go wrong on a chip raises `Fault`.
"""

import ast
import builtins
import os
from functools import cache, partial
from types import ModuleType, SimpleNamespace

from runtimes import missing

from emulation import viper
from emulation.builds import Build, Floats
from emulation.firmware import Firmware
from emulation.processor import Fault, Tally

__all__ = ["Fault", "Floats", "count", "load", "processor_of"]


def load(source, arch, file="", **options):
    """The module, in either flavour. The options are the fields of `Build`."""
    tree, build = ast.parse(source), Build(**options)
    firmware = Firmware(arch, processor_of(arch), build)
    scope = vars(module := ModuleType("model"))
    scope |= {
        "__builtins__": vars(builtins)
        | {"__import__": partial(_import, build), "float": build.float_type},
        "machine_code": firmware.machine_code,
        "micropython": SimpleNamespace(viper=viper.viper, native=lambda same: same),
        **viper.NAMES,
        "__file__": str(file),
    }
    for node in list(tree.body):
        if "micropython.asm_thumb" in map(ast.unparse, getattr(node, "decorator_list", ())):
            tree.body.remove(node)
            scope[node.name] = firmware.asm_thumb(node)
    exec(compile(tree, arch, "exec", optimize=1), scope)  # without the check of the processor
    return module


def count(arch, function, *arguments):
    """What a call of a loaded module's function makes the processor do. Python counts as free."""
    processor = processor_of(arch)
    with processor.counting(tally := Tally()):
        function(*arguments)
    return tally


@cache
def processor_of(arch):
    """One for every module of an architecture, since it is slow to start."""
    if arch.startswith("xtensawin"):
        from emulation.xtensa import Xtensa

        return Xtensa(has_mac16=arch == "xtensawin-mac16")
    try:
        from emulation.unicorn_cores import RiscV, Thumb
    except ImportError as error:
        missing(error.name)
    return RiscV() if arch == "rv32imc" else Thumb(arch)


def _import(build, name, *arguments):
    if name == "os":
        return SimpleNamespace(
            uname=lambda: SimpleNamespace(machine=build.machine), remove=os.remove
        )
    if name == "gc":  # CPython's is slow
        return SimpleNamespace(collect=int)
    return __import__(name, *arguments)
