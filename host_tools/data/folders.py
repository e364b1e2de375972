"""The files that paths and folders stand for."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from host_tools.data.archives import opened, shown
from host_tools.data.cells import counted
from host_tools.data.edge_impulse import LABEL_FILES, holds_sample

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".log", ".xlsx", ".json")
_NOTES = re.compile(
    r"(.*[-_ .])?(read_?me|licen[cs]es?|copying|changelog|citation)([-_ ][^.]*|[-.\d]+)?"
    r"(\.(.*\.)?(txt|md|rst|cff|html|pdf))?|(.*_)?about\.txt",
    re.I,
)


@dataclass(frozen=True)
class Listing:
    """The files of the wanted kinds, and what else their folders hold."""

    paths: list[Path]
    notes: list[Path]  # READMEs and licences
    others: list[Path]

    @property
    def remarks(self) -> list[str]:
        kinds = [(self.notes, "README or licence file"), (self.others, "other file")]
        return [
            f"Passed over {counted(len(files), kind)} (first: {shown(files[0])})."
            for files, kind in kinds
            if files
        ]


def paths_among(data: object) -> list[Path]:
    """The path, or the list of paths, that `data` is. Anything else has none."""
    items = data if isinstance(data, list | tuple) else [data]
    return [Path(item) for item in items if isinstance(item, str | os.PathLike)]


def list_files(data: object, suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> Listing:
    """What a path, or a list of paths, stands for. A .zip counts as its folder.

    A file that is given by name is taken whatever its suffix, unless it is a README or a licence
    among others, as in `data/*`.
    """
    given = list(map(opened, paths_among(data)))
    paths, notes, others = [], [], []
    for path in given:
        for file in _files_in(path) if path.is_dir() else [path]:
            if _NOTES.fullmatch(file.name) and [file] != given:
                notes.append(file)
            elif file.name in LABEL_FILES and [file] != given:
                continue  # `naming_of` reads it
            elif file == path or _is_wanted(file, suffixes):
                paths.append(file)
            else:
                others.append(file)
    return Listing(*map(_once_each, (paths, notes, others)))


def table_files(data: object) -> list[Path]:
    return list_files(data).paths


def outnumber(files: list[Path], tables: list[Path]) -> bool:
    """Whether a data set is of these images or sounds, and not of the tables beside them.

    A plot may lie beside its table, and a text of annotations beside each of several files.
    """
    texts = sum(table.suffix.lower() == ".txt" for table in tables)
    annotations = min(texts, len(files)) if len(files) > 1 else 0
    return len(files) > len(tables) - annotations


def ending_in(suffixes: tuple[str, ...], files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _is_wanted(file: Path, suffixes: tuple[str, ...]) -> bool:
    """Most JSON in a data set is settings or annotations."""
    name = file.name.lower().removesuffix(".gz")
    return name.endswith(suffixes) and (not name.endswith(".json") or holds_sample(file))


def _once_each(files: list[Path]) -> list[Path]:
    return list({file.resolve(): file for file in files}.values())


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
