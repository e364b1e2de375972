"""What an integer network computes, as steps that every back end translates.

The statements are a small subset of Python: assignments, `if`, and integer operators. No value
leaves the 31 bits of a small integer. `clamp(value, low, high)` has a `high` of 2 ** n - 1, and a
`low` of 0 or -2 ** n. `a // b` has positive operands and a result below 2 ** 16.
"""

from dataclasses import dataclass, field
from typing import Any

from micronn import IntegerNetwork

_SUM_BITS = 29  # a zoomed input, like a sum, is within 2 ** 29

# Sets value to 16384 * exp(-power / 4096): halvings, and a cubic for the part of one.
_DECAY = """\
power = clamp(power, 0, 65535)
power = power * 5909 >> 12
value = 4095 & power
value = (11330 - ((3785 - (value * 647 >> 12)) * value >> 12)) * value >> 12
value = 16384 - value
value >>= power >> 12
"""

# Sets value to 32768 * sigmoid(value / 4096).
_SIGMOID = f"""\
sign = value
power = value
if power < 0:
    power = 0 - power
{_DECAY}\
power = value + 16384
value <<= 15
value //= power
if sign > 0:
    value = 32768 - value
"""

_PICK = """\
if value > top:
    top = value
    best = unit
unit += 1
"""


@dataclass(frozen=True)
class Loop:
    """Run `start`, then `body` on each `value` of one buffer, and store the values in another.

    The buffers are `source` (the inputs), `values`, `sums` and `results` (the outputs).
    """

    title: str
    count: int
    source: str
    target: str | None
    body: str
    start: str = ""
    constants: dict[str, list[int]] = field(default_factory=dict)  # a number for each value
    table: str = ""  # the name of the array that holds the constants

    @property
    def numbers(self) -> list[int]:
        """The constants, those of each value side by side."""
        return [number for row in zip(*self.constants.values(), strict=True) for number in row]


