"""A .zip file as the folder that it holds."""

import lzma
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile, ZipInfo

from host_tools.data.cells import tidy

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_MEMBERS = 200_000
_IS_UTF_8 = 0x800  # among a member's flags

# Each folder, with its archive as the user gave it. It goes when the program ends.
_unpacked: dict[Path, tuple[Path, TemporaryDirectory[str]]] = {}


def opened(path: Path) -> Path:
    """The temporary folder that holds what a .zip does. Any other path stays as it is."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        return path
    status = path.stat()
    return _unpack(path, (status.st_ino, status.st_size, status.st_mtime_ns))


def shown(path: Path) -> str:
    """A path as messages give it, such as data.zip/walk/1.csv."""
    for folder, (archive, _) in _unpacked.items():
        if path.is_relative_to(folder):
            return tidy(str(archive / path.relative_to(folder)))
    return tidy(str(path))


@cache
def _unpack(path: Path, _version: tuple[int, ...]) -> Path:
    temporary = TemporaryDirectory(prefix="micronn-")
    folder = Path(temporary.name, path.stem.strip("."))  # the name may be a label
    try:
        _extract(path, folder)
    except BaseException:
        temporary.cleanup()
        raise
    _unpacked[folder] = path, temporary
    return folder


def _extract(path: Path, folder: Path) -> None:
    """zipfile keeps each member inside the folder and within its stated size, and makes no link."""
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS or sum(m.file_size for m in members) > MAX_UNPACKED_BYTES:
                raise ValueError(
                    f"{shown(path)} holds over {MAX_MEMBERS:,} files or {MAX_UNPACKED_BYTES:,} "
                    "bytes: unpack it, and give the folder"
                )
            folder.mkdir(exist_ok=True)
            for member in members:
                member.filename = _name_of(member)
            archive.extractall(folder, members)
    except (BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{shown(path)} is not a whole .zip file: {tidy(str(error))}") from None
    except RuntimeError:
        raise ValueError(
            f"{shown(path)} has a password or a rare compression: unpack it, and give the folder"
        ) from None


def _name_of(member: ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and PowerShell parts folders with backslashes."""
    name = member.filename
    if not member.flag_bits & _IS_UTF_8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode("utf-8")
    return name.replace("\\", "/")
