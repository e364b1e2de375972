"""Telling values that stand for no reading, such as -999, from real rare events."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from host_tools.data.cells import counted
from host_tools.data.freezes import frozen_runs, moves_on
from host_tools.data.suspects import FAR, KINDS, SIGNED_ENDS, Kind, Spread, Suspect
from host_tools.data.tables import Table
from host_tools.data.verdicts import Verdict, verdict_on
from host_tools.data.witnesses import Hearing, Testimony

_MOST_WITNESSES = 64
_FEWEST_PIXELS = 16
_MOST_SHOWN = 6
_SURE_CODES = [value for value, kind in KINDS.items() if kind is not Kind.RAIL]

Found = dict[int, list[float]]  # by column


class Inquiry:
    """The numeric inputs and targets of a table, with any labels and text inputs as codes."""

    def __init__(
        self,
        table: Table,
        inputs: Sequence[int],
        targets: Sequence[int] = (),
        labels: np.ndarray | None = None,
        words: Sequence[np.ndarray] = (),
    ) -> None:
        self.table, self.inputs, self.targets = table, list(inputs), list(targets)
        self._labels, self._words = labels, words
        self._witnesses: dict[int, np.ndarray] = {}
        self._doubts: list[tuple[int, float]] = []
        self._kept: Found = defaultdict(list)

    def placeholders(self) -> Found:
        """Each column's values for no reading, the user's included. Refuses what it cannot tell."""
        table, columns = self.table, self.inputs + self.targets
        found = {column: list(table.missing.get(column, ())) for column in columns}
        spreads = {c: Spread(self._values(c, found)) for c in columns if c not in table.trusted}
        for column in _pixels(table, spreads):
            del spreads[column]
        for column, spread in spreads.items():
            for suspect in spread.outsiders():
                self._judge(column, suspect, spread, found)
            for suspect in spread.codes(found[column]):
                self._judge(column, suspect, spread, found)
        self._follow_outages(spreads, found)
        for column, value in self._doubts:
            if value not in found[column]:
                raise ValueError(self._question(column, value))
        kept = {c: [v for v in values if v not in found[c]] for c, values in self._kept.items()}
        table.remarks += [
            f"Kept {value} as a real reading in {where}; --missing {value} would leave it out."
            for value, where in _by_value(table, kept)
        ]
        return found

    def sure_placeholders(self, columns: Sequence[int]) -> Found:
        """Only the known codes that nothing speaks for. A model's new data is held to no more."""
        found: Found = {column: [] for column in columns}
        for column in set(columns) - self.table.trusted:
            spread = Spread(self.table.numbers(column))
            for suspect in spread.codes([]):
                is_sure = suspect.kind is Kind.MARK or column in self.targets
                if is_sure and suspect.kind is not Kind.RAIL:
                    self._judge(column, suspect, spread, found)
        return found

    def frozen_rows(self, found: Found) -> dict[int, np.ndarray]:
        """Where a noisy column holds one value for long, while what it follows moves on."""
        frozen: dict[int, np.ndarray] = {}
        for column in self.inputs + self.targets if self.targets else ():
            if column in self.table.trusted:
                continue
            values = self._values(column, found)
            for run in frozen_runs(values):
                hearing = Hearing(values, run, 1)
                for other in self.inputs if column in self.targets else self.targets:
                    witness = self._values(other, found)
                    if hearing.of_numbers(witness, np.empty(0)).bears and moves_on(witness, run):
                        frozen[column] = frozen.get(column, False) | run
        return frozen

    def _values(self, column: int, found: Found) -> np.ndarray:
        return without(self.table.numbers(column), found[column])

    def _judge(self, column: int, suspect: Suspect, spread: Spread, found: Found) -> None:
        is_odd = np.isin(self.table.numbers(column), suspect.values)
        hearing = Hearing(self._values(column, found), is_odd, suspect.side)
        answers, neighbours = self._testimony(column, suspect, hearing)
        value = float(suspect.values[0])
        verdict = verdict_on(suspect, answers, neighbours, column in self.targets)
        is_a_class = self._labels is not None and answers.confirms and is_odd.sum() > 1
        if suspect.kind is Kind.MARK and is_a_class:  # perhaps the very fault to detect
            verdict = Verdict.UNCLEAR
        elif value in SIGNED_ENDS and abs(spread.distinct[[0, -1]].sum()) <= 1:
            verdict = Verdict.REAL  # it swings from one end of its range to the other
        if verdict is Verdict.FALSE:
            found[column] += suspect.values.tolist()
        elif verdict is Verdict.UNCLEAR:
            self._doubts.append((column, value))
        elif suspect.kind is not Kind.STRAY and (value in KINDS or suspect.distance > FAR):
            self._kept[column].append(value)

    def _testimony(
        self, column: int, suspect: Suspect, hearing: Hearing
    ) -> tuple[Testimony, Testimony]:
        """That of the other side of the model, and that of the other columns on this side."""

        def of(columns: list[int]) -> Testimony:
            others = [other for other in columns if other != column][:_MOST_WITNESSES]
            testimony = Testimony()
            for other in others:
                testimony |= hearing.of_numbers(self._witness(other), suspect.values, len(others))
            return testimony

        if column in self.targets:
            answers = of(self.inputs) | self._linear_testimony(column, column, suspect, hearing)
            for codes in self._words:
                answers |= hearing.of_classes(codes)
            return answers, Testimony()
        answers = of(self.targets) if self._labels is None else hearing.of_classes(self._labels)
        for target in self.targets[:_MOST_WITNESSES]:
            answers |= self._linear_testimony(column, target, suspect, hearing)
        return answers, of(self.inputs)

    def _linear_testimony(
        self, column: int, target: int, suspect: Suspect, hearing: Hearing
    ) -> Testimony:
        """The sharpest witness: what all the inputs predict, or what the others leave over."""
        if not 2 <= len(self.inputs) <= _MOST_WITNESSES:
            return Testimony()
        inputs = [without(self._witness(c), suspect.values.tolist()) for c in self.inputs]
        answers = without(self._witness(target), suspect.values.tolist())
        if not (parts := hearing.linear_fit(inputs, answers)):
            return Testimony()
        others = np.sum([p for c, p in zip(self.inputs, parts, strict=True) if c != column], axis=0)
        witness = others if column == target else answers - others
        # Whether the rows are odd in other ways is for the columns themselves to say.
        return replace(hearing.of_numbers(witness, np.empty(0)), confirms=False, leans=False)

    def _witness(self, column: int) -> np.ndarray:
        """A column that may have failed at the same moment cannot speak with its own codes."""
        if column not in self._witnesses:
            codes = [*_SURE_CODES, *self.table.missing.get(column, ())]
            self._witnesses[column] = without(self.table.numbers(column), codes)
        return self._witnesses[column]

    def _follow_outages(self, spreads: dict[int, Spread], found: Found) -> None:
        """A value that fills the same rows as it does where it is a placeholder is one too."""
        numbers = self.table.numbers
        for value in {value for values in found.values() for value in values} & KINDS.keys():
            outage = np.logical_or.reduce([numbers(c) == value for c in found if value in found[c]])
            for column, spread in spreads.items():
                if value in spread.distinct and value not in found[column]:
                    is_constant = len(spread.distinct) == 1
                    if is_constant or outage[numbers(column) == value].mean() >= 0.8:
                        found[column].append(value)

    def _question(self, column: int, value: float) -> str:
        table, text = self.table, _written(value)
        rows = np.flatnonzero(table.numbers(column) == value)
        name = (
            f"{column + 1}" if re.search(r"[^\w.-]", table.names[column]) else table.names[column]
        )
        return (
            f"{table.source}: {table.title(column)} holds {text} in {counted(len(rows), 'row')} "
            f"(first: {table.place(rows[0])}), which may be real or may stand for no reading: "
            f"give --missing {name}={text} to leave those out, "
            f"or --missing {name}=none to keep them"
        )


