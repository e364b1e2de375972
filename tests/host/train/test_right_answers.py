"""What `import` makes of the right answers in its data, and the options that put a model right."""

from dataclasses import replace

import pytest

np = pytest.importorskip("numpy")
Image = pytest.importorskip("PIL.Image")
pd = pytest.importorskip("pandas")
for module in ("typer", "sklearn", "mpy_cross"):
    pytest.importorskip(module)

from graph_cases import RELU, Net, integer_graph  # noqa: E402

import host_tools  # noqa: E402
import micronn  # noqa: E402
from host_tools.board.usage import usage  # noqa: E402
from host_tools.cli import reports  # noqa: E402
from host_tools.data.stacks import Stack  # noqa: E402
from host_tools.graph.classifiers import labelled  # noqa: E402
from host_tools.graph.tensors import Coding  # noqa: E402
from host_tools.notes import add_to_notes  # noqa: E402
from host_tools.train import calibration  # noqa: E402
from host_tools.train.answers import check_answers  # noqa: E402
from host_tools.train.layouts import take_rgb, take_shape  # noqa: E402

NAMES = ["idle", "walk", "run"]


def nearest(centres):
    """A graph that scores each class by the nearness of its centre."""
    net, flat = Net(*centres.shape[1:]), centres.reshape(len(centres), -1)
    x = net.clip(net.reshape(net.input, [flat.shape[1]]), -9, 9)
    weights = flat - flat.mean(axis=0)
    return net.graph(net.dense(x, weights / 4, -(weights * (flat + flat.mean(axis=0))).sum(1) / 8))


def in_codes(model):
    tensors = (op.output for op in model.graph.operations)
    codings = dict.fromkeys([model.graph.input, *tensors], Coding(1 / 255, -128, -128, 127))
    codings[model.graph.output] = Coding(0.05, 0, -128, 127)
    return replace(model, graph=integer_graph(model.graph, codings))


@pytest.fixture
def case(tmp_path, monkeypatch):
    """Makes samples from 0 to 1 and their classes. Any file imports as a model of them."""

    def make(*shape, classes=3, form=lambda model: model):
        chance = np.random.default_rng(0)
        centres, y = chance.uniform(0.1, 0.9, (classes, *shape)), np.arange(60) % classes
        centres[..., 1] = 0.5  # so that green alone does not tell colour images apart

        def read(_, labels, *__):
            return form(labelled(nearest(centres), labels))

        monkeypatch.setattr(calibration, "read_model", read)
        return (centres[y] + chance.normal(0, 0.03, (60, *shape))).clip(0, 1), y

    monkeypatch.chdir(tmp_path)
    return make


def imported(data, labels=None, **options):
    remarks = []
    model = host_tools.import_model("m.onnx", data, labels, remarks.append, **options)
    return model, " ".join(remarks)


def table(x, y):
    frame = pd.DataFrame(x.reshape(len(x), -1)).add_prefix("a")
    return frame.assign(label=np.array(NAMES)[y])


def folders(x, y, root):
    for n, (pixels, label) in enumerate(zip(x, y, strict=True)):
        (folder := root / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).save(folder / f"{n}.png")
    return "photos"


def test_a_table_shows_the_order_of_channels_and_of_labels(case):
    x, y = case(3, 8)
    data = table(x.transpose(0, 2, 1), y)
    for labels in NAMES, None, sorted(NAMES):
        with pytest.raises(ValueError, match="give --shape 8x3"):
            imported(data, labels)
    with pytest.raises(ValueError, match="another order: give --labels idle,walk,run"):
        imported(data, sorted(NAMES), shape=[8, 3])
    with pytest.raises(ValueError, match="can take 3x8 or 8x3"):
        imported(data, shape=[4, 6])
    data.loc[0, "label"] = ""
    model, remarks = imported(data, shape=[8, 3])
    assert model.labels is None and "give --labels idle,walk,run" in remarks
    model, remarks = imported(data, NAMES, shape=[8, 3])
    assert model.labels == NAMES and "Accuracy 100.0% on 59 samples" in remarks
    assert model.quantize().predict(x[1].T.ravel()) == "walk"
    with pytest.raises(ValueError, match="if it is a classifier, import it with --labels"):
        host_tools.evaluate(imported(None)[0], data)


def test_a_regressor_is_tried_too(case):
    x, _ = case(3, 8)
    y = imported(None)[0].run(x)
    np.savez("set.npz", x=x.transpose(0, 2, 1).reshape(60, -1), y=y)
    with pytest.raises(ValueError, match=r"R2 of .* give --shape 8x3"):
        imported("set.npz")
    assert "R2 1.0000 on 60 samples" in imported("set.npz", shape=[8, 3])[1]


