"""`micronn deploy`: putting a model on a board."""

import keyword
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from host_tools.board import BoardError
from host_tools.board.attempts import Attempts, Failure, Fallback, TooLarge, check_code
from host_tools.board.facts import Facts
from host_tools.board.flavours import BYTECODE, flavours
from host_tools.board.footprint import footprint
from host_tools.board.installation import FileProgress, Installation
from host_tools.board.link import Board, connect
from host_tools.board.orphans import orphans
from host_tools.board.payloads import (
    Preparation,
    check_weights_file,
    module_needs,
    module_source,
    preparations,
)
from host_tools.board.trials import code_of, is_ram_short, verify
from host_tools.board.usage import usage
from host_tools.graph.model import GraphModel
from host_tools.learners import (
    BoardModel,
    Filler,
    Labels,
    board_form,
    open_whole,
    stored_in,
    why_it_cannot_learn,
)
from host_tools.models import ModelSource, faithful_form
from host_tools.notes import Notes

_TAKEN_MODULES = {"boot", "main", "machine", "micropython", "network", *sys.stdlib_module_names}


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
    code: str  # what was installed: "machine code for ARCH", "viper" or "bytecode"
    executable_ram: int  # the bytes of its machine code
    fallbacks: tuple[Fallback, ...]  # any faster code that was given up, each with the cause
    checkpoint: str | None  # the file that a compiled learner is to restore and save
    replay_ram: int  # the further bytes for Replay's code, if a program uses it with such a learner
    orphans: tuple[str, ...]  # the board's files that have learnt, and the module cannot restore
    stored: dict[str | int, int]  # how many samples of each class are in a filled replay store


def deploy(
    model: ModelSource,
    port: str | None = None,
    *,
    name: str | None = None,
    bits: int | None = None,
    compiled: bool = False,
    learn: bool = False,
    room: int | None = None,
    frozen: int | None = None,
    labels: Labels | None = None,
    head: ModelSource | None = None,
    replay: Filler | None = None,
    weights_file: bool | None = None,
    code: str | None = None,
    force: bool = False,
    progress: FileProgress | None = None,
) -> Deployment:
    """Put the integer form of a model on a board with the engine, once it is verified there.

    `model` is a network or a .unn file. On the board it is called `name`: by default the file's
    name, or model.unn. `force` allows replacing files that deploy did not send or a model that has
    learnt, and deleting the old model first when flash cannot hold both. The board's program is
    stopped.

    If `compiled`, a module for the board's processor goes in place of the engine and the file.
    A sound model is always compiled, and so is a graph. A graph's weights go in a file of their
    own where RAM calls for that, unless `weights_file` says otherwise.

    With `learn` the model is compiled, to a module that can learn. Its first checkpoint goes with
    it as NAME.unn. `room`, `frozen`, `labels`, `head` and `replay` are as in `export`.

    Code that fails on the board gives way to a slower kind. `code` is the kind to start from:
    "machine", "viper" or "bytecode".
    """
    stem = Path(model).stem if isinstance(model, str | Path) else "model"
    source, model = model, open_whole(model)
    compiled = compiled or learn or isinstance(model, GraphModel) or bool(Notes.of(model).sound)
    name = _module_name(name, stem) if compiled else name or f"{stem}.unn"
    if not compiled and (Path(name).name != name or not name.endswith(".unn")):
        raise ValueError(f"the name on the board must end in .unn and have no folder: {name}")
    check_weights_file(model, weights_file)
    check_code(code)
    integer = board_form(
        source if head else model,  # so that a refusal can name both files
        bits,
        compiled=compiled,
        learn=learn,
        room=room,
        frozen=frozen,
        labels=labels,
        head=head,
        replay=replay,
    )
    with connect(port) as board:
        board.reset()
        facts = board.facts()
        attempts = Attempts(board, facts, compiled, code)
        try:
            return attempts.first_to_work(
                partial(
                    preparations, board, facts, integer, name, compiled, weights_file, learn=learn
                ),
                partial(_install, board, facts, integer, name, attempts, force, progress),
            )
        except Failure as failure:
            message = f"the model was not installed: {failure}"
            if isinstance(failure, TooLarge):
                advice = _engine_advice(failure, facts, integer)
                if not compiled:
                    advice = advice or _learner_advice(
                        board, facts, integer, _module_name(None, stem)
                    )
                advice = advice or _smaller(model, bits, compiled, learn, weights_file)
                message = f"{failure}; {advice}"
            others = (each for each in attempts.fallbacks if each.cause != str(failure))
            message += "".join(f". Earlier, with {each.code}: {each.cause}" for each in others)
            raise BoardError(message) from None


