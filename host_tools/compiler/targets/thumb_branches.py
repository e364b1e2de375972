"""Thumb branches, each in a form that reaches its label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count

_CONDITIONAL_REACH, _REACH = 250, 2000  # bytes, with some to spare
_OPPOSITE = {"eq": "ne", "cs": "cc", "lt": "ge", "gt": "le", "hi": "ls"}
_OPPOSITE |= {opposite: condition for condition, opposite in _OPPOSITE.items()}
_LONG = "movw", "movt", "push", "pop"


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Branch:
    condition: str  # such as "eq", or "" for always
    label: Label


Line = str | Label | Branch


def resolved(lines: Sequence[Line], wide: bool) -> Iterator[str]:
    """Only ARMv7-M has a long branch, and MicroPython's assembler only with a condition."""
    labels = (Label(f"near_{number}") for number in count(1))
    lines = list(lines)
    while far := [(at, to) for at, to, size in _jumps(lines) if size > _reach(lines[at], wide)]:
        at, to = far[0]
        branch, past, hop = lines[at], next(labels), next(labels)
        assert isinstance(branch, Branch)
        if branch.condition:
            jump = Branch("", branch.label)
            lines[at : at + 1] = Branch(_OPPOSITE[branch.condition], past), jump, past
        else:  # by way of an island, halfway there
            lines[at], middle = Branch("", hop), (at + to) // 2
            lines[middle:middle] = Branch("", past), hop, branch, past
    sizes = {at: size for at, _, size in _jumps(lines)}
    for at, line in enumerate(lines):
        if isinstance(line, Branch):
            is_long = line.condition and sizes[at] > _CONDITIONAL_REACH
            yield f"b{line.condition}{'_w' if is_long else ''}({line.label.name})"
        else:
            yield line if isinstance(line, str) else f"label({line.name})"


def _reach(branch: Line, wide: bool) -> float:
    assert isinstance(branch, Branch)
    if not branch.condition:
        return _REACH
    return float("inf") if wide else _CONDITIONAL_REACH


def _jumps(lines: list[Line]) -> Iterator[tuple[int, int, int]]:
    """Where each branch is, where its label is, and the most bytes between."""
    addresses = [0, *accumulate(map(_most_bytes, lines))]
    places = {line: at for at, line in enumerate(lines) if isinstance(line, Label)}
    for at, line in enumerate(lines):
        if isinstance(line, Branch):
            to = places[line.label]
            yield at, to, abs(addresses[to] - addresses[at])


def _most_bytes(line: Line) -> int:
    if not isinstance(line, str):
        return 4 * isinstance(line, Branch)
    if line.startswith("data"):
        return 2 * line.count("0x")
    return 4 if line.startswith(_LONG) else 2 * (not line.startswith("#"))
