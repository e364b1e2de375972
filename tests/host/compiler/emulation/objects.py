"""Python's objects in a processor's memory, as 32-bit MicroPython lays them out.

The layouts are those of py/obj.h, objarray.h, objfloat.c, objlist.h, objstr.h and objtuple.h.
Of any other object only the type can be read, since the rest differs between builds.
"""

import struct
from array import array
from dataclasses import dataclass
from functools import partial
from types import CellType

import numpy as np

from emulation.builds import Floats, bits_of, unboxed
from emulation.processor import END, HEAP, Fault

IMMEDIATES = {None: 0, False: 1, True: 3}
BYTEARRAY_TYPECODE, WRITABLE_VIEW = 1, 0x80
LONGEST_QSTR = 10  # that the parser interns
GAP = 36  # between blocks, so that a stray access meets none


class Struct(list):
    """A C structure or array of the firmware. Its items are objects, `Word`s and `Struct`s."""


class Word(int):
    """A machine word that is no object."""


@dataclass
class Block:
    """Memory that machine code may touch."""

    address: int
    size: int
    is_writable: bool = False
    contents: bytes = b""  # as last written or read

    @property
    def stop(self):
        return self.address + self.size


def is_small_int(value):
    return type(value) is int and -(2**30) <= value < 2**30


def signed(word):
    return (word ^ 2**31) - 2**31


class Heap:
    """The objects that one call can reach. Each is placed when its word is first asked for."""

    def __init__(self, processor, build):
        self.processor, self.build, self.free = processor, build, HEAP
        self.blocks = {}  # by address
        self.words = {}  # by id
        self.values = {build.immediate(number): value for value, number in IMMEDIATES.items()}
        self.kept = []  # so that no id is used again
        self.storage = {}  # the block of each buffer or list's items, by its id
        self.buffers = {}  # that machine code can change, by id
        self.changeable = []  # what rewrites each object that Python can change

    def word(self, value):
        if type(value) is Word:
            return value
        if is_small_int(value):
            return (value << 1 | 1) & 0xFFFFFFFF
        if value is None or type(value) is bool:
            return self.build.immediate(IMMEDIATES[value])
        if id(value) not in self.words:
            self._place(value)
        return self.words[id(value)]

    def value(self, word):
        if word & 1:
            return signed(word) >> 1
        if word not in self.values or type(self.values[word]) is Struct:
            raise Fault(f"{word:#x} is no object")
        return self.values[word]

    def items(self, sequence):
        """The address of the first item."""
        if type(sequence) is tuple:
            return self.word(sequence) + 8
        self.word(sequence)
        if type(sequence) is memoryview:
            return self.items(sequence.obj) + _offset(sequence)
        return self.storage[id(sequence)].address

    def reserve(self, size, is_writable=False, alignment=4, skew=0):
        address = (self.free + GAP + alignment - 1) // alignment * alignment + skew
        self.free = address + size
        assert self.free < END, "the emulator's heap is full"
        self.blocks[address] = block = Block(address, size, is_writable)
        return block

    def push(self):
        """Show machine code what Python has changed."""
        for rewrite in self.changeable:
            rewrite()
        self.processor.permit(self.blocks.values())

    def pull(self):
        """Show Python what machine code has changed."""
        for key, buffer in self.buffers.items():
            block = self.storage[key]
            if block.size:
                block.contents = self.processor.read(block.address, block.size)
                memoryview(buffer).cast("B")[:] = block.contents

    def _place(self, value):
        if type(value) is str and len(value) <= LONGEST_QSTR:
            self._name(value, self.build.qstr(len(self.words)))
            return
        if type(value) is float and self.build.floats is Floats.UNBOXED:
            self._name(value, unboxed(value))
            return
        block = self.reserve(4 * self._length_in_words(value))
        self._name(value, block.address)  # first, since an object may lead back to itself
        rewrite = partial(self._write_fields, block, value)
        rewrite()
        if type(value) in (list, array, bytearray, CellType):
            self.changeable.append(rewrite)

    def _name(self, value, word):
        self.words[id(value)], self.values[word] = word, value
        self.kept.append(value)

    def _write_fields(self, block, value):
        self._write(block, self._packed(self._fields(value)))

    def _fields(self, value):
        kind = type(value)
        if kind is Struct:
            return value
        if kind is tuple:
            return kind, Word(len(value)), *value
        if kind is CellType:
            return kind, value.cell_contents
        if self._is_single(value):
            return self.build.float_type, Word(bits_of(value))
        if _is_plain_view(value):
            typecode = _typecode(value.obj) | WRITABLE_VIEW * (not value.readonly)
            second = typecode | _offset(value) // value.itemsize << 8
            return kind, Word(second), Word(len(value)), Word(self.items(value.obj))
        if kind is list:
            second, data = len(value) + 3, self._packed(value)  # the room that it has
        elif kind in (array, bytearray):
            second, data = _typecode(value) | 3 << 8, bytes(value)  # with 3 items to spare
        elif kind in (bytes, str):
            second, data = ord("f"), value.encode() if kind is str else value  # an unlucky hash
        else:
            return (object if kind is memoryview else kind,)
        length = len(data if kind is str else value)
        return kind, Word(second), Word(length), Word(self._store(value, data))

    def _store(self, owner, data):
        """The address of its items, which move if their size changes."""
        block = self.storage.get(id(owner))
        if block and block.size != len(data):
            del self.blocks[block.address]
            block = None
        if not block:
            is_odd = self.build.odd_bytes and type(owner) is bytes
            block = self.reserve(len(data), type(owner) in (array, bytearray), skew=is_odd)
            self.storage[id(owner)] = block
            if block.is_writable:
                self.buffers[id(owner)] = owner
        self._write(block, data)
        return block.address

    def _packed(self, values):
        return struct.pack(f"<{len(values)}I", *map(self.word, values))

    def _write(self, block, contents):
        if contents != block.contents:
            block.contents = contents
            self.processor.write(block.address, contents)

    def _length_in_words(self, value):
        kind = type(value)
        if kind in (Struct, tuple):
            return len(value) + 2 * (kind is tuple)
        if kind in (list, array, bytearray, bytes, str) or _is_plain_view(value):
            return 4
        return 2 if kind is CellType or self._is_single(value) else 1

    def _is_single(self, value):
        return type(value) is float and self.build.floats is Floats.SINGLE


def _typecode(buffer):
    if type(buffer) is array:
        return ord(buffer.typecode)
    return BYTEARRAY_TYPECODE if type(buffer) is bytearray else ord("B")


def _is_plain_view(value):
    """MicroPython's memoryview has no steps and no casts."""
    return (
        type(value) is memoryview
        and type(value.obj) in (array, bytearray, bytes)
        and value.contiguous
        and value.format == memoryview(value.obj).format
    )


def _offset(view):
    """In bytes, from the start of the buffer that it views."""
    start, first = (np.frombuffer(buffer, np.uint8).ctypes.data for buffer in (view.obj, view))
    return first - start if len(view) else 0
