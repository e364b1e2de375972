"""Python source in the smallest forms that a board can take."""

import ast
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from host_tools.compiler.mpy_file import MpyFile

_VIPER = "@micropython.viper\ndef kernel():\n    pass\n"  # whose header is that of any machine code


@cache
def compile_mpy(
    module: str, source: str, arch: str | None = None, sub_version: int | None = None
) -> bytes:
    """`arch` matters only to source that has viper, assembler or `machine_code` functions.

    Only the last kind, which mpy-cross never sees, can be for an older `sub_version`.
    """
    march = arch and arch.partition("-")[0]
    if "@machine_code(" not in source:
        return _cross_compiled(module, source, march)
    tree, code = ast.parse(source), {}
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(decorator_list=[ast.Call(ast.Name("machine_code"), [literal])]):
                code[node.name], node.decorator_list = ast.literal_eval(literal), []
    file = MpyFile(_cross_compiled(module, ast.unparse(tree) if code else source, march))
    if code:
        native = MpyFile(_cross_compiled("probe", _VIPER, march))
        file.link(code, native.arch, native.sub_version if sub_version is None else sub_version)
    return bytes(file)


def assembled(function: str, arch: str) -> bytes:
    """The machine code of a function in MicroPython's assembler."""
    return MpyFile(_cross_compiled("function", function, arch)).module.children[0].code


@cache
def _cross_compiled(module: str, source: str, arch: str | None) -> bytes:
    import mpy_cross

    with TemporaryDirectory() as folder:
        Path(folder, f"{module}.py").write_text(source, encoding="utf-8")
        # -O3 drops line numbers, which would not be those of the unstripped file.
        # With -s, the source's name is one that the board has in RAM already.
        options = ["-O3", "-s", module, *([f"-march={arch}"] if arch else []), f"{module}.py"]
        heap = "-X", f"heapsize={2_000_000 + 8 * len(source)}"
        process = mpy_cross.run(*heap, *options, cwd=folder, stderr=subprocess.PIPE, text=True)
        complaint = process.communicate()[1].strip().rpartition("\n")[2]
        if process.returncode:
            raise ValueError(f"mpy-cross cannot compile {module}: {complaint}")
        return Path(folder, f"{module}.mpy").read_bytes()


@cache
def strip(source: str, viper: bool = True) -> str:
    """The same program without comments, docstrings and annotations, and narrowly indented.

    Without `viper`, its kernels are left to run as bytecode.
    """
    lines = without_annotations(source, viper).split("\n")  # no string spans lines now
    depths = ((len(line) - len(line.lstrip(" "))) // 4 for line in lines)
    kept = zip(depths, lines, strict=True)
    return "".join(" " * depth + line.lstrip(" ") + "\n" for depth, line in kept if line)


def without_annotations(source: str, viper: bool = True) -> str:
    """Only what runs: no annotations, comments or docstrings."""
    return ast.unparse(_Stripper(viper).visit(ast.parse(source))) + "\n"


class _Stripper(ast.NodeTransformer):
    def __init__(self, viper: bool) -> None:
        self.viper = viper

    def generic_visit(self, node: ast.AST) -> ast.AST:
        node = super().generic_visit(node)
        if isinstance(node, ast.stmt | ast.ExceptHandler) and getattr(node, "body", None) == []:
            node.body = [ast.Pass()]  # type: ignore[union-attr]
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if ast.unparse(node.test) in ("TYPE_CHECKING", "False") else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        if node.value is None:
            return None
        return ast.copy_location(ast.Assign([node.target], self.visit(node.value)), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if not self.viper:
            decorators = node.decorator_list
            node.decorator_list = [d for d in decorators if ast.unparse(d) != "micropython.viper"]
        # The emitters read annotations as types.
        if not any(ast.unparse(name).startswith("micropython.") for name in node.decorator_list):
            node.returns = None
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        # ast.unparse would put `a, b = b, a` in brackets, for which MicroPython allocates a tuple.
        node.targets, node.value = list(map(_bare, node.targets)), _bare(node.value)
        return node


def _bare(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Tuple) and len(node.elts) > 1:
        return ast.Name(", ".join(map(ast.unparse, node.elts)))
    return node
