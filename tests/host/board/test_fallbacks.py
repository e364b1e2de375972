"""deploy and bench where machine code is wrong: it really runs, and really crashes the runtime."""

import time
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")

from test_deployment import claim_firmware, files, network
from test_firmware_kinds import START, WITH_WATCHDOG, WORK
from test_graph_deployment import graph

from host_tools import bench, deploy
from host_tools.board import BoardError, crashes, flavours, link, payloads
from host_tools.board.benchmark import untrained
from host_tools.board.link import connect
from host_tools.cli import main
from host_tools.compiler.mpy_file import Kind, MpyFile

XTENSAWIN = 6 | 3 << 8 | 10 << 10
X = [10, 20, 30, 40]

# Faults in the viper of a module for x64, which leave its bytecode right.
IN_VIPER = """
@micropython.viper
def _fault():
    {}
_fault()
"""
WILD_STORE = IN_VIPER.format("ptr32(0)[0] = 1")
ENDLESS = IN_VIPER.format("while True: pass")
RAISES = "\nraise NotImplementedError('no such instruction')"

# A user's program that never stops printing, and notes each model that it finds.
CHATTY = """
try:
    import model
    with open("../seen", "a") as log:
        print(list(model.forward_fixed([10, 20, 30, 40])), file=log)
except ImportError:
    pass
while True:
    print("x" * 70, __import__("time").sleep(0.001))
"""
AN_ESP32 = """
class esp32:
    HEAP_EXEC = 1
    idf_heap_info = lambda kind: [(9000, {}, 50, 50), (9000, 100, 50, 50)]
sys.modules["esp32"] = esp32
"""


@pytest.fixture(autouse=True)
def wait_for_a_restart(pty_board, monkeypatch):
    monkeypatch.setattr(link, "RESTART_SECONDS", 20)


def spoil_viper(monkeypatch, fault):
    real = payloads.compile_model
    monkeypatch.setattr(
        payloads,
        "compile_model",
        lambda model, arch, **how: real(model, arch, **how) + fault * bool(arch),
    )


def spoil_machine_code(monkeypatch, damage):
    """Change each function of our own machine code."""
    real = flavours.compile_mpy

    def spoilt(module, source, arch, sub_version):
        data = real(module, source, arch, sub_version)
        if sub_version is not None:
            for function in MpyFile(data).module.walk():
                if function.kind != Kind.BYTECODE:
                    data = data.replace(function.code, damage(function.code))
        return data

    monkeypatch.setattr(flavours, "compile_mpy", spoilt)


def starting_with(instructions):
    return lambda code: instructions + code[len(instructions) :]


UNDEFINED = starting_with(b"\x00\xde")  # Thumb's udf
RETURNS_AT_ONCE = starting_with(b"\x01\x20\x70\x47")  # movs r0, #1; bx lr


def give_up_soon(monkeypatch):
    """On a board that hangs. One that answers takes a few milliseconds."""
    for name in "PROGRAM_SECONDS", "ANSWER_SECONDS", "RESTART_SECONDS":
        monkeypatch.setattr(link, name, 1)


def esp32(pty_board, free=100_000, **programs):
    boot = WITH_WATCHDOG.format(platform="esp32") + AN_ESP32.format(free - 100)
    return pty_board(boot=boot, **programs)


def answer_on(device):
    with connect(device.port) as board:
        board.reset()
        return board.ask(f"import model\nprint(list(model.forward_fixed({X})))")


def answer_of(model):
    return list(model.forward_fixed(X))


# ---- What each firmware is offered


@pytest.mark.parametrize(
    ("mpy", "machine", "binaries"),
    [
        (XTENSAWIN, "Generic ESP32 module with ESP32", ["xtensawin-mac16", "xtensawin"]),
        (XTENSAWIN, "Generic ESP32S2 module with ESP32S2", ["xtensawin"]),
        (XTENSAWIN, "a board of its own", ["xtensawin"]),
        (6 | 1 << 8 | 4 << 10, "Raspberry Pi Pico with RP2040", ["armv6m"]),
        (6 | 3 << 8 | 6 << 10, "a Cortex-M3 that claims armv7em", ["armv7m"]),
        (6 | 3 << 8 | 11 << 10, "ESP32C3 module with ESP32C3", ["rv32imc"]),
        (6 | 3 << 8 | 2 << 10, "linux", []),
    ],
)
def test_the_fastest_code_comes_first_and_suits_the_firmware(mpy, machine, binaries):
    offered = flavours.flavours(mpy, machine)
    names = [f"machine code for {arch}" for arch in binaries]
    assert list(map(str, offered)) == [*names, "viper", "bytecode"]
    for flavour in offered[:-2]:
        file = flavour.file("model", payloads.module_source(network(), flavour))
        assert (file.name, file.data[2] & 3) == ("model.mpy", mpy >> 8 & 3)


