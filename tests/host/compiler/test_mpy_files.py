"""Machine code in an .mpy file: its header, and what the firmware's loader makes of it."""

import pytest
from compiler_cases import small
from runtimes import find, missing

pytest.importorskip("numpy")
pytest.importorskip("mpy_cross")

from flavours import BINARY, Flavour

from host_tools.compiler.mpy import compile_mpy
from host_tools.compiler.mpy_file import machine_code_bytes
from host_tools.compiler.targets.architectures import for_chip, named

# As in py/persistentcode.h.
NUMBERS = {"armv6m": 4, "armv7m": 5, "armv7emsp": 7, "xtensawin": 10, "rv32imc": 11}

# The same ways to a cell and to the table as on a board, with words of 8 bytes.
TO_THE_TABLE = (
    "488b4708"  # mov rax, [rdi + 8]: the function's context
    "488b4018"  # mov rax, [rax + 24]: its constants
    "488b00"  # mov rax, [rax]
)
X64 = {
    "held": "488b01 488b4008 c3",  # mov rax, [rcx]; mov rax, [rax + 8]; ret
    "true": TO_THE_TABLE + "488b4010 c3",  # mov rax, [rax + 16]; ret
    # mov edi, 29; mov rsi, [rcx]; mov rdx, [rcx + 8]; jmp [rax + 18 * 8]
    "times": TO_THE_TABLE + "bf1d000000 488b31 488b5108 ffa090000000",
    # mov rdi, [rcx]; mov rsi, [rcx + 8]; mov edx, 4; jmp [rax + 15 * 8]
    "item": TO_THE_TABLE + "488b39 488b7108 ba04000000 ff6078",
    # mov rdi, [rcx]; mov esi, 1; lea rdx, [rcx + 8]; jmp [rax + 27 * 8]
    "apply": TO_THE_TABLE + "488b39 be01000000 488d5108 ffa0d8000000",
    # mov rdi, rsi; mov rsi, rdx; mov edx, 2 << 17 | 2 << 1; jmp [rax + 44 * 8]
    "two_only": TO_THE_TABLE + "4889f7 4889d6 ba04000400 ffa060010000",
}
LINKED = """[...]
constants = 2 ** 70, 1.5, b"bytes", "text that is not interned", (None, True, ("nested", ...))
def holding(thing):
    @machine_code({held})
    def held():
        thing
    return held
""" + "".join(f"@machine_code({{{name}}})\ndef {name}():\n    pass\n" for name in list(X64)[1:])
USING = """
from linked import *
print(holding(constants)(), true(), times(6, 1.5), item("abc", 1), apply(len, "four"))
for call in lambda: two_only(1), lambda: two_only(1, 2, z=3), lambda: item("", 0):
    try:
        call()
    except Exception as error:
        print(type(error).__name__)
"""


@pytest.mark.parametrize("name", ["unix", "unix-old"])
def test_the_firmware_calls_linked_code_with_its_cell_and_its_table(name, tmp_path):
    runtime = find(name) or missing(f"the {name} port of MicroPython")
    if runtime.mpy >> 10 & 15 != 2:
        pytest.skip("needs an x64 computer")
    source = LINKED.format(**{name: bytes.fromhex(code) for name, code in X64.items()})
    data = compile_mpy("linked", source, "x64", runtime.mpy >> 8 & 3)
    (tmp_path / "linked.mpy").write_bytes(data)
    constants = 2**70, 1.5, b"bytes", "text that is not interned", (None, True, ("nested", ...))
    expected = [f"{constants} True 9.0 b 4", "TypeError", "TypeError", "IndexError"]
    assert runtime.run(USING, tmp_path).splitlines() == expected
    assert machine_code_bytes(data) == sum(-len(bytes.fromhex(c)) // 4 * -4 for c in X64.values())


@pytest.mark.parametrize("flavour", BINARY, ids=str)
def test_each_sub_version_differs_only_in_its_header(flavour):
    source, number = flavour.source(small()), NUMBERS[flavour.arch.partition("-")[0]]
    newest = compile_mpy("model", source, flavour.arch)
    assert newest[:4] == bytes([ord("M"), 6, number << 2 | 3, 31])
    sub_versions = named(flavour.arch).sub_versions
    assert list(sub_versions) == ([3] if flavour.arch == "rv32imc" else [0, 1, 2, 3])
    for sub_version in sub_versions:
        expected = newest[:2] + bytes([number << 2 | sub_version]) + newest[3:]
        assert compile_mpy("model", source, flavour.arch, sub_version) == expected


@pytest.mark.parametrize(
    ("machine", "has_mac16"),
    [
        ("Generic ESP32 module with ESP32", True),
        ("TinyPICO with ESP32-PICO-D4", True),
        ("Generic ESP32S3 module with ESP32S3", True),
        ("FeatherS3 with ESP32-S3", True),
        ("Generic ESP32S2 module with ESP32S2", False),
        ("ESP32 board with ESP32-S2FN4R2", False),
    ],
)
def test_only_a_chip_known_to_have_mac16_takes_it(machine, has_mac16):
    assert for_chip("xtensawin", machine) == "xtensawin" + "-mac16" * has_mac16
    flavour = Flavour("xtensawin-mac16", True)
    if has_mac16:
        assert flavour.load(small(), machine=machine).predict([1] * 4) == small().predict([1] * 4)
    else:
        with pytest.raises(ImportError, match="export it for xtensawin"):
            flavour.load(small(), machine=machine)


def test_an_unknown_chip_gets_plain_code():
    assert for_chip("xtensawin", "A board with another chip") == "xtensawin"
