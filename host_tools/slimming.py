"""The engine cut down to one form, with its kernels compiled here, for boards with little RAM."""

import ast
import re
from collections import Counter
from functools import cache
from pathlib import Path

from host_tools.exporting import check_output
from host_tools.files import replacing
from host_tools.packaging import compile_mpy, engine_source, strip
from micronn import micronn as engine

_FLOAT_NAMES = ("Network", "Momentum", "RMSProp", "Adam", "span")
# For each build: what it leaves out, and the bits of its kernels.
FORMS = {"16": (_FLOAT_NAMES, 16), "8": (_FLOAT_NAMES, 8), "float": (("IntegerNetwork",), 16)}
_LEARNING_KERNELS = ("_BACKWARD", "_LEARN")

_REFUSAL = """
def _left_out(*arguments, **keywords):
    raise ValueError("this slim micronn has only the {form} form: use the whole engine")
{names} = _left_out
"""


def slim_engine(output: str | Path, arch: str | None = None, form: str = "16") -> int:
    """Write a slim engine as micronn.mpy or micronn.py, and return its size.

    `arch` is mpy-cross's name for the board. An .mpy without it runs anywhere, in bytecode.
    """
    check_output(output, (".mpy", ".py"), engine.__file__)
    if Path(output).suffix.lower() == ".mpy":
        data = compile_mpy("micronn", precompiled_source(form, arch), arch)
    else:
        data = slim_source(form).encode()
    with replacing(output) as temporary:
        temporary.write_bytes(data)
    return len(data)


def slim_source(form: str) -> str:
    """The engine without the other form. It still compiles its kernels on the board."""
    return strip(ast.unparse(_pruned(form)))


@cache
def precompiled_source(form: str, arch: str | None) -> str:
    """The same, with its kernels as ordinary functions for mpy-cross to compile."""
    module, bits = _pruned(form, "_compile"), FORMS[form][1]
    kernels = [engine._CONSTANTS]
    for node in module.body:
        text = getattr(node, "value", None)
        if isinstance(text, ast.Constant) and str(text.value).startswith("\ndef run"):
            text.value = _name(node)  # now only a key to the engine's compiled kernels
            if bits == 16 or text.value not in _LEARNING_KERNELS:
                kernels.append(_precompiled(text.value, bits, arch))
    return strip("\n".join([ast.unparse(module), *kernels]))


def _pruned(form: str, *also: str) -> ast.Module:
    if form not in FORMS:
        raise ValueError(f"the form must be one of {', '.join(FORMS)}, not {form!r}")
    left_out = (*FORMS[form][0], *also)
    module = ast.parse(engine_source())
    module.body = [node for node in module.body if _name(node) not in left_out]
    if form != "float":
        _drop_float_arithmetic(module)
    _drop_unused(module)
    title = form if form == "float" else f"{form}-bit integer"
    module.body += ast.parse(_REFUSAL.format(form=title, names=" = ".join(left_out))).body
    return module


def _precompiled(name: str, bits: int, arch: str | None) -> str:
    source = getattr(engine, name)
    bits = bits if "ptr16" in source else 16  # as the engine asks for it
    return (
        engine._spell(source, bits, bool(arch), arch == "x64")
        + f"_kernels[{name!r}, {bits}] = type('Kernel', (), {{'run': run, 'native': {bool(arch)}}})"
    )


def _drop_float_arithmetic(module: ast.Module) -> None:
    """The integer form needs only an activation's number, and only SGD's rate."""
    numbers = {name: entry[:1] for name, entry in engine._ACTIVATIONS.items()}
    for node in module.body:
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == "_ACTIVATIONS":
            node.value = ast.parse(repr(numbers), mode="eval").body
        elif isinstance(node, ast.ClassDef) and node.name == "SGD":
            node.body = [method for method in node.body if _name(method) != "update"]


def _drop_unused(module: ast.Module) -> None:
    """Remove each private function, method and constant that nothing mentions."""
    blocks: list[ast.Module | ast.ClassDef] = [
        module,
        *(node for node in module.body if isinstance(node, ast.ClassDef)),
    ]
    while True:
        mentions = Counter(re.findall(r"\b_\w+(?<!__)\b", ast.unparse(module)))
        unused = {name for name, count in mentions.items() if count == 1}
        found = [(block, n) for block in blocks for n in block.body if _name(n) in unused]
        if not found:
            return
        for block, node in found:
            block.body.remove(node)


def _name(node: ast.stmt) -> str:
    return (
        ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else getattr(node, "name", "")
    )
