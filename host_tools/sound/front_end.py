"""What a front end computes, in real numbers: a frame's mel bands, their logarithms, and a DCT."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

ONE = 256  # a feature of 1, in the whole numbers that a board gives
FULL_SCALE = 32768  # the sample that stands for 1

_LONGEST_FFT, _MOST_BANDS = 2048, 128
_CHOICES = {
    "power": (1, 2),
    "window": ("hann", "hamming"),
    "mel": ("tensorflow", "htk", "slaney"),
    "unit": ("ln", "db"),
    "dct": ("tensorflow", "ortho"),
}
_STYLES: dict[str, dict[str, Any]] = {
    "mlperf": {"high": 4000, "coefficients": 10},
    "tensorflow": {},
    "librosa": {"rate": 22050, "frame": 2048, "hop": 512, "bands": 128, "low": 0, "power": 2}
    | {"mel": "slaney", "unit": "db", "floor": 1e-10, "dct": "ortho"},
}


@dataclass(frozen=True)
class FrontEnd:
    """docs/reference/front-end.md explains each field."""

    rate: int = 16000
    frame: int = 480
    hop: int = 320
    fft: int = 0  # by default, the least power of two that holds a frame
    bands: int = 40
    low: float = 20
    high: float = 0  # by default, half of the rate
    coefficients: int = 0  # or else the bands themselves
    power: int = 1
    window: str = "hann"
    mel: str = "tensorflow"
    unit: str = "ln"
    floor: float = 1e-6
    dct: str = "tensorflow"
    emphasis: float = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            kind = int | float if field.type is float else field.type
            if not isinstance(value := getattr(self, field.name), kind):  # type: ignore[arg-type]
                raise ValueError(f"a front end's {field.name} cannot be {value!r}")
        object.__setattr__(self, "fft", self.fft or max(1 << (self.frame - 1).bit_length(), 64))
        object.__setattr__(self, "high", self.high or self.rate / 2)
        for name, rule in self._broken_rules():
            raise ValueError(f"a front end's {name} must be {rule}, not {getattr(self, name)!r}")

    def _broken_rules(self) -> list[tuple[str, str]]:
        is_power_of_two = not self.fft & self.fft - 1
        rules = [
            ("rate", "from 100 to 192,000", 100 <= self.rate <= 192_000),
            ("frame", f"from 16 to {_LONGEST_FFT} samples", 16 <= self.frame <= _LONGEST_FFT),
            ("hop", "from 1 to 65,536 samples", 1 <= self.hop <= 65536),
            (
                "fft",
                f"a power of two from 64 to {_LONGEST_FFT}, and hold the frame",
                is_power_of_two and max(self.frame, 64) <= self.fft <= _LONGEST_FFT,
            ),
            ("bands", f"from 1 to {_MOST_BANDS}", 1 <= self.bands <= _MOST_BANDS),
            ("high", "at most half of the rate", 0 < self.high <= self.rate / 2),
            ("low", "from 0 to below `high`", 0 <= self.low < self.high),
            ("coefficients", "at most the bands", 0 <= self.coefficients <= self.bands),
            ("floor", "from 1e-16 to 1", 1e-16 <= self.floor <= 1),
            ("emphasis", "from 0 to 1", 0 <= self.emphasis <= 1),
        ]
        for name, choices in _CHOICES.items():
            rules.append((name, " or ".join(map(str, choices)), getattr(self, name) in choices))
        return [(name, rule) for name, rule, holds in rules if not holds]

    @classmethod
    def parse(cls, text: str) -> "FrontEnd":
        """From a style and any changes, such as "librosa,rate=16000,frame=512"."""
        style, *changes = (part.strip().lower() for part in text.split(","))
        if style not in _STYLES:
            raise ValueError(f"a front end starts with one of {', '.join(_STYLES)}, not {style!r}")
        settings, kinds = dict(_STYLES[style]), {field.name: field.type for field in fields(cls)}
        for change in changes:
            name, _, value = map(str.strip, change.partition("="))
            if name not in kinds:
                raise ValueError(f"a front end has no {name!r}: it has {', '.join(kinds)}")
            try:
                settings[name] = kinds[name](value)  # type: ignore[operator]
            except ValueError:
                raise ValueError(f"a front end's {name} cannot be {value!r}") from None
        return cls(**settings)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def width(self) -> int:
        """How many features a frame gives."""
        return self.coefficients or self.bands

    @property
    def doubling(self) -> np.ndarray:
        """What twice the signal adds to each feature, in 256ths."""
        return ONE * self.power * self.mixing().sum(axis=1)

    def taper(self) -> np.ndarray:
        """The periodic window."""
        mean = 0.5 if self.window == "hann" else 0.54
        return mean - (1 - mean) * np.cos(2 * np.pi * np.arange(self.frame) / self.frame)

    def filters(self) -> np.ndarray:
        """[band, bin]: the weights of the spectrum's magnitudes, raised to `power`."""
        hertz = np.fft.rfftfreq(self.fft, 1 / self.rate)
        to_mels, to_hertz = (_slaney, _from_slaney) if self.mel == "slaney" else (_htk, _from_htk)
        edges = np.linspace(to_mels(self.low), to_mels(self.high), self.bands + 2)
        at, edges = (
            (to_mels(hertz), edges) if self.mel == "tensorflow" else (hertz, to_hertz(edges))
        )
        corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
        weights = np.array([np.interp(at, three, [0, 1, 0]) for three in corners])
        if self.mel == "slaney":
            weights *= 2 / (corners[:, 2:] - corners[:, :1])
        emphasised = abs(1 - self.emphasis * np.exp(-2j * np.pi * hertz / self.rate))
        return weights * emphasised**self.power

    def mixing(self) -> np.ndarray:
        """[feature, band]: the weights of the bands' logarithms to base 2."""
        unit = math.log(2) if self.unit == "ln" else 20 / self.power * math.log10(2)
        if not self.coefficients:
            return unit * np.eye(self.bands)
        angles = (
            np.outer(range(self.coefficients), np.arange(self.bands) + 0.5) * np.pi / self.bands
        )
        cosines = math.sqrt(2 / self.bands) * np.cos(angles)
        cosines[0] /= math.sqrt(2) if self.dct == "ortho" else 1
        return unit * cosines


def _htk(hertz: Any) -> Any:
    return np.log1p(hertz / 700)


def _from_htk(mels: Any) -> Any:
    return 700 * np.expm1(mels)


_SLANEY_STEP = math.log(6.4) / 27  # above 1,000 Hz, which is 15 of its mels


def _slaney(hertz: Any) -> Any:
    return np.minimum(hertz, 1000) * 0.015 + np.log(np.maximum(hertz, 1000) / 1000) / _SLANEY_STEP


def _from_slaney(mels: Any) -> Any:
    return np.minimum(mels, 15) / 0.015 * np.exp(np.maximum(mels - 15, 0) * _SLANEY_STEP)
