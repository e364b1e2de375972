"""The checkpoints that a board's program will no longer be able to restore."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from host_tools.board.link import Board
from host_tools.board.payloads import Payload
from host_tools.board.pull import fetch, models_on
from host_tools.compiler.module import compile_model
from host_tools.learners import BoardModel, why_it_cannot_learn
from host_tools.ownership import reason_to_keep_model
from host_tools.transfer import Transfer
from micronn_integer import IntegerNetwork


def orphans(board: Board, model: BoardModel, name: str, payload: Payload) -> tuple[str, ...]:
    """The files that have learnt, which the board's module `name` restores and its successor won't.

    That module's own checkpoint stands for it. A payload's own is left out: it is being replaced.
    """
    own, names = f"{name}.unn", models_on(board)
    others = [each for each in names if each != own or not payload.checkpoint]
    if own not in names or not others:
        return ()
    files = {}
    for each in names:
        with suppress(ValueError):  # a damaged file is no use to either
            files[each] = fetch(board, each)[1:]

    def lost() -> tuple[str, ...]:
        before = _restores(files[own][1] if own in files else None)
        learner = model.head if isinstance(model, Transfer) else model
        after = _restores(learner if payload.checkpoint else None)
        learnt = {each: files[each][0] for each in others if each in files}
        return tuple(
            each
            for each, data in learnt.items()
            if reason_to_keep_model(data) and before(data) and not after(data)
        )

    return board.meanwhile(lost)


def _restores(model: object) -> Callable[[bytes], bool]:
    """Whether the model's compiled learner takes a file, by trying that here."""
    if not isinstance(model, IntegerNetwork) or why_it_cannot_learn(model):
        return lambda _: False
    module: dict[str, Any] = {}
    exec(compile_model(model, learn=True), module)

    def restores(data: bytes) -> bool:
        with TemporaryDirectory() as folder, suppress(ValueError):
            (path := Path(folder, "checkpoint.unn")).write_bytes(data)
            module["restore"](path)
            return True
        return False

    return restores
