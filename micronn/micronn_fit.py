"""The integer form's `fit`, which holds training to what the float form does."""

from math import ldexp

from micronn import SGD, by_position, numbers, require
from micronn_integer import DIVERGED
from micronn_loader import add_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Rows
    from micronn_integer import IntegerNetwork


def fit(
    model: "IntegerNetwork",
    xs: "Rows",
    ys: "Rows",
    steps: int,
    batch_size: int,
    optimizer: "Any",
    progress: "Any",
) -> None:
    """What IntegerNetwork.fit does."""
    xs, ys = by_position(xs), by_position(ys)
    _check_samples(model, xs, ys)
    require(not optimizer or isinstance(optimizer, SGD), "the integer form learns by SGD only")
    rate = model.rate
    if optimizer:
        model.rate = optimizer.rate
    # Only a raised rate can diverge, so only that takes the RAM for a copy.
    good = _Copy(model) if optimizer or rate > 0.01 else None
    try:
        require(not (good and _overshoots(model)), DIVERGED)
        _train(model, xs, ys, int(steps), batch_size, progress, good)
    except ValueError:
        model.rate = rate
        raise
    model.is_new = False
    model.check_alive(xs, ys)


def _check_samples(model: "IntegerNetwork", xs: "Rows", ys: "Rows") -> None:
    layer = model.target_layer
    scaling = list(zip(layer.slots_in(model.offsets), layer.slots_in(model.shifts)))
    for row, (x, targets) in enumerate(zip(xs, model.targets(xs, ys))):
        numbers("sample %d" % row, x, model.sizes[0])
        for target, (centre, zoom) in zip(targets, scaling):
            model.check_target(target)
            if abs(ldexp(target, zoom) - centre) > layer.high:
                raise ValueError(add_on("micronn_targets").UNREACHABLE % target)


def _train(
    model: "IntegerNetwork",
    xs: "Rows",
    ys: "Rows",
    steps: int,
    batch_size: int,
    progress: "Any",
    good: "_Copy | None",
) -> None:
    for step in range(steps):
        total = 0
        for row in model.batch(len(xs), batch_size):
            total += model.learn(xs[row], ys[row])
        loss = total / 8192 / batch_size  # half the squared error, as in the float form
        if step == 0:
            first_loss = recent_loss = loss
        recent_loss += (loss - recent_loss) / 8
        if good and recent_loss > 5 * first_loss + 1:  # outputs saturate, so no loss is huge
            good.restore()
            raise ValueError(DIVERGED)
        if progress:
            progress(step + 1, 4 * loss)
    # A classifier's loss cannot grow far, but its weights can.
    if good and steps and recent_loss > first_loss and _overshoots(model):
        good.restore()
        raise ValueError(DIVERGED)


def _overshoots(model: "IntegerNetwork") -> bool:
    return add_on("micronn_gain").Gains(model).overshoots()


class _Copy:
    # The weights and biases that a model started with.

    def __init__(self, model: "IntegerNetwork") -> None:
        self._parts = [(model.weights, model.weights[:]), (model.offsets, list(model.offsets))]

    def restore(self) -> None:
        for part, copy in self._parts:
            for i, number in enumerate(copy):
                part[i] = number
