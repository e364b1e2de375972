"""From labelled WAV files to samples, each with copies in other noise and at other speeds."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from host_tools.data.archives import shown
from host_tools.data.cells import counted, listed, name_key, tidy
from host_tools.data.groups import of_one_person
from host_tools.data.naming import are_spread, part_of_names, people_remarks
from host_tools.data.samples import MAX_CLASSES, Column, Label, Samples, typed
from host_tools.data.sounds import Sounds, read_sounds
from host_tools.data.sources import split_remarks
from host_tools.notes import Notes
from host_tools.progress import Progress
from host_tools.sound.hearing import Heard, Hearing
from host_tools.sound.wav import in_16_bits
from host_tools.train import sound_recipes as recipes

_VERSIONS = 15000  # of all the sounds together, which sets the time that training takes
_FEWEST_COPIES, _MOST_COPIES = 1, 24
_MOST_WINDOWS = 2400
_SPEEDS = 37, 44  # in 40ths
_NOISE = {"separate": (8, 50), "steady": (15, 50)}  # decibels below the sound
_GAIN = 12  # decibels either way, for a steady sound
_PAUSE = 0.2  # seconds of noise on each side of a separate sound
_SERIAL, _MOST_SERIALS = re.compile(r"\d{5}"), 10  # a few such labels may be speeds or pitches
_TOOK_AS_STEADY = (
    "Took the sounds to be steady: use --sound separate if each has a start and an end."
)


@dataclass(frozen=True)
class _Piece:
    """A sound, or a window."""

    file: int
    samples: np.ndarray
    features: np.ndarray


def sound_samples(
    data: object,
    target: Sequence[Column],
    group: Column | None,
    kind: str | None,
    seed: int,
    progress: Progress,
) -> tuple[Samples, list[str]]:
    """What to learn, and remarks. `kind` is told from the recordings unless it is given."""
    if kind not in (None, *recipes.KINDS):
        raise ValueError(f"--sound must be {' or '.join(recipes.KINDS)}, not {kind!r}")
    sounds = read_sounds(data, needs_labels=not target, progress=lambda share: progress(share / 10))
    sounds.remarks.extend(split_remarks(list(map(shown, sounds.paths))))
    classes, labels = _classes(names_of(sounds, target))
    notes, pieces = _listen(sounds, classes, labels, kind)
    files = np.array([piece.file for piece in pieces], int)
    if lacking := [label for code, label in enumerate(labels) if code not in classes[files]]:
        raise ValueError(
            f"found no {notes.sound['kind']} sound of {listed(lacking)}: record some more"
            + ", or use --sound steady" * (notes.sound["kind"] == "separate")
        )
    groups, notes.group = _groups(sounds, group, classes, files)
    x = np.array([piece.features for piece in pieces], float)
    copies = _copies(Hearing(notes), pieces, seed, lambda share: progress(0.1 + 0.9 * share))
    samples = Samples(x, classes[files], labels, groups, notes, np.arange(len(x)), copies=copies)
    lone = of_one_person(samples, groups) if notes.group == "person" else []
    return samples, sounds.remarks + lone


def hidden_for(samples: Samples) -> list[int]:
    return [int(np.clip(8 * len(samples.labels or ()), 32, 64))]


def names_of(sounds: Sounds, target: Sequence[Column]) -> list[str]:
    """Each file's label."""
    if len(target) > 1:
        raise ValueError(f"a classifier has one target, not {len(target)}")
    if target:
        return _part(sounds, target[0], "--target")
    if not sounds.naming.labels:
        raise ValueError(
            "the sounds have no labels: put each class in a folder of its own, "
            "or name the files like yes_1.wav and no_1.wav"
        )
    distinct = list(dict.fromkeys(sounds.naming.labels))
    if sum(bool(_SERIAL.search(label)) for label in distinct) > _MOST_SERIALS:
        raise ValueError(
            f"the names give labels like {listed(distinct, 2)}, which look like serial numbers: "
            "say which part of a name is its label, as --target word4 does for 1-100032-A-0.wav"
        )
    sounds.remarks.append(sounds.naming.label_remark)
    return sounds.naming.labels


