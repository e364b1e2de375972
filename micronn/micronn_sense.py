"""From a stream of readings to a model's answers: windows, features and anomaly scores."""

# The desktop trains through this same file. It serves the engine's models and compiled ones.

import json
import math
from array import array

from micronn_loader import add_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FEATURES = ("mean", "spread", "min", "max", "roughness", "crossings", "sway")
COUNT = 4  # features are in quarters of a count
GAIN = 256  # a normal state's gain is in 256ths
_NO_VOTE = ()  # which equals no answer

_kernels = add_on("micronn_sense_kernels")


def _scale_for(limit: "Any") -> "Any":
    if not 1e-9 < limit < 1e12:
        raise ValueError("a channel's limit must be between 1e-9 and 1e12")
    return 0, 0 if isinstance(limit, int) and limit <= 65536 else 16 - math.frexp(limit)[1]


class Window:
    """The last `size` readings of a sensor, and their features.

    For each channel, `scales` has the largest size of its readings: an int for whole numbers, or
    else a float. Or it has a (centre, zoom), which makes reading * 2 ** zoom - centre a count.
    Counts saturate at 65536 either way. With a `stride`, the mean distance between readings that
    far apart takes the place of the crossings. `extras` names more features, of "bands",
    "relations" and "spectrum".

    push(reading) takes a number for each channel. It returns True when the window is full for
    the first time, and from then on every `hop` readings.
    """

    def __init__(
        self, scales: "Any", size: int, hop: int, stride: int = 0, extras: "Any" = ()
    ) -> None:
        if not (2 <= size <= 1024 and 1 <= hop <= 1000000):
            raise ValueError("a window has 2 to 1024 readings, and a hop 1 to a million")
        if not 1 <= len(scales) <= 32:
            raise ValueError("a window has 1 to 32 channels, not %d" % len(scales))
        if not 0 <= stride < size:
            raise ValueError("the stride must be shorter than the window")
        self.scales = [_scale_for(s) if isinstance(s, (int, float)) else s for s in scales]
        self.size, self.hop, self.stride, self._limits = size, hop, stride, scales
        wholes = [isinstance(scale, int) for scale in scales]
        self._ring = _kernels.Ring(self.scales, wholes, size, hop, stride)
        self.push = self._ring.pusher()
        self.extras: Any = None
        self.readings: Any = None  # a buffer in which features() also leaves the counts
        self._basics = count = len(FEATURES) * len(scales)
        if extras:
            self.extras = add_on("micronn_extras").Extras(extras, len(scales), size)
            self.readings = self.extras.readings
            count += sum(self.extras.counts)
        self._features = array("i", bytes(4 * count))

    def features(self) -> "Any":
        """FEATURES for each channel in turn, then any extras. The next call overwrites them."""
        self._ring.fill(self._features, self.readings)
        if self.extras:
            self.extras.fill(self._features, self._basics)
        return self._features

    def restart(self) -> None:
        """After a gap in the readings: wait for a full window again."""
        self._ring.restart()

    def with_stride(self, stride: int, extras: "Any" = ()) -> "Window":
        """A new, empty window that differs only in its stride and its extras."""
        return Window(self._limits, self.size, self.hop, stride, extras)

    def recipe(self) -> str:
        """The `notes` for a model that takes this window's features."""
        recipe = {"window": self.size, "hop": self.hop, "scales": self.scales}
        if self.stride:
            recipe["stride"] = self.stride
        if self.extras:
            recipe["extras"] = self.extras.names
        return json.dumps(recipe)


class NoWindow:
    """Each reading is a model's input, as it stands or as `encode` turns its words to numbers."""

    size = hop = 1
    _reading = None

    def __init__(self, encode: "Any" = None) -> None:
        self._encode = encode

    def push(self, reading: "Any") -> bool:
        self._reading = reading
        return True

    def features(self) -> "Any":
        return self._encode(self._reading) if self._encode else self._reading

    def restart(self) -> None:
        pass

    def recipe(self) -> str:
        return "{}"


