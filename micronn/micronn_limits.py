"""Measures the distance from each normal state, and decides how far is too far."""

import math

from micronn_cloud import channels, dot, floats, stronger
from micronn_sense import COUNT, GAIN
from micronn_states import steady_states

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn_cloud import Cloud, Members
    from micronn_states import State

REACH = 32  # an anomaly model saturates no nearer than this many standard deviations
_LOOSE_REACH = 10  # the same, for a state that is far looser than the commonest
_MOST_GAIN = 8  # for one that is far tighter
_FOLDS = 4
_TRIMS = 3
_ENOUGH = 15  # windows end to end, by which to judge others
_FAULTS = (1.2, 1.3, 1.4)  # stronger vibration, which no stray stretch may make normal

# These have a number for each of a channel's FEATURES.
# A machine's level and extremes are noisy, and a fault that shows only in them is a large one. So
# their variance is multiplied, which leaves more of the threshold to the other features.
_DULLING = (3, 0, 3, 3, 0, 0, 0)
# A motion by hand has jolts, which reach some features far more than others. These shares of the
# variance of the stray windows stand in for them.
_JOLTS = (0, 0.15, 100, 100, 100, 100, 0.15)


def _quantile(values: "Any", share: float) -> float:
    return sorted(values)[round(share * (len(values) - 1))]


def fence(scores: "Any") -> float:
    """Tukey's fence on the logarithms: close above steady scores, and well above varied ones."""
    low, high = _quantile(scores, 0.25), _quantile(scores, 0.75)
    return high * min((high / (low + 1e-9)) ** 1.25, 2.5)


class _Metric:
    """One whitening for all the groups, which differ in their centres and their sizes."""

    def __init__(self, cloud: "Cloud", groups: "list[Members]", jolts: "Any" = None) -> None:
        self.cloud, count = cloud, sum(map(len, groups))
        self.centres, variances = zip(*map(cloud.moments, groups))
        floors = [floats(floor**2 for floor in cloud.floors(centre)) for centre in self.centres]
        wholes = [floats(map(sum, zip(*pair))) for pair in zip(variances, floors)]
        # A group's size is its variance, as a multiple of the first's.
        self.sizes = [sum(a / b for a, b in zip(one, wholes[0])) / len(one) for one in wholes]
        weights = [1 / size / count for size in self.sizes]
        shares = [weight * len(group) for weight, group in zip(weights, groups)]

        # Correlations count for less in few samples.
        doubt = min(max(cloud.inputs / sum(map(cloud.independent, groups)) / 5, 0.01), 0.5)
        self.variances = floats()
        for i in range(cloud.inputs):
            variance = dot(shares, [one[i] for one in variances])
            floor = dot(shares, [one[i] for one in floors])
            added = max(floor - variance, floor / 8)
            # The integer form must span every centre, and still resolve the tightest state.
            span = max(abs(centre[i] - self.centres[0][i]) for centre in self.centres)
            added += (span / 400) ** 2 / max(min(self.sizes), 1 / _MOST_GAIN**2)
            if jolts:
                added += jolts[i]
            elif cloud.window:
                added += variance * _DULLING[i % len(_DULLING)]
            self.variances.append(variance * (1 + doubt) + added)
        self.rows = cloud.whitening(zip(groups, self.centres, weights), self.variances)

        # What chance gives to so many inputs, less for those that are dulled.
        self.chance = (150 + 700 / cloud.inputs) * (0.45 if jolts else 0.75 if cloud.window else 1)

    def scores(self, group: int, points: "Any") -> "Any":
        return self.cloud.scores(points, self.centres[group], self.rows)

    def of_members(self, group: int, members: "Members") -> "Any":
        return self.scores(group, (self.cloud.x[k] for k in members))

    def limit(self, group: int, scores: "Any") -> float:
        return max(fence(scores), self.chance * self.sizes[group])


