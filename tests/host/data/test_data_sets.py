"""Data sets as they are published: by people, zipped, or exported from Edge Impulse."""

import json
import shutil
import zipfile

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("pandas")

from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.data import archives  # noqa: E402
from host_tools.data.folds import Folds  # noqa: E402
from host_tools.data.groups import default_group, with_people  # noqa: E402
from host_tools.data.samples import Samples, make_samples  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402
from host_tools.notes import Notes  # noqa: E402

SIZES = {"calm": 1, "wild": 9}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write


def readings(rows=24, size=1, seed=0):
    return np.random.default_rng(seed).normal(0, size, (rows, 2)).round(2).tolist()


def lines(values, end="\n"):
    return "".join(",".join(map(str, row)) + end for row in values)


def sample(values, names=("accX", "accY"), interval=16):
    sensors = [{"name": name, "units": "m/s2"} for name in names]
    payload = {"device_type": "X", "interval_ms": interval, "sensors": sensors, "values": values}
    return {"protected": {"ver": "v1", "alg": "none"}, "signature": "0" * 64, "payload": payload}


def info(labels):
    files = [{"path": path, "category": "training", "label": labels[path]} for path in labels]
    return {"version": 1, "files": files}


def samples_of(source):
    table = read_table(source)
    samples = make_samples(table, group=default_group(table, []), windowed=True)
    return with_people(samples, table), " ".join(table.remarks)


def labels_of(samples):
    return [samples.labels[code] for code in samples.y]


@pytest.fixture
def by_people(write, tmp_path):
    for seed, who in enumerate(["anna", "bob", "carol"]):
        for label, size in SIZES.items():
            captures = [lines(readings(24, size, [seed, size, take])) for take in range(2)]
            write(f"set/{label}_{who}.csv", "x,y\n" + "-,-\n".join(captures))
    write("set/LICENSE", "MIT")
    return tmp_path / "set"


def test_people_are_held_out_unless_the_user_says_otherwise(by_people):
    def trained(**options):
        return train(by_people, window=8, hidden=[], **options)

    result = trained()
    assert "each of 3 people whole" in result.validation
    for text in "1 README or licence", "labels from the files' names", "only a rough guide":
        assert text in " ".join(result.remarks)
    assert "labels from the files' names" in " ".join(evaluate(result.model, by_people).remarks)
    assert evaluate(result.model, by_people / "wild_bob.csv").scores.accuracy > 0.9
    assert "Held out 1 of 3 people, whole." in trained(holdout=0.3).remarks
    assert "each of 12 recordings" in trained(group="recording").validation
    assert "each of 6 recordings" in trained(group="file").validation
    assert Notes.of(train(by_people, task="anomaly", window=4).model).group == "recording"


@pytest.mark.parametrize(("target", "label"), [("person", "anna"), ("name", "calm_anna")])
def test_other_labels_are_not_held_out_with_their_people(by_people, target, label):
    result = train(by_people, target, window=8, hidden=[])
    assert result.model.labels[0] == label and "12 recordings" in result.validation
    assert evaluate(result.model, by_people).scores.rows == 60


def test_recordings_without_a_window_get_advice(write, tmp_path):
    for header, is_advised in ("x,y", False), ("time,y", True), ("aX,aY_aZ", True):
        for label, size in SIZES.items():
            write(f"{label}.csv", f"{header}\n" + lines(readings(size=size)))
        remarks = train(tmp_path, hidden=[], gestures=False).remarks
        assert any("give --window" in remark for remark in remarks) == is_advised


@pytest.mark.parametrize(("header", "between"), [("x,y\n", "x,y\n"), ("timestamp,y\n", "")])
def test_files_that_were_joined_end_to_end_are_still_captures(write, tmp_path, header, between):
    capture = lines((10 * at, y) for at, (_, y) in enumerate(readings()))
    for label in SIZES:
        write(f"{label}.csv", header + between.join([capture] * 3))
    assert np.bincount(samples_of(tmp_path)[0].recordings).tolist() == [24] * 6
    assert read_table(tmp_path / "calm.csv").added_recordings is None


