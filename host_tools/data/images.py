"""Reading image files into the rows of bytes that a model of images takes."""

import math
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from host_tools.channels import Frame
from host_tools.data.archives import shown
from host_tools.data.cells import counted
from host_tools.data.naming import naming_of
from host_tools.data.stacks import Stack, StackFiles, check_size
from host_tools.progress import Progress, quietly

_MODE_OF_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}
_FORMATS = "AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "QOI", "TIFF", "WEBP", "TGA"
_FILES_BETWEEN_REPORTS = 64


def read_images(
    files: StackFiles,
    shape: Sequence[int],
    known: Sequence[str | int] = (),
    progress: Progress = quietly,
) -> Stack:
    """Each image is turned upright, and stretched to fit. `known` are the model's labels."""
    if not (frame := Frame.of(shape)):
        raise ValueError(
            f"{files.source} holds images, but an input of shape {list(shape)} does not say "
            "how it would hold one: give the samples as a .npy file"
        )
    check_size(files.source, len(files.paths) * math.prod(shape))
    read: list[np.ndarray | None] = []
    with warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
        warnings.simplefilter("ignore")  # about metadata, which does not matter here
        for start in range(0, len(files.paths), _FILES_BETWEEN_REPORTS):
            paths = files.paths[start : start + _FILES_BETWEEN_REPORTS]
            read += pool.map(lambda path: _row_of(path, frame), paths)
            progress(len(read) / len(files.paths))
    paths = [path for path, row in zip(files.paths, read, strict=True) if row is not None]
    remarks = list(files.remarks)
    if damaged := [path for path, row in zip(files.paths, read, strict=True) if row is None]:
        first = shown(damaged[0])
        if not paths:
            raise ValueError(f"{first} cannot be read as an image")
        remarks.append(f"Left out {counted(len(damaged), 'unreadable image')} (first: {first}).")
    labels = naming_of(paths, known).labels
    rows = np.array([row for row in read if row is not None])
    answers = None if labels is None else np.array(labels, object)
    return Stack(files.source, rows, answers, list(map(shown, paths)), True, remarks)


def _row_of(path: Path, frame: Frame) -> np.ndarray | None:
    from PIL import Image, ImageOps

    size = frame.columns, frame.rows
    with path.open("rb") as file:
        try:
            with Image.open(file, formats=[f for f in _FORMATS if _is_known(f)]) as opened:
                opened.draft(None, (2 * max(size),) * 2)  # a large JPEG decodes to a smaller one
                image = _in_bytes(ImageOps.exif_transpose(opened))
                image = image.convert(_MODE_OF_CHANNELS[frame.channels])
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return None
    pixels = np.atleast_3d(image.resize(size, Image.Resampling.BILINEAR))
    return (pixels.transpose(2, 0, 1) if frame.has_planes else pixels).ravel()


def _is_known(format: str) -> bool:
    from PIL import Image

    return format in Image.registered_extensions().values()


def _in_bytes(image: Any) -> Any:
    """Pillow would cut 16-bit and real pixels off at 255."""
    from PIL import Image

    if not image.mode.startswith(("I", "F")):
        return image
    pixels = np.nan_to_num(np.asarray(image, float))
    white = 1 if image.mode == "F" and pixels.max() <= 1 else 255 if image.mode == "F" else 65535
    return Image.fromarray(np.rint(pixels * 255 / white).clip(0, 255).astype(np.uint8))
