"""Calibrating a real graph: its integer forms, what each loses, and where they all saturate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.quantising.demands import Demands, Survey
from host_tools.graph.quantising.events import event_rows, variants_of, watched_tensor
from host_tools.graph.quantising.losses import (
    ALLOWED_DRIFT,
    Comparison,
    Measure,
    Results,
    losses_of,
    with_rare_rows,
)
from host_tools.graph.quantising.quantiser import Quantiser
from host_tools.graph.quantising.variances import with_scaled_variances
from host_tools.graph.running import Limit, multiply_adds, tensors_of, traced, values_of
from host_tools.graph.tensors import Graph, Integers, Reals, Tensor
from host_tools.progress import Progress, quietly
from micronn_quantize import ALLOWED_LOSS
from micronn_ranges import kept_span

_MEASURED_PRODUCTS = 2_000_000_000  # these limit the rows on which the forms are compared
_MEASURED_ROWS = 500, 20_000
_MOST_EXTREME_ROWS = 100
_CENTRE_ROWS = 16  # enough for a median that no event moves
_FEW_ROWS = 500  # too few to be sure of meeting the near ties that new rows will
_CHEAP_PRODUCTS = 20_000  # so few that 16 bits cost little
_MORE_THAN_VARIANTS = 4 / 3  # which are half as large again as their events already
_MOST_WIDENING = 30  # times a tensor's span, each way, for events that were not seen
_BOOSTS = 0, 2, 4, -2  # the shares of a 16-bit sum between values and weights, in the order to try


@dataclass(frozen=True)
class Form:
    graph: Graph
    loss: float  # of accuracy, or the worst error as a share of a regressor's range
    drift: float = 0  # of a classifier's probabilities: the worst if 16 bits are cheap, or the mean


@dataclass(frozen=True)
class Calibration:
    narrow: Form  # 8 bits
    wide: Form  # 16 bits
    limits: tuple[Limit, ...]  # of the real graph

    @property
    def bits(self) -> int:
        """The width to use unless told otherwise. Only 8 bits have the fastest code."""
        narrow, wide = self.narrow, self.wide
        drifts = narrow.drift > max(ALLOWED_DRIFT, 2 * wide.drift) and wide.loss <= ALLOWED_LOSS
        return 16 if narrow.loss > ALLOWED_LOSS or drifts else 8

    def form(self, bits: int | None = None) -> Form:
        return self.narrow if (bits or self.bits) == 8 else self.wide


def calibrate(
    graph: Graph,
    rows: np.ndarray,
    classes_of: Callable[[Reals], Integers] | None,
    takes_bytes: bool = False,
    progress: Progress = quietly,
) -> Calibration:
    """`classes_of` gives a classifier's choice for each row of outputs."""
    rows = rows[_is_no_glitch(rows)] if rows.dtype.itemsize > 1 else rows
    trial = _Trial(graph, rows, classes_of, takes_bytes, progress)
    room = 1.2 + 2 / math.sqrt(len(rows))  # fewer rows show less of what is to come
    best = _calibration(trial, room)
    progress(0.8)
    if not _is_close(best.wide) and (scaled := with_scaled_variances(graph)):
        other = _Trial(scaled, rows, classes_of, takes_bytes, quietly)
        found = _calibration(other, room)
        if (found.wide.loss, found.wide.drift) < (best.wide.loss, best.wide.drift):
            trial, best = other, found
    # Room for events that were not seen must not cost the model the rows that were.
    if best.wide.loss > ALLOWED_LOSS and trial.has_variants:
        trial.forget_variants()
        best = min(best, _calibration(trial, room), key=lambda tried: tried.wide.loss)
    own = set(tensors_of(graph))
    return replace(best, limits=tuple(limit for limit in best.limits if limit.tensor in own))


def _is_close(form: Form) -> bool:
    return form.loss <= ALLOWED_LOSS and form.drift <= ALLOWED_DRIFT


