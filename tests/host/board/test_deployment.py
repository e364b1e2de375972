import hashlib
import json
import shutil
from dataclasses import replace

import pytest

pytest.importorskip("mpremote")
pytest.importorskip("mpy_cross")

from runtimes import BOARD_FILES, ENGINE, ROOT

import micronn
from host_tools.board import BoardError, payloads, verification
from host_tools.board.deployment import deploy
from host_tools.board.footprint import footprint
from host_tools.board.link import Board, connect
from host_tools.board.package import EVERY_FORM
from host_tools.board.pull import pull
from host_tools.models import model_bytes

MPYS = [f"{module}.mpy" for module in EVERY_FORM]
SOURCES = [f"{module}.py" for module in EVERY_FORM]
X = [10, 20, 30, 40]
ANSWERS = {"classify": ["calm"], "anomaly": ["True", "False"]}
LEARN = (
    f"import micronn; q = micronn.load('model.unn'); q.learn({X}, 'b'); q.save('model.unn');"
    f"print(list(q.forward_fixed({X})))"
)


def network(seed=0, sizes=(4, 6, 3)):
    task = {"labels": "abc"} if sizes[-1] == 3 else {}
    if sizes[-1] == 1:
        task = {"output_ranges": [(0, 1)]}
    return micronn.IntegerNetwork(sizes, [(0, 100)] * sizes[0], seed=seed, **task)


def files(device):
    found = (path for path in device.folder.rglob("*") if path.is_file())
    return {str(path.relative_to(device.folder)): path.read_bytes() for path in found}


def answer_on(device):
    """What a program started afresh on the board gets from model.unn."""
    with connect(device.port) as board:
        board.reset()
        return board.ask(
            f"import micronn\nprint(list(micronn.load('model.unn').forward_fixed({X})))"
        )


def answer_of(model):
    return list(model.forward_fixed(X))


def claim_firmware(monkeypatch, **changes):
    real = Board.facts
    monkeypatch.setattr(Board, "facts", lambda board: replace(real(board), **changes))


@pytest.fixture
def device(pty_board):
    return pty_board()


def test_a_float_model_is_deployed_and_its_lines_run(device, tmp_path):
    xs = [[0.001 * i, 101_300 + i] for i in range(20)]
    net = micronn.Network([2, 4, 2]).fit(xs, ["low"] * 10 + ['"high"\n'] * 10, steps=100)
    net.notes = json.dumps({"columns": ["ü\nraise SystemExit", "pressure"]})
    path = tmp_path / "it's ü.unn"
    net.save(path)
    (device.folder / "main.py").write_text("mine")

    done = deploy(path, device.port)

    assert (done.native, done.verified, list(done.sent)) == (True, 10, [*MPYS, path.name])
    assert done.microseconds > 0
    assert files(device).keys() == {".micronn-sent", "main.py", *MPYS, path.name}
    assert files(device)["main.py"] == b"mine"
    assert files(device)[path.name] == model_bytes(net.quantize())
    assert device.mpremote("exec", done.lines) in ("low", '"high"')


def test_deploying_again_sends_only_what_changed(device):
    deploy(network(0), device.port)
    assert deploy(network(0), device.port).sent == {}
    assert list(deploy(network(1), device.port).sent) == ["model.unn"]
    assert list(deploy(network(2), device.port, name="other.unn").sent) == ["other.unn"]
    deploy(network(3), device.port)
    assert answer_on(device) == answer_of(network(3)) != answer_of(network(1))


def test_a_program_that_holds_the_ram_and_an_old_engine_is_no_obstacle(pty_board):
    main = "import sys\nsys.modules['micronn'] = sys\nhog = bytearray(950_000)\nwhile True: pass"
    assert deploy(network(), pty_board(main=main).port).native


def test_any_shape_is_verified_and_any_name_comes_back(device, tmp_path):
    hypothesis = pytest.importorskip("hypothesis")
    draw = hypothesis.strategies

    @hypothesis.settings(max_examples=10)
    @hypothesis.given(
        sizes=draw.lists(draw.integers(2, 20), min_size=2, max_size=4),
        bits=draw.sampled_from([8, 16]),
        stem=draw.text("aü '\"{}%\\#", min_size=1, max_size=6),
    )
    def check(sizes, bits, stem):
        model = micronn.IntegerNetwork(sizes, [(-5, 900)] * sizes[0], bits=bits)
        deploy(model, device.port, name=f"{stem}.unn")
        pulled = pull(f"{stem}.unn", tmp_path / "back.unn", device.port, force=True)
        assert pulled.path.read_bytes() == model_bytes(model)

    check()


