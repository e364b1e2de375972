"""WAV files, as the 16-bit samples of one channel that a board would hear."""

import math
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from host_tools.sound.front_end import FULL_SCALE

SUFFIXES = ".wav", ".wave"
LOWEST_RATE, HIGHEST_RATE = 1000, 384_000


@dataclass(frozen=True)
class Wav:
    rate: int
    samples: np.ndarray  # of 16 bits

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def at_rate(self, rate: int) -> "Wav":
        from scipy.signal import resample_poly

        if rate == self.rate:
            return self
        common = math.gcd(rate, self.rate)
        up, down = rate // common, self.rate // common
        # Padding with zeros would make a click of any offset.
        reals = resample_poly(self.samples.astype(np.float32), up, down, padtype="mean")
        return Wav(rate, in_16_bits(reals))


def read_wav(path: str | Path) -> Wav:
    """The mean of a file's channels. The ValueError for a bad file says only what is wrong."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", wavfile.WavFileWarning)  # for tags, or a wrong length
            rate, stored = wavfile.read(path)
    except (struct.error, EOFError, UnboundLocalError, ZeroDivisionError, TypeError):
        raise ValueError("it is damaged or cut short") from None
    except ValueError as error:
        kind = str(error).partition("Unknown wave file format: ")[2].partition(".")[0]
        if kind:
            raise ValueError(f"it is compressed, as {kind}: convert it to PCM") from None
        raise ValueError("it is not a WAV file, or is damaged") from None
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise ValueError(f"its rate of {rate:,} Hz is not from {LOWEST_RATE:,} to {HIGHEST_RATE:,}")
    if not stored.size:
        raise ValueError("it has no samples")
    if not np.isfinite(stored).all():
        raise ValueError("it holds NaN or infinity")
    middle, reach = 0.0, 2.0 ** (8 * stored.itemsize - 1)
    if stored.dtype.kind == "f":  # which may pass 1
        reach = max(1.0, float(stored.max()), -float(stored.min()))
    elif stored.dtype.kind == "u":
        middle = reach
    mono = stored.reshape(len(stored), -1).mean(axis=1, dtype=np.float32)
    return Wav(rate, in_16_bits((mono - middle) * (FULL_SCALE / reach)))


def in_16_bits(reals: np.ndarray) -> np.ndarray:
    return np.rint(reals).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
