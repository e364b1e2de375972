"""The labels and the people that the names of files and folders give."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from host_tools.data.archives import shown
from host_tools.data.cells import counted, listed, name_key, tidy
from host_tools.data.edge_impulse import Span, is_unlabelled, listed_labels
from host_tools.data.vocabulary import is_action, is_common, is_given_name

_TAKE_NUMBER = re.compile(
    r"[-_ .(]*((take|rec|trial|sample)[-_ ]?|(?<=[-_ ])([tTrR]|rep|session))?\d[-_ .()\dTZ]*$"
)
# Names that tell when, or by whom, a file was made, and not what it shows.
_NO_LABEL = re.compile(
    r"((data(set)?|log(ger)?|file|part|chunk|batch|export|output|sample|reading|measurement|rec"
    r"|recording|capture|session|take|trial|person|subject|user|participant|day|week|month|year"
    r"|fold|sheet|table|train(ing)?|test(ing)?|val(id(ation)?)?|raw|csv|old|new)s?[-_ .]*)+[a-z]?"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?|(mon|tues|wednes|thurs|fri|satur|sun)day|\w+_nohash|"
)
_DATE = re.compile(r"[-_ .\dt]{6,}|(19|20)\d\d")
_NUMBERED_PERSON = re.compile(
    r"(?<![a-z])(?P<who>(person|sub(j(ect)?)?|user|participant|proband|speaker|spk|volunteer"
    r"|patient|actor)[-_ ]?\d+)|^(?P<hash>\w+?)_nohash[_\d]*",  # the second as in Speech Commands
    re.I,
)
_LETTERED_PERSON = re.compile(r"(?<![a-z\d])(?P<who>(s[ae]?|p|u)\d+)(?![a-z\d])", re.I)
_PART = re.compile(r"(folder|word)([1-9])|folder|name|file")
_LABEL_FILES = "Edge Impulse's label files"
_KEY = re.compile(r"(?<!\d)\.|\.(?=\d[0-9a-v]{7}\.ingestion)")
_SEPARATORS = "-_ "
_CROWD = 4  # so many unknown words, each under several labels, are taken for people
_FEW_PEOPLE = 5

Names = list[str]  # one for each file


@dataclass(frozen=True)
class Naming:
    """What each file shows, and who made it, where the names tell."""

    labels: Names | None = None  # empty for a file that Edge Impulse left unlabelled
    labels_from: str = ""  # such as "the folders' names"
    people: Names | None = None  # a file that names nobody stands for a person of its own
    people_from: str = ""
    spans: dict[int, list[Span]] = field(default_factory=dict)  # of files with several labels

    @property
    def is_listed(self) -> bool:
        return self.labels_from == _LABEL_FILES

    @property
    def label_remark(self) -> str:
        of_spans = [span.label for spans in self.spans.values() for span in spans]
        labels = list(filter(None, [*(self.labels or ()), *of_spans]))
        remark = f"Took the labels from {self.labels_from}: {_distinct(labels)}."
        lacking = (self.labels or []).count("") - len(self.spans)
        return remark + f" No label is given for {counted(lacking, 'file')}." * bool(lacking)


@dataclass(frozen=True)
class _Level:
    """The files' own names, or those of their folders at one depth."""

    names: Names
    place: str


def naming_of(files: Sequence[Path], known: Sequence[str | int] = ()) -> Naming:
    """Labels come from label files, or else from the first level of names that says anything.

    A name that is among a model's `known` labels comes before other names.
    """
    naming, given = _from_names(files, known), listed_labels(files)
    if naming.labels:
        pairs = zip(naming.labels, files, strict=True)
        labels = ["" if is_unlabelled(Path(file)) else label for label, file in pairs]
        naming = replace(naming, labels=labels)
    if not any(given.values()):
        return naming
    named = naming.labels or [tidy(_stem(Path(file))) for file in files]
    labellings = [given.get(index, name) for index, name in enumerate(named)]
    labels = [label if isinstance(label, str) else "" for label in labellings]
    spans = {index: label for index, label in given.items() if isinstance(label, list)}
    return replace(naming, labels=labels, labels_from=_LABEL_FILES, spans=spans)


