"""TFLite files, compiled, against LiteRT's reference kernels. And the memory that they take."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("ai_edge_litert")

from flavours import ASSEMBLER, BINARY, flavours_of  # noqa: E402
from tflite_cases import random_model  # noqa: E402
from tflite_files import imported, interpret  # noqa: E402

from host_tools.compiler.graph_module import compile_graph  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.graph.builder import GraphBuilder  # noqa: E402
from host_tools.graph.model import GraphModel  # noqa: E402
from host_tools.graph.pruning import pruned  # noqa: E402
from host_tools.graph.scaling import Scaling  # noqa: E402
from host_tools.graph.tensors import Coding, Tensor  # noqa: E402

BYTES = Coding(1.0, -128, -128, 127)
FROM_CODES = """
import model
with open("codes.bin", "rb") as file:
    while file.readinto(model.codes):
        print(list(model.forward_fixed(model.codes)))
"""


def assert_gives(runtime, folder, model, rows, expected, **options):
    """In the runtime's best machine code."""
    best = flavours_of(runtime)[-1]
    best.write(folder / "model", model, runtime, as_mpy=runtime.name == "board", **options)
    codes = model.run(rows, model.graph.operations[0].output)
    (folder / "codes.bin").write_bytes(codes.astype(np.uint8).tobytes())
    assert list(map(eval, runtime.run(FROM_CODES, folder).splitlines())) == expected.tolist()


def codes_of(model, outputs):
    last = model.graph.operations[-1]
    return np.rint(outputs / last.scales + last.zeros).astype(int)


@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_random_files_give_the_interpreters_codes(runtime_32, tmp_path, kind):
    for seed in range(6 if runtime_32.name == "board" else 18):
        content, rows = random_model(seed, kind)
        model = imported(tmp_path, content)
        assert_gives(runtime_32, tmp_path, model, rows, codes_of(model, interpret(content, rows)))


@pytest.mark.parametrize("flavour", BINARY, ids=str)
@pytest.mark.slow
def test_they_do_in_each_processors_machine_code(flavour, tmp_path):
    first = 100 + 10 * BINARY.index(flavour)
    for seed in range(first, first + 4):
        content, rows = random_model(seed, ["int8", "uint8"][seed % 2])
        model = imported(tmp_path, content)
        module, expected = flavour.load(model), codes_of(model, interpret(content, rows[:2]))
        for x, codes in zip(rows[:2].tolist(), expected.tolist(), strict=True):
            assert list(module.forward_fixed(x)) == codes, seed


@pytest.mark.parametrize(
    ("name", "peak"),
    [
        ("kws_ref_model", 16_000),
        ("pretrainedResnet_quant", 49_152),
        ("vww_96_int8", 55_296),
        ("ad01_int8", None),
        ("micro_speech_quantized", None),
    ],
)
def test_published_models_give_them_too(runtime_32, shared, tmp_path, name, peak):
    content = (shared / "models" / f"{name}.tflite").read_bytes()
    model = imported(tmp_path, content)
    first, draw = model.graph.operations[0], np.random.default_rng(0)
    walks = draw.normal(0, 9, (2, model.sizes[0])).cumsum(axis=1)
    rows = (np.rint(100 * np.sin(walks / 100)) - first.zeros) * first.scales
    expected = codes_of(model, interpret(content, rows))
    assert_gives(runtime_32, tmp_path, model, rows, expected, weights_file=name != "kws_ref_model")
    assert not peak or compile_graph(model).arena <= peak


def stack(shape, *weights):
    """Padded convolutions on bytes."""
    graph, draw = GraphBuilder(Tensor("x", shape)), np.random.default_rng(0)
    x = graph.add(
        ops.Quantise, [graph.input], None, BYTES, scales=np.ones(1), zeros=np.array([-128])
    )
    for layer in weights:
        pad = layer.shape[1] // 2
        window = ops.Window(layer.shape[1:3], before=(pad, pad))
        scaling = Scaling(np.array([0.02 / layer[0].size ** 0.5]))
        biases = draw.integers(999, size=len(layer))
        x = graph.convolution(x, layer, biases, window, (pad, pad), coding=BYTES, scaling=scaling)
    return GraphModel(
        graph.graph(graph.add(ops.Dequantise, [x], scales=np.ones(1), zeros=np.zeros(1)))
    )


def weights(*shape):
    return np.random.default_rng(sum(shape)).integers(-100, 128, shape)


def test_a_stack_of_layers_needs_little_more_than_its_largest_tensor():
    model = stack((30, 30, 8), *[weights(8, 3, 3), weights(8, 3, 3, 8)] * 4)
    assert compile_graph(model, "armv7m").arena <= 1.3 * 32 * 32 * 8


def test_channels_that_nothing_reads_are_not_computed():
    last = weights(4, 1, 1, 32)
    last[..., 6:] = 0
    model = stack((5, 5, 3), weights(32, 1, 1, 3), weights(32, 3, 3), last)
    lean, rows = (
        GraphModel(pruned(model.graph)),
        np.random.default_rng(0).integers(256, size=(9, 75)),
    )
    assert [op.output.shape[-1] for op in lean.graph.operations[1:-1]] == [8, 8, 4]
    assert (lean.run(rows) == model.run(rows)).all()
    assert len(np.unique(model.run(rows))) > 50


@pytest.mark.parametrize("flavour", [*ASSEMBLER[::2], *BINARY[3:]], ids=str)
def test_a_large_layer_is_cut_into_pieces_that_a_heap_can_hold(flavour):
    model, x = stack((1, 2, 83), weights(35, 3, 3, 83)), weights(166).tolist()
    module = flavour.load(model)
    assert max(len(v) for v in vars(module).values() if isinstance(v, bytes)) < 35 * 9 * 83
    assert list(module.forward_fixed(x)) == model.forward_fixed(x)
