"""Images and NumPy files as data, and the scale of pixels."""

import io
import json
import random
from dataclasses import replace

import pytest

np = pytest.importorskip("numpy")
Image = pytest.importorskip("PIL.Image")
for module in ("typer", "sklearn", "pandas", "mpy_cross"):
    pytest.importorskip(module)

from graph_cases import RELU, Net, integer_graph  # noqa: E402

import micronn  # noqa: E402
from host_tools.cli import main  # noqa: E402
from host_tools.data.arrays import read_arrays  # noqa: E402
from host_tools.data.images import read_images  # noqa: E402
from host_tools.data.stacks import stack_files  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.graph.inputs import rescales_bytes  # noqa: E402
from host_tools.graph.tensors import Coding  # noqa: E402
from host_tools.notes import add_to_notes  # noqa: E402
from host_tools.pixels import Pixels, stated_pixels, take_bytes  # noqa: E402
from host_tools.train import calibration  # noqa: E402

COLOURS = "blue", "green", "red"
MEANS, SPREADS = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SCALES = {
    "0..1": lambda x: x / 255,
    "-1..1": lambda x: x / 127.5 - 1,
    "imagenet": lambda x: (x / 255 - MEANS) / SPREADS,
    "100, 110, 120 / 60": lambda x: (x - [100, 110, 120]) / 60,
}


def picture(colour, seed, size=(8, 8)):
    pixels = np.random.default_rng(seed).integers(0, 140, (*size, 3), np.uint8)
    pixels[..., 2 - COLOURS.index(colour)] += 115
    return pixels