def people_of(files: Sequence[Path]) -> Naming:
    """Only the people, for files that hold their own labels."""
    levels = _levels(_parts(files)[1])
    patterns = _NUMBERED_PERSON, _LETTERED_PERSON
    found = [naming for pattern in patterns for naming in _with_numbered_people(levels, pattern)]
    for level, end in product(levels, (-1, 0)):
        naming = Naming(people=_spelled_alike(_end_words(level, end)), people_from=level.place)
        found += [naming] * _has_given_names(naming)
    return next((Naming(people=n.people, people_from=n.people_from) for n in found), Naming())


def part_of_names(files: Sequence[Path], part: str) -> Names | None:
    """What --target or --group means by file, name, folder, folder2 or word2, or else None."""
    if not (match := _PART.fullmatch(name_key(part))):
        return None
    if match[0] == "file":
        return [shown(Path(file)) for file in files]
    if match[0] == "folder":
        return [tidy(Path(os.path.abspath(file)).parent.name) for file in files]
    if match[0] == "name":
        return [_without_number(tidy(_stem(Path(file)))) for file in files]
    pieces = [own[:-1] if match[1] == "folder" else _words(own[-1]) for own in _parts(files)[1]]
    at = int(match[2]) - 1
    names = [tidy(own[at]) if at < len(own) else "" for own in pieces]
    return names if any(names) else None


def people_remarks(people: Sequence[str], place: str) -> list[str]:
    """What a report says when these people, found in `place`, are held out."""
    count = len(set(people))
    remarks = [
        f"Took {place} to show {count:,} people: {_distinct(people, 3)}. Each is held out whole, "
        "unless you give --group recording."
    ]
    if count < _FEW_PEOPLE:
        remarks.append(
            f"With {count} people, the score is only a rough guide to a new person. "
            "It does not tell how the model does for these people."
        )
    return remarks


def are_spread(people: Sequence[object], labels: Sequence[object] | None) -> bool:
    """Whether people can be held out: most labels are from more than one of them."""
    pairs = set(zip(people, labels or [""] * len(people), strict=True))
    counts = Counter(label for _, label in pairs).values()
    return 2 * sum(count > 1 for count in counts) > len(counts)


def _from_names(files: Sequence[Path], known: Sequence[str | int]) -> Naming:
    root, parts = _parts(files)
    levels = _levels(parts)
    of_folders = _labelled(levels[:-1]).labels
    readings = (naming for naming in _with_people(levels) if _is_likely(naming, of_folders))
    naming = next(readings, None) or _labelled(levels)
    if naming.people and not are_spread(naming.people, naming.labels):
        naming = Naming(naming.labels, naming.labels_from)
    keys = set(map(name_key, known))
    if not keys or (naming.labels and keys.issuperset(map(name_key, naming.labels))):
        return naming
    found = [_first_known([*own, root.name], keys) for own in parts]
    if not any(found):
        return naming
    others = naming.labels or [own[0] for own in parts]
    labels = [label or tidy(other) for label, other in zip(found, others, strict=True)]
    is_in_file = any(_first_known(own[-1:], keys) for own in parts)
    return replace(naming, labels=labels, labels_from=_place(not is_in_file))


def _parts(files: Sequence[Path]) -> tuple[Path, list[list[str]]]:
    """The folder that holds them all, and each file's folders below that, then its own name."""
    paths = [Path(os.path.abspath(file)) for file in files]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    return root, [[*path.parts[len(root.parts) : -1], _stem(path)] for path in paths]


def _levels(parts: list[list[str]]) -> list[_Level]:
    return [_level(parts, depth) for depth in range(max(map(len, parts)))]


