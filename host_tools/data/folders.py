"""The tables in a folder, and the labels that the names of files and folders give."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from host_tools.data.cells import name_key, tidy

_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".log", ".xlsx")
_NOT_DATA = re.compile(r"(readme|licen[cs]e|copying|changelog)\b", re.I)
_TAKE_NUMBER = re.compile(r"[-_ .(]*((take|rec|trial|sample)[-_ ]?)?\d[-_ .()\dTZ]*$")
# Names that tell when, or by whom, a file was made, and not what it shows.
_NO_LABEL = re.compile(
    r"((data(set)?|log(ger)?|file|part|chunk|batch|export|output|sample|reading|measurement|rec"
    r"|recording|capture|session|take|trial|person|subject|user|participant|day|week|month|year"
    r"|sheet|table|train(ing)?|test(ing)?|val(id(ation)?)?|raw|csv|old|new)s?[-_ .]*)+[a-z]?"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
_DATE = re.compile(r"[-_ .\dt]{6,}|(19|20)\d\d")


def table_files(data: object) -> list[Path]:
    """The files that a path, or a list of paths, stands for. Anything else has none."""
    paths = data if isinstance(data, list | tuple) else [data]
    files = [
        file
        for path in paths
        if isinstance(path, str | os.PathLike)
        for file in (_tables_in(Path(path)) if Path(path).is_dir() else [Path(path)])
    ]
    return list({file.resolve(): file for file in files}.values())


def other_files(folder: Path) -> list[Path]:
    """What a folder holds beside its tables and the usual notes."""
    return [p for p in _files_in(folder) if not _is_table(p) and not _NOT_DATA.match(p.name)]


def labels_of(files: Sequence[Path], known: Sequence[str | int] = ()) -> list[str] | None:
    """A label for each file: its subfolder's name or its own, or None if those say nothing.

    A name that is among a model's `known` labels comes first.
    """
    paths = [Path(os.path.abspath(file)) for file in files]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    parts = [[*path.relative_to(root).parent.parts, _stem(path)] for path in paths]
    levels = [
        [own[min(level, len(own) - 1)] for own in parts] for level in range(max(map(len, parts)))
    ]
    labels = next(filter(None, map(_as_labels, levels)), None)
    keys = set(map(name_key, known))
    if not keys or (labels and keys.issuperset(map(name_key, labels))):
        return labels
    found = [_first_known([*own, root.name], keys) for own in parts]
    if not any(found):
        return labels
    others = labels or [own[0] for own in parts]
    return [label or tidy(other) for label, other in zip(found, others, strict=True)]


def _tables_in(folder: Path) -> list[Path]:
    if tables := [path for path in _files_in(folder) if _is_table(path)]:
        return tables
    raise ValueError(f"{tidy(str(folder))} holds no tables: those end in {', '.join(_SUFFIXES)}")


def _files_in(folder: Path) -> Iterator[Path]:
    """In the order that a person would number them, and without hidden or temporary files."""
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith((".", "~$", "__")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from _files_in(path)


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)


def _is_table(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    return name.endswith(_SUFFIXES) and not _NOT_DATA.match(name)


def _stem(path: Path) -> str:
    """Edge Impulse puts a key after the label and a dot."""
    stem = (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem
    return re.split(r"(?<!\d)\.", stem)[0] or stem


def _without_number(name: str) -> str:
    """walk_02 is a take of walk, and 7_02 of 7."""
    return _TAKE_NUMBER.sub("", name) or re.split(r"(?<=\d)[-_ ]", name)[0]


def _as_labels(names: list[str]) -> list[str] | None:
    names = [tidy(name) for name in names]
    bare = [_without_number(name) for name in names]
    if all(
        _NO_LABEL.fullmatch(b.lower()) or _DATE.fullmatch(n.lower())
        for b, n in zip(bare, names, strict=True)
    ):
        return None
    numbered = {name_key(b) for b, name in zip(bare, names, strict=True) if b != name}
    # fan1, fan2 and off are three labels, but fan1, fan2, off1 and off2 are two.
    are_takes = len(numbered) > 1 or bool(numbered & set(map(name_key, names)))
    labels = bare if are_takes else names
    return labels if len(set(map(name_key, labels))) > 1 else None


def _first_known(names: list[str], keys: set[str]) -> str | None:
    spellings = (tidy(spelling) for name in names for spelling in (name, _without_number(name)))
    return next((spelling for spelling in spellings if name_key(spelling) in keys), None)
