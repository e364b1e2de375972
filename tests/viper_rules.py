"""Finds viper code that a released MicroPython compiles wrongly, without saying so.

`python tests/viper_rules.py FILE...` lists the offences. docs/reference/code.md explains each.
"""

import ast
import sys
from pathlib import Path
from typing import NamedTuple

NEGATION = "-x and ~x overwrite x (1.23 to 1.28), or are refused: write 0 - x or x ^ -1"
REGISTER_INDEX = "an index in a register is corrupted (1.26, 1.27): write p[0 + i]"
CONSTANT_STORE = "a store at a constant index goes wrong (Xtensa 1.25): use a variable, or 0"
FAR_LOAD = "a constant index outside 0 to 31 may go wrong (Thumb before 1.26): use a variable"
PENDING_RESULT = "a load at a constant index overwrites a pending result (1.19): load first"
NATIVE_ATTRIBUTE = "a machine word is stored as if it were an object (1.19): keep it in an array"
LONG_LITERAL = "a literal beyond 31 bits is an object on a board: write int(literal)"

REGISTERS = 3  # the first locals have them; mpy-cross gives only two
POINTERS = "ptr8", "ptr16", "ptr32"
CASTS = "int", "uint", "bool", "ptr", *POINTERS


class Offence(NamedTuple):
    line: int
    code: str
    rule: str


def offences(source):
    """Every offence in a module's viper functions."""
    tree = ast.parse(source)
    constants = constants_of(tree)
    return sorted({found for k in kernels(tree) for found in _Kernel(k, constants).offences()})


def kernels(tree):
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return [f for f in functions if "micropython.viper" in map(ast.unparse, f.decorator_list)]


def constants_of(tree):
    """The value of each NAME = const(...), which the compiler folds as it does a literal."""
    constants = {}
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"), [value])):
                constants[name] = _folded(value, constants)
    return constants


def has_handler(kernel):
    return any(isinstance(node, ast.Try | ast.With) for node in ast.walk(kernel))


def _folded(node, constants):
    """The integer that an expression is at compile time, or None."""
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Name(name):
            return constants.get(name)
        case ast.BinOp() | ast.UnaryOp():
            if all(_folded(operand, constants) is not None for operand in _operands(node)):
                return eval(ast.unparse(node), dict(constants))
    return None


def _operands(node):
    """A node's expressions, in the order in which they are evaluated."""
    if isinstance(node, ast.Assign):
        return [node.value, *node.targets]
    children = (c.value if isinstance(c, ast.keyword) else c for c in ast.iter_child_nodes(node))
    return [child for child in children if isinstance(child, ast.expr)]


def _uncast(node):
    """A cast emits no code, so it leaves a value where it was."""
    match node:
        case ast.Call(ast.Name(cast), [value]) if cast in CASTS:
            return _uncast(value)
        case ast.UnaryOp(ast.UAdd(), value):
            return _uncast(value)
    return node


def _in_text_order(kernel, kind):
    nodes = (node for node in ast.walk(kernel) if isinstance(node, kind))
    return sorted(nodes, key=lambda node: (node.lineno, node.col_offset))


class _Kernel:
    def __init__(self, kernel, constants):
        self.kernel, self.constants = kernel, constants
        arguments = kernel.args.args
        assigned = [n.id for n in _in_text_order(kernel, ast.Name) if isinstance(n.ctx, ast.Store)]
        local_names = list(dict.fromkeys([a.arg for a in arguments] + assigned))
        self.in_registers = [] if has_handler(kernel) else local_names[:REGISTERS]

        self.types = {a.arg: ast.unparse(a.annotation) for a in arguments if a.annotation}
        for node in _in_text_order(kernel, ast.Assign | ast.AnnAssign | ast.For):
            match node:
                case ast.Assign(targets, value):
                    for target in targets:
                        self._bind(target, value)
                case ast.AnnAssign(target, _, value):
                    self._bind(target, value)
                case ast.For(ast.Name(name), ast.Call(ast.Name("range"))):
                    self.types.setdefault(name, "int")

    def _bind(self, target, value):
        match target, value:
            case ast.Name(name), _:
                self.types.setdefault(name, self.type_of(value))
            case ast.Tuple(names), ast.Tuple(values):
                for pair in zip(names, values, strict=True):
                    self._bind(*pair)

    def type_of(self, node):
        match node:
            case _ if self.constant(node) is not None:
                return "int"
            case ast.Call(ast.Name(cast)) if cast in CASTS:
                return cast
            case ast.Name(name):
                return self.types.get(name, "object")
            case ast.Subscript(base) if self.type_of(base) in POINTERS:
                return "int"
            case ast.BinOp(left=first) | ast.Compare(left=first) | ast.IfExp(body=first):
                return self.type_of(first)
        return "object"

    def constant(self, node):
        return _folded(node, self.constants)

    def offences(self):
        for statement in ast.walk(self.kernel):
            if isinstance(statement, ast.stmt):
                for node, rule in self._broken(statement, pending=False):
                    yield Offence(node.lineno, ast.unparse(node), rule)

    def _broken(self, node, pending):
        """`pending` says whether an earlier result of arithmetic is waiting in a register."""
        if (value := self.constant(node)) is not None:
            if not -(2**30) <= value < 2**30:
                yield node, LONG_LITERAL
            return
        match node:
            case ast.Call(ast.Name("int" | "uint"), [value]) if self.constant(value) is not None:
                return
            case ast.UnaryOp(ast.USub() | ast.Invert()):
                yield node, NEGATION
            case ast.Subscript(base) if self.type_of(base) in POINTERS:
                yield from ((node, rule) for rule in self._broken_by_access(node, pending))
            case ast.Assign(targets, value) if self.type_of(value) != "object":
                yield from ((t, NATIVE_ATTRIBUTE) for t in targets if isinstance(t, ast.Attribute))
        for operand in _operands(node):
            yield from self._broken(operand, pending)
            if not isinstance(node, ast.BoolOp | ast.IfExp):  # a jump leaves nothing in a register
                pending = pending or self._is_arithmetic(_uncast(operand))

    def _is_arithmetic(self, node):
        return isinstance(node, ast.BinOp) and self.constant(node) is None

    def _broken_by_access(self, access, pending):
        index = _uncast(access.slice)
        if constant := self.constant(index):
            if isinstance(access.ctx, ast.Store):
                yield CONSTANT_STORE
            elif not 0 < constant < 32:
                yield FAR_LOAD
            elif pending:
                yield PENDING_RESULT
        elif ast.unparse(index) in self.in_registers and self.type_of(access.value) != "ptr8":
            yield REGISTER_INDEX


if __name__ == "__main__":
    for path in sys.argv[1:]:
        for offence in offences(Path(path).read_text(encoding="utf-8")):
            print(f"{path}:{offence.line}: {offence.code}: {offence.rule}")
