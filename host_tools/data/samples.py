"""From a table to samples: choosing the task and the inputs, and holding rows out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from host_tools.data.cells import is_missing, is_number, name_key, to_number
from host_tools.data.columns import presence, reading_columns
from host_tools.data.tables import Table, counted
from host_tools.notes import Notes

TASKS = ("classify", "regress", "anomaly")
MAX_CLASSES = 1000
_CLASS_WORDS = re.compile(r"label|class|category|digit|gesture|species|activity")
_TARGET_NAMES = {"label", "class", "target"}
_VERDICT_WORDS = re.compile(_CLASS_WORDS.pattern + "|target|anomal")

Label = str | int
Column = str | int
_BLOCK_ROWS = 500  # turned into lists at a time


@dataclass(frozen=True)
class Samples:
    x: np.ndarray  # [sample, input]
    y: np.ndarray  # a classifier's indices into `labels`, or [sample, target]
    labels: list[Label] | None
    groups: np.ndarray | None
    notes: Notes
    rows: np.ndarray  # where each sample is in the table

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: np.ndarray) -> "Samples":
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], groups=groups, rows=self.rows[rows])


def as_columns(columns: Column | Sequence[Column]) -> list[Column]:
    return [columns] if isinstance(columns, str | int) else list(columns)


def names_among(columns: Sequence[Column]) -> list[str]:
    """The columns that are given by name and not by number."""
    return [str(column) for column in columns if not is_number(str(column))]


def make_samples(
    table: Table,
    target: Sequence[Column] = (),
    ignore: Sequence[Column] = (),
    keep: Sequence[Column] = (),
    task: str | None = None,
    group: Column | None = None,
    only: Sequence[Column] = (),
    windowed: bool = False,
) -> Samples:
    """The complete rows of a table. Every column of readings without another role is an input."""
    targets = list(dict.fromkeys(map(table.find, target)))
    if task == "anomaly" and targets:
        raise ValueError("an anomaly model learns from normal rows alone, and takes no --target")
    if task != "anomaly" and not targets:
        targets = [_default_target(table)]
    task = task or _guess_task(table, targets)
    y, labels, present = _answers(table, targets, task)

    taken = {*targets, *map(table.find, ignore)}
    groups, group_name = None, ""
    if group is not None:
        column = table.find(group)
        groups, group_name = table.categories(column)[0], table.names[column]
        present[column] = groups >= 0
        taken.add(column)

    kept = set(map(table.find, keep)) - taken
    candidates = [column for column in range(len(table.names)) if column not in taken | kept]
    readings = reading_columns(table, candidates, sweeps=task == "regress")
    if targets:
        copies = [column for column in readings if _repeats_target(table.numbers(column), y)]
    else:
        copies = [column for column in readings if _is_named_like_a_label(table, column)]
    why = (
        "it only repeats the target"
        if targets
        else "it is a label, and every row is taken for normal"
    )
    table.remarks += [f"Left out {table.title(column)}: {why}." for column in copies]
    inputs = sorted({*readings, *kept} - set(copies))
    if not inputs:
        reasons = [remark for remark in table.remarks if remark.startswith("Left out")]
        raise ValueError(" ".join([f"{table.source} has no column to learn from.", *reasons[:3]]))
    for column in inputs:
        table.find(table.names[column])  # predicting goes by name, so two cannot share one

    x = table.matrix(inputs)
    notes = Notes(
        task=task,
        columns=[table.names[column] for column in inputs],
        targets=[table.names[column] for column in targets],
        header=table.has_header,
        target_at=targets,
        unused=sorted(set(range(len(table.names))) - {*inputs, *targets}),
        group=group_name,
    )
    complete = table.complete_rows(presence(x, inputs) | present)
    samples = Samples(x, y, labels, groups, notes, np.arange(len(x))).take(complete)
    return _checked(samples, table.title(targets[0])) if targets else samples


def _default_target(table: Table) -> int:
    named = [column for column, name in enumerate(table.names) if name_key(name) in _TARGET_NAMES]
    last = len(table.names) - 1
    column = named[0] if len(named) == 1 and table.is_numeric(last) else last
    which = f"the last one, {table.title(last)}," if column == last else table.title(column)
    table.remarks.append(f"Took {which} as the target.")
    return column


def _guess_task(table: Table, targets: list[int]) -> str:
    """Classify words, and whole numbers that look like codes. Regress on other numbers."""
    if len(targets) > 1:
        return "regress"
    filled = [text for text in table.sample(targets[0]) if not is_missing(text)]
    if 2 * sum(map(is_number, filled)) <= len(filled):
        return "classify"
    values = table.numbers(targets[0])
    distinct = np.unique(values[~np.isnan(values)])
    if (distinct % 1).any() or 2 * len(distinct) > len(values):
        return "regress"
    is_run = np.ptp(distinct) < 1.5 * len(distinct)
    most_codes = 30 if distinct[0] in (0, 1) else 10
    is_named_so = _CLASS_WORDS.search(name_key(table.names[targets[0]]))
    is_codes = len(distinct) == 2 or is_named_so or (is_run and len(distinct) <= most_codes)
    return "classify" if is_codes else "regress"


def _answers(
    table: Table, targets: list[int], task: str
) -> tuple[np.ndarray, list[Label] | None, dict[int, np.ndarray]]:
    if task not in TASKS:
        raise ValueError(f"the task must be {' or '.join(TASKS)}, not {task!r}")
    if task == "anomaly":
        return no_answers(table), None, {}
    if task == "regress":
        y = table.matrix(targets)
        return y, None, presence(y, targets)
    if len(targets) > 1:
        raise ValueError(f"a classifier has one target, not {len(targets)}")
    codes, names = table.categories(targets[0])
    return codes, list(names), {targets[0]: codes >= 0}


def no_answers(table: Table) -> np.ndarray:
    return np.empty((len(table.lines), 0))


def _is_named_like_a_label(table: Table, column: int) -> bool:
    return bool(_VERDICT_WORDS.search(name_key(table.names[column])))


def _repeats_target(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether a column is a regression target again, or holds one code for each class."""
    known = ~np.isnan(values) & (y >= 0 if y.ndim == 1 else ~np.isnan(y).any(axis=1))
    values, y = values[known], y[known]
    if len(y) < 20:  # in a truth table, this happens by chance
        return False
    if y.ndim == 2:
        return bool((y == values[:, None]).all(axis=0).any())
    code_of_class = np.zeros(y.max() + 1)
    code_of_class[y] = values
    if (code_of_class[y] != values).any():
        return False
    return 1 < len(np.unique(values)) == len(np.unique(y)) <= len(y) // 2


