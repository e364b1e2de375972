"""firmware/person, unchanged, on real MicroPython with only the camera faked."""

import shutil
from zlib import crc32

import pytest
from runtimes import ROOT, ScriptError

np = pytest.importorskip("numpy")
pytest.importorskip("mpy_cross")

from real_inputs import photographs  # noqa: E402

import host_tools  # noqa: E402
from host_tools.compiler.targets.architectures import safe_for  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.graph.builder import GraphBuilder  # noqa: E402
from host_tools.graph.model import GraphModel  # noqa: E402
from host_tools.graph.scaling import Scaling  # noqa: E402
from host_tools.graph.tensors import Coding, Tensor  # noqa: E402

LABELS = ["no person", "person"]

# It plays frames.bin, and locks the heap from its first frame on. Every other frame is lost.
CAMERA = """
import micropython
class PixelFormat:
    RGB565 = "RGB565"
class FrameSize:
    QQVGA = {width}, {height}
class Camera:
    def __init__(self, *, pixel_format, frame_size):
        assert pixel_format == "RGB565"
        self.size, self.file, self.calls = frame_size, open("frames.bin", "rb"), 0
        self.frame = memoryview(bytearray({length}))
    def get_pixel_width(self):
        return self.size[0]
    def get_pixel_height(self):
        return self.size[1]
    def capture(self):
        if self.calls and {locks}:
            micropython.heap_unlock()
        self.calls += 1
        if self.calls % 2 and not self.file.readinto(self.frame):
            raise EOFError
        if {locks}:
            micropython.heap_lock()
        return self.frame if self.calls % 2 else None
"""
RUN = """
import binascii, person
try:
    import main
except EOFError:
    print(binascii.crc32(person.codes))
"""


def small_person():
    """It has the input of MLPerf's model, and takes anything more red than blue for a person."""
    graph, byte = GraphBuilder(Tensor("x", (96, 96, 3))), Coding(1 / 255, -128, -128, 127)
    coding = {"scales": np.array([byte.scale]), "zeros": np.array([byte.zero])}
    x = graph.add(ops.Quantise, [graph.input], None, byte, **coding)
    x = graph.mean(x, [0, 1], coding=byte, scaling=Scaling(np.array([1 / 96**2])))
    x = graph.take(graph.reshape(x, [3]), [2, 0])
    return GraphModel(graph.graph(graph.add(ops.Dequantise, [x], **coding)), LABELS)


def rgb565(picture):
    red, green, blue = np.moveaxis(picture.astype(int), -1, 0)
    return (red >> 3 << 11 | green >> 2 << 5 | blue >> 3).astype(">u2")


def play(runtime, folder, model, pictures, spare_bytes=0, weights_file=False):
    """What the program prints, and a checksum of the last input that it gave the model."""
    if not runtime.native:
        pytest.skip("the program needs viper")
    shutil.copytree(ROOT / "firmware" / "person", folder, dirs_exist_ok=True)
    suffix = "py" if runtime.name == "unix-old" else "mpy"
    arch = safe_for(runtime.mpy)
    host_tools.export(model, folder / f"person.{suffix}", arch=arch, weights_file=weights_file)
    frames = [rgb565(picture).tobytes() + bytes(spare_bytes) for picture in pictures]
    (folder / "frames.bin").write_bytes(b"".join(frames))
    height, width, _ = pictures[0].shape
    camera = CAMERA.format(width=width, height=height, length=len(frames[0]), locks=not spare_bytes)
    (folder / "camera.py").write_text(camera)
    *lines, checksum = runtime.run(RUN, folder).splitlines()
    return lines, int(checksum)


@pytest.mark.parametrize(("width", "height"), [(160, 120), (96, 96), (37, 50)])
def test_the_middle_of_each_frame_is_classified_with_the_heap_locked(
    runtime, tmp_path, width, height
):
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 3))
    red, blue = noise // [1, 4, 4], noise // [4, 4, 1]
    lines, checksum = play(runtime, tmp_path, small_person(), [blue, red, red, blue, noise])
    assert lines[:3] == ["no person", "person", "no person"]

    side = min(width, height)
    square = noise[(height - side) // 2 :, (width - side) // 2 :][:side, :side] >> [3, 2, 3]
    ends = np.arange(97) * side / 96
    covers = (np.arange(side) + 1 > ends[:-1, None]) & (np.arange(side) < ends[1:, None])
    sums = np.einsum("ry,yxk,cx->rck", 1 * covers, square, 1 * covers, optimize=True)
    counts = np.outer(covers.sum(axis=1), covers.sum(axis=1))[..., None]
    codes = sums * 255 // (counts * [31, 63, 31]) - 128
    assert checksum == crc32(codes.astype(np.int8).tobytes())


def test_a_frame_of_another_format_is_refused(unix, tmp_path):
    with pytest.raises(ScriptError, match="not 8 by 6 in RGB565"):
        play(unix, tmp_path, small_person(), [np.zeros((6, 8, 3))], spare_bytes=48)


def test_mlperfs_model_tells_a_person_from_a_flower(unix, tmp_path, shared):
    model = host_tools.import_model(shared / "models" / "vww_96_int8.tflite", labels=LABELS)
    flower, person = (np.pad(p, [(0, 0), (40, 40), (0, 0)]) for p in photographs(240, 240))
    lines, _ = play(unix, tmp_path, model, [flower, person, flower], weights_file=True)
    assert lines == ["no person", "person", "no person"]
