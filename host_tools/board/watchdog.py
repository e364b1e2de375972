"""Feeding a watchdog that the board's program started, as nothing can stop one.

Making a machine.WDT starts it, so that is done only where one is known to be running.
"""

from collections.abc import Callable

_HAS_WATCHDOG = "__import__('machine').WDT"

# Each of these raises unless one is running. A WDT object exists only once it has been started.
_IS_ENABLED_ON_RP2 = """
import machine, sys
control = 0x400D8000 if "RP2350" in sys.implementation._machine else 0x40058000
if not (sys.platform == "rp2" and machine.mem32[control] >> 30 & 1):
    raise OSError
"""
_HAS_OBJECT = """
import machine, sys
def holds(names, depth):
    for value in names.values():
        if isinstance(value, machine.WDT):
            return True
        if depth and holds(getattr(value, "__dict__", {}), depth - 1):
            return True
if not (holds(main, 1) or holds(sys.modules, 2)):
    raise OSError
"""
# In turn for an ESP32, an RP2350 or STM32, an RP2040, and an ESP8266, which has no choice.
_TIMEOUTS = "timeout=60000", "timeout=16000", "timeout=8300", ""

# An ESP32 has no register to ask. Its feed() ignores the object, so the bare function feeds a
# running watchdog, and starts none.
_IS_ESP32 = """
import sys
if sys.platform != "esp32":
    raise OSError
"""
_BLIND_FEEDER = f"(lambda feed={_HAS_WATCHDOG}.__dict__['feed']: feed(None))"

# Nothing can be sent to a board while it runs a script, and a timer might be one that the script
# needs. Not all firmware lets a built-in be replaced, and there only the script's own calls feed.
_FEED_ON_PRINT = """
import builtins
feed, plain = {feeder}, print
def feeding_print(*values, **options):
    feed()
    plain(*values, **options)
try:
    builtins.print = feeding_print
except (AttributeError, TypeError):
    main["print"] = feeding_print
"""


def find_feeder(succeeds: Callable[[str], bool]) -> str | None:
    """An expression for a function that feeds the board's watchdog, if one is found to be running.

    `succeeds` runs a program on the board. None of these changes the board's variables.
    """
    if not succeeds(_HAS_WATCHDOG):
        return None
    if any(succeeds(_apart(probe)) for probe in (_IS_ENABLED_ON_RP2, _HAS_OBJECT)):
        feeders = [f"{_HAS_WATCHDOG}({timeout}).feed" for timeout in _TIMEOUTS]
    else:
        feeders = [_BLIND_FEEDER] if succeeds(_apart(_IS_ESP32)) else []
    return next((feeder for feeder in feeders if succeeds(f"{feeder}()")), None)


def feeding_on_print(feeder: str) -> str:
    """A program after which, until the next reset, each `print` feeds the watchdog."""
    return _apart(_FEED_ON_PRINT.format(feeder=feeder))


def _apart(program: str) -> str:
    return f"exec({program!r}, {{'main': globals()}})"
