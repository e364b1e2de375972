"""A compiled graph's public functions, and the reading of x."""

from collections.abc import Mapping

import numpy as np

from host_tools.compiler.program import Program
from host_tools.graph.evaluator import EXACT_IN_SINGLE
from host_tools.graph.model import GraphModel

# As evaluator.quotient. Storing in `single` rounds to single precision on any runtime.
_FROM_FLOATS = """\
_scales = {scales}
_zeros = {zeros}


def _from_floats(x):
    single, stored = array("f", [0]), {first_array}
    i = 0
    for value in x:
        value = float(value + 0)
        if -{exact} <= value <= {exact}:
            single[0] = value
            single[0] = single[0] / _scales[{channel}]
            value = single[0]
        elif value - value == 0:
            value /= _scales[{channel}]
        else:
            raise ValueError("x holds NaN or infinity")
        if not -1e18 < value < 1e18:
            value = 1e18 if value > 0 else -1e18
        whole = int(value)
        whole += int(2 * (value - whole)) + _zeros[{channel}]
        stored[{start} + i] = 0 if whole < 0 else {high} if whole > {high} else whole
        i += 1
"""

_READ = """\
_SMALL = -0x40000000, 0x3FFFFFFF
_NOT_SEQUENCES = str, dict, set


def _check(name, values, count):
    if len(values) != count:
        raise ValueError(name + " has %d values, but %d are needed" % (len(values), count))


def _read(x):
    if isinstance(x, _NOT_SEQUENCES):
        raise TypeError
    try:
        _check("x", x, {count})
    except TypeError:  # it has no length
        return _read(list(x))
    kind = type(x)
    if x is codes:
        {codes}
    elif kind is bytearray or kind is bytes:
        {bytes}
{quick}    elif not _is_whole(x):
        _from_floats(x)


def _is_whole(x):
    try:
        return {sequence}
    except TypeError:
        return False
"""
_INPUTS = "    elif x is inputs:\n        {inputs}\n"
_LIST = "    elif kind is list:\n        {list} or _from_floats(x)\n"

_ENTRY = """\
_busy = False


def _entry(x, finish, given):
    global _busy
    if _busy:
        raise RuntimeError("the model is in use")
    try:
        _busy = True
        try:
            _read(x)
        except TypeError:
            raise ValueError("x must be a sequence of numbers")
        _layers()
        return finish(given)
    finally:
        _busy = False


def _fixed(given):
    _check("outputs", given, {count})
    {outputs}
    return given


def forward_fixed(x):
    return _entry(x, _fixed, outputs)


output_scales = {scales}
output_zeros = {zeros}


def _reals(out):
    _fixed(outputs)
    for i in range({count}):
        out[i] = (outputs[i] - output_zeros[{channel}]) * output_scales[{channel}]
    return out


def forward(x, out=None):
    if out is None:
        out = [0] * {count}
    _check("out", out, {count})
    return _entry(x, _reals, out)
"""

_CLASSIFY = """\
_labels = tuple(labels)
_choice = array("i", [0])


def _label(given):
    {choice}
    return _labels[given[0]]


def predict(x):
    return _entry(x, _label, _choice)
"""


def entries(model: GraphModel, program: Program, calls: Mapping[str, str], first_array: str) -> str:
    """`calls` has an expression for each reader and ender. Readings go into `first_array`."""
    (inputs, outputs), coding = model.sizes, program.quantise.output.codes
    scales, zeros, channel = _per_channel(program.quantise.scales, program.quantise.zeros)
    floats = _FROM_FLOATS.format(
        scales=f'array("f", {scales})',
        zeros=tuple(zero - coding.low for zero in zeros),
        channel=channel,
        first_array=first_array,
        exact=float(EXACT_IN_SINGLE),
        start=program.offsets[program.first] // program.first.type.size,
        high=coding.count - 1,
    )
    quick = _INPUTS * ("inputs" in calls) + _LIST * ("list" in calls)
    read = _READ.format(count=inputs, quick=quick.format(**calls), **calls)
    scales, zeros, channel = _per_channel(program.dequantise.scales, program.dequantise.zeros)
    run = _ENTRY.format(count=outputs, scales=scales, zeros=zeros, channel=channel, **calls)
    if model.labels:
        predict = _CLASSIFY.format(**calls)
    else:
        predict = (
            "predict = forward\n" if outputs > 1 else "def predict(x):\n    return forward(x)[0]\n"
        )
    return "\n\n".join([floats, read, run, predict])


def _per_channel(scales: np.ndarray, zeros: np.ndarray) -> tuple[tuple, tuple, str]:
    """Both as tuples, and the index in them for place `i`."""
    scales, zeros = np.broadcast_arrays(np.ravel(scales), np.ravel(zeros))
    channel = f"i % {len(scales)}" if len(scales) > 1 else "0"
    return tuple(scales.tolist()), tuple(zeros.tolist()), channel