def test_images_show_the_scale_and_order_of_colours_and_of_numbered_folders(case, tmp_path):
    x, y = case(8, 8, 3, classes=12)
    photos = folders(x[..., ::-1], y, tmp_path)
    with pytest.raises(ValueError, match="red and blue swapped: give --bgr"):
        imported(photos, pixels="0..1")
    with pytest.raises(ValueError, match=r"scale of pixels: give --pixels 0\.\.1$"):
        imported(photos, pixels="0..255", bgr=True)
    model, remarks = imported(photos, pixels="0..1", bgr=True)
    assert model.labels == list(range(12)) and "Accuracy 100.0% on 60 images" in remarks
    with pytest.raises(ValueError, match="is for images, but the samples lie between"):
        imported(x * 9000, pixels="0..1")


@pytest.mark.parametrize("classes", [2, 5, 40])
def test_a_poor_model_is_not_refused(classes):
    for seed in range(12):
        chance = np.random.default_rng(seed)
        graph = nearest(chance.normal(size=(classes, 3, 4)))
        model, count = labelled(graph, range(classes)), chance.choice([classes, 50, 300])
        y = chance.choice(classes, count, p=chance.dirichlet(np.ones(classes)))
        stack = Stack("noise", chance.normal(seed % 3, size=(count, 12)), y)
        assert check_answers(model, stack, model.check)[0].startswith("Accuracy")


def test_images_make_an_integer_model_take_bytes_and_else_it_says_what_it_wants(case, tmp_path):
    x, y = case(8, 8, form=in_codes)
    photos = folders(x, y, tmp_path)
    model, remarks = imported(photos)
    assert model.score(np.rint(255 * x), y) == 1 and "wants" not in remarks + usage(model)
    model, remarks = imported(None, range(3))
    assert model.score(x, y) == 1
    for text in remarks, usage(model), " ".join(host_tools.evaluate(model, photos).remarks):
        assert "wants pixels as 0..1" in text and "--pixels 0..1 makes it take bytes" in text


@pytest.mark.parametrize("form", ["float", "integer", "network"])
@pytest.mark.parametrize("shape", [(3, 4, 5), (4, 5, 3)])
def test_another_order_of_inputs_gives_the_same_outputs(form, shape):
    def make():
        if form == "network":
            add_to_notes(net := micronn.Network([60, 2]), shape=list(shape))
            net.input_scale[:] = np.linspace(1, 2, 60).tolist()
            return net
        model = labelled(nearest(np.random.default_rng(0).random((2, *shape))), None)
        return in_codes(model) if form == "integer" else model

    x, axis = np.random.default_rng(1).random(shape), shape.index(3)
    moved, model = np.flip(x, axis), make()
    take_shape(model, (moved := np.moveaxis(moved, axis, 2 - axis)).shape)
    take_rgb(model)
    assert model.forward(moved.ravel()) == pytest.approx(make().forward(x.ravel()))
    if form == "integer":
        assert ("pixel by pixel", "", "plane by plane")[axis] in usage(model)


def test_every_method_moves_the_channels_of_a_shaped_sample(case):
    x, y = case(3, 8)
    model, last = imported(None, range(3))[0], x.transpose(0, 2, 1)
    assert model.forward(last[0]) == model.forward(x[0]) == model.forward(last[:1].tolist())
    assert model.score(last, y) == 1
    assert model.quantize(last).to_bytes() == model.quantize(x).to_bytes()
    assert imported(last.tolist(), range(3))[0].to_bytes() == model.to_bytes()
    for call in (
        lambda: model.predict(x[0].reshape(4, 6)),
        lambda: model.score(x.reshape(-1, 4, 6), y),
    ):
        with pytest.raises(ValueError, match=r"takes samples of shape \[3, 8\]"):
            call()


def test_a_graph_says_how_to_get_a_network(monkeypatch):
    net = Net(4)
    graph = in_codes(net.model(net.dense(net.input, np.eye(4), 0, limits=RELU)))
    for name in "learn", "fit", "ranges":
        with pytest.raises(AttributeError, match=f"no '{name}'.*dequantize=True"):
            getattr(graph, name)
    forms = graph, micronn.Network([4, 4])
    monkeypatch.setattr(calibration, "read_model", lambda _, __, real, *___: forms[real])
    assert "--dequantize gives a network" in imported(None)[1]


def test_the_report_says_why_a_width_is_taken_or_none(case, tmp_path):
    model = imported(case(3, 8)[0], NAMES)[0]
    found = model.calibration

    def report(loss, drift):
        narrow, wide = replace(found.narrow, loss=loss, drift=drift), replace(found.wide, loss=loss)
        model.calibration = replace(found, narrow=narrow, wide=wide)
        facts = host_tools.inspect(model)
        lines = *reports.describe_losses(model), *reports.next_steps(facts, tmp_path)
        return reports.describe_model(facts) + " ".join(lines)

    assert "move its probabilities by 0.30, so 16" in report(0, 0.3)
    assert "goes to a board" not in (text := report(0.2, 0)) and "deploy" not in text
