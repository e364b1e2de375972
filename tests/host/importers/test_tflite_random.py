"""Random TFLite models against LiteRT's reference kernels, and damaged ones against the reader."""

import random

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("tflite")
pytest.importorskip("ai_edge_litert")

from tflite_cases import LAYERS, random_model  # noqa: E402
from tflite_files import imported, interpret, outputs_of  # noqa: E402

DTYPES = ("float32", "int8", "uint8")


def assert_as_litert(folder, content, rows, is_exact):
    model, expected = imported(folder, content), interpret(content, rows)
    if is_exact:
        assert model.bits == 8
        np.testing.assert_array_equal(np.float32(model.run(rows)), np.float32(expected))
    else:
        np.testing.assert_allclose(outputs_of(model, rows), expected, atol=1e-4, rtol=1e-4)
    return expected


@pytest.mark.parametrize("name", LAYERS)
def test_each_layer(tmp_path, name):
    for seed, dtype in enumerate(("float32", "int8", "uint8", "int8"), list(LAYERS).index(name)):
        content, rows = random_model(seed, dtype, [name], count=2)
        assert_as_litert(tmp_path, content, rows, dtype != "float32")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("batch", [1, 3])
def test_mixed_layers(tmp_path, dtype, batch):
    models = (random_model(seed + 100 * batch, dtype, count=5, batch=batch) for seed in range(6))
    results = [assert_as_litert(tmp_path, *model, dtype != "float32") for model in models]
    assert np.median([len(np.unique(outputs)) for outputs in results]) > 20


def test_a_damaged_file_imports_or_is_refused_in_one_line(tmp_path):
    dice, refusals = random.Random(0), 0
    for seed in range(8):
        whole, rows = random_model(seed, DTYPES[seed % 3], count=2)
        for _ in range(25):
            content = bytearray(whole)
            for _ in range(3):
                content[dice.randrange(2, len(whole) // 4) * 4] = dice.choice((0, 1, 2, 9, 255))
            try:
                model = imported(tmp_path, content)
            except ValueError as error:
                assert "model.tflite" in str(error)
                assert "\n" not in str(error)
                refusals += 1
            else:
                outputs_of(model, np.resize(rows, (1, model.sizes[0])))
    assert 20 < refusals < 200