def test_a_phones_files_lose_their_metadata_and_do_not_mix_sensors(write, tmp_path):
    for label in SIZES:
        write(f"{label}/Accelerometer.csv", "x,y\n" + lines(readings()))
        write(f"{label}/meta/device.csv", "property,value\nversion,1\nbuild,2\n")
    samples, remarks = samples_of(tmp_path)
    assert samples.labels == list(SIZES) and "Skipped 2 files with other columns" in remarks
    for label in SIZES:
        write(f"{label}/Gyroscope.csv", "x,y\n" + lines(readings()))
    with pytest.raises(ValueError, match="csv are one recording from two sensors"):
        read_table(tmp_path)
    assert samples_of(sorted(tmp_path.glob("*/Gyro*")))[0].labels == list(SIZES)


def test_the_wand_has_its_people_in_one_fold_each(shared):
    samples, _ = samples_of(shared / "data" / "wand")
    folds = Folds.of(samples, False, 0)
    assert len(set(samples.recordings)) == 615
    assert len(set(zip(samples.groups, folds.numbers, strict=True))) == 17


def test_a_label_of_one_person_keeps_its_recordings_whole(by_people, write):
    write("set/odd_anna.csv", "x,y\n" + "\n".join(lines(readings(n, 3, n)) for n in (9, 30, 11)))
    samples, remarks = samples_of(by_people)
    folds = Folds.of(samples, False, 0)
    assert len(set(zip(samples.recordings, folds.numbers, strict=True))) == 15
    assert "Only one person gave 'odd'" in remarks


@pytest.mark.parametrize("form", ["S0{who}/day{day}.csv", "{name}_{day}.csv", "day{day}_{who}.csv"])
def test_people_of_tables_with_their_own_labels(write, tmp_path, form):
    has_column = form.startswith("day")
    for who, name in enumerate(["anna", "bob"]):
        for day in 1, 2:
            rows = [[*[who] * has_column, *r, "ab"[i % 2]] for i, r in enumerate(readings(6))]
            header = "subject," * has_column + "x,y,label\n"
            write(form.format(who=who, name=name, day=day), header + lines(rows))
    samples, _ = samples_of(tmp_path)
    assert np.bincount(samples.groups).tolist() == [12, 12] and len(set(samples.recordings)) == 4


@pytest.mark.parametrize("marker", ["-,-,-,{}", "START", "# Gesture {}", "--- end of capture ---"])
def test_markers_part_captures(write, marker):
    text = "".join(f"{marker.format(n)}\n{lines(readings(n))}" for n in (9, 20, 12))
    table = read_table(write("log.txt", text + "I2C error\n" + lines(readings(5))))
    assert np.bincount(table.categories(table.added_recordings)[0]).tolist() == [20, 17, 9]


def test_wisdm_lines(write):
    rows = [
        [who, label, 49105962326000 + 50 * i, x, y, 9.5]
        for who in (33, 17)
        for label in ("Jogging", "Sitting")
        for i, (x, y) in enumerate(readings(10))
    ]
    samples, _ = samples_of(write("raw.txt", lines(rows[:30], ";\n") + lines(rows[30:], ",;\n")))
    assert samples.x.tolist() == [row[3:] for row in rows]
    assert (labels_of(samples), samples.notes.group) == ([row[1] for row in rows], "subject")
    assert read_table(write("comma.csv", "a;b\n1,5;\n2,5;\n3,5;1\n")).numbers(0)[0] == 1.5


def test_only_a_small_table_of_something_else_is_skipped(write, tmp_path):
    for label in SIZES:
        write(f"data/{label}.csv", "x,y\n" + lines(readings(200)))
    write("subjects.csv", "code,age,weight\n1,30,70\n2,41,82\n")
    samples, remarks = samples_of(tmp_path)
    assert samples.labels == list(SIZES) and "Skipped 1 file with other columns" in remarks
    write("data/rare.csv", "x,z\n1,2\n")
    with pytest.raises(ValueError, match="must have the same columns"):
        read_table(tmp_path)


def test_json_and_csv_exports_are_read_alike(write, tmp_path):
    values = readings(12)
    timed = [[16 * i, *row] for i, row in enumerate(values)]
    write("training/fan1.3r7ufsr5.ingestion-5c4b-75x9x.json", sample(values))
    write("training/off.3r7uh946.ingestion-5c4b-75x9x.s1.json", sample(values))
    write("testing/fan1.3r7ulpn9.ingestion-5c4b-wpszz.csv", "timestamp,accX,accY\n" + lines(timed))
    write("testing/testing.3r7ulpn0.ingestion-5c4b-wpszz.json", sample(values))
    write("settings.json", {"version": 1})
    samples, remarks = samples_of(tmp_path)
    assert (samples.x.tolist(), samples.notes.columns) == (values * 3, ["accX", "accY"])
    assert labels_of(samples) == ["fan1"] * 24 + ["off"] * 12
    for text in "1 other file", "No label is given for 1 file", f"on {tmp_path / 'training'} alone":
        assert text in remarks
    assert "16 ms apart" in samples_of(tmp_path / "training")[1]
    write("training/off.2.json", sample(values, interval=10))
    assert "different rates" in samples_of(tmp_path)[1]


