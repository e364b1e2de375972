"""A model as a whole module: a back end's code, with its data and public functions around it."""

import inspect

from host_tools.compiler import literals
from host_tools.compiler.code import Function, Given
from host_tools.compiler.lowering import lower
from host_tools.compiler.mpy import without_annotations
from host_tools.compiler.targets import architectures
from host_tools.compiler.targets.python import Python
from host_tools.compiler.targets.target import Code
from host_tools.graph.networks import graph_of
from host_tools.notes import Notes
from micronn_integer import IntegerNetwork
from micronn_kernels import scale_floats

_HEAD = """\
# A {shape} network in {bits}-bit integers, compiled by micronn {purpose}.
#
# predict(x) gives the answer, and forward(x, out=None) every output. forward_fixed(x) fills
# `outputs` with whole numbers: result i is outputs[i] / 2 ** points[i].
# x is any sequence of {count} numbers. `inputs` is the quickest.

from array import array
{builtins}from math import floor, ldexp
{guard}
labels = {labels}
points = {points}
inputs = {inputs}
outputs = {outputs}
centres = {centres}
zooms = {zooms}
"""

_BUILTINS = "from builtins import len, list, type  # a global is found much sooner\n"

# mpy-cross -O drops this check, which the board makes of any .mpy file for itself.
_GUARD = """
if __debug__:
    import sys

    _mpy = getattr(sys.implementation, "_mpy", 0)
    if _mpy & 255 != 6 or _mpy >> 10 & 15 not in {numbers}:
        raise ImportError("this model needs {name} and .mpy version 6: export it for this board")
"""

_READ = """\
def _read(x):
    try:
        if len(x) == {count} and _copy(x):
            return {copied}
    except TypeError:
        pass
    scale_floats("x", x, _values, centres, zooms, {high})
    return {scaled}
"""

# A closure reaches its variables faster than globals, and allocates nothing with up to four.
_ENTRY = """\
def _entry(inputs, _read, _run, _plan):
{viper}    def __call__(x):
        return _run(x is inputs or _read(x), {arguments})

    return __call__


def forward(x, out=None):
    forward_fixed(x)
    if out is None:
        out = list(outputs)
    elif len(out) != {count}:
        raise ValueError("out" + " has %d values, but %d are needed" % (len(out), {count}))
    for i in range({count}):
        out[i] = ldexp(outputs[i], -points[i])
    return out


forward_fixed = _entry(inputs, _read, _run, {plan})
"""

_SINGLE_OUTPUT = """

def predict(x):
    return ldexp(forward_fixed(x)[0], {exponent})
"""


def compile_model(model: IntegerNetwork, arch: str | None = None) -> str:
    """The source of a module for `arch`, an mpy-cross name, or in portable Python for None."""
    if not isinstance(model, IntegerNetwork):
        raise ValueError("only the integer form of a model can be compiled: quantize it first")
    architecture = None if arch is None else architectures.named(arch)
    target = (architecture and architecture.target) or Python()
    function = lower(graph_of(model), target.value_type)
    code = target.translate(function)
    head = _head(model, function, architecture) + code.text
    return "\n\n".join([head, *_reading(model, code), _entries(model, code)])


def _head(
    model: IntegerNetwork, function: Function, architecture: architectures.Architecture | None
) -> str:
    guard = ""
    if architecture:
        guard = _GUARD.format(numbers=architecture.numbers, name=architecture.name)
        guard += architecture.check
    head = _HEAD.format(
        shape="-".join(map(str, model.sizes)),
        bits=model.bits,
        purpose=f"for {architecture.name}" if architecture else "to portable Python",
        count=model.sizes[0],
        builtins=_BUILTINS if architecture else "",
        guard=guard,
        labels=model.labels and f"[{', '.join(map(ascii, model.labels))}]",
        points=tuple(model.points),
        inputs=literals.zeros(model.sizes[0]),
        outputs=literals.zeros(model.sizes[-1]),
        centres=literals.table(function.centres),
        zooms=literals.table(function.zooms),
    )
    # A window or anomaly model keeps its notes, for micronn_sense.Sensor to read.
    return f"{head}notes = {model.notes!a}\n" if Notes.of(model).has_recipe else head


def _reading(model: IntegerNetwork, code: Code) -> tuple[str, str]:
    count, high = model.sizes[0], model.input_layer.high
    decorator = "@micropython.native\n" if code.is_native and not code.is_small else ""
    read = _READ.format(count=count, high=high, copied=int(Given.COPIED), scaled=int(Given.SCALED))
    return decorator + without_annotations(inspect.getsource(scale_floats)), read


def _entries(model: IntegerNetwork, code: Code) -> str:
    entries = _ENTRY.format(
        viper="    @micropython.viper\n" if code.is_native else "",
        arguments=code.arguments,
        count=model.sizes[-1],
        plan=code.outputs_plan,
    )
    if model.labels:
        return entries + f"predict = _entry(inputs, _read, _run, {code.label_plan})\n"
    if model.sizes[-1] == 1:
        return entries + _SINGLE_OUTPUT.format(exponent=-model.points[0])
    return entries + "predict = forward\n"
