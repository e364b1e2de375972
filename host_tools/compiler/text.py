"""Pieces of source text that several back ends write."""

import re
import struct
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from host_tools.compiler.arithmetic import Loop

_BYTES_A_LINE = 20
CLAMP = re.compile(r"^(\w+) = clamp\(\1, (\S+), (\S+)\)$", re.MULTILINE)


@dataclass(frozen=True)
class Code:
    """A back end's share of a module. `text` defines:

    - `inputs`, and `_values`, the scaled inputs;
    - `_copy(x)`, which returns a buffer with the numbers of x if they are all small integers;
    - `_run(source, plan)`, where `source` is that buffer, or 0 if `_values` is ready.

    The other strings are expressions.
    """

    text: str
    source: str  # the arguments before `plan`, from `x`, `inputs` and `_read`
    label_plan: str  # the `plan` with which `_run` returns a label
    outputs_plan: str  # the one with which it fills and returns `outputs`
    scaling: str = "_scaling[{}]"  # one of the scaling loop's numbers, given its index
    small: bool = False  # whether to leave the scaling of floats as bytecode


def indent(text: str, levels: int = 1) -> str:
    return textwrap.indent(text, "    " * levels)


def pack(code: str, numbers: Sequence[int]) -> bytes:
    """`code` is a struct format character."""
    return struct.pack(f"<{len(numbers)}{code}", *numbers)


def literal(data: bytes) -> str:
    """One bytes constant, over as many lines as it takes."""
    lines = (data[at : at + _BYTES_A_LINE] for at in range(0, len(data), _BYTES_A_LINE))
    return "\n".join('b"\\x' + line.hex(" ").replace(" ", "\\x") + '"' for line in lines)


def bracketed(items: Iterable[str]) -> str:
    """A tuple, or the arguments of a call, with each item on lines of its own."""
    return "(\n" + indent("".join(f"{item},\n" for item in items)) + ")"


def table(loop: Loop, code: str = "i") -> str:
    """An array of a loop's constants."""
    return "array" + bracketed([f'"{code}"', literal(pack(code, loop.numbers))])


def zeros(count: int) -> str:
    return f'array("i", bytes({4 * count}))'


def scratch(count: int, code: str = "i") -> str:
    """An array whose first contents do not matter. A range needs no temporary copy."""
    return f'array("{code}", range({count}))'
