"""`micronn export`: a model as a file for a board."""

from contextlib import ExitStack
from pathlib import Path

from host_tools.compiler.graph_module import compile_graph
from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy import compile_mpy
from host_tools.files import check_output, replacing
from host_tools.graph.model import GraphModel
from host_tools.models import ModelSource, faithful_form, model_bytes
from host_tools.ownership import WEIGHTS_SUFFIX, sealed
from micronn_integer import IntegerNetwork

_SUFFIXES = ".unn", ".py", ".mpy"


def export(
    model: ModelSource,
    output: str | Path,
    bits: int | None = None,
    arch: str | None = None,
    *,
    weights_file: bool = False,
    force: bool = False,
) -> IntegerNetwork | GraphModel:
    """Write the integer form of a model to `output`, and return it.

    A .unn file is for the engine. A .py or .mpy file is a compiled module, for the processor that
    mpy-cross calls `arch`, or else in portable Python. `force` allows replacing a file that micronn
    did not write, or that has been edited or has learnt since. With `weights_file`, a graph's
    module reads its weights from a .weights file beside it, a layer at a time.
    """
    check_output(output, _SUFFIXES, model, force=True)  # whose file it is can wait for the contents
    suffix = Path(output).suffix.lower()
    if suffix == ".unn" and arch is not None:
        raise ValueError("a .unn file suits every board: --arch is for a .py or .mpy file")
    if suffix != ".unn" and not Path(output).stem.isidentifier():
        raise ValueError(f"cannot write {output}: `import` needs letters, digits and _ in its name")
    integer = faithful_form(model, bits)
    if weights_file and (suffix == ".unn" or not isinstance(integer, GraphModel)):
        raise ValueError("only a graph, compiled to a .py or .mpy file, can have a file of weights")
    files = (
        {Path(output): model_bytes(integer)}
        if suffix == ".unn"
        else _compiled(integer, Path(output), arch, weights_file)
    )
    for path, data in files.items():
        check_output(path, (path.suffix.lower(),), force=force, contents=data)
    with ExitStack() as written:
        for path, data in files.items():
            written.enter_context(replacing(path)).write_bytes(data)
    return integer


def _compiled(
    model: IntegerNetwork | GraphModel, output: Path, arch: str | None, weights_file: bool
) -> dict[Path, bytes]:
    files = {}
    if isinstance(model, GraphModel) and weights_file:
        compiled = compile_graph(model, arch, weights_file)
        source, files[output.with_suffix(WEIGHTS_SUFFIX)] = compiled.source, compiled.weights
    else:
        source = compile_model(model, arch)
    is_source = output.suffix.lower() == ".py"
    return files | {output: sealed(source) if is_source else compile_mpy("model", source, arch)}
