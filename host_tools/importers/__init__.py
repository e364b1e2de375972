"""Models of other libraries, translated. docs/reference/importing.md lists what is supported."""

import struct
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

import micronn
from host_tools.graph.chain import Chain
from host_tools.importers.walk import MAX_FILE_BYTES

READERS = {".onnx": "onnx_file", ".tflite": "tflite_file"}
_TO_TFLITE = 'open("model.tflite", "wb").write(tf.lite.TFLiteConverter.{}.convert())'
_KERAS = "a Keras model; export it with: " + _TO_TFLITE.format("from_keras_model(model)")
_SAVED = "a TensorFlow model; export it with: " + _TO_TFLITE.format("from_saved_model(folder)")
_TORCH = (
    "a PyTorch checkpoint; export the model with: "
    'torch.onnx.export(model.eval(), (example_input,), "model.onnx")'
)
_PICKLE = (
    "a pickle, which can run any code when it is loaded; if you trust it, load it and call: "
    'host_tools.from_sklearn(model).save("model.unn")'
)
ADVICE = {
    **dict.fromkeys((".h5", ".hdf5", ".keras"), _KERAS),
    **dict.fromkeys((".ckpt", ".pt", ".pt2", ".pth", ".safetensors"), _TORCH),
    **dict.fromkeys((".joblib", ".pickle", ".pkl"), _PICKLE),
    ".pb": _SAVED,
}
# What the parsers, and indexing into their results, raise on a file that contradicts itself.
DAMAGE = (struct.error, ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError)


def read_model(path: str | Path, labels: Sequence[str | int] | None = None) -> micronn.Network:
    """Translate an .onnx or .tflite file."""
    path = Path(path)
    if isinstance(labels, str):
        raise ValueError(f"labels must be a list with one name for each class, not {labels!r}")
    read = _reader(path)
    try:
        with np.errstate(all="ignore"):  # the chain refuses the NaN or infinity that results
            chain = read(path)
            chain.labels = chain.labels if labels is None else labels
            return chain.network()
    except ValueError as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from error
    except DAMAGE as error:
        raise ValueError(f"{path}: the file is damaged or cut short") from error


def _reader(path: Path) -> Callable[[Path], Chain]:
    suffix = ".pb" if (path / "saved_model.pb").exists() else path.suffix.lower()
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
    if suffix not in READERS:
        raise ValueError(f"{path} is {ADVICE.get(suffix, 'not an .onnx or .tflite file')}")
    try:
        return import_module(f"{__name__}.{READERS[suffix]}").read
    except ModuleNotFoundError as error:
        raise ValueError(
            f"reading {path} needs the {error.name} package: pip install {suffix[1:]}"
        ) from error
