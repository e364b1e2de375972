"""The compiler's RISC-V and Xtensa instructions, against an independent disassembler."""

import ast
import re
from itertools import accumulate

import pytest
from compiler_cases import random_model, small

pytest.importorskip("numpy")

from disassemblers import disassembled, words
from flavours import Flavour
from integer_graphs import every_operation

from host_tools.compiler.targets import riscv_encodings as riscv
from host_tools.compiler.targets import xtensa_encodings as xtensa

# What each kind of chip has, from the manuals, less what no model could need.
RV32IMC = r"""lui|auipc|jalr?|b(eq|ne|ltu?|geu?)|l[bh]u?|lw|s[bhw]|(add|xor|or|and|sll|srl|sra)i?
    |sub|slti?u?|mul(h|hu|hsu)?|(div|rem)u?|c\.(li|lui|mv|add|addi|addi16sp|addi4spn|sub|xor|or)
    |c\.(andi?|s(ll|rl|ra)i|[ls]w(sp)?|b(eq|ne)z|j|jalr?|jr)"""
ESP32_S2 = r"""(add|addi|beqz|bnez|l32i|s32i|mov|movi|nop|retw)(\.n)?|addmi|(add|sub)x[248]|sub
    |neg|abs|and|or|xor|extui|s(ll|rl|ra)i?|src|ss[rl]|ssai|l8ui|l16[su]i|s8i|s16i|j|entry|callx8
    |b(eq|ne|lt|ge)[zi]?|b(lt|ge)ui?|bb[cs]i?|b(any|none|all|nall)|mov(eq|ne|lt|ge)z
    |mul16[su]|mull|(quo|rem)[su]|clamps|(min|max)u?|sext|nsau?"""
ESP32 = (
    rf"{ESP32_S2}|loop(nez|gtz)?|ld(inc|dec)|mul[as]?\.[ad][ad]\..*|[rw]sr\.(acclo|acchi|m[0-3])"
)
TARGETS = {
    "rv32imc": (RV32IMC, riscv.FORMS, riscv.Register, range(1, 32)),
    "xtensawin": (ESP32_S2, xtensa.FORMS, xtensa.Register, range(16)),
    "xtensawin-mac16": (ESP32, xtensa.MAC16_FORMS, xtensa.Register, range(16)),
}


def assert_means(arch, instructions):
    """Each (bytes, text) is what it says, and the chip has it."""
    found = disassembled(arch, b"".join(data for data, _ in instructions))
    for (data, text), theirs in zip(instructions, found, strict=False):
        assert (len(data), words(text)) == theirs, f"{text} as {data.hex(' ')}"
    assert len(found) == len(instructions)
    for mnemonic in {parts[0] for _, parts in found}:
        assert re.fullmatch(TARGETS[arch][0], mnemonic, re.VERBOSE), f"{arch} lacks {mnemonic}"


def edges(domain):
    """Both ends, and the numbers that set or clear each bit alone."""
    if len(domain) <= 32:
        return list(domain)
    powers = (sign * 2**bit + less for bit in range(22) for sign in (1, -1) for less in (0, -1))
    ends = min(domain), max(domain) if isinstance(domain, dict | list) else domain[-1]
    return sorted({number for number in (*powers, *ends) if number in domain})


def instances(form, register, registers):
    """Each operand in turn goes through its edges, while the rest hold different values."""
    domains = {}
    for letter in form.operands:
        domain = form.domains.get(letter, registers)
        is_register = letter in "drst" and f"m{{{letter}}}" not in form.syntax
        # An Xtensa form's domain counts from 4 bytes past the jump, and its operand does not.
        bias = 4 * (letter == "j" and register is xtensa.Register)
        domains[letter] = [register(n) if is_register else n + bias for n in edges(domain)]
    usual = {
        letter: values[-1 - n % len(values)] for n, (letter, values) in enumerate(domains.items())
    }
    varied = (usual | {letter: value} for letter, values in domains.items() for value in values)
    for values in [usual, *varied]:
        encoded = form.encoded([values[letter] for letter in form.operands])
        yield encoded.data, encoded.text


@pytest.mark.parametrize("arch", TARGETS)
def test_each_form_at_the_edges_of_its_operands(arch):
    _, table, register, registers = TARGETS[arch]
    for forms in table.values():
        for form in forms:
            assert_means(arch, list(instances(form, register, registers)))


def functions_in(source):
    """Each as a list of (bytes, text), which together are all that the decorator is given."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "machine_code":
            lines = source.splitlines()[node.lineno : node.end_lineno]
            pairs = re.findall(r'(b"\S+")  # (.*)', "\n".join(lines))
            instructions = [(ast.literal_eval(data), text) for data, text in pairs]
            assert b"".join(data for data, _ in instructions) == node.args[0].value
            yield instructions


@pytest.mark.parametrize("arch", TARGETS)
def test_compiled_models(arch):
    models = every_operation(), *(random_model(seed)[0] for seed in range(3))
    functions = [f for model in models for f in functions_in(Flavour(arch, True).source(model))]
    assert sum(map(len, functions)) > 2000
    for instructions in functions:
        assert_means(arch, instructions)
        assert_jumps_land(instructions)


def assert_jumps_land(instructions):
    """On an instruction of the same function. A loop's first must not straddle two words."""
    starts = [0, *accumulate(len(data) for data, _ in instructions)]
    for number, (_, text) in enumerate(instructions):
        if distance := re.search(r"\.([+-]\d+)$", text):
            assert starts[number] + int(distance[1]) in starts[:-1], text
        if text.startswith("loop"):
            assert starts[number + 1] % 4 in (0, 1)


def test_many_loops_in_one_function_each_get_their_padding():
    functions = list(functions_in(Flavour("xtensawin-mac16", True).source(small([16] * 13))))
    assert sum(text.startswith("loop") for function in functions for _, text in function) >= 12
    for instructions in functions:
        assert_jumps_land(instructions)
