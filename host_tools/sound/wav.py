"""WAV files and their like, as the 16-bit samples of one channel that a board would hear."""

import io
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from host_tools.sound.front_end import FULL_SCALE

SUFFIXES = ".wav", ".wave", ".flac", ".ogg", ".mp3", ".aif", ".aiff"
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
    import soundfile

    try:
        with open(path, "rb") as file:
            reals, rate = soundfile.read(file, dtype="float32", always_2d=True)
        if not reals.size:  # a recorder that lost its power has left the length at 0
            unended = Path(path).read_bytes().replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1)
            reals, rate = soundfile.read(io.BytesIO(unended), dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"it is damaged, or is not sound ({error.error_string.rstrip('.')})"
        ) from None
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise ValueError(f"its rate of {rate:,} Hz is not from {LOWEST_RATE:,} to {HIGHEST_RATE:,}")
    if not reals.size:
        raise ValueError("it has no samples")
    if not np.isfinite(reals).all():
        raise ValueError("it holds NaN or infinity")
    reach = max(1, reals.max(), -reals.min())  # floats may pass 1
    return Wav(rate, in_16_bits((reals / reach).mean(axis=1) * FULL_SCALE))


def in_16_bits(reals: np.ndarray) -> np.ndarray:
    return np.rint(reals).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
