"""The RAM that learning holds."""

import gc

import micronn
from micronn_replay import Replay


def _held(make):
    gc.collect()
    before = gc.mem_alloc()
    made = make()
    gc.collect()
    return made, gc.mem_alloc() - before


def _weigh(sizes):
    # The middle of three, because the interpreter's own tables grow now and then.
    ranges = [(0, 100)] * sizes[0]
    models = [_held(lambda: micronn.IntegerNetwork(sizes, ranges)) for _ in range(3)]
    return sorted(size for _, size in models)[1], _held(lambda: Replay(models[0][0]))[1]


def weigh(shapes):
    """For each shape, the bytes of the model and of a store of 10 a class."""
    _weigh(shapes[0])  # compiles the kernels
    return [_weigh(sizes) for sizes in shapes]
