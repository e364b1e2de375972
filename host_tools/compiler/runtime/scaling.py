"""How a compiled network takes the readings that its own code refuses."""

from array import array
from math import floor, ldexp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def scale_floats(
    x: "Any", values: "Any", centres: "Any", zooms: "Any", high: int, name: str = "x"
) -> None:
    """Scale any numbers as micronn_readings does, but slowly.

    Every module carries a copy of this function, so each byte of it counts.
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
                    # Text makes it short again: the micro:bit v1 stores a negative long wrongly.
                    value = int(str(int(reading) << 64 >> 64 - zooms[i]))
                values[i] = max(~high, min(value - centres[i], high))
            i += 1
    except (TypeError, ValueError):
        fault = " must be a sequence of numbers"
    if fault or i != len(zooms):
        raise ValueError(name + (fault or " has %d values, but %d are needed" % (i, len(zooms))))
