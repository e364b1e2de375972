"""What the reports show of a model that anyone may have written."""

import re

import pytest

pytest.importorskip("rich")
pd = pytest.importorskip("pandas")

import micronn  # noqa: E402
from host_tools import inspect, predict  # noqa: E402
from host_tools.cli import reports  # noqa: E402
from host_tools.notes import Notes  # noqa: E402
from host_tools.train.scores import ClassScores  # noqa: E402

CODES = "\x1b]0;title\x07\x1b[2J\x9b1m\r\b\u202e"


def has_codes(text):
    return bool(re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text))


@pytest.mark.parametrize("labels", [[f"a{CODES}", "b\t\nc"], None])
def test_no_control_code_reaches_the_terminal(labels, capsys):
    net = micronn.Network([1, 2], output="softmax" if labels else "linear", labels=labels)
    net.notes = Notes(task=CODES, targets=[f"y{CODES}", "z"]).to_json()
    reports.write_predictions(predict(net, pd.DataFrame({"x": [-9, 9]})))
    written = capsys.readouterr().out
    assert written.count("\n") == 3
    scores = reports.describe_scores(ClassScores(2, 1, [CODES, "b"], [[1, 0], [0, 1]]), "row")
    assert not has_codes(written + scores + reports.describe_model(inspect(net)))


def test_the_words_of_an_input_are_shown():
    net = micronn.Network([3, 1])
    net.notes = Notes(columns=["speed", "ground"], words=[[], ["grass", f"sand{CODES}"]]).to_json()
    description = reports.describe_model(inspect(net))
    assert "Words of 'ground': 'grass', 'sand" in description
    assert not has_codes(description)
