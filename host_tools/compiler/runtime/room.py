"""What a compiled learner has if it has room for more classes."""

from micronn_classes import wake

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Vector

    labels: Any = ...
    last: Any = ...
    learn: Any = ...
    _last_inputs: Any = ...
    _module: Any = ...

    LAST: Any = ...


class Module:
    """The module as an object, such as the engine's functions take."""

    def __getattr__(self, name: str) -> "Any":
        return globals()[name]


class Last:
    """The last layer."""

    def __init__(self) -> None:
        self.first, self.first_weight, self.weight_bits, self.dropped_bits = LAST


def add_class(label: "Any") -> None:
    wake(_module, last, label)
    labels.append(label)


def last_inputs_of(x: "Vector") -> "Vector":
    """What the last layer reads for this x, without any fine bits."""
    learn(x, _last_inputs)
    return _last_inputs
