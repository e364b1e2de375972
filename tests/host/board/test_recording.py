import csv

import pytest

pytest.importorskip("mpremote")

from host_tools.board import BoardError
from host_tools.board.link import Board
from host_tools.board.recorder import record

ENDLESS = """
import time
n = 1000
while True:
    n += 1
    print(n, -n, sep=",")
    time.sleep(0.002)
"""


@pytest.fixture
def table(tmp_path):
    return tmp_path / "samples.csv"


@pytest.fixture
def device(pty_board):
    return pty_board()


@pytest.fixture
def run(device, table, tmp_path):
    def run(program, label="wave", **options):
        script = tmp_path / "sensor.py"
        script.write_text(program, encoding="utf-8")
        return record(table, label, port=device.port, run=script, **options)

    return run


def printing(*lines):
    return f"for line in {lines!r}: print(line)"


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_line_of_dashes_starts_the_next_recording(run, table):
    done = run(printing("a,b", "-,-", "1,2", "3,4", "-,-", "-,-", "5,6", "-,-"))
    assert (done.number, done.captures, done.skipped) == (2, 2, 0)
    run(printing("7,8"))
    assert [row[0] for row in rows(table)[1:]] == ["1", "1", "2", "3"]


def test_each_run_appends_under_a_new_number(run, table):
    run(printing("Starting the sensor", "x, y", "Go", "1,2", "(-3.5, 4e-3)"))
    second = run(printing("[5, 6]"), label='007, "ü"')
    assert (second.number, second.channels, second.samples) == (2, ["x", "y"], 1)
    assert rows(table) == [
        ["recording", "x", "y", "label"],
        ["1", "1", "2", "wave"],
        ["1", "-3.5", "4e-3", "wave"],
        ["2", "5", "6", '007, "ü"'],
    ]


def test_garbled_and_partial_lines_are_skipped_and_counted(run, table):
    garbled = ["1", "1,2,3", "1,", "nan,2", "1,2\ufffd", "1 2,3", "x,y", "1_0,2"]
    program = printing("x,y", "9", "1,2", *garbled, "", "3,4") + "\nprint('5,6', end='')"
    result = run(program)
    assert (result.samples, result.skipped) == (2, len(garbled) + 1)
    assert [row[1:3] for row in rows(table)[1:]] == [["1", "2"], ["3", "4"]]


def test_a_running_program_is_overheard_and_left_running(pty_board, table):
    device = pty_board(main=ENDLESS)
    for _ in range(2):
        assert record(table, "idle", port=device.port, channels="ab", samples=20).samples == 20
    counts = [int(row[1]) for row in rows(table)[1:]]
    assert counts[:20] == list(range(counts[0], counts[0] + 20))
    assert counts[20] > counts[19]


def test_the_line_that_was_joined_midway_is_not_trusted(device, table, monkeypatch):
    monkeypatch.setattr(Board, "_chunks", lambda *_: (c for c in [b"23,4\r\n-12", b"3,4\r\n"]))
    assert record(table, "idle", port=device.port, channels="ab").skipped == 1
    assert rows(table)[1:] == [["1", "-123", "4", "idle"]]


def test_a_script_is_stopped_after_its_seconds(run, device, table):
    result = run(ENDLESS, channels="ab", seconds=0.5)
    assert len(rows(table)) == result.samples + 1
    assert device.mpremote("eval", "n") == device.mpremote("eval", "n")


def test_ctrl_c_keeps_the_samples(run, table):
    def press_ctrl_c(recording):
        if recording.samples == 7:
            raise KeyboardInterrupt

    assert run(ENDLESS, channels="ab", progress=press_ctrl_c).samples == 7
    assert rows(table)[-1] == ["1", "1007", "-1007", "wave"]


def test_a_pulled_cable_keeps_the_samples(run, device, table):
    def pull_the_cable(recording):
        if recording.samples == 7:
            device.unplug_at = 0

    with pytest.raises(BoardError, match=r"lost the connection .*; kept \d+ samples"):
        run(ENDLESS, channels="ab", progress=pull_the_cable)
    assert len(rows(table)) > 7
    assert all(int(a) == -int(b) for _, a, b, _ in rows(table)[1:])


def test_a_traceback_is_reported(run, table):
    with pytest.raises(BoardError, match=r"raised OSError: no sensor; kept 1 samples"):
        run("print('x\\n1')\nraise OSError('no sensor')")
    assert rows(table) == [["recording", "x", "label"], ["1", "1", "wave"]]


@pytest.mark.parametrize(
    ("program", "options", "message"),
    [
        ("def", {}, "raised SyntaxError"),
        ("pass", {}, "printed no readings"),
        (printing("Ready", "1,2"), {}, "1,2 with no header"),
        ("while True: print('1,2')", {"channels": "abc"}, "lines like '1,2' .* for a,b,c"),
        (printing("x,label", "1,2"), {}, "a name of its own"),
        (ENDLESS, {"channels": "aa"}, "a name of its own"),
        (ENDLESS, {"samples": 0}, "--samples must be above 0"),
        (ENDLESS, {"label": " "}, "label is empty"),
    ],
)
def test_a_run_without_samples_says_why_and_writes_nothing(run, table, program, options, message):
    with pytest.raises((BoardError, ValueError), match=message):
        run(program, **options)
    assert not table.exists()


@pytest.mark.parametrize("existing", ["recording,x,z,label\n1,2,3,a\n", "x,y\n1,2\n", "\n"])
def test_a_file_with_other_columns_is_refused(run, table, existing):
    table.write_text(existing)
    with pytest.raises(ValueError, match="cannot append"):
        run(printing("x,y", "1,2"))
    assert table.read_text() == existing


def test_a_file_saved_by_a_spreadsheet_is_appended_to(run, table):
    table.write_text("recording,x,label\n9,1,a\n\n3,1,b", encoding="utf-8-sig")
    run(printing("5"))
    assert rows(table)[-2:] == [["3", "1", "b"], ["10", "5", "wave"]]