def _checked(samples: Samples, target: str) -> Samples:
    """Refuse what cannot be learnt, and keep only the labels that are left, in order."""
    if len(np.unique(samples.y[:, 0] if samples.labels is None else samples.y)) < 2:
        raise ValueError(f"there is nothing to learn: {target} is the same in every complete row")
    if samples.labels is None:
        return samples
    used, y = np.unique(samples.y, return_inverse=True)
    if len(used) > min(MAX_CLASSES, max(30, len(samples) // 2)):
        raise ValueError(
            f"{target} has {counted(len(used), 'label')} in {counted(len(samples), 'row')}: "
            f"a classifier takes up to {MAX_CLASSES:,}, with a few rows of each"
        )
    labels = typed([str(samples.labels[code]) for code in used])
    order = sorted(range(len(labels)), key=labels.__getitem__)
    return replace(samples, y=np.argsort(order)[y], labels=[labels[i] for i in order])


def typed(names: list[str]) -> list[Label]:
    """Integers if all are small ones, written plainly; so 007 stays text."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", name_key(name)) for name in names):
        return [int(to_number(name_key(name))) for name in names]
    return list(names)


def as_on_a_board(x: np.ndarray) -> Iterator[list[float]]:
    """The rows as lists. Whole numbers become integers, as they come from a board's sensors."""
    for start in range(0, len(x), _BLOCK_ROWS):
        block = x[start : start + _BLOCK_ROWS]
        is_whole = ((block % 1 == 0) & (abs(block) < 2**30)).all(axis=1)
        wholes = iter(block[is_whole].astype(int).tolist())
        for row, whole in zip(block.tolist(), is_whole.tolist(), strict=True):
            yield next(wholes) if whole else row