def test_an_esp32_that_takes_none_of_it_goes_all_the_way_down(pty_board, monkeypatch, capsys):
    claim_firmware(monkeypatch, mpy=XTENSAWIN, machine="Generic ESP32 module with ESP32")
    device = esp32(pty_board)
    network().save(path := device.folder.parent / "model.unn")
    assert main(["deploy", str(path), "--compiled", "--port", device.port]) == 0
    report = capsys.readouterr().out.splitlines()
    cause = "the board raised ValueError: incompatible .mpy arch"
    assert [line for line in report if line.startswith("Fell back")] == [
        f"Fell back from {code} to slower code: {cause}."
        for code in ("machine code for xtensawin-mac16", "machine code for xtensawin", "viper")
    ]
    assert any(line.endswith("us in bytecode.") for line in report)
    assert answer_on(device) == answer_of(network())


@pytest.mark.parametrize("compiled", [False, True])
def test_code_that_exceeds_executable_ram_is_never_copied(pty_board, compiled):
    needed = deploy(network(), esp32(pty_board).port, compiled=compiled).executable_ram
    device, sent = esp32(pty_board, needed - 1), []
    done = deploy(
        network(),
        device.port,
        compiled=compiled,
        progress=lambda name, done, total: sent.extend([name] * (done == total)),
    )
    cause = f"it needs {needed:,} bytes of executable RAM, and {needed - 1:,} are free"
    assert [(each.code, each.cause) for each in done.fallbacks] == [("viper", cause)]
    assert (done.code, done.executable_ram, sent) == ("bytecode", 0, list(done.sent))


def test_executable_ram_that_runs_out_in_the_trial_is_no_refusal(pty_board, monkeypatch):
    spoil_viper(monkeypatch, "\nraise MemoryError")
    assert deploy(network(), esp32(pty_board).port, compiled=True).code == "bytecode"


def test_the_kind_of_code_can_be_chosen(pty_board):
    done = deploy(network(), pty_board().port, code="bytecode")
    assert (done.code, done.native, done.fallbacks) == ("bytecode", False, ())
    for command in deploy, bench:
        with pytest.raises(ValueError, match="one of machine, viper, bytecode, not 'c'"):
            command(network(), "no port", code="c")


ONE_KIND_WRONG = """
def forward_fixed(x, right=forward_fixed):
    return outputs if {} else right(x)"""


@pytest.mark.parametrize(
    "fault",
    [
        ONE_KIND_WRONG.format("type(x) is list and type(x[0]) is float"),
        ONE_KIND_WRONG.format("type(x) is tuple and type(x[0]) is int"),
        ONE_KIND_WRONG.format("type(x) is memoryview"),
        "\npredict = lambda x, right=predict: right(x) * 1.001",
        "\npredict = lambda x, right=predict: right(x if len(x) else inputs)",
    ],
    ids=["floats", "tuple", "memoryview", "regressor", "wrong length"],
)
def test_a_fault_in_any_one_entry_is_found(pty_board, monkeypatch, fault):
    spoil_viper(monkeypatch, fault)
    (fallback,) = deploy(network(sizes=(4, 6, 1)), pty_board().port, compiled=True).fallbacks
    assert "results differ" in fallback.cause


# ---- Boards that crash


@pytest.mark.parametrize(
    ("on_crash", "cause"),
    [
        ("panics", "the board crashed, and printed \"Guru Meditation Error: Core  1 panic'ed"),
        ("drops off", "lost the connection to"),
        ("restarts", "the board stopped answering"),
    ],
)
def test_a_board_that_restarts_runs_the_old_model_and_then_gets_slower_code(
    pty_board, monkeypatch, on_crash, cause
):
    device = pty_board(main=CHATTY)
    device.on_crash = on_crash
    deploy(network(0), device.port, compiled=True)
    spoil_viper(monkeypatch, WILD_STORE)
    if on_crash == "restarts":
        monkeypatch.setattr(link, "PROGRAM_SECONDS", 1)
    recover = link.Board.recover

    def once_main_has_run(board):
        while not (device.folder.parent / "seen").exists():
            time.sleep(0.01)
        return recover(board)

    monkeypatch.setattr(link.Board, "recover", once_main_has_run)
    done = deploy(network(1), device.lasting_port, compiled=True)
    assert (device.crashes, done.code, done.verified) == (1, "bytecode", 10)
    assert done.fallbacks[0].cause.startswith(cause)
    assert (device.folder.parent / "seen").read_text() == f"{answer_of(network(0))}\n"
    assert files(device).keys() == {".micronn-sent", "model.mpy"}
    assert answer_on(device) == answer_of(network(1))


def test_code_that_cannot_be_compiled_gives_way(pty_board, monkeypatch):
    def unlinkable(module, source, arch, sub_version):
        raise ValueError("a jump is too far")

    claim_firmware(monkeypatch, mpy=6 | 3 << 8 | 8 << 10)
    real = flavours.compile_mpy
    monkeypatch.setattr(flavours, "compile_mpy", lambda *a: (unlinkable if a[3] else real)(*a))
    done = deploy(network(), pty_board().port, compiled=True)
    assert [each.cause for each in done.fallbacks] == ["a jump is too far"]


