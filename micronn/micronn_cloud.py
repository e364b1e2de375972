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
    return sum(a * b for a, b in zip(left, right))


class Cloud:
    """Samples in order of time, each with the number of its last reading and of its recording.

    `window` is the number of readings in a sample's window, or 0 if it is a single reading.
    """

    def __init__(self, x: "Any", times: "Any", recordings: "Any", window: int) -> None:
        self.x, self.times, self.recordings, self.window = x, times, recordings, window
        self.inputs, self.everyone = len(x[0]), list(range(len(x)))
        # An input that is nearly always the same, such as a flag, may take its other usual values.
        ends = self.quantiles(self.everyone, (0.01, 0.1, 0.9, 0.99))
        self._rare = [(top - end) / 3 * (low == high) for end, low, high, top in zip(*ends)]

    def floors(self, centre: "Any") -> "list[float]":
        """For each input, a change that is too small to mean anything."""
        if not self.window:
            return [max(abs(x) / 100000, rare) or 0.001 for x, rare in zip(centre, self._rare)]
        floors = [abs(a - b) for a, b in zip(stronger(centre, 1 + _DRIFT), centre)]
        for at in range(0, self.inputs, len(FEATURES)):
            floors[at] = floors[at + 1]  # the mean may drift as far as the spread
        return [max(floor, COUNT) for floor in floors]

    def independent(self, members: "Members") -> float:
        """How many samples these are worth, given that windows overlap."""
        if not self.window:
            return len(members)
        steps = (self.times[b] - self.times[a] for a, b in zip(members, members[1:]))
        return 1 + sum(min(step, self.window) for step in steps) / self.window

    def quantiles(self, members: "Members", shares: "Any") -> "Any":
        """For each share, each input's quantile."""
        results: Any = [[] for _ in shares]
        for i in range(self.inputs):
            column = sorted(self.x[k][i] for k in members)
            for result, share in zip(results, shares):
                result.append(column[round(share * (len(column) - 1))])
        return results

    def moments(self, members: "Members") -> "Any":
        """Each input's mean, and its variance."""
        means, variances = [], []
        for i in range(self.inputs):
            origin = self.x[members[0]][i]  # a sum of large numbers would be rounded
            gaps = [self.x[k][i] - origin for k in members]
            mean = sum(gaps) / len(gaps)
            means.append(origin + mean)
            variances.append(sum((gap - mean) ** 2 for gap in gaps) / len(gaps))
        return means, variances

    def squares(self, members: "Members", centre: "Any", spreads: "Any") -> "Any":
        """For each member, the total and the largest of its squared gaps, in spreads."""
        for k in members:
            gaps = [min(abs(x - c) / s, 1e9) for x, c, s in zip(self.x[k], centre, spreads)]
            yield dot(gaps, gaps), max(gaps) ** 2

    def whitening(self, parts: "Any", variances: "Any") -> "Any":
        """The rows of weights that give gaps a variance of 1 and no correlation.

        A part is (members, centre, weight). The inputs have these `variances`, and for covariances
        the weighted products of the members' gaps from their centre. Row i may stop at weight i.
        """
        covariances = [array("f", [0] * i + [variances[i]]) for i in range(self.inputs)]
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
            row = array("f", [0] * len(rows) + [1])
            for earlier in rows:
                share = dot(earlier, covariance)
                for j, weight in enumerate(earlier):
                    row[j] -= share * weight
            deviation = math.sqrt(dot(row, covariance))
            rows.append(array("f", [weight / deviation for weight in row]))
        return rows

    def scores(self, points: "Any", centre: "Any", rows: "Any") -> "list[float]":
        """For each point, 100 times the mean square of its whitened gaps from the centre."""
        scores = []
        for point in points:
            gaps = [x - c for x, c in zip(point, centre)]
            outputs = [min(abs(dot(row, gaps)), 1e9) for row in rows]
            scores.append(100 * dot(outputs, outputs) / len(outputs))
        return scores
