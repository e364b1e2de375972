"""The folder in which files are tried. It is on no import path but a trial's."""

from collections.abc import Iterable
from contextlib import suppress
from textwrap import indent

from host_tools.board.link import Board, ProgramError

STAGING = ".micronn-staging"
SYNC = "if hasattr(os, 'sync'): os.sync()"

_MARK = "trying "  # starts the name of an empty file
_SET_MARK = f"""
import os
if {STAGING!r} not in os.listdir():
    os.mkdir({STAGING!r})
open({{path!r}}, "w").close()
{SYNC}
"""

# Puts the staged modules in place of any that boot.py has imported. Opening the model may leave the
# heap in small pieces, so `_room` keeps one in which to compile the checks that follow.
_PREFER_STAGED = """
import gc, sys
for _name in list(sys.modules):
    if _name in {modules!r}.split():
        del sys.modules[_name]
sys.path.insert(0, {staging!r})
"""
_OPEN = """
gc.collect()
_room = bytearray(640)
try:
{opening}finally:
    sys.path.pop(0)
    _room = None
    gc.collect()
"""
# Saving a file takes a larger piece. Collecting all along leaves nearly all the free heap in one.
_OPEN_PACKED = """
_room = gc.threshold()
gc.threshold(256)
try:
{opening}finally:
    sys.path.pop(0)
    gc.threshold(_room)
    gc.collect()
"""


def run_staged(
    board: Board, program: str, modules: Iterable[str] = (), packs: bool = False
) -> None:
    """Run a program that imports from STAGING first, and imports these modules afresh."""
    board.exec(_PREFER_STAGED.format(modules=" ".join(modules), staging=STAGING))
    opening = _OPEN_PACKED if packs and board.ask("print(hasattr(gc, 'threshold'))") else _OPEN
    board.exec(opening.format(opening=indent(program, "    ")))  # apart, so that it is small


def clear_staging(board: Board) -> None:
    if board.stat(STAGING):
        remove_staged(board, board.names(STAGING))
        board.exec(f"os.rmdir({STAGING!r})")


def remove_staged(board: Board, names: Iterable[str]) -> None:
    paths = [f"{STAGING}/{name}" for name in names]
    board.exec(f"import os\nfor _name in {paths!r}: os.remove(_name)")


def set_mark(board: Board, text: str) -> bool:
    """Leave a note that outlasts a crash. Returns whether flash would take it."""
    with suppress(ProgramError):
        board.exec(_SET_MARK.format(path=f"{STAGING}/{_MARK}{text}"))
        return True
    return False


def remove_mark(board: Board, text: str) -> None:
    with suppress(ProgramError):  # a crash may have lost it
        remove_staged(board, [_MARK + text])


def marks(board: Board) -> list[str]:
    names = board.names(STAGING) if board.stat(STAGING) else []
    return [name.removeprefix(_MARK) for name in names if name.startswith(_MARK)]
