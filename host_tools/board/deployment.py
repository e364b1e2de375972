"""`micronn deploy`: putting a model on a board."""

import keyword
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any

from host_tools.board import BoardError
from host_tools.board.footprint import footprint
from host_tools.board.graph_verification import GraphTrial
from host_tools.board.installation import STAGING, FileProgress, Installation
from host_tools.board.link import Board, Facts, ProgramError, connect
from host_tools.board.package import HELPERS, must_compile_kernels
from host_tools.board.payloads import (
    RAM_TO_SPARE,
    Payload,
    Preparation,
    check_weights_file,
    for_modules,
    preparations,
)
from host_tools.board.usage import usage
from host_tools.board.verification import Mismatch, Trial
from host_tools.graph.model import GraphModel
from host_tools.models import ModelSource, faithful_form, open_model
from micronn_integer import IntegerNetwork

_TAKEN_MODULES = {"boot", "main", "machine", "micropython", "network", *sys.stdlib_module_names}

# Puts the staged modules in place of any that boot.py has imported. Opening the model may leave the
# heap in small pieces, so `_room` keeps one in which to compile the checks that follow.
_PREFER_STAGED = """
import gc, sys
for _name in list(sys.modules):
    if _name in {modules!r}.split():
        del sys.modules[_name]
sys.path.insert(0, {staging!r})
"""
_OPEN = """
gc.collect()
_room = bytearray(640)
try:
{opening}finally:
    sys.path.pop(0)
    _room = None
    gc.collect()
"""


@dataclass(frozen=True)
class Deployment:
    """What `deploy` did and measured."""

    port: str
    facts: Facts
    sent: dict[str, int]  # the size of each file that the board did not have already
    verified: int  # how many known inputs gave the desktop's bits
    microseconds: float  # for one predict(model.inputs), or a graph's predict(model.codes)
    native: bool  # whether the kernels run as machine code
    slim: bool  # whether RAM is so short that the engine frees the float network's code
    lines: str  # a program that uses the model
    checks: tuple[str, ...]  # all that gave the desktop's bits: predictions, windows, learning...
    watchdog: bool  # whether one was fed, which is then left to restart the board
    ram: int  # the free bytes that it needs, by an estimate
    weights_file: str | None  # from which a graph reads its weights


class _TooLarge(BoardError):
    """The board has too little RAM. There is `advice` if the model is not to blame."""

    def __init__(self, payload: Payload, facts: Facts, model: Any) -> None:
        if payload.ram > facts.free_ram:
            amounts = f"it needs about {payload.ram:,} bytes and {facts.free_ram:,} are free"
        else:
            amounts = f"{facts.free_ram:,} bytes are free, and it ran out of them in the trial"
        super().__init__(f"the model does not fit the board's RAM: {amounts}")
        self.advice = ""
        as_source = any(file.name == "micronn.py" for file in payload.files)
        if as_source and facts.mpy and footprint(model, slim=True).ram < facts.free_ram:
            self.advice = (
                "compiling micronn.py takes much of it, and --force sends an .mpy if one suits"
            )


