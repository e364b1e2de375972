"""Real graphs become integer ones that the compiler can take, and that keep their results."""

import pytest

np = pytest.importorskip("numpy")

from graph_cases import RELU, Net, every_operation, integer_graph, random_model  # noqa: E402

from host_tools import from_sklearn  # noqa: E402
from host_tools.compiler.graph_module import compile_graph  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.graph.evaluator import evaluate  # noqa: E402
from host_tools.graph.inputs import taking_bytes  # noqa: E402
from host_tools.graph.model import GraphModel  # noqa: E402
from host_tools.graph.overflow import check_for_a_board  # noqa: E402
from host_tools.graph.running import tensors_of  # noqa: E402
from host_tools.graph.tensors import Coding  # noqa: E402
from host_tools.models import faithful_form  # noqa: E402


def noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def error_of(model, wanted, rows):
    """The worst, as a share of each output's range."""
    return (abs(model.run(rows) - wanted).max(axis=0) / np.ptp(wanted, axis=0)).max()


def assert_compilable(model, bits):
    model.check()
    first, *middle, last = model.graph.operations
    assert model.bits == bits
    assert not any(isinstance(op, ops.Quantise | ops.Dequantise) for op in middle)
    assert (first.scales.size == 1 and bits == 8) or (np.frexp(first.scales)[0] == 0.5).all()
    assert last.scales.size == 1 or not model.labels
    assert all(abs(op.weights).max() < 2 ** (bits - 1) for op in middle if hasattr(op, "weights"))
    check_for_a_board(model.graph)


def compiled(model):
    exec(compile_graph(model).source, module := {})
    return module


@pytest.mark.parametrize("seed", range(24))
def test_random_graphs_keep_their_results_in_any_units(seed):
    model, rows = random_model(seed)
    wanted = model.run(rows)
    model.calibrate(rows)
    span = np.ptp(wanted, axis=0).max()
    assert abs(model.run(rows) - wanted).max() < 1e-6 * span
    for bits, allowed in (8, 0.12), (16, 0.003):
        integer = model.integer_form(bits)
        assert_compilable(integer, bits)
        assert abs(integer.run(rows) - wanted).max() < allowed * span
        module, row = compiled(integer), rows[0].astype(np.float32).tolist()
        module["forward_fixed"](row)
        assert list(module["outputs"]) == integer.forward_fixed(row)
    # Far beyond the calibration, every form saturates alike.
    far = rows.mean(axis=0) + 30 * (rows[:20] - rows.mean(axis=0))
    assert abs(model.integer_form(16).run(far) - model.run(far)).max() < 0.1 * span


def test_a_faithful_classifier_takes_8_bits_and_its_relus_start_at_the_lowest_code():
    model = every_operation()
    integer = model.quantize(noise(600, 72))
    assert_compilable(integer, 8)
    assert abs(integer.run(rows := noise(300, 72, seed=2)) - model.run(rows)).max() < 0.05
    relu = next(op for op in integer.graph.operations if isinstance(op, ops.Convolution)).output
    assert relu.codes.zero == relu.codes.low and integer.output_codes.codes.high == ops.SOFTMAX_ONE


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("padded", [False, True])
def test_unequal_units_survive_at_both_ends(channels_first, padded):
    centres, spreads = np.array([101_325, 0.005, -40]), np.array([50, 0.001, 3])
    net = Net(3, 1, 12) if channels_first else Net(1, 12, 3)
    x = net.transpose(net.input, [1, 2, 0]) if channels_first else net.input
    x = net.plus(net.times(x, 1 / spreads), -centres / spreads)
    x = net.full(net.conv(x, 8, (1, 3), padded=padded, limits=RELU), 3)
    model = net.model(net.plus(net.times(x, [1e4, 1e-3, 1]), [0, 0, 5e5]))
    rows = noise(500, 12, 3) * spreads + centres
    rows = (rows.transpose(0, 2, 1) if channels_first else rows).reshape(500, -1)
    wanted = model.run(rows)
    model.calibrate(rows)
    assert error_of(model.integer_form(8), wanted, rows) < 0.03
    assert error_of(faithful_form(model, 16), wanted, rows) < 0.001


def test_hidden_channels_of_unequal_scales_survive_8_bits():
    net, scales = Net(6, 6, 1), np.array([1e-3, 1, 1e3, 30])
    x = net.clip(net.times(net.conv(net.input, 4), scales), *RELU)
    x = net.conv(net.pool(ops.MaxPool, x, ops.Window((2, 2))), 4, depthwise=True)
    model = net.model(net.full(net.times(net.mean(x, [0, 1]), 1 / scales), 2))
    wanted = model.run(rows := noise(300, 36))
    model.calibrate(rows)
    assert error_of(model.integer_form(8), wanted, rows) < 0.03


def test_a_wide_layer_on_a_flattened_image_is_kept():
    net = Net(16, 16, 2)
    model = net.model(net.full(net.conv(net.input, 16, limits=RELU), 1))
    wanted = model.run(rows := noise(100, 512))
    model.calibrate(rows)
    assert error_of(model.integer_form(8), wanted, rows) < 0.025
    assert error_of(model.integer_form(16), wanted, rows) < 0.004


