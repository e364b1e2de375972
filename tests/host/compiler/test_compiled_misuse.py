"""A compiled module gives the right answer or an exception, however it is called."""

import re
import sys
from array import array

import pytest
from compiler_cases import small

pytest.importorskip("numpy")

from emulation import Floats
from flavours import ASSEMBLER, BINARY, PORTABLE, run_each
from float_cases import codes_graph

from host_tools.compiler.module import compile_model

SMALL, GRAPH = small(), codes_graph(4, [0.77], [-100])

MISUSE = """
from array import array
m = model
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

# Each of `right` holds 9, 40, 71 and 102.
ANYTHING = """
from array import array
from collections import namedtuple
x = [9, 40, 71, 102]
class List(list): pass
class Tuple(tuple): pass
class Sized:
    def __len__(self): return 4
class Indexed(Sized):
    def __getitem__(self, i): return x[i]
class Short(Sized):
    def __getitem__(self, i): return x[:3][i]
right = [x, tuple(x), List(x), Tuple(x), namedtuple("Row", "a b c d")(*x), Indexed(), iter(x)]
right += [range(9, 103, 31), (value for value in x), map(float, x), bytes(x), bytearray(x)]
right += [array(code, x) for code in "bBhHiIqfd"]
right += [memoryview(array(code, [0] + x + [0]))[1:5] for code in "Bhifd"]
right += [memoryview(bytes([0] + x))[1:], memoryview(bytearray([0, 0] + x))[2:]]
wrong = [None, True, 4, -1, 2 ** 70, 1.5, float("nan"), "", "1234", "1234" * 9, ..., object(), list]
wrong += [len, model.predict, Sized(), dict(enumerate(x)), set(x), [], (), b"", range(5)]
wrong += [array("f"), array("f", x + x), array("i", x[1:]), memoryview(array("f", x))[1:]]
wrong += [memoryview(array("i", x))[4:], tuple(x[1:]), x + x]
for item in None, "text", "longer than a qstr", b"text", [1], (), {}, list, len, ..., Sized():
    wrong.append(x[:3] + [item])
try:
    print(list(model.forward_fixed(Short())))
except (ValueError, IndexError):  # which is its own
    print("refused")
for given in wrong + right:
    try:
        print(list(model.forward_fixed(given)))
    except ValueError:
        print("refused")
"""

WRONG_CALLS = """
x = [1] * 4
for function in model.predict, model.forward_fixed:
    for given, named in ((), {}), ((x, x), {}), ((x,) * 9, {}), ((x,), {"y": x}), ((), {"y": x}):
        try:
            function(*given, **named)
        except TypeError:
            print("TypeError")
print(model.predict(x))
"""

REBINDING = """
from array import array
x = [9, 40, 71, 102]
for name in "inputs", "codes", "outputs":
    for thing in list(x), memoryview(array("i", [0] + x))[1:], array("h", x):
        setattr(model, name, thing)
        print(list(model.forward_fixed(x if name == "outputs" else thing)))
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


def test_text_a_dict_and_a_resized_inputs_are_refused(runtime_or_arm, tmp_path):
    for printed in run_each(runtime_or_arm, tmp_path, SMALL, MISUSE):
        assert printed.splitlines() == [
            *["x must be a sequence of numbers"] * 3,
            "x has 103 values, but 4 are needed",
            f"{SMALL.predict([90, 5, 70, 30])} {list(SMALL.forward_fixed([90, 5, 70, 30]))}",
        ]


def answers_to_anything(model):
    answer = str(list(model.forward_fixed([9, 40, 71, 102])))
    return ["refused"] * 41 + [answer] * 28


@pytest.mark.parametrize("model", [SMALL, GRAPH], ids=["network", "graph"])
def test_any_object_gets_the_right_answer_or_is_refused(runtime_or_arm, tmp_path, model):
    for printed in run_each(runtime_or_arm, tmp_path, model, ANYTHING):
        assert printed.splitlines() == answers_to_anything(model)


@pytest.mark.parametrize("flavour", BINARY, ids=str)
@pytest.mark.parametrize("model", [SMALL, GRAPH], ids=["network", "graph"])
def test_machine_code_reads_nothing_that_an_object_lacks(flavour, model, capsys):
    for floats in Floats.SINGLE, Floats.UNBOXED:
        exec(ANYTHING, {"model": flavour.load(model, floats=floats)})
        assert capsys.readouterr().out.splitlines() == answers_to_anything(model)


