"""train, eval, predict, inspect and import, for sound."""

import json
import shlex
import zipfile

import pytest

pytest.importorskip("soundfile")
pytest.importorskip("typer")

import numpy as np
from sound_cases import (
    CALLS,
    RATE,
    call,
    few_copies,
    hum,
    in_a_row,
    keyword_model,
    note,
    pitch_spotter,
    train_quickly,
    trained,
    write,
    write_calls,
    write_hums,
)

import host_tools
import micronn
from host_tools.cli import main
from host_tools.models import integer_form
from host_tools.notes import Notes
from host_tools.sound.wav import read_wav
from host_tools.train.evaluation import inputs_for
from host_tools.train.sound_import import take_sound


@pytest.fixture
def random():
    return np.random.default_rng(5)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, refused=False):
        with few_copies():
            status, (printed, errors) = main(shlex.split(command)), capsys.readouterr()
        assert status == refused, printed + errors
        return errors if refused else printed

    return run


def test_a_folder_trains_with_no_options_and_hears_other_rates(run, tmp_path):
    write_calls(tmp_path / "calls", rate=44100)
    report = run("train calls -o calls.unn")
    assert "must sample at 16,000 Hz" in report and "Accuracy 100.0% on 18 sounds" in report
    write_calls(tmp_path / "new", takes=2, seed=1, rate=22050)
    assert "Accuracy 100.0% on 6 sounds" in run("eval calls.unn new")
    head, *rows = run("predict calls.unn new").splitlines()
    assert head == "prediction,confidence,file" and len(rows) == 6
    assert all(f"new/{row.split(',')[0]}/" in row for row in rows)
    assert "answers once for each sound" in run("inspect calls.unn")
    assert "micronn_sound_events.py" in run("export calls.unn -o calls.py")


def test_a_long_recording_gets_a_row_for_each_sound_with_its_time(tmp_path, random):
    sounds = [call(label, random, loudness=300 * 4**n) for n, label in enumerate(CALLS)]
    path = write(tmp_path / "long.wav", in_a_row(sounds, random, 1)[RATE:-RATE])
    found = host_tools.predict(trained("separate"), path)
    ends = np.cumsum([len(sound) / RATE + 1 for sound in sounds]) - 1
    assert list(found["prediction"]) == list(CALLS)
    assert np.allclose(found["end"], ends, atol=0.06)
    assert np.allclose(found["start"], [0, *ends[:-1] + 1], atol=0.06)
    quiet = host_tools.predict(trained("separate"), write(path, in_a_row([], random, 4)))
    assert quiet.empty and "Heard nothing in 1 file" in quiet.attrs["remarks"][-1]


def test_long_recordings_are_cut_into_their_sounds_beside_a_class_of_noise(tmp_path, random):
    for label in CALLS:
        sounds = [call(label, random) for _ in range(6)] + [call("beep", random, loudness=120)]
        write(tmp_path / label / "take_1.wav", in_a_row(sounds, random))
    write(tmp_path / "noise" / "take_1.wav", hum("fan", random, 4))
    training = train_quickly(tmp_path)
    remarks = " ".join(training.remarks)
    assert "Found 18 separate sounds in 3 long" in remarks and "3 sounds far fainter" in remarks
    assert "steady sound of 'noise'" in remarks and training.scores.accuracy > 0.9


def test_serial_numbers_are_no_labels_and_memos_must_be_converted(run, tmp_path, random):
    for n, label in enumerate([*CALLS] * 4):
        write(tmp_path / "esc" / f"1-{100032 + n}-A-{n % 3}.wav", call(label, random))
    assert "--target word4" in run("train esc -o a.unn", refused=True)
    assert "Labels: '0', '1', '2'" in run("train esc --target word4 -o a.unn")
    (tmp_path / "memos").mkdir()
    (tmp_path / "memos" / "yes.m4a").write_bytes(b"ftypM4A")
    assert "yes.m4a to WAV" in run("train memos -o a.unn", refused=True)


