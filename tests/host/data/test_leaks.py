"""Clocks, serial numbers and copies do not flatter a score, and later files read as the first."""

import pytest

pd = pytest.importorskip("pandas")
np = pytest.importorskip("numpy")

from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.data.columns import recording_column  # noqa: E402
from host_tools.data.folds import Folds  # noqa: E402
from host_tools.data.holdout import split  # noqa: E402
from host_tools.data.order import in_order_of_time  # noqa: E402
from host_tools.data.recipes import with_recipe  # noqa: E402
from host_tools.data.samples import make_samples  # noqa: E402
from host_tools.data.splits import originals  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402
from host_tools.progress import quietly  # noqa: E402

RANDOM = np.random.default_rng(0)
ROWS = np.arange(300)
A, B, C = RANDOM.normal(size=(3, 300)).round(3)
DRIFTING = 2 * A + np.sin(ROWS / 30)
LABELS = RANDOM.choice(["p", "q"], 300)
UNIX = 1_700_000_000 + 60 * ROWS


def table(name, values, target=DRIFTING):
    return pd.DataFrame({name: values, "a": A, "y": target})


def only_text(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, UNIX) for name in ("unix", "utc", "created_at", "secs", "T", "zeit")],
        ("k", UNIX * 1000),
        ("k", UNIX[::-1]),
        ("k", RANDOM.permutation(UNIX)),
        ("k", 8e8 + RANDOM.exponential(90, 300).cumsum()),
        ("k", 20240101 + ROWS // 10),
        ("k", 20 * ROWS + RANDOM.integers(2, size=300)),
        ("k", 45000 + ROWS / 24),
        ("k", 20 * ROWS[::-1]),
    ],
    ids=only_text,
)
def test_a_clock_is_told_by_its_values(name, values):
    parsed = read_table(table(name, values))
    samples = make_samples(parsed)
    assert samples.notes.columns == ["a"]
    assert (np.diff(values[in_order_of_time(parsed, samples).rows]) >= 0).all()


@pytest.mark.parametrize(
    ("values", "target"),
    [
        (183_422 + 250 * ROWS, A + ROWS / 50),
        (20 * ROWS + RANDOM.integers(4, size=300), A + 3 * np.sin(ROWS / 30)),
        (RANDOM.integers(20, 60, 300).cumsum(), A + ROWS / 50),
        (45000 + ROWS / 96, A + ROWS / 50),
        (ROWS / 10, A + B.cumsum()),
    ],
    ids=["uptime", "jitter", "loop", "spreadsheet", "random walk"],
)
def test_a_clock_is_no_sweep_though_the_target_drifts(values, target):
    assert make_samples(read_table(table("k", values, target))).notes.columns == ["a"]


@pytest.mark.parametrize(
    ("name", "values", "target"),
    [
        ("setting", 10 * ROWS, np.sqrt(ROWS) + A / 9),
        ("setting", ROWS / 7, np.sin(ROWS / 20) + A / 9),
        ("ch0", (1234 + 37 * ROWS + 2 * B).round(), np.sqrt(ROWS) + A / 9),
        ("rpm", 60 * ROWS, DRIFTING),
        ("freq_hz", 1e9 + 1e6 * ROWS, DRIFTING),
        ("sorted", np.sort(B), DRIFTING),
        ("hour", ROWS % 24, DRIFTING),
        ("counts", (1.7e9 + 1e6 * B).round(), DRIFTING),
    ],
    ids=only_text,
)
def test_a_sweep_or_a_large_reading_is_no_clock(name, values, target):
    assert make_samples(read_table(table(name, values, target))).notes.columns == [name, "a"]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *[(name, "SN{}") for name in ("sensor", "board", "machine", "node", "unit", "which")],
        ("which", "AB-{}"),
        ("which", "a4:cf:12:0b:ee:{1:02x}"),
        ("node", "n{1}"),
        ("board", "{}"),
    ],
)
@pytest.mark.parametrize("count", [6, 30, 60])
def test_serial_numbers_are_groups_and_no_inputs(name, form, count):
    devices = ROWS % max(count, 10 * (form == "AB-{}"))
    parsed = read_table(table(name, [form.format(4100 + 7 * n, n) for n in devices], LABELS))
    assert make_samples(parsed).notes.columns == ["a"]
    assert recording_column(parsed) == 0


@pytest.mark.parametrize(
    ("name", "first", "count"),
    [("sensor", 1, 20), ("sensor", 10231, 4), ("unit", 4107, 3), ("k", 550_101, 20)],
)
@pytest.mark.parametrize("order", [ROWS, np.random.default_rng(1).permutation(300)], ids="ab")
def test_plain_numbers_of_devices_are_groups(name, first, count, order):
    devices = order * count // 300
    parsed = read_table(table(name, first + devices, LABELS[devices]))
    assert make_samples(parsed).notes.columns == ["a"]
    assert recording_column(parsed) == 0


