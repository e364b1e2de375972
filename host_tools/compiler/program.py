"""A graph's steps for one target, with every buffer given its place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from host_tools.compiler.arena import lives_in, plan_overlapping
from host_tools.compiler.code import Assign, Block, Buffer, Comment, Step, Storage, Type, find
from host_tools.compiler.lowering import entrance
from host_tools.compiler.lowering.graph import lower_graph
from host_tools.compiler.machine import Machine
from host_tools.graph import operations as ops
from host_tools.graph.model import GraphModel
from host_tools.graph.pruning import pruned

MOST_INPUTS = 1024  # for which a module has `inputs`, at four bytes each
_FEW_INPUTS = 8  # for which choosing a reader takes longer than any reader does
_JOINED_BYTES, _JOINED_STATEMENTS = 4096, 300  # limit steps that share a function, to save calls


@dataclass(frozen=True)
class Constants:
    """A step's. `needs_alignment` is for the weights, since the table always does."""

    weights: bytes
    table: bytes
    offsets: dict[Buffer, int]
    needs_alignment: bool

    @classmethod
    def of(cls, step: Step) -> "Constants":
        parts = {Storage.WEIGHTS: b"", Storage.TABLE: b""}
        buffers = [b for b in dict.fromkeys(find(step.body, Buffer)) if b.storage in parts]
        offsets = {}
        for buffer in sorted(buffers, key=lambda b: -b.type.size):
            offsets[buffer] = len(parts[buffer.storage])
            parts[buffer.storage] += buffer.data
        has_halves = any(buffer.type.size == 2 for buffer in buffers)
        return cls(parts[Storage.WEIGHTS], parts[Storage.TABLE], offsets, has_halves)


class Program:
    """One of `readers` fills `first`, then come all the `steps`, then one of `enders`."""

    def __init__(self, model: GraphModel, machine: Machine) -> None:
        graph = pruned(model.graph)
        quantise, dequantise = graph.operations[0], graph.operations[-1]
        assert isinstance(quantise, ops.Quantise) and isinstance(dequantise, ops.Dequantise)
        self.quantise, self.dequantise = quantise, dequantise
        lowered = lower_graph(graph, machine)
        self.has_pointers = machine.has_pointers
        self.first, self.steps = lowered.first, lowered.steps
        self.readers = self._readers(machine)
        self.enders = {"outputs": entrance.to_outputs(dequantise.inputs[0].codes, lowered.last)}
        if model.labels:
            self.enders["choice"] = entrance.to_choice(lowered.last, self._stored(model.boundary))
        self.arenas, self.offsets = self._planned()
        self.steps = _joined(self.steps)

    def _readers(self, machine: Machine) -> dict[str, Step]:
        whole = entrance.Entrance(machine, self.quantise, self.first)
        plain = Machine(has_pointers=machine.has_pointers)  # since Thumb's source asks viper
        readers = {
            "codes": entrance.from_codes(self.quantise.output.codes, self.first),
            "sequence": entrance.Entrance(plain, self.quantise, self.first).from_sequence(),
        }
        if machine.has_pointers and self.first.count <= MOST_INPUTS:
            readers["inputs"] = whole.from_words()
        if self.first.count > _FEW_INPUTS:
            readers["bytes"] = whole.from_bytes()
        if self.first.count > _FEW_INPUTS and machine.reads_lists:
            readers["list"] = whole.from_list()
        return readers

    def _stored(self, boundary: float) -> int:
        """The highest stored code of the first output that is not above the boundary."""
        coding, scale = self.dequantise.inputs[0].codes, np.ravel(self.dequantise.scales)[0]
        reals = (
            np.arange(coding.low, coding.high + 1) - np.ravel(self.dequantise.zeros)[0]
        ) * scale
        return int((reals <= boundary).sum()) - 1

    def _planned(self) -> tuple[dict[Type, int], dict[Buffer, int]]:
        """The bytes of each type's arena, or of the one that is shared, and the places in them."""
        is_shared = self.has_pointers
        steps = self.readers["codes"], *self.steps, self.enders["outputs"]
        overlaps = [allowed for step in steps for allowed in step.overlaps]
        overrun = max(step.overrun for step in steps) + 3 & ~3
        lives = lives_in(steps)
        kinds = {buffer: self.first.type if is_shared else buffer.type for buffer in lives}
        sizes: dict[Type, int] = {}
        offsets: dict[Buffer, int] = {}
        for kind in dict.fromkeys(kinds.values()):
            own = {buffer: life for buffer, life in lives.items() if kinds[buffer] == kind}
            arena = plan_overlapping(own, overlaps)
            sizes[kind] = arena.size + overrun * (is_shared or kind != Type.I32)
            offsets |= arena.offsets
        return sizes, offsets


def _joined(steps: Sequence[Step]) -> tuple[Step, ...]:
    groups: list[Block] = []
    room = np.zeros(2)
    for step in steps:
        constants = Constants.of(step)
        needs = len(constants.weights + constants.table), sum(1 for _ in find(step.body, Assign))
        if not groups or (room < needs).any():
            groups.append(())
            room = np.array([_JOINED_BYTES, _JOINED_STATEMENTS])
        groups[-1] += Comment(step.title), *step.body
        room -= needs
    return tuple(Step("", body) for body in groups)
