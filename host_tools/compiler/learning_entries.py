"""What a learner's module has beside a frozen one's: its numbers, `learn` and its checkpoints."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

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
from host_tools.compiler.lowering.backprop import is_chance
from host_tools.compiler.lowering.inputs import InputScaling
from host_tools.compiler.lowering.memory import NO_STEP, SPARE_WEIGHTS, Memory, State, has_room
from host_tools.compiler.runtime import checkpoints, lessons, room
from host_tools.compiler.targets.target import Code, Target
from host_tools.graph.dense import operations as ops
from host_tools.graph.tensors import Tensor
from host_tools.notes import Notes
from micronn_gain import Gains
from micronn_integer import IntegerNetwork

_HIGHEST_RATE = 1000

_DATA = """\
bits = 16
sizes = {sizes}
classes = {classes}
{notes}memory = {memory}
_numbers = memoryview{numbers}
_weights = {weights}
{fine_weights}_tail = {tail}
rate = ldexp({mantissa}, {power})
_rates = [None, rate, {most_rate!r}, array("H", [0, 0])]
"""

_ROOM = """\
activations = {activations}
offsets, shifts, weights = _numbers[{offsets}:], _numbers[{shifts}:], _weights
last, _last_inputs, _module = _Last(), _numbers[{kept}:{stop}], _Module()
"""

_IS_SCALED = """\
_vector = [0] * {count}
_known = list, tuple, array, memoryview
_target_centres = {centres}
_target_zooms = {zooms}


def _is_scaled(y):
    try:
        return type(y) in _known and len(y) == {count} and {call}
    except TypeError:
        return False
"""

_LEARN = """\
def learn(x, y):
    if rate is not _rates[0]:
        _take_rate()
    _aim(y)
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
    """The module's facts and arrays, as they start."""
    numbers, precise = [*model.state, *model.offsets, *model.shifts], model.precise
    zeros = Memory(model).numbers.count - len(numbers)
    fine = precise and precise.fine_weights
    constant = b"".join(map(bytes, [model.paces, precise.spare_bits if precise else ()]))
    return _DATA.format(
        sizes=list(model.sizes),
        classes=literals.labels(model.classes) if model.classes else [],
        notes=f"notes = {model.notes!a}\n" * Notes.of(model).has_recipe,
        mantissa=model.state[State.MANTISSA],
        power=-13 - model.state[State.HALVINGS],
        most_rate=_most_rate(model),
        memory=_array(model.memory, Type.I32),
        numbers=literals.bracketed([_array(numbers, Type.I32, zeros)]),
        weights=_array(model.weights, Type.U16, SPARE_WEIGHTS),
        fine_weights=f"_fine_weights = {_array(fine, Type.U16)}\n" if fine else "",
        tail=f"({constant!r},{' _fine_weights' * bool(fine)})",
    )


def _array(numbers: object, kind: Type, zeros: int = 0) -> str:
    contents = literals.packed(np.array(numbers), kind) + f"\n+ bytes({zeros * kind.size})" * bool(
        zeros
    )
    return "array" + literals.bracketed([f'"{kind.value}"', contents])


def before(model: IntegerNetwork, target: Target) -> str:
    """The functions of runtime/ that this model needs, and what they work on."""
    replacements: dict[str, Any] = {"_write": checkpoints.write, "_fault": checkpoints.fault}
    replacements["scale_floats"] = "scale_floats"
    functions: dict[str, Any] = {
        "__getattr__": lessons.steps_by_name,
        "class_of": lessons.class_of,
        "_take_rate": lessons.take_rate,
        "_aim": lessons.aim_at_chances if is_chance(model) else lessons.aim_at_values,
        "save": checkpoints.save,
        "restore": checkpoints.restore,
    }
    parts = [] if is_chance(model) else [_is_scaled(model, target)]
    if has_room(model):
        replacements |= {"text": room.text, "takes": room.takes}
        functions |= {"_aim_at_chances": lessons.aim_at_chances, "_aim": room.aim}
        functions |= {"_Last": room.Last, "_Module": room.Module}
        functions |= {"add_class": room.add_class, "last_inputs_of": room.last_inputs_of}
        parts.append(_room(model))
    copier = Copier(_for_lessons(model) | _for_checkpoints(model), replacements)
    for name, function in functions.items():
        copier.add(function, name)
    return "\n\n".join([copier.text, *parts])


