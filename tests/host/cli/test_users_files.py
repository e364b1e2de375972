"""No command costs the user a file, loses a Ctrl-C, or passes on a terminal's escape codes."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from compiler_cases import small

for module in ("typer", "numpy", "mpremote", "mpy_cross"):
    pytest.importorskip(module)

import micronn  # noqa: E402
from host_tools import files, ownership  # noqa: E402
from host_tools.cli import main  # noqa: E402
from host_tools.compiler import export  # noqa: E402
from host_tools.compiler.module import compile_model  # noqa: E402
from host_tools.compiler.mpy import compile_mpy  # noqa: E402
from host_tools.models import model_bytes  # noqa: E402
from micronn_sense import learn_normal  # noqa: E402

PROGRAM = "import iris\nprint(iris.forward_fixed([1]))\n"
ESCAPE = "\x1b]0;title\x07\x9b2J"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds the models a.unn and b.unn, and a table."""
    monkeypatch.chdir(tmp_path)
    small(seed=1).save("a.unn")
    small(seed=2).save("b.unn")
    Path("t.csv").write_text("a,label\n" + "".join(f"{i * 7 % 40},{i % 2}\n" for i in range(40)))
    return lambda command: (main(command.split()), *capsys.readouterr())


def learnt(how):
    model = small()
    if how == "float":
        model = micronn.Network([1, 2]).fit([[0], [9]], [0, 1], steps=1)
    elif how == "integer":
        model.learn([1, 2, 3, 4], 1)
    elif how == "replay":
        pytest.importorskip("micronn_replay").Replay(model)
    else:
        model = learn_normal(iter([i % 7, i % 5] for i in range(40)).__next__, answers=20)
    return model_bytes(model)


@pytest.mark.parametrize(
    ("command", "contents"),
    [
        ("export a.unn -o main.py", PROGRAM.encode),
        ("export a.unn -o model.mpy", lambda: compile_mpy("model", PROGRAM)),
        ("engine --form float -o main.py", PROGRAM.encode),
        ("engine --form float -o main.mpy", lambda: compile_mpy("main", PROGRAM)),
        ("export a.unn -o out.unn", lambda: b"notes to self"),
        ("export a.unn -o out.unn", lambda: b"\x89UNN\xff" + model_bytes(small())[5:]),
        ("export a.unn -o out.unn", lambda: learnt("float")),
        ("export a.unn -o out.unn", lambda: learnt("integer")),
        ("export a.unn -o out.unn", lambda: learnt("replay")),
        ("export a.unn -o out.unn", lambda: learnt("normal")),
        ("train t.csv --hidden 2 -o out.unn", lambda: learnt("integer")),
    ],
)
def test_a_users_file_yields_only_to_force(cli, command, contents):
    path, contents = Path(command.split()[-1]), contents()
    path.write_bytes(contents)
    status, _, error = cli(command)
    assert (status, path.read_bytes()) == (1, contents)
    assert f"{path}, as it" in error
    assert "--force" in error
    assert cli(command + " --force")[0] == 0
    assert path.read_bytes() != contents
    assert cli(command)[0] == 0


def test_import_keeps_a_model_that_has_learnt(cli):
    Path("out.unn").write_bytes(learnt("float"))
    assert "has learnt" in cli("import model.onnx -o out.unn")[2]
    assert "has learnt" not in cli("import model.onnx -o out.unn --force")[2]


@pytest.mark.parametrize("output", ["out.unn", "out.py", "out.mpy", "out.mpy --arch armv6m"])
def test_an_earlier_output_is_replaced(cli, output):
    path = Path(output.split()[0])
    path.touch()
    assert cli(f"export a.unn -o {output}")[0] == 0
    first = path.read_bytes()
    if path.suffix == ".py":
        path.write_bytes(first.replace(b"\n", b"\r\n"))
    assert cli(f"export b.unn -o {output}")[0] == 0
    assert path.read_bytes() != first


