"""`micronn bench`: every form of a model, timed on a board."""

import random
from array import array
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from numpy.typing import ArrayLike

import micronn
from host_tools.board import entries
from host_tools.board.attempts import Attempts, Fallback, TooLarge, check_code
from host_tools.board.entries import Entry, Plan
from host_tools.board.facts import Facts
from host_tools.board.flavours import BYTECODE, Flavour
from host_tools.board.installation import File, send
from host_tools.board.link import Board, ProgramError, connect
from host_tools.board.package import SLIM, package, sources
from host_tools.board.payloads import (
    Destination,
    Payload,
    Preparation,
    check_weights_file,
    preparations,
)
from host_tools.board.staging import STAGING, clear_staging, remove_staged, run_staged
from host_tools.board.trials import code_of, verify
from host_tools.graph.model import GraphModel, as_rows
from host_tools.graph.tensors import Reals
from host_tools.learners import BoardModel, open_whole, why_it_cannot_learn, without_room
from host_tools.models import Model, ModelSource, integer_form, model_bytes
from host_tools.notes import Notes
from host_tools.transfer import Transfer, split

STANDARD_SHAPES = ([4, 6, 3], [64, 32, 10])

_MODULE, _MODEL_FILE = "compiled", "model.unn"
_HAS_ULAB = "try:\n import ulab\n print(True)\nexcept ImportError:\n print(False)"
_WEIGHING = "ram = 0\nram = timing.free()\n{opening}ram -= timing.free()\n"


@dataclass(frozen=True)
class Timing:
    shape: str
    form: str
    code: str  # as in a Deployment
    ram: int  # bytes that opening the model took, with the add-ons that it loaded and any window
    method: str
    given: str  # the kind of input, if it takes one
    microseconds: float  # a call
    garbage: int  # bytes a call
    fills_heap: bool  # whether the garbage is more than that, as there was no more room for it

    @property
    def work(self) -> str:
        return f"{self.method}({self.given})"


@dataclass(frozen=True)
class Benchmark:
    port: str
    facts: Facts
    timings: list[Timing] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)  # the forms or entries that had no RAM
    fallbacks: list[Fallback] = field(default_factory=list)  # as in a Deployment


def bench(
    model: ModelSource | None = None,
    port: str | None = None,
    progress: Callable[[str], None] | None = None,
    *,
    x: ArrayLike | None = None,
    learn: bool = False,
    weights_file: bool | None = None,
    code: str | None = None,
) -> Benchmark:
    """Time each form of `model`, or of two standard shapes. The board's files stay as they are.

    `x` is the input, on which a graph's time depends; by default it is noise. Each integer form is
    sent and verified as by `deploy`, given the same `weights_file` and `code`. A network that
    can learn is timed as a compiled learner too, and a graph is if `learn` says so.
    """
    if x is not None and not model:
        raise ValueError("an input is for a model: name the model too")
    models = [open_whole(model)] if model else list(map(untrained, STANDARD_SHAPES))
    check_weights_file(models[0], weights_file)
    check_code(code)
    integer = integer_form(models[0])
    transfer = split(integer) if learn and isinstance(integer, GraphModel) else None
    row = None if x is None else as_rows([x], integer.sizes[0], "input")[0].astype(float)
    with connect(port) as board:
        board.reset()
        session = _Session(board, code, progress or (lambda _: None))
        clear_staging(board)
        try:
            board.exec(f"import os\nos.mkdir({STAGING!r})")
            if isinstance(integer, GraphModel):
                session.time_graph(integer, transfer, row, weights_file)
            else:
                for net in models:
                    session.time_network(net, row)
        finally:
            with suppress(OSError):  # the cable may be out
                board.reset()
                clear_staging(board)
    return session.result


def untrained(sizes: list[int]) -> micronn.Network:
    """A ReLU classifier with random weights, calibrated for readings from 0 to 100."""
    draw = random.Random(0).uniform
    xs = [[draw(0, 100) for _ in range(sizes[0])] for _ in range(20)]
    return micronn.Network(sizes).fit(xs, [0] * len(xs), steps=0)


class _Shelf:
    """The staging folder as a Destination. What the next form needs too is not sent again."""

    def __init__(self, board: Board, show: Callable[[str], None]) -> None:
        self._board, self._show = board, show
        self._files: dict[str, bytes] = {}

    def has_sent(self, module: str) -> bool:
        return False

    def module_files(self, sources: dict[str, str], mpy: int) -> list[File]:
        return [File(*package(module, text, mpy), text) for module, text in sources.items()]

    def stock(self, files: Iterable[File], retired: Iterable[str]) -> None:
        changed = [file for file in files if self._files.get(file.name) != file.data]
        stale = {name for file in changed for name in file.names}  # source would hide an .mpy
        stale |= {module + suffix for module in retired for suffix in (".py", ".mpy")}
        remove_staged(self._board, stale & self._files.keys())
        self._files = {name: data for name, data in self._files.items() if name not in stale}
        for file in changed:
            self._show(f"Sending {file.name}")
            send(self._board, file)
            self._files[file.name] = file.data


