"""Labels and people from the names of files and folders."""

from itertools import product

import pytest

from host_tools.data.folders import list_files
from host_tools.data.naming import naming_of, part_of_names


def grid(form, labels, people):
    """The files of each label by each person, twice, with the label and the person of each."""
    cases = list(product(labels.split(), people.split(), (1, 2)))
    files = [form.format(label=label, who=who, take=take) for label, who, take in cases]
    return files, [case[0] for case in cases], [case[1] for case in cases]


@pytest.mark.parametrize(
    ("form", "labels", "people", "labels_from", "people_from"),
    [
        ("d/{label}/{who}.txt", "ring wing", "person01 person02", "folders", "files"),
        ("d/{label}/{who}_{take}.txt", "ding dong", "xiu yweweler", "folders", "files"),
        ("d/{label}_{who}_{take}.wav", "0 1 2", "jackson yweweler", "files", "files"),
        ("d/{label}/{who}_nohash_{take}.wav", "yes cat", "0a7c2a8d 00176480", "folders", "files"),
        ("d/{who}/{label}.csv", "ding dong", "S01 S02", "files", "folders"),
        ("d/{who}/{label}/{take}.csv", "ding dong", "anna xiu", "folders", "folders"),
        ("d/{who}/{label}.csv", "walking sitting", "xiu yweweler", "files", "folders"),
        ("d/{label}_{who}_0{take}.csv", "walk swipe_left", "anna bob", "files", "files"),
        ("d/{who}-{label}-{take}.csv", "ding dong", "Anna Bob", "files", "files"),
        ("d/{label}_{who}_{take}.csv", "ding dong", "xiu ola ngozi uwe", "files", "files"),
        ("d/{label}_{take}/{who}.csv", "dws jog", "sub_1 sub_12", "folders", "files"),
        ("d/{who}/{label}_{who}_R0{take}.txt", "D01 F02", "SA01 SE01", "files", "folders"),
        ("d/{who}_{label}_trial{take}.csv", "fan1 off", "subject1 subject2", "files", "files"),
    ],
)
def test_labels_and_people(form, labels, people, labels_from, people_from):
    files, labels, people = grid(form, labels, people)
    naming = naming_of(files)
    assert (naming.labels, naming.people) == (labels, people)
    assert labels_from in naming.labels_from and people_from in naming.people_from
    assert naming_of(files[:1], known=labels).labels == labels[:1] or "folders" in labels_from


@pytest.mark.parametrize(
    ("firsts", "seconds"),
    [
        ("walk run", "fast slow"),
        ("swipe tilt", "left right up down"),
        ("fan pump", "normal faulty"),
        ("tap knock", "once twice"),
        ("table wall", "bang scratch"),
    ],
)
def test_a_label_may_have_two_words(firsts, seconds):
    files, firsts, seconds = grid("d/{label}_{who}_{take}.csv", firsts, seconds)
    naming = naming_of(files)
    assert (naming.labels, naming.people) == (list(map("{}_{}".format, firsts, seconds)), None)


@pytest.mark.parametrize(
    "labels", ["cat dog", "anna bob", "speaker1 speaker2", "dog_bark car_horn kettle siren"]
)
@pytest.mark.parametrize("form", ["{n}", "take_{n}", "IMG_{own}", "{own}-3-0", "x{own}f", "{n}/a"])
def test_a_folder_of_numbered_files_is_a_label_and_no_person(labels, form):
    cases = list(enumerate(product(labels.split(), (1, 2, 3))))
    naming = naming_of([f"{label}/{form.format(n=n, own=own)}.wav" for own, (label, n) in cases])
    assert (naming.labels, naming.people) == ([label for _, (label, _) in cases], None)


@pytest.mark.parametrize(
    ("files", "labels", "people"),
    [
        ("anna/1.wav anna/2.wav bob/1.wav", "anna anna bob", None),
        ("speaker1/a1.wav speaker2/a1.wav", "speaker1 speaker2", None),
        ("a1_nohash_0.wav b2_nohash_1.wav", None, "a1 b2"),
        ("fold1/up.csv fold2/down.csv", "up down", None),
        ("p1.csv p2.csv", "p1 p2", None),
        ("person1.csv person2.csv", None, "person1 person2"),
        ("walk_anna.csv run_anna.csv", "walk run", None),
        ("ill/p1.csv ill/p2.csv well/p3.csv well/p4.csv", "ill ill well well", "p1 p2 p3 p4"),
        ("up/user1.csv down/user2.csv", "up down", None),
        ("up/User_01.csv up/user2.csv", None, "User_01 user2"),
        ("a/user_01.csv a/user2.csv b/User1.csv b/user2.csv", "a a b b", "user_01 user2 " * 2),
        ("ax/in ax/up bee/in bee/up cup/in cup/up dog/in", "ax ax bee bee cup cup dog", None),
        ("fan_s1.csv fan_s2.csv off.csv", "fan_s1 fan_s2 off", None),
        ("walk_s1.csv walk_s2.csv run_s1.csv", "walk walk run", None),
        ("person/1.jpg non_person/1.jpg", "person non_person", None),
    ],
)
def test_names_that_only_seem_to_be_of_one_kind(files, labels, people):
    naming = naming_of(files.split())
    assert naming.labels == (labels and labels.split())
    assert naming.people == (people and people.split())


def test_files_that_name_nobody_are_each_a_person():
    files, labels, people = grid(
        "{label}/output_{label}_{who}.txt", "ring wing", "hyw liucx tangsy"
    )
    naming = naming_of([*files, "negative/output_negative_1.txt", "negative/output_negative_2.txt"])
    assert naming.labels == [*labels, "negative", "negative"]
    assert naming.people == [*people, "output_negative_1", "output_negative_2"]


def test_parts_of_names():
    files = ["d/lab/up/a_b_1.csv", "d/home/down/c-d-2.csv"]
    parts = {"folder": "up down", "folder1": "lab home", "name": "a_b c-d", "Word2": "b d"}
    assert all(part_of_names(files, part) == parts[part].split() for part in parts)
    assert part_of_names(files, "word4") is part_of_names(files, "speed") is None


def test_a_listing_counts_what_it_passes_over(tmp_path):
    names = "10.WAV 9.wav LICENSE a/README.md my_readme.en.txt a.png .DS_Store licence_plate.wav"
    for name in names.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    listing = list_files(tmp_path, (".wav",))
    assert [path.name for path in listing.paths] == ["9.wav", "10.WAV", "licence_plate.wav"]
    assert "3 README or licence files" in listing.remarks[0] and "1 other" in listing.remarks[1]
    assert list_files([tmp_path / "LICENSE", tmp_path / "a.png"]).paths == [tmp_path / "a.png"]
