"""`micronn inspect`: what a model is, and what it needs on a board."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

from host_tools.board.flavours import Flavour, flavours
from host_tools.board.footprint import footprint, helpers_flash
from host_tools.board.graph_footprint import build
from host_tools.board.payloads import kernels_code, module_needs, module_source
from host_tools.graph import operations as ops
from host_tools.graph.file import NAME_OF
from host_tools.graph.model import GraphModel
from host_tools.graph.running import multiply_adds
from host_tools.graph.tensors import Operation, Tensor
from host_tools.learners import open_whole, room_in, why_it_cannot_learn, without_room
from host_tools.models import ModelSource, integer_form, open_model
from host_tools.notes import Notes
from micronn_integer import IntegerNetwork

_MANY_WEIGHTS = 300_000  # bytes, which are slow to compile into a module, and dwarf the rest of it
_NEWEST = 6 | 3 << 8  # a sys.implementation._mpy, but for its architecture
_CORTEX_M3 = flavours(_NEWEST | 5 << 10)[0]
_ESP32S = [flavours(_NEWEST | number << 10)[0] for number in (10, 11)]


def inspect(model: ModelSource) -> dict[str, Any]:
    """What `inspect --json` prints: the `summary`, and what it needs once it is compiled."""
    model = open_whole(model)
    facts = summary(model)
    if facts["flash"] is None:
        return facts | {"executable_ram": None, "learner": None}
    integer = integer_form(model)
    learns = isinstance(integer, IntegerNetwork) and not why_it_cannot_learn(integer)
    return facts | {
        "executable_ram": {each.arch: _code(integer, each) for each in _ESP32S},
        "learner": _module(integer, _CORTEX_M3, learn=True) if learns else None,
    }


def _module(model: IntegerNetwork, flavour: Flavour, learn: bool) -> dict[str, int]:
    module = flavour.precompiled("model", module_source(model, flavour, learn))
    ram, code = module_needs(model, flavour, module, learn)
    return {"flash": len(module), "ram": ram, "executable_ram": code}


def _code(model: IntegerNetwork | GraphModel, flavour: Flavour) -> dict[str, int]:
    if isinstance(model, GraphModel):
        return {"compiled": build(model, "model", flavour, weights_file=True).executable_ram}
    engine = kernels_code(model, flavour, compiled=False)
    compiled = _module(without_room(model), flavour, learn=False)["executable_ram"]
    return {"compiled": compiled} | ({} if Notes.of(model).sound else {"engine": engine})


def summary(model: ModelSource) -> dict[str, Any]:
    """A model's shape and its needs, which is quicker than `inspect`.

    The bytes of flash and RAM are the least for the integer form, at 16 bits for a float model.
    They are None for a float model that has not been calibrated.
    """
    model = open_model(model)
    notes = Notes.of(model)
    facts = {
        "form": "integer" if model.bits else "float",
        "bits": model.bits or None,
        "task": notes.task or ("classify" if model.labels else "regress"),
        "sizes": model.sizes,
        "labels": model.labels,
        "room": room_in(model),
        "columns": notes.columns,
        "words": notes.words,
        "targets": notes.targets,
        "window": notes.window or None,
        "gesture": notes.gesture or None,
        "hop": notes.hop or None,
        "extras": notes.extras,
        "front_end": notes.front_end or None,
        "sound": notes.sound or None,
        "threshold": notes.threshold or None,
        **dict.fromkeys(("flash", "ram", "model_flash", "model_ram")),
    }
    return facts | (_of_graph(model) if isinstance(model, GraphModel) else _of_network(model))


def _of_network(model: Any) -> dict[str, Any]:
    integer = integer_form(model) if model.bits or model.ranges else None
    needs = asdict(footprint(integer, slim=True)) if integer else {}
    if integer and Notes.of(model).sound:  # which is always compiled
        module = _module(without_room(integer), _CORTEX_M3, learn=False)
        needs |= {"model_flash": module["flash"], "ram": module["ram"]}
        needs["flash"] = module["flash"] + helpers_flash(integer, _CORTEX_M3.arch)
    return {
        "activations": model.activations,
        "parameters": sum((inputs + 1) * units for inputs, units in pairwise(model.sizes)),
        "steps": model.steps,
        "frozen": model.frozen,
        "precision": integer.precision if integer else None,
        **needs,
    }


def _of_graph(model: GraphModel) -> dict[str, Any]:
    """Its layers are those that a board runs, once it is calibrated."""
    integer = model.integer_form() if model.bits or model.calibration else None
    operations = (integer or model).graph.operations
    layers = [_layer(op) for op in operations if not isinstance(op, ops.Constant | ops.Reshape)]
    forms = {bits: model.calibration.form(bits) for bits in (8, 16) if model.calibration}
    return {
        "form": "graph",
        "board_bits": integer.bits if integer else None,
        "losses": {str(bits): form.loss for bits, form in forms.items()},
        "input_shape": model.shape,
        "pixels": Notes.of(model).pixels,
        "parameters": sum(layer["parameters"] for layer in layers),
        "multiply_adds": sum(layer["multiply_adds"] for layer in layers),
        "layers": layers,
        **dict.fromkeys(("arena", "least_ram", "fault")),
        **(_needs(integer) if integer else {}),
    }


def _needs(model: GraphModel) -> dict[str, Any]:
    """On a Cortex-M3 or M4, as `deploy` estimates them. The module is all that a board needs."""
    try:
        lean = build(model, "model", _CORTEX_M3, weights_file=True)
    except ValueError as error:  # it still runs on the desktop
        return {"fault": str(error)}
    weights, module = (len(file.data) for file in lean.files)
    flash, ram = weights + module, weights + lean.ram
    if weights < _MANY_WEIGHTS:
        whole = build(model, "model", _CORTEX_M3, weights_file=False)
        flash, ram = len(whole.files[0].data), whole.ram
    needs = {"flash": flash, "ram": ram, "model_flash": flash, "model_ram": ram}
    needs["flash"] += helpers_flash(model, _CORTEX_M3.arch)
    return needs | {"arena": lean.arena, "least_ram": min(ram, lean.ram)}


def _layer(operation: Operation) -> dict[str, Any]:
    output, parameters, stored = operation.output, 0, 0
    if isinstance(operation, ops.Weighted):
        weights, biases = operation.weights, operation.biases
        parameters = weights.size + biases.size
        width = 4 if not output.coding else 1 if -128 <= weights.min() <= weights.max() < 128 else 2
        stored = width * weights.size + 4 * biases.size
    window = getattr(operation, "window", None)
    return {
        "kind": getattr(operation, "name", NAME_OF[type(operation)]),
        "window": window and list(window.size),
        "strides": window and list(window.strides),
        "shape": list(output.shape),
        "parameters": parameters,
        "multiply_adds": multiply_adds(operation),
        "weight_bytes": stored,
        "output_bytes": _bytes_of(output),
    }


def _bytes_of(tensor: Tensor) -> int:
    return tensor.size * (4 if not tensor.coding else 1 if tensor.coding.count <= 256 else 2)
