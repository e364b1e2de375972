"""Enough of viper for the functions around a source module's assembler.

Those that look inside objects cannot run on CPython, so each has a stand-in that makes the same
calls of the assembler, and leaves the rest to bytecode. Real runtimes test the viper itself.
"""

import operator
from array import array
from functools import partial
from types import FunctionType

from host_tools.compiler.code import CALL_STEP, CALLS_MASK, Given

NAMES = {"ptr8": None, "uint": None, "ptr32": lambda words: words}


def viper(function):
    """The decorator."""
    if stand_in := _STAND_INS.get(function.__name__):
        return partial(stand_in, function.__globals__)
    scope = _Scope(function.__globals__)
    return FunctionType(function.__code__, scope, closure=function.__closure__)


class _Scope(dict):
    """A module's names, but for an `int` that refuses a float."""

    def __init__(self, module):
        super().__init__(int=operator.index, __builtins__=module["__builtins__"])
        self.module = module

    def __missing__(self, name):
        return self.module[name]


def _read_for_a_network(module, _a, _b, x, _parts):
    calls, values, zooms, centres = map(module.get, ("_calls", "_values", "zooms", "centres"))
    calls[0] = call = calls[0] + CALL_STEP & CALLS_MASK
    if type(x) is list and len(x) == len(zooms) and module["_unbox"](x, values):
        return call + Given.COPIED
    is_known = _is_singles(x) and len(x) == len(zooms)
    if not (is_known and module["_from_singles"](values, zooms, centres, x)):
        module["_read_exactly"](x)
    return call


def _read_for_a_graph(module, _a, _b, _kinds, *arguments):
    return _is_singles(arguments[-1]) and module["_from_singles"](*arguments)


def _is_singles(x):
    return type(x) in (array, memoryview) and memoryview(x).format == "f"


_STAND_INS = {
    "_address": lambda module, data: 0,
    "_read": _read_for_a_network,
    "_from_targets": _read_for_a_graph,
    "_from_sequence": _read_for_a_graph,
}
