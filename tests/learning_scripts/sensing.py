"""Exercises micronn_sense, and runs the sensor programs on a replay of readings."""

import struct
import sys
from array import array

from sampling import Dice, LockedHeap

import micronn
import micronn_sense


class PowerOffError(Exception):
    """The readings are over."""


class Replay:
    """Stands in for `machine` and `time`. Its sensors give the 16-bit words of readings.bin."""

    def __init__(self):
        self.file = open("readings.bin", "rb")  # noqa: SIM115 - read as the program goes
        self.block, self.at, self.now, self.times = b"", 0, 0x3FFF0000, []
        self.registers = {0x6B: b"\x40"}  # an MPU-6050 starts asleep
        self.Pin = self.I2C = self.ADC = self
        self.OUT = self.value = bool

    def __call__(self, *pins, **options):
        return self

    def take(self, size):
        if self.at == len(self.block):
            self.block, self.at = self.file.read(1536), 0
        if not self.block:
            raise PowerOffError
        if len(self.times) < 9:
            self.times.append(self.now)
        self.sleep_us(100)
        self.at += size
        return self.block[self.at - size : self.at]

    def read_u16(self):
        return struct.unpack(">H", self.take(2))[0]

    def writeto_mem(self, address, register, data):
        self.registers[register] = data

    def readfrom_mem(self, address, register, size):
        assert (address, register, self.registers[0x6B]) == (0x68, 0x3B, b"\x00")
        return self.take(size)

    def ticks_us(self):
        return self.now

    def ticks_add(self, ticks, delta):
        return (ticks + delta) & 0x3FFFFFFF

    def ticks_diff(self, later, earlier):
        return ((later - earlier + 0x20000000) & 0x3FFFFFFF) - 0x20000000

    def sleep_us(self, microseconds):
        self.now = self.ticks_add(self.now, microseconds)

    def sleep_ms(self, milliseconds):
        self.sleep_us(1000 * milliseconds)


def boot(program, commands=()):
    """Run a program until the readings end; or, given commands, Ctrl-C it and type those.

    Returns the microseconds between the first few accesses to the sensor.
    """
    sys.modules["machine"] = sys.modules["time"] = replay = Replay()
    scope = {"__name__": "__main__"}
    if commands:
        replay.sleep_ms = _interrupt
    with open(program) as file:
        source = file.read()
    try:
        exec(source, scope)
    except PowerOffError:
        pass
    except KeyboardInterrupt:
        for command in commands:
            exec(command, scope)
    finally:
        del sys.modules["machine"], sys.modules["time"]
    return list(map(replay.ticks_diff, replay.times[1:], replay.times))


def _interrupt(*_):
    raise KeyboardInterrupt


def answers(code, channels, confidence=0, path="model.unn"):
    """(prediction, score) for each window of readings.bin, whose numbers have the struct `code`."""
    sensor, layout = micronn_sense.Sensor(micronn.load(path), confidence), ">" + code * channels
    with open("readings.bin", "rb") as file:
        data = file.read()
    return [
        (sensor.predict(), sensor.score)
        for at in range(0, len(data), struct.calcsize(layout))
        if sensor.push(struct.unpack_from(layout, data, at))
    ]


