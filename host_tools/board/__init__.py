"""Talking to a board, and what is sent to one."""


class BoardError(OSError):
    """The board cannot be reached, or cannot do what was asked of it."""