def _part(sounds: Sounds, part: Column, option: str) -> list[str]:
    is_person = name_key(part) == "person"
    names = sounds.naming.people if is_person else part_of_names(sounds.paths, str(part))
    if not names or not all(names):
        raise ValueError(
            f"{option} takes a part that every sound's name has, not {tidy(str(part))!r}: "
            "folder, name, person, word1, word2 and so on"
        )
    return names


def _classes(names: list[str]) -> tuple[np.ndarray, list[Label]]:
    spellings = {name_key(name): name for name in reversed(names)}
    if not 2 <= len(spellings) <= MAX_CLASSES:
        raise ValueError(f"a classifier needs 2 to {MAX_CLASSES:,} labels, not {len(spellings):,}")
    label_of = dict(zip(spellings, typed(list(spellings.values())), strict=True))
    labels = sorted(label_of.values())
    return np.array([labels.index(label_of[name_key(name)]) for name in names]), labels


def _listen(
    sounds: Sounds, classes: np.ndarray, labels: list[Label], kind: str | None
) -> tuple[Notes, list[_Piece]]:
    rate, recordings = sounds.wavs[0].rate, [wav.samples for wav in sounds.wavs]
    hearing = Hearing(notes := recipes.separate_notes(rate))
    is_steady = np.array(
        [
            recipes.are_steady(hearing, [recordings[at] for at in np.flatnonzero(classes == code)])
            for code in range(len(labels))
        ]
    )
    is_mostly_steady = is_steady.sum() >= max(2, len(labels) / 2)
    if kind == "steady" or (is_mostly_steady and not kind):
        notes = recipes.steady_notes(rate, list(map(len, recordings)))
        sounds.remarks.extend([_TOOK_AS_STEADY] * (not kind))
        return notes, _windows(Hearing(notes), recordings, classes, sounds.remarks)

    is_noise = (is_steady & ~is_steady.all())[classes]
    pieces = _separate(hearing, sounds, np.flatnonzero(~is_noise).tolist())
    if not pieces:
        return notes, pieces
    lengths = [len(piece.samples) for piece in pieces]
    if is_noise.any():
        noises = [labels[code] for code in np.flatnonzero(is_steady)]
        sounds.remarks.append(f"Cut the steady sound of {listed(noises)} into pieces.")
        size, usual = int(np.median(lengths)), len(pieces) // (len(labels) - len(noises))
        for code in np.flatnonzero(is_steady):
            pieces += _cut(hearing, recordings, np.flatnonzero(classes == code), size, 2 * usual)
    return recipes.fitted_to(notes, lengths), pieces


def _separate(hearing: Hearing, sounds: Sounds, files: list[int]) -> list[_Piece]:
    found = labelled_sounds(hearing, sounds, files)
    if long := [at for at in files if not hearing.is_clip(sounds.wavs[at].samples)]:
        count = sum(len(found[at]) for at in long)
        sounds.remarks.append(
            f"Found {counted(count, 'separate sound')} in {counted(len(long), 'long recording')}."
        )
    return [
        _Piece(at, sounds.wavs[at].samples[heard.start : heard.stop], heard.features)
        for at in files
        for heard in found[at]
    ]


def labelled_sounds(hearing: Hearing, sounds: Sounds, files: list[int]) -> dict[int, list[Heard]]:
    """What stands for the label of each of these files. The remarks count what does not."""
    hearing.ear.overlong = 0
    every = {at: hearing.all_of(sounds.wavs[at].samples) for at in files}
    if overlong := hearing.ear.overlong:
        sounds.remarks.append(
            f"Left out {counted(overlong, 'sound')} too long for a board to answer: "
            "pause between words, and keep the background even."
        )
    kept = {at: recipes.without_faint(sounds.wavs[at].samples, every[at]) for at in files}
    if faint := sum(len(every[at]) - len(kept[at]) for at in files):
        sounds.remarks.append(f"Left out {counted(faint, 'sound')} far fainter than the others.")
    sounds.remarks.extend(unheard(sounds, [at for at in files if not kept[at]]))
    return kept


