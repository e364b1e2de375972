"""TensorFlow Lite files: float, float16, hybrid and integer, per tensor or per channel."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import micronn
from host_tools.graph.model import GraphModel
from host_tools.graph.tidying import tidy
from host_tools.importers import tflite_stacks
from host_tools.importers.formats import tflite_content
from host_tools.importers.litert.schema import ModelFile
from host_tools.importers.litert.translation import translate
from host_tools.notes import Notes


def read(
    path: Path, labels: Sequence[str | int] | None = None, dequantize: bool = False
) -> micronn.Network | GraphModel:
    """A file of 8-bit codes keeps them, unless it is to be dequantised."""
    content = tflite_content(path.read_bytes())
    if not content:
        raise ValueError("the file is damaged or is not a TFLite model")
    file = ModelFile(content)
    graph = translate(file, keeps_codes=False).graph
    if not dequantize and file.computes_on_bytes():
        graph = tidy(translate(file, keeps_codes=True).graph)
    else:
        with suppress(ValueError):
            chain = tflite_stacks.read(path)
            chain.labels = labels
            return chain.network()
    last = [op.name for op in file.operators if "QUANTIZE" not in op.name][-1:]
    gives_chances = last == ["SOFTMAX" if graph.output.size > 1 else "LOGISTIC"]
    if labels is None and gives_chances:
        labels = range(max(graph.output.size, 2))
    notes = Notes("classify" if labels else "regress").to_json()
    return GraphModel(graph, list(labels) if labels else None, 0.5 * gives_chances, notes)
