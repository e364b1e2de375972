"""Checking that the model on a board gives the desktop's bits, and timing it there."""

import random
import struct
from array import array

import micronn_sense
from host_tools.board import BoardError
from host_tools.board.link import Board
from host_tools.models import input_limits
from host_tools.notes import Notes
from micronn_integer import IntegerNetwork

TYPICAL_INPUTS = 4  # of each kind: floats, and whole numbers
LARGEST_WHOLE = 2**30 - 1

_VALUES_A_TIME = 128  # so that sending a long input takes little of the board's RAM

_STREAM = """
sensor = micronn_sense.Sensor(model)
for i in range({count}):
    sensor.push([(i + channel) ** 2 * 37 % 1001 - 500 for channel in range({channels})])
sensor.predict()
result = list(sensor.features()), sensor.score
"""

_TIMING = """
import time
def measure(predict, inputs):
    calls = 1
    while True:
        started = time.ticks_us()
        for _ in range(calls):
            predict(inputs)
        spent = time.ticks_diff(time.ticks_us(), started)
        if spent > 50000 or calls > 1000:
            return spent / calls
        calls *= 4
print(measure(model.predict, model.inputs))
"""


def input_ranges(model: IntegerNetwork) -> list[tuple[float, float]]:
    """For each input, roughly the (low, high) that the model was scaled for."""
    return input_limits(model, 0.5)  # an input saturates at about twice the reach of its data


def known_inputs(model: IntegerNetwork) -> list[array]:
    """Inputs for both of the engine's ways in, floats and whole numbers, and the extremes."""
    ranges, draw = input_ranges(model), random.Random(0).uniform
    rows = [[draw(low, high) for low, high in ranges] for _ in range(2 * TYPICAL_INPUTS)]
    extremes = [[sign * LARGEST_WHOLE] * len(ranges) for sign in (1, -1)]
    floats = [array("f", map(_on_every_board, row)) for row in rows[:TYPICAL_INPUTS]]
    return floats + [array("i", map(_whole, row)) for row in extremes + rows[TYPICAL_INPUTS:]]


def _on_every_board(value: float) -> float:
    """Drop the two bits that the 30-bit floats of some ports cannot hold."""
    (bits,) = struct.unpack("<I", struct.pack("<f", value))
    return struct.unpack("<f", struct.pack("<I", bits & ~3))[0]


def _whole(value: float) -> int:
    return max(-LARGEST_WHOLE, min(round(value), LARGEST_WHOLE))


def compare(board: Board, model: IntegerNetwork) -> int:
    """Check the board's variable `model` against `model`. Returns the number of inputs tried."""
    inputs = known_inputs(model)
    board.exec("from array import array\nfloats = array('f', model.inputs)")
    for x in inputs:
        buffer = "floats" if x.typecode == "f" else "model.inputs"
        for start in range(0, len(x), _VALUES_A_TIME):
            part = x[start : start + _VALUES_A_TIME]
            values = f"array({x.typecode!r}, {part.tobytes()!r})"
            board.exec(f"for i, value in enumerate({values}): {buffer}[{start} + i] = value")
        # Printed one by one, as a list of many outputs may not fit.
        answer = board.ask(f"for value in model.forward_fixed({buffer}): print(value, end=',')")
        expected = tuple(model.forward_fixed(x.tolist()))
        _check_same(answer, expected)
    return len(inputs)


def compare_sensor(board: Board, model: IntegerNetwork) -> None:
    """Check the features and the anomaly score that the board makes of a known stream."""
    notes = Notes.of(model)
    program = _STREAM.format(count=notes.window or 1, channels=notes.readings(model))
    desktop = {"micronn_sense": micronn_sense, "model": model}
    exec(program, desktop)
    _check_same(board.ask(program + "print(result)"), desktop["result"])


def _check_same(answer: object, expected: object) -> None:
    if answer != expected:
        raise BoardError(
            "the board's results differ from the desktop's, so the model was not installed: "
            f"{str(answer)[:60]} in place of {str(expected)[:60]}"
        )


def microseconds_per_prediction(board: Board) -> float:
    """Time `model.predict(model.inputs)` by the board's own clock."""
    return float(board.ask(_TIMING))
