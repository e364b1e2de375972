"""Labelled samples, from the lines that a board prints to a CSV file, or to a WAV file."""

import csv
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TextIO

from host_tools import interrupts
from host_tools.board import BoardError
from host_tools.board.link import connect
from host_tools.board.sound_recorder import Block, Take, unbroken

PATIENCE_LINES = 500  # lines without a first sample, before giving up

_STARTING_SECONDS = 10
_FOR_SOUND = "sound goes to a folder: give one that exists, or end its name in a slash"

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_CHANNEL_NAME = re.compile(r"[^\W\d][\w.()\[\]/%°-]*")


@dataclass
class Recording:
    """One run of `record`."""

    number: int  # in the `recording` column, where it is the last capture's, or in a sound's name
    path: Path
    captures: int = field(default=1, kw_only=True)  # which lines such as -,-,- part
    channels: list[str] = field(default_factory=list)
    samples: int = 0
    skipped: int = 0  # lines that were garbled, partial or not readings
    rate: int = 0  # of sound


def record(
    path: str | Path,
    label: str,
    *,
    port: str | None = None,
    run: str | Path | None = None,
    channels: Sequence[str] = (),
    seconds: float | None = None,
    samples: int | None = None,
    progress: Callable[[Recording], None] | None = None,
) -> Recording:
    """Append the comma-separated readings that a board prints to the CSV file at `path`.

    The script `run` is run on the board; without one, the board's own program is overheard.
    `channels` names the readings; without it a printed header does, or else the existing file.
    Recording ends after `seconds` or `samples`, on Ctrl-C, or when the script ends. A pulled cable
    or an exception on the board raises BoardError. Every sample received until then is in the file.

    If `path` is a folder, or ends in a slash, the board must print sound, which goes to a new WAV
    file in a subfolder for the label. Lost samples end that recording with a BoardError.
    """
    is_sound = os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir()
    path = Path(path)
    _check_request(path, label, seconds, samples)
    program = None if run is None else Path(run).read_text(encoding="utf-8-sig")
    if is_sound:
        if channels:
            raise ValueError("--channels is for a table, and sound has only one")
        return _record_sound(Take(path, label), port, program, seconds, samples, progress)
    if path.suffix.lower() == ".wav":
        raise ValueError(_FOR_SOUND)
    table = _Table(path)
    recording = Recording(table.last_recording + 1, path, [name.strip() for name in channels])
    if channels:
        table.check(recording.channels)
    reader = _Reader(recording, table)
    with _keeping(recording), closing(table), _lines(port, program, seconds) as lines:
        for reading in islice(reader.readings(lines, joined_midway=program is None), samples):
            table.append(recording, reading, label)
            recording.samples += 1
            if progress:
                progress(recording)
    if not recording.samples:
        raise reader.nothing_recorded()
    return recording


def _record_sound(
    take: Take,
    port: str | None,
    program: str | None,
    seconds: float | None,
    samples: int | None,
    progress: Callable[[Recording], None] | None,
) -> Recording:
    """`seconds` are those of the sound, which may take the board a while to start."""
    recording = Recording(take.number, take.path, ["sound"])

    def blocks(lines: Iterator[str]) -> Iterator[Block]:
        for line in lines:
            if block := Block.of(line):
                yield block
            elif (skipped := recording.skipped + bool(line.strip())) < PATIENCE_LINES:
                recording.skipped = skipped
            elif not recording.samples:
                return

    longest = seconds and 2 * seconds + _STARTING_SECONDS
    with _keeping(recording), closing(take), _lines(port, program, longest) as lines:
        for block in unbroken(blocks(lines)):
            left = min(samples or math.inf, (seconds or math.inf) * block.rate) - recording.samples
            count = math.ceil(min(len(block), left))
            take.append(block.rate, block.data[: 2 * count])
            recording.samples, recording.rate = recording.samples + count, block.rate
            if progress:
                progress(recording)
            if count >= left:
                break
    if not recording.samples:
        raise BoardError(
            "recorded nothing, as the board printed no sound: "
            "give --run a script like firmware/keywords/microphone.py"
        )
    return recording


@contextmanager
def _lines(port: str | None, program: str | None, seconds: float | None) -> Iterator[Iterator[str]]:
    with connect(port) as board:
        if program is not None:
            board.reset()
        with closing(board.lines(seconds, program)) as lines:
            yield lines


@contextmanager
def _keeping(recording: Recording) -> Iterator[None]:
    """Ctrl-C is the usual way to end, and an error says what was kept."""
    interrupts.check()
    try:
        with suppress(KeyboardInterrupt):
            yield
    except BoardError as error:
        if not recording.samples:
            raise
        kept = f"kept {recording.samples:,} samples in {recording.path}"
        raise BoardError(f"{error}; {kept}") from error


