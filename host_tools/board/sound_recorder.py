"""Labelled sound, from the lines that a board prints to a WAV file in a folder for its label."""

import base64
import os
import re
import wave
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from host_tools.board import BoardError

# The rate, the samples that the board can buffer, its clock, the samples so far, and the next ones.
_LINE = re.compile(
    r"sound ([1-9]\d{2,5}) (\d{1,9}) (\d{1,5}) (\d{1,12}) ([A-Za-z\d+/]+={0,2})", re.A
)
_CLOCK_MILLISECONDS = 65536  # after which it starts again
_SLOWEST_MICROPHONE = 0.99  # against its rate, by the board's clock
_NO_FOLDER = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^(\.|__|~\$)|\.$')


@dataclass(frozen=True)
class Block:
    rate: int
    room: int
    milliseconds: int
    first: int
    data: bytes

    @classmethod
    def of(cls, line: str) -> "Block | None":
        if not (match := _LINE.fullmatch(line.strip())) or len(match[5]) % 4:
            return None
        rate, room, milliseconds, first = map(int, match.groups()[:4])
        data = base64.b64decode(match[5])
        return None if len(data) % 2 else cls(rate, room, milliseconds, first, data)

    def __len__(self) -> int:
        return len(self.data) // 2


def unbroken(blocks: Iterator[Block]) -> Iterator[Block]:
    """Raises at a gap. I2S does not report one, but the clock shows when its buffer overflowed."""
    last, behind = None, 0.0
    for block in blocks:
        if last:
            if (block.first, block.rate) != (last.first + len(last), last.rate):
                raise BoardError("samples were lost on the way from the board")
            seconds = (block.milliseconds - last.milliseconds) % _CLOCK_MILLISECONDS / 1000
            behind = max(behind + seconds * block.rate * _SLOWEST_MICROPHONE - len(block), 0)
            if behind + len(block) > max(block.room, 2 * len(block)):
                raise BoardError(
                    f"the board lost samples, as it cannot send {block.rate:,} a second: "
                    "use a USB port of the chip's own, a lower rate or a larger buffer"
                )
        yield (last := block)


class Take:
    """The next WAV file of a label. It is made by the first block, and is whole at every moment."""

    def __init__(self, folder: Path, label: str) -> None:
        if _NO_FOLDER.search(label := label.strip()):
            raise ValueError(f"a sound's label names its folder, and {label!r} cannot")
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(f"cannot record into {folder}: it is not a folder")
        numbers = (re.search(r"\d+$", path.stem) for path in (folder / label).glob("*"))
        self.number = 1 + max((int(number[0]) for number in numbers if number), default=0)
        self.path = folder / label / f"take_{self.number}.wav"
        self._closing = ExitStack()
        self._wav: wave.Wave_write | None = None

    def append(self, rate: int, data: bytes) -> None:
        self._wav = self._wav or self._closing.enter_context(self._opened(rate))
        self._wav.writeframes(data)

    def close(self) -> None:
        self._closing.close()

    @contextmanager
    def _opened(self, rate: int) -> Iterator[wave.Wave_write]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("xb", buffering=0) as file, wave.open(file, "wb") as wav:
            wav.setparams((1, 2, rate, 0, "NONE", ""))
            yield wav
            os.fsync(file.fileno())
