"""Board code as the text of a module, with all that it takes from the files that it came from."""

import ast
import builtins
import inspect
from collections.abc import Callable, Mapping
from textwrap import dedent
from typing import Any

from host_tools.compiler.mpy import without_annotations


class Copier:
    """`renamed` has other names for some. Those of `supplied` are the module's own to define."""

    def __init__(self, renamed: Mapping[str, str], supplied: Mapping[str, str]) -> None:
        self._renamed, self._supplied = {**renamed, **supplied}, supplied
        self._parts: dict[str, str] = {}

    @property
    def text(self) -> str:
        """The imports and constants, and then the definitions."""
        lines = [part for part in self._parts.values() if "\n" not in part]
        definitions = [part + "\n" for part in self._parts.values() if "\n" in part]
        return "\n\n".join(["".join(f"{line}\n" for line in lines), *definitions])

    def add(self, definition: Any, *inherited: Callable[..., Any]) -> None:
        """A function, or a class with the methods that it needs of its base."""
        name = definition.__name__
        self._parts[name] = ""
        tree = self._tree(definition)
        tree.name = self._renamed.get(name, name)
        tree.body += map(self._tree, inherited)
        del self._parts[name]
        self._parts[name] = ast.unparse(tree)

    def _tree(self, definition: Any) -> ast.FunctionDef | ast.ClassDef:
        (tree,) = ast.parse(without_annotations(dedent(inspect.getsource(definition)))).body
        assert isinstance(tree, ast.FunctionDef | ast.ClassDef)
        if isinstance(tree, ast.ClassDef):
            tree.bases = []
        names = vars(inspect.getmodule(definition))
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in names and not hasattr(builtins, node.id):
                if node.id not in self._parts and node.id not in self._supplied:
                    self._take(node.id, names[node.id])
                node.id = self._renamed.get(node.id, node.id)
        return tree

    def _take(self, name: str, value: Any) -> None:
        if inspect.ismodule(value):
            self._parts[name] = f"import {name}"
        elif inspect.isbuiltin(value) or getattr(value, "__module__", "") == "array":
            self._parts[name] = f"from {value.__module__} import {name}"
        elif callable(value):
            self.add(value)
        else:
            self._parts[name] = f"{self._renamed.get(name, name)} = {value!a}"
