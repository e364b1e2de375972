"""The part of a compiled module that every back end shares: its data and public functions."""

from host_tools.compiler.arithmetic import Program
from host_tools.compiler.text import Code, zeros
from host_tools.notes import Notes
from micronn import IntegerNetwork

_HEAD = """\
# A {shape} network in {bits}-bit integers, compiled by micronn {purpose}.
#
# predict(x) gives the answer, and forward(x, out=None) every output. forward_fixed(x) fills
# `outputs` with whole numbers: result i is outputs[i] / 2 ** points[i].
# x is any sequence of {count} numbers. `inputs` is the quickest.

from array import array
{builtins}from math import floor, ldexp
{guard}
labels = {labels}
points = {points}
outputs = {outputs}
"""

_BUILTINS = "from builtins import len, list, type  # a global is found much sooner\n"
_QUICK_SCALE = """\
@micropython.native
def _scale(x, abs=abs, float=float, floor=floor, ldexp=ldexp, _values=_values):"""
_MISMATCH = '"%s has %d values, but %d are needed"'

# Like the engine, _scale rounds a float to single precision, as a board holds it.
_READING = """\
{scale}
    single = array("f", [0])
    limit = 1e15
    i = 0
    for value in x:
        value = float(value)
        if abs(value) <= 1000000:
            single[0] = value
            value = single[0]
        elif value - value:
            raise ValueError("x holds NaN or infinity")
        else:
            value = max(-limit, min(value, limit))
        if i < {count}:
            value = floor(ldexp(value, {zoom})) - {offset}
            _values[i] = {low} if value < {low} else {high} if value > {high} else value
        i += 1
    if i != {count}:
        raise ValueError({mismatch} % ("x", i, {count}))
    return 0


def _read(x):
    try:
        source = len(x) == {count} and _copy(x)
    except TypeError:
        source = 0
    try:
        return source or _scale(x)
    except TypeError:
        raise ValueError("x must be a sequence of numbers")
"""

# A closure reaches its variables faster than globals, and allocates nothing with up to four.
_ENTRY = """\
def _entry(inputs, _read, _run, _plan):
{viper}    def call(x):
        return _run({source}, _plan)

    return call


def forward(x, out=None):
    forward_fixed(x)
    if out is None:
        out = list(outputs)
    elif len(out) != {count}:
        raise ValueError({mismatch} % ("out", len(out), {count}))
    for i in range({count}):
        out[i] = ldexp(outputs[i], -points[i])
    return out


forward_fixed = _entry(inputs, _read, _run, {plan})
"""

_SINGLE_OUTPUT = """

def predict(x):
    return ldexp(forward_fixed(x)[0], {exponent})
"""


def write(model: IntegerNetwork, program: Program, code: Code, arch: str | None, guard: str) -> str:
    """The whole module around a back end's `code`. `guard` runs before any of that."""
    fan_in, fan_out, high = model.sizes[0], model.sizes[-1], program.input_high
    head = _HEAD.format(
        shape="-".join(map(str, model.sizes)),
        bits=model.bits,
        purpose=f"for {arch}" if arch else "to portable Python",
        count=fan_in,
        builtins=_BUILTINS if arch else "",
        guard=guard,
        labels=model.labels and f"[{', '.join(map(ascii, model.labels))}]",
        points=tuple(model.points),
        outputs=zeros(fan_out),
    )
    reading = _READING.format(
        scale="def _scale(x):" if code.small else _QUICK_SCALE,
        offset=code.scaling.format("i + i"),
        zoom=code.scaling.format("i + i + 1"),
        mismatch=_MISMATCH,
        count=fan_in,
        low=-1 - high,
        high=high,
    )
    entry = _ENTRY.format(
        viper="    @micropython.viper\n" if arch else "",
        source=code.source,
        mismatch=_MISMATCH,
        count=fan_out,
        plan=code.outputs_plan,
    )
    if model.labels:
        predict = f"predict = _entry(inputs, _read, _run, {code.label_plan})\n"
    elif fan_out == 1:
        predict = _SINGLE_OUTPUT.format(exponent=-model.points[0])
    else:
        predict = "predict = forward\n"
    return "\n\n".join([head + _recipe(model) + code.text, reading, entry + predict])


def _recipe(model: IntegerNetwork) -> str:
    """A window or anomaly model keeps its notes, for micronn_sense.Sensor to read."""
    return f"notes = {model.notes!a}\n" if Notes.of(model).has_recipe else ""
