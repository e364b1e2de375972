"""All viper that we ship or generate avoids the known bugs of released compilers."""

import ast
from textwrap import indent

import pytest
import viper_rules as rules
from runtimes import BOARD_FILES, BOARD_PROGRAMS


def kernel(body, arguments="a: int, b: int, c: int, d: int, p: ptr32, raw: ptr8, thing"):
    head = "from micropython import const\n_ONE = const(1)\n_TWO = const(_ONE + 1)\n"
    return f"{head}@micropython.viper\ndef f({arguments}):\n{indent(body, '    ')}\n"


def broken(source):
    return [offence.rule for offence in rules.offences(source)]


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("d = -a", rules.NEGATION),
        ("if d:\n    return 1 + ~p[d]", rules.NEGATION),
        ("d = p[a]", rules.REGISTER_INDEX),
        ("p[int(c)] = 0", rules.REGISTER_INDEX),
        ("d = ptr16(thing)[b]", rules.REGISTER_INDEX),
        ("q = p\nr, s = q, raw\nr[a] += 1", rules.REGISTER_INDEX),
        ("p[1] = d", rules.CONSTANT_STORE),
        ("raw[0 + _TWO] = d", rules.CONSTANT_STORE),
        ("d = p[_TWO * 16]", rules.FAR_LOAD),
        ("d = p[-1]", rules.FAR_LOAD),
        ("d = a * b + p[1]", rules.PENDING_RESULT),
        ("thing(int(a + 1), 2 * raw[_ONE])", rules.PENDING_RESULT),
        ("p[p[1]] = a << 1", rules.PENDING_RESULT),
        ("thing.count = d + 1", rules.NATIVE_ATTRIBUTE),
        ("d &= 0x7FFFFFFF", rules.LONG_LITERAL),
        ("d = _ONE << 30", rules.LONG_LITERAL),
    ],
)
def test_each_bug_is_found(body, rule):
    assert broken(kernel(body)) == [rule]


@pytest.mark.parametrize(
    "body",
    [
        "d = 0 - a ^ -_TWO",
        "d = p[0 + a] + p[d] + raw[a] + int(thing[a])",
        "try:\n    d = p[a]\nexcept TypeError:\n    pass",
        "p[0] = p[_ONE - 1] = p[d + 1] = thing[1] = d",
        "d = p[1] * p[31] + a * b + p[0]",
        "if a + b and p[1]:\n    thing.count = object(d)",
        "d = int(0x7FFFFFFF) + -0x40000000",
    ],
)
def test_the_ways_around_them_pass(body):
    assert broken(kernel(body)) == []


def test_the_first_locals_are_in_registers_and_plain_functions_are_left_alone():
    source = kernel("for i in range(3):\n    j = k = i\n    p[i] = p[j] + p[k]", "p: ptr32")
    assert [offence.code for offence in rules.offences(source)] == ["p[i]", "p[j]"]
    assert broken(source.replace("@micropython.viper", "")) == []


def test_the_shipped_kernels_keep_the_rules():
    sources = {path: path.read_text(encoding="utf-8") for path in [*BOARD_FILES, *BOARD_PROGRAMS]}
    found = sum(len(rules.kernels(ast.parse(source))) for source in sources.values())
    assert found == sum(line.strip() == "@micropython.viper" for line in lines_of(sources)) > 0
    assert [
        (path.name, o) for path, source in sources.items() for o in rules.offences(source)
    ] == []


def lines_of(sources):
    return "\n".join(sources.values()).splitlines()


@pytest.mark.parametrize("arch", ["xtensawin", "x64", "armv6m"])
def test_generated_modules_keep_the_rules(arch):
    pytest.importorskip("numpy")
    from host.compiler_cases import random_learner, random_model

    from host_tools.compiler.module import compile_model

    for seed in range(3 if arch == "armv6m" else 20):  # Thumb has viper only around its assembler
        source = compile_model(random_model(seed)[0], arch)
        assert "@micropython.viper" in source
        assert rules.offences(source) == [], seed
        if seed < 5:
            assert rules.offences(compile_model(random_learner(seed)[0], arch, learn=True)) == []


@pytest.mark.parametrize("arch", ["xtensawin", "armv6m"])
def test_compiled_graphs_keep_the_rules(arch):
    pytest.importorskip("numpy")
    from host.integer_graphs import every_operation

    from host_tools.compiler.graph_module import compile_graph

    assert rules.offences(compile_graph(every_operation(), arch, weights_file=True).source) == []
