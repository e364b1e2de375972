"""A model that is a graph: it runs in NumPy here, and compiled on a board."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from host_tools.channels import in_order
from host_tools.files import replacing
from host_tools.graph import file
from host_tools.graph import operations as ops
from host_tools.graph.checks import check_graph
from host_tools.graph.inputs import sample_shape
from host_tools.graph.quantising.losses import Results
from host_tools.graph.quantising.measuring import Calibration, calibrate
from host_tools.graph.running import tensors_of, values_of
from host_tools.graph.tensors import Graph, Integers, Reals, Tensor
from host_tools.notes import Notes, add_to_notes
from host_tools.progress import Progress, quietly
from micronn import check_length

_GROSS_LOSS = 0.05  # which `quantize` itself refuses


@dataclass
class GraphModel:
    """`x` is flat, in the order of the source model's input, and in real units."""

    graph: Graph
    labels: list[str | int] | None = None
    boundary: float = 0.5  # above which a single output means the second label
    notes: str = field(default="", repr=False)
    calibration: Calibration | None = field(default=None, repr=False)  # of a real graph

    @property
    def sizes(self) -> list[int]:
        """How many inputs and outputs it has."""
        return [self.graph.input.size, self.graph.output.size]

    @property
    def shape(self) -> list[int]:
        """Of one sample, as the source model had it."""
        return Notes.of(self).shape_of(self.sizes[0]) or list(sample_shape(self.graph))

    @property
    def bits(self) -> int:
        """8 or 16 for an integer graph, and 0 for one that has any real arithmetic."""
        steps = self.graph.operations
        first, last = steps[0], steps[-1]
        if not isinstance(first, ops.Quantise) or not isinstance(last, ops.Dequantise):
            return 0
        if any(isinstance(step, ops.Quantise) or not step.output.coding for step in steps[1:-1]):
            return 0
        # Finer codes may come first, only to be shifted and rounded to the model's own.
        entry = next(step for step in steps[1:] if not isinstance(step, ops.Move))
        entry = entry if isinstance(entry, ops.Depthwise) else first
        return 8 if min(first.output.codes.count, entry.output.codes.count) <= 256 else 16

    @property
    def has_codes(self) -> bool:
        """Whether any part of it is quantised."""
        return any(tensor.coding for tensor in tensors_of(self.graph))

    @property
    def output_codes(self) -> Tensor:
        """Of an integer graph."""
        return self.graph.operations[-1].inputs[0]

    @property
    def gives_chances(self) -> bool:
        """Whether it ends in a softmax or a sigmoid."""
        passing = ops.Dequantise, ops.Reshape, ops.Clip
        last = next((op for op in self.graph.operations[::-1] if not isinstance(op, passing)), None)
        if isinstance(last, ops.Lookup):
            results = (last.table - last.output.codes.zero) * last.output.codes.scale
            return bool(results.min() >= 0 and results.max() <= 1.001)
        is_softmax = isinstance(last, ops.Softmax | ops.TableSoftmax)
        return is_softmax or (isinstance(last, ops.Curve) and last.name == "sigmoid")

    def run(self, rows: np.ndarray, tensor: Tensor | None = None) -> np.ndarray:
        """The outputs, or another tensor, as [row, place], for finite readings as [row, input]."""
        limits = self.calibration.limits if self.calibration else ()
        return values_of([tensor or self.graph.output], self.graph, rows, limits)[0]

    def results(self, rows: np.ndarray) -> Results:
        outputs = self.run(rows)
        return Results(outputs, self.classes(outputs))

    def classes(self, outputs: Reals) -> Integers:
        """For each row of outputs, the index of its label."""
        if outputs.shape[1] == 1:
            return (outputs[:, 0] > self.boundary).astype(np.int64)
        return outputs.argmax(axis=1)

    def forward(self, x: Sequence[float], out: Any = None) -> Any:
        """The outputs, in `out` or a new list."""
        outputs = self.run(self._row(x))[0].tolist()
        if out is None:
            return outputs
        check_length("out", out, len(outputs))
        for place, output in enumerate(outputs):
            out[place] = output
        return out

    def forward_fixed(self, x: Sequence[float]) -> list[int]:
        """An integer graph's output codes."""
        if not self.bits:
            raise ValueError("only an integer graph has output codes: quantize it first")
        return self.run(self._row(x), self.output_codes)[0].tolist()

    def predict(self, x: Sequence[float]) -> Any:
        """A classifier's label, or a regressor's value or list of values."""
        outputs = self.forward(x)
        if self.labels:
            return self.labels[self.classes(np.array([outputs]))[0]]
        return outputs if len(outputs) > 1 else outputs[0]

    def score(self, xs: Any, ys: Any) -> float:
        """The accuracy, or a regressor's mean R2."""
        outputs, ys = self.run(self.rows(xs)), np.asarray(ys, object)
        if len(ys) != len(outputs):
            raise ValueError(f"ys has {len(ys)} values, but {len(outputs)} are needed")
        if self.labels:
            return float(np.mean(self.classes(outputs) == self._wanted_classes(ys)))
        wanted = as_rows(ys.tolist(), self.sizes[1], "target")
        missed, spread = ((wanted - outputs) ** 2).mean(axis=0), wanted.var(axis=0)
        varies = np.ptp(wanted, axis=0) > 0
        return float(np.where(varies, 1 - missed / np.where(varies, spread, 1), missed == 0).mean())

    def calibrate(self, xs: Any, progress: Progress = quietly) -> None:
        """Make and measure its integer forms. From then on, it saturates where they do."""
        if self.has_codes:
            raise ValueError(
                "the model is quantised already: import it with --dequantize to redo that"
            )
        rows, classes = self.rows(xs), self.classes if self.labels else None
        if (rows.min(axis=0) == rows.max(axis=0)).all():
            raise ValueError("calibration needs samples that differ, to find the ranges of values")
        self.calibration = calibrate(self.graph, rows, classes, Notes.of(self).pixels, progress)

    def quantize(self, xs: Any = None, bits: int | None = None) -> "GraphModel":
        """The integer graph, calibrated on `xs` if given. It has 8 bits if those are faithful."""
        if xs is not None and not self.bits:
            self.calibrate(xs)
        integer = self.integer_form(bits)
        if self.calibration and (loss := self.calibration.form(bits).loss) > _GROSS_LOSS:
            advice = ": use 16 bits" * (self.calibration.wide.loss <= _GROSS_LOSS)
            raise ValueError(f"{integer.bits} bits lose {loss:.1%} of this model{advice}")
        return integer

    def integer_form(self, bits: int | None = None) -> "GraphModel":
        """As `quantize`, whatever it loses."""
        if bits not in (None, 8, 16):
            raise ValueError(f"bits must be 8 or 16, not {bits}")
        if self.bits and bits in (None, self.bits):
            return self
        if self.bits:
            raise ValueError(
                f"the model is already in {self.bits}-bit integers and cannot become {bits}-bit: "
                "leave out --bits, or import it with --dequantize and --calibrate"
            )
        if not self.calibration:
            raise ValueError(
                "the model has not seen the sample inputs that quantising needs: "
                "import it with --calibrate DATA, or call its calibrate(xs)"
            )
        integer = replace(self, graph=self.calibration.form(bits).graph, calibration=None)
        if integer.shape != self.shape:  # its Quantise needs the channels last
            add_to_notes(integer, shape=self.shape)
        return integer

    def save(self, path: str | Path) -> None:
        """Write a .unn file, whole or not at all."""
        data = self.to_bytes()
        with replacing(path) as temporary:
            temporary.write_bytes(data)

    def to_bytes(self) -> bytes:
        """The contents of its .unn file."""
        self.check()
        data = file.pack(self)
        self.from_bytes(data, "the model")  # its attributes are anyone's to change
        return data

    @classmethod
    def from_bytes(cls, data: bytes, name: object) -> "GraphModel":
        """The model in a .unn file, which an error calls `name`."""
        try:
            model = file.unpack(data, cls)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        try:
            model.check()
        except ValueError as error:
            raise ValueError(f"{name} is damaged: {error}") from None
        return model

    def check(self) -> None:
        """Raise ValueError unless the graph is sound, and everything else fits it."""
        check_graph(self.graph)
        outputs, labels = self.sizes[1], self.labels
        if labels is not None and not max(outputs, 2) == len(labels) == len(set(labels)):
            raise ValueError(
                f"the labels {labels[:12]} do not fit {outputs} outputs: "
                "each class needs its own string or integer"
            )
        if labels and self.bits and not _ranks_as_its_codes(self.graph.operations[-1]):
            raise ValueError(
                "a classifier's outputs must share one scale: calibrate it again, with its labels"
            )
        if not np.isfinite(self.boundary):
            raise ValueError("its boundary is not a number")
        if self.calibration:
            self._check_calibration(self.calibration)

    def _check_calibration(self, calibration: Calibration) -> None:
        for form in calibration.narrow, calibration.wide:
            integer = replace(self, graph=form.graph, calibration=None)
            integer.check()
            if self.bits or not integer.bits or integer.sizes != self.sizes or not form.loss >= 0:
                raise ValueError("an integer form does not fit the model")
        known = set(tensors_of(self.graph))
        for limit in calibration.limits:
            shape = np.broadcast_shapes(limit.lows.shape, limit.highs.shape, limit.tensor.shape)
            is_sound = limit.tensor in known and (limit.lows <= limit.highs).all()
            if shape != limit.tensor.shape or not is_sound:
                raise ValueError("a limit does not fit its tensor")

    def _wanted_classes(self, ys: np.ndarray) -> Integers:
        """From labels, or from vectors such as one-hot rows."""
        if ys.ndim > 1:
            targets = as_rows(ys.tolist(), self.sizes[1], "target")
            return targets.argmax(axis=1) if self.sizes[1] > 1 else 1 * (targets[:, 0] > 0.5)
        index_of = {label: index for index, label in enumerate(self.labels or ())}
        if strangers := [y for y in ys if y not in index_of]:
            raise ValueError(f"{strangers[0]!r} is not one of the labels {self.labels}")
        return np.array([index_of[y] for y in ys])

    def _row(self, x: Any) -> Reals:
        try:
            row = np.array(memoryview(x) if isinstance(x, bytes) else x)
        except ValueError:
            row = np.array(None)
        if not row.ndim or row.dtype.kind not in "biuf":
            raise ValueError("x must be a sequence of numbers")
        if row.size != self.sizes[0]:
            raise ValueError(f"x has {row.size} values, but {self.sizes[0]} are needed")
        if not np.isfinite(row).all():
            raise ValueError("x holds NaN or infinity")
        return in_order(row.astype(float)[None], self.shape, "x")

    def rows(self, xs: Any) -> np.ndarray:
        """Samples of any shape that fits, checked, as `run` takes them."""
        return in_order(_as_samples(xs, self.sizes[0], "sample"), self.shape, "xs")

    if not TYPE_CHECKING:  # which would then let any name pass

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(
                f"a graph model has no {name!r}. Only a micronn.Network learns and has ranges: "
                "a quantised stack of dense layers becomes one with "
                "import_model(path, dequantize=True)"
            )


def as_rows(data: Any, size: int, name: str = "sample") -> np.ndarray:
    """[row, place], from rows of any shape. They keep their type, as bytes take little room."""
    return _as_samples(data, size, name).reshape(-1, size)


def _as_samples(data: Any, size: int, name: str) -> np.ndarray:
    try:
        rows = np.asarray(data)
        rows = rows if rows.dtype.kind in "biuf" else np.asarray(data, float)
    except (TypeError, ValueError):
        raise ValueError(f"the {name}s must be rows of numbers, all of one length") from None
    if not rows.ndim or not rows.size:
        raise ValueError(f"there are no {name}s")
    if rows[0].size != size:
        raise ValueError(f"each {name} has {rows[0].size} values, but {size} are needed")
    if not (finite := np.isfinite(rows).reshape(-1, size).all(axis=1)).all():
        raise ValueError(f"{name} {finite.argmin()} holds NaN or infinity")
    return rows


def _ranks_as_its_codes(last: Any) -> bool:
    """A board chooses the class by the codes that go into the Dequantise."""
    return not np.ptp(last.scales) and not np.ptp(last.zeros) and np.min(last.scales) > 0
