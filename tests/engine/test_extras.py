"""A window's extra features, against NumPy and SciPy, and on real MicroPython."""

import json
import math
from itertools import combinations

import pytest
from learning_scripts import CPython
from sensor_bench import sense

import micronn
from micronn_extras import EXTRAS
from micronn_sense import Sensor, Window


def extras_of(rows, extras=EXTRAS):
    window = Window([65535] * len(rows[0]), len(rows), 1, extras=extras)
    for row in rows[-3:] + rows:  # so that the ring has gone round
        window.push(row)
    return list(window.features())[7 * len(rows[0]) :]


def oracle(x):
    """From the definitions in docs/reference/windows.md."""
    np, signal = pytest.importorskip("numpy"), pytest.importorskip("scipy.signal")
    size, channels = x.shape
    x = (x - x.mean(axis=0)).T
    x /= np.linalg.norm(x, axis=1, keepdims=True).clip(1e-9)
    points = max(4, 2 ** math.ceil(math.log2(size)))
    powers = signal.periodogram(x, nfft=points)[1] * size / points

    def bands(powers, step):
        middles = [1]
        while middles[-1] < points // 2:
            middles.append(min(max(int(middles[-1] * step + 0.5), middles[-1] + 1), points // 2))
        weights = [np.interp(range(points // 2 + 1), middles, one) for one in np.eye(len(middles))]
        return np.sqrt(powers @ np.transpose(weights)).ravel()

    smooth = signal.lfilter([0.25], [1, -0.75], x)
    pairs = [(a, b) for a, b in combinations(range(channels), 2) if channels <= 6 or b - a <= 2]
    relations = [(x[a] @ x[b], x[b] @ smooth[a] - x[a] @ smooth[b]) for a, b in pairs]
    return 1024 * np.r_[bands(powers, 2), np.ravel(relations), bands(powers.mean(axis=0), 1.19)]


@pytest.mark.parametrize(
    ("size", "channels"),
    [(2, 1), (3, 8), (4, 2), (5, 32), (50, 6), (64, 7), (129, 3), (1000, 8), (1024, 8)],
)
def test_extras_match_scipy(size, channels):
    np = pytest.importorskip("numpy")
    random, time = np.random.default_rng(size), np.arange(size)
    kinds = [
        random.normal(0, 900, size) + 1000 * np.sin(0.4 * time),
        random.integers(-65536, 65536, size),
        60000 + random.integers(0, 2, size),
        np.where(time % 2, 65535, -65536),
        np.full(size, 7),
        (time == size // 2) * 1,
        np.where(time == 0, -65536, 65535),
        time * 60 + random.normal(0, 9, size),
    ]
    x = np.transpose([np.roll(kinds[k % 8], k // 8) for k in range(channels)]).round()
    assert extras_of(x.astype(int).tolist()) == pytest.approx(oracle(x), abs=12)


@pytest.mark.parametrize("period", [3, 8, 16, 64, 200])
def test_relations_tell_clockwise_from_anticlockwise(period):
    angles = [2 * math.pi * i / period for i in range(200)]
    anticlockwise = [[round(900 * math.cos(a)), round(500 * math.sin(a))] for a in angles]
    (agreement, turn), (_, back) = (
        extras_of(rows, "relations") for rows in (anticlockwise, anticlockwise[::-1])
    )
    assert abs(agreement) < 30 and turn > 100 and back < -100


def test_extras_have_the_same_bits_everywhere(runtime, flash):
    _, expected = sense(CPython(), flash, "extras_of_noise")
    assert len(expected) > 8
    assert sense(runtime, flash, "extras_of_noise")[1] == expected


def test_each_extra_is_the_same_alone():
    rows = [[i * i % 17, i % 5, -i] for i in range(20)]
    assert [value for name in EXTRAS for value in extras_of(rows, [name])] == extras_of(rows)


def test_an_unknown_extra_is_refused():
    with pytest.raises(ValueError, match="bands, relations, spectrum, and not 'cepstrum'"):
        Window([1], 8, 1, extras=["bands", "cepstrum"])


def test_a_release_that_knows_no_extras_refuses_their_model():
    window = Window([100] * 2, 8, 1, extras=["relations"])
    model = micronn.IntegerNetwork([16, 2], [(0, 1)] * 16)
    model.notes = window.recipe()
    assert Sensor(model).window.recipe() == window.recipe()
    recipe = json.loads(model.notes)
    del recipe["extras"]
    model.notes = json.dumps(recipe)
    with pytest.raises(ValueError, match="do not match its recipe"):
        Sensor(model)
