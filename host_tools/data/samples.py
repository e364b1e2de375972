"""From a table to samples: choosing the task and the inputs, and holding rows out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from host_tools.data.bookkeeping import COUNTS_ROWS
from host_tools.data.cells import counted, is_missing, is_number, name_key, to_number
from host_tools.data.columns import holds_words, presence, reading_columns
from host_tools.data.copies import numbers_repeat, words_repeat
from host_tools.data.inputs import Inputs
from host_tools.data.names import TARGETS, names_classes, names_remarks, names_verdicts
from host_tools.data.placeholders import false_labels
from host_tools.data.sources import split_remarks
from host_tools.data.tables import Table
from host_tools.data.ticks import steady_clocks
from host_tools.data.words import word_codes
from host_tools.notes import Notes

TASKS = ("classify", "regress", "anomaly")
MAX_CLASSES = 1000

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
    recordings: np.ndarray | None = None  # files and captures, whatever the groups are
    copies: np.ndarray | None = None  # [sample, copy, input]: variations, to learn but not score
    decoys: int = 0  # how many of each sample's copies, the last ones, belong to the last label

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: np.ndarray) -> "Samples":
        parts = {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        return replace(self, **{name: part[rows] for name, part in parts.items()})

    def with_copies(self) -> "Samples":
        """The samples, and after them each of their copies as a sample."""
        if self.copies is None:
            return self
        sources = np.tile(np.arange(len(self)), 1 + self.copies.shape[1])
        x = np.vstack([self.x, *self.copies.swapaxes(0, 1)])
        everything = replace(replace(self, copies=None, decoys=0).take(sources), x=x)
        if self.labels:
            everything.y[len(x) - self.decoys * len(self) :] = len(self.labels) - 1
        return everything


def as_columns(columns: Column | Sequence[Column]) -> list[Column]:
    return [columns] if isinstance(columns, str | int) else list(columns)


def names_among(columns: Sequence[Column]) -> list[str]:
    """The columns that are given by name and not by number."""
    names = (name for column in columns for name in [str(column), *str(column).split(",")])
    return [name for name in dict.fromkeys(names) if not is_number(name)]


def find_all(table: Table, columns: Sequence[Column]) -> list[int]:
    """The columns in the order given. One entry may list several, with commas between them."""
    entries = [[str(c)] if table.columns_named(str(c)) else str(c).split(",") for c in columns]
    return list(dict.fromkeys(table.find(name) for entry in entries for name in entry))


def added_recordings(table: Table) -> np.ndarray | None:
    column = table.added_recordings
    return None if column is None else table.categories(column)[0]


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
    """The complete rows of a table.

    The inputs are `only`, in that order, or else every column of readings without another role.
    """
    targets = find_all(table, target)
    if task == "anomaly" and targets:
        raise ValueError("an anomaly model learns from normal rows alone, and takes no --target")
    chosen, ignored = find_all(table, only), find_all(table, ignore)
    if task != "anomaly" and not targets:
        targets = [_default_target(table, chosen)]
    if table.added_labels in targets:
        table.remarks.append(table.naming.label_remark)
    table.remarks += split_remarks(table.files)
    if both := set(chosen) & set(targets):
        raise ValueError(f"{table.title(min(both))} cannot be both an input and the target")
    task = task or _guess_task(table, targets)
    y, labels = _answers(table, targets, task)
    present = {} if labels is None else {targets[0]: y >= 0}

    groups, group_name, taken = None, "", {*targets, *ignored}
    if group is not None and (column := table.find(group)) not in targets:
        groups, group_name = table.categories(column)[0], table.names[column]
        present[column] = groups >= 0
        taken.add(column)

    asked = [c for c in dict.fromkeys(chosen + find_all(table, keep)) if c not in targets + ignored]
    columns = asked
    if not chosen:
        candidates = [column for column in table.own_columns if column not in taken | {*asked}]
        words = not windowed and task != "anomaly"  # there, a text column is mostly the verdict
        readings = reading_columns(table, candidates, task == "regress", words)
        readings = _without_clocks(table, _without_answers(table, readings, y, labels), y)
        columns = sorted([*asked, *readings])
    if windowed and (texts := [column for column in columns if not table.is_numeric(column)]):
        raise ValueError(f"a window takes only numbers, but {table.title(texts[0])} holds text")

    for column in columns:
        table.find(table.names[column])  # predicting goes by name, so two cannot share one

    inputs = Inputs(table, columns, asked, windowed)
    if labels is None:
        y = inputs.clear_placeholders(targets)
        present |= presence(y, targets)
    else:
        inputs.clear_placeholders(labels=y)
    x, complete = inputs.complete(present)

    own_targets = [column for column in targets if column in table.own_columns]
    habits = table.habits([*inputs.columns, *targets])
    notes = Notes(
        task=task,
        columns=[table.names[column] for column in inputs.columns],
        targets=[table.names[column] for column in targets],
        header=table.has_header,
        target_at=own_targets,
        unused=sorted(set(table.own_columns) - {*inputs.columns, *targets}),
        group=group_name,
        missing=inputs.placeholders(targets),
        words=inputs.words(),
        marks=[habit.mark for habit in habits],
        largest=[habit.largest for habit in habits],
    )
    samples = Samples(x, y, labels, groups, notes, np.arange(len(x)), added_recordings(table))
    samples = samples.take(complete)
    return _checked(samples, table.title(targets[0])) if targets else samples


def _default_target(table: Table, inputs: list[int]) -> int:
    if table.added_labels is not None:
        return table.added_labels
    spare = [column for column in table.own_columns if column not in inputs]
    others = [c for c in spare if not names_remarks(table.names[c])] or spare or table.own_columns
    named = [column for column in others if name_key(table.names[column]) in TARGETS]
    last = others[-1]
    column = last
    if len(named) == 1:  # words in the last column are the target, unless they are an input
        is_label = name_key(table.names[named[0]]) == "label"
        if table.is_numeric(last) or (is_label and not names_verdicts(table.names[last])):
            column = named[0]
    is_last = column == table.own_columns[-1]
    which = f"the last one, {table.title(last)}," if is_last else table.title(column)
    table.remarks.append(f"Took {which} as the target.")
    return column


def _without_answers(
    table: Table, columns: list[int], y: np.ndarray, labels: list[Label] | None
) -> list[int]:
    """The columns that do not give the answer away."""
    if not y.size:
        copies = [column for column in columns if names_verdicts(table.names[column])]
        why = "it is a label, and every row is taken for normal"
    else:
        copies = [column for column in columns if _repeats_target(table, column, y, labels)]
        why = "it only repeats the target"
    table.remarks += [f"Left out {table.title(column)}: {why}." for column in copies]
    return [column for column in columns if column not in copies]


def _without_clocks(table: Table, columns: list[int], y: np.ndarray) -> list[int]:
    table.steady_clocks = clocks = steady_clocks(table, columns, y)
    table.remarks += [f"Left out {table.title(column)}: {COUNTS_ROWS}." for column in clocks]
    return [column for column in columns if column not in clocks]


def _repeats_target(table: Table, column: int, y: np.ndarray, labels: list[Label] | None) -> bool:
    if holds_words(table, column):
        return words_repeat(*word_codes(table, column), y, labels)
    return numbers_repeat(table.numbers(column), y)


def _guess_task(table: Table, targets: list[int]) -> str:
    """Classify words, and whole numbers that look like codes. Regress on other numbers."""
    if len(targets) > 1:
        return "regress"
    filled = [text for text in table.sample(targets[0]) if not is_missing(text)]
    if 2 * sum(map(is_number, filled)) <= len(filled):
        return "classify"
    values = table.numbers(targets[0])
    distinct = np.unique(values[~np.isnan(values)])
    distinct = np.setdiff1d(distinct, false_labels(table, targets[0], distinct))
    if not len(distinct) or (distinct % 1).any() or 2 * len(distinct) > len(values):
        return "regress"
    is_run = np.ptp(distinct) < 1.5 * len(distinct)
    most_codes = 30 if distinct[0] in (0, 1) else 10
    is_named_so = names_classes(table.names[targets[0]])
    is_codes = len(distinct) == 2 or is_named_so or (is_run and len(distinct) <= most_codes)
    return "classify" if is_codes else "regress"


def _answers(table: Table, targets: list[int], task: str) -> tuple[np.ndarray, list[Label] | None]:
    if task not in TASKS:
        raise ValueError(f"the task must be {' or '.join(TASKS)}, not {task!r}")
    if task == "anomaly":
        return no_answers(table), None
    if task == "regress":
        return table.matrix(targets), None
    if len(targets) > 1:
        raise ValueError(f"a classifier has one target, not {len(targets)}")
    codes, names = label_codes(table, targets[0])
    return codes, list(names)


def label_codes(
    table: Table, column: int, known: Sequence[Label] = ()
) -> tuple[np.ndarray, list[str]]:
    """As `Table.categories`, where a placeholder is no label unless it is `known` as one."""
    codes, names = table.categories(column)
    values = np.array([to_number(name) for name in names[: MAX_CLASSES + 1]])
    placeholders = [value for value in false_labels(table, column, values) if value not in known]
    false = np.flatnonzero(np.isin(values, placeholders))
    return np.where(np.isin(codes, false), -1, codes), names


def no_answers(table: Table) -> np.ndarray:
    return np.empty((len(table.lines), 0))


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
