"""micronn on the desktop. Each function loads its libraries when it is first used."""

from importlib import import_module
from typing import Any

_MODULE_OF = {
    "Examples": "train.examples",
    "attach": "transfer",
    "bench": "board.benchmark",
    "calibrate": "train.calibration",
    "compile_model": "compiler.module",
    "compile_transfer": "compiler.transfer_module",
    "deploy": "board.deployment",
    "evaluate": "train.evaluation",
    "export": "compiler.export",
    "from_sklearn": "train.calibration",
    "import_model": "train.calibration",
    "inspect": "board.inspection",
    "load": "models",
    "predict": "train.evaluation",
    "pull": "board.pull",
    "record": "board.recorder",
    "split": "transfer",
    "train": "train.trainer",
}
__all__ = list(_MODULE_OF)

# `train` is a folder too, which would take the function's name on its first import.
import_module(f"{__name__}.train")
del globals()["train"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
