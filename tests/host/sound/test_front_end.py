"""The front end against librosa and SciPy."""

import pytest

pytest.importorskip("numpy")

import numpy as np
from real_inputs import keyword_mfccs
from scipy import fft, signal

from host_tools.sound.front_end import FULL_SCALE, ONE, FrontEnd
from host_tools.sound.spectra import spectra


def voice(rate, loudness=6000):
    """A rising buzz with a falling spectrum, over a little noise."""
    time, draw = np.arange(rate // 2) / rate, np.random.default_rng(0)
    buzz = signal.sawtooth(2 * np.pi * (110 + 150 * time) * time) * np.sin(2 * np.pi * time) ** 2
    return np.rint(loudness * (buzz + 0.02 * draw.normal(size=len(time)))).astype(np.int16)


def features(front_end, sound):
    frames = np.lib.stride_tricks.sliding_window_view(sound, front_end.frame)[:: front_end.hop]
    return spectra(front_end, frames) / ONE


HTK = {"htk": True, "norm": None}


@pytest.mark.parametrize("loudness", [40, 6000, 30000])
@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ("", {"n_fft": 2048}),
        (",frame=512,hop=160,bands=40,high=6000", {"n_fft": 512, "n_mels": 40, "fmax": 6000}),
        (",frame=256,bands=20,mel=htk,window=hamming", {"n_fft": 256, "n_mels": 20} | HTK),
    ],
)
@pytest.mark.slow
def test_the_librosa_style_gives_librosas_decibels_and_mfccs(changes, options, loudness):
    librosa = pytest.importorskip("librosa")
    front_end, sound = FrontEnd.parse(f"librosa{changes}"), voice(22050, loudness)
    size, hop = options["n_fft"], front_end.hop
    frames = np.lib.stride_tricks.sliding_window_view(sound / FULL_SCALE, size)[::hop]
    powers = abs(fft.rfft(frames * signal.get_window(front_end.window, size))) ** 2
    bands = librosa.filters.mel(sr=22050, **options) @ powers.T
    decibels = librosa.power_to_db(bands, top_db=None).T
    assert abs(features(front_end, sound) - decibels).mean() < 0.05
    assert abs(features(front_end, sound) - decibels).max() < 1.5
    mfccs = features(FrontEnd.parse(f"librosa{changes},coefficients=13"), sound)
    assert abs(mfccs - fft.dct(decibels, norm="ortho")[:, :13]).max() < 0.1 * np.sqrt(
        front_end.bands
    )


CLOSE = 0.06  # a tenth of a step in the keyword model's input


@pytest.mark.parametrize("loudness", [0, 40, 6000, 30000])
def test_the_mlperf_style_gives_the_mfccs_of_its_recipe(loudness):
    sound = voice(16000, loudness)
    assert (
        abs(features(FrontEnd.parse("mlperf"), sound) - keyword_mfccs(sound / FULL_SCALE)).max()
        < CLOSE
    )


def test_a_real_word_gives_the_mfccs_of_that_recipe(shared):
    from scipy.io import wavfile

    (path,) = (shared / "data" / "words").glob("yes*.wav")
    sound = wavfile.read(path)[1]
    assert (
        abs(features(FrontEnd.parse("mlperf"), sound) - keyword_mfccs(sound / FULL_SCALE)).max()
        < CLOSE
    )


def test_emphasis_is_that_of_a_filter_before_the_window():
    sound, plain = voice(16000), FrontEnd(low=300)
    filtered = np.rint(signal.lfilter([1, -0.97], 1, sound)).astype(np.int16)
    gaps = features(FrontEnd(low=300, emphasis=0.97), sound) - features(plain, filtered)
    assert abs(gaps).mean() < 0.02


@pytest.mark.parametrize("style", ["mlperf", "librosa,frame=512,bands=30,coefficients=5"])
def test_doubling_the_signal_adds_what_it_says(style):
    front_end, sound = FrontEnd.parse(style), voice(16000)
    gained = features(front_end, 2 * sound) - features(front_end, sound)
    assert gained.mean(axis=0) == pytest.approx(front_end.doubling / ONE, abs=0.02)


def test_a_band_between_two_bins_stays_at_the_floor():
    front_end = FrontEnd(frame=64, bands=60)
    is_empty = ~front_end.filters().any(axis=1)
    assert is_empty.any()
    assert features(front_end, voice(16000))[:, is_empty] == pytest.approx(np.log(1e-6), abs=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kaldi", "starts with one of mlperf, tensorflow, librosa"),
        ("mlperf,size=3", "has no 'size'"),
        ("mlperf,frame=long", "frame cannot be 'long'"),
        ("mlperf,frame=4096", "frame must be from 16 to 2048"),
        ("librosa,frame=400,fft=400", "fft must be a power of two"),
        ("mlperf,rate=4000", "high must be at most half"),
        ("mlperf,low=nan", "low must be"),
        ("mlperf,bands=8", "coefficients must be at most the bands"),
        ("mlperf,window=kaiser", "hann or hamming"),
    ],
)
def test_a_bad_front_end_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        FrontEnd.parse(text)


def test_a_front_end_comes_back_from_its_dict():
    front_end = FrontEnd.parse(" Librosa, rate=16000, frame=400")
    assert (front_end.fft, front_end.high) == (512, 8000)
    assert FrontEnd(**front_end.as_dict()) == front_end
