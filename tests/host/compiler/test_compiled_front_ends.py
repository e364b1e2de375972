"""A compiled front end gives the desktop's bits."""

import ast
import random
from array import array

import pytest
from compiler_cases import small

pytest.importorskip("numpy")

import numpy as np
from flavours import EMULATED, PORTABLE, run_each
from float_cases import codes_graph

from host_tools.notes import add_to_notes
from host_tools.sound.front_end import FrontEnd
from host_tools.sound.spectra import spectra


def with_front_end(model, front_end):
    add_to_notes(model, front_end=front_end.as_dict())
    return model


def random_front_end(draw):
    fft, bands = draw.choice([64, 64, 128, 256, 512, 1024, 2048]), draw.choice([1, 7, 13, 24, 40])
    return FrontEnd(
        frame=draw.choice([fft, draw.randint(16, fft)]),
        fft=fft,
        bands=bands,
        low=draw.choice([0, 20, 1500]),
        high=draw.choice([2000, 4000, 4100, 8000]),
        coefficients=draw.choice([0, draw.randint(1, bands)]),
        power=draw.choice([1, 2]),
        window=draw.choice(["hann", "hamming"]),
        mel=draw.choice(["tensorflow", "htk", "slaney"]),
        unit=draw.choice(["ln", "db"]),
        floor=draw.choice([1e-16, 1e-6, 0.01]),
    )


def hard_frames(front_end, draw):
    """Those that fill every bit, at each size for which the shift is about to change."""
    time, noise = np.arange(front_end.frame), np.random.default_rng(draw.randrange(99))
    pitch = 2 * np.pi * draw.randrange(front_end.fft // 2) / front_end.fft
    shapes = [time * 0 + 1, (-1) ** time, time % 2, np.sign(np.cos(pitch * time))]
    shapes += [time == front_end.frame // 2, noise.uniform(-1, 1, len(time))]
    frames = [32767 * shape for shape in shapes]
    for shape in shapes:  # just under a power of four in energy
        reach = 2 ** draw.randint(6, 15) / np.sqrt((shape**2).sum())
        frames.append(0.995 * reach * shape)
    return np.array([*frames, time * 0, noise.integers(-2, 3, len(time))]).astype(np.int16)


@pytest.mark.parametrize("flavour", [PORTABLE, *EMULATED], ids=str)
def test_random_front_ends_give_the_desktops_bits(flavour):
    draw = random.Random(str(flavour))
    for _ in range(25 if flavour is PORTABLE else 2):
        front_end = random_front_end(draw)
        module = flavour.load(with_front_end(small((1, 2)), front_end), odd_bytes=True)
        frames = hard_frames(front_end, draw)[:: 1 if flavour is PORTABLE else 3]
        for frame, expected in zip(frames, spectra(front_end, frames), strict=True):
            module.samples[:] = array("h", frame)
            assert list(module.spectrum()) == expected.tolist(), front_end


MLPERF = FrontEnd.parse("mlperf")
POWERS = FrontEnd.parse("librosa,rate=8000,frame=100,bands=9")


@pytest.mark.parametrize(
    ("front_end", "model"),
    [(MLPERF, codes_graph(4, [0.77], [-100])), (POWERS, small((1, 2)))],
    ids=["graph", "network"],
)
def test_the_hardest_frames_allocate_nothing_on_any_runtime(
    runtime_or_arm, tmp_path, front_end, model
):
    """Bytecode would allocate for any number beyond 31 bits."""
    frames = hard_frames(front_end, random.Random(0))
    (tmp_path / "frames").write_bytes(frames.tobytes())
    script = f"""
import json, micropython
def locked():
    micropython.heap_lock()
    try:
        features = model.spectrum()
    finally:
        micropython.heap_unlock()
    return list(features)
with open("frames", "rb") as file:
    print([file.readinto(model.samples) and locked() for _ in range({len(frames)})])
assert json.loads(model.notes)["front_end"]["frame"] == len(model.samples)
"""
    for printed in run_each(runtime_or_arm, tmp_path, with_front_end(model, front_end), script):
        assert ast.literal_eval(printed) == spectra(front_end, frames).tolist()
