"""Trying an imported model on right answers, which show whether it gets its data as in training.

A model that is simply poor passes: only another way of feeding it that is far better is a fault.
"""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from host_tools.channels import Frame, in_order, lengths, other_layouts
from host_tools.data.cells import counted, name_key, tidy
from host_tools.data.stacks import Stack
from host_tools.graph.model import GraphModel
from host_tools.graph.running import multiply_adds
from host_tools.graph.tensors import Integers, Reals
from host_tools.models import AnyModel, input_shape
from host_tools.notes import Notes
from host_tools.pixels import USUAL_SCALES, pixels_for
from host_tools.train.layouts import other_colours, written
from host_tools.train.results import run

_TRIED_PRODUCTS = 500_000_000  # these limit the rows that are tried
_TRIED_ROWS = 120, 2000
_FAR = 0.15  # in the mean of the classes' accuracies
_FAR_IN_ORDER = 0.4  # the same, among the classes that change places
_FAR_IN_R2, _GOOD_R2, _FEWEST_VALUES = 0.3, 0.5, 10
_AS_GOOD = 0.02
_DEVIATIONS = 3  # beyond what chance would do


@dataclass(frozen=True)
class _Rival:
    """Another way to feed the model."""

    remedy: str
    model: AnyModel
    rows: np.ndarray


def check_answers(
    model: AnyModel, stack: Stack, unscaled: Callable[[], AnyModel], is_bgr: bool = False
) -> list[str]:
    """Remarks on the model's score, or ValueError if it is clearly fed or labelled wrongly.

    The rows are in the model's units. `unscaled` gives it as it was before it took bytes.
    """
    if stack.answers is None or not stack.answers.size or stack.answers.dtype.kind not in "biufOSU":
        return []
    tried = rows_to_try(model, len(stack.rows))
    rows, answers = stack.rows[tried], stack.answers.reshape(len(stack.rows), -1)[tried]
    rivals = _rivals(model, rows, stack.are_images, unscaled, is_bgr)
    place = counted(len(rows), "image" if stack.are_images else "sample") + f" of {stack.source}"
    outputs = model.sizes[-1]
    if not model.labels and answers.dtype.kind in "biuf" and answers.shape[1] == outputs:
        return _check_values(model, rows, answers.astype(float), rivals, place)
    if not (found := _classes_in(answers, model.labels or (), max(outputs, 2))):
        return []
    return _check_classes(model, rows, *found, rivals, place)


