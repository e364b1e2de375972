"""Telling captures of single gestures from other data, and how a board should find them."""

import math
from dataclasses import replace

import numpy as np

from host_tools.data.gestures import Player, captures_of, shapes
from host_tools.data.samples import Samples
from host_tools.data.splits import some_rows
from host_tools.notes import Notes

MOST_CHANNELS = 32
MOST_READINGS = 2000  # in a usual capture
_FEWEST_READINGS = 8
_FEWEST_CAPTURES = 3  # of a usual label
_SURVEYED_CAPTURES = 300
_USUAL_BITS = 9  # of a count, for a gesture's usual distance from its middle
_COUNT_BITS = 15


def are_gestures(samples: Samples) -> bool:
    """Whether labelled rows are short captures, which differ in shape and not in level."""
    captures = captures_of(samples)
    if samples.recordings is None or samples.notes.words or _fault(samples, captures):
        return False
    classes = samples.y[[rows[0] for rows in captures]]
    if _explained(samples.x, samples.y).max() > 0.5:  # single rows tell a good deal
        return False
    chosen = some_rows(len(captures), _SURVEYED_CAPTURES)
    readings = [samples.x[captures[at]] for at in chosen]
    if np.median([_roughness(capture) for capture in readings]) > 0.6 or _drift(readings) > 0.7:
        return False
    try:
        player = Player(with_gesture_recipe(samples).notes)
    except ValueError:
        return False
    x = np.array([player.whole(player.counts(capture)).features for capture in readings])
    by_chance = (len(np.unique(classes[chosen])) - 1) / (len(chosen) - 1)
    explained = _explained(shapes(x).reshape(len(x), -1), classes[chosen]).mean()
    return bool(explained > min(2 * by_chance + 0.05, (1 + by_chance) / 2))


def _fault(samples: Samples, captures: list[np.ndarray]) -> str | None:
    usual = int(np.median(list(map(len, captures))))
    if samples.x.shape[1] > MOST_CHANNELS:
        return f"a gesture has up to {MOST_CHANNELS} channels, not {samples.x.shape[1]}"
    if not _FEWEST_READINGS <= usual <= MOST_READINGS:
        return (
            f"a capture of one gesture has {_FEWEST_READINGS} to {MOST_READINGS:,} rows, but these "
            f"mostly have {usual:,}: part them with files, blank lines or a recording column"
        )
    if np.median(np.bincount(samples.y[[rows[0] for rows in captures]])) < _FEWEST_CAPTURES:
        return f"each gesture needs {_FEWEST_CAPTURES} captures or more, which each hold it once"
    return None


