"""Opening a staged model and verifying it, which `deploy` and `bench` both do first."""

from collections.abc import Callable
from functools import partial

from host_tools.board.facts import Facts
from host_tools.board.flavours import BYTECODE, VIPER
from host_tools.board.graph_verification import GraphTrial, patience
from host_tools.board.link import Board
from host_tools.board.package import HELPERS
from host_tools.board.payloads import RAM_TO_SPARE, Payload
from host_tools.board.staging import run_staged
from host_tools.board.verification import Trial, Verdict
from host_tools.graph.model import GraphModel
from micronn_integer import IntegerNetwork


def is_ram_short(payload: Payload, facts: Facts) -> bool:
    return payload.ram + RAM_TO_SPARE > facts.free_ram


def code_of(board: Board, payload: Payload) -> str:
    """What the open model runs as. An engine that came as source finds that out for itself."""
    if payload.flavour.is_binary:
        return str(payload.flavour)
    return VIPER if board.ask(f"print({payload.native})") else BYTECODE


def verify(
    board: Board,
    facts: Facts,
    model: IntegerNetwork | GraphModel,
    payload: Payload,
    path_of: Callable[[str], str],
) -> Verdict:
    """Raises unless the board gives the desktop's bits. Its variable `model` is left open."""
    program = payload.opening(path_of)
    program += "".join(f"import {module}\n" for module in payload.modules if module in HELPERS)
    opening = partial(run_staged, board, program, payload.modules)
    if isinstance(model, GraphModel):
        board.patience = patience(model, is_native=bool(payload.flavour.arch))
        return GraphTrial(board, model, opening).run()
    return Trial(board, model, opening, payload.learns, is_ram_short(payload, facts)).run()