class Normal:
    """What is normal in a cloud of samples.

    The layer `rows` takes a sample's gaps from `centre` to standard deviations. For each state,
    `modes` has where that puts it, and `gains` how much a gap from there counts, in 256ths. The
    inputs must not saturate within `reaches` of the centre. `strays` are the samples left out,
    and `groups` has those of each state.
    """

    def __init__(self, cloud: "Cloud") -> None:
        self.cloud = cloud
        states = steady_states(cloud)
        groups, metric, limits = self._settle(states)
        is_motion = bool(cloud.window) and self._is_motion(states[0], metric, limits[0])
        jolts = None
        if is_motion:
            states[0].members = self._once_started(groups[0])
            groups, metric, limits = self._settle(states)
            jolts = self._jolts(groups, metric)
            metric = _Metric(cloud, groups, jolts)
        limits = [metric.limit(k, one) for k, one in enumerate(self._unseen(groups, jolts))]

        self.groups, self.is_motion = groups, is_motion
        shares = self._shares_of_limits(metric, limits)
        lift = 1.0
        if is_motion or not cloud.window:  # whose scores have long tails, unlike a machine's
            usual = [shares[k] for k in self._under_way(groups) if shares[k] < 6]
            lift = max(_quantile(usual + [1], 0.97), 1)
        self.strays = [k for k in cloud.everyone if shares[k] > lift]
        self._describe(metric, [limit * lift for limit in limits])

    def _settle(self, states: "list[State]") -> "Any":
        # Drops states that would hide a fault, then samples that only correlations show as stray.
        groups, trims = [state.members for state in states], 0
        while True:
            metric = _Metric(self.cloud, groups)
            scores = [metric.of_members(k, group) for k, group in enumerate(groups)]
            limits = [metric.limit(k, one) for k, one in enumerate(scores)]
            hiding = [
                k
                for k in range(1, len(groups))
                if not states[k].is_chosen and self._hides(k, groups, metric, limits[k])
            ]
            if hiding:
                del states[hiding[-1]], groups[hiding[-1]]
                continue
            trimmed = [
                [k for k, score in zip(group, one) if score < 1.5 * limit]
                for group, one, limit in zip(groups, scores, limits)
            ]
            if trimmed == groups or trims == _TRIMS:
                return groups, metric, limits
            groups, trims = trimmed, trims + 1

    def _hides(self, k: int, groups: "Any", metric: _Metric, limit: float) -> bool:
        # Whether a state takes in a far commoner or far tighter one, or a fault of that.
        for other in range(k):
            is_minor = 3 * len(groups[k]) < len(groups[other])
            if is_minor or (self.cloud.window and metric.sizes[k] > 2.5 * metric.sizes[other]):
                centre = metric.centres[other]
                faults = _FAULTS if self.cloud.window else ()
                points = [centre] + [stronger(centre, gain) for gain in faults]
                if min(metric.scores(k, points)) < 1.5 * limit:
                    return True
        return False

    def _is_motion(self, main: "State", metric: _Metric, limit: float) -> bool:
        # Its strength varies much, and far more than noise would make it.
        features = zip(channels(main.centre), channels(main.spreads))
        ratios = [spreads[1] / (centre[4] + COUNT) for centre, spreads in features]
        is_uneven = _quantile(ratios, 0.5) * math.sqrt(self.cloud.window) > 2
        return is_uneven and metric.scores(0, [stronger(main.centre, 1.25)])[0] < 3 * limit

    def _once_started(self, members: "Members") -> "Members":
        # A motion varies enough to pass for one state with the fumbling before and after it. That
        # shows up against the later middle of each recording.
        middles = []
        for part in self._by_recording(members):
            middles += part[len(part) // 2 : len(part) * 7 // 8 + 1]
        if self.cloud.independent(middles) < _ENOUGH:
            return members
        metric = _Metric(self.cloud, [middles])
        limit = 1.5 * metric.limit(0, metric.of_members(0, middles))
        alike = [k for k, score in zip(members, metric.of_members(0, members)) if score < limit]
        under_way = set(self._under_way([alike]))
        return [k for k in members if k in under_way] or members

    def _by_recording(self, members: "Members") -> "Any":
        recordings: dict[int, Members] = {}
        for k in members:
            recordings.setdefault(self.cloud.recordings[k], []).append(k)
        return recordings.values()

    def _jolts(self, groups: "Any", metric: _Metric) -> "Any":
        taken = {k for group in groups for k in group}
        strays = [k for k in self.cloud.everyone if k not in taken]
        means, variances = self.cloud.moments(strays or groups[0])
        share = min(len(strays) / len(self.cloud.everyone), 0.25)  # more show no more jolts
        return floats(
            _JOLTS[i % len(_JOLTS)] * share * (variances[i] + (means[i] - middle) ** 2)
            for i, middle in enumerate(metric.centres[0])
        )

    def _unseen(self, groups: "Any", jolts: "Any") -> "Any":
        # Each quarter of each state's time is scored by a fit to the rest, so that drift shows.
        scores = [floats() for _ in groups]
        for fold in range(_FOLDS):
            cuts = [(len(one) * fold // _FOLDS, len(one) * (fold + 1) // _FOLDS) for one in groups]
            rests = [one[:a] + one[b:] or one for one, (a, b) in zip(groups, cuts)]
            trial = _Metric(self.cloud, rests, jolts)
            for k, (start, stop) in enumerate(cuts):
                scores[k].extend(trial.of_members(k, groups[k][start:stop]))
        return scores

    def _shares_of_limits(self, metric: _Metric, limits: "Any") -> "Any":
        scores = [metric.of_members(k, self.cloud.everyone) for k in range(len(limits))]
        return floats(min(a / b for a, b in zip(one, limits)) for one in zip(*scores))

    def _under_way(self, groups: "Any") -> "Members":
        # The samples of each recording, without a start or an end that is mostly strays.
        taken, result = {k for group in groups for k in group}, []
        for members in self._by_recording(self.cloud.everyone):
            leads = [0]  # of normal samples over strays, so far
            for k in members:
                leads.append(leads[-1] + (1 if k in taken else -1))
            start = leads.index(min(leads[: len(leads) * 2 // 3 + 1]))
            result += members[start : leads.index(max(leads[start:]), start)] or members
        return result

    def _describe(self, metric: _Metric, limits: "Any") -> None:
        # The layer measures the commonest state, and the gains make up for the others.
        self.threshold = round(min(limits[0], 100 * REACH**2 / self.cloud.inputs))
        gains = [min(math.sqrt(self.threshold / limit), _MOST_GAIN) for limit in limits]
        self.gains = [max(round(GAIN * gain), 1) for gain in gains]
        self.rows, self.centre = metric.rows, metric.centres[0]
        gaps = [[a - b for a, b in zip(centre, self.centre)] for centre in metric.centres]
        self.modes = [[round(16 * dot(row, gap)) for row in self.rows] for gap in gaps]
        self.spreads = list(map(math.sqrt, metric.variances))
        reach = max(REACH / gains[0], _LOOSE_REACH / min(gains))
        self.reaches = [
            reach * spread + max(map(abs, one)) for spread, one in zip(self.spreads, zip(*gaps))
        ]
        self.furthest = reach + max(abs(value) for mode in self.modes for value in mode) / 16
