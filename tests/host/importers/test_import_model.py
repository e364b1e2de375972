"""import_model's arguments, calibration, and files that are not whole models."""

import json
import random
import shutil
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
pd = pytest.importorskip("pandas")
pytest.importorskip("onnx")
pytest.importorskip("tflite")

import micronn  # noqa: E402
from host_tools import import_model  # noqa: E402
from host_tools.importers import read_model  # noqa: E402
from host_tools.train import calibration  # noqa: E402

EXPORTED = Path(__file__).parent / "exported"
CLASSIFIER = EXPORTED / "keras_classifier.onnx"
XS = (np.random.default_rng(1).uniform(-1, 1, (60, 6)) * np.arange(1, 7)).round(3)
FRAME = pd.DataFrame(XS, columns=list("uvwxyz"))
CLASSES = np.arange(60) % 3


def assert_measured(net, xs=XS):
    np.testing.assert_allclose(net.ranges[0], [xs.min(axis=0), xs.max(axis=0)])


@pytest.mark.parametrize(
    "name",
    [
        "torch_dynamo_logits.onnx",
        "torch_dynamo_leaky.onnx",
        "torch_script_handwritten.onnx",
        "keras_classifier.onnx",
        "leaky_float.tflite",
        "sigmoid_float.tflite",
        "uneven_hybrid.tflite",
    ],
)
@pytest.mark.parametrize(("bits", "share"), [(16, 0.025), (8, 0.05)])
def test_calibrated_model_quantises_after_saving(tmp_path, name, bits, share):
    import_model(EXPORTED / name, calibrate=XS).save(tmp_path / "model.unn")
    net = micronn.load(tmp_path / "model.unn")
    expected, outputs = (
        np.array([model.forward(x) for x in XS.tolist()])
        for model in (net, net.quantize(bits=bits))
    )
    assert np.abs(outputs - expected).max() < share * np.ptp(expected)


def test_never_quantised_on_a_guess():
    with pytest.raises(ValueError, match="calibrate"):
        import_model(CLASSIFIER).quantize()


@pytest.mark.parametrize("rows", [XS, XS.tolist(), XS.reshape(-1, 2, 3), FRAME])
def test_calibration_rows(rows):
    assert_measured(import_model(CLASSIFIER, calibrate=rows))


def test_data_replaces_recorded_ranges():
    net = read_model(EXPORTED / "sigmoid_int8.tflite", dequantize=True)
    calibration.calibrate(net, XS / 9)
    assert_measured(net, XS / 9)


def test_extremes_of_a_long_table_are_measured():
    xs = np.random.default_rng(0).normal(size=(50_000, 6))
    assert_measured(import_model(CLASSIFIER, calibrate=xs), xs)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("at", "name", "values"),
    [
        (6, "kind", CLASSES),
        (0, "kind", CLASSES),
        (0, "Label", CLASSES),
        (3, "kind", np.array(["a", "b", "c"])[CLASSES]),
        (0, "timestamp", np.arange(60) * 20),
    ],
)
def test_extra_column_is_left_out_and_reported(tmp_path, at, name, values, header):
    table = FRAME.copy()
    table.insert(at, name, values)
    table.to_csv(tmp_path / "data.csv", index=False, header=header)
    remarks = []
    net = import_model(CLASSIFIER, calibrate=tmp_path / "data.csv", report=remarks.append)
    assert_measured(net)
    assert json.loads(net.notes).get("columns", []) == (list(FRAME) if header else [])
    assert values.dtype.kind == "U" or remarks[0].startswith("Left out")


def test_named_inputs_are_matched_by_name():
    net = import_model(CLASSIFIER, calibrate=FRAME / 9)
    calibration.calibrate(net, FRAME.iloc[:, ::-1].assign(other=1))
    assert_measured(net)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibrate": XS[:, :5]}, "6 inputs.* 5"),
        ({"calibrate": FRAME.iloc[:, :5]}, "6 inputs.* 5"),
        ({"calibrate": []}, "no rows"),
        ({"calibrate": [[1] * 6, [2]]}, "rows of numbers"),
        ({"calibrate": [[1] * 6, [np.nan] * 6]}, "row 1 holds NaN"),
        ({"labels": ["a", "b"]}, "needs 3 labels, but 2"),
        ({"labels": ["a", "b", "a"]}, "its own string"),
        ({"labels": "abc"}, "must be a list"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        import_model(CLASSIFIER, **options)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.h5", "from_keras_model"),
        ("model.keras", "from_keras_model"),
        ("saved_model.pb", "from_saved_model"),
        ("model.PT", r"torch\.onnx\.export"),
        ("model.joblib", "from_sklearn"),
        ("model.txt", "not an .onnx or .tflite"),
        ("model.onnx", "not an ONNX model"),
        ("model.tflite", "not a TFLite model"),
    ],
)
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_other_files_get_advice(tmp_path, name, message, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        import_model(tmp_path / name)


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        import_model(tmp_path / "absent.onnx")


def test_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.onnx", "wb") as file:
        file.truncate(64_000_001)
    with pytest.raises(ValueError, match="limit"):
        import_model(tmp_path / "huge.onnx")


@pytest.mark.parametrize("name", ["torch_script_handwritten.onnx", "classifier_uint8.tflite"])
def test_damage_gives_one_line(tmp_path, name):
    whole, path, dice = (EXPORTED / name).read_bytes(), tmp_path / name, random.Random(0)
    for length in range(0, len(whole) - 16, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            import_model(path)
    messages = []
    for _ in range(150):
        content = bytearray(whole)
        content[dice.randrange(len(whole))] = dice.randrange(256)
        path.write_bytes(content)
        try:
            import_model(path)  # neither format has a checksum, so a changed weight still imports
        except ValueError as error:
            messages.append(str(error))
    assert messages
    assert all(name in message and "\n" not in message for message in messages)


def test_external_data_cut_short(tmp_path):
    path = shutil.copy(EXPORTED / "torch_dynamo_logits.onnx", tmp_path)
    Path(f"{path}.data").write_bytes(bytes(100))
    with pytest.raises(ValueError, match=r"torch_dynamo_logits\.onnx"):
        import_model(path)
