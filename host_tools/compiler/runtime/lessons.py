"""A compiled learner's rate, and what it makes of y."""

import struct

from host_tools.compiler.runtime.scaling import scale_floats
from micronn_integer import DIVERGED
from micronn_targets import UNREACHABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Answer, Vector

    classes: Any = ...  # the labels, and then any placeholders
    rate: float = 0
    _numbers: Any = ...  # a view: the state, offsets and shifts as in a file, then the lesson
    _rates: Any = ...  # the one that `learn` has taken, the one stored, the highest, and a single
    _vector: Any = ...  # a list, with room for the targets
    _is_scaled: Any = ...  # scales the targets without allocating, if it can

    LESSON = CENTRES = ZOOMS = 0  # their places among the numbers, the last two for the targets
    OUTPUTS = 0  # how many
    HIGH = 0  # where a target saturates
    LOWEST = 0  # that a bounded output gives
    IS_BOUNDED = IS_LINEAR = False
    OUT_OF_BOUNDS = ""

SINGLE = int, bool, float, str  # the types of a y that is no vector


def steps_by_name(name: str) -> int:
    """The module's __getattr__."""
    if name != "steps":
        raise AttributeError(name)
    return _numbers[0]


def store_rate() -> None:
    """By way of a single's bits, which allocates nothing."""
    if rate is not _rates[1]:
        if not 1e-7 <= rate <= 1000:
            raise ValueError("the learning rate must be from 1e-7 to 1000")
        halves = _rates[3]
        struct.pack_into("f", halves, 0, rate)
        _numbers[2] = (halves[1] & 127 | 128) << 5 | halves[0] >> 11
        _numbers[3] = 126 - (halves[1] >> 7)
        _rates[1] = rate


def take_rate() -> None:
    """`learn` calls this until the rate is one that it has taken."""
    store_rate()
    if rate > _rates[2]:
        raise ValueError(DIVERGED)
    _rates[0] = rate


def class_of(y: "Answer") -> int:
    if y not in classes:
        raise ValueError("%r is not one of the labels %s" % (y, classes))
    return classes.index(y)


def aim_at_chances(y: "Answer") -> None:
    """Set the lesson that y stands for, where the outputs are the chances of classes."""
    if isinstance(y, SINGLE) or getattr(y, "ndim", 1) == 0:
        _numbers[LESSON] = class_of(y)
    else:
        aim_at(y)
        _numbers[LESSON] = -1


def aim_at_values(y: "Answer") -> None:
    """The same, for any other outputs."""
    if isinstance(y, SINGLE) or getattr(y, "ndim", 1) == 0:
        y = as_vector(y)
    if _is_scaled(y):
        check_bounds(y)
    else:
        aim_at(y)
    if not (classes or IS_LINEAR):
        check_reach(y)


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


def aim_at(y: "Any") -> None:
    """Any vector, slowly."""
    y = None if isinstance(y, (str, dict, set)) else y
    zooms = _numbers[ZOOMS : ZOOMS + OUTPUTS]
    scale_floats(y, _numbers[LESSON + 1 :], _numbers[CENTRES:], zooms, HIGH, "y")
    check_bounds(y)


def check_bounds(y: "Vector") -> None:
    if IS_BOUNDED:
        for target in y:
            if not LOWEST <= target <= 1:
                raise ValueError(OUT_OF_BOUNDS % target)


def check_reach(y: "Vector") -> None:
    place = LESSON
    for target in y:
        place += 1
        if _numbers[place] == HIGH:
            raise ValueError(UNREACHABLE % target)
