"""The planner, the pointer pass and the register allocator, on code that no model gives yet."""

import itertools
import random
from array import array

import pytest
from compiler_cases import small

np = pytest.importorskip("numpy")

from flavours import ASSEMBLER, BINARY, PORTABLE, Flavour  # noqa: E402

from host_tools.compiler.arena import plan_arena  # noqa: E402
from host_tools.compiler.builder import Builder  # noqa: E402
from host_tools.compiler.code import (  # noqa: E402
    Buffer,
    Function,
    Load,
    Place,
    Step,
    Storage,
    Type,
    Variable,
    find,
)
from host_tools.compiler.lowering.network import lower  # noqa: E402
from host_tools.compiler.program import Constants  # noqa: E402
from host_tools.compiler.targets.architectures import back_end  # noqa: E402
from host_tools.graph.dense.integers import graph_of  # noqa: E402

COUNT = 24
INPUTS = Buffer("inputs", Type.I32, COUNT, Storage.GIVEN)
OUTPUTS = Buffer("outputs", Type.I32, COUNT, Storage.SCRATCH)
X = [random.Random(seed).randint(-99, 99) for seed in range(COUNT)]


@pytest.fixture(params=[PORTABLE, Flavour("x64"), ASSEMBLER[0], *BINARY[1:]], ids=str)
def execute(request, tmp_path):
    """Makes a step of a Builder's code for a target, runs it on X, and returns the outputs."""
    flavour = request.param

    def run(code):
        arena = plan_arena(Function(code.block, Variable("given"), OUTPUTS, INPUTS, INPUTS))
        constants = Constants.of(Step("", code.block))
        target = back_end(flavour.arch, flavour.is_binary).target
        step = target.step("step", code.block, arena.offsets | constants.offsets)
        source = f"""from array import array
{step.text}
arena, table = array("i", bytes({arena.size})), array("i", {constants.table})
step({step.leading}{"arena" if flavour.arch else "(0, 0, arena)"}, 0, table, array("i", {X}))
result = list(arena[{arena.offsets[OUTPUTS] // 4}:][:{COUNT}])
"""
        if flavour.arch == "x64":
            return eval(request.getfixturevalue("unix").run(source + "print(result)", tmp_path))
        return flavour.execute(source).result

    return run


def test_nested_loops_with_strides_make_a_convolution(execute):
    taps = Buffer("taps", Type.I32, 5, Storage.TABLE, (3, -1, 4, -1, 5))
    code = Builder()
    with code.each(10) as i:
        total = code.let("total", 0)
        with code.each(5) as tap:
            sample = Load(Place(INPUTS, Type.I32, 1, ((i, 2), (tap, 1))))
            code.assign(total, total + sample * Load(taps.at(tap)))
        code.store(OUTPUTS.at(i, 2, 1), total)
    assert execute(code)[1:20:2] == np.correlate(X[1:], taps.contents)[::2].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_more_live_variables_than_registers(execute, seed):
    """Twenty running totals feed one another, so most of them must be spilled."""
    draw = random.Random(seed)
    steps = [(draw.randrange(20), draw.randrange(20), draw.randrange(1, 300)) for _ in range(30)]

    def mixed(own, other, x, factor):
        return (own + other * factor + x & 0xFFFF) - (other >> 3)

    code, expected = Builder(), list(range(20))
    totals = [code.let("total", start) for start in expected]
    with code.each(COUNT) as i:
        x = code.let("x", Load(INPUTS.at(i)))
        for own, other, factor in steps:
            code.assign(totals[own], mixed(totals[own], totals[other], x, factor))
    for offset, total in enumerate(totals):
        with code.each(1) as i:
            code.store(OUTPUTS.at(i, 1, offset), total)

    for x, (own, other, factor) in itertools.product(X, steps):
        expected[own] = mixed(expected[own], expected[other], x, factor)
    assert execute(code)[:20] == expected


def test_a_loop_may_touch_no_buffer(execute):
    code = Builder()
    power = code.let("power", 1)
    with code.each(7):
        code.assign(power, power * 3)
    with code.each(1) as i:
        code.store(OUTPUTS.at(i), power)
    assert execute(code)[0] == 3**7


def test_a_buffer_that_is_read_again_later_keeps_its_place(execute):
    """As a residual connection needs."""
    first, second, third = (Buffer(name, Type.I32, COUNT, Storage.SCRATCH) for name in "abc")
    code = Builder()
    for source, target in (INPUTS, first), (first, second), (second, third):
        with code.each(COUNT) as i:
            code.store(target.at(i), Load(source.at(i)) * 3)
    with code.each(COUNT) as i:
        code.store(OUTPUTS.at(i), Load(first.at(i)) + Load(third.at(i)))
    assert array("i", execute(code)) == array("i", (30 * x for x in X))


def test_a_deep_network_needs_no_more_arena_than_its_widest_two_layers():
    function = lower(graph_of(small((10, 160, 120, 200, 80, 120, 5))), Type.I32)
    arena = plan_arena(function)
    assert len(arena.offsets) == 7
    assert arena.size <= 1.1 * 4 * (120 + 200)
    for statement in function.body:
        buffers = {buffer for buffer in find(statement, Buffer) if buffer in arena.offsets}
        spans = sorted((arena.offsets[b], arena.offsets[b] + 4 * b.count) for b in buffers)
        assert all(left[1] <= right[0] for left, right in itertools.pairwise(spans))


def test_tracing_refuses_code_that_branches_on_a_value():
    with pytest.raises(TypeError, match="no value until it runs"):
        min(Variable("power"), 65535)


def test_branches_reach_across_any_length_of_code(execute):
    code = Builder()
    total = code.let("total", 0)
    with code.each(COUNT) as i:
        x = code.let("x", Load(INPUTS.at(i)))
        with code.when(x > 0):
            for factor in range(300, 900):
                code.assign(total, total + x * factor >> 1)
        with code.otherwise():
            for _ in range(600):
                code.assign(total, total - x + 1)
    code.store(OUTPUTS.at(), total)
    expected = 0
    for x, factor in itertools.product(X, range(300, 900)):
        expected = expected + x * factor >> 1 if x > 0 else expected - x + 1
    assert execute(code)[0] == expected
