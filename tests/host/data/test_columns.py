"""Which columns are inputs: words are, and identifiers and copies of the target are not."""

import pytest

pd = pytest.importorskip("pandas")
np = pytest.importorskip("numpy")

from host_tools import evaluate, predict, train  # noqa: E402
from host_tools.data.columns import recording_column  # noqa: E402
from host_tools.data.samples import make_samples  # noqa: E402
from host_tools.data.tables import read_table  # noqa: E402
from micronn_words import Words  # noqa: E402

RANDOM = np.random.default_rng(0)
ROWS = np.arange(60)
SHUFFLED = RANDOM.permutation(60)
SERIALS = RANDOM.integers(70000, 80000, 60)
FRACTIONS = RANDOM.uniform(1, 9, 60).round(2)
STATES = RANDOM.choice(["idle", "run"], 60)
COLOURS = RANDOM.choice(["red", "green", "blue"], 60)


def table(name, values, target=STATES):
    return read_table(pd.DataFrame({name: values, "a": FRACTIONS[::-1], "state": target}))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[
            (name, SERIALS)
            for name in ("DeviceId", "device_id", "deviceid", "SensorID", "ID_sensor")
        ],
        *[(name, SERIALS) for name in ("serial", "Serial No.", "S/N", "part_number", "uuid")],
        *[(name, SHUFFLED) for name in ("No", "Nr.", "row_number", "UDI", "obs", "Unnamed: 0")],
        ("device_id", ROWS % 3),
        ("id", ROWS // 10),
        ("device_id", [f"{n}A" for n in ROWS % 3]),
        ("mac", COLOURS),
        ("time_s", SHUFFLED / 10),
        ("timestamp", SHUFFLED // 3 + 1.7e9),
        ("day", [f"2024-01-0{1 + n // 20}" for n in ROWS]),
        ("session", COLOURS),
        ("comment", COLOURS),
        ("name", [f"item {n}" for n in ROWS]),
        ("site", ["lab"] * 60),
        ("verdict", np.where(STATES == "run", "busy", "calm")),
        ("path", [f"{state}_{n % 3}.csv" for n, state in enumerate(STATES)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_these_are_not_inputs(name, values):
    assert make_samples(table(name, values)).notes.columns == ["a"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, SERIALS) for name in ("humid", "acid", "grid", "pressure", "sensor", "sensor_NO")],
        *[
            (name, SERIALS)
            for name in ("uv_index", "NO", "NO2", "serial_rate", "num_devices", "count")
        ],
        *[(name, FRACTIONS) for name in ("Id", "index", "refractive_index", "mach_number", "run")],
        ("id", SHUFFLED * 7 - 200),
        ("angle", SHUFFLED),
        ("adc_count", ROWS * 3),
        ("T", ROWS / 2),
        ("person", ROWS // 6 % 3),
        ("colour", COLOURS),
        ("cabin", np.array(["1st", "2nd", "3rd"])[ROWS % 3]),
        ("doors", np.array(["2", "4", "more"])[ROWS % 3]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_these_are_inputs(name, values):
    assert make_samples(table(name, values)).notes.columns == [name, "a"]


@pytest.mark.parametrize(
    ("name", "values", "is_one"),
    [
        *[(name, ROWS // 10, True) for name in ("Recording", "session_id", "take", "run", "id")],
        *[(name, SHUFFLED // 10, True) for name in ("subject", "user_id", "RunNo", "device_id")],
        ("file", COLOURS, True),
        ("trial", ROWS, False),
        ("trial_time", ROWS // 10, False),
        ("run", ROWS // 30, False),
        ("person", ROWS // 6 % 3, False),
        ("class_id", ROWS // 10, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_column_of_recordings(name, values, is_one):
    assert recording_column(table(name, values)) == (0 if is_one else None)


def test_bands_of_the_target_are_no_input_but_a_cause_is():
    bands = np.where(FRACTIONS > 5, "high", "low")
    assert make_samples(table("band", bands, FRACTIONS)).notes.columns == ["a"]
    caused = FRACTIONS + 20 * (bands == "high")
    assert make_samples(table("band", bands, caused)).notes.columns == ["band", "a"]


def test_inputs_are_taken_in_the_order_given():
    data = table("device_id", SERIALS)
    assert make_samples(data, only=["a,device_id"]).notes.columns == ["a", "device_id"]
    assert make_samples(data, only=["2"]).x.shape == (60, 1)
    with pytest.raises(ValueError, match="both an input and the target"):
        make_samples(data, ["state"], only=["a", "state"])


def test_a_window_takes_no_words():
    assert make_samples(table("colour", COLOURS), windowed=True).notes.columns == ["a"]
    with pytest.raises(ValueError, match="a window takes only numbers"):
        make_samples(table("colour", COLOURS), only=["colour"], windowed=True)


def test_a_table_of_words_alone(tmp_path):
    rows = "".join(
        f"{c},{'ab'[i % 2]},{s}\n" for i, (c, s) in enumerate(zip(COLOURS, STATES, strict=True))
    )
    for header in "", "colour,kind,state\n":
        (tmp_path / "words.csv").write_text(header + rows)
        samples = make_samples(read_table(tmp_path / "words.csv"))
        assert (samples.x.shape, samples.notes.header) == ((60, 5), bool(header))


@pytest.mark.parametrize("has_header", [True, False])
def test_words_from_training_to_the_board(has_header):
    watts = FRACTIONS + pd.Series(COLOURS).map({"red": 0, "green": 3, "blue": 5})
    frame = pd.DataFrame({"colour": COLOURS, "load": FRACTIONS, "watts": watts})
    new = pd.DataFrame({"colour": [" GREEN", "pink", "blue"], "load": 4, "watts": [7, 0, 9]})
    if not has_header:
        frame.columns = new.columns = pd.RangeIndex(3)
    result = train(frame, hidden=[2])
    predictions = predict(result.integer_model, new.iloc[:, :2])
    assert predictions.prediction.tolist() == pytest.approx([7, np.nan, 9], abs=0.1, nan_ok=True)
    assert (
        "'pink', but the model knows only 'blue', 'green', 'red'" in predictions.attrs["remarks"][0]
    )
    assert evaluate(result.model, new).scores.rows == 2
    on_board = result.integer_model.predict(Words(result.integer_model).encode(["blue", 4]))
    assert on_board == predictions.prediction[2]
