# From a stream of readings to a micronn model's answers: windows, features and anomaly scores.
# The desktop trains through this same file. It works with the engine's models and compiled ones.

import json
import math
import struct
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FEATURES = ("mean", "spread", "min", "max", "roughness", "crossings", "sway")
COUNT = 4  # features are in quarters of a count
REACH = 32  # an anomaly model saturates no nearer than this many standard deviations

# Source text, because the viper decorator is a syntax error where there is no emitter. Comments
# stand outside it, where they cost no RAM. No pointer is given a negative number to hold, unless
# its sign is put back, because viper on a 64-bit machine drops the sign of what it loads.
#
# A window's `state` is: size, hop, channels, position, readings until the next answer, whether
# readings need scaling, and whether it is full. Then each channel has its sum and its ring, in
# quarters of a count above -65536.
#
# push: `whole` raises TypeError for a float. The reading is then scaled and pushed again, over
#     whatever part of it was stored.
# scale: counts = floor(reading * 2 ** zoom) - centre. It takes apart the 16-bit halves of each
#     number's single-precision form, which is quick and gives the same bits everywhere.
# measure: its first two arguments are there to get the registers, which cost least on the right of
#     an operator. `side` is -1 while `smooth` is below the mean, and otherwise 0.
_KERNELS = """
@micropython.viper
def push(self, reading) -> bool:
    state = ptr32(self._state)
    left = state[2]
    if state[5] and reading is not self._counts:
        return bool(self._push_scaled(reading))
    at = 7
    try:
        for number in reading:
            left -= 1
            if left >> 30:
                break
            value = whole(number)
            if (value >> 16) + 1 >> 1:
                value = -65536 if value < 0 else 65535
            value = value + 65536 << 2
            slot = state[3] + at + 1
            state[at] = value - state[slot] + state[at]
            state[slot] = value
            at = state[0] + at + 1
    except TypeError:
        left = 1
    if left:
        return bool(self._push_scaled(reading))
    slot = state[3] + 1
    state[3] = slot if state[0] - slot else 0
    slot = state[4] - 1
    if slot:
        state[4] = slot
        return False
    state[4] = state[1]
    state[6] = 1
    return True


@micropython.viper
def scale(reading, singles, scales: ptr32, counts: ptr32):
    channels = 0
    for number in reading:
        singles[channels] = number
        channels += 1
    halves = ptr16(singles)
    for i in range(channels):
        high = halves[i + i + 1]
        exponent = high >> 7 & 255
        if exponent == 255:
            raise ValueError("the reading holds NaN or infinity")
        value = halves[i + i]
        if exponent:
            value += (high & 127 | 128) << 16
        if high >> 15:
            value = 0 - value
        shift = scales[i + i + 1] + exponent - 278
        if shift < 0:
            value >>= 0 - shift if shift > -30 else 30
        elif shift < 6:
            value <<= shift
        else:
            value = -0x20000000 if value < 0 else 0x20000000
        counts[i] = value - (scales[i + i] - 0x10000000)


@micropython.viper
def measure(value: int, slot: int, state: ptr32, features: ptr32):
    size = state[0]
    for channel in range(state[2]):
        first = (size + 1) * channel + 8
        offset = 0 - state[first - 1] // size
        slot = oldest = state[3] + first
        stop = first + size
        last = low = high = start = state[slot] + offset
        side = last >> 30
        smooth = shortfall = rises = crossings = sway = 0
        while True:
            while stop - slot:
                value = state[slot]
                value = offset + value
                if value >> 30:
                    shortfall -= value
                if last < value:
                    rises = value - last + rises
                    if high < value:
                        high = value
                elif low > value:
                    low = value
                last = value
                value = smooth * 3 + value >> 2
                smooth = value
                value = side ^ value
                if value >> 30:
                    side ^= -1
                    value ^= -1
                    crossings += 1
                sway += value
                slot += 1
            if stop == oldest:
                break
            slot = first
            stop = oldest
        mean = -262144 - offset
        slot = channel * 7
        features[slot] = mean
        features[slot + 1] = (shortfall << 1) // size
        features[slot + 2] = low + mean
        features[slot + 3] = high + mean
        features[slot + 4] = (rises + rises - last + start) // (size - 1)
        features[slot + 5] = crossings << 2
        features[slot + 6] = sway // size


@micropython.viper
def surest(outputs: ptr32, count: int, least: int) -> int:
    top = outputs[0]
    best = 0
    if count == 1:
        best = int(top > 2048)
        top = top if best else 4096 - top
    for i in range(1, count):
        if outputs[i] > top:
            top = outputs[i]
            best = i
    return best if top >= least else -1


@micropython.viper
def distance(outputs: ptr32, points: ptr32, mode: ptr32, count: int) -> int:
    total = 0
    for i in range(count):
        gap = (outputs[i] + 0x80000 & 0xFFFFF) - 0x80000 << 4 >> points[i]
        gap = (gap - mode[i] + 0x800000 & 0xFFFFFF) - 0x800000
        total += gap * gap if gap < 1024 and gap > -1024 else 0x100000
    return total // count * 100 >> 8
"""

