"""A compiled learner's files, which are the engine's. Only the numbers in them differ."""

import os
import struct
from array import array
from math import ldexp

from host_tools.compiler.runtime.lessons import take_rate
from micronn import HEADER, checksum
from micronn_integer import live_classes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    rate: float = 0
    labels: Any = ...
    classes: Any = ...
    memory: Any = ...
    _numbers: Any = ...
    _weights: Any = ...
    _fine_weights: Any = ...
    _rates: Any = ...

    LESSON = WEIGHTS = 0  # how many of the numbers, and of the weights, a file has
    FROZEN = EXTRAS = 0  # the latter of its flags
    FIXED: Any = ...  # the starts and stops of the numbers that the code depends on
    FIELDS = b""  # the text before the labels
    TEXT = b""  # all of it, up to the first placeholder if there is room
    TAIL = b""  # the paces and the spare bits
    HAS_ROOM = HAS_FINE_WEIGHTS = False


def write(path: str) -> None:
    """It stands in for the engine's, in the engine's own `save`, and so does `fault`."""
    take_rate(False)
    text = text_now() if HAS_ROOM else TEXT
    extras, taken = EXTRAS + 2 * (rate > _rates[1]), ldexp(_numbers[2], -13 - _numbers[3])
    flags = (extras << 26) + len(memory)
    header = struct.pack(
        HEADER, 3 if extras else 1, 16, FROZEN, _numbers[0], flags, len(text), taken
    )
    file = open(path, "w+b")  # noqa: SIM115 - closed before it is removed
    try:
        with file:
            weights = memoryview(_weights)[:WEIGHTS]
            for part in b"\x89UNN", header, text, _numbers[:LESSON], weights, memory, TAIL:
                file.write(part)
            if HAS_FINE_WEIGHTS:
                file.write(_fine_weights)
            file.write(checksum(file, file.seek(0, 1)))
            if hasattr(os, "fsync"):
                file.flush()
                os.fsync(file)
    except OSError:
        os.remove(path)
        raise


def fault(path: str) -> "Any":
    """Why the file cannot be read, as an exception, or None if it is whole."""
    try:
        with open(path, "rb") as file:
            if checksum(file, file.seek(0, 2) - 4) != file.read(4):  # read() takes a large buffer
                raise ValueError("%s is damaged or truncated" % path)
    except (OSError, ValueError) as error:
        return error


def restore(path: "Any") -> None:
    """If a save was cut short, its spare stands in. Nothing changes unless the file is ours."""
    global memory, rate
    path = str(path)
    error = fault(path)
    if error:
        path += ".new"
        if fault(path):
            raise error
    with open(path, "rb") as file:
        version, bits, _, _, flags, size, _ = struct.unpack(HEADER, file.read(27)[4:])
        text, words, start = file.read(size), flags & 0x3FFFFFF, 27 + size
        is_ours = version < 4 and bits == 16 and flags >> 26 & ~2 == EXTRAS
        for first, stop in FIXED:
            file.seek(start + 4 * first)
            is_ours &= file.read(4 * (stop - first)) == bytes(_numbers[first:stop])
        file.seek(start + 4 * (LESSON + words) + 2 * WEIGHTS)
        is_ours &= file.read(len(TAIL)) == TAIL
        if HAS_FINE_WEIGHTS:
            is_ours &= file.read(2 * WEIGHTS) == bytes(_fine_weights)
        if not (is_ours and (text.startswith(TEXT) if HAS_ROOM else text == TEXT)):
            raise ValueError("%s is another model's" % path)
        if words != len(memory):
            memory = array("i", range(words))
        file.seek(start)
        for part in _numbers[:LESSON], memoryview(_weights)[:WEIGHTS], memory:
            file.readinto(part)
    if HAS_ROOM:
        take_labels(text)
    rate = ldexp(_numbers[2], -13 - _numbers[3])
    if not flags >> 27 & 1:  # whatever saved it had taken this rate
        _rates[1] = max(_rates[1], 1.01 * rate)


def text_now() -> bytes:
    names = ["'" + label if isinstance(label, str) else str(label) for label in classes]
    return FIELDS + "\0".join(names).encode()


def take_labels(text: bytes) -> None:
    names = text.decode().split("\0")[3:]
    classes[:] = [name[1:] if name[:1] == "'" else int(name) for name in names]
    labels[:] = classes[: live_classes(classes)]
