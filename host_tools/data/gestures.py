"""From rows of readings to whole gestures, through the board's own code."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from host_tools.data.bookkeeping import recording_column
from host_tools.data.cells import counted, name_key
from host_tools.data.samples import Label, Samples, as_on_a_board
from host_tools.data.tables import Table
from host_tools.notes import Notes
from micronn_events import MOST_FRAMES
from micronn_gestures import STEPS, Gestures

UNKNOWN = "unknown"
_CATCH_ALLS = UNKNOWN, "negative", "negatives", "other", "others", "none", "random", "noise"


def with_captures(samples: Samples, table: Table) -> Samples:
    """The samples with their recordings, even if those are in a column that is not the groups'."""
    column = recording_column(table)
    if column is None:
        return samples
    return replace(samples, recordings=table.categories(column)[0][samples.rows])


def captures_of(samples: Samples) -> list[np.ndarray]:
    """The rows of each stretch that has one recording, one group and one label."""
    breaks = np.zeros(max(len(samples) - 1, 0), bool)
    for codes in samples.y if samples.labels else None, samples.groups, samples.recordings:
        if codes is not None:
            breaks |= np.diff(codes) != 0
    return np.split(np.arange(len(samples)), np.flatnonzero(breaks) + 1)


@dataclass(frozen=True)
class Gesture:
    features: np.ndarray
    length: int  # in readings, once it is trimmed
    is_faint: bool  # whether a board would not have noticed it


class Player:
    """Plays readings to the board's code. They are [reading, channel], and so are counts."""

    def __init__(self, notes: Notes) -> None:
        self.recipe = recipe = notes.gesture
        self._stream = Gestures(notes.scales, recipe)
        # A capture may hold far more rest than a board keeps.
        self._whole = Gestures(notes.scales, recipe | {"longest": MOST_FRAMES - 2 * recipe["hold"]})

    def counts(self, readings: np.ndarray) -> np.ndarray:
        counts = array("i")
        for reading in as_on_a_board(readings):
            self._stream.read(reading)
            counts.extend(self._stream.counts)
        return np.reshape(counts, readings.shape)

    def levels(self, counts: np.ndarray) -> np.ndarray:
        """The activity at each reading of a capture."""
        self._whole.begin()
        levels = []
        for frame in counts.tolist():
            self._whole.push_counts(frame)
            levels.append(self._whole.level)
        return np.array(levels)

    def whole(self, counts: np.ndarray) -> Gesture:
        """A capture's one gesture, as if the sensor had been at rest before and after it."""
        gestures, frames, hold = self._whole, counts.tolist(), self.recipe["hold"]
        gestures.begin()
        for frame in frames[:1] * hold + frames + frames[-1:] * hold:
            gestures.push_counts(frame)
        gestures.finish()
        return self._latest(gestures)

    def stream(self, counts: np.ndarray) -> Iterator[tuple[int, Gesture]]:
        """Each gesture that a board would find, and the reading at which it would answer."""
        gestures = self._stream
        gestures.restart()
        for at, frame in enumerate(counts.tolist()):
            if gestures.push_counts(frame):
                yield at, self._latest(gestures)
        if gestures.finish() and not (last := self._latest(gestures)).is_faint:
            yield len(counts) - 1, last

    def _latest(self, gestures: Gestures) -> Gesture:
        is_faint = gestures.events.peak() < self.recipe["peak"]
        return Gesture(np.array(gestures.features()), gestures.events.length(), is_faint)

    def fits(self, gesture: Gesture) -> bool:
        """A faint capture has no start or end to measure."""
        is_usual = self.recipe["shortest"] <= gesture.length <= self.recipe["longest"]
        return is_usual or gesture.is_faint


def gestures_of(samples: Samples, remarks: list[str]) -> Samples:
    """A sample for each capture, and for each gesture in a stream that is longer than captures are.

    One that is too short or too long for the model has no features but zeros: see `misfits`.
    """
    player, found, streams = Player(samples.notes), [], 0
    for rows in captures_of(samples):
        counts = player.counts(samples.x[rows])
        if len(rows) <= player.recipe["capture"]:
            found.append((rows[-1], player.whole(counts)))
        else:
            streams += 1
            found += [(rows[at], gesture) for at, gesture in player.stream(counts)]
    if not found:
        raise ValueError("found no gesture: the readings never move as much as the model's did")
    if streams:
        remarks.append(
            f"Took {counted(streams, 'recording')} of over {player.recipe['capture']:,} rows for a "
            "stream, and found each gesture in it as a board would."
        )
    remarks += faint_remarks([gesture for _, gesture in found])
    x = np.array([gesture.features * player.fits(gesture) for _, gesture in found], float)
    return replace(samples.take(np.array([row for row, _ in found])), x=x)


def misfits(x: np.ndarray) -> np.ndarray:
    """Which of the rows from `gestures_of` a board would call unknown without asking its model."""
    return x[:, -1] == 0


def shapes(x: np.ndarray) -> np.ndarray:
    """Features as [gesture, step, channel], without the strength."""
    return x[:, :-1].reshape(len(x), STEPS, -1)


def faint_remarks(gestures: list[Gesture]) -> list[str]:
    faint = sum(gesture.is_faint for gesture in gestures)
    return [f"Too faint for a board to notice: {counted(faint, 'capture')}."] * bool(faint)


def is_catch_all(label: Label) -> bool:
    """Whether a label stands for any other motion. Edge Impulse's users write `_unknown`."""
    return name_key(label).strip("_") in _CATCH_ALLS


def with_one_catch_all(names: list[str], labels: list[Label], notes: Notes) -> list[str]:
    """The data's labels, with any catch-all that a gesture model lacks named as its own is."""
    if not notes.gesture:
        return names
    own, keys = notes.gesture.get(UNKNOWN, UNKNOWN), set(map(name_key, labels))
    return [own if is_catch_all(name) and name_key(name) not in keys else name for name in names]


def labels_in_data(labels: list[Label], notes: Notes) -> list[Label]:
    """A model's labels, with "unknown" under the name that its training data had for it."""
    name = notes.gesture.get(UNKNOWN, UNKNOWN)
    return [name if label == UNKNOWN else label for label in labels]
