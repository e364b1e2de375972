# What `micronn bench` runs on a board for a compiled graph, a way in at a time.

from array import array

import timing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def open_model(name: str, path: str, *coding: "tuple[float, ...]") -> None:
    # The file has the input's codes, which stand for (code - zero) * scale.
    global model, ram, scales, zeros
    before = timing.free()
    model = __import__(name)
    ram = before - timing.free()
    scales, zeros = coding
    with open(path, "rb") as file:
        file.readinto(model.codes)


def _filled(x: "Any", number: "Any") -> "Any":
    for i in range(len(x)):
        x[i] = number((model.codes[i] - zeros[i % len(zeros)]) * scales[i % len(scales)])
    return x


def _whole(value: float) -> int:
    return max(-0x3FFFFFFF, min(round(value), 0x3FFFFFFF))


def _given(kind: str) -> "Any":
    count = len(model.codes)
    if kind == "bytes":
        return _filled(bytearray(count), lambda value: max(0, min(_whole(value), 255)))
    if kind == "inputs":
        return _filled(model.inputs, _whole)
    if kind == "integers":
        return _filled([0] * count, _whole)
    if kind == "floats":
        return _filled([0] * count, float)
    if kind == "array of floats":
        return _filled(array("f", range(count)), float)
    return model.codes


def run(method: str, kind: str) -> None:
    timing.free()
    function, x = getattr(model, method), _given(kind)
    timing.report("%s(%s)" % (method, kind), [lambda: function(x)], ram)


model: "Any" = None
ram = 0
scales: "tuple[float, ...]" = ()
zeros: "tuple[float, ...]" = ()
