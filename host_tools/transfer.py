"""A graph as a frozen part and a head that learns, and the two as one graph again."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Integers
from host_tools.graph.transfer import features
from host_tools.graph.transfer.heads import Features, fresh_head, trained_head
from host_tools.graph.transfer.joining import joined_graph
from host_tools.graph.transfer.last_layer import as_real_layer
from host_tools.models import ModelSource, faithful_form, open_model
from host_tools.notes import Notes, add_to_notes
from micronn_classes import with_room
from micronn_integer import IntegerNetwork
from micronn_replay import Replay

_HEAD_OF = "head_of"  # in a head's notes: the fingerprint of its frozen graph


@dataclass(frozen=True)
class Transfer:
    """`head` is an ordinary network of one layer, whose inputs are the output codes of `frozen`."""

    frozen: GraphModel
    head: IntegerNetwork

    @property
    def feature_bits(self) -> int:
        """By which a replay store packs each feature."""
        return (self.frozen.output_codes.codes.count - 1).bit_length()

    def features(self, xs: Any) -> Integers:
        """[sample, feature], as the compiled module's `features` gives them."""
        return self.frozen.run(self.frozen.rows(xs), self.frozen.output_codes)

    def store(self, per_class: int | None = None) -> Replay:
        """The head's replay store, which takes features, and packs them as the module's would."""
        self.head.feature_bits = self.feature_bits  # type: ignore[attr-defined]
        return Replay(self.head, per_class)

    def fill(self, xs: Any, labels: Sequence[str | int], per_class: int | None = None) -> None:
        """As Replay.fill, from the graph's inputs."""
        self.store(per_class).fill(self.features(xs).tolist(), labels)

    def joined(self) -> GraphModel:
        """An ordinary integer graph, with what the head has learnt so far."""
        labels = self.head.labels
        units = min(len(labels), self.head.sizes[1]) if labels else self.head.sizes[1]
        model = replace(
            self.frozen, graph=joined_graph(self.frozen, self.head, units), labels=labels
        )
        if labels and Notes.of(model).task:
            add_to_notes(model, task="classify")
        return model


def split(
    model: ModelSource,
    labels: Sequence[str | int] | None = None,
    room: int = 0,
    bits: int | None = None,
) -> Transfer:
    """Freeze a graph up to its last dense layer, which becomes the head.

    With `labels`, the head starts from nothing, and follows the outputs if there is no such layer.
    It has `room` for that many more classes. `bits` chooses the integer form, as in `export`.
    """
    graph = _integer_graph(model, bits)
    if isinstance(labels, str):
        raise ValueError(f"labels must be a list of them, not the one string {labels!r}")
    if labels is not None and len(labels) < 2:
        raise ValueError(f"a classifier needs two labels or more, not {list(labels)}")
    frozen = _frozen(graph, labels is not None)
    usual = Features.of(frozen)
    if labels is not None:
        head = fresh_head(usual, list(labels))
    else:
        head = trained_head(usual, as_real_layer(graph), graph.labels)
    head.notes = json.dumps({_HEAD_OF: features.fingerprint(frozen)}, separators=(",", ":"))
    return Transfer(frozen, with_room(head, room) if room else head)


def attach(model: ModelSource, head: ModelSource, room: int | None = None) -> Transfer:
    """Put a head, such as a board has saved, back on the graph that it was split from.

    It keeps all that it has learnt, its replay store, and its room unless `room` is given.
    """
    source, network = open_model(model), open_model(head)
    if not (wanted := fingerprint_in(network)):
        raise ValueError(f"{_name(head, 'the head')} is not the head of a graph, but a whole model")
    for frozen in _every_frozen(source):
        if features.fingerprint(frozen) == wanted and frozen.sizes[1:] == network.sizes[:-1]:
            return Transfer(frozen, network if room is None else with_room(network, room))
    raise ValueError(
        f"{_name(head, 'the head')} was split from another graph than {_name(model, 'this one')}"
    )


def fingerprint_in(model: object) -> str | None:
    """That of the frozen graph, if the model is a head."""
    with suppress(ValueError, TypeError, KeyError):
        return json.loads(model.notes)[_HEAD_OF] if isinstance(model, IntegerNetwork) else None
    return None


def _integer_graph(source: ModelSource, bits: int | None) -> GraphModel:
    model = open_model(source)
    if not isinstance(model, GraphModel):
        raise ValueError(
            "only a graph has a head. A dense network learns as it is, and its `frozen` keeps "
            "its first layers"
        )
    model.check()
    return faithful_form(model, bits)


def _frozen(model: GraphModel, is_fresh: bool) -> GraphModel:
    return GraphModel(features.frozen_graph(model.graph, is_fresh), notes=model.notes)


def _every_frozen(model: ModelSource) -> Iterator[GraphModel]:
    """All that `split` can make of it."""
    forms = [model]
    if isinstance(model, GraphModel) and not model.bits:
        forms = [model.integer_form(bits) for bits in (8, 16)]
    for form in forms:
        graph = _integer_graph(form, None)
        for is_fresh in False, True:
            with suppress(ValueError):  # no head was split from it in that way
                yield _frozen(graph, is_fresh)


def _name(source: ModelSource, otherwise: str) -> str:
    return otherwise if hasattr(source, "sizes") else str(source)