def deploy(
    model: ModelSource,
    port: str | None = None,
    *,
    name: str | None = None,
    bits: int | None = None,
    compiled: bool = False,
    weights_file: bool | None = None,
    force: bool = False,
    progress: FileProgress | None = None,
) -> Deployment:
    """Put the integer form of a model on a board with the engine, once it is verified there.

    `model` is a network or a .unn file. On the board it is called `name`: by default the file's
    name, or model.unn. `force` allows replacing files that deploy did not send or a model that has
    learnt, and deleting the old model first when flash cannot hold both. The board's program is
    stopped.

    If `compiled`, a module for the board's processor goes in place of the engine and the file.
    A graph is always compiled. Its weights go in a file of their own where RAM calls for that,
    unless `weights_file` says otherwise.
    """
    stem = Path(model).stem if isinstance(model, str | Path) else "model"
    model = open_model(model)
    compiled = compiled or isinstance(model, GraphModel)
    name = _module_name(name, stem) if compiled else name or f"{stem}.unn"
    if not compiled and (Path(name).name != name or not name.endswith(".unn")):
        raise ValueError(f"the name on the board must end in .unn and have no folder: {name}")
    check_weights_file(model, weights_file)
    integer = faithful_form(model, bits)
    with connect(port) as board:
        board.reset()
        facts = board.facts()

        def install(target: Facts) -> Deployment:
            for prepare in preparations(board, target, integer, name, compiled, weights_file):
                try:
                    installation = Installation(board, target, force)
                    return _install(board, facts, integer, installation, prepare, progress)
                except _TooLarge as error:
                    refusal = error
            raise refusal

        try:
            try:
                return install(for_modules(board, facts) if compiled else facts)
            except (_TooLarge, ProgramError, Mismatch):
                if not must_compile_kernels(facts.takes_mpy):
                    raise
            # The board's own compiler ran out of RAM, or went wrong. Bytecode does not need it.
            return install(facts.without_emitter)
        except _TooLarge as error:
            advice = error.advice or _smaller(model, integer.bits, compiled, weights_file)
            raise BoardError(f"{error}; {advice}") from None


def _install(
    board: Board,
    facts: Facts,
    model: IntegerNetwork | GraphModel,
    installation: Installation,
    prepare: Preparation,
    progress: FileProgress | None,
) -> Deployment:
    payload = prepare(installation)
    if payload.ram > facts.free_ram:
        raise _TooLarge(payload, facts, model)
    installation.plan(payload.files, payload.retired)
    is_ram_short = payload.ram + RAM_TO_SPARE > facts.free_ram
    with installation.staged(progress):
        opening = partial(_open_staged, board, payload, installation)
        try:
            if isinstance(model, GraphModel):
                verdict = GraphTrial(board, model, opening).run()
            else:
                verdict = Trial(board, model, opening, payload.learns, is_ram_short).run()
        except ProgramError as error:
            if error.is_out_of_ram:
                raise _TooLarge(payload, facts, model) from error
            raise
        native = board.ask(f"print({payload.native})")
        # The program that moves the files needs some room, and none of them should be open.
        if is_ram_short or payload.weights_file:
            board.reset()
    return Deployment(
        port=board.port,
        facts=facts,
        sent={file.name: len(file.data) for file in installation.changed},
        verified=verdict.inputs,
        microseconds=verdict.microseconds,
        native=native,
        slim=payload.slim,
        lines=payload.opening(str) + usage(model),
        checks=verdict.passed,
        watchdog=board.has_watchdog,
        ram=payload.ram,
        weights_file=payload.weights_file,
    )


def _module_name(given: str | None, stem: str) -> str:
    """The file's own name is changed as far as it must be. One that was given is not."""
    name = re.sub(r"\.(m?py|unn)$", "", given) if given else re.sub(r"(?a)\W", "_", stem)
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        problem = f"a board cannot import a module called {name!r}"
    elif name in _TAKEN_MODULES or name.startswith("micronn"):
        problem = f"the module name {name!r} has another use"
    else:
        return name
    if given:
        raise ValueError(f"{problem}: choose another --name")
    return f"model_{name}"


def _open_staged(board: Board, payload: Payload, installation: Installation) -> None:
    modules = [file.module for file in payload.files if file.module]
    opening = payload.opening(installation.path_of)
    opening += "".join(f"import {module}\n" for module in modules if module in HELPERS)
    board.exec(_PREFER_STAGED.format(modules=" ".join(modules), staging=STAGING))
    board.exec(_OPEN.format(opening=indent(opening, "    ")))  # apart, so that it is small


def _smaller(model: ModelSource, bits: int, compiled: bool, weights_file: bool | None) -> str:
    """What else might fit. 8 bits are advised only where deploy would accept them."""
    options = ["--compiled"] * (not compiled) + ["--weights-file"] * (weights_file is False)
    with suppress(ValueError):
        if bits == 16 and faithful_form(model, 8):
            options.append("--bits 8")
    last = "a smaller input, or fewer channels" if isinstance(model, GraphModel) else "fewer units"
    return "try " + ", or ".join([*options, last])
