"""Models of other libraries, translated. docs/reference/importing.md lists what is supported."""

import struct
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

import micronn
from host_tools.graph.model import GraphModel
from host_tools.importers.formats import format_of
from host_tools.importers.scores import NO_LOGARITHMS, ends_in_log_softmax

# What the parsers, and indexing into their results, raise on a file that contradicts itself.
DAMAGE = (struct.error, ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError)


def read_model(
    path: str | Path,
    labels: Sequence[str | int] | None = None,
    dequantize: bool = False,
    report: Callable[[str], object] | None = None,
) -> micronn.Network | GraphModel:
    """Translate an ONNX or TFLite file. With `dequantize`, a quantised one gives a real model.

    `report` is told if the model's outputs are not those of the file.
    """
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
            model, translated = reader.read(path, labels, dequantize)
            if isinstance(model, GraphModel):
                model.check()
    except ValueError as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from error
    except DAMAGE as error:
        raise ValueError(f"{path}: the file is damaged or cut short") from error
    if report and model.labels and ends_in_log_softmax(translated):
        report(NO_LOGARITHMS)
    return model
