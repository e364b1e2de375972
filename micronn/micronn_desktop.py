"""What the integer form needs under CPython, and a board does not."""

from array import array
from math import floor, ldexp
from threading import RLock

from micronn_integer import IntegerNetwork
from micronn_outputs import add_floats

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def share_among_threads(model: IntegerNetwork) -> None:
    """Make threads take turns at the model's buffers, where they would keep spoiling each other."""
    lock = RLock()  # which lets a signal's handler in

    def in_turn(method: "Any") -> "Any":
        def call(*arguments: "Any", **keywords: "Any") -> "Any":
            with lock:
                return method(*arguments, **keywords)

        return call

    add_floats(model)
    for name in "predict", "results", "forward", "forward_fixed", "learn":
        setattr(model, name, in_turn(getattr(model, name)))


def _deep_copy(model: IntegerNetwork, _: object) -> IntegerNetwork:
    """A deep copy. Python's own would leave the kernels with views of the original's arrays."""
    *hidden, output = model.activations
    copy = IntegerNetwork(
        model.sizes, None, hidden, output, 0, model.labels, None, model.bits, model.precision
    )
    copy.notes, copy.frozen, copy.memory = model.notes, model.frozen, model.memory[:]
    copy.paces = model.paces[:]
    for part, original in zip(copy.parts(), model.parts()):
        memoryview(part)[:] = original
    copy.settle()
    copy.is_new, copy.overshoots = model.is_new, model.overshoots
    return copy


IntegerNetwork.__deepcopy__ = _deep_copy  # type: ignore[attr-defined]


def scale_floats(
    x: "Any", values: "Any", centres: "Any", zooms: "Any", high: int, name: str = "x"
) -> None:
    """Scale any numbers as micronn_readings does, but slowly.

    A compiled module carries a copy of this function, so every byte of it counts.
    """
    single = array("f", [0])
    fault = ""
    i = 0
    try:
        for reading in x:
            value = float(reading)
            if i < len(zooms):
                if value - value:
                    fault = " holds NaN or infinity"
                    break
                if value % 1:
                    single[0] = value  # which rounds it as a board does
                    value = floor(ldexp(single[0], zooms[i])) or -(single[0] < 0)  # on underflow
                else:  # a whole number, which a board's float may have rounded
                    value = int(reading) << 64 >> 64 - zooms[i]
                values[i] = max(~high, min(value - centres[i], high))
            i += 1
    except (TypeError, ValueError):
        fault = " must be a sequence of numbers"
    if fault or i != len(zooms):
        raise ValueError(name + (fault or " has %d values, but %d are needed" % (i, len(zooms))))
