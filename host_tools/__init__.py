"""micronn on the desktop. Each function loads its libraries when it is first used."""

from importlib import import_module
from typing import Any

_MODULE_OF = {
    "bench": "benchmarking",
    "compile_model": "compiler",
    "demo": "demonstration",
    "deploy": "deployment",
    "evaluate": "evaluation",
    "export": "exporting",
    "from_sklearn": "importers.scikit",
    "import_model": "importers",
    "inspect": "inspection",
    "predict": "evaluation",
    "pull": "deployment",
    "record": "recording",
    "slim_engine": "slimming",
    "train": "training",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
