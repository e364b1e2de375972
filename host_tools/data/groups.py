"""What is held out whole when the user names nothing: people, or else recordings."""

from dataclasses import replace

import numpy as np

from host_tools.data.bookkeeping import recording_column
from host_tools.data.cells import counted, listed
from host_tools.data.names import names_people
from host_tools.data.naming import are_spread, people_remarks
from host_tools.data.samples import Column, Samples, find_all
from host_tools.data.tables import Table
from host_tools.notes import Notes


def default_group(table: Table, taken: list[Column]) -> Column | None:
    """The column that tells recordings apart, unless the user has given it another role."""
    column = recording_column(table)
    return None if column is None or column in find_all(table, taken) else table.names[column]


def with_people(samples: Samples, table: Table) -> Samples:
    """The samples in a group for each person, if each label can be learnt from the others.

    An anomaly model keeps its recordings, each of which may show a normal state of its own.
    """
    column, notes = table.people, samples.notes
    if column is None or notes.task == "anomaly" or table.names[column] in notes.columns:
        return samples
    codes, names = table.categories(column)
    codes = codes[samples.rows]
    labels = samples.y.tolist() if samples.labels else None
    if table.names[column] in notes.targets or not are_spread(codes.tolist(), labels):
        return samples
    place = table.title(column) if column in table.own_columns else table.naming.people_from
    table.remarks += people_remarks(sorted(names[code] for code in np.unique(codes)), place)
    table.remarks += of_one_person(samples, codes)
    return replace(samples, groups=codes, notes=replace(notes, group=table.names[column]))


def counted_groups(count: int, notes: Notes, noun: str = "recording") -> str:
    """Such as 17 people, or 615 recordings."""
    if count > 1 and (notes.group in ("person", "file person") or names_people(notes.group)):
        return f"{count:,} people"
    return counted(count, noun)


def of_one_person(samples: Samples, people: np.ndarray) -> list[str]:
    """A remark on the labels for which nobody can be held out."""
    labels = enumerate(samples.labels or ())
    lone = [label for code, label in labels if np.ptp(people[samples.y == code]) == 0]
    remark = f"Only one person gave {listed(lone)}, whose score says nothing of other people."
    return [remark] if lone else []
