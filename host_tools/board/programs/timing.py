# What `micronn bench` runs on a board: the clock, and an input in each kind of sequence.

import gc
import time
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Work = Callable[[], object]

_LEAST_MICROSECONDS = 20000
_LONG_MICROSECONDS = 1000000
_MOST_CALLS = 1000


def free() -> int:
    gc.collect()
    return gc.mem_free()


def _spent(works: "list[Work]", rounds: int) -> int:
    started = time.ticks_us()
    for _ in range(rounds):
        for work in works:
            work()
    return time.ticks_diff(time.ticks_us(), started)


def _garbage(work: "Work") -> "tuple[int, bool]":
    # The bytes that a call leaves, and whether those are all that it could get without collecting.
    before = free()
    gc.disable()
    try:
        work()
        return max(before - gc.mem_free(), 0), False
    except MemoryError:
        gc.enable()
        return before, True
    finally:
        gc.enable()


def report(works: "list[Work]") -> None:
    # The mean over `works` in turn, collections included, less the cost of an empty lambda.
    rounds, spent = 1, _spent(works, 1)
    garbage, fills_heap = _garbage(works[0])  # not before: a first call may set something up
    while rounds * len(works) < _MOST_CALLS and spent < _LEAST_MICROSECONDS:
        rounds *= 4
        spent = _spent(works, rounds)
    if spent < _LONG_MICROSECONDS:  # again, with the heap in its steady state
        spent = _spent(works, rounds)
    spent -= _spent([lambda: None] * len(works), rounds)
    print(repr((spent / rounds / len(works), garbage, fills_heap)))


class Sample:
    # Its readings are (value - zero) * scale, as a graph's are of its codes.

    def __init__(self, values: "Any", scales: "Any" = (1,), zeros: "Any" = (0,)) -> None:
        self.values, self.scales, self.zeros, self.count = values, scales, zeros, len(values)

    def _filled(self, x: "Any", number: "Callable[[float], float]") -> "Any":
        scales, zeros = self.scales, self.zeros
        for i in range(self.count):
            x[i] = number((self.values[i] - zeros[i % len(zeros)]) * scales[i % len(scales)])
        return x

    def floats_in(self, x: "Any") -> "Any":
        return self._filled(x, float)

    def wholes_in(self, x: "Any") -> "Any":
        return self._filled(x, lambda value: max(-0x3FFFFFFF, min(round(value), 0x3FFFFFFF)))

    def octets(self) -> "Any":
        return self._filled(bytearray(self.count), lambda value: max(0, min(round(value), 255)))

    def array(self, kind: str) -> "Any":
        return array(kind, range(self.count))


def read(path: str, buffer: "Any", *coding: "Any") -> Sample:
    with open(path, "rb") as file:
        file.readinto(buffer)
    return Sample(buffer, *coding)


def read_floats(path: str, count: int) -> Sample:
    return read(path, array("f", range(count)))


def push_noise(sensor: "Any") -> None:
    channels = range(len(sensor.window.scales))
    for i in range(sensor.window.size):
        sensor.push([(i + channel) ** 2 * 7919 % 201 - 100 for channel in channels])
