"""Showing text that came from a file, a file's name or a board."""

import re
from typing import TextIO

# Control codes but the newline and the tab, and the marks that reverse the order of text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: object) -> str:
    """The text, with each code that a terminal would obey spelt out, as \\x1b."""
    return _CONTROL.sub(lambda code: ascii(code[0])[1:-1], str(text))


def say(*lines: object, file: TextIO | None = None) -> None:
    """Print each line, made harmless."""
    for line in lines:
        print(harmless(line), file=file)
