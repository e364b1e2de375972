"""The buffer planner: scratch buffers share one arena, wherever their lives do not overlap."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from host_tools.compiler.code import Buffer, Function, Overlap, Storage, find
from host_tools.compiler.registers import overlap

_ALIGNMENT = 4


@dataclass(frozen=True)
class Arena:
    size: int  # in bytes, like the offsets
    offsets: dict[Buffer, int]


def plan_arena(function: Function) -> Arena:
    """The scaled inputs are at the very start, where the module around the code writes them."""
    lives = lives_in(function.body)
    lives[function.values] = range(lives.get(function.values, range(1)).stop)
    return _placed(sorted(lives, key=lambda b: (b is not function.values, -size_of(b))), lives, {})


def plan_overlapping(lives: Mapping[Buffer, range], overlaps: Iterable[Overlap]) -> Arena:
    """A step may write over what it has read, so the order of placing matters: try a few."""
    leads = {
        (allowed.source, allowed.target): _aligned(allowed.lead)
        for allowed in overlaps
        if allowed.source in lives
        and allowed.target in lives
        and lives[allowed.source].stop == lives[allowed.target].start + 1
    }
    # What lives for one step only is small, and fits in the gaps.
    orders = (
        sorted(lives, key=lambda b: -size_of(b)),
        sorted(lives, key=lambda b: (len(lives[b]) == 1, -lives[b].stop)),
        sorted(lives, key=lambda b: (len(lives[b]) == 1, -lives[b].start)),
    )
    return min((_placed(order, lives, leads) for order in orders), key=lambda arena: arena.size)


def _placed(
    order: Sequence[Buffer],
    lives: Mapping[Buffer, range],
    leads: Mapping[tuple[Buffer, Buffer], int],
) -> Arena:
    """Each buffer goes as low as it can."""
    offsets: dict[Buffer, int] = {}

    def below(lower: Buffer, upper: Buffer) -> int:
        return min(size_of(lower), leads.get((upper, lower), size_of(lower)))

    for buffer in order:
        rivals = (rival for rival in offsets if overlap(lives[rival], lives[buffer]))
        taken = ((offsets[r] - below(buffer, r), offsets[r] + below(r, buffer)) for r in rivals)
        offset = 0
        for start, stop in sorted(taken):
            if offset > start:
                offset = max(offset, stop)
        offsets[buffer] = offset
    return Arena(max((offsets[b] + size_of(b) for b in offsets), default=0), offsets)


def lives_in(parts: Iterable[object]) -> dict[Buffer, range]:
    """The parts, statements or steps, from each scratch buffer's first use to its last."""
    lives: dict[Buffer, range] = {}
    for number, part in enumerate(parts):
        for buffer in find(part, Buffer):
            if buffer.storage == Storage.SCRATCH:
                first = lives[buffer].start if buffer in lives else number
                lives[buffer] = range(first, number + 1)
    return lives


def size_of(buffer: Buffer) -> int:
    return _aligned(buffer.count * buffer.type.size + buffer.spare_bytes)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
