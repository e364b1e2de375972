"""Writing a file whole or not at all, and never over an input."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path of the same name, which becomes `path` if the block succeeds."""
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    with TemporaryDirectory(prefix=".micronn-", dir=path.parent) as folder:
        temporary = Path(folder, path.name)
        yield temporary
        temporary.replace(path)


def check_output(
    output: str | Path, suffixes: tuple[str, ...], *sources: object, force: bool = False
) -> None:
    """Refuse, before any work, an output that cannot be written or would replace a source file."""
    output = Path(output)
    if output.exists() and any(map(output.samefile, _paths(sources))):
        raise ValueError(f"cannot write {output}: that would replace the input")
    if output.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {output}: its name must end in {' or '.join(suffixes)}")
    if output.is_dir():
        raise IsADirectoryError(f"cannot write {output}: it is a folder")
    if not output.parent.is_dir():
        raise FileNotFoundError(f"cannot write {output}: there is no folder {output.parent}")


def _paths(source: object) -> Iterator[Path]:
    """The existing paths in a source, which may be a list of them, or an object in memory."""
    if isinstance(source, list | tuple):
        for part in source:
            yield from _paths(part)
    elif isinstance(source, str | Path) and Path(source).exists():
        yield Path(source)
