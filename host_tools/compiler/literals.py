"""Data as Python source."""

import textwrap
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from host_tools.compiler.code import Buffer, Type

_BYTES_A_LINE = 20


def indent(text: str) -> str:
    return textwrap.indent(text, "    ")


def packed(numbers: ArrayLike, kind: Type) -> str:
    return of_bytes(np.asarray(numbers).astype(f"<{kind.value}").tobytes())


def of_bytes(data: bytes) -> str:
    """One constant, over as many lines as it takes."""
    lines = (data[at : at + _BYTES_A_LINE] for at in range(0, len(data), _BYTES_A_LINE))
    return "\n".join('b"\\x' + line.hex(" ").replace(" ", "\\x") + '"' for line in lines) or 'b""'


def labels(names: Sequence[str | int] | None) -> str:
    return (
        ascii([name.item() if isinstance(name, np.generic) else name for name in names])
        if names
        else "None"
    )


def bracketed(items: Iterable[str]) -> str:
    """A tuple, or the arguments of a call, with each item on lines of its own."""
    return "(\n" + indent("".join(f"{item},\n" for item in items)) + ")"


def table(buffer: Buffer, kind: Type | None = None) -> str:
    """A buffer's contents, as something that Python can index and machine code finds aligned."""
    kind = kind or buffer.type
    numbers = packed(buffer.contents, kind)
    if kind == Type.U8:
        return f"(\n{indent(numbers)}\n)"
    return "array" + bracketed([f'"{kind.value}"', numbers])


def zeros(count: int) -> str:
    return f'array("i", bytes({4 * count}))'


def scratch(size: int, kind: Type) -> str:
    """An array of `size` bytes whose contents do not matter. A range needs no temporary copy."""
    return f'array("{kind.value}", range({size // kind.size}))'
