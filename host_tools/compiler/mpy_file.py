"""The layout of an .mpy file of version 6, and the putting of machine code into one.

Stock ESP32 firmware has no assembler, but runs any code that a file labels as a viper function.
"""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

_HEADER_BYTES = 4
_HAS_CHILDREN = 4


class Kind(IntEnum):
    BYTECODE, NATIVE, VIPER, ASSEMBLER = range(4)


class _Constant(IntEnum):
    """The first byte of one. Those up to ELLIPSIS have no more."""

    FUNCTION_TABLE, ELLIPSIS, TEXT, BYTES, TUPLE = 0, 4, 5, 6, 10


_NUMBERS_AFTER = {Kind.BYTECODE: 0, Kind.NATIVE: 1, Kind.VIPER: 1, Kind.ASSEMBLER: 3}


@dataclass
class Function:
    kind: Kind
    code: bytes
    numbers: list[int]  # after the code: for viper, its flags
    children: list["Function"]

    def walk(self) -> Iterator["Function"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def __bytes__(self) -> bytes:
        opening = len(self.code) << 3 | _HAS_CHILDREN * bool(self.children) | self.kind
        numbers = [*self.numbers, *[len(self.children)] * bool(self.children)]
        parts = _packed(opening), self.code, *map(_packed, numbers), *map(bytes, self.children)
        return b"".join(parts)


class MpyFile:
    def __init__(self, data: bytes) -> None:
        reader = _Reader(data)
        reader.seek(_HEADER_BYTES)
        names, constants = reader.number(), reader.number()
        self._names = [reader.name() for _ in range(names)]
        self._first_constant = reader.tell()
        for _ in range(constants):
            reader.skip_constant()
        self._tables = bytearray(data[: reader.tell()])
        self.module = reader.function()

    def __bytes__(self) -> bytes:
        return bytes(self._tables) + bytes(self.module)

    @property
    def arch(self) -> int:
        return self._tables[2] >> 2

    @property
    def sub_version(self) -> int:
        return self._tables[2] & 3

    def link(self, code: Mapping[str, bytes], arch: int, sub_version: int) -> None:
        """Replace the named functions. The first constant becomes the firmware's function table."""
        for function in self.module.walk():
            if function.kind == Kind.BYTECODE and (name := self._name_of(function)) in code:
                function.kind, function.code, function.numbers = Kind.VIPER, code[name], [0]
        assert self._tables[self._first_constant] == _Constant.ELLIPSIS
        self._tables[self._first_constant] = _Constant.FUNCTION_TABLE
        self._tables[2] = arch << 2 | sub_version

    def _name_of(self, function: Function) -> str:
        prelude = _Reader(function.code)
        _signature, _sizes = prelude.number(), prelude.number()
        return self._names[prelude.number()]


def machine_code_bytes(data: bytes) -> int:
    """The executable RAM that an .mpy takes: each function's code, in whole words."""
    functions = MpyFile(data).module.walk()
    return sum(len(f.code) + -len(f.code) % 4 for f in functions if f.kind != Kind.BYTECODE)


def _packed(number: int) -> bytes:
    """Seven bits to a byte, the highest first. All but the last byte have bit 7 set."""
    shifts = reversed(range(0, max(number.bit_length(), 1), 7))
    return bytes(number >> shift & 127 | 128 * bool(shift) for shift in shifts)


class _Reader(io.BytesIO):
    def number(self) -> int:
        number, byte = 0, 128
        while byte & 128:
            (byte,) = self.read(1)
            number = number << 7 | byte & 127
        return number

    def name(self) -> str:
        """Empty for one that is built into the firmware."""
        length, is_built_in = divmod(self.number(), 2)
        return "" if is_built_in else self.read(length + 1)[:-1].decode()

    def skip_constant(self) -> None:
        (kind,) = self.read(1)
        if kind == _Constant.TUPLE:
            for _ in range(self.number()):
                self.skip_constant()
        elif kind > _Constant.ELLIPSIS:
            ends_in_zero = kind in (_Constant.TEXT, _Constant.BYTES)
            self.read(self.number() + ends_in_zero)

    def function(self) -> Function:
        opening = self.number()
        kind, code = Kind(opening & 3), self.read(opening >> 3)
        numbers = [self.number() for _ in range(_NUMBERS_AFTER[kind])]
        children = self.number() if opening & _HAS_CHILDREN else 0
        return Function(kind, code, numbers, [self.function() for _ in range(children)])
