"""Samples that come whole, as images and arrays do, and not as the columns of a table."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from host_tools.data.archives import shown
from host_tools.data.folders import TABLE_SUFFIXES, ending_in, list_files, outnumber

IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png"),
    *(".pnm", ".ppm", ".qoi", ".tga", ".tif", ".tiff", ".webp"),
)
ARRAY_SUFFIXES = ".npy", ".npz"
MAX_STACK_BYTES = 4_000_000_000


@dataclass
class Stack:
    source: str
    rows: np.ndarray  # [sample, input], in the model's order
    answers: np.ndarray | None = None  # a label, a number or a vector for each
    files: list[str] = field(default_factory=list)  # of each, if there are several
    are_images: bool = False  # whose rows are bytes, whatever the model takes
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class StackFiles:
    source: str
    paths: list[Path]
    are_images: bool
    remarks: list[str]


def stack_files(data: object) -> StackFiles | None:
    """The images or the arrays that some paths stand for, or None if they are mostly tables."""
    given: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not all(isinstance(path, str | os.PathLike) for path in given):
        return None
    listing = list_files(given, IMAGE_SUFFIXES + ARRAY_SUFFIXES + TABLE_SUFFIXES)
    files = listing.paths
    images, arrays = (ending_in(kind, files) for kind in (IMAGE_SUFFIXES, ARRAY_SUFFIXES))
    paths, tables = max(arrays, images, key=len), list({*files} - {*images, *arrays})
    if not outnumber(paths, tables):
        return None
    remarks = replace(listing, others=sorted({*files, *listing.others} - {*paths})).remarks
    source = shown(Path(given[0])) if len(given) == 1 else "the data"
    return StackFiles(source, paths, paths is images, remarks)


def check_size(source: str, size: int) -> None:
    if size > MAX_STACK_BYTES:
        raise ValueError(
            f"{source} is over the limit of {MAX_STACK_BYTES:,} bytes: use a part of it"
        )
