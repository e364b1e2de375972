"""Opening a staged model and verifying it, which `deploy` and `bench` both do first."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from host_tools.board.facts import Facts
from host_tools.board.flavours import BYTECODE, VIPER
from host_tools.board.footprint import KERNEL_SOURCE_RAM
from host_tools.board.graph_verification import GraphTrial, patience
from host_tools.board.learner_verification import HeadTrial, LearnerTrial
from host_tools.board.link import Board
from host_tools.board.package import HELPERS
from host_tools.board.payloads import RAM_TO_SPARE, Payload
from host_tools.board.sound_verification import check_hearing
from host_tools.board.staging import run_staged
from host_tools.board.verification import Trial, Verdict
from host_tools.graph.model import GraphModel
from host_tools.learners import BoardModel, frozen_part, room_in
from host_tools.notes import Notes
from host_tools.transfer import Transfer
from micronn_integer import IntegerNetwork


def is_ram_short(payload: Payload, facts: Facts) -> bool:
    return payload.ram + RAM_TO_SPARE > facts.free_ram


def _replay_fits(model: IntegerNetwork, payload: Payload, facts: Facts) -> bool:
    """Whether Replay, with a sample of each class, surely has room beside a compiled learner."""
    store = 4 * (1 + model.sizes[0]) * (1 + len(model.classes))
    needed = payload.ram + payload.replay_ram + store + RAM_TO_SPARE
    needed += KERNEL_SOURCE_RAM * any(file.is_source for file in payload.files)
    return bool(model.classes) and needed <= facts.free_ram


def code_of(board: Board, payload: Payload) -> str:
    """What the open model runs as. An engine that came as source finds that out for itself."""
    if payload.flavour.is_binary:
        return str(payload.flavour)
    return VIPER if board.ask(f"print({payload.native})") else BYTECODE


def verify(
    board: Board,
    facts: Facts,
    model: BoardModel,
    payload: Payload,
    path_of: Callable[[str], str],
) -> Verdict:
    """Raises unless the board gives the desktop's bits. Its variable `model` is left open."""
    verdict = _verify_model(board, facts, model, payload, path_of)
    if not Notes.of(frozen_part(model)).sound:
        return verdict
    opening = payload.opening(path_of)
    check_hearing(board, model, lambda more: run_staged(board, opening + more, payload.modules))
    return replace(verdict, passed=(*verdict.passed, "sound"))


def _verify_model(
    board: Board,
    facts: Facts,
    model: BoardModel,
    payload: Payload,
    path_of: Callable[[str], str],
) -> Verdict:
    program = payload.opening(path_of)
    helpers = {*HELPERS, *["micronn_classes"] * bool(room_in(model))}
    helpers |= {"micronn_extras"} if Notes.of(frozen_part(model)).extras else set()
    helpers -= {"micronn_replay"} if payload.checkpoint else set()  # until its own check
    program += "".join(f"import {module}\n" for module in payload.modules if module in helpers)
    is_short = is_ram_short(payload, facts)
    opening = partial(
        run_staged, board, program, payload.modules, packs=is_short and bool(payload.checkpoint)
    )
    if isinstance(model, GraphModel):
        board.patience = patience(model, is_native=bool(payload.flavour.arch))
        return GraphTrial(board, model, opening).run()
    if not payload.checkpoint:
        assert not isinstance(model, Transfer)
        return Trial(board, model, opening, payload.learns, is_short).run()
    replays = _replay_fits(model.head if isinstance(model, Transfer) else model, payload, facts)
    learning = opening, is_short, path_of(payload.checkpoint.name), replays
    if isinstance(model, Transfer):
        board.patience = patience(model.frozen, is_native=bool(payload.flavour.arch))
        return HeadTrial(board, model, *learning).run()
    return LearnerTrial(board, model, *learning).run()
