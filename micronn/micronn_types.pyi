"""The names that annotations use. Only type checkers read this file, so it costs a board no RAM."""

from typing import Any, TypeAlias

__all__ = ["Answer", "Any", "Floats", "Rows", "Vector"]

Floats: TypeAlias = list[float]
Vector: TypeAlias = Any  # numbers in a list, tuple, bytes, array or NumPy row
Rows: TypeAlias = Any  # a sequence of vectors, or of answers
Answer: TypeAlias = Any  # a label, a number or a vector
