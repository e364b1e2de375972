"""Checking that a compiled graph gives the desktop's codes on a board, and timing it there."""

from array import array
from collections.abc import Callable, Iterator

import numpy as np

from host_tools.board import patterns
from host_tools.board.link import Board
from host_tools.board.verification import LARGEST_WHOLE, SENDING, TIMING, Verdict, compare, sending
from host_tools.compiler.program import MOST_INPUTS
from host_tools.graph.model import GraphModel
from host_tools.graph.running import multiply_adds

_WAYS_IN = 4  # codes, bytes, whole numbers and floats: each is checked, however long that takes
_MICROSECONDS = 3_000_000  # for the further checks
_LAZY_MICROSECONDS = 100  # for each reading that `Lazily` gives, on a slow board
_MULTIPLY_ADDS_TO_TIME = 1_000_000  # which any board's clock resolves
_SLOWEST_MULTIPLY_ADD = 1e-4  # seconds, in bytecode
_MACHINE_CODE_GAIN = 20  # at least

# Each function gives the pattern, over and over, in one kind of sequence. Where RAM is too short
# for a buffer, `Lazily` stands in, and a bytearray shares the memory of `codes` if it can.
_REPEATING = """
class Lazily:
    def __len__(self):
        return len(model.codes)
    def __getitem__(self, i):
        if i >= len(model.codes):
            raise IndexError
        if not i & 1023:
            feed()
        return pattern[i % len(pattern)]
def within(x):
    source, period = list(pattern) if type(x) is list else pattern, len(pattern)
    for i in range(len(x)):
        x[i] = source[i % period]
    return x
def as_bytes():
    try:
        import uctypes
        return within(uctypes.bytearray_at(uctypes.addressof(model.codes), len(model.codes)))
    except ImportError:
        return if_room(bytearray)
def as_list():
    return if_room(lambda count: [0] * count)
def as_singles():
    return if_room(lambda count: array("f", range(count)))
def if_room(make):
    try:
        return within(make(len(model.codes)))
    except MemoryError:
        return Lazily()
"""


def patience(model: GraphModel, is_native: bool) -> float:
    """The seconds that a prediction might take on the slowest board."""
    return _SLOWEST_MULTIPLY_ADD * _multiply_adds(model) / (_MACHINE_CODE_GAIN if is_native else 1)


def _multiply_adds(model: GraphModel) -> int:
    return sum(map(multiply_adds, model.graph.operations))


class GraphTrial:
    """Compares a graph's module on the board with the graph here.

    `open_model` sets the board's variable `model`. A program makes one prediction at most, or
    quick ones, so that a watchdog can be fed in between. It is fed during a long input too.
    """

    def __init__(
        self,
        board: Board,
        model: GraphModel,
        open_model: Callable[[], None],
        method: str = "forward_fixed",  # which gives the graph's output codes
    ) -> None:
        self._board, self._model, self._open_model, self._method = board, model, open_model, method
        self._checks = board.meanwhile(lambda: list(_checks(model)))

    def run(self) -> Verdict:
        board, model = self._board, self._model
        board.reset()  # earlier work has left the heap in pieces, as main.py will not
        board.exec(f"{SENDING}{_REPEATING}{TIMING}feed = {board.feeder or 'int'}")
        self._open_model()
        self._compare(*self._checks[0])
        microseconds = self._time(self._checks[0][2])
        checks, left = self._checks[1:_WAYS_IN], float(_MICROSECONDS)
        for check in self._checks[_WAYS_IN:]:
            cost = microseconds + _LAZY_MICROSECONDS * model.sizes[0] * (check[1] == "Lazily()")
            if cost <= left:
                checks.append(check)
                left -= cost
        for check in checks:
            self._compare(*check)
        return Verdict(1 + len(checks), ("predictions",), microseconds)

    def first_pattern(self) -> np.ndarray:
        """Leave its codes in the open module's `codes`, and return the whole input."""
        self._compare(*self._checks[0])
        return patterns.repeated(self._model, self._checks[0][2][None])[0]

    def _time(self, readings: np.ndarray) -> float:
        """Of `predict`, whose label is checked too. `codes` holds these readings."""
        self._board.exec("gc.collect()")
        calls = min(_MULTIPLY_ADDS_TO_TIME // max(_multiply_adds(self._model), 1), 1000)
        microseconds = self._board.ask(f"answer = measure(model.predict, model.codes, {calls})")
        if labels := self._model.labels:
            label = self._model.predict(patterns.repeated(self._model, readings[None])[0])
            answer = self._board.exec("print(model.labels.index(answer))")
            compare(str(labels.index(label)), answer, "the label")
        self._board.exec("answer = None")
        return microseconds

    def _compare(self, what: str, given: str, readings: np.ndarray) -> None:
        model = self._model
        values = patterns.codes_of(model, readings) if what == "codes" else readings
        pattern = array("f" if values.dtype.kind == "f" else "i", values.tolist())
        for program in sending("pattern", pattern):
            self._board.exec(f"{program}\ngc.collect()")
        codes = model.forward_fixed(patterns.repeated(model, readings[None])[0])
        answer = self._board.exec(f"show(model.{self._method}({given}))\ngc.collect()")
        compare(" ".join(map(str, codes)), answer, f"an input of {what}")


def _checks(model: GraphModel) -> Iterator[tuple[str, str, np.ndarray]]:
    """(its name, the board's expression for the input, a pattern), with each way in soon."""
    reals = iter(patterns.real_patterns(model, 4))
    (octets,) = patterns.whole_patterns(model, 1, 0, 255)
    wholes = iter(patterns.whole_patterns(model, 3, -LARGEST_WHOLE, LARGEST_WHOLE))
    yield "codes", "within(model.codes)", (first := next(reals))
    yield "bytes", "as_bytes()", octets
    yield "whole numbers", "as_list()", next(wholes)
    yield "floats", "as_list()", next(reals)
    yield "floats", "as_singles()", next(reals)
    yield "codes", "within(model.codes)", next(reals)
    yield "whole numbers", "Lazily()", next(wholes)
    yield "floats", "Lazily()", first
    given = "within(model.inputs)" if model.sizes[0] <= MOST_INPUTS else "as_list()"
    yield "whole numbers", given, (last := next(wholes))
    places = np.arange(len(last))
    yield "extremes", "as_list()", np.where(places % 3, last, LARGEST_WHOLE * (-1) ** places)
