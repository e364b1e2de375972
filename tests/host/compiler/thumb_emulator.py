"""Runs a module compiled for Thumb on CPython, with its assembler functions executing in Unicorn.

mpy-cross assembles each function. Its arguments are laid out as in 32-bit MicroPython, and any
access outside them fails, as does a misaligned one that the processor would not allow.
"""

import ast
import operator
import struct
from array import array
from functools import cache
from types import FunctionType, SimpleNamespace

import unicorn
from unicorn import arm_const as arm

from host_tools.compiler.mpy import compile_mpy

CPUS = {
    "armv6m": arm.UC_CPU_ARM_CORTEX_M0,
    "armv7m": arm.UC_CPU_ARM_CORTEX_M3,
    "armv7emsp": arm.UC_CPU_ARM_CORTEX_M4,
}
CODE, RETURN, STACK, HEAP, END = 0x1000, 0x70000, 0x80000, 0x81000, 0x180000
WRITABLE = array | bytearray | memoryview
PROLOGUE = b"\xf2\xb5"  # push {r1, r4-r7, lr}
ARGUMENTS = [getattr(arm, f"UC_ARM_REG_R{number}") for number in range(4)]
PRESERVED = [getattr(arm, f"UC_ARM_REG_R{number}") for number in range(4, 12)]


def load(source, arch, odd_bytes=False, file=""):
    """The module's namespace. `odd_bytes` puts bytes at odd addresses, as freezing may."""
    tree, emulator = ast.parse(source), Emulator(arch, odd_bytes)
    scope = {  # enough of viper for the functions around the assembler
        "micropython": SimpleNamespace(viper=_viper, native=lambda same: same),
        "ptr32": lambda buffer: memoryview(buffer).cast("B").cast("i"),
        "ptr8": None,
        "__file__": str(file),
    }
    for node in list(tree.body):
        if "micropython.asm_thumb" in map(ast.unparse, getattr(node, "decorator_list", ())):
            tree.body.remove(node)
            scope[node.name] = emulator.function(node)
    exec(compile(tree, arch, "exec", optimize=1), scope)  # without the check of the processor
    return SimpleNamespace(**scope)


def _viper(function):
    """Its `int` refuses a float."""
    scope = ChainedScope(function.__globals__)
    return FunctionType(function.__code__, scope, closure=function.__closure__)


class ChainedScope(dict):
    def __init__(self, module):
        super().__init__(int=operator.index, __builtins__=module["__builtins__"])
        self.module = module

    def __missing__(self, name):
        return self.module[name]


class Emulator:
    def __init__(self, arch, odd_bytes):
        self.arch, self.odd_bytes = arch, odd_bytes
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, CPUS[arch])
        self.cpu.mem_map(0, END)
        self.cpu.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self._check)
        self.next_code = CODE

    def function(self, node):
        start = cache(lambda: self._assemble(node))
        return lambda *arguments: self._call(start(), arguments, returns_object=bool(node.returns))

    def _assemble(self, node):
        mpy = compile_mpy("kernel", ast.unparse(node), self.arch)
        start, code = self.next_code, mpy[mpy.index(PROLOGUE) :]
        self.cpu.mem_write(start, code)
        self.next_code += len(code) + len(code) % 2
        return start

    def _call(self, start, arguments, returns_object):
        self.free, self.access, self.placed, self.objects, self.words = HEAP, {}, {}, {}, {}
        for register, argument in zip(ARGUMENTS, arguments, strict=False):
            self.cpu.reg_write(register, self._argument(argument))
        for register in PRESERVED:
            self.cpu.reg_write(register, register)
        self.cpu.reg_write(arm.UC_ARM_REG_SP, HEAP)
        self.cpu.reg_write(arm.UC_ARM_REG_LR, RETURN | 1)
        self.cpu.emu_start(start | 1, RETURN, count=10_000_000)
        assert self.cpu.reg_read(arm.UC_ARM_REG_PC) == RETURN
        assert self.cpu.reg_read(arm.UC_ARM_REG_SP) == HEAP
        assert [self.cpu.reg_read(register) for register in PRESERVED] == PRESERVED
        for buffer, address in self.placed.values():
            if isinstance(buffer, WRITABLE):
                view = memoryview(buffer).cast("B")
                view[:] = self.cpu.mem_read(address, len(view))
        result = self.cpu.reg_read(arm.UC_ARM_REG_R0)
        signed = (result ^ 2**31) - 2**31
        if not returns_object:
            assert len(arguments) == 1 or abs(signed) < 2**30, "the result would be allocated"
            return signed
        return signed >> 1 if result & 1 else self.objects[result]

    def _argument(self, value):
        if isinstance(value, int):
            return int(value)
        if isinstance(value, list | tuple):
            return self._store(struct.pack(f"<{len(value)}I", *map(self._object, value)))
        return self._buffer(value)

    def _object(self, value):
        if type(value) is int and -(2**30) <= value < 2**30:
            word = (value << 1 | 1) & 0xFFFFFFFF
        elif id(value) in self.words:
            word = self.words[id(value)]
        else:
            data = self._buffer(value) if isinstance(value, bytes | bytearray | array) else 0
            data = self._argument(value) if isinstance(value, list) else data
            word = self._store(struct.pack("<4I", 0, 0, len(value) if data else 0, data))
        self.objects[word], self.words[id(value)] = value, word
        return word

    def _buffer(self, buffer):
        if id(buffer) not in self.placed:
            odd = self.odd_bytes and isinstance(buffer, bytes)
            address = self._store(bytes(buffer), odd, writable=isinstance(buffer, WRITABLE))
            self.placed[id(buffer)] = buffer, address
        return self.placed[id(buffer)][1]

    def _store(self, data, odd=False, writable=False):
        address = self.free + odd
        self.free += (len(data) + 32) // 16 * 16
        self.cpu.mem_write(address, data)
        self.access.update(dict.fromkeys(range(address, address + len(data)), writable))
        return address

    def _check(self, cpu, kind, address, size, value, _):
        if STACK <= address < HEAP:
            return
        assert address in self.access and address + size - 1 in self.access, "out of bounds"
        assert kind == unicorn.UC_MEM_READ or self.access[address], "a write to a constant"
        assert self.arch != "armv6m" or address % size == 0, "misaligned"
