"""What the host keeps in a model's notes: its columns in the table, and its recipe."""

import json
import math
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from typing import Any, get_args


@dataclass
class Notes:
    task: str = ""
    columns: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    header: bool = True  # whether the names came from a header, or are column numbers
    target_at: list[int] = field(default_factory=list)  # positions from 0, for headerless tables
    unused: list[int] = field(default_factory=list)
    group: str = ""  # the column that tells recordings apart
    # For each column, or empty if none has any: the placeholders that stand for no reading, of the
    # inputs and then the targets; and the words of an input that is text, which get an input each.
    missing: list[list[float]] = field(default_factory=list)
    words: list[list[str]] = field(default_factory=list)
    # For the same columns, if the table had semicolons or decimal commas: the decimal mark that
    # each was read with, if any, and its largest value. They settle a later cell such as 1.610.
    marks: list[str] = field(default_factory=list)
    largest: list[float] = field(default_factory=list)
    shape: list[int] = field(default_factory=list)  # of an imported model's input
    pixels: bool = False  # whether the inputs are an image's bytes, from 0 to 255
    # What 8 and 16 bits lose of the float form, and a digest of the numbers that were measured.
    losses: list[float] = field(default_factory=list)
    precision: int = 0  # that 16 bits need, which micronn_ranges reads
    pace: float = 1.0  # the multiple of the usual pace at which it is safe to learn
    grain: float = 1.0  # below 1 where rare large outputs dwarf the ordinary ones
    measured: str = ""
    # The recipe, which micronn_sense reads on the board.
    window: int = 0
    hop: int = 0
    stride: int = 0
    extras: list[str] = field(default_factory=list)
    scales: list[list[int]] = field(default_factory=list)
    modes: list[list[int]] = field(default_factory=list)
    gains: list[int] = field(default_factory=list)
    spectrum_gains: list[int] = field(default_factory=list)
    threshold: int = 0
    gesture: dict = field(default_factory=dict)  # how to find whole gestures, with `scales`
    front_end: dict = field(default_factory=dict)  # the fields of a sound model's FrontEnd
    sound: dict = field(default_factory=dict)  # how it listens: see micronn_sound.ear_for

    @classmethod
    def of(cls, model: Any) -> "Notes":
        """A model's notes. Anyone may write those, so whatever has another shape is ignored."""
        try:
            found = json.loads(model.notes)
        except ValueError:
            found = None
        notes = cls()
        for key in fields(cls) if isinstance(found, dict) else ():
            if _has_type(found.get(key.name), key.type):
                setattr(notes, key.name, found[key.name])
        return notes

    @property
    def names(self) -> list[str]:
        """The names that a table's header is expected to hold."""
        return [*self.columns, *self.targets] if self.header else []

    @property
    def has_recipe(self) -> bool:
        """Whether a board needs micronn_sense to use the model."""
        return bool(self.window or self.gesture or self.modes or self.words or self.front_end)

    @property
    def is_streamed(self) -> bool:
        """Whether the model's inputs come from many readings, as a window or a gesture."""
        return bool(self.window or self.gesture)

    def readings(self, model: Any) -> int:
        """How many columns the model takes."""
        return len(self.words) or (len(self.scales) if self.is_streamed else model.sizes[0])

    def shape_of(self, size: int) -> list[int]:
        """`shape`, if it fits that many inputs."""
        return (
            self.shape if math.prod(self.shape) == size and min(self.shape, default=0) > 0 else []
        )

    def to_json(self) -> str:
        defaults = asdict(Notes())
        changed = {key: value for key, value in asdict(self).items() if value != defaults[key]}
        return json.dumps(changed, ensure_ascii=False, separators=(",", ":"))


def add_to_notes(model: Any, **added: Any) -> None:
    """Set some fields, and keep all others. Notes that are not JSON are the user's, and stay."""
    with suppress(ValueError, TypeError):
        found = json.loads(model.notes or "{}") | added
        model.notes = json.dumps(found, ensure_ascii=False, separators=(",", ":"))


def _has_type(value: Any, kind: Any) -> bool:
    if item_kind := get_args(kind):
        return isinstance(value, list) and all(_has_type(item, *item_kind) for item in value)
    return isinstance(value, kind)
