"""A compiled module's public functions.

Each call is counted. If the count has moved on by its end, an interrupt has used the buffers.
"""

from host_tools.compiler.code import CALL_STEP, CALLS_MASK
from host_tools.compiler.targets.target import Code
from micronn_integer import IntegerNetwork

_RE_ENTERED = 'raise RuntimeError("the model is in use")'

_FORWARD = """
def forward(x, out=None):
{results}
    if out is None:
        out = results
    elif len(out) != {count}:
        raise ValueError("out" + " has %d values, but %d are needed" % (len(out), {count}))
    for i in range({count}):
        out[i] = ldexp(results[i], -points[i])
    return out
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
_IN_MACHINE_CODE = f"""\
def _refuse():
    _read(inputs)
    {_RE_ENTERED}


def _entry(inputs, _read, _run, _plan):
    @micropython.viper
    def __call__(x):
        x = _run(x is inputs or _read(x), {{arguments}})
        return _plan[-1]() if x is inputs else x

    return __call__


forward_fixed = {{entry}}

"""

_COPIED_RESULTS = f"""\
    call = _calls[0]
    results = list(forward_fixed(x))
    if _calls[0] - call & {CALLS_MASK:#x} != {CALL_STEP}:
        _refuse()"""

_SINGLE_RESULT = """\
_fixed = {entry}


def predict(x):
    return _fixed(x) * {unit!r}
"""


def counter(code: Code) -> str:
    """The definition of `_calls`, which comes before the code."""
    return '_calls = array("i", [0])\n' if code.is_native else "_calls = 0\n"


def entries(model: IntegerNetwork, code: Code) -> str:
    """forward_fixed, forward and predict."""
    if code.is_native:
        start = _IN_MACHINE_CODE.format(arguments=code.arguments, entry=_entry(code, "outputs"))
        results = _COPIED_RESULTS
    else:
        start, results = _IN_BYTECODE, "    results = _entry(x, False, True)"
    forward = _FORWARD.format(results=results, count=model.sizes[-1])
    return f"{start}{forward}\n\n{_predict(model, code)}"


def _entry(code: Code, answers: str) -> str:
    return f"_entry(inputs, _read, _run, {code.plan.format(answers=answers)} + (_refuse,))"


def _predict(model: IntegerNetwork, code: Code) -> str:
    if model.labels and code.is_native:
        return f"predict = {_entry(code, 'list(labels)')}\n"
    if model.labels:
        return "_labels = list(labels)\n\n\ndef predict(x):\n    return _entry(x, True, False)\n"
    if model.sizes[-1] > 1:
        return "predict = forward\n"
    if code.is_native:
        return _SINGLE_RESULT.format(entry=_entry(code, "int"), unit=2.0 ** -model.points[0])
    return "def predict(x):\n    return forward(x)[0]\n"
