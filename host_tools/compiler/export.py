"""`micronn export`: a model as a file for a board."""

from pathlib import Path

from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy import compile_mpy
from host_tools.files import check_output, replacing
from host_tools.models import ModelSource, faithful_form, model_bytes
from host_tools.ownership import sealed
from micronn_integer import IntegerNetwork

_SUFFIXES = ".unn", ".py", ".mpy"


def export(
    model: ModelSource,
    output: str | Path,
    bits: int | None = None,
    arch: str | None = None,
    *,
    force: bool = False,
) -> IntegerNetwork:
    """Write the integer form of a model to `output`, and return it.

    A .unn file is for the engine. A .py or .mpy file is a compiled module, for the processor that
    mpy-cross calls `arch`, or else in portable Python. `force` allows replacing a file that micronn
    did not write, or that has been edited or has learnt since.
    """
    check_output(output, _SUFFIXES, model, force=True)  # whose file it is can wait for the contents
    suffix = Path(output).suffix.lower()
    if suffix == ".unn" and arch is not None:
        raise ValueError("a .unn file suits every board: --arch is for a .py or .mpy file")
    if suffix != ".unn" and not Path(output).stem.isidentifier():
        raise ValueError(f"cannot write {output}: `import` needs letters, digits and _ in its name")
    integer = faithful_form(model, bits)
    if suffix == ".unn":
        data = model_bytes(integer)
    else:
        source = compile_model(integer, arch)
        data = compile_mpy("model", source, arch) if suffix == ".mpy" else sealed(source)
    check_output(output, _SUFFIXES, force=force, contents=data)
    with replacing(output) as temporary:
        temporary.write_bytes(data)
    return integer