def test_16_bits_keep_inputs_that_have_a_large_part_in_common():
    net = Net(200)
    weights = net.weights(8, 200)
    x = net.dense(net.input, weights - weights.mean(axis=1, keepdims=True))
    model = net.model(net.full(net.curve(x, "swish"), 1))
    wanted = model.run(rows := noise(500, 200) + 100 * noise(500, 1, seed=2))
    model.calibrate(rows)
    assert error_of(faithful_form(model), wanted, rows) < 0.01


def test_values_that_cancel_in_calibration_still_fit_a_board():
    net, rows = Net(1, 8, 1), noise(30, 8)
    model = net.model(net.curve(net.mean(net.input, [1]), "tanh"))
    model.calibrate(rows - rows.mean(axis=1, keepdims=True))
    for bits in 8, 16:
        assert_compilable(model.integer_form(bits), bits)


def vibration_model():
    net = Net(1, 32, 3)
    x = net.conv(net.conv(net.input, 8, (1, 5), limits=RELU), 8, (1, 3), limits=RELU)
    return net.model(net.full(net.mean(x, [0, 1]), 1))


def test_rare_large_readings_are_kept_and_so_are_the_ordinary_rows():
    model, rows = vibration_model(), noise(1000, 96)
    for row in range(6):  # each at a place of its own
        rows[row, 10 * row : 10 * row + 3] = 100 * (row + 1)
    wanted = model.run(rows)
    model.calibrate(rows)
    integer = faithful_form(model)
    assert integer.bits == 16 and error_of(integer, wanted, rows) < 0.005
    assert error_of(integer, wanted[6:], rows[6:]) < 0.03
    with pytest.raises(ValueError, match=r"8 bits lose .* range: 16 bits keep it"):
        faithful_form(model, 8)


@pytest.mark.parametrize("channels_first", [False, True])
def test_one_event_leaves_room_for_others_of_any_sign_channel_and_time(channels_first):
    net = Net(3, 1, 32) if channels_first else Net(1, 32, 3)
    x = net.transpose(net.input, [1, 2, 0]) if channels_first else net.input
    gravity = np.array([0, 0, 50])
    x = net.conv(net.plus(x, -gravity), 8, (1, 5), limits=RELU)
    model = net.model(net.full(net.conv(x, 4, (1, 3), limits=RELU), 2))
    rows, others = noise(300, 32, 3) + gravity, noise(6, 32, 3, seed=2) + gravity
    rows[0, 5:8, 2] += 60
    for at, other in enumerate(others):
        other[5 * at : 5 * at + 3, at % 3] += 120 * (-1) ** at
    if channels_first:
        rows, others = rows.transpose(0, 2, 1), others.transpose(0, 2, 1)
    wanted = model.run(others := others.reshape(6, -1))
    integer = model.quantize(rows)
    assert error_of(model, wanted, others) < 1e-6 and error_of(integer, wanted, others) < 0.005


def with_rare_events(rows):
    rows[:30, :4] *= 100
    return rows


def test_ordinary_rows_keep_the_bend_of_a_curve_beside_rare_events():
    net, rows = Net(4), with_rare_events(noise(600, 4))
    model = net.model(net.full(net.curve(net.full(net.input, 6), "gelu"), 1))
    wanted = model.run(rows[30:])
    integer = model.quantize(rows, 16)
    assert error_of(integer, wanted, rows[30:]) < 0.02


@pytest.mark.parametrize("divides", [False, True])
def test_a_layer_norm_keeps_ordinary_rows_beside_rare_events(divides):
    net, rows = Net(8), with_rare_events(noise(600, 8))
    x = net.full(net.input, 8)
    x = net.combine(ops.Add, x, net.mean(x, [0]), subtracts=True)
    variance = net.plus(net.mean(net.curve(x, "power", 2), [0]), 1e-3)
    for exponent in (0.5, -1) if divides else (-0.5,):
        variance = net.curve(variance, "power", exponent)
    x = net.full(net.curve(net.combine(ops.Multiply, x, variance), "tanh"), 3)
    model = net.model(net.add(ops.Softmax, [x]), [0, 1, 2])
    wanted = model.run(rows)
    model.calibrate(rows)
    integer = GraphModel.from_bytes(model.to_bytes(), "it").integer_form(16)
    assert abs(integer.run(rows) - wanted).max(axis=1).mean() < 0.015
    assert_compilable(integer, 16)
    module = compiled(integer)
    for row in rows[::100].astype(np.float32).tolist():
        module["forward_fixed"](row)
        assert list(module["outputs"]) == integer.forward_fixed(row)


def test_a_lone_glitch_saturates_in_every_form():
    model, rows = vibration_model(), noise(500, 96)
    wanted = model.run(rows)
    rows[0, 7] = 1e9
    integer = model.quantize(rows, 16)
    assert error_of(integer, wanted[1:], rows[1:]) < 0.005
    assert integer.predict(rows[0]) == pytest.approx(model.predict(rows[0]), abs=0.01)


