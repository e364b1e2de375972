"""Checking that the model on a board gives the desktop's bits, and timing it there.

Each check is a call that runs both here and on the board, and must print the same. The functions
go first, as a board with little RAM cannot compile much once the model is open. For the same
reason the calls are not nested: a parser's stack then has to grow.
"""

import copy
import io
import random
import struct
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

from host_tools.board import BoardError
from host_tools.board.link import Board
from host_tools.board.patterns import reading_limits
from host_tools.graph.model import GraphModel
from host_tools.learners import room_in
from host_tools.models import input_limits
from host_tools.notes import Notes
from micronn_integer import IntegerNetwork

TYPICAL_INPUTS = 4  # of each kind: floats, and whole numbers
LARGEST_WHOLE = 2**30 - 1

_VALUES_A_TIME = 128  # so that sending a long input takes little of the board's RAM
_PUSHES_A_TIME = 128  # so that no program outlasts a watchdog
_MOST_WORD_ROWS = 32

# Values are printed one by one, as a list of many may not fit.
SENDING = """
import gc
from array import array
def fill(buffer, start, kind, data):
    for value in array(kind, data):
        buffer[start] = value
        start += 1
def show(values):
    for value in values:
        print(value, end=" ")
"""
_PREDICTING = """
def predict(x):
    show(model.forward_fixed(x))
    if model.labels:
        print(model.labels.index(model.predict(x)))
"""
# Machine code reads each kind of sequence in its own way, and raises through its own frame.
_OTHER_SEQUENCES = """
def held(kind, x):
    try:
        spare = bytearray(1024)
        x = kind(x)
    except MemoryError:
        pass
    spare = None
    show(model.forward_fixed(x))
"""
_OTHER_ENTRIES = """
from math import ldexp
def in_reals(method, x):
    results = method(x)
    fixed = model.forward_fixed(x)
    for i in range(len(fixed)):
        real = ldexp(fixed[i], -model.points[i])
        error = (results if type(results) is float else results[i]) - real
        print(abs(error) > abs(real) / 1e5 + 1e-30)
def refuse():
    try:
        model.predict([])
    except ValueError:
        print("refused")
"""
_SENSING = """
def sense(readings):
    if sensor.push(readings):
        result = sensor.predict()
        print(sensor.score, result is True, [result == label for label in model.labels or ()])
        return True
def stream(start, stop, rows, channels):
    for i in range(start, stop):
        first = (i * i + i // 3) % rows * channels
        if sense(list((reals if i & 2 else wholes)[first : first + channels])):
            print(i)
            show(sensor.features())
def rest(start, stop, rows, channels):
    for i in range(start, stop):
        if sense(wholes[:channels]):
            print(i)
            show(sensor.features())
"""
LEARNING = """
def learn(x, y):
    try:
        print(model.learn(x, y))
    except ValueError:
        print("refused")
"""
_CHECKSUMS = """
def checksums():
    for part in model.parts():
        total = 0
        for value in part:
            total = total * 31 + (value >> 16) + (value & 0xFFFF) & 0xFFFFFF
        print(total)
"""
TIMING = """
import time
def measure(predict, inputs, most=1000):
    calls = 1
    while True:
        started = time.ticks_us()
        for _ in range(calls):
            answer = predict(inputs)
        spent = time.ticks_diff(time.ticks_us(), started)
        if spent > 50000 or calls > most:
            print(spent / calls)
            return answer
        calls *= 4
"""


def input_ranges(model: IntegerNetwork | GraphModel) -> list[tuple[float, float]]:
    """For each input, roughly the (low, high) that the model was scaled for."""
    if isinstance(model, GraphModel):
        return list(zip(*reading_limits(model, model.sizes[0]), strict=True))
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


def _rows_of(columns: list[list[str]]) -> list[list[str | int]]:
    """Rows that go through each column's words."""
    count = min(max(map(len, columns), default=0), _MOST_WORD_ROWS)
    return [[words[i % len(words)] if words else i for words in columns] for i in range(count)]