def unheard(sounds: Sounds, files: list[int]) -> list[str]:
    first = shown(sounds.paths[files[0]]) if files else ""
    return [f"Heard nothing in {counted(len(files), 'file')} (first: {first})."] * bool(files)


def _windows(
    hearing: Hearing, recordings: list[np.ndarray], classes: np.ndarray, remarks: list[str]
) -> list[_Piece]:
    size, codes = hearing.samples_in(hearing.recipe["frames"]), np.unique(classes)
    if short := sum(len(samples) < size for samples in recordings):
        remarks.append(f"Left out {counted(short, 'file')} shorter than a window.")
    most = max(_MOST_WINDOWS // len(codes), 50)
    each = (_cut(hearing, recordings, np.flatnonzero(classes == c), size, most) for c in codes)
    pieces = [piece for own in each for piece in own]
    if (room := sum(len(samples) // size for samples in recordings)) > len(pieces):
        remarks.append(f"Took {len(pieces):,} of {room:,} windows, evenly spread.")
    return pieces


def _cut(
    hearing: Hearing, recordings: list[np.ndarray], files: np.ndarray, size: int, most: int
) -> Iterator[_Piece]:
    """Pieces that do not overlap, spread over the files."""
    places = [(at, n * size) for at in files.tolist() for n in range(len(recordings[at]) // size)]
    for place in np.linspace(0, len(places) - 1, min(most, len(places))).round().astype(int):
        at, start = places[place]
        samples = recordings[at][start : start + size]
        yield _Piece(at, samples, hearing.clip(samples).features)


def _groups(
    sounds: Sounds, group: Column | None, classes: np.ndarray, files: np.ndarray
) -> tuple[np.ndarray, str]:
    """People, or else recordings."""
    people = sounds.naming.people
    if group is None and people and are_spread(people, classes.tolist()):
        sounds.remarks.extend(people_remarks(sorted(set(people)), sounds.naming.people_from))
        group = "person"
    if group is not None and name_key(group) not in ("recording", "file"):
        codes = np.unique(_part(sounds, group, "--group"), return_inverse=True)[1]
        return codes[files], str(group)
    first: dict[bytes, int] = {}  # a file that was copied is still one recording
    digests = (hashlib.sha256(wav.samples.tobytes()).digest() for wav in sounds.wavs)
    return np.array([first.setdefault(key, at) for at, key in enumerate(digests)])[files], ""


def _copies(hearing: Hearing, pieces: list[_Piece], seed: int, progress: Progress) -> np.ndarray:
    """[piece, copy, input]"""
    seconds = np.mean([len(piece.samples) for piece in pieces]) / hearing.front_end.rate
    versions = _VERSIONS / max(2 * seconds, 1) / (1 if hearing.is_separate else 2)
    count = int(np.clip(versions // len(pieces), _FEWEST_COPIES, _MOST_COPIES))
    random = np.random.default_rng(seed)
    copies = np.empty((len(pieces), count, len(pieces[0].features)))
    for at, piece in enumerate(pieces):
        progress(at / len(pieces))
        for copy in copies[at]:
            copy[:] = hearing.clip(_varied(hearing, piece.samples, random)).features
    return copies


def _varied(hearing: Hearing, samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A steady sound keeps its speed, for its pitch may be its label."""
    from scipy.signal import lfilter, resample_poly  # which is slow to load

    sound = samples - samples.mean()
    if hearing.is_separate:
        sound = resample_poly(sound, int(random.integers(*_SPEEDS)), 40)
        loudness, pause = sound.std(), round(_PAUSE * hearing.front_end.rate)
        sound = np.pad(sound, (pause + int(random.integers(hearing.front_end.hop)), pause))
    else:
        sound *= 10 ** (random.uniform(-_GAIN, _GAIN) / 20)
        loudness = sound.std()
    noise = lfilter([1], [1, -random.uniform(0, 0.95)], random.normal(size=len(sound)))
    below = random.uniform(*_NOISE[hearing.recipe["kind"]])
    return in_16_bits(sound + noise * loudness / noise.std() * 10 ** (-below / 20))
