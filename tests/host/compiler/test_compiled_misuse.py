"""A compiled module gives the right answer or an exception, however it is called."""

import sys

import pytest
from compiler_cases import small

pytest.importorskip("numpy")

from host_tools.compiler.module import compile_model

MISUSE = """
import m
from array import array
for x in "1234", {0: 1, 1: 1, 2: 1, 3: 1}, {1, 2, 3, 4}:
    try:
        m.predict(x)
    except ValueError as error:
        print(error)
m.inputs.extend(array("i", range(99)))
try:
    m.predict(m.inputs)
except ValueError as error:
    print(error)
m.inputs[:] = array("i", [90, 5, 70, 30])
m.labels.reverse()
print(m.predict(m.inputs), list(m.forward_fixed(m.inputs)))
"""

TIMER = """
import ffi, m
from array import array
theirs, calls, wrong, refused = [90, 5, 70, 30], [0], 0, 0
m.inputs[:] = array("i", [10, 80, 20, 60])
def handler(_):
    m.forward_fixed(theirs)
    calls[0] += 1
wanted = m.predict(m.inputs), m.forward(m.inputs)
libc, callback = ffi.open(None), ffi.callback("v", handler, "i", lock=True)
libc.func("p", "signal", "ip")(14, callback.cfun())
libc.func("i", "ualarm", "ii")(200, 200)
while calls[0] < 500:
    for x in m.inputs, list(m.inputs):
        try:
            wrong += (m.predict(x), m.forward(x)) != wanted
        except RuntimeError:
            refused += 1
libc.func("i", "ualarm", "ii")(0, 0)
print(wrong, refused > 0)
"""


@pytest.mark.parametrize("is_native", [False, True])
def test_text_a_dict_and_a_resized_inputs_are_refused(runtime, tmp_path, is_native):
    from host_tools.compiler.targets.architectures import safe_for

    arch = safe_for(runtime.mpy) if is_native else None
    (tmp_path / "m.py").write_text(compile_model(small(), arch))
    assert runtime.run(MISUSE, tmp_path).splitlines() == [
        *["x must be a sequence of numbers"] * 3,
        "x has 103 values, but 4 are needed",
        f"{small().predict([90, 5, 70, 30])} {list(small().forward_fixed([90, 5, 70, 30]))}",
    ]


@pytest.mark.parametrize("arch", [None, "x64"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_timer_that_predicts_never_changes_an_answer(unix, tmp_path, arch, outputs):
    model = small((4, 6, outputs), output_ranges=[(0, 9)] if outputs == 1 else None)
    (tmp_path / "m.py").write_text(compile_model(model, arch))
    assert unix.run(TIMER, tmp_path).split() == ["0", "True"]


@pytest.mark.parametrize("arch", ["armv6m", "armv7emsp"])
def test_thumb_code_notices_a_call_between_the_reading_and_the_run(arch):
    pytest.importorskip("unicorn")
    import emulation

    module = emulation.load(compile_model(small(), arch), arch)

    def interrupt(frame, event, _):
        if event == "return" and frame.f_code.co_name == "_read" and frame.f_locals["x"] == [1] * 4:
            module.predict(module.inputs)

    sys.setprofile(interrupt)
    try:
        with pytest.raises(RuntimeError, match="in use"):
            module.predict([1] * 4)
    finally:
        sys.setprofile(None)
    module.inputs.append(0)
    with pytest.raises(ValueError, match="x has 5 values"):
        module.predict(module.inputs)