def test_a_model_that_has_learnt_may_be_exported_twice(cli):
    Path("a.unn").write_bytes(learnt("integer"))
    assert [cli("export a.unn -o out.unn")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("is_sealed", [True, False], ids=["now", "earlier releases"])
@pytest.mark.parametrize("arch", [None, "armv7em", "xtensawin"])
def test_an_edit_makes_a_module_the_users(tmp_path, is_sealed, arch):
    source = compile_model(small(), arch)
    earlier = source.partition("\ndef predict(")[0] + "\npredict = forward\n"  # as those ended
    original = ownership.sealed(source).decode() if is_sealed else earlier
    edits = [
        original + "print(predict([1, 2, 3, 4]))\n",
        original + "# mine\n",
        "# mine\n" + original,
        original.replace("\nlabels = ", "\nLIMIT = 3\nlabels = "),
        *[original.replace("labels = [0", "labels = ['mine'")] * is_sealed,
    ]
    for text in original, *edits:
        (tmp_path / "m.py").write_text(text)
        reason = ownership.reason_to_keep(tmp_path / "m.py")
        assert bool(reason) == (text is not original), text[-80:]


@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf"])
def test_a_plot_is_told_from_the_users_picture(tmp_path, suffix):
    figure = pytest.importorskip("matplotlib.figure")
    path = tmp_path / f"picture{suffix}"
    for size, title, is_ours in (
        ((2, 2), "mine", 0),
        ((2, 2), ownership.PLOT_TITLE, 1),
        ((11, 4.5), "", 1),
    ):
        figure.Figure(figsize=size).savefig(path, dpi=120, metadata={"Title": title})
        assert (ownership.reason_to_keep(path) is None) == is_ours


def test_a_file_is_synced_before_it_replaces_the_old_one(tmp_path, monkeypatch):
    path, link, seen = tmp_path / "old", tmp_path / "link", []
    path.write_text("old")
    path.chmod(0o640)
    link.symlink_to(path)
    monkeypatch.setattr(os, "fsync", lambda f: seen.append((os.fstat(f).st_size, path.read_text())))
    with files.replacing(link) as temporary:
        temporary.write_text("newer")
    assert seen == [(5, "old")]
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (1, "newer", 0o640)


def under_a_bare_except():
    with suppress(BaseException):
        signal.raise_signal(signal.SIGINT)


def in_a_finaliser():
    class Doomed:
        def __del__(self):
            raise KeyboardInterrupt

    Doomed()


def as_another_error():
    under_a_bare_except()
    raise ImportError("initialization failed")


@pytest.mark.parametrize("swallow", [under_a_bare_except, in_a_finaliser, as_another_error])
def test_a_swallowed_ctrl_c_still_stops_a_command(cli, monkeypatch, request, swallow):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may have it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    old, hook = Path("b.unn").read_bytes(), sys.unraisablehook
    with monkeypatch.context() as patch:
        patch.setattr(export, "model_bytes", lambda model: swallow() or model_bytes(model))
        assert cli("export a.unn -o b.unn") == (130, "", "micronn: interrupted\n")
    assert Path("b.unn").read_bytes() == old
    assert (signal.getsignal(signal.SIGINT), sys.unraisablehook) == (
        signal.default_int_handler,
        hook,
    )
    assert cli("export a.unn -o b.unn")[0] == 0


def test_names_and_a_boards_words_reach_the_terminal_as_plain_text(cli, pty_board):
    name = f"{ESCAPE}.unn"
    Path(f"bad{name}").write_text("mine")
    Path("script.py").write_text(f"raise ValueError({ESCAPE!a})")
    device = pty_board()
    small().save(device.folder / name)
    commands = [
        f"export a.unn -o {name}",
        f"export a.unn -o bad{name}",
        f"inspect no{name}",
        f"pull --force --port {device.port}",
        f"record -o out.csv --label a --run script.py --port {device.port}",
    ]
    for command in commands:
        shown = "".join(cli(command)[1:])
        assert "title" in shown
        assert shown.replace("\n", "").isprintable(), command
