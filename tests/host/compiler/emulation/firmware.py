"""How MicroPython calls machine code, and the functions that it lends to it.

From py/objfun.c, objclosure.c, nativeglue.h, runtime0.h and argcheck.c.
"""

import ast
import struct
from contextlib import contextmanager
from functools import cache
from types import ModuleType

from emulation.objects import Heap, Struct, Word, signed
from emulation.processor import TABLE_ENTRIES, Fault
from host_tools.compiler.mpy import compile_mpy

OBJ_SUBSCR, BINARY_OP, CALL_FUNCTION_N_KW, ARG_CHECK_NUM_SIG = 15, 18, 27, 44
MULTIPLY = 9 + 13 + 7  # after the relations, the operators in place, and | ^ & << >> + -
SENTINEL = 4
STACK_BYTES = 2048
ASM_THUMB_PROLOGUE = b"\xf2\xb5"  # push {r1, r4-r7, lr}


class Firmware:
    def __init__(self, arch, processor, build):
        self.arch, self.processor, self.build = arch, processor, build
        self.functions = {
            OBJ_SUBSCR: self._subscript,
            BINARY_OP: self._binary_op,
            CALL_FUNCTION_N_KW: self._call_function,
            ARG_CHECK_NUM_SIG: self._check_arguments,
        }
        pointers = (Word(processor.function_pointer(entry)) for entry in range(3, TABLE_ENTRIES))
        table = Struct([None, False, True, *pointers])
        self.context = Struct([ModuleType, {}, Word(0), Struct([table])])

    def machine_code(self, code):
        """The decorator that makes a viper function of these bytes."""

        def decorate(placeholder):
            cells = placeholder.__closure__ or ()
            assert len(cells) < 2, "CPython and MicroPython put cells in different orders"
            function = Struct([type(placeholder), self.context])

            def call(*given, **named):
                positional = *cells, *given
                arguments = Struct([*positional, *(x for pair in named.items() for x in pair)])
                with self._heap() as heap:
                    words = heap.word(function), len(positional), len(named), heap.word(arguments)
                    return heap.value(self._run(code, words))

            return call

        return decorate

    def asm_thumb(self, node):
        """An inline assembler function, which mpy-cross assembles when it is first called."""

        @cache
        def code():
            mpy = compile_mpy("kernel", ast.unparse(node), self.arch)
            return mpy[mpy.index(ASM_THUMB_PROLOGUE) :]

        def call(*given):
            with self._heap() as heap:
                words = [x & 0xFFFFFFFF if isinstance(x, int) else heap.items(x) for x in given]
                result = self._run(code(), words)
                if node.returns:
                    return heap.value(result)
            if len(given) > 1 and abs(signed(result)) >= 2**30:
                raise Fault("the result would be allocated")
            return signed(result)

        return call

    @property
    def heap(self):
        return self.processor.heap

    @contextmanager
    def _heap(self):
        """A new one, unless this call comes from within another."""
        if self.heap:
            yield self.heap
            return
        self.processor.heap = Heap(self.processor, self.build)
        try:
            yield self.heap
        finally:
            self.processor.heap = None

    def _run(self, code, words):
        stack = self.heap.reserve(STACK_BYTES, is_writable=True, alignment=16)
        self.heap.push()
        result = self.processor.call(code, words, range(stack.address, stack.stop), self._serve)
        self.heap.pull()
        del self.heap.blocks[stack.address]
        return result

    def _serve(self, entry, words):
        if entry not in self.functions:
            raise Fault(f"a call of the table's entry {entry}, which is not modelled")
        if self.processor.tally:
            self.processor.tally.calls[entry] += 1
        self.heap.pull()
        word = self.heap.word(self.functions[entry](*words))
        self.heap.push()
        return word

    def _subscript(self, base, index, value):
        base, index = self.heap.value(base), self.heap.value(index)
        if value == SENTINEL:
            return base[index]
        base[index] = self.heap.value(value)
        return None

    def _binary_op(self, op, left, right):
        if op != MULTIPLY:
            raise Fault(f"the binary operation {op}, which is not modelled")
        return self.heap.value(left) * self.heap.value(right)

    def _call_function(self, function, counts, address):
        positional, named = counts & 255, counts >> 8 & 255
        total = positional + 2 * named
        words = struct.unpack(f"<{total}I", self.processor.read(address, 4 * total))
        values = list(map(self.heap.value, words))
        keywords = dict(zip(values[positional::2], values[positional + 1 :: 2], strict=True))
        return self.heap.value(function)(*values[:positional], **keywords)

    def _check_arguments(self, positional, named, signature):
        takes_keywords, least, most = signature & 1, signature >> 17, signature >> 1 & 0xFFFF
        if named and not takes_keywords:
            raise TypeError("function doesn't take keyword arguments")
        if not least <= positional <= most:
            raise TypeError(
                f"function takes {least} positional arguments but {positional} were given"
            )
        return Word(0xDEAD0000)  # it returns nothing
