"""The `micronn` command."""

import csv
import io
import json
import subprocess
import sys

import pytest
from runtimes import ROOT

for module in ("typer", "sklearn", "pandas", "mpy_cross"):
    pytest.importorskip(module)

import host_tools  # noqa: E402
import micronn  # noqa: E402
from host_tools.cli import main  # noqa: E402

LABELS = ["=1+1", "NA", "[red]a, $b^$"]


@pytest.fixture
def cli(capsys):
    def cli(command):
        return main(command.split()), *capsys.readouterr()

    return cli


@pytest.fixture
def folder(tmp_path, monkeypatch, cli):
    """The working folder, with data.csv and the model.unn that was trained on it."""
    monkeypatch.chdir(tmp_path)
    rows = [[i % 3 * 10 + i % 7 / 4, i * 37 % 11, LABELS[i % 3]] for i in range(90)]
    with open("data.csv", "w", newline="") as file:
        csv.writer(file).writerows([["level", "noise", "state"], *rows])
    assert cli("train data.csv --target state --hidden 6,5 -o model.unn")[0] == 0
    return tmp_path


def test_train_reports_and_plots(folder, cli):
    image = pytest.importorskip("matplotlib.image")
    status, out, err = cli("train data.csv -o model.unn --plot fit.png")
    assert (status, err) == (0, "")
    for text in (
        "classification",
        "5-fold cross-validation",
        "100.0% against 100.0%",
        "of RAM",
        *LABELS,
    ):
        assert text in out
    assert image.imread("fit.png").std() > 0.05
    status, out, _ = cli("train data.csv --target level -o level.unn --plot fit.svg")
    assert "regression" in out and "worst error" in out
    assert "Residuals" in (folder / "fit.svg").read_text()


def test_export_then_predict_eval_and_inspect(folder, cli):
    assert cli("export model.unn --bits 8 -o small.unn")[0] == 0
    assert cli("export small.unn -o copy.unn")[0] == 0
    assert (folder / "copy.unn").read_bytes() == (folder / "small.unn").read_bytes()

    header, *rows = csv.reader(io.StringIO(cli("predict small.unn data.csv")[1]))
    assert header == ["prediction", "confidence"]
    assert [row[0] for row in rows] == ["'=1+1", *LABELS[1:]] * 30
    assert json.loads(cli("eval small.unn data.csv --json")[1])["accuracy"] == 1
    facts = json.loads(cli("inspect small.unn --json")[1])
    assert (facts["bits"], facts["sizes"], facts["parameters"]) == (8, [2, 6, 5, 3], 71)
    assert facts["model_flash"] == (folder / "small.unn").stat().st_size


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train data.csv", "Missing option"),
        ("train absent.csv -o model.unn", "absent.csv: No such file"),
        ("train data.csv --target colour -o model.unn", "no column 'colour'"),
        ("train data.csv --hidden 8,x -o model.unn", "like 16,8"),
        ("train data.csv --hidden 0 -o model.unn", "1 to 4096 units"),
        ("train data.csv --holdout 1 -o model.unn", "under 1"),
        ("train data.csv --task regress -o model.unn", "line 2, column 'state'"),
        ("train data.csv --group state -o model.unn", "no group can be held out"),
        ("train data.csv -o data.csv", "replace the input"),
        ("train data.csv -o model.unn --plot data.csv", "replace the input"),
        ("train data.csv -o absent/model.unn", "no folder"),
        ("export model.unn -o model.unn", "replace the input"),
        ("export model.unn -o data.csv", "must end in"),
        ("export model.unn --bits 4 -o out.unn", "8 or 16"),
        ("export small.unn --bits 16 -o out.unn", "already in 8-bit"),
        ("export raw.unn -o out.unn", "--calibrate"),
        ("predict data.csv model.unn", "not a micronn model"),
        ("eval model.unn data.csv --target noise", "the model's labels are"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(folder, cli, command, cause):
    host_tools.export("model.unn", "small.unn", bits=8)
    micronn.Network([2, 3]).save("raw.unn")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, out, err = cli(command)
    assert status and not out
    assert cause in err and err.count("\n") == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_inspect_needs_no_calibration(folder, cli):
    micronn.Network([2, 3]).save("raw.unn")
    assert "Not calibrated" in cli("inspect raw.unn")[1]


def test_ctrl_c(folder, cli, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(micronn, "load", interrupt)
    assert cli("inspect model.unn") == (130, "", "micronn: interrupted\n")


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


MAIN = "import sys; from host_tools.cli import main; "


def test_missing_extra_is_named_before_training(folder):
    script = MAIN + "sys.modules['matplotlib'] = None; sys.exit(main())"
    arguments = folder / "data.csv", "-o", folder / "new.unn", "--plot", folder / "fit.png"
    _, err = python(script, "train", *arguments).communicate()
    assert ".[plot]" in err and err.count("\n") == 1
    assert not (folder / "new.unn").exists()


def test_closed_pipe(folder):
    with python(
        MAIN + "sys.exit(main())", "predict", folder / "model.unn", folder / "data.csv"
    ) as run:
        run.stdout.close()
        assert run.stderr.read() == "micronn: the output was closed before its end\n"
    assert run.returncode == 141


def test_help_loads_nothing_heavy():
    out, _ = python(MAIN + "main(['--help']); print(*sys.modules)").communicate()
    assert "predict" in out
    assert not {"numpy", "pandas", "sklearn", "rich", "micronn_loader"} & set(out.split())


def test_no_module_hides_an_exported_function():
    modules = {path.stem for path in (ROOT / "host_tools").iterdir()}
    assert modules & set(host_tools.__all__) == {"train"}
    script = "import host_tools.train.scores; from host_tools import train; print(train.__name__)"
    assert python(script).communicate() == ("train\n", "")
    assert all(callable(getattr(host_tools, name)) for name in host_tools.__all__)
