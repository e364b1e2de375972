"""What a learner's module has beside a frozen one's: its numbers, `learn` and its checkpoints."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from host_tools.compiler import literals
from host_tools.compiler.code import (
    CALL_STEP,
    CALLS_MASK,
    LEARN_BIT,
    TRIES,
    Buffer,
    Calling,
    Given,
    Learning,
    Storage,
    Type,
    find,
)
from host_tools.compiler.copying import Copier
from host_tools.compiler.lowering.backprop import is_chance
from host_tools.compiler.lowering.inputs import InputScaling
from host_tools.compiler.lowering.memory import NO_STEP, SPARE_WEIGHTS, Memory, State, has_room
from host_tools.compiler.runtime import checkpoints, lessons, room
from host_tools.compiler.targets import steps
from host_tools.compiler.targets.target import Code, Target
from host_tools.graph.dense import operations as ops
from host_tools.graph.tensors import Tensor
from host_tools.notes import Notes
from micronn import Model
from micronn_gain import Gains
from micronn_integer import IntegerNetwork

_HIGHEST_RATE = 1000

# Loading leaves a hole of a file's size. Once that is filled, a small heap keeps one for `save`.
OPENING = "import gc\n\ngc.collect()\n"

_DATA = """\
bits = 16
sizes = {sizes}
classes = {classes}
{notes}memory = {memory}
_numbers = memoryview{numbers}
_weights = {weights}
{fine_weights}rate = ldexp({mantissa}, {power})
_rates = ["", {most_rate!r}, array("H", [0, 0])]
"""

_ROOM = """\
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
        return type(y) in _known and len(y) == {count} and {call}y)
    except TypeError:
        return False
"""

# The usual y of a linear regressor needs no check but the reader's.
_AIM_AT_ONE = """\
def _aim(y):
    _vector[0] = y
    if not {call}_vector):
        _aim_slowly(y)
"""
_AIM_AT_MANY = """\
def _aim(y):
    if not (type(y) in _known and {call}y)):
        _aim_slowly(y)
