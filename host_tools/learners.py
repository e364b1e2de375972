"""The form of a model that `export` and `deploy` write, given how it is to learn on a board."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from host_tools.graph.model import GraphModel
from host_tools.models import ModelSource, faithful_form, open_model
from host_tools.notes import Notes
from host_tools.transfer import Transfer, attach, fingerprint_in, split
from micronn_classes import with_room
from micronn_integer import IntegerNetwork
from micronn_replay import Replay

BoardModel = IntegerNetwork | GraphModel | Transfer
Labels = Sequence[str | int]


@runtime_checkable
class Filler(Protocol):
    """What fills a replay store: `host_tools.Examples`, which reads a user's data."""

    def fill(self, model: IntegerNetwork | Transfer) -> IntegerNetwork | Transfer: ...


def open_whole(source: ModelSource) -> Any:
    """As `open_model`, but it refuses a graph's head, whose inputs no user has."""
    model = open_model(source)
    if fingerprint_in(model):
        name = source if isinstance(source, str | Path) else "HEAD.unn"
        raise ValueError(
            f"{'this' if model is source else source} is only a graph's head: the last layer, "
            f"which learns on a board. For a whole model, run `micronn export GRAPH.unn --head "
            f"{name} -o WHOLE.unn` with the graph that was deployed. To go on learning, "
            f"deploy that graph with `--learn --head {name}`"
        )
    return model


def frozen_part(model: BoardModel) -> IntegerNetwork | GraphModel:
    """What takes the inputs, and has the notes: a Transfer's graph, or else the whole model."""
    return model.frozen if isinstance(model, Transfer) else model


def room_in(model: Any) -> int:
    """For how many more classes it has room."""
    return len(model.classes) - len(model.live) if isinstance(model, IntegerNetwork) else 0


def stored_in(model: BoardModel) -> dict[str | int, int]:
    """How many samples of each class its replay store has. Empty unless it has some."""
    network = model.head if isinstance(model, Transfer) else model
    if isinstance(network, IntegerNetwork) and any(network.memory):
        with suppress(ValueError):  # the memory is something else
            store = Replay(deepcopy(network))  # which would make the slots of a model with room
            counts = {label: store.count(label) for label in network.labels or ()}
            return counts if any(counts.values()) else {}
    return {}


def without_room(model: Any) -> Any:
    """The same function, with an output only for each class that it has."""
    return with_room(model, 0) if room_in(model) else model


def why_it_cannot_learn(model: IntegerNetwork) -> str | None:
    """By `learn`, in a compiled module."""
    if model.bits != 16:
        return "a network cannot learn in 8 bits: use its float or 16-bit form, without --bits 8"
    if "step" in model.activations:
        return "a network with a step activation cannot learn, as a step has no slope"
    if Notes.of(model).modes:
        return (
            "an anomaly model takes no lessons: deploy it with the engine, "
            "where micronn_sense.learn_normal learns what is normal"
        )
    return None


def board_form(
    source: ModelSource,
    bits: int | None,
    *,
    compiled: bool,
    learn: bool = False,
    room: int | None = None,
    frozen: int | None = None,
    labels: Labels | None = None,
    head: ModelSource | None = None,
    replay: Filler | None = None,
) -> BoardModel:
    """A faithful integer form, or a Transfer for a graph that is to learn.

    The keywords are those of `export`. The source is not changed.
    """
    model = open_whole(source)
    is_graph = isinstance(model, GraphModel)
    if is_graph and frozen is not None:
        raise ValueError("--frozen is for a dense network: in a graph, only the last layer learns")
    if not is_graph and labels is not None:
        raise ValueError(
            "--labels is for a graph, whose last layer can start afresh. A dense network keeps "
            "its labels, and --room N lets it gain more"
        )
    if not is_graph and head is not None:
        raise ValueError(
            "--head is for a graph. A dense network's checkpoint is a whole model: name it as that"
        )
    if (compiled or is_graph) and not learn:
        for option, value in {"room": room, "frozen": frozen, "labels": labels}.items():
            if value not in (None, 0):
                raise ValueError(f"--{option} is for a model that learns on the board: add --learn")
        if replay is not None:
            raise ValueError("--replay is for a model that learns on the board: add --learn")
    if not is_graph:
        network = _network(faithful_form(model, bits), learn or replay is not None, room, frozen)
        return without_room(network) if compiled and not learn else _filled(network, replay)
    if learn and not compiled:
        raise ValueError("a graph learns only as a compiled module: export a .py or .mpy file")
    if head is None:
        if not learn:
            return faithful_form(model, bits)
        return _filled(split(model, labels, room or 0, bits), replay)
    if labels is not None or bits is not None:
        raise ValueError("a head has its own labels and bits: leave out --labels and --bits")
    transfer = attach(source, head, room or None)
    transfer = Transfer(transfer.frozen, without_room(transfer.head)) if room == 0 else transfer
    return _filled(transfer, replay) if learn else faithful_form(transfer.joined())


def _filled(model: IntegerNetwork | Transfer, replay: Filler | None) -> BoardModel:
    if not isinstance(replay, Filler | None):
        raise ValueError("give the data for a store as replay=host_tools.Examples(data)")
    return replay.fill(model) if replay else model


def _network(
    model: IntegerNetwork, learn: bool, room: int | None, frozen: int | None
) -> IntegerNetwork:
    if (learn or room or frozen) and (reason := why_it_cannot_learn(model)):
        raise ValueError(reason)
    if room is not None and room != room_in(model):
        model = with_room(model, room)
    if frozen is not None:
        layers = len(model.layers)
        if frozen not in range(layers):
            raise ValueError(
                f"--frozen must be from 0 to {layers - 1}, which leaves the last layer to learn, "
                f"not {frozen}"
            )
        model = deepcopy(model)
        model.frozen = frozen
    return model