def _for_lessons(model: IntegerNetwork) -> dict[str, object]:
    memory, last, targets = Memory(model), model.layers[-1], model.target_layer
    return {
        "LESSON": memory.lesson.offset,
        "NO_STEP": NO_STEP,
        "CENTRES": memory.biases(targets).offset,
        "ZOOMS": memory.shifts(targets).offset,
        "OUTPUTS": last.size,
        "HIGH": targets.high,
        "LOWEST": -1 if last.activation == "tanh" else 0,
        "IS_BOUNDED": last.is_bounded,
        "IS_LINEAR": last.activation == "linear",
        "OUT_OF_BOUNDS": f"{last.activation} cannot reach %r: use output='linear'",
        "LAST": (last.first, last.size, last.first_weight, last.weight_bits),
    }


def _for_checkpoints(model: IntegerNetwork) -> dict[str, object]:
    memory, inputs, targets = Memory(model), model.input_layer, model.target_layer
    fields = [" ".join(map(str, model.sizes)), " ".join(model.activations), model.notes]
    names = [f"'{label}" if isinstance(label, str) else str(label) for label in model.classes]
    # All but the state and the biases, and any shifts that a new class may take.
    ends = [memory.biases(inputs), memory.biases(model.layers[0]), memory.biases(targets)]
    ends += [memory.shifts(model.layers[-1]), memory.shifts(targets)] * has_room(model)
    offsets = [place.offset for place in (*ends, memory.lesson)]
    return {
        "WEIGHTS": len(model.weights),
        "FROZEN": model.frozen,
        "EXTRAS": model.header()[1] >> 26 & ~2,
        "FIXED": tuple(zip(offsets[::2], offsets[1::2], strict=True)),
        "FIELDS": fields,
        "TEXT": "\0".join(fields + names).encode(),
    }


def _room(model: IntegerNetwork) -> str:
    memory, last = Memory(model), model.layers[-1]
    kept = memory.kept(last.before).offset
    return _ROOM.format(
        activations=list(model.activations),
        offsets=memory.biases(model.input_layer).offset,
        shifts=memory.shifts(model.input_layer).offset,
        kept=kept,
        stop=kept + last.before.size,
    )


def _most_rate(model: IntegerNetwork) -> float:
    """Above this, steps would wreck the model as it is now."""
    trial, low, high = deepcopy(model), 0.0, float(_HIGHEST_RATE)
    gains, trial.learner = Gains(trial), None  # so that setting the rate checks nothing
    for _ in range(32):
        trial.rate = middle = max((low + high) / 2, 1e-7)
        low, high = (low, middle) if gains.overshoots() else (middle, high)
    return float(f"{low if model.overshoots else max(low, 1.01 * model.rate):.4g}")


def _is_scaled(model: IntegerNetwork, target: Target) -> str:
    """Targets are read as inputs are, by a step whose arena is the numbers."""
    layer = model.target_layer
    centres, zooms = (np.array(layer.slots_in(part)) for part in (model.offsets, model.shifts))
    scaled = Tensor("the targets", (layer.size,), layer.high.bit_length())
    values = Buffer("targets", Type.I32, layer.size, Storage.SCRATCH)
    scaling = InputScaling(ops.Scale((scaled,), scaled, centres, zooms), values)
    reader = scaling.of_sequence(has_floats=target.machine.has_pointers)
    storages = {scaling.zooms: Storage.WEIGHTS, scaling.centres: Storage.TABLE}
    body = rewrite(reader, Buffer, lambda b: replace(b, storage=storages.get(b, b.storage)))
    offsets = dict.fromkeys(find(body, Buffer), 0)
    offsets |= {
        b: 4 * Memory(model).targets.offset for b in offsets if b.storage == Storage.SCRATCH
    }
    routine = target.step("_from_targets", body, offsets)
    arena = "_numbers" if target.machine.has_pointers else "_arenas"
    arenas = "" if target.machine.has_pointers else "_arenas = 0, 0, _numbers\n"
    return f"{routine.text}\n\n{arenas}" + _IS_SCALED.format(
        count=layer.size,
        centres=literals.table(scaling.centres),
        zooms=literals.table(scaling.zooms),
        call=f"_from_targets({routine.leading}{arena}, _target_zooms, _target_centres, y)",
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