def rows_to_try(model: AnyModel, count: int) -> Integers:
    """A fair sample, of fewer rows for a larger model."""
    if isinstance(model, GraphModel):
        products = sum(map(multiply_adds, model.graph.operations))
    else:
        products = int(np.dot(model.sizes[:-1], model.sizes[1:]))
    most = np.clip(_TRIED_PRODUCTS // max(products, 1), *_TRIED_ROWS)
    return np.sort(np.random.default_rng(0).permutation(count)[: max(most, 3 * model.sizes[-1])])


def choices(model: AnyModel, rows: np.ndarray) -> Integers:
    """The class of each row. A model that has no labels is taken to give raw scores."""
    results = run(model, rows.astype(float))
    if model.labels:
        return results.classes
    return (results.outputs if model.sizes[-1] > 1 else results.outputs * [0, 1]).argmax(axis=1)


def best_order(wanted: Integers, chosen: Integers, count: int) -> Integers:
    """For each of the model's classes, the class of the data that it best stands for."""
    from scipy.optimize import linear_sum_assignment

    shares = np.eye(count) * 1e-9  # a class stays in its place unless something speaks for another
    np.add.at(shares, (chosen, wanted), 1 / np.bincount(wanted)[wanted])
    return linear_sum_assignment(-shares)[1]


def mean_accuracy(is_right: np.ndarray, wanted: Integers) -> float:
    """Each class counts alike, so that one answer for everything gains nothing."""
    return float(np.average(is_right, weights=1 / np.bincount(wanted)[wanted]))


def labels_option(labels: Sequence[str | int]) -> str:
    return "--labels " + shlex.quote(",".join(tidy(str(label)) for label in labels))


def _classes_in(
    answers: np.ndarray, labels: Sequence[str | int], count: int
) -> tuple[Integers, bool] | None:
    """Each row's class or -1, and whether those are known to be in the order of the outputs."""
    are_numbers = answers.dtype.kind in "biuf"
    if answers.shape[1] > 1:
        is_one_hot = are_numbers and answers.shape[1] == count
        return (answers.argmax(axis=1), bool(labels)) if is_one_hot else None
    names, codes = np.unique(answers[:, 0], return_inverse=True)
    texts = (names.astype(float) if are_numbers else names).astype(str)
    by_name, by_number = (
        np.array([index_of.get(name_key(text), -1) for text in texts])
        for index_of in (
            {name_key(label): index for index, label in enumerate(known)}
            for known in (labels, range(count))
        )
    )
    if by_name.min() >= 0:
        return by_name[codes], True
    if are_numbers and by_number.min() >= 0:
        return by_number[codes], bool(labels)
    if by_name.max() >= 0 and (len(names) != count or isinstance(labels[0], str)):
        return by_name[codes], True
    return (codes, False) if 1 < len(names) <= count else None


def _check_classes(
    model: AnyModel,
    rows: np.ndarray,
    wanted: Integers,
    is_ordered: bool,
    rivals: Iterator[_Rival],
    place: str,
) -> list[str]:
    count, is_known = max(model.sizes[-1], 2), wanted >= 0

    def right(chosen: Integers, in_any_order: bool) -> np.ndarray:
        order = best_order(known, chosen[is_known], count) if in_any_order else np.arange(count)
        return (order[chosen] == wanted)[is_known]

    chosen, known = choices(model, rows), wanted[is_known]
    own = right(chosen, not is_ordered)

    def refusal(after: np.ndarray, remedy: str) -> ValueError:
        score, better = own.sum() / len(rows), after.sum() / len(rows)
        return ValueError(f"the model gets {score:.1%} right on {place}, but {better:.1%} {remedy}")

    order, reordered = best_order(known, chosen[is_known], count), right(chosen, True)
    moved = (order != np.arange(count))[known]
    luck = len(set(known[moved]))  # an order that is fitted to the rows gains about one a class
    is_misordered = _is_far_better(reordered[moved], own[moved], known[moved], _FAR_IN_ORDER, luck)
    if mean_accuracy(own, known) <= 1 - _FAR:
        others = [(rival.remedy, choices(rival.model, rival.rows)) for rival in rivals]
        least = reordered.mean() - _AS_GOOD if is_misordered else 0
        # If the labels are out of order too, that must not hide the first fault.
        for in_any_order in (False, True)[not is_ordered :]:
            before = right(chosen, in_any_order)
            afters = [(remedy, right(other, in_any_order)) for remedy, other in others]
            for remedy, after in sorted(afters, key=lambda pair: -pair[1].sum()):
                if after.mean() >= least and _is_far_better(after, before, known, _FAR):
                    raise refusal(after, remedy)
    if not is_ordered or not model.labels:
        return []
    if is_misordered:
        option = labels_option([model.labels[index] for index in order])
        raise refusal(reordered, f"with its labels in another order: give {option}")
    return [f"Accuracy {own.sum() / len(rows):.1%} on {place}."]


def _is_far_better(
    after: np.ndarray, before: np.ndarray, wanted: Integers, far: float, luck: int = 0
) -> bool:
    """The first two say which rows are right."""
    gained, lost = (after & ~before).sum(), (before & ~after).sum()
    if len(set(wanted)) < 2 or gained - lost - luck < _DEVIATIONS * np.sqrt(gained + lost):
        return False
    return mean_accuracy(after, wanted) - mean_accuracy(before, wanted) >= far


def _check_values(
    model: AnyModel, rows: np.ndarray, wanted: Reals, rivals: Iterator[_Rival], place: str
) -> list[str]:
    if len(rows) < _FEWEST_VALUES or not np.isfinite(wanted).all():
        return []
    if not (varies := np.ptp(wanted, axis=0) > 0).any():
        return []

    def r2(model: AnyModel, rows: np.ndarray) -> float:
        missed = ((run(model, rows.astype(float)).outputs - wanted) ** 2).mean(axis=0)
        return float(np.mean(1 - missed[varies] / wanted.var(axis=0)[varies]))

    own = r2(model, rows)
    if own <= 1 - _FAR_IN_R2:
        scores = [(r2(rival.model, rival.rows), rival.remedy) for rival in rivals]
        best, remedy = max(scores, default=(0, ""))
        if best >= max(own + _FAR_IN_R2, _GOOD_R2):
            raise ValueError(
                f"the model has an R2 of {own:.3g} on {place}, but {best:.3g} {remedy}"
            )
    return [f"R2 {own:.4f} on {place}."]


def _rivals(
    model: AnyModel,
    rows: np.ndarray,
    are_images: bool,
    unscaled: Callable[[], AnyModel],
    is_bgr: bool,
) -> Iterator[_Rival]:
    shape = lengths(input_shape(model))
    for layout in other_layouts(shape):
        if not are_images and layout != shape:
            remedy = (
                f"if they are laid out as {written(layout)}, where the model takes "
                f"{written(shape)}: give --shape {written(layout)} to make it take them so"
            )
            yield _Rival(remedy, model, in_order(rows.reshape(-1, *layout), shape, ""))
    frame = Frame.of(shape)
    if frame and frame.channels == 3:
        remedy = f"with red and blue swapped: {'leave out' if is_bgr else 'give'} --bgr"
        yield _Rival(remedy, model, other_colours(rows, shape))
    may_be_bytes = frame and rows.min() >= 0 and 1 < rows.max() <= 255 and not (rows % 1).any()
    if Notes.of(model).pixels or may_be_bytes:
        source = unscaled()
        for name in USUAL_SCALES:
            with suppress(ValueError):  # the model may rule a scale out
                scaled = pixels_for(source, name, []).real(rows)
                yield _Rival(f"with another scale of pixels: give --pixels {name}", source, scaled)
