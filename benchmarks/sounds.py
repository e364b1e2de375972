"""Play labelled clips as one stream to a sound model, on MicroPython's unix port.

python benchmarks/sounds.py MODEL.unn CLIPS
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import host_tools
from host_tools.data.sounds import read_sounds
from host_tools.notes import Notes
from host_tools.sound.wav import in_16_bits

# The noise's slope, as in COLOURS, and the decibels by which each clip is above it.
CONDITIONS = (1, 30), (1, 20), (0, 20), (2, 20), (1, 10), (1, 5)
COLOURS = "white", "pink", "brown"
PAUSES = 0.4, 1.0  # seconds
NOISE, OFFSET = 30, -900  # in counts
SWELL, SWELL_SECONDS = 6, 20  # the noise rises and falls by so many decibels

BOARD_FILES = Path(__file__).parents[1] / "micronn"
LISTENING = """
import json, model, micronn_sense
sensor, block, samples = micronn_sense.Sensor(model), bytearray(200), 0
with open("stream", "rb") as file:
    while count := file.readinto(block):
        samples += count // 2
        if sensor.push(block, count):
            print(json.dumps([samples, str(sensor.predict())]))
"""


def stream_of(
    clips: list[np.ndarray], rate: int, slope: float, decibels: float
) -> tuple[np.ndarray, np.ndarray]:
    """The samples, and where each clip starts."""
    random = np.random.default_rng(0)
    spans = [len(clip) + round(rate * random.uniform(*PAUSES)) for clip in clips]
    starts = rate + np.cumsum([0, *spans])
    count = 1 << int(starts[-1]).bit_length()
    hertz = np.fft.rfftfreq(count, 1 / rate)
    spectrum = np.fft.rfft(random.normal(size=count)) / hertz.clip(50) ** (slope / 2)
    noise = np.fft.irfft(spectrum)[: starts[-1]]
    swell = SWELL * np.sin(2 * np.pi * np.arange(len(noise)) / rate / SWELL_SECONDS)
    loudness = NOISE * 10 ** (swell / 20)
    stream = OFFSET + noise / noise.std() * loudness
    for start, clip in zip(starts, clips, strict=False):
        gain = loudness[start] * 10 ** (decibels / 20) / clip.std()
        stream[start : start + len(clip)] += gain * (clip - clip.mean())
    return in_16_bits(stream), starts[:-1]


def main(path: str, data: str) -> None:
    model = host_tools.load(path)
    rate = Notes.of(model).front_end["rate"]
    sounds = read_sounds(data, rate, model.labels)
    order = np.random.default_rng(0).permutation(len(sounds.wavs))
    clips = [sounds.wavs[at].samples for at in order]
    labels = [(sounds.naming.labels or [])[at] for at in order]
    print("noise  dB  right  wrong  missed  extra  score")
    with TemporaryDirectory() as folder:
        host_tools.export(model, Path(folder, "model.py"), arch="x64")
        for slope, decibels in CONDITIONS:
            samples, starts = stream_of(clips, rate, slope, decibels)
            Path(folder, "stream").write_bytes(samples.astype("<i2").tobytes())
            printed = subprocess.check_output(
                ["micropython", "-X", "heapsize=4M", "-c", LISTENING],
                cwd=folder,
                env=os.environ | {"MICROPYPATH": f"{folder}:{BOARD_FILES}"},
            )
            answers = list(map(json.loads, printed.splitlines()))
            firsts: dict[int, str] = {}  # of the answers between a clip's start and the next
            for at, label in answers:
                firsts.setdefault(int(starts.searchsorted(at)) - 1, label)
            firsts.pop(-1, None)
            right = sum(labels[clip] == label for clip, label in firsts.items())
            missed, extra = len(clips) - len(firsts), len(answers) - len(firsts)
            print(
                f"{COLOURS[slope]:5} {decibels:3} {right:6} {len(firsts) - right:6} "
                f"{missed:7} {extra:6} {(right - extra) / len(clips):6.1%}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