def test_label_files_overrule_names(write, tmp_path):
    for name in "a.1", "a.2", "b.3", "c.4", "d.5":
        write(f"training/{name}.json", sample([1.5, 2.5, 4], ["light"]))
    parts = [{"startIndex": 0, "endIndex": 1, "label": "x"}]
    parts += [{"startIndex": 2, "endIndex": 2, "label": "y"}]
    labels = {
        "training/a.1.json": {"type": "label", "label": "up.down"},
        "training/a.2.json": {"type": "unlabeled"},
        "training/b.3.json": {"type": "multi-label", "labels": parts},
    }
    write("info.labels", info(labels))
    write("training/structured_labels.labels", {"structuredLabels": {"d.5.json": parts[1:]}})
    for source in tmp_path, tmp_path / "training":
        samples, remarks = samples_of(source)
        assert labels_of(samples) == ["up.down"] * 3 + [*"xxycccy"]
        assert "label files" in remarks and "Passed over" not in remarks
    write("info.labels", {"files": [{"path": 3}]})
    with pytest.raises(ValueError, match=r"info\.labels: an entry lacks a path"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", sample([[1, 2], [3]]), "a.json: reading 2 has 1 value, for 2 sensors"),
        ("a.json", json.dumps(sample([[1, 2]]))[:-5], "not whole JSON"),
        ("a.json", sample([]), "no readings"),
        ("a.json", [1, 2], "not Edge Impulse's JSON"),
        ("a.json", {"payload": {"sensors": ["x"], "values": [1]}}, "needs a name"),
        ("a.cbor", "", "as JSON or CSV"),
        ("a.zip", "x,y\n1,2\n", "not a whole .zip"),
    ],
)
def test_files_that_are_refused(write, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(name, content))


def test_a_folder_of_cbor_gets_advice(write, tmp_path):
    write("up.1.cbor", "")
    with pytest.raises(ValueError, match="CBOR is not read"):
        read_table(tmp_path)


def test_people_who_gave_each_label_once_are_held_out_whole():
    people, y = np.divmod(np.arange(30), 3)
    x, notes = np.random.default_rng(0).normal(size=(30, 2)), Notes(task="classify")
    folds = Folds.of(Samples(x, y, [*"abc"], people, notes, np.arange(30)), False, 0)
    assert len(folds) == 5 and len(set(zip(people, folds.numbers, strict=True))) == 10


def test_a_zip_is_read_as_its_folder(by_people, tmp_path):
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    (zipped, remarks), (plain, _) = samples_of(archive), samples_of(by_people)
    assert all((getattr(zipped, n) == getattr(plain, n)).all() for n in ("x", "y", "groups"))
    assert f"{archive}/set/LICENSE" in remarks
    model = train(archive, window=8, hidden=[]).model
    assert predict(model, archive).file.iloc[0] == f"{archive}/set/calm_anna.csv"


def test_a_zip_from_macos_or_powershell_keeps_its_labels(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for name in "set\\gr??n\\1.csv", "set\\rot\\1.csv", "..\\set\\rot\\2.csv":
            archive.writestr(name, "1,2\n")
    path.write_bytes(path.read_bytes().replace(b"gr??n", "grün".encode()))
    assert read_table(path).naming.labels == ["grün", "rot", "rot"]


def test_a_zip_stays_in_its_temporary_folder_and_within_limits(tmp_path, monkeypatch):
    for name in "a.zip", "b.zip":
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("../up.csv", "1,2\n")
            archive.writestr(str(tmp_path / "down.csv"), "3,4\n")
    assert len(read_table(tmp_path / "a.zip").files) == 2
    assert not (tmp_path / "down.csv").exists()
    assert [path.name for path in archives.opened(tmp_path / "a.zip").parent.iterdir()] == ["a"]
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 7)
    with pytest.raises(ValueError, match="unpack it"):
        read_table(tmp_path / "b.zip")
