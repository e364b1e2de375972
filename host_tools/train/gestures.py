"""The samples from which a model learns whole gestures, and to call any other motion unknown."""

from dataclasses import replace

import numpy as np

from host_tools.data.cells import counted, listed
from host_tools.data.gesture_recipes import sensors_of, with_gesture_recipe
from host_tools.data.gestures import (
    UNKNOWN,
    Player,
    captures_of,
    faint_remarks,
    is_catch_all,
    misfits,
)
from host_tools.data.samples import Samples
from host_tools.data.splits import some_rows
from host_tools.models import Model
from host_tools.progress import Progress
from host_tools.train.results import Results, run
from host_tools.train.variations import decoy, varied, wound_up

_READINGS_TO_PLAY = 500_000  # for all the copies, which takes most of the time
_FEWEST_COPIES, _MOST_COPIES = 5, 60
_DECOY_SHARE = 0.1
_BRISK_START = 0.1  # the activity in a capture's first moment, as a share of its peak


def gesture_samples(rows: Samples, seed: int, remarks: list[str], progress: Progress) -> Samples:
    """A sample for each capture, with its varied copies, and with decoys for the last label."""
    if not (labels := rows.labels):
        raise ValueError("gestures need labels: --gestures is only for a classifier")
    rows = with_gesture_recipe(rows)
    player, captures = Player(rows.notes), captures_of(rows)
    usual = int(np.median(list(map(len, captures))))
    remarks.append(
        f"Took these for {counted(len(captures), 'capture')} of one gesture each, of about "
        f"{usual:,} rows. For steady motion give --window, and for single rows --no-gestures."
    )
    short = [at for at in captures if 2 <= len(at) <= player.recipe["capture"]]
    counts = [player.counts(rows.x[at]) for at in short]
    gestures = list(map(player.whole, counts))
    kept = np.flatnonzero(list(map(player.fits, gestures)))
    if lost := len(captures) - len(kept):
        remarks.append(f"Left out {counted(lost, 'capture')}: far shorter or longer than most.")
    remarks += faint_remarks([gestures[at] for at in kept])
    samples = rows.take(np.array([short[at][-1] for at in kept]))
    if missing := [labels[code] for code in np.setdiff1d(rows.y, samples.y)]:
        raise ValueError(
            f"every capture of {listed(missing)} is far shorter or longer than most, "
            f"which have about {usual:,} rows: give each gesture a capture of its own"
        )

    played = sum(len(counts[at]) for at in kept)
    count = int(np.clip(_READINGS_TO_PLAY // played, _FEWEST_COPIES, _MOST_COPIES))
    decoys = max(round(_DECOY_SHARE * count), 1)
    random, sensors, copies = np.random.default_rng(seed), sensors_of(rows.notes), []
    if are_triggered := _start_in_motion(player, [counts[at] for at in kept]):
        remarks.append(
            "The captures start in mid-motion, as after a trigger. A board also sees the wind-up, "
            "so it may do worse than the score below: capture some rest before each gesture."
        )
    for at in kept:
        motions = [varied(counts[at], sensors, random) for _ in range(count)]
        if are_triggered:
            motions[count // 4 :] = [wound_up(motion, random) for motion in motions[count // 4 :]]
        motions[-decoys:] = [decoy(motion, random) for motion in motions[-decoys:]]
        copies.append([player.whole(motion).features for motion in motions])
        progress(0.5 * len(copies) / len(kept))
    x = np.array([gestures[at].features for at in kept], float)
    samples = replace(samples, x=x, copies=np.array(copies, float), decoys=decoys)
    return _with_unknown(samples, remarks)


def _start_in_motion(player: Player, captures: list[np.ndarray]) -> bool:
    moment = max(2 ** player.recipe["slow"] // 2, 2)
    levels = [player.levels(captures[at]) for at in some_rows(len(captures), 100)]
    return bool(
        np.median([own[:moment].max() / max(own.max(), 1) for own in levels]) > _BRISK_START
    )


def _with_unknown(samples: Samples, remarks: list[str]) -> Samples:
    """The last label becomes "unknown". The data may have examples of it, under another name."""
    named = list(samples.labels or ())
    others = list(filter(is_catch_all, named))
    labels, notes = [label for label in named if label not in others], samples.notes
    if not labels:
        raise ValueError(f"there is no gesture to learn, but only other motion: {listed(others)}")
    if others and others != [UNKNOWN]:
        remarks.append(f'Took {listed(others)} for any other motion, which is answered "unknown".')
        notes = replace(notes, gesture=notes.gesture | {"unknown": others[0]})
    codes = np.array([labels.index(label) if label in labels else len(labels) for label in named])
    return replace(samples, y=codes[samples.y], labels=[*labels, UNKNOWN], notes=notes)


def gesture_results(model: Model, x: np.ndarray) -> Results:
    """As `run`, but like a board it calls unknown what is too short or too long."""
    results, labels = run(model, x), list(model.labels or ())
    unknown, outputs = labels.index(UNKNOWN), model.sizes[-1]
    results.classes[misfits(x)] = unknown
    results.outputs[misfits(x)] = np.eye(len(labels))[unknown, -outputs:]  # two labels have one
    return results
