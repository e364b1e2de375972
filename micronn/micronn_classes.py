"""New classes for a trained classifier: room for them beforehand, and waking them."""

# Room is ordinary classes that are dormant. Each has a placeholder for a label, and the lowest
# score that there is, so it never wins, its probability is exactly 0, and learning passes it by.

from micronn import require
from micronn_integer import DORMANT, IntegerNetwork, live_classes, zeros
from micronn_replay import ROOM

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn import Vector

_LOWEST = -0x10000000


def with_room(model: "IntegerNetwork", count: int) -> "IntegerNetwork":
    """A copy of a classifier that has room for just `count` more classes."""
    require(model.classes, "only a classifier can have more classes")
    require(model.bits, "only the integer form can have room for classes: quantize it first")
    require(model.learner, "to learn a class, a model needs 16 bits and no step activation")
    *hidden, output = model.activations
    require(output in ("softmax", "sigmoid"), "new classes need a softmax or a sigmoid output")
    labels = model.live[:]
    live = len(labels)
    require(
        isinstance(count, int) and 0 <= count <= 4096 - live,
        "there can be room for 0 to %d classes",
        4096 - live,
    )
    labels += ["%s%d)" % (DORMANT, unit + 1) for unit in range(live, live + count)]
    is_single = model.sizes[-1] == 1
    sizes, output = model.sizes[:-1] + [len(labels)], "softmax" if is_single else output
    new = IntegerNetwork(sizes, None, hidden, output, 0, labels, None, 16, model.precision)

    last = model.layers[-1]
    for numbers, old in zip(_by_slot(new), _by_slot(model)):
        _copy(numbers, 0, old, 0, last.first)
    for weights, old in zip(_by_weight(new), _by_weight(model)):
        _copy(weights, 0, old, 0, last.first_weight)
    for unit in range(len(labels)):
        _copy_class(new, unit, model, 0 if is_single else min(unit, live - 1))
        if unit >= live:
            _set_score(new, unit, _LOWEST, 0)
    if is_single:  # a sigmoid is the softmax of 0 and its sum
        _set_score(new, 0, 0, model.shifts[last.first])

    _copy(new.state, 0, model.state, 0, len(model.state))
    new.notes, new.frozen, new.paces = model.notes, model.frozen, model.paces[:]
    new.memory = _resized_store(model.memory, len(model.classes), live, len(labels))
    new.settle()
    new.is_new, new.overshoots = model.is_new, model.overshoots
    return new


def _by_slot(model: "IntegerNetwork") -> "Any":
    return [model.offsets, model.shifts] + ([model.precise.spare_bits] if model.precise else [])


def _by_weight(model: "IntegerNetwork") -> "Any":
    return [model.weights] + ([model.precise.fine_weights] if model.precision == 3 else [])


def _copy(target: "Vector", at: int, source: "Vector", start: int, count: int) -> None:
    memoryview(target)[at : at + count] = memoryview(source)[start : start + count]


def _copy_class(new: "IntegerNetwork", unit: int, model: "IntegerNetwork", source: int) -> None:
    last = model.layers[-1]
    for numbers, old in zip(_by_slot(new), _by_slot(model)):
        numbers[last.first + unit] = old[last.first + source]
        numbers[new.target_layer.first + unit] = old[model.target_layer.first + source]
    for weights, old in zip(_by_weight(new), _by_weight(model)):
        _copy(weights, last.row_start(unit), old, last.row_start(source), last.before.padded)


def _set_score(model: "IntegerNetwork", unit: int, bias: int, shift: int) -> None:
    # Whatever the inputs are.
    last = model.layers[-1]
    model.offsets[last.first + unit], model.shifts[last.first + unit] = bias, shift
    for weights, zero in zip(_by_weight(model), (1 << last.weight_bits, 0)):
        for i in range(last.row_start(unit), last.row_start(unit + 1)):
            weights[i] = zero


def _resized_store(memory: "Vector", classes: int, live: int, wanted: int) -> "Vector":
    # A replay store has two words, a count for each class, and then each class's samples.
    # Before there are slots for those, the counts already mark which classes are room.
    words, rest = divmod(len(memory) - 2 - classes, classes) if memory else (0, 0)
    if words < 0 or rest:
        return memory[:]
    new = zeros(2 + wanted + wanted * words)
    if memory:
        _copy(new, 0, memory, 0, 2 + live)
        _copy(new, 2 + wanted, memory, 2 + classes, live * words)
    for hot in range(live, wanted):
        new[2 + hot] = ROOM
    return new if max(new) else zeros(0)


class Inside:
    """What micronn_newcomers.py needs of the integer form, as a compiled learner has it."""

    def __init__(self, model: "IntegerNetwork") -> None:
        self.sizes, self.last = model.sizes, model.layers[-1]
        self.offsets, self.shifts, self.weights = model.offsets, model.shifts, model.weights
        self._forward, before = model.learner.forward, self.last.before
        self._values = before.slots_in(memoryview(model.arena.words)[model.learner.work :])

    def last_inputs_of(self, x: "Vector") -> "Vector":
        """What the last layer reads for this x, without any fine bits."""
        self._forward(x)
        values, bits = self._values, self.last.before.fine_bits
        if bits:
            for i in range(len(values)):
                values[i] = -(-values[i] >> bits)  # up, as in learning
        return values


def add_class(model: "IntegerNetwork", label: "Any") -> None:
    """The integer form's add_class."""
    wake(model, model.layers[-1], label)
    model.live.append(label)
    model.labels = model.live  # so that reading them allocates nothing


def wake(model: "Any", last: "Any", label: "Any") -> None:
    """Wake the first dormant class. A compiled learner carries a copy of this function."""
    classes = model.classes
    live = live_classes(classes)
    if isinstance(label, bool) or not isinstance(label, (str, int)):
        raise ValueError("a label must be a string or an integer, not %r" % (label,))
    if isinstance(label, str) and ("\0" in label or label.startswith(DORMANT)):
        raise ValueError("%r cannot be a label" % label)
    if label in classes:
        raise ValueError("%r is already one of the labels" % label)
    if live == len(classes):
        raise ValueError(
            "the model has no room for another class: give it some with --room or with_room"
        )
    classes[live] = label
    start_as_mean(model, last, live)


def start_as_mean(model: "Any", last: "Any", live: int) -> None:
    """Give a class the mean of the scores before it, which is never the highest."""
    shifts, first, zero = model.shifts, last.first, 1 << last.weight_bits
    row = (model.sizes[-2] + 3) // 4 * 4
    shift = shifts[first]
    for unit in range(live):
        shift = min(shift, shifts[first + unit])
    shifts[first + live] = shift
    for i in range(last.first_weight, last.first_weight + row):
        total = 0
        for unit in range(live):
            weight = model.weights[i + unit * row] - zero
            total += (weight + weight >> shifts[first + unit] - shift) + 1 >> 1
        # Towards zero, so that rows which add up to nothing but their rounding give exactly 0.
        mean = abs(total) // live
        model.weights[i + live * row] = zero + (mean if total > 0 else -mean)
    bias = 0
    for unit in range(live):
        bias += (model.offsets[first + unit] >> shifts[first + unit] - shift) // live
    model.offsets[first + live] = max(bias - (1 << min(max(shift + 12, 0), 27)), -0x10000000)