def learn(size):
    """Save what is normal in readings.bin, which has three 16-bit channels."""
    replay, window = Replay(), micronn_sense.Window([65535] * 3, size, size // 2)
    model = micronn_sense.learn_normal(lambda: struct.unpack(">3H", replay.take(6)), window)
    model.save("model.unn")


def features_of_noise():
    """The features of wild, quiet and extreme streams, in windows of every kind of size."""
    dice, found = Dice(1), []
    for size, stride in (2, 0), (3, 0), (3, 2), (64, 0), (64, 5), (1024, 0):
        window = micronn_sense.Window([65536] * 5, size, size // 2 + 1, stride)
        for i in range(2 * size + 2):
            wide = dice.roll(256) * 256 + dice.roll(256)
            extreme = 0x3FFFFFFF if i % 2 else -0x40000000
            if window.push((wide, wide - 32768, dice.roll(3) - 1, extreme, 65535)):
                found.append(list(window.features()))
    return found


def extras_of_noise():
    """Their extras, with the streams that come nearest to overflowing."""
    dice, found = Dice(1), []
    for size, channels in (2, 5), (5, 32), (50, 5), (1024, 4):
        extras = "bands", "relations", "spectrum"
        window = micronn_sense.Window([65536] * channels, size, size // 4 + 1, 0, extras)
        for i in range(size + size // 4 + 3):
            wide = dice.roll(256) * 512 + dice.roll(256) - 65536
            kinds = 99999 if i % 2 else -99999, wide, i // 512 * 9, dice.roll(3) - 1, 65535
            if window.push([kinds[k % 5] for k in range(channels)]):
                found.append(list(window.features()))
    return found


def counts(scale, readings):
    """The count that a channel makes of each reading."""
    window, found = micronn_sense.Window([scale], 2, 1), []
    for reading in readings:
        window.push([reading])
        window.push([reading])
        found.append(window.features()[0] // 4)
    return found


def refusals(scale):
    """The message for each bad reading, and whether the window was none the worse."""
    window, twin = (micronn_sense.Window([scale] * 2, 4, 1) for _ in range(2))
    bad = [1], [1, 2, 3], [], [1, float("nan")], [1, float("-inf")], [1, None], [1, "2"], 5
    bad += "12", {0: 5, 1: 7}, {"x": 5, "y": 7}, {5, 7}
    messages = []
    for i in range(4):
        window.push([i, 0])
        twin.push(iter([i, 0]))
    for i, reading in enumerate(bad):
        try:
            window.push(reading)
        except ValueError as error:
            messages.append(str(error))
        assert window.features() == twin.features()
        assert window.push([i, i * i]) == twin.push([i, i * i])
    return messages, window.features() == twin.features()


def fractions(limit, readings):
    """Whether a channel with this limit refuses each reading."""
    window, refused = micronn_sense.Window([limit], 2, 1), []
    for reading in readings:
        try:
            window.push([reading])
            refused.append(False)
        except ValueError as error:
            refused.append("fraction" in str(error))
    return refused


class Interrupted:
    """A reading of two numbers, between which a handler runs."""

    def __init__(self, handler):
        self.handler = handler

    def __len__(self):
        return 2

    def __getitem__(self, index):
        if index == 1:
            self.handler()
        return (50, 60)[index]


def interruptions(scale):
    """What a push, features and Ctrl-C raise during a push, and whether the window is unharmed."""
    window, twin = (micronn_sense.Window([scale] * 2, 2, 1) for _ in range(2))
    met = []
    for handler in lambda: window.push([9, 9]), window.features, _interrupt:
        for reading in [1, 2], [len(met), 4]:
            window.push(reading)
            twin.push(reading)
        try:
            window.push(Interrupted(handler))
        except (RuntimeError, KeyboardInterrupt) as error:
            met.append((type(error).__name__, window.features() == twin.features()))
    return met


def locked():
    """How many answers each kind of model gives while nothing may be allocated."""
    dice, window = Dice(2), micronn_sense.Window([65536] * 2, 16, 4)
    classifier = micronn.IntegerNetwork([14, 4, 3], [(-262144, 262144)] * 14)
    classifier.notes = window.recipe()
    hearing = window.with_stride(0, ["spectrum"])
    normal = micronn_sense.learn_normal(lambda: [dice.roll(99), dice.roll(99)], hearing, 20)
    assert "spectrum_gains" in normal.notes
    richer = micronn.IntegerNetwork([32, 3], [(-262144, 262144)] * 32)
    richer.notes = window.with_stride(0, ("bands", "relations", "spectrum")).recipe()
    given = []
    for options in (
        (classifier, 0),
        (classifier, 0.5),
        (normal, 0),
        (normal, 0, 16, 3),
        (richer, 0, 16, 5),
    ):
        sensor, count = micronn_sense.Sensor(*options), 0
        for reading in [0, 0], array("i", [0, 0]):
            with LockedHeap():
                for i in range(50):
                    reading[0], reading[1] = 2 * dice.roll(32768), -0x3FFFFFFF if i % 9 else 0
                    if sensor.push(reading):
                        sensor.predict()
                        count += 1
        given.append(count)
    return given


def verdicts_without_a_window(readings):
    """Learn a pressure, and a voltage that follows it closely."""
    dice = Dice(3)

    def read():
        swing = dice.roll(101) - 50
        return [101325 + swing, 0.005 + swing / 50000 + dice.roll(11) / 500000]

    sensor = micronn_sense.Sensor(micronn_sense.learn_normal(read))
    usual = [sensor.push(read()) and sensor.predict() for _ in range(200)]
    return sum(usual), [sensor.push(reading) and sensor.predict() for reading in readings]
