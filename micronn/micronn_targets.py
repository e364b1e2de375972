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

    def aim(self, y: "Answer") -> int:
        """Set the targets that y stands for. Returns -1, which is no class."""
        model, vector = self._model, self._vector
        is_one = isinstance(y, _SINGLE) or getattr(y, "ndim", 1) == 0  # is_single would allocate
        if is_one and model.classes:
            right = model.class_of(y)
            for unit in range(len(vector)):
                vector[unit] = int(unit == right) if len(vector) > 1 else right
        elif is_one and len(vector) == 1:
            vector[0] = y
        else:
            vector = y
        self._intake.read(vector)
        if self._has_bounds and not (is_one and model.classes):
            unit = 0
            for target in vector:
                model.check_target(target)
                if self._intake.values[unit] == model.target_layer.high:
                    raise ValueError(UNREACHABLE % target)
                unit += 1
        return -1