_scope: "Any" = {
    "ptr32": lambda values: values,
    "ptr16": lambda singles: struct.unpack("%dH" % (2 * len(singles)), singles),
    "whole": lambda number: int(number >> 0),
}
try:
    exec(_KERNELS.replace("whole(", "int("), _scope)
except (SyntaxError, NameError, MemoryError):  # no emitter, CPython, no executable RAM
    exec(_KERNELS.replace("@micropython.viper", ""), _scope)
del _KERNELS
_scale, _measure, _surest, _distance = map(_scope.get, ("scale", "measure", "surest", "distance"))


def _scale_for(limit: "Any") -> "Any":
    if not 1e-9 < limit < 1e12:
        raise ValueError("a channel's limit must be between 1e-9 and 1e12")
    return 0, 0 if isinstance(limit, int) and limit <= 65536 else 16 - math.frexp(limit)[1]


class Window:
    # The last `size` readings. For each channel, `scales` has the largest size of its readings: an
    # int for whole numbers, or else a float. Or it has a (centre, zoom), which makes
    # reading * 2 ** zoom - centre a count. Counts saturate at 65536 either way.

    # push(reading) takes a number for each channel. It returns True when the window is full for
    # the first time, and from then on every `hop` readings.
    push = _scope["push"]

    def __init__(self, scales: "Any", size: int, hop: int) -> None:
        if not (2 <= size <= 1024 and 1 <= hop <= 1000000):
            raise ValueError("a window has 2 to 1024 readings, and a hop 1 to a million")
        if not 1 <= len(scales) <= 32:
            raise ValueError("a window has 1 to 32 channels, not %d" % len(scales))
        self.scales = [_scale_for(s) if isinstance(s, (int, float)) else s for s in scales]
        self.size, self.hop = size, hop
        self._state = array("i", [size, hop, len(scales), 0, size, any(map(any, self.scales)), 0])
        self._state.extend(array("i", bytes(4 * (size + 1) * len(scales))))
        self._singles, self._counts = array("f", [0] * len(scales)), array("i", [0] * len(scales))
        self._scaling = array("i")
        for centre, zoom in self.scales:
            self._scaling.extend(array("i", [centre + 0x10000000, zoom + 128]))
        self._features = array("i", [0] * (len(FEATURES) * len(scales)))

    def features(self) -> "Any":
        # FEATURES for each channel in turn, in a buffer that the next call overwrites.
        if not self._state[6]:
            raise ValueError("the window is not full: wait until push returns True")
        _measure(0, 0, self._state, self._features)
        return self._features

    def restart(self) -> None:
        # After a gap in the readings: wait for a full window again.
        self._state[4], self._state[6] = self.size, 0

    def recipe(self) -> str:
        # The `notes` for a model that takes this window's features.
        return json.dumps({"window": self.size, "hop": self.hop, "scales": self.scales})

    def _push_scaled(self, reading: "Any") -> bool:
        counts = self._counts
        try:
            if len(reading) != len(counts):
                lengths = len(reading), len(counts)
                raise ValueError("the reading has %d values, but %d are needed" % lengths)
            _scale(reading, self._singles, self._scaling, counts)
        except TypeError:
            raise ValueError("the reading must be a sequence of numbers") from None
        return self.push(counts)


class _NoWindow:
    # Each reading is a model's input as it stands.

    size = hop = 1
    _reading = None

    def push(self, reading: "Any") -> bool:
        self._reading = reading
        return True

    def features(self) -> "Any":
        return self._reading

    def restart(self) -> None:
        pass

    def recipe(self) -> str:
        return "{}"


class Sensor:
    # A model with its recipe: push readings, and predict whenever push returns True. A classifier
    # answers "unknown" below `confidence`, from 0 to 1.

    def __init__(self, model: "Any", confidence: float = 0) -> None:
        if not hasattr(model, "forward_fixed"):
            raise ValueError("this needs the integer form: deploy, export or quantize the model")
        if not 0 <= confidence <= 1 or (confidence and not model.labels):
            raise ValueError("the confidence is for a classifier, and must be from 0 to 1")
        notes = getattr(model, "notes", "")
        recipe = json.loads(notes) if notes.startswith("{") else {}
        self.window: Any = _NoWindow()
        if recipe.get("window"):
            self.window = Window(recipe["scales"], recipe["window"], recipe["hop"])
            if len(model.inputs) != len(self.window._features):
                raise ValueError("the model's inputs do not match its recipe")
            self.window._features = model.inputs  # which saves a copy
        self.model, self.push, self.features = model, self.window.push, self.window.features
        self.score = 0  # an anomaly model's latest
        self.threshold = recipe.get("threshold", 0)
        self._least, self._points = round(confidence * 4096), array("i", model.points)
        self._answers = list(model.labels or ()) + ["unknown"]
        self._modes = [array("i", mode) for mode in recipe.get("modes", ())]
        if any(len(mode) != len(self._points) for mode in self._modes):
            raise ValueError("the model's outputs do not match its recipe")

    def predict(self) -> "Any":
        # A label, a regressor's value, or whether this is an anomaly.
        x = self.features()
        if self._modes:
            self.score = self.anomaly_score(x)
            return self.score > self.threshold
        if not self._least:
            return self.model.predict(x)
        outputs = self.model.forward_fixed(x)
        return self._answers[_surest(outputs, len(outputs), self._least)]

    def anomaly_score(self, x: "Any") -> int:
        # The model gives x in standard deviations, and a mode is in 16ths of one. This is 100 times
        # the mean square of the gaps to the nearest mode.
        outputs, nearest = self.model.forward_fixed(x), 0xFFFFFF
        for mode in self._modes:
            nearest = min(nearest, _distance(outputs, self._points, mode, len(mode)))
        return nearest


