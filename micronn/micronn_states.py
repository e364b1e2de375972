"""Tells the steady states in a sensor's normal data from its starts, stops and handling."""

from micronn_cloud import channels, floats
from micronn_sense import COUNT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from micronn_cloud import Cloud, Members

_MOST_STATES = 6
_SEEDS = 10
_COMPARED = 80  # samples that show how dense it is around a seed
_GROWTH_STEPS = 20
_BRIEF = 0.04  # of the samples: a smaller cluster is no state
_MAJOR = 0.25  # of the samples: a larger one is more than a start, a stop or some handling


class State:
    """Samples that are alike. Its centre and spreads ignore the few that are least so."""

    def __init__(self, cloud: "Cloud", members: "Members") -> None:
        self.members = members
        lows, self.centre, highs = cloud.quantiles(members, (0.1, 0.5, 0.9))
        spreads = ((high - low) / 2.56 for low, high in zip(lows, highs))  # as for a Gaussian
        self.spreads = floats(map(max, spreads, cloud.floors(self.centre)))
        self.is_chosen = False  # by whoever made a recording of it


def steady_states(cloud: "Cloud") -> "list[State]":
    """The clusters that look like normal states, the commonest first."""
    main, *others = sorted(_clusters(cloud), key=lambda state: -len(state.members))
    for state in others:
        state.is_chosen = _fills_a_recording(cloud, state)
    states = [main] + [state for state in others if _is_steady(cloud, state, main)]
    # Many small states are takes of one thing, and the next will be unlike any of them.
    count, covered = len(cloud.everyone), sorted(k for state in states for k in state.members)
    is_scattered = len(main.members) < _MAJOR * count and len(covered) < 0.6 * count
    if is_scattered or len(states) > _MOST_STATES or (cloud.window and _are_takes(states)):
        return [_grown(cloud, cloud.everyone, cloud.everyone if is_scattered else covered)]
    return states


def _are_takes(states: "list[State]") -> bool:
    # A machine's speeds differ in their swing about one level. Takes of a motion have much the same
    # swing, and the sensor sits differently in each.
    if len(states) < 4:
        return False
    have_moved = False
    centres = zip(*(channels(state.centre) for state in states))
    for features, scatters in zip(centres, zip(*(channels(state.spreads) for state in states))):
        levels, swings = sorted(x[0] for x in features), sorted(x[1] for x in features)
        if swings[-2] > 2 * swings[1] + COUNT:
            return False
        have_moved = have_moved or levels[-2] - levels[1] > 3 * max(x[0] for x in scatters)
    return have_moved


def _is_steady(cloud: "Cloud", state: State, main: State) -> bool:
    share = len(state.members) / len(cloud.everyone)
    if state.is_chosen or share >= _MAJOR:
        return True
    if not cloud.window:
        return share >= _BRIEF
    lasts = _lasting(cloud, state) >= _BRIEF * len(cloud.everyone)
    return lasts and not _is_rest(state, main) and not _is_ramp(cloud, state)


def _fills_a_recording(cloud: "Cloud", state: State) -> bool:
    balances: dict[int, int] = {}  # of members over other samples
    for k in state.members:
        balances[cloud.recordings[k]] = balances.get(cloud.recordings[k], 0) + 2
    for recording in cloud.recordings:
        balances[recording] = balances.get(recording, 0) - 1
    return max(balances.values()) > 0


def _lasting(cloud: "Cloud", state: State) -> int:
    # A knock is in every window that overlaps it, so a run's first window's length does not count.
    times, count, last = cloud.times, 0, state.members[0]
    began = times[last]
    for k in state.members:
        if k > last + 1 and times[k] > times[last] + cloud.window:
            began = times[k]
        count += times[k] >= began + cloud.window
        last = k
    return count


def _is_rest(state: State, main: State) -> bool:
    # It is quieter than the main state, and is mere noise, or else is far fainter.
    is_noise, faintest = True, 1.0
    for features, usual in zip(channels(state.centre), channels(main.centre)):
        _, spread, _, _, roughness, stride, _ = features
        if spread > 1.1 * usual[1] + COUNT:
            return False
        apart = 1.41 * spread  # as any two readings of white noise are
        is_noise = is_noise and max(abs(roughness - apart), abs(stride - apart)) <= apart / 11
        faintest = min(faintest, (spread + 1) / (usual[1] + 1))
    return faintest < (0.8 if is_noise else 1 / 30)


def _is_ramp(cloud: "Cloud", state: State) -> bool:
    third = len(state.members) // 3 + 1
    early, late = cloud.moments(state.members[:third])[0], cloud.moments(state.members[-third:])[0]
    spreads = zip(*([part[1] for part in channels(x)] for x in (early, late, state.spreads)))
    return any(abs(a - b) > max((a + b) / 10, 1.9 * usual) for a, b, usual in spreads)


def _clusters(cloud: "Cloud") -> "list[State]":
    # Each grows from the densest spot among the samples that are left.
    left, fewest = cloud.everyone, max(int(_BRIEF * len(cloud.everyone)), 5)
    found: list[State] = []
    while len(left) >= fewest and len(found) < 2 * _MOST_STATES:
        found.append(_grown(cloud, left, _densest(cloud, left, max(fewest, len(left) // 8))))
        taken = set(found[-1].members)
        left = [k for k in left if k not in taken]
    return found


def _densest(cloud: "Cloud", among: "Members", count: int) -> "Members":
    # An input's narrowest eighth has the width of one state, however many there are.
    eighths = cloud.quantiles(among, [i / 8 + 1 / 16 for i in range(8)])
    spreads = floats()
    for cuts, floor in zip(zip(*eighths), cloud.floors(eighths[4])):
        widths = sorted(b - a for a, b in zip(cuts, cuts[1:]))
        spreads.append(max(3 * widths[2], floor))
    some = among[:: len(among) // _COMPARED + 1]

    def radius(k: int) -> float:
        distances = sorted(_distances(cloud, some, cloud.x[k], spreads))
        return distances[(count - 1) * len(some) // len(among)]

    seeds = (among[(2 * seed + 1) * len(among) // (2 * _SEEDS)] for seed in range(_SEEDS))
    distances = _distances(cloud, among, cloud.x[min(seeds, key=radius)], spreads)
    edge = sorted(distances)[count - 1]
    return [k for k, distance in zip(among, distances) if distance <= edge]


def _grown(cloud: "Cloud", among: "Members", seed: "Members") -> State:
    state = State(cloud, seed)
    for _ in range(_GROWTH_STEPS):
        edge = (1 + 2 / cloud.independent(state.members)) ** 2  # few samples show little spread
        distances = _distances(cloud, among, state.centre, state.spreads)
        members = [k for k, distance in zip(among, distances) if distance < edge]
        if len(members) < 2 or members == state.members:
            break
        state = State(cloud, members)
    return state


def _distances(cloud: "Cloud", members: "Members", centre: "Any", spreads: "Any") -> "Any":
    # 1 is about two spreads in every input, or six in any one.
    squares = cloud.squares(members, centre, spreads)
    return floats(max(total / (4 * cloud.inputs + 6), largest / 36) for total, largest in squares)
