"""What a compiled learner has if it has room for more classes."""

from micronn_classes import wake
from micronn_integer import live_classes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Vector

    labels: Any = ...
    classes: Any = ...
    last: Any = ...
    learn: Any = ...
    _aim_at_chances: Any = ...
    _last_inputs: Any = ...
    _module: Any = ...
    _numbers: Any = ...

    LESSON = 0
    NO_STEP = 0  # the lesson that only keeps the values
    FIELDS: Any = ...  # those of a file's text that come before the labels
    LAST: Any = ...


class Module:
    """The module as an object, such as the engine's functions take."""

    def __getattr__(self, name: str) -> "Any":
        return globals()[name]


class Last:
    """The last layer."""

    def __init__(self) -> None:
        self.first, self.size, self.first_weight, self.weight_bits = LAST


def add_class(label: "Any") -> None:
    wake(_module, last, label)
    labels.append(label)


def aim(y: "Any") -> None:
    if y is _last_inputs:
        _numbers[LESSON] = NO_STEP
    else:
        _aim_at_chances(y)


def last_inputs_of(x: "Vector") -> "Vector":
    """What the last layer reads for this x, without any fine bits."""
    learn(x, _last_inputs)
    return _last_inputs


def text() -> bytes:
    names = ["'" + label if isinstance(label, str) else str(label) for label in classes]
    return "\0".join(FIELDS + names).encode()


def takes(text: bytes, is_sure: bool) -> bool:
    fields = text.decode().split("\0")
    if is_sure:
        classes[:] = [name[1:] if name[:1] == "'" else int(name) for name in fields[3:]]
        labels[:] = classes[: live_classes(classes)]
    return fields[:3] == FIELDS and len(fields) == 3 + len(classes)
