"""Gives floats to the integer form and its helpers, in every kind of sequence.

A float arrives as the hexadecimal bytes of a double, because firmware parses digits its own way.
"""

import gc
import struct
from array import array
from binascii import hexlify, unhexlify
from collections import namedtuple

from sampling import LockedHeap, saved

import micronn
from micronn_replay import Replay
from micronn_sense import Sensor, Window

HAS_DOUBLES = float(2**24 + 1) != float(2**24)


class _Unlocked:
    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        pass


def _number(item):
    return struct.unpack("<d", unhexlify(item))[0] if isinstance(item, str) else item


def _item(number):
    return hexlify(struct.pack("<d", number)).decode() if isinstance(number, float) else number


def _ways(row, is_native):
    """Each sequence of these numbers, what it really holds, and a lock if it must not allocate."""
    x = list(map(_number, row))
    largest = 2**24 if HAS_DOUBLES else 1e39
    is_small = all(abs(n) < (largest if isinstance(n, float) else 2**30) for n in x)
    lock = LockedHeap if is_small else _Unlocked
    named = namedtuple("Reading", ["n" + str(i) for i in range(len(x))])(*x)
    for sequence in x, tuple(x), named:
        yield sequence, list(map(_item, x)), lock()
    singles = array("f", x[:1] + x)  # so that a view has an offset
    for sequence in singles[1:], memoryview(singles)[1:]:
        yield sequence, bytes(sequence), LockedHeap() if is_native else _Unlocked()


def scaled_inputs(cases):
    """Print what each sequence held, and the values that the file's model scaled it to."""
    for path, rows in cases:
        model = None
        gc.collect()
        model = micronn.load(path)
        start = model.forward_pass.work
        for row in rows:
            for x, held, lock in _ways(row, model.native):
                with lock:
                    model.forward_fixed(x)
                print((path, held, list(model.arena.words[start : start + len(row)])))


def counts(cases):
    """Likewise for the counts of a window with these scales."""
    is_native = micronn.IntegerNetwork([1, 2], None).native
    for number, (scales, rows) in enumerate(cases):
        window = Window(scales, 2, 1)
        for row in rows:
            for x, held, lock in _ways(row, is_native):
                with lock:
                    window.push(x)
                    window.push(x)
                print((number, held, [mean // 4 for mean in list(window.features())[::7]]))


def _model(output, outputs, precision=1, labels=None):
    ranges = [(-9, 9)] * outputs if output == "linear" else None
    return micronn.IntegerNetwork(
        [3, 4, outputs], [(-4, 4)] * 3, "relu", output, 1, labels, ranges, 16, precision
    )


def _lessons(step):
    return [step % 7 - 3.25, step % 3 == 0, step % 5], [step % 5 / 4, 1.0]


def learning():
    """For each kind of model, the different files that the ways of giving x and y lead to."""
    found = []
    for kind in ("linear", 1), ("linear", 2), ("linear", 2, 2), ("sigmoid", 2), ("softmax", 3):
        files = set()
        for way in range(5):
            gc.collect()
            model = _model(*kind)
            for step in range(6):
                x, y = _lessons(step)
                x, _, lock = list(_ways(x, model.native))[way]
                y = list(_ways(y[: kind[1]], model.native))[way][0]
                y = step % 3 if model.labels else y[0] if len(y) == 1 and step % 2 else y
                with lock:
                    model.learn(x, y)
            files.add(saved(model))
        found.append(list(files))
    return found


def replaying(rows):
    """The different files that the ways of giving these samples to a replay store lead to."""
    files = set()
    for way in range(5):
        gc.collect()
        model = _model("softmax", 3)
        replay = Replay(model, 4)
        for step, row in enumerate(rows):
            x, _, lock = list(_ways(row, model.native))[way]
            with lock if model.native else _Unlocked():
                replay.learn(x, step % 3)
        files.add(saved(model))
    return list(files)


def sensing():
    """A sensor's answers through each kind of sequence, with a window and without."""
    found = []
    for window in None, Window([4.0, 4.0, 8], 2, 1):
        inputs = 21 if window else 3
        model = micronn.IntegerNetwork([inputs, 3], [(-9, 9 ** (5 if window else 1))] * inputs)
        model.notes = window.recipe() if window else ""
        for way in range(5):
            sensor, answers = Sensor(model), []
            for step in range(9):
                x, _, lock = list(_ways(_lessons(step)[0], model.native))[way]
                with lock:
                    answer = sensor.push(x) and sensor.predict()
                answers.append(answer)
            found.append(answers)
    return found


def refusals():
    """The messages for NaN and infinity in each place of each kind of sequence."""
    model, window, messages = _model("linear", 3), Window([4.0] * 3, 2, 1), []
    uses = model.predict, lambda y: model.learn([0, 0, 0], y), window.push
    for use in uses:
        for place, bad in enumerate(("nan", "inf", "-inf")):
            row = [0.5, 1, 2.5]
            row[place] = float(bad)
            for x, _, _ in _ways(row, False):
                messages.append(_complaint(use, x))
        for x in array("f", [1, 2]), memoryview(array("f", [1] * 4)), (0.5,), [0.5, None, 1]:
            messages.append(_complaint(use, x))
    return messages, model.steps


def _complaint(use, x):
    try:
        use(x)
    except ValueError as error:
        return str(error)


def float_outputs(paths):
    """Print each model's whole outputs, and the floats from each way of asking."""
    for path in paths:
        model = None
        gc.collect()
        model = micronn.load(path)
        x, count = [0] * model.sizes[0], model.sizes[-1]
        singles = memoryview(array("f", [7] * (count + 1)))[1:]
        with LockedHeap() if model.native else _Unlocked():
            model.forward(x, singles)
        predicted = model.predict(x) if count > 1 else [model.predict(x)]
        lists = predicted, model.forward(x), model.forward(x, [None] * count)
        floats = [list(map(_item, one)) for one in lists]
        print((list(model.forward_fixed(x)), bytes(singles), floats))


def garbage(outputs):
    """The bytes that a regressor's calls allocate, and those that their answers alone take."""
    model, x, out = _model("linear", outputs), [0.5, 1.5, 2], [0] * outputs
    blank, half = [None], 0.5

    def fill(results):
        for i in range(outputs):
            results[i] = half * 3

    def allocated(work):
        gc.collect()
        before = gc.mem_alloc()
        work()
        return gc.mem_alloc() - before

    floats, listed = allocated(lambda: fill(out)), allocated(lambda: fill(blank * outputs))
    calls = lambda: model.predict(x), lambda: model.forward(x), lambda: model.forward(x, out)
    return list(map(allocated, calls)), [listed if outputs > 1 else floats, listed, floats]
