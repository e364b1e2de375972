"""The RAM that learning holds."""

import gc

from micronn_replay import Replay

import micronn


def _held(make):
    gc.collect()
    before = gc.mem_alloc()
    made = make()
    gc.collect()
    return made, gc.mem_alloc() - before


def weigh(shapes):
    """Bytes of the kernels, and for each shape of the model and of a store of 10 a class."""
    kept = []  # so that nothing is freed while the next is weighed

    def weigh_model(sizes):
        model, size = _held(lambda: micronn.IntegerNetwork(sizes, [(0, 100)] * sizes[0]))
        replay, store_size = _held(lambda: Replay(model))
        kept.append(replay)
        return size, store_size

    with_kernels = weigh_model(shapes[0])[0]
    sizes = [weigh_model(shape) for shape in shapes]
    return with_kernels - sizes[0][0], sizes
