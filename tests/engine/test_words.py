"""Rows with words, as a board encodes them."""

import json

import pytest

import micronn
from micronn_words import Words

WORDS = [[], ["east", "Far North", "süd"], [], ["dry", "wet"]]


def network(words=WORDS):
    net = micronn.Network([7, 4, 2], labels=["a", "b"], seed=1)
    net.notes = json.dumps({"words": words}, ensure_ascii=False)
    net.calibrate([[0] * 7, [30, 1, 1, 1, 9, 1, 1]])
    return net


def test_each_word_has_an_input_and_the_last_is_cleared():
    encode = Words(network()).encode
    assert encode([21.5, "süd", 3, "dry"]) == [21.5, 0, 0, 1, 3, 1, 0]
    assert encode((7, " far  NORTH\r\n", -1, "wet")) == [7, 0, 1, 0, -1, 0, 1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1, "west", 2, "dry"], r"row\[1\] is 'west', not one of \['east'"),
        ([1, "east", 2, 0], r"row\[3\] is 0"),
        (["east", "east", 2, "dry"], r"row\[0\] must be a number"),
        ([1, "east"], "4 values"),
        ("east", "4 values"),
    ],
)
def test_a_wrong_row_is_refused_and_leaves_no_trace(row, message):
    encode = Words(network()).encode
    encode([5, "süd", 5, "wet"])
    with pytest.raises(ValueError, match=message):
        encode(row)
    assert encode([1, "east", 2, "dry"]) == [1, 1, 0, 0, 2, 1, 0]


@pytest.mark.parametrize(("words", "message"), [([], "no words"), (WORDS[1:], "do not match")])
def test_a_model_without_the_right_words_is_refused(words, message):
    with pytest.raises(ValueError, match=message):
        Words(network(words))


ON_A_BOARD = """
import micronn, micropython
from micronn_words import Words

def answer(model, encode, rows):
    micropython.heap_lock()
    for row in rows:
        outputs = model.forward_fixed(encode(row))
    micropython.heap_unlock()
    print(list(outputs))

import compiled
rows = [[20, "east", 1, "wet"], [4, "".join(["s", "\\u00fcd"]), 8, "dry"]]
for model in micronn.load("net.unn"), compiled:
    answer(model, Words(model).encode, rows)
"""


def test_whole_numbers_and_words_allocate_nothing(runtime, flash):
    pytest.importorskip("numpy")
    from host_tools.compiler.module import compile_model

    model = network().quantize()
    model.save(flash / "net.unn")
    (flash / "compiled.py").write_text(compile_model(model))
    expected = str(list(model.forward_fixed([4, 0, 0, 1, 8, 1, 0])))
    assert runtime.run(ON_A_BOARD, flash).splitlines() == [expected] * 2
