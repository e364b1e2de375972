"""A compiled learner's rate, and what it makes of y."""

import struct

from host_tools.compiler.runtime.scaling import scale_floats
from micronn_integer import DIVERGED
from micronn_targets import UNREACHABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Answer, Vector

    labels: Any = ...
    classes: Any = ...  # the labels, and then any placeholders
    rate: float = 0
    _numbers: Any = ...  # a view: the state, offsets and shifts as in a file, then the lesson
    _rates: Any = ...  # the one that `learn` has taken, the highest, and room for a single
    _vector: Any = ...  # a list, with room for the targets
    _is_scaled: Any = ...  # scales the targets without allocating, if it can
    _last_inputs: Any = ...

    LESSON = CENTRES = ZOOMS = 0  # their places among the numbers, the last two for the targets
    OUTPUTS = 0  # how many
    HIGH = 0  # where a target saturates
    LOWEST = 0  # that a bounded output gives
    NO_STEP = 0  # the lesson that only keeps the values
    IS_CHANCE = False  # whether the outputs are the chances of classes
    IS_BOUNDED = HAS_CEILING = HAS_ROOM = False
    OUT_OF_BOUNDS = ""

SINGLE = int, bool, float, str  # the types of a y that is no vector


def steps_by_name(name: str) -> "Any":
    """The module's __getattr__."""
    if name == "__set_name__":  # MicroPython asks this of all in a class, and catches no error
        return hasattr  # which takes the same arguments, and does nothing
    if name != "steps":
        raise AttributeError(name)
    return _numbers[0]


def take_rate(is_for_a_step: bool = True) -> None:
    """By way of a single's bits, which allocates nothing. `learn` calls it for each new rate."""
    if not 9.99e-8 <= rate <= 1000:  # a saved 1e-7 comes back a little lower
        raise ValueError("the learning rate must be from 1e-7 to 1000")
    halves = _rates[2]
    struct.pack_into("f", halves, 0, rate)
    _numbers[2] = (halves[1] & 127 | 128) << 5 | halves[0] >> 11
    _numbers[3] = 126 - (halves[1] >> 7)
    _rates[0] = ""
    if is_for_a_step:
        if rate > _rates[1]:
            raise ValueError(DIVERGED)
        _rates[0] = rate


def class_of(y: "Answer") -> int:
    if y not in (labels or ()):
        raise ValueError("%r is not one of the labels %s" % (y, labels))
    return classes.index(y)


def aim(y: "Any") -> None:
    """Set the lesson that y stands for."""
    if HAS_ROOM:  # noqa: SIM102 - the compiler decides this one
        if y is _last_inputs:
            _numbers[LESSON] = NO_STEP
            return
    if isinstance(y, SINGLE) or getattr(y, "ndim", 1) == 0:
        if IS_CHANCE:
            _numbers[LESSON] = class_of(y)
            return
        else:
            y = as_vector(y)
    if not _is_scaled(y):
        y = None if isinstance(y, (str, dict, set)) else y
        zooms = _numbers[ZOOMS : ZOOMS + OUTPUTS]
        scale_floats(y, _numbers[LESSON + 1 :], _numbers[CENTRES:], zooms, HIGH, "y")
    if IS_BOUNDED:
        for target in y:
            if not LOWEST <= target <= 1:
                raise ValueError(OUT_OF_BOUNDS % target)
    if HAS_CEILING:
        check_ceiling(y)
    _numbers[LESSON] = -1


def as_vector(y: "Answer") -> "Any":
    if classes:
        hot = class_of(y)
        for unit in range(OUTPUTS):
            _vector[unit] = int(unit == hot)
    elif OUTPUTS > 1:
        return y  # which is refused as no sequence
    else:
        _vector[0] = y
    return _vector


def check_ceiling(y: "Vector") -> None:
    place = LESSON
    for target in y:
        place += 1
        if _numbers[place] == HIGH:
            raise ValueError(UNREACHABLE % target)
