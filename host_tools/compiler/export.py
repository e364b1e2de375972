"""`micronn export`: a model as a file for a board."""

from pathlib import Path

from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy import compile_mpy
from host_tools.files import check_output, replacing
from host_tools.models import ModelSource, integer_form, save_model
from micronn_integer import IntegerNetwork


def export(
    model: ModelSource, output: str | Path, bits: int | None = None, arch: str | None = None
) -> IntegerNetwork:
    """Write the integer form of a model to `output`, and return it.

    A .unn file is for the engine. A .py or .mpy file is a compiled module, for the processor that
    mpy-cross calls `arch`, or else in portable Python.
    """
    check_output(output, (".unn", ".py", ".mpy"), model)
    suffix = Path(output).suffix.lower()
    if suffix == ".unn" and arch is not None:
        raise ValueError("a .unn file suits every board: --arch is for a .py or .mpy file")
    if suffix != ".unn" and not Path(output).stem.isidentifier():
        raise ValueError(f"cannot write {output}: `import` needs letters, digits and _ in its name")
    integer = integer_form(model, bits)
    if suffix == ".unn":
        save_model(integer, output)
        return integer
    source = compile_model(integer, arch)
    data = compile_mpy("model", source, arch) if suffix == ".mpy" else source.encode()
    with replacing(output) as temporary:
        temporary.write_bytes(data)
    return integer
