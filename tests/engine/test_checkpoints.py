"""What a plain save and load leave after a power cut or a full disk, on real filesystems."""

import pytest
from learning_scripts import CPython, call

SMALL, LARGE = [4, 6, 3], [16, 24, 4]  # files of one block, and of three
FILESYSTEMS = ["VfsLfs2", "VfsLfs1", "VfsFat"]


@pytest.fixture(params=FILESYSTEMS)
def on_disk(request, runtime, flash):
    """Calls a function of power_cuts.py, for each runtime and each filesystem that it has."""
    if runtime.run(f"import os; print(hasattr(os, {request.param!r}))", flash) == "False\n":
        pytest.skip(f"this runtime has no {request.param}")

    def run(function, *arguments):
        return call(runtime, flash, f"power_cuts.{function}", request.param, *arguments)

    run.is_fat = request.param == "VfsFat"
    return run


def changes(outcomes):
    """What loads as the cut comes later, without repeats."""
    names = [outcome["loads"] for outcome in outcomes]
    return [name for i, name in enumerate(names) if names[i - 1 : i] != [name]]


@pytest.mark.parametrize("sizes", [SMALL, LARGE], ids=["small", "large"])
def test_a_cut_at_any_write_leaves_the_old_model_or_the_new(on_disk, sizes):
    for tear in ["dropped", "half"] + ["erased"] * (not on_disk.is_fat):
        outcomes = on_disk("one_cut", sizes, tear)
        assert changes(outcomes) == ["old", "new"]
        assert all(outcome["saves"] and not outcome["others"] for outcome in outcomes)
        # FAT has no journal, so the blocks of the file that was being written may stay taken.
        file_blocks = 1 if sizes == SMALL else 3
        assert max(outcome["leaked"] for outcome in outcomes) == on_disk.is_fat * file_blocks


def test_a_cut_in_the_first_save_leaves_no_model_or_the_new(on_disk):
    outcomes = on_disk("one_cut", LARGE, "half", True)
    assert changes(outcomes) == ["none", "new"]
    assert all(outcome["saves"] and not outcome["others"] for outcome in outcomes)


@pytest.mark.slow
def test_a_second_cut_in_the_next_save_never_goes_further_back(on_disk):
    counts = on_disk("two_cuts", LARGE if on_disk.is_fat else SMALL, "half")
    assert set(counts) == {
        (first, second, True) for first in ("old", "new") for second in (first, "newer")
    }


def test_a_full_disk_refuses_the_save_and_keeps_the_old_model(on_disk):
    outcomes = on_disk("full_disk", LARGE, 2)
    assert {(saves, loads) for _, saves, loads in outcomes} == {(2, "new"), (0, "old")}
    # Room for one more copy is enough: three blocks, and one for littlefs's own needs.
    assert all(saves for free, saves, _ in outcomes if free > 3)


@pytest.mark.parametrize(
    ("sizes", "cuts", "models_lost", "others_hurt"), [(SMALL, 13, 7, 11), (LARGE, 21, 13, 13)]
)
def test_what_fat_loses_when_a_cut_leaves_a_sector_erased(
    unix, flash, sizes, cuts, models_lost, others_hurt
):
    """The reference's figures. The sector is the directory, or the table of clusters."""
    outcomes = call(unix, flash, "power_cuts.one_cut", "VfsFat", sizes, "erased")[:-1]
    lost = [outcome for outcome in outcomes if outcome["loads"] == "none"]
    hurt = [outcome for outcome in outcomes if outcome["others"]]
    assert (len(outcomes), len(lost), len(hurt)) == (cuts, models_lost, others_hurt)
    assert all(outcome["others"] for outcome in lost), "the model alone is never lost"
    assert "mixed" not in changes(outcomes)


def test_training_resumes_exactly(runtime, flash):
    straight, resumed = call(runtime, flash, "lessons.resumed_fit")
    assert straight == resumed == call(CPython(), flash, "lessons.resumed_fit")[0]
