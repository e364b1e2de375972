# Turns a camera's frame into the person model's input: 96 rows of 96 pixels, in red, green, blue.

import micropython
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sized

    from micronn_loader import ptr8

_SIDE = const(96)
_BLACK = const(-128)  # the model's code for a byte is the byte plus this


def to_codes(
    frame: "Sized", width: int, height: int, high_byte_first: bool, codes: "Sized"
) -> None:
    # Shrinks the largest square in the middle of an RGB565 frame. Viper checks no bounds itself.
    if len(frame) != 2 * width * height:
        raise ValueError("the frame is not %d by %d in RGB565" % (width, height))
    if len(codes) != 3 * _SIDE * _SIDE:
        raise ValueError("the model does not take %d by %d in RGB" % (_SIDE, _SIDE))
    side = min(width, height)
    corner = (height - side) // 2 * width + (width - side) // 2
    _shrink(frame, codes, width, side, corner, int(high_byte_first))


@micropython.viper
def _shrink(frame: object, codes: object, width: int, side: int, corner: int, low_byte: int) -> int:
    source = ptr8(frame)
    target = ptr8(codes)
    at = 0
    for row in range(_SIDE):
        top = row * side // _SIDE
        rows = ((row + 1) * side + _SIDE - 1) // _SIDE - top
        for column in range(_SIDE):
            left = column * side // _SIDE
            columns = ((column + 1) * side + _SIDE - 1) // _SIDE - left
            red = green = blue = 0
            for y in range(top, top + rows):
                first = 2 * (corner + y * width + left)
                for i in range(first, first + 2 * columns, 2):
                    pixel = source[i + 1 - low_byte] << 8 | source[i + low_byte]
                    red += pixel >> 11
                    green += pixel >> 5 & 63
                    blue += pixel & 31
            # The mean of the pixels that it covers. To pick one would leave noise and moire.
            count = rows * columns
            target[at] = red * 255 // (31 * count) + _BLACK
            target[at + 1] = green * 255 // (63 * count) + _BLACK
            target[at + 2] = blue * 255 // (31 * count) + _BLACK
            at += 3
    return at
