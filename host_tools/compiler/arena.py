"""The buffer planner: scratch buffers share one arena, wherever their lives do not overlap."""

from dataclasses import dataclass

from host_tools.compiler.code import Buffer, Function, Storage, find

_ALIGNMENT = 4


@dataclass(frozen=True)
class Arena:
    size: int  # in bytes, like the offsets
    offsets: dict[Buffer, int]


def plan_arena(function: Function) -> Arena:
    """Place the largest buffers first, each as low as it can go.

    The scaled inputs are at the very start, where the module around the code writes them.
    """
    lives = _lives(function)
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(lives, key=lambda b: (b is not function.values, -_size(b))):
        life, offset = lives[buffer], 0
        rivals = [b for b in offsets if lives[b].start < life.stop and life.start < lives[b].stop]
        for rival in sorted(rivals, key=offsets.__getitem__):
            if offset + _size(buffer) > offsets[rival]:
                offset = max(offset, offsets[rival] + _size(rival))
        offsets[buffer] = offset
    return Arena(max(offsets[buffer] + _size(buffer) for buffer in offsets), offsets)


def _lives(function: Function) -> dict[Buffer, range]:
    """The statements from each scratch buffer's first use to its last."""
    lives = {function.values: range(1)}
    for number, statement in enumerate(function.body):
        for buffer in find(statement, Buffer):
            if buffer.storage == Storage.SCRATCH:
                lives[buffer] = range(
                    lives[buffer].start if buffer in lives else number, number + 1
                )
    return lives


def _size(buffer: Buffer) -> int:
    size = buffer.count * buffer.type.size + buffer.spare_bytes
    return size + -size % _ALIGNMENT
