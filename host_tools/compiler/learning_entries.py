"""What a learner's module has beside a frozen one's: its numbers, `learn` and its checkpoints."""

from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

import numpy as np

import micronn
from host_tools.compiler import literals
from host_tools.compiler.code import (
    CALL_STEP,
    CALLS_MASK,
    LEARN_BIT,
    Buffer,
    Calling,
    Storage,
    Type,
    find,
    rewrite,
)
from host_tools.compiler.copying import Copier
from host_tools.compiler.lowering.inputs import InputScaling
from host_tools.compiler.lowering.memory import SPARE_WEIGHTS, Memory
from host_tools.compiler.runtime.learner import Learner
from host_tools.compiler.targets.target import Code, Target
from host_tools.graph.dense import operations as ops
from host_tools.graph.tensors import Tensor
from micronn_gain import Gains
from micronn_integer import IntegerNetwork

_HIGHEST_RATE = 1000

_DATA = """\
bits = 16
sizes = {sizes}
notes = {notes}
memory = {memory}
_numbers = {numbers}
_weights = {weights}
{fine_weights}"""

_MODEL = """\
_view = memoryview(_numbers)
_model = _Learner(
    globals(),
    {facts},
    {views},
)
rate = _model.stored_rate
save, class_of = _model.write, _model.class_of
_read_file = _model.read


def restore(path):
    difference = _load(path)
    if difference:
        raise ValueError("%s is another model's: it differs in %s" % (path, difference))
    if labels:
        labels[:] = _model.classes


def __getattr__(name):
    if name != "steps":
        raise AttributeError(name)
    return _model.steps
"""

_SCALE_TARGETS = """\
_targets = array("i", range({count}))
_target_scaling = {centres}, {zooms}


def _scale_targets(y):
    if not _is_scaled(y):
        y = None if isinstance(y, (str, dict, set)) else y
        scale_floats(y, _targets, _target_scaling[0], _target_scaling[1], {high}, "y")
    for unit in range({count}):
        _numbers[{first} + unit] = _targets[unit]


def _is_scaled(y):
    centres, zooms = _target_scaling
    try:
        return type(y) in _known and len(y) == {count} and {call}
    except TypeError:
        return False


_known = list, tuple, array, memoryview
"""

_LEARN = """\
def learn(x, y):
    if rate is not _model.taken[0]:
        _model.take_rate()
    _model.aim(y)
{run}
    if _numbers[{lesson}] < 0:
        {refuse}
    return _numbers[{lesson}]
"""
_RUN_IN_BYTECODE = f"""\
    _calls[0] = call = _calls[0] + {CALL_STEP} & {CALLS_MASK:#x}
    _run(_read(x) + call + {1 << LEARN_BIT:#x}, False)"""
_RUN_BY_VIPER = (
    f"    _run((x is inputs or _read(0, 0, x, _parts)) + {1 << LEARN_BIT:#x}, {{arguments}})"
)


def check_can_learn(model: IntegerNetwork) -> None:
    if model.bits != 16 or "step" in model.activations:
        raise ValueError("to learn, a model needs 16 bits and no step activation")


def data(model: IntegerNetwork) -> str:
    """The module's arrays, as they start."""
    memory, fine = Memory(model), model.precise and model.precise.fine_weights
    lesson = [0] * (memory.offsets_start - memory.lesson_start)
    numbers = [*model.state, *lesson, *model.offsets, *model.shifts]
    return _DATA.format(
        sizes=list(model.sizes),
        notes=ascii(model.notes),
        memory=_array(model.memory, Type.I32),
        numbers=_array(numbers, Type.I32, memory.numbers.count - len(numbers)),
        weights=_array(model.weights, Type.U16, SPARE_WEIGHTS),
        fine_weights=f"_fine_weights = {_array(fine, Type.U16)}\n" if fine else "",
    )


def _array(numbers: object, kind: Type, zeros: int = 0) -> str:
    contents = literals.packed(np.array(numbers), kind) + f"\n+ bytes({zeros * kind.size})" * bool(
        zeros
    )
    return "array" + literals.bracketed([f'"{kind.value}"', contents])


