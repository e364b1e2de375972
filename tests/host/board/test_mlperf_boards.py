"""MLPerf Tiny's four models on small boards, each with a twin that is made here."""

from functools import cache

import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")

import numpy as np
from graph_cases import RELU, Net
from real_inputs import keyword_features, photographs
from runtimes import ScriptError

import host_tools
from host_tools.board.flavours import flavours
from host_tools.board.graph_footprint import build
from host_tools.board.patterns import codes_of
from host_tools.graph import operations as ops

PICO_RAM = 228_000
BYTECODE = 6 | 3 << 8

PREDICT = """
import model
with open("input", "rb") as file:
    file.readinto(model.codes)
codes = model.forward_fixed(model.codes)
print(sum((i + 1) * code for i, code in enumerate(codes)))
"""
LOCKED = """
import micropython
micropython.heap_lock()
model.forward_fixed(model.codes)
micropython.heap_unlock()
"""


@cache
def twin(name):
    """As large as the original in what tries a board: its input, or its weights."""
    shape = {"keywords": (49, 10, 1), "person": (96, 96, 3), "anomalies": (640,)}[name]
    net = Net(*shape)
    x = net.times(net.plus(net.input, -128), 0.02)
    if name == "person":
        x = net.conv(net.pool(ops.AveragePool, x, ops.Window((4, 4), (4, 4))), 4, limits=RELU)
        x = net.mean(x, [0, 1])
    elif name == "keywords":
        x = net.mean(net.conv(x, 32, limits=RELU), [0, 1])
    for units in {"keywords": [64] * 8, "person": [], "anomalies": [128, 8, 128, 640]}[name]:
        x = net.full(x, units, limits=RELU)
    model = net.model(x if name == "anomalies" else net.add(ops.Softmax, [net.full(x, 4)]))
    rows = net.random.integers(0, 256, (6, net.input.size))
    model.calibrate(rows)
    return model.integer_form(8), rows[0]


@cache
def original(name, shared):
    files = {"keywords": "kws_ref_model", "images": "pretrainedResnet_quant"}
    files |= {"person": "vww_96_int8", "anomalies": "ad01_int8"}
    model = host_tools.import_model(shared / "models" / f"{files[name]}.tflite")
    if name == "keywords":
        return model, keyword_features(next((shared / "data" / "words").glob("yes*")))
    if name == "anomalies":
        return model, np.random.default_rng(0).normal(-25, 8, 640)  # it takes decibels
    side, scale = (96, 255) if name == "person" else (32, 1)
    return model, photographs(side, side)[1].ravel() / scale


@pytest.fixture
def case(request):
    """(the model, an input)."""
    name, _, is_twin = request.param.partition(" ")
    return twin(name) if is_twin else original(name, request.getfixturevalue("shared"))


def cases(*names):
    return pytest.mark.parametrize("case", names, indirect=True)


def prepared(folder, model, x):
    """Write the input, and return what PREDICT should print."""
    codes = codes_of(model, x)
    (folder / "input").write_bytes(codes.astype(np.int8 if codes.min() < 0 else np.uint8).tobytes())
    return sum((i + 1) * code for i, code in enumerate(model.forward_fixed(x)))


def install(folder, model, mpy, weights_file):
    built = build(model, "model", flavours(mpy)[0], weights_file)
    for file in built.files:
        (folder / file.name).write_bytes(file.data)
    return built


KEYWORDS = "keywords", "keywords twin"
ALL = *KEYWORDS, "images", "person", "person twin", "anomalies", "anomalies twin"


def test_the_keyword_model_hears_yes(shared):
    model, x = original("keywords", shared)
    assert np.argmax(model.forward(x)) == 9


@cases(*ALL)
@pytest.mark.slow
def test_each_is_deployed_in_a_picos_ram_and_keywords_in_80_kb(pty_board, unix, case, request):
    (model, x), name = case, request.node.callspec.params["case"]
    device = pty_board(heap_kb=80 if name in KEYWORDS else PICO_RAM // 1024)
    done = host_tools.deploy(model, device.port)
    assert done.native and done.facts.free_ram < (80_000 if name in KEYWORDS else PICO_RAM)
    assert done.weights_file or not name.startswith("anomalies")
    expected = prepared(device.folder, model, x)
    printed = unix.run(PREDICT + LOCKED + done.lines, device.folder, free=done.facts.free_ram)
    assert int(printed.splitlines()[0]) == expected


@cases(*ALL)
def test_each_runs_on_the_board(serial_board, tmp_path, case, request):
    (model, x), is_small = case, request.node.callspec.params["case"] in KEYWORDS
    install(tmp_path, model, serial_board.mpy, weights_file=True)
    expected = prepared(tmp_path, model, x)
    assert int(serial_board.run(PREDICT, tmp_path, free=80_000 if is_small else None)) == expected


@pytest.mark.parametrize("weights_file", [False, True])
@cases(*KEYWORDS)
def test_the_ram_is_near_what_a_board_needs(runtime_32, tmp_path, case, weights_file):
    # The unix port keeps machine code outside its heap.
    mpy = runtime_32.mpy if runtime_32.name == "board" else BYTECODE
    ram = install(tmp_path, case[0], mpy, weights_file).ram
    # A board reads from a mounted folder, which takes a fifth more RAM than reading from flash.
    enough = round(ram * (1.35 if runtime_32.name == "board" else 1.15))
    assert runtime_32.run("import model\nprint('opened')", tmp_path, free=enough)
    with pytest.raises(ScriptError, match="MemoryError"):
        runtime_32.run("import model", tmp_path, free=ram * 5 // 6)