def without(values: np.ndarray, placeholders: Sequence[float]) -> np.ndarray:
    """The values, with NaN for each placeholder."""
    return np.where(np.isin(values, placeholders), np.nan, values) if placeholders else values


def remark_on(table: Table, found: Found) -> None:
    table.remarks += [
        f"Took {value} for no reading in {where}." for value, where in _by_value(table, found)
    ]


def false_labels(table: Table, column: int, labels: np.ndarray) -> list[float]:
    """The placeholders among a classifier's different labels, which are NaN where they are text."""
    declared = [
        value
        for value in table.missing.get(column, ())
        if not 0 <= value < 999  # --missing 0 is not meant for class 0, unless it names the column
        or not all(value in table.missing.get(other, ()) for other in table.own_columns)
    ]
    is_code = np.isin(labels, _SURE_CODES)
    are_small = (~is_code).sum() > 1 and not (abs(labels[~is_code]) > 50).any()
    return declared + (
        labels[is_code].tolist() if are_small and column not in table.trusted else []
    )


def codes_beyond(values: np.ndarray, low: float, high: float) -> list[float]:
    """The known codes among a model's inputs that are far outside all that it was trained on."""
    codes = np.unique(values[(values < low) | (values > high)])
    return [
        code
        for code in codes[np.isin(codes, _SURE_CODES)].tolist()
        if KINDS[code] is Kind.MARK or (code > high + 3 * (high - low) and code not in SIGNED_ENDS)
    ]


def has_codes(values: np.ndarray) -> bool:
    return bool(np.isin([np.fmin.reduce(values), np.fmax.reduce(values)], _SURE_CODES).any())


def _pixels(table: Table, spreads: dict[int, Spread]) -> list[int]:
    """Columns of bytes that are named alike. In those, 255 is white and a rare value is an edge."""
    families = defaultdict(list)
    for column, spread in spreads.items():
        if ((spread.distinct >= 0) & (spread.distinct <= 255)).all():
            families[re.sub(r"\d+", "", table.names[column])].append(column)
    return [c for family in families.values() if len(family) >= _FEWEST_PIXELS for c in family]


def _written(value: float) -> str:
    return f"{value:.15g}"


def _by_value(table: Table, found: Found) -> list[tuple[str, str]]:
    """For the first few values that the table holds, the columns and their counts in words."""
    places = defaultdict(list)
    for column, values in found.items():
        numbers = table.numbers(column)
        held = (
            np.unique(numbers[np.isin(numbers, values)], return_counts=True) if values else ((), ())
        )
        for value, count in zip(*held, strict=True):
            places[value].append(f"{table.title(column)} ({counted(count, 'row')})")
    described = []
    for value, where in list(places.items())[:_MOST_SHOWN]:
        rest = f" and {len(where) - _MOST_SHOWN:,} more" if len(where) > _MOST_SHOWN else ""
        described.append((_written(value), ", ".join(where[:_MOST_SHOWN]) + rest))
    return described
