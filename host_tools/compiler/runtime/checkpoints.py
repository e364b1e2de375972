"""A compiled learner's files, which are the engine's. Only the numbers in them differ."""

import os
import struct
from array import array
from math import ldexp

from host_tools.compiler.runtime.lessons import store_rate
from micronn import HEADER, Model, checksum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    rate: float = 0
    memory: Any = ...
    _numbers: Any = ...
    _weights: Any = ...
    _tail: Any = ...  # the parts of a file that come after `memory`
    _rates: Any = ...

    LESSON = WEIGHTS = 0  # how many of the numbers, and of the weights, a file has
    FROZEN = EXTRAS = 0  # the latter of its flags
    FIXED: Any = ...  # the starts and stops of the numbers that the code depends on
    TEXT = b""

save_safely = Model.save  # which calls `write` and `fault` in place of the engine's


def text() -> bytes:
    return TEXT


def takes(text: bytes, is_sure: bool) -> bool:
    """Whether this is our text. A learner with room takes its labels, once it `is_sure`."""
    return text == TEXT


def parts() -> "Any":
    return _numbers[:LESSON], memoryview(_weights)[:WEIGHTS], memory


def save(path: "Any") -> None:
    store_rate()
    save_safely(None, path)  # type: ignore[arg-type]


def write(x: None, path: str) -> None:
    extras, ours = EXTRAS + 2 * (rate > _rates[2]), text()
    flags, stored = (extras << 26) + len(memory), ldexp(_numbers[2], -13 - _numbers[3])
    header = struct.pack(
        HEADER, 3 if extras else 1, 16, FROZEN, _numbers[0], flags, len(ours), stored
    )
    file = open(path, "w+b")  # noqa: SIM115 - closed before it is removed
    try:
        with file:
            for part in (b"\x89UNN", header, ours) + parts() + _tail:
                file.write(part)
            file.write(checksum(file, file.seek(0, 1)))
    except OSError:
        os.remove(path)
        raise


def fault(path: str) -> "Any":
    """Why the file cannot be read, as an exception, or None if it is whole."""
    try:
        with open(path, "rb") as file:
            if checksum(file, file.seek(0, 2) - 4) != file.read():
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
        theirs, words = file.read(size), flags & 0x3FFFFFF
        is_ours = version < 4 and bits == 16 and flags >> 26 & ~2 == EXTRAS and takes(theirs, False)
        for start, stop in FIXED:
            file.seek(27 + size + 4 * start)
            is_ours = is_ours and file.read(4 * (stop - start)) == bytes(_numbers[start:stop])
        file.seek(27 + size + 4 * (LESSON + words) + 2 * WEIGHTS)
        if not is_ours or file.read()[:-4] != b"".join(map(bytes, _tail)):
            raise ValueError("%s is another model's" % path)
        if words != len(memory):
            memory = array("i", range(words))
        file.seek(27 + size)
        for part in parts():
            file.readinto(part)
    takes(theirs, True)
    _rates[1] = rate = ldexp(_numbers[2], -13 - _numbers[3])
    _rates[2] = rate / 2 if flags >> 27 & 1 else max(_rates[2], 1.01 * rate)
