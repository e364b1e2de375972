"""A trained classifier that is ready to gain classes on a board."""

import numpy as np

import micronn
from host_tools.data.samples import Samples, as_on_a_board
from host_tools.models import faithful_form
from micronn_classes import with_room
from micronn_integer import IntegerNetwork
from micronn_replay import Replay, spread


def with_room_and_store(model: micronn.Network, room: int, samples: Samples) -> IntegerNetwork:
    """The 16-bit form, with samples of each class from all over the data in its replay store."""
    integer = with_room(faithful_form(model), room)
    replay, everything = Replay(integer), samples.with_copies()
    for code, label in enumerate(model.labels or ()):
        rows = np.flatnonzero(everything.y == code)
        rows = rows[: max(np.sum(samples.y == code), replay.per_class)]  # copies only fill it up
        rows = rows[spread(len(rows), replay.per_class)]
        for x in as_on_a_board(everything.x[rows]):
            replay.add(x, label)
    return integer
