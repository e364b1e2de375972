"""Talking to a board, and what is sent to one."""

from host_tools.terminal import harmless


class BoardError(OSError):
    """The board cannot be reached, or cannot do what was asked of it."""

    def __init__(self, message: str) -> None:
        super().__init__(harmless(message))  # it may quote the board
