"""What the integer form needs under CPython, and a board does not."""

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
    labels = model.classes or None
    copy = IntegerNetwork(
        model.sizes, None, hidden, output, 0, labels, None, model.bits, model.precision
    )
    copy.notes, copy.frozen, copy.memory = model.notes, model.frozen, model.memory[:]
    copy.paces = model.paces[:]
    for part, original in zip(copy.parts(), model.parts()):
        memoryview(part)[:] = original
    copy.settle()
    copy.is_new, copy.overshoots = model.is_new, model.overshoots
    return copy


IntegerNetwork.__deepcopy__ = _deep_copy  # type: ignore[attr-defined]