"""

_LEARN_IN_BYTECODE = f"""\
def learn(x, y):
    if rate is not _rates[0]:
        _take_rate()
    for _ in range({TRIES}):
        _aim(y)
        _calls[0] = call = _calls[0] + {CALL_STEP} & {CALLS_MASK:#x}
        _run(_read(x) + call + {1 << LEARN_BIT:#x}, False)
        if _numbers[{{lesson}}] >= 0:
            return _numbers[{{lesson}}]
    raise RuntimeError("the model is in use")
"""

# It names no global, since that would slow each call.
_LEARN_BY_VIPER = f"""\
def _learner(needs):
    @micropython.viper
    def learn(x, y) -> int:
        names, rates, classes, aim, view, inputs, read, run, _plan = needs
        if names["rate"] is not rates[0]:
            names["_take_rate"]()
        lesson = ptr32(view)
        for _ in range({TRIES}):
            right = {{last_class}}
            while right >= 0 and classes[right] is not y:
                right -= 1
            lesson[0] = right
            if right < 0:
                aim(y)
            given = {Given.INPUTS.value}
            if x is not inputs:
                given = int(read(0, 0, x, _plan[-2]))
            run(given + {1 << LEARN_BIT:#x}, {{arguments}})
            loss = lesson[0]
            if not loss >> 30:
                return loss
        return int(_plan[-1]())

    return learn


_learning, _lesson = {{plan}} + (_parts, _refuse), _numbers[{{lesson}}:]
learn = _learner((globals(), _rates, classes, _aim, _lesson, inputs, _read, _run, _learning))
"""


def check_can_learn(model: IntegerNetwork) -> None:
    if not model.learner:
        raise ValueError("to learn, a model needs 16 bits and no step activation")
    if any("\0" in str(text) for text in (model.notes, *model.classes)):
        raise ValueError("labels and notes cannot hold NUL, since a checkpoint could not keep them")


def data(model: IntegerNetwork) -> str:
    """The module's facts and arrays, as they start."""
    numbers = [*model.state, *model.offsets, *model.shifts]
    fine = model.precise and model.precise.fine_weights
    return _DATA.format(
        sizes=list(model.sizes),
        classes=literals.labels(model.classes) if model.classes else [],
        notes=f"notes = {model.notes!a}\n" * Notes.of(model).has_recipe,
        mantissa=model.state[State.MANTISSA],
        power=-13 - model.state[State.HALVINGS],
        most_rate=_most_rate(model),
        memory=_array(model.memory, Type.I32, len(model.memory)),
        numbers=literals.bracketed([_array(numbers, Type.I32, Memory(model).numbers.count)]),
        weights=_array(model.weights, Type.U16, len(model.weights) + SPARE_WEIGHTS),
        fine_weights=f"_fine_weights = {_array(fine, Type.U16, len(fine))}\n" if fine else "",
    )


def _array(numbers: Sequence[int], kind: Type, count: int) -> str:
    """With zeros up to `count`. A constant stays in RAM, so it leaves out a long run of those."""
    start = np.trim_zeros(np.array(numbers, int), "b")
    if 4 * len(start) >= 3 * count:
        contents = literals.packed(np.pad(start, (0, count - len(start))), kind)
    else:
        contents = f"{literals.packed(start, kind)}\n+ bytes({(count - len(start)) * kind.size})"
    return "array" + literals.bracketed([f'"{kind.value}"', contents])


def before(model: IntegerNetwork, target: Target, head: str, is_for_a_board: bool) -> str:
    """The functions of runtime/ that this model needs, and what they work on."""
    constants = _for_lessons(model) | _for_checkpoints(model)
    if is_for_a_board:
        constants |= dict.fromkeys(["hasattr(os, 'replace')", "hasattr(os, 'fsync')"], False)
    replacements = {
        "_write": checkpoints.write,
        "_fault": checkpoints.fault,
        "scale_floats": "scale_floats",
        "ldexp": "ldexp",
    }
    functions: dict[str, Any] = {
        "__getattr__": lessons.steps_by_name,
        "class_of": lessons.class_of,
        "_take_rate": lessons.take_rate,
        "_aim_slowly" if _aims_quickly(model, target) else "_aim": lessons.aim,
        "save": Model.save,
        "restore": checkpoints.restore,
    }
    parts = [] if is_chance(model) else [_is_scaled(model, target)]
    if has_room(model):
        functions |= {"_Last": room.Last, "_Module": room.Module}
        functions |= {"add_class": room.add_class, "last_inputs_of": room.last_inputs_of}
        parts.append(_room(model))
    copier = Copier(constants, replacements)
    for name, function in functions.items():
        copier.add(function, name)
    return "\n\n".join([copier.text(head), *parts])


def _for_lessons(model: IntegerNetwork) -> dict[str, object]:
    memory, last, targets = Memory(model), model.layers[-1], model.target_layer
    return ({"_is_scaled(y)": False} if is_chance(model) else {}) | {
        "IS_CHANCE": is_chance(model),
        "HAS_ROOM": has_room(model),
        "LESSON": memory.lesson.offset,
        "NO_STEP": NO_STEP,
        "CENTRES": memory.biases(targets).offset,
        "ZOOMS": memory.shifts(targets).offset,
        "OUTPUTS": last.size,
        "HIGH": targets.high,
        "LOWEST": -1 if last.activation == "tanh" else 0,
        "IS_BOUNDED": last.is_bounded,
        "HAS_CEILING": not (model.classes or last.activation == "linear"),
        "OUT_OF_BOUNDS": f"{last.activation} cannot reach %r: use output='linear'",
        "LAST": (last.first, last.first_weight, last.weight_bits, last.dropped_bits),
    }


def _for_checkpoints(model: IntegerNetwork) -> dict[str, object]:
    memory, inputs, targets = Memory(model), model.input_layer, model.target_layer
    precise = model.precise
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
        "FIELDS": _joined([*fields, ""]),
        "TEXT": _joined(fields + names[: len(model.live)] + [""] * has_room(model)),
        "TAIL": bytes(model.paces) + bytes(precise.spare_bits if precise else ()),
        "HAS_FINE_WEIGHTS": bool(precise and precise.fine_weights),
    }


def _joined(fields: list[str]) -> bytes:
    return "\0".join(fields).encode()


def _room(model: IntegerNetwork) -> str:
    memory, last = Memory(model), model.layers[-1]
    kept = memory.kept(last.before).offset
    return _ROOM.format(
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
    body = steps.with_tables_as_arguments(reader, scaling.zooms, scaling.centres)
    offsets = dict.fromkeys(find(body, Buffer), 0)
    offsets |= {
        b: 4 * Memory(model).targets.offset for b in offsets if b.storage == Storage.SCRATCH
    }
    routine = target.step("_from_targets", body, offsets)
    arena = "_numbers" if target.machine.has_pointers else "_arenas"
    arenas = "" if target.machine.has_pointers else "_arenas = 0, 0, _numbers\n"
    call = f"_from_targets({routine.leading}{arena}, _target_zooms, _target_centres, "
    tables = {"centres": literals.table(scaling.centres), "zooms": literals.table(scaling.zooms)}
    parts = [routine.text, arenas + _IS_SCALED.format(count=layer.size, call=call, **tables)]
    if _aims_quickly(model, target):
        parts.append((_AIM_AT_ONE if layer.size == 1 else _AIM_AT_MANY).format(call=call))
    return "\n\n".join(parts)


def _aims_quickly(model: IntegerNetwork, target: Target) -> bool:
    return target.machine.has_pointers and not model.classes and model.activations[-1] == "linear"


def after(learning: Learning, calling: Calling, code: Code) -> str:
    """`learn`."""
    match calling:
        case Calling.DIRECT:
            return "learn = _entry(outputs, 3, 1)\n"
        case Calling.BYTECODE:
            return _LEARN_IN_BYTECODE.format(lesson=learning.lesson.offset)
        case Calling.BY_VIPER:
            return _LEARN_BY_VIPER.format(
                lesson=learning.lesson.offset,
                last_class=learning.classes - 1,
                arguments=code.arguments,
                plan=code.plan.format(answers="outputs"),
            )
