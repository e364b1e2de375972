"""The integer form's outputs, as kernels: see micronn_kernels.py for their conventions."""

# A softmax classifier does without this file, to save RAM.

from math import ldexp

from micronn import check_length
from micronn_loader import add_on, const, micropython, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

    from micronn import Vector

# Fields of a pass's plan.
_CALLS = const(0)
_OUTPUTS = const(20)
_OUTPUT_COUNT = const(21)
_OUTPUT_CENTRES = const(22)

_TRIES = const(8)  # at outputs that interrupts keep spoiling


@micropython.viper
def _address(buffer: ptr32) -> uint:
    # This file may be bytecode while micronn_kernels is not.
    return uint(buffer)


@micropython.viper
def _give_values(unit: int, plan_at: uint, arena_at: uint, out: object, curve: object) -> object:
    plan = ptr32(plan_at)
    arena = ptr32(arena_at)
    outputs = ptr32(out)
    if curve:
        curve.apply()
    first = plan[_OUTPUTS]
    centres = plan[_OUTPUT_CENTRES]
    unit = plan[_OUTPUT_COUNT]
    while unit:
        unit -= 1
        outputs[0 + unit] = arena[centres + unit] + arena[first + unit]
    return out


def giving(forward_pass: "Any", out: "Vector") -> "Any":
    """What a pass's own `giving` returns where there is no softmax."""
    model = forward_pass.model
    curve = forward_pass.others.get(model.layers[-1].first)
    return _give_values, _address(forward_pass.plan), _address(model.arena.words), out, curve


@micropython.viper
def _give_floats(
    best: object, plan_at: object, arena_at: object, parts: object, curve: object
) -> object:
    # A new list of the outputs, in the units of the targets; or with no `blank`, the only one.
    give, outputs, points, count, padding, blank, join = parts
    sums = ptr32(give(best, plan_at, arena_at, outputs, curve))
    shifts = ptr32(points)
    pad = int(padding)
    results = blank and blank * count  # which allocates a list once, at its full length
    for i in range(int(count)):
        result = join(sums[i] << pad >> pad, 0 - (shifts[i] << pad >> pad))
        if not blank:
            return result
        results[i] = result
    return results


def _filler(model: "Any", sizes: "Any") -> "Any":
    singles, forward_pass = add_on("micronn_singles"), model.forward_pass
    parts: Any = (model.forward_fixed, _address(forward_pass.plan)) + sizes
    parts += singles.holds_singles, singles.from_fixed, ldexp, len, check_length

    @micropython.viper
    def fill(x: object, out: object) -> object:
        forward, plan_at, points, count, padding, holds_singles, from_fixed, join, length, check = (
            parts
        )
        plan = ptr32(uint(plan_at))
        pad = int(padding)
        for _ in range(_TRIES):
            ticket = plan[_CALLS] + 1 & 0xFFFFFF
            outputs = forward(x)
            if int(length(out)) - int(count):
                check("out", out, count)
            if holds_singles(out):
                from_fixed(count, 0, outputs, points, out)
            else:
                sums = ptr32(outputs)
                shifts = ptr32(points)
                for i in range(int(count)):
                    out[i] = join(sums[i] << pad >> pad, 0 - (shifts[i] << pad >> pad))
            if not plan[_CALLS] - ticket:
                return out
        forward_pass.intake.give_up()

    return fill


def add_floats(model: "Any") -> None:
    """Give a model its `results` and `forward`, and a regressor its `predict`."""
    pad, count = add_on("micronn_kernels").pad_for(_address), len(model.outputs)
    sizes = model.target_layer.slots_in(model.shifts), count, pad
    give, plan_at, arena_at, outputs, curve = model.forward_pass.giving(model.outputs)

    def entry(blank: "Any", labels: "Any") -> "Any":
        parts = (give, outputs) + sizes + (blank, ldexp)
        return model.forward_pass.entry((_give_floats, plan_at, arena_at, parts, curve), labels)

    results, fill = entry([None], None), _filler(model, sizes)

    def forward(x: "Vector", out: "Vector" = None) -> "Vector":
        """The outputs, in `out` or a new list."""
        if out is None:
            return results(x)
        return fill(list(x) if out is x else x, out)  # a second try would need x as it was

    model.results, model.forward = results, forward
    if not model.classes:  # though it may be given labels later
        model.predict = entry([None] if count > 1 else None, model.classes)
