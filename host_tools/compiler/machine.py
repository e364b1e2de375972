"""What the lowering of a graph may ask of a target."""

from collections.abc import Callable
from dataclasses import dataclass

from host_tools.compiler.builder import Builder
from host_tools.compiler.patches import Filters, Patch

MOST_PIXELS = 5  # that a target may do at once: a layer's output has that much room to spare


@dataclass(frozen=True)
class Machine:
    patch: Callable[[Builder, Filters], Patch] = Patch
    has_pointers: bool = True  # so that memory has no type, and can be copied by the word
    multiplies_long: bool = False  # whether it has LONG_FLOOR and LONG_NEAREST
    adds_long: bool = False  # whether it has AddLong, in one cycle
    reads_lists: bool = False  # whether a GIVEN list is its items' words
    sums_at_hand: int = 4  # that suit a depthwise convolution, which does as many pixels at once
    has_registers: bool = True  # for a row of its weights, and its scaling, beside those
