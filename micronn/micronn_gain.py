"""How strongly an integer network's outputs answer to a change in each of its layers."""

# That says how long a step of learning may be, and how much rounding shows in the outputs. It is
# estimated from the weights, in the units of learning: see docs/reference/arithmetic.md.

from math import ldexp, sqrt

from micronn_integer import exponent, zeros

TYPE_CHECKING = False
if TYPE_CHECKING:
    from micronn import Floats, Rows, Vector
    from micronn_integer import IntegerNetwork, Layer

# The mean of an activation's slope, and the mean of its square.
_SLOPES = {"linear": (1, 1), "tanh": (0.7, 0.6), "sigmoid": (0.2, 0.04), "step": (0.2, 0.04)}
# How often a relu is live, unless it always is or never is. Through several layers, a low guess
# would compound.
_LIVE, _LIVE_IF_DEEP = 0.6, 0.8

_CURVE_ERROR = 4e-7  # as a squared step, of a curve that is read from a table
_MOST_HASTE = 2  # by which a layer that does less than it may is sped up


class Gains:
    """If they are known, `ranges` are the float form's, and `energies` has the usual sum of the
    squares of each layer's inputs."""

    def __init__(
        self, model: "IntegerNetwork", ranges: "Rows" = None, energies: "Rows" = None
    ) -> None:
        self.model, self._ranges = model, ranges
        self.energies = energies or [layer.before.size for layer in model.layers]
        self.squares = self._squares()
        # For each layer, the share of an error that a step at a rate of 1 takes away.
        self.shares = [sum(own) * (1 + e) for own, e in zip(self.squares[1:], self.energies)]

    def _squares(self) -> "list[Floats]":
        # For the inputs and then each layer, the square of the outputs' answer to each sum. This is
        # backpropagation of an error of length 1, as a mean and a variance for each unit.
        count = self.model.sizes[-1]
        means = [(-1) ** unit / sqrt(count) for unit in range(count)]
        variances = [(count > 1) / count] * count
        squares = [[1 / count] * count]
        for k in range(len(self.model.layers) - 1, -1, -1):
            means, variances = self._passed_back(self.model.layers[k], means, variances)
            squares.insert(0, [])
            for j, (slope, square_slope) in enumerate(self._slopes_before(k)):
                squares[0].append((means[j] ** 2 + variances[j]) * square_slope)
                means[j] *= slope
                variances[j] = max(squares[0][j] - means[j] ** 2, 0)
        return squares

    def _slopes_before(self, k: int) -> "Rows":
        layer = self.model.layers[k].before
        live = _LIVE_IF_DEEP if len(self.model.layers) > 2 else _LIVE
        if layer.activation in _SLOPES or not self._ranges:
            return [_SLOPES.get(layer.activation, (live, live))] * layer.size
        shares = [1 if low > 0 else live if high > 0 else 0 for low, high in zip(*self._ranges[k])]
        return list(zip(shares, shares))

    def _passed_back(
        self, layer: "Layer", means: "Floats", variances: "Floats"
    ) -> "tuple[Floats, Floats]":
        count, weights, zero = layer.before.size, self.model.weights, 1 << layer.weight_bits
        earlier_means, earlier_variances = [0.0] * count, [0.0] * count
        for unit, step in enumerate(self._weight_steps(layer)):
            start = layer.row_start(unit)
            mean, variance = means[unit] * step, variances[unit] * step * step
            for j in range(count):
                weight = weights[start + j] - zero
                earlier_means[j] += weight * mean
                earlier_variances[j] += weight * weight * variance
        return earlier_means, earlier_variances

    def _weight_steps(self, layer: "Layer") -> "Floats":
        # What the last coarse bit of each unit's weights is worth.
        bits = layer.before.point - layer.sum_point - layer.dropped_bits
        return [ldexp(1, bits - shift) for shift in layer.slots_in(self.model.shifts)]

    def noise(self) -> float:
        """The standard deviation that rounding adds to an output."""
        model, inputs = self.model, self.model.input_layer
        variance = 0.0
        for square, spare in zip(self.squares[0], model.spare_bits(inputs)):
            step = ldexp(1, spare - inputs.point - inputs.fine_bits)
            variance += square * step * step / 4  # an input is rounded down
        for layer, own, energy in zip(model.layers, self.squares[1:], self.energies):
            # Each of these is a sum of squared steps, the first two for a weight's step of 1.
            of_weights = energy / 2**28 if model.precision == 3 else energy
            of_products = ldexp(layer.before.size, 2 * (layer.dropped_bits - layer.before.point))
            of_value = ldexp(1, -2 * (layer.point + layer.fine_bits))
            if layer.is_bounded and not layer.fine_bits:
                of_value += self._curve_error(layer)
            of_sum = of_weights + of_products if model.precise else of_weights
            for square, step in zip(own, self._weight_steps(layer)):
                variance += square * (step * step * of_sum + of_value) / 12
        return sqrt(variance)

    def _curve_error(self, layer: "Layer") -> float:
        # That is in a unit's value, so it stands for a larger one in a hidden unit's sum.
        is_hidden_curve = layer is not self.model.layers[-1] and layer.activation != "step"
        return _CURVE_ERROR / (_SLOPES[layer.activation][1] if is_hidden_curve else 1)

    def paces(self, most: float, longest_jump: float) -> "Vector":
        """Pace each layer, so that a step takes away only the share `most` of an error.

        A layer has three numbers: how often its steps are halved, how often the errors that it
        passes back are, and whether its weights stay still. They do if the last bit of one would
        move an output by more than `longest_jump`.
        """
        model, count = self.model, len(self.shares)
        paces = zeros(3 * count, "b")
        halved = 0  # how often the errors have been, on their way back
        for k in range(count - 1, -1, -1):
            # What a layer leaves of its part goes to the earlier ones, where drift comes in.
            share = model.rate * self.shares[k]
            halvings = exponent(max(share * (k + 1) / most, 1 / _MOST_HASTE) / sqrt(2))
            most -= ldexp(share, -halvings)
            halvings -= halved
            back_halvings = exponent(sqrt(max(self.squares[k])) / 2) - halved  # or they would clip
            steps = zip(self._weight_steps(model.layers[k]), self.squares[k + 1])
            paces[3 * k] = min(max(halvings, -63), 63)
            paces[3 * k + 1] = min(max(back_halvings, 0), 28)
            paces[3 * k + 2] = max(step * sqrt(own) for step, own in steps) > longest_jump
            halved += paces[3 * k + 1]
        return paces

    def overshoots(self) -> bool:
        """Whether steps at the model's rate are so long that they would wreck it."""
        model, total, halved = self.model, 0.0, 0
        for k in range(len(self.shares) - 1, model.frozen - 1, -1):
            halvings, back_halvings = model.paces[3 * k : 3 * k + 2] or (0, 0)
            total += ldexp(self.shares[k], -halvings - halved)
            halved += back_halvings
        doubt = 1 if model.paces else 4  # without paces, nothing is known of the values' sizes
        is_chance = model.activations[-1] in ("softmax", "sigmoid")  # whose error cannot grow
        return model.rate * total > doubt * (30 if is_chance else 4)