class Sensor:
    """A model with its recipe: push readings, and predict whenever push returns True.

    A classifier answers "unknown" below `confidence`, from 0 to 1. With `steady`, the answer
    changes only once another is commoner among that many of the latest.
    A sound model takes blocks of samples, which have that many `bits` if a block is bytes.
    """

    def __init__(
        self, model: "Any", confidence: float = 0, bits: int = 16, steady: int = 1
    ) -> None:
        if not hasattr(model, "forward_fixed"):
            raise ValueError("this needs the integer form: deploy, export or quantize the model")
        if not 0 <= confidence <= 1 or (confidence and not model.labels):
            raise ValueError("the confidence is for a classifier, and must be from 0 to 1")
        notes = getattr(model, "notes", "")
        recipe = json.loads(notes) if notes.startswith("{") else {}
        if not 1 <= steady <= 100 or (steady > 1 and not _can_flicker(model, recipe)):
            raise ValueError("steady is for a stream of labels or verdicts, and must be 1 to 100")
        words = recipe.get("words") and add_on("micronn_words").Words(model)
        self.window: Any = NoWindow(words and words.encode)
        if recipe.get("window"):
            options = recipe.get("stride", 0), recipe.get("extras", ())
            self.window = Window(recipe["scales"], recipe["window"], recipe["hop"], *options)
            if len(model.inputs) != len(self.window._features):
                raise ValueError("the model's inputs do not match its recipe")
            self.window._features = model.inputs  # which saves a copy
        elif recipe.get("gesture"):
            gestures = add_on("micronn_gestures")
            self.window = gestures.Gestures(recipe["scales"], recipe["gesture"], model.inputs)
        elif recipe.get("sound"):
            self.window = add_on("micronn_sound").Listener(model, recipe, bits, confidence)
        self._is_judged = bool(getattr(self.window, "judge", None))  # push has run the model
        self._may_not_fit = hasattr(self.window, "fits")  # an event may be too short or too long
        self.model, self.push, self.features = model, self.window.push, self.window.features
        self._surest, self._distance = _kernels.surest, _kernels.distance
        self.score = 0  # an anomaly model's latest
        self._is_predicting = False
        self.threshold = recipe.get("threshold", 0)
        self._least = round(confidence * 4096)
        points = getattr(model, "points", ())  # which a graph lacks
        self._points = array("i", [min(point, 31) for point in points])  # a kernel's limit
        self._labels = getattr(model, "live", model.labels)  # which follows add_class
        self._take_modes(recipe)
        self._votes: list[Any] = [_NO_VOTE] * steady if steady > 1 else []
        self._turn, self._elected = 0, None

    def _take_modes(self, recipe: "Any") -> None:
        modes = [array("i", mode) for mode in recipe.get("modes", ())]
        gains = recipe.get("gains") or [GAIN] * len(modes)
        spectrum_gains = recipe.get("spectrum_gains") or [0] * len(modes)
        self._modes = list(zip(modes, gains, spectrum_gains))
        self._spectrum_at = len(self._points)
        if any(spectrum_gains):
            self._spectrum_at -= self.window.extras.counts[-1]
        if any(len(mode) != len(self._points) or min(self._points) < 0 for mode in modes):
            raise ValueError("the model's outputs do not match its recipe")

    def restart(self) -> None:
        """After a gap in the readings: forget them, and the answers that they gave."""
        self.window.restart()
        self._elected = None
        for turn in range(len(self._votes)):
            self._votes[turn] = _NO_VOTE

    def predict(self) -> "Any":
        """A label, a regressor's value, or whether this is an anomaly."""
        if self._is_predicting:  # an interrupt would overwrite the features and the outputs
            raise RuntimeError("predict was called while it was running")
        try:
            self._is_predicting = True
            answer = self._answer()
            if self._votes:
                answer = self._steadied(answer)
        finally:
            self._is_predicting = False
        return answer

    def _steadied(self, answer: "Any") -> "Any":
        self._turn = (self._turn + 1) % len(self._votes)
        self._votes[self._turn] = answer
        if self._votes.count(answer) > self._votes.count(self._elected):
            self._elected = answer
        return self._elected

    def _answer(self) -> "Any":
        # Within predict, this would make a frame so large that a board puts it on the heap.
        x = self.features()
        if self._may_not_fit and not self.window.fits:
            return "unknown"
        if self._is_judged:
            return self.window.label()
        if self._modes:
            self.score = self.anomaly_score(x)
            return self.score > self.threshold
        if not self._least:
            return self.model.predict(x)
        outputs = self.model.forward_fixed(x)
        best = self._surest(outputs, len(outputs), self._least)
        return "unknown" if best < 0 else self._labels[best]

    def anomaly_score(self, x: "Any") -> int:
        """The score of these inputs."""
        return self.score_of(self.model.forward_fixed(x))

    def score_of(self, outputs: "Any") -> int:
        """The model gives x in standard deviations, and a mode is in 16ths of one."""
        # This is 100 times the mean square of the gaps to the nearest mode.
        nearest = 0xFFFFFF
        for state in self._modes:
            nearest = min(nearest, self._score_from(state, outputs))
        return nearest

    def _score_from(self, state: "Any", outputs: "Any") -> int:
        # A spectrum is judged by itself, or its many bands would water down the other features.
        score = self._distance(outputs, self._points, state[0], 0, self._spectrum_at, state[1])
        return max(score, self._spectrum_score(state, outputs)) if state[2] else score

    def _spectrum_score(self, state: "Any", outputs: "Any") -> int:
        stop = len(self._points)
        return self._distance(outputs, self._points, state[0], self._spectrum_at, stop, state[2])


def _can_flicker(model: "Any", recipe: "Any") -> bool:
    sound = recipe.get("sound") or {}
    is_each_answered_once = (
        recipe.get("gesture") or sound.get("once") or sound.get("kind") == "separate"
    )
    return bool(model.labels or recipe.get("modes")) and not is_each_answered_once


def learn_normal(read: "Callable[[], Any]", window: "Any" = None, answers: int = 100) -> "Any":
    """A new anomaly model, for which read() gives the next normal reading."""
    # It takes twice `answers` windows, or readings.
    return add_on("micronn_normal").learn_normal(read, window, answers)


def stride_for(size: int) -> int:
    """The stride of an anomaly model's window, which shows a change of frequency through noise."""
    return 4 if size >= 16 else 0


def stagger(answer: "Any", hop: int) -> "Any":
    """How many readings late to take a window for learning."""
    # At an even pace, the windows could keep step with a vibration, and meet only one phase of it.
    return answer * (answer + 1) // 2 % hop
