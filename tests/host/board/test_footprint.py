import pytest

pytest.importorskip("mpy_cross")
pytest.importorskip("numpy")

from runtimes import ROOT, ScriptError

import micronn
from host_tools.board.flavours import flavours
from host_tools.board.footprint import footprint
from host_tools.board.package import EVERY_FORM, package, sources
from host_tools.board.payloads import module_needs, module_ram, module_source
from host_tools.compiler.targets.architectures import safe_for
from micronn_classes import with_room

ARMV7M = 6 | 3 << 8 | 5 << 10
RUN = "import micronn\nq = micronn.load('m.unn')\nq.predict(q.inputs)\nprint(q.native)"


def install(folder, sizes, bits, from_source, mpy=ARMV7M):
    model = micronn.IntegerNetwork(sizes, [(0, 100)] * sizes[0], bits=bits)
    model.save(folder / "m.unn")
    for module, source in sources(EVERY_FORM).items():
        name, data = package(module, source, 0 if from_source else mpy)
        (folder / name).write_bytes(data)
    return footprint(model, safe_for(mpy), as_source=EVERY_FORM * from_source)


@pytest.mark.parametrize("from_source", [False, True])
def test_flash_is_the_size_of_the_files(tmp_path, from_source):
    needs = install(tmp_path, [4, 6, 3], 16, from_source)
    assert needs.flash == sum(path.stat().st_size for path in tmp_path.iterdir())
    assert needs.model_flash == (tmp_path / "m.unn").stat().st_size


@pytest.mark.parametrize(
    ("sizes", "bits", "from_source"),
    [([4, 6, 3], 16, False), ([300, 40, 20, 5], 16, False), ([4, 6, 3], 8, True)],
)
def test_the_ram_is_near_what_a_board_needs(serial_board, tmp_path, sizes, bits, from_source):
    ram = install(tmp_path, sizes, bits, from_source, serial_board.mpy).ram
    # Reading from a mounted folder takes more RAM than reading from flash.
    assert serial_board.run(RUN, tmp_path, free=ram * 6 // 5).strip() == str(serial_board.native)
    with pytest.raises(ScriptError, match="MemoryError"):
        serial_board.run(RUN, tmp_path, free=ram * 4 // 5)


@pytest.mark.parametrize("sizes", [[64, 32, 10], [300, 40, 20, 5]])
def test_the_ram_of_a_compiled_network_is_near_what_a_board_needs(runtime_32, tmp_path, sizes):
    model = micronn.IntegerNetwork(sizes, [(0, 100)] * sizes[0])
    # The unix port keeps machine code outside its heap, and a board's mounted folder takes RAM.
    is_board = runtime_32.name == "board"
    flavour = flavours(runtime_32.mpy)[0 if is_board else -1]
    file = flavour.file("m", module_source(model, flavour))
    (tmp_path / file.name).write_bytes(file.data)
    ram, script = module_ram(model, len(file.data)), "import m\nprint(m.predict(m.inputs))"
    assert runtime_32.run(script, tmp_path, free=round(ram * (1.5 if is_board else 1.15)))
    with pytest.raises(ScriptError, match="MemoryError"):
        runtime_32.run(script, tmp_path, free=ram * 2 // 3)


@pytest.mark.parametrize(("sizes", "room"), [([4, 6, 3], 2), ([64, 32, 10], 0)])
def test_the_ram_of_a_learner_is_near_what_a_board_needs(runtime_32, tmp_path, sizes, room):
    model = with_room(micronn.IntegerNetwork(sizes, [(0, 100)] * sizes[0]), room)
    is_board = runtime_32.name == "board"
    flavour = flavours(runtime_32.mpy)[0 if is_board else -1]
    file = flavour.file("m", module_source(model, flavour, learn=True))
    (tmp_path / file.name).write_bytes(file.data)
    ram = module_ram(model, len(file.data), learn=True)
    script = "import m\nm.learn(m.inputs, 0)\nm.save('m.unn')\nm.restore('m.unn')\nprint(m.steps)"
    assert runtime_32.run(script, tmp_path, free=round(ram * (1.5 if is_board else 1.15))) == "1\n"
    with pytest.raises(ScriptError, match="MemoryError"):
        runtime_32.run(script, tmp_path, free=ram * 3 // 5)


@pytest.mark.parametrize("number", [4, 5, 7, 11], ids=["armv6m", "armv7m", "armv7emsp", "rv32imc"])
def test_an_iris_learner_is_let_into_12_kb(number):
    model, flavour = (
        micronn.load(ROOT / "firmware/iris/iris.unn"),
        flavours(6 | 3 << 8 | number << 10)[0],
    )
    module = flavour.precompiled("iris", module_source(model, flavour, learn=True))
    assert module_needs(model, flavour, module, learn=True)[0] <= 12 * 1024
