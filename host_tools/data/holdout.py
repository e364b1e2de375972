"""Setting a share of the samples aside, as new data would come: by group, by time or by row."""

from dataclasses import replace

import numpy as np

from host_tools.data.folds import can_hold_out_groups
from host_tools.data.groups import counted_groups
from host_tools.data.samples import Samples
from host_tools.data.splits import held_out_rows, originals, parted_copies, places_in_time
from host_tools.data.tables import counted, listed
from host_tools.data.windows import last_stretches, some_windows, too_short, windows_of
from host_tools.progress import Progress

FEWEST_TO_HOLD_OUT = 30
_NORMAL_SHARE = 0.2


def split(
    samples: Samples, is_log: bool, share: float, seed: int, remarks: list[str], progress: Progress
) -> tuple[Samples, Samples]:
    """What to learn, and the share that is held out. Samples with a recipe become windows."""
    if samples.notes.window:
        return _split_windows(samples, share, seed, remarks, progress)
    return _split_rows(samples, is_log, share, seed, remarks)


def split_normal(
    samples: Samples, everything: Samples, is_log: bool, seed: int
) -> tuple[Samples, Samples]:
    """A trial's part of an anomaly model's samples or windows, and the part that scores it."""
    size = samples.notes.window
    if not size:
        return _split_rows(samples, is_log, _NORMAL_SHARE, seed, [])
    held_before = np.r_[0, np.cumsum(last_stretches(samples, _NORMAL_SHARE))]
    stops = samples.rows.searchsorted(everything.rows) + 1
    held_readings = held_before[stops] - held_before[stops - size]
    return everything.take(held_readings == 0), everything.take(held_readings == size)


def _split_rows(
    samples: Samples, is_log: bool, share: float, seed: int, remarks: list[str]
) -> tuple[Samples, Samples]:
    held, how = _held_rows(samples, is_log, share, seed)
    if share and (parted := parted_copies(samples, held)):
        distinct, copied = parted
        held, how = _held_rows(distinct, is_log, share, seed)
        held = held[copied]
    if held.all():
        raise ValueError(f"holding out {share:.0%} leaves nothing to learn: lower --holdout")
    remarks += how + unscored(samples.take(held))
    return samples.take(~held), samples.take(held)


def _held_rows(
    samples: Samples, is_log: bool, share: float, seed: int
) -> tuple[np.ndarray, list[str]]:
    """A mask of the rows to hold out, and any remark on how they were chosen."""
    is_normal = samples.notes.task == "anomaly"  # a group may be the only example of a normal state
    held = np.zeros(len(samples), bool)
    remarks: list[str] = []
    if share and not is_normal and can_hold_out_groups(samples):
        held = held_out_rows(samples, share, seed)
        remarks += [_groups_held(samples, held)] * bool(held.any())
    elif share and is_log:
        if is_normal:
            held = last_stretches(samples, share)
        else:
            held = places_in_time(samples, share) >= 1 - share
        remarks += [_time_held(samples, share)] * bool(held.any())
    elif share and len(samples) >= FEWEST_TO_HOLD_OUT:
        held = held_out_rows(replace(samples, groups=originals(samples)), share, seed)
    return held, remarks


def _split_windows(
    samples: Samples, share: float, seed: int, remarks: list[str], progress: Progress
) -> tuple[Samples, Samples]:
    """Rows are parted before they become windows, so that no reading is on both sides."""
    held = np.zeros(len(samples), bool)
    if samples.groups is not None and samples.notes.task != "anomaly":
        held = held_out_rows(samples, share, seed)
    held_out = windows_of(samples, held)
    if len(held_out):
        remarks.append(_groups_held(samples, held))
    else:
        held = last_stretches(samples, share)
        held_out = windows_of(samples, held)
        remarks += [_time_held(samples, share)] * bool(len(held_out))
    training = some_windows(samples, ~held, densely=True, progress=progress, remarks=remarks)
    if samples.labels and (lost := set(samples.y) - set(training.y)):
        raise ValueError(
            f"too few rows on end of {listed([samples.labels[code] for code in sorted(lost)])} "
            f"for a window of {samples.notes.window}: record more, or use a smaller --window. "
            f"{' '.join(too_short(samples))}".strip()
        )
    remarks += unscored(held_out)
    return training, held_out


def _groups_held(samples: Samples, held: np.ndarray) -> str:
    groups = np.asarray(samples.groups)
    everything = counted_groups(len(np.unique(groups)), samples.notes, "group")
    return f"Held out {len(np.unique(groups[held])):,} of {everything}, whole."


def _time_held(samples: Samples, share: float) -> str:
    whole = "each stretch" if samples.notes.task == "anomaly" else "the time"
    return f"Held out the last {share:.0%} of {whole}."


def unscored(held_out: Samples) -> list[str]:
    wanted = len(held_out.labels or ()) - bool(held_out.decoys)  # whose label may have no data
    lacking = len(np.setdiff1d(range(wanted), held_out.y))
    remark = f"Too little data to hold any out for {counted(lacking, 'label')}."
    return [remark] if len(held_out) and lacking > 0 else []
