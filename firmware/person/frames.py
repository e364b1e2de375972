# The camera: the one file to adapt. Any size of frame will do, in RGB565.
#
# This is for an ESP32 camera board with the firmware of github.com/cnadler86/micropython-camera-API
# that is built for that board, and so knows its pins.

from camera import Camera, FrameSize, PixelFormat

_camera = Camera(pixel_format=PixelFormat.RGB565, frame_size=FrameSize.QQVGA)

WIDTH, HEIGHT = _camera.get_pixel_width(), _camera.get_pixel_height()
HIGH_BYTE_FIRST = True  # of a pixel's two


def capture() -> "memoryview | None":
    # The next frame, or None if it was lost. This driver makes a 16-byte view of its own buffer.
    return _camera.capture()
