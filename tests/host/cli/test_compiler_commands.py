"""`micronn export` to a module, and `micronn deploy --compiled`."""

import json
from dataclasses import replace

import pytest
from compiler_cases import small

for module in ("typer", "numpy", "mpremote", "mpy_cross"):
    pytest.importorskip(module)

from host_tools.board import BoardError, payloads  # noqa: E402
from host_tools.board.deployment import deploy  # noqa: E402
from host_tools.board.link import Board  # noqa: E402
from host_tools.cli import main  # noqa: E402
from host_tools.compiler.module import compile_model  # noqa: E402
from host_tools.compiler.mpy import compile_mpy  # noqa: E402
from host_tools.compiler.mpy_file import machine_code_bytes  # noqa: E402
from host_tools.compiler.targets.architectures import named  # noqa: E402
from host_tools.ownership import source_name  # noqa: E402

X = [10, 20, 30, 90]
MODEL = small(labels=["calm", "\ndef 'odd'  # ü", "wild"])
ANSWER = f"{MODEL.forward_fixed(X).tolist()}"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds my-net.unn."""
    monkeypatch.chdir(tmp_path)
    MODEL.save("my-net.unn")
    return lambda command: (main(command.split()), *capsys.readouterr())


@pytest.mark.parametrize("options", ["-o net.py", "-o net.mpy", "--arch x64 -o net.mpy"])
def test_an_exported_module_runs_with_no_engine(cli, unix, tmp_path, options):
    status, out, _ = cli(f"export my-net.unn {options}")
    assert status == 0
    assert f"{(tmp_path / options.split()[-1]).stat().st_size:,} bytes" in out
    assert unix.run(f"import net\nprint(list(net.forward_fixed({X})))", tmp_path) == ANSWER + "\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("export my-net.unn --arch z80 -o net.py", "choose one of armv6m"),
        ("export my-net.unn --arch armv6m -o net.unn", "--arch is for"),
        ("export my-net.unn --bits 8 -o net.mpy", "already in 16-bit"),
        ("export my-net.unn --arch armv6m --firmware 1.18 -o net.mpy", "1.19 or later"),
        ("export my-net.unn --arch armv6m --firmware new -o net.mpy", "version of MicroPython"),
        ("export my-net.unn --arch armv6m --firmware 1.22 -o net.py", "--firmware is for"),
        ("export my-net.unn --arch rv32imc --firmware 1.22 -o net.mpy", "no code for rv32imc"),
        ("export my-net.unn --arch x64 --firmware 1.22 -o net.mpy", "export a .py"),
        ("deploy my-net.unn --compiled --name main.py", "another use"),
        ("deploy my-net.unn --compiled --name math", "another use"),
        ("deploy my-net.unn --compiled --name a;b", "cannot import"),
    ],
)
def test_refusals_write_nothing(cli, tmp_path, command, cause):
    status, _, error = cli(command)
    assert (status, error.count("\n")) == (1, 1)
    assert cause in error
    assert [path.name for path in tmp_path.iterdir()] == ["my-net.unn"]


@pytest.mark.parametrize(
    ("arch", "firmware", "sub_version", "releases"),
    [
        ("armv6m", "1.19.1", 0, "1.19"),
        ("xtensawin", "v1.21.0", 1, "1.20 and 1.21"),
        ("xtensawin-mac16", "1.22", 2, "1.22"),
        ("rv32imc", "1.29.0-preview", 3, "1.24 and later"),
    ],
)
def test_an_mpy_is_for_its_firmware_and_can_be_replaced(
    cli, tmp_path, arch, firmware, sub_version, releases
):
    for _ in range(2):
        status, out, _ = cli(f"export my-net.unn --arch {arch} --firmware {firmware} -o net.mpy")
        assert status == 0
    module = (tmp_path / "net.mpy").read_bytes()
    assert module[2] == named(arch).number << 2 | sub_version
    assert f"MicroPython {releases}, and" in out
    assert f"takes {machine_code_bytes(module):,} bytes of executable RAM" in out


def test_an_mpy_records_the_name_that_it_is_frozen_under(cli, tmp_path):
    assert cli("export my-net.unn --arch armv6m -o net.mpy")[0] == 0
    assert cli("engine --form float -o micronn.mpy")[0] == 0
    for module in "net", "micronn":
        assert source_name((tmp_path / f"{module}.mpy").read_bytes()) == f"{module}.py"


def test_the_users_own_build_of_a_module_is_theirs(cli, tmp_path):
    (tmp_path / "net.mpy").write_bytes(compile_mpy("net.py", compile_model(MODEL) + "mine = 1"))
    assert "not written by micronn" in cli("export my-net.unn -o net.mpy")[2]


def test_inspect_states_the_executable_ram_of_what_export_writes(cli, tmp_path):
    needs = json.loads(cli("inspect my-net.unn --json")[1])["executable_ram"]
    assert needs.keys() == {"xtensawin", "rv32imc"}
    for arch, need in needs.items():
        assert cli(f"export my-net.unn --arch {arch} -o net.mpy")[0] == 0
        assert 0 < machine_code_bytes((tmp_path / "net.mpy").read_bytes()) == need["compiled"]
        assert need["engine"] > need["compiled"]
    assert cli("inspect my-net.unn")[1].count("Executable RAM on an ESP32") == 2


def test_the_engine_for_mac16_is_that_of_any_xtensa_esp32(cli, tmp_path):
    kernels = []
    for arch in "xtensawin", "xtensawin-mac16":
        assert cli(f"engine --arch {arch} --form 8 -o micronn.mpy")[0] == 0
        kernels.append((tmp_path / "micronn_kernels.mpy").read_bytes())
    assert kernels[0] == kernels[1]


def test_deploy_sends_one_verified_module(cli, pty_board):
    device = pty_board()
    status, out, _ = cli(f"deploy my-net.unn --compiled --port {device.port}")
    assert status == 0
    assert "Verified: 10" in out
    assert "in machine code" in out
    assert {path.name for path in device.folder.iterdir()} == {".micronn-sent", "my_net.mpy"}
    program = out[out.index("import my_net as model") :] + "print(model.labels[1].split()[-2])"
    assert device.mpremote("exec", program).split()[-1] == "#"
    assert deploy("my-net.unn", device.port, compiled=True).sent == {}


@pytest.mark.parametrize(
    ("mpy", "file", "native"),
    [(6 | 2 << 10, "model.py", True), (6, "model.mpy", False), (0, "model.py", False)],
)
def test_other_firmware_gets_a_module_that_suits_it(pty_board, monkeypatch, mpy, file, native):
    real = Board.facts
    monkeypatch.setattr(Board, "facts", lambda board: replace(real(board), mpy=mpy))
    done = deploy(MODEL, pty_board().port, compiled=True)
    assert (list(done.sent), done.native, done.verified) == ([file], native, 10)


def test_a_module_with_other_bits_is_not_installed(pty_board, monkeypatch):
    device = pty_board()
    monkeypatch.setattr(
        payloads, "compile_model", lambda _, arch, **how: compile_model(small(seed=1), arch, **how)
    )
    with pytest.raises(BoardError, match="differ"):
        deploy(MODEL, device.port, compiled=True)
    assert not list(device.folder.iterdir())


def test_the_users_module_of_that_name_is_kept(pty_board):
    device = pty_board()
    (device.folder / "model.py").write_text("mine")
    with pytest.raises(BoardError, match="not sent by deploy"):
        deploy(MODEL, device.port, compiled=True)
    assert (device.folder / "model.py").read_text() == "mine"