@pytest.mark.parametrize("name", ["sensor", "motor", "gear"])
@pytest.mark.parametrize(
    "levels",
    [range(1, 7), [1000, 1500, 2250, 3000], [1, 2, 5, 10, 20, 50], range(10_013, 12_000, 137)],
    ids=str,
)
def test_settings_are_no_numbers_of_devices(name, levels):
    values = np.array(levels)[ROWS * len(levels) // 300]
    parsed = read_table(table(name, values, values / values.std() + A / 3))
    assert make_samples(parsed).notes.columns == [name, "a"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sensor", ["DHT22", "BME280", "SHT31"]),
        ("machine", ["lathe", "mill", "drill"]),
        ("steel", ["SS304", "SS316", "SS410"]),
        ("sensor", range(500, 530)),
    ],
    ids=only_text,
)
def test_kinds_and_readings_are_no_serial_numbers(name, words):
    parsed = read_table(table(name, RANDOM.choice(words, 300), LABELS))
    assert make_samples(parsed).notes.columns == [name, "a"]
    assert recording_column(parsed) is None


@pytest.mark.parametrize(
    ("rows", "is_log", "group"), [(20, False, None), (100, True, None), (100, False, "take")]
)
def test_copies_stay_together_however_rows_are_parted(rows, is_log, group):
    once = pd.DataFrame({"a": A, "b": B, "c": C, "y": LABELS})[:rows]
    frame = pd.concat([once] * 3).assign(take=np.arange(3 * rows) // 20)
    samples = make_samples(read_table(frame), ["y"], ignore=["take"], group=group)
    parts = Folds.of(samples, is_log, 0).to_score().values()
    pairs = [(samples.take(learnt), samples.take(unseen)) for learnt, unseen in parts]
    assert len(pairs) >= 3
    for learnt, unseen in [*pairs, split(samples, is_log, 0.3, 0, [], quietly)]:
        assert len(unseen) and not set(learnt.rows % rows) & set(unseen.rows % rows)


def test_a_recording_that_is_given_twice_stays_in_one_fold():
    takes = pd.DataFrame({"a": A, "recording": ROWS // 30, "y": np.where(ROWS // 30 % 2, "p", "q")})
    twice = pd.concat([takes, takes.assign(recording=takes["recording"] + 10)])
    samples = with_recipe(make_samples(read_table(twice), group="recording"), 16, None)
    windows = split(samples, True, 0, 0, [], quietly)[0]
    first, second = Folds.of(windows, True, 0).numbers.reshape(2, -1)
    assert set(first) == set(range(5)) and (first == second).all()


def test_rows_that_new_data_will_repeat_are_no_copies():
    resting = pd.DataFrame(RANDOM.normal(size=(300, 9)) * (ROWS % 3 == 0)[:, None])
    settings = pd.DataFrame(RANDOM.integers(6, size=(300, 3)))
    for frame in resting, settings:
        frame = frame.add_prefix("x").assign(y=frame.sum(axis=1) > 4)
        assert originals(make_samples(read_table(frame))) is None


def test_a_later_file_is_read_as_training_was(tmp_path):
    def written(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    rows = "".join(f"{n:,};{2 * n:,}\n".replace(",", ".") for n in range(500, 3000, 30))
    model = train(written("rpm;flow\n" + rows), hidden=[]).model
    for text in "rpm;flow\n1.610;3.220\n2.000;4.000\n", "rpm\n1.610\n2.000\n", "rpm\n1610\n2000\n":
        predictions = predict(model, written(text)).prediction
        assert predictions.tolist() == pytest.approx([3220, 4000], rel=0.01)
    assert evaluate(model, written("rpm;flow\n1.610;3.220\n2.000;4.000\n")).scores.r2 > 0.99
    for text in "rpm;heat\n1.610;21.5\n2.000;22.5\n", "rpm;heat\n21.610;21\n22.000;22\n":
        with pytest.raises(ValueError, match=r"'rpm'.* decimals or thousands"):
            predict(model, written(text))

    rows = "".join(f"{n / 1000:.3f};{n}\n".replace(".", ",") for n in range(500, 3000, 30))
    model = train(written("volts;flow\n" + rows), hidden=[]).model
    for text in "volts;n\n1,610;1\n2,000;2\n", "volts,n\n1.610,1\n2.000,2\n":
        predictions = predict(model, written(text)).prediction
        assert predictions.tolist() == pytest.approx([1610, 2000], rel=0.01)
