"""Runs the learning programs, with fakes for their pins and for time."""

import os
import sys

from failing_flash import BLOCK, Flash
from sampling import Dice, LockedHeap


class PowerOffError(Exception):
    """The scenes are over."""


class Bench:
    """Stands in for `machine` and `time`. Each sleep moves on through the scenes.

    A scene is (ticks, the pin of the button that is down or None, the level at each ADC pin).
    The heap is locked in all but its first tick, where the program may save.
    """

    def __init__(self, scenes):
        self.scenes, self.scene, self.tick = scenes, 0, 0
        self.dice, self.heap = Dice(0), LockedHeap()
        self.led, self.leds = None, []
        Pin.bench = self
        self.Pin, self.ADC = Pin, ADC

    def sleep_ms(self, milliseconds):
        if self.tick:
            self.heap.unlock()
        self.tick += 1
        if self.tick < self.scenes[self.scene][0]:
            self.heap.lock()
            return
        self.leds.append(self.led)
        self.scene, self.tick = self.scene + 1, 0
        if self.scene == len(self.scenes):
            raise PowerOffError


class Pin:
    IN, OUT, PULL_UP = range(3)
    bench = None

    def __init__(self, name, mode=IN, pull=None):
        self.name, self.mode, self.pull = name, mode, pull

    def value(self, level=None):
        if self.mode == Pin.OUT:
            self.bench.led = level
            return None
        down = self.bench.scenes[self.bench.scene][1] == self.name
        return int(self.pull == Pin.PULL_UP and not down)


class ADC:
    def __init__(self, pin):
        self.pin = pin

    def read_u16(self):
        bench = self.pin.bench
        return bench.scenes[bench.scene][2][self.pin.name] + bench.dice.roll(3001) - 1500


def _read(path):
    with open(path, "rb") as file:
        return file.read()


def _on_flash(source, files, full=False):
    """Run the program on littlefs in RAM, and return the files that it leaves."""
    home = os.getcwd()
    sys.path.append(home)  # where the add-ons are
    with Flash.formatted("VfsLfs2", 32):
        os.chdir("/disk")
        try:
            for name, content in files.items():
                with open(name, "wb") as file:
                    file.write(content)
            if full:
                with open("filler", "wb") as file:
                    file.write(bytes((os.statvfs("/disk")[3] - 1) * BLOCK))
            _boot(source)
            return {name: _read(name) for name in os.listdir() if name != "filler"}
        finally:
            os.chdir(home)


def _boot(source):
    try:
        exec(source, {"__name__": "__main__"})
    except PowerOffError:
        print("power off")


def iris_learn():
    """Returns the saved model. A mounted folder is too slow to read a line at a time."""
    if hasattr(os, "VfsLfs2"):
        return _on_flash(_read("main.py"), {"iris.csv": _read("iris.csv")})["iris_learnt.unn"]
    _boot(_read("main.py"))
    return _read("iris_learnt.unn")


def button_learn(scenes, full_disk=False):
    """Returns the LED at the end of each scene."""
    import micronn_replay  # noqa: F401 - while it is in the current folder

    sys.modules["machine"] = sys.modules["time"] = bench = Bench(scenes)
    try:
        if full_disk:
            checkpoint = {"button.unn": _read("button.unn")}
            assert _on_flash(_read("main.py"), checkpoint, full=True) == checkpoint
        else:
            _boot(_read("main.py"))
    finally:
        del sys.modules["machine"], sys.modules["time"]
    return bench.leds
