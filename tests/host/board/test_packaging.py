import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")

import micronn
from host_tools.board.package import EVERY_FORM, package, sources
from host_tools.compiler.mpy import compile_mpy, strip

VIPER = "@micropython.viper\ndef twice(n: int) -> int:\n    return n + n\n"
ARMV6M, ESP8266 = 4 << 10, 9 << 10


def test_only_what_runs_is_kept():
    source = '''"""A module."""
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
class Empty:
    """Nothing."""
    size: int
def f(a: int, *rest: str, b: "Any" = 1) -> str:  # why
    text: str = """# not a comment
    nor an indent"""
    return text
'''
    assert strip(source).splitlines() == [
        "TYPE_CHECKING = False",
        "class Empty:",
        " pass",
        "def f(a, *rest, b=1):",
        r" text = '# not a comment\n    nor an indent'",
        " return text",
    ]


def test_a_stripped_swap_still_allocates_nothing(runtime, tmp_path):
    source = """
import micropython
def swapped(a, b):
    micropython.heap_lock()
    a, b = b, a
    micropython.heap_unlock()
    return a
print(swapped(1, 2))
"""
    assert runtime.run(strip(source), tmp_path).strip() == "2"


def test_viper_keeps_its_types():
    assert "def twice(n: int) -> int:" in strip(VIPER)


@pytest.mark.parametrize(
    ("source", "mpy", "name"),
    [
        ("x = 1", 6, "m.mpy"),
        ("x = 1", 6 | 1 << 8 | ARMV6M, "m.mpy"),
        ("x = 1", 5, "m.py"),
        (VIPER, 6 | 3 << 8 | ARMV6M, "m.mpy"),
        (VIPER, 6 | 2 << 8 | ARMV6M, "m.py"),
        (VIPER, 6, "m.mpy"),  # as bytecode
        (VIPER, 6 | 3 << 8 | ESP8266, "m.mpy"),  # as bytecode: it has no room for machine code
        ("x = 1", 6 | 3 << 8 | ESP8266, "m.mpy"),
    ],
)
def test_an_mpy_is_sent_only_where_it_loads(source, mpy, name):
    assert package("m", source, mpy)[0] == name


def test_what_mpy_cross_refuses_is_reported():
    with pytest.raises(ValueError, match="cannot compile m: SyntaxError"):
        compile_mpy("m", VIPER)


@pytest.mark.parametrize("mpy", [6, 0], ids=["mpy", "source"])
def test_the_packaged_engine_learns_the_same_bits(runtime, tmp_path, mpy):
    program = """
import micronn
q = micronn.IntegerNetwork([2, 5, 3], [(0, 9)] * 2, hidden="tanh")
for i in range(30):
    q.learn([i % 9, i % 4], i % 3)
result = list(q.forward_fixed([3, 1]))
"""
    for module, source in sources(EVERY_FORM).items():
        name, data = package(module, source, mpy and runtime.mpy)
        (tmp_path / name).write_bytes(data)
    desktop = {"micronn": micronn}
    exec(program, desktop)
    printed = runtime.run(program + "print(result, q.native)", tmp_path)
    assert printed.strip() == f"{desktop['result']} {runtime.native}"
