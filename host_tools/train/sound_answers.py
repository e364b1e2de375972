"""A sound model's answers for WAV files: one for a clip, and a board's for a long recording."""

from dataclasses import dataclass

import numpy as np

from host_tools.data.sounds import Sounds, read_sounds
from host_tools.data.stacks import Stack
from host_tools.graph.quantising.losses import Results
from host_tools.models import AnyModel
from host_tools.notes import Notes
from host_tools.progress import Progress, quietly
from host_tools.sound.hearing import Heard, Hearing
from host_tools.train.results import run
from host_tools.train.sounds import labelled_sounds, unheard
from micronn_sound_sliding import Once


@dataclass(frozen=True)
class Answers:
    """Each array has a row for each answer. `files` has places among the `sounds`."""

    sounds: Sounds
    files: np.ndarray
    seconds: np.ndarray  # its start and its end
    x: np.ndarray
    results: Results
    are_clips: bool


def answers_for(
    model: AnyModel, data: object, is_scored: bool = False, progress: Progress = quietly
) -> Answers:
    """If it `is_scored`, a recording's faint sounds are not taken for its label."""
    sounds = _sounds_for(model, data, is_scored)
    hearing, files = Hearing(Notes.of(model)), list(range(len(sounds.wavs)))
    is_clip = np.array([hearing.is_clip(wav.samples) for wav in sounds.wavs])
    if is_scored and hearing.is_separate:
        heard = labelled_sounds(hearing, sounds, files)
    else:
        heard = {}
        for at in files:
            progress(at / len(files))
            heard[at] = hearing.all_of(sounds.wavs[at].samples)
            if hearing.recipe.get("once") and not is_clip[at] and heard[at]:
                heard[at] = _words(model, hearing, heard[at])
        sounds.remarks.extend(unheard(sounds, [at for at in files if not heard[at]]))
    every = [each for at in files for each in heard[at]]
    x = np.array([each.features for each in every], float).reshape(-1, model.sizes[0])
    results = run(model, x if len(x) else np.zeros((1, model.sizes[0])))
    return Answers(
        sounds=sounds,
        files=np.repeat(files, [len(heard[at]) for at in files]),
        seconds=np.reshape([(e.start, e.stop) for e in every], (-1, 2)) / hearing.front_end.rate,
        x=x,
        results=Results(results.outputs[: len(x)], results.classes[: len(x)]),
        are_clips=bool(is_clip.all()),
    )


def sound_stack(model: AnyModel, data: object) -> Stack:
    """The model's inputs for every sound or window, with the labels of a set of clips."""
    sounds, hearing = _sounds_for(model, data), Hearing(Notes.of(model))
    rows = [heard.features for wav in sounds.wavs for heard in hearing.all_of(wav.samples)]
    if not rows:
        raise ValueError(unheard(sounds, list(range(len(sounds.wavs))))[0])
    labels = sounds.naming.labels if len(rows) == len(sounds.wavs) else None
    answers = np.array(labels, object) if labels and all(labels) else None
    return Stack("the sounds", np.array(rows, float), answers, remarks=sounds.remarks)


def _sounds_for(model: AnyModel, data: object, needs_labels: bool = False) -> Sounds:
    rate = Hearing(Notes.of(model)).front_end.rate
    return read_sounds(data, rate, model.labels or (), needs_labels)


def _words(model: AnyModel, hearing: Hearing, windows: list[Heard]) -> list[Heard]:
    """The windows at which a board reports a word."""
    results = run(model, np.array([window.features for window in windows], float))
    outputs, least = results.outputs, hearing.recipe.get("confidence")
    chances = np.hstack([outputs, 1 - outputs] if outputs.shape[1] == 1 else [outputs]).max(axis=1)
    once, labels = Once(hearing.recipe), model.labels or []
    return [
        window
        for window, code, chance in zip(windows, results.classes, chances, strict=True)
        if once.passes("unknown" if least and chance < least else labels[code])
    ]
