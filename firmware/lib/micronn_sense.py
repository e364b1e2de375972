# From a stream of readings to a micronn model's answers: windows, features and anomaly scores.
# The desktop trains through this same file. It works with the engine's models and compiled ones.

import json
import math
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FEATURES = ("mean", "spread", "min", "max", "roughness", "crossings")
MAX_WINDOW = 1024
COUNT = 4  # features are in quarters of a count
REACH = 32  # an anomaly model's inputs saturate no nearer than this many standard deviations

# Source text, because the viper decorator is a syntax error where there is no emitter.
#
# A window's `state` is: size, hop, channels, position, readings until the next answer, and whether
# readings need scaling. Then each channel has a shift down, its lowest reading plus 2 ** 29, a
# shift up, its sum, and its ring. The ring holds counts plus 65536, because viper on a 64-bit
# machine drops the sign of what it loads. `whole` raises TypeError for a float; the reading is
# then pushed again, over whatever part of it was stored.
_KERNELS = """
@micropython.viper
def push(self, reading) -> bool:
    state = ptr32(self._state)
    left = state[2]
    at = 9
    try:
        for number in reading:
            left -= 1
            if left >> 30:
                break
            value = whole(number)
            if state[5]:
                value >>= state[at - 3]
                low = state[at - 2] - 0x20000000
                if value < low:
                    value = 0
                elif value >= low + (131072 >> state[at - 1]):
                    value = 131071
                else:
                    value = value - low << state[at - 1]
            elif (value >> 16) + 1 >> 1:
                value = 0 if value < 0 else 131071
            else:
                value += 65536
            slot = state[3] + at + 1
            state[at] = value - state[slot] + state[at]
            state[slot] = value
            at = state[0] + at + 4
    except TypeError:
        left = 1
    if left:
        return bool(self._push_floats(reading))
    slot = state[3] + 1
    state[3] = slot if state[0] - slot else 0
    slot = state[4] - 1
    state[4] = slot if slot else state[1]
    return slot == 0


@micropython.viper
def measure(value: int, mean: int, last: int, state: ptr32, features: ptr32):
    size = state[0]
    position = state[3]
    for channel in range(state[2]):
        first = (size + 4) * channel + 10
        stop = first + size
        slot = first + position
        total = state[first - 1]
        mean = total // size
        last = state[slot]
        low = last
        high = last
        smooth = last
        above = int(last > mean)
        excess = count = roughness = crossings = 0
        while True:
            value = state[slot]
            if value > mean:
                excess += value
                count += 1
            smooth += value - smooth + 2 >> 2
            if int(smooth > mean) - above:
                above = 1 - above
                crossings += 1
            if value > last:
                roughness += value - last
                if value > high:
                    high = value
            elif value < low:
                low = value
            last = value
            slot += 1
            if not stop - slot:
                if not position or stop == first + position:
                    break
                slot = first
                stop = first + position
        roughness += roughness - (last - state[first + position])
        total = (total << 2) // size
        slot = channel * 6
        features[slot] = total - 262144
        features[slot + 1] = ((excess << 2) - count * total << 1) // size
        features[slot + 2] = low - 65536 << 2
        features[slot + 3] = high - 65536 << 2
        features[slot + 4] = (roughness << 2) // (size - 1)
        features[slot + 5] = crossings << 2


@micropython.viper
def distance(outputs: ptr32, mode: ptr32, count: int, shift: int) -> int:
    total = 0
    for i in range(count):
        gap = (outputs[i] - mode[i] + 0x80000 & 0xFFFFF) - 0x80000 >> shift
        total += gap * gap if gap < 1024 and gap > -1024 else 0x100000
    return total // count * 100 >> 8
"""

_compiled: "Any" = {"ptr32": lambda values: values, "whole": lambda value: int(value >> 0)}
try:
    exec(_KERNELS.replace("whole(", "int("), _compiled)
except (SyntaxError, NameError, MemoryError):  # no emitter, CPython, no executable RAM
    exec(_KERNELS.replace("@micropython.viper", ""), _compiled)
_measure, _distance = _compiled["measure"], _compiled["distance"]


class Window:
    # The last `size` readings. `scales` has a (centre, zoom) for each channel, which makes
    # reading * 2 ** zoom - centre a count, saturating at 65536 either way. A number of channels
    # in its place takes readings as counts.

    # push(reading) takes a number for each channel. It returns True when the window is full for
    # the first time, and from then on every `hop` readings.
    push = _compiled["push"]

    def __init__(self, scales: "Any", size: int, hop: int) -> None:
        if not (2 <= size <= MAX_WINDOW and 1 <= hop <= 1000000):
            raise ValueError("a window has 2 to 1024 readings, and a hop 1 to a million")
        self.scales = scales = [(0, 0)] * scales if isinstance(scales, int) else scales
        state = [size, hop, len(scales), 0, size, any(map(any, scales))]
        for centre, zoom in scales:
            up = min(max(zoom, 0), 16)
            state += [max(-zoom, 0), (centre - 65536 >> up) + 0x20000000, up, 0] + [0] * size
        self._state = array("i", state)
        self._features = array("i", [0] * (len(FEATURES) * len(scales)))

    def features(self) -> "Any":
        # FEATURES for each channel in turn, in a buffer that the next call overwrites.
        _measure(0, 0, 0, self._state, self._features)
        return self._features

    def restart(self) -> None:
        # After a gap in the readings: wait for a full window again.
        self._state[4] = self._state[0]

    def recipe(self) -> str:
        # The `notes` for a model that takes this window's features.
        return json.dumps({"window": self._state[0], "hop": self._state[1], "scales": self.scales})

    def _push_floats(self, reading: "Any") -> bool:
        if len(reading) != len(self.scales):
            lengths = len(reading), len(self.scales)
            raise ValueError("the reading has %d values, but %d are needed" % lengths)
        counts = []
        for value, (centre, zoom) in zip(array("f", list(reading)), self.scales):
            if not math.isfinite(value):
                raise ValueError("the reading holds NaN or infinity")
            count = math.floor(math.ldexp(min(max(value, -1e18), 1e18), zoom)) - centre
            counts.append(min(max(count, -65536), 65535))
        scaling, self._state[5] = self._state[5], 0
        try:
            return self.push(counts)
        finally:
            self._state[5] = scaling


