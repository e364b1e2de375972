"""deploy, bench and record, for sound."""

import base64
import wave

import pytest

pytest.importorskip("mpremote")
pytest.importorskip("soundfile")

from runtimes import ROOT
from sound_cases import keyword_model, pitch_spotter, trained

import host_tools
from host_tools.board import BoardError, package
from host_tools.models import integer_form

# It counts up, on a clock that stalls once.
MACHINE = """
import struct, sys
__name__ = "__main__"
class time:
    now = 65000
    def ticks_ms():
        return time.now
class machine:
    Pin = int
    class I2S:
        RX = MONO = count = 0
        def __init__(self, *_, **settings):
            pass
        def readinto(self, block):
            for at in range(0, len(block), 2):
                struct.pack_into("<H", block, at, self.count & 0xFFFF)
                self.count += 1
                time.now += (self.count % 16 == 0) + STALL * (self.count == 12000)
        def deinit(self):
            pass
sys.modules.update(machine=machine, time=time)
"""


@pytest.fixture
def device(pty_board):
    return pty_board()


@pytest.mark.parametrize(
    ("kind", "learn"), [("separate", False), ("separate", True), ("steady", False), ("", False)]
)
def test_deploy_compiles_and_verifies_the_whole_chain(device, kind, learn):
    done = host_tools.deploy(trained(kind) if kind else pitch_spotter(), device.port, learn=learn)
    assert "sound" in done.checks and "micronn.mpy" not in done.sent
    assert device.mpremote("exec", f"{done.lines}print(sensor.window.rate)") == "8000"


def test_deploy_notices_a_board_that_hears_differently(device, monkeypatch):
    def altered(modules):
        return {
            name: text.replace("^ _ZERO", "^ _ZERO | 1") for name, text in sound(modules).items()
        }

    sound = package.sources
    monkeypatch.setattr("host_tools.board.payloads.sources", altered)
    with pytest.raises(BoardError, match="checking sound"):
        host_tools.deploy(trained("separate"), device.port, code="bytecode")


def test_a_graph_that_learns_listens_too(device, shared):
    pytest.importorskip("tflite")
    done = host_tools.deploy(keyword_model(shared), device.port, learn=True, room=1)
    assert {"sound", "learning"} <= set(done.checks)


def test_bench_times_a_frame_and_a_push(device):
    timings = host_tools.bench(integer_form(pitch_spotter(), 8), device.port).timings
    sound = [timing for timing in timings if timing.method in ("spectrum", "sensor.push")]
    assert len(sound) == 2 and all(t.microseconds > 0 and not t.garbage for t in sound)


@pytest.fixture
def record(device, tmp_path):
    def record(program, label="yes", path=f"{tmp_path}/sounds/", **options):
        (tmp_path / "script.py").write_text(program)
        return host_tools.record(
            path, label, port=device.port, run=tmp_path / "script.py", **options
        )

    return record


def microphone(stall=0):
    program = (ROOT / "firmware" / "keywords" / "microphone.py").read_text()
    return f"STALL = {stall}\n{MACHINE}{program}"


def steps_in(path):
    """Its rate, its length, and the distinct steps from one sample to the next."""
    with wave.open(str(path)) as wav:
        samples = memoryview(wav.readframes(10**6)).cast("H")
        steps = {(b - a) % 65536 for a, b in zip(samples, samples[1:], strict=False)}  # noqa: RUF007
        return wav.getframerate(), len(samples), steps


def test_record_makes_a_new_file_for_each_take(record, tmp_path):
    first, second = record(microphone(250), seconds=1.5), record(microphone(), samples=1000)
    assert [first.path, second.path] == [tmp_path / f"sounds/yes/take_{n}.wav" for n in (1, 2)]
    assert steps_in(first.path) == (16000, 24000, {1}) and steps_in(second.path)[1] == 1000


def test_record_stops_where_the_boards_buffer_overflowed(record, tmp_path):
    with pytest.raises(BoardError, match=r"the board lost samples.*kept 6,912 samples"):
        record(microphone(400), seconds=2)
    assert steps_in(tmp_path / "sounds/yes/take_1.wav") == (16000, 6912, {1})


def test_record_notices_a_garbled_line(record):
    data = base64.b64encode(bytes(12)).decode()
    lines = [f"sound 8000 99 0 {6 * n} {data[n == 2 :]}" for n in range(4)]
    with pytest.raises(BoardError, match=r"lost on the way.*kept 12 samples"):
        record(f"for line in {lines}: print(line)")


def test_record_refuses_what_would_not_be_sound_in_its_folder(record, tmp_path):
    with pytest.raises(ValueError, match="names its folder"):
        record("", label="../up")
    with pytest.raises(ValueError, match="sound goes to a folder"):
        record(microphone(), path=tmp_path / "sounds")
    with pytest.raises(BoardError, match="printed no sound"):
        record("print(1, 2)")
    assert not (tmp_path / "sounds").exists()
