"""The buffer planner: scratch buffers share one arena, wherever their lives do not overlap."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from host_tools.compiler.code import Buffer, Function, Overlap, Storage, find

_ALIGNMENT = 4


@dataclass(frozen=True)
class Arena:
    size: int  # in bytes, like the offsets
    offsets: dict[Buffer, int]


def plan_arena(function: Function) -> Arena:
    """The scaled inputs are at the very start, where the module around the code writes them."""
    lives = lives_in(function.body)
    lives[function.values] = range(lives.get(function.values, range(1)).stop)
    lives |= dict.fromkeys(lives_in(function.count), range(len(function.body)))
    return _placed(sorted(lives, key=lambda b: (b is not function.values, -size_of(b))), lives, {})


def plan_overlapping(lives: Mapping[Buffer, range], overlaps: Iterable[Overlap]) -> Arena:
    """A step may write over what it has read, so the order of placing matters: try a few."""
    leads = {}
    for allowed in overlaps:
        source, target = allowed.source, allowed.target
        if {source, target} <= lives.keys() and lives[source].stop == lives[target].start + 1:
            pair = (source, target) if allowed.lead is None else (target, source)
            leads[pair] = _aligned(allowed.lead or 0)
    # Work outwards from the largest buffer. What lives for one step is small, and fills the gaps.
    peak = lives[max(lives, key=size_of)]
    orders = [sorted(lives, key=lambda b: -size_of(b))]
    for pivot in peak.start, peak.stop - 1, peak.stop, max(life.stop for life in lives.values()):
        distances = {b: (len(life) == 1, abs(life.start - pivot)) for b, life in lives.items()}
        orders.append(sorted(lives, key=distances.__getitem__))
    return min((_placed(order, lives, leads) for order in orders), key=lambda arena: arena.size)


def _placed(
    order: Sequence[Buffer],
    lives: Mapping[Buffer, range],
    leads: Mapping[tuple[Buffer, Buffer], int],
) -> Arena:
    """Each buffer goes as low as it can. `leads` is for a lower buffer and a higher one."""
    offsets: dict[Buffer, int] = {}
    placed: defaultdict[int, list[Buffer]] = defaultdict(list)  # at each time

    def below(lower: Buffer, upper: Buffer) -> int:
        return min(size_of(lower), leads.get((lower, upper), size_of(lower)))

    for buffer in order:
        rivals = {rival for time in lives[buffer] for rival in placed[time]}
        taken = ((offsets[r] - below(buffer, r), offsets[r] + below(r, buffer)) for r in rivals)
        offset = 0
        for start, stop in sorted(taken):
            if offset > start:
                offset = max(offset, stop)
        offsets[buffer] = offset
        for time in lives[buffer]:
            placed[time].append(buffer)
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