def _install(
    board: Board,
    facts: Facts,
    model: BoardModel,
    name: str,
    attempts: Attempts,
    force: bool,
    progress: FileProgress | None,
    prepare: Preparation,
) -> Deployment:
    installation = Installation(board, facts, force)  # afresh: main.py may have run since the last
    payload = prepare(installation)
    attempts.check_room(payload)
    installation.plan(payload.files, payload.retired)
    checkpoint = payload.checkpoint
    left = orphans(board, model, name, payload) if installation.replaces(name) else ()
    with installation.staged(progress, saves=len(checkpoint.data) if checkpoint else 0):
        with attempts.trial(payload):
            verdict = verify(board, facts, model, payload, installation.path_of)
            code = code_of(board, payload)
        # The program that moves the files needs some room, and none of them should be open.
        if is_ram_short(payload, facts) or payload.weights_file:
            board.reset()
    return Deployment(
        port=board.port,
        facts=facts,
        sent={file.name: len(file.data) for file in installation.changed},
        verified=verdict.inputs,
        microseconds=verdict.microseconds,
        native=code != BYTECODE,
        slim=payload.slim,
        lines=payload.opening(str) + usage(model, checkpoint.name if checkpoint else None),
        checks=verdict.passed,
        watchdog=board.has_watchdog,
        ram=payload.ram,
        weights_file=payload.weights_file,
        code=code,
        executable_ram=payload.executable_ram * (code != BYTECODE),
        fallbacks=tuple(attempts.fallbacks),
        checkpoint=checkpoint.name if checkpoint else None,
        replay_ram=payload.replay_ram,
        orphans=left,
        stored=stored_in(model),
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


def _engine_advice(failure: TooLarge, facts: Facts, model: Any) -> str:
    """There is some if the model is not to blame."""
    as_source = any(file.name == "micronn.py" for file in failure.payload.files)
    if as_source and facts.mpy and footprint(model, slim=True).ram < facts.free_ram:
        return "compiling micronn.py takes much of it, and --force sends an .mpy if one suits"
    return ""


def _learner_advice(board: Board, facts: Facts, model: Any, name: str) -> str:
    """There is some if a network that the engine has no room for could learn without it."""
    if why_it_cannot_learn(model):
        return ""
    flavour = flavours(facts.takes_mpy, facts.machine)[0]
    with suppress(ValueError):  # the fastest code has limits of size
        source = board.meanwhile(lambda: module_source(model, flavour, learn=True))
        module = flavour.precompiled(name, source)
        ram, _ = module_needs(model, flavour, module, True, facts.has_code_in_heap)
        if ram <= facts.free_ram:
            return (
                f"try --compiled --learn, which learns without the engine in about {ram:,} bytes, "
                "or --compiled alone if it need not learn"
            )
    return ""


def _smaller(
    model: Any, bits: int | None, compiled: bool, learn: bool, weights_file: bool | None
) -> str:
    """What else might fit. 8 bits are advised only where deploy would accept them."""
    options = ["--compiled"] * (not compiled) + ["--weights-file"] * (weights_file is False)
    is_graph = isinstance(model, GraphModel)
    options += ["leaving out --learn"] * learn
    with suppress(ValueError):
        is_wide = faithful_form(model, bits).bits == 16
        if is_wide and (is_graph or not learn) and faithful_form(model, 8):
            options.append("--bits 8")
    last = "a smaller input, or fewer channels" if is_graph else "fewer units"
    return "try " + ", or ".join([*options, last])
