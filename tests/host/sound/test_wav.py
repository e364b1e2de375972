"""WAV files of each usual kind, and damaged ones."""

import pytest

pytest.importorskip("scipy")
soundfile = pytest.importorskip("soundfile")

import numpy as np  # noqa: E402
from scipy.io import wavfile  # noqa: E402

from host_tools.data.sounds import read_sounds  # noqa: E402
from host_tools.sound.wav import read_wav  # noqa: E402


def tone(rate, hertz=440, seconds=0.1):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("width", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("channels", [1, 2, 6])
def test_every_width_and_count_of_channels_gives_the_same(tmp_path, container, width, channels):
    gains = np.linspace(0.5, 1.5, channels) if channels > 1 else [1]
    soundfile.write(tmp_path / "a.wav", np.outer(tone(8000), gains), 8000, width, format=container)
    wav = read_wav(tmp_path / "a.wav")
    assert wav.rate == 8000
    assert abs(wav.samples - 32768 * tone(8000)).max() <= (256 if width == "PCM_U8" else 1.5)


def test_a_file_from_another_writer_keeps_its_bits(tmp_path):
    samples = np.array([-32768, -1, 0, 1, 32767], np.int16)
    wavfile.write(tmp_path / "a.wav", 16000, samples)
    assert read_wav(tmp_path / "a.wav").samples.tolist() == samples.tolist()


def test_floats_beyond_one_are_not_clipped(tmp_path):
    soundfile.write(tmp_path / "a.wav", 3000 * tone(8000), 8000, "FLOAT")
    assert abs(read_wav(tmp_path / "a.wav").samples - 65536 * tone(8000)).max() < 3


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 96000])
def test_resampling_keeps_a_note_and_drops_what_would_alias(tmp_path, rate):
    high = tone(rate, 10000) / 2 if rate > 20000 else 0
    soundfile.write(tmp_path / "a.wav", tone(rate) + high + 0.1, rate)
    samples = read_wav(tmp_path / "a.wav").at_rate(16000).samples / 32768
    assert abs(samples[:1600] - 0.1 - tone(16000))[50:-50].max() < 0.003


def test_a_damaged_file_is_refused_in_words_or_read_as_far_as_it_goes(tmp_path):
    path, random = tmp_path / "a.wav", np.random.default_rng(0)
    soundfile.write(path, np.outer(tone(8000), [1, 1]), 8000, "PCM_24")
    whole, outcomes = path.read_bytes(), set()
    cuts = [whole[:length] for length in range(60)]
    flips = [whole[:at] + bytes([byte]) + whole[at + 1 :] for at in range(44) for byte in (0, 1, 7)]
    for data in [*cuts, *flips, random.bytes(500)]:
        path.write_bytes(data)
        try:
            outcomes.add(read_wav(path).samples.dtype.name)
        except ValueError as error:
            outcomes.add(str(error).split()[0])
    assert outcomes == {"int16", "it", "its"}


@pytest.mark.parametrize("byte", [b"\xff", b"\0"])
def test_a_recorder_that_never_wrote_the_lengths_loses_nothing(tmp_path, byte):
    soundfile.write(path := tmp_path / "a.wav", np.outer(tone(8000), [1, 1]), 8000)
    data, expected = bytearray(path.read_bytes()), read_wav(path).samples
    data[4:8] = data[40:44] = byte * 4
    path.write_bytes(data[:-1])
    assert read_wav(path).samples.tolist() == expected[:-1].tolist()


def test_what_is_left_out_is_counted(tmp_path):
    soundfile.write(tmp_path / "a_1.WAV", tone(44100), 44100)
    soundfile.write(tmp_path / "b_1.wav", tone(11025), 11025)
    (tmp_path / "b_2.wav").write_text("Not found")
    soundfile.write(tmp_path / "b_3.wav", 0 * tone(8000), 8000)
    soundfile.write(tmp_path / "b_4.wav", np.nan * tone(8000), 8000, "FLOAT")
    (tmp_path / "README.md").write_text("Two notes")
    sounds = read_sounds(tmp_path)
    assert ([wav.rate for wav in sounds.wavs], sounds.naming.labels) == ([8000] * 2, ["a", "b"])
    remarks = " ".join(sounds.remarks)
    assert "Left out 3 files" in remarks and "b_2.wav: it is damaged" in remarks
    assert "1 README" in remarks and "Resampled 2 files to 8,000 Hz" in remarks


@pytest.mark.parametrize(("name", "coding"), [("a.wav", "ULAW"), ("a.flac", "PCM_16")])
def test_compressed_files_are_read(tmp_path, name, coding):
    soundfile.write(tmp_path / name, tone(8000), 8000, coding)
    assert abs(read_sounds(tmp_path).wavs[0].samples / 32768 - tone(8000)).max() < 0.02


def test_too_much_sound_is_refused(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.wav", tone(8000), 8000)
    monkeypatch.setattr("host_tools.data.sounds.MOST_HOURS", 1e-5)
    with pytest.raises(ValueError, match="hours of sound"):
        read_sounds(tmp_path)


def test_a_scrap_of_sound_is_left_out_and_a_faint_one_is_remarked_on(tmp_path):
    usual = tone(8000)
    for name, samples in ("usual", usual), ("scrap", usual[:10]), ("faint", usual / 1000):
        wavfile.write(tmp_path / f"{name}.wav", 8000, samples)
    sounds = read_sounds(tmp_path, 8000)
    assert [path.stem for path in sounds.paths] == ["faint", "usual"]
    left_out, faint = sounds.remarks
    assert "scrap.wav: it lasts under 20 ms" in left_out
    assert "1 file at 60 dB" in faint and "faint.wav" in faint
