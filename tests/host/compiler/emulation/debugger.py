"""A QEMU process, driven through GDB's remote protocol on its standard input and output."""

import atexit
import os
import re
import select
import struct
import subprocess

PACKET_BYTES = 2000  # of memory: QEMU takes 4,096 characters
MOST_WAITING = 200  # commands whose replies are unread, so that no pipe fills
PATIENCE = 60  # seconds
WRITE_WATCH, READ_WATCH = 2, 3


class Debugger:
    """Commands are queued, and sent together when a reply is needed."""

    def __init__(self, *command):
        quiet = "-display", "none", "-monitor", "none", "-serial", "none"
        self.process = subprocess.Popen(
            [*command, *quiet, "-S", "-gdb", "stdio"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(self.close)
        self.waiting, self.watched = [], set()

    def close(self):
        self.process.kill()
        self.process.communicate()

    def read(self, address, size):
        parts = (
            self._ask(f"m{address + start:x},{min(PACKET_BYTES, size - start):x}")
            for start in range(0, size, PACKET_BYTES)
        )
        return bytes.fromhex("".join(parts))

    def write(self, address, data):
        for start in range(0, len(data), PACKET_BYTES):
            part = data[start : start + PACKET_BYTES]
            self._tell(f"M{address + start:x},{len(part):x}:{part.hex()}")

    def registers(self):
        data = bytes.fromhex(self._ask("g"))
        return list(struct.unpack(f"<{len(data) // 4}I", data))

    def set_registers(self, words):
        """As many as there are words, from the first."""
        self._tell("G" + struct.pack(f"<{len(words)}I", *words).hex())

    def watch(self, spans):
        """Stop before any access of these, each (kind, start, stop), and of no others."""
        for command, changed in ("z", self.watched - spans), ("Z", spans - self.watched):
            for kind, start, stop in changed:
                self._tell(f"{command}{kind},{start:x},{stop - start:x}")
        self.watched = spans

    def resume(self):
        """Run until it stops. Returns the kind of watch that stopped it, or None after too long."""
        reply = self._ask("c")
        return READ_WATCH if "rwatch" in reply else WRITE_WATCH if "watch" in reply else None

    def monitor(self, command):
        """What QEMU's monitor prints."""
        self.registers()  # to send what is waiting
        self._send(_packet(f"qRcmd,{command.encode().hex()}"))
        received = b""
        while not received.endswith(_packet("OK")):
            received += self._receive()
        return bytes.fromhex("".join(re.findall(r"\$O([0-9a-f]+)#", received.decode()))).decode()

    def _tell(self, command):
        self.waiting.append(command)
        if len(self.waiting) == MOST_WAITING:
            self._exchange()

    def _ask(self, command):
        self.waiting.append(command)
        return self._exchange()

    def _exchange(self):
        commands, self.waiting = self.waiting, []
        self._send(b"".join(map(_packet, commands)))
        received = b""
        while received.count(b"#") < len(commands) or received[-3:-2] != b"#":
            received += self._receive()
        *earlier, last = re.findall(r"\$(.*?)#", received.decode())
        assert set(earlier) <= {"OK"} and not last.startswith("E"), received
        return last

    def _send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def _receive(self):
        if not select.select([self.process.stdout], [], [], PATIENCE)[0]:
            self._send(b"\x03")  # interrupt it
        data = os.read(self.process.stdout.fileno(), 65536)
        assert data, "QEMU has ended"
        return data


def _packet(text):
    return b"$%s#%02x" % (text.encode(), sum(text.encode()) & 255)
