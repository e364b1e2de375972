"""Making Ctrl-C count, although Python and its libraries sometimes swallow KeyboardInterrupt.

They do so in finalisers, in the import machinery's callbacks, and under a bare `except`.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_pressed = threading.Event()


def check() -> None:
    """Raise KeyboardInterrupt again, if there has been one since `watching` began."""
    if _pressed.is_set():
        raise KeyboardInterrupt


@contextmanager
def watching() -> Iterator[None]:
    """Remember each KeyboardInterrupt that a signal raises, for `check`."""
    report = sys.unraisablehook
    with ExitStack() as undo:
        undo.callback(_pressed.clear)
        undo.callback(setattr, sys, "unraisablehook", report)
        sys.unraisablehook = lambda lost: (
            _pressed.set() if lost.exc_type is KeyboardInterrupt else report(lost)
        )
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            for number in signal.valid_signals():
                if callable(handler := signal.getsignal(number)):
                    undo.callback(signal.signal, number, handler)
                    signal.signal(number, _remembering(handler))
        try:
            yield
        except Exception:
            check()  # an extension module that is interrupted raises ImportError, for one
            raise


def _remembering(handler: Callable[..., Any]) -> Callable[..., None]:
    def handle(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except KeyboardInterrupt:
            _pressed.set()
            raise

    return handle
