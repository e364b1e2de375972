"""What every importer refuses, and in which words."""

from collections.abc import Iterable

MAX_FILE_BYTES = 64_000_000


def unsupported(what: Iterable[str], supported: Iterable[str]) -> ValueError:
    """The refusal of steps that an importer does not know."""
    names = ", ".join(dict.fromkeys(what))
    return ValueError(f"cannot import {names}; supported: {', '.join(sorted(supported))}")
