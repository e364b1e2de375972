"""`micronn demo`: iris from its table to a prediction with the heap locked."""

import shutil
import subprocess
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from host_tools.evaluation import evaluate
from host_tools.exporting import export
from host_tools.packaging import engine_source
from host_tools.reporting import describe_scores, describe_training
from host_tools.training import train


def demo() -> str:
    """Train on the bundled iris table, export the model, run it, and say what happened."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for file in "main.py", "iris.csv":
            (folder / file).write_bytes((files("firmware") / "iris" / file).read_bytes())
        (folder / "micronn.py").write_text(engine_source(), encoding="utf-8")
        training = train(folder / "iris.csv", "species", hidden=[6], holdout=0.4)
        export(training.model, folder / "iris.unn")
        return f"{describe_training(training)}\n\n{_run(folder)}"


def _run(folder: Path) -> str:
    if not (micropython := shutil.which("micropython")):
        scores = evaluate(folder / "iris.unn", folder / "iris.csv").scores
        return (
            "There is no micropython on PATH, so the model ran on CPython, for all the flowers:\n"
            + describe_scores(scores, "row")
        )
    done = subprocess.run([micropython, "main.py"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        cause = (done.stdout + done.stderr).strip().rpartition("\n")[2]
        raise OSError(f"{micropython} could not run the model: {cause}")
    heading = "The exported model ran on MicroPython, for all the flowers, with the heap locked:"
    return f"{heading}\n{done.stdout.strip()}"