def _spells(notes: Notes) -> list[tuple[str, int]]:
    """Which function pushes how many readings, so that they go round the ring and are answered."""
    if not (recipe := notes.gesture):
        return [("stream", notes.window + 2 * min(notes.hop, notes.window))]
    dying_away = recipe["hold"] + (12 << recipe["slow"])
    return [("stream", recipe["longest"] // 4 + 2), ("rest", dying_away)] * 2


class Mismatch(BoardError):
    """The board's results are not the desktop's."""


def compare(expected: str, answer: str, what: str) -> None:
    """Raise Mismatch unless the desktop and the board printed the same words."""
    for ours, theirs in zip_longest(expected.split(), answer.split(), fillvalue="nothing"):
        if ours != theirs:
            raise Mismatch(
                "the board's results differ from the desktop's: "
                f"{theirs[:60]} in place of {ours}, checking {what}"
            )


def sending(name: str, values: array) -> list[str]:
    """The programs that give the board a copy of an array."""
    return [f"{name} = array({values.typecode!r}, range({len(values)}))", *_filling(name, values)]


def _filling(buffer: str, values: array) -> Iterator[str]:
    for start in range(0, len(values), _VALUES_A_TIME):
        part = values[start : start + _VALUES_A_TIME].tobytes()
        yield f"fill({buffer}, {start}, {values.typecode!r}, {part!r})"


@dataclass(frozen=True)
class Verdict:
    """What a trial found, if the board agreed throughout."""

    inputs: int  # how many known inputs there were
    passed: tuple[str, ...]  # the kinds of check
    microseconds: float  # for one prediction, from the module's or the model's own buffer


Stage = tuple[str, Callable[[], None]]  # the functions that a check calls, and the check


class Trial:
    """Compares a model on the board with one here. `passed` names what has agreed.

    `open_model` sets the board's variable `model`.
    """

    def __init__(
        self,
        board: Board,
        model: IntegerNetwork,
        open_model: Callable[[], None],
        learns: bool,
        is_ram_short: bool,
    ) -> None:
        self.inputs = known_inputs(model)
        self.passed: list[str] = []
        self._board, self._model, self._notes = board, model, Notes.of(model)
        self._desktop: dict[str, Any] = {"model": copy.deepcopy(model)}
        self._open_model, self._learns, self._is_ram_short = open_model, learns, is_ram_short
        # Garbage would push the compiling of the next call into the last large hole.
        self._tidy = "\ngc.collect()" * is_ram_short

    @property
    def _senses(self) -> bool:
        return bool(self._notes.is_streamed or self._notes.modes)

    def run(self) -> Verdict:
        self._go_through(
            [
                (_PREDICTING + _SENSING * self._senses, self._compare_answers),
                (_OTHER_SEQUENCES, self._compare_other_sequences),
                (_OTHER_ENTRIES, self._compare_other_entries),
                (TIMING, self._time),
                *self._learning_stages(),
            ]
        )
        return Verdict(len(self.inputs), tuple(self.passed), self._microseconds)

    def _learning_stages(self) -> list[Stage]:
        return [(LEARNING + _CHECKSUMS, self._compare_learning)] * self._learns

    def _go_through(self, stages: list[Stage]) -> None:
        # A board with little RAM has room for the functions of only one stage at a time.
        for group in [[stage] for stage in stages] if self._is_ram_short else [stages]:
            self._board.reset()  # earlier work has left the heap in pieces, as main.py will not
            self._run(SENDING + "".join(functions for functions, _ in group))
            self._run(f"floats = array('f', range({self._model.sizes[0]}))")
            self._open_model()
            for _, check in group:
                check()

    def _time(self) -> None:
        self._given(self.inputs[-1])
        self._microseconds = float(self._board.ask("_ = measure(model.predict, model.inputs)"))

    def _compare_answers(self) -> None:
        for x in self.inputs:
            self._run(f"predict({self._given(x)})", "predictions")
        rows = [ascii(row) for row in _rows_of(self._notes.words)]
        if rows:
            self._run("import micronn_words\nwords = micronn_words.Words(model)")
        for row in rows:
            self._run(f"show(words.encode({row}))", "words")
        if self._senses:
            confidence = 0.5 if self._model.labels else 0
            self._run(f"import micronn_sense\nsensor = micronn_sense.Sensor(model, {confidence})")
        if self._notes.is_streamed:
            self._compare_windows()
        elif self._notes.modes:
            for reading in rows or map(self._given, self.inputs):
                self._run(f"sense({reading})", "anomaly scores")

    def _compare_other_sequences(self) -> None:
        """Each call has a new input, or one that read nothing would pass."""
        floats, wholes = self.inputs[:TYPICAL_INPUTS], self.inputs[-TYPICAL_INPUTS:]
        for kind, *pair in zip(("list", "tuple", "memoryview"), floats, wholes, strict=False):
            for x in map(self._given, pair):
                self._run(f"held({kind}, {x})", "predictions")

    def _compare_other_entries(self) -> None:
        self._run("refuse()", "predictions")
        self._given(self.inputs[0])
        for method in ["forward", *["predict"] * (not self._model.labels)]:
            self._run(f"in_reals(model.{method}, floats)", "predictions")

    def _compare_windows(self) -> None:
        window, draw, rows = self._desktop["sensor"].window, random.Random(0), 5
        readings = [
            (centre + round(draw.choice((-1, 1)) * 2 ** draw.uniform(0, 17))) / 2**zoom
            for _ in range(2 * rows)
            for centre, zoom in window.scales
        ]
        self._send("reals", array("f", map(_on_every_board, readings[: len(readings) // 2])))
        self._send("wholes", array("i", map(_whole, readings[len(readings) // 2 :])))
        what = "gestures" if self._notes.gesture else "windows"
        for function, count in _spells(self._notes):
            for start in range(0, count, _PUSHES_A_TIME):
                stop = min(start + _PUSHES_A_TIME, count)
                self._run(f"{function}({start}, {stop}, {rows}, {len(window.scales)})", what)
        self._run("sensor = reals = wholes = None")

    def _compare_learning(self) -> None:
        self._teach()
        self._compare_state("learning")
        if room_in(self._model):
            label = min({*range(len(self._model.classes) + 1)} - {*self._model.classes})
            self._run(f"model.add_class({label})")
            self._run(f"learn(floats, {label})", "a new class")
            self._compare_state("a new class")

    def _compare_state(self, what: str) -> None:
        self._run("checksums()", what)

    def _teach(self) -> None:
        """A few lessons, which change the model in the board's RAM and not its file."""
        for row in self.inputs[0], self.inputs[-1]:  # which fills `floats` and `inputs`
            self._given(row)
        for i, other in enumerate(self.inputs[:TYPICAL_INPUTS] + self.inputs[-TYPICAL_INPUTS:]):
            x = "model.inputs" if i % 2 else "floats"
            self._run(f"learn({x}, {self._answer(i // 2, other)})", "learning")

    def _answer(self, number: int, other: array) -> str:
        """An expression for a y: that label, or the answer to another input, which is in range."""
        if labels := self._model.labels:
            return f"model.labels[{number % len(labels)}]"
        self._send("target", array("f", map(_on_every_board, self._model.forward(other.tolist()))))
        return "target"

    def _given(self, x: array) -> str:
        """Put an input in the buffer for its kind of number, and return that buffer's name."""
        buffer = "floats" if x.typecode == "f" else "model.inputs"
        for program in _filling(buffer, x):
            self._run(program)
        return buffer

    def _send(self, name: str, values: array) -> None:
        for program in sending(name, values):
            self._run(program)

    def _run(self, program: str, what: str = "") -> None:
        self._desktop["print"] = partial(print, file=(printed := io.StringIO()))
        exec(program, self._desktop)
        self._expect(printed.getvalue(), program, what)

    def _expect(self, expected: str, program: str, what: str = "") -> None:
        compare(expected, self._board.exec(program + self._tidy), what or "inputs")
        if what and what not in self.passed:
            self.passed.append(what)