def _check_request(path: Path, label: str, seconds: float | None, samples: int | None) -> None:
    if not label.strip():
        raise ValueError("the label is empty")
    for name, limit in (("--seconds", seconds), ("--samples", samples)):
        if limit is not None and not limit > 0:
            raise ValueError(f"{name} must be above 0, not {limit}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")


class _Table:
    """The CSV file. It is made by the first sample, and holds whole rows at every moment."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: list[str] = []
        self.last_recording = 0
        self._file: TextIO | None = None
        if path.exists() and path.stat().st_size:
            self._survey()

    def _survey(self) -> None:
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.reader(file)
            try:
                header = next(rows, [])
                numbers = (int(row[0]) for row in rows if row and row[0].isdecimal())
                self.last_recording = max(numbers, default=0)
            except csv.Error as error:
                raise ValueError(f"cannot append to {self.path}: {error}") from None
        self.channels = header[1:-1]
        if not self.channels or header != _columns(self.channels):
            raise ValueError(
                f"cannot append to {self.path}: its columns are not recording,CHANNELS,label"
            )

    def check(self, channels: list[str]) -> None:
        """Refuse names that would not make a table, or not this one."""
        columns = _columns(channels)
        if not all(columns) or len(set(columns)) < len(columns):
            raise ValueError(f"every column needs a name of its own, unlike {','.join(columns)}")
        if self.channels and channels != self.channels:
            raise ValueError(
                f"cannot append {','.join(channels)} to {self.path}, "
                f"which holds {','.join(self.channels)}"
            )

    def append(self, recording: Recording, reading: list[str], label: str) -> None:
        if self._file is None:
            self.check(recording.channels)
            self._file = self.path.open("a", encoding="utf-8", newline="")
            if not self.channels:
                csv.writer(self._file).writerow(_columns(recording.channels))
            elif not _ends_with_newline(self.path):
                self._file.write("\r\n")
        csv.writer(self._file).writerow([recording.number, *reading, label])
        self._file.flush()

    def close(self) -> None:
        if self._file:
            with self._file:
                os.fsync(self._file.fileno())


class _Reader:
    """Tells readings from other lines, counts the others and settles the channels' names."""

    def __init__(self, recording: Recording, table: _Table) -> None:
        self._recording = recording
        self._table = table
        self._header: list[str] = []
        self._last_skipped = ""

    def readings(self, lines: Iterator[str], joined_midway: bool) -> Iterator[list[str]]:
        recording, is_parted = self._recording, False
        for position, line in enumerate(lines):
            if Block.of(line):
                raise ValueError(_FOR_SOUND)
            fields = _fields(line)
            maybe_cut = joined_midway and position == 0  # "23,4" may be the end of "-123,4"
            if not maybe_cut and all(map(_NUMBER.fullmatch, fields)):
                channels = recording.channels or self._names_for(fields)
                if len(fields) == len(channels):
                    recording.channels = channels
                    recording.number += is_parted
                    recording.captures += is_parted
                    is_parted = False
                    yield fields
                    continue
            if set(fields) == {"-"}:
                is_parted = recording.samples > 0
            elif not recording.samples and self._is_header(fields):
                self._header = fields
            elif line.strip():
                recording.skipped += 1
                self._last_skipped = line
            if not recording.samples and position >= PATIENCE_LINES:
                return

    def _is_header(self, fields: list[str]) -> bool:
        return len(fields) >= len(self._header) and all(map(_CHANNEL_NAME.fullmatch, fields))

    def _names_for(self, reading: list[str]) -> list[str]:
        # One word before a row of several numbers is a greeting, not a header.
        if len(self._header) > 1 or len(self._header) == len(reading):
            return self._header
        if self._table.channels:
            return self._table.channels
        raise ValueError(
            f"the board prints {','.join(reading)[:80]} with no header: "
            "name the readings with --channels"
        )

    def nothing_recorded(self) -> BoardError:
        if not self._last_skipped:
            return BoardError(
                "recorded nothing, as the board printed no readings: "
                "start its program, or give a script with --run"
            )
        channels = self._recording.channels or self._header or self._table.channels
        return BoardError(
            f"recorded nothing, as the board printed lines like {self._last_skipped[:80]!r} "
            f"in place of comma-separated numbers for {','.join(channels) or 'its channels'}"
        )


def _fields(line: str) -> list[str]:
    """Split a line, which may be a printed tuple or list."""
    line = line.strip()
    if line[:1] + line[-1:] in ("()", "[]"):
        line = line[1:-1].removesuffix(",")
    return [text.strip() for text in line.split(",")]


def _columns(channels: list[str]) -> list[str]:
    return ["recording", *channels, "label"]


def _ends_with_newline(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"
