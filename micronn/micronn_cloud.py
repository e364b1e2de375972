"""The samples from which normal is learnt, and the arithmetic on them."""

# The desktop replaces the last five methods of Cloud with NumPy, and shares all that uses them.

import math
from array import array

from micronn_sense import COUNT, FEATURES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Members = list[int]  # indices of samples, in order of time

_DRIFT = 0.02  # no real vibration is steadier than this
_PHASE = 0.06
_FLOAT = "d" if float(2**24 + 1) > 2**24 else "f"  # this machine's own precision


def floats(values: "Any" = ()) -> "Any":
    """Numbers to keep. As separate objects they would litter a board's heap, and break it up."""
    return array(_FLOAT, values)


def channels(features: "Any") -> "Any":
    """A window's features, a channel at a time."""
    return [features[at : at + len(FEATURES)] for at in range(0, len(features), len(FEATURES))]


def stronger(features: "Any", gain: float) -> "list[float]":
    """A window's features, had its readings swung further from their mean."""
    result = []
    for mean, spread, low, high, roughness, stride, sway in channels(features):
        result += [mean, spread * gain, mean + (low - mean) * gain, mean + (high - mean) * gain]
        result += [roughness * gain, stride * gain, sway * gain]
    return result


def dot(left: "Any", right: "Any") -> float:
    """`right` may be the longer."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


class Cloud:
    """Samples in order of time, each with the number of its last reading and of its recording.

    `window` is the number of readings in a sample's window, or 0 if it is a single reading.
    """

    def __init__(self, x: "Any", times: "Any", recordings: "Any", window: int) -> None:
        self.x, self.times, self.recordings, self.window = x, times, recordings, window
        self.inputs, self.everyone = len(x[0]), list(range(len(x)))
        # An input that is nearly always the same, such as a flag, may take its other usual values.
        ends = self.quantiles(self.everyone, (0.01, 0.1, 0.9, 0.99))
        self._rare = floats((top - end) / 3 * (low == high) for end, low, high, top in zip(*ends))

    def floors(self, centre: "Any") -> "Any":
        """For each input, a change that is too small to mean anything."""
        if not self.window:
            return floats(max(abs(x) / 1e5, rare) or 0.001 for x, rare in zip(centre, self._rare))
        floors = []
        for mean, spread, low, high, roughness, stride, sway in channels(centre):
            # A fast vibration that keeps step with the readings shows only some of its phases,
            # and looks stronger or weaker when it later shows others.
            share = min(max((roughness / (spread + 1)) ** 2 / 14, _DRIFT), _PHASE)
            sizes = spread, spread, mean - low, high - mean, roughness, stride, sway
            floors += [max(share * size, COUNT) for size in sizes]
        return floats(floors)

    def independent(self, members: "Members") -> float:
        """How many samples these are worth, given that windows overlap."""
        if not self.window:
            return len(members)
        steps = (self.times[b] - self.times[a] for a, b in zip(members, members[1:]))
        return 1 + sum(min(step, self.window) for step in steps) / self.window

    def quantiles(self, members: "Members", shares: "Any") -> "Any":
        """For each share, each input's quantile."""
        results = [floats() for _ in shares]
        for i in range(self.inputs):
            column = sorted(self.x[k][i] for k in members)
            for result, share in zip(results, shares):
                result.append(column[round(share * (len(column) - 1))])
        return results

    def moments(self, members: "Members") -> "Any":
        """Each input's mean, and its variance."""
        means, variances = floats(), floats()
        for i in range(self.inputs):
            origin = self.x[members[0]][i]  # a sum of large numbers would be rounded
            total = squares = 0.0
            for k in members:
                gap = self.x[k][i] - origin
                total += gap
                squares += gap * gap
            mean = total / len(members)
            means.append(origin + mean)
            variances.append(max(squares / len(members) - mean * mean, 0))
        return means, variances

    def squares(self, members: "Members", centre: "Any", spreads: "Any") -> "Any":
        """For each member, the total and the largest of its squared gaps, in spreads."""
        for k in members:
            x, total, largest = self.x[k], 0.0, 0.0
            for i in range(self.inputs):
                gap = (x[i] - centre[i]) / spreads[i]
                gap *= gap
                total += gap
                if gap > largest:
                    largest = gap
            yield total, largest

    def whitening(self, parts: "Any", variances: "Any") -> "Any":
        """The rows of weights that give gaps a variance of 1 and no correlation.

        A part is (members, centre, weight). The inputs have these `variances`, and for covariances
        the weighted products of the members' gaps from their centre. Row i may stop at weight i.
        """
        covariances = [floats([0] * i + [variances[i]]) for i in range(self.inputs)]
        for members, centre, weight in parts:
            for k in members:
                gaps = [x - c for x, c in zip(self.x[k], centre)]
                for i, row in enumerate(covariances):
                    share = weight * gaps[i]
                    for j in range(i):
                        row[j] += share * gaps[j]
        # This is Gram-Schmidt: each input, less what the earlier ones foretell of it.
        rows: Any = []
        for covariance in covariances:
            row = floats([0] * len(rows) + [1])
            for earlier in rows:
                share = dot(earlier, covariance)
                for j, weight in enumerate(earlier):
                    row[j] -= share * weight
            deviation = math.sqrt(dot(row, covariance))
            rows.append(floats([weight / deviation for weight in row]))
        return rows

    def scores(self, points: "Any", centre: "Any", rows: "Any") -> "Any":
        """For each point, 100 times the mean square of its whitened gaps from the centre."""
        scores = floats()
        for point in points:
            gaps = [x - c for x, c in zip(point, centre)]
            outputs = [dot(row, gaps) for row in rows]
            scores.append(min(1e30, 100 * dot(outputs, outputs) / len(outputs)))
        return scores
