"""A model as a whole module: a back end's code, with its data and public functions around it."""

import inspect

from host_tools.compiler import literals
from host_tools.compiler.code import CALL_STEP, CALLS_MASK, Function, Given
from host_tools.compiler.entries import counter, entries
from host_tools.compiler.graph_module import compile_graph
from host_tools.compiler.lowering.network import lower
from host_tools.compiler.mpy import without_annotations
from host_tools.compiler.targets import architectures
from host_tools.compiler.targets.python import Python
from host_tools.compiler.targets.target import Code
from host_tools.graph.dense.integers import graph_of
from host_tools.graph.model import GraphModel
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
_not_sequences = str, dict, set
"""

_BUILTINS = "from builtins import len, list, type  # a global is found much sooner\n"

_READ = """\
def _read(x):
{first}    if type(x) is not list and isinstance(x, _not_sequences):
        x = None
    try:
        if len(x) == {count} and _copy(x):
            return {copied}
    except TypeError:
        pass
    scale_floats(x, _values, centres, zooms, {high})
    return {scaled}
"""
_QUICK_LIST = "    if type(x) is list and len(x) == {count} and {copy}:\n        return {copied}\n"
_COUNTING = f"    _calls[0] = call = _calls[0] + {CALL_STEP} & {CALLS_MASK:#x}\n"


def compile_model(model: IntegerNetwork | GraphModel, arch: str | None = None) -> str:
    """The source of a module for `arch`, an mpy-cross name, or in portable Python for None."""
    if isinstance(model, GraphModel):
        return compile_graph(model, arch).source
    if not isinstance(model, IntegerNetwork):
        raise ValueError("only the integer form of a model can be compiled: quantize it first")
    architecture = None if arch is None else architectures.named(arch)
    target = (architecture and architecture.target) or Python()
    function = lower(graph_of(model), target.value_type, not isinstance(target, Python))
    code = target.translate(function)
    head = _head(model, function, architecture) + counter(code) + code.text
    return "\n\n".join([head, *_reading(model, code), entries(model, code)])


def _head(
    model: IntegerNetwork, function: Function, architecture: architectures.Architecture | None
) -> str:
    head = _HEAD.format(
        shape="-".join(map(str, model.sizes)),
        bits=model.bits,
        purpose=architectures.purpose(architecture),
        count=model.sizes[0],
        builtins=_BUILTINS if architecture else "",
        guard=architectures.guard(architecture),
        labels=literals.labels(model.labels),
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
    floats = decorator + without_annotations(inspect.getsource(scale_floats))
    first, copied, scaled = "", str(int(Given.COPIED)), str(int(Given.SCALED))
    if code.is_native:
        first, copied, scaled = _COUNTING, f"call + {copied}", "call"
    if code.copy_list:
        first += _QUICK_LIST.format(count=count, copy=code.copy_list, copied=copied)
    return floats, _READ.format(first=first, count=count, high=high, copied=copied, scaled=scaled)