class _Session:
    def __init__(self, board: Board, code: str | None, show: Callable[[str], None]) -> None:
        self._board, self._facts, self._show = board, board.facts(), show
        self._shelf = _Shelf(board, show)
        self._modules = Attempts(board, self._facts, True, code)
        self._engine = Attempts(board, self._facts, False, code)
        self._floats = Attempts(board, self._facts, False, BYTECODE)
        self.result = Benchmark(board.port, self._facts)

    def time_graph(
        self,
        model: GraphModel,
        transfer: Transfer | None,
        x: Reals | None,
        weights_file: bool | None,
    ) -> None:
        plan = self._board.meanwhile(lambda: entries.of_graph(model, x))
        self._time_integers(f"{model.bits}-bit compiled", model, plan, True, weights_file)
        if transfer:
            plan = entries.of_transfer(transfer, plan)
            self._time_integers(f"{model.bits}-bit learner", transfer, plan, True, weights_file)

    def time_network(self, net: Model, x: Reals | None) -> None:
        has_engine = not Notes.of(net).sound
        if isinstance(net, micronn.Network) and has_engine:
            self._time_floats("float", partial(_float_form, net), entries.of_network(net, x))
        for bits in [net.bits] if net.bits else [16, 8]:
            integer = integer_form(net, bits)
            if has_engine:
                self._time_integers(f"{bits}-bit", integer, entries.of_network(integer, x), False)
            plan = entries.of_network(integer, x, compiled=True)
            self._time_integers(f"{bits}-bit compiled", without_room(integer), plan, True)
            if not why_it_cannot_learn(integer):
                plan = entries.of_learner(integer, x)
                self._time_integers(f"{bits}-bit learner", integer, plan, True, learn=True)
        if isinstance(net, micronn.Network) and self._board.ask(_HAS_ULAB):
            plan = entries.of_ulab(net, x)
            self._time_floats("ulab", partial(_ulab_form, net, entries.sample(net, x)), plan)

    def _time_floats(
        self, form: str, prepare: Callable[[Flavour, Destination], Payload], plan: Plan
    ) -> None:
        self._time(self._floats, lambda flavour: [partial(prepare, flavour)], form, plan, None)

    def _time_integers(
        self,
        form: str,
        model: BoardModel,
        plan: Plan,
        compiled: bool,
        weights_file: bool | None = None,
        learn: bool = False,
    ) -> None:
        name = _MODULE if compiled else _MODEL_FILE
        ways = partial(
            preparations, self._board, self._facts, model, name, compiled, weights_file, learn=learn
        )
        self._time(self._modules if compiled else self._engine, ways, form, plan, model)

    def _time(
        self,
        attempts: Attempts,
        ways: Callable[[Flavour], Iterable[Preparation]],
        form: str,
        plan: Plan,
        verified_against: BoardModel | None,
    ) -> None:
        def attempt(prepare: Preparation) -> Benchmark:
            payload = prepare(self._shelf)
            attempts.check_room(payload)
            timing = self._shelf.module_files(sources(["timing"]), payload.flavour.mpy)
            self._shelf.stock([*payload.files, *timing, *plan.files], payload.retired)
            with attempts.trial(payload):
                if verified_against:
                    self._show(f"Verifying {plan.shape}, {form}")
                    verify(self._board, self._facts, verified_against, payload, _staged)
                return self._measure(payload, form, plan)

        result = self.result
        try:
            found = attempts.first_to_work(ways, attempt)
        except TooLarge:
            result.too_large.append(f"{plan.shape}, {form}")
        else:
            result.timings.extend(found.timings)
            result.too_large.extend(found.too_large)
        result.fallbacks[:] = dict.fromkeys([*result.fallbacks, *attempts.fallbacks])

    def _measure(self, payload: Payload, form: str, plan: Plan) -> Benchmark:
        board, found = self._board, Benchmark(self._board.port, self._facts)
        board.reset()
        # The engine itself does not count towards a model's RAM.
        imports = "import timing\n" + "import micronn\n" * ("micronn" in payload.modules)
        opening = _WEIGHING.format(opening=payload.opening(_staged) + plan.opening)
        run_staged(board, imports + opening + plan.setup, ["timing", *payload.modules])
        code, ram = code_of(board, payload), board.ask("print(ram)")
        form += " to bytecode" * (code == BYTECODE and _MODULE in payload.modules)
        form += ", weights in a file" * bool(payload.weights_file)
        for entry in plan.entries:
            self._show(f"Timing {plan.shape}, {form}, {entry}")
            if figures := self._figures(entry):
                timing = Timing(plan.shape, form, code, ram, entry.method, entry.given, *figures)
                found.timings.append(timing)
            else:
                found.too_large.append(f"{plan.shape}, {form}, {entry}")
        return found

    def _figures(self, entry: Entry) -> tuple[float, int, bool] | None:
        """None if the board has no RAM for that input."""
        self._board.exec("x = None\ntiming.free()")
        try:
            return self._board.ask(entry.program)
        except ProgramError as error:
            if not error.is_out_of_ram:
                raise
            return None


def _staged(name: str) -> str:
    return f"{STAGING}/{name}"


def _float_form(net: micronn.Network, flavour: Flavour, shelf: Destination) -> Payload:
    opening = f"model = micronn.load({_staged(_MODEL_FILE)!r})\n"
    return _in_floats("micronn", File(_MODEL_FILE, model_bytes(net)), opening, flavour, shelf)


def _ulab_form(net: micronn.Network, x: Reals, flavour: Flavour, shelf: Destination) -> Payload:
    numbers = (w for rows, biases in net.get_weights() for row in [*rows, biases] for w in row)
    weights = File("weights", array("f", numbers).tobytes())
    arguments = _staged(weights.name), net.sizes, net.activations, x.tolist()
    opening = f"import with_ulab\nmodel = with_ulab.Model{arguments}\n"
    return _in_floats("with_ulab", weights, opening, flavour, shelf)


def _in_floats(
    module: str, data: File, opening: str, flavour: Flavour, shelf: Destination
) -> Payload:
    return Payload(
        flavour=flavour,
        files=[*shelf.module_files(sources([module]), flavour.mpy), data],
        ram=len(data.data),  # at the least
        executable_ram=0,
        opening=lambda _: opening,
        retired=(SLIM,),
        native="False",
    )