class Sensor:
    # A model with its recipe: push readings, and predict whenever push returns True. A classifier
    # answers "unknown" below `confidence`, from 0 to 1.

    score = 0  # an anomaly model's latest: about 100 is typical of normal

    def __init__(self, model: "Any", confidence: float = 0) -> None:
        if not 0 <= confidence <= 1:
            raise ValueError("the confidence must be from 0 to 1")
        self.model, self._least = model, round(confidence * 4096)
        self._recipe = recipe = json.loads(getattr(model, "notes", "") or "{}")
        self.window: Any = None
        if recipe.get("window"):
            self.window = Window(recipe["scales"], recipe["window"], recipe["hop"])
            self.push, self.features = self.window.push, self.window.features  # type: ignore
            if len(model.inputs) != len(self.window.features()):
                raise ValueError("the model's inputs do not match its recipe")
            self.window._features = model.inputs  # which saves a copy
        self._take_normal()

    def _take_normal(self) -> None:
        self.threshold = self._recipe.get("threshold", 0)
        self._modes = [array("i", mode) for mode in self._recipe.get("modes", ())]
        self._shift = self.model.points[0] - 4  # to 16ths of a standard deviation

    # Without a window, a reading is the model's input as it stands.

    def push(self, reading: "Any") -> bool:
        self._reading = reading
        return True

    def features(self) -> "Any":
        return self._reading

    def predict(self) -> "Any":
        # A label, a regressor's value, or whether this is an anomaly.
        x = self.features()
        if self._modes:
            self.score = self.anomaly_score(x)
            return self.score > self.threshold
        if self._least:
            outputs = self.model.forward_fixed(x)
            sureness = max(outputs) if len(outputs) > 1 else max(outputs[0], 4096 - outputs[0])
            if sureness < self._least:
                return "unknown"
        return self.model.predict(x)

    def anomaly_score(self, x: "Any") -> int:
        # The model gives x in standard deviations. This is 100 times their mean square, from the
        # nearest of the normal modes.
        outputs, nearest = self.model.forward_fixed(x), 0xFFFFFF
        for mode in self._modes:
            nearest = min(nearest, _distance(outputs, mode, len(mode), self._shift))
        return nearest

    def learn_normal(self, read: "Callable[[], Any]", answers: int = 100) -> None:
        # Replace what an anomaly model takes for normal. read() gives the next reading. The first
        # `answers` measure each input, and as many again set the threshold.
        model = self.model
        if not (self._modes and hasattr(model, "save")) or answers < 20:
            raise ValueError("this needs 20 answers or more, and an anomaly model from a .unn file")
        count = len(model.inputs)
        means, squares = [0.0] * count, [0.0] * count
        for seen in range(1, answers + 1):
            for i, value in enumerate(self._next(read)):
                gap = value - means[i]
                means[i] += gap / seen
                squares[i] += gap * (value - means[i])
        if not math.isfinite(sum(squares)):
            raise ValueError("a reading holds NaN or infinity")
        for i, mean in enumerate(means):
            spread = max(math.sqrt(squares[i] / answers), least_spread(mean, self.window))
            origin, step = model._window(0, i, mean, REACH * spread)
            gain, row = 2 ** model.points[i] / spread, [0.0] * count
            row[i] = step * gain
            model._set_row(1, i, row, (origin - mean) * gain, 1.01)
        self._recipe["modes"] = [[0] * count]
        self._take_normal()
        scores = [self.anomaly_score(self._next(read)) for _ in range(answers)]
        self.threshold = self._recipe["threshold"] = threshold_for(scores, count)
        model.notes = json.dumps(self._recipe)

    def _next(self, read: "Callable[[], Any]") -> "Any":
        while not self.push(read()):
            pass
        return self.features()


def least_spread(mean: float, windowed: object) -> float:
    # What stands in for the standard deviation of an input that barely varied.
    return COUNT if windowed else abs(mean) / 100000 or 0.001


def threshold_for(scores: "list[int]", inputs: int) -> int:
    # Well above the usual scores, whatever the stray ones, and above what chance gives to so few
    # inputs; yet below what a single saturated input gives.
    usual = sorted(scores)[len(scores) * 3 // 4]
    return min(max(3 * usual, 150 + 700 // inputs), 100 * REACH * REACH // inputs)