def colour_model(labels=None, has_planes=False):
    """It scores each colour, in the order of their names."""
    net = Net(3, 8, 8) if has_planes else Net(8, 8, 3)
    x = net.transpose(net.input, [1, 2, 0]) if has_planes else net.input
    weights = np.eye(3)[::-1, None, None, :] * np.ones((3, 3, 1)) + net.weights(3, 3, 3, 3) / 9
    x = net.convolution(x, weights, 0, ops.Window((3, 3), before=(1, 1)), (1, 1), limits=RELU)
    x = net.reshape(net.mean(x, [0, 1]), [3])
    return net.model(net.add(ops.Softmax, [x]) if labels else x, labels)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """In a folder with photos/COLOUR/, where any file imports as `colour_model`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(calibration, "read_model", lambda _, labels, *__: colour_model(labels))
    for colour in COLOURS:
        (folder := tmp_path / "photos" / colour).mkdir(parents=True)
        for n, suffix in enumerate(["png", "JPG", "bmp", "webp", "tiff", "gif"]):
            Image.fromarray(picture(colour, n, (9 + 5 * n, 30))).save(folder / f"IMG_{n}.{suffix}")
    return lambda command: (main(command.split()), *capsys.readouterr())


def test_a_folder_of_images_goes_from_import_to_export(cli, tmp_path):
    (tmp_path / "photos/red/notes.txt").write_text("taken at dusk")
    (tmp_path / "photos/red/cut.png").write_bytes(b"\x89PNG\r\n")
    status, _, err = cli("import m.onnx --calibrate photos -o m.unn")
    assert status == 1 and "give --pixels" in err
    _, out, _ = cli("import m.onnx -o m.unn")
    assert "Form: float graph\n" in out and "Next: import it again with --calibrate" in out

    _, out, _ = cli("import m.onnx --calibrate photos --pixels -1..1 -o m.unn")
    for text in (
        "Passed over 1 other file",
        "Left out 1 unreadable image",
        "Labels: 'blue', 'green', 'red'",
        "goes to a board in 8 bits",
        "8x8x3, as pixels from 0 to 255",
        "8 bits lose 0.",
        "Next: micronn deploy m.unn",
    ):
        assert text in out
    assert "Accuracy 100.0% on 18 images" in cli("eval m.unn photos")[1]
    header, first, *_ = cli("predict m.unn photos/red")[1].splitlines()
    assert header == "prediction,confidence,file" and first.startswith("red,0.")

    facts = json.loads(cli("inspect m.unn --json")[1])
    layer = next(layer for layer in facts["layers"] if layer["kind"] == "convolution")
    assert (layer["shape"], layer["multiply_adds"]) == ([8, 8, 3], 8 * 8 * 3 * 27)
    assert (layer["weight_bytes"], layer["output_bytes"]) == (81 + 12, 192)
    assert 192 <= facts["arena"] < facts["least_ram"] and facts["multiply_adds"] == 5184

    assert "Saved m.py and m.weights" in cli("export m.unn -o m.py --weights-file")[1]
    assert cli("export m.unn -o whole.py")[0] == 0
    exec((tmp_path / "whole.py").read_text(), module := {})
    module["codes"][:] = picture("green", 9).tobytes()
    assert module["predict"](module["codes"]) == "green"


def test_folders_in_another_order_are_not_taken_for_labels(cli, tmp_path):
    (tmp_path / "photos/blue").rename(tmp_path / "photos/sky")
    _, out, _ = cli("import m.onnx --calibrate photos --pixels 0..1 -o m.unn")
    assert "not in the order 'green', 'red', 'sky': give --labels" in out and "Labels" not in out


def test_arrays_of_any_layout_and_scale_are_data(cli):
    y = np.arange(30) % 3
    x = np.array([picture(COLOURS[c], n) for n, c in enumerate(y)])
    np.save("scaled.npy", x.transpose(0, 3, 1, 2).astype(np.float32) / 255)
    np.save("x.npy", x.reshape(30, -1))
    np.save("y.npy", np.eye(3)[y])
    np.savez_compressed("set.npz", x_train=x[:21], y_train=y[:21], x_test=x[21:], y_test=y[21:])
    _, out, _ = cli("import m.onnx --calibrate scaled.npy --pixels 0..1 --labels b,g,r -o m.unn")
    assert "Moved the channels" in out and "scaled already, to 0..1" in out
    assert "Accuracy 100.0% on 30 samples" in cli("eval m.unn x.npy y.npy")[1]
    assert "Accuracy 100.0% on 9 samples" in cli("eval m.unn set.npz")[1]
    assert cli("predict m.unn x.npy")[1].count("\ng,") == 10
    assert "no right answers" in cli("eval m.unn x.npy")[2]
    assert "takes pixels from 0 to 255" in cli("predict m.unn scaled.npy")[2]
    assert "does not fit the model" in cli("eval m.unn photos --pixels 0..1")[2]

    for values, fault in (
        (np.zeros((5, 4, 16, 3)), "those of bad are [4, 16, 3]"),
        (np.zeros((5, 7)), "holds bad [5, 7] of float64"),
        (np.full((2, 192), np.nan), "sample 0 holds NaN"),
        (np.array([{}, {}]), "pickled objects"),
    ):
        np.save("bad.npy", values)
        assert fault in cli("predict m.unn bad.npy")[2]


@pytest.mark.parametrize("header", [False, True])
def test_a_table_may_have_its_labels_first(header, cli, tmp_path):
    rows = [[n % 3, *picture(COLOURS[n % 3], n).ravel() / 255] for n in range(30)]
    names = ",".join(["label", *(f"pixel{n}" for n in range(192))]) * header
    np.savetxt("table.csv", rows, "%g", ",", header=names, comments="")
    assert cli("import m.onnx --labels 0,1,2 -o m.unn")[0] == 0
    assert "Accuracy 100.0% on 30 rows" in cli("eval m.unn table.csv")[1]
    assert [line[0] for line in cli("predict m.unn table.csv")[1].split()[1:]] == list("012" * 10)


@pytest.mark.parametrize("has_planes", [False, True])
@pytest.mark.parametrize("scale", SCALES)
def test_a_folded_scale_gives_bytes_the_same_results(scale, has_planes):
    images = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3))
    order = (0, 3, 1, 2) if has_planes else (0, 1, 2, 3)
    octets, reals = (x.transpose(order).reshape(40, -1) for x in (images, SCALES[scale](images)))
    model = colour_model(has_planes=has_planes)
    codings = dict.fromkeys((op.output for op in model.graph.operations), Coding(0.1, 0, -128, 127))
    step = float(np.ptp(reals)) / (255 if scale == "0..1" else 250)
    codings[model.graph.input] = Coding(step, round(-reals.min() / step) - 128, -128, 127)
    integer = replace(model, graph=integer_graph(model.graph, codings))
    for source in model, integer:
        take_bytes(folded := replace(source), Pixels.named(scale, source))
        folded.check()
        assert folded.run(octets) == pytest.approx(source.run(reals), abs=1e-9)
    assert scale != "0..1" or len(folded.graph.operations) == len(integer.graph.operations)

    take_bytes(model, Pixels.named(scale, model))
    quantised = model.quantize(octets.astype(np.uint8), 8)
    assert (quantised.run(octets, quantised.graph.operations[0].output) == octets).all()
    assert quantised.run(octets) == pytest.approx(model.run(octets), abs=0.08)


def test_a_dense_network_takes_bytes_too():
    net, octets = micronn.Network([12, 3]), np.arange(12) * 20
    add_to_notes(net, shape=[2, 2, 3])
    wanted = net.forward(SCALES["imagenet"](octets.reshape(4, 3)).ravel())
    take_bytes(net, Pixels.named("imagenet", net))
    assert net.forward(octets) == pytest.approx(wanted)


def test_a_model_may_say_how_its_pixels_are_scaled():
    model, rows = colour_model(), np.random.default_rng(0).integers(0, 256, (40, 192))
    assert stated_pixels(model) is None and not rescales_bytes(model.graph)
    for scale in "0..1", "-1..1":
        assert stated_pixels(model.quantize(SCALES[scale](rows), 8)).name == scale
    assert stated_pixels(model.quantize(rows / 50 - 2, 8)) is None
    net = Net(8, 8, 3)
    assert rescales_bytes(net.graph(net.conv(net.times(net.input, 1 / 255), 2)))
    for text in "1..0", "0.5", "a..b", "0.5/0", "1,2/1,2,3", "nan..1":
        with pytest.raises(ValueError, match="--pixels takes"):
            Pixels.named(text, model)


def test_images_are_turned_upright_and_brought_to_bytes(tmp_path):
    upright = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10
    (exif := Image.Exif())[0x0112] = 6  # the camera was on its side
    Image.fromarray(np.rot90(upright)).save(tmp_path / "0.png", exif=exif)
    Image.fromarray(upright.astype(np.uint16) * 257).save(tmp_path / "1.png")
    Image.fromarray(upright.astype(np.float32) / 255).save(tmp_path / "2.tif")
    Image.fromarray(upright).convert("RGBA").save(tmp_path / "3.png")
    Image.fromarray(upright).convert("CMYK").save(tmp_path / "4.tif")
    Image.fromarray(upright).convert("P").save(tmp_path / "5.jpg", "PNG")
    for shape, wanted in ([4, 6, 1], upright), ([3, 4, 6], np.tile(upright, (3, 1))):
        assert (read_images(stack_files(tmp_path), shape).rows == wanted.ravel()).all()
    with pytest.raises(ValueError, match="does not say how it would hold one"):
        read_images(stack_files(tmp_path), [72])


def test_a_plot_beside_a_table_does_not_make_a_folder_of_images(tmp_path):
    (tmp_path / "log.csv").write_text("1,2\n")
    Image.new("L", (4, 4)).save(tmp_path / "plot.png")
    assert stack_files(tmp_path) is None and stack_files(tmp_path / "plot.png")


@pytest.mark.parametrize("suffix", ["npy", "npz", "png", "jpeg", "tiff", "gif", "bmp"])
def test_a_damaged_file_is_read_or_refused(suffix, tmp_path):
    whole, pixels, chance = io.BytesIO(), picture("red", 0, (4, 4)), random.Random(0)
    save = {"npy": np.save, "npz": np.savez_compressed}.get(suffix)
    save(whole, pixels) if save else Image.fromarray(pixels).save(whole, suffix)
    path, refused = tmp_path / f"sample.{suffix}", 0
    for _ in range(40):
        data = bytearray(whole.getvalue())
        data[chance.randrange(len(data))] = chance.randrange(256)
        path.write_bytes(data[: chance.choice([None, None, chance.randrange(len(data))])])
        try:
            stack = (read_arrays if save else read_images)(stack_files(path), [4, 4, 3])
            assert stack.rows.shape == (1, 48)
        except ValueError as error:
            refused += 1
            assert "sample" in str(error)
    assert refused
