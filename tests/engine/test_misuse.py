"""Calls that could give a wrong answer, or lose a file, give the right one or an exception."""

import collections
import os
import signal
import struct
import sys
import threading
import zlib
from functools import partial

import pytest

import micronn

LOW, HIGH = [10, 10], [90, 90]


@pytest.fixture(params=["float", 16, 8])
def model(request):
    net = micronn.Network([2, 6, 2]).fit([LOW, HIGH], ["low", "high"], steps=100)
    return net if request.param == "float" else net.quantize(bits=request.param)


@pytest.mark.parametrize(
    "x", ["12", {10: "a", 90: "b"}, {0: 90, 1: 90}, collections.OrderedDict({1: 1, 2: 2}), {1, 2}]
)
def test_text_a_dict_or_a_set_is_no_sample(model, x):
    for method in model.predict, model.forward:
        with pytest.raises(ValueError, match="x must be a sequence of numbers"):
            method(x)


def test_a_resized_inputs_is_refused_and_works_once_mended(runtime, flash):
    micronn.IntegerNetwork([2, 2], [(0, 99)] * 2).fit([LOW, HIGH], [0, 1], 50).save(flash / "m.unn")
    script = """
import micronn
from array import array
model = micronn.load("m.unn")
model.inputs.extend(array("i", [10] * 99))
model.outputs.extend(array("i", [10] * 99))
try:
    model.predict(model.inputs)
except ValueError as error:
    print(error)
model.inputs[:] = array("i", [90, 90])
print(model.predict(model.inputs), model.forward_fixed(model.inputs)[1] > 2048)
"""
    assert runtime.run(script, flash).splitlines() == [
        "x has 101 values, but 2 are needed",
        "1 True",
    ]


def interrupted(call, handler, line):
    """The result of a call, with the handler run once, before that many of its lines have."""
    lines = iter(range(10**6))

    def trace(frame, event, argument):
        if event == "line" and next(lines) == line:
            handler()
        return trace

    sys.settrace(trace)
    try:
        return call()
    finally:
        sys.settrace(None)


@pytest.mark.parametrize("method", ["predict", "forward"])
def test_a_handler_at_any_line_gets_and_leaves_the_right_answer(model, method):
    call, refused = getattr(model, method), []
    wanted, theirs = call(LOW), call(HIGH)

    def handler():
        try:
            assert call(HIGH) == theirs
        except RuntimeError as error:
            refused.append(error)

    for line in range(400):
        assert interrupted(lambda: call(LOW), handler, line) == wanted
    assert bool(refused) == (not model.bits)


def test_a_handler_that_predicts_leaves_the_probabilities_right():
    model = micronn.IntegerNetwork([2, 3], [(0, 99)] * 2)
    for unit, weight in enumerate([0, 32767, 20000]):  # scores that are far apart
        start = model.layers[0].row_start(unit)
        model.weights[start] = model.weights[start + 1] = weight
    for mine, theirs in (LOW, HIGH), (HIGH, LOW), ([300, 300], LOW):
        wanted = model.forward(mine)
        for line in range(300):
            got = interrupted(partial(model.forward, mine), partial(model.predict, theirs), line)
            assert got == wanted


def test_a_timer_that_predicts_leaves_machine_codes_answers_right(unix, flash):
    micronn.IntegerNetwork([2, 6, 2], [(0, 99)] * 2).fit([LOW, HIGH], [0, 1], 99).save(
        flash / "m.unn"
    )
    script = f"""
import ffi, micronn
model, calls, wrong, high = micronn.load("m.unn"), [0], 0, {HIGH}
def handler(_):
    calls[0] += model.predict(high)
libc, callback = ffi.open(None), ffi.callback("v", handler, "i", lock=True)
libc.func("p", "signal", "ip")({int(signal.SIGALRM)}, callback.cfun())
libc.func("i", "ualarm", "ii")(100, 100)
while calls[0] < 500:
    wrong += model.predict({LOW})
libc.func("i", "ualarm", "ii")(0, 0)
print(wrong)
"""
    assert unix.run(script, flash).strip() == "0"


def test_threads_take_turns_at_an_integer_model():
    model = micronn.IntegerNetwork([2, 60, 60, 2], [(0, 99)] * 2)
    wanted, got = {x: model.forward([x, x]) for x in (10, 90)}, []

    def work(x):
        got.extend(model.forward([x, x]) == wanted[x] for _ in range(60))

    threads = [threading.Thread(target=work, args=[x]) for x in wanted]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert got == [True] * 120


def test_changing_the_list_of_labels_changes_nothing(model, tmp_path):
    model.labels.reverse()
    model.labels.append("other")
    model.save(tmp_path / "m.unn")
    assert micronn.load(tmp_path / "m.unn").labels == model.labels == ["high", "low"]
    assert model.predict(LOW) == "low"


@pytest.mark.parametrize(
    "harm",
    [
        lambda model: model.sizes.append(3),
        lambda model: model.activations.append("relu"),
        lambda model: model.activations.__setitem__(0, "rellu"),
        lambda model: (model.weights if model.bits else model.input_scale).append(0),
    ],
)
def test_a_model_that_would_not_load_is_not_saved(model, tmp_path, harm):
    model.save(tmp_path / "m.unn")
    good = (tmp_path / "m.unn").read_bytes()
    harm(model)
    with pytest.raises(ValueError):
        model.save(tmp_path / "m.unn")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [good]


def test_the_whole_file_is_synced_before_it_replaces_the_old_one(model, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        os, "fsync", lambda _: seen.extend(p.read_bytes() for p in tmp_path.iterdir())
    )
    model.save(tmp_path / "m.unn")
    assert seen == [(tmp_path / "m.unn").read_bytes()]


def test_a_spare_does_not_stand_in_for_a_newer_file(model, tmp_path):
    model.save(tmp_path / "m.unn.new")
    (tmp_path / "m.unn").write_bytes(b"\x89UNN\x02" + bytes(60))
    with pytest.raises(ValueError, match="newer format"):
        micronn.load(tmp_path / "m.unn")


def test_absurd_numbers_under_a_good_checksum_are_damage(tmp_path):
    path = tmp_path / "m.unn"
    micronn.IntegerNetwork([2, 3, 2], [(0, 9)] * 2).save(path)
    good = path.read_bytes()[:-4]
    (text,) = struct.unpack_from("<I", good, 15)
    size = good[:15] + struct.pack("<I", text + 395) + good[19:27] + b"9" * 400 + good[32:]
    rate = good[: 27 + text + 8] + struct.pack("<i", 2**31 - 1) + good[27 + text + 12 :]
    for body in size, rate:
        path.write_bytes(body + struct.pack("<I", zlib.adler32(body)))
        with pytest.raises(ValueError, match="damaged"):
            micronn.load(path)
