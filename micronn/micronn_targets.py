"""What the integer form learns towards, where that is anything but a probability for one class."""

from array import array

from micronn_loader import add_on, const, micropython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

    from micronn import Answer
    from micronn_integer import IntegerNetwork

UNREACHABLE = "the outputs cannot reach %r: use output='linear', with output_ranges that cover it"
_SINGLE = int, bool, float, str
_ARRAYS = array, memoryview
_READER = const(19)  # the words of a reader's plan
_FINE_ZOOM = const(24)  # at which no single beyond 1 or -1 comes to the same


class Targets:
    """Scales an answer into the targets' slots of the buffer that starts at `work`."""

    def __init__(self, model: "IntegerNetwork", work: int) -> None:
        self._model, layer = model, model.target_layer
        plan = array("i", [0] * _READER)
        self._intake = add_on("micronn_kernels").Intake("y", model, layer, plan, work)
        self._values = layer.slots_in(memoryview(model.arena.words)[work:])
        self._vector: Any = [0] * layer.size
        has_bounds = bool(model.classes) or model.activations[-1] != "linear"
        self._span: Any = _Span(layer.size) if has_bounds else None
        is_one_number = layer.size == 1 and not has_bounds
        self._parts = self._intake.scaling + (self._vector, is_one_number, has_bounds)

    @micropython.viper
    def aim(self, y: object) -> int:
        """Set the targets that y stands for. Returns -1, which is no class."""
        scale, plan_at, words_at, single, vector, is_one_number, has_bounds = self._parts
        if is_one_number:
            vector[0] = y
            if scale(plan_at, words_at, vector, single, None):
                return -1
        if not scale(plan_at, words_at, y, single, None):
            y = self._read(y)
        if has_bounds:
            self._check_reach(y)
        return -1

    # These methods are short, because a board is slow to call one with a large frame.

    def _read(self, y: "Answer") -> "Any":
        if isinstance(y, _SINGLE) or getattr(y, "ndim", 1) == 0:  # is_single would allocate
            y = self._as_vector(y)
        self._intake.read(y)
        return y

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
        model = self._model
        if not (isinstance(y, _ARRAYS) and self._span.is_within_reach(y, model)):
            for target in y:
                model.check_target(target)
        if not model.classes and max(self._values) == model.target_layer.high:
            self._refuse_highest(y)

    def _refuse_highest(self, y: "Answer") -> None:
        for target, value in zip(y, self._values):
            if value == self._model.target_layer.high:
                raise ValueError(UNREACHABLE % target)


class _Span:
    # Finds the whole numbers around an array of floats, which a loop in Python would allocate.

    def __init__(self, count: int) -> None:
        words = array("i", [0] * (_READER + 2 * count) + [_FINE_ZOOM] * count)
        fields = [
            _READER,
            _READER + count,
            _READER + 2 * count,
            0,
            count,
            0xFFFFFFF,
            False,
            True,
            True,
        ]
        self._scaling = add_on("micronn_readings").Reader(words, words, fields).scaling
        self._values = memoryview(words)[_READER : _READER + count]

    def is_within_reach(self, y: "Answer", model: "IntegerNetwork") -> bool:
        parts = self._scaling
        if not parts[0](parts[1], parts[2], y, parts[3], None):
            return False
        try:
            model.check_target(min(self._values) >> _FINE_ZOOM)
            model.check_target(-(-max(self._values) >> _FINE_ZOOM))
        except ValueError:  # which would not name the number that was given
            return False
        return True
