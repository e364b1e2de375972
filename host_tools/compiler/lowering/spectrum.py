"""A front end as one step, to the bits of sound/spectra.py. Its GIVEN buffer has the samples."""

from collections.abc import Callable
from functools import partial

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Buffer,
    Comment,
    Expression,
    Load,
    Place,
    Step,
    Storage,
    Type,
    Variable,
    constants,
)
from host_tools.sound import arithmetic
from host_tools.sound.arithmetic import HALF, LINES, NORMAL_BITS, SLOPE_BITS, SQUARED_BITS, Complex
from host_tools.sound.design import NORM_BITS, TAPER_BITS, Design
from host_tools.sound.front_end import ONE

_AT_ONCE = 8  # samples, or bands, for each turn of a plain loop


class Spectrum:
    """`buffers` are its working ones, of which the first ends with the features."""

    def __init__(self, design: Design) -> None:
        self._design, self._code, front_end = design, Builder(), design.front_end
        self._keep = partial(self._code.let, "part")
        self._samples = Buffer("samples", Type.I16, front_end.fft, Storage.GIVEN)
        sizes = max(front_end.fft, front_end.width), design.last_bin + 1, front_end.bands
        self.buffers = [
            Buffer(name, Type.I32, size, Storage.SCRATCH)
            for name, size in zip(("points", "magnitudes", "levels"), sizes, strict=True)
        ]
        self._points, self._magnitudes, self._levels = self.buffers
        self._turns = constants("turns", design.turns, Type.I32)

    def step(self) -> Step:
        shift = self._shift()
        self._transform(shift)
        self._find_magnitudes()
        self._find_levels(shift)
        self._mix()
        return Step("A frame's features", self._code.block)

    def _shift(self) -> Variable:
        code, design = self._code, self._design
        code.add(Comment("Find the shift at which the frame fills the bits"))
        energy = code.let("energy", design.front_end.fft)
        with code.each(-(-design.front_end.frame // _AT_ONCE)) as i:
            for offset in range(_AT_ONCE):
                sample = code.let("sample", Load(self._samples.at(i, _AT_ONCE, offset)))
                code.assign(energy, energy + (sample * sample >> design.fft_bits))
        bits = self._normalise(energy) + design.fft_bits + 2 >> 1
        return code.let("shift", bits + (TAPER_BITS - NORM_BITS))

    def _normalise(self, number: Variable) -> Variable:
        """Shifts it up to NORMAL_BITS, and returns the exponent that it had."""
        code, exponent = self._code, self._code.let("exponent", NORMAL_BITS - 1)
        for bits in 16, 8, 4, 2, 1:
            with code.when((number >> NORMAL_BITS - bits).equals(0)):
                code.assign(number, number << bits)
                code.assign(exponent, exponent - bits)
        return exponent

    # ---- The transform

    def _transform(self, shift: Variable) -> None:
        code, design = self._code, self._design
        taper, quarter = constants("taper", design.taper, Type.U16), design.points // 2

        def tapered(i: Variable, leg: int) -> Complex:
            places = (
                (self._samples.at(i, 2, at), taper.at(i, 2, at)) for at in _parts(leg, quarter)
            )
            real, imaginary = (self._keep(Load(x) * Load(w) >> shift) for x, w in places)
            return real, imaginary

        for length in design.lengths:
            code.add(Comment(f"Part each transform of {length} points in four"))
            half, groups = code.let("half", HALF), design.points // length
            with code.each(groups) as group, code.each(length // 4) as i:
                first = self._points.along(((group, 2 * length), (i, 2)))
                point = partial(self._point, first, length // 2)
                turns = self._turns.at(i, 6 * groups)
                given = partial(tapered, i) if groups == 1 else point
                for leg, z in arithmetic.butterfly(given, self._keep):
                    self._store(first, length // 2, leg, self._twiddled(z, turns, leg, half))
        self._finish_transform()

    def _twiddled(self, z: Complex, turns: Place, leg: int, half: Variable) -> Complex:
        if not leg:
            return arithmetic.halved(z)
        z = self._keep(z[0]), self._keep(z[1])
        return arithmetic.turned_and_halved(z, self._point(turns, 2, leg - 1), half)

    def _finish_transform(self) -> None:
        code, length = self._code, self._design.last_length
        code.add(Comment(f"Transform each {length} points"))
        with code.each(self._design.points // length) as group:
            first = self._points.at(group, 2 * length)
            point = partial(self._point, first, 2)
            legs = (
                arithmetic.butterfly(point, self._keep)
                if length == 4
                else enumerate(arithmetic.sum_and_gap(point(0), point(1), self._keep))
            )
            for leg, z in legs:
                self._store(first, 2, leg, z)

    def _point(self, first: Place, stride: int, leg: int) -> Complex:
        real, imaginary = (self._keep(Load(first.moved(at))) for at in _parts(leg, stride))
        return real, imaginary

    def _store(self, first: Place, stride: int, leg: int, z: Complex) -> None:
        for at, part in zip(_parts(leg, stride), z, strict=True):
            self._code.store(first.moved(at), part)

    # ---- Magnitudes

    def _find_magnitudes(self) -> None:
        code, design = self._code, self._design
        code.add(Comment("The magnitudes of the real transform"))
        # A turn is at most a quarter here, so neither of its numbers needs a sign.
        pairs = constants("pairs", np.column_stack([2 * design.pairs, design.pair_turns]), Type.U16)
        runs = range(design.first_mirrored), range(design.first_mirrored, len(design.pairs))
        for bins, is_mirrored in zip(runs, (False, True), strict=True):
            if bins:
                self._find_run(pairs, bins, is_mirrored)

    def _find_run(self, pairs: Buffer, bins: range, is_mirrored: bool) -> None:
        code, magnitudes = self._code, self._magnitudes
        with code.each(len(bins)) as i:
            row = pairs.at(i, 4, 4 * bins.start)
            places = (self._points.at(code.let("at", Load(row.moved(n)))) for n in range(2))
            a, b = (self._point(code.pointer(place), 0, 0) for place in places)
            own, mirror = arithmetic.bins(a, b, partial(self._point, row, 2, 1), self._keep)
            code.store(magnitudes.at(i, 1, bins.start), self._magnitude(own))
            if is_mirrored:
                mirrored = magnitudes.at(i, -1, self._design.points - bins.start)
                code.store(mirrored, self._magnitude(mirror))

    def _magnitude(self, z: Complex) -> Variable:
        code = self._code
        longer, shorter = code.let("longer", z[0]), code.let("shorter", z[1])
        for side in longer, shorter:
            with code.when(side < 0):
                code.assign(side, 0 - side)
        with code.when(longer < shorter):
            spare = code.let("spare", longer)
            code.assign(longer, shorter)
            code.assign(shorter, spare)

        def along_line(number: int) -> None:
            if number < len(SLOPE_BITS):
                with code.when(shorter << SLOPE_BITS[number] < longer):
                    along_line(number + 1)
                with code.otherwise():
                    code.assign(longer, arithmetic.magnitude(longer, shorter, LINES[number]))
            else:
                code.assign(longer, arithmetic.magnitude(longer, shorter, LINES[number]))

        along_line(0)
        return longer

    # ---- Bands

    def _find_levels(self, shift: Variable) -> None:
        code, design, bands = self._code, self._design, self._design.bands
        code.add(Comment("The logarithm of each band"))
        rows = np.array([(band.first, len(band.weights), band.gain) for band in bands])
        table = constants("bands", rows, Type.I32)
        weights = constants("weights", np.concatenate([band.weights for band in bands]), Type.U16)
        weight = code.pointer(weights.at())
        scale = code.let("scale", shift * (ONE * design.front_end.power))
        with code.each(len(bands)) as i:
            first, count = (code.let("bins", Load(table.at(i, 3, at))) for at in range(2))
            start = self._magnitudes.at(first)
            end = code.pointer(start.moved(0, ((count, 1),)))
            level = self._level(weight, start, end)
            level = code.let("level", level + Load(table.at(i, 3, 2)) + scale)
            with code.when(level < design.floor):
                code.assign(level, design.floor)
            code.store(self._levels.at(i), level)

    def _level(self, weight: Place, start: Place, end: Place) -> Expression:
        """It moves `weight` on to the next band."""
        code = self._code
        if self._design.front_end.power == 1:
            total = self._total(weight, start, end, lambda product: product)
            return arithmetic.logarithm(self._normalise(total), total, self._keep)
        bound = self._total(code.pointer(weight), start, end, lambda product: product)
        dropped = code.let("dropped", self._normalise(bound) + (1 - SQUARED_BITS))
        with code.when(dropped < 0):
            code.assign(dropped, 0)
        total = self._total(weight, start, end, partial(_square, dropped))
        return arithmetic.logarithm(self._normalise(total) + (dropped << 1), total, self._keep)

    def _total(
        self, weight: Place, start: Place, end: Place, term: Callable[[Expression], Expression]
    ) -> Variable:
        code = self._code
        total, magnitude = code.let("total", 1), code.pointer(start)
        with code.until(magnitude, end, 1):
            code.assign(total, term(Load(weight) * Load(magnitude)) + total)
            code.advance(weight, 1)
        return total

    def _mix(self) -> None:
        code, design, front_end = self._code, self._design, self._design.front_end
        code.add(Comment("The features"))
        half, bands = 1 << design.mixing_bits - 1, front_end.bands
        with code.each(front_end.width) as feature:
            total = code.let("total", half)
            if front_end.coefficients:
                self._add_row(total, constants("dct", design.mixing, Type.I16).at(feature, bands))
            else:
                code.assign(total, Load(self._levels.at(feature)) * design.mixing[0, 0] + total)
            code.store(self._points.at(feature), total >> design.mixing_bits)

    def _add_row(self, total: Variable, row: Place) -> None:
        code, bands = self._code, self._design.front_end.bands
        step = max(count for count in range(1, _AT_ONCE + 1) if bands % count == 0)
        with code.each(bands // step) as i:
            for at in range(step):
                weight, level = row.moved(at, ((i, step),)), self._levels.at(i, step, at)
                code.assign(total, Load(weight) * Load(level) + total)


def _parts(leg: int, stride: int) -> tuple[int, int]:
    """Where the real and the imaginary are."""
    return leg * stride, leg * stride + 1


def _square(dropped: Expression, product: Expression) -> Expression:
    root = product >> dropped
    return root * root
