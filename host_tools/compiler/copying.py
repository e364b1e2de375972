"""Board code as the text of a module, with all that it takes from the files that it came from."""

import ast
import builtins
import inspect
from collections.abc import Mapping
from textwrap import dedent
from typing import Any

from host_tools.compiler.mpy import without_annotations


class Copier:
    """What a definition uses is copied too, under a private name.

    `constants` has the values of some expressions, by their text. A branch that those rule out is
    not copied. `replacements` has what to copy in place of some names, or else the name of
    something that the module defines for itself.
    """

    def __init__(self, constants: Mapping[str, object], replacements: Mapping[str, Any]) -> None:
        self._constants, self._replacements = constants, replacements
        self._names: dict[Any, str] = {}
        self._opening: set[str] = set()
        self._definitions: list[str] = []

    def text(self, head: str) -> str:
        """What must follow a module's `head`, which may have some of the imports."""
        opening = sorted(line for line in self._opening if line not in head)
        return "\n\n".join(["".join(reversed(opening)), *self._definitions])

    def add(self, definition: Any, name: str) -> None:
        """A function or a class. A method becomes a function, and must only pass `self` on."""
        self._names[definition] = name
        (tree,) = ast.parse(without_annotations(dedent(inspect.getsource(definition)))).body
        assert isinstance(tree, ast.FunctionDef | ast.ClassDef)
        tree.name = name
        if "." in definition.__qualname__:
            _drop_self(tree)
        _Folder(self._constants).visit(tree)
        self._refer(tree, vars(inspect.getmodule(definition)))
        self._definitions.append(without_annotations(ast.unparse(tree)))

    def _refer(self, tree: ast.AST, known: Mapping[str, Any]) -> None:
        nodes = list(ast.walk(tree))
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        named = [node for node in nodes if isinstance(node, ast.Name)]
        local |= {node.id for node in named if isinstance(node.ctx, ast.Store)}
        for node in named:
            if node.id in known and node.id not in local and not hasattr(builtins, node.id):
                node.id = self._reference(node.id, known[node.id])

    def _reference(self, name: str, value: Any) -> str:
        """The text that stands for a global of the file that is being copied."""
        private = "_" + name.lstrip("_").lower()
        if name in self._replacements:
            value = self._replacements[name]
            if isinstance(value, str):
                return value
            private = "_" + value.__name__
        if inspect.ismodule(value):
            self._opening.add(f"import {name}\n")
            return name
        if inspect.isbuiltin(value) or getattr(value, "__module__", "") == "array":
            self._opening.add(f"from {value.__module__} import {name}\n")
            return name
        if callable(value):
            if value not in self._names:
                self.add(value, private)
            return self._names[value]
        if isinstance(value, tuple):  # of types, which would be made anew at each use
            self._opening.add(f"{private} = {', '.join(kind.__name__ for kind in value)}\n")
            return private
        return f"({value!a})"


def _drop_self(method: ast.AST) -> None:
    for node in ast.walk(method):
        arguments = getattr(node, "args", None)
        if isinstance(arguments, list) and "self" in map(ast.unparse, arguments[:1]):
            del arguments[0]


class _Folder(ast.NodeTransformer):
    def __init__(self, constants: Mapping[str, object]) -> None:
        self._constants = constants

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr) and (text := ast.unparse(node)) in self._constants:
            return ast.parse(ascii(self._constants[text]), mode="eval").body
        match self.generic_visit(node):
            case ast.UnaryOp(ast.Not(), ast.Constant(value)):
                return ast.Constant(not value)
            case ast.If(ast.Constant(holds), then, otherwise) | ast.IfExp(
                ast.Constant(holds), then, otherwise
            ):
                return then if holds else otherwise
        return node
