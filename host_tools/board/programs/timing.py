# What `micronn bench` runs on a board: each function prints a row for each thing that it times.

import gc
import time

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


def report(name: str, works: "list[Work]", ram: int) -> None:
    # The mean over `works` in turn, collections included, less the cost of an empty lambda.
    garbage, fills_heap = _garbage(works[0])
    rounds, spent = 1, _spent(works, 1)
    while rounds * len(works) < _MOST_CALLS and spent < _LEAST_MICROSECONDS:
        rounds *= 4
        spent = _spent(works, rounds)
    if spent < _LONG_MICROSECONDS:  # again, with the heap in its steady state
        spent = _spent(works, rounds)
    spent -= _spent([lambda: None] * len(works), rounds)
    print(repr((name, spent / rounds / len(works), garbage, ram, fills_heap)))


def _lesson(y: "Any") -> "Work":
    if hasattr(model, "inputs"):
        return lambda: model.learn(model.inputs, y)
    return lambda: model.learn(floats, y)


def run(opening: "Callable[[], Any]", whole: "list[int]", answers: "Any") -> None:
    # Time the model that `opening` gives, through each of the methods that it has.
    global model, readings, floats
    readings, floats = whole, [value + 0.5 for value in whole]
    before = free()
    model = opening()
    ram = before - free()
    if hasattr(model, "inputs"):
        for i, value in enumerate(whole):
            model.inputs[i] = value
        report("predict(inputs)", [lambda: model.predict(model.inputs)], ram)
        report("forward_fixed(inputs)", [lambda: model.forward_fixed(model.inputs)], ram)
        report("forward(inputs)", [lambda: model.forward(model.inputs)], ram)
        report("predict(integers)", [lambda: model.predict(readings)], ram)
    report("predict(floats)", [lambda: model.predict(floats)], ram)
    if answers:
        # The answers disagree, so that the error never dies away and lets a step skip its work.
        report("learn", [_lesson(y) for y in answers], ram)


def sense() -> None:
    # Time the window of the model that `run` opened, on noise.
    global sensor, readings
    before = free()
    sensor = __import__("micronn_sense").Sensor(model)
    ram = before - free()
    channels = range(len(sensor.window.scales))
    for i in range(sensor.window.size):
        readings = [(i + channel) ** 2 * 7919 % 201 - 100 for channel in channels]
        sensor.push(readings)
    report("sensor.predict()", [lambda: sensor.predict()], ram)
    report("sensor.push(integers)", [lambda: sensor.push(readings)], ram)


# Globals, as in a user's main.py.
model: "Any" = None
sensor: "Any" = None
readings: "Any" = None
floats: "Any" = None
