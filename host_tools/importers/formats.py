"""What a model's file is. Its bytes decide, and its suffix only where they say nothing."""

import re
from pathlib import Path

from host_tools.importers.refusals import MAX_FILE_BYTES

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
_SOURCE = "source code that holds no whole TFLite model as an array of bytes"
_ADVICE_BY_START = {
    rb"\x89HDF|PK\x03\x04.{26}metadata\.json": _KERAS,
    rb"PK\x03\x04.{26,200}data\.pkl|\x80\x02\x8a\x0a": _TORCH,
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\x89UNN": "a micronn model already, which needs no import",
    rb"version https://git-lfs": "only a Git LFS pointer to the model; fetch it with: git lfs pull",
}
_ADVICE_BY_SUFFIX = {
    **dict.fromkeys((".h5", ".hdf5", ".keras"), _KERAS),
    **dict.fromkeys((".ckpt", ".pt", ".pt2", ".pth", ".safetensors"), _TORCH),
    **dict.fromkeys((".joblib", ".pickle", ".pkl"), _PICKLE),
    **dict.fromkeys((".c", ".cc", ".cpp", ".h", ".hpp", ".ino"), _SOURCE),
    ".pb": _SAVED,
}
_FORMAT_BY_SUFFIX = {".lite": "tflite", ".onnx": "onnx", ".tflite": "tflite"}
# The field ir_version, from 3 on, and then the tag of another of a model's fields.
_ONNX_START = rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]"
_COMMENT = rb"//[^\n]*|/\*.*?(?:\*/|\Z)"
_BYTE = rb"-?(?:0[xX][0-9a-fA-F]{1,2}|[1-9][0-9]{0,2}|0)"
_ARRAY_OF_TFLITE = rb"\{((?:\s*%s\s*,){8}[^{}]*)\}" % _BYTE


def format_of(path: Path) -> str:
    """Either "onnx" or "tflite". Any other file is refused, with advice."""
    if (path / "saved_model.pb").exists():
        raise ValueError(f"{path} is {_SAVED}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
    content, suffix = path.read_bytes() if path.is_file() else b"", path.suffix.lower()
    if not _is_tflite(content) and re.match(_ONNX_START, content):
        return "onnx"
    if tflite_content(content):
        return "tflite"
    for start, advice in _ADVICE_BY_START.items():
        if re.match(start, content, re.DOTALL):
            raise ValueError(f"{path} is {advice}")
    if suffix in _FORMAT_BY_SUFFIX:
        return _FORMAT_BY_SUFFIX[suffix]
    raise ValueError(f"{path} is {_ADVICE_BY_SUFFIX.get(suffix, 'not an .onnx or .tflite file')}")


def tflite_content(content: bytes) -> bytes | None:
    """The model itself, or the first that C source holds as an array, as `xxd -i` writes it."""
    if _is_tflite(content):
        return content
    text = re.sub(_COMMENT, b" ", content.replace(b"\0", b""), flags=re.DOTALL)  # even of UTF-16
    for array in re.finditer(_ARRAY_OF_TFLITE, text):
        try:
            numbers = re.finditer(rb"[^\s,]+", array[1])
            found = bytes(int(number[0], 0) % 256 for number in numbers)
        except ValueError:
            continue
        if _is_tflite(found):
            return found
    return None


def _is_tflite(content: bytes) -> bool:
    return content[4:8] == b"TFL3"
