"""Sigmoid, tanh and step for the integer form, as kernels: see micronn_kernels.py."""

from micronn_integer import zeros
from micronn_loader import add_on, const, micropython, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any as object  # viper's name for any value

    from micronn import Vector
    from micronn_integer import Layer

_ACTIVATIONS = "step", "sigmoid", "tanh"
_TANH = const(2)


@micropython.viper
def _address(buffer: ptr32) -> uint:
    # This file may be bytecode while micronn_kernels is not.
    return uint(buffer)


class Curve:
    """A layer's activation, on its slots of the buffer `work`."""

    def __init__(self, layer: "Layer", work: "Vector") -> None:
        kernels = add_on("micronn_kernels")
        self.scratch = zeros(layer.size)  # for the powers, and later for the slopes
        self.decaying = kernels.decay, kernels.address(self.scratch)
        self.parts = (
            _address(layer.slots_in(work)),
            _address(self.scratch),
            layer.size,
            _ACTIVATIONS.index(layer.activation),
            14 - layer.point,
            kernels.pad_for(_address),
        )

    @micropython.viper
    def apply(self) -> int:
        """Turn the sums into values, and return their total."""
        value = 0  # the first local gets a register
        total = 0
        sums_at, powers_at, size, activation_number, spare_bits, padding = self.parts
        sums = ptr32(uint(sums_at))
        powers = ptr32(uint(powers_at))
        pad = int(padding)
        i = int(size)
        while i:
            i -= 1
            value = sums[i]
            if pad:
                value = value << 32 >> 32
            if value >> 30:
                value = 0 - value
            powers[i] = 65535 if value >> 16 else value
        decay, powers_for_decay = self.decaying
        decay(size, 0, powers_for_decay)

        activation = int(activation_number)
        is_tanh = activation == _TANH
        rounding = int(spare_bits)
        i = int(size)
        while i:
            i -= 1
            # The sigmoid of minus the sum's size, in 32768ths. A step is the steepest sigmoid.
            value = powers[i]
            value = (value << 15) // (16384 + value) if activation else 0
            if sums[i] << pad > 0:
                value = 32768 - value
            if is_tanh:
                value += value - 32768
            value = (value >> rounding) + 1 >> 1
            sums[i] = value
            total += value
        return total

    @micropython.viper
    def slopes(self) -> object:
        """The slope at each value, in 16384ths."""
        value = 0
        values_at, slopes_at, size, activation_number, spare_bits, padding = self.parts
        values = ptr32(uint(values_at))
        slopes = ptr32(uint(slopes_at))
        is_sigmoid = int(activation_number) - _TANH
        pad = int(padding)
        left = int(spare_bits) + pad
        i = int(size)
        while i:
            i -= 1
            value = values[i] << left >> pad
            slopes[i] = (value if is_sigmoid else 16384) - (value * value >> 14)
        return self.scratch
