"""Models of other libraries, translated. docs/reference/importing.md lists what is supported."""

import struct
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

import micronn
from host_tools.graph.model import GraphModel
from host_tools.importers.formats import format_of

# What the parsers, and indexing into their results, raise on a file that contradicts itself.
DAMAGE = (struct.error, ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError)


def read_model(
    path: str | Path, labels: Sequence[str | int] | None = None, dequantize: bool = False
) -> micronn.Network | GraphModel:
    """Translate an ONNX or TFLite file. With `dequantize`, a quantised one gives a real model."""
    path = Path(path)
    if isinstance(labels, str):
        raise ValueError(f"labels must be a list with one name for each class, not {labels!r}")
    package = format_of(path)
    try:
        reader = import_module(f"{__name__}.{package}_file")
    except ModuleNotFoundError as error:
        raise ValueError(
            f"reading {path} needs the {error.name} package: pip install {package}"
        ) from error
    try:
        with np.errstate(all="ignore"):  # the NaN or infinity that results is refused
            model = reader.read(path, labels, dequantize)
            if isinstance(model, GraphModel):
                model.check()
    except ValueError as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from error
    except DAMAGE as error:
        raise ValueError(f"{path}: the file is damaged or cut short") from error
    return model
