"""`micronn demo`: iris from its table to a prediction with the heap locked."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.datasets import load_iris

from host_tools.board.package import EVERY_FORM, path_of
from host_tools.cli.reports import describe_scores, describe_training
from host_tools.train.evaluation import evaluate
from host_tools.train.trainer import train
from micronn_integer import IntegerNetwork

_COLUMNS = "sepal_length_mm", "sepal_width_mm", "petal_length_mm", "petal_width_mm"


def demo() -> str:
    """Train on the iris flowers, run the integer form, and say what happened."""
    iris = load_iris()
    flowers = pd.DataFrame((10 * iris.data).round().astype(int), columns=_COLUMNS)
    flowers["species"] = iris.target_names[iris.target]
    training = train(flowers, "species", hidden=[6])
    caveat = "The next figure is of the flowers that the model learnt from."
    return f"{describe_training(training)}\n\n{caveat}\n{_run(training.integer_model, flowers)}"


def _run(model: IntegerNetwork, flowers: pd.DataFrame) -> str:
    if not (micropython := shutil.which("micropython")):
        return (
            "There is no micropython on PATH, so the model ran on CPython, for all the flowers:\n"
            + describe_scores(evaluate(model, flowers).scores, "row")
        )
    with TemporaryDirectory() as folder:
        for module in (*EVERY_FORM, "iris_demo"):
            shutil.copy(path_of(module), folder)
        model.save(Path(folder, "iris.unn"))
        flowers.to_json(Path(folder, "flowers.json"), orient="values")
        command = micropython, "iris_demo.py"
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        cause = (done.stdout + done.stderr).strip().rpartition("\n")[2]
        raise OSError(f"{micropython} could not run the model: {cause}")
    heading = "The exported model ran on MicroPython, for all the flowers, with the heap locked:"
    return f"{heading}\n{done.stdout.strip()}"
