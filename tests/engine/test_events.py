"""micronn_events, against NumPy and on real MicroPython."""

import inspect
from array import array

import pytest

from micronn_events import Events


def found(events, levels, frames=None):
    """For each event: the frame that ended it, its first frame, its length and its values."""
    frames = [[level] for level in levels] if frames is None else frames
    return [
        (at, at + 1 - events.since(), events.length(), list(events.values))
        for at, (frame, level) in enumerate(zip(frames, levels, strict=True))
        if events.push(array("i", frame), level)
    ]


@pytest.mark.parametrize("length", [1, 2, 7, 8, 9, 50])
def test_each_step_is_the_mean_of_what_it_covers(length):
    np = pytest.importorskip("numpy")
    frames = np.random.default_rng(length).integers(-40000, 40000, (length + 73, 3))
    levels = [0] * 70 + [9] * length + [0] * 3  # by which the ring has wrapped
    [(*_, values)] = found(Events(3, 8, 50, 3), levels, frames.tolist())
    kept = frames[70:-3].clip(-32768, 32767)
    means = np.repeat(kept, 8, axis=0).reshape(8, length, 3).mean(axis=1)
    assert values == np.floor(means + 0.5).ravel().tolist()


def test_a_pause_shorter_than_the_hold_does_not_part_an_event():
    levels = [1] * 5 + [50] * 3 + [1] * 3 + [50] * 2 + [1] * 4 + [50] + [1] * 9
    events = found(Events(1, 2, 20, 4, rise=10), levels)
    assert [event[:3] for event in events] == [(16, 5, 8), (21, 17, 1)]


@pytest.mark.parametrize("settings", [{"share": 128}, {"drop": 50, "share": 256}])
def test_an_event_is_trimmed_by_its_peak_and_then_padded(settings):
    levels = [0, 0, 20, 30, 60, 100, 10, 70, 40, 20, 0, 0, 0]
    events = found(Events(1, 6, 20, 3, pad=1, rise=5, **settings), levels)
    assert events == [(12, 3, 4, [30, 60, 100, 10, 70, 40])]


def test_the_threshold_follows_the_background():
    levels = [10] * 20 + [25] * 3 + [10] * 20 + [*range(10, 100)] + [100] * 50 + [250] + [100] * 3
    assert [event[1:3] for event in found(Events(1, 1, 9, 3, gain=32, calm=2), levels)] == [
        (20, 3),
        (183, 1),
    ]


def test_a_lasting_change_is_one_event_that_is_too_long():
    levels = [0] * 5 + [500] * 200 + [900] * 4 + [500] * 5
    lasting, brief = found(Events(1, 1, 10, 3, rise=100), levels)
    assert lasting[2] > 10
    assert brief[1:3] == (205, 4)


def test_by_hand_pauses_do_not_end_an_event():
    events = Events(1, 2, 20, 1, rise=5)
    events.restart(0)
    events.begin()
    assert not found(events, [0, 0, 9, 0, 0, 0, 0, 27, 0])
    assert events.finish()
    assert (events.length(), events.peak(), list(events.values)) == (6, 27, [3, 9])
    assert not events.finish()


def noisy_events():
    import gc
    from array import array

    from micronn_loader import ON_A_BOARD, add_on

    events = add_on("micronn_events").Events(2, 5, 30, 4, pad=2, gain=40, rise=3, share=60)
    frame, seed, digest, count = array("i", [0, 0]), 1, 0, 0
    before = ON_A_BOARD and gc.mem_alloc()
    for at in range(1500):
        seed = (seed * 75 + 74) % 65537
        is_loud = at % 100 > 98 - at // 30
        frame[0], frame[1] = seed * 2 - 65536, seed % 7 - 3
        if events.push(frame, seed * 2 - 999 if is_loud else seed % 9):
            count += 1
            for i in range(10):
                digest = (digest * 31 + events.values[i] + events.length()) % 1000003
    allocated = gc.mem_alloc() - before if ON_A_BOARD else 0
    return count, digest, allocated


def test_the_same_bits_everywhere_without_allocating(runtime, flash):
    expected = noisy_events()
    assert expected[0] > 10
    script = f"{inspect.getsource(noisy_events)}\nprint(noisy_events())"
    assert runtime.run(script, flash).strip() == str(expected)
