"""The inner loops on RISC-V, which has registers for sixteen sums."""

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Buffer, Load, Place, Storage, Type, Variable
from host_tools.compiler.machine import MOST_PIXELS
from host_tools.compiler.patches import Filters, Patch
from host_tools.compiler.targets.products import Multiplier, PipelinedPatch, store_sums

_SUMS = 16
_PLACES_A_TURN = 2


class RiscVMultiplier(Multiplier):
    most_units = _SUMS


class _ListedPatch(PipelinedPatch):
    most_units = _SUMS
    loads_signed = True


class _TiledPatch(Patch):
    """Every code is kept: [place, window]. Windows share each weight, and units each code."""

    gather_size = 8
    loads_signed = True

    def __init__(self, code: Builder, filters: Filters) -> None:
        units, self.places = filters.weights.shape[1:]

        def instructions(tile: tuple[int, int]) -> int:
            across, deep = tile
            blocks, loads = -(-units // deep), across + deep
            return -(-filters.row // across) * (
                blocks * (2 * across * deep + loads + 2) + 3 * across
            )

        tiles = ((p, u) for p in range(1, MOST_PIXELS + 1) for u in range(1, _SUMS // p + 1))
        self.pixels, self.most_units = min(tiles, key=instructions)
        super().__init__(code, filters)
        kind = Type.I16 if filters.kind.size == 1 else Type.I32
        self.buffer = Buffer("patch", kind, self.places * self.pixels, Storage.SCRATCH)

    def open(self, pixel: Variable) -> None:
        self.entry = self.code.pointer(self.buffer.at(pixel))

    def gather(self, source: Place, count: int) -> None:
        code, entry = self.code, self.entry
        for i in range(count):
            code.store(entry.moved(i * self.pixels), Load(source.moved(i)) - self.filters.zero)
        code.advance(entry, count * self.pixels)

    def multiply_block(self, weights: Place, starts: Place | None, sums: Place) -> None:
        code, pixels = self.code, self.pixels
        firsts = code.pointer(starts or sums)
        totals = [
            code.let("sum", Load(firsts.moved(at // pixels if starts else at)))
            for at in range(self.units * pixels)
        ]
        turns, rest = divmod(self.places, _PLACES_A_TURN)
        if turns:
            with code.each(turns) as turn:
                rows = weights.moved(0, ((turn, _PLACES_A_TURN * self.units),))
                codes = self.buffer.at(turn, _PLACES_A_TURN * pixels)
                self._add(totals, rows, codes, range(_PLACES_A_TURN))
        self._add(totals, weights, self.buffer.at(), range(self.places - rest, self.places))
        store_sums(code, sums, totals)

    def _add(self, totals: list[Variable], weights: Place, codes: Place, places: range) -> None:
        code, pixels = self.code, self.pixels
        for place in places:
            values = [
                code.let("code", Load(codes.moved(place * pixels + n))) for n in range(pixels)
            ]
            for unit in range(self.units):
                weight = code.let("weight", Load(weights.moved(place * self.units + unit)))
                for value, total in zip(values, totals[unit * pixels :], strict=False):
                    code.assign(total, total + weight * value)


def risc_v_patch(code: Builder, filters: Filters) -> Patch:
    """Listing pays only where a ReLU has made many codes zero, or no windows share the weights."""
    is_listed = filters.is_rectified or filters.row == 1
    return (_ListedPatch if is_listed else _TiledPatch)(code, filters)
