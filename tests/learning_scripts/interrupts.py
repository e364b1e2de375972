"""A handler that predicts while the main loop learns."""

import micropython
from sampling import LockedHeap, iris, iris_model, saved

from micronn_replay import Replay

_SIGALRM = 14


class Alarm:
    """The unix port's hard interrupt: a timer's signal, which lands even in machine code."""

    def __init__(self, handler):
        import ffi

        libc = ffi.open(None)
        self._callback = ffi.callback("v", handler, "i", lock=True)
        libc.func("p", "signal", "ip")(_SIGALRM, self._callback.cfun())
        self._ualarm = libc.func("i", "ualarm", "ii")

    def start(self):
        self._ualarm(100, 100)

    def stop(self):
        self._ualarm(0, 0)


class Scheduler:
    """A soft interrupt that is always pending, so that it lands at every jump in bytecode."""

    def __init__(self, handler):
        self._handler, self._tick, self._running = handler, self._fire, False

    def start(self):
        self._running = True
        micropython.schedule(self._tick, None)

    def stop(self):
        self._running = False

    def _fire(self, _):
        if self._running:
            self._handler(None)
            micropython.schedule(self._tick, None)


class Watcher:
    """Classifies a clear setosa, and counts the answers."""

    def __init__(self, model):
        self.model, self.locked = model, LockedHeap()
        self.calls = self.wrong = 0
        self.learning = False

    def handle(self, _):
        model = self.model
        with self.locked:
            inputs = model.inputs
            inputs[0], inputs[1], inputs[2] = 50, 36, 14
            inputs[3] = 2
            confident = model.forward_fixed(inputs)[0] > 3000  # of 4096
            self.wrong += not (confident and model.predict(inputs) == "setosa")
            self.calls += self.learning


def predict_while_learning(source, calls, modules=()):
    """The handler's wrong answers, and the files with and without it, after `calls` mid-step.

    `modules` names two copies of a compiled learner, to take the engine's place.
    """
    xs, ys, _, _ = iris()
    fitted = (iris_model().fit(xs, ys, steps=200) for _ in range(2))
    disturbed, calm = map(Replay, map(__import__, modules) if modules else fitted)
    watcher, steps = Watcher(disturbed.model), 0
    interrupts = {"alarm": Alarm, "scheduler": Scheduler}[source](watcher.handle)
    interrupts.start()
    while watcher.calls < calls and steps < 1_000_000:
        row = steps * 37 % len(xs)
        watcher.learning = True
        disturbed.learn(xs[row], ys[row])
        watcher.learning = False
        steps += 1
    disturbed_file = saved(disturbed.model)
    interrupts.stop()
    for step in range(steps):
        calm.learn(xs[step * 37 % len(xs)], ys[step * 37 % len(xs)])
    return watcher.calls, watcher.wrong, disturbed_file, saved(calm.model)