def before(model: IntegerNetwork, target: Target) -> str:
    """`_model`, with the engine's functions that it needs, and the reading of targets."""
    copier = Copier(
        renamed={"Learner": "_Learner", "Layer": "_Layer", "load": "_load"},
        supplied={"_read": "_read_file"},  # with which the engine's `load` makes a model of a file
    )
    copier.add(Learner, micronn.Model.save, micronn.Model.class_of, micronn.Model.check_target)
    copier.add(micronn.load)
    text = _MODEL.format(facts=_facts(model), views=_views(model))
    return "\n\n".join([copier.text, text, _scale_targets(model, target)])


def _facts(model: IntegerNetwork) -> str:
    layers = tuple(
        (layer.first, layer.size, layer.first_weight, layer.before.padded, layer.weight_bits)
        for layer in model.layers
    )
    extras = model.header()[1] >> 26 & ~2
    facts = tuple(model.activations), layers, model.frozen, extras, model.target_layer.high
    return repr((*facts, _most_rate(model)))


def _most_rate(model: IntegerNetwork) -> float:
    """Above this, steps would wreck the model as it is now."""
    trial, low, high = deepcopy(model), 0.0, float(_HIGHEST_RATE)
    gains, trial.learner = Gains(trial), None  # so that setting the rate checks nothing
    for _ in range(32):
        trial.rate = middle = max((low + high) / 2, 1e-7)
        low, high = (low, middle) if gains.overshoots() else (middle, high)
    return float(f"{low if model.overshoots else max(low, 1.01 * model.rate):.4g}")


def _views(model: IntegerNetwork) -> str:
    memory, precise = Memory(model), model.precise
    shifts = memory.offsets_start + model.slots
    ends = 0, memory.lesson_start, memory.offsets_start, shifts, shifts + model.slots
    views = [f"_view[{start}:{stop}]" for start, stop in pairwise(ends)]
    constant = b"".join(map(bytes, [model.paces, precise.spare_bits if precise else ()]))
    tail = [repr(constant)] + ["_fine_weights"] * bool(precise and precise.fine_weights)
    weights = f"memoryview(_weights)[:{len(model.weights)}]"
    return f"({', '.join([*views, weights])}, ({', '.join(tail)},))"


def _scale_targets(model: IntegerNetwork, target: Target) -> str:
    """They are read as inputs are, by a step whose weights are the zooms."""
    layer = model.target_layer
    centres, zooms = (np.array(layer.slots_in(part)) for part in (model.offsets, model.shifts))
    scaled = Tensor("the targets", (layer.size,), layer.high.bit_length())
    values = Buffer("targets", Type.I32, layer.size, Storage.SCRATCH)
    scaling = InputScaling(ops.Scale((scaled,), scaled, centres, zooms), values)
    reader = scaling.of_sequence(has_floats=target.machine.has_pointers)
    storages = {scaling.zooms: Storage.WEIGHTS, scaling.centres: Storage.TABLE}
    body = rewrite(reader, Buffer, lambda b: replace(b, storage=storages.get(b, b.storage)))
    routine = target.step("_from_targets", body, dict.fromkeys(find(body, Buffer), 0))
    arena = "_targets" if target.machine.has_pointers else "(0, 0, _targets)"
    return f"{routine.text}\n\n" + _SCALE_TARGETS.format(
        count=layer.size,
        centres=literals.table(scaling.centres),
        zooms=literals.table(scaling.zooms),
        high=layer.high,
        first=Memory(model).targets.offset,
        call=f"_from_targets({routine.leading}{arena}, zooms, centres, y)",
    )


def after(model: IntegerNetwork, calling: Calling, code: Code) -> str:
    """`learn`."""
    lesson = Memory(model).lesson.offset
    if calling == Calling.DIRECT:
        return "learn = _entry(outputs, 3, 1)\n"
    if calling == Calling.BYTECODE:
        refuse = 'raise RuntimeError("the model is in use")'
        return _LEARN.format(run=_RUN_IN_BYTECODE, lesson=lesson, refuse=refuse)
    plan = f"_learning = {code.plan.format(answers='outputs')} + (_parts, _refuse)\n"
    run = _RUN_BY_VIPER.format(arguments=code.arguments.replace("_plan", "_learning"))
    return f"{plan}\n\n" + _LEARN.format(run=run, lesson=lesson, refuse="_refuse()")
