"""A compiled graph's public functions, and the reading of x."""

from collections.abc import Mapping

import numpy as np

from host_tools.compiler.program import Program
from host_tools.graph.evaluator import EXACT_IN_SINGLE
from host_tools.graph.model import GraphModel

# As evaluator.quotient. Storing in `single` rounds to single precision on any runtime.
# The scales are bytes, since a board does not read the digits of a float exactly.
_FROM_FLOATS = """\
_half_scales = {half_scales}
_zeros = {zeros}


def _from_floats(x):
    single, stored = array("f", [0]), {first_array}
    i = 0
    for value in x:
        if {lowest!r} <= value <= {highest!r}:
            single[0] = value
            single[0] = single[0] / _half_scales[{channel}]
            halves = int(single[0])
        elif value - value == 0:
            halves = int(max(-1e18, min(value / _half_scales[{channel}], 1e18)))
        else:
            raise ValueError("x holds NaN or infinity")
        code = (halves + (halves > 0) >> 1) + _zeros[{channel}]
        stored[{start} + i] = 0 if code < 0 else {high} if code > {high} else code
        i += 1
"""

# Each function is kept small: a frame of over 11 words would come from the heap.
_READ = """\
_octets = bytearray, bytes


def _misfit(name, values, count):
    raise ValueError(name + " has %d values, but %d are needed" % (len(values), count))


def _sized(x):
    try:
        len(x)
        return x
    except TypeError:
        return list(x)


def _read_exactly(x):
    try:
        x = _sized(None if isinstance(x, (str, dict, set)) else x)
        if len(x) != {count}:
            _misfit("x", x, {count})
        if not _read(x):
            _from_floats(iter(x))
    except TypeError:
        raise ValueError("x must be a sequence of numbers")


def _read(x):
{quick}{last}"""
_QUICK = {
    "codes": "x is _codes",
    "inputs": "x is _inputs",
    "list": "type(x) is list",
    "bytes": "type(x) in _octets",
}
_TRY = "    if {test} and len(x) == {count} and {call}:\n        return True\n"
_LAST = "    return {call}\n"
_LAST_IN_BYTECODE = """\
    try:
        return _fits(x) and {call}
    except TypeError:
        return False
"""

_ENTRY = """\
def _layers():
{layers}

_busy = False


def _entry(x, finish, given):
    global _busy
    if _busy:
        raise RuntimeError("the model is in use")
    try:
        _busy = True
        if not _read(x):
            _read_exactly(x)
        _layers()
        given = finish(given)  # on 1.19, a return from here would skip the `finally` in an .mpy
    finally:
        _busy = False
    return given


def _fixed(given):
    if len(given) != {count}:
        _misfit("outputs", given, {count})
    {outputs}
    return given
"""

_FORWARD = """\
def forward_fixed(x):
    return _entry(x, _fixed, _outputs)


output_scales = {scales}
output_zeros = {zeros}


def _reals(out):
    _fixed(_outputs)
    for i in range({count}):
        out[i] = (_outputs[i] - output_zeros[{channel}]) * output_scales[{channel}]
    return out


def forward(x, out=None):
    if out is None:
        out = [0] * {count}
    elif len(out) != {count}:
        _misfit("out", out, {count})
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

_SINGLE_RESULT = """\
def _real(given):
    return (_fixed(given)[0] - {zero!r}) * {scale!r}


def predict(x):
    return _entry(x, _real, _outputs)
"""


def running(model: GraphModel, program: Program, calls: Mapping[str, str], first_array: str) -> str:
    """`_entry`, which reads x and runs the layers, and `_fixed`, which gives their last codes.

    `calls` has the code for each reader and ender, and the layers. x goes to `first_array`.
    """
    (inputs, outputs), coding = model.sizes, program.quantise.output.codes
    scales, zeros, channel = _per_channel(program.quantise.scales, program.quantise.zeros)
    reach = min(float(EXACT_IN_SINGLE), 1e30 * min(scales))  # or a quotient could be infinite
    floats = _FROM_FLOATS.format(
        half_scales=f'tuple(array("f", {(np.array(scales, np.float32) / 2).tobytes()!r}))',
        zeros=tuple(zero - coding.low for zero in zeros),
        channel=channel,
        first_array=first_array,
        lowest=-reach,
        highest=reach,
        start=program.offsets[program.first] // program.first.type.size,
        high=coding.count - 1,
    )
    quick = "".join(
        _TRY.format(test=test, count=inputs, call=calls[name])
        for name, test in _QUICK.items()
        if name in calls
    )
    last = (_LAST if program.has_pointers else _LAST_IN_BYTECODE).format(call=calls["sequence"])
    read = _READ.format(count=inputs, quick=quick, last=last)
    return "\n\n".join([floats, read, _ENTRY.format(count=outputs, **calls)])


def answering(model: GraphModel, program: Program, calls: Mapping[str, str]) -> str:
    """forward_fixed, forward and predict."""
    outputs = model.sizes[1]
    scales, zeros, channel = _per_channel(program.dequantise.scales, program.dequantise.zeros)
    forward = _FORWARD.format(count=outputs, scales=scales, zeros=zeros, channel=channel)
    if model.labels:
        predict = _CLASSIFY.format(**calls)
    elif outputs == 1:
        predict = _SINGLE_RESULT.format(zero=zeros[0], scale=scales[0])
    else:
        predict = "predict = forward\n"
    return "\n\n".join([forward, predict])


def _per_channel(scales: np.ndarray, zeros: np.ndarray) -> tuple[tuple, tuple, str]:
    """Both as tuples, and the index in them for place `i`."""
    scales, zeros = np.broadcast_arrays(np.ravel(scales), np.ravel(zeros))
    channel = f"i % {len(scales)}" if len(scales) > 1 else "0"
    # A board allocates nothing for a whole number.
    wholes = (int(zero) if zero % 1 == 0 and abs(zero) < 2**24 else zero for zero in zeros.tolist())
    return tuple(scales.tolist()), tuple(wholes), channel
