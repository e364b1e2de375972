"""Scripts that the tests of on-device learning run under MicroPython, and the way to call them."""

import ast
import shutil
import sys
from pathlib import Path

from runtimes import BOARD_FILES, ROOT, Runtime

SCRIPTS = Path(__file__).parent


class CPython(Runtime):
    """The desktop, as a reference for the other runtimes."""

    name = "cpython"
    native = False

    def _run(self, script, folder):
        return self._call([sys.executable, "-E", "-c", script], folder)


def _install(runtime, folder):
    """Put the iris table and the scripts beside the engine in `folder`."""
    for path in ROOT / "firmware" / "iris" / "iris.csv", *SCRIPTS.glob("[a-z]*.py"):
        shutil.copy(path, folder)
    for path in BOARD_FILES:
        if runtime.name != "board":
            shutil.copy(path, folder)
        elif (folder / path.name).exists():  # a third as much to send down the cable
            from host_tools.board.package import package

            name, data = package(path.stem, path.read_text(encoding="utf-8"), runtime.mpy)
            (folder / path.name).unlink()
            (folder / name).write_bytes(data)


def run(runtime, folder, function, *arguments):
    """Call "module.function" with literals, and return the lines it prints and its result."""
    _install(runtime, folder)
    module = function.split(".")[0]
    # The engine goes first, while the heap has room to compile it.
    script = f"import micronn\nimport {module}\nprint(repr({function}(*{arguments!r})))"
    *lines, result = runtime.run(script, folder).splitlines()
    return lines, ast.literal_eval(result)


def call(runtime, folder, function, *arguments):
    """The result alone."""
    return run(runtime, folder, function, *arguments)[1]
