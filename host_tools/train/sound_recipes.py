"""How to listen to some labelled recordings: for separate sounds, or through a steady window."""

from dataclasses import replace

import numpy as np

from host_tools.notes import Notes
from host_tools.sound.front_end import ONE, FrontEnd
from host_tools.sound.hearing import CLIP_SECONDS, Heard, Hearing, frames_of, levels_of

KINDS = "separate", "steady"
DECIBEL = ONE * np.log(10) / 20  # in a band's units

_FAINT = 1 / 6  # of the loudness of a recording's other sounds: a breath or a click
_LEAST_SWING = 10 * DECIBEL  # of a clip that holds a separate sound
_BRIEF_SECONDS = 0.75  # a shorter clip is separate even if it is level, as a beep is
_MOST_SECONDS_APART = 15
_BUSY = 0.75  # of a recording's time
_FILES_TO_JUDGE, _SECONDS_TO_JUDGE = 20, 60
_WINDOW_SECONDS = 1.0


def separate_notes(rate: int) -> Notes:
    """With room for any sound that is as short as a clip."""
    hop = 256 if rate > 8000 else 128 if rate > 4000 else 64
    # The floor is as loud as a sample's last bit, so that a flicker in silence starts nothing.
    front_end = FrontEnd(rate, 2 * hop, hop, low=rate / 160, high=0.475 * rate, floor=1e-3)
    front_end = replace(front_end, bands=24 if rate > 8000 else 20)
    decibels = {"rise": 5, "margin": 3, "drop": 25, "depth": 40}
    recipe = {"kind": "separate", "steps": 10, "shortest": 1}
    recipe |= {"longest": round(CLIP_SECONDS * rate / hop), "hold": round(0.19 * rate / hop)}
    recipe |= {name: round(DECIBEL * level) for name, level in decibels.items()}
    return Notes(task="classify", front_end=front_end.as_dict(), sound=recipe)


def fitted_to(notes: Notes, lengths: list[int]) -> Notes:
    """Which passes over sounds that are far shorter or longer than these, in samples."""
    front_end = FrontEnd(**notes.front_end)
    short, long = np.quantile(lengths, [0.02, 0.98]) / front_end.hop
    longest = np.clip(2 * long, front_end.rate / front_end.hop, 1.25 * notes.sound["longest"])
    limits = {"shortest": max(int(short / 3), 1), "longest": round(longest)}
    return replace(notes, sound=notes.sound | limits)


def steady_notes(rate: int, lengths: list[int]) -> Notes:
    """A window of a second, or less if more than a few recordings are shorter."""
    notes = separate_notes(rate)
    hop = notes.front_end["hop"]
    frames = max(int(min(_WINDOW_SECONDS * rate, np.quantile(lengths, 0.1)) // hop) - 1, 4)
    return replace(notes, sound={"kind": "steady", "frames": frames, "every": (frames + 1) // 2})


def are_steady(hearing: Hearing, recordings: list[np.ndarray]) -> bool:
    """Whether most of a label's recordings have no separate sounds."""
    judged = recordings[:: -(-len(recordings) // _FILES_TO_JUDGE)]
    most = _SECONDS_TO_JUDGE * hearing.front_end.rate
    return 2 * sum(_is_steady(hearing, samples[:most]) for samples in judged) > len(judged)


def _is_steady(hearing: Hearing, samples: np.ndarray) -> bool:
    rate, hop = hearing.front_end.rate, hearing.front_end.hop
    if len(samples) < _BRIEF_SECONDS * rate:
        return False
    levels = levels_of(list(frames_of(hearing.front_end, samples)))
    is_loud = np.array(levels) > np.quantile(levels, 0.1) + _LEAST_SWING
    if hearing.is_clip(samples):
        return not is_loud.any()
    sounds, is_heard = list(hearing.stream(samples)), np.zeros(len(levels), bool)
    for sound in sounds:
        is_heard[sound.start // hop : sound.stop // hop] = True
    # Speech or music seldom pauses, and much of it is too long to be heard as sounds.
    is_busy = (is_loud | is_heard).mean() > _BUSY or (is_loud & ~is_heard).sum() > is_heard.sum()
    return bool(is_busy) or len(sounds) * _MOST_SECONDS_APART * rate < len(samples)


def without_faint(samples: np.ndarray, sounds: list[Heard]) -> list[Heard]:
    """Those of a labelled recording that can be taken for its label."""
    loudness = [samples[sound.start : sound.stop].std() for sound in sounds]
    least = _FAINT * np.quantile(loudness or [0], 0.75)
    return [sound for sound, own in zip(sounds, loudness, strict=True) if own >= least]


def unit_of(recipe: dict) -> str:
    """What is scored."""
    return "window" if recipe["kind"] == "steady" else "sound"
