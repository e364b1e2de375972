"""Checking that a board hears a made-up sound as the desktop does, from its bytes to its answer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from host_tools.board.link import Board
from host_tools.board.verification import compare
from host_tools.learners import BoardModel, frozen_part
from host_tools.notes import Notes
from host_tools.sound.hearing import Hearing, frames_of
from host_tools.transfer import Transfer

# Sending a long sound would be slow, so it is a few blocks, in each form that push takes.
_HEARING = """
import gc
from array import array
def checksum(values):
    total = 0
    for value in values:
        total = (total * 31 + (value & 0xFFFF)) % 16777213
    return total
def play(block, times):
    for _ in range(times):
        if sensor.push(block):
            print(checksum(sensor.features()), checksum(model.forward_fixed(sensor.features())))
            sensor.predict()
"""
_OPENING = """
import micronn_sense
sensor = micronn_sense.Sensor(model, bits=32)
if sensor.window.judge:
    sensor.window.judge.once.is_off = True
"""


def check_hearing(board: Board, model: BoardModel, open_model: Callable[[str], None]) -> None:
    """Raises unless the features and the outputs agree. `open_model` runs any more lines too."""
    hearing = Hearing(Notes.of(frozen_part(model)))
    plays = _plays(hearing)
    expected = board.meanwhile(lambda: _expected(model, hearing, plays))
    board.reset()
    board.exec(_HEARING)
    open_model(_OPENING)
    printed = ""
    for number, (block, times) in enumerate(plays):
        board.exec(f"block = {_written(block, as_numbers=number % 2 == 1)}")
        for done in range(0, times, 16):  # so that no program outlasts a watchdog
            printed += board.exec(f"play(block, {min(times - done, 16)})")
    board.exec("sensor = block = None")
    compare(expected, printed, "sound")


def _plays(hearing: Hearing) -> list[tuple[np.ndarray, int]]:
    """Blocks, and how often to push each: noise, two notes, and noise until an answer is due."""
    recipe, random = hearing.recipe, np.random.default_rng(0)
    size = min(251, hearing.front_end.hop - 1 | 1)  # out of step with the frames
    noise = random.normal(-700, 20, size)
    turns = 2 * np.pi * np.arange(size) / size
    notes = [noise + gain * np.sin(turns * (size // part)) for gain, part in ((9000, 9), (300, 4))]
    if hearing.is_separate:
        loud = recipe["shortest"] // 2 + 2
        frames = [4, loud, loud, recipe["hold"] + 4]
    else:
        frames = [recipe["frames"] // 4 + 1] * 3 + [recipe["frames"] // 4 + recipe["every"] + 1]
    return [
        (np.rint(block).astype(np.int16), hearing.samples_in(count) // size + 1)
        for block, count in zip([noise, *notes, noise], frames, strict=True)
    ]


def _written(block: np.ndarray, as_numbers: bool) -> str:
    if as_numbers:
        return f"array('h', {block.astype('<i2').tobytes()!r})"
    return repr((block.astype("<i4") << 16 | 0x4141).tobytes())


def _expected(model: BoardModel, hearing: Hearing, plays: list[tuple[np.ndarray, int]]) -> str:
    samples = np.concatenate([np.tile(block, times) for block, times in plays])
    functions: dict[str, Any] = {}
    exec(_HEARING, functions)
    ear = hearing.ear
    sums: list[int] = []
    for frame in frames_of(hearing.front_end, samples):
        if ear.hear(*frame):
            features = list(ear.features())
            sums += map(functions["checksum"], [features, _outputs(model, features)])
    if not sums:
        raise ValueError("the model's recipe for sound is such that it would hear nothing")
    return " ".join(map(str, sums))


def _outputs(model: BoardModel, x: list[int]) -> Any:
    if isinstance(model, Transfer):
        return model.head.forward_fixed(model.features([x])[0].tolist())
    return model.forward_fixed(x)