def test_a_wide_regressor_is_verified(device):
    assert deploy(network(sizes=(300, 4, 1)), device.port).verified == 10


@pytest.mark.parametrize(
    "firmware", [{"mpy": 5}, {"mpy": 0}, {"mpy": 7}, {"implementation": "circuitpython"}]
)
@pytest.mark.slow
def test_firmware_that_rejects_our_mpy_gets_source_until_it_changes(device, monkeypatch, firmware):
    deploy(network(), device.port)
    with monkeypatch.context() as patch:
        claim_firmware(patch, **firmware)
        deploy(network(), device.port)
    assert files(device).keys() == {".micronn-sent", *SOURCES, "model.unn"}
    deploy(network(), device.port)
    assert files(device).keys() == {".micronn-sent", *MPYS, "model.unn"}


def test_a_model_too_large_is_refused_before_copying(pty_board):
    device, model = pty_board(heap_kb=128), network(sizes=(784, 50, 10))
    with pytest.raises(
        BoardError,
        match=rf"about {footprint(model, 'x64', slim=True).ram:,} bytes and 1\d\d,\d+ are",
    ):
        deploy(model, device.port)
    assert device.received < 2000
    assert not files(device)


def test_the_slim_engine_goes_where_the_whole_one_would_not_fit(device, monkeypatch):
    claim_firmware(monkeypatch, free_ram=54_000)
    done = deploy(network(), device.port)
    assert done.slim
    assert done.native
    assert answer_on(device) == answer_of(network())
    assert "micronn_slim.mpy" in files(device)

    monkeypatch.undo()
    assert not deploy(network(), device.port).slim
    assert files(device).keys() == {".micronn-sent", *MPYS, "model.unn"}


def test_a_helper_that_was_sent_for_another_model_keeps_in_step_with_the_engine(device):
    older = b"# micronn_sense as an earlier release sent it"
    (device.folder / "micronn_sense.py").write_bytes(older)
    entry = f"micronn_sense.py {hashlib.sha256(older).hexdigest()}"
    (device.folder / ".micronn-sent").write_text(json.dumps([entry]))
    deploy(network(), device.port)
    assert "micronn_sense.py" not in files(device)
    program = "import micronn_sense; print(micronn_sense.Window([9], 2, 1).push([1]))"
    assert device.mpremote("exec", program) == "False"


def test_on_fat_a_users_file_is_found_in_any_letter_case(pty_board):
    device = pty_board(filesystem="VfsFat")
    device.mpremote("exec", "with open('MODEL.UNN', 'w') as file: file.write('mine')")
    with pytest.raises(BoardError, match="not sent by deploy"):
        deploy(network(), device.port)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("task", ["classify", "anomaly"])
def test_a_window_model_brings_its_helper_and_its_lines_run(device, tmp_path, task, compiled):
    pd = pytest.importorskip("pandas")
    from host_tools import train

    table = pd.DataFrame({"a": [i * i % 17 * (1 + 5 * (i > 400)) / 4 for i in range(800)]})
    if task == "classify":
        table["label"] = ["calm"] * 400 + ["wild"] * 400
    done = deploy(train(table, task=task, window=16).model, device.port, compiled=compiled)
    assert ("micronn.mpy" in done.sent) != compiled
    assert "micronn_sense.mpy" in done.sent
    (tmp_path / "lines.py").write_text(done.lines)
    assert device.mpremote("run", tmp_path / "lines.py") in ANSWERS[task]


def test_running_out_of_ram_after_all_is_explained_and_undone(pty_board, monkeypatch):
    device = pty_board(heap_kb=160)
    deploy(network(), device.port)
    before = files(device)
    claim_firmware(monkeypatch, free_ram=500_000)
    with pytest.raises(BoardError, match="does not fit the board's RAM"):
        deploy(network(sizes=(784, 80, 10)), device.port)
    assert files(device) == before


