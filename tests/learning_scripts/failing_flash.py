"""A block device in RAM whose power can be cut, and a real filesystem on it."""

import os

BLOCK = 512
_BLANK = b"\xff" * BLOCK
_EIO = -5
_COUNT, _SIZE, _ERASE = 4, 5, 6


class Flash:
    """`with Flash(...)` mounts a copy of `image`, a list of blocks, at /disk, as a boot would.

    Power fails during write number `cut`; an erase counts as a write. By `tear`, that write is
    "dropped", "half" done over the old bytes, or leaves them "erased".
    """

    def __init__(self, filesystem, image, cut=None, tear="dropped"):
        self.filesystem, self.image = getattr(os, filesystem), list(image)
        self.cut, self.tear, self.writes = cut, tear, 0

    @classmethod
    def formatted(cls, filesystem, blocks):
        flash = cls(filesystem, [_BLANK] * blocks)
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
        for start in range(0, len(buffer), BLOCK):
            data = self.image[block + start // BLOCK][offset : offset + len(buffer)]
            buffer[start : start + len(data)] = data

    def writeblocks(self, block, buffer, offset=0):
        for start in range(0, len(buffer), BLOCK):
            if not self.failed:
                self._write(block + start // BLOCK, offset, bytes(buffer[start : start + BLOCK]))
        return _EIO if self.failed else 0

    def ioctl(self, operation, block):
        if operation == _ERASE:
            return self.writeblocks(block, _BLANK)
        return {_COUNT: len(self.image), _SIZE: BLOCK}.get(operation, 0)

    def _write(self, block, offset, data):
        if self.writes == self.cut:
            torn = {"dropped": b"", "half": data[: len(data) // 2], "erased": b"\xff" * len(data)}
            data = torn[self.tear]
        old = self.image[block]
        new = old[:offset] + data + old[offset + len(data) :]
        self.image[block] = _BLANK if new == _BLANK else new  # so that a full disk fits a board
        self.writes += 1
