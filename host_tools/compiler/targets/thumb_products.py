"""The hand-scheduled inner loops for Cortex-M: a block of units times a few values."""

from host_tools.compiler.code import Integers, Place, Product, Type, Variable
from host_tools.compiler.targets.target import FEW_WEIGHTS, weight_type
from host_tools.compiler.targets.thumb_arithmetic import accumulate
from host_tools.compiler.targets.thumb_assembler import Assembler

_HELD = 8, 9, 10, 11  # the registers for values, on ARMv7-M


class Multiply:
    """ARMv6-M, the Cortex-M0 and M0+. It cannot load a signed or unaligned weight cheaply."""

    wide = has_dsp = False
    value_type = Type.I32

    def __init__(self, asm: Assembler, product: Product) -> None:
        self.asm = asm
        is_few = product.weights.size <= FEW_WEIGHTS
        self.group = 1 if is_few else 4  # values for each turn of the loop
        self.kind = weight_type(product, signed=self.wide or is_few)
        self.columns = product.weights.shape[1]  # values that it reads

    def order(self, block: Integers) -> Integers:
        """A block's weights, in the order that `add` reads them."""
        return block.T

    def add(self, count: int, sums: list[Variable], weights: Variable, values: Variable) -> None:
        """Add the products of the next `count` values to each sum. Moves `values` on."""
        for i in range(count):
            value = Variable("value")
            self.asm.load_many(values, [value])
            for at, total in enumerate(sums, i * len(sums)):
                term = Variable("term")
                self.asm.load(term, Place(weights, self.kind, at))
                self.asm.update("mul", term, value)
                self.asm.op("add", total, total, term)


class MultiplyAccumulate(Multiply):
    """ARMv7-M, the Cortex-M3. Its loads of a single word or halfword need no alignment."""

    wide = True

    def add(self, count: int, sums: list[Variable], weights: Variable, values: Variable) -> None:
        for i, value in enumerate(self._hold(values, count)):
            for at, total in enumerate(sums, i * len(sums)):
                weight = Variable("weight")
                self.asm.load(weight, Place(weights, self.kind, at))
                accumulate(self.asm, "mla", total, weight, value, total)

    def _hold(self, values: Variable, words: int) -> list[Variable]:
        held = [self.asm.in_register(number) for number in _HELD[:words]]
        self.asm.load_many(values, held)
        return held


class DualMultiply(MultiplyAccumulate):
    """ARMv7E-M, the Cortex-M4, M7 and M33, where smlad does two 16-bit products at once."""

    has_dsp = True
    value_type = Type.I16

    def __init__(self, asm: Assembler, product: Product) -> None:
        super().__init__(asm, product)
        self.group = 8
        self.per_word = 4 // self.kind.size
        self.columns += -self.columns % self.per_word

    def order(self, block: Integers) -> Integers:
        words = block.reshape(len(block), -1, self.per_word).transpose(1, 0, 2)
        return words if self.per_word == 2 else words[..., [0, 2, 1, 3]]  # as sxtb16 parts them

    def add(self, count: int, sums: list[Variable], weights: Variable, values: Variable) -> None:
        pairs = self._hold(values, count // 2)
        for word in range(count // self.per_word):
            for at, total in enumerate(sums, word * len(sums)):
                loaded = Variable("weights")
                self.asm.load(loaded, Place(weights, Type.I32, at))
                if self.per_word == 2:
                    accumulate(self.asm, "smlad", total, loaded, pairs[word], total)
                    continue
                for half in 0, 1:
                    widened = alternate_bytes(self.asm, loaded, half)
                    accumulate(self.asm, "smlad", total, widened, pairs[2 * word + half], total)


def alternate_bytes(asm: Assembler, word: Variable, first: int) -> Variable:
    pair = Variable("pair")
    asm.encoded(
        f"sxtb16 r{{0}}, r{{1}}, ror {8 * first}",
        lambda d, m: [0xFA2F, 0xF080 | d << 8 | first << 4 | m],
        (pair, word),
        writes=[pair],
        reads=[word],
    )
    return pair
