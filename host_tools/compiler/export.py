"""`micronn export`: a model as a file for a board."""

import re
from contextlib import ExitStack
from pathlib import Path

from host_tools.compiler.graph_module import compile_graph
from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy import compile_mpy
from host_tools.compiler.mpy_file import machine_code_bytes
from host_tools.compiler.targets.architectures import named
from host_tools.compiler.transfer_module import compile_transfer
from host_tools.files import check_output, replacing
from host_tools.learners import BoardModel, Filler, Labels, board_form
from host_tools.models import ModelSource, model_bytes
from host_tools.ownership import WEIGHTS_SUFFIX, sealed, sealed_mpy
from host_tools.transfer import Transfer
from micronn_integer import IntegerNetwork

_SUFFIXES = ".unn", ".py", ".mpy"
# The releases of MicroPython 1 that load machine code of each .mpy sub-version.
_FIRST_RELEASES = 19, 20, 22, 23
_FIRST_FOR_RISC_V, RISC_V_RELEASES = 24, "1.24 and later"
RELEASES = "1.19", "1.20 and 1.21", "1.22", "1.23 and later"


def export(
    model: ModelSource,
    output: str | Path,
    bits: int | None = None,
    arch: str | None = None,
    *,
    firmware: str | None = None,
    weights_file: bool = False,
    learn: bool = False,
    room: int | None = None,
    frozen: int | None = None,
    labels: Labels | None = None,
    head: ModelSource | None = None,
    replay: Filler | None = None,
    force: bool = False,
) -> BoardModel:
    """Write the integer form of a model to `output`, and return it.

    A .unn file is for the engine. A .py or .mpy file is a compiled module, for the processor that
    mpy-cross calls `arch`, or else in portable Python. `force` allows replacing a file that micronn
    did not write, or that has been edited or has learnt since. With `weights_file`, a graph's
    module reads its weights from a .weights file beside it, a layer at a time.

    An .mpy of machine code is for MicroPython 1.23 and later, or for the version in `firmware`.

    With `learn`, a module can learn, as a network's .unn file always can. `room` is for that many
    more classes, and the first `frozen` layers of a network do not learn. In a graph only the last
    dense layer learns, from nothing if it is given new `labels`. `head` is that layer as a board
    saved it, and takes its place with or without `learn`.

    `replay=Examples(data)` fills a classifier's replay store.
    """
    check_output(
        output, _SUFFIXES, model, head, force=True
    )  # whose it is can wait for the contents
    suffix = Path(output).suffix.lower()
    if suffix == ".unn" and arch is not None:
        raise ValueError("a .unn file suits every board: --arch is for a .py or .mpy file")
    if suffix != ".unn" and not Path(output).stem.isidentifier():
        raise ValueError(f"cannot write {output}: `import` needs letters, digits and _ in its name")
    if suffix != ".mpy" and firmware is not None:
        raise ValueError(f"a {suffix} file suits every version: --firmware is for an .mpy file")
    sub_version = None if firmware is None else _sub_version(firmware, arch)
    integer = board_form(
        model,
        bits,
        compiled=suffix != ".unn",
        learn=learn,
        room=room,
        frozen=frozen,
        labels=labels,
        head=head,
        replay=replay,
    )
    if weights_file and (suffix == ".unn" or isinstance(integer, IntegerNetwork)):
        raise ValueError("only a graph, compiled to a .py or .mpy file, can have a file of weights")
    files = (
        {Path(output): model_bytes(integer)}
        if suffix == ".unn" and not isinstance(integer, Transfer)
        else _compiled(integer, Path(output), arch, sub_version, weights_file, learn)
    )
    for path, data in files.items():
        check_output(path, (path.suffix.lower(),), force=force, contents=data)
    with ExitStack() as written:
        for path, data in files.items():
            written.enter_context(replacing(path)).write_bytes(data)
    return integer


def executable_ram(module: Path, arch: str | None) -> int:
    """The bytes of machine code in an exported module. A board's compiler may make other code."""
    if module.suffix.lower() == ".mpy":
        return machine_code_bytes(module.read_bytes())
    return machine_code_bytes(compile_mpy("model", module.read_text(encoding="utf-8"), arch))


def _sub_version(firmware: str, arch: str | None) -> int | None:
    """None where mpy-cross's own will do."""
    found = (
        re.fullmatch(r"v?1\.(\d+)([.-][\w.-]*)?", firmware) if isinstance(firmware, str) else None
    )
    if not found:
        raise ValueError(
            f'--firmware takes a version of MicroPython, like "1.22", not {firmware!r}'
        )
    sub_version = sum(int(found[1]) >= first for first in _FIRST_RELEASES) - 1
    if sub_version < 0:
        raise ValueError(f"an .mpy needs MicroPython 1.19 or later: for {firmware}, export a .py")
    if arch == "rv32imc" and int(found[1]) < _FIRST_FOR_RISC_V:
        raise ValueError(f"MicroPython {firmware} loads no code for {arch}: leave out --arch")
    if arch is None or sub_version == len(RELEASES) - 1:
        return None
    architecture = named(arch)
    if not architecture.binary:
        raise ValueError(
            f"an .mpy for {arch} needs MicroPython {RELEASES[-1]}: "
            f"for {firmware}, export a .py, which the board compiles"
        )
    return sub_version


def _compiled(
    model: BoardModel,
    output: Path,
    arch: str | None,
    sub_version: int | None,
    weights_file: bool,
    learn: bool,
) -> dict[Path, bytes]:
    files, for_mpy = {}, output.suffix.lower() == ".mpy"
    if isinstance(model, IntegerNetwork):
        source = compile_model(model, arch, for_mpy=for_mpy, learn=learn)
    else:
        if isinstance(model, Transfer):
            compiled = compile_transfer(model, arch, weights_file, for_mpy=for_mpy)
        else:
            compiled = compile_graph(model, arch, weights_file, for_mpy=for_mpy)
        source = compiled.source
        if weights_file:
            files[output.with_suffix(WEIGHTS_SUFFIX)] = compiled.weights
    if not for_mpy:
        return files | {output: sealed(source)}
    # Frozen into firmware, a module is named after the source that its .mpy records.
    return files | {output: sealed_mpy(compile_mpy(f"{output.stem}.py", source, arch, sub_version))}
