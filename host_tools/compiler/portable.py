"""The back end in plain Python, for any MicroPython and for CPython."""

import re

from host_tools.compiler.arithmetic import Loop, Product, Program
from host_tools.compiler.text import (
    CLAMP,
    Code,
    bracketed,
    indent,
    literal,
    pack,
    scratch,
    table,
    zeros,
)

_CHUNK_WEIGHTS = 2048  # so that a heap in pieces can hold a large layer
_COMPARISONS = r"if \1 > \3:\n    \1 = \3\nelif \1 < \2:\n    \1 = \2"

_COPY = """\
def _copy(x):
    i = 0
    for value in x:
        if not ~0x3FFFFFFF <= value <= 0x3FFFFFFF:
            return 0
        _values[i] = value
        i += 1
    return _values
"""


class Portable:
    def __init__(self, program: Program) -> None:
        self.program = program
        sizes = program.sizes
        self.data = f"inputs = {zeros(sizes[0])}\n"
        self.data += f"_values = {scratch(sizes[0])}\n_sums = {scratch(max(sizes[1:]))}\n"

    def code(self) -> Code:
        program = self.program
        body = "sums = _sums\nvalues = _values\nif source:\n" + indent(self._loop(program.scaling))
        for step in program.layers:
            body += self._loop(step) if isinstance(step, Loop) else self._product(step)
        if program.classifies:
            body += "if not results:\n    return labels[best]\n"
        body += "".join(map(self._loop, program.finishing)) + "return results\n"
        network = "def _run(source, results):\n" + indent(body)
        return Code(
            text="\n\n".join([self.data, _COPY, network]),
            source="x if x is inputs else _read(x)",
            label_plan="None",
            outputs_plan="outputs",
            small=True,
        )

    def _loop(self, loop: Loop) -> str:
        start, body = f"# {loop.title}\n{loop.start}", CLAMP.sub(_COMPARISONS, loop.body)
        if loop.constants:
            code = "h" if max(map(abs, loop.numbers)) < 2**15 else "i"
            self.data += f"{loop.table} = {table(loop, code)}\n"
        for column, name in reversed(list(enumerate(loop.constants))):
            index = " + ".join(["i"] * len(loop.constants) + ["1"] * column)
            load = f"{loop.table}[{index}]"
            inlined, uses = re.subn(rf"\b{name}\b", load, body)
            body = inlined if uses == 1 else f"{name} = {load}\n{body}"
        body = f"value = {loop.source}[i]\n{body}"
        body += f"{loop.target}[i] = value\n" if loop.target else ""
        return f"{start}for i in range({loop.count}):\n{indent(body)}"

    def _product(self, product: Product) -> str:
        step = max(1, _CHUNK_WEIGHTS // product.fan_in)
        chunks = [
            pack("H", [w + 2**product.bits for row in product.rows[at : at + step] for w in row])
            for at in range(0, len(product.rows), step)
        ]
        # Python can index bytes in place, but not pairs of them, so those come as two planes.
        if self.program.weight_bytes == 2:
            planes = [bracketed([literal(chunk[::2]), literal(chunk[1::2])]) for chunk in chunks]
            names, weight = "low, high", "(high[i] << 8 | low[i])"
        else:
            planes, names, weight = [literal(chunk[::2]) for chunk in chunks], "low", "low[i]"
        self.data += f"_weights_{product.layer} = {bracketed(planes)}\n"
        text = f"""\
# {product.title}. Each weight has {2**product.bits} added.
start = -sum(values) << {product.bits}
unit = 0
for {names} in _weights_{product.layer}:
    i = 0
    end = len(low)
    while i < end:
        total = start
        for value in values:
            if value:
                total += {weight} * value
            i += 1
        sums[unit] = total
        unit += 1
"""
        if product.layer < len(self.program.sizes) - 1:
            self.data += f"_values_{product.layer} = [0] * {len(product.rows)}\n"
            text += f"values = _values_{product.layer}\n"
        return text
