"""Writing a file whole or not at all, and never over an input or a file of the user's."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from host_tools import interrupts
from host_tools.ownership import reason_to_keep


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path of the same name, which becomes `path` if the block succeeds."""
    path = Path(path)
    _check_folder(path)
    target = Path(os.path.realpath(path))  # a link stays a link
    with TemporaryDirectory(prefix=".micronn-", dir=target.parent) as folder:
        temporary = Path(folder, path.name)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        with suppress(OSError):  # there may be no old file, or no modes
            shutil.copymode(target, temporary)
        interrupts.check()
        temporary.replace(target)


def check_output(
    output: str | Path,
    suffixes: tuple[str, ...],
    *sources: object,
    force: bool = False,
    contents: bytes | None = None,
) -> None:
    """Refuse, before any work, an output that cannot be written or would replace a source file.

    A file of the user's is refused too, unless by `force`, or it has these `contents` already.
    """
    interrupts.check()
    output = Path(output)
    if output.exists() and any(map(output.samefile, _paths(sources))):
        raise ValueError(f"cannot write {output}: that would replace the input")
    if output.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {output}: its name must end in {' or '.join(suffixes)}")
    if output.is_dir():
        raise IsADirectoryError(f"cannot write {output}: it is a folder")
    _check_folder(output)
    if force or not output.exists():
        return
    if not output.is_file():
        raise FileExistsError(f"cannot write {output}: it is not an ordinary file")
    if output.read_bytes() != contents and (reason := reason_to_keep(output)):
        raise FileExistsError(
            f"will not replace {output}, as {reason}: choose another name, or use --force"
        )


def _check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")


def _paths(source: object) -> Iterator[Path]:
    """The existing paths in a source, which may be a list of them, or an object in memory."""
    if isinstance(source, list | tuple):
        for part in source:
            yield from _paths(part)
    elif isinstance(source, str | Path) and Path(source).exists():
        yield Path(source)
