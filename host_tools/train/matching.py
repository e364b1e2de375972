"""Matching the right answers in some data to a model's labels."""

import numpy as np

from host_tools.data.cells import listed, name_key
from host_tools.data.samples import (
    MAX_CLASSES,
    Label,
)
from host_tools.models import (
    AnyModel,
)
from host_tools.train.stacked import (
    Stacked,
    has_numbered_classes,
    labels_of_data,
)


def label_indices(
    codes: np.ndarray, names: list[str], known: list[Label], place: str, remarks: list[str]
) -> tuple[np.ndarray, list[Label]]:
    """Each row's index into the model's labels followed by the data's other ones, or -1."""
    index_of = {name_key(label): index for index, label in enumerate(known)}
    if len(index_of) < len(known):
        raise ValueError("some of the model's labels differ only in case or spaces: rename them")
    used = {name_key(names[code]): names[code] for code in np.unique(codes[codes >= 0])}
    strangers = [name for key, name in used.items() if key not in index_of]
    if len(strangers) == len(used) or len(strangers) > MAX_CLASSES:
        raise ValueError(
            f"{place} holds {listed(strangers, 5) or 'nothing'}, "
            f"but the model's labels are {listed(known)}"
        )
    if strangers:
        remarks.append(f"The model lacks {listed(strangers)}: those rows count as wrong.")
    index_of |= {name_key(name): index for index, name in enumerate(strangers, len(known))}
    indices = np.array([*(index_of.get(name_key(name), -1) for name in names), -1])
    return indices[codes], [*known, *strangers]


def require_answers(stacked: Stacked) -> np.ndarray:
    stack = stacked.stack
    if stack.answers is None:
        raise ValueError(
            f"{stack.source} has no right answers: put each class in a folder of its own, "
            "or give an array of answers beside the array of samples"
        )
    return stack.answers


def stack_labels(
    model: AnyModel, stacked: Stacked, known: list[Label]
) -> tuple[np.ndarray, list[Label]]:
    """The answers may be names, numbers of classes, or one-hot rows."""
    stack, answers = stacked.stack, np.asarray(stacked.stack.answers)
    answers = answers.reshape(len(answers), -1)
    if answers.shape[1] not in (1, len(known)):
        raise ValueError(
            f"{stack.source} has answers of {answers.shape[1]} values, for {len(known)} classes"
        )
    if answers.shape[1] > 1:
        return answers.argmax(axis=1), known
    names, codes = np.unique(answers[:, 0], return_inverse=True)
    are_numbers = names.dtype.kind in "biuf" and set(names) <= set(range(len(known)))
    if are_numbers and not set(names) <= set(known):
        return answers[:, 0].astype(int), known
    if not has_numbered_classes(model, stack):  # or else a board's answers are the ones to score
        known = labels_of_data(model, stacked) or known
    texts = (names.astype(int) if are_numbers else names).astype(str).tolist()
    return label_indices(codes, texts, known, stack.source, stack.remarks)