def test_a_label_that_the_model_lacks_is_counted_once(tmp_path, random):
    for name in "beep/1", "stray/1", "stray/2":
        write(tmp_path / f"{name}.wav", call("beep", random))
    evaluation = host_tools.evaluate(trained("separate"), tmp_path)
    assert "The model lacks 'stray': those rows count as wrong." in evaluation.remarks
    assert len(evaluation.scores.confusion) == len(CALLS) + 1


def test_words_that_run_together_are_counted(tmp_path, random):
    gabble = np.concatenate([call("beep", random) for _ in range(12)])
    write(tmp_path / "beep" / "1.wav", in_a_row([call("beep", random), gabble], random))
    remarks = host_tools.evaluate(trained("separate"), tmp_path).remarks
    assert any("Left out 1 sound too long" in remark for remark in remarks)


def test_a_copied_file_is_held_out_with_its_original(tmp_path):
    write_calls(tmp_path)
    for path in list(tmp_path.rglob("*.wav")):
        path.with_stem(path.stem + " - Copy").write_bytes(path.read_bytes())
    assert "each of 18 recordings whole" in train_quickly(tmp_path).validation


def test_steady_sounds_are_learnt_through_a_window(tmp_path, random):
    model = trained("steady")
    assert Notes.of(model).sound["kind"] == "steady"
    evaluation = host_tools.evaluate(integer_form(model), write_hums(tmp_path, 3, seed=1))
    assert (evaluation.scores.accuracy, evaluation.unit) == (1, "window")
    both = np.r_[hum("fan", random, 2) / 3, hum("pump", random, 2) * 2]
    found = host_tools.predict(model, write(tmp_path / "both.wav", both))
    assert set(found["prediction"][found["end"] <= 2]) == {"fan"}
    assert set(found["prediction"][found["start"] >= 2]) == {"pump"}


def test_an_edge_impulse_export_is_read_from_its_zip(tmp_path, random):
    labels = {"a": "rise", "b": "fall", "c": None}
    files = [
        {
            "path": f"{name}.wav",
            "label": {"type": "label", "label": label} if label else {"type": "unlabeled"},
        }
        for name, label in labels.items()
    ]
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        archive.writestr("info.labels", json.dumps({"version": 1, "files": files}))
        for name, label in labels.items():
            archive.write(write(tmp_path / "a.wav", call(label or "beep", random)), f"{name}.wav")
    evaluation = host_tools.evaluate(trained("separate"), path)
    assert (evaluation.scores.accuracy, evaluation.scores.rows) == (1, 2)
    assert f"1 file with no label, or several (first: {path}/c.wav)" in " ".join(evaluation.remarks)
    assert host_tools.predict(trained("separate"), path)["file"][2] == f"{path}/c.wav"


def test_a_demonstration_beside_tables_does_not_make_them_sounds(tmp_path, random):
    for label, level in ("low", 0), ("high", 9):
        np.savetxt(tmp_path / f"{label}.txt", random.normal(level, 1, (20, 2)))
    write(tmp_path / "demo.wav", call("rise", random))
    assert host_tools.train(tmp_path, hidden=[]).model.labels == ["high", "low"]
    assert list(host_tools.predict(trained("separate"), tmp_path)["prediction"]) == ["rise"]


def test_people_are_held_out_though_each_gave_a_label_once(tmp_path, random):
    for name in "rise_anna", "rise_bob", "rise_eva", "fall_anna", "fall_bob", "beep_eva":
        write(tmp_path / f"{name}.wav", call(name[:4], random))
    training = train_quickly(tmp_path)
    assert "each of 3 people whole" in training.validation
    assert any("Only one person gave 'beep'" in remark for remark in training.remarks)


