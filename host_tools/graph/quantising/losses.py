"""What an integer form loses of its float form's results, for networks and graphs alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from micronn_quantize import ALLOWED_LOSS, NEGLIGIBLE_LOSS

_ROWS_OF_A_RARE_CLASS = 50
_NEGLIGIBLE_BLUR, _ALLOWED_BLUR = 0.005, 0.1
ALLOWED_DRIFT = 0.02


@dataclass(frozen=True)
class Results:
    outputs: np.ndarray  # [row, output], as `forward` gives them
    classes: np.ndarray  # a classifier's choices, as indices into its labels


@dataclass(frozen=True)
class Measure:
    loss: float  # of accuracy, or the worst error as a share of a regressor's range
    blur: float = 0  # a regressor's usual error, as a share of the spread of its ordinary outputs
    drift: float = 0  # of a classifier's probabilities, where that was measured


def with_rare_rows(
    sample: np.ndarray, extremes: np.ndarray, classes: np.ndarray | None
) -> np.ndarray:
    """The rows of a sample, followed by the extreme ones and some of every class."""
    rare = [extremes]
    if classes is not None:
        rare += [np.flatnonzero(classes == c)[:_ROWS_OF_A_RARE_CLASS] for c in set(classes)]
    return np.concatenate([sample, np.setdiff1d(np.concatenate(rare), sample)])


def losses_of(narrow: Measure, wide: Measure) -> list[float]:
    """What 8 and 16 bits lose."""
    # Rare large outputs stretch the range, and must not excuse the loss of the ordinary ones.
    is_blurred = narrow.blur > _ALLOWED_BLUR > 10 * wide.blur
    return [
        float(f"{loss:.3g}") for loss in (max(narrow.loss, narrow.blur * is_blurred), wide.loss)
    ]


class Comparison:
    """The float form's results, on rows of which the first `sampled` are a fair sample.

    `drift_of` sums up how far each row's probabilities move, where those matter.
    """

    def __init__(
        self,
        wanted: Results,
        sampled: int,
        classifies: bool,
        drift_of: Callable[[np.ndarray], float] | None = None,
    ) -> None:
        self._drift_of = drift_of
        self.wanted, self.sampled, self.classifies = wanted, sampled, classifies
        outputs = wanted.outputs
        # An output that never varies is measured against its size, or that of the others.
        spread = np.ptp(outputs, axis=0)
        self.spread = np.where(spread > 0, spread, abs(outputs).max() or 1)
        ordinary = np.ptp(np.quantile(outputs[:sampled], [0.1, 0.9], axis=0), axis=0)
        self.ordinary = np.where(ordinary > 0, ordinary, self.spread)

    def measure(self, got: Results) -> Measure:
        return self._of_classes(got) if self.classifies else self._of_values(got)

    def excess(self, measure: Measure) -> float:
        """Below 1, the loss is next to nothing."""
        # One row may always be a near tie, which more precision would not settle for new data.
        tie = min(1.5 / self.sampled, ALLOWED_LOSS) if self.classifies else 0
        of_loss = measure.loss / max(NEGLIGIBLE_LOSS, tie)
        return max(of_loss, measure.blur / _NEGLIGIBLE_BLUR, measure.drift / ALLOWED_DRIFT)

    def _of_classes(self, got: Results) -> Measure:
        """Every changed answer counts as lost, and so does a rare class that is much changed."""
        classes, changed = self.wanted.classes, got.classes != self.wanted.classes
        lost, rows = np.bincount(classes, changed), np.bincount(classes)
        is_lost = (lost > 1) & (lost > rows / 5)
        of_rare = (lost[is_lost] / rows[is_lost]).sum() / np.count_nonzero(rows)
        loss = max(float(changed[: self.sampled].mean()), float(of_rare))
        return Measure(loss, drift=self._drift(got))

    def _drift(self, got: Results) -> float:
        """Outputs that pass 1, such as percentages, count as shares of their largest."""
        if not self._drift_of:
            return 0
        wanted = self.wanted.outputs
        moves = abs(got.outputs - wanted)[: self.sampled].max(axis=1) / max(abs(wanted).max(), 1)
        return float(f"{self._drift_of(moves):.3g}")

    def _of_values(self, got: Results) -> Measure:
        errors = abs(got.outputs - self.wanted.outputs)
        blur = np.median(errors[: self.sampled], axis=0) / self.ordinary
        return Measure(float((errors.max(axis=0) / self.spread).max()), float(blur.max()))