@pytest.mark.parametrize(
    "name",
    [
        *("model.unn", "model.unn.new", "micronn.py", "micronn.mpy"),
        *("lib/micronn.py", "lib/micronn.mpy", "lib/micronn/__init__.py"),
    ],
)
def test_the_users_files_yield_only_to_force(device, name):
    (device.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (device.folder / name).write_text("mine")
    with pytest.raises(BoardError, match=rf"{name.removesuffix('/__init__.py')} on the .*--force"):
        deploy(network(), device.port)
    assert files(device) == {name: b"mine"}

    deploy(network(0), device.port, force=True)
    assert (b"mine" in files(device).values()) == name.startswith("lib/")
    deploy(network(1), device.port)
    assert answer_on(device) == answer_of(network(1))


def test_a_folder_that_would_hide_the_engine_is_never_removed(device):
    (device.folder / "micronn").mkdir()
    with pytest.raises(BoardError, match="folder micronn on the board hides"):
        deploy(network(), device.port, force=True)


def test_the_users_exact_copies_are_used_and_stay_theirs(device):
    for path in BOARD_FILES:
        shutil.copy(path, device.folder)
    network(0).save(device.folder / "model.unn")
    before = files(device)
    assert deploy(network(0), device.port).sent == {}
    with pytest.raises(BoardError, match=r"model\.unn on the board was not sent"):
        deploy(network(1), device.port)
    assert files(device) == before


@pytest.mark.parametrize("damage", ["", "{", "7"])
def test_without_a_readable_list_the_files_count_as_the_users(device, damage):
    deploy(network(0), device.port)
    (device.folder / ".micronn-sent").write_text(damage)
    with pytest.raises(BoardError, match="--force"):
        deploy(network(1), device.port)


def test_a_checkpoint_is_protected_and_comes_home(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deploy(network(), device.port)
    learnt = json.loads(device.mpremote("exec", LEARN))
    with pytest.raises(BoardError, match="micronn pull"):
        deploy(network(), device.port)

    pulled = pull(port=device.port)
    assert (pulled.path.name, pulled.model.steps) == ("model.unn", 1)
    assert answer_of(micronn.load("model.unn")) == learnt != answer_of(network())


def test_a_model_that_had_learnt_before_it_was_sent_yields_only_to_force(device):
    learnt = network()
    learnt.learn(X, "b")
    deploy(network(), device.port)
    deploy(learnt, device.port)
    assert deploy(learnt, device.port).sent == {}
    before = files(device)
    with pytest.raises(BoardError, match=r"is a model that has learnt: .*micronn pull.*--force"):
        deploy(network(1), device.port)
    assert files(device) == before
    assert list(deploy(network(1), device.port, force=True).sent) == ["model.unn"]


def test_a_model_that_an_earlier_release_sent_is_replaced_if_it_has_not_learnt(device):
    (device.folder / "model.unn").write_bytes(older := model_bytes(network()))
    entry = f"model.unn {hashlib.sha256(older).hexdigest()}"
    (device.folder / ".micronn-sent").write_text(json.dumps([entry]))
    assert "model.unn" in deploy(network(1), device.port).sent


def test_wrong_bits_leave_the_old_model(device, monkeypatch):
    deploy(network(0), device.port)
    before = files(device)
    monkeypatch.setattr(payloads, "model_bytes", lambda _: model_bytes(network(2)))
    with pytest.raises(BoardError, match="differ from the desktop's"):
        deploy(network(1), device.port)
    assert files(device) == before


def test_known_inputs_span_the_range_of_the_data():
    ranges = [(0.004, 0.006), (101_275, 101_375), (-3e9, 3e9)]
    model = micronn.IntegerNetwork([3, 4, 1], ranges, output_ranges=[(0, 1)])
    for found, given in zip(verification.input_ranges(model), ranges, strict=True):
        assert found == pytest.approx(given, abs=(given[1] - given[0]) / 2)
    answers = {model.forward_fixed(x.tolist())[0] for x in verification.known_inputs(model)}
    assert len(answers) >= 8


def test_ctrl_c_leaves_no_trace(device):
    def press_ctrl_c(name, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        deploy(network(), device.port, progress=press_ctrl_c)
    assert not list(device.folder.iterdir())


@pytest.mark.parametrize("filesystem", ["VfsLfs2", "VfsFat"])
@pytest.mark.slow
def test_a_cable_pulled_at_any_point_leaves_a_working_model(pty_board, filesystem):
    device = pty_board(filesystem=filesystem)
    deploy(network(0), device.port)
    start = device.received
    deploy(network(1), device.port)
    length = device.received - start
    for seed, share in enumerate([0.1, 0.25, 0.3, 0.35, 0.45, 0.7, 0.85], start=2):
        device.unplug_at = device.received + int(share * length)
        with pytest.raises(BoardError, match="lost the connection"):
            deploy(network(seed), device.port)
        device.plug_in()
        assert answer_on(device) == answer_of(network(1))
    deploy(network(20), device.port)
    assert answer_on(device) == answer_of(network(20))


@pytest.mark.parametrize("failing_rename", [1, 2, 3])
def test_a_rename_that_loses_its_target_as_on_fat_leaves_the_old_or_new_model(
    device, monkeypatch, failing_rename
):
    deploy(network(0), device.port)
    real = Board.exec

    def cut_the_power(board, program):
        if "os.rename" in program:
            parts = program.split("os.rename")
            losing = "(lambda _, target: (open(target, 'w').close(), os.remove(target), 1 / 0))"
            program = "os.rename".join(parts[:failing_rename]) + losing + parts[failing_rename]
        return real(board, program)

    with monkeypatch.context() as patch, pytest.raises(BoardError, match="ZeroDivisionError"):
        patch.setattr(Board, "exec", cut_the_power)
        deploy(network(1), device.port)
    assert answer_on(device) == answer_of(network(1 if failing_rename == 3 else 0))
    deploy(network(2), device.port, force=failing_rename == 1)  # the first loses the list
    assert files(device).keys() == {".micronn-sent", *MPYS, "model.unn"}


@pytest.mark.parametrize("filesystem", ["VfsLfs2", "VfsFat"])
def test_a_nearly_full_flash(pty_board, filesystem):
    device = pty_board(filesystem=filesystem)
    old, new = (network(seed, (4, 100, 50, 3)) for seed in (0, 1))
    deploy(old, device.port)
    with connect(device.port) as board:
        board.stop()
        board.exec(f"with open('log', 'wb') as f: f.write(bytes({board.flash()[0] - 9000}))")
    with pytest.raises(BoardError, match=r"flash is too full.*delete some"):
        deploy(network(sizes=(4, 200, 50, 3)), device.port, force=True)
    with pytest.raises(BoardError, match=r"flash is too full.*--force"):
        deploy(new, device.port)
    assert answer_on(device) == answer_of(old)
    deploy(new, device.port, force=True)
    assert answer_on(device) == answer_of(new)


@pytest.mark.parametrize("name", ["main.py", "lib/model.unn"])
def test_a_model_cannot_take_another_kind_of_name(device, name):
    with pytest.raises(ValueError, match=r"must end in \.unn and have no folder"):
        deploy(network(), device.port, name=name, force=True)


def test_pull_replaces_a_different_file_only_by_force(device, tmp_path):
    network(0).save(device.folder / "a.unn")
    local = tmp_path / "local.unn"
    local.write_text("mine")
    with pytest.raises(FileExistsError, match="differs"):
        pull("a.unn", local, device.port)
    assert local.read_text() == "mine"
    pull("a.unn", local, device.port, force=True)
    pull("a.unn", local, device.port)
    assert local.read_bytes() == model_bytes(network(0))


@pytest.mark.parametrize("cut_short", [False, True])
def test_pull_falls_back_on_the_spare(device, tmp_path, cut_short):
    data = model_bytes(network())
    (device.folder / "a.unn.new").write_bytes(data)
    if cut_short:
        (device.folder / "a.unn").write_bytes(data[:100])
    pulled = pull(None, tmp_path / "a.unn", device.port)
    assert (pulled.name, pulled.path.read_bytes()) == ("a.unn.new", data)


def test_pull_takes_no_stale_spare_in_place_of_a_newer_format(device, tmp_path):
    data = model_bytes(network())
    (device.folder / "a.unn.new").write_bytes(data)
    (device.folder / "a.unn").write_bytes(data[:4] + b"\xff" + data[5:])
    with pytest.raises(ValueError, match="newer format"):
        pull(None, tmp_path / "a.unn", device.port)


@pytest.mark.parametrize(
    ("on_board", "name", "message"),
    [
        ([], None, r"no \.unn file"),
        (["a.unn", "b.unn"], None, r"several models \(a\.unn, b\.unn\)"),
        (["a.unn"], "b.unn", r"no b\.unn on the board"),
        (["a.unn"], None, r"^a\.unn on the board is not a micronn model"),
    ],
)
def test_pull_says_what_is_wrong(device, tmp_path, on_board, name, message):
    for file in on_board:
        (device.folder / file).write_text("something else")
    with pytest.raises((BoardError, ValueError), match=message):
        pull(name, tmp_path / "out.unn", device.port)
    assert not (tmp_path / "out.unn").exists()


def test_mip_installs_the_engine_and_deploy_accepts_it(device):
    device.mpremote("mip", "install", str(ROOT / "package.json"))
    assert files(device) == {f"lib/{path.name}": path.read_bytes() for path in BOARD_FILES}
    assert (
        device.mpremote("exec", "import micronn; print(micronn.Network([2, 1]).sizes)") == "[2, 1]"
    )
    deploy(network(), device.port)
    assert files(device)["lib/micronn.py"] == ENGINE.read_bytes()


def test_the_package_has_the_projects_version():
    version = json.loads((ROOT / "package.json").read_text())["version"]
    assert f'\nversion = "{version}"\n' in (ROOT / "pyproject.toml").read_text()
