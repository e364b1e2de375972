"""The emulators themselves: they run right code, and catch each kind of wrong code."""

from array import array

import pytest

pytest.importorskip("numpy")

from emulation import Fault, count, load

ARCHS = "armv6m", "rv32imc", "xtensawin"

# Snippets for each of those in turn. Thumb and RISC-V hold `data` in the second argument's
# register and `item` in the third's; Xtensa holds them in a3 and a4.
SNIPPETS = {
    "begin": ("10b5", "4111 06c6", "364100"),
    "begin, misaligned": ("00b5", "6111 06c2", "365100"),
    "end": ("10bd", "b240 4101 8280", "1df0"),
    "data = x's items": ("1968 c968", "8c42 cc45", "3805 3833"),
    "data += 2": ("0231", "8905", "2b33"),
    "data += 4": ("0431", "9105", "4b33"),
    "data -= 8": ("0839", "e115", "32c3f8"),
    "data = the code": ("7946 8908 8900", "97050000", "31ffff"),
    "item = data[1]": ("4a68", "d041", "4813"),
    "data[0] = item": ("0a60", "90c1", "4903"),
    "result = item": ("5000 0130", "13151600 0505", "4a24 1b22"),
    "item = y": ("5a68", "d042", "c815"),  # in a12, which a callee may change
    "result = the object in item": ("1046", "3285", "2d0c"),
    "spoil a caller's register": ("0025", "8144", "1961"),  # Xtensa's is saved atop the frame
    "no instruction": ("00de", "0000", "000000"),
    "result = x(y)": (
        "4068 c068 0068 c46e 1868 0121 1a1d a047",
        "4841 4845 0841 7c55 8842 8545 13864600 8297",
        "2812 2832 2802 82221b a805 0c1b 4bc5 e00800 2d0a",
    ),
}
MOVE = "begin", "data = x's items", "item = data[1]", "data[0] = item", "result = item", "end"
APPLY = "begin", "result = x(y)", "end"


def function_of(arch, *parts):
    column = ARCHS.index(arch.partition("-")[0])
    texts = (SNIPPETS[part][column] if part in SNIPPETS else part for part in parts)
    code = bytes.fromhex(" ".join(texts))
    return load(f"@machine_code({code})\ndef function(x): pass", arch).function


@pytest.mark.parametrize("arch", ARCHS)
def test_code_reads_and_writes_an_array(arch):
    x = array("i", [1, -7])
    assert function_of(arch, *MOVE)(x) == -7
    assert x.tolist() == [-7, -7]


@pytest.mark.parametrize("arch", ARCHS)
def test_calls_nest_and_raise_through_machine_code(arch):
    apply, move, x = function_of(arch, *APPLY), function_of(arch, *MOVE), array("i", [1, 2])

    def grow(x):
        x.insert(1, 40)
        return apply(move, x) + 0.5

    assert apply(grow, x) == 40.5
    assert x.tolist() == [40, 40, 2]
    with pytest.raises(ValueError, match="invalid literal"):
        apply(lambda text: apply(int, text), "seven")
    assert apply(str, None) == "None"


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize(
    ("extra", "x", "cause"),
    [
        ("data += 4", array("i", [1, 2]), "out of bounds"),
        ("data -= 8", array("i", [1, 2]), "out of bounds"),
        ("", bytearray(7), "out of bounds"),
        ("data = the code", array("i", [1, 2]), "out of bounds"),
        ("data += 2", array("i", [1, 2, 3]), "misaligned|EXCEPTION"),  # a Cortex-M0's own
        ("", bytes(8), "constant"),
        ("spoil a caller's register", array("i", [1, 2]), "not restored"),
        ("no instruction", array("i", [1, 2]), "near byte"),
    ],
)
def test_wrong_code_is_caught(arch, extra, x, cause):
    with pytest.raises(Fault, match=cause):
        function_of(arch, *MOVE[:2], extra, *MOVE[2:])(x)


@pytest.mark.parametrize("arch", ARCHS)
def test_the_calling_convention_is_enforced(arch):
    with pytest.raises(Fault, match="misaligned stack"):
        function_of(arch, "begin, misaligned", *APPLY[1:])(abs, 1)
    trusting = "begin", "item = y", "result = x(y)", "result = the object in item", "end"
    with pytest.raises(Fault, match="no object"):
        function_of(arch, *trusting)(abs, 1)


@pytest.mark.parametrize("extra", ["0c16 768601 3df0", "301013"])  # a loop; wsr.acclo
def test_plain_xtensa_has_only_what_the_s2_has(extra):
    parts = *MOVE[:2], extra, *MOVE[2:]
    assert function_of("xtensawin-mac16", *parts)(array("i", [1, 2])) == 2
    with pytest.raises(Fault, match="S2"):
        function_of("xtensawin", *parts)(array("i", [1, 2]))


@pytest.mark.parametrize(
    ("arch", "moving", "applying"), [("armv6m", 8, 10), ("rv32imc", 11, 13), ("xtensawin", 8, 11)]
)
def test_instructions_are_counted(arch, moving, applying):
    apply, move, x = function_of(arch, *APPLY), function_of(arch, *MOVE), array("i", [1, 2])
    assert count(arch, move, x).instructions == moving
    tally = count(arch, apply, move, x)
    assert (tally.instructions, tally.calls) == (applying + moving, {27: 1})
