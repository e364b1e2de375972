"""A compiled network's public functions, and the reading of x.

Each call is counted. If the count has moved on by its end, an interrupt has used the buffers.
"""

import inspect

from host_tools.compiler.code import CALL_STEP, CALLS_MASK, Calling, Given
from host_tools.compiler.mpy import without_annotations
from host_tools.compiler.runtime.scaling import scale_floats
from host_tools.compiler.targets.target import FITS, Code
from micronn_integer import IntegerNetwork

_RE_ENTERED = 'raise RuntimeError("the model is in use")'
_REFUSE = f"def _refuse():\n    {_RE_ENTERED}\n"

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

_READ_EXACTLY = """\
def {exactly}(x):
    scale_floats(None if isinstance(x, (str, dict, set)) else x, _values, centres, zooms, {high})
"""

_IN_BYTECODE = f"""\
def _entry(x, wants_label, copies):
    global _calls
    {{calls}} = call = {{calls}} + {CALL_STEP} & {CALLS_MASK:#x}
    x = _run(_read(x), wants_label)
    if copies:
        x = list(x)
    if {{calls}} != call:
        {_RE_ENTERED}
    return x


def forward_fixed(x):
    return _entry(x, False, False)
"""

# A closure reaches its variables faster than globals, and allocates nothing with up to four.
# Naming any global would slow each call, so `_parts` and `_refuse` are at the end of the plan.
_BY_VIPER = f"""\
def _refuse():
    _read_exactly(inputs)
    {_RE_ENTERED}


def _entry(inputs, _read, _run, _plan):
    @micropython.viper
    def __call__(x):
        x = _run(x is inputs or _read(0, 0, x, _plan[-2]), {{arguments}})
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

_FORWARD_BY_VIPER = f"""\
@micropython.viper
def _fill(out, x, parts):
    calls, run, units = parts
    count = ptr32(calls)
    call = count[0]
    results = run(x)
    for i in range({{count}}):
        out[i] = results[i] * units[i]
    return out if count[0] - call & {CALLS_MASK:#x} == {CALL_STEP} else None


_for_filling = _calls, forward_fixed, _units


def forward(x, out=None):
    if out is None:
        out = _units.copy()
{_CHECK_OUT}
    if _fill(out, x, _for_filling) is None:
        _refuse()
    return out
"""

_FORWARD_DIRECTLY = f"""\
_fill = _entry(outputs, 3{{never}})


def forward(x, out=None):
    if out is None:
        out = _units.copy()
{_CHECK_OUT}
    return _fill(x, out)
"""

_CLASSIFY_IN_BYTECODE = """\
_labels = {classes}


def predict(x):
    return _entry(x, True, False)
"""

_SINGLE_BY_VIPER = """\
_fixed, _unit = {entry}, _units[0]


def predict(x):
    return _fixed(x) * _unit
"""


def before(model: IntegerNetwork, calling: Calling, learns: bool) -> str:
    """What the code may need: the count of calls, and the functions that take x in its place."""
    parts = {
        Calling.BYTECODE: ["_not_sequences = str, dict, set\n_calls = {zero}\n", _READ_IN_BYTECODE],
        Calling.BY_VIPER: ['_calls = array("i", [0])\n', _READ_EXACTLY, FITS, _units(model)],
        Calling.DIRECT: [_READ_EXACTLY, FITS, _REFUSE, _units(model)],
    }[calling]
    exactly = "_read" if calling == Calling.DIRECT else "_read_exactly"
    fields = {"count": model.sizes[0], "high": model.input_layer.high, "exactly": exactly}
    fields["zero"] = "[0]" if learns else "0"  # a learner's code reads the count
    exact = without_annotations(inspect.getsource(scale_floats))
    return "\n\n".join([exact, *(part.format(**fields) for part in parts)])


def _units(model: IntegerNetwork) -> str:
    """What 1 stands for in each output. A board does not read the digits of a float exactly."""
    if len(set(model.points)) == 1:
        return f"_units = [ldexp(1, {-model.points[0]})] * {model.sizes[-1]}\n"
    return "_units = [ldexp(1, -point) for point in points]\n"


def after(model: IntegerNetwork, calling: Calling, code: Code, learns: bool) -> str:
    """forward_fixed, forward and predict."""

    never, calls = (", 0", "_calls[0]") if learns else ("", "_calls")
    classes = "classes" if learns else "list(labels)"

    def entry(answers: str) -> str:
        if calling == Calling.DIRECT:
            return f"_entry({answers}, 2{never})"
        return (
            f"_entry(inputs, _read, _run, {code.plan.format(answers=answers)} + (_parts, _refuse))"
        )

    fixed = f"forward_fixed = {entry('outputs')}\n"
    classify = f"predict = {entry(classes)}\n"
    match calling:
        case Calling.BYTECODE:
            parts, classify = [_IN_BYTECODE, _FORWARD_IN_BYTECODE], _CLASSIFY_IN_BYTECODE
            single = "def predict(x):\n    return forward(x)[0]\n"
        case Calling.BY_VIPER:
            parts = [_BY_VIPER, fixed, _FORWARD_BY_VIPER]
            single = _SINGLE_BY_VIPER.format(entry=entry("int"))
        case Calling.DIRECT:
            parts, single = [fixed, _FORWARD_DIRECTLY], f"predict = {entry('_units[0]')}\n"
    count = model.sizes[-1]
    parts.append(classify if model.labels else single if count == 1 else "predict = forward\n")
    fields = {"count": count, "never": never, "calls": calls, "classes": classes}
    return "\n\n".join(part.format(**fields, arguments=code.arguments) for part in parts)