def _explained(x: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The share of each column's variance that lies between the classes."""
    x = x - x.mean(axis=0)
    parts = (x[classes == code] for code in np.unique(classes))
    between = sum(len(part) * part.mean(axis=0) ** 2 for part in parts)
    return between / np.maximum((x**2).sum(axis=0), 1e-300)


def _roughness(capture: np.ndarray) -> float:
    """About 1 for rows in no order, and 0 where the smoothest channel moves slowly."""
    moving = capture[:, np.ptp(capture, axis=0) > 0]
    if not moving.size:
        return 0
    return float(((np.diff(moving, axis=0) ** 2).mean(axis=0) / (2 * moving.var(axis=0))).min())


def _drift(readings: list[np.ndarray]) -> float:
    """About 1 for logs that climb or settle, as in warming up, and 0 for motions that come back."""
    ends = sum(abs(capture[-1] - capture[0]) for capture in readings)
    ranges = np.sum([np.ptp(capture, axis=0) for capture in readings], axis=0)
    return float(np.median((ends / np.maximum(ranges, 1e-300))[ranges > 0])) if ranges.any() else 0


def sensors_of(notes: Notes) -> list[list[int]]:
    """The channels, with the three axes of a sensor together."""
    count = len(notes.columns)
    names = [name.lower() for name in notes.columns]
    sensors: list[list[int]] = []
    while (first := sum(map(len, sensors))) < count:
        three = names[first : first + 3]
        are_axes = _are_axes(three) if notes.header else count % 3 == 0
        sensors.append(list(range(first, first + (3 if are_axes else 1))))
    return sensors


def _are_axes(names: list[str]) -> bool:
    """Such as accX, accY and accZ."""
    first = names[0]
    places = [at for at, letter in enumerate(first) if letter == "x"]
    return any(names == [first[:at] + axis + first[at + 1 :] for axis in "xyz"] for at in places)


def with_gesture_recipe(samples: Samples) -> Samples:
    """The samples, with notes that say how to find gestures like these. All is in readings."""
    captures = captures_of(samples)
    if fault := _fault(samples, captures):
        raise ValueError(fault)
    lengths = np.array(list(map(len, captures)))
    longest_capture = int(min(3 * np.quantile(lengths, 0.9), 2 * MOST_READINGS))
    captures = [rows for rows in captures if 2 <= len(rows) <= longest_capture]
    readings = [samples.x[captures[at]] for at in some_rows(len(captures), _SURVEYED_CAPTURES)]
    scales = [scale for sensor in sensors_of(samples.notes) for scale in _scales(readings, sensor)]
    recipe = dict.fromkeys(("peak", "hold", "shortest", "longest"), 1)
    recipe |= {"slow": _slow_bits(readings), "capture": longest_capture}
    notes = replace(samples.notes, scales=scales, gesture=recipe)

    player = Player(notes)
    counts = list(map(player.counts, readings))
    levels = list(map(player.levels, counts))
    peaks = np.array([level.max() for level in levels])
    is_moving = peaks > np.quantile(peaks, 0.75) / 10  # some labels may be kinds of rest
    if not is_moving.any():
        raise ValueError("there are no gestures to learn: the readings do not change in a capture")
    recipe["peak"] = least = max(int(np.quantile(peaks[is_moving], 0.1) / 2), 1)
    pauses = [_longest_pause(level, least) for level in levels if level.max() >= least]
    hold = max(1.25 * np.quantile(pauses, 0.95), 1.25 * 2 ** recipe["slow"])
    recipe["hold"] = min(math.ceil(hold), MOST_READINGS // 2)

    trimmed = [found.length for found in map(Player(notes).whole, counts) if not found.is_faint]
    recipe["shortest"] = int(np.quantile(trimmed, 0.02) / 2)
    recipe["longest"] = min(int(2 * np.quantile(trimmed, 0.98)), 2 * MOST_READINGS)
    return replace(samples, notes=notes)


def _scales(readings: list[np.ndarray], channels: list[int]) -> list[list[int]]:
    """A (centre, zoom) for each axis of a sensor, by which all sensors move about as much."""
    captures = [capture[:, channels] for capture in readings]
    everything = np.vstack(captures)
    middles = np.median(everything, axis=0)
    motion = np.quantile([abs(c - c.mean(axis=0)).mean() for c in captures], 0.75)
    noise = np.quantile([abs(np.diff(c, axis=0)).mean() for c in captures], 0.1)
    usual = max(motion, 2 * noise)  # so that a channel of mere noise stays quieter than the others
    reach = 2 * np.quantile(abs(everything - middles), 0.999)
    largest = abs(middles).max()
    if not usual:
        usual = reach or largest or 1
    wanted = [(_USUAL_BITS, usual), (_COUNT_BITS, reach), (24, largest)]  # a float has 24 bits
    zoom = min(min(bits - math.frexp(size)[1] for bits, size in wanted if size), 60)
    if zoom < -30:
        raise ValueError(f"readings as large as {max(largest, reach):g} do not fit: rescale them")
    return [[int(math.ldexp(middle, zoom)), zoom] for middle in middles]


def _slow_bits(readings: list[np.ndarray]) -> int:
    """Activity is measured over about a fifth of a gesture, whatever rest the captures hold."""
    spreads = np.vstack(readings).std(axis=0) + 1e-300
    spans = []
    for capture in readings:
        energy = np.cumsum((((capture - np.median(capture, axis=0)) / spreads) ** 2).sum(axis=1))
        spans.append(np.ptp(energy.searchsorted(np.multiply([0.02, 0.98], energy[-1]))))
    return int(np.clip(round(math.log2(max(np.quantile(spans, 0.6), 1) / 5)), 1, 9))


def _longest_pause(levels: np.ndarray, threshold: int) -> int:
    return int(np.diff(np.flatnonzero(levels > threshold)).max(initial=1))
