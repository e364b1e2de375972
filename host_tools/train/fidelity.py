"""Calibrating a float network on all of its data."""

import numpy as np

import micronn
from host_tools.graph.floats import FloatPass


def calibrate(net: micronn.Network, x: np.ndarray) -> None:
    """Set the network's ranges to cover every row of `x`."""
    x = x.clip(*np.array([micronn.span(column.tolist()) for column in x.T]).T)
    values = [x, *FloatPass(net).layer_values(x)]
    net.ranges = [(layer.min(axis=0).tolist(), layer.max(axis=0).tolist()) for layer in values]
