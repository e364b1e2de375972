"""A replay store that is filled from a user's data, for `export` and `deploy`."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from host_tools.data.samples import as_on_a_board
from host_tools.data.tables import TableSource
from host_tools.train.evaluation import labelled_inputs
from host_tools.transfer import Transfer
from micronn_integer import IntegerNetwork
from micronn_replay import Replay, spread


@dataclass(frozen=True)
class Examples:
    """Labelled data, as `evaluate` takes it, for the `replay` of `export` and `deploy`."""

    data: TableSource

    def fill(self, model: IntegerNetwork | Transfer) -> IntegerNetwork | Transfer:
        """A copy, whose store has samples of each class from all over the data.

        Samples of a class that the model lacks are left out.
        """
        network = deepcopy(model.head if isinstance(model, Transfer) else model)
        if not (labels := network.labels):
            raise ValueError("--replay is for a classifier: a regressor has no replay store")
        if isinstance(model, Transfer):
            model = Transfer(model.frozen, network)
            blocks, classes = labelled_inputs(model.joined(), self.data)
            store = model.store()
        else:
            blocks, classes = labelled_inputs(network, self.data)
            model, store = network, Replay(network)
        rows = _spread(classes, len(labels), store.per_class)
        if not len(rows):
            raise ValueError(
                "the data for --replay has no complete sample of any class of the model"
            )
        chosen, start = [], 0
        for block in blocks:  # all of a set of images might not fit
            chosen.append(block[rows[(start <= rows) & (rows < start + len(block))] - start])
            start += len(block)
        x = np.concatenate(chosen).astype(float)
        samples = model.features(x) if isinstance(model, Transfer) else x
        store.fill(list(as_on_a_board(samples)), [labels[index] for index in classes[rows]])
        return model


def _spread(classes: np.ndarray, count: int, most: int) -> np.ndarray:
    """In order, up to `most` evenly spaced rows of each of the first `count` classes."""
    rows = []
    for index in range(count):
        own = np.flatnonzero(classes == index)
        rows += own[spread(len(own), most)].tolist()
    return np.array(sorted(rows), int)
