"""Instructions from tables of bit patterns, and their layout with branches that reach."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from host_tools.compiler.code import Label

_SHORTEST = 2  # bytes of an instruction

Domain = Collection[int]  # what an operand may be; a mapping also has the code for each


@dataclass(frozen=True)
class Encoded:
    text: str
    data: bytes


class Form:
    """One encoding of an instruction.

    `operands` has a letter for each, the same one where two must be equal. `bits` runs from the
    highest, with `i5:3` for bits 5 to 3 of operand i, and `i2` for bit 2.
    """

    def __init__(self, operands: str, syntax: str, bits: str, **domains: Domain) -> None:
        self.operands, self.syntax, self.domains = operands, syntax, domains
        self.pieces = bits.split()
        self.size = len(self._bits(dict.fromkeys(operands, 0))) // 8

    def code_of(self, letter: str, value: int) -> int | None:
        domain = self.domains.get(letter, [value])
        if value not in domain:
            return None
        return domain[value] if isinstance(domain, dict) else value

    def encoded(self, operands: Sequence[int]) -> Encoded | None:
        """None if the operands do not fit."""
        values = dict(zip(self.operands, operands, strict=True))
        if list(map(values.get, self.operands)) != list(operands):
            return None
        codes = {}
        for letter, value in values.items():
            if (code := self.code_of(letter, int(value))) is None:
                return None
            codes[letter] = code
        data = int(self._bits(codes), 2).to_bytes(self.size, "little")
        return Encoded(self.syntax.format(**values), data)

    def _bits(self, codes: Mapping[str, int]) -> str:
        return "".join(
            piece if piece.isdigit() else _slice_of(codes[piece[0]], piece[1:])
            for piece in self.pieces
        )


def _slice_of(code: int, span: str) -> str:
    highest, _, lowest = span.partition(":")
    places = range(int(highest), int(lowest or highest) - 1, -1)
    return "".join(str(code >> place & 1) for place in places)


def signed(bits: int, step: int = 1) -> range:
    return range(-(2 ** (bits - 1)), 2 ** (bits - 1), step)


def fitting(forms: Iterable[Form], operands: Sequence[int]) -> Iterator[Encoded]:
    return filter(None, (form.encoded(operands) for form in forms))


@dataclass(frozen=True)
class Branch:
    """Given the bytes to its label, `ways` has its codings, the shortest first."""

    label: Label
    ways: Callable[[int], Iterable[Sequence[Encoded]]]


@dataclass(frozen=True)
class Padding:
    """`at` has its instructions, given the bytes from the start of the function."""

    at: Callable[[int], Sequence[Encoded]]


Line = Encoded | Label | Branch | Padding | str  # text is a comment


def laid_out(lines: Sequence[Line]) -> list[Encoded | str]:
    """Branches start at their shortest, and grow until all of them reach."""
    places = {line: number for number, line in enumerate(lines) if isinstance(line, Label)}
    branches = {number: line for number, line in enumerate(lines) if isinstance(line, Branch)}
    parts: list[Sequence[Encoded | str]] = [
        [line] if isinstance(line, Encoded | str) else [] for line in lines
    ]
    sizes = dict.fromkeys(branches, _SHORTEST)
    while True:
        starts = [0]
        for number, line in enumerate(lines):
            if isinstance(line, Padding):
                parts[number] = line.at(starts[-1])
            starts.append(starts[-1] + sizes.get(number, _size(parts[number])))
        for number, branch in branches.items():
            ways = branch.ways(starts[places[branch.label]] - starts[number])
            parts[number] = next(way for way in ways if _size(way) >= sizes[number])
        if sizes == (sizes := {number: _size(parts[number]) for number in branches}):
            return [line for part in parts for line in part]


def _size(part: Iterable[Encoded | str]) -> int:
    return sum(len(line.data) for line in part if isinstance(line, Encoded))