def _level(parts: list[list[str]], depth: int) -> _Level:
    names = [tidy(own[min(depth, len(own) - 1)]) for own in parts]
    return _Level(names, _place(2 * sum(depth < len(own) - 1 for own in parts) > len(parts)))


def _place(are_folders: bool) -> str:
    return "the folders' names" if are_folders else "the files' names"


def _labelled(levels: list[_Level]) -> Naming:
    for level in levels:
        if labels := _as_labels(level.names):
            return Naming(labels, level.place)
    return Naming()


def _with_people(levels: list[_Level]) -> Iterator[Naming]:
    """The readings of the names that find people in them, the surest first."""
    for pattern in _NUMBERED_PERSON, _LETTERED_PERSON:
        # Where there are no others, p1 and p2 may be the labels.
        found = _with_numbered_people(levels, pattern)
        yield from (naming for naming in found if naming.labels or not _labelled(levels).labels)
    guesses = [
        (naming, is_below)
        for depth in reversed(range(len(levels)))
        for naming, is_below in _with_named_people(levels, depth)
        if _are_crossed(naming)
    ]
    yield from (naming for naming, _ in guesses if _has_given_names(naming))
    yield from (naming for naming, is_below in guesses if _may_be_people(naming, is_below))


def _is_likely(naming: Naming, of_folders: Names | None) -> bool:
    """Whether a reading with people explains the names better than one without."""
    if not (people := naming.people) or not (labels := naming.labels):
        return True
    count, is_spread = len(set(people)), are_spread(people, labels)
    if (
        of_folders
        and of_folders != labels
        and len({*zip(people, of_folders, strict=True)}) == count
    ):
        # It takes the folders for people, which cat/1.jpg and anna/take_2.wav give no cause for.
        return is_spread and len({re.sub(r"\d+", "", label) for label in labels}) > 1
    # fan_s1, fan_s2 and off are three labels: nobody has two, and yet some would be merged.
    return is_spread or not len(set(labels)) < len({*zip(people, labels, strict=True)}) == count


def _with_numbered_people(levels: list[_Level], pattern: re.Pattern[str]) -> Iterator[Naming]:
    for level in levels:
        matches = [pattern.search(name) for name in level.names]
        if 3 * sum(map(bool, matches)) < 2 * len(matches):
            continue
        rest = [replace(v, names=[_without(pattern, name) for name in v.names]) for v in levels]
        people = [
            match[match.lastgroup or 0] if match else name
            for match, name in zip(matches, level.names, strict=True)
        ]
        yield replace(_labelled(rest), people=_spelled_alike(people), people_from=level.place)


def _with_named_people(levels: list[_Level], depth: int) -> Iterator[tuple[Naming, bool]]:
    """A level's last word, or its first, as the person, and whether the labels lie above it."""
    level = levels[depth]
    bare = [_without_number(name) for name in level.names]
    is_below = _labelled(levels[:depth]).labels is not None
    for end in -1, 0:
        people = _end_words(level, end)
        cut = str.removesuffix if end else str.removeprefix
        rest = [cut(name, who).strip(_SEPARATORS) for name, who in zip(bare, people, strict=True)]
        naming = _labelled([*levels[:depth], replace(level, names=rest), *levels[depth + 1 :]])
        if naming.labels:  # ring/output_ring_2 names nobody, unlike ring/output_ring_anna
            triples = zip(people, naming.labels, level.names, strict=True)
            people = _spelled_alike([name if who == label else who for who, label, name in triples])
            yield replace(naming, people=people, people_from=level.place), is_below


def _end_words(level: _Level, end: int) -> Names:
    return [(_words(_without_number(name)) or [""])[end] for name in level.names]


def _are_crossed(naming: Naming) -> bool:
    """Whether most of the people are under several labels, as the words of a label are not."""
    pairs = zip(naming.labels or (), naming.people or (), strict=True)
    named = [(label, who) for label, who in pairs if who.isalpha()]
    are_most = 2 * len(named) > len(naming.people or ())
    return are_most and are_spread([label for label, _ in named], [who for _, who in named])


