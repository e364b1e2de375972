"""The WAV files that paths and folders stand for, with their labels and their people."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from host_tools.data.archives import shown
from host_tools.data.cells import counted
from host_tools.data.folders import TABLE_SUFFIXES, ending_in, list_files, outnumber
from host_tools.data.naming import Naming, naming_of
from host_tools.progress import Progress, quietly
from host_tools.sound.wav import SUFFIXES, Wav, read_wav

MOST_HOURS = 8
HIGHEST_RATE_TO_LEARN = 16000
_LEAST_SECONDS, _LEAST_SWING = 0.02, 64


@dataclass(frozen=True)
class Sounds:
    paths: list[Path]
    wavs: list[Wav]
    naming: Naming
    remarks: list[str]


def are_sounds(data: object) -> bool:
    """Whether the data is WAV files, and not mostly tables."""
    files = list_files(data, SUFFIXES + TABLE_SUFFIXES).paths
    sounds = ending_in(SUFFIXES, files)
    return outnumber(sounds, list({*files} - {*sounds}))


def read_sounds(
    data: object,
    rate: int | None = None,
    known: Sequence[str | int] = (),
    needs_labels: bool = False,
    progress: Progress = quietly,
) -> Sounds:
    """All at `rate`. By default that is 16 or 8 kHz, whichever every file can give."""
    listing = list_files(data, SUFFIXES)
    if not (files := ending_in(SUFFIXES, listing.paths)):
        raise ValueError("a sound model takes WAV files, or folders of them")
    remarks = listing.remarks
    if needs_labels and "" in (labels := naming_of(files, known).labels or []):
        first = shown(files[labels.index("")])
        lacking = f"{counted(labels.count(''), 'file')} with no label, or several (first: {first})"
        if not (files := [file for file, label in zip(files, labels, strict=True) if label]):
            raise ValueError(f"there is nothing but {lacking}")
        remarks.append(f"Left out {lacking}.")
    wavs: dict[Path, Wav] = {}
    faults, rates, seconds = [], [], 0.0
    for done, path in enumerate(files):
        progress(done / len(files))
        try:
            wav = _audible(read_wav(path), rate is None)
        except ValueError as error:
            faults.append(f"{shown(path)}: {error}")
            continue
        if (seconds := seconds + wav.seconds) > 3600 * MOST_HOURS:
            raise ValueError(f"the files hold over {MOST_HOURS} hours of sound: give fewer of them")
        rates.append(wav.rate)
        wavs[path] = wav.at_rate(rate or min(wav.rate, HIGHEST_RATE_TO_LEARN))
    if not wavs:
        raise ValueError(f"cannot use {faults[0]}")
    if faults:
        remarks.append(f"Left out {counted(len(faults), 'file')} (first: {faults[0]}).")
    rate = rate or next(r for r in (HIGHEST_RATE_TO_LEARN, 8000, min(rates)) if r <= min(rates))
    if others := [own for own in rates if own != rate]:
        remarks.append(f"Resampled {counted(len(others), 'file')} to {rate:,} Hz.")
    if lower := [own for own in others if own < rate]:
        remarks.append(f"Of those, {len(lower):,} had a lower rate, and may lack the high notes.")
    if faint := [path for path, wav in wavs.items() if _is_faint(wav)]:
        remarks.append(
            f"A board hears 16 bits, which keep little of {counted(len(faint), 'file')} at "
            f"60 dB or more below full scale (first: {shown(faint[0])}). Record with more gain."
        )
    paths = list(wavs)
    return Sounds(paths, [w.at_rate(rate) for w in wavs.values()], naming_of(paths, known), remarks)


def _is_faint(wav: Wav) -> bool:
    return 0 < int(wav.samples.max()) - int(wav.samples.min()) < _LEAST_SWING


def _audible(wav: Wav, is_to_learn: bool) -> Wav:
    if wav.seconds < _LEAST_SECONDS:
        raise ValueError(f"it lasts under {1000 * _LEAST_SECONDS:.0f} ms")
    if is_to_learn and wav.samples.min() == wav.samples.max():
        raise ValueError("it is silent")
    return wav
