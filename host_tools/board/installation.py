"""Replacing files on a board without losing the user's, or the ones that worked before.

New files go to a staging folder, where they can be tried, and are then renamed into place.
A list of what was sent, kept on the board, tells those files from the user's.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from stat import S_ISDIR

from host_tools import interrupts
from host_tools.board import BoardError
from host_tools.board.facts import Facts
from host_tools.board.link import Board
from host_tools.board.package import package
from host_tools.board.staging import STAGING, SYNC, clear_staging
from host_tools.ownership import WEIGHTS_SUFFIX, reason_to_keep_model

SENT_LIST = ".micronn-sent"  # a JSON list of "NAME SHA256" entries
SPARE = ".new"  # a board falls back on the name of a model or of weights with this ending

_UNLEARNT = ":unlearnt"  # ends a second entry for such a model, which saves fetching it to see
_SLACK_BLOCKS = 4  # the staging folder, the list, and the filesystem's own bookkeeping
_BLOCK_OVERHEAD = 8  # littlefs keeps pointers in each block

FileProgress = Callable[[str, int, int], None]  # called with a name, bytes done and the total


@dataclass(frozen=True)
class File:
    """A model, a module or a module's weights, for the board's current folder."""

    name: str
    data: bytes
    source: str | None = None  # the text that a module was made from

    @property
    def module(self) -> str | None:
        return None if self.source is None else self.name.rpartition(".")[0]

    @property
    def is_source(self) -> bool:
        return self.name.endswith(".py")

    @property
    def is_model(self) -> bool:
        return self.name.endswith(".unn")

    @property
    def names(self) -> tuple[str, str]:
        """Its name, and the other one that the board would look under."""
        return _names_of(self.module) if self.module else (self.name, self.name + SPARE)


class Installation:
    """A plan to put files on a board. Unless forced, it refuses to displace the user's files."""

    def __init__(self, board: Board, facts: Facts, force: bool) -> None:
        self.changed: list[File] = []  # the files that the board does not have yet
        self._board, self._facts, self._force = board, facts, force
        self._old: list[str] = []  # the files that will be replaced or removed
        self._sent = _sent_list(board)
        self._names: dict[str, set[str]] = {}  # in each folder, which saves asking for each file
        self._digests: dict[str, str | None] = {}  # a large file takes a while

    def has_sent(self, module: str) -> bool:
        """Whether the board has this module from an earlier installation."""
        return any(
            _entry(name, d) in self._sent for name, d in self._found(_names_of(module)).items()
        )

    def module_files(self, sources: dict[str, str], mpy: int) -> list[File]:
        """The file for each module: the user's own exact copy, or else a packaged one."""
        files = []
        for module, source in sources.items():
            file = File(f"{module}.py", source.encode(), source)
            if self._force or self._digest_of(file.name) != _digest(file.data):
                file = File(*package(module, source, mpy), source)
            files.append(file)
        return files

    def plan(self, files: list[File], retired: Iterable[str] = ()) -> None:
        """Decide what to send and remove.

        A `retired` module goes if it is not the user's, and so do weights that are not needed now.
        """
        weights = {file.name for file in files if file.name.endswith(WEIGHTS_SUFFIX)}
        # A module opens the weights beside it, so neither can be staged without the other.
        is_resent = bool(weights) and any(self._digest_of(f.name) != _digest(f.data) for f in files)
        for file in files:
            self._plan(file, is_resent)
            if file.module and file.module + WEIGHTS_SUFFIX not in weights:
                stale = self._found(File(file.module + WEIGHTS_SUFFIX, b"").names)
                self._old += (name for name in stale if _entry(name, stale[name]) in self._sent)
        for module in retired:
            if self._force or self.has_sent(module):
                self._old += self._found(_names_of(module))

    def _status(self, path: str) -> os.stat_result | None:
        folder, _, name = path.rpartition("/")
        if folder not in self._names:
            exists = not folder or self._board.stat(folder)
            names = self._board.names(folder) if exists else ()
            self._names[folder] = set(map(str.casefold, names))  # as FAT compares them
        return self._board.stat(path) if name.casefold() in self._names[folder] else None

    def _digest_of(self, path: str) -> str | None:
        if path not in self._digests:
            self._digests[path] = self._board.digest(path) if self._status(path) else None
        return self._digests[path]

    def _is_folder(self, path: str) -> bool:
        status = self._status(path)
        return status is not None and S_ISDIR(status.st_mode)

    def _found(self, names: Iterable[str]) -> dict[str, str]:
        """The digest of each of these files that is on the board."""
        return {name: digest for name in names if (digest := self._digest_of(name))}

    def _plan(self, file: File, is_resent: bool) -> None:
        if file.module and self._is_folder(file.module):
            raise BoardError(f"the folder {file.module} on the board hides {file.name}: remove it")
        found = self._found(file.names)
        if file.module and not found and not self._force:
            self._check_hides_nothing(file)
        if is_there := found.get(file.name) == _digest(file.data):
            del found[file.name]
        if is_resent or not is_there:
            self.changed.append(file)
        self._old += [file.name] * (is_there and is_resent)

        entries = {name: _entry(name, digest) for name, digest in found.items()}
        for name, entry in entries.items():
            if not self._force and (reason := self._reason_to_keep(name, entry, file)):
                tool = "micronn pull" if file.is_model else "mpremote cp"
                raise BoardError(
                    f"{name} on the board {reason}: "
                    f"save it with `{tool}` if you need it, then replace it with --force"
                )
        self._old += found
        if file in self.changed:
            # An interruption may leave the present version or the new one. Forget earlier ones.
            earlier = {entry for entry in self._sent if entry.rpartition(" ")[0] in file.names}
            self._sent -= earlier - set(entries.values())
            self._sent.add(entry := _entry(file.name, _digest(file.data)))
            if file.is_model and not reason_to_keep_model(file.data):
                self._sent.add(entry + _UNLEARNT)

    def _reason_to_keep(self, name: str, entry: str, successor: File) -> str | None:
        if entry not in self._sent:
            return "was not sent by deploy, or has changed since"
        if not successor.is_model or entry + _UNLEARNT in self._sent:
            return None
        reason = reason_to_keep_model(self._board.get(name))
        return reason and reason.removeprefix("it ")

    def _check_hides_nothing(self, file: File) -> None:
        """The current folder is searched before /lib, where the user may keep another version."""
        same = None, _digest(file.data), _digest(str(file.source).encode())
        for folder in filter(None, self._facts.import_path):
            for path in (f"{folder}/{name}" for name in (file.module, *file.names)):
                if self._is_folder(path) or self._digest_of(path) not in same:
                    raise BoardError(
                        f"{path} on the board is another version, which {file.name} would hide "
                        "from your programs: remove it, or use --force"
                    )

    def replaces(self, module: str) -> bool:
        """Whether the plan replaces an earlier version of this module."""
        return any(name in self._old for name in _names_of(module))

    def path_of(self, name: str) -> str:
        """Where a file is while the installation is staged."""
        return f"{STAGING}/{name}" if any(file.name == name for file in self.changed) else name

    @contextmanager
    def staged(self, progress: FileProgress | None = None, saves: int = 0) -> Iterator[None]:
        """Send the files to STAGING, and move them into place if the block succeeds.

        The block `saves` a checkpoint of that many bytes there.
        """
        clear_staging(self._board)
        try:
            if self.changed or saves:
                self._make_room(saves)
                self._board.exec(f"import os\nos.mkdir({STAGING!r})")
            if self.changed:
                listing = File(SENT_LIST, json.dumps(sorted(self._sent)).encode())
                send(self._board, listing)
                for file in self.changed:
                    send(self._board, file, progress)
            yield
            interrupts.check()
            self._move_into_place()
        finally:
            with suppress(OSError):  # if the cable is out, the next installation clears up
                self._board.reset()
                clear_staging(self._board)

    def _make_room(self, saves: int) -> None:
        free, block = self._board.flash()

        def stored(size: int) -> int:
            return -(-size // (block - _BLOCK_OVERHEAD)) * block

        needed = sum(stored(len(file.data)) for file in self.changed) + _SLACK_BLOCKS * block
        needed += 2 * stored(saves)  # with its spare
        if needed <= free:
            return
        message = f"the board's flash is too full: {needed:,} bytes are needed, {free:,} are free"
        old = filter(None, map(self._board.stat, self._old))
        if needed > free + sum(stored(status.st_size) for status in old):
            raise BoardError(f"{message}; delete some of its files")
        if not self._force:
            raise BoardError(f"{message}; --force makes room by deleting the old model first")
        interrupts.check()
        self._board.exec(f"import os\nfor _name in {self._old!r}: os.remove(_name)")
        self._old = []

    def _move_into_place(self) -> None:
        moves = [(f"{STAGING}/{SENT_LIST}", SENT_LIST)] if self.changed else []
        # FAT deletes the target of a rename first, and a new module may find the old weights.
        # Meanwhile the board can use the spare.
        spared = [f.name for f in self.changed if not f.module and f.name in self._old]
        moves += [(self.path_of(name), name + SPARE) for name in spared]
        for file in sorted(self.changed, key=lambda file: file.name in spared):
            path = file.name + SPARE if file.name in spared else self.path_of(file.name)
            moves.append((path, file.name))
        targets = {target for _, target in moves}
        steps = [f"os.rename({path!r}, {target!r})" for path, target in moves]
        steps += [f"os.remove({name!r})" for name in self._old if name not in targets]
        # One program, which the board finishes even if the link drops.
        self._board.exec("\n".join(["import os", SYNC, *steps, SYNC]))


def send(board: Board, file: File, progress: FileProgress | None = None) -> None:
    """Copy a file to STAGING, and check it there."""
    path = f"{STAGING}/{file.name}"
    board.put(path, file.data, progress and partial(progress, file.name))
    if board.digest(path) != _digest(file.data):
        raise BoardError(f"{file.name} was damaged on its way to the board: check the cable")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _names_of(module: str) -> tuple[str, str]:
    return f"{module}.py", f"{module}.mpy"


def _entry(name: str, digest: str) -> str:
    return f"{name.removesuffix(SPARE)} {digest}"


def _sent_list(board: Board) -> set[str]:
    """Without a readable list, every file counts as the user's."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return set(map(str, json.loads(board.get(SENT_LIST))))
    return set()