def test_a_few_rows_that_happen_to_agree_do_not_prove_8_bits():
    net = Net(8, 8, 1)
    x = net.full(net.conv(net.input, 4, limits=RELU), 20)
    model, rows = net.model(x, list(range(20))), noise(2000, 64)
    model.calibrate(rows)
    assert model.calibration.narrow.loss > 0.015
    for start in range(0, 200, 20):
        assert model.quantize(rows[start : start + 20]).bits == 16


def test_outputs_whose_scales_repeat_are_quantised():
    net = Net(3)
    x = net.full(net.curve(net.input, "swish"), 2)
    model = net.model(net.concatenate([x, x], 0))
    wanted = model.run(rows := noise(100, 3))
    assert error_of(model.quantize(rows, 16), wanted, rows) < 0.001


@pytest.mark.parametrize("spread", [1, 3])
def test_the_default_width_keeps_the_probabilities_of_large_scores(spread):
    linear_model = pytest.importorskip("sklearn.linear_model")
    rows = spread * noise(1000, 4)
    classes = (rows[:, :3] + noise(1000, 3, seed=2)).argmax(axis=1)
    fitted = linear_model.SGDClassifier(loss="log_loss", random_state=0).fit(
        rows[:60], classes[:60]
    )
    integer, wanted = from_sklearn(fitted).quantize(rows), fitted.predict_proba(rows)
    assert_compilable(integer, 16)
    assert abs(integer.run(rows) - wanted).max() < 0.015
    module, row = compiled(integer), rows[0].astype(np.float32).tolist()
    module["forward_fixed"](row)
    assert list(module["outputs"]) == integer.forward_fixed(row)


def test_16_bits_are_the_default_where_8_keep_only_the_labels():
    net = Net(4)
    x = net.dense(net.curve(net.input, "swish"), 30 * net.weights(3, 4))
    model = net.model(net.add(ops.Softmax, [x]), [0, 1, 2])
    wanted = model.run(rows := noise(1000, 4))
    model.calibrate(rows)
    model = GraphModel.from_bytes(model.to_bytes(), "it")
    assert abs(faithful_form(model, 8).run(rows) - wanted).max() > 0.05
    assert abs(faithful_form(model).run(rows) - wanted).max() < 0.01


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_no_codes_are_spent_where_a_curve_is_flat(name):
    net, rows = Net(4), noise(400, 4)
    model = net.model(net.curve(net.dense(net.input, 100 * net.weights(2, 4)), name))
    wanted = model.run(rows)
    model.calibrate(rows)
    assert abs(model.run(rows) - wanted).max() < 1e-6
    assert abs(model.integer_form(16).run(rows) - wanted).max() < 0.02


def test_bytes_keep_their_codes_where_each_channel_has_a_scale():
    net, coding = Net(2, 2, 3), Coding(0.01, 0, -128, 127)
    scales, zeros = np.array([0.004, 0.005, 0.01]), np.array([-128, -100, 0])
    codes = net.add(ops.Quantise, [net.input], coding=coding, scales=scales, zeros=zeros)
    model = net.model(net.dequantise(codes))
    of_bytes = GraphModel(taking_bytes(model.graph, np.full(12, 1 / 255), np.zeros(12)))
    rows = np.random.default_rng(0).integers(256, size=(50, 12))
    assert np.array_equal(of_bytes.run(rows), model.run(rows * (1 / 255)))


def test_given_codings_and_weight_steps_are_kept():
    net = Net(4, 4, 2)
    steps, whole = np.array([0.01, 0.002]), np.arange(-250, 250, 14).reshape(2, 3, 3, 2)
    y = net.convolution(net.input, whole * steps[:, None, None, None], 0.3, ops.Window((3, 3)))
    graph = net.graph(net.concatenate([net.reshape(y, [8]), net.reshape(net.input, [32])], 0))
    codings = {net.input: Coding(0.01, 3, -128, 127), y: Coding(0.2, -5, -128, 127)}
    integer = integer_graph(graph, codings | {graph.output: Coding(0.25, 0, -128, 127)}, {y: steps})
    assert (integer.operations[1].weights == whole).all()
    assert all(tensor.coding for tensor in tensors_of(integer)[1:-1])
    rows = noise(50, 32).clip(-1, 1)
    assert abs(GraphModel(integer).run(rows) - evaluate(graph, rows)[graph.output]).max() < 0.4


def test_what_cannot_be_quantised_is_named():
    model = every_operation()
    with pytest.raises(ValueError, match="--calibrate"):
        model.quantize()
    with pytest.raises(ValueError, match="71 values, but 72"):
        model.quantize(noise(5, 71))
    with pytest.raises(ValueError, match="samples that differ"):
        model.quantize(np.ones((5, 72)))
    with pytest.raises(ValueError, match="already in 8-bit"):
        model.quantize(noise(600, 72), 8).quantize(bits=16)
    net = Net(3)
    with pytest.raises(ValueError, match="infinite or NaN"):
        net.model(net.curve(net.input, "log")).quantize(noise(5, 3))