def test_mistakes_are_named(run, tmp_path, random):
    write_hums(tmp_path / "hums")
    write(tmp_path / "one" / "a.wav", call("beep", random))
    (tmp_path / "table.csv").write_text("x,y\n1,a\n2,b\n")
    trained("separate").save("calls.unn")
    micronn.Network([2, 2]).save("plain.unn")
    for command, words in [
        ("train one -o x.unn", "have no labels"),
        ("train hums -o x.unn --sound separate", "found no separate sound of 'fan', 'pump'"),
        ("train hums -o x.unn --sound loud", "separate or steady"),
        ("train hums -o x.unn --window 9", "WAV files train a classifier"),
        ("train hums -o x.unn --target speed", "takes a part that every sound's name has"),
        ("train table.csv -o x.unn --sound steady", "is for WAV files"),
        ("predict calls.unn table.csv", "takes WAV files"),
        ("predict plain.unn hums", "takes no sound"),
    ]:
        assert words in run(command, refused=True)


def test_an_imported_model_reports_each_word_once(tmp_path, random):
    notes = [note(400), note(400), note(2500, loudness=900)]
    found = host_tools.predict(pitch_spotter(), write(tmp_path / "a.wav", in_a_row(notes, random)))
    assert list(found["prediction"]) == ["low", "low", "high"]
    assert len(host_tools.predict(pitch_spotter("once=0,every=10"), tmp_path / "a.wav")) == 13


@pytest.mark.parametrize("by_band", [False, True])
def test_an_imported_model_gets_librosas_features_in_its_own_order(tmp_path, random, by_band):
    librosa = pytest.importorskip("librosa")
    net = micronn.Network([12 * 8, 2])
    net.notes = f'{{"shape": {[8, 12] if by_band else [12, 8]}}}'
    plain = net.forward
    samples = call("rise", random)[: 11 * 128 + 256] + random.normal(0, 200, 11 * 128 + 256)
    filters = librosa.filters.mel(sr=RATE, n_fft=256, n_mels=8, fmin=200)
    frames = np.lib.stride_tricks.sliding_window_view(samples / samples.max(), 256)[::128]
    powers = abs(np.fft.rfft(frames * np.hanning(257)[:-1])) ** 2 @ filters.T
    expected = 10 * np.log10(powers.T if by_band else powers).ravel()
    before = plain(expected.tolist())
    take_sound(net, "librosa,rate=8000,frame=256,hop=128,bands=8,low=200,peak=1")
    (features,) = inputs_for(net, write(tmp_path / "a.wav", samples))
    assert abs(features / 256 - expected).max() < 0.5
    assert np.allclose(net.forward((256 * expected).tolist()), before, atol=1e-4)
    with pytest.raises(ValueError, match="gives 40 values a frame, which do not fit"):
        take_sound(net, "tensorflow")


def test_mlperfs_model_hears_yes(shared, tmp_path, random):
    pytest.importorskip("tflite")
    model, words = keyword_model(shared), shared / "data" / "words"
    assert host_tools.evaluate(model, words).scores.accuracy == 1
    yes = read_wav(words / "yes.wav").samples
    stream = np.r_[np.zeros(9000), yes, np.zeros(7001), yes / 8, np.zeros(12000)]
    path = write(tmp_path / "two.wav", stream + random.normal(400, 8, len(stream)), 16000)
    assert list(host_tools.predict(model, path)["prediction"]) == ["yes", "yes"]


def test_spoken_digits(shared, tmp_path):
    """Two of the six speakers, and half of their takes to learn."""
    with zipfile.ZipFile(shared / "data" / "spoken_digits.zip") as archive:
        for name in archive.namelist():
            if "_jackson_" in name or "_theo_" in name:
                take = int(name.removesuffix(".wav").rpartition("_")[2])
                archive.extract(name, tmp_path / ("held" if take < 5 else f"part{take // 13}"))
    training = train_quickly(tmp_path / "part0", holdout=0)
    assert host_tools.evaluate(training.integer_model, tmp_path / "held").scores.accuracy >= 0.9
