import builtins
import json
import random
import struct
import zlib
from pathlib import Path

import pytest

import micronn

LABELS = ["", "'quoted\"\n\\", "süß 🌸"]
X = [60, 30, 48, 17]
RELEASED = Path(__file__).parent / "format1"


@pytest.fixture(params=["float", 16, 8])
def saved(request, iris, tmp_path):
    """A model and its file."""
    model = micronn.Network([4, 6, 3], "tanh").fit(*iris[:2], steps=30)
    model.labels, model.notes, model.frozen = LABELS, "notes ✓", 1
    if request.param != "float":
        model = model.quantize(bits=request.param)
    model.rate = 0.125
    model.save(tmp_path / "model.unn")
    return model, tmp_path / "model.unn"


def resealed(body):
    return body + struct.pack("<I", zlib.adler32(body))


def test_everything_comes_back(saved, tmp_path):
    model, path = saved
    loaded = micronn.load(path)
    assert type(loaded) is type(model)
    assert loaded.forward(X) == model.forward(X)
    for name in "labels", "notes", "sizes", "activations", "bits", "frozen", "rate", "steps":
        assert getattr(loaded, name) == getattr(model, name)
    loaded.save(tmp_path / "again.unn")
    assert (tmp_path / "again.unn").read_bytes() == path.read_bytes()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["again.unn", "model.unn"]


def test_zero_weights_and_integer_labels_come_back(tmp_path):
    net = micronn.Network([1, 3], labels=[-7, "7", 10**12])
    net.set_weights([([[0], [1e-300], [0.1]], [0, 0, -0.3])])
    net.save(tmp_path / "m.unn")
    loaded = micronn.load(tmp_path / "m.unn")
    assert (loaded.get_weights(), loaded.labels) == (net.get_weights(), [-7, "7", 10**12])


def test_a_float_model_keeps_its_calibration_and_resumes_exactly(iris, tmp_path):
    net = micronn.Network([4, 6, 3]).fit(*iris[:2], steps=30)
    net.save(tmp_path / "m.unn")
    loaded = micronn.load(tmp_path / "m.unn")
    assert loaded.quantize().forward(X) == net.quantize().forward(X)
    assert loaded.fit(*iris[:2], steps=9).get_weights() == net.fit(*iris[:2], steps=9).get_weights()


def test_the_layout_is_the_documented_one(saved):
    model, path = saved
    data = path.read_bytes()
    assert data == resealed(data[:-4])
    magic, version, bits, frozen, _, _, length, rate = struct.unpack_from("<4sBBBIIId", data)
    assert (magic, version, bits, frozen, rate) == (
        b"\x89UNN",
        1 if bits == 8 else 3,
        model.bits,
        1,
        0.125,
    )
    fields = data[27 : 27 + length].decode().split("\0")
    assert fields == ["4 6 3", "tanh softmax", "notes ✓"] + ["'" + label for label in LABELS]


def test_any_changed_byte_and_any_cut_is_refused_by_name(saved):
    _, path = saved
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(
                ValueError, match=r"model\.unn is (damaged|not a micronn|in a newer)"
            ):
                micronn.load(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b\n1,2\n", "not a micronn model"),
        (b"\x89UNN\x02" + bytes(99), "newer format"),
        (b"", "truncated"),
    ],
)
def test_other_files_are_refused(tmp_path, data, message):
    (tmp_path / "m.unn").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        micronn.load(tmp_path / "m.unn")


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        micronn.load(tmp_path / "none.unn")


def test_numbers_beyond_the_overflow_bound_are_refused(tmp_path):
    for table, value in ("weights", 2**15), ("offsets", 2**28 + 1), ("shifts", -1):
        q = micronn.IntegerNetwork([4, 3], [(0, 9)] * 4)
        q.save(tmp_path / "m.unn")
        good, numbers = (tmp_path / "m.unn").read_bytes(), b"".join(map(bytes, q.parts()))
        getattr(q, table)[4] = value
        with pytest.raises(ValueError, match="changed by hand"):
            q.save(tmp_path / "m.unn")
        assert (tmp_path / "m.unn").read_bytes() == good
        forged = good[:-4].replace(numbers, b"".join(map(bytes, q.parts())))
        (tmp_path / "m.unn").write_bytes(resealed(forged))
        with pytest.raises(ValueError, match="damaged"):
            micronn.load(tmp_path / "m.unn")


def forgeries(data, count):
    """Copies with a few bytes changed and the checksum mended."""
    generator = random.Random(0)
    for _ in range(count):
        body = bytearray(data[:-4])
        for _ in range(generator.choice([1, 1, 2, 6])):
            at = generator.randrange(5, generator.choice([60, len(body)]))
            body[at] = generator.choice([0, 1, 57, 127, 128, 255, generator.randrange(256)])
        yield resealed(bytes(body))


def test_a_forged_file_is_refused_by_name_or_runs(saved):
    _, path = saved
    refused = 0
    for data in forgeries(path.read_bytes(), 400):
        path.write_bytes(data)
        try:
            model = micronn.load(path)
        except ValueError as error:
            assert "model.unn is" in str(error)
            refused += 1
        else:
            assert not model.bits or len(model.forward(X)) == 3
    assert 0 < refused < 400


def test_no_forged_file_steers_viper_outside_its_buffers(unix, flash):
    micronn.IntegerNetwork([4, 6, 3], [(0, 99)] * 4, "tanh").save(flash / "q.unn")
    for number, data in enumerate(forgeries((flash / "q.unn").read_bytes(), 300)):
        (flash / f"{number}.unn").write_bytes(data)
    script = """
import micronn
guards, ran = [], 0
for number in range(300):
    guards.append(bytearray(b"\\xa5" * 64))
    try:
        q = micronn.load("%d.unn" % number)
    except ValueError:
        continue
    guards.append(bytearray(b"\\xa5" * 64))
    for x in [0] * 4, [2**30 - 1] * 4, [-2**30] * 4:
        q.forward_fixed(x)
        q.learn(x, q.labels[0])
    ran += 1
print(ran > 50, all(guard == b"\\xa5" * 64 for guard in guards))
"""
    assert unix.run(script, flash).strip() == "True True"


def test_a_failed_save_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    model, path = saved
    before, real_open = path.read_bytes(), open

    def nearly_full(*arguments):
        file = real_open(*arguments)
        real_write = file.write

        def write(data):
            if file.tell() > 20:
                raise OSError(28, "No space left on device")
            return real_write(data)

        file.write = write
        return file

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(builtins, "open", nearly_full)
        model.save(path)
    model.notes = "\0"
    with pytest.raises(ValueError, match="NUL"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_any_label_survives_a_board(runtime, flash, saved):
    model, path = saved
    assert path.parent == flash
    runtime.run("import micronn\nmicronn.load('model.unn').save('copy.unn')", flash)
    assert micronn.load(flash / "copy.unn").labels == LABELS
    assert not model.bits or (flash / "copy.unn").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["float", "16", "8", "regressor"])
def test_files_of_format_1_still_open(name):
    """These files stand for users' own, so they are never made again."""
    expected = json.loads((RELEASED / "expected.json").read_text())[name]
    model = micronn.load(RELEASED / f"{name}.unn")
    assert model.forward(X) == pytest.approx(expected["forward"], rel=1e-12)
    assert model.labels == expected["labels"]
