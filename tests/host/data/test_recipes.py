"""The counts that a window makes of a table's readings."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("pandas")

from host_tools.data.recipes import with_recipe  # noqa: E402
from host_tools.data.samples import Samples, as_on_a_board  # noqa: E402
from host_tools.notes import Notes  # noqa: E402
from micronn_sense import COUNT, Window  # noqa: E402

# The spread of a reading at rest, its level, and whether it is whole.
UNITS = [
    (0.003, 1, False),
    (1e-9, 0, False),
    (2, 101325, False),
    (8, 0, True),
    (500, 2**23, True),
    (5, 10**9, True),
]


def at_rest(spread, level, is_whole, events):
    column = np.random.default_rng(0).normal(size=2000)
    for start, sizes in events.items():
        column[start : start + len(sizes)] = sizes
    column = column * spread + level
    return column.round() if is_whole else column


def through_a_window(column):
    """Each reading as the window holds it, in the table's units."""
    x = column[:, None]
    samples = Samples(x, x, None, None, Notes(), np.arange(len(x)))
    [(centre, zoom)] = scales = with_recipe(samples, 2, 1).notes.scales
    window, counts = Window(scales, 2, 1), []
    for reading in as_on_a_board(x):
        window.push(reading)
        window.push(reading)
        counts.append(window.features()[0] / COUNT)
    return np.ldexp(np.array(counts) + centre, -zoom)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("crash", [[40], [300, -900, 100], [-5000], [2000, 6000, 3000] * 20])
def test_a_rare_large_reading_is_kept_and_so_is_rest(unit, crash):
    column = at_rest(*unit, {700: crash})
    assert abs(through_a_window(column) - column).max() <= 0.3 * unit[0]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("glitch", [[1e6], [-1e25], [1e9, 1e9]])
def test_an_absurd_glitch_costs_the_rest_nothing(unit, glitch):
    clean, glitched = at_rest(*unit, {}), at_rest(*unit, {1900: glitch})
    errors = [abs(through_a_window(column) - column)[:1900].max() for column in (clean, glitched)]
    assert errors[1] <= errors[0] <= 0.02 * unit[0]


def test_an_event_too_large_to_fit_takes_all_the_room():
    column = at_rest(0.01, 0, False, {500: [9000, 5000], 900: [3e5, 2e5]})
    kept = through_a_window(column)
    assert kept[900] > kept[500] == pytest.approx(90, abs=0.01)
    assert abs(kept - column)[:500].max() < 0.005