def _named(naming: Naming) -> set[str]:
    return set(filter(str.isalpha, naming.people or ()))


def _has_given_names(naming: Naming) -> bool:
    people = _named(naming)
    return 4 * sum(map(is_given_name, people)) >= max(len(people), 1)


def _may_be_people(naming: Naming, is_below: bool) -> bool:
    people, labels = _named(naming), set(naming.labels or ())
    if len(people) < 2 or not all(map(_may_be_person, people)):
        return False
    are_whole_labels = 2 * sum(is_action(n) or n.isdecimal() for n in labels) > len(labels)
    # Many folders with the same names in them, as in kettle/near.wav, are more often classes.
    is_crowd = len(people) >= max(_CROWD, len(labels)) and naming.people_from == _place(False)
    return is_below or are_whole_labels or is_crowd


def _may_be_person(word: str) -> bool:
    is_word = len(word) > 1 and word.isalpha()
    return is_word and not is_common(word) and not _NO_LABEL.fullmatch(word.lower())


def _spelled_alike(people: Names) -> Names:
    """Subject_01 is subject1."""
    spellings: dict[str, str] = {}
    keys = (re.sub(r"[-_]|(?<!\d)0+(?=\d)", "", name_key(person)) for person in people)
    return [spellings.setdefault(key, person) for key, person in zip(keys, people, strict=True)]


def _stem(path: Path) -> str:
    """Edge Impulse puts a key after the label and a dot."""
    if path.suffix.lower() == ".json":
        return path.name.partition(".")[0]
    stem = (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem
    return _KEY.split(stem)[0] or stem


def _words(name: str) -> list[str]:
    return re.findall(f"[^{_SEPARATORS}]+", name)


def _without(pattern: re.Pattern[str], name: str) -> str:
    pieces = [name[: m.start()], name[m.end() :]] if (m := pattern.search(name)) else [name]
    return "_".join(filter(None, (piece.strip(_SEPARATORS) for piece in pieces)))


def _without_number(name: str) -> str:
    """walk_02 is a take of walk, and 7_02 of 7."""
    return _TAKE_NUMBER.sub("", name) or re.split(r"(?<=\d)[-_ ]", name)[0]


def _as_labels(names: Names) -> Names | None:
    bare = [_without_number(name) for name in names]
    if not all(names) or all(
        _NO_LABEL.fullmatch(b.lower()) or _DATE.fullmatch(n.lower())
        for b, n in zip(bare, names, strict=True)
    ):
        return None
    numbered = {name_key(b) for b, name in zip(bare, names, strict=True) if b != name}
    # fan1, fan2 and off are three labels, but fan1, fan2, off1 and off2 are two.
    are_takes = len(numbered) > 1 or bool(numbered & set(map(name_key, names)))
    labels = bare if are_takes else names
    return labels if len(set(map(name_key, labels))) > 1 else None


def _first_known(names: list[str], keys: set[str]) -> str | None:
    spellings = (spelling for name in names for spelling in _spellings(tidy(name)))
    return next((spelling for spelling in spellings if name_key(spelling) in keys), None)


def _spellings(name: str) -> Iterator[str]:
    """A name, then that name without its take, and without what may be a person."""
    yield from (name, _without_number(name))
    yield (bare := _without_number(_without(_LETTERED_PERSON, _without(_NUMBERED_PERSON, name))))
    first, *_, last = (_words(bare) or [""]) * 2
    if _may_be_person(last):
        yield bare.removesuffix(last).strip(_SEPARATORS)
    if is_given_name(first):
        yield bare.removeprefix(first).strip(_SEPARATORS)


def _distinct(names: Sequence[str] | None, most: int = 6) -> str:
    return listed(list({name_key(name): name for name in names or ()}.values()), most)
