"""The ear for separate sounds, such as words: see micronn_sound.py."""

from micronn_loader import add_on, const, micropython, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import Any as object  # viper's name for any value

_RAISED = const(0x4000)  # makes a band's logarithm positive, and so a level too


class Separate:
    """Finds each sound, and gives its bands over a fixed number of steps, whatever its loudness.

    The recipe's levels are in the units of the bands, and its lengths are in frames.
    """

    def __init__(self, recipe: "Any", width: int) -> None:
        self.events = add_on("micronn_events").Events(
            width,
            recipe["steps"],
            recipe["longest"],
            recipe["hold"],
            pad=1,
            rise=recipe["rise"],
            share=256,
            drop=recipe["drop"],
            calm=4,
        )
        self.restart = self.events.restart
        self._shortest, self._margin = recipe["shortest"], recipe["margin"]
        self._depth = recipe["depth"]

    def hear(self, spectrum: "Any", peak: int) -> bool:
        return self.events.push(spectrum, level_of(spectrum, len(spectrum))) and self.is_sound()

    def is_sound(self) -> bool:
        """Whether the last event was more than a click, or a swell or a change of the noise."""
        events = self.events
        is_clear = events.peak() >= events.threshold() + self._margin
        return is_clear and self._shortest <= events.length() <= events.longest

    def features(self) -> "Any":
        """How far each value is above a floor, which lies `depth` below the largest of them."""
        values = self.events.values
        _normalise(values, len(values), self._depth)
        return values


@micropython.viper
def level_of(bands: ptr32, count: int) -> int:
    """A mix of their mean, which is steady in noise, and the largest, which shows a tone."""
    total = largest = 0
    for i in range(count):
        value = bands[0 + i] + _RAISED & 0xFFFF
        total += value
        if value > largest:
            largest = value
    return (2 * total // count + largest) // 3


@micropython.viper
def _normalise(values: ptr32, count: int, depth: int) -> object:
    largest = 0
    for i in range(count):
        value = values[0 + i] + _RAISED & 0xFFFF
        if value > largest:
            largest = value
    for i in range(count):
        value = (values[0 + i] + _RAISED & 0xFFFF) - largest + depth
        values[0 + i] = value if value > 0 else 0
