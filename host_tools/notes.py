"""What the host keeps in a model's notes: where its inputs and targets were in the table."""

import json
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

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False, separators=(",", ":"))


def _has_type(value: Any, kind: Any) -> bool:
    if item_kind := get_args(kind):
        return isinstance(value, list) and all(isinstance(item, item_kind) for item in value)
    return isinstance(value, kind)
