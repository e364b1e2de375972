"""Tables as people and loggers save them."""

import csv
import gzip
import io

import pytest

pd = pytest.importorskip("pandas")
np = pytest.importorskip("numpy")
hypothesis = pytest.importorskip("hypothesis")

from hypothesis import strategies as st  # noqa: E402

from host_tools.data import rows  # noqa: E402
from host_tools.data.columns import model_columns  # noqa: E402
from host_tools.data.samples import make_samples  # noqa: E402
from host_tools.data.splits import held_out_rows  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402
from host_tools.notes import Notes  # noqa: E402

HEADER = "volts,counts,state\n"
BODY = "1.5,2000,idle\n-0.25,31000,run\n12.75,7,idle\n3.125,450,run\n"
CLEAN = HEADER + BODY
X = [[1.5, 2000], [-0.25, 31000], [12.75, 7], [3.125, 450]]
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def load(write):
    def load(text, **options):
        table = read_table(write(text))
        return make_samples(table, **options), " ".join(table.remarks)

    return load


def read_inputs(path, size, names=()):
    table = read_table(path, names)
    return table.matrix(model_columns(table, Notes(columns=list(names)), size, ()))


def noisy(rows=40, **columns):
    random = np.random.default_rng(0)
    readings = {"a": random.normal(size=rows).round(3), "b": random.normal(size=rows).round(3)}
    return pd.DataFrame(columns | readings | {"state": ["idle", "run"] * (rows // 2)})


SAME_TABLE = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "    "),
    "stray spaces": CLEAN.replace(",", " , "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("000", ".000"),
    "thousands commas": CLEAN.replace("2000", '"2,000"').replace("31000", '"31,000"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "title": "Bench log 7\n\n" + CLEAN,
    "padded title": "Bench log,,\n" + CLEAN,
    "units": HEADER + "V,-,\n" + BODY,
    "blank rows": CLEAN.replace("run\n", "run\n\n,,\n  \n"),
    "trailing separators": HEADER + BODY.replace("\n", ",\n"),
    "label case": CLEAN.replace("7,idle", "7, IDLE "),
    "reset": CLEAN.replace("7,idle\n", "7,idle\nMPY: soft reboot\n" + HEADER),
    "cut between cells": CLEAN + "4.5,12",
    "cut in a label": CLEAN + "4.5,12,ru",
    "cut in a quote": CLEAN + '4.5,12,"ru',
    "totals": CLEAN + "Total,33457,\n",
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_ways_to_save_one_table(load, text):
    samples, _ = load(text)
    assert samples.notes.columns == ["volts", "counts"]
    assert samples.x.tolist() == X
    assert [samples.labels[y] for y in samples.y] == ["idle", "run", "idle", "run"]


@hypothesis.given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=2, max_size=8),
    st.sampled_from([",.", ";.", ";,", "\t.", "|."]),
    st.booleans(),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, marks, header):
    text = io.StringIO()
    cells = [[f"{value:.17e}".replace(".", marks[1]) for value in row] for row in values]
    csv.writer(text, delimiter=marks[0]).writerows([["a", "b", "c"]] * header + cells)
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_bytes(text.getvalue().encode())
    table = read_table(path)
    assert table.has_header == header
    assert table.matrix(range(3)).tolist() == [list(row) for row in values]


@pytest.mark.parametrize("line", ["12:00:01.123 -> {},{},{}", "({}, {}, '{}')", "[{}, {}, '{}']"])
def test_lines_as_serial_monitors_show_them(load, line):
    samples, _ = load("".join(line.format(*row.split(",")) + "\n" for row in BODY.split()))
    assert (samples.x.tolist(), samples.labels) == (X, ["idle", "run"])


@pytest.mark.parametrize("cell", ["{} C", "{}%", "{}°C", "{} m/s", "volts:{}"])
def test_a_column_with_units_is_not_left_out_quietly(load, cell):
    rows = (row.partition(",") for row in BODY.split())
    text = HEADER + "".join(f"{cell.format(volts)},{rest}\n" for volts, _, rest in rows)
    with pytest.raises(ValueError, match="column 'volts' holds numbers with a unit"):
        load(text)
    assert load(text, ignore=["volts"])[0].notes.columns == ["counts"]


def test_a_column_named_label_is_the_default_target(load):
    assert load("Label,a,b\nx,1,5\ny,2,7\nx,0,4\ny,3,9\n")[0].notes.targets == ["Label"]


def test_headerless_and_gzipped(write):
    table = read_table(write(gzip.compress(BODY.encode()), "data.csv.gz"))
    assert make_samples(table).x.tolist() == X
    assert make_samples(table, target=["1"]).y.ravel().tolist() == [row[0] for row in X]


def test_columns_named_by_numbers(write):
    path = write("410,435,state\n" + BODY)
    assert read_table(path, ["state"]).names == ["410", "435", "state"]
    assert read_inputs(write("435,410\n1,2\n3,4\n"), 2, ["410", "435"]).tolist() == [
        [2, 1],
        [4, 3],
    ]


def test_what_is_dropped_is_counted_and_placed(load):
    samples, remarks = load(CLEAN + ",1,run\n2,NaN,run\n2,approx 3,run\n2,3,\n9,1")
    assert samples.x.tolist() == X
    assert "Dropped 4 rows with a missing value (first: line 6, column 'volts' is empty)" in remarks
    assert "Dropped 1 line cut short or without 3 cells (first: line 10)" in remarks


def test_lines_are_counted_through_a_cell_of_several_lines(load):
    samples, remarks = load(CLEAN + '5,6,"standing\nstill"\n7,8\n9,1,idle\n')
    assert samples.x.tolist() == [*X, [5, 6], [9, 1]]
    assert "standing still" in samples.labels
    assert "Dropped 1 line cut short or without 3 cells (first: line 8)" in remarks


@pytest.mark.parametrize("ending", ['"say\n""hi"""', '"say\nhi",,'])
def test_a_cell_of_several_lines_may_end_in_any_way(load, ending):
    assert load(f"{CLEAN}5,6,{ending}\n")[0].x.tolist() == [*X, [5, 6]]


@pytest.mark.parametrize("gap", [1, 5, 30])
def test_a_value_beyond_the_last_column_is_never_ignored(load, gap):
    samples, remarks = load(CLEAN + "5,6,run" + "," * gap + "9\n")
    assert samples.x.tolist() == X
    assert "without 3 cells (first: line 6)" in remarks


def test_a_stray_quote_never_swallows_the_rows_up_to_the_next(load):
    text = HEADER + BODY * 100 + '1,2,"idle\n' + BODY + '3,4,"run"\n' + BODY
    with pytest.raises(ValueError, match="quote that opens on line 402"):
        load(text)


def test_a_nul_from_a_logger_does_not_cut_a_number_short(load):
    samples, remarks = load(CLEAN + "1\x0023,5,idle\n")
    assert samples.x.tolist() == X
    assert "line 6" in remarks


def test_last_number_with_too_few_decimals_is_cut(write):
    text = "x,y\n" + "".join(f"{i},{i * 1.37:.2f}\n" for i in range(30))
    assert len(read_table(write(text[:-1])).lines) == 30
    assert len(read_table(write(text[:-2])).lines) == 29


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (["NA", "None", "null", "nan"], ["NA", "None", "nan", "null"]),
        (["0.0", "1", "1.0", "0"], [0, 1]),
        (["007", "010", "007", "010"], ["007", "010"]),
    ],
)
def test_labels(load, written, labels):
    text = "x,y\n" + "".join(f"{i / 7},{label}\n" for i, label in enumerate(written))
    assert load(text, task="classify")[0].labels == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        (HEADER, "no rows of numbers"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ('x,y\n"1,234",a\n"5,678",b\n', "line 2, column 'x' holds '1,234', where the comma"),
        (CLEAN + "(1.5),1,run\n(2.5),1,run\n", r"line 6, column 'volts' holds '\(1.5\)'"),
        (CLEAN.replace("7,idle", '7,"idle'), "quote that opens on line 4"),
        ("a,b,c,state\n" + BODY, "4 names, but the rows have 3"),
        ("a,a,state\n" + BODY, "2 columns named 'a'"),
        (CLEAN.replace("run", "idle"), "nothing to learn"),
    ],
)
def test_refusals_name_the_cause(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_cut_gzip_and_size_limit(write, monkeypatch):
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read_table(write(gzip.compress(CLEAN.encode())[:-9], "data.csv.gz"))
    monkeypatch.setattr(rows, "MAX_CELLS", 10)
    with pytest.raises(ValueError, match="limit of 10 cells"):
        read_table(write(CLEAN))


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("", range(40), "numbers or times"),
        ("Sample ID", np.random.default_rng(0).permutation(40), "numbers or times"),
        ("time_ms", np.arange(40) * 20 + 1000, "numbers or times"),
        ("when", pd.date_range("2024-01-01", periods=40), "holds text"),
        ("spare", [None] * 40, "is empty"),
        ("code", [5, 9] * 20, "repeats the target"),
        ("recording", np.arange(40) // 10, "--group"),
    ],
)
def test_columns_that_are_not_readings(load, name, values, why):
    samples, remarks = load(noisy(**{name: values}).to_csv(index=False))
    assert samples.notes.columns == ["a", "b"]
    assert why in remarks


