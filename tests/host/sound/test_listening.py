"""A board's Sensor hears what the desktop does, from blocks of any form and length."""

import ast
import runpy
from array import array
from functools import cache
from types import SimpleNamespace

import pytest

pytest.importorskip("soundfile")
pytest.importorskip("mpy_cross")

import numpy as np
from sound_cases import CALLS, RATE, call, hum, in_a_row, note, pitch_spotter, trained

import host_tools
from host_tools.compiler.targets.architectures import safe_for
from host_tools.models import integer_form
from host_tools.notes import Notes
from host_tools.sound.hearing import Hearing, frames_of
from host_tools.sound.wav import in_16_bits
from micronn_sense import Sensor
from micronn_sound_sliding import Once

LISTENING = """
import io, micropython, model, micronn_sense
from array import array
def locked(block, count):
    micropython.heap_lock()
    try:
        return sensor.predict() if sensor.push(block, count) else None
    finally:
        micropython.heap_unlock()
answers = []
for path, bits, block, width in (
    ("i2s16", 16, bytearray(74), 1),
    ("i2s32", 32, memoryview(bytearray(4001))[1:], 1),
    ("adc", 16, array("H", range(333)), 2),
):
    with open(path, "rb") as file:  # all at once, since a board mounts the folder
        file = io.BytesIO(file.read(COUNT * bits // 8))
    sensor = micronn_sense.Sensor(model, bits=bits)
    sensor.push(block, 0)
    answers.append([])
    while count := file.readinto(block):
        if label := locked(block, count // width):
            answers[-1].append((label, list(sensor.features())))
    file = sensor = None
print(answers)
"""


@cache
def case(kind):
    """A model, a stream, and the labels in it."""
    random = np.random.default_rng(1)
    if kind == "separate":
        sounds = [call("fall", random, loudness=400), call("rise", random, loudness=32000)]
        return trained(kind), in_a_row(sounds, random, 0.3, offset=-500), ["fall", "rise"]
    if kind == "steady":
        return trained(kind), in_16_bits(hum("pump", random, 1.6)), ["pump"] * 2
    stream = in_a_row([note(2500), note(400, loudness=800)], random, 0.45, offset=300)
    return pitch_spotter(), stream, ["high", "low"]


def features_in(model, samples):
    hearing = Hearing(Notes.of(model))
    frames = frames_of(hearing.front_end, samples)
    return [list(hearing.ear.features()) for frame in frames if hearing.ear.hear(*frame)]


@pytest.mark.parametrize("kind", ["separate", "steady", "sliding"])
def test_every_form_of_block_gives_the_desktops_bits_and_allocates_nothing(runtime, flash, kind):
    model, samples, labels = case(kind)
    arch = safe_for(runtime.mpy) if runtime.native else None
    host_tools.export(model, flash / "model.py", arch=arch)
    (flash / "i2s16").write_bytes(samples.tobytes())
    (flash / "i2s32").write_bytes((samples.astype("<i4") << 16 | 0xAB00).tobytes())
    (flash / "adc").write_bytes((samples.astype(int) + 32768).astype("<u2").tobytes())
    first, *others = ast.literal_eval(runtime.run(f"COUNT = {len(samples)}\n{LISTENING}", flash))
    assert others == [first, first] and [label for label, _ in first] == labels
    expected = features_in(model, samples)
    if kind == "sliding":
        assert all(features in expected for _, features in first)
    else:
        assert [features for _, features in first] == expected


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("module") / "model.py"
    host_tools.export(trained("separate"), path)
    return SimpleNamespace(**runpy.run_path(path))


def test_sounds_that_end_in_one_block_wait_their_turn(module):
    random, labels = np.random.default_rng(2), [*CALLS, "fall"]
    samples = in_a_row([call(label, random) for label in labels], random, 0.25)
    sensor = Sensor(module)
    blocks = [array("h", samples), b"", [], b""]
    assert [sensor.push(block) and sensor.predict() for block in blocks] == [*CALLS, False]
    assert sensor.window.missed == 1


def test_misuse_is_named(module):
    sensor = Sensor(module, bits=32)
    for misuse, words in [
        (sensor.predict, "nothing has been heard"),
        (lambda: sensor.push(bytes(6)), "within a sample"),
        (lambda: sensor.push(bytes(8), 12), "not within the block"),
        (lambda: sensor.push(array("i", [1 << 20])), "beyond 16 bits"),
        (lambda: Sensor(module).push(bytes(array("i", range(0, 1 << 18, 256)))), "bits=32"),
        (lambda: Sensor(module, bits=24), "16 or 32"),
        (lambda: Sensor(integer_form(trained("separate"))), "compiled module"),
    ]:
        with pytest.raises(ValueError, match=words):
            misuse()


def labels_in(samples):
    model = trained("separate")
    return [model.predict(features) for features in features_in(model, in_16_bits(samples))]


def test_the_background_is_followed_and_a_click_is_no_sound():
    random = np.random.default_rng(3)
    swell = np.geomspace(5, 60, 8 * RATE)
    noise = random.normal(0, np.r_[swell, np.full(5 * RATE, 400), np.full(3 * RATE, 5)])
    noise[RATE] = 20000
    for second, label, loudness in (3, "rise", 300), (12, "fall", 8000), (15, "beep", 150):
        sound = call(label, random, loudness=loudness)
        noise[second * RATE : second * RATE + len(sound)] += sound
    assert labels_in(noise + np.linspace(2000, -2000, len(noise))) == ["rise", "fall", "beep"]


def test_a_clip_is_trimmed_of_its_background_but_an_even_note_is_none():
    hearing, beep = Hearing(Notes.of(trained("separate"))), np.roll(note(1000, 0.4), 2)
    whole = hearing.clip(in_16_bits(beep))
    padded = hearing.clip(in_a_row([beep], np.random.default_rng(0), noise=100))
    assert (whole.start, whole.stop) == (0, 3200)
    assert np.allclose([padded.start, padded.stop], [4000, 7200], atol=400)


def test_a_flicker_in_silence_is_no_sound():
    flicker = np.random.default_rng(4).random(RATE // 3) < 0.2
    assert labels_in(np.r_[np.zeros(RATE), flicker, np.zeros(RATE)]) == []


def test_a_word_is_passed_once():
    once = Once({"once": True, "ignored": ["-"], "frames": 49, "every": 12})
    heard = "-a-bbb-b--bbccc----aaaaaaa"
    assert "".join(label for label in heard if once.passes(label)) == "bbcaa"