def _calibration(trial: "_Trial", room: float) -> Calibration:
    narrow, of_narrow = trial.form(room, 8)
    # 16 bits can afford far more room, but if 8 serve too, the two must saturate alike.
    may_serve = losses_of(of_narrow, of_narrow)[0] <= ALLOWED_LOSS
    more = _MORE_THAN_VARIANTS if trial.has_variants else 2
    wide, of_wide = trial.wide_form(room if may_serve else more * room)
    narrow_loss, wide_loss = losses_of(of_narrow, of_wide)
    limits = (narrow if narrow_loss <= ALLOWED_LOSS else wide).limits.values()
    return Calibration(
        Form(narrow.graph, narrow_loss, of_narrow.drift),
        Form(wide.graph, wide_loss, of_wide.drift),
        tuple(limits),
    )


def _is_no_glitch(rows: np.ndarray) -> np.ndarray:
    """As for a dense network, but by each row's furthest reading, as an event may be anywhere."""
    usual = rows[:: 1 + rows.size // 4_000_000].astype(float)
    trim = (len(usual) + 180) // 200
    lows, highs = np.sort(usual, axis=0)[[trim, -1 - trim]]
    spans = np.where(highs > lows, highs - lows, np.inf)
    blocks = np.array_split(rows, 1 + rows.size // 1_000_000)
    peaks = np.concatenate([(abs(block - lows) / spans).max(axis=1, initial=0) for block in blocks])
    return peaks <= kept_span([0.0] * len(peaks) + np.sort(peaks).tolist())[1]


class _Trial:
    """Surveys the real graph on all the rows, and compares integer forms with it on some."""

    def __init__(
        self,
        graph: Graph,
        rows: np.ndarray,
        classes_of: Callable[[Reals], Integers] | None,
        takes_bytes: bool,
        progress: Progress,
    ) -> None:
        self._graph, self._classes_of, self._takes_bytes = graph, classes_of, takes_bytes
        self._scores = _scores_of(graph)
        self._seen, outputs, scores, peaks = self._survey(rows, progress)
        self._surveys = self._seen
        if len(events := rows[event_rows(peaks)]):
            self._surveys = self._widened(variants_of(events, rows, graph))
        products = sum(map(multiply_adds, graph.operations)) + graph.input.size
        has_windows = any(hasattr(operation, "window") for operation in graph.operations)
        drift_of = np.mean if has_windows or products > _CHEAP_PRODUCTS else np.max
        count = min(np.clip(_MEASURED_PRODUCTS // products, *_MEASURED_ROWS), len(rows))
        sample = np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))
        extremes = np.union1d(outputs.argmin(axis=0), outputs.argmax(axis=0))[:_MOST_EXTREME_ROWS]
        chosen = with_rare_rows(sample, extremes, classes_of(outputs) if classes_of else None)
        self._rows, self._wanted_scores = rows[chosen], scores[chosen]
        self._comparison = Comparison(
            self._results(outputs[chosen]), count, bool(classes_of), drift_of
        )

    def form(self, room: float, bits: int, boost: int = 0) -> tuple[Quantiser, Measure]:
        demands = Demands(self._graph, self._surveys, bool(self._classes_of), room, bits, boost)
        built = Quantiser(demands, self._takes_bytes)
        tensors = built.graph.output, built.codes_of(self._scores)
        outputs, codes = values_of(tensors, built.graph, self._rows)
        measure = self._comparison.measure(self._results(outputs))
        if self._classes_of and len(self._rows) < _FEW_ROWS:
            expected = _expected_changes(self._wanted_scores, built.held[self._scores].real(codes))
            measure = replace(measure, loss=max(measure.loss, expected))
        return built, measure

    def wide_form(self, room: float) -> tuple[Quantiser, Measure]:
        """The first that loses next to nothing, or else the best."""
        tried = []
        for boost in _BOOSTS:
            tried.append(self.form(room, 16, boost))
            if self._comparison.excess(tried[-1][1]) < 1:
                break
        return min(tried, key=lambda t: (t[1].loss > ALLOWED_LOSS, self._comparison.excess(t[1])))

    @property
    def has_variants(self) -> bool:
        return self._surveys is not self._seen

    def forget_variants(self) -> None:
        """Keep to the ranges that the rows reached."""
        self._surveys = self._seen

    def _widened(self, variants: Reals) -> dict[Tensor, Survey]:
        """Within bounds, as an exponential or a logarithm may make anything of them."""
        surveys = dict(self._seen)
        for tensor, values in traced(self._graph, variants):
            seen, before = self._seen[tensor], surveys[tensor]
            low, high = seen.lows.min(), seen.highs.max()
            spare = _MOST_WIDENING * (high - low)
            values = values.clip(low - spare, high + spare)
            lows = np.fmin(before.lows, np.fmin.reduce(values))
            surveys[tensor] = Survey(
                lows, np.fmax(before.highs, np.fmax.reduce(values)), seen.means
            )
        return surveys

    def _results(self, outputs: Reals) -> Results:
        classes = self._classes_of(outputs) if self._classes_of else np.zeros(len(outputs), int)
        return Results(outputs, classes)

    def _survey(
        self, rows: np.ndarray, progress: Progress
    ) -> tuple[dict[Tensor, Survey], Reals, Reals, Reals]:
        """Also each row's outputs and scores, and its peak where events show."""
        graph, done = self._graph, 0
        watched, peaks = watched_tensor(graph), []
        (usual,) = values_of([watched], graph, rows[:: 1 + len(rows) // _CENTRE_ROWS])
        centres = np.median(usual, axis=0)
        surveys: dict[Tensor, Survey] = {}
        kept: dict[Tensor, list[Reals]] = {graph.output: [], self._scores: []}
        for tensor, values in traced(graph, rows):
            lows, highs = values.min(axis=0), values.max(axis=0)
            share = values.sum(axis=0) / len(rows)
            if before := surveys.get(tensor):
                lows, highs = np.minimum(lows, before.lows), np.maximum(highs, before.highs)
                share += before.means
            surveys[tensor] = Survey(lows, highs, share)
            if tensor in kept:
                kept[tensor].append(values.reshape(len(values), -1))
            if tensor is watched:
                peaks.append(abs(values.reshape(len(values), -1) - centres).max(axis=1))
            if tensor is graph.output:
                done += len(values)
                progress(0.6 * done / len(rows))
        for tensor, survey in surveys.items():
            if not (abs(survey.lows) + abs(survey.highs) < 1e30).all():
                raise ValueError(
                    f"on the calibration data, {tensor.name} is infinite or NaN: "
                    "check that the data is in the model's units"
                )
        outputs, scores = np.concatenate(kept[graph.output]), np.concatenate(kept[self._scores])
        return surveys, outputs, scores, np.concatenate(peaks)


def _scores_of(graph: Graph) -> Tensor:
    """The output, or what a last softmax or sigmoid takes."""
    for operation in reversed(graph.operations):
        if isinstance(operation, ops.Softmax) or getattr(operation, "name", "") == "sigmoid":
            return (
                operation.inputs[0] if operation.output.size == graph.output.size else graph.output
            )
        if not isinstance(operation, ops.Reshape | ops.Constant | ops.Multiply | ops.Add):
            break
    return graph.output


def _expected_changes(wanted: Reals, got: Reals) -> float:
    """The share of new rows whose answer would change, from how near to a tie the nearest come."""
    if wanted.shape[1] == 1:
        wanted, got = (np.hstack([scores, 0 * scores]) for scores in (wanted, got))
    best_two = np.argsort(wanted, axis=1)[:, -2:]
    margins, found = (np.diff(np.take_along_axis(s, best_two, 1))[:, 0] for s in (wanted, got))
    is_open = (margins != 0) | (found != 0)  # a tie that both forms have is settled alike
    margins, found = np.where(is_open, (margins, found), margins.max())
    nearest = min(max(len(margins) // 10, 3), len(margins))
    reach, error = np.sort(margins)[nearest - 1], abs(found - margins).mean()
    at_most = (nearest + 2 * math.sqrt(nearest)) / len(margins)  # of new rows are within that reach
    return float(at_most * error / 2 / max(reach, error, 1e-30))
