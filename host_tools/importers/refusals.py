"""What every importer refuses, and in which words."""

from collections.abc import Iterable

MAX_FILE_BYTES = 64_000_000
MAX_WEIGHTS = 32_000_000  # counted each time that they are used
VARYING_SIZE = "only the first axis of the model's input may vary in size"


def unsupported(what: Iterable[str], supported: Iterable[str]) -> ValueError:
    """The refusal of steps that an importer does not know."""
    names = ", ".join(dict.fromkeys(what))
    return ValueError(f"cannot import {names}; supported: {', '.join(sorted(supported))}")


def check_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise ValueError(f"the model is over the limit of {MAX_WEIGHTS:,} weights")
