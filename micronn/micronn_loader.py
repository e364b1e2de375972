"""Loads micronn's add-ons, whether or not the firmware can turn their kernels into machine code."""

# A kernel is an ordinary function that viper compiles to machine code, reading names such as ptr32
# as casts. Elsewhere the same function runs as plain Python, on the stand-ins below, and gives the
# same bits. docs/reference/code.md lists the rules that a kernel keeps.

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ON_A_BOARD = hasattr(gc, "mem_free")


def _unchanged(value: "Any") -> "Any":
    return value


class micropython:  # CPython runs the decorator; MicroPython's compiler consumes it
    viper = _unchanged


if TYPE_CHECKING:

    class Pointer:
        def __init__(self, buffer_or_address: object) -> None: ...
        def __getitem__(self, index: int) -> int: ...
        def __setitem__(self, index: int, value: int) -> None: ...
        def __int__(self) -> int: ...

    ptr8 = Pointer
    ptr16 = Pointer
    ptr32 = Pointer
    uint = int
    const = int
else:
    ptr8 = ptr16 = ptr32 = uint = const = _unchanged


def add_on(name: str) -> "Any":
    """Import an add-on. Its kernels run as bytecode where they cannot be machine code."""
    if name in sys.modules:
        return sys.modules[name]
    # A program that quantises has a float network, and so has the desktop.
    if name == "micronn_integer" and ON_A_BOARD and "micronn_quantize" not in sys.modules:
        try:
            import micronn_slim  # noqa: F401 - it frees RAM, and only small boards are sent it
        except ImportError:
            pass
    _tidy_heap()
    try:
        module = _import_packed(name)
    except ImportError as error:
        sys.modules.pop(name, None)  # before 1.21, a failed import leaves half a module
        if "'%s'" % name in str(error):
            raise ImportError("copy %s.py and the other micronn_*.py files too" % name) from None
        raise
    except (SyntaxError, MemoryError):  # there is no emitter, or no room for machine code
        sys.modules.pop(name, None)
        path = _source_of(name)
        if not path:
            raise
        module = sys.modules[name] = _as_bytecode(name, path)
    _tidy_heap()
    return module


def _import_packed(name: str) -> "Any":
    # An import makes as much garbage as code, which leaves holes all through that code. Where RAM
    # is short, collecting after each kilobyte lets the code fill them.
    heap: Any = gc
    if not hasattr(gc, "threshold") or heap.mem_free() > 100_000:
        return __import__(name)
    usual = heap.threshold()
    try:
        heap.threshold(1024)
        module = __import__(name)
    finally:
        heap.threshold(usual)
    return module


def _tidy_heap() -> None:
    # So that what is made next is packed low in the heap.
    if ON_A_BOARD:
        gc.collect()


def _source_of(name: str) -> "str | None":
    for folder in sys.path:
        path = (folder + "/" if folder else "") + name + ".py"
        try:
            open(path).close()
        except OSError:
            continue
        return path
    return None


def _as_bytecode(name: str, path: str) -> "Any":
    # Without an emitter the decorator is a syntax error, which no `try` within the file can catch.
    _tidy_heap()
    with open(path) as file:
        source = file.read().replace("@micropython.viper", "")
    names = {"__name__": name}
    exec(source, names)
    return type(name, (), names)  # a board cannot make a module, but a class serves as well
