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

    `constants` take the place of their names. `replacements` has what to copy in place of some
    names, or else the name of something that the module defines for itself.
    """

    def __init__(self, constants: Mapping[str, object], replacements: Mapping[str, Any]) -> None:
        self._constants, self._replacements = constants, replacements
        self._names: dict[Any, str] = {}
        self._opening: dict[str, None] = {}
        self._definitions: list[str] = []

    @property
    def text(self) -> str:
        return "\n\n".join(["".join(sorted(self._opening, reverse=True)), *self._definitions])

    def add(self, definition: Any, name: str) -> None:
        """A function or a class."""
        self._names[definition] = name
        tree = self._tree(definition)
        tree.name = name
        self._definitions.append(without_annotations(ast.unparse(tree)))

    def _tree(self, definition: Any) -> ast.FunctionDef | ast.ClassDef:
        (tree,) = ast.parse(without_annotations(dedent(inspect.getsource(definition)))).body
        assert isinstance(tree, ast.FunctionDef | ast.ClassDef)
        nodes = list(ast.walk(tree))
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        named = [node for node in nodes if isinstance(node, ast.Name)]
        local |= {node.id for node in named if isinstance(node.ctx, ast.Store)}
        known = vars(inspect.getmodule(definition))
        for node in named:
            if node.id in self._constants:
                node.id = f"({self._constants[node.id]!a})"
            elif node.id in known and node.id not in local and not hasattr(builtins, node.id):
                node.id = self._reference(node.id, known[node.id])
        return tree

    def _reference(self, name: str, value: Any) -> str:
        """The text that stands for a global of the file that is being copied."""
        private = "_" + name.lstrip("_").lower()
        if name in self._replacements:
            value = self._replacements[name]
            if isinstance(value, str):
                return value
            private = "_" + value.__name__
        if inspect.ismodule(value):
            self._opening[f"import {name}\n"] = None
            return name
        if inspect.isbuiltin(value) or getattr(value, "__module__", "") == "array":
            self._opening[f"from {value.__module__} import {name}\n"] = None
            return name
        if callable(value):
            if value not in self._names:
                self.add(value, private)
            return self._names[value]
        if isinstance(value, tuple):  # of types, which would be made anew at each use
            self._opening[f"{private} = {', '.join(kind.__name__ for kind in value)}\n"] = None
            return private
        return f"({value!a})"