def test_readings_that_resemble_bookkeeping_stay(load):
    table = noisy(
        time=np.random.default_rng(1).uniform(size=40), door=["on", "on", "OFF", "off"] * 10
    )
    assert load(table.to_csv(index=False))[0].notes.columns == ["time", "door", "a", "b"]
    assert load(noisy(code=[5, 9] * 20).to_csv(index=False), keep=["code"])[0].x.shape == (40, 3)
    assert load("t,y\n" + "".join(f"{t},{t * t}\n" for t in range(30)))[0].notes.columns == ["t"]


def test_imu_does_not_train_on_its_own_label(shared):
    table = read_table(shared / "data" / "imu.csv")
    assert make_samples(table, ["target_name"]).notes.columns == [
        "ax",
        "ay",
        "az",
        "gx",
        "gy",
        "gz",
    ]


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (np.arange(60) % 3, "classify"),
        (np.arange(60) % 2 * 255, "classify"),
        ((np.arange(60) % 10) ** 2, "regress"),
        (np.arange(60) % 20 + 18, "regress"),
        (np.arange(60) % 3 / 2, "regress"),
    ],
)
def test_task(values, task):
    assert make_samples(read_table(noisy(60).assign(state=values))).notes.task == task


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_held_out_whole_and_of_each_class(seed):
    table = read_table(noisy(200, take=np.arange(200) % 20))
    samples = make_samples(table, group="take")
    held = held_out_rows(samples, 0.2, seed)
    assert not set(samples.groups[held]) & set(samples.groups[~held])
    assert np.bincount(samples.y[held]).tolist() == [20, 20]


def test_inputs_by_position(write):
    assert read_inputs(write(CLEAN), 2).tolist() == X
    assert read_inputs(write(noisy().to_csv()), 2).tolist() == noisy()[["a", "b"]].values.tolist()
    with pytest.raises(ValueError, match=r"takes 5 inputs, but .* has 2 columns"):
        read_inputs(write(CLEAN), 5)
