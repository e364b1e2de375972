"""What the integer form learns towards, where that is anything but a probability for one class."""

from micronn_loader import add_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Answer
    from micronn_integer import IntegerNetwork

UNREACHABLE = "the outputs cannot reach %r: use output='linear', with output_ranges that cover it"
_SINGLE = int, bool, float, str


class Targets:
    """Scales an answer into the targets' slots of the buffer that starts at `work`."""

    def __init__(self, model: "IntegerNetwork", work: int) -> None:
        self._model, intake = model, add_on("micronn_kernels").Intake
        self._intake = intake("y", model, model.target_layer, model.arena.used, work)
        self._vector: Any = [0] * model.sizes[-1]
        self._has_bounds = bool(model.classes) or model.activations[-1] != "linear"

    # These methods are short, because a board is slow to call one with a large frame.

    def aim(self, y: "Answer") -> int:
        """Set the targets that y stands for. Returns -1, which is no class."""
        if isinstance(y, _SINGLE) or getattr(y, "ndim", 1) == 0:  # is_single would allocate
            y = self._as_vector(y)
        self._intake.read(y)
        if self._has_bounds:
            self._check_reach(y)
        return -1

    def _as_vector(self, y: "Answer") -> "Any":
        vector = self._vector
        if self._model.classes:
            y = self._model.class_of(y)
        elif len(vector) > 1:
            return y  # which is refused as no sequence
        if len(vector) == 1:
            vector[0] = y
        else:
            for unit in range(len(vector)):
                vector[unit] = int(unit == y)
        return vector

    def _check_reach(self, y: "Answer") -> None:
        model, unit = self._model, 0
        for target in y:
            model.check_target(target)
            if self._intake.values[unit] == model.target_layer.high and not model.classes:
                raise ValueError(UNREACHABLE % target)
            unit += 1
