"""Learns what is normal for a sensor, as a layer that measures the distance from it."""

import gc
import json
import math
from array import array

import micronn
from micronn_cloud import Cloud, dot
from micronn_limits import Normal
from micronn_loader import add_on
from micronn_sense import NoWindow, stagger, stride_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_BAND_STEP = 4  # 1024ths


def learn_normal(read: "Callable[[], Any]", window: "Any", answers: int) -> "Any":
    """What micronn_sense.learn_normal does."""
    if answers < 20:
        raise ValueError("learning normal needs 20 answers or more")
    _blank_layer(1)  # compiles the add-ons, before the samples break up the heap
    add_on("micronn_weights")
    size = window.size if window and not isinstance(window, NoWindow) else 0
    stride = stride_for(size)
    source: Any = window.with_stride(stride, ["spectrum"] if stride else ()) if size else NoWindow()
    bands = source.extras.counts[-1] if stride else 0
    samples, spectra = _samples(source, read, 2 * answers, bands)
    times, recipe = range(0, len(samples) * source.hop, source.hop), json.loads(source.recipe())
    del source  # what follows takes the most RAM
    normal = Normal(Cloud(samples, times, bytes(len(samples)), size))
    samples.clear()
    if bands:
        _watch_spectrum(normal, spectra, bands, recipe, window.extras)
    model = _layer(normal)
    recipe.update(task="anomaly", modes=normal.modes, gains=normal.gains)
    recipe["threshold"] = normal.threshold
    model.notes = json.dumps(recipe)
    return model


def _samples(window: "Any", read: "Callable[[], Any]", count: int, bands: int) -> "Any":
    # The last `bands` features are a spectrum, which is kept apart, in a byte for each.
    samples: Any = []
    spectra = bytearray(count * bands)
    for k, x in enumerate(_stream(window, read, count)):
        sample = _sample(x[:-bands] if bands else x)
        if not samples:  # all at once, so that they lie together in the heap
            gc.collect()
            samples = [sample[:] for _ in range(count)]
        if len(sample) != len(samples[k]):
            raise ValueError("the readings differ in length")
        samples[k][:] = sample
        for band in range(bands):
            spectra[k * bands + band] = min((x[band - bands] + 2) // _BAND_STEP, 255)
    return samples, spectra


def _watch_spectrum(normal: Normal, kept: "Any", bands: int, recipe: "Any", asked: "Any") -> None:
    starts = range(0, len(kept), bands)
    spectra = [array("h", [_BAND_STEP * band for band in kept[at : at + bands]]) for at in starts]
    insists = bool(asked and "spectrum" in asked.names)
    gains = add_on("micronn_tones").add_spectrum(normal, spectra, insists)
    if gains:
        recipe["spectrum_gains"] = gains
    else:
        del recipe["extras"]


def _stream(window: "Any", read: "Callable[[], Any]", answers: int) -> "Any":
    for answer in range(answers):
        while not window.push(read()):
            pass
        for _ in range(stagger(answer, window.hop)):
            window.push(read())
        yield window.features()


def _sample(x: "Any") -> "Any":
    try:
        if isinstance(x, (dict, set)):
            raise TypeError
        sample = array("f", list(x))
    except TypeError:
        raise ValueError("the reading must be a sequence of numbers") from None
    if not all(map(math.isfinite, sample)):
        raise ValueError("a reading holds NaN or infinity")
    return sample


def _blank_layer(units: int) -> "Any":
    return micronn.IntegerNetwork([units, units], None, output="linear")


def _layer(normal: Normal) -> "Any":
    count = len(normal.centre)
    model, weights = _blank_layer(count), add_on("micronn_weights")
    origins, steps = [], []
    for i, centre in enumerate(normal.centre):
        origin, step = weights.set_scaling(model, model.input_layer, i, centre, normal.reaches[i])
        weights.set_scaling(model, model.target_layer, i, 0, 2 * normal.furthest)
        origins.append(origin - centre)
        steps.append(step)
    for i, row in enumerate(normal.rows):
        gain = 2 ** model.points[i]
        scaled = [weight * step * gain for weight, step in zip(row, steps)] + [0] * (count - i - 1)
        weights.set_row(model, model.layers[0], i, scaled, dot(row, origins) * gain, 1.01)
    return model