# ---- Learning what is normal


def learn_normal(read: "Callable[[], Any]", window: "Any" = None, answers: int = 100) -> "Any":
    # A new anomaly model, for which read() gives the next normal reading. The first `answers`
    # describe normal, and as many again set the threshold.
    if answers < 20:
        raise ValueError("learning normal needs 20 answers or more")
    _blank_layer(1)  # compiles the engine's kernels, before the samples break up the heap
    source = window or _NoWindow()
    samples = [array("f", list(x)) for x in _stream(source, read, answers)]
    if len(set(map(len, samples))) > 1:
        raise ValueError("the readings differ in length")
    model = _whitening(samples, answers * min(source.hop / source.size, 1), window)
    recipe = json.loads(source.recipe())
    recipe.update(task="anomaly", modes=[[0] * len(model.inputs)])
    model.notes = json.dumps(recipe)
    sensor = Sensor(model)
    scores = list(map(sensor.anomaly_score, _stream(source, read, answers)))
    recipe["threshold"] = threshold_for(scores, len(model.inputs))
    model.notes = json.dumps(recipe)
    return model


def _stream(window: "Any", read: "Callable[[], Any]", answers: int) -> "Any":
    window.restart()
    for answer in range(answers):
        while not window.push(read()):
            pass
        for _ in range(stagger(answer, window.hop)):
            window.push(read())
        yield window.features()


def stagger(answer: "Any", hop: int) -> "Any":
    # How many readings late to take a window for learning. At an even pace, the windows could keep
    # step with a vibration, and meet only one phase of it.
    return answer * (answer + 1) // 2 % hop


def _blank_layer(units: int) -> "Any":
    import micronn  # only here, because a compiled model runs without the engine

    return micronn.IntegerNetwork([units, units], None, output="linear")


def _whitening(samples: "Any", independent: float, window: "Any") -> "Any":
    # A layer whose outputs have unit variance and no correlation. Standardises `samples` in place.
    count = len(samples[0])
    model = _blank_layer(count)
    origins, steps = [], []
    for i in range(count):
        column = [x[i] for x in samples]
        mean = sum(column) / len(column)
        if not math.isfinite(mean):
            raise ValueError("a reading holds NaN or infinity")
        variance = sum((value - mean) ** 2 for value in column) / len(column)
        spread = max(math.sqrt(variance), least_spread(mean, window))
        for x in samples:
            x[i] = (x[i] - mean) / spread
        origin, step = model._window(0, i, mean, REACH * spread)
        model._window(-1, i, 0, 2 * REACH)
        origins.append((origin - mean) / spread)
        steps.append(step / spread)
    rows: Any = []
    for i in range(count):  # Gram-Schmidt: each input, less what the earlier ones foretell of it
        covariances = [sum(x[i] * x[j] for x in samples) / len(samples) for j in range(i)]
        covariances.append(1 + doubt(count, independent))
        row = array("f", [0] * i + [1] + [0] * (count - i - 1))
        for earlier in rows:
            share = _dot(earlier, covariances)
            for j in range(i):
                row[j] -= share * earlier[j]
        deviation = math.sqrt(_dot(row, covariances))
        rows.append(array("f", [weight / deviation for weight in row]))
        gain = 2 ** model.points[i]
        weights = [weight * step * gain for weight, step in zip(rows[i], steps)]
        model._set_row(1, i, weights, _dot(rows[i], origins) * gain, 1.01)
    return model


def _dot(left: "Any", right: "Any") -> float:
    return sum(a * b for a, b in zip(left, right))


def least_spread(mean: float, windowed: object) -> float:
    # What stands in for the standard deviation of an input that barely varied.
    return COUNT if windowed else abs(mean) / 100000 or 0.001


def doubt(inputs: int, independent: float) -> float:
    # Added to each standardised variance, so that correlations count for less in few samples.
    return min(max(inputs / independent / 3, 0.01), 0.5)


def threshold_for(scores: "list[int]", inputs: int) -> int:
    # Well above the usual scores, whatever the stray ones, and above what chance gives to so few
    # inputs; yet below what a single saturated input gives.
    usual = sorted(scores)[len(scores) * 3 // 4]
    return min(max(5 * usual // 2, 150 + 700 // inputs), 100 * REACH * REACH // inputs)