def test_a_watchdog_that_main_starts_after_the_crash_is_fed(pty_board, monkeypatch):
    crashed = "open('../log').read().count('boot') > 1"
    main = f"def main():\n if {crashed}: {START}\n print(end='!')\n if {crashed}:\n  {WORK}\nmain()"
    device = esp32(pty_board, main=main)
    spoil_viper(monkeypatch, WILD_STORE)
    assert deploy(network(), device.port, compiled=True).watchdog
    assert "feed" in (device.folder.parent / "log").read_text().split("boot\n")[-2]


def test_a_hang_that_ctrl_c_ends_is_left_behind(pty_board, monkeypatch):
    give_up_soon(monkeypatch)
    spoil_viper(monkeypatch, ENDLESS)
    done = deploy(network(), pty_board().port, compiled=True)
    assert [each.cause for each in done.fallbacks] == ["the board stopped answering"]


def test_an_esp32_that_hangs_is_reset_through_its_port(pty_board, monkeypatch):
    device = esp32(pty_board)
    device.on_crash = "hangs"
    give_up_soon(monkeypatch)
    spoil_viper(monkeypatch, WILD_STORE)
    monkeypatch.setattr(link, "reset_by_wire", lambda _: device.press_reset())
    assert deploy(network(), device.port, compiled=True).code == "bytecode"


def test_the_wires_reset_an_esp32_once_and_start_no_bootloader(monkeypatch):
    class Wires(SimpleNamespace):
        def __setattr__(self, name, value):
            super().__setattr__(name, value)
            states.append((self.dtr, self.rts))

    states = [(True, True)]
    monkeypatch.setattr(crashes, "_WIRE_SECONDS", 0)
    crashes.reset_by_wire(Wires(dtr=True, rts=True))
    in_reset = False, True
    releases = [after for before, after in pairwise(states) if before == in_reset != after]
    assert (releases, states[-1]) == ([(False, False)], (True, True))


def test_where_nothing_works_each_cause_is_given(pty_board, monkeypatch):
    device = pty_board()
    deploy(network(0), device.port, compiled=True)
    before, real = files(device), payloads.compile_model
    monkeypatch.setattr(payloads, "compile_model", lambda _, *a, **k: real(network(2), *a, **k))
    spoil_viper(monkeypatch, RAISES)
    with pytest.raises(
        BoardError, match=r"not installed: .* differ .*viper: .*no such instruction"
    ):
        deploy(network(1), device.port, compiled=True)
    assert files(device) == before


def test_bench_survives_a_crash_and_meets_it_only_once(pty_board, monkeypatch):
    device = pty_board(main=CHATTY)
    spoil_viper(monkeypatch, WILD_STORE)
    done = bench(untrained([2, 2]), device.port)
    assert (device.crashes, [each.code for each in done.fallbacks]) == (1, ["viper"])
    assert {t.form: t.code for t in done.timings if t.form.startswith("8")} == {
        "8-bit": "viper",
        "8-bit compiled to bytecode": "bytecode",
    }
    assert not files(device)


# ---- Our own Thumb code, under qemu-arm


@pytest.mark.parametrize(
    ("model", "damage", "cause"),
    [
        (network, UNDEFINED, "Guru Meditation"),
        (partial(graph, units=4), RETURNS_AT_ONCE, "results differ"),
    ],
)
def test_damaged_machine_code_gives_way(pty_board, monkeypatch, model, damage, cause):
    device = pty_board("unix-arm")
    spoil_machine_code(monkeypatch, damage)
    done = deploy(model(), device.port, compiled=True)
    assert [(each.code, cause in each.cause) for each in done.fallbacks] == [
        ("machine code for armv7emdp", True)
    ]
    assert files(device).keys() == {".micronn-sent", "model.mpy"}


@pytest.mark.slow
def test_after_a_hang_for_good_the_next_deploy_leaves_that_code_out(pty_board, monkeypatch):
    device = pty_board("unix-arm")
    device.on_crash = "hangs"
    sound = deploy(network(0), device.port, compiled=True)
    assert (sound.code, sound.fallbacks) == ("machine code for armv7emdp", ())
    assert 0 < sound.executable_ram < sound.sent["model.mpy"]
    before = files(device)["model.mpy"]
    spoil_machine_code(monkeypatch, UNDEFINED)
    with monkeypatch.context() as patch, pytest.raises(BoardError, match=r"reset it.*leave that"):
        give_up_soon(patch)
        deploy(network(1), device.port, compiled=True)
    assert files(device)["model.mpy"] == before
    device.press_reset()
    done = deploy(network(1), device.port, compiled=True)
    assert (device.crashes, "did not come back" in done.fallbacks[0].cause) == (1, True)
    assert files(device).keys() == {".micronn-sent", "model.mpy"}
