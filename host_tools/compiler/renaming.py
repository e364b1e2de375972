"""Other names for a module's globals, so that two modules can share a file."""

import ast
import re
import symtable
from collections.abc import Iterator, Mapping


def defined_names(source: str) -> set[str]:
    """The globals that a module assigns or defines. What it imports means the same anywhere."""
    symbols = symtable.symtable(source, "module", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned()}


def renamed(source: str, names: Mapping[str, str]) -> str:
    """The same text, with new names for these, which must not be in use.

    A local of such a name changes too, which is harmless unless it is passed by keyword.
    Attributes, methods, strings and comments stay as they are.
    """
    lines = source.encode().split(b"\n")  # the tree counts bytes
    for line, column, name in sorted(_places(ast.parse(source), lines), reverse=True):
        if name in names:
            text = lines[line - 1]
            lines[line - 1] = text[:column] + names[name].encode() + text[column + len(name) :]
    return b"\n".join(lines).decode()


def _places(tree: ast.Module, lines: list[bytes]) -> Iterator[tuple[int, int, str]]:
    """(line, column, name) for each mention of a variable."""
    classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    methods = {statement for node in classes for statement in node.body}
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.arg(arg=name):
                yield node.lineno, node.col_offset, name
            case ast.FunctionDef() | ast.ClassDef() | ast.Global() if node not in methods:
                # The tree has no places for these names, which come after the keyword.
                count = len(node.names) if isinstance(node, ast.Global) else 1
                words = re.compile(rb"\w+").finditer(lines[node.lineno - 1], node.col_offset)
                for word in list(words)[1 : 1 + count]:
                    yield node.lineno, word.start(), word[0].decode()
