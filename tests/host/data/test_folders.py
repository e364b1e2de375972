"""Several files, folders, captures, workbooks and other ways in which tables arrive."""

import re

import pytest

pd = pytest.importorskip("pandas")
np = pytest.importorskip("numpy")

from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.data.columns import recording_column  # noqa: E402
from host_tools.data.naming import naming_of  # noqa: E402
from host_tools.data.samples import make_samples  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def capture(rows, size=1.0, seed=0):
    values = np.random.default_rng(seed).normal(0, size, (rows, 2))
    return "".join(f"{x:.2f},{y:.2f}\n" for x, y in values)


def recordings(source):
    table = read_table(source)
    column = recording_column(table)
    return None if column is None else np.bincount(table.numbers(column).astype(int))[1:].tolist()


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        ("d/shake.csv d/sway.csv.gz", "shake sway"),
        ("d/ring/person1.txt d/ring/person2.txt d/wing/person1.txt", "ring ring wing"),
        ("d/person1/ring.txt d/person1/wing.txt d/person2/ring.txt", "ring wing ring"),
        ("d/train/up/a.csv d/train/down/a.csv d/test/up/a.csv", "up down up"),
        ("d/walk_01.csv d/walk_02.csv d/run-1.csv d/idle.csv", "walk walk run idle"),
        ("d/wave.1a2b.csv d/wave.9c.csv d/idle.77.csv", "wave wave idle"),
        ("d/fan1.csv d/fan2.csv d/off.csv", "fan1 fan2 off"),
        ("d/0/a.csv d/1/a.csv", "0 1"),
        ("d/a.csv d/b.csv", "a b"),
        ("d/day1.csv d/day2.csv", None),
        ("d/2024-01-01.csv d/2024-01-02.csv", None),
        ("d/log_2024-01-01T10-00.csv d/log_2024-01-02T10-00.csv", None),
        ("d/train.csv d/test.csv", None),
    ],
)
def test_labels_from_names(files, labels):
    assert naming_of(files.split()).labels == (labels and labels.split())


@pytest.mark.parametrize("gap", ["\n", "-,-,-\n", "\n\n-,-\n", "-----\n", ",\n"])
def test_a_file_and_each_capture_in_it_is_a_recording(write, tmp_path, gap):
    write("up/a.txt", gap + capture(9) + gap + capture(30) + gap)
    write("down/a.txt", capture(12))
    write("down/empty.txt", "")
    write("README.txt", "Made in 2024, by 3 people")
    assert recordings(tmp_path) == [12, 9, 30]
    samples = make_samples(table := read_table(tmp_path))
    assert (samples.labels, samples.y.tolist()) == (["down", "up"], [0] * 12 + [1] * 39)
    assert samples.notes.columns == ["1", "2"]
    assert "Skipped 1 file without rows" in table.remarks[0]


def test_one_table_has_captures_only_if_its_breaks_are_no_accident(write):
    def parted(sizes, gap="\n"):
        return recordings(write("one.csv", "x,y\n" + gap.join(map(capture, sizes))))

    assert parted([50, 50]) is parted([50, 50, 50]) is parted([7, 60, 20, 31, 5]) is None
    assert parted([1] * 40) is parted([50, 50], "-,-\n") is None
    assert parted([20] * 6) == [20] * 6
    assert parted([7, 60, 20], "-,-\n") == [7, 60, 20]
    doubled = "\n".join(capture(20).replace("\n", "\r\r\n") for _ in range(5))
    assert recordings(write("one.csv", doubled)) == [20] * 5


def test_tables_with_their_own_labels_are_joined(write):
    home = write("home.csv", "a,b,state\n1.5,2,on\n2.5,3,off\n")
    work = write("work.csv", "B;a;State\n4;1,250;off\n5;0,5;on\n6;;on\n")
    samples = make_samples(table := read_table([home, work, home]))
    assert samples.x.tolist() == [[1.5, 2], [2.5, 3], [1.25, 4], [0.5, 5]]
    assert samples.labels == ["off", "on"]
    assert f"line 4 of {work}" in table.remarks[-1]
    assert make_samples(read_table([home, work], ["label"]), ["label"]).labels == ["home", "work"]
    with pytest.raises(ValueError, match=r"home.csv has 'a', 'b', 'state' and .*other.csv has 'a'"):
        read_table([home, write("other.csv", "a,c,state\n1,2,on\n")])


def test_recordings_of_two_files_are_not_merged(write):
    text = "recording,x,label\n" + "".join(
        f"{i // 5},{i * i % 7},{'ab'[i // 5]}\n" for i in range(10)
    )
    paths = [write("monday.csv", text), write("tuesday.csv", text)]
    assert recordings(paths) == [5] * 4
    assert make_samples(read_table(paths)).notes.columns == ["x"]


def test_a_folder_trains_scores_and_predicts(write, tmp_path):
    for label, size in ("calm", 1), ("wild", 9):
        write(f"{label}.csv", "x,y\n" + "\n".join(capture(12, size, seed) for seed in range(6)))
    model = train(tmp_path, window=8, hop=4, hidden=[4]).model
    assert model.labels == ["calm", "wild"]
    scores = evaluate(model, tmp_path).scores
    assert (scores.rows, scores.accuracy) == (24, 1)
    predictions = predict(model, tmp_path)
    assert (predictions.file == str(tmp_path / "wild.csv")).tolist() == [False] * 12 + [True] * 12
    two = write("new/wild_7.csv", "x,y\n" + capture(10, 9) + "\n" + capture(10, 9, 1))
    assert predict(model, two).line.tolist() == [9, 20]
    assert evaluate(model, two).scores.accuracy == 1
    short = write("new/wild_8.csv", "x,y\n" + capture(10, 9) + "\n" + capture(5, 9, 1))
    assert "short" in predict(model, short).attrs["remarks"][-1]


