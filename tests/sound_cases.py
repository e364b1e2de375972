"""Made-up sounds, and small models of them."""

from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from scipy.io import wavfile
from scipy.signal import chirp

import host_tools
import micronn
from host_tools.sound.wav import in_16_bits
from host_tools.train.sound_import import take_sound

RATE = 8000
CALLS = {"rise": (500, 2000), "fall": (2000, 500), "beep": (1000, 1000)}  # in hertz
HUMS = {"fan": 180, "pump": 420}
KEYWORDS = "down go left no off on right stop up yes silence unknown".split()  # noqa: SIM905


def call(label, random, rate=RATE, loudness=4000):
    seconds, pitch = random.uniform(0.25, 0.45), random.uniform(0.93, 1.07)
    time, (start, end) = np.arange(round(seconds * rate)) / rate, CALLS[label]
    swell = np.sin(np.pi * time / seconds) ** 0.5
    return loudness * swell * chirp(time, pitch * start, seconds, pitch * end)


def hum(label, random, seconds):
    turns = 2 * np.pi * HUMS[label] * np.arange(round(seconds * RATE)) / RATE
    return sum(900 * np.sin(n * turns) for n in (1, 2, 3)) + random.normal(0, 100, len(turns))


def in_a_row(sounds, random, pause=0.5, noise=10, offset=0):
    gap = np.zeros(round(pause * RATE))
    stream = np.concatenate([gap, *(part for sound in sounds for part in (sound, gap))])
    return in_16_bits(stream + random.normal(offset, noise, len(stream)))


def write(path, samples, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, rate, in_16_bits(samples))
    return path


def write_calls(folder, takes=6, seed=0, rate=RATE):
    random = np.random.default_rng(seed)
    for label in CALLS:
        for take in range(takes):
            write(folder / label / f"{take}.wav", call(label, random, rate), rate)
    return folder


def write_hums(folder, seconds=7, seed=0):
    for label in HUMS:
        write(folder / f"{label}.wav", hum(label, np.random.default_rng(seed), seconds))
    return folder


def few_copies():
    return patch.object(import_module("host_tools.train.sounds"), "_MOST_COPIES", 4)


def train_quickly(data, **options):
    with few_copies():
        return host_tools.train(data, hidden=[6], **options)


@cache
def trained(kind):
    with TemporaryDirectory() as folder:
        return train_quickly(
            (write_calls if kind == "separate" else write_hums)(Path(folder))
        ).model


def pitch_spotter(options="peak=1"):
    """As if it were imported: "low" or "high" for a note in that one of two bands."""
    frames = 20
    net = micronn.Network([2 * frames, 3], output="softmax", labels=["low", "high", "_silence_"])
    tilt = np.tile([1, -1], frames) / 3
    net.set_weights([([tilt.tolist(), (-tilt).tolist(), [0] * 2 * frames], [-8, -2, 5])])
    take_sound(net, f"tensorflow,rate={RATE},frame=128,hop=160,bands=2,{options}")
    net.calibrate(np.random.default_rng(0).uniform(-2500, 1500, (50, 2 * frames)).tolist())
    return net


def note(hertz, seconds=0.3, loudness=3000):
    return loudness * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)


def keyword_model(shared):
    path = shared / "models" / "kws_ref_model.tflite"
    return host_tools.import_model(path, labels=KEYWORDS, sound="mlperf")
