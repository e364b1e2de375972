"""Rare large readings are kept, and whatever saturates does so in every form."""

import random
import shutil

import pytest
from runtimes import ENGINE

import micronn
from micronn_ranges import kept_span

HEADS = [(1, "linear"), (2, "linear"), (2, "relu"), (3, "softmax"), (1, "tanh")]


def network(seed, hidden, outputs, output):
    """Odd units, and rows from typical to absurd."""
    draw = random.Random(seed)
    units = [(draw.choice([0, 101325, -40]), 10 ** draw.uniform(0, 3)) for _ in range(3)]

    def rows(count, *sizes):
        return [
            [centre + unit * draw.choice(sizes) * draw.uniform(-1, 1) for centre, unit in units]
            for _ in range(count)
        ]

    net = micronn.Network([3, 8, 6, outputs], hidden, output, seed)
    net.input_offset, net.input_scale = [c for c, _ in units], [1 / u for _, u in units]
    if output == "linear":
        net.output_offset, net.output_scale = [500] * outputs, [-30] * outputs
    net.calibrate(rows(30, 1))
    return net, rows(60, 1, 3, 10, 1e6)


@pytest.mark.parametrize(("outputs", "output"), HEADS)
@pytest.mark.parametrize("hidden", ["relu", "leaky_relu", "linear", "tanh"])
@pytest.mark.parametrize("seed", range(3))
def test_the_forms_agree_however_far_the_readings_are(seed, hidden, outputs, output):
    net, xs = network(seed, hidden, outputs, output)
    wanted, got = ([y for x in xs for y in form.forward(x)] for form in (net, net.quantize()))
    assert got == pytest.approx(wanted, abs=0.01 * (max(wanted) - min(wanted)))


def test_the_engine_alone_saturates_a_desktops_model(runtime, tmp_path):
    shutil.copy(ENGINE, tmp_path)
    net, _ = network(0, "relu", 1, "linear")
    net.save(tmp_path / "m.unn")
    far = [1e9, -1e9, 1e9]
    printed = runtime.run(f"import micronn\nprint(micronn.load('m.unn').predict({far}))", tmp_path)
    assert float(printed) == pytest.approx(net.quantize().predict(far), rel=0.01)


@pytest.mark.parametrize("size", [8, 300, 9000])
def test_rare_events_keep_their_size(size):
    draw = random.Random(0).uniform
    xs = [[draw(0, 1)] for _ in range(2000)] + [[size * draw(0.5, 1)] for _ in range(4)]
    net = micronn.Network([1, 1])
    net.set_weights([([[3]], [0])])
    for form in net.quantize(xs), net:
        assert [form.predict(x) for x in xs[-4:]] == pytest.approx(
            [3 * x for (x,) in xs[-4:]], 0.01
        )


def test_only_glitches_are_left_out_of_a_range():
    usual = [i / 1000 for i in range(1001)]
    assert kept_span([*usual, 50]) == [0, 50]
    assert kept_span([*usual, -3000, -2000, 900, 950]) == [-3000, 950]
    assert kept_span([*usual, -3000, 3000]) == [0, 1]
    assert kept_span([*usual, 1e9, 1e9]) == [0, 1]
    assert kept_span([0] * 1000 + [255]) == [0, 255]


def test_fit_learns_from_rare_readings_as_they_are():
    draw = random.Random(0).uniform
    xs = [[draw(0, 1)] for _ in range(600)] + [[12], [13]]
    ys = [2 * x for (x,) in xs]
    net = micronn.Network([1, 1]).fit(xs, ys).fit(xs, ys, optimizer=micronn.Adam(0.0003))
    for form in net, net.quantize():
        assert form.predict([13]) == pytest.approx(26, rel=0.03)
