"""firmware/keywords, unchanged, on real MicroPython with only I2S faked."""

import shutil

import pytest
from runtimes import ROOT

pytest.importorskip("soundfile")
pytest.importorskip("mpy_cross")

import numpy as np
from sound_cases import call, in_a_row, keyword_model, trained

import host_tools
from host_tools.compiler.targets.architectures import safe_for
from host_tools.sound.wav import read_wav

RUN = """
import sys
class machine:
    Pin = int
    class I2S:
        RX, MONO = "rx", "mono"
        def __init__(self, id, *, sck, ws, sd, mode, bits, format, rate, ibuf):
            assert (mode, bits, format, ws) == ("rx", 16, "mono", sck + 1)
            print(rate)
            self.file = open("stream", "rb")
        def readinto(self, block):
            return self.file.readinto(block) or [][0]
sys.modules["machine"] = machine
try:
    import main
except IndexError:
    pass
"""


def heard(runtime, flash, model, samples):
    shutil.copytree(ROOT / "firmware" / "keywords", flash, dirs_exist_ok=True)
    host_tools.export(model, flash / "keywords.py", arch=safe_for(runtime.mpy))
    (flash / "stream").write_bytes(samples.tobytes())
    return runtime.run(RUN, flash).split()


def test_it_prints_each_sound_of_a_trained_model(unix, flash):
    random, labels = np.random.default_rng(0), ["beep", "beep", "rise"]
    stream = in_a_row([call(label, random) for label in labels], random, pause=0.7)
    assert heard(unix, flash, trained("separate"), stream) == ["8000", *labels]


def test_mlperfs_model_hears_yes_once(unix, flash, shared):
    pytest.importorskip("tflite")
    words = shared / "data" / "words"
    clips = [read_wav(words / f"{name}.wav").samples for name in ("silence", "yes", "silence")]
    assert heard(unix, flash, keyword_model(shared), np.concatenate(clips)) == ["16000", "yes"]
