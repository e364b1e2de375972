"""Board code in the smallest form that a given board can import."""

import ast
import io
import subprocess
import tokenize
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import micronn.micronn
from host_tools.notes import Notes

if TYPE_CHECKING:
    from host_tools.board import Facts

_KERNEL_STARTS = "\ndef ", "\n@micropython.viper\n"


def engine_source() -> str:
    """The text of micronn.py."""
    return Path(micronn.micronn.__file__).read_text(encoding="utf-8")


def helper_sources(model: micronn.IntegerNetwork, compiled: bool = False) -> dict[str, str]:
    """The name and text of each optional board-side module that the model calls for."""
    rehearses = bool(model.memory) and not compiled
    needed = {"micronn_sense": Notes.of(model).has_recipe, "micronn_replay": rehearses}
    folder = files("firmware.lib")
    return {name: (folder / f"{name}.py").read_text("utf-8") for name in needed if needed[name]}


def model_bytes(model: micronn.Network | micronn.IntegerNetwork) -> bytes:
    """The contents of the model's .unn file."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.unn")
        model.save(path)
        return path.read_bytes()


def package(module: str, source: str, facts: "Facts") -> tuple[str, bytes]:
    """The file name and contents for a module: an .mpy if the board loads ours, else source."""
    source = strip(source)
    if facts.implementation == "micropython":  # CircuitPython has a format of its own
        mpy = compile_mpy(module, source, facts.arch)
        version, has_machine_code, sub_version = mpy[1], mpy[2] >> 2, mpy[2] & 3
        if version == facts.mpy & 0xFF and (
            not has_machine_code or sub_version == facts.mpy >> 8 & 3
        ):
            return f"{module}.mpy", mpy
    return f"{module}.py", source.encode()


@cache
def compile_mpy(module: str, source: str, arch: str | None = None) -> bytes:
    """Run mpy-cross. `arch` matters only to source that has viper or assembler functions."""
    import mpy_cross

    with TemporaryDirectory() as folder:
        Path(folder, f"{module}.py").write_text(source, encoding="utf-8")
        # -O3 drops line numbers, which would not be those of the unstripped file.
        options = ["-O3", *([f"-march={arch}"] if arch else []), f"{module}.py"]
        process = mpy_cross.run(*options, cwd=folder, stderr=subprocess.PIPE, text=True)
        complaint = process.communicate()[1].strip().rpartition("\n")[2]
        if process.returncode:
            raise ValueError(f"mpy-cross cannot compile {module}: {complaint}")
        return Path(folder, f"{module}.mpy").read_bytes()


@cache
def strip(source: str) -> str:
    """The same program without comments, docstrings and annotations, and narrowly indented."""
    return _squeeze(ast.unparse(_Stripper().visit(ast.parse(source))) + "\n")


class _Stripper(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        node = super().generic_visit(node)
        if isinstance(node, ast.stmt | ast.ExceptHandler) and getattr(node, "body", None) == []:
            node.body = [ast.Pass()]  # type: ignore[union-attr]
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if ast.unparse(node.test) == "TYPE_CHECKING" else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        if node.value is None:
            return None
        return ast.copy_location(ast.Assign([node.target], self.visit(node.value)), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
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
        # A kernel's source stays in RAM. Its spacing is kept, as the engine edits it as text.
        text = node.value
        if isinstance(text, ast.Constant) and str(text.value).startswith(_KERNEL_STARTS):
            text.value = "\n" + _squeeze(str(text.value))
        return node


def _bare(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Tuple) and len(node.elts) > 1:
        return ast.Name(", ".join(map(ast.unparse, node.elts)))
    return node


def _squeeze(source: str) -> str:
    """Drop comments and blank lines, and indent by one space. No string may span lines."""
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column]
    depths = [(len(line) - len(line.lstrip(" "))) // 4 for line in lines]
    kept = [(depth, line.strip(" ")) for depth, line in zip(depths, lines, strict=True)]
    return "".join(" " * depth + text + "\n" for depth, text in kept if text)
