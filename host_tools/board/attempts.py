"""Trying each kind of code on a board until one works, whatever a wrong one does to the board."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from host_tools.board import BoardError
from host_tools.board.crashes import Crash
from host_tools.board.facts import Facts
from host_tools.board.flavours import BYTECODE, KINDS, VIPER, Flavour, flavours
from host_tools.board.link import Board, ProgramError
from host_tools.board.package import must_compile_kernels
from host_tools.board.payloads import Payload, Preparation
from host_tools.board.staging import marks, remove_mark, set_mark
from host_tools.board.trials import is_ram_short
from host_tools.compiler.targets.architectures import named
from host_tools.compiler.targets.thumb import Thumb

Result = TypeVar("Result")

_NEVER_CAME_BACK = "the board did not come back from its last trial, so it was left out this once"


@dataclass(frozen=True)
class Fallback:
    """Code that had to give way to slower code."""

    code: str
    cause: str


class Failure(BoardError):
    """Some code will not do. The board answers again."""


class TooLarge(Failure):
    """The board has too little RAM."""

    def __init__(self, payload: Payload, facts: Facts) -> None:
        self.payload, self.was_tried = payload, payload.ram <= facts.free_ram
        if self.was_tried:
            amounts = f"{facts.free_ram:,} bytes are free, and it ran out of them in the trial"
        else:
            amounts = f"it needs about {payload.ram:,} bytes and {facts.free_ram:,} are free"
        super().__init__(f"the model does not fit the board's RAM: {amounts}")


class _NoExecutableRam(Failure):
    """That of an ESP32 is too small for the machine code."""


def check_code(code: str | None) -> None:
    if code not in (None, *KINDS):
        raise ValueError(f"the code must be one of {', '.join(KINDS)}, not {code!r}")


class Attempts:
    """Goes down the flavours of `compiled` modules, or of the engine, from the kind called `code`.

    `fallbacks` has each that was given up. One that has gone wrong is not tried with another model.
    """

    def __init__(self, board: Board, facts: Facts, compiled: bool, code: str | None) -> None:
        self.fallbacks: list[Fallback] = []
        self._board, self._facts, self._compiled = board, facts, compiled
        kinds = KINDS[KINDS.index(code) if code else 0 :]
        self._flavours = [
            flavour
            for flavour in flavours(facts.takes_mpy, facts.machine)
            if flavour.kind in kinds and (compiled or not flavour.is_binary)
        ]
        if compiled and not code and (marked := marks(board)):
            for place, flavour in enumerate(self._flavours[:-1]):
                if str(flavour) in marked:
                    self.fallbacks.append(Fallback(str(flavour), _NEVER_CAME_BACK))
                    self._flavours = self._flavours[place + 1 :]
                    break

    def first_to_work(
        self,
        preparations: Callable[[Flavour], Iterable[Preparation]],
        attempt: Callable[[Preparation], Result],
    ) -> Result:
        """The result of the first attempt that raises no Failure, or else the last Failure."""
        *faster, surest = self._flavours
        for flavour in filter(self._can_run, faster):
            try:
                return _first_to_fit(preparations(flavour), attempt)
            except Failure as failure:
                if isinstance(failure, TooLarge) and not self._may_fit_otherwise(failure):
                    raise
                if not isinstance(failure, TooLarge | _NoExecutableRam):
                    self._flavours.remove(flavour)
                self.fallbacks.append(Fallback(str(flavour), str(failure)))
            except ValueError as error:  # if the model is to blame, the next will say so too
                if not flavour.is_binary:
                    raise
                self.fallbacks.append(Fallback(str(flavour), str(error)))
        return _first_to_fit(preparations(surest), attempt)

    def _can_run(self, flavour: Flavour) -> bool:
        """Some Thumb firmware has only viper, and would run a module's assembler as bytecode."""
        is_viper = self._compiled and flavour.kind == VIPER
        try:
            if is_viper and isinstance(named(str(flavour.arch)).target, Thumb):
                self._board.exec("@micropython.asm_thumb\ndef _nothing():\n    pass")
        except ProgramError:
            return False
        return True

    def _may_fit_otherwise(self, failure: TooLarge) -> bool:
        """Viper is larger than our own code. Bytecode needs no compiler, and no executable RAM."""
        facts = self._facts
        # Its MemoryError may have been for executable RAM, or have come of wrong code.
        is_odd = failure.payload.flavour.is_binary and not is_ram_short(failure.payload, facts)
        is_doubtful = failure.was_tried and (is_odd or facts.free_executable_ram is not None)
        return is_doubtful or bool(self.fallbacks) or must_compile_kernels(facts.takes_mpy)

    def check_room(self, payload: Payload) -> None:
        """Raise a Failure, before anything is copied, if a payload cannot fit."""
        if payload.ram > self._facts.free_ram:
            raise TooLarge(payload, self._facts)
        free = self._facts.free_executable_ram
        if free is not None and payload.executable_ram > free:
            raise _NoExecutableRam(
                f"it needs {payload.executable_ram:,} bytes of executable RAM, "
                f"and {free:,} are free"
            )

    @contextmanager
    def trial(self, payload: Payload) -> Iterator[None]:
        """Whatever goes wrong within becomes a Failure, if the board can be got back.

        If it cannot, a mark on the board tells the next command. A pulled cable would leave that
        too, so viper is marked only where something has gone wrong already.
        """
        board, flavour = self._board, payload.flavour
        is_suspect = flavour.is_binary or (flavour.kind == VIPER and bool(self.fallbacks))
        is_marked = is_suspect and self._compiled and set_mark(board, str(flavour))
        try:
            yield
            if is_marked:
                board.reset()  # which shows up damage to the heap, before anything is written
        except BoardError as error:
            cause = error.cause if isinstance(error, Crash) else str(error)
            if not board.recover():
                raise BoardError(_stranded(flavour, cause, is_marked)) from None
            if is_marked:
                remove_mark(board, str(flavour))
            if isinstance(error, ProgramError) and error.is_out_of_ram:
                raise TooLarge(payload, self._facts) from error
            raise Failure(cause) from error
        if is_marked:
            remove_mark(board, str(flavour))


def _first_to_fit(
    preparations: Iterable[Preparation], attempt: Callable[[Preparation], Result]
) -> Result:
    for prepare in preparations:
        try:
            return attempt(prepare)
        except TooLarge as error:
            refusal = error
    raise refusal


def _stranded(flavour: Flavour, cause: str, is_marked: bool) -> str:
    advice = "reset it or plug it in again, and repeat the command"
    if flavour.kind != BYTECODE:
        slower = f"--code {KINDS[KINDS.index(flavour.kind) + 1]}"
        advice += f", which will then leave that code out (as {slower} does)" * is_marked
        advice += f"; if the same happens, add {slower}" * (not is_marked)
    return (
        f"in the trial of {flavour}, {cause}. Nothing was installed. "
        f"The board has not come back: {advice}"
    )
