"""The program with a compiled learner, unchanged, on the files that deploy would send."""

import shutil

import pytest

pytest.importorskip("mpy_cross")
pytest.importorskip("numpy")

from runtimes import ROOT

import micronn
from host_tools.board.flavours import flavours
from host_tools.board.package import for_replay, package, sources
from host_tools.board.payloads import module_source
from host_tools.learners import board_form

KNOWN = {"setosa": "51 35 14 2", "versicolor": "57 28 41 13", "virginica": "72 32 60 20"}
DWARFS = ["31 42 40 4", "29 44 42 5", "33 41 39 3", "30 43 43 4", "32 45 41 5"]
TYPING = """
lines = {lines!r}
def typed(prompt):
    if not lines:
        raise EOFError
    return lines.pop(0)
try:
    exec(open("main.py").read(), {{"input": typed}})
except EOFError:
    pass
"""


def install(runtime, folder):
    model = board_form(ROOT / "firmware/iris/iris.unn", None, compiled=True, learn=True, room=2)
    flavour = flavours(runtime.mpy)[0]
    module = flavour.file("iris", module_source(model, flavour, learn=True))
    add_ons = (
        package(name, text, flavour.mpy) for name, text in sources(for_replay(model)).items()
    )
    for name, data in (module.name, module.data), *add_ons:
        (folder / name).write_bytes(data)
    model.save(folder / "iris.unn")
    shutil.copy(ROOT / "firmware/iris_teach/main.py", folder)
    return lambda *lines: runtime.run(TYPING.format(lines=list(lines)), folder).splitlines()


def test_a_new_species_is_learnt_and_outlasts_a_reset(runtime, tmp_path, iris):
    boot = install(runtime, tmp_path)
    lessons = [f"{lengths} {species}" for species, lengths in KNOWN.items()]
    lines = boot(*lessons, *(f"{lengths} dwarf iris" for lengths in DWARFS))
    assert lines[0] == "I know setosa, versicolor, virginica"
    assert lines.count("new class: dwarf iris") == 1
    assert sum(line.startswith("saved") for line in lines) == 8

    greeting, *answers = boot(*KNOWN.values(), "31 43 41 4")
    assert greeting == "I know setosa, versicolor, virginica, dwarf iris"
    assert answers == [*KNOWN, "dwarf iris"]
    assert micronn.load(tmp_path / "iris.unn").score(*iris[2:]) >= 0.9


def test_a_capital_makes_no_new_species(unix, tmp_path):
    *_, answer = install(unix, tmp_path)(
        *(f"{lengths} {species.title()}" for species, lengths in KNOWN.items()), KNOWN["setosa"]
    )
    assert answer == "setosa"
    assert micronn.load(tmp_path / "iris.unn").steps
    assert micronn.load(tmp_path / "iris.unn").labels == list(KNOWN)


def test_a_bad_line_changes_nothing(unix, tmp_path):
    boot = install(unix, tmp_path)
    checkpoint = (tmp_path / "iris.unn").read_bytes()
    _, *errors, answer = boot("", "51 35 14", "51 35 14 rose", "a b c d rose", KNOWN["setosa"])
    assert [line[:6] for line in errors] == ["error:"] * 4
    assert answer == "setosa"
    assert (tmp_path / "iris.unn").read_bytes() == checkpoint