def test_a_graphs_buffers_may_be_replaced_by_any_sequence(runtime_or_arm, tmp_path):
    for printed in run_each(runtime_or_arm, tmp_path, GRAPH, REBINDING):
        assert printed.splitlines() == [str(GRAPH.forward_fixed([9, 40, 71, 102]))] * 9


def test_wrong_arguments_raise_type_error(runtime_or_arm, tmp_path):
    # Viper for x64 overlooks a keyword that follows the right arguments.
    script = (
        WRONG_CALLS.replace("(x,), {", "(x, x), {") if runtime_or_arm.bits == 64 else WRONG_CALLS
    )
    for printed in run_each(runtime_or_arm, tmp_path, SMALL, script):
        assert printed.split() == ["TypeError"] * 10 + [str(SMALL.predict([1] * 4))]


@pytest.mark.parametrize("flavour", BINARY, ids=str)
def test_every_function_of_machine_code_counts_its_arguments(flavour, capsys):
    exec(WRONG_CALLS, {"model": flavour.load(SMALL)})
    assert capsys.readouterr().out.split() == ["TypeError"] * 10 + [str(SMALL.predict([1] * 4))]
    source = flavour.source(GRAPH)
    module, names = flavour.execute(source), re.findall(r"^\)\ndef (\w+)", source, re.MULTILINE)
    assert len(names) == source.count("@machine_code")
    for function in map(vars(module).get, names):
        for given, named in (
            ((), {}),
            ((0,) * 6, {}),
            ((0,) * 3, {"given": 0}),
            ((0,) * 4, {"x": 0}),
        ):
            with pytest.raises(TypeError):
                function(*given, **named)


@pytest.mark.parametrize("arch", [None, "x64"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_timer_that_predicts_never_changes_an_answer(unix, tmp_path, arch, outputs):
    model = small((4, 6, outputs), output_ranges=[(0, 9)] if outputs == 1 else None)
    (tmp_path / "m.py").write_text(compile_model(model, arch))
    assert unix.run(TIMER, tmp_path).split() == ["0", "True"]


@pytest.mark.parametrize("flavour", BINARY, ids=str)
def test_machine_code_notices_a_call_within_its_own(flavour):
    module = flavour.load(SMALL)

    class Interrupting(list):
        def __getitem__(self, index):
            assert module.predict([90, 5, 70, 30]) == SMALL.predict([90, 5, 70, 30])
            return super().__getitem__(index)

    for function in module.predict, module.forward, module.forward_fixed:
        with pytest.raises(RuntimeError, match="in use"):
            function(Interrupting([1] * 4))
    assert module.forward([1] * 4) == SMALL.forward([1] * 4)


@pytest.mark.parametrize("flavour", BINARY, ids=str)
def test_machine_code_follows_buffers_that_are_resized(flavour):
    module, x = flavour.load(SMALL), [90, 5, 70, 30]
    module.inputs.append(0)
    with pytest.raises(ValueError, match="x has 5 values"):
        module.predict(module.inputs)
    module.inputs[:] = array("i", x)
    module.outputs.extend([0] * 99)
    assert module.forward_fixed(module.inputs)[:3] == SMALL.forward_fixed(x)


@pytest.mark.parametrize("flavour", ASSEMBLER[::2], ids=str)
def test_thumb_code_notices_a_call_between_the_reading_and_the_run(flavour):
    module = flavour.load(SMALL)

    def interrupt(frame, event, _):
        if (
            event == "return"
            and frame.f_code.co_name == "_read_for_a_network"
            and frame.f_locals["x"] == [1] * 4
        ):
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


def test_an_interrupt_at_any_line_cannot_make_softmax_divide_by_zero():
    model = small((1, 3))
    for unit in range(3):  # every score falls far when the interrupt's x takes over
        model.weights[4 * unit], model.shifts[4 + unit] = 32767, 4
    compiled, outcomes = PORTABLE.load(model), set()
    for line in range(300):
        lines = iter(range(line, -999, -1))

        def interrupt(frame, event, argument, lines=lines):
            if next(lines) == 0:
                compiled.predict([0])
            return interrupt

        tracer = sys.gettrace()
        sys.settrace(interrupt)
        try:
            outcomes.add(tuple(compiled.forward([100])))
        except RuntimeError:
            outcomes.add("refused")
        finally:
            sys.settrace(tracer)
    assert outcomes == {"refused", tuple(model.forward([100]))}