def test_the_wand_has_all_its_captures(shared):
    assert len(recordings(shared / "data" / "wand")) == 615


@pytest.mark.parametrize(
    "text",
    [
        '"a","b","y"\n"7",1.5,2,0\n"3",2.5,3,1\n"12",0.5,1,1\n',
        '"a" "b" "y"\n"Fiat 128" 1.5 2 0\n"Volvo" 2.5 3 1\n"Honda" 0.5 1 1\n',
        "a\tb\ty\n1\t1.5\t2\t0\n2\t2.5\t3\t1\n5\t0.5\t1\t1\n",
        '"","a","b","y"\n"7",1.5,2,0\n"3",2.5,3,1\n"12",0.5,1,1\n',
        '"";"a";"b";"y"\n"x";1,5;2;0\n"y";2,5;3;1\n"z";0,5;1;1\n',
    ],
)
def test_row_names_as_r_writes_them(write, text):
    samples = make_samples(read_table(write("r.csv", text)))
    assert samples.notes.columns == ["a", "b"]
    assert samples.x.tolist() == [[1.5, 2], [2.5, 3], [0.5, 1]]


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (";", "987 1.610 -2.000", [987, 1610, -2000]),
        (";", "987 " * 500 + "1.020 " + "400 " * 500, [987] * 500 + [1020] + [400] * 500),
        ("\t", "987 " + "1.610 " * 10, [987] + [1610] * 10),
        (";", "12.345 1.234.567", [12345, 1234567]),
        (";", "2 1.125 3", [2, 1.125, 3]),
        (";", "-999 1.610 2.000", [-999, 1.61, 2]),
        (";", "987 1.610 0.500", [987, 1.61, 0.5]),
        (",", "250 1.125 500", [250, 1.125, 500]),
        (",", "1.610 2.000", [1.61, 2]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_points_that_may_mark_thousands(write, separator, cells, values):
    text = "".join(f"{cell}{separator}a\n" for cell in ["lux", *cells.split()])
    assert read_table(write("lux.csv", text)).numbers(0).tolist() == values


def test_a_point_that_cannot_be_told_is_named(write):
    with pytest.raises(ValueError, match=r"line 3, column 'lux' holds '1.610', where the point"):
        read_table(write("lux.csv", "lux,y\n987,a\n1.610,b\n")).numbers(0)
    with pytest.raises(ValueError, match="where the comma"):
        read_table(write("lux.csv", "lux;y\n987;a\n1,610;b\n")).numbers(0)
    table = read_table(write("hpa.csv", "hpa;y\n1.013;a\n1.020;b\n"))
    assert table.numbers(0).tolist() == [1.013, 1.02]
    assert "decimals, and not thousands (first: line 2" in table.remarks[0]


def test_a_workbook(tmp_path, write):
    pytest.importorskip("openpyxl")
    frame = pd.DataFrame({"lux": [987, 1.234, None, 450], "kind": ["NA", "b, c", "NA", "b, c"]})
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Bench log"]}).to_excel(book, sheet_name="Cover", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    samples = make_samples(table := read_table(tmp_path / "book.xlsx"))
    assert (samples.x.ravel().tolist(), samples.labels) == ([987, 1.234, 450], ["NA", "b, c"])
    assert re.search("sheet 'Data'.*'Cover'.*line 6", " ".join(table.remarks))
    with pytest.raises(ValueError, match=r"not a whole \.xlsx"):
        read_table(write("text.xlsx", "a,b\n1,2\n"))


def test_no_escape_code_reaches_a_message(write, tmp_path):
    code = "\x1b]0;owned\x07\x9b2J\u202e"
    rows = "".join(f"{i % 7},w{i % 3}{code},{code}{i},-\n" for i in range(30)) + f"{code},w1,x,\n"
    write(f"up{code}/a{code}.csv", f"a{code},b{code},c{code},d\n{rows}")
    write(f"down{code}/a.csv", f"a{code},b{code},c{code},d\n{rows}")
    write(f"x{code}.png", "")
    samples = make_samples(table := read_table(tmp_path))
    with pytest.raises(ValueError) as error:
        table.find(code)
    shown = [*table.remarks, *samples.labels, *samples.notes.words[1], str(error.value)]
    assert all(text.isprintable() for text in shown + samples.notes.columns)


@pytest.mark.parametrize(
    ("gap", "sizes"), [("\n", [20] * 5), ("-,-\n", [20, 31, 17, 25, 22])], ids=["even", "marked"]
)
def test_a_stray_blank_line_does_not_cut_a_capture(write, tmp_path, gap, sizes):
    captures = [capture(size, seed=size) for size in sizes]
    write("set/ring.csv", "x,y\n" + gap.join(captures))
    captures[2] = captures[2].replace("\n", "\n\n", 7).replace("\n\n", "\n", 6)
    write("set/wing.csv", "x,y\n" + gap.join(captures))
    assert recordings(tmp_path / "set") == sizes * 2
