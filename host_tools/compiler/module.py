"""A model as a whole module: a back end's code, with its data and public functions around it."""

from host_tools.compiler import entries, learning_entries, literals
from host_tools.compiler.code import Function
from host_tools.compiler.graph_module import compile_graph
from host_tools.compiler.lowering.learner import lower_learner
from host_tools.compiler.lowering.memory import has_room
from host_tools.compiler.lowering.network import lower
from host_tools.compiler.sound_module import front_end_parts
from host_tools.compiler.targets import architectures
from host_tools.graph.dense.integers import graph_of
from host_tools.graph.model import GraphModel
from host_tools.notes import Notes
from micronn_classes import with_room
from micronn_integer import IntegerNetwork

_HEAD = """\
# A {shape} network in {bits}-bit integers, compiled by micronn {purpose}.
#
# predict(x) gives the answer, and forward(x, out=None) every output. forward_fixed(x) fills
# `outputs` with whole numbers: result i is outputs[i] / 2 ** points[i].
# x is any sequence of {count} numbers. `inputs` is the quickest.

from array import array
from math import floor, ldexp
{opening}
labels = {labels}
points = {points}
inputs = {inputs}
outputs = {outputs}
centres = {centres}
zooms = {zooms}
"""


def compile_model(
    model: IntegerNetwork | GraphModel,
    arch: str | None = None,
    *,
    for_mpy: bool = False,
    learn: bool = False,
) -> str:
    """The source of a module for `arch`, an mpy-cross name, or in portable Python for None.

    Source that is `for_mpy` may hold machine code, and then only mpy.compile_mpy can take it.
    With `learn`, the module can learn too.
    """
    if isinstance(model, GraphModel):
        return compile_graph(model, arch, for_mpy=for_mpy).source
    if not isinstance(model, IntegerNetwork):
        raise ValueError("only the integer form of a model can be compiled: quantize it first")
    back_end = architectures.back_end(arch, for_mpy)
    if not learn and has_room(model):
        model = with_room(model, 0)
    target, calling = back_end.target, back_end.target.calling
    if learn:
        learning_entries.check_can_learn(model)
        function = lower_learner(model, target.value_type, calling, target.machine)
    else:
        function = lower(graph_of(model), target.value_type, calling)
    code = target.translate(function)
    parts = [_head(model, function, back_end), entries.before(model, calling, learn)]
    parts += [learning_entries.before(model, target, parts[0], bool(arch))] if learn else []
    parts += [code.text, entries.after(model, calling, code, learn)]
    parts += [learning_entries.after(function.learning, calling, code)] if function.learning else []
    return "\n\n".join([*parts, *front_end_parts(model, target)])


def _head(model: IntegerNetwork, function: Function, back_end: architectures.BackEnd) -> str:
    head = _HEAD.format(
        shape="-".join(map(str, model.sizes)),
        bits=model.bits,
        purpose=back_end.purpose,
        count=model.sizes[0],
        opening=back_end.opening + learning_entries.OPENING * bool(function.learning),
        labels=literals.labels(model.live),
        points=tuple(model.points),
        inputs=literals.zeros(model.sizes[0]),
        outputs=literals.zeros(model.sizes[-1]),
        centres=literals.table(function.centres),
        zooms=literals.table(function.zooms),
    )
    if function.learning:
        return head + learning_entries.data(model)
    # A window or anomaly model keeps its notes, for micronn_sense.Sensor to read.
    return f"{head}notes = {model.notes!a}\n" if Notes.of(model).has_recipe else head