@dataclass(frozen=True)
class Product:
    """Multiply `values` by a matrix, into `sums`. This is the inner loop."""

    layer: int
    rows: list[list[int]]
    bits: int  # -2 ** bits <= weight < 2 ** bits

    @property
    def fan_in(self) -> int:
        return len(self.rows[0])

    def blocks(self, most: int, width: int = 0) -> list[list[list[int]]]:
        """The rows in equal groups of at most `most`, padded with zeros, to `width` if given."""
        count, width = -(-len(self.rows) // most), width or self.fan_in
        size = -(-len(self.rows) // count)
        rows = self.rows + [[]] * (count * size - len(self.rows))
        rows = [row + [0] * (width - len(row)) for row in rows]
        return [rows[at : at + size] for at in range(0, len(rows), size)]

    @property
    def title(self) -> str:
        return f"Layer {self.layer}: {len(self.rows)} sums of {self.fan_in} products"


@dataclass(frozen=True)
class Program:
    """A network's steps, in the order of these fields."""

    scaling: Loop  # for whole numbers; floats are scaled into `values` beforehand
    layers: list[Loop | Product]  # they leave the last layer in `sums`, and its class in `best`
    finishing: list[Loop]  # they fill `results`, so a classifier's predict skips them
    sizes: list[int]
    weight_bytes: int
    input_high: int  # where a scaled input saturates
    classifies: bool

    @property
    def has_many_inputs(self) -> bool:
        """Whether reading them is worth the bytes of machine code."""
        return self.sizes[0] > 4


def describe(model: IntegerNetwork) -> Program:
    """The steps that give the same bits as the model's own forward_fixed and predict."""
    layers: list[Loop | Product] = []
    for k, activation in enumerate(model.activations, 1):
        layers += [_product(model, k), _settle(model, k)]
        if k < len(model.activations) and (body := _bounded(activation, model._layers[k][5])):
            layers.append(Loop(f"Layer {k}: {activation}", model.sizes[k], "sums", "values", body))
    if model.labels or model.activations[-1] == "softmax":
        layers.append(_pick(model.sizes[-1]))
    return Program(
        scaling=_scaling(model),
        layers=layers,
        finishing=_finishing(model),
        sizes=model.sizes,
        weight_bytes=model.bits // 8,
        input_high=model._layers[0][4],
        classifies=bool(model.labels),
    )


def _slots(model: IntegerNetwork, numbers: Any, k: int) -> list[int]:
    first, stop = model._layers[k][:2]
    return list(numbers[first:stop])


def _scaling(model: IntegerNetwork) -> Loop:
    offsets, zooms = _slots(model, model._offsets, 0), _slots(model, model._shifts, 0)
    high = model._layers[0][4]
    body = ""
    if min(zooms) < 0:
        body += "if zoom < 0:\n    value >>= 0 - zoom\n    zoom = 0\n"
    if max(zooms) > _SUM_BITS:
        body += f"if zoom > {_SUM_BITS}:\n    zoom = {_SUM_BITS}\n"

    # Limit a reading so that zooming cannot overflow. Usually one limit saturates every input.
    limit = 2**_SUM_BITS >> max(0, *zooms)
    pairs = zip(offsets, zooms, strict=True)
    if all(limit - 1 << max(zoom, 0) > abs(offset) + high for offset, zoom in pairs):
        body += f"value = clamp(value, {-limit}, {limit - 1})\n"
    else:
        body += f"limit = {2**_SUM_BITS} >> zoom\n"
        body += "if value > limit:\n    value = limit\n"
        body += "elif value < 0 - limit:\n    value = 0 - limit\n"
    body += f"value <<= zoom\nvalue -= offset\nvalue = clamp(value, {-1 - high}, {high})\n"
    constants = {"offset": offsets, "zoom": zooms}
    return Loop("Scale the inputs", len(zooms), "source", "values", body, "", constants, "_scaling")


def _product(model: IntegerNetwork, k: int) -> Product:
    first, _, _, bits, _, _, _, start, _ = model._layers[k]
    stride = first - model._layers[k - 1][0]
    starts = range(start, start + stride * model.sizes[k], stride)
    stored = (model._weights[at : at + model.sizes[k - 1]] for at in starts)
    return Product(k, [[weight - 2**bits for weight in row] for row in stored], bits)


def _settle(model: IntegerNetwork, k: int) -> Loop:
    """Bring sums into the range of values, which is all there is to an unbounded activation."""
    activation, high = model.activations[k - 1], model._layers[k][4]
    biases, shifts = _slots(model, model._offsets, k), _slots(model, model._shifts, k)
    body = "value += bias\nvalue >>= shift\n"
    if activation == "leaky_relu":
        body += f"if value > {high}:\n    value = {high}\n"
        body += f"elif value <= {-99 * high}:\n    value = {-1 - high}\n"
        body += "elif value < 0:\n    value = value * 41 + 2048 >> 12\n"
    elif activation == "relu":
        body += f"value = clamp(value, 0, {high})\n"
    elif 2**30 >> min(shifts) > high:
        body += f"value = clamp(value, {-1 - high}, {high})\n"
    ready = k < len(model.activations) and activation in ("relu", "leaky_relu", "linear")
    target = "values" if ready else "sums"
    constants = {"bias": biases, "shift": shifts}
    title = f"Layer {k}: add the biases and saturate"
    return Loop(title, model.sizes[k], "sums", target, body, "", constants, f"_biases_{k}")


def _bounded(activation: str, point: int) -> str:
    """The statements of a bounded activation whose 1 is 2 ** point. Others have none."""
    rounding = f"value = (value >> {14 - point}) + 1 >> 1\n"
    return {
        "step": f"if value > 0:\n    value = {2**point}\nelse:\n    value = 0\n",
        "sigmoid": _SIGMOID + rounding,
        "tanh": _SIGMOID + "value += value - 32768\n" + rounding,  # its sums are doubled already
    }.get(activation, "")


def _pick(count: int) -> Loop:
    if count == 1:
        body = "top = value\nbest = 0\nif value > 0:\n    best = 1\n"
        return Loop("Pick the class", 1, "sums", None, body)
    start = f"top = {-(2**_SUM_BITS)}\nunit = 0\n"
    return Loop("Pick the class", count, "sums", None, _PICK, start)


def _finishing(model: IntegerNetwork) -> list[Loop]:
    activation, count = model.activations[-1], model.sizes[-1]
    loops, body = [], _bounded(activation, model._layers[-2][5])
    if activation == "softmax":
        powers = f"power = top - value\n{_DECAY}total += value\n"
        loops.append(Loop("Softmax", count, "sums", "sums", powers, "total = 0\n"))
        body = "value <<= 12\nvalue += total >> 1\nvalue //= total\n"
    centres = _slots(model, model._offsets, -1)
    constants = {"centre": centres} if any(centres) else {}
    body += "value += centre\n" if constants else ""
    return [*loops, Loop("Outputs", count, "sums", "results", body, "", constants, "_centres")]
