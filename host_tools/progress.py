"""How a long job says how far it has got."""

from collections.abc import Callable

Progress = Callable[[float], object]  # is told the share of the work that is done


def quietly(_share: float) -> None:
    """The progress callback that shows nothing."""


def second_half(progress: Progress) -> Progress:
    return lambda share: progress(0.5 + share / 2)
