"""Compiled modules on the desktop: portable ones as they are, and machine code in an emulator."""

import math
import random
from array import array

import pytest
from compiler_cases import other_inputs, random_model, small, whole_inputs

pytest.importorskip("numpy")

from flavours import ASSEMBLER, BINARY, EMULATED, PORTABLE, THUMBS

import host_tools
import micronn
from host_tools.compiler.module import compile_model
from host_tools.compiler.targets.architectures import COMPILABLE


@pytest.fixture(scope="module")
def iris_network(iris):
    return micronn.Network([4, 6, 3]).fit(*iris[:2], steps=200)


def model_count(flavour):
    """Thumb's two flavours have the same layers, so each takes half of the models."""
    return 200 if flavour is PORTABLE else 10 if flavour.arch in THUMBS else 16


def assert_same(compiled, model, ranges, seed):
    assert compiled.labels == model.labels
    assert list(compiled.points) == list(model.points)
    for x in whole_inputs(ranges, seed):
        compiled.inputs[:] = model.inputs[:] = array("i", x)
        assert compiled.forward_fixed(compiled.inputs) == model.forward_fixed(model.inputs)
        assert compiled.predict(compiled.inputs) == model.predict(model.inputs)
        assert compiled.forward_fixed(x) == model.forward_fixed(x)
    for x in other_inputs(ranges, seed):
        assert compiled.forward_fixed(x) == model.forward_fixed(x)
    assert compiled.forward(x) == model.forward(x)


@pytest.mark.parametrize("flavour", [PORTABLE, *EMULATED], ids=str)
def test_random_models_give_the_engines_bits(flavour):
    draw = random.Random(str(flavour))
    for _ in range(model_count(flavour)):
        model, ranges = random_model(seed := draw.randrange(2**30))
        assert_same(flavour.load(model), model, ranges, seed)


@pytest.mark.parametrize("flavour", EMULATED, ids=str)
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("sizes", [(4, 6, 3), (19, 9, 5)])
def test_frozen_weights_may_be_at_odd_addresses(flavour, bits, sizes):
    model = small(sizes, bits=bits)
    assert_same(flavour.load(model, odd_bytes=True), model, [(0, 100)] * sizes[0], 0)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "leaky_relu"])
@pytest.mark.parametrize("flavour", [PORTABLE, *ASSEMBLER[:2], *BINARY[3:5]], ids=str)
def test_activations_agree_along_their_whole_curve(activation, flavour):
    model = small((1, 64), output=activation)
    first = model.layers[0].first
    for unit in range(64):
        model.offsets[first + unit] = (unit - 32) * 1733 << 10
        model.shifts[first + unit] = 10
    compiled = flavour.load(model)
    seen = set()
    for x in range(0, 100, 9):
        assert compiled.forward_fixed([x]) == model.forward_fixed([x])
        seen.update(model.outputs)
    assert len(seen) > 100


def test_a_trained_model_keeps_its_answers(iris, iris_network):
    _, ys, held, _ = iris
    for bits in (8, 16):
        model = iris_network.quantize(bits=bits)
        compiled = PORTABLE.load(model)
        assert [compiled.predict(x) for x in held] == [model.predict(x) for x in held]
        assert {compiled.predict(x) for x in held} == set(ys)


def test_numpy_rows_give_the_same_bits():
    numpy = pytest.importorskip("numpy")
    model = small()
    compiled = PORTABLE.load(model)
    for kind in ("uint8", "int8", "int64", "float32", "float64"):
        assert compiled.forward(numpy.array([5, 120, 33, 0], kind)) == model.forward(
            [5, 120, 33, 0]
        )


def test_doubles_are_rounded_as_the_engine_rounds_them():
    model = micronn.IntegerNetwork([1, 4], [(999_999.5, 1_000_000.5)], output="tanh")
    compiled = PORTABLE.load(model)
    for step in range(-40, 40):
        x = [1e6 + step / 77]
        assert compiled.forward(x) == model.forward(x)
    assert compiled.forward([1e308]) == model.forward([1e308])


def test_calls_leave_nothing_behind():
    compiled = PORTABLE.load(small())
    first, second, third = (compiled.forward(x) for x in ([1] * 4, [90.5, 2, 70, 3], [1] * 4))
    assert first == third != second
    assert first is not third
    kept = compiled.outputs.tolist()
    compiled.predict([90, 2, 70, 3])
    assert compiled.outputs.tolist() == kept
    assert compiled.inputs.tolist() == [0] * 4


def test_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        PORTABLE.load(small()).predict([1, 2, math.nan, 4])


@pytest.mark.parametrize("arch", [None, *COMPILABLE])
def test_every_architecture_compiles_the_same_way_twice(arch):
    pytest.importorskip("mpy_cross")
    from host_tools.compiler.mpy import compile_mpy

    for seed, for_mpy in enumerate([False, True], 2 * len(arch or "")):
        source = compile_model(random_model(seed)[0], arch, for_mpy=for_mpy)
        assert source == compile_model(random_model(seed)[0], arch, for_mpy=for_mpy)
        assert compile_mpy("model", source, arch).startswith(b"M")


@pytest.fixture
def size_of_iris(iris_network, tmp_path):
    """Of the .mpy that `export` writes."""

    def size(arch, bits):
        host_tools.export(iris_network.quantize(bits=bits), tmp_path / "iris.mpy", arch=arch)
        return (tmp_path / "iris.mpy").stat().st_size

    return size


OVER = pytest.mark.xfail(strict=True, reason="the checks on a call take Cortex-M code over 2 KB")


@pytest.mark.parametrize("arch", [None, *(pytest.param(arch, marks=OVER) for arch in THUMBS)])
@pytest.mark.parametrize("bits", [8, 16])
def test_iris_takes_at_most_2_kb(size_of_iris, arch, bits):
    assert size_of_iris(arch, bits) <= 2048


@pytest.mark.parametrize("arch", THUMBS)
@pytest.mark.parametrize("bits", [8, 16])
def test_iris_for_cortex_m_takes_no_more_than_the_docs_say(size_of_iris, arch, bits):
    assert size_of_iris(arch, bits) <= 2450


@pytest.mark.parametrize("arch", ["rv32imc", "xtensawin"])
@pytest.mark.parametrize("bits", [8, 16])
def test_iris_for_an_esp32_takes_at_most_2_5_kb(size_of_iris, arch, bits):
    assert size_of_iris(arch, bits) <= 2560


def test_what_cannot_be_compiled_is_refused():
    with pytest.raises(ValueError, match="quantize it first"):
        compile_model(micronn.Network([2, 2]))
    with pytest.raises(ValueError, match=r"'z80': choose one of armv6m, "):
        compile_model(small(), "z80")
