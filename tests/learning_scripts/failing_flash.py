"""A block device in RAM whose power can be cut, and a real filesystem on it."""

import os

BLOCK = 512
_EIO = -5
_COUNT, _SIZE, _ERASE = 4, 5, 6


class Flash:
    """`with Flash(...)` mounts a copy of `image` at /disk, as a boot would.

    Power fails during write number `cut`; an erase counts as a write. By `tear`, that write is
    "dropped", "half" done over the old bytes, or leaves them "erased".
    """

    def __init__(self, filesystem, image, cut=None, tear="dropped"):
        self.filesystem, self.image = getattr(os, filesystem), bytearray(image)
        self.cut, self.tear, self.writes = cut, tear, 0

    @classmethod
    def formatted(cls, filesystem, blocks):
        flash = cls(filesystem, b"\xff" * (blocks * BLOCK))
        flash.filesystem.mkfs(flash)
        return flash

    def __enter__(self):
        os.mount(self.filesystem(self), "/disk")
        return self

    def __exit__(self, *exception):
        os.umount("/disk")

    @property
    def failed(self):
        return self.cut is not None and self.writes > self.cut

    def readblocks(self, block, buffer, offset=0):
        at = block * BLOCK + offset
        buffer[:] = memoryview(self.image)[at : at + len(buffer)]

    def writeblocks(self, block, buffer, offset=0):
        for start in range(0, len(buffer), BLOCK):
            if not self.failed:
                self._write(block * BLOCK + offset + start, buffer[start : start + BLOCK])
        return _EIO if self.failed else 0

    def ioctl(self, operation, block):
        if operation == _ERASE:
            return self.writeblocks(block, b"\xff" * BLOCK)
        return {_COUNT: len(self.image) // BLOCK, _SIZE: BLOCK}.get(operation, 0)

    def _write(self, at, data):
        if self.writes == self.cut:
            torn = {"dropped": b"", "half": data[: len(data) // 2], "erased": b"\xff" * len(data)}
            data = torn[self.tear]
        self.image[at : at + len(data)] = data
        self.writes += 1
