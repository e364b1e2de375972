"""Real inputs for MLPerf Tiny's models."""

import wave
from pathlib import Path

import numpy as np
import pytest


def photographs(width, height):
    """[a flower, a person], as [row, column, colour], from the samples of two libraries."""
    image = pytest.importorskip("PIL.Image")
    flower = Path(pytest.importorskip("sklearn.datasets").__file__).parent / "images" / "flower.jpg"
    person = Path(pytest.importorskip("matplotlib").get_data_path(), "sample_data/grace_hopper.jpg")
    return [np.array(image.open(path).resize((width, height))) for path in (flower, person)]


def keyword_features(path):
    """The keyword model's 49 frames of 10 MFCCs, for a second of sound at 16 kHz."""
    with wave.open(str(path)) as file:
        sound = np.frombuffer(file.readframes(16000), "<i2").astype(float)
    return keyword_mfccs(sound / sound.max()).ravel()


def keyword_mfccs(sound):
    """[frame, coefficient] by that model's recipe, from samples within 1."""
    dct = pytest.importorskip("scipy.fft").dct
    frames = np.lib.stride_tricks.sliding_window_view(sound, 480)[::320]
    magnitudes = abs(np.fft.rfft(frames * np.hanning(481)[:-1], 512))

    def mel(hertz):
        return 1127 * np.log1p(hertz / 700)

    edges, step = np.linspace(mel(20), mel(4000), 42, retstep=True)
    bands = np.maximum(1 - abs(mel(np.linspace(0, 8000, 257))[:, None] - edges[1:-1]) / step, 0)
    return dct(np.log(magnitudes @ bands + 1e-6))[:, :10] / np.sqrt(80)
