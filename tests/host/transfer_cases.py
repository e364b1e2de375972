"""Small trained graphs, and data for them: waves of several pitches and strengths."""

from functools import cache

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Tensor

PITCHES = {"low": 0.4, "middle": 1.1, "high": 2.0}
LENGTH, CHANNELS = 24, 12


def waves(pitches, strengths, seed=0):
    """A row of whole readings for each pitch."""
    draw, count = np.random.default_rng(seed), len(pitches)
    phases = np.outer(pitches, np.arange(LENGTH)) + draw.uniform(0, 7, (count, 1))
    sizes = np.reshape(strengths, (-1, 1)) * draw.uniform(0.9, 1.1, (count, 1))
    return np.rint((np.sin(phases) + draw.normal(0, 0.15, phases.shape)) * sizes).astype(int)


def pitched(each, seed=0, gain=1):
    """(xs, ys) of the three pitches, one class after another."""
    ys = np.repeat(list(PITCHES), each).tolist()
    strengths = np.random.default_rng(seed).uniform(200, 800, len(ys))
    return waves([PITCHES[y] * gain for y in ys], strengths, seed), ys


def pooled():
    """A builder, and the mean of a convolution in it."""
    new = GraphBuilder(Tensor("x", (1, LENGTH, 1)))
    filters = np.random.default_rng(0).normal(0, 0.002, (CHANNELS, 1, 5, 1))
    x = new.convolution(new.input, filters, 0, ops.Window((1, 5)), limits=(0, np.inf))
    return new, new.mean(x, (0, 1))


def trained(ending, bits=8, labels=None, units=3, as_convolution=False):
    """A convolution, a mean and a fitted layer of scores, then `ending(builder, scores)`."""
    (xs, ys), (new, x) = pitched(40), pooled()
    features = np.c_[GraphModel(new.graph(x)).run(xs), np.ones(len(xs))]
    wanted = 8.0 * (np.array(ys)[:, None] == list(PITCHES)[:units]) - 4
    rows = np.linalg.solve(features.T @ features + np.eye(CHANNELS + 1) / 10, features.T @ wanted).T
    if as_convolution:
        x = new.convolution(x, rows[:, None, None, :-1], rows[:, -1], ops.Window((1, 1)))
    else:
        x = new.dense(new.reshape(x, [CHANNELS]), rows[:, :-1], rows[:, -1])
    model = GraphModel(new.graph(ending(new, new.reshape(x, [units]))), labels)
    model.calibrate(xs)
    return model.integer_form(bits) if bits else model


def softmax(new, x):
    return new.add(ops.Softmax, [x])


def scaled(new, x):
    """In odd units, with each output its own."""
    x = new.combine(ops.Multiply, x, new.constant([1e-3, -40, 7][: x.size]))
    return new.combine(ops.Add, x, new.constant([0.5, 101_325, 0][: x.size]))


@cache
def classifier():
    return trained(softmax, labels=list(PITCHES))


@cache
def regressor():
    return trained(scaled)
