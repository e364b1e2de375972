"""A compiled network's public functions, and the reading of x.

Each call is counted. If the count has moved on by its end, an interrupt has used the buffers.
"""

import inspect

from host_tools.compiler.code import CALL_STEP, CALLS_MASK, Given
from host_tools.compiler.mpy import without_annotations
from host_tools.compiler.targets.target import IS_INDEXED, Calling, Code
from micronn_integer import IntegerNetwork
from micronn_kernels import scale_floats

_RE_ENTERED = 'raise RuntimeError("the model is in use")'

_READ_IN_BYTECODE = f"""\
def _read(x):
    if type(x) is not list and isinstance(x, _not_sequences):
        x = None
    try:
        if len(x) == {{count}} and _copy(x):
            return {Given.COPIED.value}
    except TypeError:
        pass
    scale_floats(x, _values, centres, zooms, {{high}})
    return {Given.SCALED.value}
"""

_READ_EXACTLY = f"""\
def _read_exactly(x):
    scale_floats(None if isinstance(x, _not_sequences) else x, _values, centres, zooms, {{high}})


def _refuse():
    _read_exactly(inputs)
    {_RE_ENTERED}
"""

_READ_BY_VIPER = f"""\
def _read(x):
    _calls[0] = call = _calls[0] + {CALL_STEP} & {CALLS_MASK:#x}
{{quick}}    try:
        if len(x) == {{count}} and _scale(0, 0, _values, zooms, centres, x):
            return call
    except (TypeError, LookupError):
        pass
    _read_exactly(x)
    return call
"""
_QUICK_LIST = f"""\
    if type(x) is list and len(x) == {{count}} and {{copy}}:
        return call + {Given.COPIED.value}
"""

_IN_BYTECODE = f"""\
def _entry(x, wants_label, copies):
    global _calls
    _calls = call = _calls + 1 & {CALLS_MASK:#x}
    x = _run(_read(x), wants_label)
    if copies:
        x = list(x)
    if _calls != call:
        {_RE_ENTERED}
    return x


def forward_fixed(x):
    return _entry(x, False, False)
"""

# A closure reaches its variables faster than globals, and allocates nothing with up to four.
# Naming any global would slow each call, so `_refuse` comes at the end of the plan.
_BY_VIPER = """\
def _entry(inputs, _read, _run, _plan):
    @micropython.viper
    def __call__(x):
        x = _run(x is inputs or _read(x), {arguments})
        return _plan[-1]() if x is inputs else x

    return __call__


"""

_CHECK_OUT = """\
    elif len(out) != {count}:
        raise ValueError("out" + " has %d values, but %d are needed" % (len(out), {count}))"""

_FORWARD_IN_BYTECODE = f"""\
def forward(x, out=None):
    results = _entry(x, False, True)
    if out is None:
        out = results
{_CHECK_OUT}
    for i in range({{count}}):
        out[i] = ldexp(results[i], -points[i])
    return out
"""

_FORWARD = f"""\
_units = {{units}}


def forward(x, out=None):
    if out is None:
        out = list(_units)
{_CHECK_OUT}
    call = _calls[0]
{{convert}}
    if _calls[0] - call & {CALLS_MASK:#x} != {CALL_STEP}:
        _refuse()
    return out
"""
_CONVERT = "    _floats(forward_fixed(x), _units, out)"
_CONVERT_FEW = """\
    x = forward_fixed(x)
    for i in range({count}):
        out[i] = x[i] * _units[i]"""

_SINGLE_RESULT = """\
_fixed, _unit = {entry}, _units[0]


def predict(x):
    return _fixed(x) * _unit
"""


def counter(code: Code) -> str:
    """The definition of `_calls`."""
    return "_calls = 0\n" if code.calling == Calling.BYTECODE else '_calls = array("i", [0])\n'


def reading(model: IntegerNetwork, code: Code) -> str:
    """The functions that take x in, as far as the code itself does not."""
    numbers = {"count": model.sizes[0], "high": model.input_layer.high}
    quick = _QUICK_LIST.format(copy=code.copy_list, **numbers) * bool(code.copy_list)
    functions = {
        Calling.BYTECODE: [_READ_IN_BYTECODE],
        Calling.BY_VIPER: [_READ_EXACTLY, _READ_BY_VIPER],
        Calling.DIRECT: [_READ_EXACTLY, IS_INDEXED],
    }[code.calling]
    exact = without_annotations(inspect.getsource(scale_floats))
    return "\n\n".join([exact, *(text.format(quick=quick, **numbers) for text in functions)])


def entries(model: IntegerNetwork, code: Code) -> str:
    """forward_fixed, forward and predict."""
    count = model.sizes[-1]
    if code.calling == Calling.BYTECODE:
        return "\n\n".join(
            [_IN_BYTECODE, _FORWARD_IN_BYTECODE.format(count=count), _predict(model)]
        )
    start = _BY_VIPER.format(arguments=code.arguments) * (code.calling == Calling.BY_VIPER)
    start += f"forward_fixed = {_entry(code, 'outputs')}\n"
    convert = _CONVERT if code.floats else _CONVERT_FEW.format(count=count)
    forward = _FORWARD.format(units=_units(model), convert=convert, count=count)
    return "\n\n".join(filter(None, [start, code.floats, forward, _native_predict(model, code)]))


def _units(model: IntegerNetwork) -> str:
    """What 1 stands for in each output. A board does not read the digits of a float exactly."""
    if len(set(model.points)) == 1:
        return f"[ldexp(1, {-model.points[0]})] * {model.sizes[-1]}"
    return "[ldexp(1, -point) for point in points]"


def _entry(code: Code, answers: str) -> str:
    plan = code.plan.format(answers=answers)
    if code.calling == Calling.DIRECT:
        return f"_entry({plan})"
    return f"_entry(inputs, _read, _run, {plan} + (_refuse,))"


def _predict(model: IntegerNetwork) -> str:
    if model.labels:
        return "_labels = list(labels)\n\n\ndef predict(x):\n    return _entry(x, True, False)\n"
    if model.sizes[-1] > 1:
        return "predict = forward\n"
    return "def predict(x):\n    return forward(x)[0]\n"


def _native_predict(model: IntegerNetwork, code: Code) -> str:
    if model.labels:
        return f"predict = {_entry(code, 'list(labels)')}\n"
    if model.sizes[-1] > 1:
        return "predict = forward\n"
    if code.calling == Calling.DIRECT:
        return f"predict = {_entry(code, '_units[0]')}\n"
    return _SINGLE_RESULT.format(entry=_entry(code, "int"))
